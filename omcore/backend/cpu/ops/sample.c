/* Operators that read an image at computed positions. Each works out where a point reads and with what
 * weights once, and then applies that to every channel. */
#include "backend/cpu/ops/product.h"
#include "backend/cpu/ops/registry.h"
#include "backend/cpu/ops/resize.h"

#include <math.h>
#include <string.h>

enum { MAX_SAMPLED_RANK = 3, TABLE = 2048 };

typedef struct {
  enum { LINEAR, NEAREST, CUBIC } mode;
  enum { ZEROS, BORDER, REFLECTION } padding;
  gboolean align_corners;
  int rank;
  const int64_t *dims; /* of one plane */
} Sampler;

/* Tap t of point p is at t * n_points + p. A tap outside the image has the offset -1. */
typedef struct {
  int taps, n_points;
  int32_t offsets[TABLE];
  float weights[TABLE];
} Table;

static gboolean require_image(OmKernelContext *k)
{
  return om_kernel_require_rank(k, 0, 3, OM_MAX_RANK) &&
         om_kernel_limit(k, IN(0)->shape.rank - 2 <= MAX_SAMPLED_RANK, "the image", MAX_SAMPLED_RANK,
                         "spatial dimensions");
}

static int taps_an_axis(const Sampler *self)
{
  return self->mode == NEAREST ? 1 : self->mode == LINEAR ? 2 : 4;
}

/* Sizes the table for as many of the @wanted points as fit. */
static void table_reset(Table *table, const Sampler *sampler, int64_t wanted)
{
  table->taps = 1;
  for (int i = 0; i < sampler->rank; i++)
    table->taps *= taps_an_axis(sampler);
  table->n_points = (int)MIN(wanted, TABLE / table->taps);
}

static float reflect(const Sampler *self, float x, int64_t length)
{
  float margin = self->align_corners ? 0 : 0.5f, span = (float)(length - 1) + 2 * margin;
  if (x >= -margin && x <= span - margin)
    return x;
  float rest = span > 0 ? fmodf(fabsf(x + margin), 2 * span) : 0;
  return (rest > span ? 2 * span - rest : rest) - margin;
}

/* Far enough out for every tap to miss, and never NaN. */
static float hold(float x, float low, float high)
{
  return x > low ? MIN(x, high) : low;
}

static void axis_taps(const Sampler *self, float x, int64_t length, int32_t *indices, float *weights)
{
  if (self->padding == REFLECTION)
    x = reflect(self, x, length);
  gboolean held = self->padding != ZEROS && self->mode != CUBIC;
  x = hold(x, held ? 0 : -4, (float)length + (held ? -1 : 3));
  int64_t below = (int64_t)(x + 4.0) - 4;
  int64_t first = self->mode == NEAREST ? (int64_t)nearbyintf(x) : below - (self->mode == CUBIC);
  for (int t = 0; t < taps_an_axis(self); t++) {
    int64_t index = first + t;
    float distance = fabsf(x - (float)index);
    weights[t] = self->mode == NEAREST  ? 1
                 : self->mode == LINEAR ? 1 - distance
                                        : (float)om_cubic_weight(distance, -0.75);
    if (self->padding == REFLECTION)
      index = (int64_t)reflect(self, (float)index, length);
    if (self->padding != ZEROS)
      index = MIN(MAX(index, 0), length - 1);
    indices[t] = index >= 0 && index < length ? (int32_t)index : -1;
  }
}

/* @position is in pixels, outermost axis first. */
static void table_set(Table *table, int point, const Sampler *sampler, const float *position, float weight)
{
  int32_t *offsets = table->offsets + point, indices[4];
  float *weights = table->weights + point, factors[4];
  int count = 1, each = taps_an_axis(sampler), step = table->n_points;
  offsets[0] = 0;
  weights[0] = weight;
  for (int axis = 0; axis < sampler->rank; axis++, count *= each) {
    axis_taps(sampler, position[axis], sampler->dims[axis], indices, factors);
    for (int t = each; t--;) {
      for (int i = 0; i < count; i++) {
        int32_t outer = offsets[i * step];
        offsets[(t * count + i) * step] =
            (outer | indices[t]) < 0 ? -1 : outer * (int32_t)sampler->dims[axis] + indices[t];
        weights[(t * count + i) * step] = weights[i * step] * factors[t];
      }
    }
  }
}

/* The same for two axes, linear weights and zeros outside, as deformable attention has them. */
static inline void table_set_bilinear(Table *table, int point, const int64_t *dims, const float *position)
{
  float y = hold(position[0], -2, (float)dims[0] + 1), x = hold(position[1], -2, (float)dims[1] + 1);
  int64_t top = (int64_t)(y + 2.0) - 2, left = (int64_t)(x + 2.0) - 2;
  float down = y - (float)top, right = x - (float)left;
#pragma GCC unroll 4
  for (int t = 0; t < 4; t++) {
    uint64_t row = top + t / 2, column = left + t % 2;
    int32_t outside = (row >= (uint64_t)dims[0]) | (column >= (uint64_t)dims[1]);
    table->offsets[t * table->n_points + point] = (int32_t)(row * dims[1] + column) | -outside;
    table->weights[t * table->n_points + point] = (t / 2 ? down : 1 - down) * (t % 2 ? right : 1 - right);
  }
}

static void table_apply(const Table *table, float *y, const float *plane)
{
  om_rows()->sample(y, plane, table->offsets, table->weights, table->taps, table->n_points);
}

typedef struct {
  Sampler sampler;
  const float *x, *grid;
  float *y;
  int64_t channels, plane, points;
} GridSample;

static void grid_sample_range(size_t begin, size_t end, gpointer data)
{
  const GridSample *self = data;
  const Sampler *sampler = &self->sampler;
  Table table;
  for (int64_t at = (int64_t)begin; at < (int64_t)end; at += table.n_points) {
    int64_t image = at / self->points, first = at % self->points;
    table_reset(&table, sampler, MIN((int64_t)end - at, self->points - first));
    for (int point = 0; point < table.n_points; point++) {
      float position[MAX_SAMPLED_RANK];
      for (int axis = 0; axis < sampler->rank; axis++) {
        float unit = self->grid[(at + point + 1) * sampler->rank - 1 - axis] + 1,
              length = (float)sampler->dims[axis];
        position[axis] = sampler->align_corners ? unit / 2 * (length - 1) : (unit * length - 1) / 2;
      }
      if (sampler->rank == 2 && sampler->mode == LINEAR && sampler->padding == ZEROS)
        table_set_bilinear(&table, point, sampler->dims, position);
      else
        table_set(&table, point, sampler, position, 1);
    }
    for (int64_t c = image * self->channels; c < (image + 1) * self->channels; c++)
      table_apply(&table, self->y + c * self->points + first, self->x + c * self->plane);
  }
}

static void op_grid_sample(OmKernelContext *k)
{
  const OmShape *from = &IN(0)->shape, *grid = &IN(1)->shape;
  Sampler sampler = {om_kernel_choice(k, "mode", "linear nearest cubic"),
                     om_kernel_choice(k, "padding_mode", "zeros border reflection"),
                     om_kernel_int(k, "align_corners", 0) != 0, from->rank - 2, from->dims + 2};
  if (!require_image(k) ||
      !om_kernel_require_fit(k,
                             grid->rank == from->rank && grid->dims[0] == from->dims[0] &&
                                 grid->dims[grid->rank - 1] == sampler.rank,
                             from, grid))
    return;
  OmShape shape = *from;
  memcpy(shape.dims + 2, grid->dims + 1, sampler.rank * sizeof *shape.dims);
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (!y)
    return;
  GridSample self = {sampler,
                     IN(0)->data,
                     IN(1)->data,
                     y->data,
                     shape.dims[1],
                     om_shape_span(from, 2, from->rank),
                     om_shape_span(&shape, 2, shape.rank)};
  om_kernel_parallel_for(shape.dims[0] * self.points, 32 + 4 * self.channels, grid_sample_range, &self);
}

static void op_affine_grid(OmKernelContext *k)
{
  if (!om_kernel_knows(k, 1, 2))
    return;
  int64_t size[2 + MAX_SAMPLED_RANK] = {0};
  int rank = om_kernel_input_ints(k, 1, size, G_N_ELEMENTS(size)) - 2;
  gboolean align_corners = om_kernel_int(k, "align_corners", 0) != 0;
  if (!REQUIRE(rank >= 2 && om_shape_equal(&IN(0)->shape, OM_SHAPE(size[0], rank, rank + 1)),
               "theta does not fit the size"))
    return;
  OmShape shape = {rank + 2, {size[0], size[2], size[3], size[4]}};
  shape.dims[rank + 1] = rank;
  OmTensor *y = om_kernel_output(k, 0, &shape);
  for (int64_t i = 0, count = y ? om_shape_count(&shape) : 0; i < count; i++) {
    const float *row = (const float *)IN(0)->data + (i / (count / size[0]) * rank + i % rank) * (rank + 1);
    float sum = row[rank];
    for (int64_t j = 0, rest = i / rank; j < rank; rest /= shape.dims[rank - j++]) {
      float length = (float)shape.dims[rank - j], index = (float)(rest % shape.dims[rank - j]);
      sum += row[j] * ((align_corners ? 2 * index / MAX(length - 1, 1) : (2 * index + 1) / length) - 1);
    }
    ((float *)y->data)[i] = sum;
  }
}

/* The offsets and the mask of a deformable convolution, for one image, group of channels and tap. */
static void deform_tap(const OmWindowGrid *window, int64_t tap, const float *offsets, const float *mask,
                       const OmTensor *x, float *columns, int64_t channel_stride)
{
  Sampler sampler = {LINEAR, ZEROS, FALSE, window->rank, window->image.dims + 2};
  int64_t points = om_shape_span(&window->grid, 2, window->grid.rank);
  Table table;
  for (int64_t at = 0; at < points; at += table.n_points) {
    table_reset(&table, &sampler, points - at);
    for (int point = 0; point < table.n_points; point++) {
      float position[MAX_SAMPLED_RANK];
      int64_t place = at + point, within = tap;
      for (int i = window->rank; i--; place /= window->grid.dims[2 + i], within /= window->kernel[i])
        position[i] = offsets[i * points + at + point] +
                      (float)(place % window->grid.dims[2 + i] * window->strides[i] +
                              within % window->kernel[i] * window->dilations[i] - window->pads[i]);
      table_set(&table, point, &sampler, position, mask ? mask[at + point] : 1);
    }
    for (int64_t c = 0; c < x->shape.dims[0]; c++)
      table_apply(&table, columns + c * channel_stride + at, (const float *)x->data + c * x->shape.dims[1]);
  }
}

/* Samples every tap into a channel of its own, which leaves a convolution with a window of one. */
static void op_deform_conv(OmKernelContext *k)
{
  const OmTensor *x = IN(0), *filters = IN(1), *offsets = IN(2), *mask = IN(4);
  int64_t groups = om_kernel_int(k, "offset_group", 1);
  OmWindowGrid window;
  OmShape shape;
  if (!require_image(k) || !om_conv_read(k, &window, &shape, x, filters, IN(3)) ||
      !REQUIRE(groups > 0 && groups <= x->shape.dims[1] && x->shape.dims[1] % groups == 0,
               "offset_group does not divide the channels"))
    return;
  OmShape expected = shape;
  expected.dims[1] = groups * window.taps;
  if (mask)
    om_kernel_require_fit(k, om_shape_equal(&mask->shape, &expected), &mask->shape, &expected);
  expected.dims[1] *= window.rank;
  om_kernel_require_fit(k, om_shape_equal(&offsets->shape, &expected), &offsets->shape, &expected);
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (!y)
    return;
  OmAround in = om_shape_around(&x->shape, 1, 2);
  int64_t points = om_shape_span(&shape, 2, shape.rank), each = in.length / groups;
  OmTensor columns = om_kernel_scratch(k, x->type, OM_SHAPE(in.outer, in.length * window.taps, points));
  for (int64_t i = 0; columns.data && i < in.outer * groups * window.taps; i++) {
    int64_t tap = i % window.taps, channel = i / window.taps * each;
    deform_tap(&window, tap, (const float *)offsets->data + i * window.rank * points,
               mask ? (const float *)mask->data + i * points : NULL,
               &(OmTensor){x->type, {2, {each, in.inner}}, (float *)x->data + channel * in.inner},
               (float *)columns.data + (channel * window.taps + tap) * points, window.taps * points);
  }
  OmWindowGrid single = {1, 1, {1}, {1}, {1}, .image = columns.shape, .grid = columns.shape};
  if (columns.data)
    om_conv_run(k, &single, y, &columns, filters, IN(3));
}

/* Asks for the output of a pooling over the regions in input 1, each of @values numbers. */
static OmTensor *regions_output(OmKernelContext *k, int64_t values, int64_t height, int64_t width)
{
  const OmShape *regions = &IN(1)->shape;
  om_kernel_require_rank(k, 0, 4, 4);
  REQUIRE(regions->rank == 2 && regions->dims[1] == values, "a region needs %d values", (int)values);
  return k->error ? NULL
                  : om_kernel_output(k, 0, OM_SHAPE(regions->dims[0], IN(0)->shape.dims[1], height, width));
}

/* NULL on failure. */
static const float *region_image(OmKernelContext *k, double index)
{
  const OmShape *shape = &IN(0)->shape;
  if (!REQUIRE(index >= 0 && index < (double)shape->dims[0],
               "a region is in an image that the batch does not have"))
    return NULL;
  return (const float *)IN(0)->data + (int64_t)index * om_shape_span(shape, 1, 4);
}

/* Pools the @counts samples of the bin at @corner into y[0], y[step], ... for each channel. */
static void align_bin(const OmShape *shape, const float *image, const float *corner, const float *size,
                      const int64_t *counts, gboolean largest, float *y, int64_t step)
{
  Sampler sampler = {LINEAR, BORDER, FALSE, 2, shape->dims + 2};
  int64_t total = counts[0] * counts[1], plane = shape->dims[2] * shape->dims[3];
  Table table;
  for (int64_t c = 0; c < shape->dims[1]; c++)
    y[c * step] = largest && total ? -INFINITY : 0;
  for (int64_t at = 0; at < total; at += table.n_points) {
    table_reset(&table, &sampler, total - at);
    for (int point = 0; point < table.n_points; point++) {
      int64_t cell[] = {(at + point) / counts[1], (at + point) % counts[1]};
      float position[2], weight = largest ? 1 : 1 / (float)total;
      for (int i = 0; i < 2; i++) {
        position[i] = corner[i] + ((float)cell[i] + 0.5f) * size[i] / (float)counts[i];
        weight = position[i] >= -1 && position[i] <= (float)sampler.dims[i] ? weight : 0;
      }
      table_set(&table, point, &sampler, position, weight);
    }
    /* The maximum is that of the weighted neighbours, not of their sums. */
    int terms = table.taps * table.n_points;
    float values[TABLE];
    for (int64_t c = 0; c < shape->dims[1]; c++) {
      om_rows()->sample(values, image + c * plane, table.offsets, table.weights, 1, terms);
      y[c * step] = om_rows()->reduce(largest ? OM_BINARY_MAX : OM_BINARY_ADD, y[c * step], values, terms);
    }
  }
}

static void op_roi_align(OmKernelContext *k)
{
  const int most_samples = 4096; /* along one side of a bin */
  int64_t bins[] = {om_kernel_int(k, "output_height", 1), om_kernel_int(k, "output_width", 1)};
  int64_t ratio = om_kernel_int(k, "sampling_ratio", 0);
  float scale = om_kernel_float(k, "spatial_scale", 1);
  gboolean largest = om_kernel_choice(k, "mode", "avg max");
  gboolean shifted = !om_kernel_choice(k, "coordinate_transformation_mode", "half_pixel output_half_pixel");
  om_kernel_limit(k, ratio <= most_samples, "sampling_ratio", most_samples, "samples");
  om_kernel_require_fit(k, om_tensor_count(IN(2)) * 4 == om_tensor_count(IN(1)), &IN(1)->shape,
                        &IN(2)->shape);
  OmTensor *y = regions_output(k, 4, bins[0], bins[1]);
  for (int64_t r = 0; y && r < y->shape.dims[0]; r++) {
    const float *box = (const float *)IN(1)->data + 4 * r,
                *image = region_image(k, (double)om_index_at(IN(2), r));
    float start[2], size[2];
    int64_t counts[2], n_bins = bins[0] * bins[1];
    for (int i = 0; i < 2; i++) {
      start[i] = box[1 - i] * scale - (shifted ? 0.5f : 0);
      size[i] = box[3 - i] * scale - (shifted ? 0.5f : 0) - start[i];
      size[i] = (shifted ? size[i] : MAX(size[i], 1)) / (float)bins[i];
      counts[i] = ratio > 0 ? ratio : (int64_t)hold(ceilf(size[i]), 0, (float)most_samples);
    }
    for (int64_t bin = 0; image && bin < n_bins; bin++) {
      int64_t row = bin / bins[1], column = bin % bins[1];
      align_bin(&IN(0)->shape, image,
                (float[]){start[0] + (float)row * size[0], start[1] + (float)column * size[1]}, size, counts,
                largest, (float *)y->data + r * y->shape.dims[1] * n_bins + bin, n_bins);
    }
  }
}

static void op_max_roi_pool(OmKernelContext *k)
{
  int64_t bins[2] = {0};
  REQUIRE(om_kernel_ints(k, "pooled_shape", bins, 2) == 2, "pooled_shape needs 2 values");
  float scale = om_kernel_float(k, "spatial_scale", 1);
  OmTensor *y = regions_output(k, 5, bins[0], bins[1]);
  const int64_t *dims = IN(0)->shape.dims;
  for (int64_t i = 0, count = y ? om_shape_count(&y->shape) : 0; i < count; i++) {
    int64_t plane = i / bins[1] / bins[0], cell[] = {i / bins[1] % bins[0], i % bins[1]}, low[2], high[2];
    const float *box = (const float *)IN(1)->data + plane / dims[1] * 5, *image = region_image(k, box[0]);
    if (!image)
      return;
    for (int j = 0; j < 2; j++) {
      float start = roundf(box[2 - j] * scale),
            size = MAX(roundf(box[4 - j] * scale) - start + 1, 1) / (float)bins[j];
      low[j] = (int64_t)hold(start + floorf((float)cell[j] * size), 0, (float)dims[2 + j]);
      high[j] =
          MIN((int64_t)hold(start + ceilf((float)(cell[j] + 1) * size), 0, (float)dims[2 + j]), dims[2 + j]);
    }
    float *result = (float *)y->data + i;
    *result = low[0] < high[0] && low[1] < high[1] ? -INFINITY : 0;
    for (int64_t row = low[0]; row < high[0]; row++)
      *result = om_rows()->reduce(OM_BINARY_MAX, *result,
                                  image + (plane % dims[1] * dims[2] + row) * dims[3] + low[1],
                                  MAX(high[1] - low[1], 0));
  }
}

const OmKernel om_sample_kernels[] = {
    {"AffineGrid", "fi>f", op_affine_grid}, {"DeformConv", "ffff?f?>f", op_deform_conv},
    {"GridSample", "rf>r", op_grid_sample}, {"MaxRoiPool", "ff>f", op_max_roi_pool},
    {"RoiAlign", "ffi>f", op_roi_align},    {NULL},
};
