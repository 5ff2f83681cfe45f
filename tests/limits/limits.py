#!/usr/bin/env python3
"""Gives omtool files on either side of the limits in docs/limits.md, with 1 GB and 10 s of processor time."""

import struct
import sys
from pathlib import Path

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper
from onnx.helper import make_node as node

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "lift"))
from container import Graph, put  # noqa: E402
from omtool import CAN_CAP, cap, omtool  # noqa: E402
from tap import Skip, main  # noqa: E402

X = np.ones((1, 1, 2, 2), "f4")


def need_cap():
    if not CAN_CAP:
        raise Skip("memory cannot be capped under a sanitizer")


def capped(folder, arguments, says):
    """With nothing to say it must succeed."""
    omtool(*arguments, status=1 if says else 0, says=says or (), cwd=folder, preexec_fn=cap)


def run(folder, model, says=None):
    if model:
        (folder / "model").write_bytes(model)
    if not (folder / "x.npy").exists():
        np.save(folder / "x.npy", X)
    capped(folder, ["run", "model", "--device", "cpu", "-i", "x.npy", "-o", "."], says)


def graph(nodes, inputs=(), outputs=("y",), **constants):
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    return helper.make_graph(nodes, "g", inputs, [ValueInfoProto(name=name) for name in outputs], weights)


def onnx(nodes, outputs=("y",), functions=(), **constants):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, X.shape)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    model = helper.make_model(
        graph(nodes, [x], outputs, **constants), opset_imports=opsets, functions=functions
    )
    return model.SerializeToString()


def around(fields):
    """A model whose graph has these encoded fields, which the onnx package would not write."""
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, X.shape).SerializeToString()
    return put(1, 9) + put(7, fields + put(11, x) + put(12, x)) + put(8, put(2, 18))


def chain(count, *steps):
    """Each step is an operator and its further inputs."""
    names = ["x", *map(str, range(count - 1)), "y"]
    return [
        node(steps[i % len(steps)][0], [names[i], *steps[i % len(steps)][1:]], [names[i + 1]])
        for i in range(count)
    ]


def loop(nodes, outputs):
    inputs = [ValueInfoProto(name=name) for name in "ic"]
    return graph([node("Identity", ["c"], ["go"]), *nodes], inputs, ["go", *outputs])


def expand(side, source="x", result="big"):
    shape = node("Constant", [], [f"{result}-shape"], value_ints=[1, 1, side // 2, side // 2])
    return [shape, node("Tile", [source, f"{result}-shape"], [result])]


def test_file_size(folder):
    with open(folder / "model", "wb") as file:
        file.truncate(17 << 30)
        run(folder, None, "limit of 16 GiB")
        if CAN_CAP:
            file.truncate(2 << 30)
            run(folder, None, "Could not allocate")


def test_message_nesting(folder):
    nested = b""
    for _ in range(5000):
        nested = put(1, put(5, put(6, nested)))
    run(folder, around(nested), "limit of 100 levels")


def test_memory_to_unpack(folder):
    run(folder, around(put(1, b"") * 20_000_000), "512 MiB")


def test_nodes(folder):
    run(folder, onnx(chain(250_001, ["Neg"])), "limit of 250000 nodes")


def test_attributes(folder):
    run(
        folder,
        onnx([node("Neg", ["x"], ["y"], **{f"a{i}": i for i in range(257)})]),
        "limit of 256 attributes",
    )


def test_subgraph_nesting(folder):
    nodes = [node("Neg", ["x"], ["y"])]
    for _ in range(25):
        nodes = [node("If", ["c"], ["y"], then_branch=graph(nodes), else_branch=graph([], outputs="x"))]
    run(folder, onnx(nodes, c=True), "nest past the limit of 24")


def test_functions_written_out(folder):
    body = [node("Constant", [], ["b"], value=numpy_helper.from_array(np.zeros(1 << 18, "f4")))]
    function = helper.make_function("local", "F", [], ["b"], body, [helper.make_opsetid("", 18)])
    calls = [node("F", [], [str(i)], domain="local") for i in range(5000)]
    run(folder, onnx([*calls, node("Neg", ["x"], ["y"])], functions=[function]), "limit of 32 MiB")


def test_rank(folder):
    run(folder, onnx([node("Reshape", ["x", "dims"], ["y"])], dims=[4] + [1] * 8), "past the limit of 8")


def test_tensor_size(folder):
    run(folder, onnx(expand(1 << 15, result="y")), "limit of 2 GiB")


def test_working_memory(folder):
    maps = [node(op, ["big"], [op]) for op in ("Softmax", "LogSoftmax", "Hardmax", "Sin")]
    nodes = [
        *expand(20_000),
        *maps,
        node("Einsum", [m.output[0] for m in maps], ["y"], equation="abcd,abcd,abcd,abcd->a"),
    ]
    run(folder, onnx(nodes), "limit of 4096 MiB")


def test_tensor_within_the_limit_but_not_the_memory(folder):
    need_cap()
    run(folder, onnx(expand(20_000, result="y")), "not enough memory")
    resize = node("Resize", ["c", "", "", "sizes"], ["y"], mode="linear")
    nodes = [node("Conv", ["x", "w"], ["c"]), resize]
    run(folder, onnx(nodes, w=X, sizes=[1, 1, 1, 100_000_000]), "not enough memory")
    stacking = loop(expand(2000), ["big"])
    run(folder, onnx([node("Loop", ["n", ""], ["y"], body=stacking)], n=np.int64(64)), "not enough memory")


def test_planning_copies_nothing_huge(folder):
    pixel = X[..., :1, :1]
    need_cap()
    nodes = [*expand(11_000, "w", "k"), *expand(11_000), node("Conv", ["big", "pixel"], ["c"])]
    run(folder, onnx([*nodes, node("Add", ["c", "k"], ["y"])], w=X, pixel=pixel), "not enough memory")
    pool = node("AveragePool", ["big"], ["y"], kernel_shape=[2, 2])
    run(folder, onnx([*expand(16_000), pool]), "not enough memory")
    deep = [node("Tile", ["w", "r"], ["k"]), node("Tile", ["x", "r"], ["b"]), node("Conv", ["b", "k"], ["y"])]
    run(folder, onnx(deep, w=X, r=[1, 60_000, 16, 16]))


def test_constants_computed_at_load(folder):
    nodes = [*expand(20_000, "w"), node("ReduceSum", ["big"], ["sum"]), node("Add", ["x", "sum"], ["y"])]
    run(folder, onnx(nodes, w=X), "limit of 512 MiB")


def test_loop_trips(folder):
    inner = node("Loop", ["n", ""], ["all"], body=loop([node("Neg", ["x"], ["v"])], "v"))
    outer = node("Loop", ["n", ""], ["y"], body=loop([inner, node("ReduceMax", ["all"], ["m"])], "m"))
    run(folder, onnx([outer], n=np.int64(2000)), "limit of 1000000 trips")


def test_window_taps(folder):
    pool = node("MaxPool", ["x"], ["y"], kernel_shape=[5001, 5001], pads=[2500] * 4)
    run(folder, onnx([pool]), "limit of 16777216")


def test_einsum_inputs(folder):
    run(folder, onnx([node("Einsum", ["x"] * 17, ["y"], equation=",".join(["abcd"] * 17))]), "16")


def test_ports(folder):
    g = Graph()
    g.finish(*[g.input(X)] * 4097).save(folder / "model")
    run(folder, None, "limit of 4096 inputs or outputs")


def test_hints(folder):
    g = Graph()
    g.finish(g.input(X)).save(folder / "model")
    (folder / "model.hints").write_bytes(b"\n" * (17 << 20))
    run(folder, None, "16 MiB")


def test_arrays(folder):
    model = onnx(chain(1, ["Neg"]))
    for shape, says in {(1 << 20, 1 << 20): "limit of 2 GiB", (1,) * 9: "8 dimensions"}.items():
        header = repr({"descr": "<f4", "fortran_order": False, "shape": shape}).encode()
        (folder / "x.npy").write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header)
        run(folder, model, says)


def test_aipp_text(folder):
    (folder / "model.onnx").write_bytes(onnx(chain(1, ["Neg"])))
    (folder / "aipp.cfg").write_text("aipp_op { aipp_mode: static input_format: YUV400_U8 }\n" * 1025)
    capped(folder, ["convert", "model.onnx", "--aipp", "aipp.cfg", "-o", "model.om"], "1024 blocks")


# The largest real networks have a few thousand nodes. Work that grew with the square would not fit the cap.
MANY = 40_000


def test_long_chain_of_elementwise_nodes(folder):
    run(folder, onnx(chain(MANY, ["Neg"], ["Add", "w"]), w=X))


def test_long_chain_of_layers(folder):
    run(folder, onnx(chain(MANY, ["Conv", "w"], ["Relu"], ["Softmax"], ["Conv", "w"]), w=X[..., :1, :1]))


def test_many_values_alive_at_once(folder):
    names = [str(i) for i in range(MANY)]
    for op, *inputs in (["Conv", "x", "w"], ["Softmax", "x"]):
        nodes = [*(node(op, inputs, [name]) for name in names), node("Concat", names, ["y"], axis=1)]
        run(folder, onnx(nodes, w=X[..., :1, :1]))


def test_long_compiled_model(folder):
    g = Graph()
    x = g.input(X)
    for _ in range(MANY // 2):
        x = g.op("Relu", [x], X)
    g.finish(x).save(folder / "model")
    run(folder, None)


main(globals())
