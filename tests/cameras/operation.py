#!/usr/bin/env python3
"""om-cameras as it is run from day to day: reloads, shards, logins, metrics and the table."""

import fcntl
import json
import os
import pty
import re
import socket
import struct
import subprocess
import termios
from pathlib import Path
from unittest import mock
from urllib.parse import quote

from rig import (
    DOOR,
    Cameras,
    Server,
    clip_index,
    follow,
    kill,
    launch,
    make_certificate,
    spawn,
    wait_for,
    write_spot_model,
)
from tap import cleanup, main

PASSWORD = "s3/cr@t #%"


def section(server, name, *keys, path=None):
    return "\n".join([f"[camera {name}]", f"uri={server.uri(path or name)}", *keys, ""])


def test_reload():
    server = Server("stays", "goes", "comes", "moves", "changes", "other")
    head = write_spot_model() + "publish.location=-\ntimeout=60000\n" + section(server, "stays")
    cameras = Cameras(head + "".join(section(server, name) for name in ["goes", "moves", "changes"]))
    cameras.wait_for_more(["stays", "goes", "moves", "changes"], 3)

    Path("broken.om").write_text("no model")
    cameras.reload(
        head + section(server, "comes") + section(server, "other", "infer.model=broken.om"),
        saying=r"keeping the old settings: cameras.conf: \[camera other\] infer: .*broken.om",
    )
    assert "\nom_settings_stale 1\n" in cameras.request()[1]
    cameras.wait_for_more(["goes"], 3)

    cameras.reload(
        head
        + section(server, "comes")
        + section(server, "moves", path="other")
        + section(server, "changes", DOOR)
    )
    assert "\nom_settings_stale 0\n" in cameras.request()[1]
    assert set(cameras.metric("om_camera_up")) == {"stays", "comes", "moves", "changes"}
    cameras.wait_for_log(r"(?s)camera moves\] up.*camera moves\] up")
    cameras.wait_for_more(["stays", "comes", "moves", "changes"], 3)
    cameras.stop()
    assert "".join(cameras.log).count("[camera stays]") == 1
    for name in ["stays", "moves"]:
        assert [frame["frame"] for frame in cameras.frames[name]] == list(range(len(cameras.frames[name])))
    assert "counts" not in cameras.frames["changes"][0] and "counts" in cameras.frames["changes"][-1]


def test_cameras_come_and_go_without_leaks():
    def cycle(numbers):
        for number in numbers:
            cameras.reload(head + section(server, number, path="gate"))
            cameras.wait_for_more([number], 1)
        return [len(os.listdir(f"/proc/{cameras.process.pid}/{kind}")) for kind in ["fd", "task"]]

    server = Server("gate", rate=60)
    head = write_spot_model() + "publish.location=-\nlatency=0\ntimeout=60000\n"
    cameras = Cameras(head + server.sections())
    before, after = cycle("ab"), cycle("cdefghijklmn")
    # GLib keeps a few idle threads.
    assert after[0] <= before[0] + 2 and after[1] <= before[1] + 6, (before, after)
    cameras.stop()


def test_scrapes_leave_no_socket_open():
    def count():
        return len(os.listdir(f"/proc/{cameras.process.pid}/fd"))

    cameras = Cameras(f"{write_spot_model()}[camera gate]\nuri=file:///absent\n")
    before = count()
    for _ in range(20):
        assert (cameras.request()[0], cameras.request(path="/")[0]) == (200, 404)
        for words in b"", b"GET /metr", b"nonsense\r\n\r\n", b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n":
            with socket.create_connection(("127.0.0.1", cameras.port)) as client:
                client.sendall(words)
    assert cameras.request()[0] == 200
    wait_for(lambda: count() <= before + 2)
    cameras.stop()


def test_two_shards_cover_each_camera_once():
    server = Server(*(f"camera{number}" for number in range(8)))
    text = write_spot_model() + "publish.location=-\n" + server.sections()
    shards = [Cameras(text, f"--shard={index}/2", path=f"{index}.conf") for index in range(2)]
    for shard in shards:
        shard.wait_for_more(shard.metric("om_camera_up"), 2)
        shard.stop()
    assert all(shard.frames for shard in shards)
    assert sorted([*shards[0].frames, *shards[1].frames]) == list(server.names)


def test_logins_work_and_stay_secret():
    server = Server("gate", login=("admin7", PASSWORD))
    Path("password").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    host = f"127.0.0.1:{server.port}"
    cameras = Cameras(
        f"{write_spot_model()}publish.location=-\nusername=admin7\npassword-file=password\n"
        f"[camera inline]\nuri=rtsp://admin7:{quote(PASSWORD, safe='')}@{host}/gate\nusername=\n"
        f"[camera filed]\nuri=rtsp://{host}/gate\n"
        f"[camera wrong]\nuri=rtsp://admin7:s3wrong@{host}/gate\n"
        f"[camera token]\nuri=http://admin7:s3wrong@{host}/s3path?key=s3token\ntimeout=1000\n"
    )
    cameras.wait_for_more(["inline", "filed"], 2)
    cameras.wait_for_log(r"\[camera wrong\] down: the login was refused")
    cameras.wait_for_log(r"\[camera token\] down")
    page = cameras.request()[1]
    cameras.stop()
    assert not re.search("s3|admin7", "".join(cameras.log) + page + json.dumps(cameras.frames))


def test_udp_carries_video_and_reconnects():
    server = Server("gate", udp=True)
    head = write_spot_model() + "publish.location=-\ninfer.overload=block\ntransport=UDP\ntimeout=3000\n"
    cameras = Cameras(head + server.sections())
    cameras.wait_for_more(["gate"], 10)
    kill(server.process)
    cameras.wait_for_log("down: cannot connect")
    server.start()
    cameras.wait_for_more(["gate"], 10)
    cameras.stop()
    assert len({clip_index(frame) for frame in cameras.frames["gate"] if frame["objects"]}) >= 5


def test_transport_that_the_camera_lacks():
    tcp, udp = Server("tcp"), Server("udp", udp=True)
    cameras = Cameras(write_spot_model() + tcp.sections("transport=udp") + udp.sections())
    for name, advice in ("tcp", "UDP; try transport=tcp"), ("udp", "TCP; try transport=udp"):
        assert cameras.wait_for_log(rf"\[camera {name}\] down: (.*)")[1] == f"no video comes over {advice}"
    cameras.stop()


def test_tls():
    server = Server("gate", certificate=make_certificate("camera.pem"))
    misnamed = Server("gate", certificate=make_certificate("other.pem", "127.0.0.2"))
    refused = {
        "unknown": (server, ""),
        "wrong-authority": (server, "ca-file=other.pem"),
        "wrong-host": (misnamed, "ca-file=other.pem"),
    }
    cameras = Cameras(
        f"{write_spot_model()}publish.location=-\ninfer.overload=block\ntimeout=60000\n"
        + server.sections("ca-file=camera.pem")
        + "".join(section(host, name, key, path="gate") for name, (host, key) in refused.items())
    )
    for name in refused:
        reason = cameras.wait_for_log(rf"\[camera {name}\] down: (.*)")[1]
        assert reason.startswith("its certificate is not trusted"), reason
    cameras.wait_for_more(["gate"], 10)
    cameras.stop()
    assert set(cameras.frames) == {"gate"} and cameras.frames["gate"][-1]["objects"]


def test_missing_decoder_is_not_blamed_on_the_transport():
    server = Server("gate")
    cleanup.enter_context(mock.patch.dict(os.environ, GST_PLUGIN_FEATURE_RANK="rtph264depay:NONE"))
    cameras = Cameras(write_spot_model() + server.sections())
    assert cameras.wait_for_log("down: (.*)")[1].startswith("it sends no video that can be decoded here")
    cameras.stop()


def test_file_with_sound_repeats():
    launch(
        "videotestsrc num-buffers=5 pattern=white ! video/x-raw,format=I420,framerate=25/1 ! jpegenc "
        "! matroskamux name=mux ! filesink location=clip.mkv audiotestsrc num-buffers=8 ! vorbisenc ! mux."
    )
    uri = Path("clip.mkv").resolve().as_uri()
    cameras = Cameras(f"{write_spot_model()}publish.location=-\n[camera clip]\nuri={uri}\n")
    wait_for(lambda: cameras.metric("om_camera_failures_total")["clip"] >= 2)
    cameras.stop()
    assert len(cameras.frames["clip"]) >= 10 and "down: the stream ended" in "".join(cameras.log)


def test_names_stay_text():
    server, name = Server("gate"), 'Tür "1" \\ ! fakesink name=x %s'
    cameras = Cameras(write_spot_model() + section(server, name, "publish.location=a ! b.jsonl", path="gate"))
    cameras.wait_for_log(r"\] up")
    assert 'om_camera_up{camera="Tür \\"1\\" \\\\ ! fakesink name=x %s"} 1\n' in cameras.request()[1]
    cameras.stop()
    assert json.loads(Path("a ! b.jsonl").read_text().splitlines()[0])["stream"] == name


def test_metrics_agree_with_results():
    server = Server("gate", rate=30)
    zone = "count.zones=right:0.5,0.1,0.9,0.1,0.9,0.9,0.5,0.9"
    second = ["infer2.model=spot.om", "infer2.family=raw"]
    keys = [DOOR, zone, "infer.interval=1", "publish.location=-", *second]
    cameras = Cameras(write_spot_model() + server.sections(*keys))
    wait_for(lambda: cameras.metric("om_zone_entries_total")["gate"])
    server.process.kill()
    cameras.wait_for_log("down: cannot connect")
    frames = cameras.frames["gate"]
    wait_for(lambda: cameras.metric("om_latency_seconds_count")["gate"] == len(frames))
    door, right = frames[-1]["counts"]
    for name, value in {
        "om_frames_received_total": len(frames),
        "om_frames_analysed_total": sum(frame["analysed"] for frame in frames),
        "om_objects": 1,
        "om_line_in_total": door["in"],
        "om_line_out_total": door["out"],
        "om_zone_entries_total": right["in"],
        "om_zone_occupancy": right["occupancy"],
    }.items():
        assert cameras.metric(name)["gate"] == value, name
    page = cameras.request()[1]
    assert (
        '_in_total{camera="gate",name="door",class="0",label="square"}' in page
        and "om_mqtt_queued{" not in page
    )
    buckets = [int(count) for count in re.findall(r"^om_latency_seconds_bucket.* (\d+)$", page, re.M)]
    assert buckets == sorted(buckets) and buckets[-1] == len(frames) and buckets[-2] > 0
    assert (cameras.request("POST")[0], cameras.request(path="/")[0]) == (405, 404)

    taken = subprocess.run(["om-cameras", f"--metrics={cameras.port}", cameras.path], capture_output=True)
    assert taken.returncode == 1 and b"give --metrics another port" in taken.stderr
    cameras.stop()


def test_table_on_a_terminal():
    server = Server("gate", "yard", "shop")
    lost = f"[camera lost\x9b]\nuri=rtsp://admin7:s3cret@127.0.0.1:{server.port}/nothing\n"
    Path("cameras.conf").write_text(write_spot_model() + server.sections(DOOR) + lost)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 5, 120, 0, 0))
    process = spawn(
        ["om-cameras", "--metrics=off", "cameras.conf"], stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    lines = []
    follow(open(ours), lines.append)
    table = (
        r"CAMERA +STATE +FPS.*\nlost\? +down .* there is no such stream.*\n"
        r"gate +up +[1-9]\d* .* door [1-9]\d* in 0 out\nand 2 more\n"
    )
    wait_for(lambda: re.search(table, "".join(lines)))
    process.terminate()
    assert process.wait() == 0
    assert not re.search("s3cret|admin7", "".join(lines))


main(globals())
