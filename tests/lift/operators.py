#!/usr/bin/env python3
"""Each compiled operator and weight layout, unfused, against ONNX Runtime or NumPy."""

import numpy as np
from container import Graph, Tensor
from harness import RANDOM, check, check_refusal, noise, onnx_op, widen
from tap import main


def nchw(x):
    return widen(x).transpose(0, 3, 1, 2)


def nhwc(x):
    return x.transpose(0, 2, 3, 1)


def ints(graph, *values):
    return graph.constant(np.array(values, "i4"))


def turned_input(graph, *shape):
    """A picture in NHWC order that the lifter holds as NCHW, as it does after a convolution."""
    x = graph.input(noise(*shape), "NHWC")
    return graph.op("MaxPool", [x], x.value, ksize=[1] * 4, strides=[1] * 4, padding="VALID")


def test_filter_layouts(folder):
    g, outputs = Graph(), []
    cases = [(19, 21, 1, "FRACTAL_Z", 16), (24, 36, 6, "FRACTAL_Z", 16), (40, 40, 40, "FRACTAL_Z", 16)]
    cases += [(64, 32, 2, "FRACTAL_Z", 16), (20, 10, 5, "FRACTAL_Z", 8), (3, 18, 1, "FRACTAL_Z_C04", 16)]
    for channels, count, groups, layout, c0 in [*cases, (5, 7, 1, "NC1HWC0", 16), (5, 7, 1, "NHWC", 16)]:
        x, bias = g.input(noise(2, channels, 9, 8)), g.constant(noise(count))
        weights = noise(count, channels // groups, 3, 2, dtype="f2")
        y = onnx_op(
            "Conv", x, weights, bias, group=groups, strides=[2, 1], dilations=[1, 2], pads=[1, 2, 0, 1]
        )
        w = g.constant(weights, "NCHW", layout, groups=groups, c0=c0)
        geometry = {"strides": [1, 1, 2, 1], "dilations": [1, 1, 1, 2], "pads": [1, 0, 2, 1]}
        outputs.append(g.op("Conv2D", [x, w, bias, None], y, **geometry))
    check(g.finish(*outputs), folder)


def test_filter_in_another_layout_than_it_says(folder):
    g = Graph()
    x, w = g.input(noise(1, 16, 4, 4)), g.constant(noise(16, 16, 1, 1), "NCHW", "FRACTAL_Z")
    y = g.op("Conv2D", [x, w.but(value=noise(16, 1, 1, 1), packing={"groups": 16})], x.value)
    check_refusal(g.finish(y), folder, "does not fit", "FRACTAL_Z")


def test_tensorflow_convolutions(folder):
    g = Graph()
    x, same = g.input(noise(1, 8, 10, 20), "NHWC"), {"strides": [1, 2, 2, 1], "padding": "SAME"}
    w = g.constant(noise(3, 3, 20, 6), "HWCN", "FRACTAL_Z")
    y = onnx_op("Conv", nchw(x), w.value.transpose(3, 2, 0, 1), strides=[2, 2], auto_pad="SAME_UPPER")
    outputs = [g.op("Conv2D", [x, w], nhwc(y), **same)]
    back = onnx_op("ConvTranspose", y, w.value.transpose(3, 2, 0, 1), strides=[2, 2], pads=[0, 0, 1, 1])
    outputs.append(g.op("Conv2DBackpropInputD", [w, outputs[0]], nhwc(back), **same))
    for multiplier, layout in (1, "C1HWNCoC0"), (2, "C1HWNCoC0"), (2, "HWCN"), (1, "FRACTAL_Z"):
        weights = noise(3, 3, 20, multiplier)
        grouped = weights.reshape(3, 3, 1, -1)
        w = g.constant(grouped if layout == "FRACTAL_Z" else weights, "HWCN", layout, groups=20)
        y = onnx_op(
            "Conv", nchw(x), grouped.transpose(3, 2, 0, 1), group=20, strides=[2, 2], pads=[0, 0, 1, 1]
        )
        outputs.append(g.op("DepthwiseConv2D", [x, w.but(value=weights, packing={})], nhwc(y), **same))
    check(g.finish(*outputs), folder)


def test_transposed_convolution(folder):
    g = Graph()
    x, bias = g.input(noise(1, 6, 5, 4)), g.constant(noise(4))
    w = g.constant(noise(6, 2, 3, 3), "NCHW", "FRACTAL_Z", groups=2)
    y = onnx_op(
        "ConvTranspose", x, w, bias, group=2, strides=[2, 3], pads=[1, 0, 1, 0], output_padding=[1, 2]
    )
    check(g.finish(g.op("Deconvolution", [x, w, bias], y, strides=[2, 3], pads=[1, 1, 0, 0])), folder)


def test_matrix_products(folder):
    g = Graph()
    a, b, bias = (
        g.input(noise(2, 1, 20, 5)),
        g.constant(noise(3, 33, 20), "ND", "FRACTAL_NZ"),
        g.constant(noise(33)),
    )
    y = a.value.swapaxes(2, 3) @ b.value.swapaxes(1, 2) + bias.value
    outputs = [g.op("BatchMatMulV2", [a, b, bias], y, adj_x1=True, adj_x2=True)]
    a, b = g.input(noise(18, 3)), g.constant(noise(18, 35), "ND", "FRACTAL_NZ")
    outputs.append(g.op("MatMul", [a, b], a.value.T @ b.value, transpose_x1=True))
    x, w = g.input(noise(2, 17, 2, 3)), g.constant(noise(5, 17, 2, 3), "NCHW", "FRACTAL_Z")
    y = x.value.reshape(2, -1) @ w.value.reshape(5, -1).T
    check(g.finish(*outputs, g.op("FullyConnection", [x, w], y[..., None, None])), folder)


def test_activations(folder):
    g = Graph()
    x = g.input(noise(2, 3, 4, 5) * 8)
    v, size = x.value, g.input(noise(9) + 1.5)
    same = "Relu Sigmoid Tanh HardSwish Mish Selu Softplus Softsign Abs Neg Sign Floor Ceil Round Erf"
    outputs = [g.op(kind, [x], onnx_op(kind, x)) for kind in [*same.split(), "Sin", "Cos", "Atan"]]
    outputs += [g.op(kind, [size], onnx_op(kind, size)) for kind in ("Sqrt", "Reciprocal", "Exp", "Log")]
    outputs += [
        g.op("Relu6", [x], v.clip(0, 6)),
        g.op("LeakyRelu", [x], onnx_op("LeakyRelu", x, alpha=0.3), negative_slope=0.3),
        g.op("LeakyRelu", [x], v.clip(0)),
        g.op("Elu", [x], onnx_op("Elu", x, alpha=0.7), alpha=0.7),
        g.op("Gelu", [x], onnx_op("Gelu", x, approximate="tanh")),
        g.op("Swish", [x], v / (1 + np.exp(-2 * v)), scale=2.0),
        g.op("HardSigmoid", [x], (v * 0.2 + 0.4).clip(0, 1), alpha=0.2, beta=0.4),
        g.op("Square", [x], v * v),
        g.op("Muls", [x], v * 3, value=3.0),
        g.op("Adds", [x], v + 3, value=3.0),
        g.op("Rsqrt", [size], size.value**-0.5),
        g.op("Exp", [size], 2 ** (3 * size.value - 1), base=2.0, scale=3.0, shift=-1.0),
        g.op("Log", [size], np.log10(3 * size.value), base=10.0, scale=3.0),
        g.op("Power", [size], (2 * size.value + 1) ** 1.5, power=1.5, scale=2.0, shift=1.0),
        g.op("Cast", [x], v.astype("i4")),
    ]
    check(g.finish(*outputs), folder)


def test_arithmetic_in_both_orders(folder):
    g, outputs = Graph(), []
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "RealDiv": np.divide}
    functions |= {"Maximum": np.maximum, "Minimum": np.minimum, "Less": np.less, "NotEqual": np.not_equal}
    functions |= {"SquaredDifference": lambda a, b: (a - b) ** 2, "FloorDiv": np.floor_divide}
    for x in g.input(noise(2, 3, 4, 5)), turned_input(g, 2, 3, 4, 5):
        for shape in (), (5,), (4, 1), (2, 3, 4, 5):
            other = g.constant(np.float32(noise(*shape) + 2), x.order)
            outputs += [g.op(kind, [x, other], f(x.value, other.value)) for kind, f in functions.items()]
        v, y = x.value, g.input(noise(2, 3, 4, 5), x.order)
        outputs += [
            g.op("Sub", [y, x], y.value - v),
            g.op("AddN", [x, y, x], 2 * v + y.value),
            g.op("Eltwise", [x, y], 2 * v - y.value, mode=1, coeff=[2.0, -1.0]),
            g.op("Eltwise", [x, y], v * y.value, mode=0),
            g.op("Eltwise", [x, y], np.maximum(v, y.value), mode=2),
            g.op("SelectV2", [g.op("Greater", [x, y], v > y.value), x, y], np.maximum(v, y.value)),
            g.op(
                "ClipByValue", [x, *(g.constant(np.float32([c])) for c in (-0.5, 0.25))], v.clip(-0.5, 0.25)
            ),
        ]
    check(g.finish(*outputs), folder)


def test_parameters_for_each_channel(folder):
    g, outputs = Graph(), []
    for x in g.input(noise(2, 18, 18, 18)), turned_input(g, 2, 18, 18, 18):
        lists = [g.constant(noise(18) + 1.5, x.order, "NC1HWC0") for _ in range(4)]
        v, (a, b, c, d) = x.value, (p.value if x.order == "NHWC" else p.value[:, None, None] for p in lists)
        outputs += [
            g.op("PRelu", [x, lists[0]], np.where(v > 0, v, a * v)),
            g.op("BiasAdd", [x, lists[0]], v + a, data_format=x.order),
            g.op("Mul", [lists[0], x], v * a),
            g.op("Scale", [x, *lists[:2]], v * a + b),
            g.op("BNInferenceD", [x, *lists], (v + a) * b * c + d),
            g.op("BNInfer", [x, *lists], (v - c) / np.sqrt(d + 0.5) * a + b, epsilon=0.5),
        ]
    check(g.finish(*outputs), folder)


def test_pooling(folder):
    g = Graph()
    x, t = g.input(noise(1, 3, 8, 10)), turned_input(g, 1, 8, 10, 3)
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    padded = {**window, "pads": [1] * 4}
    stated = {"ksize": [1, 1, 3, 3], "strides": [1, 1, 2, 2], "pads": [1] * 4, "padding_mode": "CALCULATED"}
    same = {"ksize": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    caffe = {"window": [3, 3], "stride": [2, 2]}
    ninths = g.constant(np.full((3, 1, 3, 3), 1 / 9, "f4"), "NCHW", "FRACTAL_Z", groups=3)
    with_padding = onnx_op("AveragePool", x, **padded, count_include_pad=1)
    outputs = [
        g.op("MaxPoolV3", [x], onnx_op("MaxPool", x, **padded, ceil_mode=1), **stated, ceil_mode=True),
        g.op("AvgPoolV2", [x], onnx_op("AveragePool", x, **padded), **stated),
        g.op("AvgPoolV2", [x], with_padding, **stated, exclusive=False),
        g.op("AvgPoolV2", [x, ninths], with_padding, **stated),
        g.op("MaxPool", [t], nhwc(onnx_op("MaxPool", nchw(t), **window, auto_pad="SAME_UPPER")), **same),
        g.op("AvgPool", [t], nhwc(onnx_op("AveragePool", nchw(t), **window, auto_pad="SAME_UPPER")), **same),
        g.op("Pooling", [x], onnx_op("MaxPool", x, **window, ceil_mode=1), **caffe),
        g.op("Pooling", [x], with_padding, **caffe, pad=[1] * 4, mode=1, ceil_mode=1),
        g.op("Pooling", [x], x.value.mean((2, 3), keepdims=True), mode=1, global_pooling=True),
        g.op(
            "LRN", [x], onnx_op("LRN", x, size=3, alpha=0.6, beta=0.75), depth_radius=1, alpha=0.2, beta=0.75
        ),
    ]
    check(g.finish(*outputs), folder)


def test_resizing(folder):
    g, outputs = Graph(), []
    x = turned_input(g, 1, 4, 5, 2)
    modes = {
        "asymmetric": {},
        "align_corners": {"align_corners": True},
        "half_pixel": {"half_pixel_centers": True},
    }
    for size in (8, 15), (7, 3):
        for mode, flags in modes.items():
            rounding = "floor" if mode == "asymmetric" else "round_prefer_ceil"
            for kind, method in ("ResizeBilinearV2", "linear"), ("ResizeNearestNeighborV2", "nearest"):
                how = {"mode": method, "coordinate_transformation_mode": mode, "nearest_mode": rounding}
                y = nhwc(onnx_op("Resize", nchw(x), None, None, np.array([1, 2, *size]), **how))
                outputs += [g.op(kind, [x, ints(g, *size)], y, **flags), g.op("ResizeD", [x], y, **how)]
    pixels = g.input(RANDOM.integers(0, 256, (1, 4, 5, 2), "u1"), "NHWC")
    large = g.op("ResizeNearestNeighborV2D", [pixels], pixels.value.repeat(2, 1).repeat(2, 2))
    how = {"mode": "linear", "coordinate_transformation_mode": "asymmetric"}
    y = onnx_op("Resize", np.float32(nchw(pixels)), None, None, np.array([1, 2, 8, 15]), **how)
    outputs += [g.op("Cast", [large], np.float32(large.value)), g.op("ResizeBilinearV2D", [pixels], nhwc(y))]
    x = g.input(noise(1, 2, 3, 3))
    mislabelled = x.value.repeat(2, 1).repeat(2, 2)
    outputs.append(
        g.op("FrameworkOp", [x, ints(g, 4, 6)], mislabelled, original_type="ResizeNearestNeighbor")
    )
    check(g.finish(*outputs, g.op("Upsample", [x], x.value.repeat(2, 2).repeat(2, 3) * 3, scale=3.0)), folder)


def test_reductions(folder):
    g, outputs = Graph(), []
    for x in g.input(noise(2, 3, 4, 5)), turned_input(g, 2, 3, 4, 5):
        v, gain = x.value, g.constant(noise(5), x.order)
        for kind, f in {
            "Mean": np.mean,
            "Sum": np.sum,
            "Max": np.max,
            "Min": np.min,
            "Prod": np.prod,
        }.items():
            outputs.append(g.op(f"Reduce{kind}D", [x], f(v, (1, 2)), axes=[1, 2]))
            outputs.append(g.op(f"Reduce{kind}", [x, ints(g, -1)], f(v, -1, keepdims=True), keep_dims=True))
        order = np.argsort(-v)[..., :2]
        outputs += [
            g.op("ArgMaxV2", [x, ints(g, 3)], v.argmax(3)),
            *g.op("ArgMinWithValue", [x], [v.argmin(1).astype("i4"), v.min(1)], dimension=1),
            *g.op("TopKD", [x], [np.take_along_axis(v, order, -1), order.astype("i4")], k=2),
            g.op("SoftmaxV2", [x], onnx_op("Softmax", x, axis=1), axes=[1]),
            g.op("SoftmaxV2", [x], np.exp(v) / np.exp(v).sum((2, 3), keepdims=True), axes=[2, 3]),
            g.op("LogSoftmaxV2", [x], onnx_op("LogSoftmax", x)),
            g.op(
                "LayerNorm",
                [x, gain, gain],
                onnx_op("LayerNormalization", x, gain, gain),
                begin_norm_axis=-1,
                epsilon=1e-5,
            ),
        ]
    x, gain = g.input(noise(1, 3, 4, 5)), g.constant(noise(3))
    y = x.value / np.linalg.norm(x.value, axis=1, keepdims=True) * gain.value[:, None, None]
    check(g.finish(*outputs, g.op("Normalize", [x, gain], y, across_spatial=False)), folder)


def test_slices_and_joins(folder):
    g, outputs = Graph(), []
    for x in g.input(noise(2, 4, 6, 8)), turned_input(g, 2, 4, 6, 8):
        v, other = x.value, g.input(noise(2, 4, 6, 8), x.order)
        masks = {
            "ellipsis_mask": 2,
            "new_axis_mask": 4,
            "shrink_axis_mask": 1,
            "begin_mask": 8,
            "end_mask": 8,
        }
        pads = [[0, 0], [1, 2], [0, 3], [2, 0]]
        outputs += [
            g.op("ConcatD", [x, other], np.concatenate([v, other.value], 3), concat_dim=-1),
            g.op("ConcatV2", [other, x, ints(g, 1)], np.concatenate([other.value, v], 1)),
            g.op("Pack", [x, other], np.stack([v, other.value], 2), axis=2),
            *g.op("SplitVD", [x], np.split(v, [3], 3), split_dim=3),
            *g.op("Split", [ints(g, 1), x], np.split(v, 2, 1)),
            *g.op("Unpack", [x], list(v), axis=0),
            g.op("StridedSliceD", [x], v[:, 1::2, -4:5], begin=[0, 1, -4], end=[2, 99, 5], strides=[1, 2, 1]),
            g.op(
                "StridedSliceD",
                [x],
                v[-1, ..., None, ::-3],
                begin=[-1, 0, 0, 0],
                end=[0] * 4,
                strides=[1, 1, 1, -3],
                **masks,
            ),
            g.op("StridedSliceV2", [x, ints(g, 1), ints(g, 7), ints(g, 3), ints(g, 2)], v[..., 1:7:2]),
            g.op("SliceD", [x], v[1:, :, 2:5, 1:], offsets=[1, 0, 2, 1], size=[1, -1, 3, -1]),
            g.op("GatherV2", [x, ints(g, 5, 0), ints(g, 2)], v[:, :, [5, 0]]),
            g.op("PadD", [x], np.pad(v, pads), paddings=pads),
            g.op("MirrorPad", [x, g.constant(np.int32(pads))], np.pad(v, pads, "reflect"), mode="REFLECT"),
            g.op(
                "PadV3",
                [x, ints(g, *np.transpose(pads).flat), g.constant(np.float32(7))],
                np.pad(v, pads, constant_values=7),
                paddings_contiguous=False,
            ),
            g.op("TileD", [x], np.tile(v, (1, 2, 1, 3))),
            g.op("BroadcastToD", [x], np.broadcast_to(v, (3, *v.shape))),
        ]
    check(g.finish(*outputs), folder)


def test_rearrangements(folder):
    g, outputs = Graph(), []
    for x in g.input(noise(2, 4, 6, 8)), turned_input(g, 2, 4, 6, 8):
        v = x.value
        outputs += [
            g.op("TransposeD", [x], v.transpose(p), perm=p)
            for p in ([0, 3, 1, 2], [0, 2, 3, 1], [3, 2, 1, 0])
        ]
        y = v.reshape(8, 3, 16).transpose(1, 2, 0)
        outputs.append(g.op("ConfusionTransposeD", [x], y, perm=[1, 2, 0], shape=[8, 3, 16]))
        outputs.append(g.op("Flatten", [x], v.reshape(2, -1)))
    x = g.input(noise(1, 8, 4, 6))
    outputs += [
        g.op(
            "DepthToSpace", [x], onnx_op("DepthToSpace", x, blocksize=2, mode="CRD"), block_size=2, mode="CRD"
        ),
        g.op("SpaceToDepth", [x], onnx_op("SpaceToDepth", x, blocksize=2), block_size=2),
        g.op("ShuffleChannel", [x], x.value[:, [0, 4, 1, 5, 2, 6, 3, 7]], group=2),
        g.op("FrameworkOp", [x], -x.value, original_type="Neg"),
    ]
    check(g.finish(*outputs), folder)


def test_suppression(folder):
    for sets in 1, 3:
        g = Graph()
        corners = RANDOM.uniform(0, 9, (2, sets, 12, 2))
        boxes, scores = np.float32(np.concatenate([corners, corners + 8], -1)), noise(2, 3, 12)
        expected = [np.zeros(shape, "f4") for shape in ((2, 4, 10), (2, 10), (2, 10))] + [np.zeros(2, "i4")]
        for n in range(2):
            limits = np.array([3]), np.float32([0.4]), np.float32([0.3])
            found = [
                (scores[n, c, i], c, boxes[n, c % sets, i])
                for c in range(3)
                for _, _, i in onnx_op(
                    "NonMaxSuppression", boxes[n, None, c % sets], scores[n, None, None, c], *limits
                )
            ]
            for k, (score, c, box) in enumerate(sorted(found, reverse=True)):
                expected[0][n, :, k], expected[1][n, k], expected[2][n, k], expected[3][n] = (
                    box,
                    score,
                    c,
                    k + 1,
                )
        settings = {
            "iou_threshold": 0.4,
            "score_threshold": 0.3,
            "max_size_per_class": 3,
            "max_total_size": 10,
        }
        inputs = [g.input(boxes.swapaxes(2, 3)), g.input(scores), None, None]
        results = g.op("BatchMultiClassNonMaxSuppression", inputs, expected, **settings, transpose_box=True)
        check(g.finish(*results), folder)


def test_unknown_operators_are_all_named(folder):
    g = Graph()
    x = g.input(noise(4))
    check_refusal(g.finish(g.op("Yolo", [g.op("Proposal", [x], x.value)], x.value)), folder, "Proposal, Yolo")


def test_quantised_model_is_refused(folder):
    g = Graph()
    x = g.input(noise(4))
    check_refusal(g.finish(g.op("AscendQuant", [x], Tensor(np.zeros(4, "i1")))), folder, "quantised")


def test_geometry_that_contradicts_the_shapes(folder):
    g = Graph()
    x, w = g.input(noise(1, 2, 8, 8)), g.constant(noise(2, 2, 3, 3))
    check_refusal(g.finish(g.op("Conv2D", [x, w], x.value, pads=[0] * 4)), folder, "side of 6")


main(globals())
