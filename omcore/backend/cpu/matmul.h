/* The planner's matrix product, for operands that are not known ahead. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Element (i, j) is data[i * row_stride + j * column_stride]. */
typedef struct {
  const float *data;
  int64_t row_stride, column_stride;
} OmMatrix;

/* c = a b, or c += a b, where a is @rows by @depth and b is @depth by @columns. The rows of c are contiguous
 * and @c_stride apart. It uses idle workers, and fails only for want of memory. */
gboolean om_matmul(float *c, int64_t c_stride, OmMatrix a, OmMatrix b, int64_t rows, int64_t columns,
                   int64_t depth, gboolean accumulate);
