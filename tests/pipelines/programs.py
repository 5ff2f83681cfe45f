"""The C and Python in the manual, each put in a program that supplies what it takes for granted."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx.parser
from blocks import runs
from manual import ROOT
from materials import run, write_onnx
from tap import Skip

# A fragment leaves variables unused.
COMPILE = "cc -Wall -Wno-unused-variable -Werror main.c -o main $(pkg-config --cflags --libs omcore)"


def run_c(statements, definitions=""):
    Path("main.c").write_text(
        f"#include <om/om.h>\n{definitions}\nint main(void)\n{{\ng_autoptr(GError) error = NULL;\n"
        f"{statements}\ng_assert_no_error(error);\n}}\n"
    )
    return run(f"{COMPILE} && ./main")


@runs("api.md#the-c-api")
def compile_a_program(script):
    shutil.copy(ROOT / "pipelines/examples/run-model.c", "program.c")
    assert "[1,3549,85]" in run(script + "./program yolox_nano.om input.npy")


@runs("api.md#running-a-model")
def running_a_model(code):
    assert run_c(code + 'g_print("%zu", om_tensor_count(outputs->pdata[0]));') == str(3549 * 85)


@runs("api.md#running-on-video")
def running_on_video(code):
    before = """
        g_autoptr(OmModel) model = om_model_load("yolox_nano.om", NULL, NULL, NULL, &error);
        static const uint8_t black[48][64];
        OmFrame frame = {OM_PIXEL_GRAY8, 64, 48, {black[0]}, {64}};
    """
    assert run_c(before + code + 'g_print("%zu", om_tensor_count(outputs[0]));') == str(3549 * 85)


@runs("files.md#describing-a-file")
def describing_a_file(code):
    Path("yolox_nano.om").rename("model.om")
    assert run_c(code + 'g_print("%s %zu", info->outputs[0].name, kernels);') == "output 0"


@runs("files.md#building-a-model")
def building_a_model(code):
    write_onnx("free.onnx", shape=["n", 3, 8, 8])
    run_c('g_autoptr(OmGraph) graph = om_graph_load("free.onnx", &error);\n' + code)
    assert '"gear_kind" : "batch"' in run("omtool inspect --json model.om")


@runs("models.md#your-own-decoder")
def your_own_decoder(code):
    text = """<ir_version: 8, opset_import: ["" : 17]> moths (float[1,3,32,32] x) => (float[1,1,5] y) {
        y = Constant <value = float[1,1,5] {1, 2, 3, 4, 0.5}> () }"""
    onnx.save(onnx.parser.parse_model(text), "moths.onnx")
    statements = """
        register_moths(&error);
        OmModel *model = om_model_load("moths.onnx", NULL, NULL, NULL, &error);
        OmRecipeSettings settings = {.family = "moths"};
        OmRecipe *recipe = om_recipe_new(om_model_get_info(model), NULL, &settings, &error);
        OmTensor *input = om_npy_load("small.npy", &error);
        GPtrArray *tensors = om_model_run(model, &input, 1, NULL, &error);
        OmMapping mapping;
        om_mapping_init(&mapping, &(OmFrame){.width = 64, .height = 64}, 32, 32, OM_FIT_LETTERBOX, &error);
        OmResults *results = om_results_new(64, 64);
        OmOutputs outputs = {(OmTensor **)tensors->pdata, 1, &mapping};
        om_decoder_run(om_decoder_new(recipe, NULL, &error), &outputs, results, &error);
        const OmObject *moth = om_results_get_object(results, 0);
        g_print("%g %g %g %g %g", moth->box.x, moth->box.y, moth->box.width, moth->box.height, moth->score);
    """
    np.save("small.npy", np.zeros((1, 3, 32, 32), np.float32))
    assert run_c(statements, code) == "2 4 6 8 0.5"


@runs("operators.md#writing-an-operator")
def writing_an_operator(code, script):
    Path("scale.c").write_text(code)
    write_onnx("model.onnx", "Scale", [3], "com.example", factor=2.5)
    Path("input.npy").unlink()
    np.save("input.npy", np.float32([1, 2, 4]))
    run(script)
    assert np.load("results/output_0.npy").tolist() == [2.5, 5, 10]


@runs("metas.md#python")
def python(code):
    if os.environ["OM_TEST_INTROSPECTION"] != "true":
        raise Skip("built without introspection")
    before = """from embed import Gst, frames
Gst.init(None)
buffer = next(frames("street.mp4", "yolox_nano.om"))
"""
    shutil.copy(ROOT / "pipelines/examples/embed.py", ".")
    Path("main.py").write_text(before + code + "print(array.shape)\n")
    output = run("/usr/bin/python3 main.py")
    assert output.startswith("infer 0 person 0.") and output.endswith("(1, 3549, 85)\n"), output
