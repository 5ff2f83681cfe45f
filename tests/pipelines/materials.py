"""The files that the manual's commands name, made small, and a shell to run those commands in."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from container import Graph
from manual import ROOT
from onnx import helper
from rig import PATIENCE, launch, spawn
from tap import data

BUILD = Path(os.environ["OM_TEST_BUILD"])
STAND_IN = BUILD / "tests/fake-acl"
WITH_NPU = {"LD_LIBRARY_PATH": f"{STAND_IN}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
WITH_CANN = WITH_NPU | {"PATH": f"{STAND_IN}:{os.environ['PATH']}"}
FRAMES, WIDTH, HEIGHT = 9, 640, 360
made = tempfile.TemporaryDirectory()


@functools.cache
def make_inputs(shared):
    folder = Path(made.name)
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
    convert = ["omtool", "convert", shared / "onnx/yolox_nano.onnx", "-o", folder / "yolox_nano.om"]
    subprocess.run(convert, check=True, stdout=subprocess.DEVNULL)
    np.save(folder / "input.npy", np.zeros((1, 3, 416, 416), np.float32))
    return [*folder.iterdir(), *shared.glob("onnx/*.onnx"), *shared.glob("labels/*.txt")]


def fetch_inputs():
    """Links clips, models and labels into this folder."""
    for path in make_inputs(data()):
        Path(path.name).symlink_to(path)


def make_checkout():
    """Makes this folder a checkout that is built already, so that the demo installs nothing."""
    shutil.copytree(ROOT / "pipelines", "pipelines")
    Path("bootstrap").symlink_to(shutil.which("true"))
    Path("build").mkdir()
    Path("build/gst").symlink_to(BUILD / "gst")


def start(script, stderr=None, **variables):
    """It opens no window, and keeps its cache in this folder."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("DISPLAY")}
    environment |= {"XDG_CACHE_HOME": str(Path("cache").resolve()), "LC_ALL": "C.UTF-8"}
    environment["PKG_CONFIG_PATH"] = f"{BUILD}/meson-uninstalled:{os.environ.get('PKG_CONFIG_PATH', '')}"
    command = ["bash", "-ec", script.replace("autovideosink", "fakesink")]
    return spawn(command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=environment | variables)


def run(script, **variables):
    """Returns: its standard output."""
    process = start(script, **variables)
    output = process.communicate(timeout=PATIENCE)[0]
    if process.returncode != 0:
        sys.stderr.write(output)
    assert process.returncode == 0, script
    return output


def write_onnx(path, operator="Identity", shape=(1, 3, 32, 32), domain="", output=None, **attributes):
    shapes = {"x": shape, "y": output or shape}
    ports = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shapes[name]) for name in shapes]
    node = helper.make_node(operator, ["x"], ["y"], domain=domain, **attributes)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.example", 1)]
    graph = helper.make_graph([node], "one", ports[:1], ports[1:])
    onnx.save(helper.make_model(graph, opset_imports=opsets), path)


def write_compiled_without_values(path):
    """Its fused operators are those of the example of a hints file, and have no machine code."""
    graph = Graph(framework_type="Onnx")
    x = graph.input(np.ones((1, 4, 8, 8), np.float32))
    wide, narrow = (graph.constant(np.ones((4, 4, n, n), np.float32), "NCHW", "FRACTAL_Z") for n in (3, 1))
    bias, one = graph.constant(np.ones(4, np.float32)), graph.constant(np.float32(1))
    x = graph.fused("conv2d_leaky_relu", [x, wide], x.value, name="conv3relu3")
    y = graph.fused("conv2d_sub", [x, narrow, bias, one], x.value, name="conv9sub9")
    graph.finish(y).save(Path(path))
