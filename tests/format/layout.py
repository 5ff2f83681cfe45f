#!/usr/bin/env python3
"""The bytes that the builder and the export write, against cases worked out from the format's rules."""

import struct
import subprocess
from pathlib import Path

from harness import SAMPLES, inspect, same
from omtool import omtool
from tap import main
from wire import (
    IO_TABLE,
    KERNELS,
    MODEL,
    TASKS,
    V1,
    WEIGHTS,
    Message,
    container,
    graphs,
    group,
    header,
    i64,
    models,
    padded,
    record,
    strings,
    tensor,
    u32,
)

# The samples compute y = Relu(x + 0.5). Constants start at 512 and are aligned to that.
HALF = bytes(512) + padded(struct.pack("<f", 0.5), 512)
STATIC_TABLE = record(0, 1, tensor("x", 24, [2, 3])) + record(1, 1, tensor("clip:0:y", 24, [2, 3]))
GEAR_INPUT = "ascend_mbatch_shape_data"


def sample(name):
    if not Path(name).exists():
        subprocess.run([SAMPLES, "."], check=True)
    return Path(name).read_bytes()


def dims(desc):
    return desc.child(3).ints(1)


def test_static():
    content = sample("static.om")
    same(content[:256], header(len(content) - 256, "net"))
    (parts,) = models(content)
    same(list(parts), [IO_TABLE, MODEL, WEIGHTS, TASKS])
    same(parts[IO_TABLE], STATIC_TABLE)
    same(parts[WEIGHTS], HALF)
    ops = graphs(parts[MODEL])["net"]
    same(
        [(op.get(21), op.text(2), op.texts(5)) for op in ops.values()],
        [
            (0, "Data", [""]),
            (1, "Const", []),
            (2, "Add", ["x:0", "c:0"]),
            (3, "Relu", ["shift:0"]),
            (4, "NetOutput", ["clip:0"]),
        ],
    )
    # float32 is 1 in a descriptor, and only an input's own size is not padded.
    same(
        [(ops["x"].child(side).get(2), ops["x"].child(side).get(10)) for side in (33, 34)], [(1, 24), (1, 64)]
    )
    value = ops["c"].attrs(10)["value"].child(12).child(1)
    same((value.get(18), value.get(11)), (512, 4))
    attrs = Message(parts[MODEL]).attrs(11)
    same((attrs["memory_size"], attrs["weight_size"], attrs["soc_version"]), (3 * 512, 1024, "CPU"))
    same(attrs["task_index_op_name"], ["shift", "clip"])
    same(attrs["om_info_list"], [1024, 0, 0, len(parts[TASKS])])


def test_cpu_task():
    tasks = Message(models(sample("static.om"))[0][TASKS])
    same((tasks.get(11), tasks.get(14), len(tasks.children(10))), (1536, 1024, 2))
    kernel = tasks.child(10).child(20)
    same((kernel.child(1).get(1), kernel.child(1).get(4)), (6, 2))
    same((kernel.text(16), kernel.text(17)), ("libcpu_kernels.so", "RunCpuKernel"))
    args = kernel.get(13)
    same(args[:48], u32(len(args), 3, 0) + i64(0, 0, 0, 0) + u32(len(args) - 48))
    node = Message(args[48:])
    shapes = [[dim.get(1) for dim in t.child(1).children(2)] for t in node.children(4) + node.children(5)]
    same((node.text(2), shapes), ("Add", [[2, 3], [], [2, 3]]))


def test_kernel_store():
    store = models(sample("lists.om"))[0][KERNELS]
    same(store, u32(0x5D776EFD, 6, 4) + b"k_joinJOIN" + u32(0x5D776EFD, 7, 5) + b"k_splitSPLIT")


def geared_table(declared, largest, size, length, gears, outputs):
    inputs = record(0, 2, tensor("x", size, declared), tensor(GEAR_INPUT, 4 * length, [length], acl_type=3))
    output = record(1, 1, tensor("ascend_mbatch_shape_case:0:y", size, largest))
    return inputs + output + gears + strings(5, *outputs) + strings(6, "x")


def test_batch_gears():
    (parts,) = models(sample("batch.om"))
    same(
        parts[IO_TABLE], geared_table([-1, 3], [4, 3], 48, 1, record(2, 2, i64(1, 4)), ["0,0,1,3", "1,0,4,3"])
    )
    same(parts[WEIGHTS], bytes(512) + padded(u32(1, 4), 512) + HALF[512:])
    found = graphs(parts[MODEL])
    same(list(found), ["net", "Batch_0", "Batch_1"])
    root = found["net"]
    prefix = "ascend_mbatch_shape_"
    same(
        [(name.removeprefix(prefix), op.text(2)) for name, op in root.items()],
        [
            ("x", "Data"),
            ("data", "Data"),
            ("const", "Const"),
            ("mapindex", "MapIndex"),
            ("case", "Case"),
            ("Node_Output", "NetOutput"),
        ],
    )
    same((dims(root["x"].child(33)), root["x"].attrs(10)["_mbatch_origin_input_dims"]), ([4, 3], [-1, 3]))
    case = root[prefix + "case"]
    same((case.texts(5), case.texts(35)), ([prefix + "mapindex:0", "x:0"], ["Batch_0", "Batch_1"]))
    same(
        case.attrs(10),
        {
            "_batch_num": 2,
            "mbatch_dynamic_type": 1,
            "_pred_value_0": [1],
            "_pred_value_1": [4],
            "user_designate_shape_order": ["x"],
        },
    )
    same(root["Node_Output"].attrs(10)["_dynamic_output_dims"], ["0,0,1,3", "1,0,4,3"])
    for gear, batch in enumerate([1, 4]):
        branch = found[f"Batch_{gear}"]
        same(
            list(branch),
            [f"{n}_ascend_mbatch_batch_{gear}" for n in ("x", "c", "shift", "clip", "Node_Output")],
        )
        data, *_, output = branch.values()
        same({op.attrs(10)["_batch_label"] for op in branch.values()}, {f"Batch_{gear}"})
        same((data.attrs(10)["_parent_node_index"], dims(data.child(34))), (1, [batch, 3]))
        same((output.child(33).attrs(5), dims(output.child(33))), ({"_parent_node_index": 0}, [batch, 3]))


def test_image_size_gears():
    gears, outputs = record(3, 2, u32(2, 2), i64(2, 4, 6, 8)), ["0,0,1,3,2,4", "1,0,1,3,6,8"]
    table = geared_table([1, 3, -1, -1], [1, 3, 6, 8], 576, 2, gears, outputs)
    same(models(sample("image-size.om"))[0][IO_TABLE], table)


def test_dims_gears():
    gears, outputs = record(4, 2, u32(2, 2), i64(1, 5, 2, 7)), ["0,0,1,3,5", "1,0,2,3,7"]
    same(models(sample("dims.om"))[0][IO_TABLE], geared_table([-1, 3, -1], [2, 3, 7], 168, 2, gears, outputs))


def test_static_aipp():
    (parts,) = models(sample("static-aipp.om"))
    picture = tensor("x", 72, [2, 4, 6, 3], acl_type=4, layout=1, buffer=[2, 6, 6, 1])
    assert parts[IO_TABLE].startswith(record(0, 1, picture))
    attrs = graphs(parts[MODEL])["net"]["x"].attrs(10)
    same((attrs["_data_related_aipp_mode"], attrs["input_dims"]), ("static_aipp", [2, 6, 6, 1]))
    same(attrs["_aipp_inputs"], ["NCHW:DT_FLOAT:x:576:4:2,3,4,6"])
    aipp = attrs["aipp"].child(10).attrs(2)
    names = "aipp_mode", "input_format", "src_image_size_w", "src_image_size_h", "csc_switch", "matrix_r1c2"
    same([aipp[name] for name in names], [1, 1, 6, 4, 1, -208])
    assert "padding_value" not in aipp


def test_dynamic_aipp():
    (parts,) = models(sample("dynamic-aipp.om"))
    picture = tensor("x", 2000, [2, -1, -1, -1], acl_type=4, layout=1)
    settings = tensor("ascend_dynamic_aipp_data", 64 + 2 * 96, [256], acl_type=4)
    assert parts[IO_TABLE].startswith(record(0, 2, picture, settings))
    same(graphs(parts[MODEL])["net"]["ascend_dynamic_aipp_data"].text(2), "AippData")


def test_several_models():
    content = sample("several.om")
    same(content[:256], header(len(content) - 256, "root", count=2, unknown_shape=1))
    root, part = models(content)
    same((list(root), list(part)), ([IO_TABLE, MODEL, WEIGHTS, TASKS], [MODEL, WEIGHTS, TASKS]))
    assert root[IO_TABLE].startswith(record(0, 1, tensor("x", 0, [-1, 3], ranges=[1, 16, 3, 3])))
    same((list(graphs(root[MODEL])), list(graphs(part[MODEL]))), (["root", "part"], ["part"]))
    call = graphs(root[MODEL])["root"]["call"]
    same((call.text(2), call.texts(35)), ("PartitionedCall", ["part"]))
    same((root[WEIGHTS], part[WEIGHTS]), (bytes(512) + padded(struct.pack("<f", 2), 512), HALF))
    same(Message(root[TASKS]).get(11), 0)
    assert "soc_version" not in Message(part[MODEL]).attrs(11)
    same(inspect("several.om")["weight_size"], 2048)


def test_external_weights():
    (parts,) = models(sample("external.om"))
    same(list(parts), [IO_TABLE, MODEL, TASKS])
    constant = graphs(parts[MODEL])["net"]["c"]
    attrs = constant.attrs(10)
    same((constant.text(2), constant.texts(5), attrs["dtype"].fields), ("FileConstant", [], {15: [0]}))
    same((attrs["shape"], attrs["offset"], attrs["length"]), ([], 512, 4))
    same(Path("weight", attrs["location"]).read_bytes(), HALF)


def test_nano():
    description = struct.pack("<IQQIBB", 2, 1536, 1024, 0, 0, 0)
    fifos = u32(0x444F4D48) + i64(36) + u32(0, 28) + i64(96) + u32(2) + i64(64, 32)
    partitions = [(8, STATIC_TABLE), (20, description), (9, b"abc"), (10, b"123456789"), (11, b"abc")]
    partitions += [(1, HALF), (3, b"abc123456789"), (23, fifos)]
    same(sample("nano.exeom"), container("net", group(partitions, step=8)))


def test_bundle():
    # Here offsets count from the start of the table, and the length includes the header.
    body = group([(25, i64(4096)), (24, sample("static.om")), (24, sample("lists.om"))], start=8 + 3 * 24)
    same(sample("bundle.om"), header(256 + len(body), "", model_type=5, count=2) + body)
    same([member["name"] for member in inspect("bundle.om")["members"]], ["net", "lists"])


def exported(*options):
    sample("lists.om")
    omtool("export", "--mobile", "lists.om", "-o", "lists.omc", *options)
    content = Path("lists.omc").read_bytes()
    return content, models(content, width=4)[0]


def section(kind, payload):
    return u32(kind, 8 + len(payload)) + payload


def task_section(target):
    return target[40 : 32 + struct.unpack_from("<I", target, 36)[0]]


def test_mobile_container():
    content, parts = exported("--platform", "kirin9030")
    head = b"IMOD" + u32(256, V1) + bytes(64) + u32(len(content) - 256) + bytes([0, 0, 4, 0])
    head += b"lists".ljust(68, b"\0") + u32(2) + b"1.11.z.0".ljust(20, b"\0") + b"\1"
    same((content[:256], list(parts)), (padded(head, 256), [0, 1, 2]))

    kernels = b"".join(section(1, u32(0, 0x43554245, 256, 0) + name) for name in (b"k_join\0", b"k_split\0"))
    kernels += section(2, padded(b"JOIN", 256) + padded(b"SPLIT", 256))
    sections = (
        section(1, task_section(parts[2])) + section(5, u32(0x5B5B5B5B, 0, 16, 0)) + section(2, kernels)
    )
    same(parts[2], u32(0xABCDABCD, 0, 32 + len(sections), 2) + bytes(16) + sections)

    found = graphs(parts[0])
    same(list(found), ["ge_default", "ge_default/SubGraph_0"])
    same(
        [(op.text(2), op.texts(5)) for op in found["ge_default"].values()],
        [
            ("Data", [""]),
            ("Data", [""]),
            ("GraphOp", ["a:0", "b:0"]),
            ("NetOutput", ["SubGraph_0:0", "SubGraph_0:1"]),
        ],
    )
    # Five tensors of 512 bytes, of which four are inputs and outputs.
    expected = {
        "cl_name": "NPUCL",
        "subgraph_name": "SubGraph_0",
        "input_output_size": 2048,
        "memory_size": 512,
    }
    expected |= {"graphop_task_offset": 0, "graphop_task_size": len(parts[2]), "model_cache_offset": 0}
    expected |= {"graphop_weight_offset": 0, "graphop_weight_size": 1024, "attr_flush_output_cache": 0}
    expected |= {"attr_invalid_feature_map_cache": 0, "attr_invalid_input_cache": 0}
    same(found["ge_default"]["SubGraph_0"].attrs(10), expected)


def test_mobile_external_weights():
    _, parts = exported("--external-weights")
    same((parts[1], Path("SubGraph_0.weight").read_bytes()), (b"", models(sample("lists.om"))[0][WEIGHTS]))
    assert section(5, u32(0x5B5B5B5B, 0, 10, 0)) in parts[2]


def test_flowtable():
    tasks = Message(task_section(exported()[1][2]))
    same([tasks.get(n) for n in (12, 11, 16, 17)], [1, 2560, 0x80000000, 0x80000000 + 2560])
    same([op.text(1) for op in tasks.children(15)], ["a", "b", "Node_Output"])
    join, split = (task.child(20) for task in tasks.children(10))
    mark = 0x6B6B6B6B00000000

    # [2,3] at 0 and [4,3] at 512 are one list; the result is at 1024.
    same(join.get(15), i64(56, 2, 2, 3, 1 << 32 | 2, 4, 3, 0x80000000, 0x80000200))
    same(join.get(13), i64(mark, 1024))
    # A list of [6,3] at 1024, a constant at 512 in the weights, a list of [15] at 1536 and [1,1,3] at 2048.
    first, second = i64(32, 2, 6, 3, 0x80000400), i64(56, 1, 15, 1 << 32 | 3, 1, 1, 3, 0x80000600, 0x80000800)
    same(split.get(15), first + second)
    same(split.get(13), i64(mark, 2560 + 512, mark | 40))
    same((split.text(10), split.get(11), split.get(12)), ("k_split", 4, 24))
    same([split.child(1).get(n) for n in (1, 5, 6, 7)], [6, 1, bytes(6), 3])


main(globals())
