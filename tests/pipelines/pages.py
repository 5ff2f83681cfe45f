#!/usr/bin/env python3
"""Runs the commands under each heading of the launch lines and the recipes, on the starts of real clips."""

import base64
import functools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cameras"))
from rig import PATIENCE, ROOT, Broker, Server, launch, spawn, wait_for  # noqa: E402
from tap import data, main  # noqa: E402

PAGES = ["pipelines/launch-lines.md", "docs/recipes.md"]
FRAMES, WIDTH, HEIGHT = 9, 640, 360
inputs = tempfile.TemporaryDirectory()


@functools.cache
def make_inputs(shared):
    folder = Path(inputs.name)
    for name in ["street.mp4", "faces.mp4"]:
        raw = launch(
            f"filesrc location={shared}/media/{name} ! decodebin ! identity eos-after={FRAMES + 1} "
            f"! videoscale ! video/x-raw,format=I420,width={WIDTH},height={HEIGHT} ! fdsink"
        )
        Path("raw").write_bytes(raw[: FRAMES * WIDTH * HEIGHT * 3 // 2])
        launch(
            f"filesrc location=raw ! rawvideoparse width={WIDTH} height={HEIGHT} framerate=10/1 "
            "! x264enc speed-preset=ultrafast pass=quant quantizer=10 "
            f"! mp4mux ! filesink location={folder / name}"
        )
    convert = ["omtool", "convert", f"{shared}/onnx/yolox_nano.onnx", "-o", folder / "yolox_nano.om"]
    subprocess.run(convert, check=True, stdout=subprocess.DEVNULL)
    return [*folder.iterdir(), *Path(shared, "onnx").glob("*.onnx")]


def start(script, **variables):
    for path in make_inputs(data()):
        Path(path.name).symlink_to(path)
    return spawn(["bash", "-ec", script], stdout=subprocess.PIPE, text=True, env=os.environ | variables)


def run(script, **variables):
    process = start(script, **variables)
    output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 0, output
    return output


def interrupt(process):
    """As Ctrl-C does."""
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(PATIENCE) == 0


def parse(text, count=FRAMES):
    frames = [json.loads(line) for line in text.splitlines()]
    assert len(frames) == count, len(frames)
    return frames


def read(path, count=FRAMES):
    return parse(Path(path).read_text(), count)


def people(frame):
    return [found for found in frame["objects"] if found["label"] == "person"]


def luma(path):
    data = launch(f"filesrc location={path} ! decodebin ! videoconvert ! video/x-raw,format=I420 ! fdsink")
    return np.frombuffer(data, np.uint8).reshape(FRAMES, HEIGHT * 3 // 2, WIDTH)[:, :HEIGHT].astype(int)


def detect_publish_and_draw(script):
    run(script)
    frames = read("objects.jsonl")
    assert all(len(people(frame)) >= 2 for frame in frames)
    x, y, width, height = map(round, people(frames[0])[0]["box"])
    change = np.abs(luma("out.mp4") - luma("street.mp4"))[0]
    assert change[y : y + height, x - 2 : x + 3].mean(axis=0).max() > 5 * change.mean()


def objects_on_standard_output(script):
    for frame in parse(run(script)):
        assert people(frame) == frame["objects"] and min(found["score"] for found in people(frame)) >= 0.5


def raw_tensors(script):
    run(script)
    for frame in read("tensors.jsonl"):
        (tensor,) = frame["tensors"]
        values = np.frombuffer(base64.b64decode(tensor["data"]), tensor["type"]).reshape(tensor["shape"])
        assert values.shape == (1, 3549, 85) and (values[0, :, 4] * values[0, :, 5]).max() > 0.5


def two_videos_side_by_side(script):
    run(script)
    frames = read("objects.jsonl", 2 * FRAMES)
    assert sum(frame["stream"] == "street" and bool(people(frame)) for frame in frames) == FRAMES
    data = launch("filesrc location=wall.mp4 ! decodebin ! videoconvert ! video/x-raw,format=I420 ! fdsink")
    first = np.frombuffer(data, np.uint8)[: HEIGHT * 2 * WIDTH].reshape(HEIGHT, 2 * WIDTH)
    for half, name in zip(np.hsplit(first, 2), ["street.mp4", "faces.mp4"], strict=True):
        assert np.median(np.abs(half - luma(name)[0])) < 8


def a_live_camera(script):
    process, path = start(script, CAMERA=Server("gate").uri("gate")), Path("live.jsonl")
    wait_for(lambda: path.exists() and path.read_text().count('"analysed":true') >= 3)
    interrupt(process)
    assert "time" in json.loads(path.read_text().splitlines()[0])


def convert_a_model(script):
    assert "3549" in run(script)


def count_people_at_a_line_and_in_a_zone(script):
    path, left = json.loads(run(script).splitlines()[-1])["counts"]
    assert path["name"] == "path" and left["occupancy"] > 0 and left["classes"][0]["label"] == "person"


def run_the_model_on_every_third_frame(script):
    run(script)
    for number, frame in enumerate(read("objects.jsonl")):
        assert frame["analysed"] == (number % 3 == 0) and any("track" in found for found in people(frame))


def run_a_second_model_on_each_person(script):
    run(script)
    for frame in read("objects.jsonl"):
        assert people(frame) == [found for found in frame["objects"] if "embedding" in found] != []


def blur_faces(script):
    run(script)
    faces = launch(
        "filesrc location=faces.mp4 ! decodebin ! ominfer model=yunet_n_640.onnx ! omtensordec "
        "! ompublish ! fakesink",
        os.environ,
    )
    x, y, width, height = map(round, parse(faces)[0]["objects"][0]["box"])
    sharp, blurred = (
        np.abs(np.diff(luma(name)[0, y : y + height, x : x + width])).mean()
        for name in ["faces.mp4", "blurred.mp4"]
    )
    assert blurred < sharp / 2, (blurred, sharp)


def send_events_to_mqtt(script):
    broker = Broker()
    run(script, BROKER=broker.uri)
    frames = wait_for(lambda: broker.frames["street"])
    assert broker.topics == {"site/street"} and frames[0]["events"][0]["type"] == "enter"


def watch_cameras_for_months(script):
    broker = Broker()
    process = start(script, BROKER=broker.uri, CAMERA=Server("gate").uri("gate"))
    broker.wait_for_more(["gate"], 3)
    interrupt(process)
    assert broker.frames["gate"][-1]["counts"][0]["name"] == "entrance"


def find_tests():
    """Commands under a heading that has no function here are a KeyError."""
    tests = {}
    for page in PAGES:
        for section in (ROOT / page).read_text().split("\n## ")[1:]:
            name = re.sub(r"\W+", "_", section.splitlines()[0].lower())
            if script := "".join(re.findall(r"^```sh\n(.*?)^```", section, re.M | re.S)):
                tests[f"test_{name}"] = functools.partial(globals()[name], script)
    return tests


main(find_tests())
