/* Gives element-wise steps to the layer that makes their input, and folds into a filter's scales and biases
 * those that are only constant factors and offsets. */
#include "backend/cpu/plan/plan.h"

#include <math.h>

/* The layer that writes exactly @map, for @reader alone, and has room for its steps. */
static OmLayer *sole_producer(const OmMap *map, const OmLayer *reader)
{
  const OmBuffer *buffer = map->buffer;
  if (!buffer || buffer->kind != OM_BUFFER_ARENA || buffer->n_reads != 1 || buffer->n_writers != 1)
    return NULL;
  OmLayer *writer = buffer->writer;
  return writer->takes_steps && om_map_equal(map, writer->output) &&
                 writer->steps->len + reader->steps->len <= OM_MAX_STEPS
             ? writer
             : NULL;
}

/* Where the order of the first step's two sides is free, either may take it; the later one then need not
 * move. */
static OmLayer *choose_producer(OmLayer *layer)
{
  OmMap *input = om_layer_input(layer, 0);
  OmLayer *producer = sole_producer(input, layer);
  OmLayerStep *step = om_layer_step(layer, 0);
  OmLayer *other = step->kind == OM_STEP_ADD || step->kind == OM_STEP_MULTIPLY
                       ? sole_producer(&step->operand, layer)
                       : NULL;
  if (!other || (producer && producer->index > other->index))
    return producer;
  const OmMap operand = step->operand;
  step->operand = *input;
  *input = operand;
  return other;
}

static gboolean reads_later_than(const OmLayer *layer, guint index)
{
  for (guint i = 0; i < layer->steps->len; i++) {
    const OmBuffer *buffer = om_layer_step(layer, i)->operand.buffer;
    if (buffer && buffer->writer && (buffer->n_writers > 1 || buffer->writer->index > index))
      return TRUE;
  }
  return FALSE;
}

/* The step's constant for each channel, if it has one and is the same for every pixel. */
static const float *channel_constants(const OmLayerStep *step)
{
  const OmMap *operand = &step->operand;
  if (!operand->buffer || !operand->buffer->constant || operand->image_stride || operand->row_stride ||
      operand->pixel_stride)
    return NULL;
  return (const float *)operand->buffer->constant->data + operand->offset;
}

static gboolean fold_step(OmLayer *layer, const OmLayerStep *step)
{
  const float *constants = channel_constants(step);
  if (!constants || step->kind > OM_STEP_DIVIDE)
    return FALSE;
  const ptrdiff_t stride = step->operand.channel_stride;
  for (int c = 0; c < layer->output->channels; c++)
    if (!isfinite(step->kind == OM_STEP_DIVIDE ? 1 / constants[c * stride] : constants[c * stride]))
      return FALSE;
  for (int c = 0; c < layer->output->channels; c++) {
    const float value = constants[c * stride];
    const float factor = step->kind == OM_STEP_MULTIPLY        ? value
                         : step->kind == OM_STEP_DIVIDE        ? 1 / value
                         : step->kind == OM_STEP_SUBTRACT_FROM ? -1.0f
                                                               : 1.0f;
    const float offset = step->kind == OM_STEP_SUBTRACT                                     ? -value
                         : step->kind == OM_STEP_ADD || step->kind == OM_STEP_SUBTRACT_FROM ? value
                                                                                            : 0;
    layer->scales[c] *= factor;
    layer->bias[c] = layer->bias[c] * factor + offset;
  }
  return TRUE;
}

/* A rectifier and then a quantiser are clamp, divide, clamp: with the division first, the clamps merge. */
static gboolean fold_past_clamp(OmLayer *layer)
{
  if (layer->steps->len < 3)
    return FALSE;
  OmLayerStep *first = om_layer_step(layer, 0), *divide = first + 1, *second = first + 2;
  const float *divisor = channel_constants(divide);
  if (first->kind != OM_STEP_CLAMP || divide->kind != OM_STEP_DIVIDE || second->kind != OM_STEP_CLAMP ||
      !divisor || divide->operand.channel_stride || *divisor <= 0 || !fold_step(layer, divide))
    return FALSE;
  const float low = fminf(fmaxf(first->a / *divisor, second->a), second->b);
  second->b = fminf(fmaxf(first->b / *divisor, second->a), second->b);
  second->a = low;
  g_array_remove_range(layer->steps, 0, 2);
  return TRUE;
}

static void fold_steps(OmLayer *layer)
{
  while (layer->scales && layer->steps->len) {
    if (fold_step(layer, om_layer_step(layer, 0)))
      g_array_remove_index(layer->steps, 0);
    else if (!fold_past_clamp(layer))
      break;
  }
}

void om_plan_fuse(OmPlan *plan)
{
  gsize count = 0;
  g_autofree OmLayer **layers = (OmLayer **)g_ptr_array_steal(plan->layers, &count);
  for (gsize i = 0; i < count; i++) {
    OmLayer *layer = layers[i], *producer = om_layer_is_steps(layer) ? choose_producer(layer) : NULL;
    if (!producer) {
      fold_steps(layer);
      continue;
    }
    layers[i] = NULL;
    if (reads_later_than(layer, producer->index)) {
      layers[producer->index] = NULL;
      layers[producer->index = i] = producer;
    }
    g_array_append_vals(producer->steps, layer->steps->data, layer->steps->len);
    *producer->output = *layer->output;
    producer->output->buffer->writer = producer;
    fold_steps(producer);
    om_layer_free(layer);
  }
  for (gsize i = 0; i < count; i++)
    if (layers[i])
      g_ptr_array_add(plan->layers, layers[i]);
  om_plan_count_uses(plan);
}
