"""The commands of the README and of the pages on pipelines, on the starts of real clips."""

import base64
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
from blocks import runs
from materials import BUILD, FRAMES, HEIGHT, WIDTH, WITH_CANN, make_checkout, run, start
from rig import PATIENCE, Broker, Server, launch, wait_for
from tap import need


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


def publish(model, rest=""):
    source = "gst-launch-1.0 -q filesrc location=street.mp4 ! decodebin"
    return parse(run(f"{source} ! ominfer model={model} ! omtensordec {rest} ! ompublish ! fakesink"))


def people(frame):
    return [found for found in frame["objects"] if found["label"] == "person"]


def luma(path):
    data = launch(f"filesrc location={path} ! decodebin ! videoconvert ! video/x-raw,format=I420 ! fdsink")
    return np.frombuffer(data, np.uint8).reshape(FRAMES, HEIGHT * 3 // 2, WIDTH)[:, :HEIGHT].astype(int)


@runs("README.md#gst-om")
def readme(demo, pipeline):
    make_checkout()
    assert f"Analysed {FRAMES} of {FRAMES} frames" in run(demo)
    run(pipeline)
    for path in "build/demo/objects.jsonl", "objects.jsonl":
        assert all(any("track" in found for found in people(frame)) for frame in read(path))
    assert (luma("build/demo/annotated.mp4") - luma("street.mp4")).std() < 30


@runs("recipes.md#detect-publish-and-draw")
def detect_publish_and_draw(script):
    run(script)
    frames = read("objects.jsonl")
    assert all(len(people(frame)) >= 2 for frame in frames)
    x, y, width, height = map(round, people(frames[0])[0]["box"])
    change = np.abs(luma("out.mp4") - luma("street.mp4"))[0]
    assert change[y : y + height, x - 2 : x + 3].mean(axis=0).max() > 5 * change.mean()


@runs("recipes.md#objects-on-standard-output")
def objects_on_standard_output(script):
    for frame in parse(run(script)):
        assert people(frame) == frame["objects"] and min(found["score"] for found in people(frame)) >= 0.5


@runs("recipes.md#raw-tensors")
def raw_tensors(script):
    run(script)
    for frame in read("tensors.jsonl"):
        (tensor,) = frame["tensors"]
        values = np.frombuffer(base64.b64decode(tensor["data"]), tensor["type"]).reshape(tensor["shape"])
        assert values.shape == (1, 3549, 85) and (values[0, :, 4] * values[0, :, 5]).max() > 0.5


@runs("recipes.md#two-videos-side-by-side")
def two_videos_side_by_side(script):
    run(script)
    frames = read("objects.jsonl", 2 * FRAMES)
    assert sum(frame["stream"] == "street" and bool(people(frame)) for frame in frames) == FRAMES
    data = launch("filesrc location=wall.mp4 ! decodebin ! videoconvert ! video/x-raw,format=I420 ! fdsink")
    first = np.frombuffer(data, np.uint8)[: HEIGHT * 2 * WIDTH].reshape(HEIGHT, 2 * WIDTH)
    for half, name in zip(np.hsplit(first, 2), ["street.mp4", "faces.mp4"], strict=True):
        assert np.median(np.abs(half - luma(name)[0])) < 8


@runs("recipes.md#a-live-camera")
def a_live_camera(script):
    process, path = start(script, CAMERA=Server("gate").uri("gate")), Path("live.jsonl")
    wait_for(lambda: path.exists() and path.read_text().count('"analysed":true') >= 3)
    interrupt(process)
    assert "time" in json.loads(path.read_text().splitlines()[0])


@runs("recipes.md#convert-a-model")
def convert_a_model(script):
    converted = Path("yolox_nano.om")
    converted.unlink()
    run(script)
    assert converted.read_bytes().startswith(b"IMOD")


@runs("recipes.md#count-people-at-a-line-and-in-a-zone")
def count_people_at_a_line_and_in_a_zone(script):
    path, left = json.loads(run(script).splitlines()[-1])["counts"]
    assert path["name"] == "path" and left["occupancy"] > 0 and left["classes"][0]["label"] == "person"


@runs("recipes.md#run-the-model-on-every-third-frame")
def run_the_model_on_every_third_frame(script):
    run(script)
    for number, frame in enumerate(read("objects.jsonl")):
        assert frame["analysed"] == (number % 3 == 0) and any("track" in found for found in people(frame))


@runs("recipes.md#run-a-second-model-on-each-person")
def run_a_second_model_on_each_person(script):
    run(script)
    for frame in read("objects.jsonl"):
        assert people(frame) == [found for found in frame["objects"] if "embedding" in found] != []


@runs("recipes.md#blur-faces")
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


@runs("recipes.md#send-events-to-mqtt")
def send_events_to_mqtt(script):
    broker = Broker()
    run(script, BROKER=broker.uri)
    frames = wait_for(lambda: broker.frames["street"])
    assert broker.topics == {"site/street"} and frames[0]["events"][0]["type"] == "enter"


@runs("recipes.md#watch-cameras-for-months")
def watch_cameras_for_months(script):
    broker = Broker()
    process = start(script, BROKER=broker.uri, CAMERA=Server("gate").uri("gate"))
    broker.wait_for_more(["gate"], 3)
    interrupt(process)
    assert broker.frames["gate"][-1]["counts"][0]["name"] == "entrance"


@runs("cameras.md#many-cameras")
def key_file(text):
    broker, server = Broker(), Server("stream1", login=("admin", "secret"))
    text = text.replace("mqtt://broker", broker.uri).replace("gate.local", f"127.0.0.1:{server.port}")
    assert text.count("://") == text.count("127.0.0.1") == 2
    Path("cameras.conf").write_text(text)
    process = start("exec om-cameras --metrics off cameras.conf", stderr=subprocess.PIPE)
    assert any("[camera gate] up" in line for line in process.stderr)
    interrupt(process)


@runs("counting.md#tracking-counting-and-drawing")
def counting(script):
    run(script)
    frames = [json.loads(line) for line in Path("events.jsonl").read_text().splitlines()]
    assert frames and all(frame["events"] for frame in frames)
    assert [place["name"] for place in frames[0]["counts"]] == ["door", "till"]


@runs("models.md#models")
def families(script):
    Path("mobilenetv2_quant.onnx").rename("mobilenetv2.onnx")
    frames = parse(run(script), 3 * FRAMES)
    assert people(frames[0]) and "classes" in frames[FRAMES] and frames[-1]["classes"][0]["label"].isdigit()


@runs("models.md#modelinfo")
def modelinfo(text):
    Path("yolox_nano.modelinfo").write_text(text)
    Path("helmets.txt").write_text("".join(f"helmet {number}\n" for number in range(80)))
    assert "helmet 0" in [found["label"] for found in publish("yolox_nano.onnx")[0]["objects"]]


@runs("results.md#json")
def json_example(example, unpack_mask):
    def fields(value, prefix=""):
        if isinstance(value, list):
            return set().union(*(fields(item, prefix) for item in value))
        pairs = value.items() if isinstance(value, dict) else []
        return {prefix, *(name for key, item in pairs for name in fields(item, f"{prefix}.{key}"))}

    lines = ";".join(f"x{x}:{x / 50},0,{x / 50},1" for x in range(1, 50))
    frames = publish("yolox_nano.om", f'! omtrack ! omcount margin=0 lines="{lines}"')
    assert not fields(json.loads(example)) - fields(frames)

    mask = publish("deeplabv3_mnv2.onnx family=deeplab interval=9")[0]["segmentation"]
    names = {"numpy": np, "mask": mask}
    exec(unpack_mask, names)
    assert names["pixels"].shape == (mask["height"], mask["width"])
    assert "person" in {mask["labels"][value] for value in np.unique(names["pixels"])}


@runs("troubleshooting.md#debug-logs")
def debug_logs(script):
    log = run("exec 2>&1\n" + script, **WITH_CANN)
    assert all(words in log for words in ["runs on ascend:0", "family yolox", "a latency of", "atc: "]), log


@runs("ascend.md#from-onnx-to-a-pipeline")
def from_onnx_to_a_pipeline(script):
    Path("yolox_nano.om").unlink()
    output = run(script, FAKE_ACL="soc=Ascend310B4,mode=device", **WITH_CANN)
    assert "Ascend310B4" in output and "runs on ascend:0" in output
    assert all(len(people(frame)) >= 2 for frame in read("objects.jsonl"))


@runs("ascend.md#the-stand-in")
def the_stand_in(script):
    need(shutil.which("meson"), "meson")
    Path("build").symlink_to(BUILD)
    run("omtool convert yolox_nano.onnx -o npu.om --soc Ascend310P3 && mv npu.om yolox_nano.om", **WITH_CANN)
    assert "fake-acl: " in run("exec 2>&1\n" + script)
