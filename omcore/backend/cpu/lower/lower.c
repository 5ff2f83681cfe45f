/* The walk over the graph, and its inputs and outputs. */
#include "backend/cpu/lower/lower.h"

#include "backend/cpu/ops/evaluate.h"
#include "base/tensor.h"

static const struct {
  const char *op;
  OmRule *rule;
} rules[] = {
    {"Conv", om_lower_conv},
    {"ConvTranspose", om_lower_conv_transpose},
    {"MatMul", om_lower_matmul},
    {"Gemm", om_lower_matmul},
    {"MaxPool", om_lower_max_pool},
    {"AveragePool", om_lower_average_pool},
    {"GlobalAveragePool", om_lower_mean},
    {"ReduceMean", om_lower_mean},
    {"Resize", om_lower_resize},
    {"BatchNormalization", om_lower_batch_norm},
    {"Reshape", om_lower_reshape},
    {"Flatten", om_lower_reshape},
    {"Squeeze", om_lower_reshape},
    {"Unsqueeze", om_lower_reshape},
    {"Identity", om_lower_reshape},
    {"Transpose", om_lower_transpose},
    {"Concat", om_lower_concat},
    {"Split", om_lower_split},
    {"Slice", om_lower_slice},
    {"Gather", om_lower_gather},
    {"SpaceToDepth", om_lower_space_to_depth},
    {"Cast", om_lower_cast},
    {"DequantizeLinear", om_lower_dequantise},
    {"DynamicQuantizeLinear", om_lower_dynamic_quantise},
    {"QLinearConv", om_lower_qlinear_conv},
    /* These two know their own operators. */
    {NULL, om_lower_binary},
    {NULL, om_lower_activation},
};

gboolean om_lower_give(OmLowering *l, const OmNode *node, const OmView *view)
{
  om_place(l, node->outputs[0])->view = view;
  return view != NULL;
}

OmLayer *om_lower_add(OmLowering *l, OmLayer *layer)
{
  layer->name = l->node ? l->node->name : "";
  g_ptr_array_add(l->plan->layers, layer);
  l->heap->size += sizeof *layer + layer->inputs->len * sizeof(OmMap) + layer->tables_size;
  for (guint i = 0; i < layer->n_outputs; i++)
    layer->output[i].buffer->writer = layer;
  return layer;
}

const OmNode *om_value_made_by(const OmValue *value, const char *op)
{
  return value && value->producer && g_str_equal(value->producer->op, op) ? value->producer : NULL;
}

gboolean om_value_get_scalar(const OmValue *value, float *scalar)
{
  if (!value || !value->constant || om_tensor_count(value->constant) != 1)
    return FALSE;
  om_type_convert(scalar, OM_TYPE_FLOAT32, value->constant->data, value->type, 1);
  return TRUE;
}

const void *om_lower_read_constant(OmLowering *l, const OmValue *value, OmType type)
{
  if (!value || !value->constant)
    return NULL;
  const size_t count = om_tensor_count(value->constant);
  if (count > OM_MAX_LOWERED_COPY)
    return NULL;
  void *values = om_heap_alloc(l->heap, (count + 1) * om_type_size(type));
  om_type_convert(values, type, value->constant->data, value->type, count);
  return values;
}

void om_lower_count_copy(OmLowering *l, const OmTensor *constant)
{
  if (!g_hash_table_add(l->copied, constant->data))
    l->heap->size += om_tensor_count(constant) * sizeof(float);
}

static OmBuffer *add_buffer_for(OmLowering *l, const OmValue *value, OmBufferKind kind)
{
  size_t size = 0;
  return om_tensor_measure(value->type, &value->shape, &size, NULL)
             ? om_plan_add_buffer(l->plan, kind, size)
             : om_plan_add_buffer(l->plan, OM_BUFFER_DYNAMIC, 0);
}

void om_lower_call(OmLowering *l, const OmNode *node)
{
  g_autoptr(GPtrArray) reads = om_node_list_reads(node);
  OmBuffer **inputs = OM_HEAP_NEW(l->heap, OmBuffer *, reads->len),
           **outputs = OM_HEAP_NEW(l->heap, OmBuffer *, node->n_outputs);
  for (guint i = 0; i < reads->len; i++)
    inputs[i] = reads->pdata[i] ? om_lower_dense(l, reads->pdata[i]) : NULL;
  for (guint i = 0; i < node->n_outputs; i++)
    outputs[i] = om_place(l, node->outputs[i])->dense = add_buffer_for(l, node->outputs[i], OM_BUFFER_ARENA);
  om_lower_add(l, om_call_layer_new(node, inputs, outputs));
}

static gboolean has_static_shapes(const OmNode *node)
{
  for (guint i = 0; i < node->n_inputs; i++) {
    /* An empty constant is how some exporters leave an input out. */
    const OmValue *input = node->inputs[i];
    if (input && om_shape_count(&input->shape) <
                     (input->constant && i > 0 && !g_str_equal(node->op, "Concat") ? 0 : 1))
      return FALSE;
  }
  for (guint i = 0; i < node->n_outputs; i++)
    if (om_shape_count(&node->outputs[i]->shape) < 1)
      return FALSE;
  return node->n_inputs > 0 && node->inputs[0] && node->n_outputs > 0;
}

static void lower_node(OmLowering *l, const OmNode *node)
{
  l->node = node;
  /* A picture of another type is float32 already, so its cast must not become a call. */
  const gboolean by_rule =
      has_static_shapes(node) &&
      (om_lower_has_room(l) || (g_str_equal(node->op, "Cast") && !node->inputs[0]->producer));
  for (size_t i = 0; by_rule && i < G_N_ELEMENTS(rules); i++)
    if ((!rules[i].op || g_str_equal(rules[i].op, node->op)) && rules[i].rule(l, node))
      return;
  om_lower_call(l, node);
}

/* Bytes are a quarter of the traffic between the thread that prepares a frame and the core that runs it, and
 * show where the letterbox is. They are worth their rounding where there is a network to feed. */
static gboolean wants_bytes(const OmGraph *graph, const OmValue *input, const OmImageFormat *image)
{
  if (!om_type_is_float(image->type) || input->shape.rank != 4 || input->shape.dims[0] != 1 ||
      om_shape_count(&input->shape) != (int64_t)image->width * image->height * image->channels ||
      g_ptr_array_find(graph->outputs, input, NULL))
    return FALSE;
  gboolean convolves = FALSE;
  for (guint i = 0; i < graph->nodes->len; i++) {
    const OmNode *node = graph->nodes->pdata[i];
    convolves |= g_str_has_prefix(node->op, "Conv") || g_str_equal(node->op, "QLinearConv");
    /* A view holds float32, so another type must only be cast to that. */
    g_autoptr(GPtrArray) reads = input->type == OM_TYPE_FLOAT32 ? NULL : om_node_list_reads(node);
    if (reads && g_ptr_array_find(reads, input, NULL) &&
        !(g_str_equal(node->op, "Cast") && node->outputs[0]->type == OM_TYPE_FLOAT32))
      return FALSE;
  }
  return convolves;
}

static OmBuffer *lower_picture(OmLowering *l, const OmValue *input, const OmImageFormat *image)
{
  OmBuffer *bytes = om_plan_add_buffer(l->plan, OM_BUFFER_INPUT, om_shape_count(&input->shape));
  const OmMap map = om_lower_new_planar_map(
      l, &(OmMap){.images = 1, .height = image->height, .width = image->width, .channels = image->channels});
  l->plan->picture = om_lower_add(l, om_picture_new(bytes, image->mean, image->std, &map));
  l->plan->picture->name = input->name;
  om_place(l, input)->view =
      om_view_new(l->heap, 1, map.channels, om_piece_new(l->heap, &map), image->layout == OM_IMAGE_PACKED);
  return bytes;
}

/* A result is written straight into its output tensor, unless it is an input, a constant or part of more. */
static OmBuffer *lower_output(OmLowering *l, OmValue *value)
{
  l->node = value->producer;
  OmBuffer *buffer = om_lower_dense(l, value);
  if (buffer->kind == OM_BUFFER_DYNAMIC)
    return buffer;
  if (buffer->kind == OM_BUFFER_ARENA &&
      buffer->size == om_shape_count(&value->shape) * om_type_size(value->type)) {
    buffer->kind = OM_BUFFER_OUTPUT;
    return buffer;
  }
  OmNode *copy = om_graph_add_node(l->plan->graph, value->name, "Identity", &value, 1);
  om_value_declare(om_node_add_output(copy, value->name), value->type, &value->shape);
  OmBuffer *output = add_buffer_for(l, value, OM_BUFFER_OUTPUT);
  om_lower_add(l, om_call_layer_new(copy, &buffer, &output));
  return output;
}

void om_plan_lower(OmPlan *plan, const OmPlanOptions *options)
{
  const OmGraph *graph = plan->graph;
  g_autoptr(GPtrArray) blocks = g_ptr_array_new_with_free_func(g_free);
  g_autofree OmPlace *places = g_new0(OmPlace, graph->values->len);
  g_autoptr(GHashTable) exported = g_hash_table_new(NULL, NULL), copied = g_hash_table_new(NULL, NULL);
  OmLowering l = {plan,
                  options->precision,
                  &(OmHeap){blocks},
                  places,
                  exported,
                  copied,
                  .lanes = OM_ISA_CHOOSE(om_kernels)->lanes};
  for (guint i = 0; i < graph->inputs->len; i++) {
    const OmValue *input = graph->inputs->pdata[i];
    if (options->image && i == options->image_input && wants_bytes(graph, input, options->image))
      g_ptr_array_add(plan->inputs, lower_picture(&l, input, options->image));
    else
      g_ptr_array_add(plan->inputs, om_place(&l, input)->dense = add_buffer_for(&l, input, OM_BUFFER_INPUT));
  }
  for (guint i = 0; i < graph->nodes->len; i++)
    lower_node(&l, graph->nodes->pdata[i]);
  for (guint i = 0; i < graph->outputs->len; i++)
    g_ptr_array_add(plan->outputs, lower_output(&l, graph->outputs->pdata[i]));
}
