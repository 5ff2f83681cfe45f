#!/usr/bin/env python3
"""Runs the random nodes of cases.py through `omtool run` and through ONNX Runtime."""

import argparse
import functools
from pathlib import Path

import numpy as np
import onnxruntime
from cases import CASES, Draw, Live
from omtool import omtool
from onnx import ValueInfoProto, helper, numpy_helper
from tap import run_tests


def build(nodes, opset):
    """One model of all the nodes, its inputs, and the node behind each output."""
    graph, feeds, makers = helper.make_graph([], "cases", [], []), {}, []
    for number, node in enumerate(nodes):
        inputs = ["" if value is None else f"in{number}_{i}" for i, value in enumerate(node.inputs)]
        for name, value in zip(inputs, node.inputs, strict=True):
            if isinstance(value, Live):
                array = feeds[name] = np.asarray(value.value)
                element = helper.np_dtype_to_tensor_dtype(array.dtype)
                graph.input.append(helper.make_tensor_value_info(name, element, array.shape))
            elif name:
                graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        while not inputs[-1]:
            inputs.pop()
        outputs = [f"out{number}_{i}" for i in range(node.outputs)]
        domain, _, name = node.name.rpartition(".")
        graph.node.append(helper.make_node(name, inputs, outputs, domain=domain, **node.attributes))
        graph.output.extend(ValueInfoProto(name=name) for name in outputs)
        makers += [node] * node.outputs
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds, makers


def run_peer(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    onnxruntime.set_default_logger_severity(3)
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def run_ours(model, feeds):
    Path("model.onnx").write_bytes(model.SerializeToString())
    for name, value in feeds.items():
        np.save(name, value)
    omtool("run", "model.onnx", "--device", "cpu", "-o", ".", *(f"--input={name}.npy" for name in feeds))
    return [np.load(f"output_{i}.npy") for i in range(len(model.graph.output))]


def agree(actual, expected, slack):
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if np.issubdtype(expected.dtype, np.floating):
        return np.allclose(actual, expected, rtol=1e-4, atol=5e-5, equal_nan=True)
    difference = abs(actual.astype(np.int64) - expected)
    return difference.max(initial=0) <= slack and np.count_nonzero(difference) <= 1 + difference.size // 100


def describe(node):
    values = [np.asarray(getattr(value, "value", value)) for value in node.inputs]
    inputs = [value.tolist() if value.size <= 10 else f"{value.dtype}{list(value.shape)}" for value in values]
    return f"{node.name} {inputs} {node.attributes}"


def check(make, draw, slack, count):
    drawn = [make(draw) for _ in range(count)]
    nodes = [node for one in drawn for node in (one if isinstance(one, list) else [one])]
    model, feeds, makers = build(nodes, draw.opset)
    results = zip(run_ours(model, feeds), run_peer(model, feeds), makers, strict=True)
    faults = [describe(node) for actual, expected, node in results if not agree(actual, expected, slack)]
    assert not faults, "\n".join(faults[:8])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=int, default=1, help="multiplies the number of draws")
    parser.add_argument("--first-seed", type=int, default=0)
    args, _ = parser.parse_known_args()
    tests = {}
    for number, (make, opset, slack, draws) in enumerate(CASES, 1):
        draw = Draw(args.first_seed + number, opset)
        tests[f"{make.__name__} at opset {opset}"] = functools.partial(
            check, make, draw, slack, draws * args.effort
        )
    run_tests(tests)


if __name__ == "__main__":
    main()
