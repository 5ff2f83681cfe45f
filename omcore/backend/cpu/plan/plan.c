#include "backend/cpu/plan/plan.h"

#include "backend/cpu/memory.h"
#include "backend/cpu/ops/evaluate.h"
#include "backend/cpu/plan/backdrop.h"
#include "base/tensor.h"

/* Weights past this do not stay in a shared cache from one frame to the next. */
#define STACK_FROM_BYTES ((size_t)16 << 20)

/* Packed weights have the same limit as a frame. */
#define MAX_BYTES OM_MAX_FRAME_BYTES

OmBuffer *om_plan_add_buffer(OmPlan *plan, OmBufferKind kind, size_t size)
{
  OmBuffer *buffer = g_new(OmBuffer, 1);
  *buffer = (OmBuffer){.index = plan->buffers->len, .kind = kind, .size = size};
  g_ptr_array_add(plan->buffers, buffer);
  return buffer;
}

static void buffer_free(gpointer data)
{
  om_tensor_unref(((OmBuffer *)data)->constant);
  g_free(data);
}

void om_plan_count_uses(OmPlan *plan)
{
  for (guint i = 0; i < plan->buffers->len; i++) {
    OmBuffer *buffer = plan->buffers->pdata[i];
    buffer->writer = NULL;
    buffer->n_writers = buffer->n_reads = buffer->last_use = 0;
  }
  for (guint i = 0; i < plan->layers->len; i++) {
    OmLayer *layer = plan->layers->pdata[i];
    layer->index = i;
    for (guint r = 0; r < om_layer_n_reads(layer); r++) {
      OmBuffer *buffer = om_layer_read(layer, r)->buffer;
      if (buffer) {
        buffer->n_reads++;
        buffer->last_use = i;
      }
    }
    for (guint o = 0; o < layer->n_outputs; o++) {
      OmBuffer *buffer = layer->output[o].buffer;
      if (buffer->n_writers++ == 0)
        buffer->writer = layer;
      buffer->last_use = i;
    }
  }
}

/* From here on the plan's buffers and layers hold the constants that are still needed. */
static void release_constants(OmPlan *plan)
{
  g_autofree gboolean *needed = g_new0(gboolean, plan->graph->values->len);
  for (guint i = 0; i < plan->layers->len; i++) {
    const OmNode *node = om_layer_get_node(plan->layers->pdata[i]);
    g_autoptr(GPtrArray) reads = node ? om_node_list_reads(node) : NULL;
    for (guint r = 0; reads && r < reads->len; r++)
      if (reads->pdata[r])
        needed[((OmValue *)reads->pdata[r])->index] = TRUE;
  }
  for (guint i = 0; i < plan->graph->values->len; i++)
    if (!needed[i])
      g_clear_pointer(&((OmValue *)plan->graph->values->pdata[i])->constant, om_tensor_unref);
  for (guint i = 0; i < plan->buffers->len; i++) {
    OmBuffer *buffer = plan->buffers->pdata[i];
    if (!buffer->n_reads)
      g_clear_pointer(&buffer->constant, om_tensor_unref);
  }
}

/* Stops past the limit, since any number of layers can share one filter of the file. */
static void prepare_layers(OmPlan *plan)
{
  for (guint i = 0; i < plan->layers->len && plan->weights_size <= MAX_BYTES; i++) {
    OmLayer *layer = plan->layers->pdata[i];
    if (layer->class->prepare)
      layer->class->prepare(layer);
    const OmMap *output = layer->output;
    const double vectors = (double)output->images * output->height * output->width *
                           om_divide_up(output->channels, layer->kernels->lanes);
    layer->cycles +=
        layer->class->run ? vectors * (1 + 2 * layer->steps->len) : (double)output->buffer->size / 8;
    plan->cycles += layer->cycles;
    plan->weights_size += om_round_up(layer->weights_size, 64);
  }
}

static size_t measure_frame(const OmPlan *plan)
{
  size_t size = 0;
  for (guint i = 0; i < plan->stages->len; i++) {
    const OmStage *stage = &g_array_index(plan->stages, OmStage, i);
    size = MAX(size, stage->rings_size + stage->scratch_size);
  }
  for (guint i = 0; i < plan->outputs->len; i++)
    size += ((const OmBuffer *)plan->outputs->pdata[i])->size;
  return size + plan->arena_size;
}

static gboolean check_size(const OmPlan *plan, GError **error)
{
  return MAX(plan->weights_size, plan->frame_size) <= MAX_BYTES ||
         om_fail(error, OM_ERROR_LIMIT,
                 "the model needs at least %zu MiB of weights and %zu MiB for each frame, past the limit of "
                 "%zu MiB for either; use a smaller input size",
                 plan->weights_size >> 20, plan->frame_size >> 20, MAX_BYTES >> 20);
}

/* The weights lie in running order, so a layer that fetches past its own gets the next one's. */
static gboolean pack_layers(OmPlan *plan, GError **error)
{
  size_t longest_row = 0;
  for (guint i = 0; i < plan->layers->len; i++) {
    const OmLayer *layer = plan->layers->pdata[i];
    for (guint r = 0; layer->y.size && r < layer->inputs->len; r++) {
      const OmMap *input = om_layer_input(layer, r);
      longest_row = MAX(longest_row, (size_t)(input->width * input->pixel_stride + input->channels));
    }
  }
  plan->zeros = g_try_malloc0(longest_row * sizeof(float) + OM_TENSOR_SLACK);
  plan->weights = om_pages_new(plan->weights_size);
  if (!plan->weights || !plan->zeros)
    return om_fail(error, OM_ERROR_LIMIT, "there is not enough memory for %zu MiB of weights",
                   plan->weights_size >> 20);
  float *next = plan->weights;
  for (guint i = 0; i < plan->layers->len; i++) {
    OmLayer *layer = plan->layers->pdata[i];
    if (!layer->class->pack)
      continue;
    layer->weights = next;
    layer->class->pack(layer);
    next += om_round_up(layer->weights_size, 64) / sizeof(float);
  }
  return TRUE;
}

static void stage_clear(gpointer data)
{
  g_array_unref(((OmStage *)data)->bands);
}

OmPlan *om_plan_new(OmGraph *graph, const OmPlanOptions *options, GError **error)
{
  g_autoptr(OmPlan) plan = g_new(OmPlan, 1);
  *plan = (OmPlan){
      .graph = om_graph_ref(graph),
      .buffers = g_ptr_array_new_with_free_func(buffer_free),
      .layers = g_ptr_array_new_with_free_func((GDestroyNotify)om_layer_free),
      .inputs = g_ptr_array_new(),
      .outputs = g_ptr_array_new(),
      .stages = g_array_new(FALSE, FALSE, sizeof(OmStage)),
      .backdrops = om_backdrops_new(),
  };
  g_array_set_clear_func(plan->stages, stage_clear);
  om_plan_lower(plan, options);
  om_plan_prune(plan);
  om_plan_fuse(plan);
  release_constants(plan);
  prepare_layers(plan);
  om_plan_form_stages(plan);
  om_plan_lay_out_arena(plan);
  plan->frame_size = measure_frame(plan);
  plan->stack = plan->weights_size > STACK_FROM_BYTES ? OM_MAX_STACK : 1;
  return check_size(plan, error) && pack_layers(plan, error) ? g_steal_pointer(&plan) : NULL;
}

void om_plan_free(OmPlan *plan)
{
  om_backdrops_free(plan->backdrops);
  g_array_unref(plan->stages);
  g_ptr_array_unref(plan->inputs);
  g_ptr_array_unref(plan->outputs);
  g_ptr_array_unref(plan->layers);
  g_ptr_array_unref(plan->buffers);
  om_pages_free(plan->weights, plan->weights_size);
  g_free(plan->zeros);
  om_graph_unref(plan->graph);
  g_free(plan);
}
