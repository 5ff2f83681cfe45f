/* Reads an operator's inputs and emits the nodes that make its results. */
#include "import/lift/lifter.h"

#include <string.h>

void lift_take_error(Op *op, GError *error)
{
  if (!error)
    return;
  if (op->lifter->error)
    g_error_free(error);
  else
    g_propagate_prefixed_error(&op->lifter->error, error, "operator \"%s\" (%s): ", op->def->name,
                               op->type ? op->type->name : op->def->type);
}

void lift_fail(Op *op, OmError code, const char *format, ...)
{
  if (op->lifter->error)
    return;
  va_list arguments;
  va_start(arguments, format);
  lift_take_error(op, g_error_new_valist(OM_ERROR, code, format, arguments));
  va_end(arguments);
}

OmShape lift_origin_shape(Op *op, const Om__TensorDesc *desc)
{
  OmShape shape = {OM_UNKNOWN};
  GError *error = NULL;
  if (desc && !om_desc_origin_shape(desc, &shape, &error)) {
    lift_take_error(op, error);
    return (OmShape){OM_UNKNOWN};
  }
  return lift_check_shape(op, &shape) ? shape : (OmShape){OM_UNKNOWN};
}

gboolean lift_desc_is(const Om__TensorDesc *desc, const char *origin_format)
{
  return desc && g_str_equal(om_desc_origin_format(desc), origin_format);
}

OmType lift_widen(OmType type)
{
  return type == OM_TYPE_FLOAT16 || type == OM_TYPE_BFLOAT16 ? OM_TYPE_FLOAT32 : type;
}

gboolean lift_has_input(const Op *op, guint index)
{
  return index < op->n_inputs && (op->inputs[index].constant || op->inputs[index].operand.value);
}

Operand lift_input(Op *op, guint index)
{
  if (!lift_has_input(op, index)) {
    lift_fail(op, OM_ERROR_INVALID, "input %u is missing", index);
    return (Operand){0};
  }
  const Port *port = &op->inputs[index];
  if (port->aipp)
    lift_fail(op, OM_ERROR_UNSUPPORTED, "it reads a picture that has not passed its AIPP");
  return port->constant ? lift_constant(op, port, 1)
                        : lift_convey(op, port->operand, port->from, port->to, FALSE);
}

int lift_input_ints(Op *op, guint index, int64_t *values)
{
  Operand list = lift_input(op, index);
  OmTensor *constant = list.value ? list.value->constant : NULL;
  gboolean is_short = constant && om_tensor_count(constant) <= 2 * OM_MAX_RANK;
  g_autoptr(OmTensor) ints = is_short ? om_tensor_convert(constant, OM_TYPE_INT64, NULL) : NULL;
  if (!ints) {
    lift_fail(op, OM_ERROR_UNSUPPORTED, "input %u must be a short constant list", index);
    return 0;
  }
  memcpy(values, ints->data, om_tensor_size(ints));
  return om_tensor_count(ints);
}

gboolean lift_expect_rank(Op *op, const Operand *x, int rank)
{
  if (x->shape.rank != rank)
    lift_fail(op, OM_ERROR_UNSUPPORTED, "a tensor has %d dimensions where %d are needed", x->shape.rank,
              rank);
  return !op->lifter->error;
}

int lift_axis(Op *op, const Operand *x, int64_t axis)
{
  if (axis >= -x->shape.rank && axis < x->shape.rank)
    return axis < 0 ? axis + x->shape.rank : axis;
  lift_fail(op, OM_ERROR_INVALID, "a tensor of %d dimensions has no axis %" G_GINT64_FORMAT, x->shape.rank,
            axis);
  return 0;
}

int lift_value_axis(const Operand *x, int axis)
{
  static const int turned[] = {0, 2, 3, 1};
  return x->turned ? turned[axis] : axis;
}

OmNode *lift_node(Op *op, const char *type, OmValue *const *inputs, guint count)
{
  OmNode *node = om_graph_add_node(op->lifter->graph, lift_name(op, op->def->name), type, inputs, count);
  om_node_add_output(node, NULL);
  lift_check_graph(op);
  return node;
}

OmValue *lift_result(OmNode *node)
{
  return node->outputs[0];
}

OmValue *lift_emit(Op *op, const char *type, OmValue *const *inputs, guint count)
{
  return lift_result(lift_node(op, type, inputs, count));
}

OmValue *lift_ints(Op *op, const int64_t *values, size_t count)
{
  g_autoptr(OmTensor) tensor =
      om_tensor_new_copy(OM_TYPE_INT64, OM_SHAPE(count), values, count * sizeof *values, NULL);
  return om_graph_add_constant(op->lifter->graph, NULL, tensor);
}

OmValue *lift_scalar(Op *op, double value, OmType type)
{
  g_autoptr(OmTensor) wide = om_tensor_new_copy(OM_TYPE_FLOAT64, &(OmShape){0}, &value, sizeof value, NULL);
  GError *error = NULL;
  g_autoptr(OmTensor) tensor = om_tensor_convert(wide, type, &error);
  lift_take_error(op, error);
  return tensor ? om_graph_add_constant(op->lifter->graph, NULL, tensor) : NULL;
}

OmValue *lift_transpose(Op *op, OmValue *value, const int64_t *order, size_t count)
{
  size_t in_place = 0;
  while (in_place < count && order[in_place] == (int64_t)in_place)
    in_place++;
  if (in_place == count)
    return value;
  OmNode *node = lift_node(op, "Transpose", OM_VALUES(value));
  om_node_set_ints(node, "perm", order, count);
  return lift_result(node);
}

OmValue *lift_plain(Op *op, Operand x)
{
  return x.turned ? lift_transpose(op, x.value, OM_INTS(0, 2, 3, 1)) : x.value;
}

Operand lift_reshape(Op *op, Operand x, const OmShape *shape)
{
  if (om_shape_may_equal(&x.shape, shape)) {
    if (x.shape.rank == OM_UNKNOWN)
      x.shape = *shape;
    return x;
  }
  int64_t from = om_shape_count(&x.shape), to = om_shape_count(shape);
  int unknown = 0;
  for (int i = 0; i < shape->rank; i++)
    unknown += shape->dims[i] == OM_UNKNOWN;
  if (unknown > 1 || (from != to && from != OM_UNKNOWN && to != OM_UNKNOWN)) {
    g_autofree char *before = om_shape_to_string(&x.shape), *after = om_shape_to_string(shape);
    lift_fail(op, OM_ERROR_UNSUPPORTED, "a tensor of %s cannot be read as %s", before, after);
  }
  /* With one channel or one pixel, both orders are the same in memory. */
  gboolean same = x.turned && (x.shape.dims[3] == 1 || (x.shape.dims[1] == 1 && x.shape.dims[2] == 1));
  OmValue *value = same ? x.value : lift_plain(op, x);
  return (Operand){lift_emit(op, "Reshape", OM_VALUES(value, lift_ints(op, shape->dims, shape->rank))),
                   *shape, x.type};
}

Operand lift_cast(Op *op, Operand x, OmType type)
{
  if (x.type == type)
    return x;
  OmNode *node = lift_node(op, "Cast", OM_VALUES(x.value));
  om_node_set_int(node, "to", type);
  return (Operand){lift_result(node), x.shape, type, x.turned};
}

static OmShape to_nchw(const OmShape *s)
{
  return *OM_SHAPE(s->dims[0], s->dims[3], s->dims[1], s->dims[2]);
}

static OmShape to_nhwc(const OmShape *s)
{
  return *OM_SHAPE(s->dims[0], s->dims[2], s->dims[3], s->dims[1]);
}

Operand lift_to_nchw(Op *op, Operand x)
{
  OmValue *value = x.turned ? x.value : lift_transpose(op, x.value, OM_INTS(0, 3, 1, 2));
  return (Operand){value, to_nchw(&x.shape), x.type};
}

Operand lift_to_nhwc(Op *op, Operand x)
{
  return (Operand){lift_plain(op, x), to_nhwc(&x.shape), x.type, TRUE};
}

static gboolean is_stored(const Om__TensorDesc *desc, const char *format)
{
  return g_str_equal(om_desc_format(desc), format);
}

/* Whether a picture of the one order is stored in the other. */
static gboolean is_stored_turned(const Om__TensorDesc *desc, const OmShape *shape)
{
  gboolean nhwc = lift_desc_is(desc, "NHWC");
  if (shape->rank != 4 || !(nhwc || lift_desc_is(desc, "NCHW")) || !is_stored(desc, nhwc ? "NCHW" : "NHWC"))
    return FALSE;
  OmShape stored, turned = nhwc ? to_nchw(shape) : to_nhwc(shape);
  return om_desc_shape(desc, &stored, NULL) && om_shape_equal(&stored, &turned);
}

static Operand turn(Op *op, Operand x, gboolean from_nhwc)
{
  return from_nhwc ? lift_to_nchw(op, x) : lift_to_nhwc(op, x);
}

/* The compiler removes reshapes, and transposes that a change of layout can do instead. */
Operand lift_convey(Op *op, Operand x, const Om__TensorDesc *from, const Om__TensorDesc *to,
                    gboolean converts)
{
  OmShape shape = lift_origin_shape(op, to);
  if (!from || !to)
    return lift_reshape(op, x, &shape);
  gboolean from_nhwc = lift_desc_is(from, "NHWC"), to_nhwc_order = lift_desc_is(to, "NHWC");
  if (converts || is_stored(from, "NC1HWC0") || is_stored(to, "NC1HWC0")) {
    OmShape turned = from_nhwc ? to_nchw(&x.shape) : to_nhwc(&x.shape);
    gboolean opposed = from_nhwc ? lift_desc_is(to, "NCHW") : to_nhwc_order && lift_desc_is(from, "NCHW");
    if (opposed && x.shape.rank == 4 && shape.rank == 4 && om_shape_may_equal(&turned, &shape))
      x = turn(op, x, from_nhwc);
    return lift_reshape(op, x, &shape);
  }
  if (is_stored_turned(from, &x.shape))
    x = turn(op, x, from_nhwc);
  if (!is_stored_turned(to, &shape))
    return lift_reshape(op, x, &shape);
  OmShape stored = to_nhwc_order ? to_nchw(&shape) : to_nhwc(&shape);
  return turn(op, lift_reshape(op, x, &stored), !to_nhwc_order);
}

Operand lift_picture(Op *op, guint index)
{
  Operand x = lift_input(op, index);
  return lift_expect_rank(op, &x, 4) && op->nhwc ? lift_to_nchw(op, x) : x;
}

void lift_set_picture(Op *op, OmValue *value, OmType type, const OmShape *shape)
{
  Operand y = {value, *shape, type};
  op->outputs[0] = op->nhwc ? lift_to_nhwc(op, y) : y;
}

OmShape lift_picture_shape(const Op *op)
{
  if (op->shape.rank != 4)
    return *OM_SHAPE(OM_UNKNOWN, OM_UNKNOWN, OM_UNKNOWN, OM_UNKNOWN);
  return op->nhwc ? to_nchw(&op->shape) : op->shape;
}

void lift_set(Op *op, OmValue *value, OmType type)
{
  op->outputs[0] = (Operand){value, op->shape, type};
}
