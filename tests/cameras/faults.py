#!/usr/bin/env python3
"""om-cameras while cameras, the broker and its own output fail."""

import itertools
import json
import os
import signal
import time
from pathlib import Path

from rig import (
    CLIP_FRAMES,
    DOOR,
    Broker,
    Cameras,
    Server,
    clip_index,
    kill,
    launch,
    wait_for,
    write_spot_model,
)
from tap import main

# However loaded the machine, every frame is analysed and no healthy camera seems silent.
PATIENT = "infer.overload=block\ntimeout=60000\n"


def is_whole(frames):
    """Each shows the picture that follows the last one's."""
    return all(frame["objects"] for frame in frames) and all(
        (clip_index(b) - clip_index(a)) % CLIP_FRAMES == 1 for a, b in itertools.pairwise(frames)
    )


def total(frame):
    return frame["counts"][0]["in"]


def test_four_bad_cameras_of_sixteen():
    healthy = [f"good{number}" for number in range(12)]
    most, frozen, killed = Server(*healthy, "resized", "corrupt", rate=10), Server("frozen"), Server("killed")
    broker = Broker()
    cameras = Cameras(
        f"{write_spot_model()}{PATIENT}{DOOR}\npublish.location={broker.uri}/site/{{stream}}\n"
        + most.sections()
        + frozen.sections("timeout=1500")
        + killed.sections()
    )
    everyone = [*most.names, "frozen", "killed"]
    broker.wait_for_more(everyone, 1)
    wait_for(lambda: total(broker.frames["killed"][-1]))

    frozen.process.send_signal(signal.SIGSTOP)
    kill(killed.process)
    most.set_mode("resized", "large")
    most.set_mode("corrupt", "corrupt")
    cameras.wait_for_log(r"\[camera frozen\] down: it went silent: no frame for 1500 ms")
    cameras.wait_for_log(r"\[camera killed\] down: cannot connect")
    broker.wait_for_more(healthy, 10)
    up = cameras.metric("om_camera_up")
    assert up["frozen"] == up["killed"] == 0 and all(up[name] for name in healthy)
    crossed = cameras.metric("om_line_in_total")["killed"]
    assert crossed > 0

    frozen.process.send_signal(signal.SIGCONT)
    killed.start()
    most.set_mode("corrupt", "healthy")
    broker.wait_for_more(everyone, 10)
    wait_for(lambda: total(broker.frames["killed"][-1]) > crossed)
    failures, received = (
        cameras.metric("om_camera_failures_total"),
        cameras.metric("om_frames_received_total"),
    )
    cameras.stop()
    wait_for(lambda: all(len(broker.frames[name]) >= received[name] for name in everyone))

    for name in [*healthy, "resized"]:
        assert is_whole(broker.frames[name]) and failures[name] == 0, name
    assert not is_whole(broker.frames["corrupt"])
    assert {frame["width"] for frame in broker.frames["resized"]} == {320, 640}
    assert broker.topics == {f"site/{name}" for name in everyone}
    for name in everyone:
        frames = broker.frames[name]
        assert [frame["frame"] for frame in frames] == list(range(len(frames)))
        assert all(total(a) <= total(b) and a["pts"] <= b["pts"] for a, b in itertools.pairwise(frames))
    print(f"# {sum(len(broker.frames[name]) for name in healthy)} frames of healthy cameras, none lost")


def test_broker_restart_during_a_reconnection():
    server, broker = Server("gate", rate=30), Broker()
    cameras = Cameras(
        f"{write_spot_model()}{PATIENT}publish.location={broker.uri}/events\npublish.frames=events\n"
        + server.sections(DOOR)
    )
    broker.wait_for_more(["gate"], 1)
    broker.stop()
    wait_for(lambda: cameras.metric("om_mqtt_queued")["gate"] >= 2)
    kill(server.process)
    cameras.wait_for_log("down: cannot connect")
    crossed = int(cameras.metric("om_line_in_total")["gate"])
    assert cameras.metric("om_mqtt_connected") == {"gate": 0}
    broker.start()
    wait_for(lambda: {total(frame) for frame in broker.frames["gate"]} == set(range(1, crossed + 1)))
    assert cameras.metric("om_mqtt_dropped_total") == {"gate": 0}
    cameras.stop()


def test_retries_slow_down():
    server = Server("gate")
    start = time.monotonic()
    cameras = Cameras(f"{write_spot_model()}[camera gate]\nuri={server.uri('elsewhere')}\n")
    wait_for(lambda: cameras.metric("om_camera_failures_total")["gate"] >= 4)
    assert time.monotonic() - start > 0.75 * (0.5 + 1 + 2)
    cameras.stop()
    assert "".join(cameras.log).count("down: there is no such stream") == 1


def test_backlog_is_bounded():
    """No processor decodes 4K at 10,000 frames a second."""
    size = "width=3840,height=2160,framerate=10000/1"
    picture = launch(f"videotestsrc num-buffers=1 pattern=white ! video/x-raw,{size} ! jpegenc ! fdsink")
    Path("one.jpg").write_bytes(picture)
    launch(
        f"multifilesrc location=one.jpg num-buffers=200 caps=image/jpeg,{size} "
        "! jpegparse ! avimux ! filesink location=fast.avi"
    )
    cameras = Cameras(f"{write_spot_model()}[camera fast]\nuri=file://{os.getcwd()}/fast.avi\ntimeout=500\n")
    cameras.wait_for_log("down: its frames are over 500 ms late")
    cameras.stop()


def test_totals_survive_a_failed_step():
    def open_reader():
        return open(os.open("pipe", os.O_RDWR))

    server = Server("gate", rate=30)
    os.mkfifo("pipe")
    with open_reader() as reader:
        cameras = Cameras(f"{write_spot_model()}{PATIENT}publish.location=pipe\n" + server.sections(DOOR))
        while total(json.loads(reader.readline())) < 2:
            pass
    cameras.wait_for_log("down: publish: .*closed the pipe")
    cameras.wait_for_log("down: publish: .*start the reader")
    with open_reader() as reader:
        before = total(json.loads(reader.readline()))
        assert before >= 2
        while total(json.loads(reader.readline())) == before:
            pass
        cameras.stop()


def test_failed_step_restarts_no_other_camera():
    full, free = Server("full"), Server("free")
    cameras = Cameras(
        f"{write_spot_model()}{PATIENT}"
        + full.sections("publish.location=/dev/full")
        + free.sections("publish.location=-")
    )
    assert "No space left on device" in cameras.wait_for_log(r"\[camera full\] down: (.*)")[1]
    wait_for(lambda: cameras.metric("om_camera_failures_total")["full"] >= 2)
    cameras.wait_for_more(["free"], 5)
    assert cameras.metric("om_camera_failures_total")["free"] == 0
    cameras.stop()
    frames = cameras.frames["free"]
    assert is_whole(frames) and [frame["frame"] for frame in frames] == list(range(len(frames)))


def test_blocked_output_holds_up_no_other_camera():
    fast, slow = Server("blocked", rate=200), Server("free")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDWR)
    cameras = Cameras(
        f"{write_spot_model()}{PATIENT}"
        + fast.sections("publish.location=pipe", "publish.tensors=true")
        + slow.sections("publish.location=-")
    )
    wait_for(lambda: cameras.metric("om_frames_dropped_total")["blocked"] > 0)
    cameras.wait_for_more(["free"], 10)
    os.close(reader)
    cameras.stop()
    assert is_whole(cameras.frames["free"])


main(globals())
