/* Unpacks tensors from the blocked layouts of the NPU. */
#include "import/lift/lifter.h"

#include <string.h>

#define TILE 16

/* Every layout is read as a tensor (n, c, h, w), whose last two sides are one here. */
typedef struct Layout Layout;
struct Layout {
  int64_t (*index)(const Layout *layout, int64_t n, int64_t c, int64_t pixel);
  int64_t n, c, pixels;
  int64_t steps[3]; /* of those three in the unpacked tensor */
  int64_t c0;
  int64_t stored;         /* elements */
  int64_t groups, shared; /* how many groups there are, and how many share a tile */
  int64_t c1, rows;       /* blocks of channels, and padded n, in one tile */
  gboolean zero_filled;
};

static int64_t divide_up(int64_t a, int64_t b)
{
  return (a + b - 1) / b;
}

static int64_t gcd(int64_t a, int64_t b)
{
  return b ? gcd(b, a % b) : a;
}

static int64_t index_nc1hwc0(const Layout *l, int64_t n, int64_t c, int64_t pixel)
{
  return ((n * l->c1 + c / l->c0) * l->pixels + pixel) * l->c0 + c % l->c0;
}

static int64_t index_fractal_z(const Layout *l, int64_t n, int64_t c, int64_t pixel)
{
  int64_t per_group = l->n / l->groups, group = n / per_group;
  int64_t in = group % l->shared * l->c + c, out = group % l->shared * per_group + n % per_group;
  return (((group / l->shared * l->c1 + in / l->c0) * l->pixels + pixel) * l->rows + out) * l->c0 +
         in % l->c0;
}

static int64_t index_fractal_z_c04(const Layout *l, int64_t n, int64_t c, int64_t pixel)
{
  int64_t z = pixel * 4 + c;
  return (z / l->c0 * l->rows + n) * l->c0 + z % l->c0;
}

static int64_t index_fractal_nz(const Layout *l, int64_t n, int64_t c, int64_t row)
{
  return ((n * l->c1 + c / l->c0) * l->rows + row) * l->c0 + c % l->c0;
}

static int64_t index_diagonal(const Layout *l, int64_t n, int64_t c, int64_t pixel)
{
  return (((c / l->c0 * l->pixels + pixel) * l->n + n) * l->c0 + c % l->c0) * l->c0 + c % l->c0;
}

static int64_t product(const OmShape *shape, int first, int end)
{
  int64_t count = 1;
  for (int i = first; i < end; i++)
    count *= shape->dims[i];
  return count;
}

static void split_at(Layout *l, const OmShape *shape, int channel_axis)
{
  l->n = product(shape, 0, channel_axis);
  l->c = shape->dims[channel_axis];
  l->pixels = product(shape, channel_axis + 1, shape->rank);
  l->steps[0] = l->c * l->pixels;
  l->steps[1] = l->pixels;
  l->steps[2] = 1;
}

static void split_channels_last(Layout *l, const OmShape *shape, int64_t n)
{
  l->n = n;
  l->c = shape->dims[shape->rank - 1];
  l->pixels = product(shape, 0, shape->rank - 1) / n;
  l->steps[0] = l->c * l->pixels;
  l->steps[1] = 1;
  l->steps[2] = l->c;
}

/* Below four dimensions, only the stored shape tells which axis the compiler took for the channels. */
static void describe_nc1hwc0(Layout *l, const OmShape *shape, const OmShape *stored, gboolean nhwc)
{
  if (stored->rank != 5 || stored->dims[0] < 1 || stored->dims[0] > om_shape_count(shape))
    return;
  for (int axis = shape->rank == 4 ? 1 : 0; axis < shape->rank; axis++) {
    if (nhwc)
      split_channels_last(l, shape, stored->dims[0]);
    else
      split_at(l, shape, axis);
    l->c1 = divide_up(l->c, l->c0);
    l->stored = l->n * l->c1 * l->pixels * l->c0;
    if (l->n == stored->dims[0] && l->c1 == stored->dims[1] && l->stored == om_shape_count(stored) &&
        l->n * l->c * l->pixels == om_shape_count(shape)) {
      l->index = index_nc1hwc0;
      return;
    }
  }
}

static void describe_fractal_nz(Layout *l, const OmShape *shape)
{
  int64_t rows = shape->rank > 1 ? shape->dims[shape->rank - 2] : 1;
  /* Matrices take the place of pictures, and rows that of pixels. */
  split_channels_last(l, shape, product(shape, 0, shape->rank - 1) / rows);
  l->c1 = divide_up(l->c, l->c0);
  l->rows = divide_up(rows, TILE) * TILE;
  l->stored = l->n * l->c1 * l->rows * l->c0;
  l->index = index_fractal_nz;
}

static void split_filter(Layout *l, const OmShape *shape, const Om__TensorDesc *desc)
{
  if (shape->rank < 2) {
    split_at(l, shape, 0);
  } else if (lift_desc_is(desc, "HWCN") || (shape->rank == 2 && lift_desc_is(desc, "ND"))) {
    *l = (Layout){.n = shape->dims[shape->rank - 1],
                  .c = shape->dims[shape->rank - 2],
                  .c0 = l->c0,
                  .pixels = product(shape, 0, shape->rank - 2)};
    l->steps[0] = 1;
    l->steps[1] = l->n;
    l->steps[2] = l->n * l->c;
  } else if (lift_desc_is(desc, "NHWC")) {
    split_channels_last(l, shape, shape->dims[0]);
  } else {
    split_at(l, shape, 1);
  }
  l->zero_filled = TRUE;
  l->rows = divide_up(l->n, TILE) * TILE;
}

static void describe_fractal_z(Layout *l, int64_t groups)
{
  if (groups < 1 || l->n % groups)
    return;
  int64_t per_group = l->n / groups, for_inputs = l->c0 / gcd(l->c, l->c0),
          for_outputs = TILE / gcd(per_group, TILE);
  l->groups = groups;
  l->shared = MIN(groups, for_inputs / gcd(for_inputs, for_outputs) * for_outputs);
  l->c1 = divide_up(l->shared * l->c, l->c0);
  l->rows = divide_up(l->shared * per_group, TILE) * TILE;
  l->stored = divide_up(groups, l->shared) * l->c1 * l->pixels * l->rows * l->c0;
  l->index = index_fractal_z;
}

/* The index is NULL if @shape cannot be stored as @desc says. */
static Layout describe(const Om__TensorDesc *desc, const OmShape *origin, int64_t groups)
{
  const char *format = om_desc_format(desc);
  const OmShape *shape = origin->rank ? origin : OM_SHAPE(1);
  OmShape stored;
  Layout l = {0};
  if (!om_desc_shape(desc, &stored, NULL) || stored.rank < 1 || om_shape_count(shape) < 1)
    return l;
  l.c0 = stored.dims[stored.rank - 1];
  if (l.c0 < 1 || l.c0 > 64)
    return l;
  if (g_str_has_prefix(format, "NC1HWC0")) {
    describe_nc1hwc0(&l, shape, &stored, lift_desc_is(desc, "NHWC"));
  } else if (g_str_equal(format, "FRACTAL_NZ")) {
    describe_fractal_nz(&l, shape);
  } else if (g_str_equal(format, "FRACTAL_Z")) {
    split_filter(&l, shape, desc);
    describe_fractal_z(&l, groups);
  } else if (g_str_equal(format, "FRACTAL_Z_C04")) {
    split_filter(&l, shape, desc);
    l.stored = divide_up(4 * l.pixels, l.c0) * l.rows * l.c0;
    l.index = l.c <= 4 ? index_fractal_z_c04 : NULL;
  } else if (g_str_equal(format, "C1HWNCoC0")) {
    split_filter(&l, shape, desc);
    l.stored = divide_up(l.c, l.c0) * l.pixels * l.n * l.c0 * l.c0;
    l.index = index_diagonal;
  }
  return l;
}

static int64_t count_nonzero(const guint8 *bytes, size_t size)
{
  int64_t count = 0;
  for (size_t i = 0; i < size; i++)
    count += (bytes[i] & 0x7F) != 0;
  return count;
}

/* FALSE if weights lie where this layout has padding, which means that it is not the real one. */
static gboolean unpack(const Layout *l, const guint8 *from, OmTensor *tensor)
{
  size_t size = om_type_size(tensor->type);
  for (int64_t n = 0; n < l->n; n++)
    for (int64_t c = 0; c < l->c; c++) {
      /* In all layouts but one, pixels lie evenly apart. */
      int64_t first = l->index(l, n, c, 0), step = l->pixels > 1 ? l->index(l, n, c, 1) - first : 0;
      guint8 *to = (guint8 *)tensor->data + (n * l->steps[0] + c * l->steps[1]) * size;
      for (int64_t pixel = 0; pixel < l->pixels; pixel++, to += l->steps[2] * size) {
        int64_t index = l->index == index_fractal_z_c04 ? l->index(l, n, c, pixel) : first + pixel * step;
        if (size == 2)
          memcpy(to, from + index * 2, 2);
        else
          memcpy(to, from + index * size, size);
      }
    }
  return !l->zero_filled ||
         count_nonzero(from, l->stored * size) == count_nonzero(tensor->data, om_tensor_size(tensor));
}

gboolean lift_layout_is_plain(const Om__TensorDesc *desc)
{
  static const char *const names[] = {"ND", "NCHW", "NHWC",  "HWCN",  "CHWN",
                                      "NC", "NCL",  "NCDHW", "NDHWC", NULL};
  return g_strv_contains(names, om_desc_format(desc));
}

OmTensor *lift_layout_unpack(GBytes *bytes, OmType type, const Om__TensorDesc *desc, const OmShape *shape,
                             int64_t groups, GError **error)
{
  size_t size;
  const guint8 *data = g_bytes_get_data(bytes, &size);
  if (!om_type_size(type)) {
    om_fail(error, OM_ERROR_UNSUPPORTED, "a constant has a type that no tensor can hold");
    return NULL;
  }
  int64_t available = size / om_type_size(type), count = om_shape_count(shape);
  Layout layout = lift_layout_is_plain(desc) ? (Layout){0} : describe(desc, shape, groups);
  if (lift_layout_is_plain(desc) && count >= 0 && count <= available)
    return om_tensor_new_copy(type, shape, data, count * om_type_size(type), error);
  if (layout.index && layout.stored <= available) {
    g_autoptr(OmTensor) tensor = om_tensor_new(type, shape, error);
    if (!tensor || unpack(&layout, data, tensor))
      return g_steal_pointer(&tensor);
  }
  g_autofree char *text = om_shape_to_string(shape);
  om_fail(error, OM_ERROR_UNSUPPORTED, "a constant of %s does not fit its %zu bytes in the layout %s", text,
          size, om_desc_format(desc));
  return NULL;
}
