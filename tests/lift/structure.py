#!/usr/bin/env python3
"""What lies between and around operators: edges, AIPP, gears, submodels, and graphs that are broken."""

import numpy as np
from container import Graph, Tensor
from harness import RANDOM, assert_close, check, check_refusal, noise, onnx_op, run
from tap import main


def test_removed_reshapes_and_transposes(folder):
    g = Graph()
    x = g.input(noise(1, 3, 4, 5))
    v, turned = x.value, x.value.transpose(0, 2, 3, 1)
    blocked = g.op("TransData", [x], Tensor(v, "NCHW", "NC1HWC0"))
    stored_last = g.op("TransData", [blocked], Tensor(v, "NCHW", "NHWC"))
    outputs = [
        g.op("SoftmaxV2", [x.but(value=v.reshape(6, 10))], onnx_op("Softmax", v.reshape(6, 10))),
        g.op("Neg", [x.but(value=v.reshape(1, 4, 5, 3), order="NHWC")], -v.reshape(1, 4, 5, 3)),
        g.op("TransData", [blocked], Tensor(turned, "NHWC")),
        g.op("Neg", [blocked.but(value=turned, order="NHWC")], -turned),
        g.op("Neg", [stored_last.but(value=turned.reshape(20, 3), layout=None)], -turned.reshape(20, 3)),
        stored_last,
        g.op("Neg", [g.input(turned, "NHWC").but(value=v, order="NCHW", layout="NHWC")], -v),
    ]
    check(g.finish(*outputs), folder)


def test_operators_out_of_order(folder):
    g = Graph()
    x = g.input(noise(5))
    g.op("Send", [], [])
    g.finish(g.op("Neg", [g.op("Abs", [x], abs(x.value))], -abs(x.value)))
    g.ops.reverse()
    check(g, folder)


def test_long_chain(folder):
    g = Graph()
    x = g.input(noise(5))
    for _ in range(20000):
        x = g.op("Identity", [x], x.value)
    check(g.finish(x), folder)


def test_broken_graphs(folder):
    for edge, words in (
        ("loop:0", "its own result"),
        ("nothing:0", "does not exist"),
        ("x:3", "does not exist"),
    ):
        g = Graph()
        x = g.input(noise(5), name="x")
        check_refusal(g.finish(g.op("Neg", [x.but(edge=edge)], x.value, "loop")), folder, words)
    g = Graph()
    x = g.input(noise(5))
    check_refusal(g.finish(g.op("Neg", [x.but(value=noise(6))], noise(6))), folder, "cannot be read as [6]")


def test_aipp(folder):
    pixels = RANDOM.integers(0, 256, (1, 6, 8, 3), "u1")
    settings = {"aipp_mode": 1, "input_format": 3, "src_image_size_w": 8, "src_image_size_h": 6}
    settings |= {
        "rbuv_swap_switch": True,
        "crop": True,
        "load_start_pos_w": 2,
        "crop_size_w": 5,
        "crop_size_h": 4,
    }
    settings |= {f"mean_chn_{c}": 10 * c for c in range(3)} | {f"var_reci_chn_{c}": 0.5 for c in range(3)}
    y = np.float32((pixels[:, :4, 2:7, ::-1] - np.array([0, 10, 20])) / 2)
    for order, expected in ("NHWC", y), ("NCHW", y.transpose(0, 3, 1, 2)):
        g = Graph()
        x = g.input(pixels, "NHWC", aipp=settings, _data_related_aipp_mode="static_aipp")
        picture = g.op("Aipp", [x, None], Tensor(expected, order, "NC1HWC0"))
        check(g.finish(g.op("TransData", [picture], expected)), folder)
    for members, slots in ("relu", []), ("fix_pipe", [None] * 9):
        g = Graph()
        x = g.input(pixels, "NHWC", aipp=settings, _data_related_aipp_mode="static_aipp")
        w, bias = g.constant(noise(2, 3, 1, 1), "NCHW", "FRACTAL_Z_C04"), g.constant(noise(2))
        y = Tensor(onnx_op("Conv", expected, w, bias).clip(0))
        inputs = [x, None, w, bias, None, *slots]
        check(
            g.finish(g.fused("aipp_conv2d_" + members, inputs, y, _datadump_original_op_types=["Relu"])),
            folder,
        )


def test_gears(folder):
    root, weights, batches = Graph(), noise(4, 3, 1, 1), (1, 2, 4)
    x = root.input(noise(4, 3, 5, 5), _mbatch_origin_input_dims=[-1, 3, 5, 5])
    selector = root.input(np.int32([4]), name="ascend_mbatch_shape_data")
    gear = root.op("MapIndex", [selector, root.constant(np.int32(batches))], np.int32(0))
    w = root.constant(weights, "NCHW", "FRACTAL_Z")
    for i, batch in enumerate(batches):
        g = Graph(f"Batch_{i}")
        inputs = [g.op("Data", [], Tensor(noise(batch, 3, 5, 5)), _parent_node_index=1)]
        inputs.append(g.op("Data", [], w, _parent_node_index=2))
        y = g.fused("conv2d_leaky_relu", inputs, noise(batch, 4, 5, 5), name=f"conv_ascend_mbatch_batch_{i}")
        root.subgraphs.append(g.finish(y.but(extra={"_parent_node_index": 0})))
    choices = {f"_pred_value_{i}": [batch] for i, batch in enumerate(batches)}
    y = root.op("Case", [gear, x, w], noise(4, 4, 5, 5), calls=root.subgraphs, _batch_num=3, **choices)
    root.finish(
        root.op("Cast", [y], y.value),
        _dynamic_output_dims=[f"{i},0,{n},4,5,5" for i, n in enumerate(batches)],
    )
    (folder / "model.om.hints").write_text("[conv]\nnegative_slope=0.5")
    for batch in batches:
        x = noise(batch, 3, 5, 5)
        expected = onnx_op("LeakyRelu", onnx_op("Conv", x, weights), alpha=0.5)
        assert_close(run(root.save(folder / "model.om"), [x], folder), [expected])


def test_unknown_shapes_and_submodels(folder):
    root, part, stub = Graph(), Graph("part"), Graph("part")
    dims, weights = [-1, 2, -1, -1], noise(2, 2, 3, 3)
    x = part.op("Data", [], Tensor(noise(1, 2, 4, 4), dims=dims), _parent_node_index=0)
    y = part.op(
        "Conv2D", [x, part.constant(weights, "NCHW", "FRACTAL_Z")], x, pads=[-1] * 4, strides=[1, 1, 2, 2]
    )
    part.finish(
        y.but(extra={"_parent_node_index": 1}), part.op("Neg", [y], y).but(extra={"_parent_node_index": 0})
    )
    root.subgraphs.append(stub)
    negated, y = root.op("PartitionedCall", [root.input(x.value, dims=dims)], [x, x], calls=[stub])
    flat = root.op("Reshape", [y, root.constant(np.int32([-1, 2]))], Tensor(noise(1, 2), dims=[-1, 2]))
    model = root.finish(negated, flat, root.op("Shape", [y], np.int32([0] * 4))).save(
        folder / "model.om", [part]
    )
    for x in noise(1, 2, 6, 7), noise(3, 2, 9, 4):
        y = onnx_op("Conv", x, weights, strides=[2, 2], auto_pad="SAME_UPPER")
        assert_close(run(model, [x], folder), [-y, y.reshape(-1, 2), np.int32(y.shape)])


def test_graph_that_calls_itself(folder):
    root, part = Graph(), Graph("part")
    x = part.op("Data", [], noise(3), _parent_node_index=0)
    root.subgraphs.append(part.finish(part.op("PartitionedCall", [x], x, calls=[part])))
    y = root.op("PartitionedCall", [root.input(x.value)], x, calls=[part])
    check_refusal(root.finish(y), folder, "has another caller")


main(globals())
