#!/usr/bin/env python3
"""Compiled files on either side of the lifter's limits, with 1 GB and 10 s of processor time."""

import numpy as np
from container import Graph, Tensor, kernel, put
from omtool import cap, omtool
from tap import main

X = np.ones((1, 1, 2, 2), "f4")


def run(graph, folder, says=()):
    """With nothing to say it must succeed."""
    arguments = ["run", graph.save(folder / "model.om"), "--device", "cpu", "-o", folder]
    for i, value in enumerate(graph.inputs):
        np.save(folder / f"in{i}.npy", value)
        arguments += ["-i", folder / f"in{i}.npy"]
    omtool(*arguments, status=1 if says else 0, says=says, preexec_fn=cap)


def nested_calls(depth, calls_in_each):
    root = g = Graph()
    x = root.input(X)
    for level in range(depth):
        callee = Graph(f"level{level}_")
        for _ in range(calls_in_each):
            x = g.op("PartitionedCall", [x], X, calls=[callee])
        g.finish(x)
        root.subgraphs.append(g := callee)
        x = g.op("Data", [], X, _parent_node_index=0)
    g.finish(g.op("Neg", [x], X))
    return root


def test_nesting_of_calls(folder):
    run(nested_calls(16, 1), folder)
    run(nested_calls(17, 1), folder, "limit of 16")


def test_calls_that_multiply(folder):
    run(nested_calls(16, 10), folder, "has another caller")


def suppressions(count, name=""):
    """Each becomes more than 10,000 nodes."""
    g = Graph()
    inputs = [g.input(np.ones(shape, "f4")) for shape in ((256, 1, 1, 4), (256, 1, 1))]
    results = [np.ones((256, n), "f4") for n in (4, 1, 1, 1)]
    kind = "BatchMultiClassNonMaxSuppression"
    return g.finish(*(g.op(kind, inputs, results, f"{name}{i}", max_total_size=1)[0] for i in range(count)))


def test_nodes(folder):
    run(suppressions(1000), folder, "limit of 250000 nodes")


def test_names(folder):
    run(suppressions(1, "n" * (1 << 20)), folder, "limit of 64 MiB")


def test_long_name_with_hints(folder):
    g = Graph()
    (folder / "model.om.hints").write_text("[n]\nvalue=2")
    run(g.finish(g.fused("muls", [g.input(X)], X, name="n" + "_ascend_mbatch_batch_1" * 500_000)), folder)


def test_attributes(folder):
    many = {f"a{i}": i for i in range(1025)}
    for on_operator, on_result in (many, {}), ({}, many):
        g = Graph()
        y = g.op("Neg", [g.input(X)], Tensor(X, extra=on_result), **on_operator)
        run(g.finish(y), folder, "limit of 1024 attributes")


def test_ports(folder):
    g = Graph()
    run(g.finish(g.op("AddN", [g.input(X)] * 4097, X)), folder, "limit of 4096 inputs")
    g = Graph()
    run(g.finish(g.fused("relu", [g.input(X)] + [None] * 128, X)), folder, "limit of 128 inputs")
    g = Graph()
    run(g.finish(*g.fused("relu", [g.input(X)], [X] * 25)), folder, "limit of 24 outputs")


def test_members(folder):
    for count, says in (24, ()), (25, "limit of 24 members"):
        g = Graph()
        y = g.fused("_".join(["neg"] * count), [g.input(X)], X, pass_name="TbeEltwiseFusionPass")
        run(g.finish(y), folder, says)


def test_weights_read_in_many_shapes(folder):
    g = Graph()
    w = g.constant(np.ones(1 << 20, "f2"), "ND")
    shapes = [[1 << a, 1 << b, 1 << c, 1 << 20 - a - b - c] for a, b, c in np.ndindex(7, 7, 7)]
    outputs = [g.op("ReduceMaxD", [w.but(dims=shape)], np.float32(1)) for shape in shapes]
    run(g.finish(g.input(X), *outputs), folder, "limit of 128 MiB plus 8 times")


def test_ambiguous_fused_operators(folder):
    g = Graph()
    x = g.input(X)
    for i in range(2000):
        x = g.fused("_".join(["mul", "add"] * 12), [x] * 25, X, name=f"f{i}")
    run(g.finish(x), folder, "fused operators to take apart, past the limit of 1024 MiB")


def test_large_kernel_of_many_operators(folder):
    g = Graph()
    x = g.input(X)
    name = "te_fused_op_leaky_relu_00000000"
    g.kernels[name] = kernel(others=[7 << 24] * 1_000_000)
    for _ in range(2000):
        x = g.op("LeakyRelu", [x], X, _kernelname=name)
    run(g.finish(x), folder, "fused operators to take apart, past the limit of 1024 MiB")


def test_gears(folder):
    for gears, says in (
        ([[i + 1] for i in range(129)], "128 gears"),
        ([[1] * 129], "128 values"),
        ([[1], [4097]], "4096"),
    ):
        root = Graph()
        x = root.input(X, _mbatch_origin_input_dims=[-1, 1, 2, 2])
        selector = root.op("Data", [], np.int32([1]), "ascend_mbatch_shape_data", index=1)
        gear = root.op("MapIndex", [selector, root.constant(np.int32(gears))], np.int32(0))
        for i in range(len(gears)):
            g = Graph(f"Batch_{i}")
            root.subgraphs.append(g.finish(g.op("Data", [], X, _parent_node_index=1)))
        choices = {f"_pred_value_{i}": values for i, values in enumerate(gears)}
        y = root.op("Case", [gear, x], X, calls=root.subgraphs, _batch_num=len(gears), **choices)
        run(root.finish(y), folder, says)


def test_sides_that_would_overflow(folder):
    unknown = Tensor(X, dims=[-1] * 4)
    for pad, says in (1 << 31, "more than 2147483648 elements"), (-9, "negative side"):
        g = Graph()
        y = g.op("PadD", [g.input(X)], unknown, paddings=[[0, 0]] * 3 + [[pad, pad]])
        run(g.finish(y), folder, says)
    g = Graph()
    empty = Tensor(X[:0], dims=[0, 1 << 62, 1 << 62], extra={"origin_shape": [1]})
    w = g.op("Const", [], empty, value=put(12, put(1, empty.describe())))
    run(g.finish(g.op("MatMul", [g.input(X), w], X)), folder, "more than 2147483648 elements")


main(globals())
