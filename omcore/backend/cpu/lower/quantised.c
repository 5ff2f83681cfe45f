/* Rules for quantised models. No map holds bytes: a quantised tensor is its levels, whole numbers in floats,
 * which a convolution narrows as it stages them and scales as it finishes. The quantising nodes themselves
 * become general calls, which are pruned when every reader has looked through them. */
#include "backend/cpu/lower/lower.h"

#include "backend/cpu/ops/context.h"

typedef struct {
  float scale, zero_point;
} Quantisation;

static gboolean is_byte(const OmValue *value)
{
  return value->type == OM_TYPE_INT8 || value->type == OM_TYPE_UINT8;
}

/* From the node's input @index and the next, if they are the same for the whole tensor. */
static gboolean read_quantisation(const OmNode *node, guint index, Quantisation *q)
{
  q->zero_point = 0;
  return om_value_get_scalar(node->inputs[index], &q->scale) && q->scale > 0 &&
         (!om_node_input(node, index + 1) || om_value_get_scalar(node->inputs[index + 1], &q->zero_point));
}

static const OmLevels *keep_levels(OmLowering *l, const OmValue *value, const OmView *view, OmMap byte_offset)
{
  return om_place(l, value)->levels =
             view ? om_heap_copy(l->heap, &(OmLevels){view, byte_offset}, sizeof(OmLevels)) : NULL;
}

static const OmLevels *quantise(OmLowering *l, const OmView *view, const Quantisation *q,
                                const OmValue *result)
{
  const float offset = q->zero_point + (result->type == OM_TYPE_INT8 ? 128.0f : 0.0f);
  view = om_lower_step_by(l, view, OM_STEP_DIVIDE, q->scale);
  view = om_lower_step(l, view, (OmLayerStep){OM_STEP_CLAMP, -offset, 255 - offset});
  view = om_lower_step(l, view, (OmLayerStep){OM_STEP_ROUND});
  return keep_levels(l, result, view, (OmMap){om_lower_constant(l, &offset, 1)});
}

static const OmView *view_or_image(OmLowering *l, const OmValue *value)
{
  return om_place(l, value)->view ? om_place(l, value)->view : om_lower_image(l, value);
}

/* The levels of the node's input @index, if it takes them from the zero point in its input @zero_index. */
static const OmLevels *find_levels(OmLowering *l, const OmNode *node, guint zero_index)
{
  const OmValue *value = node->inputs[0], *zero = om_node_input(node, zero_index);
  const OmNode *maker = value->producer;
  if (!maker || !is_byte(value) || om_shape_count(&value->shape) < 1)
    return NULL;
  if (om_value_made_by(value, "DynamicQuantizeLinear"))
    return value == maker->outputs[0] && maker->n_outputs == 3 && zero == maker->outputs[2]
               ? om_place(l, value)->levels
               : NULL;
  const gboolean plain = om_value_made_by(value, "QuantizeLinear") != NULL;
  Quantisation q;
  float zero_point = 0;
  if ((!plain && !om_value_made_by(value, "QLinearConv")) || !read_quantisation(maker, plain ? 1 : 6, &q) ||
      (zero && !om_value_get_scalar(zero, &zero_point)) || zero_point != q.zero_point)
    return NULL;
  if (plain && !om_place(l, value)->levels)
    return quantise(l, view_or_image(l, maker->inputs[0]), &q, value);
  return om_place(l, value)->levels;
}

OmActivations om_lower_activations(OmLowering *l, const OmValue *value)
{
  const OmNode *node = om_value_made_by(value, "DequantizeLinear");
  Quantisation q;
  const OmLevels *levels = node && read_quantisation(node, 1, &q) ? find_levels(l, node, 2) : NULL;
  return (OmActivations){value, levels, levels ? q.scale : 1};
}

/* One value, or one for each of @count channels, as one for each. @value: NULL for @otherwise */
static float *read_per_channel(OmLowering *l, const OmValue *value, int64_t count, float otherwise)
{
  const float *given = value ? om_lower_read_constant(l, value, OM_TYPE_FLOAT32) : &otherwise;
  const int64_t n_given = value ? om_shape_count(&value->shape) : 1;
  if (!given || count > OM_MAX_VIEW_CHANNELS ||
      (n_given != 1 && (n_given != count || value->shape.rank != 1)))
    return NULL;
  float *values = OM_HEAP_NEW(l->heap, float, count);
  for (int64_t c = 0; c < count; c++)
    values[c] = given[c % n_given];
  return values;
}

static OmBuffer *subtract_zero_points(OmLowering *l, const OmValue *value, const OmValue *zero, int axis)
{
  const OmAround around = om_shape_around(&value->shape, axis, axis + 1);
  const float *zeros = read_per_channel(l, zero, around.length, 0);
  OmTensor *values = zeros ? om_tensor_convert(value->constant, OM_TYPE_FLOAT32, NULL) : NULL;
  if (!values)
    return NULL;
  float *next = values->data;
  for (int64_t row = 0; row < around.outer * around.length; row++)
    for (float *end = next + around.inner, zero_point = zeros[row % around.length]; next < end; next++)
      *next -= zero_point;
  OmBuffer *buffer = om_plan_add_buffer(l->plan, OM_BUFFER_CONSTANT, om_tensor_size(values));
  buffer->constant = values;
  return buffer;
}

/* Layers that share a filter share its floats too. */
static gboolean read_whole_weights(OmLowering *l, const OmValue *value, const OmValue *scale,
                                   const OmValue *zero, int axis, OmWeights *weights)
{
  if (!value->constant || !is_byte(value))
    return FALSE;
  OmWhole *whole = &om_place(l, value)->whole;
  if (!whole->buffer || whole->zero != zero || whole->axis != axis) {
    om_lower_count_copy(l, value->constant);
    *whole = (OmWhole){subtract_zero_points(l, value, zero, axis), zero, axis};
  }
  *weights = (OmWeights){whole->buffer ? om_tensor_ref(whole->buffer->constant) : NULL, TRUE,
                         read_per_channel(l, scale, value->shape.dims[axis], 1)};
  return weights->values && weights->scales;
}

/* Whether a DequantizeLinear has one scale and zero point, or lists of them along @axis. */
static gboolean varies_only_along(const OmNode *node, int axis)
{
  const OmValue *zero = om_node_input(node, 2);
  const int64_t own = om_node_get_int(node, "axis", 1);
  return (om_shape_count(&node->inputs[1]->shape) == 1 && (!zero || om_shape_count(&zero->shape) == 1)) ||
         (!om_node_get_int(node, "block_size", 0) &&
          (own == axis || own == axis - node->inputs[0]->shape.rank));
}

gboolean om_lower_weights(OmLowering *l, const OmValue *value, int axis, OmWeights *weights)
{
  if (value->type != OM_TYPE_FLOAT32 || om_shape_count(&value->shape) < 1)
    return FALSE;
  if (value->constant) {
    *weights = (OmWeights){om_tensor_ref(value->constant), FALSE,
                           read_per_channel(l, NULL, value->shape.dims[axis], 1)};
    return weights->scales != NULL;
  }
  const OmNode *node = om_value_made_by(value, "DequantizeLinear");
  return node && varies_only_along(node, axis) &&
         read_whole_weights(l, node->inputs[0], node->inputs[1], om_node_input(node, 2), axis, weights);
}

gboolean om_lower_dequantise(OmLowering *l, const OmNode *node)
{
  /* What has been dense so far is better left so. */
  const OmNode *quantiser = om_value_made_by(node->inputs[0], "QuantizeLinear");
  if (node->outputs[0]->type != OM_TYPE_FLOAT32 || (quantiser && !om_place(l, quantiser->inputs[0])->view))
    return FALSE;
  const OmActivations result = om_lower_activations(l, node->outputs[0]);
  return result.levels &&
         om_lower_give(l, node, om_lower_step_by(l, result.levels->view, OM_STEP_MULTIPLY, result.scale));
}

gboolean om_lower_qlinear_conv(OmLowering *l, const OmNode *node)
{
  om_lower_call(l, node);
  OmWindowed windowed;
  Quantisation in, out;
  g_auto(OmWeights) weights = {0};
  const OmValue *given_bias = om_node_input(node, 8);
  if (!om_lower_read_window(l, node, FALSE, &windowed) || !read_quantisation(node, 1, &in) ||
      !read_quantisation(node, 6, &out) ||
      !read_whole_weights(l, node->inputs[3], node->inputs[4], node->inputs[5], 0, &weights))
    return TRUE;
  const int64_t channels = node->outputs[0]->shape.dims[1];
  const OmActivations input = {node->inputs[0], find_levels(l, node, 2), in.scale};
  float *bias = read_per_channel(l, given_bias, channels, 0);
  for (int64_t c = 0; bias && c < channels; c++)
    bias[c] *= in.scale * weights.scales[c];
  if (input.levels && bias)
    quantise(l, om_lower_convolve(l, node, &windowed, &input, &weights, bias), &out, node->outputs[0]);
  return TRUE;
}

gboolean om_lower_dynamic_quantise(OmLowering *l, const OmNode *node)
{
  om_lower_call(l, node);
  const OmView *view = view_or_image(l, node->inputs[0]);
  if (!view || view->n_pieces > 1 || view->sizes[OM_AXIS_IMAGE] > 1 || node->n_outputs != 3)
    return TRUE;
  g_autoptr(GArray) runs = om_piece_list_runs(view->pieces, view->sizes[OM_AXIS_CHANNEL]);
  for (OmMap *run = (OmMap *)runs->data; run < (OmMap *)runs->data + runs->len; run++)
    if (run->channel_stride != 1)
      *run = om_map_swap_axes(*run);
  const OmMap range = om_lower_new_map(l, 1, 1, 1, OM_QUANTISER_CHANNELS);
  om_lower_add(l, om_quantiser_new((const OmMap *)runs->data, runs->len, &range));
  om_place(l, node->outputs[1])->dense = range.buffer;
  view = om_lower_step(l, view, (OmLayerStep){OM_STEP_DIVIDE, .operand = {range.buffer, OM_QUANTISER_SCALE}});
  view = om_lower_step(l, view, (OmLayerStep){OM_STEP_ROUND});
  view = om_lower_step(l, view, (OmLayerStep){OM_STEP_MAX, .operand = {range.buffer, OM_QUANTISER_LOWEST}});
  view = om_lower_step(l, view, (OmLayerStep){OM_STEP_MIN, .operand = {range.buffer, OM_QUANTISER_HIGHEST}});
  keep_levels(l, node->outputs[0], view, (OmMap){range.buffer, OM_QUANTISER_ZERO_POINT});
  return TRUE;
}

gboolean om_lower_cast(OmLowering *l, const OmNode *node)
{
  if (node->outputs[0]->type != OM_TYPE_FLOAT32)
    return FALSE;
  const OmNode *conv = om_value_made_by(node->inputs[0], "ConvInteger");
  if (!conv)
    return om_lower_give(l, node, om_place(l, node->inputs[0])->view);
  OmWindowed windowed;
  g_auto(OmWeights) weights = {0};
  const OmActivations input = {conv->inputs[0], find_levels(l, conv, 2), 1};
  l->node = conv;
  gboolean lowered = input.levels && om_lower_read_window(l, conv, FALSE, &windowed) &&
                     read_whole_weights(l, conv->inputs[1], NULL, om_node_input(conv, 3), 0, &weights) &&
                     om_lower_give(l, node, om_lower_convolve(l, conv, &windowed, &input, &weights, NULL));
  l->node = node;
  return lowered;
}
