#!/usr/bin/env python3
"""Provokes the messages of docs/troubleshooting.md. Each that a table quotes must really be printed."""

import functools
import re
import socket
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
from container import Graph
from manual import ROOT, read_sections
from materials import WITH_CANN, WITH_NPU, run, start, write_compiled_without_values, write_onnx
from rig import (
    Cameras,
    Server,
    follow,
    free_port,
    kill,
    launch,
    make_certificate,
    start_mosquitto,
    wait_for,
    write_spot_model,
)
from tap import Skip, cleanup, run_tests

SOURCE = "gst-launch-1.0 videotestsrc num-buffers=3 pattern=white"
SPOT = "ominfer model=spot.om"
FOUND = f"{SPOT} ! omtensordec"


def printed(script, **variables):
    """gst-launch-1.0 prints an error that comes before its main loop runs, but may then wait for ever."""
    process, lines = start(script, stderr=subprocess.STDOUT, **variables), []
    reader = follow(process.stdout, lines.append)
    wait_for(lambda: not reader.is_alive() or any("doesn't want to preroll" in line for line in lines))
    reader.join(2)
    kill(process)
    return "".join(lines)


def play(elements, **variables):
    return printed(f"{SOURCE} ! {elements} ! fakesink", **variables)


def load(arguments, **variables):
    return play(f"ominfer model={arguments}", **variables)


def check(section):
    """An output with no message of the table means that the table, or the provocation, is out of date."""
    outputs = globals()["provoke_" + section.anchor.replace("-", "_")]()
    quoted = re.findall("`(.*?)`", "".join(re.findall(r"^\|(.*?)\|", section.prose, re.M)))
    patterns = {text: re.compile(".*".join(map(re.escape, re.split(" ?… ?", text)))) for text in quoted}
    unseen = [text for text, pattern in patterns.items() if not any(map(pattern.search, outputs))]
    unlisted = [output for output in outputs if not any(p.search(output) for p in patterns.values())]
    assert not unseen and not unlisted, (unseen, unlisted)


def closed_port():
    """It is ours for the length of the test, and refuses connections."""
    holder = cleanup.enter_context(socket.socket())
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


def provoke_building_a_pipeline():
    write_spot_model()
    launch("audiotestsrc num-buffers=9 ! matroskamux ! filesink location=sound.mka")
    mistakes = [
        f"jpegenc ! {SPOT}",
        f"fakesink filesrc location=spot.om ! {SPOT}",
        f"video/x-raw,format=I420,width=33,height=33 ! {SPOT} ! x264enc",
        "omtensordec",
        f"{SPOT} ! omtrack",
        f"{FOUND} ! omcount lines=door:0,0,1,1",
        f"{SPOT} classes=square",
        f"{FOUND} classes=dog",
        f"{FOUND} ! omoverlay blur=face",
        f"{FOUND} ! omtrack ! omcount lines=door:0,120,320,120",
        f"video/x-raw,format=GRAY8,width=40000,height=2 ! {SPOT}",
    ]
    outputs = [play(elements) for elements in mistakes]
    # Through decodebin, this error now and then never reaches gst-launch-1.0.
    outputs.append(printed(f"gst-launch-1.0 filesrc location=sound.mka ! matroskademux ! {SPOT} ! fakesink"))
    return outputs + without_the_plugin() + changed_geometry()


def without_the_plugin():
    # An installed gst-om would be found, so GStreamer gets no plugins at all.
    nowhere = {"GST_PLUGIN_PATH": "", "GST_PLUGIN_SYSTEM_PATH_1_0": "", "GST_REGISTRY": "registry"}
    commands = ["gst-launch-1.0 ominfer", "gst-inspect-1.0 ominfer", "om-cameras --check cameras.conf"]
    return [printed(command, **nowhere) for command in commands]


def changed_geometry():
    version = re.search(r"GStreamer 1\.(\d+)", run("gst-launch-1.0 --version"))
    if int(version[1]) >= 28:
        raise Skip("this GStreamer moves results with the picture")
    frame = "video/x-raw,format=I420,width=320,height=240,pixel-aspect-ratio=1/1"
    changes = ["videocrop left=10", "videoscale ! video/x-raw,width=100,height=300,pixel-aspect-ratio=1/1"]
    return [play(f"{frame} ! {FOUND} ! {change} ! omoverlay") for change in changes]


def provoke_models():
    write_spot_model()
    write_onnx("plain.onnx")
    write_onnx("row.onnx", shape=[1, 7])
    write_onnx("huge.onnx", shape=[1, 3, 30000, 30000])
    write_onnx("custom.onnx", "Scale", domain="com.example")
    Path("cut.onnx").write_bytes(Path("plain.onnx").read_bytes()[:40])
    Path("cut.om").write_bytes(Path("spot.om").read_bytes()[:1000])
    Path("lfs.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    Path("three.txt").write_text("cat\ndog\nfox\n")
    with zipfile.ZipFile("model.pt", "w") as archive:
        archive.writestr("data.pkl", "")
    apart = onnx.load("plain.onnx")
    apart.graph.node[0].CopyFrom(onnx.helper.make_node("Add", ["x", "w"], ["y"]))
    apart.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(32, np.float32), "w"))
    onnx.save(apart, "apart.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("weights").unlink()
    write_onnx("linked.onnx")
    Path("linked.labels").symlink_to(ROOT / "README.md")
    write_compiled_without_values("fused.om")
    graph = Graph()
    x = graph.input(np.ones((1, 3, 8, 8), np.float32))
    graph.finish(graph.op("Yolo", [x], x.value)).save(Path("head.om"))

    files = ["absent.om", "cut.onnx", "cut.om", "lfs.onnx", "model.pt", "apart.onnx", "plain.onnx"]
    files += [f"{name} std=1 device=cpu" for name in ["row.onnx", "huge.onnx", "custom.onnx", "head.om"]]
    files.append("linked.onnx std=1")
    settings = [
        "family=yolo0",
        "input-size=32x32",
        "family=yunet ! omtensordec",
        "! omtensordec labels=three.txt",
    ]
    outputs = [load(arguments) for arguments in [*files, *(f"spot.om {text}" for text in settings)]]
    outputs += [load("plain.onnx std=1 ! omtensordec"), printed("omtool bench --device cpu fused.om")]
    return outputs


def provoke_ascend_npus():
    if printed("omtool doctor").count(" absent ") != 4:
        raise Skip("some of CANN is installed here")
    write_spot_model()
    write_onnx("plain.onnx")
    convert = "omtool convert plain.onnx --std 1 -o npu.om --soc Ascend310P3"
    run(convert, **WITH_CANN)
    Path("libascendcl.so").write_text("damaged")

    def with_fault(settings, device="ascend:0"):
        return load(f"npu.om device={device}", FAKE_ACL=settings, **WITH_NPU)

    outputs = [
        load("npu.om device=ascend:0"),
        printed(f"LD_LIBRARY_PATH=$PWD:$LD_LIBRARY_PATH {SOURCE} ! {SPOT} device=ascend:0 ! fakesink"),
        printed(convert),
        printed(f"{convert} --atc=--no_such_option=1", **WITH_CANN),
        load("spot.om", **WITH_NPU),
        with_fault("devices=0"),
        with_fault("", "ascend:3"),
        with_fault("soc=Ascend310B4"),
        with_fault("fault=aclInit", "auto"),
        with_fault("fault=aclrtMalloc,code=207001"),
        load("npu.om", FAKE_ACL="fault=aclmdlExecute,code=hang", OM_ASCEND_TIMEOUT="0.5", **WITH_NPU),
    ]
    return outputs


def provoke_results():
    def publish(location, more=""):
        return play(f"{SPOT} ! ompublish location={location} {more}")

    def until_warned(location):
        source = "gst-launch-1.0 videotestsrc is-live=true ! video/x-raw,framerate=2/1"
        process = start(f"exec {source} ! ompublish location={location} ! fakesink", stderr=subprocess.STDOUT)
        warning = next(line for line in process.stdout if line.startswith(("WARNING", "ERROR")))
        process.kill()
        return warning

    write_spot_model()
    run("mkfifo pipe")
    run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 "
        "-keyout key.pem -out cert.pem 2>&1"
    )
    plain, secure, closed = free_port(), free_port(), closed_port()
    Path("mosquitto.conf").write_text(
        f"user root\nlog_dest none\nlistener {secure} 127.0.0.1\ncertfile cert.pem\nkeyfile key.pem\n"
        f"listener {plain} 127.0.0.1\n"
    )
    start_mosquitto()
    wait_for(lambda: "not authorised" in printed(f"mosquitto_pub -h 127.0.0.1 -p {plain} -t x -n"))
    outputs = [publish(place) for place in ["/dev/full", "absent/x", "pipe", f"mqtt://127.0.0.1:{closed}"]]
    outputs.append(publish(f"mqtt://127.0.0.1:{closed}/x", "queue-size=1 flush-timeout=0"))
    brokers = [("mqtt", closed), ("mqtt", plain), ("mqtts", secure)]
    outputs += [until_warned(f"{scheme}://127.0.0.1:{port}/x") for scheme, port in brokers]
    return outputs


def provoke_cameras():
    locked, server = Server("gate", login=("admin", "secret")), Server("gate")
    secure = Server("gate", certificate=make_certificate("camera.pem"))
    mute = cleanup.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    sections = {
        "off": f"uri=rtsp://127.0.0.1:{closed_port()}/gate",
        "locked": f"uri={locked.uri('gate')}",
        "untrusted": f"uri={secure.uri('gate')}",
        "lost": f"uri={server.uri('elsewhere')}",
        "mute": f"uri=rtsp://127.0.0.1:{mute}/gate\ntimeout=500",
        "udp": f"uri={server.uri('gate')}\ntransport=udp",
    }
    head = write_spot_model() + "timeout=60000\n"
    cameras = Cameras(head + "".join(f"[camera {name}]\n{keys}\n" for name, keys in sections.items()))
    outputs = [cameras.wait_for_log(rf"\[camera {name}\] down: .*")[0] for name in sections]
    outputs.append(printed(f"om-cameras --metrics={cameras.port} cameras.conf"))
    # These two take seconds of processor time, and tests/cameras/faults.py waits for them already.
    awaited = re.findall(r"wait_for_log\(.*down: (it.*)", (ROOT / "tests/cameras/faults.py").read_text())
    return outputs + awaited


tables = [part for part in read_sections(ROOT / "docs/troubleshooting.md") if "| Message |" in part.prose]
assert tables
run_tests({section.anchor: functools.partial(check, section) for section in tables})
