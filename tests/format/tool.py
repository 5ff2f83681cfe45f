#!/usr/bin/env python3
"""omtool inspect, convert and export as users run them, and Netron on what they write."""

import base64
import importlib.util
import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
from harness import BUILD_MODEL, SAMPLES, inspect, refused, same
from omtool import omtool
from onnx import numpy_helper, parser
from tap import data, main, need

HERE = Path(__file__).resolve().parent


def write_onnx(text):
    onnx.save(parser.parse_model('<ir_version: 8, opset_import: ["": 17, "my": 1]>' + text), "model.onnx")
    return "model.onnx"


def run(model, *inputs, device="cpu"):
    arguments = []
    for i, tensor in enumerate(inputs):
        np.save(f"input_{i}.npy", tensor)
        arguments += ["-i", f"input_{i}.npy"]
    shutil.rmtree("out", ignore_errors=True)
    omtool("run", model, *arguments, "--device", device, "-o", "out")
    return [np.load(f"out/output_{i}.npy") for i in range(len(os.listdir("out")))]


def assert_close(actual, expected):
    same(actual.shape, expected.shape)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert error < 1e-3, error


def golden(name):
    count = len(list(data(f"golden/{name}").glob("output_*.npy")))
    load = lambda part: np.load(data(f"golden/{name}/{part}.npy"))  # noqa: E731
    return load("input_0"), [load(f"output_{i}") for i in range(count)]


def test_inspect_agrees_with_expected():
    expected = json.loads(data("om/expected.json").read_text())
    same(set(expected), {path.stem for path in data("om").glob("*.om")})
    for name, values in expected.items():
        found = inspect(data(f"om/{name}.om"))
        same({key: found[key] for key in values}, values)
        text = omtool("inspect", "--tasks", data(f"om/{name}.om")).stdout
        assert all(port["name"] in text for port in values["inputs"] + values["outputs"]), text


def test_inspect_lists_inferred_values():
    path = data("om/lanenet.om")
    dilated = [i for i in inspect(path)["inferred"] if i["key"] == "dilations" and "16" in i["value"]]
    assert dilated and dilated[0]["rule"] in omtool("inspect", path).stdout


def test_inspect_onnx():
    found = inspect(write_onnx("g (float[N,3] x) => (int64[N,3] y) { y = Cast<to=7>(x) }"))
    same((found["kind"], found["outputs"]), ("onnx", [{"name": "y", "type": "int64", "shape": [-1, 3]}]))


def test_inspecting_onnx_holds_none_of_its_weights():
    """In each of the three places where exporters put them, 64 MB."""
    model = onnx.load(write_onnx("g (float[1] x, float[1] raw0) => (float[1] y) { y = Relu(x) }"))
    values = np.ones(1 << 14, "f4")
    for i in range(1024):
        raw = numpy_helper.from_array(values, f"raw{i}")
        model.graph.initializer.append(raw)
        model.graph.node.append(onnx.helper.make_node("Constant", [], [f"c{i}"], value=raw))
    model.graph.initializer.append(onnx.helper.make_tensor("listed", 1, [1 << 24], np.ones(1 << 24, "f4")))
    onnx.save(model, "large.onnx")
    same([tensor["name"] for tensor in inspect("large.onnx")["inputs"]], ["x"])

    def peak_mb(path):
        """From a small parent, since a child's peak starts from its parent's."""
        code = "import os, sys; print(os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2][2])"
        said = subprocess.check_output([sys.executable, "-c", code, "omtool", "inspect", path])
        return int(said.split()[-1]) / 1000

    assert peak_mb("large.onnx") < peak_mb("model.onnx") + 20


def test_converted_models_give_the_golden_outputs():
    for name in "yolox_nano", "yunet_n_640", "ultraface_rfb320", "nanodet_m_320", "fastestdet":
        omtool("convert", data(f"onnx/{name}.onnx"), "-o", "model.om")
        found = inspect("model.om")
        same((found["partitions"], found["format_version"]), ([8, 0, 1, 2], 1))
        same(found["outputs"], inspect(data(f"onnx/{name}.onnx"))["outputs"])
        assert name.startswith(found["metadata"]["om.family"])
        picture, outputs = golden(name)
        for actual, expected in zip(run("model.om", picture), outputs, strict=True):
            assert_close(actual, expected)


def test_real_model_with_gears_and_external_weights():
    omtool("convert", data("onnx/fastestdet.onnx"), "--batch", "1,2", "--external-weights", "-o", "model.om")
    picture, (expected,) = golden("fastestdet")
    (actual,) = run("model.om", np.concatenate([picture * 0, picture]))
    assert_close(actual[1:], expected)


def test_gears():
    x = np.arange(16, dtype="f").reshape(4, 2, 2)
    # The second only claims a free batch.
    for batch, target in ("N", "-1, 4"), ("N", "1, -1"), ("1", "1, 4"):
        write_onnx(
            f"g (float[{batch},2,2] x) => (float[A,B] y) <int64[2] s = {{{target}}}> {{ y = Reshape(x, s) }}"
        )
        omtool("convert", "model.onnx", "--batch", "4, 1", "-o", "model.om")
        found = inspect("model.om")
        same((found["gears"], found["outputs"][0]["shape"]), ([[1], [4]], [-1, 4]))
        assert_close(run("model.om", x)[0], x.reshape(4, 4))
    write_onnx("g (float[1,4] x) => (float y) { y = ReduceSum<keepdims=0>(x) }")
    refused(
        "convert",
        "model.onnx",
        "--batch",
        "2",
        "-o",
        "sum.om",
        saying="output y does not start with the batch",
    )


def test_recipe_is_stored():
    write_onnx("g (float[1,3,H,W] x) => (float[1,3] y) { p = GlobalAveragePool(x) y = Flatten(p) }")
    Path("labels.txt").write_bytes("\ufeffred\r\ngrün\r\nblue\r\n".encode())
    options = {
        "family": "imagenet",
        "mean": "1,2,3",
        "std": "4",
        "channel-order": "bgr",
        "fit": "crop",
        "input-size": "8x6",
    }
    words = [f"--{key}={value}" for key, value in options.items()]
    omtool("convert", "model.onnx", "-o", "model.om", "--labels", "labels.txt", "--batch", "2", *words)
    found = inspect("model.om")
    same(found["inputs"][0]["shape"], [-1, 3, 6, 8])
    same({key: found["metadata"][f"om.{key}"] for key in options}, options)
    same(found["metadata"]["om.labels"].splitlines(), ["0: red", "1: grün", "2: blue"])


def test_conversion_is_repeatable():
    write_onnx("g (float[N,2] x) => (float[N,2] y) { y = Relu(x) }")
    for name in "first.om", "second.om":
        omtool("convert", "model.onnx", "--batch", "1,2", "--mean", "1", "--std", "2", "-o", name)
    same(Path("first.om").read_bytes(), Path("second.om").read_bytes())


def test_aipp_file():
    write_onnx("g (float[1,3,2,2] x) => (float[1,3,2,2] y) { y = Neg(x) }")
    Path("aipp.cfg").write_text("aipp_op { aipp_mode: static input_format: RGB888_U8\n mean_chn_1: 100 }")
    omtool("convert", "model.onnx", "--aipp", "aipp.cfg", "--batch", "1,2", "-o", "model.om")
    pixels = np.arange(24, dtype="u1").reshape(2, 2, 2, 3)
    assert_close(run("model.om", pixels)[0], -(pixels - np.float32([0, 100, 0])).transpose(0, 3, 1, 2))
    Path("aipp.cfg").write_text("aipp_op {\n aipp_mode: fixed }")
    refused(
        "convert", "model.onnx", "--aipp", "aipp.cfg", "-o", "model.om", saying="aipp.cfg: line 2: aipp_mode"
    )


def test_only_dynamic_aipp_keeps_the_normalisation():
    write_onnx("g (float[1,3,2,2] x) => (float[1,3,2,2] y) { y = Neg(x) }")
    line = "convert model.onnx -o model.om --aipp aipp.cfg --mean 1,2,3 --std 4".split()
    Path("aipp.cfg").write_text("aipp_op { aipp_mode: dynamic max_src_image_size: 12 }")
    omtool(*line)
    metadata = inspect("model.om")["metadata"]
    same((metadata["om.mean"], metadata["om.std"]), ("1,2,3", "4"))
    Path("aipp.cfg").write_text("aipp_op { aipp_mode: static input_format: RGB888_U8 }")
    refused(*line, saying="leave out --mean", status=2)


def test_gears_and_aipp_on_the_stand_in():
    write_onnx("g (float[1,3,4,4] x) => (float[1,3,4,4] y) { y = Neg(x) }")
    Path("aipp.cfg").write_text("aipp_op { aipp_mode: static input_format: YUV420SP_U8 csc_switch: true }")
    omtool("convert", "model.onnx", "--aipp", "aipp.cfg", "--batch", "2,4", "-o", "model.om")
    pixels = np.random.default_rng(1).integers(0, 256, (2, 6, 4, 1), "u1")
    with mock.patch.dict(os.environ, LD_LIBRARY_PATH=str(SAMPLES.parents[1] / "fake-acl")):
        same(run("model.om", pixels, device="ascend:0")[0].tolist(), run("model.om", pixels)[0].tolist())


def test_lost_device_is_a_warning():
    omtool("convert", write_onnx("g (float[2] x) => (float[2] y) { y = Neg(x) }"), "-o", "model.om")
    np.save("x.npy", np.ones(2, "f4"))
    machine = "devices=2,fault=aclmdlExecute,code=507015,on=0"
    with mock.patch.dict(os.environ, LD_LIBRARY_PATH=str(SAMPLES.parents[1] / "fake-acl"), FAKE_ACL=machine):
        for line in "run -i x.npy -o .", "bench -s 0":
            says = "warning: model.om: carrying on without device ascend:0"
            omtool(*line.split(), "model.om", "--device", "ascend:0,1", says=says)


def test_every_type_on_the_stand_in():
    with mock.patch.dict(os.environ, LD_LIBRARY_PATH=str(SAMPLES.parents[1] / "fake-acl")):
        for code in "f2 f4 f8 i1 u1 i2 u2 i4 u4 i8 u8 ? c8 c16".split():
            x = np.arange(6).reshape(2, 3).astype(code)
            name = {"f4": "float", "f8": "double"}.get(code, x.dtype.name)
            write_onnx(f"g ({name}[2,3] x) => ({name}[3,2] y) {{ y = Transpose(x) }}")
            omtool("convert", "model.onnx", "-o", "model.om")
            y = run("model.om", x, device="ascend:0")[0]
            same((y.dtype, y.tolist()), (x.dtype, x.T.tolist()))
        omtool(
            "convert", write_onnx("g (string[2] x) => (string[2] y) { y = Identity(x) }"), "-o", "model.om"
        )
        refused("run", "model.om", "--device", "ascend:0", "-o", "out", saying="is a string")


def test_failures_leave_nothing():
    Path("kept.om").write_text("old")
    write_onnx("g (float[1] x) => (float[1] y) { a = my.First(x) y = Second(a) }")
    message = omtool("convert", "model.onnx", "-o", "kept.om", status=1).stderr
    assert "my.First" in message and "Second" in message, message
    write_onnx("g (float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }")
    refused("convert", "model.onnx", "-o", "kept.om", saying="Add")
    write_onnx("g (float[1] x) => (float[1] y) { y = Relu(x) }")
    refused("convert", "model.onnx", "-o", "kept.om", "--family", "none", saying="none")
    refused("convert", "model.onnx", "-o", "no/such.om", saying="cannot write no/such.om")
    refused("convert", "model.onnx", "-o", ".", saying="is not a regular file")
    refused("export", "--mobile", "model.onnx", "-o", "kept.om", saying="omtool convert --soc")
    same((sorted(os.listdir()), Path("kept.om").read_text()), (["kept.om", "model.onnx"], "old"))


def test_full_disk_leaves_the_old_files():
    def allow_100_bytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    subprocess.run([SAMPLES, "."], check=True)
    write_onnx("g (float[9] x) => (float[9] y) { y = Relu(x) }")
    np.save("x.npy", np.ones(9, "f4"))
    Path("output_0.npy").write_text("old")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for line, name in {
        "convert model.onnx -o static.om": "static.om",
        "convert model.onnx -o new.om --external-weights": "new.om",
        "export --mobile lists.om -o new.omc": "new.omc",
        "export --mobile lists.om -o new.omc --external-weights": "./SubGraph_0.weight",
        "run model.onnx -i x.npy -o .": "./output_0.npy",
    }.items():
        omtool(
            *line.split(), status=1, says=f"cannot write {name}: File too large", preexec_fn=allow_100_bytes
        )
    same({path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}, before)


def test_failed_write_takes_back_only_its_own_weights():
    def write(value, output, **options):
        write_onnx(f"g (float[1] x) => (float[1] y) <float[1] w = {{{value}}}> {{ y = Add(x, w) }}")
        omtool("convert", "model.onnx", "--external-weights", "-o", output, **options)

    Path("taken").mkdir()
    write(1, "taken", status=1)
    refused(
        "export", "--mobile", data("om/lanenet.om"), "--external-weights", "-o", "taken", saying="regular"
    )
    same(sorted(os.listdir()), ["model.onnx", "taken"])
    write(1, "old.om")
    weights = os.listdir("weight")
    for value in 1, 2:
        write(
            value,
            "old.om",
            status=1,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600)),
        )
        same(os.listdir("weight"), weights)
    same(run("old.om", np.float32([5]))[0].tolist(), [6])


def test_dynamic_aipp_is_named_as_the_obstacle():
    subprocess.run([SAMPLES, "."], check=True)
    refused("bench", "dynamic-aipp.om", saying="dynamic AIPP")
    refused("compare", "dynamic-aipp.om", "dynamic-aipp.om", saying="dynamic AIPP")


def test_complex_outputs_are_not_compared():
    omtool(
        "convert", write_onnx("g (complex64[2] x) => (complex64[2] y) { y = Identity(x) }"), "-o", "model.om"
    )
    np.save("x.npy", np.complex64([1j, 2]))
    refused("compare", "model.onnx", "model.om", "-i", "x.npy", saying="only real numbers can be compared")


def test_early_concat_joins_channels_by_default():
    model = onnx.load(write_onnx("g (float[1,2] x) => (float[1,4] y) { y = Concat(x, x) }"))
    model.opset_import[0].version = 3
    onnx.save(model, "model.onnx")
    same(run("model.onnx", np.float32([[1, 2]]))[0].tolist(), [[1, 2, 1, 2]])


def test_output_that_cannot_be_written():
    write_onnx("g (float[9] x) => (float[9] y) { y = Relu(x) }")
    np.save("x.npy", np.ones(9, "f4"))
    lines = ["--help", "--version", "run --help", "doctor", "inspect model.onnx", "inspect --json model.onnx"]
    lines += ["run model.onnx -i x.npy -o .", "bench -s 0 model.onnx", "compare model.onnx model.onnx"]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed, open("/dev/full", "wb") as full:
        for line in lines:
            for stdout, cause in (closed, "Broken pipe"), (full, "No space left on device"):
                done = subprocess.run(
                    ["omtool", *line.split()], stdout=stdout, stderr=subprocess.PIPE, text=True
                )
                same(
                    (line, done.returncode, done.stderr),
                    (line, 1, f"omtool: the output cannot be written: {cause}\n"),
                )


def test_onnx_text_stays_text():
    model = onnx.load(write_onnx("g (float[1] x) => (float[1] NAME) { NAME = Relu(x) }"))
    onnx.helper.set_model_props(model, {"NAME": "NAME"})
    Path("model.onnx").write_bytes(model.SerializeToString().replace(b"NAME", b"\n\x1bx\xf0"))
    found, name = inspect("model.onnx"), "\n\x1bx\ufffd"
    same((found["outputs"][0]["name"], found["metadata"]), (name, {name: name}))
    same(
        json.loads(omtool("compare", "--json", "model.onnx", "model.onnx").stdout)["outputs"][0]["name"], name
    )
    np.save("x.npy", np.ones(1, "f4"))
    for line in "inspect", "run -i x.npy -o .", "compare model.onnx", "bench -s 0 --profile":
        printed = omtool(*line.split(), "model.onnx").stdout
        assert "  x\ufffd" in printed and "\x1b" not in printed, printed


def test_limits_of_onnx():
    model = onnx.load(write_onnx("g (float[1] x) => (float[1] y) { y = Sum(x) }"))
    Path("w.bin").write_bytes(bytes(4))
    for count, status, says in (4, 0, ()), (1, 1, "four times the size of their data files"):
        for _ in range(count):
            weight = model.graph.initializer.add(
                name=f"w{len(model.graph.initializer)}", data_type=1, data_location=1
            )
            weight.external_data.add(key="location", value="w.bin")
        Path("model.onnx").write_bytes(model.SerializeToString())
        omtool("convert", "model.onnx", "-o", "model.om", status=status, says=says)

    model = onnx.load(write_onnx("g (float[1] x) => (float[1] y) { y = com.microsoft.QLinearConcat(x, x) }"))
    node = model.graph.node.pop()
    # Every three inputs become a node.
    for n_inputs, saying in (240_002, "limit of 250000 nodes"), (250_001, "limit of 250000 inputs"):
        node.input[:] = ["x"] * n_inputs
        del model.graph.node[:]
        model.graph.node.extend([node] * 4)
        onnx.save(model, "model.onnx")
        refused("convert", "model.onnx", "-o", "model.om", saying=saying)


def test_usage():
    write_onnx("g (float[1] x) => (float[1] y) { y = Relu(x) }")
    cases = {
        "frobnicate": "no command",
        "inspect": "MODEL is missing",
        "inspect a b": "one argument too many",
        "inspect --loud a": "--loud",
        "convert model.onnx": "-o names it",
        "convert model.onnx -o ./model.onnx": "would replace the input",
        "convert other.onnx -o model.onnx --labels model.onnx": "would replace the input model.onnx",
        "bench model.onnx --batch=": "--batch takes",
        "run model.onnx --output=": "-o DIR is missing",
        "compare model.onnx --precision f16": "f32 or bf16",
        "convert model.onnx -o m.om --batch 1,x": "--batch takes",
        "convert model.onnx -o m.om --aipp a --no-aipp": "exclude each other",
        "export m.om -o m.omc": "--mobile",
        "export --mobile m.om -o m.omc --platform other": "KirinX90 or Kirin9030",
    }
    for line, words in cases.items():
        refused(*line.split(), saying=words, status=2)
    os.rename("model.onnx", "-model.onnx")
    omtool("inspect", "--", "-model.onnx")
    commands = omtool("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    for line in commands.splitlines():
        assert f"omtool {line.split()[0]} [OPTION" in omtool(line.split()[0], "--help").stdout


def test_example():
    subprocess.run([BUILD_MODEL, "brightness.om"], check=True)
    pictures = np.zeros((4, 32, 32, 3), "u1") + np.uint8([255, 51, 0])
    assert_close(run("brightness.om", pictures)[0], np.float32([[100, 20, 0]] * 4))


def netron(path):
    spec = importlib.util.find_spec("netron")
    need(spec and shutil.which("node"), "Netron or Node.js")
    if not Path("netron").exists():
        Path("netron").mkdir()
        for name in "om.js", "om-proto.js", "om-metadata.json", "base.js", "protobuf.js", "text.js":
            shutil.copy(Path(spec.origin).with_name(name), "netron")
        shutil.copy(HERE / "netron.mjs", "netron")
        Path("netron/package.json").write_text('{"type": "module"}')
    return json.loads(subprocess.check_output(["node", "netron/netron.mjs", path]))


def test_netron_shows_the_onnx_graph():
    source = onnx.load(data("onnx/yolox_nano.onnx")).graph
    omtool("convert", data("onnx/yolox_nano.onnx"), "-o", "model.om")
    (nodes,) = netron("model.om").values()
    weights = {tensor.name: numpy_helper.to_array(tensor).tobytes() for tensor in source.initializer}
    edges = {source.input[0].name: f"{source.input[0].name}:0"}
    computing = [node for node in source.node if node.op_type != "Constant"]
    same([nodes[0]["type"], nodes[-1]["type"]], ["Data", "NetOutput"])
    for node, shown in zip(computing, nodes[1:-1], strict=True):
        same((shown["name"], shown["type"]), (node.name, node.op_type))
        same(
            [v["name"] for v in shown["inputs"] if v["constant"] is None],
            [edges[n] for n in node.input if n in edges],
        )
        constants = [base64.b64decode(value["constant"]) for value in shown["inputs"] if value["constant"]]
        assert all(weights[name] in constants for name in node.input if weights.get(name)), node.name
        edges |= {name: value["name"] for name, value in zip(node.output, shown["outputs"], strict=True)}


def test_netron_shows_the_exported_graph():
    def wiring(nodes):
        return [
            (n["name"], n["type"], [v["name"] for v in n["inputs"]]) for n in nodes if n["type"] != "Const"
        ]

    # Netron cannot read compressed attributes, so in the original lanenet it finds no constants' values.
    for name, view in ("minifasnet_aipp", list), ("lanenet", wiring):
        omtool("export", "--mobile", data(f"om/{name}.om"), "-o", "model.omc")
        mobile, (original,) = netron("model.omc"), netron(data(f"om/{name}.om")).values()
        same([node["type"] for node in mobile["ge_default"]], ["Data", "GraphOp", "NetOutput"])
        same(view(mobile["ge_default/SubGraph_0"]), view(original))


def test_netron_opens_every_kind():
    subprocess.run([SAMPLES, "."], check=True)
    graphs = {
        "batch": 3,
        "rows": 5,
        "image-size": 3,
        "static-aipp": 1,
        "dynamic-aipp": 1,
        "several": 2,
        "external": 1,
    }
    same({name: len(netron(f"{name}.om")) for name in graphs}, graphs)


main(globals())
