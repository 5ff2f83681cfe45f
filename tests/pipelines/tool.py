"""The commands and files on the pages about omtool and model files."""

import json
import shutil
from pathlib import Path

import numpy as np
from blocks import runs
from materials import WITH_CANN, run, write_compiled_without_values, write_onnx
from tap import data


def inspect(path):
    return json.loads(run(f"omtool inspect --json {path}"))


def fetch_compiled():
    for suffix in ["om", "onnx"]:
        shutil.copy(data(f"om/nanotrack_optg_head.{suffix}"), f"model.{suffix}")


@runs("omtool.md#inspect")
def inspect_a_model(script):
    assert "3549" in run(script)


@runs("omtool.md#convert")
def convert(script):
    run(script, **WITH_CANN)
    assert (inspect("cpu.om")["format_version"], inspect("npu.om")["soc"]) == (1, "Ascend310P3")


@runs("omtool.md#run")
def run_a_model(script):
    run(script)
    assert np.load("results/output_0.npy").shape == (1, 3549, 85)


@runs("omtool.md#bench")
def bench(script):
    rows = [line.split()[0] for line in run(script).splitlines() if line]
    assert rows[1:6] == ["batch", "alone", "1", "4", "ms"], rows


@runs("omtool.md#compare")
def compare(script):
    fetch_compiled()
    assert run(script, FAKE_ACL="soc=OPTG", **WITH_CANN).count("The outputs agree") == 2


@runs("omtool.md#export")
def export(script):
    shutil.copy(data("om/gemm.om"), "model.om")
    run(script)
    assert inspect("model.omc")["kind"] == "kirin"


@runs("omtool.md#doctor")
def doctor(script):
    assert "Ascend310P3" in run(script, **WITH_CANN)


@runs("compiled-models.md#compiled-models-on-the-cpu")
def compiled_models(script):
    fetch_compiled()
    output = run(script)
    assert "wiring" in output and output.count("The outputs agree") == 2


@runs("compiled-models.md#the-hints-file")
def hints(text):
    write_compiled_without_values("model.om")
    Path("model.om.hints").write_text(text)
    np.save("minus.npy", -np.ones((1, 4, 8, 8), np.float32))
    run("omtool run model.om -i minus.npy -o results")
    # Dilated by 2, a window holds 9 pixels in the middle, and 4 at one pixel from the corner.
    taps = np.array([9, 4])
    expected = 1 - (4 * 0.1 * (-4 * taps) + 1)
    np.testing.assert_allclose(np.load("results/output_0.npy")[0, 0, [4, 1], [4, 1]], expected, rtol=1e-5)


@runs("files.md#aipp")
def aipp(text):
    Path("aipp.cfg").write_text(text)
    write_onnx("same.onnx")
    np.save("bytes.npy", np.full((1, 32, 32, 3), 200, np.uint8))
    run("omtool convert same.onnx --aipp aipp.cfg -o same.om && omtool run same.om -i bytes.npy -o results")
    expected = (200 - np.array([124, 116, 104])) * [0.0171, 0.0175, 0.0174]
    np.testing.assert_allclose(np.load("results/output_0.npy")[0, :, 0, 0], expected, rtol=1e-3)
