#!/usr/bin/env python3
"""Writes each target's first inputs into FOLDER/TARGET, from the generators of the other tests."""

import contextlib
import io
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx.parser

TESTS = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(TESTS / name) for name in ("lift", "operators", "support")]
LARGEST = 16384
HEADER = '<ir_version: 9, opset_import: ["" : 18, "local" : 1]>'

PROGRAMS = [
    """g (float[2,3] x, bool c) => (float[2,3] y) {
         y = If <then_branch = a () => (float[2,3] p) { p = Relu(x) },
                 else_branch = b () => (float[2,3] q) { q = Add(x, x) }> (c) }""",
    """g (float[2] x) => (float[2] y, float[3,2] all) <int64 n = {3}, bool go = {1}> {
         y, all = Loop <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] s) {
           d = Identity(c) w = Add(v, x) s = Neg(w) }> (n, go, x) }""",
    """g (float[N,4] x) => (float[N,4] y) { y = local.Twice <k = 2.0> (x) }
       <domain: "local", opset_import: ["" : 18]>
       Twice <k> (a) => (b) { c = Constant <value_float: float = @k> () b = Mul(a, c) }""",
    """g (float[N,4] x) => (float[?] y) <int64 z = {0}, int64 o = {1}, int64[1] m = {-1}> {
         s = Shape(x) ones = ConstantOfShape <value = float[1] {1}> (s) n = Size(x) r = Range(z, n, o)
         t = Tile(ones, s) f = Reshape(t, m) nz = NonZero(x) i = Reshape(nz, m) j = Concat <axis = 0> (i, r)
         y = Gather(f, j) }""",
    """g (float[1,2,6,6] x) => (float[1,2,?,?] y)
       <float s = {0.5}, uint8 z = {3}, int8[2,2,1,1] w = {1,2,3,4}, int64[8] p = {0,0,1,1,0,0,1,1}> {
         q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) k = DequantizeLinear(w, s)
         e = Pad(d, p) c = Conv <strides = [1,1]> (e, k) r = Relu(c) u = QuantizeLinear(r, s, z)
         v = DequantizeLinear(u, s, z) y = MaxPool <kernel_shape = [2,2], strides = [2,2]> (v) }""",
    """g (float[1,2,8,8] x) => (float[1,?] y)
       <float[2,2,1,1] w = {1,2,3,4}, float[2,1,2,2] d = {1,2,3,4,5,6,7,8}, float[2] b = {1,2},
        int64[4] size = {1,2,8,8}, int64[1] one = {1}, int64[1] end = {4}, int64[2] flat = {1,-1}> {
         c = Conv <strides = [2,2], pads = [0,0,0,0], dilations = [1,1]> (x, w, b)
         s = Sigmoid(c) m = Mul(c, s)
         e = Conv <group = 2, strides = [1,1], pads = [1,1,0,0], dilations = [1,1]> (m, d, b)
         r = Resize <mode = "linear"> (e, , , size) j = Concat <axis = 1> (r, x)
         l = Slice(j, one, end, one, one)
         p = AveragePool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]> (l)
         t = Transpose <perm = [0,2,3,1]> (p) y = Reshape(t, flat) }""",
    """g (float[1,2,4,4] x) => (float[1,?] y)
       <float[2,2,2,2] w = {1,2,3,4,5,6,7,8,1,2,3,4,5,6,7,8}, float[2,2] k = {1,2,3,4}> {
         u = ConvTranspose <strides = [2,2], pads = [0,0,0,0]> (x, w) s = SpaceToDepth <blocksize = 2> (u)
         d = DepthToSpace <blocksize = 2> (s) c = Conv <strides = [1,1], pads = [1,1,1,1]> (d, w)
         a = GlobalAveragePool(c) f = Flatten(a) m = Gemm <transB = 1> (f, k) y = Softmax(m) }""",
]
# The outputs of each family for an input of 32x32, which has 21 cells, with what its exporter would add.
NAMES = "{0: 'cat', 1: \"it's\"}"
HEADS = [
    ({"output": [1, 21, 7]}, {}),
    ({"y": [1, 63, 7]}, {"names": NAMES, "stride": "32"}),
    ({"y": [1, 6, 21]}, {"names": NAMES, "task": "detect", "imgsz": "[32, 32]"}),
    ({"y": [1, 9, 6]}, {"names": NAMES, "task": "detect"}),
    ({"y": [1, 12, 21]}, {"names": NAMES, "task": "pose", "kpt_shape": "[2, 3]"}),
    ({"y": [1, 38, 21], "z": [1, 32, 8, 8]}, {"names": NAMES, "task": "segment"}),
    ({"y": [1, 7, 21]}, {"names": NAMES, "task": "obb"}),
    ({"y": [1, 2]}, {"names": NAMES, "task": "classify"}),
    ({"y": [1, 9, 6]}, {"names": NAMES, "task": "detect", "head": "RTDETRDecoder"}),
    ({f"y{i}": [1, 16 >> i % 3 * 2, [1, 1, 4, 10][i // 3]] for i in range(12)}, {}),
    ({"y": [1, 61, 2], "z": [1, 61, 4]}, {}),
    (
        {
            f"{k}_pred_stride_{8 << i}": [1, 16 >> 2 * i, n]
            for k, n in [("cls", 3), ("dis", 32)]
            for i in range(3)
        },
        {},
    ),
    ({"y": [1, 85, 2, 2]}, {}),
    ({"logits": [1, 5, 92], "pred_boxes": [1, 5, 4]}, {}),
    ({"y": [1, 3, 8, 8]}, {"om.family": "heatmap-pose"}),
    ({"y": [1, 3, 8, 8]}, {"om.family": "deeplab"}),
    ({"y": [1, 16]}, {"om.family": "openvino-reid"}),
    ({"b": [1, 5, 4], "c": [1, 5], "s": [1, 5], "n": [1]}, {"om.family": "ssd"}),
]
AIPP = [
    "aipp_op { aipp_mode: dynamic max_src_image_size: 1000 related_input_rank: 0 }",
    """aipp_op { aipp_mode: static input_format: YUV420SP_U8 csc_switch: true rbuv_swap_switch: true
       matrix_r0c0: 256 input_bias_1: 128 mean_chn_0: 104 min_chn_1: 0.5 var_reci_chn_2: 0.017 } # note""",
    """aipp_op { aipp_mode: static related_input_name: "x" input_format: RGB888_U8 src_image_size_w: 8
       src_image_size_h: 8 crop: true load_start_pos_w: 2 load_start_pos_h: 2 crop_size_w: 4 crop_size_h: 2
       padding: true left_padding_size: 1 right_padding_size: 1 top_padding_size: 2 padding_value: 3 }""",
]
PLACES = ["door:0.1,0.5,0.9,0.5;gate: 0,1, 1,0\ntill:0.2,0.2,0.8,0.2,0.5,0.9", "\na:0,0,1,0,1,1,0,1;"]


def onnx_models():
    from cases import CASES, Draw
    from differential import build

    for number, (make, opset, _, draws) in enumerate(CASES):
        draw, seen = Draw(number, opset), set()
        for drawn in (make(draw) for _ in range(draws)):
            for node in drawn if isinstance(drawn, list) else [drawn]:
                model = build([node], opset)[0].SerializeToString()
                if len(model) <= LARGEST and node.name not in seen:
                    seen.add(node.name)
                    yield model
    for text in PROGRAMS:
        yield onnx.parser.parse_model(HEADER + text).SerializeToString()


def models_for_video():
    """Each output is a piece of the picture."""
    for outputs, metadata in HEADS:
        ports, constants, nodes = (
            [],
            ["int64[1] zero = {0}", "int64[1] all = {-1}"],
            ["flat = Reshape(x, all)"],
        )
        for name, shape in outputs.items():
            dims = ",".join(map(str, shape))
            ports.append(f"float[{dims}] {name}")
            constants += [
                f"int64[1] {name}_n = {{{np.prod(shape)}}}",
                f"int64[{len(shape)}] {name}_s = {{{dims}}}",
            ]
            nodes.append(f"{name}_p = Slice(flat, zero, {name}_n) {name} = Reshape({name}_p, {name}_s)")
        text = (
            f"g (float[1,3,32,32] x) => ({','.join(ports)}) <{','.join(constants)}> {{ {' '.join(nodes)} }}"
        )
        model = onnx.parser.parse_model(HEADER + text)
        onnx.helper.set_model_props(model, metadata)
        yield model.SerializeToString()


def svp_model():
    def tagged(tag, value):
        return struct.pack("<HH", 5 << 13 | tag, len(value)) + value

    dims = struct.pack("<4I", 1, 3, 4, 4)
    ports = tagged(0x50, tagged(0x58, b"x") + tagged(0x5A, dims)) + tagged(
        0x60, tagged(0x66, b"y") + tagged(0x69, dims)
    )
    values = tagged(0x06, b"1.0") + tagged(0x0D, b"net") + tagged(0x40, ports)
    return b"PICO" + struct.pack("<7I", 0, 32 + len(values), 32, 0, 0, 32 + len(values), 0) + values


def compiled_models():
    """The lifter's tests write a file and hand it to omtool; here it is kept instead, with any hints."""
    import harness
    import omtool
    import tap

    models, hinted = [], []

    def keep(graph, folder, hints=None):
        models.append(graph.save(folder / "model.om").read_bytes())
        if hints:
            hinted.append(hints.encode() + b"\0" + models[-1])

    def stop(*_, **__):
        raise tap.Skip

    harness.check = keep
    harness.check_refusal = lambda graph, folder, *_: keep(graph, folder)
    harness.omtool = omtool.omtool = stop
    tap.main = lambda tests: None
    for name in ["operators", "fusion", "structure"]:
        for test in (f for key, f in vars(__import__(name)).items() if key.startswith("test_")):
            # A test that calls omtool itself ends there.
            with tempfile.TemporaryDirectory() as folder:
                with contextlib.suppress(tap.Skip):
                    test(Path(folder))
                models += (path.read_bytes() for path in Path(folder).glob("*.om"))
    return set(models), hinted


def arrays():
    for version, dtype in enumerate(["<f4", ">i8", "?", "<f2", "u1", "<c8"]):
        file = io.BytesIO()
        array = np.ones((2, 3, 2)[: version % 4], dtype, "CF"[version % 2])
        np.lib.format.write_array(file, array, (1 + version % 3, 0))
        yield file.getvalue()


def main():
    root, random = Path(sys.argv[1]), np.random.default_rng(0)
    compiled, hinted = compiled_models()
    seeds = {
        "container": [*sorted(compiled, key=len)[::16], svp_model()],
        "lift": compiled,
        "hints": hinted,
        "onnx": [*onnx_models(), *models_for_video()],
        "frames": (random.bytes(length) for length in range(20, 160)),
        "planner": (random.bytes(length) for length in range(20, 160)),
        "npy": arrays(),
        "aipp": map(str.encode, AIPP),
        "places": map(str.encode, PLACES),
    }
    for target, inputs in seeds.items():
        (root / target).mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(data for data in inputs if len(data) <= LARGEST):
            (root / target / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    main()
