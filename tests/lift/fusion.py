#!/usr/bin/env python3
"""Each rule that settles a value of a fused operator, and the refusal where none does."""

import numpy as np
from container import Graph, Tensor, kernel
from harness import check, check_refusal, noise, onnx_op, run
from tap import main

ADD, MULTIPLY = 0x85, 0x89


def steps(size, stride=(1, 1), dilation=(1, 1)):
    return stride[1] | stride[0] << 6 | size << 12 | size << 20 | dilation[1] << 28 | dilation[0] << 36


def tile(side, left, right, top):
    return side | side << 16 | left << 32 | right << 40 | top << 48


def half(value):
    return int(np.float16(value).view("u2"))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def convolution(g, size=1, side=8, bias=True, **geometry):
    """The inputs of a convolution, and its result."""
    inputs = [g.input(noise(1, 4, side, side)), g.constant(noise(4, 4, size, size), "NCHW", "FRACTAL_Z")]
    inputs += [g.constant(noise(4))] * bias
    return inputs, onnx_op("Conv", *inputs, **geometry)


def scalar(g, value):
    return g.constant(np.float32(value))


def test_geometry_from_machine_code(folder):
    g, outputs = Graph(framework_type="Onnx"), []
    misleading = {"dilations": [1] * 4, "groups": 1, "data_format": "NHWC"}
    cases = [
        ({"dilations": [2, 3], "pads": [2, 3, 2, 3]}, kernel(steps(3, dilation=(2, 3)), tile(8, 3, 3, 2))),
        ({"strides": [2, 2], "pads": [1, 1, 1, 1]}, kernel(steps(3, (2, 2)), tile(8, 1, 0, 1))),
        ({"strides": [2, 2], "pads": [0, 0, 1, 1]}, kernel(steps(3, (2, 2)), tile(8, 0, 1, 0))),
        ({"pads": [2, 2, 0, 0]}, kernel(steps(3), tile(8, 2, 0, 0), tile(8, 2, 0, 2))),
        ({"strides": [1, 2]}, kernel(steps(3, (1, 2)), tile(8, 0, 0, 0))),
    ]
    for i, (geometry, code) in enumerate(cases):
        inputs, y = convolution(g, 3, **geometry)
        outputs.append(g.fused("conv2d_relu", inputs, y.clip(0), code, f"conv{i}", **misleading))
    inputs, y = convolution(g, strides=[2, 2])
    check(g.finish(*outputs, g.fused("conv2d_relu", inputs, y.clip(0))), folder)


def test_dilation_is_never_assumed(folder):
    for code in b"", kernel(steps(3), steps(3, dilation=(2, 2))), kernel(steps(3))[:-8]:
        g = Graph()
        inputs, y = convolution(g, 3, dilations=[2, 2], pads=[2] * 4)
        g.finish(g.fused("conv2d_relu", inputs, y.clip(0), code))
        check_refusal(g, folder, '"strides" under [fused] in', "model.om.hints", "1 more")
    check(g, folder, "\ufeff# mine\r\n\r\n[fused]\r\nstrides = 1, 1\r\ndilations=2,2 \r\n")


def test_padding_follows_the_framework(folder):
    for framework, pads in ("Onnx", [1] * 4), ("Caffe", [1] * 4), ("TensorFlow", [0, 0, 1, 1]):
        g = Graph(framework_type=framework)
        inputs, y = convolution(g, 3, strides=[2, 2], pads=pads)
        check(g.finish(g.fused("conv2d_relu", inputs, y.clip(0), kernel(steps(3, (2, 2))))), folder)


def test_padding_against_the_habit_is_refused(folder):
    g = Graph(framework_type="Onnx")
    inputs, y = convolution(g, 3, strides=[2, 2], pads=[0, 0, 1, 1])
    first = g.fused("conv2d_relu", inputs, y.clip(0), kernel(steps(3, (2, 2))))
    g.finish(first, g.op("Conv2D", inputs, y, strides=[1, 1, 2, 2], pads=[0, 1, 0, 1]))
    check_refusal(g, folder, '"pads" under [fused]')
    check(g, folder, "[fused]\npads=0,1,0,1")

    g = Graph(framework_type="TensorFlow")
    inputs, y = convolution(g, 3, strides=[2, 2], pads=[1] * 4)
    y = g.fused("conv2d_relu", inputs, y.clip(0), kernel(steps(3, (2, 2))), pass_name="PadConv2dFusionPass")
    check_refusal(g.finish(y), folder, "Pad operator", '"pads"')


def test_transposed_convolutions(folder):
    for framework, size, stride, geometry in [
        ("Onnx", 4, 2, {"pads": [1] * 4}),
        ("Onnx", 3, 2, {"pads": [1] * 4, "output_padding": [1, 1]}),
        ("Onnx", 3, 2, {}),
        ("TensorFlow", 3, 2, {"pads": [0, 0, 1, 1]}),
    ]:
        g = Graph(framework_type=framework)
        x, w = g.input(noise(1, 3, 5, 5)), g.constant(noise(3, 2, size, size), "NCHW", "FRACTAL_Z")
        y = onnx_op("ConvTranspose", x, w, strides=[stride] * 2, **geometry).clip(0)
        check(g.finish(g.fused("conv2d_backprop_input_d_relu", [w, x], y, kernel(steps(size)))), folder)


def test_transposed_stride_that_the_shapes_leave_open(folder):
    """4 pixels become 12, which a stride of 3 would explain too."""
    g = Graph(framework_type="Onnx")
    x, w = g.input(noise(1, 3, 4, 4)), g.constant(noise(3, 2, 6, 6), "NCHW", "FRACTAL_Z")
    y = onnx_op("ConvTranspose", x, w, strides=[2, 2]).clip(0)
    g.finish(g.fused("conv2d_backprop_input_d_relu", [w, x], y, kernel(steps(6))))
    check_refusal(g, folder, '"strides" under [fused]')
    check(g, folder, "[fused]\nstrides=2,2")


def test_padding_value_of_aipp_is_refused(folder):
    g, pixels = Graph(), np.arange(48, dtype="u1").reshape(1, 4, 4, 3)
    settings = {"aipp_mode": 1, "input_format": 3, "src_image_size_w": 4, "src_image_size_h": 4}
    settings |= {"padding": True, "left_padding_size": 2}
    x = g.input(pixels, "NHWC", aipp=settings, _data_related_aipp_mode="static_aipp")
    padded = np.pad(np.float32(pixels).transpose(0, 3, 1, 2), [(0, 0)] * 3 + [(2, 0)], constant_values=114)
    w = g.constant(noise(2, 3, 1, 1), "NCHW", "FRACTAL_Z_C04")
    g.finish(g.fused("aipp_conv2d", [x, None, w, None, None], Tensor(onnx_op("Conv", padded, w))))
    check_refusal(g, folder, '"padding_value" under [fused]')
    check(g, folder, "[fused]\npadding_value=114")


def test_chains_and_gates(folder):
    g, outputs = Graph(framework_type="Onnx"), []
    other, slope = g.input(noise(1, 4, 8, 8)), g.constant(noise(4), "NCHW", "NC1HWC0")
    r, three, six = other.value, scalar(g, 3), scalar(g, 6)
    cases = [
        ("sigmoid_mul", [], lambda y: y * sigmoid(y)),
        ("sigmoid_mul", [other], lambda y: r * sigmoid(y)),
        ("sigmoid_mul_add", [other], lambda y: y * sigmoid(y) + r),
        ("softplus_tanh_mul", [], lambda y: onnx_op("Mish", y)),
        ("add_relu6_mul_real_div", [three, six], lambda y: onnx_op("HardSwish", y)),
        (
            "add_clip_by_value_real_div_mul",
            [three, scalar(g, 0), six, six],
            lambda y: onnx_op("HardSwish", y),
        ),
        ("add_relu", [other], lambda y: (y + r).clip(0)),
        ("prelu_add", [slope, other], lambda y: np.where(y > 0, y, y * slope.value[:, None, None]) + r),
        ("relu_strided_write", [], lambda y: y.clip(0)),
    ]
    for members, extra, function in cases:
        for bias, slots in (True, []), (False, []), (True, [None]), (False, [None, None]):
            inputs, y = convolution(g, bias=bias)
            outputs.append(
                g.fused("conv2d_" + members, inputs + slots + extra, function(y), name=f"f{len(g.ops)}")
            )
    check(g.finish(*outputs), folder)


def test_swish(folder):
    for types, scale in (["Sigmoid", "Mul"], 1), (["Mul", "Sigmoid", "Mul"], 2):
        g = Graph()
        inputs, y = convolution(g)
        g.finish(g.fused("conv2d_swish", inputs, y * sigmoid(scale * y), _datadump_original_op_types=types))
        if scale != 1:
            check_refusal(g, folder, '"scale"')
        check(g, folder, None if scale == 1 else "[fused]\nscale=2")


def test_trees(folder):
    g = Graph()
    x, a, b = g.input(noise(7)), scalar(g, 0.6), scalar(g, 0.4)
    y = np.maximum(x.value, 0.2 * x.value)
    orders = [x, b, a, x], [x, a, x, b], [x, b, x, a]
    check(g.finish(*(g.fused("abs_mul_mul_add", o, y, name=f"f{i}") for i, o in enumerate(orders))), folder)

    for passes in {}, {"pass_name": "TbeEltwiseFusionPass"}:
        g = Graph()
        inputs = [g.input(noise(7)) for _ in range(4)]
        a, b, c, d = g.inputs
        g.finish(g.fused("mul_mul_add", inputs, a * b * c + d if passes else a * b + c * d, **passes))
        if not passes:
            check_refusal(g, folder, "more than one way", '"wiring"')
        check(g, folder, None if passes else "[fused]\nwiring=Mul(in0, in1) Mul(in2,in3) Add(m0,m1)")


def test_order_of_a_subtraction_is_refused(folder):
    g = Graph()
    inputs, y = convolution(g)
    check_refusal(g.finish(g.fused("conv2d_sub", [*inputs, scalar(g, 1)], 1 - y)), folder, '"wiring"')


def test_slopes(folder):
    def leaky(slope, code, soc="Ascend310", sibling=False):
        g = Graph(soc_version=soc)
        inputs, y = convolution(g)
        outputs = [g.fused("conv2d_leaky_relu", inputs, np.maximum(y, y * slope), code)]
        x = inputs[0].value
        outputs += [g.op("LeakyRelu", inputs[:1], np.maximum(x, x * 0.15), negative_slope=0.15)] * sibling
        return g.finish(*outputs)

    check(leaky(0.1, kernel(half(0.1), opcodes=[MULTIPLY])), folder)
    check(leaky(0.01, kernel(int(np.float32(0.01).view("u4")))), folder)
    check(leaky(0.15, kernel(half(0.15)), sibling=True), folder)
    check(leaky(0, kernel(opcodes=[ADD])), folder)
    for unsettled in [
        leaky(0.37, kernel(half(0.37), opcodes=[MULTIPLY]), sibling=True),
        leaky(0.37, kernel(half(0.1), half(0.2))),
        leaky(0.37, kernel(opcodes=[ADD]), soc="Ascend310P3"),
    ]:
        check_refusal(unsettled, folder, '"negative_slope" under [fused]')
        check(unsettled, folder, "[*]\nnegative_slope=0.37")
    check(leaky(0.1, kernel(half(0.1))), folder, "[*]\nnegative_slope=0.37")
    check(leaky(0.37, kernel(half(0.1))), folder, "[fused]\nnegative_slope=0.37")


def test_members_that_lose_the_same_key(folder):
    g = Graph()
    x = g.input(noise(9))
    g.finish(g.fused("muls_adds_muls", [x], (x.value * 2 + 3) * 4, name="a [b]"))
    (folder / "model.om.hints").write_text("[a%20%5Bb%5D]\nvalue=2\nvalue.2=3")
    check_refusal(g, folder, '"value.3" under [a%20%5Bb%5D]')
    check(g, folder, "[a%20%5Bb%5D]\nvalue=2\nvalue.2=3\nvalue.3=4")


def test_type_of_a_cast(folder):
    g = Graph()
    x, n = g.input(noise(9) * 5), g.input(np.arange(9, dtype="i4"))
    first = g.fused("cast_mul", [x, scalar(g, 3)], x.value * 3, name="first")
    check(g.finish(first, g.fused("cast_sqrt", [n], np.sqrt(np.float32(n.value)))), folder)
    for members, factor in ("cast_cast", None), ("cast_mul", np.int32(3)):
        g = Graph()
        x = g.input(noise(9) * 5)
        if factor:
            g.finish(g.fused(members, [x, g.constant(factor)], np.int32(x.value) * factor))
        else:
            g.finish(g.fused(members, [x], np.trunc(x.value)))
        check_refusal(g, folder, '"cast" under [fused]')
        check(g, folder, "[fused]\ncast=integer")


def test_eltwise_mode(folder):
    for opcodes, function in ([ADD], np.add), ([ADD, MULTIPLY], np.multiply):
        g = Graph()
        (inputs, y), other = convolution(g), g.input(noise(1, 4, 8, 8))
        g.finish(
            g.fused("conv2d_eltwise", [*inputs, other], function(y, other.value), kernel(opcodes=opcodes))
        )
        if function is np.multiply:
            check_refusal(g, folder, '"mode"')
        check(g, folder, "[fused]\nmode=Product" if function is np.multiply else None)


def test_square_matrix_is_refused(folder):
    g = Graph()
    a, b, c = g.input(noise(2, 5)), g.constant(noise(5, 5), "ND", "FRACTAL_NZ"), g.constant(noise(5))
    g.finish(g.fused("mat_mul_add", [a, b, c], a.value @ b.value.T + c.value, transpose_x2=False))
    check_refusal(g, folder, "square", '"transpose_x2"')
    check(g, folder, "[fused]\ntranspose_x2=true")


def test_square_matrix_from_machine_code(folder):
    for load, transposed in (0x60000009, True), (0x6000000D, False):
        g = Graph(soc_version="Ascend310")
        a, b = g.input(noise(2, 5)), g.constant(noise(5, 5), "ND", "FRACTAL_NZ")
        y = a.value @ (b.value.T if transposed else b.value)
        check(g.finish(g.fused("mat_mul_relu", [a, b], y.clip(0), kernel(others=[0x60000008, load]))), folder)


def fix_pipe(function, types, last, members="", **slots):
    g = Graph()
    (inputs, y), other = convolution(g), g.input(noise(1, 4, 8, 8))
    stage = [None] * 9
    for name, value in slots.items():
        stage[{"add": 0, "scale": 1, "slope": 2, "limit": 3}[name]] = (
            other if name == "add" else scalar(g, value)
        )
    result = Tensor(function(y, other.value), extra={"_datadump_origin_name": last})
    lists = {"_datadump_original_op_types": types, "_datadump_original_op_names": ["c", *"xyz"[: len(types)]]}
    return g.finish(g.fused("conv2d_fix_pipe" + members, [*inputs, None, *stage], result, **lists))


def test_fix_pipe(folder):
    check(fix_pipe(lambda y, r: (y + r).clip(0), ["Relu", "Add"], "x", add=1), folder)
    check(fix_pipe(lambda y, r: y.clip(0) + r, ["BatchNorm", "Relu", "Add"], "z", add=1), folder)
    check(
        fix_pipe(lambda y, r: np.maximum(y, y * 0.1) + r, ["Add", "LeakyRelu"], "x", add=1, slope=0.1), folder
    )
    check(
        fix_pipe(
            lambda y, r: (np.maximum(y, y / 2) + r).clip(0), ["Add", "PRelu", "Relu"], "z", add=1, slope=0.5
        ),
        folder,
    )
    check(fix_pipe(lambda y, r: y.clip(0, 6), ["Relu6"], "x", limit=6), folder)
    check(
        fix_pipe(
            lambda y, r: (y + r) * sigmoid(y + r), ["Add", "Sigmoid", "Mul"], "z", "_sigmoid_mul", add=1
        ),
        folder,
    )
    check_refusal(fix_pipe(np.add, ["Relu", "Add"], "", add=1), folder, "precedes the addition", '"wiring"')
    check_refusal(fix_pipe(np.add, [], "", add=1), folder, "does not explain")
    check_refusal(fix_pipe(np.subtract, ["Sub"], "x", add=1), folder, "does not explain")
    check_refusal(fix_pipe(np.add, ["Relu"], "x", scale=1), folder, "quantised")


def test_two_outputs(folder):
    g = Graph()
    inputs, y = convolution(g)
    named = [
        Tensor(v, extra={"_datadump_origin_name": name}) for name, v in (("act", y.clip(0)), ("conv", y))
    ]
    check(g.finish(*g.fused("conv2d_relu", inputs, named, name="convact")), folder)
    g = Graph()
    inputs, y = convolution(g)
    g.finish(*g.fused("conv2d_tanh_abs", inputs, [np.tanh(y), abs(np.tanh(y))]))
    check_refusal(g, folder, '"outputs"')
    check(g, folder, "[fused]\noutputs=1,2")


def test_members_that_shrink(folder):
    g = Graph()
    x = g.input(noise(2, 3, 4))
    check(g.finish(g.fused("square_reduce_sum_d_sqrt", [x], np.linalg.norm(x.value, axis=1))), folder)
    g = Graph()
    inputs, y = convolution(g, 3, pads=[1] * 4)
    y = onnx_op("MaxPool", y.clip(0), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    check_refusal(
        g.finish(g.fused("conv2d_relu_pooling", inputs, y, kernel(steps(3)))), folder, '"pads"', "4 more"
    )
    check(
        g, folder, "[fused]\npads=1,1,1,1\npooling=max\nwindow=3,3\nwindow_strides=2,2\nwindow_pads=0,0,0,0"
    )


def test_original_members_are_preferred(folder):
    g, members = Graph(), Graph("members")
    inputs, y = convolution(g, 3, dilations=[2, 2], pads=[4, 0, 0, 4])
    ports = [members.op("Data", [], x, _parent_node_index=i) for i, x in enumerate(inputs)]
    first = members.op("Conv2D", ports, y, dilations=[1, 1, 2, 2], pads=[4, 0, 0, 4])
    members.finish(members.op("LeakyRelu", [first], np.maximum(y, y * 0.37), negative_slope=0.37))
    check(
        g.finish(g.fused("conv2d_leaky_relu", inputs, members.outputs[0], _original_fusion_graph=members)),
        folder,
    )


def test_unknown_member(folder):
    g = Graph()
    inputs, y = convolution(g)
    check_refusal(g.finish(g.fused("conv2d_tan_relu", inputs, y)), folder, '"tan_relu"', "UB fusion")


def test_bad_hints(folder):
    g = Graph()
    inputs, y = convolution(g)
    model = g.finish(g.fused("conv2d_leaky_relu", inputs, y)).save(folder / "model.om")
    for hints, words in {
        "[other]\nalpha=1": "no operator [other]",
        "[fused]\nslope=1": '"slope" in [fused] is not a hint',
        "[fused]\nnegative_slope=0,1": "must be a number",
        "[fused]\nstrides=2": "must be 2 whole numbers",
        "[fused]\nstrides=0,0": "out of range",
        "[fused]\nstrides=2,2\npads=0,0,0,0": "side of 4",
        "[fused]\nwiring=Relu(m0)": "not a wiring",
        "[fused]\nwiring=Relu(in9)": "not a wiring",
        "[fused]\nwiring=))": "not a wiring",
        "[hints]\nversion=2": "later version",
        "no group": "model.om.hints",
    }.items():
        (folder / "model.om.hints").write_text(hints)
        run(model, g.inputs, folder, status=1, says=[words])


main(globals())
