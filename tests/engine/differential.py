#!/usr/bin/env python3
"""Random ONNX networks through omtool against ONNX Runtime, at each instruction set.

Usage: differential.py [FIRST_SEED [COUNT]]. A model that fails is left in the working directory.
"""

import functools
import os
import random
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from omtool import omtool
from onnx import helper, numpy_helper
from tap import run_tests

START = Path.cwd()
LEVELS = ["", "avx2", "baseline"]


def make_model(nodes, inputs, outputs, constants):
    def describe(name, array):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)

    graph = helper.make_graph(
        nodes,
        "net",
        [describe(*item) for item in inputs.items()],
        [
            describe(*item) if item[1] is not None else onnx.ValueInfoProto(name=item[0])
            for item in outputs.items()
        ],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


class Refused(Exception):
    """ONNX Runtime does not take the node, or its result is of no use."""


class Net:
    """Each node is run as it is added, so every value is known."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.constants = [], {}
        images = self.choose(1, 1, 1, 2, 3)
        self.values = {"x": self.random((images, self.choose(1, 2, 3, 4, 16), self.side(), self.side()))}
        self.results = ["x"]

    def choose(self, *options):
        return self.dice.choice(options)

    def pick(self, least, most):
        return self.dice.randint(least, most)

    def side(self):
        return self.choose(1, 2, 4, 8, 16, self.pick(1, 24), self.pick(1, 24))

    def random(self, shape, scale=1.0, offset=0.0):
        return np.asarray(self.numbers.uniform(-scale, scale, shape) + offset, np.float32)

    def shape(self, name):
        return list(self.values[name].shape)

    def name(self, given):
        if isinstance(given, str):
            return given
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(given, np.float32 if isinstance(given, float) else None)
        return name

    def op(self, kind, *inputs, outputs=1, **attributes):
        inputs = [self.name(given) for given in inputs]
        names = [f"v{len(self.values) + i}" for i in range(outputs)]
        node = helper.make_node(kind, inputs, names, **attributes)
        feeds = {name: self.values[name] for name in inputs if name in self.values}
        constants = {name: self.constants[name] for name in inputs if name in self.constants}
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        model = make_model([node], feeds, dict.fromkeys(names), constants).SerializeToString()
        try:
            results = ort.InferenceSession(model, options).run(None, feeds)
        except Exception as error:
            raise Refused from error
        if not all(0 < r.size < 200000 and np.abs(r.astype(float)).max() < 1e9 for r in results):
            raise Refused
        self.nodes.append(node)
        self.values.update(zip(names, results, strict=True))
        return names[0] if outputs == 1 else names

    def like(self, x, free_axis=None):
        """An earlier result with the shape of x."""

        def key(name):
            return [0 if axis == free_axis else size for axis, size in enumerate(self.shape(name))]

        return self.choose(*[name for name in self.results + [x] if key(name) == key(x)])


def as_image(net, x):
    shape = net.shape(x)
    while len(shape) > 4:
        at = net.pick(0, len(shape) - 2)
        shape[at : at + 2] = [shape[at] * shape[at + 1]]
    while len(shape) < 4:
        shape.insert(net.pick(0, len(shape)), 1)
    return x if shape == net.shape(x) else net.op("Reshape", x, shape)


def window(net, dilates=True):
    size = net.choose([1, 1], [1, 1], [3, 3], [3, 3], [2, 2], [5, 5], [net.pick(1, 9), net.pick(1, 9)])
    return {
        "kernel_shape": size,
        "strides": net.choose([1, 1], [1, 1], [2, 2], [net.pick(1, 4), net.pick(1, 4)]),
        "dilations": net.choose([1, 1], [1, 1], [1, 1], [net.pick(1, 3), net.pick(1, 3)])
        if dilates
        else [1, 1],
        "pads": net.choose([side // 2 for side in size] * 2, [net.pick(0, side - 1) for side in size * 2]),
    }


def weights(net, shape, fan_in, axis):
    """Floats, or bytes with scales for the whole, for each output or along some other axis."""
    if net.pick(0, 3):
        return net.random(shape, (3 / fan_in) ** 0.5)
    axis = net.choose(axis, axis, axis - len(shape), net.pick(0, len(shape) - 1))
    along, kind = net.choose((), (shape[axis],)), net.choose(np.int8, np.uint8)
    levels, zero = (net.numbers.integers(0, 256, size).astype(kind) for size in (shape, along))
    return net.op(
        "DequantizeLinear", levels, net.random(along, 0.004, 0.01) / np.float32(fan_in**0.5), zero, axis=axis
    )


def convolve(net, x):
    x, attributes = as_image(net, x), window(net)
    if not net.pick(0, 5):
        pads = [
            0,
            net.choose(0, 0, 0, 1),
            net.pick(-1, 2),
            net.pick(0, 2),
            0,
            0,
            net.pick(0, 2),
            net.pick(0, 2),
        ]
        x = net.op("Pad", x, pads, net.choose("", 0.0, 1.0))
    channels = net.shape(x)[1]
    groups = net.choose(
        1, 1, 1, channels, net.choose(*[n for n in range(1, channels + 1) if channels % n == 0])
    )
    each = net.choose(1, 2, 4, 8, 16, 32, net.pick(1, 40)) if groups == 1 else net.choose(1, 1, 2, 3)
    size, transposed = attributes["kernel_shape"], not net.pick(0, 4)
    shape = [channels, each, *size] if transposed else [groups * each, channels // groups, *size]
    filters = weights(net, shape, channels // groups * size[0] * size[1], int(transposed))
    bias = net.choose("", net.random(groups * each))
    return net.op("ConvTranspose" if transposed else "Conv", x, filters, bias, group=groups, **attributes)


def multiply(net, x):
    shape, outputs = net.shape(x), net.choose(1, 4, 16, net.pick(1, 40))
    if len(shape) != 2:
        return net.op("MatMul", x, weights(net, [shape[-1], outputs], shape[-1], 1))
    left, right = net.choose(0, 0, 1), net.pick(0, 1)
    rows, depth = shape[::-1] if left else shape
    bias = net.choose("", net.random(net.choose((), (outputs,), (1, outputs), (rows, 1), (rows, outputs))))
    matrix = weights(net, [outputs, depth] if right else [depth, outputs], depth, 1 - right)
    return net.op("Gemm", x, matrix, bias, transA=left, transB=right, alpha=net.choose(1.0, -0.5), beta=2.0)


def pool(net, x):
    x, attributes = as_image(net, x), window(net) | {"ceil_mode": net.pick(0, 1)}
    reach = (np.array(attributes["kernel_shape"]) - 1) * attributes["dilations"]
    if np.any(reach >= np.add(attributes["pads"][:2], attributes["pads"][2:]) + net.shape(x)[2:]):
        raise Refused  # the standard gives no output here, but ONNX Runtime may
    if net.pick(0, 1):
        return net.op("MaxPool", x, **attributes)
    return net.op("AveragePool", x, count_include_pad=net.pick(0, 1 - attributes["ceil_mode"]), **attributes)


def average(net, x):
    rank = len(net.shape(x))
    axes = net.dice.sample(range(-rank, 0), net.pick(1, rank))
    mean = net.choose(lambda: net.op("ReduceMean", x, axes), lambda: net.op("GlobalAveragePool", x))()
    return net.op(net.choose("Mul", "Sub"), x, mean) if net.pick(0, 1) else mean


def resize(net, x):
    x = as_image(net, x)
    scales = np.float32([1, 1, *net.choose([2, 2], [2, 2], [4, 1], [0.5, 2])])
    coordinates = net.choose("asymmetric", "half_pixel")
    return net.op(
        "Resize",
        x,
        "",
        scales,
        mode=net.choose("nearest", "linear"),
        coordinate_transformation_mode=coordinates,
    )


def activate(net, x):
    def number(value):
        return np.full((1,) * net.choose(0, 0, 1, 5), value, np.float32)

    return net.choose(
        lambda: net.op(
            net.choose("Relu", "Sigmoid", "HardSwish", "HardSigmoid", "Gelu", "Abs", "Tanh", "Neg"), x
        ),
        lambda: net.op("LeakyRelu", x, alpha=net.choose(0.1, 0.0, -1.0, 2.0)),
        lambda: net.op("Clip", x, net.choose("", -0.5, 0.0), net.choose("", 0.5, 6.0)),
        lambda: net.op("Mul", net.op(net.choose("Sigmoid", "HardSigmoid"), net.choose(x, net.like(x))), x),
        lambda: net.op(
            "Mul", x, net.op("Div", net.op("Clip", net.op("Add", x, number(3)), 0.0, 6.0), number(6))
        ),
        lambda: net.op("Div", number(1), net.op("Add", net.op("Abs", x), number(0.5))),
        lambda: net.op(
            "BatchNormalization", x, *(net.random(net.shape(as_image(net, x))[1], 0.5, 1) for _ in "sbmv")
        ),
    )()


def combine(net, x):
    shape = [net.choose(1, size if size > 1 else net.pick(1, 2)) for size in [1] + net.shape(x)]
    other = net.choose(net.like(x), net.random(shape[net.pick(0, len(shape)) :]))
    return net.op(
        net.choose("Add", "Add", "Sub", "Mul", "Max", "Min", "Sum", "PRelu"), *net.dice.sample([x, other], 2)
    )


def reshape(net, x):
    shape = net.shape(x)
    at = net.pick(0, len(shape) - 1)
    if net.pick(0, 1) and len(shape) < 6:
        shape[at : at + 1] = [net.choose(*[n for n in (1, 2, 3, 4, 8) if shape[at] % n == 0]), -1]
    else:
        shape[at : at + net.pick(2, 3)] = [-1]
    return net.op("Reshape", x, shape)


def transpose(net, x):
    axes = list(range(len(net.shape(x))))
    usual = [axes[:1] + axes[2:] + axes[1:2], axes[:1] + axes[1:][-1:] + axes[1:-1]]
    return net.op("Transpose", x, perm=net.choose(*usual, net.dice.sample(axes, len(axes))))


def some_axis(net, x):
    rank = len(net.shape(x))
    return net.choose(1 % rank, net.pick(0, rank - 1))


def select(net, x):
    axis = some_axis(net, x)
    size, step = net.shape(x)[axis], net.choose(1, 1, 2, 3, -1, -2)
    return net.choose(
        lambda: net.op("Slice", x, [net.pick(-size, size - 1)], [9999 * step], [axis], [step]),
        lambda: net.op("Slice", x, [net.pick(0, 1), net.pick(0, 1)], [9999, 9999], [2, 3], [2, 2]),
        lambda: net.op(
            "Gather", x, net.numbers.integers(-size, size, net.choose((size,), (2, 1), (1,))), axis=axis
        ),
        lambda: net.choose(*net.op("Split", x, outputs=2, axis=axis, num_outputs=2)),
        lambda: net.op("SpaceToDepth", x, blocksize=net.pick(1, 4)),
    )()


def concatenate(net, x):
    axis = some_axis(net, x)
    others = [net.choose(net.like(x, axis), activate(net, x)) for _ in range(net.pick(0, 3))]
    return net.op("Concat", *others, x, axis=axis)


def refuse_ties(net, x, scale):
    """A value near the middle of two levels may round either way."""
    if np.any(np.abs(net.values[x] / scale % 1 - 0.5) < 3e-4):
        raise Refused


def quantise(net, x):
    scale, kind = net.choose(1 / 16, 1 / 64), net.choose(np.int8, np.uint8)
    refuse_ties(net, x, scale)
    shape, axis = net.shape(x), some_axis(net, x)
    along = net.choose((), (), (), (shape[axis],))
    scales, zero = np.full(along, scale, np.float32), net.numbers.integers(0, 256, along).astype(kind)
    levels = net.op("QuantizeLinear", x, scales, zero, axis=axis)
    levels = net.choose(levels, levels, levels, reshape(net, levels))
    x = net.op("DequantizeLinear", levels, scales, net.choose(zero, zero, zero, ""), axis=axis)
    return net.choose(convolve, convolve, multiply, activate)(net, x)


def convolve_bytes(net, x):
    """The fixed scales are powers of two, so that ties are exact."""
    x, attributes = as_image(net, x), window(net)
    channels = net.shape(x)[1]
    groups = net.choose(1, 1, channels)
    outputs = groups * net.choose(1, 2) if groups > 1 else net.pick(1, 40)
    filters = net.numbers.integers(
        0, 256, [outputs, channels // groups, *attributes["kernel_shape"]], np.uint8
    )
    zero, filter_zero, out_zero = (np.uint8(net.pick(100, 150)) for _ in range(3))
    if net.pick(0, 1):
        levels, scale, zero = net.op("DynamicQuantizeLinear", x, outputs=3)
        refuse_ties(net, x, net.values[scale])
        sums = net.op(
            "ConvInteger",
            levels,
            filters,
            net.choose(zero, zero, ""),
            filter_zero,
            group=groups,
            **attributes,
        )
        return net.op("Mul", net.op("Cast", sums, to=onnx.TensorProto.FLOAT), net.op("Mul", scale, 1 / 1024))
    refuse_ties(net, x, 1 / 32)
    scales = np.exp2(net.numbers.integers(-11, -8, net.choose((), (outputs,)))).astype(np.float32)
    bias = net.choose("", net.numbers.integers(-9999, 9999, outputs, np.int32))
    inputs = [
        net.op("QuantizeLinear", x, 1 / 32, zero),
        1 / 32,
        zero,
        filters,
        scales,
        filter_zero,
        1 / 16,
        out_zero,
        bias,
    ]
    return net.op(
        "DequantizeLinear", net.op("QLinearConv", *inputs, group=groups, **attributes), 1 / 16, out_zero
    )


GROWTHS = [convolve] * 4 + [activate, combine, reshape, transpose, select, concatenate] * 2
GROWTHS += [multiply, pool, average, resize, quantise, quantise, convolve_bytes]


def grow(seed):
    net = Net(seed)
    x, length = "x", net.pick(3, 14)
    while len(net.results) < length:
        try:
            x = (convolve if x == "x" and net.pick(0, 3) else net.choose(*GROWTHS))(net, x)
            net.results.append(x)
        except Refused:
            pass
        x = net.choose(*net.results) if not net.pick(0, 9) else x
    names = [name for name in net.results[1:-1] if not net.pick(0, 5)] + net.results[-1:]
    outputs = {name: net.values[name] for name in names}
    return make_model(net.nodes, {"x": net.values["x"]}, outputs, net.constants), net.values["x"], outputs


def check(seed):
    model, x, expected = grow(seed)
    kept = START / f"failed-{seed}.onnx"
    onnx.save(model, kept)
    np.save("x.npy", x)
    level = LEVELS[seed % len(LEVELS)]
    omtool(
        "run",
        "-d",
        "cpu",
        kept,
        "-i",
        "x.npy",
        "-o",
        ".",
        env=os.environ | ({"OM_ISA": level} if level else {}),
    )
    for index, (name, wanted) in enumerate(expected.items()):
        got = np.load(f"output_{index}.npy")
        assert got.shape == wanted.shape, name
        assert np.abs(got - wanted).max() <= 2e-4 * max(1, np.abs(wanted).max()), name
    kept.unlink()


def main(first=0, count=40):
    run_tests({f"seed {seed}": functools.partial(check, seed) for seed in range(first, first + count)})


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
