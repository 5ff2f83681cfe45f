/* Operators that keep every element, and change only how they are arranged or stored. */
#include "format/aipp.h"
#include "import/aipp.h"
#include "import/lift/lifter.h"

static void lift_identity(Op *op)
{
  for (guint i = 0; i < MIN(op->n_outputs, MAX(op->n_inputs, 1)); i++)
    op->outputs[i] = lift_input(op, i);
}

static void lift_trans_data(Op *op)
{
  Operand x = lift_input(op, 0);
  gboolean described = !op->fused && !op->lifter->error && op->inputs[0].to;
  op->outputs[0] = described ? lift_convey(op, x, op->inputs[0].to, op->def->output_desc[0], TRUE) : x;
}

static void lift_aipp(Op *op)
{
  if (!op->n_inputs || !op->inputs[0].aipp) {
    lift_fail(op, OM_ERROR_UNSUPPORTED, "its settings are not on an input of the model");
    return;
  }
  GError *error = NULL;
  const Operand *pixels = &op->inputs[0].operand;
  OmAipp aipp = *op->inputs[0].aipp;
  if (!aipp.source_height) {
    /* The gear decides. */
    aipp.source_height =
        (int)(aipp.format == OM_AIPP_NV12 ? pixels->shape.dims[1] / 3 * 2 : pixels->shape.dims[1]);
    aipp.source_width = (int)pixels->shape.dims[2];
  }
  if (aipp.pad && op->fused)
    aipp.pad_value = lift_settle_float(op, "padding_value", NULL, "no rule recovers it", 0);
  int width, height;
  OmValue *value = om_aipp_measure(&aipp, &width, &height, &error)
                       ? om_aipp_apply(op->lifter->graph, pixels->value, &aipp, op->result_type, &error)
                       : NULL;
  lift_take_error(op, error);
  if (!value)
    return;
  lift_set_picture(op, value, op->result_type,
                   OM_SHAPE(pixels->shape.dims[0], om_aipp_channels(&aipp), height, width));
}

static OmValue *as_int64(Op *op, guint index)
{
  return lift_cast(op, lift_input(op, index), OM_TYPE_INT64).value;
}

/* Only a model of unknown shape keeps such operators with results that its descriptors do not settle. */
static void lift_reshaping(Op *op)
{
  Operand x = lift_input(op, 0);
  const char *type = op->type->onnx;
  if (om_shape_count(&op->shape) != OM_UNKNOWN && om_shape_count(&x.shape) != OM_UNKNOWN) {
    op->outputs[0] = lift_reshape(op, x, &op->shape);
    return;
  }
  int64_t list[2 * OM_MAX_RANK];
  int count = lift_attr_ints(op, lift_attr(op, "axes") ? "axes" : "axis", list);
  OmNode *node;
  if (g_str_equal(type, "Flatten")) {
    if (op->shape.rank != 2)
      lift_fail(op, OM_ERROR_UNSUPPORTED, "it flattens a tensor of unknown shape to other than a matrix");
    node = lift_node(op, type, OM_VALUES(lift_plain(op, x)));
    om_node_set_int(node, "axis", count ? list[0] : 1);
  } else if (lift_has_input(op, 1)) {
    OmValue *flat = lift_emit(op, "Reshape", OM_VALUES(as_int64(op, 1), lift_ints(op, OM_INTS(-1))));
    node = lift_node(op, type, OM_VALUES(lift_plain(op, x), flat));
  } else {
    node = lift_node(op, type, (OmValue *[]){lift_plain(op, x), lift_ints(op, list, count)}, count ? 2 : 1);
  }
  lift_set(op, lift_result(node), x.type);
}

static Operand permute(Op *op, Operand x, int64_t *order, int count)
{
  if (!lift_expect_rank(op, &x, count))
    return x;
  OmShape shape = {count};
  guint seen = 0;
  for (int i = 0; i < count; i++) {
    int axis = lift_axis(op, &x, order[i]);
    seen |= 1U << axis;
    shape.dims[i] = x.shape.dims[axis];
    order[i] = lift_value_axis(&x, axis);
  }
  if (seen != (1U << count) - 1) {
    lift_fail(op, OM_ERROR_INVALID, "its order of axes repeats one");
    return x;
  }
  if (count == 4 && order[0] == 0 && order[1] == 2 && order[2] == 3)
    return (Operand){x.value, shape, x.type, TRUE};
  return (Operand){lift_transpose(op, x.value, order, count), shape, x.type};
}

static void lift_transpose_operator(Op *op)
{
  Operand x = lift_input(op, 0);
  int64_t order[2 * OM_MAX_RANK];
  int count = lift_list(op, 1, lift_attr(op, "order") ? "order" : "perm", order);
  op->outputs[0] = permute(op, x, order, count);
}

/* A reshape and a transpose in one. */
static void lift_confusion_transpose(Op *op)
{
  Operand x = lift_input(op, 0);
  int64_t order[2 * OM_MAX_RANK];
  int count = lift_attr_ints(op, "perm", order);
  if (!lift_attr_int(op, "transpose_first", FALSE) && count == op->shape.rank) {
    OmShape before = op->shape;
    for (int i = 0; i < count; i++)
      before.dims[lift_axis(op, &(Operand){.shape = op->shape}, order[i])] = op->shape.dims[i];
    x = lift_reshape(op, x, &before);
  }
  op->outputs[0] = permute(op, x, order, count);
}

static void lift_block_move(Op *op)
{
  Operand x = lift_picture(op, 0);
  OmNode *node = lift_node(op, op->type->name, OM_VALUES(x.value));
  om_node_set_int(node, "blocksize", lift_attr_int(op, "block_size", 0));
  if (g_str_equal(op->type->name, "DepthToSpace"))
    om_node_set_string(node, "mode", lift_attr_string(op, "mode", "DCR"));
  OmShape shape = lift_picture_shape(op);
  lift_set_picture(op, lift_result(node), x.type, &shape);
}

static void lift_shuffle(Op *op)
{
  Operand x = lift_picture(op, 0);
  int64_t groups = lift_attr_int(op, "group", 1), *dims = x.shape.dims;
  if (groups < 1 || groups > dims[1]) {
    lift_fail(op, OM_ERROR_INVALID, "its groups do not fit its channels");
    return;
  }
  Operand split = lift_reshape(op, x, OM_SHAPE(dims[0], groups, dims[1] / groups, dims[2], dims[3]));
  Operand y = lift_reshape(op, permute(op, split, (int64_t[]){0, 2, 1, 3, 4}, 5), &x.shape);
  lift_set_picture(op, y.value, x.type, &x.shape);
}

static void lift_shape_of(Op *op)
{
  Operand x = lift_input(op, 0);
  Operand sides = {lift_emit(op, "Shape", OM_VALUES(lift_plain(op, x))), op->shape, OM_TYPE_INT64};
  op->outputs[0] = lift_cast(op, sides, op->result_type);
}

const OpType om_lift_shape_types[] = {
    {"TransData", lift_trans_data, NULL, 1, OP_COPY},
    {"StridedRead", lift_identity, NULL, 1, OP_COPY},
    {"StridedWrite", lift_identity, NULL, 1, OP_COPY},
    {"CacheUpdate", lift_identity, NULL, 0, OP_COPY},
    {"Identity", lift_identity, NULL, 0, OP_COPY},
    {"IdentityN", lift_identity, NULL, 0, OP_COPY},
    {"MemcpyAsync", lift_identity, NULL, 0, OP_COPY},
    {"MemcpyAddrAsync", lift_identity, NULL, 0, OP_COPY},
    {"TensorMove", lift_identity, NULL, 0, OP_COPY},
    {"StopGradient", lift_identity, NULL, 0, OP_COPY},
    {"ReFormat", lift_identity, NULL, 0, OP_COPY},
    {"Aipp", lift_aipp, NULL, 1, OP_COPY},
    {"Reshape", lift_reshaping, "Reshape"},
    {"Flatten", lift_reshaping, "Flatten"},
    {"FlattenV2", lift_reshaping, "Flatten"},
    {"Squeeze", lift_reshaping, "Squeeze"},
    {"SqueezeV2", lift_reshaping, "Squeeze"},
    {"SqueezeV3", lift_reshaping, "Squeeze"},
    {"Unsqueeze", lift_reshaping, "Unsqueeze"},
    {"UnsqueezeV2", lift_reshaping, "Unsqueeze"},
    {"UnsqueezeV3", lift_reshaping, "Unsqueeze"},
    {"ExpandDims", lift_reshaping, "Unsqueeze"},
    {"Transpose", lift_transpose_operator},
    {"TransposeD", lift_transpose_operator},
    {"Permute", lift_transpose_operator},
    {"ConfusionTransposeD", lift_confusion_transpose},
    {"DepthToSpace", lift_block_move},
    {"SpaceToDepth", lift_block_move},
    {"ShuffleChannel", lift_shuffle},
    {"Shape", lift_shape_of},
    {NULL},
};
