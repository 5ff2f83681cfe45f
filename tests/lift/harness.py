"""Runs omtool, and takes expected values from ONNX Runtime."""

import numpy as np
import onnxruntime
from omtool import omtool
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(1)


def noise(*shape, dtype="f4"):
    return RANDOM.uniform(-1, 1, shape).astype(dtype)


def widen(value):
    value = np.asarray(getattr(value, "value", value))
    return value.astype("f4") if value.dtype == "f2" else value


def onnx_model(nodes, inputs, outputs, constants):
    graph = helper.make_graph(
        nodes,
        "source",
        [helper.make_tensor_value_info(name, 1, shape) for name, shape in inputs.items()],
        [helper.make_value_info(name, helper.TypeProto()) for name in outputs],
        [numpy_helper.from_array(widen(value), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])


def onnx_op(kind, *inputs, **attributes):
    constants = {f"x{i}": x for i, x in enumerate(inputs) if x is not None}
    names = [f"x{i}" if x is not None else "" for i, x in enumerate(inputs)]
    model = onnx_model([helper.make_node(kind, names, ["y"], **attributes)], {}, ["y"], constants)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {})[0]


def run(model, inputs, folder, *options, **expectations):
    for i, value in enumerate(inputs):
        np.save(folder / f"in{i}.npy", value)
        options += ("-i", folder / f"in{i}.npy")
    omtool("run", model, "-o", folder / "out", *options, **expectations)
    count = len(list(folder.glob("out/*.npy")))
    outputs = [np.load(folder / "out" / f"output_{i}.npy") for i in range(count)]
    for path in folder.glob("out/*.npy"):
        path.unlink()
    return outputs


def assert_close(actual, expected):
    assert len(actual) == len(expected) > 0
    for i, (a, e) in enumerate(zip(actual, expected, strict=True)):
        assert a.shape == e.shape and a.dtype == e.dtype, (i, a.shape, e.shape, a.dtype, e.dtype)
        np.testing.assert_allclose(a, e, rtol=1e-4, atol=1e-4, err_msg=f"output {i}")


def check(graph, folder, hints=None):
    """The finished graph must compute the values that its tensors carry."""
    if hints:
        (folder / "model.om.hints").write_text(hints)
    assert_close(run(graph.save(folder / "model.om"), graph.inputs, folder), graph.outputs)
    (folder / "model.om.hints").unlink(missing_ok=True)


def check_refusal(graph, folder, *says):
    run(graph.save(folder / "model.om"), graph.inputs, folder, status=1, says=says)
