#!/usr/bin/env python3
"""The demo on a user's own files. tests/slow/bare runs it with its downloads."""

import json
import struct
import subprocess
from pathlib import Path

import numpy as np
from materials import make_checkout, run, start, write_onnx
from rig import PATIENCE, launch, write_spot_model
from tap import main

# More than enough for the parsers to send their tags a second time.
FRAMES = 24


def write_clip(path, caps, encoder):
    """Of a white square, left of the middle."""
    picture = np.zeros((120, 160), np.uint8)
    picture[50:70, 30:50] = 255
    Path("raw").write_bytes(picture.tobytes() * FRAMES)
    source = "filesrc location=raw ! rawvideoparse format=gray8 width=160 height=120 ! videoconvert"
    launch(f"{source} ! {caps} ! {encoder} ! filesink location=clip")
    Path("clip").rename(path)


def results():
    frames = [json.loads(line) for line in Path("build/demo/objects.jsonl").read_text().splitlines()]
    assert len(frames) == FRAMES
    return frames


def test_phone_video_comes_out_upright():
    make_checkout()
    write_spot_model()
    path = Path("phone.mp4")
    write_clip(path, "video/x-raw,format=I420 ! videoflip video-direction=90l", "x264enc ! mp4mux")
    movie = bytearray(path.read_bytes())
    quarter_turn = (0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    struct.pack_into(">9i", movie, movie.rindex(b"tkhd") + 44, *quarter_turn)
    path.write_bytes(movie)
    run("pipelines/demo phone.mp4 spot.om")
    for frame in results():
        x, _, width, _ = frame["objects"][0]["box"]
        assert (frame["width"], frame["height"]) == (160, 120) and abs(x + width / 2 - 40) < 2, frame


def test_odd_name_size_and_model():
    make_checkout()
    write_onnx("my model.onnx", "GlobalAveragePool", output=[1, 3, 1, 1])
    caps = "videoscale ! video/x-raw,format=I420,width=161,height=121"
    write_clip('it\'s "a" ! \\clip.mkv', caps, "jpegenc ! matroskamux")
    output = run("pipelines/demo *.mkv *.onnx family=multi-label mean=-255 std=255 'stream-name=a ! b'")
    assert f"Analysed {FRAMES} of {FRAMES}" in output and results()[0]["stream"] == "a ! b"
    assert Path("build/demo/annotated.mp4").stat().st_size > 0


def test_model_alone_takes_the_usual_clip():
    make_checkout()
    write_spot_model()
    Path("cache/gst-om").mkdir(parents=True)
    write_clip("cache/gst-om/vtest.avi", "video/x-raw,format=I420", "jpegenc ! avimux")
    assert "square" in run("pipelines/demo spot.om") and results()


def test_mistakes():
    make_checkout()
    write_spot_model()
    for arguments, status, saying in [
        ("absent.mp4 spot.om", 1, "there is no video absent.mp4"),
        ("absent.onnx", 1, "there is no model absent.onnx"),
        ("spot.labels spot.om extra", 2, "PROPERTY=VALUE"),
        ("spot.labels spot.om family=none", 1, "the pipeline stopped"),
        ("--help", 0, "PROPERTY=VALUE"),
    ]:
        process = start(f"pipelines/demo {arguments}", stderr=subprocess.STDOUT)
        assert saying in process.communicate(timeout=PATIENCE)[0] and process.returncode == status, arguments


main(globals())
