/* Matrix products. */
#include "import/lift/machine-code.h"

static int64_t from_end(const OmShape *shape, int back)
{
  return shape->dims[shape->rank - back];
}

static gboolean agree(int64_t a, int64_t b)
{
  return a == b || a == OM_UNKNOWN || b == OM_UNKNOWN;
}

static gboolean product_fits(const Op *op, const OmShape *a, const OmShape *b, const gboolean flips[2])
{
  return agree(from_end(a, 1 + flips[0]), from_end(b, 2 - flips[1])) &&
         (op->shape.rank < 2 || (agree(from_end(a, 2 - flips[0]), from_end(&op->shape, 2)) &&
                                 agree(from_end(b, 1 + flips[1]), from_end(&op->shape, 1))));
}

static void infer_flips(Op *op, const OmShape *a, const OmShape *b, gboolean flips[2])
{
  static const char *const keys[] = {"transpose_x1", "transpose_x2"};
  gboolean possible[2][2] = {0};
  for (int i = 0; i < 4; i++)
    if (product_fits(op, a, b, (gboolean[]){i & 1, i >> 1}))
      possible[0][i & 1] = possible[1][i >> 1] = TRUE;
  for (int i = 0; i < 2; i++) {
    const OmShape *shape = i ? b : a;
    gboolean known = !possible[i][0] || !possible[i][1] || from_end(shape, 1) * from_end(shape, 2) == 1;
    gboolean flip = !possible[i][0];
    const char *rule = "the shapes allow no other";
    if (!known) {
      const Om__TensorDesc *desc = op->inputs[i].to;
      known = desc && g_str_equal(om_desc_format(desc), "FRACTAL_NZ") &&
              om_machine_code_find_transpose(op->code, i, &flip);
      rule = known ? "read from the kernel's machine code" : "the matrix is square";
    }
    flips[i] = lift_settle_choice(op, keys[i], !known ? NULL : flip ? "true" : "false", rule, "false|true");
  }
}

static OmValue *flip_if(Op *op, Operand x, gboolean flip)
{
  int64_t order[OM_MAX_RANK];
  for (int i = 0; i < x.shape.rank; i++)
    order[i] = flip && i >= x.shape.rank - 2 ? 2 * x.shape.rank - 3 - i : i;
  return lift_transpose(op, lift_plain(op, x), order, x.shape.rank);
}

static Operand multiply(Op *op, Operand a, Operand b, const gboolean flips[2], OmValue *bias)
{
  if (a.type != OM_TYPE_FLOAT32 || b.type != OM_TYPE_FLOAT32)
    lift_refuse_quantised(op);
  OmShape shape = a.shape.rank >= b.shape.rank ? a.shape : b.shape;
  for (int back = 3; back <= MIN(a.shape.rank, b.shape.rank); back++)
    if (from_end(&shape, back) == 1)
      shape.dims[shape.rank - back] =
          from_end(&a.shape, back) == 1 ? from_end(&b.shape, back) : from_end(&a.shape, back);
  shape.dims[shape.rank - 2] = from_end(&a.shape, 2 - flips[0]);
  shape.dims[shape.rank - 1] = from_end(&b.shape, 1 + flips[1]);
  if (shape.rank == 2) {
    OmNode *node = lift_node(op, "Gemm", (OmValue *[]){a.value, b.value, bias}, bias ? 3 : 2);
    om_node_set_int(node, "transA", flips[0]);
    om_node_set_int(node, "transB", flips[1]);
    return (Operand){lift_result(node), shape, a.type};
  }
  OmValue *left = flip_if(op, a, flips[0]), *right = flip_if(op, b, flips[1]);
  OmValue *product = lift_emit(op, "MatMul", OM_VALUES(left, right));
  return (Operand){bias ? lift_emit(op, "Add", OM_VALUES(product, bias)) : product, shape, a.type};
}

static Operand multiply_inputs(Op *op, const char *first_flag, const char *second_flag, OmValue *bias)
{
  Operand a = lift_input(op, 0), b = lift_input(op, 1);
  if (a.shape.rank < 2 || b.shape.rank < 2)
    lift_fail(op, OM_ERROR_UNSUPPORTED, "an input is not a matrix");
  if (op->lifter->error)
    return a;
  gboolean flips[2] = {lift_attr_int(op, first_flag, 0) != 0, lift_attr_int(op, second_flag, 0) != 0};
  if (op->fused)
    infer_flips(op, &a.shape, &b.shape, flips);
  if (!product_fits(op, &a.shape, &b.shape, flips))
    lift_fail(op, OM_ERROR_INVALID, "the shapes of its matrices do not fit");
  return multiply(op, a, b, flips, bias);
}

static OmValue *read_bias(Op *op)
{
  return lift_has_input(op, 2) ? lift_plain(op, lift_input(op, 2)) : NULL;
}

static void lift_product(Op *op)
{
  op->outputs[0] = multiply_inputs(op, "transpose_x1", "transpose_x2", read_bias(op));
}

static void lift_batch_product(Op *op)
{
  op->outputs[0] = multiply_inputs(op, "adj_x1", "adj_x2", read_bias(op));
}

static void lift_gemm(Op *op)
{
  Operand product = multiply_inputs(op, "transpose_a", "transpose_b", NULL);
  Operand first = lift_combine(op, "Mul", product, lift_input(op, 3));
  Operand c = lift_input(op, 2), second = lift_combine(op, "Mul", c, lift_input(op, 4));
  op->outputs[0] = lift_combine(op, "Add", first, second);
}

static void lift_fully_connected(Op *op)
{
  Operand x = lift_input(op, 0);
  gboolean pictures =
      x.shape.rank == 4 && lift_has_input(op, 1) && lift_origin_shape(op, op->inputs[1].to).rank == 4;
  if (pictures && lift_desc_is(op->inputs[0].to, "NHWC"))
    x = lift_to_nchw(op, x);
  Operand filter = pictures || (lift_has_input(op, 1) && lift_desc_is(op->inputs[1].to, "HWCN"))
                       ? lift_filter(op, 1, 1)
                       : lift_input(op, 1);
  int64_t count = om_shape_count(&filter.shape), outputs = filter.shape.dims[0];
  if (lift_attr_int(op, "transpose", FALSE) || filter.shape.rank < 2 || count < 1)
    lift_fail(op, OM_ERROR_UNSUPPORTED, "its weights must have a row for each output");
  if (op->lifter->error)
    return;
  int64_t inputs = count / outputs, total = om_shape_count(&x.shape);
  OmValue *bias = lift_has_input(op, 2) ? lift_reshape(op, lift_input(op, 2), OM_SHAPE(outputs)).value : NULL;
  if (pictures && op->shape.rank == 4 && filter.type == OM_TYPE_FLOAT32 && inputs == x.shape.dims[1] &&
      inputs == filter.shape.dims[1] && x.shape.dims[2] == 1 && x.shape.dims[3] == 1) {
    /* It was a convolution, and stays between others. */
    OmValue *y = lift_emit(op, "Conv", (OmValue *[]){x.value, filter.value, bias}, bias ? 3 : 2);
    lift_set_picture(op, y, x.type, OM_SHAPE(x.shape.dims[0], outputs, 1, 1));
    return;
  }
  Operand rows = lift_reshape(op, x, OM_SHAPE(total == OM_UNKNOWN ? OM_UNKNOWN : total / inputs, inputs));
  filter = lift_reshape(op, filter, OM_SHAPE(outputs, inputs));
  if (!op->lifter->error)
    op->outputs[0] =
        lift_reshape(op, multiply(op, rows, filter, (gboolean[]){FALSE, TRUE}, bias), &op->shape);
}

const OpType om_lift_matrix_types[] = {
    {"MatMul", lift_product, NULL, 2, OP_CUBE, 1},
    {"MatMulV2", lift_product, NULL, 2, OP_CUBE, 1},
    {"BatchMatMul", lift_batch_product, NULL, 2, OP_CUBE, 1},
    {"BatchMatMulV2", lift_batch_product, NULL, 2, OP_CUBE, 1},
    {"FullyConnection", lift_fully_connected, NULL, 2, OP_CUBE, 1},
    {"GEMM", lift_gemm},
    {NULL},
};
