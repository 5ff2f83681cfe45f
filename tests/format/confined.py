#!/usr/bin/env python3
"""Text in a model, or in a file beside it, names nothing outside the model's folder."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
from harness import SAMPLES, inspect, refused, same
from omtool import omtool
from tap import data, main

STAND_IN = SAMPLES.parents[1] / "fake-acl"
os.environ.update(LD_LIBRARY_PATH=str(STAND_IN), PATH=f"{STAND_IN}:{os.environ['PATH']}")
CONVERT = "convert in/m.onnx -o out.om".split()
MODELINFO = "[modelinfo]\nversion=1.0\n"


def make_model(location=None, name="x"):
    """in/m.onnx, with its weight in the file at `location` if there is one."""
    Path("in").mkdir(exist_ok=True)
    weight = onnx.numpy_helper.from_array(np.ones(2, "f4"), "w")
    if location:
        onnx.external_data_helper.set_external_data(weight, location)
        weight.ClearField("raw_data")
    x, y = (onnx.helper.make_tensor_value_info(n, 1, ["n", 2]) for n in (name, "../y"))
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Add", [name, "w"], ["../y"])], "../g", [x], [y], [weight]
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])
    Path("in/m.onnx").write_bytes(model.SerializeToString())


def test_external_data(folder):
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    Path("outside").write_bytes(bytes(8))
    Path("in").mkdir()
    Path("in/link").symlink_to("../outside")
    Path("in/up").symlink_to("..")
    for location in "../outside", str(folder / "outside"), "link", "up/outside":
        make_model(location)
        for chip in [], ["--soc", "Ascend310"]:
            refused(*CONVERT, *chip, saying="is not inside the model's folder")


def test_external_data_with_a_padded_length(folder):
    """Protobuf lets a length take more bytes than it needs. The compiler must not get such a file either."""
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    make_model("../outside_")
    path = Path("in/m.onnx")
    plain, padded = b"\x0a\x08location\x12\x0b../outside_", b"\x0a\x88\x00location\x12\x0a../outside"
    assert plain in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(plain, padded))
    Path("atc").write_text(f"#!/bin/sh\ntouch '{folder}/compiled'\n")
    Path("atc").chmod(0o700)
    env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    omtool(*CONVERT, "--soc", "Ascend310", status=1, env=env)
    assert not Path("compiled").exists()


def test_links_beside_the_model():
    make_model()
    Path("mine.txt").write_text("a\nb\n")
    for name, text in {
        "m.labels": "c\nd\n",
        "m.onnx.names": "c\nd\n",
        "labels.txt": "c\nd\n",
        "metadata.yaml": "names: [c, d]\n",
        "m.modelinfo": MODELINFO,
    }.items():
        Path("outside").write_text(text)
        Path("in", name).symlink_to("../outside")
        refused(*CONVERT, saying=f"{name} is a link that leads out of the model's folder")
        if text.startswith("c"):
            omtool(*CONVERT, "--labels", "mine.txt")
        Path("in", name).unlink()


def test_labels_that_a_modelinfo_names(folder):
    make_model()
    Path("outside").write_text("c\nd\n")
    Path("in/link").symlink_to("../outside")
    os.mkfifo("in/pipe")
    for name, says in {
        "../outside": "in the same folder",
        folder / "outside": "in the same folder",
        "link": "leads out of the model's folder",
        "pipe": "is not a regular file",
        "..": "is not a regular file",
    }.items():
        Path("in/m.modelinfo").write_text(f"{MODELINFO}labels={name}\n")
        omtool(*CONVERT, status=1, says=says, timeout=20)


def test_links_of_a_download_cache():
    """Hugging Face keeps each file as a link into one folder of blobs."""
    make_model()
    Path("in").rename("blobs")
    Path("blobs/1").write_text("c\nd\n")
    Path("in").mkdir()
    Path("in/m.onnx").symlink_to("../blobs/m.onnx")
    Path("in/classes").symlink_to("../blobs/1")
    Path("in/m.modelinfo").write_text(f"{MODELINFO}labels=classes\n")
    omtool(*CONVERT)
    same([line[-1] for line in inspect("out.om")["metadata"]["om.labels"].splitlines()], ["c", "d"])


def test_hints():
    Path("in").mkdir()
    shutil.copy(data("om/minifasnet_aipp.om"), "in/m.om")
    Path("outside").write_text("[private]\nkey=value\n")
    Path("in/m.om.hints").symlink_to("../outside")
    refused("bench", "in/m.om", saying="leads out of the model's folder")
    Path("in/m.om.hints").unlink()
    os.mkfifo("in/m.om.hints")
    omtool("bench", "in/m.om", status=1, says="is not a regular file", timeout=20)


def test_weights_of_a_linked_model_on_an_npu():
    """The vendor's library looks for them where the model really is, and not beside the link."""
    make_model()
    Path("in/real").mkdir()
    omtool("convert", "in/m.onnx", "--external-weights", "-o", "in/m.om")
    Path("in/m.om").rename("in/real/m.om")
    Path("in/m.om").symlink_to("real/m.om")
    shutil.copytree("in/weight", "outside")
    Path("in/real/weight").symlink_to("../../outside")
    refused("bench", "in/m.om", "--device", "ascend:0", "-s", "0", saying="give the path where it really is")


def test_names_make_no_files(folder):
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    make_model(name="../x' $(touch made) --output=made")
    np.save("x.npy", np.ones((1, 2), "f4"))
    omtool(*"run in/m.onnx -i x.npy --device cpu -o ran".split())
    omtool(*CONVERT, "--soc", "Ascend310")
    files = [path for path in Path().rglob("*") if path.is_file()]
    cached = [path for path in files if path.parent == Path("cache/gst-om/compiled")]
    same({len(path.stem) for path in cached}, {64})
    same(
        {str(path) for path in files if path not in cached},
        {"in/m.onnx", "x.npy", "ran/output_0.npy", "out.om"},
    )


def test_name_of_an_input_is_no_path(folder):
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    make_model(name=str(folder / "outside"))
    for text in "ab":
        Path("outside:1,2").write_text(text)
        omtool(*CONVERT, "--soc", "Ascend310")
    same(len(list(Path("cache").rglob("*.om"))), 1)


main(globals())
