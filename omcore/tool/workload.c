#include "workload.h"

#include <om/recipe.h>
#include <om/stream.h>
#include <string.h>

struct Workload {
  OmModel *model;
  OmFeed *feed;      /* (nullable) for pictures */
  GPtrArray *inputs; /* (nullable) for anything else */
  guint max_batch;
};

/* Whole numbers stay 0, which is a valid index. */
static void fill_with_noise(void *data, OmType type, size_t count, gboolean is_picture)
{
  float noise[251];
  gboolean is_float = om_type_is_float(type);
  for (size_t i = 0; i < G_N_ELEMENTS(noise); i++)
    noise[i] = (float)g_random_double() * (is_float ? 1.0f : is_picture ? 127.0f : 0.0f);
  memset(data, 0, count * om_type_size(type));
  for (size_t i = 0; i < count && (is_float || is_picture); i += G_N_ELEMENTS(noise))
    om_type_convert((char *)data + i * om_type_size(type), type, noise, OM_TYPE_FLOAT32,
                    MIN(count - i, G_N_ELEMENTS(noise)));
}

static GPtrArray *make_inputs(const OmModelInfo *info, GError **error)
{
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  for (guint i = 0; i < info->n_inputs; i++) {
    if (info->inputs[i].aipp && info->inputs[i].aipp->dynamic) {
      om_fail(error, OM_ERROR_SETTINGS,
              "input \"%s\" has dynamic AIPP, which needs an NPU and a size; give --device ascend:0 and "
              "--input-size",
              info->inputs[i].name);
      return NULL;
    }
    OmShape shape = info->inputs[i].shape;
    if (shape.rank > 0 && shape.dims[0] < 0)
      shape.dims[0] = info->gear_kind == OM_GEARS_BATCH && info->n_gears ? info->gears[0] : 1;
    if (om_shape_count(&shape) < 0) {
      om_fail(error, OM_ERROR_SETTINGS,
              "input \"%s\" has a dynamic shape; give --input-size for a picture, or the inputs with -i",
              info->inputs[i].name);
      return NULL;
    }
    OmTensor *input = om_tensor_new(info->inputs[i].type, &shape, error);
    if (!input)
      return NULL;
    fill_with_noise(input->data, input->type, om_tensor_count(input), FALSE);
    g_ptr_array_add(inputs, input);
  }
  return g_steal_pointer(&inputs);
}

/* Speed does not depend on the normalisation, so any will do where the model's own is not known. */
static OmFeed *make_feed(const OmModelInfo *info, const char *path, const char *input_size, GError **error)
{
  OmRecipeSettings known = {.input_size = input_size};
  OmRecipeSettings any = {.family = "raw",
                          .channel_order = "rgb",
                          .mean = "0",
                          .std = "255",
                          .fit = "stretch",
                          .input_size = input_size};
  g_autoptr(OmRecipe) recipe = om_recipe_new(info, path, &known, NULL);
  if (!recipe)
    recipe = om_recipe_new(info, path, &any, error);
  return recipe ? om_feed_new(recipe, NULL, error) : NULL;
}

static OmStream *open_stream(Workload *workload, guint batch_size, GError **error)
{
  const OmFeed *feed = workload->feed;
  OmStreamOptions options = {feed->image_input, feed->image, feed->values, batch_size, G_USEC_PER_SEC};
  return om_stream_new(workload->model, &options, NULL, error);
}

/* A slot keeps its picture, so each is written once and the figures are the device's alone. */
static gboolean send_picture(OmStream *stream, GError **error)
{
  OmSlot *slot = NULL;
  if (om_stream_take(stream, TRUE, &slot, error) != OM_STREAM_OK)
    return FALSE;
  const OmImageFormat *image = om_stream_get_format(stream);
  if (!slot->content.width)
    fill_with_noise(slot->picture, image->type, om_image_format_size(image) / om_type_size(image->type),
                    TRUE);
  slot->content = (OmRect){0, 0, image->width, image->height};
  om_stream_commit(stream);
  return TRUE;
}

static void add_latency(GArray *latencies, gint64 start)
{
  double milliseconds = (double)(g_get_monotonic_time() - start) / 1000;
  g_array_append_val(latencies, milliseconds);
}

/* Sends at least one full load of pictures, goes on until @end, and receives them all. */
static gboolean run_stream(Workload *workload, OmStream *stream, gboolean alone, gint64 end,
                           GArray *latencies, GError **error)
{
  guint depth = alone ? 1 : om_stream_get_depth(stream);
  guint n_outputs = om_model_get_info(workload->model)->n_outputs;
  g_autofree gint64 *starts = g_new(gint64, depth);
  g_autofree OmTensor **outputs = g_new(OmTensor *, n_outputs);
  for (guint64 sent = 0, received = 0;; received++) {
    for (; sent - received < depth && (sent < depth || g_get_monotonic_time() < end); sent++) {
      starts[sent % depth] = g_get_monotonic_time();
      if (!send_picture(stream, error))
        return FALSE;
    }
    if (received == sent)
      return TRUE;
    if (alone || sent - received < depth)
      om_stream_pause(stream);
    if (om_stream_receive(stream, TRUE, outputs, error) != OM_STREAM_OK)
      return FALSE;
    add_latency(latencies, starts[received % depth]);
    for (guint o = 0; o < n_outputs; o++)
      om_tensor_unref(outputs[o]);
  }
}

/* Here a batch is that many runs at once. */
static gboolean run_tensors(Workload *workload, guint batch_size, gint64 end, GArray *latencies,
                            GError **error)
{
  GPtrArray *inputs = workload->inputs;
  do {
    gint64 start = g_get_monotonic_time();
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)om_run_unref);
    while (runs->len < batch_size) {
      OmRun *run = om_model_start(workload->model, (OmTensor **)inputs->pdata, inputs->len, NULL, error);
      if (!run)
        return FALSE;
      g_ptr_array_add(runs, run);
    }
    for (guint r = 0; r < runs->len; r++) {
      g_autoptr(GPtrArray) outputs = om_run_wait(runs->pdata[r], error);
      if (!outputs)
        return FALSE;
      add_latency(latencies, start);
    }
  } while (g_get_monotonic_time() < end);
  return TRUE;
}

static int compare_doubles(gconstpointer a, gconstpointer b)
{
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double percentile(GArray *sorted, guint percent)
{
  return g_array_index(sorted, double, ((size_t)sorted->len * percent + 99) / 100 - 1);
}

gboolean workload_measure(Workload *workload, double seconds, Measurement *measurement, GError **error)
{
  guint batch_size = MAX(measurement->batch_size, 1);
  g_autoptr(OmStream) stream = NULL;
  if (workload->feed && !(stream = open_stream(workload, batch_size, error)))
    return FALSE;
  g_autoptr(GArray) latencies = g_array_new(FALSE, FALSE, sizeof(double));
  gint64 start = g_get_monotonic_time(), end = start + (gint64)(seconds * G_USEC_PER_SEC);
  if (stream ? !run_stream(workload, stream, !measurement->batch_size, end, latencies, error)
             : !run_tensors(workload, batch_size, end, latencies, error))
    return FALSE;
  measurement->fps = (double)latencies->len * G_USEC_PER_SEC / (double)MAX(g_get_monotonic_time() - start, 1);

  OmStreamStats stats = {.mean_batch = batch_size};
  if (stream)
    om_stream_get_stats(stream, &stats);
  measurement->mean_batch = stats.mean_batch;
  g_array_sort(latencies, compare_doubles);
  measurement->p50 = percentile(latencies, 50);
  measurement->p90 = percentile(latencies, 90);
  measurement->p99 = percentile(latencies, 99);
  return TRUE;
}

Workload *workload_new(OmModel *model, const char *path, const char *input_size, GPtrArray *inputs,
                       GError **error)
{
  const OmModelInfo *info = om_model_get_info(model);
  g_autoptr(Workload) workload = g_new(Workload, 1);
  *workload = (Workload){om_model_ref(model), .max_batch = 1};
  if (inputs)
    workload->inputs = g_ptr_array_ref(inputs);
  else if (!(workload->feed = make_feed(info, path, input_size, input_size ? error : NULL)) && !input_size)
    workload->inputs = make_inputs(info, error);
  if (!workload->feed && !workload->inputs)
    return NULL;

  if (workload->feed) {
    g_autoptr(OmStream) stream = open_stream(workload, G_MAXUINT, error);
    if (!stream)
      return NULL;
    OmStreamStats stats;
    om_stream_get_stats(stream, &stats);
    workload->max_batch = stats.batch_size;
  }
  return workload_measure(workload, 0, &(Measurement){0}, error) ? g_steal_pointer(&workload) : NULL;
}

void workload_free(Workload *workload)
{
  om_feed_free(workload->feed);
  g_clear_pointer(&workload->inputs, g_ptr_array_unref);
  om_model_unref(workload->model);
  g_free(workload);
}

guint workload_get_max_batch(const Workload *workload)
{
  return workload->max_batch;
}

GArray *workload_profile(Workload *workload, guint runs, GError **error)
{
  if (!workload->feed)
    return om_model_profile(workload->model, (OmTensor **)workload->inputs->pdata, workload->inputs->len,
                            runs, error);
  g_autoptr(OmStream) stream = open_stream(workload, 1, error);
  return stream ? om_stream_profile(stream, runs, error) : NULL;
}
