#include "fuzz.h"

#include "backend/cpu/ops/evaluate.h"
#include "format/file.h"
#include "import/source.h"

#include <glib/gstdio.h>
#include <om/builder.h>
#include <om/compiled.h>
#include <om/counter.h>
#include <om/model.h>
#include <om/npy.h>
#include <string.h>

enum { SMALL_TENSOR = 1 << 16, SMALL_WORK = 1 << 27, UNKNOWN_LENGTH = 2 };

gboolean fuzz_check_outcome(gboolean succeeded, GError **error)
{
  g_assert_true(succeeded ? !*error : *error && *(*error)->message);
  g_clear_error(error);
  return succeeded;
}

static gboolean check_outcome(gconstpointer result, GError **error)
{
  return fuzz_check_outcome(result != NULL, error);
}

static char *scratch;

static void remove_scratch(void)
{
  g_rmdir(scratch);
}

/* Returns: (transfer full): a path in a folder that the process keeps to itself. */
static char *scratch_path(const char *name)
{
  if (!scratch) {
    scratch = g_dir_make_tmp("om-fuzz-XXXXXX", NULL);
    g_assert_cmpint(atexit(remove_scratch), ==, 0);
  }
  return g_build_filename(scratch, name, NULL);
}

OmTensor *fuzz_tensor(OmType type, const OmShape *shape, guint salt)
{
  g_autoptr(OmTensor) floats =
      om_shape_count(shape) <= SMALL_TENSOR ? om_tensor_new(OM_TYPE_FLOAT32, shape, NULL) : NULL;
  for (guint i = 0; floats && i < om_tensor_count(floats); i++) {
    const guint hash = (i + salt) * (i + 7 * salt + 3) * 2654435761u >> 20;
    ((float *)floats->data)[i] = om_type_is_float(type) ? (float)hash / 2048 - 1 : (float)(hash % 3);
  }
  return floats ? om_tensor_convert(floats, type, NULL) : NULL;
}

gboolean fuzz_is_small(const OmGraph *graph)
{
  for (guint i = 0; i < graph->values->len; i++)
    if (om_shape_count(&((OmValue *)graph->values->pdata[i])->shape) > SMALL_TENSOR)
      return FALSE;
  for (guint i = 0; i < graph->nodes->len; i++) {
    const OmNode *node = graph->nodes->pdata[i];
    size_t rank = 0;
    const int64_t *window = om_node_get_ints(node, "kernel_shape", &rank);
    double work = rank ? (double)om_shape_count(&node->outputs[0]->shape) : 0;
    for (size_t axis = 0; axis < rank; axis++)
      work *= (double)window[axis];
    if (work > SMALL_WORK)
      return FALSE;
  }
  return TRUE;
}

static void choose_shapes(const OmModelInfo *info, OmShape *shapes)
{
  for (guint i = 0; i < info->n_inputs; i++)
    shapes[i] = info->inputs[i].shape;
  if (info->n_gears)
    om_gear_fill(info->gear_kind, info->gears, info->gear_length, shapes, info->n_inputs);
  for (OmShape *shape = shapes; shape < shapes + info->n_inputs; shape++) {
    shape->rank = MAX(shape->rank, 0);
    for (int axis = 0; axis < shape->rank; axis++)
      shape->dims[axis] = shape->dims[axis] < 0 ? UNKNOWN_LENGTH : shape->dims[axis];
  }
}

/* Import or lifting, specialising, planning and execution. @path: (nullable) a file that holds @input */
static gboolean run_model_at(GBytes *input, const char *path)
{
  GError *error = NULL;
  g_autoptr(OmSource) source = om_source_new_from_bytes(input, path, &error);
  if (!check_outcome(source, &error))
    return FALSE;
  const OmModelInfo *info = source->info;
  g_autofree OmShape *shapes = g_new(OmShape, info->n_inputs + 1);
  choose_shapes(info, shapes);
  g_autoptr(OmGraph) graph = om_source_get_graph(source, shapes, &error);
  if (!check_outcome(graph, &error))
    return FALSE;
  g_autoptr(OmGraph) specialised = om_graph_specialise(graph, shapes, &error);
  if (!check_outcome(specialised, &error))
    return FALSE;

  /* A large model is only planned, which reads no elements. */
  const gboolean small = fuzz_is_small(specialised);
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  for (guint i = 0; i < info->n_inputs; i++) {
    const OmType type = info->inputs[i].type;
    g_ptr_array_add(inputs, small ? fuzz_tensor(type, &shapes[i], i)
                                  : om_tensor_new_wrapped(type, &shapes[i], NULL, NULL, NULL));
    if (!inputs->pdata[i])
      return FALSE;
  }
  g_autoptr(OmModel) model = path ? om_model_load(path, &FUZZ_DEVICE, NULL, NULL, &error)
                                  : om_model_load_bytes(input, &FUZZ_DEVICE, NULL, NULL, &error);
  if (!check_outcome(model, &error))
    return FALSE;
  if (!small) {
    size_t size;
    const gboolean planned =
        om_model_get_work_size(model, (OmTensor **)inputs->pdata, inputs->len, &size, &error);
    return fuzz_check_outcome(planned, &error);
  }
  g_autoptr(GPtrArray) outputs = om_model_run(model, (OmTensor **)inputs->pdata, inputs->len, NULL, &error);
  g_assert_true(!outputs || outputs->len == info->n_outputs);
  if (outputs)
    fuzz_run_on_video(model, graph);
  return check_outcome(outputs, &error);
}

static gboolean run_model(GBytes *input)
{
  return run_model_at(input, NULL);
}

/* The text of a hints file, then a zero byte, then the model. */
static gboolean fuzz_hints(GBytes *input)
{
  gsize size;
  const char *data = g_bytes_get_data(input, &size), *end = size ? memchr(data, 0, size) : NULL;
  if (!end)
    return FALSE;
  const gsize length = end - data;
  g_autoptr(GBytes) model = g_bytes_new(end + 1, size - length - 1);
  g_autofree char *path = scratch_path("model.om"), *hints_path = om_hints_path(path);
  g_assert_true(g_file_set_contents(hints_path, data, (gssize)length, NULL) &&
                g_file_set_contents(path, end + 1, (gssize)g_bytes_get_size(model), NULL));
  const gboolean accepted = run_model_at(model, path);
  g_unlink(path);
  g_unlink(hints_path);
  return accepted;
}

/* Everything that `omtool inspect` asks, and writing the file again. */
static void describe(OmFile *file, int depth)
{
  GError *error = NULL;
  const OmModelInfo *info = om_file_get_info(file);
  g_free(om_gears_to_string(info));
  for (guint gear = 0; gear < info->n_gears; gear++)
    om_file_get_gear_outputs(file, gear);
  g_variant_unref(om_file_get_attributes(file));
  g_autoptr(GArray) binaries = om_file_list_binaries(file, &error);
  check_outcome(binaries, &error);
  g_autoptr(GArray) tasks = om_file_list_tasks(file, &error);
  check_outcome(tasks, &error);
  g_autoptr(GPtrArray) inferences = om_file_list_inferences(file, &error);
  check_outcome(inferences, &error);

  g_autoptr(OmBuilder) builder = om_builder_new_from_file(file, &error);
  if (check_outcome(builder, &error)) {
    g_autoptr(GBytes) rewritten = om_builder_build(builder, &error);
    check_outcome(rewritten, &error);
  }
  const OmFileSummary *summary = om_file_get_summary(file);
  for (guint i = 0; summary->kind == OM_FILE_BUNDLE && depth && i < summary->n_models; i++) {
    g_autoptr(OmFile) member = om_file_open_member(file, i, &error);
    if (check_outcome(member, &error))
      describe(member, depth - 1);
  }
}

static gboolean fuzz_container(GBytes *input)
{
  GError *error = NULL;
  g_autoptr(OmFile) file = om_file_new(input, NULL, &error);
  if (!check_outcome(file, &error))
    return FALSE;
  describe(file, 1);
  g_autofree char *mobile = scratch_path("model.omc");
  if (fuzz_check_outcome(om_file_export_mobile(file, mobile, OM_MOBILE_KIRIN_X90, FALSE, &error), &error))
    g_unlink(mobile);
  return run_model(input);
}

static gboolean fuzz_npy(GBytes *input)
{
  GError *error = NULL;
  g_autoptr(OmTensor) tensor = om_npy_parse(g_bytes_get_data(input, NULL), g_bytes_get_size(input), &error);
  g_assert_true(!tensor || om_tensor_size(tensor) < g_bytes_get_size(input));
  return check_outcome(tensor, &error);
}

static char *dup_text(GBytes *input)
{
  return g_bytes_get_size(input) ? g_strndup(g_bytes_get_data(input, NULL), g_bytes_get_size(input))
                                 : g_strdup("");
}

/* Text that is accepted goes on into a file, which is then run. */
static gboolean fuzz_aipp(GBytes *input)
{
  const OmShape *shape = OM_SHAPE(1, 3, 4, 6);
  g_autoptr(OmGraph) graph = om_graph_new("net");
  OmValue *x = om_graph_add_input(graph, "x", OM_TYPE_FLOAT32, shape);
  OmValue *y = om_node_add_output(om_graph_add_node(graph, NULL, "Relu", &x, 1), "y");
  om_value_declare(y, OM_TYPE_FLOAT32, shape);
  om_graph_add_output(graph, y);

  GError *error = NULL;
  g_autofree char *text = dup_text(input);
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  g_autoptr(GBytes) file =
      om_builder_parse_aipp(builder, text, &error) ? om_builder_build(builder, &error) : NULL;
  return check_outcome(file, &error) && run_model(file);
}

/* Lines, then a line feed, then zones. One object walks across them. */
static gboolean fuzz_places(GBytes *input)
{
  g_autofree char *text = dup_text(input);
  g_auto(GStrv) parts = g_strsplit(text, "\n", 2);
  OmCounterOptions options = OM_COUNTER_DEFAULTS;
  options.lines = parts[0];
  options.zones = parts[0] ? parts[1] : NULL;
  GError *error = NULL;
  g_autoptr(OmCounter) counter = om_counter_new(&options, &error);
  for (int step = 0; counter && step < 10; step++) {
    g_autoptr(OmResults) results = om_results_new(100, 100);
    results->analysed = TRUE;
    const float at = 10.0f * (float)step;
    om_results_add_object(results, &(OmObject){.box = {at, at, 10, 10}, .score = 1, .track = 1});
    om_counts_unref(om_counter_update(counter, results, step * G_GINT64_CONSTANT(100000000)));
  }
  return check_outcome(counter, &error);
}

const FuzzTarget *fuzz_find_target(const char *name)
{
  static const FuzzTarget targets[] = {
      {"container", fuzz_container}, {"lift", run_model},     {"onnx", run_model},
      {"planner", fuzz_planner},     {"npy", fuzz_npy},       {"aipp", fuzz_aipp},
      {"places", fuzz_places},       {"frames", fuzz_frames}, {"hints", fuzz_hints},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
    if (g_strcmp0(name, targets[i].name) == 0)
      return &targets[i];
  return NULL;
}
