#!/usr/bin/env python3
"""Files put together byte by byte, with what the vendor's tools may write and our builder never does."""

import os
import struct
from pathlib import Path

from harness import inspect, refused, same
from omtool import omtool
from tap import main
from wire import container, field, group, header, i64, packed, record, tensor, u32


def attr(number, key, value):
    return field(number, field(1, key) + field(2, value))


def ints(*values):
    return field(1, field(3, packed(*values)))


def texts(*values):
    return field(1, b"".join(field(2, value) for value in values))


def desc(dims, dtype=1, layout="ND", more=b""):
    return field(2, dtype) + field(3, field(1, packed(*dims))) + field(4, layout) + more


def op(name, kind, *parts):
    return field(6, field(1, name) + field(2, kind) + b"".join(parts))


def data(name, dims, *parts):
    return op(name, "Data", field(33, desc(dims)), field(34, desc(dims)), *parts)


def output(description, *parts):
    return op("out", "NetOutput", field(24, "last"), field(25, packed(2)), field(33, description), *parts)


def graph(name, *parts):
    return field(7, field(1, name) + b"".join(parts))


PLAIN = graph("main", data("x", [1]), output(desc([1])))


def write(content):
    Path("model.om").write_bytes(content)
    return "model.om"


def write_model(model, *partitions):
    return write(container("m", group([(0, model), *partitions])))


def test_order_names_and_types():
    first, second = (
        data("b", [2], attr(10, "index", field(3, 1))),
        data("a", [3], attr(10, "index", field(3, 0))),
    )
    found = inspect(write_model(graph("main", first, second, output(desc([8, 4, 3, 2], 7, "FRACTAL_Z")))))
    same([port["name"] for port in found["inputs"]], ["a", "b"])
    same(found["outputs"], [{"name": "output_0_last_2", "type": "int32", "shape": [3, 2, 4, 8]}])
    same(found["output_buffers"], [{"format": "HWCN", "size": 768}])


def test_gears_in_the_order_of_their_author():
    def varying(name, largest, declared):
        return data(name, largest, attr(10, "_mbatch_origin_input_dims", ints(*declared)))

    attrs = {
        "_batch_num": field(3, 2),
        "mbatch_dynamic_type": field(3, 3),
        "user_designate_shape_order": texts("b", "a"),
    }
    attrs |= {"_pred_value_0": ints(10, 20, 1), "_pred_value_1": ints(30, 40, 2)}
    case = op("case", "Case", field(35, "g0"), field(35, "g1"), *(attr(10, k, v) for k, v in attrs.items()))
    inputs = (
        varying("a", [2, 7], [-1, 7])
        + varying("b", [30, 40], [-1, -1])
        + data("ascend_mbatch_shape_data", [3])
    )
    shapes = attr(10, "_dynamic_output_dims", texts("0,0,1,5", "1,0,2,5"))
    found = inspect(write_model(graph("main", inputs, case, output(desc([2, 5]), shapes))))
    same((found["gear_kind"], found["gears"]), ("dims", [[1, 10, 20], [2, 30, 40]]))
    same([port["shape"] for port in found["inputs"] + found["outputs"]], [[-1, 7], [-1, -1], [-1, 5]])


def test_submodel_shares_the_dictionary():
    # Name 128 takes two digits, and its int value stands for a string.
    names = [f"unused{i}" for i in range(128)] + ["_data_related_aipp_mode"]
    dictionary = attr(11, "attr_name_enum", texts(*names)) + attr(
        11, "attr_value_enum", texts("", "dynamic_aipp_conf")
    )
    dictionary += attr(11, "attrs_use_string_value", field(1, field(5, bytes(128) + b"\1")))
    coded = data("settings", [160], attr(10, b"\0\2\2", field(3, 1)))

    def several(partitioned):
        flag = attr(11, "_dynamic_shape_partitioned", field(5, partitioned))
        root = graph("main", data("x", [-1]), coded, output(desc([-2])), flag) + dictionary
        return write(container("m", group([(0, root)]), group([(0, graph("part", coded)), (1, bytes(5))])))

    found = inspect(several(1))
    same((found["kind"], found["models"], found["weight_size"]), ("unknown-shape", 2, 5))
    same(([port["name"] for port in found["inputs"]], found["outputs"][0]["shape"]), (["x"], None))
    refused("inspect", several(0), saying="not in the model's dictionary")


def test_nano_and_lite():
    table = record(0, 1, tensor("in", 12, [1, 6], acl_type=1)) + record(
        1, 1, tensor("out", 8, [1], acl_type=9)
    )
    description = struct.pack("<IQQIBB", 5, 4096, 777, 1, 0, 0)
    fifos = u32(0x444F4D48) + i64(28) + u32(0, 20) + i64(9) + u32(1) + i64(9)
    partitions = [
        (8, table),
        (20, description),
        (9, b"s"),
        (10, b"dy"),
        (11, b"arg"),
        (1, b"wwww"),
        (3, b"kkkkk"),
    ]
    found = inspect(write(container("m", group([*partitions, (23, fifos)], step=8))))
    same([found[key] for key in ("kind", "memory_size", "weight_size", "fifo_size")], ["nano", 4096, 777, 9])
    same(
        [(port["type"], port["shape"]) for port in found["inputs"] + found["outputs"]],
        [("float16", [1, 6]), ("int64", [1])],
    )
    same([p["size"] for p in found["partition_sizes"][1:7]], [26, 1, 2, 3, 4, 5])
    refused("bench", "model.om", saying="holds hardware tasks but no graph")
    same(inspect(write(container("m", group(partitions[:2]), model_type=4)))["kind"], "nano")
    wrong_total = fifos[:-8] + i64(8)
    refused(
        "inspect", write(container("m", group([*partitions, (23, wrong_total)], step=8))), saying="FIFO sizes"
    )


def test_bundle_without_magic():
    body = group([(25, i64(0)), (24, container("inner", group([(0, PLAIN)])))], start=8 + 2 * 24)
    found = inspect(write(bytes(12) + header(256 + len(body), "", model_type=5)[12:] + body))
    same((found["kind"], found["members"][0]["name"]), ("bundle", "inner"))
    refused("bench", "model.om", saying="use one of its members")
    twice = i64(3) + i64(24, 80, 1000) * 3 + bytes(1000)
    refused(
        "inspect", write(header(256 + len(twice), "", model_type=5) + twice), saying="reaches past the end"
    )


def test_flow():
    body = group([(6, b"flow"), (7, b"one"), (7, b"two")])
    short_length = bytearray(header(0, "m", model_type=3))
    short_length[76:80] = u32(len(body))
    found = inspect(write(short_length + body))
    same((found["kind"], found["models"], found["partitions"]), ("flow", 2, [6, 7, 7]))


def test_native_code_is_only_listed():
    library = u32(1, 0x5D776EFD) + struct.pack("<HHII", 7, 0, 2, 4) + b"libx.so" + b"me" + b"\x7fELF"
    custom = u32(0x4B43534B, 4, 3) + b"MyOpabc"
    listing = omtool("inspect", "--tasks", write_model(PLAIN, (5, library), (26, custom))).stdout
    assert "Host library    libx.so: 4 bytes" in listing and "Custom operator MyOp: 3 bytes" in listing, (
        listing
    )
    assert (
        "kernel store is damaged"
        in omtool("inspect", "--tasks", write_model(PLAIN, (3, custom)), status=1).stderr
    )


def test_mobile_attributes():
    """Field 15 is a data type in a standard file and a table of floats in a mobile one."""
    table = field(1, field(1, struct.pack("<f", 1.5)))
    attrs = (
        attr(10, "type", field(15, 9))
        + attr(10, "table", field(16, table))
        + attr(10, "note", field(17, "s0"))
    )
    model = graph(
        "main", data("x", [1]), op("n", "Op", field(21, 1), attrs, field(11, "groups")), output(desc([1]))
    )
    task = field(10, field(20, field(1, field(1, 2) + field(4, 1)) + field(13, bytes(8))))
    omtool(
        "export", "--mobile", write_model(model, (3, u32(0x5D776EFD, 1, 1) + b"nk"), (2, task)), "-o", "m.omc"
    )
    expected = op("n", "Op", attr(10, "type", field(3, 9)), attr(10, "table", field(15, table)), field(21, 1))
    assert expected in Path("m.omc").read_bytes()
    same(inspect("m.omc")["kind"], "kirin")


def test_text_stays_text():
    name = b'a"\\\n\x1b[2J\xff'
    not_a_number = attr(11, "odd", b"\x25" + struct.pack("<f", float("nan")))
    path = write_model(graph("main", data(name, [1]), output(desc([1]))) + not_a_number)
    found = inspect(path)
    same((found["inputs"][0]["name"], found["attributes"]), ('a"\\\n\x1b[2J\ufffd', {"odd": None}))
    assert "\x1b" not in omtool("inspect", path).stdout
    coded = data(name, [1], attr(10, b"\0\1", field(3, 0)))
    refused("inspect", write_model(graph("main", coded)), saying='operator a"\\  [2J\ufffd has')


def test_tasks_cannot_multiply_their_operator():
    model = graph("main", data("x", [1]), op("n" * 2**20, "Op", field(21, 1)), output(desc([1])))
    tasks = (
        field(10, field(20, field(1, field(1, 2) + field(4, 1)) + field(13, bytes(8)) + field(17, "k")))
        * 1000
    )
    path = write_model(model, (3, u32(0x5D776EFD, 1, 1) + b"kk"), (2, tasks))
    refused("export", "--mobile", path, "-o", "m.omc", saying="the task list needs more memory")


def geared(count, values):
    attrs = attr(10, "_batch_num", field(3, count)) + attr(10, "_pred_value_0", ints(*values))
    return graph("main", data("x", [1]), op("case", "Case", field(35, "g") * count, attrs), output(desc([1])))


def svp(n_inputs, rank):
    def value(tag, content):
        return struct.pack("<HI", 6 << 13 | tag, len(content)) + content

    tree = value(0x40, value(0x50, value(0x5A, u32(1) * rank)) * n_inputs)
    return b"PICO" + u32(0, 32 + len(tree), 32, 0, 0, 32 + len(tree), 0) + tree


def test_limits_of_a_description():
    same(inspect(write_model(geared(1, [4096]), *[(12, b"t")] * 4095))["gears"], [[4096]])
    same(len(inspect(write(svp(4096, 8)))["inputs"]), 4096)
    nano = group([(8, record(1, 4097)), (20, bytes(26))])
    cases = {
        container("m", group([(0, PLAIN)] + [(12, b"t")] * 4096)): "4097 partitions, past the limit of 4096",
        container("m", group([(0, geared(129, [1]))])): "1 to 128 gears",
        container("m", group([(0, geared(1, [1] * 129))])): "1 to 128 values",
        container("m", group([(0, geared(1, [4097]))])): "from 1 to 4096, not 4097",
        container("m", nano): "limit of 4096 inputs or outputs",
        svp(4097, 1): "limit of 4096 inputs or outputs",
        svp(1, 9): "past the limit of 8",
    }
    for content, words in cases.items():
        refused("inspect", write(content), saying=words)


def test_dictionary_cannot_multiply_a_file():
    dictionary = attr(11, "attr_name_enum", texts("k")) + attr(11, "attr_value_enum", texts("v" * 2**20))
    dictionary += attr(11, "attrs_use_string_value", field(1, field(5, b"\1")))
    uses = data("x", [1], attr(10, b"\0\1", ints(*[0] * 1000)))
    refused(
        "inspect", write_model(graph("main", uses, output(desc([1]))) + dictionary), saying="plus 512 MiB"
    )


def test_limits_of_a_converted_file():
    def converted(main, *called):
        body = graph(
            "main", data("x", [1], attr(10, "index", field(3, 0))), main, output(desc([1]), field(5, "x:0"))
        )
        return write_model(body + graph("g", *called) + attr(11, "gst_om_format_version", field(3, 1)))

    call = op("call", "PartitionedCall", field(35, "g"))
    attributes = b"".join(attr(10, f"a{i}", field(3, 0)) for i in range(1100))
    branches = op("if", "If", field(35, "g") * 1000, attr(10, "_subgraph_roles", texts(*["r"] * 1000)))
    refused("bench", converted(call, call), saying="nested past the limit of 32 levels")
    refused("bench", converted(op("n", "Neg", attributes)), saying="limit of 1024 attributes")
    # Each use of a subgraph costs all that it holds, and all that is made of it.
    refused("bench", converted(call * 300, op("n", "N" * 2**20)), saying="plus 256 MiB")
    refused("bench", converted(branches * 300), saying="plus 256 MiB")


def test_refusals():
    good = container("m", group([(0, PLAIN)]))
    cases = {
        b"": "the file is empty",
        b"<!DOCTYPE html>": "not a model in any known format",
        b"version https://git-lfs.github.com/spec/v1\n": "git lfs pull",
        b"PK\3\4": "ZIP archive",
        good[:100]: "cut short inside its header",
        good[:-1]: "cut short: it has",
        good + b"\0": "too long",
        good[:80] + b"\1" + good[81:]: "encrypted",
        good[:8] + u32(0x30000000) + good[12:]: "version, 0x30000000, is not known",
        good[:156] + u32(5000) + good[160:]: "past the limit of 4096",
        container("m", group([(1, b"w")])): "holds no graph",
        container(
            "m", group([(0, graph("main", data("x", [1] * 9), output(desc([1]))))])
        ): "past the limit of 8",
    }
    for content, words in cases.items():
        refused("inspect", write(content), saying=words)
    os.mkfifo("pipe.om")
    refused("inspect", "pipe.om", saying="pipe.om is not a regular file")
    refused("inspect", "missing.om", saying="cannot open missing.om: No such file")


main(globals())
