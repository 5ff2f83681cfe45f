/* Operators that fold along axes. The folding itself is the broadcasting loop, with a result that stands
 * still. */
#include "backend/cpu/ops/registry.h"
#include "backend/cpu/ops/walk.h"

#include <math.h>
#include <string.h>

typedef struct {
  OmBinaryOp op;
  enum { AS_IS, ABSOLUTE, SQUARE, EXPONENTIAL } before;
  const char *after; /* (nullable) a unary operator */
  gboolean mean;
  gboolean global; /* a pooling over all but the first two axes */
} Reduction;

static void fill_neutral(OmBinaryOp op, const OmTensor *y)
{
  double real = op == OM_BINARY_MAX ? -INFINITY : op == OM_BINARY_MIN ? INFINITY : op == OM_BINARY_MUL;
  size_t size = om_type_size(y->type);
  uint64_t value = 0;
  if (isinf(real) && !om_type_is_float(y->type)) {
    gboolean is_signed = om_type_name(y->type)[0] == 'i';
    uint64_t largest = UINT64_MAX >> (64 - 8 * size + is_signed);
    uint64_t whole = real > 0 ? largest : is_signed ? ~largest : 0;
    om_type_convert(&value, y->type, &whole, OM_TYPE_UINT64, 1);
  } else {
    om_type_convert(&value, y->type, &real, OM_TYPE_FLOAT64, 1);
  }
  om_fill(y->data, om_shape_count(&y->shape), &value, size);
}

/* Folds @x with ADD, MUL, MAX or MIN along the axes on which @y, of the same rank, has length 1. */
static void fold_axes(OmBinaryOp op, const OmTensor *y, const OmTensor *x)
{
  fill_neutral(op, y);
  OmWalk walk = OM_WALK(&x->shape, y, y, x);
  om_walk_binary(&walk, op, (OmType[]){y->type, y->type, x->type});
}

/* @y has the rank of @x. */
static void reduce(OmKernelContext *k, const Reduction *how, const OmTensor *y, const OmTensor *x)
{
  OmTensor mapped = *x, largest = *y;
  if (how->before != AS_IS) {
    mapped = om_kernel_scratch(k, x->type, &x->shape);
    largest = om_kernel_scratch(k, y->type, &y->shape);
  }
  if (k->error)
    return;
  if (how->before == ABSOLUTE) {
    om_tensor_unary("Abs", &mapped, x);
  } else if (how->before == SQUARE) {
    om_tensor_binary(OM_BINARY_MUL, &mapped, x, x);
  } else if (how->before == EXPONENTIAL) {
    /* Taking out the largest term avoids overflow; it is kept finite so that infinities do not cancel. */
    fold_axes(OM_BINARY_MAX, &largest, x);
    om_tensor_binary(OM_BINARY_MAX, &largest, &largest, OM_SCALAR(-G_MAXFLOAT));
    om_tensor_binary(OM_BINARY_MIN, &largest, &largest, OM_SCALAR(G_MAXFLOAT));
    om_tensor_binary(OM_BINARY_SUB, &mapped, x, &largest);
    om_tensor_unary("Exp", &mapped, &mapped);
  }
  fold_axes(how->op, y, &mapped);
  if (how->mean) {
    int64_t count = om_shape_count(&x->shape) / om_shape_count(&y->shape), divisor;
    OmType type = om_type_is_float(y->type) ? y->type : OM_TYPE_INT64;
    om_type_convert(&divisor, type, &count, OM_TYPE_INT64, 1);
    om_tensor_binary(OM_BINARY_DIV, y, y, &(OmTensor){type, {0}, &divisor});
  }
  if (how->after)
    om_tensor_unary(how->after, y, y);
  if (how->before == EXPONENTIAL)
    om_tensor_binary(OM_BINARY_ADD, y, y, &largest);
}

/* Asks for the output, and returns it with the reduced @axes kept. Its data is NULL if there is nothing to
 * do. */
static OmTensor reduced_output(OmKernelContext *k, guint axes)
{
  OmShape kept = IN(0)->shape, dropped = {0};
  for (int i = 0; i < kept.rank; i++) {
    if (axes >> i & 1)
      kept.dims[i] = 1;
    else
      dropped.dims[dropped.rank++] = kept.dims[i];
  }
  OmTensor *y = om_kernel_output(k, 0, om_kernel_int(k, "keepdims", 1) ? &kept : &dropped);
  return (OmTensor){k->outputs[0].type, kept, y ? y->data : NULL};
}

static void op_reduce(OmKernelContext *k)
{
  const Reduction *how = k->kernel->user_data;
  if (!om_kernel_knows(k, 1, 2))
    return;
  int64_t list[OM_MAX_RANK];
  guint axes = om_kernel_axes(k, list, om_kernel_input_ints(k, 1, list, OM_MAX_RANK), IN(0)->shape.rank);
  if (!axes && !om_kernel_int(k, "noop_with_empty_axes", 0))
    axes = how->global ? ~3u : ~0u;
  OmTensor y = reduced_output(k, axes);
  if (y.data)
    reduce(k, how, &y, IN(0));
}

/* Fills @norm, which has the rank of @x. */
static void lp_norm(OmKernelContext *k, const OmTensor *norm, const OmTensor *x)
{
  int64_t p = om_kernel_int(k, "p", 2);
  if (p == 1 || p == 2) {
    reduce(k, &(Reduction){OM_BINARY_ADD, p == 1 ? ABSOLUTE : SQUARE, p == 1 ? NULL : "Sqrt"}, norm, x);
    return;
  }
  OmTensor powers = om_kernel_scratch(k, x->type, &x->shape);
  if (!REQUIRE(p > 0, "p must be positive"))
    return;
  om_tensor_binary(OM_BINARY_POW, &powers, x, OM_SCALAR(p));
  reduce(k, &(Reduction){OM_BINARY_ADD, ABSOLUTE}, norm, &powers);
  om_tensor_binary(OM_BINARY_POW, norm, norm, OM_SCALAR(1.0 / p));
}

static void op_global_lp_pool(OmKernelContext *k)
{
  OmTensor y = reduced_output(k, ~3u);
  if (y.data)
    lp_norm(k, &y, IN(0));
}

static void op_lp_normalization(OmKernelContext *k)
{
  OmShape shape = IN(0)->shape;
  shape.dims[om_kernel_axis(k, om_kernel_int(k, "axis", -1), shape.rank)] = 1;
  OmTensor *y = om_kernel_output(k, 0, &IN(0)->shape), norm = om_kernel_scratch(k, IN(0)->type, &shape);
  if (!y || !norm.data)
    return;
  lp_norm(k, &norm, IN(0));
  /* A vector of zeros stays one. */
  om_tensor_binary(OM_BINARY_MAX, &norm, &norm, OM_SCALAR(G_MINFLOAT));
  om_tensor_binary(OM_BINARY_DIV, y, IN(0), &norm);
}

static void op_mean_variance_normalization(OmKernelContext *k)
{
  int64_t axes[OM_MAX_RANK] = {0, 2, 3};
  int count = om_kernel_attribute(k, "axes") ? om_kernel_ints(k, "axes", axes, OM_MAX_RANK) : 3;
  OmShape shape = IN(0)->shape;
  guint reduced = count ? om_kernel_axes(k, axes, count, shape.rank) : ~0u;
  for (int i = 0; i < shape.rank; i++)
    shape.dims[i] = reduced >> i & 1 ? 1 : shape.dims[i];
  OmTensor *y = om_kernel_output(k, 0, &IN(0)->shape), moment = om_kernel_scratch(k, IN(0)->type, &shape);
  if (!y || !moment.data)
    return;
  reduce(k, &(Reduction){OM_BINARY_ADD, .mean = TRUE}, &moment, IN(0));
  om_tensor_binary(OM_BINARY_SUB, y, IN(0), &moment);
  reduce(k, &(Reduction){OM_BINARY_ADD, SQUARE, "Sqrt", .mean = TRUE}, &moment, y);
  om_tensor_binary(OM_BINARY_ADD, &moment, &moment, OM_SCALAR(om_kernel_float(k, "epsilon", 1e-9f)));
  om_tensor_binary(OM_BINARY_DIV, y, y, &moment);
}

/* Finds the extremes with the vector loops, and then where they are. */
static void find_extremes(OmKernelContext *k, OmBinaryOp op, int axis, gboolean last, const OmTensor *y)
{
  const OmTensor *x = IN(0);
  OmAround around = om_shape_around(&x->shape, axis, axis + 1);
  OmTensor extremes = om_kernel_scratch(k, x->type, &y->shape);
  OmTensor hits = om_kernel_scratch(k, OM_TYPE_BOOL, &x->shape);
  if (k->error)
    return;
  fold_axes(op, &extremes, x);
  om_tensor_binary(OM_BINARY_EQUAL, &hits, x, &extremes);
  int64_t *index = y->data;
  for (int64_t outer = 0; outer < around.outer; outer++) {
    for (int64_t inner = 0; inner < around.inner; inner++) {
      const uint8_t *hit = (const uint8_t *)hits.data + outer * around.length * around.inner + inner;
      int64_t i = last ? around.length - 1 : 0, end = around.length - 1 - i;
      while (i != end && !hit[i * around.inner])
        i += last ? -1 : 1;
      *index++ = i;
    }
  }
}

static void op_arg_extreme(OmKernelContext *k)
{
  int axis = om_kernel_axis(k, om_kernel_int(k, "axis", 0), IN(0)->shape.rank);
  gboolean last = om_kernel_int(k, "select_last_index", 0) != 0;
  REQUIRE(IN(0)->shape.dims[axis] > 0, "the axis is empty");
  OmTensor y = reduced_output(k, 1u << axis);
  if (y.data)
    find_extremes(k, GPOINTER_TO_INT(k->kernel->user_data), axis, last, &y);
}

static void op_hardmax(OmKernelContext *k)
{
  OmShape shape = IN(0)->shape;
  int axis = om_kernel_axis(k, om_kernel_int(k, "axis", -1), shape.rank);
  OmAround around = om_shape_around(&shape, axis, axis + 1);
  OmTensor *y = om_kernel_output(k, 0, &shape);
  shape.dims[axis] = 1;
  OmTensor indices = om_kernel_scratch(k, OM_TYPE_INT64, &shape);
  if (!y || !indices.data)
    return;
  find_extremes(k, OM_BINARY_MAX, axis, FALSE, &indices);
  memset(y->data, 0, om_tensor_size(y));
  for (int64_t i = 0; !k->error && i < around.outer * around.inner; i++)
    ((float *)y->data)[(i / around.inner * around.length + om_index_at(&indices, i)) * around.inner +
                       i % around.inner] = 1;
}

static void op_cum_sum(OmKernelContext *k)
{
  const OmTensor *x = IN(0);
  OmTensor *y = om_kernel_output(k, 0, &x->shape);
  if (!y)
    return;
  int64_t given = 0, size = (int64_t)om_type_size(x->type);
  om_kernel_scalar(k, 1, OM_TYPE_INT64, &given);
  int axis = om_kernel_axis(k, given, x->shape.rank);
  OmAround around = om_shape_around(&x->shape, axis, axis + 1);
  gboolean exclusive = om_kernel_int(k, "exclusive", 0) != 0, reverse = om_kernel_int(k, "reverse", 0) != 0;
  int64_t slice = around.inner * size, step = reverse ? -slice : slice, outer = around.length * slice;
  char *to = (char *)y->data + (reverse ? outer - slice : 0),
       *from = (char *)x->data + (to - (char *)y->data);
  if (exclusive)
    memset(y->data, 0, om_tensor_size(y));
  else
    memcpy(y->data, x->data, om_tensor_size(y));
  for (int64_t i = 1; !k->error && i < around.length; i++) {
    OmWalk walk = {2,
                   {to + i * step, to + (i - 1) * step, from + (i - exclusive) * step},
                   {{around.outer, {outer, outer, outer}}, {around.inner, {size, size, size}}}};
    om_walk_binary(&walk, OM_BINARY_ADD, (OmType[]){x->type, x->type, x->type});
  }
}

#define REDUCE(op, ...)                                                                                      \
  {                                                                                                          \
    op, "Ni?>N", op_reduce, &(const Reduction)                                                               \
    {                                                                                                        \
      __VA_ARGS__                                                                                            \
    }                                                                                                        \
  }

const OmKernel om_reduce_kernels[] = {
    REDUCE("ReduceL1", OM_BINARY_ADD, ABSOLUTE),
    REDUCE("ReduceL2", OM_BINARY_ADD, SQUARE, "Sqrt"),
    REDUCE("ReduceLogSum", OM_BINARY_ADD, AS_IS, "Log"),
    REDUCE("ReduceMax", OM_BINARY_MAX),
    REDUCE("ReduceMean", OM_BINARY_ADD, .mean = TRUE),
    REDUCE("ReduceMin", OM_BINARY_MIN),
    REDUCE("ReduceProd", OM_BINARY_MUL),
    REDUCE("ReduceSum", OM_BINARY_ADD),
    REDUCE("ReduceSumSquare", OM_BINARY_ADD, SQUARE),
    {"ArgMax", "N>i", op_arg_extreme, GINT_TO_POINTER(OM_BINARY_MAX)},
    {"ArgMin", "N>i", op_arg_extreme, GINT_TO_POINTER(OM_BINARY_MIN)},
    {"CumSum", "Ni>N", op_cum_sum},
    {"GlobalAveragePool", "f>f", op_reduce, &(const Reduction){OM_BINARY_ADD, .mean = TRUE, .global = TRUE}},
    {"GlobalLpPool", "f>f", op_global_lp_pool},
    {"GlobalMaxPool", "N>N", op_reduce, &(const Reduction){OM_BINARY_MAX, .global = TRUE}},
    {"Hardmax", "f>f", op_hardmax},
    {"LpNormalization", "f>f", op_lp_normalization},
    {"MeanVarianceNormalization", "f>f", op_mean_variance_normalization},
    {"ReduceLogSumExp", "ri?>r", op_reduce, &(const Reduction){OM_BINARY_ADD, EXPONENTIAL, "Log"}},
    {NULL},
};
