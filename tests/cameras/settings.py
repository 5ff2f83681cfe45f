#!/usr/bin/env python3
"""The key file and the options of om-cameras. No camera is connected to."""

import hashlib
import shutil
import subprocess
from pathlib import Path

from rig import ROOT, write_spot_model
from tap import main

URI = "uri=rtsp://127.0.0.1/stream\n"
GATE = f"[camera gate]\n{URI}"
MISTAKES = {
    "": "there is no camera",
    "[camera gate]\n": "[camera gate] uri: is missing",
    "[cameras]\n": "[cameras]: no such section",
    f"[camera]\n{URI}": "[camera]: no such section",
    f"{URI}{GATE}": "[defaults] uri: belongs in",
    f"[om-cameras]\nversion=2\n{GATE}": "[om-cameras] version: this release reads only version 1",
    f"{GATE}[Camera  gate]\n{URI}": "line 5: [Camera  gate] comes twice",
    f"{GATE}URI=x\n": "line 5: [camera gate] uri: comes twice",
    f"{GATE}rtsp://me:s3cret@127.0.0.1/\n": "line 5: this is not a [section]",
    f"{GATE}rtsp://me:s3cret@127.0.0.1/?a=b\n": "line 5: this is not a [section]",
    "[camera rtsp://me:s3cret@127.0.0.1/]\n": "line 3: a camera's name is public",
    "[camera gate]\nuri=me:s3cret@127.0.0.1/\n": "[camera gate] uri: must be of the form",
    "[camera gate]\nuri=rtsp://me:s3@cret@127.0.0.1/\n": "[camera gate] uri: must be of the form",
    "[camera gate]\nuri=rtsp://me:12/s3cret@127.0.0.1/\n": "[camera gate] uri: must be of the form",
    "[camera gate]\nuri=rstp://me:s3cret@127.0.0.1/\n": "[camera gate] uri: no GStreamer plugin here",
    f"{GATE}password=s3cret\n": "[camera gate] password: no such key",
    f"{GATE}ca-file=absent\n": "[camera gate] ca-file: ",
    f"{GATE}ca-file=spot.labels\n": "[camera gate] ca-file: ",
    f"{GATE}password-file=absent\n": "[camera gate] password-file: cannot read",
    f"{GATE}timeout=10\n": "[camera gate] timeout: must be a number of milliseconds",
    f"{GATE}transport=sctp\n": "[camera gate] transport: must be tcp or udp",
    f"infer.modle=x\n{GATE}": "[defaults] infer.modle: no such key; infer has",
    f"{GATE}infer.model=\n": "[camera gate] infer.model: is missing",
    f"{GATE}infer.model=absent.om\n": "[camera gate] infer.model: cannot read",
    f"{GATE}infer.family=yolo0\n": "[camera gate] infer: ",
    f"{GATE}infer.overload=drop\n": "[camera gate] infer.overload: must be one of auto, block, skip",
    f"{GATE}track.max-age=-1\n": "[camera gate] track.max-age: must be a whole number",
    f"{GATE}decode.threshold=0,5\n": "[camera gate] decode.threshold: must be a number from 0 to 1",
    f"{GATE}decode.threshold=50\n": "[camera gate] decode.threshold: must be a number from 0 to 1",
    f"{GATE}decode.threshold=NaN\n": "[camera gate] decode.threshold: must be a number from 0 to 1",
    f"{GATE}count.lines=door:0.1,0.5\n": "[camera gate] count.lines: ",
    f"{GATE}publish.location=me:s3cret@127.0.0.1/x\n": "[camera gate] publish.location: must be a file",
    f"{GATE}publish.location=mqtt://me:s3cret@127.0.0.1\n": "[camera gate] publish: location names no topic",
    f"{GATE}publish.location=absent/x\n": "[camera gate] publish: cannot write results",
}


def run(*arguments):
    return subprocess.run(["om-cameras", *arguments], capture_output=True, text=True, check=False)


def check(*options, path="cameras.conf"):
    result = run("--check", *options, path)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def write_list(names):
    Path("cameras.conf").write_text(write_spot_model() + "".join(f"[camera {name}]\n{URI}" for name in names))


def test_mistakes_are_named():
    head = write_spot_model()
    for text, saying in MISTAKES.items():
        Path("cameras.conf").write_text(head + text)
        result = run("--check", "cameras.conf")
        assert result.returncode == 1 and result.stderr.count("\n") == 1, (text, result.stderr)
        assert f"cameras.conf: {saying}" in result.stderr and "s3" not in result.stderr, (text, result.stderr)


def test_file_as_people_save_it():
    write_spot_model()
    Path("etc").mkdir()
    text = "\ufeff# Site\n\n[Defaults]\n Infer.Model = ../spot.om \ninfer.overload=Block\n"
    text += f"[CAMERA Gate 1] \n{URI}publish.location=out.jsonl"
    Path("etc/site.conf").write_bytes(text.replace("\n", "\r\n").encode())
    Path("etc/out.jsonl").write_text("kept\n")
    assert check(path="etc/site.conf") == ["Gate 1"]
    assert Path("etc/out.jsonl").read_text() == "kept\n"


def test_example_file():
    write_spot_model()
    for suffix in ["om", "modelinfo", "labels"]:
        shutil.copy(f"spot.{suffix}", f"yolox_nano.{suffix}")
    text = (ROOT / "pipelines/cameras/cameras.conf").read_text()
    Path("cameras.conf").write_text(text.replace("mqtt://127.0.0.1:1883/cameras/", ""))
    assert check() == ["gate", "shop"]


def test_shards_are_stable():
    names = [f"camera {number}" for number in range(30)]
    write_list(names)
    two, three = ([set(check(f"--shard={index}/{count}")) for index in range(count)] for count in (2, 3))
    assert sorted(name for shard in three for name in shard) == sorted(names)
    assert three[0] < two[0] and three[1] < two[1]
    for name in names:
        assert (
            name in two[max(range(2), key=lambda index: hashlib.sha256(f"{index}/{name}".encode()).digest())]
        )
    write_list(["new", *reversed(names[5:])])
    assert set(check("--shard=0/2")) - {"new"} == two[0] - set(names[:5])


def test_too_many_cameras():
    write_list(range(1025))
    assert "at most 1024 cameras" in run("--check", "cameras.conf").stderr


def test_usage():
    for arguments in [[], ["a", "b"], ["--shard=2/2", "a"], ["--shard=0/0", "a"], ["--metrics=host:1", "a"]]:
        result = run(*arguments)
        assert result.returncode == 2 and result.stderr.count("\n") == 1, arguments
    assert "--shard" in run("--help").stdout
    missing = run("--metrics=off", "absent.conf")
    assert missing.returncode == 1 and "cannot read absent.conf" in missing.stderr


main(globals())
