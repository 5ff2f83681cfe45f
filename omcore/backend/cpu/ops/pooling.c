/* Poolings over a sliding window, of any rank. */
#include "backend/cpu/ops/registry.h"
#include "backend/cpu/ops/window.h"

#include <math.h>
#include <string.h>

static OmTensor *pooled_output(OmKernelContext *k, OmWindowGrid *window)
{
  return om_window_read(k, window, &IN(0)->shape, NULL, FALSE) ? om_kernel_output(k, 0, &window->grid) : NULL;
}

static void pool(const OmWindowGrid *window, OmBinaryOp op, const OmTensor *y, const void *image)
{
  om_fill(y->data, om_shape_count(&y->shape), &(float){op == OM_BINARY_MAX ? -INFINITY : 0}, sizeof(float));
  for (int64_t tap = 0; tap < window->taps; tap++) {
    OmWalk walk = om_window_walk(window, tap, om_shape_span(&y->shape, 0, 2), y->data, image, FALSE);
    om_walk_binary(&walk, op, (OmType[]){y->type, y->type, y->type});
  }
}

typedef struct {
  const float *image, *grid;
  int64_t *indices;
} Maxima;

static void note_maxima(char *const *at, const int64_t *steps, int64_t count, gconstpointer data)
{
  const Maxima *self = data;
  for (int64_t i = 0; i < count; i++) {
    const float *largest = (const float *)(at[0] + i * steps[0]),
                *value = (const float *)(at[2] + i * steps[2]);
    if (*value == *largest || isnan(*value))
      self->indices[largest - self->grid] = value - self->image;
  }
}

/* Recounts an index with the first spatial axis running fastest. */
static int64_t to_column_major(int64_t index, const OmShape *shape)
{
  int64_t within = 0;
  for (int i = shape->rank - 1; i >= 2; index /= shape->dims[i--])
    within = within * shape->dims[i] + index % shape->dims[i];
  return index * om_shape_span(shape, 2, shape->rank) + within;
}

static void op_max_pool(OmKernelContext *k)
{
  OmWindowGrid window;
  OmTensor *y = pooled_output(k, &window), *indices = k->error ? NULL : om_kernel_output(k, 1, &window.grid);
  if (y)
    pool(&window, OM_BINARY_MAX, y, IN(0)->data);
  if (!y || !indices)
    return;
  Maxima maxima = {IN(0)->data, y->data, indices->data};
  memset(indices->data, 0, om_tensor_size(indices));
  /* Backwards, so that the first of equal values wins. */
  for (int64_t tap = window.taps; tap--;) {
    OmWalk walk = om_window_walk(&window, tap, om_shape_span(&y->shape, 0, 2), y->data, IN(0)->data, FALSE);
    om_walk_run(&walk, note_maxima, &maxima);
  }
  if (om_kernel_int(k, "storage_order", 0) && om_tensor_count(IN(0)))
    for (size_t i = 0, count = om_tensor_count(y); i < count; i++)
      maxima.indices[i] = to_column_major(maxima.indices[i], &window.image);
}

static void op_average_pool(OmKernelContext *k)
{
  OmWindowGrid window;
  gboolean with_pads = om_kernel_int(k, "count_include_pad", 0) != 0;
  OmTensor *y = pooled_output(k, &window);
  if (!y)
    return;
  /* The divisors are the same pooling of a plane of ones, which takes in the padding if that counts. */
  OmWindowGrid counting = window;
  counting.image.dims[0] = counting.image.dims[1] = counting.grid.dims[0] = counting.grid.dims[1] = 1;
  for (int i = 0; with_pads && i < 2 * window.rank; i++) {
    counting.image.dims[2 + i % window.rank] += window.pads[i];
    counting.pads[i] = 0;
  }
  OmTensor ones = om_kernel_scratch(k, y->type, &counting.image),
           divisors = om_kernel_scratch(k, y->type, &counting.grid);
  if (k->error)
    return;
  om_fill(ones.data, om_shape_count(&ones.shape), &(float){1}, sizeof(float));
  pool(&counting, OM_BINARY_ADD, &divisors, ones.data);
  om_tensor_binary(OM_BINARY_MAX, &divisors, &divisors, OM_SCALAR(1));
  pool(&window, OM_BINARY_ADD, y, IN(0)->data);
  om_tensor_binary(OM_BINARY_DIV, y, y, &divisors);
}

static void op_lp_pool(OmKernelContext *k)
{
  OmWindowGrid window;
  int64_t p = om_kernel_int(k, "p", 2);
  REQUIRE(p > 0, "p must be positive");
  OmTensor *y = pooled_output(k, &window), powers = om_kernel_scratch(k, OM_TYPE_FLOAT32, &IN(0)->shape);
  if (!y || !powers.data)
    return;
  om_tensor_unary("Abs", &powers, IN(0));
  om_tensor_binary(OM_BINARY_POW, &powers, &powers, OM_SCALAR(p));
  pool(&window, OM_BINARY_ADD, y, powers.data);
  om_tensor_binary(OM_BINARY_POW, y, y, OM_SCALAR(1.0 / p));
}

static void op_max_unpool(OmKernelContext *k)
{
  const OmTensor *x = IN(0);
  OmWindowGrid window;
  om_kernel_require_fit(k, om_shape_equal(&x->shape, &IN(1)->shape), &x->shape, &IN(1)->shape);
  if (!om_window_read(k, &window, &x->shape, NULL, TRUE) || !om_kernel_knows(k, 2, 3))
    return;
  OmShape shape = window.image;
  if (IN(2))
    REQUIRE(om_kernel_input_ints(k, 2, shape.dims, OM_MAX_RANK) == shape.rank, "output_shape needs %d values",
            shape.rank);
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (!y)
    return;
  memset(y->data, 0, om_tensor_size(y));
  for (int64_t i = 0, count = om_shape_count(&x->shape), limit = om_shape_count(&shape); i < count; i++) {
    int64_t index = om_index_at(IN(1), i);
    if (!REQUIRE(index >= 0 && index < limit, "an index is outside the output"))
      return;
    ((float *)y->data)[index] = ((const float *)x->data)[i];
  }
}

const OmKernel om_pooling_kernels[] = {
    {"AveragePool", "f>f", op_average_pool},
    {"LpPool", "f>f", op_lp_pool},
    {"MaxPool", "r>ri?", op_max_pool},
    {"MaxUnpool", "fii?>f", op_max_unpool},
    {NULL},
};
