#!/usr/bin/env python3
"""omtool compare, and the inferred values in omtool inspect."""

import json

import numpy as np
import onnx
from container import Graph
from harness import noise, onnx_model, onnx_op
from omtool import omtool
from onnx.helper import make_node
from tap import main

WEIGHTS = {"w": noise(4, 4, 3, 3), "v": noise(4, 4, 1, 1), "one": np.float32(1)}


def source(folder, name="source.onnx", slope=0.37, dilation=2):
    nodes = [
        make_node("Conv", ["x", "w"], ["a"], dilations=[dilation] * 2, pads=[dilation] * 4),
        make_node("LeakyRelu", ["a"], ["b"], alpha=0.11),
        make_node("Conv", ["b", "v"], ["c"]),
        make_node("LeakyRelu", ["c"], ["d"], "second", alpha=slope),
        make_node("Sub", ["one", "d"], ["y"]),
    ]
    model = onnx_model(nodes, {"x": ["n", 4, 8, 8]}, [], WEIGHTS)
    model.graph.output.append(onnx.helper.make_tensor_value_info("y", 1, ["n", 4, 8, 8]))
    onnx.save(model, folder / name)
    return folder / name


def compiled(folder):
    """The same network with no machine code, and with names that say nothing of the source's."""
    g = Graph(framework_type="Onnx")
    x = g.input(noise(1, 4, 8, 8))
    w, v = (g.constant(WEIGHTS[name], "NCHW", "FRACTAL_Z") for name in "wv")
    x = g.fused("conv2d_leaky_relu", [x, w], x.value, name="p")
    y = g.fused("conv2d_leaky_relu_sub", [x, v, g.constant(WEIGHTS["one"])], x.value, name="q")
    return g.finish(y).save(folder / "model.om")


def test_figures(folder):
    x = noise(2, 4, 8, 8)
    np.save(folder / "x.npy", x)
    c = onnx_op("Conv", x, WEIGHTS["w"], dilations=[2, 2], pads=[2] * 4)
    c = onnx_op("Conv", onnx_op("LeakyRelu", c, alpha=0.11), WEIGHTS["v"])
    a, b = (1 - np.maximum(c, c * slope).ravel() for slope in (0.37, 0.1))
    models = source(folder), source(folder, "other.onnx", slope=0.1)
    report = json.loads(omtool("compare", "--json", *models, "-i", folder / "x.npy").stdout)
    norm = np.linalg.norm
    expected = [a @ b / norm(a) / norm(b), norm(a - b) / norm(a), abs(a - b).max()]
    np.testing.assert_allclose(
        [report["outputs"][0][k] for k in ("cosine", "relative", "largest")], expected, 1e-4
    )
    assert not report["agree"] and report["parting"]["name"] == "second"
    assert 'part at "second"' in omtool("compare", *models).stdout
    omtool("compare", *models, "--tolerance", "0.01", status=1, says=["more than 0.01"])
    assert "agree" in omtool("compare", *models, "--tolerance", "1").stdout


def test_outputs_are_paired_by_name(folder):
    """As the compiler renames them, for names that have a colon of their own."""
    for file, outputs in (
        ("a", {"up:0": "Abs", "down:0": "Neg"}),
        ("b", {"n:0:down:0": "Neg", "m:0:up:0": "Abs"}),
    ):
        model = onnx_model(
            [make_node(op, ["x"], [name]) for name, op in outputs.items()], {"x": [3]}, outputs, {}
        )
        onnx.save(model, folder / file)
    omtool("compare", folder / "a", folder / "b", "--tolerance", "0")


def test_recovery(folder):
    model, hints = compiled(folder), folder / "model.om.hints"
    omtool("compare", source(folder), model, status=1, says=["--recover"])
    hints.write_text("# mine\n[p]\nstrides=1,1\n")
    omtool("compare", source(folder), model, "--recover", "--tolerance", "1e-5", says="wrote the hints file")
    for line in "# mine", "dilations=2,2", "negative_slope=0.11", "negative_slope=0.37", "Sub(in2,m1)":
        assert line in hints.read_text()
    omtool("compare", model, source(folder), "--recover", "--tolerance", "1e-5", says=["no value is missing"])

    hints.write_text(hints.read_text().replace("0.37", "0.9"))
    assert 'part at "q"' in omtool("compare", source(folder), model).stdout


def test_recovery_from_another_network(folder):
    WEIGHTS["w"] = -WEIGHTS["w"]
    other = source(folder)
    WEIGHTS["w"] = -WEIGHTS["w"]
    omtool(
        "compare", other, compiled(folder), "--recover", status=1, says=["[p]", "check that it is the source"]
    )
    assert not (folder / "model.om.hints").exists()


def test_inspect_lists_inferred_values(folder):
    text = omtool("inspect", compiled(folder)).stdout
    assert "a straight chain" in text and "negative_slope" in text and "constants do not show it" in text


def test_wrong_usage(folder):
    model = source(folder)
    omtool("compare", model, status=2, says=["second model"])
    omtool("compare", model, model, "--tolerance", "x", status=2)
    omtool("compare", model, folder / "none.om", status=1, says=["none.om"])
    omtool("compare", model, model, "--recover", status=1, says=["nothing to recover"])
    np.save(folder / "x.npy", noise(3))
    omtool("compare", model, model, "-i", folder / "x.npy", status=1, says=["cannot be given [3]"])


main(globals())
