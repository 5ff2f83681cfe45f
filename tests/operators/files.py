#!/usr/bin/env python3
"""Runs ONNX files as people have them, and broken ones, through omtool."""

import os
from pathlib import Path

import numpy as np
import onnx
from omtool import omtool
from onnx import TensorProto, helper, numpy_helper, parser
from tap import main

X = np.float32([1, -2, 3])
WEIGHT = np.float32([10, 20, 30])


def parse(body, functions="", opset=18):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return parser.parse_model(f"{header} main (float[3] x) => (float[3] y) {{ {body} }} {functions}")


def function(text):
    return f'<domain: "local", opset_import: ["": 18, "local": 1]> {text} '


def launch(model, path, **expectations):
    if model is not None:
        Path(path).write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    np.save("x.npy", X)
    omtool("run", path, "--device", "cpu", "-i", "x.npy", "-o", ".", **expectations)


def gives(model, expected, path="model.onnx"):
    launch(model, path)
    np.testing.assert_array_equal(np.load("output_0.npy"), expected)


def refused(model, message, path="model.onnx"):
    launch(model, path, status=1, says=message)


def with_weight(tensor):
    model = parse("real = Cast<to = 1>(w) y = Add(x, real)")
    tensor.name = "w"
    model.graph.initializer.append(tensor)
    return model


def with_external(location, **keys):
    tensor = TensorProto(data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **keys}.items():
        tensor.external_data.add(key=key, value=str(value))
    return with_weight(tensor)


def test_weights_of_each_type_raw_and_listed():
    for dtype in "float32 float64 float16 int8 uint8 int16 uint16 int32 uint32 int64 uint64".split():
        values = WEIGHT.astype(dtype)
        gives(with_weight(numpy_helper.from_array(values)), X + WEIGHT)
        gives(
            with_weight(helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), [3], values)),
            X + WEIGHT,
        )


def test_weights_at_each_alignment():
    for padding in range(4):
        model = with_weight(numpy_helper.from_array(WEIGHT))
        model.producer_name, model.graph.doc_string = "p" * (1 + padding), "d" * 100
        gives(model, X + WEIGHT)


def test_weights_listed_as_inputs():
    model = with_weight(numpy_helper.from_array(WEIGHT))
    model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, [3]))
    gives(model, X + WEIGHT)


def test_weights_that_do_not_fit():
    refused(with_weight(TensorProto(data_type=1, dims=[3], raw_data=bytes(8))), "takes 12 bytes, not 8")
    refused(with_weight(TensorProto(data_type=6, dims=[3], int32_data=[1])), "does not fit its shape")
    refused(with_weight(TensorProto(data_type=1, dims=[1 << 40, 1 << 40])), "past the limit of 2 GiB")
    refused(with_weight(TensorProto(data_type=1, dims=[1] * 9)), "past the limit of 8 dimensions")


def test_external_data():
    Path("data").mkdir()
    Path("data/весы.bin").write_bytes(b"12345" + WEIGHT.tobytes() + b"6")
    gives(with_external("data/весы.bin", offset=5, length=12), X + WEIGHT)
    refused(with_external("data/весы.bin", offset=7), "cut short")
    refused(with_external("data/весы.bin", length=8), "does not fit its shape")
    refused(with_external("data/весы.bin", offset=-1), "does not fit its shape")
    refused(with_external("absent.bin"), "copy it beside the model")
    os.mkfifo("pipe")
    refused(with_external("pipe"), "not a plain file")


def test_external_data_stays_in_the_folder():
    Path("model").mkdir()
    Path("model-other").mkdir()
    Path("model-other/w.bin").write_bytes(WEIGHT.tobytes())
    Path("model/file-link").symlink_to("../model-other/w.bin")
    Path("model/folder-link").symlink_to("../model-other")
    for location in (
        "../model-other/w.bin",
        os.path.abspath("model-other/w.bin"),
        "file-link",
        "folder-link/w.bin",
    ):
        refused(with_external(location), "not inside the model's folder", "model/model.onnx")


def test_external_data_in_a_cache_of_links():
    Path("blobs").mkdir()
    Path("snapshot").mkdir()
    onnx.save(with_external("model.data"), "blobs/1")
    Path("blobs/2").write_bytes(WEIGHT.tobytes())
    Path("snapshot/model.onnx").symlink_to("../blobs/1")
    Path("snapshot/model.data").symlink_to("../blobs/2")
    gives(None, X + WEIGHT, "snapshot/model.onnx")


def test_functions():
    inner = function(
        "Leak <slope: float = 0.5> (a, top) => (b)"
        " { c = LeakyRelu<alpha: float = @slope>(a) b = Clip(c, , top) }"
    )
    outer = function("Twice <by> (a) => (b) { c = local.Leak<slope: float = @by>(a) b = local.Leak(c) }")
    gives(parse("y = local.Twice<by = 4.0>(x)", inner + outer), [1, -4, 3])


def test_functions_that_never_end():
    refused(parse("y = local.F(x)", function("F (a) => (b) { b = local.F(a) }")), "nest past the limit")
    doubling = [
        function(f"F{i} (a) => (b) {{ c = local.F{i + 1}(a) b = local.F{i + 1}(c) }}") for i in range(21)
    ]
    refused(parse("y = local.F0(x)", "".join(doubling)), "past the limit of 250000 nodes")


def test_an_input_as_the_output():
    model = parse("y = Neg(x)")
    model.graph.output[0].name = "x"
    gives(model, X)


def test_broken_graphs():
    refused(parse("y = Add(x, z) z = Neg(y)"), '"z" is used before anything computes it')
    refused(parse("z = Neg(x)"), '"y" is used before anything computes it')
    refused(parse("y = Neg(x)", opset=99), "opset 99 is not supported")
    refused(parse("a = DFT(x) b = Det(a) y = local.Mine(b)"), "lacks the operators DFT, Det, local.Mine")
    refused(parse("y = Neg(x)").SerializeToString()[:-30], "cut short")


main(globals())
