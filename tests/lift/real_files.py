#!/usr/bin/env python3
"""Files from the vendor's compiler. Arguments: the stand-in's folder, and whether the plugin is built."""

import base64
import json
import os
import subprocess
import sys

import numpy as np
from harness import run
from omtool import omtool
from tap import Skip, data, main

TOLERANCES = {
    "nanotrack_optg_backt": 0.01,
    "nanotrack_optg_head": 0.003,
    "nanotrack_310b4_backbone255": 0.01,
    "lanenet": 0.003,
    "vanillacnn": 0.004,
    "gemm": 0.001,
    "minifasnet_aipp": 0.01,
    "a3c": 0,
}


def golden(name, kind):
    return [np.load(path) for path in sorted(data(f"om/golden/{name}").glob(f"{kind}_*.npy"))]


def assert_golden(name, outputs):
    for actual, expected in zip(outputs, golden(name, "output"), strict=True):
        assert actual.shape == expected.shape and actual.dtype == expected.dtype, name
        difference, size = actual.astype("f8") - expected, np.linalg.norm(expected.astype("f8"))
        error = abs(difference).max() if name == "minifasnet_aipp" else np.linalg.norm(difference) / size
        print(f"# {name}: {error:.2g}")
        assert error <= TOLERANCES[name], (name, error)


def stand_in(name):
    """The environment of a simulated chip of the kind that the model is for."""
    soc = json.loads(omtool("inspect", "--json", data(f"om/{name}.om")).stdout)["soc"] or "Ascend310"
    return {**os.environ, "LD_LIBRARY_PATH": sys.argv[1], "FAKE_ACL": f"soc={soc}"}


def test_on_the_cpu(folder):
    for name in TOLERANCES:
        assert_golden(name, run(data(f"om/{name}.om"), golden(name, "input"), folder, "--device", "cpu"))


def test_through_the_ascend_backend(folder):
    for name in TOLERANCES:
        options = {"env": stand_in(name)}
        assert_golden(
            name, run(data(f"om/{name}.om"), golden(name, "input"), folder, "-d", "ascend:0", **options)
        )
    omtool("compare", data(f"om/{name}.om"), "--device", "ascend:0", "--tolerance", "0", **options)


def test_suppression_keeps_the_best_of_two(folder):
    boxes, scores = np.zeros((1000, 80, 4), "f4"), np.zeros((1000, 80), "f4")
    boxes[:3] = np.float32([[0, 0, 10, 10], [1, 1, 10, 10], [50, 50, 60, 70]])[:, None]
    scores[0, 7], scores[1, 7], scores[2, 30] = 0.5, 0.75, 0.875
    kept, confidences, classes = run(data("om/nms.om"), [boxes, scores], folder)
    assert kept[:3].tolist() == [[50, 50, 60, 70], [1, 1, 10, 10], [0, 0, 0, 0]]
    assert confidences[:3].tolist() == [0.875, 0.75, 0] and classes[:2, 0].tolist() == [30, 7]


def test_old_operators_are_refused(folder):
    run(
        data("om/landmark68.om"),
        [np.zeros((1, 1, 40, 40), "f2")],
        folder,
        status=1,
        says=["Convolution", "OMG"],
    )


def test_dilation_without_machine_code(folder):
    model, inputs = folder / "lanenet.om", golden("lanenet", "input")
    model.write_bytes(data("om/lanenet.om").read_bytes().replace(b"\x7fELF", b"none"))
    run(model, inputs, folder, status=1, says=["machine code does not show it", "lanenet.om.hints"])
    omtool(
        "compare",
        "--recover",
        data("om/lanenet.onnx"),
        model,
        "--tolerance",
        "0.003",
        says="recovered dilations",
    )
    assert_golden("lanenet", run(model, inputs, folder))


def test_comparing_across_aipp(folder):
    report = omtool("compare", data("om/minifasnet_aipp.onnx"), data("om/minifasnet_aipp.om")).stdout
    assert 'part at "softmax"' in report, "which is all that the twin lacks"


def publish(folder, *source):
    if sys.argv[2] != "true":
        raise Skip("the plugin is not built")
    model = data("om/minifasnet_aipp.om")
    rest = (
        f"! ominfer model={model} family=raw ! ompublish tensors=true location={folder}/out.jsonl ! fakesink"
    )
    subprocess.run(["gst-launch-1.0", "-q", *source, *rest.split()], check=True, timeout=120)
    records = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    return [np.frombuffer(base64.b64decode(record["tensors"][0]["data"]), "f4") for record in records]


def test_aipp_model_on_its_golden_frame(folder):
    (folder / "frame").write_bytes(golden("minifasnet_aipp", "input")[0].tobytes())
    parser = "! rawvideoparse format=nv12 width=80 height=80 colorimetry=bt601".split()
    (output,) = publish(folder, "filesrc", f"location={folder}/frame", *parser)
    assert_golden("minifasnet_aipp", [output.reshape(1, 3, 1, 1)])


def test_aipp_model_on_video(folder):
    outputs = publish(folder, *"videotestsrc num-buffers=9 pattern=ball ! video/x-raw,format=I420".split())
    assert len(outputs) == 9 and np.allclose(np.sum(outputs, 1), 1, atol=1e-3) and np.ptp(outputs, 0).any()


main(globals())
