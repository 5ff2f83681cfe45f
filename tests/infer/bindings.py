#!/usr/bin/python3
"""Reads the metas through introspection. The first argument is the program that makes the models."""

import subprocess
import sys
import tempfile

import gi
import numpy as np
from tap import main

gi.require_version("Gst", "1.0")
gi.require_version("GstOm", "1.0")
from gi.repository import Gst, GstOm  # noqa: E402


def last_buffer(line):
    pipeline = Gst.parse_launch(
        "videotestsrc num-buffers=3 pattern=solid-color foreground-color=0xff0a141e ! "
        f"video/x-raw,format=RGB,width=128,height=128 ! {line} ! appsink name=out sync=false"
    )
    pipeline.set_state(Gst.State.PLAYING)
    samples = [pipeline.get_by_name("out").emit("try-pull-sample", 120 * Gst.SECOND) for _ in range(3)]
    pipeline.set_state(Gst.State.NULL)
    return samples[-1].get_buffer()


def to_array(tensor):
    return np.frombuffer(tensor.get_data(), tensor.dtype).reshape(tensor.get_shape())


def test_tensors():
    buffer = last_buffer(
        f"ominfer name=one stream-name=gate model={MODELS}/mean.om family=raw mean=0 std=1 {RGB}"
    )
    frame, (tensor,) = GstOm.get_frame(buffer), GstOm.get_tensors(buffer)
    assert GstOm.get_objects(buffer) == []
    del buffer
    assert (frame.element, frame.stream, frame.number, frame.analysed) == ("one", "gate", 2, True)
    assert (tensor.name, tensor.element, tensor.family, tensor.parent) == ("output", "one", "raw", 0)
    np.testing.assert_allclose(to_array(tensor), [[[[10]], [[20]], [[30]]]], atol=1e-3)
    assert tensor.point_to_frame(8, 4) == (64, 32)


def test_objects():
    buffer = last_buffer(
        f"ominfer model={MODELS}/detector.om family=yolov8 ! omtensordec ! "
        f"ominfer model={MODELS}/mean.om region=objects family=embedding mean=0 std=1 {RGB} ! omtensordec"
    )
    (found,) = GstOm.get_objects(buffer)
    assert [tensor.parent for tensor in GstOm.get_tensors(buffer)] == [0, found.id]
    del buffer
    assert (found.label, found.class_id, found.track) == ("thing", 0, 0)
    np.testing.assert_allclose(
        [found.x, found.y, found.width, found.height, found.score], [20, 40, 40, 32, 0.9]
    )
    np.testing.assert_allclose(to_array(found.get_embedding()), np.array([1, 2, 3]) / 14**0.5, atol=1e-5)
    assert (found.get_classes(), found.get_keypoints(), found.get_mask()) == ([], [], None)


def test_classes():
    buffer = last_buffer(f"ominfer model={MODELS}/mean.om family=classifier mean=0 std=1 {RGB} ! omtensordec")
    best = GstOm.get_classes(buffer)[0]
    assert best.class_id == 2
    assert best.score > 0.99


def test_plain_buffer():
    buffer = Gst.Buffer.new()
    assert (GstOm.get_frame(buffer), GstOm.get_tensors(buffer), GstOm.get_embedding(buffer)) == (
        None,
        [],
        None,
    )


RGB = "channel-order=rgb fit=stretch"

Gst.init(None)
with tempfile.TemporaryDirectory() as scratch:
    subprocess.run([sys.argv[1], scratch], check=True, stdout=subprocess.DEVNULL)
    MODELS = f"{scratch}/models"
    main(globals())
