/* Convolutions of any rank, as one matrix product for each tap. The planner has its own kernels for the
 * common cases, and is tested against these. */
#include "backend/cpu/ops/product.h"
#include "backend/cpu/ops/registry.h"

#include <string.h>

static const OmType all_float[] = {OM_TYPE_FLOAT32, OM_TYPE_FLOAT32, OM_TYPE_FLOAT32};

static gboolean read_conv(OmKernelContext *k, OmWindowGrid *window, OmShape *shape, const OmTensor *x,
                          const OmTensor *filters, const OmTensor *bias, gboolean transposed)
{
  const int64_t *dims = filters->shape.dims, groups = om_kernel_int(k, "group", 1);
  if (!om_kernel_require_fit(k, filters->shape.rank == x->shape.rank, &x->shape, &filters->shape) ||
      !om_window_read(k, window, &x->shape, dims + 2, transposed) ||
      !REQUIRE(groups > 0 && groups <= MAX(dims[0], 1) && dims[0] % groups == 0,
               "group does not divide the filters"))
    return FALSE;
  om_kernel_require_fit(k, x->shape.dims[1] == (transposed ? dims[0] : dims[1] * groups), &x->shape,
                        &filters->shape);
  *shape = transposed ? window->image : window->grid;
  shape->dims[1] = transposed ? dims[1] * groups : dims[0];
  if (bias)
    om_kernel_require_fit(k, om_shape_count(&bias->shape) == shape->dims[1], &filters->shape, &bias->shape);
  return !k->error;
}

gboolean om_conv_read(OmKernelContext *k, OmWindowGrid *window, OmShape *shape, const OmTensor *x,
                      const OmTensor *filters, const OmTensor *bias)
{
  return read_conv(k, window, shape, x, filters, bias, FALSE);
}

/* Sets each channel of @y to its bias, or to 0. */
static void fill_bias(const OmTensor *y, const OmTensor *bias)
{
  OmAround around = om_shape_around(&y->shape, 1, 2);
  for (int64_t i = 0; i < around.outer * around.length; i++)
    om_fill((float *)y->data + i * around.inner, around.inner,
            bias ? (float *)bias->data + i % around.length : &(float){0}, sizeof(float));
}

/* @product describes the first group; the others follow it in each operand. */
static void multiply_groups(OmKernelContext *k, OmProduct product, int64_t groups, int64_t filter_count)
{
  for (int64_t group = 0; group < groups; group++) {
    om_product_run(k, &product);
    product.a = (const float *)product.a + filter_count / groups;
    product.b = (const float *)product.b + product.depth * product.columns;
    product.c = (float *)product.c + product.rows * product.columns;
  }
}

void om_conv_run(OmKernelContext *k, const OmWindowGrid *window, const OmTensor *y, const OmTensor *x,
                 const OmTensor *filters, const OmTensor *bias)
{
  OmAround in = om_shape_around(&x->shape, 1, 2), out = om_shape_around(&y->shape, 1, 2);
  int64_t groups = om_kernel_int(k, "group", 1), depth = in.length / groups;
  float *columns = SCRATCH(float, in.length *out.inner);
  fill_bias(y, bias);
  for (int64_t i = 0; columns && depth && i < in.outer * window->taps; i++) {
    int64_t image = i / window->taps, tap = i % window->taps;
    memset(columns, 0, in.length * out.inner * sizeof *columns);
    OmWalk walk = om_window_walk(window, tap, in.length, columns,
                                 (float *)x->data + image * in.length * in.inner, FALSE);
    om_walk_drop_operand(&walk, 1);
    om_walk_copy(&walk, sizeof *columns);
    multiply_groups(k,
                    (OmProduct){out.length / groups, out.inner, depth, (float *)filters->data + tap,
                                depth * window->taps, window->taps, columns, out.inner,
                                (float *)y->data + image * out.length * out.inner, out.inner, TRUE,
                                y->type == OM_TYPE_INT32},
                    groups, om_shape_count(&filters->shape));
  }
}

static void op_conv(OmKernelContext *k)
{
  OmWindowGrid window;
  OmShape shape;
  OmTensor *y = om_conv_read(k, &window, &shape, IN(0), IN(1), IN(2)) ? om_kernel_output(k, 0, &shape) : NULL;
  if (y)
    om_conv_run(k, &window, y, IN(0), IN(1), IN(2));
}

static void op_conv_transpose(OmKernelContext *k)
{
  OmWindowGrid window;
  OmShape shape;
  const OmTensor *x = IN(0), *filters = IN(1);
  OmTensor *y =
      read_conv(k, &window, &shape, x, filters, IN(2), TRUE) ? om_kernel_output(k, 0, &shape) : NULL;
  if (!y)
    return;
  OmAround in = om_shape_around(&x->shape, 1, 2), out = om_shape_around(&shape, 1, 2);
  int64_t groups = om_kernel_int(k, "group", 1), rows = out.length / groups;
  float *columns = SCRATCH(float, out.length *in.inner);
  fill_bias(y, IN(2));
  for (int64_t i = 0; columns && in.length && i < in.outer * window.taps; i++) {
    int64_t image = i / window.taps, tap = i % window.taps;
    multiply_groups(k,
                    (OmProduct){rows, in.inner, in.length / groups, (float *)filters->data + tap, window.taps,
                                rows * window.taps, (float *)x->data + image * in.length * in.inner, in.inner,
                                columns, in.inner},
                    groups, om_shape_count(&filters->shape));
    OmWalk walk = om_window_walk(&window, tap, out.length, columns,
                                 (float *)y->data + image * out.length * out.inner, TRUE);
    om_walk_binary(&walk, OM_BINARY_ADD, all_float);
  }
}

static void op_col2im(OmKernelContext *k)
{
  const OmTensor *x = IN(0);
  if (!om_kernel_require_rank(k, 0, 3, 3) || !om_kernel_knows(k, 1, 3))
    return;
  OmShape shape = {0, {x->shape.dims[0], 1}};
  int64_t block[OM_WINDOW_RANK];
  shape.rank = 2 + om_kernel_input_ints(k, 1, shape.dims + 2, OM_WINDOW_RANK);
  OmWindowGrid window;
  if (!REQUIRE(om_kernel_input_ints(k, 2, block, OM_WINDOW_RANK) == shape.rank - 2,
               "the block and the image differ in rank") ||
      !om_shape_check(x->type, &shape, &k->error) || !om_window_read(k, &window, &shape, block, FALSE))
    return;
  window.grid.dims[0] = 1;
  int64_t points = om_shape_count(&window.grid);
  om_kernel_require_fit(k, x->shape.dims[1] % window.taps == 0 && x->shape.dims[2] == points, &x->shape,
                        &window.grid);
  shape.dims[1] = x->shape.dims[1] / window.taps;
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (y)
    fill_bias(y, NULL);
  for (int64_t tap = 0; y && tap < window.taps; tap++) {
    OmWalk walk = om_window_walk(&window, tap, om_shape_span(&shape, 0, 2), (float *)x->data + tap * points,
                                 y->data, TRUE);
    walk.axes[0].strides[2] *= window.taps;
    om_walk_binary(&walk, OM_BINARY_ADD, all_float);
  }
}

const OmKernel om_conv_kernels[] = {
    {"Col2Im", "rii>r", op_col2im},
    {"Conv", "fff?>f", op_conv},
    {"ConvTranspose", "fff?>f", op_conv_transpose},
    {NULL},
};
