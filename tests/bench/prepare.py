#!/usr/bin/env python3
"""Times frame preparation beside OpenCV, on one thread and frames that are not in the cache.

Both sides make planar float32 RGB. OpenCV's time is that of its fastest route for each case.
"""

import argparse
import ctypes
import math
import time
from pathlib import Path

import cv2
import numpy as np

POOL_BYTES = 200 << 20
Int = ctypes.c_int


class Frame(ctypes.Structure):
    _fields_ = (
        ("format", Int),
        ("size", Int * 2),
        ("planes", ctypes.c_void_p * 3),
        ("strides", Int * 3),
        ("defaults", ctypes.c_char * 256),
    )


class ImageFormat(ctypes.Structure):
    _fields_ = (
        ("layout_type_size_channels_order", Int * 6),
        ("mean", ctypes.c_float * 3),
        ("std", ctypes.c_float * 3),
        ("defaults", Int * 2),
    )


def shrink(plane, side):
    return cv2.resize(plane, (side, side), interpolation=cv2.INTER_LINEAR)


def semi_planar(code):
    return [lambda p, side: cv2.cvtColorTwoPlane(shrink(p[0], side), shrink(p[1], side // 2), code)]


def planar(code):
    def route(planes, side):
        small = [shrink(planes[0], side), *(shrink(plane, side // 2) for plane in planes[1:])]
        return cv2.cvtColor(np.concatenate([p.ravel() for p in small]).reshape(-1, side), code)

    return [route]


def packed_yuv(code):
    # Scaling whole pairs of pixels is not quite bilinear, which favours OpenCV.
    def route(planes, side):
        return cv2.cvtColor(cv2.resize(planes[0], (side // 2, side)).reshape(side, side, 2), code)

    return [route, lambda p, side: shrink(cv2.cvtColor(p[0].reshape(len(p[0]), -1, 2), code), side)]


# The channels are put in order for nothing, when they are split.
DIRECT = [lambda p, side: shrink(p[0], side)]
LUMA = (1, 1, 1)
# OmPixelFormat, each plane's (divisor of the width, of the height, bytes a sample), OpenCV's routes
FORMATS = {
    "NV12": (0, [LUMA, (2, 2, 2)], semi_planar(cv2.COLOR_YUV2RGB_NV12)),
    "NV21": (1, [LUMA, (2, 2, 2)], semi_planar(cv2.COLOR_YUV2RGB_NV21)),
    "I420": (2, [LUMA, (2, 2, 1), (2, 2, 1)], planar(cv2.COLOR_YUV2RGB_I420)),
    "YUY2": (4, [(2, 1, 4)], packed_yuv(cv2.COLOR_YUV2RGB_YUY2)),
    "GRAY8": (10, [LUMA], DIRECT),
    "BGR": (12, [(1, 1, 3)], DIRECT),
    "BGRx": (14, [(1, 1, 4)], DIRECT),
}


def make_pool(layout, width, height):
    shapes = [(height // down, width // across, size) for across, down, size in layout]
    first = [np.random.default_rng(0).integers(0, 256, shape, np.uint8) for shape in shapes]
    return [[plane.copy() for plane in first] for _ in range(POOL_BYTES // sum(p.size for p in first))]


def opencv_runs(routes, pool, image):
    def make(route):
        def run(index):
            channels = cv2.split(route(pool[index], image.shape[1]))
            for c in range(3):
                np.copyto(image[c], channels[c % len(channels)])

        return run

    return [make(route) for route in routes]


def our_run(library, preparer, number, pool, size, image):
    side = image.shape[1]
    frames = [
        Frame(number, size, tuple(p.ctypes.data for p in planes), tuple(p.strides[0] for p in planes))
        for planes in pool
    ]
    wanted = ctypes.byref(ImageFormat((0, 1, side, side, 3, 0), (0, 0, 0), (1, 1, 1)))
    frames = [ctypes.byref(frame) for frame in frames]
    mapping, pad, to = ctypes.create_string_buffer(256), ctypes.c_float(0), ctypes.c_void_p(image.ctypes.data)
    if not library.om_mapping_init(mapping, frames[0], side, side, 0, None):
        raise RuntimeError("the frame was refused")
    return lambda index: library.om_preparer_run(preparer, frames[index], mapping, wanted, pad, to)


def milliseconds(runs, count, repeats):
    """The best pass over the pool for each of the interleaved runs."""
    best = [math.inf] * len(runs)
    for _ in range(repeats):
        for i, run in enumerate(runs):
            start = time.thread_time()
            for index in range(count):
                run(index)
            best[i] = min(best[i], (time.thread_time() - start) / count * 1e3)
    return best


def aligned_image(side):
    memory = np.zeros(3 * side * side + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: 3 * side * side].reshape(3, side, side)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("formats", nargs="*", default=FORMATS, help=", ".join(FORMATS))
    options = parser.parse_args()
    library = ctypes.CDLL(str(options.build / "omcore" / "libomcore.so"))
    library.om_preparer_new.restype = ctypes.c_void_p
    preparer = ctypes.c_void_p(library.om_preparer_new())
    cv2.setNumThreads(1)

    print("| Format | Frame | Input | gst-om, ms | OpenCV, ms | Ratio |\n" + "| --- " * 6 + "|")
    ratios = []
    for name in options.formats:
        number, layout, routes = FORMATS[name]
        for size in (1920, 1080), (3840, 2160):
            pool = make_pool(layout, *size)
            for side in 224, 416, 640:
                image = aligned_image(side)
                runs = [
                    our_run(library, preparer, number, pool, size, image),
                    *opencv_runs(routes, pool, image),
                ]
                ours, *theirs = milliseconds(runs, len(pool), options.repeats)
                ratios.append(min(theirs) / ours)
                print(f"| {name} | {size[1]}p | {side} | {ours:.3f} | {min(theirs):.3f} | {ratios[-1]:.1f} |")
    print(f"\nGeometric mean {np.exp(np.log(ratios).mean()):.1f}, lowest {min(ratios):.1f}")


if __name__ == "__main__":
    main()
