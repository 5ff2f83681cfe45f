/* Rules for element-wise operators on values that are in maps already. Each makes a layer of one step, and
 * fusion joins them later. */
#include "backend/cpu/lower/lower.h"

#include "backend/cpu/ops/context.h"

#include <math.h>

/* A planar input is worked on with its axes swapped, so the operand must then be the same for all pixels. */
static OmMap add_step(OmLowering *l, const OmMap *input, OmLayerStep step)
{
  const gboolean planar = input->channel_stride != 1;
  const OmMap output = planar
                           ? om_lower_new_planar_map(l, input)
                           : om_lower_new_map(l, input->images, input->height, input->width, input->channels);
  const OmMap from = planar ? om_map_swap_axes(*input) : *input,
              to = planar ? om_map_swap_axes(output) : output;
  if (planar)
    step.operand = om_map_swap_axes(step.operand);
  g_array_append_val(om_lower_add(l, om_steps_new(&from, &to))->steps, step);
  return output;
}

static OmMap step_on_strand(OmLowering *l, const OmStrand *strand, gconstpointer step)
{
  return add_step(l, &strand->map, *(const OmLayerStep *)step);
}

const OmView *om_lower_step(OmLowering *l, const OmView *view, OmLayerStep step)
{
  if (!view)
    return NULL;
  const int channels = view->sizes[OM_AXIS_CHANNEL];
  OmPiece *pieces = OM_HEAP_NEW(l->heap, OmPiece, view->n_pieces);
  for (int i = 0; i < view->n_pieces; i++)
    pieces[i] = om_lower_each_strand(l, &view->pieces[i], channels, TRUE, step_on_strand, &step);
  return om_view_with_pieces(l->heap, view, channels, pieces);
}

const OmView *om_lower_step_by(OmLowering *l, const OmView *view, OmStepKind kind, float operand)
{
  return om_lower_step(l, view, (OmLayerStep){kind, .operand.buffer = om_lower_constant(l, &operand, 1)});
}

/* The other side of a binary operator: a view like the first, or a dense tensor that broadcasts to it. */
typedef struct {
  const OmView *view;
  OmBuffer *buffer;
  int64_t strides[OM_N_AXES];
} Operand;

static gboolean find_broadcast(const OmView *view, const OmShape *shape, const OmShape *from,
                               int64_t *strides)
{
  int64_t dim_strides[OM_MAX_RANK] = {0};
  for (int dim = 0; dim < from->rank; dim++)
    dim_strides[shape->rank - from->rank + dim] =
        from->dims[dim] > 1 ? om_shape_span(from, dim + 1, from->rank) : 0;
  return om_view_find_strides(view, shape, dim_strides, strides);
}

static const OmView *combine(OmLowering *l, const OmView *view, OmStepKind kind, const Operand *operand)
{
  const int channels = view->sizes[OM_AXIS_CHANNEL];
  OmPiece *pieces = OM_HEAP_NEW(l->heap, OmPiece, view->n_pieces);
  for (int i = 0; i < view->n_pieces; i++) {
    OmMap other = operand->view ? om_lower_simple(l, &operand->view->pieces[i], channels, TRUE)
                                : om_view_place_piece(view, i, operand->buffer, 0, operand->strides);
    const OmMap input = om_lower_simple(l, &view->pieces[i], channels, other.pixel_stride <= 1);
    if (input.channel_stride == 1 && other.channel_stride > 1) {
      const OmPiece unpacked = om_piece_new(l->heap, &other);
      other = om_lower_simple(l, &unpacked, channels, FALSE);
    }
    const OmMap output = add_step(l, &input, (OmLayerStep){kind, .operand = other});
    pieces[i] = om_piece_new(l->heap, &output);
  }
  return om_view_with_pieces(l->heap, view, channels, pieces);
}

static OmBuffer *dense_operand(OmLowering *l, const OmValue *value)
{
  OmPlace *place = om_place(l, value);
  if (value->constant && !place->operand) {
    om_lower_count_copy(l, value->constant);
    place->operand = om_lower_constant(l, value->constant->data, om_tensor_count(value->constant));
  }
  return value->constant ? place->operand : om_lower_dense(l, value);
}

static const OmView *combine_values(OmLowering *l, const OmShape *shape, const OmValue *value,
                                    OmStepKind kind, const OmValue *other)
{
  const OmView *view = om_place(l, value)->view, *other_view = om_place(l, other)->view;
  const int64_t count = om_shape_count(&other->shape);
  if (!view || om_shape_count(&value->shape) != om_shape_count(shape) || other->type != OM_TYPE_FLOAT32 ||
      (other->constant && count > OM_MAX_LOWERED_COPY))
    return NULL;
  Operand operand = {other_view && om_view_matches(view, other_view) ? other_view : NULL};
  if (!operand.view && !find_broadcast(view, shape, &other->shape, operand.strides))
    return NULL;
  if (!operand.view)
    operand.buffer = dense_operand(l, other);
  return count == 1 && !operand.view
             ? om_lower_step(l, view, (OmLayerStep){kind, .operand.buffer = operand.buffer})
             : combine(l, view, kind, &operand);
}

/* If @value is @op of something and the scalar @constant, that something. Only Div cares for the order. */
static const OmValue *peel(const OmValue *value, const char *op, float constant)
{
  const OmNode *node = om_value_made_by(value, op);
  float scalar = 0;
  for (int side = 1; node && side >= (g_str_equal(op, "Div") ? 1 : 0); side--)
    if (om_value_get_scalar(node->inputs[side], &scalar) &&
        fabsf(scalar - constant) <= 1e-6f * fabsf(constant))
      return node->inputs[1 - side];
  return NULL;
}

static gboolean read_clip(const OmNode *node, OmLayerStep *step)
{
  *step = (OmLayerStep){OM_STEP_CLAMP, -INFINITY, INFINITY};
  return (!om_node_input(node, 1) || om_value_get_scalar(node->inputs[1], &step->a)) &&
         (!om_node_input(node, 2) || om_value_get_scalar(node->inputs[2], &step->b));
}

/* Whether @x times @gate is a known activation of some @input, times some @factor. */
static gboolean match_gate(const OmValue *x, const OmValue *gate, const OmValue **input, OmLayerStep *step,
                           float *factor)
{
  const OmNode *node = NULL;
  const OmValue *inner = NULL;
  *input = x;
  *factor = 1;
  if ((inner = peel(gate, "Div", 6)) || (inner = peel(gate, "Mul", 1.0f / 6))) {
    gate = inner;
    *factor = 1.0f / 6;
  }
  if ((node = om_value_made_by(gate, "Sigmoid"))) {
    *step = (OmLayerStep){OM_STEP_SILU};
    return node->inputs[0] == x;
  }
  if ((node = om_value_made_by(gate, "HardSigmoid"))) {
    *step = (OmLayerStep){OM_STEP_HARD_SWISH, om_node_get_float(node, "alpha", 0.2f),
                          om_node_get_float(node, "beta", 0.5f)};
    return node->inputs[0] == x;
  }
  if ((node = om_value_made_by(gate, "Clip")) && read_clip(node, step) && step->a == 0 && step->b == 6) {
    *step = (OmLayerStep){OM_STEP_HARD_SWISH, 1.0f / 6, 0.5f};
    *factor *= 6;
    return peel(node->inputs[0], "Add", 3) == x;
  }
  /* GELU is x / 2 * (1 + erf(x / sqrt 2)), with the half at either place. */
  if ((inner = peel(gate, "Mul", 0.5f))) {
    gate = inner;
    *factor /= 2;
  }
  if (!(node = om_value_made_by(peel(gate, "Add", 1), "Erf")))
    return FALSE;
  *step = (OmLayerStep){OM_STEP_GELU};
  *input = peel(node->inputs[0], "Div", (float)G_SQRT2);
  if (!*input)
    *input = peel(node->inputs[0], "Mul", (float)(1 / G_SQRT2));
  *factor *= *input == x ? 2 : 1;
  return *input && (*input == x || *input == peel(x, "Mul", 0.5f));
}

static const OmView *lower_gated(OmLowering *l, const OmValue *x, const OmValue *gate)
{
  const OmValue *input = NULL;
  OmLayerStep step;
  float factor = 1;
  if (!match_gate(x, gate, &input, &step, &factor))
    return NULL;
  const OmView *view = om_lower_step(l, om_place(l, input)->view, step);
  return fabsf(factor - 1) < 1e-6f ? view : om_lower_step_by(l, view, OM_STEP_MULTIPLY, factor);
}

gboolean om_lower_binary(OmLowering *l, const OmNode *node)
{
  static const struct {
    const char *op;
    OmStepKind kind, swapped;
  } operators[] = {
      {"Add", OM_STEP_ADD, OM_STEP_ADD},
      {"Sum", OM_STEP_ADD, OM_STEP_ADD},
      {"Sub", OM_STEP_SUBTRACT, OM_STEP_SUBTRACT_FROM},
      {"Mul", OM_STEP_MULTIPLY, OM_STEP_MULTIPLY},
      {"Div", OM_STEP_DIVIDE, OM_STEP_DIVIDE_INTO},
      {"Max", OM_STEP_MAX, OM_STEP_MAX},
      {"Min", OM_STEP_MIN, OM_STEP_MIN},
      {"PRelu", OM_STEP_PRELU, OM_STEP_PRELU},
  };
  size_t i = 0;
  while (i < G_N_ELEMENTS(operators) && !g_str_equal(operators[i].op, node->op))
    i++;
  if (i == G_N_ELEMENTS(operators) || node->n_inputs != 2)
    return FALSE;
  const OmValue *a = node->inputs[0], *b = node->inputs[1];
  const OmShape *shape = &node->outputs[0]->shape;
  const OmStepKind kind = operators[i].kind;
  if (kind == OM_STEP_MULTIPLY &&
      (om_lower_give(l, node, lower_gated(l, a, b)) || om_lower_give(l, node, lower_gated(l, b, a))))
    return TRUE;
  return om_lower_give(l, node, combine_values(l, shape, a, kind, b)) ||
         (kind != OM_STEP_PRELU &&
          om_lower_give(l, node, combine_values(l, shape, b, operators[i].swapped, a)));
}

static gboolean read_activation(const OmNode *node, OmLayerStep *step)
{
  static const struct {
    const char *op;
    OmLayerStep step;
  } fixed[] = {
      {"Relu", {OM_STEP_CLAMP, 0, INFINITY}},
      {"Sigmoid", {OM_STEP_SIGMOID}},
      {"HardSwish", {OM_STEP_HARD_SWISH, 1.0f / 6, 0.5f}},
      {"Abs", {OM_STEP_ABS}},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++)
    if (g_str_equal(fixed[i].op, node->op)) {
      *step = fixed[i].step;
      return TRUE;
    }
  if (g_str_equal(node->op, "Clip"))
    return read_clip(node, step);
  if (g_str_equal(node->op, "LeakyRelu")) {
    *step = (OmLayerStep){OM_STEP_LEAKY, om_node_get_float(node, "alpha", 0.01f)};
    return TRUE;
  }
  *step = (OmLayerStep){OM_STEP_GELU};
  return g_str_equal(node->op, "Gelu") &&
         g_str_equal(om_node_get_string(node, "approximate", "none"), "none");
}

gboolean om_lower_activation(OmLowering *l, const OmNode *node)
{
  const OmView *view = om_place(l, node->inputs[0])->view;
  OmLayerStep step;
  if (view && g_str_equal(node->op, "HardSigmoid")) {
    view = om_lower_step_by(l, view, OM_STEP_MULTIPLY, om_node_get_float(node, "alpha", 0.2f));
    view = om_lower_step_by(l, view, OM_STEP_ADD, om_node_get_float(node, "beta", 0.5f));
    return om_lower_give(l, node, om_lower_step(l, view, (OmLayerStep){OM_STEP_CLAMP, 0, 1}));
  }
  return view && read_activation(node, &step) && om_lower_give(l, node, om_lower_step(l, view, step));
}

gboolean om_lower_batch_norm(OmLowering *l, const OmNode *node)
{
  const OmShape *shape = &node->inputs[0]->shape;
  const OmView *view = om_place(l, node->inputs[0])->view;
  if (!view || shape->rank < 2 || node->n_outputs > 1 || om_node_get_int(node, "training_mode", 0))
    return FALSE;
  enum { SCALE = 1, BIAS, MEAN, VARIANCE };
  float *given[VARIANCE + 1];
  for (int i = SCALE; i <= VARIANCE; i++)
    if (om_shape_count(&node->inputs[i]->shape) != shape->dims[1] ||
        !(given[i] = (float *)om_lower_read_constant(l, node->inputs[i], OM_TYPE_FLOAT32)))
      return FALSE;
  for (int64_t c = 0; c < shape->dims[1]; c++) {
    given[SCALE][c] /= sqrtf(given[VARIANCE][c] + om_node_get_float(node, "epsilon", 1e-5f));
    given[BIAS][c] -= given[MEAN][c] * given[SCALE][c];
  }
  Operand operand = {.buffer = om_lower_constant(l, given[SCALE], shape->dims[1])};
  if (!om_view_find_strides(view, shape, (const int64_t[OM_MAX_RANK]){0, 1}, operand.strides))
    return FALSE;
  view = combine(l, view, OM_STEP_MULTIPLY, &operand);
  operand.buffer = om_lower_constant(l, given[BIAS], shape->dims[1]);
  return om_lower_give(l, node, combine(l, view, OM_STEP_ADD, &operand));
}
