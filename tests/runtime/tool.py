#!/usr/bin/env python3
"""omtool run and bench, and the example of running, against NumPy. The argument is the example."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from omtool import omtool
from onnx import helper
from tap import main

EXAMPLE = Path(sys.argv[1]).resolve()


def make_model(folder, op, dtype, shape):
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = (helper.make_tensor_value_info(name, kind, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node(op, ["x"], ["y"])], op, [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")
    return folder / "model.onnx"


def run(folder, model, array, **expected):
    if array is not None:
        np.save(folder / "x.npy", array)
    omtool("run", model, "-i", folder / "x.npy", "-o", folder / "out", "--device", "cpu", **expected)
    return None if expected else np.load(folder / "out/output_0.npy")


def test_every_kind_of_npy_file(folder):
    values = np.arange(24).reshape(2, 3, 4)
    for code in "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split():
        model = make_model(folder, "Identity", code, values.shape)
        array = (values * (1 + 2j) if code[0] == "c" else values).astype(code)
        for stored in (array, np.asfortranarray(array.astype(array.dtype.newbyteorder()))):
            output = run(folder, model, stored)
            assert output.dtype == array.dtype and np.array_equal(output, array), code
    for version in (2, 3):
        with (folder / "x.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        assert np.array_equal(run(folder, model, None), array)
    for array in (np.float32(3), np.zeros((0, 2), "f4"), np.ones(5, "f4")):
        output = run(folder, make_model(folder, "Neg", "f4", ["n"] * array.ndim), array)
        assert output.shape == array.shape and np.array_equal(output, -array)


def test_conversions_lose_nothing(folder):
    floats = make_model(folder, "Neg", "f4", [1, 2])
    assert run(folder, floats, np.array([[1.5, 2], [3, 4]])).tolist() == [[-1.5, -2], [-3, -4]]
    run(folder, floats, np.ones((1, 2), "u1"), status=1, says="must be float32, not uint8")
    integers = make_model(folder, "Neg", "i4", [2])
    assert run(folder, integers, np.array([1, -2])).tolist() == [-1, 2]
    run(folder, integers, np.array([1, 1 << 40]), status=1, says="do not fit")


def test_bad_input_writes_nothing(folder):
    model = make_model(folder, "Neg", "f4", [1, 2])
    run(folder, model, np.ones((1, 3), "f4"), status=1, says="[1,2], not [1,3]")
    whole = (folder / "x.npy").read_bytes()
    for length in (0, 5, 9, 40, len(whole) - 1):
        (folder / "x.npy").write_bytes(whole[:length])
        run(folder, model, None, status=1, says="x.npy: ")
    (folder / "x.npy").write_bytes(whole.replace(b"(1, 3), }" + b" " * 9, b"(99999, 999999), }"))
    run(folder, model, None, status=1, says="limit")
    run(folder, model, np.array(["text"]), status=1, says="<U4")
    run(folder, model, np.zeros(2, "i4,f4"), status=1, says="a record")
    run(folder, model, np.zeros([1] * 9), status=1, says="more than 8 dimensions")
    run(folder, folder / "absent.om", None, status=1, says="absent.om")
    omtool("run", model, "-i", folder, "-o", folder / "out", status=1, says="not a regular file")
    omtool("run", model, "-o", folder / "out", status=2, says="x (float32 [1,2])")
    omtool("run", model, "-o", folder / "out", "--precision", "f8", status=2, says="f32 or bf16")
    omtool("run", model, status=2, says="-o DIR")
    assert not (folder / "out").exists()
    (folder / "out").write_text("in the way")
    run(folder, model, np.ones((1, 2), "f4"), status=1, says="cannot be made")


def bench(model, *args):
    return json.loads(omtool("bench", model, "--json", "--seconds", "0.01", "--device", "cpu", *args).stdout)


def test_bench_pictures(folder):
    model = make_model(folder, "Sigmoid", "f4", [1, 3, "h", "w"])
    report = bench(model, "--input-size", "32x24", "--batch", "1,2", "--profile", "--threads", "1")
    assert report["device"] == "cpu" and report["load_ms"] > 0 and report["peak_memory_mb"] > 1
    assert [row["batch_size"] for row in report["batches"]] == [1, 2]
    for row in (report["alone"], *report["batches"]):
        assert row["fps"] > 0 and 0 <= row["p50_ms"] <= row["p90_ms"] <= row["p99_ms"]
    assert report["batches"][0]["mean_batch"] == 1 and sum(step["ms"] for step in report["profile"]) > 0
    omtool("bench", model, "--input-size", "wide", status=1, says="wide")
    omtool("bench", model, "--batch", "1,0", status=2, says="--batch")


def test_bench_tensors(folder):
    assert (
        "frames/s"
        in omtool("bench", make_model(folder, "Neg", "i4", ["n", 5]), "-s", "0", "--profile").stdout
    )
    model = make_model(folder, "Neg", "f4", [2, "n"])
    omtool("bench", model, status=1, says="dynamic shape")
    np.save(folder / "x.npy", np.ones((2, 7), "f4"))
    assert bench(model, "-i", folder / "x.npy", "--batch", "3")["batches"][0]["mean_batch"] == 3


def test_example(folder):
    np.save(folder / "x.npy", np.array([[1.5, -2]], "f4"))
    printed = subprocess.check_output([EXAMPLE, make_model(folder, "Neg", "f4", [1, 2]), folder / "x.npy"])
    assert printed == b"y: float32 [1,2], starts with -1.5\n", printed


main(globals())
