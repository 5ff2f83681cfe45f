/* Operators that work on each element by itself. They keep a picture in whichever order it arrives. */
#include "import/lift/machine-code.h"

#include <math.h>

static Operand like(Operand x, OmValue *value)
{
  x.value = value;
  return x;
}

static Operand apply(Op *op, const char *type, Operand x)
{
  return like(x, lift_emit(op, type, OM_VALUES(x.value)));
}

static Operand with_scalar(Op *op, const char *type, Operand x, double scalar)
{
  if (scalar == (g_str_equal(type, "Add") ? 0 : 1))
    return x;
  return like(x, lift_emit(op, type, OM_VALUES(x.value, lift_scalar(op, scalar, x.type))));
}

static Operand with_alpha(Op *op, const char *type, Operand x, float alpha)
{
  OmNode *node = lift_node(op, type, OM_VALUES(x.value));
  om_node_set_float(node, "alpha", alpha);
  return like(x, lift_result(node));
}

static OmShape broadcast(Op *op, const OmShape *a, const OmShape *b)
{
  if (a->rank < b->rank)
    return broadcast(op, b, a);
  if (b->rank == OM_UNKNOWN)
    return *b;
  OmShape shape = *a;
  for (int i = 0; i < b->rank; i++) {
    int64_t *dim = &shape.dims[a->rank - b->rank + i], other = b->dims[i];
    if (*dim > 1 && other > 1 && *dim != other) {
      g_autofree char *first = om_shape_to_string(a), *second = om_shape_to_string(b);
      lift_fail(op, OM_ERROR_INVALID, "the shapes %s and %s do not broadcast", first, second);
    }
    *dim = *dim == 1 || (*dim == OM_UNKNOWN && other != 1) ? other : *dim;
  }
  lift_check_shape(op, &shape);
  return op->lifter->error ? *a : shape;
}

/* The value of @x, laid out to broadcast against a result that is @turned. */
static OmValue *align(Op *op, Operand x, gboolean turned)
{
  if (!turned)
    return lift_plain(op, x);
  if (x.turned || om_shape_count(&x.shape) == 1)
    return x.value;
  OmShape padded = *OM_SHAPE(1, 1, 1, 1);
  for (int i = 0; i < x.shape.rank; i++)
    padded.dims[4 - x.shape.rank + i] = x.shape.dims[i];
  return lift_to_nchw(op, lift_reshape(op, x, &padded)).value;
}

Operand lift_combine(Op *op, const char *type, Operand a, Operand b)
{
  OmShape shape = broadcast(op, &a.shape, &b.shape);
  gboolean turned = shape.rank == 4 && (a.turned || b.turned);
  OmValue *first = align(op, a, turned), *second = align(op, lift_cast(op, b, a.type), turned);
  return (Operand){lift_emit(op, type, OM_VALUES(first, second)), shape, a.type, turned};
}

/* Gives @parameter trailing sides of 1, so that it starts at @axis of @x. */
static Operand starting_at(Op *op, Operand parameter, const Operand *x, int axis)
{
  OmShape shape = parameter.shape;
  while (shape.rank > 0 && shape.rank < x->shape.rank - axis)
    shape.dims[shape.rank++] = 1;
  return lift_reshape(op, parameter, &shape);
}

Operand lift_per_channel(Op *op, guint index, const Operand *x)
{
  Operand parameter = lift_input(op, index);
  return parameter.shape.rank == 1 && !op->nhwc ? starting_at(op, parameter, x, 1) : parameter;
}

static void lift_unary(Op *op)
{
  op->outputs[0] = apply(op, op->type->onnx, lift_input(op, 0));
}

/* A list in the layout of a picture is one of channels. */
static Operand binary_input(Op *op, guint index, const Operand *other)
{
  const Om__TensorDesc *desc = lift_has_input(op, index) ? op->inputs[index].to : NULL;
  gboolean blocked = desc && g_str_equal(om_desc_format(desc), "NC1HWC0");
  return blocked && other->shape.rank == 4 ? lift_per_channel(op, index, other) : lift_input(op, index);
}

static void lift_binary(Op *op)
{
  Operand a = binary_input(op, 0, &(Operand){.shape = op->shape}), b = binary_input(op, 1, &a);
  op->outputs[0] = lift_combine(op, op->type->onnx, a, b);
}

static void lift_comparison(Op *op)
{
  lift_binary(op);
  op->outputs[0].type = OM_TYPE_BOOL;
  if (g_str_equal(op->type->name, "NotEqual"))
    op->outputs[0] = apply(op, "Not", op->outputs[0]);
}

static void lift_squared_difference(Op *op)
{
  lift_binary(op);
  op->outputs[0] = lift_combine(op, "Mul", op->outputs[0], op->outputs[0]);
}

static void lift_floor_div(Op *op)
{
  Operand a = lift_input(op, 0), b = lift_input(op, 1);
  Operand quotient = lift_combine(op, "Div", lift_cast(op, a, OM_TYPE_FLOAT64), b);
  op->outputs[0] = lift_cast(op, apply(op, "Floor", quotient), a.type);
}

static void lift_select(Op *op)
{
  Operand condition = lift_input(op, 0), a = lift_input(op, 1), b = lift_input(op, 2);
  if (g_str_equal(op->type->name, "Select"))
    condition = starting_at(op, condition, &a, 0);
  OmValue *inputs[] = {lift_plain(op, condition), lift_plain(op, a), lift_plain(op, b)};
  lift_set(op, lift_emit(op, "Where", inputs, 3), a.type);
}

static void lift_cast_operator(Op *op)
{
  op->outputs[0] = lift_cast(op, lift_input(op, 0), op->result_type);
}

static Operand clip(Op *op, Operand x, double least, double most)
{
  OmValue *inputs[] = {x.value, lift_scalar(op, least, x.type), lift_scalar(op, most, x.type)};
  return like(x, lift_emit(op, "Clip", inputs, 3));
}

static void lift_relu6(Op *op)
{
  op->outputs[0] = clip(op, lift_input(op, 0), 0, 6);
}

static void lift_clip(Op *op)
{
  Operand x = lift_input(op, 0), least = lift_input(op, 1), most = lift_input(op, 2);
  if (om_shape_count(&least.shape) != 1 || om_shape_count(&most.shape) != 1) {
    op->outputs[0] = lift_combine(op, "Min", lift_combine(op, "Max", x, least), most);
    return;
  }
  least = lift_cast(op, lift_reshape(op, least, &(OmShape){0}), x.type);
  most = lift_cast(op, lift_reshape(op, most, &(OmShape){0}), x.type);
  op->outputs[0] = like(x, lift_emit(op, "Clip", OM_VALUES(x.value, least.value, most.value)));
}

static Operand leak(Op *op, Operand x, float slope)
{
  return slope == 0 ? apply(op, "Relu", x) : with_alpha(op, "LeakyRelu", x, slope);
}

/* Caffe's plain ReLU is compiled to this too. */
static void lift_leaky_relu(Op *op)
{
  const char *key = "negative_slope";
  float slope = op->fused && om_machine_code_only_adds(op->code)
                    ? lift_settle_float(op, key, &(float){0}, "the kernel does not multiply", 0)
                    : lift_settle_scalar(op, key, 0, (float[]){0.1f, 0.01f, 0.02f, 0.05f, 0.2f, 0.3f, 0});
  op->outputs[0] = leak(op, lift_input(op, 0), slope);
}

static void lift_prelu(Op *op)
{
  Operand x = lift_input(op, 0), slope = lift_input(op, 1);
  OmTensor *constant = slope.value ? slope.value->constant : NULL;
  if (constant && constant->type == OM_TYPE_FLOAT32 && om_tensor_count(constant) == 1)
    op->outputs[0] = leak(op, x, *(float *)constant->data);
  else
    op->outputs[0] = lift_combine(op, "PRelu", x, lift_per_channel(op, 1, &x));
}

static void lift_hard_sigmoid(Op *op)
{
  float alpha = lift_settle_scalar(op, "alpha", 1 / 6.0f, (float[]){1 / 6.0f, 0.2f, 0});
  float beta = lift_settle_scalar(op, "beta", 0.5f, (float[]){0.5f, 0});
  op->outputs[0] = with_alpha(op, "HardSigmoid", lift_input(op, 0), alpha);
  om_node_set_float(op->outputs[0].value->producer, "beta", beta);
}

static float lost_scalar(Op *op, const char *key, float otherwise)
{
  return op->fused ? lift_settle_float(op, key, NULL, "no rule recovers it", otherwise)
                   : lift_attr_float(op, key, otherwise);
}

static void lift_elu(Op *op)
{
  op->outputs[0] = with_alpha(op, "Elu", lift_input(op, 0), lost_scalar(op, "alpha", 1));
}

static void lift_gelu(Op *op)
{
  lift_unary(op);
  om_node_set_string(op->outputs[0].value->producer, "approximate", "tanh");
}

static void lift_swish(Op *op)
{
  gboolean plain =
      op->fused && lift_count_originals(op, "Sigmoid") == 1 && lift_count_originals(op, "Mul") == 1;
  float scale =
      plain ? lift_settle_float(op, "scale", &(float){1}, "it was made from one Sigmoid and one Mul", 1)
            : lost_scalar(op, "scale", 1);
  Operand x = lift_input(op, 0), scaled = with_scalar(op, "Mul", x, scale);
  op->outputs[0] = lift_combine(op, "Mul", x, apply(op, "Sigmoid", scaled));
}

static void lift_square(Op *op)
{
  Operand x = lift_input(op, 0);
  op->outputs[0] = lift_combine(op, "Mul", x, x);
}

static void lift_rsqrt(Op *op)
{
  op->outputs[0] = apply(op, "Reciprocal", apply(op, "Sqrt", lift_input(op, 0)));
}

static void lift_with_value(Op *op)
{
  op->outputs[0] = with_scalar(op, op->type->onnx, lift_input(op, 0), lost_scalar(op, "value", 1));
}

static float caffe_scalar(Op *op, const char *key, float otherwise)
{
  Framework framework = op->lifter->framework;
  if (op->fused && (framework == FRAMEWORK_ONNX || framework == FRAMEWORK_TENSORFLOW || op->nhwc))
    return lift_settle_float(op, key, &otherwise, "only Caffe can set another", otherwise);
  return lost_scalar(op, key, otherwise);
}

static Operand scale_and_shift(Op *op, float (*get)(Op *op, const char *key, float otherwise))
{
  Operand scaled = with_scalar(op, "Mul", lift_input(op, 0), get(op, "scale", 1));
  return with_scalar(op, "Add", scaled, get(op, "shift", 0));
}

/* A base of -1 stands for e. */
static double log_of_base(Op *op)
{
  float base = caffe_scalar(op, "base", -1);
  return base > 0 ? logf(base) : 1;
}

static void lift_exp(Op *op)
{
  Operand x = scale_and_shift(op, caffe_scalar);
  op->outputs[0] = apply(op, "Exp", with_scalar(op, "Mul", x, log_of_base(op)));
}

static void lift_log(Op *op)
{
  Operand y = apply(op, "Log", scale_and_shift(op, caffe_scalar));
  op->outputs[0] = with_scalar(op, "Div", y, log_of_base(op));
}

static void lift_power(Op *op)
{
  Operand x = scale_and_shift(op, lost_scalar);
  op->outputs[0] = with_scalar(op, "Pow", x, lost_scalar(op, "power", 1));
}

static void fold_inputs(Op *op, const char *type, const float *factors, size_t n_factors)
{
  for (guint i = 0; i < MAX(op->n_inputs, 1); i++) {
    Operand x = with_scalar(op, "Mul", lift_input(op, i), i < n_factors ? factors[i] : 1);
    op->outputs[0] = i ? lift_combine(op, type, op->outputs[0], x) : x;
  }
}

static void lift_add_n(Op *op)
{
  fold_inputs(op, "Add", NULL, 0);
}

static void lift_eltwise(Op *op)
{
  static const char *const types[] = {"Mul", "Add", "Max"};
  int64_t mode = lift_attr_int(op, "mode", 1);
  if (op->fused && om_machine_code_only_adds(op->code))
    mode = lift_settle_choice(op, "mode", "sum", "the kernel neither multiplies nor compares",
                              "product|sum|max");
  else if (op->fused)
    mode =
        lift_settle_choice(op, "mode", NULL, "the kernel's instructions do not show it", "product|sum|max");
  size_t count;
  const float *factors = om_attr_get_floats(lift_attr(op, "coeff"), &count);
  if (mode < 0 || mode > 2)
    lift_fail(op, OM_ERROR_INVALID, "its mode is not 0, 1 or 2");
  else
    fold_inputs(op, types[mode], factors, mode == 1 ? count : 0);
}

static Operand combine_per_channel(Op *op, const char *type, Operand x, guint index)
{
  return lift_has_input(op, index) ? lift_combine(op, type, x, lift_per_channel(op, index, &x)) : x;
}

static void lift_bias_add(Op *op)
{
  op->nhwc = g_str_equal(lift_attr_string(op, "data_format", op->nhwc ? "NHWC" : ""), "NHWC");
  Operand x = lift_input(op, 0);
  op->outputs[0] = lift_combine(op, "Add", x, lift_per_channel(op, 1, &x));
}

/* The compiler has already turned the mean into its negative, and the variance into a factor. */
static void lift_folded_batch_norm(Op *op)
{
  Operand x = lift_input(op, 0);
  Operand centred = lift_combine(op, "Add", x, lift_per_channel(op, 1, &x));
  Operand y = lift_combine(op, "Mul", centred, lift_per_channel(op, 2, &x));
  op->outputs[0] = combine_per_channel(op, "Add", combine_per_channel(op, "Mul", y, 3), 4);
}

static void lift_batch_norm(Op *op)
{
  if (lift_attr_int(op, "is_training", FALSE))
    lift_fail(op, OM_ERROR_UNSUPPORTED, "it is in training mode");
  Operand x = lift_input(op, 0);
  Operand variance =
      with_scalar(op, "Add", lift_per_channel(op, 4, &x), lift_attr_float(op, "epsilon", 1e-4f));
  Operand factor = lift_combine(op, "Div", lift_per_channel(op, 1, &x), apply(op, "Sqrt", variance));
  Operand scaled_mean = lift_combine(op, "Mul", lift_per_channel(op, 3, &x), factor);
  Operand offset = lift_combine(op, "Sub", lift_per_channel(op, 2, &x), scaled_mean);
  op->outputs[0] = lift_combine(op, "Add", lift_combine(op, "Mul", x, factor), offset);
}

/* Caffe's Scale and Bias. */
static void lift_along_axis(Op *op)
{
  Operand y = lift_input(op, 0);
  int axis = lift_axis(op, &y, lift_attr_int(op, "axis", op->nhwc ? -1 : 1));
  y = lift_combine(op, op->type->onnx, y, starting_at(op, lift_input(op, 1), &y, axis));
  if (lift_has_input(op, 2))
    y = lift_combine(op, "Add", y, starting_at(op, lift_input(op, 2), &y, axis));
  op->outputs[0] = y;
}

const OpType om_lift_elementwise_types[] = {
    {"Relu", lift_unary, "Relu", 1, OP_ACTIVATION},
    {"Relu6", lift_relu6, NULL, 1, OP_ACTIVATION},
    {"LeakyRelu", lift_leaky_relu, NULL, 1, OP_ACTIVATION},
    {"PRelu", lift_prelu, NULL, 2, OP_ACTIVATION | OP_PARAMETERS},
    {"ClipByValue", lift_clip, NULL, 3, OP_ACTIVATION | OP_PARAMETERS},
    {"ClipByValueV2", lift_clip, NULL, 3, OP_ACTIVATION | OP_PARAMETERS},
    {"Sigmoid", lift_unary, "Sigmoid", 1, OP_ACTIVATION},
    {"HardSigmoid", lift_hard_sigmoid, NULL, 1, OP_ACTIVATION},
    {"HardSwish", lift_unary, "HardSwish", 1, OP_ACTIVATION},
    {"Swish", lift_swish, NULL, 1, OP_ACTIVATION},
    {"Mish", lift_unary, "Mish", 1, OP_ACTIVATION},
    {"Tanh", lift_unary, "Tanh", 1, OP_ACTIVATION},
    {"Elu", lift_elu, NULL, 1, OP_ACTIVATION},
    {"Selu", lift_unary, "Selu", 1, OP_ACTIVATION},
    {"Gelu", lift_gelu, "Gelu", 1, OP_ACTIVATION},
    {"Softplus", lift_unary, "Softplus", 1, OP_ACTIVATION},
    {"Softsign", lift_unary, "Softsign", 1, OP_ACTIVATION},
    {"Abs", lift_unary, "Abs", 1},
    {"Neg", lift_unary, "Neg", 1},
    {"Sign", lift_unary, "Sign", 1},
    {"Floor", lift_unary, "Floor", 1},
    {"Ceil", lift_unary, "Ceil", 1},
    {"Round", lift_unary, "Round", 1},
    {"Rint", lift_unary, "Round", 1},
    {"Sqrt", lift_unary, "Sqrt", 1},
    {"Rsqrt", lift_rsqrt, NULL, 1},
    {"Square", lift_square, NULL, 1},
    {"Reciprocal", lift_unary, "Reciprocal", 1},
    {"Inv", lift_unary, "Reciprocal", 1},
    {"Erf", lift_unary, "Erf", 1},
    {"Sin", lift_unary, "Sin", 1},
    {"Cos", lift_unary, "Cos", 1},
    {"Atan", lift_unary, "Atan", 1},
    {"Exp", lift_exp, NULL, 1},
    {"Log", lift_log, NULL, 1},
    {"Power", lift_power, NULL, 1},
    {"Muls", lift_with_value, "Mul", 1},
    {"Adds", lift_with_value, "Add", 1},
    {"Cast", lift_cast_operator, NULL, 1, OP_COPY},
    {"Add", lift_binary, "Add", 2, OP_COMMUTES},
    {"AddV2", lift_binary, "Add", 2, OP_COMMUTES},
    {"Mul", lift_binary, "Mul", 2, OP_COMMUTES},
    {"Maximum", lift_binary, "Max", 2, OP_COMMUTES},
    {"Minimum", lift_binary, "Min", 2, OP_COMMUTES},
    {"Sub", lift_binary, "Sub", 2},
    {"RealDiv", lift_binary, "Div", 2},
    {"Div", lift_binary, "Div", 2},
    {"Pow", lift_binary, "Pow", 2},
    {"FloorDiv", lift_floor_div},
    {"SquaredDifference", lift_squared_difference, "Sub", 2, OP_COMMUTES},
    {"AddN", lift_add_n, NULL, 2, OP_COMMUTES},
    {"Eltwise", lift_eltwise, NULL, 2, OP_COMMUTES},
    {"BiasAdd", lift_bias_add, NULL, 2, OP_PARAMETERS},
    {"Bias", lift_along_axis, "Add", 2, OP_PARAMETERS},
    {"Scale", lift_along_axis, "Mul", 2, OP_PARAMETERS, 1},
    {"BNInferenceD", lift_folded_batch_norm, NULL, 3, OP_PARAMETERS, 2},
    {"BNInfer", lift_batch_norm},
    {"BatchNorm", lift_batch_norm},
    {"Equal", lift_comparison, "Equal"},
    {"NotEqual", lift_comparison, "Equal"},
    {"Less", lift_comparison, "Less"},
    {"LessEqual", lift_comparison, "LessOrEqual"},
    {"Greater", lift_comparison, "Greater"},
    {"GreaterEqual", lift_comparison, "GreaterOrEqual"},
    {"LogicalAnd", lift_binary, "And"},
    {"LogicalOr", lift_binary, "Or"},
    {"LogicalNot", lift_unary, "Not"},
    {"Select", lift_select},
    {"SelectV2", lift_select},
    {NULL},
};
