/* The shared ONNX models, run node by node, against what ONNX Runtime gave. */
#include "backend/cpu/ops/evaluate.h"
#include "golden.h"
#include "import/onnx.h"
#include "support.h"

#include <gio/gio.h>
#include <om/model.h>

typedef struct {
  const char *name;
  double bound; /* relative L2 */
} Model;

/* One rounding difference spreads through a quantised model, so its bound is how far ONNX Runtime moves when
 * 20 input values change by one grey level. Exact sums do no better: the expected results come from float32
 * sums, which put a few near ties on the other side. Each quantised operator is tested exactly on its own. */
static const Model models[] = {
    {"deeplabv3_mnv2", 1e-3},    {"deimv2_atto", 1e-3},   {"fastestdet", 1e-3},  {"mnist", 1e-3},
    {"mobilenetv2_quant", 0.17}, {"nanodet_m_320", 1e-3}, {"ppocr_cls", 1e-3},   {"ppocr_det", 1e-3},
    {"reid_0288", 1e-3},         {"simplepose", 1e-3},    {"superres_x3", 1e-3}, {"ultraface_rfb320", 1e-3},
    {"yolov5n_fp16", 1e-3},      {"yolov8n_int8", 0.007}, {"yolov8n_qdq", 0.02}, {"yolox_nano", 1e-3},
    {"yunet_dynamic", 1e-3},     {"yunet_n_640", 1e-3},
};

static size_t top_class(const OmTensor *logits)
{
  const float *values = logits->data;
  size_t best = 0;
  for (size_t i = 0; i < om_tensor_count(logits); i++)
    best = values[i] > values[best] ? i : best;
  return best;
}

static void test_golden(gconstpointer data)
{
  const Model *model = data;
  g_autofree char *path = test_data_path("onnx/%s.onnx", model->name);
  if (!path)
    return;
  g_autoptr(GError) error = NULL;
  g_autoptr(GFile) file = g_file_new_for_path(path);
  g_autoptr(GBytes) bytes = g_file_load_bytes(file, NULL, NULL, &error);
  g_assert_no_error(error);
  g_autoptr(OmGraph) graph = om_onnx_import(bytes, path, &error);
  g_assert_no_error(error);

  OmTensor *inputs[2], *outputs[12];
  OmShape shapes[2];
  for (guint i = 0; i < graph->inputs->len; i++) {
    inputs[i] = test_load_golden("golden", model->name, "input", i);
    shapes[i] = inputs[i]->shape;
  }
  g_autoptr(OmGraph) special = om_graph_specialise(graph, shapes, &error);
  g_assert_no_error(error);
  for (guint i = 0; i < special->values->len; i++)
    g_assert_cmpint(((OmValue *)special->values->pdata[i])->shape.rank, >=, 0);
  om_graph_evaluate(special, inputs, outputs, &error);
  g_assert_no_error(error);

  for (guint i = 0; i < graph->outputs->len; i++) {
    g_autoptr(OmTensor) expected = test_load_golden("golden", model->name, "output", i), actual = outputs[i];
    g_assert_cmpint(actual->type, ==, expected->type);
    g_test_message("output %u: %g", i, test_relative_error(actual, expected));
    g_assert_cmpfloat(test_relative_error(actual, expected), <=, model->bound);
    if (g_str_has_prefix(model->name, "mobilenet"))
      g_assert_cmpuint(top_class(actual), ==, top_class(expected));
  }
  for (guint i = 0; i < graph->inputs->len; i++)
    om_tensor_unref(inputs[i]);
}

/* The planned engine, which is what users get, folds scales and so rounds other near ties. Its bound is the
 * most that ONNX Runtime moves under that change of the input, which is from 0.15 to 0.2. */
static void test_planned_quantised(void)
{
  const char *name = "mobilenetv2_quant";
  g_autofree char *path = test_data_path("onnx/%s.onnx", name);
  if (!path)
    return;
  g_autoptr(GError) error = NULL;
  g_autoptr(OmModel) model = om_model_load(path, &(OmDeviceOptions){"cpu"}, NULL, NULL, &error);
  g_assert_no_error(error);
  g_autoptr(OmTensor) input = test_load_golden("golden", name, "input", 0);
  g_autoptr(OmTensor) expected = test_load_golden("golden", name, "output", 0);
  g_autoptr(GPtrArray) outputs = om_model_run(model, &input, 1, NULL, &error);
  g_assert_no_error(error);
  g_test_message("%g", test_relative_error(outputs->pdata[0], expected));
  g_assert_cmpfloat(test_relative_error(outputs->pdata[0], expected), <=, 0.2);
  g_assert_cmpuint(top_class(outputs->pdata[0]), ==, top_class(expected));
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  for (size_t i = 0; i < G_N_ELEMENTS(models); i++) {
    g_autofree char *name = g_strconcat("/operators/golden/", models[i].name, NULL);
    g_test_add_data_func(name, &models[i], test_golden);
  }
  g_test_add_func("/operators/planned/mobilenetv2_quant", test_planned_quantised);
  return g_test_run();
}
