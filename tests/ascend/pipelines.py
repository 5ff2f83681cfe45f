#!/usr/bin/env python3
"""Launch lines and omtool on the machine under test, run as docs/ascend.md tells a user to.

usage: pipelines.py STAND_IN_FOLDER
"""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tap import need, run_tests

STAND_IN = sys.argv[1]
HARDWARE = os.environ.get("OM_TEST_DEVICE")
DATA = Path(os.environ.get("OM_TEST_DATA", "/nonexistent"))
ONNX = DATA / "onnx/yunet_dynamic.onnx"
STILLS = ["faces", "astronaut"]
FRAMES = 5
MACHINES = [
    "release=8.5,mode=host,soc=Ascend310P3",
    "release=2021,mode=host,soc=Ascend310",
    "release=8.5,mode=device,soc=Ascend310B4",
    "release=2021,mode=device,soc=OPTG",
]
GEARS = ["--input_shape=input:-1,3,256,320", "--dynamic_batch_size=1,2,4"]
scratch = tempfile.TemporaryDirectory(prefix="om-ascend-")
SCRATCH = Path(scratch.name)


def environment(machine="", **more):
    env = dict(os.environ, XDG_CACHE_HOME=str(SCRATCH / "cache"), LC_ALL="C")
    if not HARDWARE:
        env["FAKE_ACL"] = machine + ",report=1"
        for name in "PATH", "LD_LIBRARY_PATH":
            env[name] = os.pathsep.join(filter(None, [STAND_IN, env.get(name)]))
    return env | more


def run(argv, env, status=0):
    done = subprocess.run(list(map(str, argv)), env=env, cwd=SCRATCH, capture_output=True, text=True)
    assert (done.returncode == 0) == (status == 0) and done.returncode >= 0, done.stdout + done.stderr
    return done


def need_data():
    need(ONNX.exists(), "the folder of shared models")


def chip(machine):
    return re.search(r"device 0 +ok +(\w+)", run(["omtool", "doctor"], environment(machine)).stdout)[1]


def compile_by_hand(machine, arguments):
    need_data()
    argv = ["atc", f"--model={ONNX}", "--output=model", "--framework=5", f"--soc_version={chip(machine)}"]
    run(argv + arguments, environment(machine))
    return SCRATCH / "model.om"


def launch_line(model, properties, frames=FRAMES):
    argv = ["gst-launch-1.0", "-q"]
    for still in STILLS:
        argv += ["filesrc", f"location={DATA}/media/{still}.png"]
        argv += f"! pngdec ! imagefreeze num-buffers={frames} ! ominfer stream-name={still}".split()
        argv += [f"model={model}", *properties.split()]
        argv += "! omtensordec threshold=0.5 ! ompublish location=- ! fakesink".split()
    return argv


def overlap(a, b):
    width = max(0, min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0]))
    height = max(0, min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1]))
    return width * height / (a[2] * a[3] + b[2] * b[3] - width * height)


def check_lines(output, exact):
    """Returns each still's frame numbers. The loose bounds are what noise of one grey level may do."""
    least_overlap, score_error = (0.97, 0.005) if exact and not HARDWARE else (0.8, 0.07)
    frames = {still: [] for still in STILLS}
    for line in map(json.loads, output.splitlines()):
        frames[line["stream"]].append(line["frame"])
        golden = json.loads((DATA / f"golden/yunet_dynamic/{line['stream']}.json").read_text())["objects"]
        assert len(line["objects"]) == len(golden), line
        for expected in golden:
            found = max(line["objects"], key=lambda o, box=expected["box"]: overlap(o["box"], box))
            assert overlap(found["box"], expected["box"]) >= least_overlap, (found, expected)
            assert abs(found["score"] - expected["score"]) <= score_error, (found, expected)
    return frames


def detect(machine, model, properties, exact):
    done = run(launch_line(model, properties + " instances=1"), environment(machine))
    assert check_lines(done.stdout, exact) == {still: list(range(FRAMES)) for still in STILLS}
    if not HARDWARE:
        assert re.search(r"device 0 ran [1-9]", done.stderr) and " 0 objects were never" in done.stderr
    return done


def gears(machine):
    detect(machine, compile_by_hand(machine, GEARS), f"device={HARDWARE or 'auto'}", exact=True)


def fixed_batch(machine):
    model = compile_by_hand(machine, ["--input_shape=input:3,3,256,320"])
    detect(machine, model, f"device={HARDWARE or 'ascend:0'}", exact=True)


def aipp_from_onnx(machine):
    need_data()
    detect(machine, ONNX, f"device={HARDWARE or 'ascend:0'} input-size=320x256", exact=False)


def two_devices(machine):
    machine += ",devices=2"
    done = detect(machine, compile_by_hand(machine, GEARS), "device=ascend:0,1", exact=True)
    assert re.search("device 1 ran [1-9]", done.stderr), done.stderr


def converted():
    need_data()
    machine = MACHINES[0]
    argv = [
        "omtool",
        "convert",
        ONNX,
        "-o",
        "converted.om",
        "--soc",
        chip(machine),
        "--input-size",
        "320x256",
    ]
    run(argv, environment(machine))
    detect(machine, SCRATCH / "converted.om", f"device={HARDWARE or 'auto'}", exact=False)


def dynamic_aipp():
    machine = MACHINES[0]
    (SCRATCH / "aipp.cfg").write_text("aipp_op { aipp_mode: dynamic max_src_image_size: 491520 }")
    model = compile_by_hand(machine, [*GEARS, "--insert_op_conf=aipp.cfg"])
    detect(machine, model, "input-size=320x256", exact=False)


def device_fault(fault, says):
    """Whatever was published before the error is right."""
    model = compile_by_hand("", GEARS)
    env = environment(f"fault=aclmdlExecute,after=25,{fault}", OM_ASCEND_TIMEOUT="2")
    done = run(launch_line(model, "device=ascend:0 instances=1", frames=1000), env, status=1)
    assert "ERROR: from element" in done.stderr and says in done.stderr, done.stderr
    assert sum(map(len, check_lines(done.stdout, exact=True).values())) > 0


def lost_device():
    """Each element warns once, and every frame is still analysed."""
    model = compile_by_hand("", GEARS)
    env = environment("devices=2,fault=aclmdlExecute,code=507015,on=1")
    argv = launch_line(model, "device=ascend:0,1 instances=1")
    argv.remove("-q")
    done = run([word.replace("location=-", "location=lost.jsonl") for word in argv], env)
    warnings = re.findall(
        r"WARNING: from element .*:(\w+): .*without device ascend:1", done.stdout + done.stderr
    )
    assert sorted(warnings) == ["ominfer0", "ominfer1"], done.stdout + done.stderr
    frames = check_lines((SCRATCH / "lost.jsonl").read_text(), exact=True)
    assert frames == {still: list(range(FRAMES)) for still in STILLS}


def stop_while_compiling():
    need_data()
    log, hold = SCRATCH / "atc.log", SCRATCH / "hold"
    hold.touch()
    env = environment(FAKE_ATC_LOG=str(log), FAKE_ATC_HOLD=str(hold), XDG_CACHE_HOME=str(SCRATCH / "empty"))
    argv = launch_line(ONNX, "input-size=320x256")
    with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as launch:
        try:
            while launch.poll() is None and not (log.exists() and log.read_text()):
                time.sleep(0.01)
            launch.send_signal(signal.SIGINT)
            launch.wait(60)
            assert not Path("/proc", log.read_text().split()[0]).exists()
            assert not list((SCRATCH / "empty/gst-om/compiled").glob("*.work-*"))
        finally:
            hold.unlink()


def doctor():
    report = run(["omtool", "doctor"], environment("devices=2")).stdout
    for subject in "library", "driver", "permissions", "device 0", "compiler":
        assert re.search(f"^{subject} +ok ", report, re.MULTILINE), report


def doctor_finds_faults():
    done = run(["omtool", "doctor"], environment("devices=2,fault=aclrtMemcpy,code=507013,on=1"), status=1)
    assert re.search("device 0 +ok .*\ndevice 1 +FAILED .*ACL_ERROR_RT_SYS_DMA", done.stdout), done.stdout
    done = run(["omtool", "doctor"], environment("fault=aclInit,code=507008"), status=1)
    assert "driver's group" in done.stderr, done.stderr
    done = run(["omtool", "doctor"], environment(PATH=path_with_compiler("unready", "exit 1")), status=1)
    assert re.search("compiler +FAILED .*does not start", done.stdout), done.stdout


def installation(folder, contents):
    (SCRATCH / folder).mkdir(parents=True)
    (SCRATCH / folder / "libascendcl.so").write_bytes(contents)
    return str(SCRATCH / folder)


def finds_library():
    library = Path(STAND_IN, "libascendcl.so").read_bytes()
    stub, real = installation("cann/devlib", library), installation("cann/lib64", library)
    env = dict(os.environ, LD_LIBRARY_PATH=stub)
    assert "is a stub for linking" in run(["omtool", "doctor"], env, status=1).stderr
    assert real in run(["omtool", "doctor"], env | {"ASCEND_HOME_PATH": str(SCRATCH / "cann")}).stdout


def broken_library():
    need_data()
    env = dict(os.environ, LD_LIBRARY_PATH=installation("broken", b"not a library"))
    done = run(launch_line(ONNX, "input-size=320x256"), env, status=1)
    assert "AscendCL cannot be loaded" in done.stderr and "device=cpu" in done.stderr, done.stderr


def compilations(body, **more):
    """Streams pictures through a network, and says of each run of the compiler whether it was for gears."""
    import onnx.parser  # not needed on a board

    text = f'<ir_version: 8, opset_import: ["": 17]> g (float[N,3,4,4] x) => (float[N,3,4,4] y) {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), SCRATCH / "rows.onnx")
    log = SCRATCH / "rows.log"
    log.write_text("")
    argv = "omtool bench rows.onnx --device ascend:0 --batch 1 --seconds 0.01".split()
    run(argv, environment("devices=1", FAKE_ATC_LOG=str(log), **more))
    return ["--dynamic_batch_size" in line for line in log.read_text().splitlines()]


def gears_only_where_rows_are_apart():
    def ints(name, *values):
        return f"{name} = Constant<value_ints={list(values)}>() "

    apart = [
        "y = Softmax<axis=1>(x)",
        "m = ReduceMax<axes=[-1]>(x) y = Sub(x, m)",
        "s = Shape(x) t = Transpose<perm=[0,2,3,1]>(x) y = Reshape(t, s)",
        "s = Shape(x) c = ConstantOfShape(s) y = Max(x, c)",
        ints("r", 1, 3, 1, 1) + "m = ReduceMax<axes=[1]>(x) y = Tile(m, r)",
    ]
    mixed = [
        "y = Softmax<axis=0>(x)",
        ints("r", 2, 1, 1, 1) + "y = Tile(x, r)",
        "y = Softmax<axis=-4>(x)",
        "m = ReduceMax<axes=[-4]>(x) y = Sub(x, m)",
        "m = ReduceMean(x) y = Sub(x, m)",
        "a = Constant<value_int=0>() y = CumSum(x, a)",
        "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)",
        ints("a", -1) + ints("b", -99) + ints("c", 0) + "y = Slice(x, a, b, c, a)",
        "n = Shape<end=1>(x) f = Cast<to=1>(n) y = Div(x, f)",
        ints("s", 1, 3, 4, 4) + "y = Reshape(x, s)",
    ]
    for body in apart + mixed:
        assert compilations(body) == [body in apart], body


def batch_that_is_built_in_is_refused():
    import onnx.parser

    argv = "omtool convert batch.onnx -o batch.om --soc Ascend310 --batch".split()
    for batch in "1", "N":
        for rows, sizes, accepted in (1, "1,4", False), (1, "4", False), (1, "1", True), (0, "1,4", True):
            header = (
                f'<ir_version: 8, opset_import: ["": 17]> g (float[{batch},3,4,4] x) => (float[{batch},48] y)'
            )
            body = f"s = Constant<value_ints=[{rows}, -1]>() y = Reshape(x, s)"
            onnx.save(onnx.parser.parse_model(f"{header} {{ {body} }}"), SCRATCH / "batch.onnx")
            done = run([*argv, sizes], environment(), status=0 if accepted else 1)
            assert accepted or "a batch of 1 is built into the network" in done.stderr, done.stderr


def path_with_compiler(folder, commands):
    script = SCRATCH / folder / "atc"
    script.parent.mkdir()
    script.write_text(f"#!/bin/sh\n{commands}\n")
    script.chmod(0o755)
    return os.pathsep.join([str(script.parent), os.environ["PATH"]])


def compiler_ends_with_its_caller():
    """The vendor's atc is a script too, and its children do the work."""
    need_data()
    os.mkfifo(SCRATCH / "alive")
    env = environment(PATH=path_with_compiler("busy", f'sleep 60 >"{SCRATCH}/alive"; true'))
    argv = ["omtool", "convert", ONNX, "-o", SCRATCH / "never.om", "--soc", "Ascend310"]
    with subprocess.Popen(argv, env=env) as caller, open(SCRATCH / "alive") as alive:
        caller.kill()
        assert select.select([alive], [], [], 30)[0], "the compiler's child lives on"


def refused_gears_are_asked_for_once():
    path = path_with_compiler(
        "choosy",
        'case "$*" in *--dynamic_batch_size*) echo "$*" >>"$FAKE_ATC_LOG"; eval "$END";; esac\n'
        f'exec "{STAND_IN}/atc" "$@"',
    )
    assert compilations("y = Relu(x)", PATH=path, END="kill -9 $$") == [True, False]
    assert compilations("y = Relu(x)", PATH=path, END="exit 255") == [True]
    assert compilations("y = Relu(x)", PATH=path, END="exit 255") == []


def weights_replaced_while_compiling():
    import onnx  # not needed on a board

    text = '<ir_version: 8, opset_import: ["": 17]> g (float[1,4] x) => (float[1,4] y) { y = Add(x, w) }'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.helper.make_tensor("w", 1, [4], bytes(16), raw=True))
    onnx.save(model, SCRATCH / "split.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    path = path_with_compiler("late", f'printf %16s >"{SCRATCH}/w.bin"; exec "{STAND_IN}/atc" "$@"')
    env = environment(PATH=path, XDG_CACHE_HOME=str(SCRATCH / "late"))
    argv = "omtool convert split.onnx -o split.om --soc Ascend310".split()
    assert "has changed since it was loaded" in run(argv, env, status=1).stderr
    assert not list((SCRATCH / "late").rglob("*.om"))
    run(argv, env)


def list_tests():
    yield "doctor", doctor
    yield "converted", converted
    for machine in ["hardware"] if HARDWARE else MACHINES:
        for test in [gears, fixed_batch, aipp_from_onnx] + ([] if HARDWARE else [two_devices]):
            yield f"{test.__name__} on {machine}", partial(test, machine)
    if not HARDWARE:
        yield "dynamic AIPP", dynamic_aipp
        yield "faulted device", partial(device_fault, "code=507015", "ACL_ERROR_RT_AICORE_EXCEPTION")
        yield "hung device", partial(device_fault, "code=hang", "has not answered for 2000 ms")
        yield "lost device", lost_device
        yield "weights replaced while compiling", weights_replaced_while_compiling
        yield "gears only where rows are apart", gears_only_where_rows_are_apart
        yield "a batch that is built in is refused", batch_that_is_built_in_is_refused
        yield "refused gears are asked for once", refused_gears_are_asked_for_once
        yield "the compiler ends with its caller", compiler_ends_with_its_caller
        for test in stop_while_compiling, doctor_finds_faults, finds_library, broken_library:
            yield test.__name__, test


with scratch:
    run_tests(dict(list_tests()))
