/* Operators that move elements about in a regular pattern. Each describes its pattern to the strided copy. */
#include "backend/cpu/ops/registry.h"
#include "backend/cpu/ops/walk.h"

#include <inttypes.h>
#include <string.h>

void om_tensor_transpose(void *to, const OmTensor *x, const int64_t *order)
{
  OmWalk from = OM_WALK(&x->shape, x, x), walk = {from.rank, {to, x->data}};
  int64_t size = (int64_t)om_type_size(x->type), stride = size;
  for (int i = walk.rank; i--; stride *= walk.axes[i].length) {
    walk.axes[i] = from.axes[order[i]];
    walk.axes[i].strides[0] = stride;
  }
  om_walk_copy(&walk, size);
}

static void op_transpose(OmKernelContext *k)
{
  const OmTensor *x = IN(0);
  OmShape shape = {x->shape.rank};
  int64_t order[OM_MAX_RANK];
  for (int i = 0; i < shape.rank; i++)
    order[i] = shape.rank - 1 - i;
  int count = om_kernel_ints(k, "perm", order, OM_MAX_RANK);
  REQUIRE(!count || count == shape.rank, "perm has %d values for %d dimensions", count, shape.rank);
  om_kernel_axes(k, order, shape.rank, shape.rank);
  for (int i = 0; i < shape.rank; i++)
    shape.dims[i] = x->shape.dims[order[i]];
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (y)
    om_tensor_transpose(y->data, x, order);
}

/* Returns the block's side, or 0 on failure. */
static int64_t block_size(OmKernelContext *k)
{
  int64_t block = om_kernel_int(k, "blocksize", 0);
  om_kernel_require_rank(k, 0, 4, 4);
  return REQUIRE(block > 0 && block < 1 << 15, "blocksize is out of range") ? block : 0;
}

static void op_depth_to_space(OmKernelContext *k)
{
  const int64_t *dims = IN(0)->shape.dims, b = block_size(k);
  gboolean channels_first = om_kernel_choice(k, "mode", "DCR CRD");
  if (!b || !REQUIRE(dims[1] % (b * b) == 0, "the channels do not divide into blocks"))
    return;
  int64_t c = dims[1] / (b * b);
  OmTensor *y = om_kernel_output(k, 0, OM_SHAPE(dims[0], c, dims[2] * b, dims[3] * b));
  OmTensor x = {IN(0)->type,
                {6, {dims[0], channels_first ? c : b, b, channels_first ? b : c, dims[2], dims[3]}},
                IN(0)->data};
  if (y)
    om_tensor_transpose(y->data, &x,
                        channels_first ? (int64_t[]){0, 1, 4, 2, 5, 3} : (int64_t[]){0, 3, 4, 1, 5, 2});
}

static void op_space_to_depth(OmKernelContext *k)
{
  const int64_t *dims = IN(0)->shape.dims, b = block_size(k);
  gboolean channels_first = om_kernel_choice(k, "mode", "DCR CRD");
  if (!b || !REQUIRE(dims[2] % b == 0 && dims[3] % b == 0, "the picture does not divide into blocks"))
    return;
  OmTensor *y = om_kernel_output(k, 0, OM_SHAPE(dims[0], dims[1] * b * b, dims[2] / b, dims[3] / b));
  OmTensor x = {IN(0)->type, {6, {dims[0], dims[1], dims[2] / b, b, dims[3] / b, b}}, IN(0)->data};
  if (y)
    om_tensor_transpose(y->data, &x,
                        channels_first ? (int64_t[]){0, 1, 3, 5, 2, 4} : (int64_t[]){0, 3, 5, 1, 2, 4});
}

/* The axes in an optional input, or else the first @count. */
static void read_axes(OmKernelContext *k, guint input, int64_t *axes, int count)
{
  for (int i = 0; i < count; i++)
    axes[i] = i;
  if (IN(input))
    REQUIRE(om_kernel_input_ints(k, input, axes, OM_MAX_RANK) == count, "it needs %d axes", count);
  om_kernel_axes(k, axes, count, IN(0)->shape.rank);
}

static void op_slice(OmKernelContext *k)
{
  if (!om_kernel_knows(k, 1, 5))
    return;
  const OmTensor *x = IN(0);
  int64_t starts[OM_MAX_RANK], ends[OM_MAX_RANK], axes[OM_MAX_RANK], steps[OM_MAX_RANK];
  int count = om_kernel_input_ints(k, 1, starts, OM_MAX_RANK);
  REQUIRE(om_kernel_input_ints(k, 2, ends, OM_MAX_RANK) == count &&
              (!IN(4) || om_kernel_input_ints(k, 4, steps, OM_MAX_RANK) == count),
          "starts, ends and steps differ in length");
  read_axes(k, 3, axes, count);
  OmShape shape = x->shape;
  for (int i = 0; i < count && REQUIRE(!IN(4) || steps[i], "a step is 0"); i++) {
    int64_t length = shape.dims[axes[i]], step = IN(4) ? CLAMP(steps[i], -length - 1, length + 1) : 1;
    int64_t start = starts[i] < 0 ? starts[i] + length : starts[i],
            end = ends[i] < 0 ? ends[i] + length : ends[i];
    start = MIN(MAX(start, 0), length - (step < 0));
    end = MIN(MAX(end, -(step < 0)), length - (step < 0));
    shape.dims[axes[i]] = MAX(0, (end - start + step + (step < 0 ? 1 : -1)) / step);
    starts[i] = start;
    steps[i] = step;
  }
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (!y)
    return;
  OmWalk walk = OM_WALK(&shape, y, x);
  for (int i = 0; i < count; i++) {
    walk.at[1] += starts[i] * walk.axes[axes[i]].strides[1];
    walk.axes[axes[i]].strides[1] *= steps[i];
  }
  om_walk_copy(&walk, om_type_size(y->type));
}

/* Copies between @part and the stretch of @whole that starts at @start along @axis. */
static void copy_part(const OmTensor *whole, const OmTensor *part, int axis, int64_t start, gboolean to_whole)
{
  OmWalk walk = to_whole ? OM_WALK(&part->shape, whole, part) : OM_WALK(&part->shape, part, whole);
  walk.at[!to_whole] += start * walk.axes[axis].strides[!to_whole];
  om_walk_copy(&walk, om_type_size(part->type));
}

static void op_concat(OmKernelContext *k)
{
  OmShape shape = IN(0)->shape;
  REQUIRE(om_kernel_attribute(k, "axis") != NULL, "it has no axis");
  int axis = om_kernel_axis(k, om_kernel_int(k, "axis", 0), shape.rank);
  for (guint i = 1; !k->error && IN(i); i++) {
    OmShape other = IN(i)->shape;
    other.dims[axis] = shape.dims[axis];
    if (om_kernel_require_fit(k, om_shape_equal(&shape, &other), &IN(0)->shape, &IN(i)->shape))
      shape.dims[axis] += IN(i)->shape.dims[axis];
  }
  OmTensor *y = om_kernel_output(k, 0, &shape);
  int64_t start = 0;
  for (guint i = 0; y && IN(i); start += IN(i++)->shape.dims[axis])
    copy_part(y, IN(i), axis, start, TRUE);
}

static void op_split(OmKernelContext *k)
{
  OmShape shape = IN(0)->shape;
  int axis = om_kernel_axis(k, om_kernel_int(k, "axis", 0), shape.rank);
  guint parts = k->node->n_outputs;
  gboolean listed = IN(1) && om_tensor_count(IN(1));
  if (!om_kernel_knows(k, 1, 2) ||
      !REQUIRE(!listed || om_tensor_count(IN(1)) == parts, "it needs %u lengths", parts))
    return;
  int64_t total = shape.dims[axis], start = 0;
  for (guint i = 0; i < parts; i++) {
    int64_t length = listed ? om_index_at(IN(1), i) : MIN((total + parts - 1) / parts, total - start);
    if (!REQUIRE(length >= 0 && length <= total - start && (i + 1 < parts || start + length == total),
                 "the lengths do not add up to %" PRId64, total))
      return;
    shape.dims[axis] = length;
    OmTensor *y = om_kernel_output(k, i, &shape);
    if (y)
      copy_part(IN(0), y, axis, start, FALSE);
    start += length;
  }
}

static void op_expand(OmKernelContext *k)
{
  if (!om_kernel_knows(k, 1, 2))
    return;
  OmShape shape;
  shape.rank = om_kernel_input_ints(k, 1, shape.dims, OM_MAX_RANK);
  om_kernel_broadcast(k, &shape, &IN(0)->shape);
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (y) {
    OmWalk walk = OM_WALK(&shape, y, IN(0));
    om_walk_copy(&walk, om_type_size(y->type));
  }
}

static void op_tile(OmKernelContext *k)
{
  const OmTensor *x = IN(0);
  OmShape shape = x->shape;
  int64_t repeats[OM_MAX_RANK];
  if (!om_kernel_knows(k, 1, 2) || !REQUIRE(om_kernel_input_ints(k, 1, repeats, OM_MAX_RANK) == shape.rank,
                                            "it needs %d repeats", shape.rank))
    return;
  for (int i = 0; i < shape.rank; i++)
    shape.dims[i] *= CLAMP(repeats[i], -1, OM_MAX_ELEMENTS + 1);
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (!y)
    return;
  OmWalk walk = OM_WALK(&x->shape, y, x);
  for (int i = shape.rank; i--;) {
    struct OmWalkAxis axis = walk.axes[i];
    walk.axes[2 * i + 1] = axis;
    walk.axes[2 * i] = (struct OmWalkAxis){repeats[i], {axis.strides[0] * axis.length}};
  }
  walk.rank *= 2;
  om_walk_copy(&walk, om_type_size(y->type));
}

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } PadMode;

/* Which of @length elements shows at @position, which is outside them. */
static int64_t pad_source(PadMode mode, int64_t position, int64_t length)
{
  if (mode == PAD_EDGE || length == 1)
    return CLAMP(position, 0, length - 1);
  int64_t period = mode == PAD_WRAP ? length : 2 * (length - 1);
  position = (position % period + period) % period;
  return position < length ? position : period - position;
}

/* Fills the margins of @y one axis at a time, each from what lies inside. Corners that an early axis copies
 * before they are set are overwritten by a later one. */
static void fill_margins(const OmTensor *y, PadMode mode, const int64_t *before, const OmShape *inside)
{
  for (int axis = 0; axis < y->shape.rank; axis++) {
    int64_t length = inside->dims[axis], start = MAX(before[axis], 0);
    for (int64_t i = 0; i < y->shape.dims[axis]; i++) {
      if (i >= start && i < start + length)
        continue;
      OmWalk walk = OM_WALK(&y->shape, y, y);
      walk.axes[axis].length = 1;
      walk.at[0] += i * walk.axes[axis].strides[0];
      walk.at[1] += (start + pad_source(mode, i - start, length)) * walk.axes[axis].strides[1];
      om_walk_copy(&walk, om_type_size(y->type));
    }
  }
}

/* Puts @x in @y, @before from its start along each axis, and fills the rest. Negative margins crop. */
static void pad(OmKernelContext *k, const OmTensor *y, const int64_t *before, PadMode mode, const void *value)
{
  const OmTensor *x = IN(0);
  OmShape inside = x->shape;
  for (int i = 0; i < inside.rank; i++)
    inside.dims[i] = MAX(0, MIN(y->shape.dims[i], before[i] + x->shape.dims[i]) - MAX(before[i], 0));
  if (mode == PAD_CONSTANT)
    om_fill(y->data, om_shape_count(&y->shape), value, om_type_size(y->type));
  if (!om_shape_count(&inside)) {
    REQUIRE(mode == PAD_CONSTANT, "there is nothing to pad from");
    return;
  }
  OmWalk walk = OM_WALK(&inside, y, x);
  for (int i = 0; i < inside.rank; i++)
    walk.at[before[i] < 0] += ABS(before[i]) * walk.axes[i].strides[before[i] < 0];
  om_walk_copy(&walk, om_type_size(y->type));
  if (mode != PAD_CONSTANT)
    fill_margins(y, mode, before, &inside);
}

static void op_pad(OmKernelContext *k)
{
  PadMode mode = om_kernel_choice(k, "mode", "constant edge reflect wrap");
  if (!om_kernel_knows(k, 1, 2) || !om_kernel_knows(k, 3, 4))
    return;
  OmShape shape = IN(0)->shape;
  int64_t pads[2 * OM_MAX_RANK], axes[OM_MAX_RANK], before[OM_MAX_RANK] = {0}, value = 0;
  int given = om_kernel_input_ints(k, 1, pads, 2 * OM_MAX_RANK), count = given / 2;
  REQUIRE(given % 2 == 0 && (IN(3) || count == shape.rank), "it needs two pads for each axis");
  read_axes(k, 3, axes, count);
  for (int i = 0; i < given; i++)
    REQUIRE(pads[i] >= -OM_MAX_ELEMENTS && pads[i] <= OM_MAX_ELEMENTS, "a pad is out of range");
  for (int i = 0; !k->error && i < count; i++) {
    before[axes[i]] = pads[i];
    shape.dims[axes[i]] += pads[i] + pads[count + i];
  }
  om_kernel_scalar(k, 2, IN(0)->type, &value);
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (y)
    pad(k, y, before, mode, &value);
}

static void op_center_crop_pad(OmKernelContext *k)
{
  if (!om_kernel_knows(k, 1, 2))
    return;
  OmShape shape = IN(0)->shape;
  int64_t sizes[OM_MAX_RANK], axes[OM_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7}, before[OM_MAX_RANK] = {0};
  int count = om_kernel_input_ints(k, 1, sizes, OM_MAX_RANK),
      n_axes = om_kernel_ints(k, "axes", axes, OM_MAX_RANK);
  REQUIRE(count == (n_axes ? n_axes : shape.rank), "it needs a size for each axis");
  om_kernel_axes(k, axes, count, shape.rank);
  for (int i = 0; i < count; i++) {
    before[axes[i]] = (MAX(sizes[i], 0) - shape.dims[axes[i]]) / 2;
    shape.dims[axes[i]] = sizes[i];
  }
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (y)
    pad(k, y, before, PAD_CONSTANT, &(int64_t){0});
}

static void op_trilu(OmKernelContext *k)
{
  int64_t offset = 0;
  gboolean upper = om_kernel_int(k, "upper", 1) != 0;
  om_kernel_scalar(k, 1, OM_TYPE_INT64, &offset);
  om_kernel_require_rank(k, 0, 2, OM_MAX_RANK);
  OmTensor *y = om_kernel_output(k, 0, &IN(0)->shape);
  if (!y)
    return;
  OmAround matrix = om_shape_around(&y->shape, y->shape.rank - 2, y->shape.rank - 1);
  size_t size = om_type_size(y->type);
  offset = CLAMP(offset, -matrix.length, matrix.inner);
  memcpy(y->data, IN(0)->data, om_tensor_size(y));
  for (int64_t row = 0; row < matrix.outer * matrix.length; row++) {
    int64_t edge = CLAMP(row % matrix.length + offset + !upper, 0, matrix.inner);
    memset((char *)y->data + (row * matrix.inner + (upper ? 0 : edge)) * size, 0,
           (upper ? edge : matrix.inner - edge) * size);
  }
}

static void op_reverse_sequence(OmKernelContext *k)
{
  const OmTensor *x = IN(0);
  om_kernel_require_rank(k, 0, 2, OM_MAX_RANK);
  int64_t axes[] = {om_kernel_int(k, "batch_axis", 1), om_kernel_int(k, "time_axis", 0)};
  om_kernel_axes(k, axes, 2, 2);
  int64_t batch = x->shape.dims[axes[0]];
  om_kernel_require_fit(k, om_shape_count(&IN(1)->shape) == batch, &x->shape, &IN(1)->shape);
  OmTensor *y = om_kernel_output(k, 0, &x->shape);
  if (y)
    memcpy(y->data, x->data, om_tensor_size(y));
  for (int64_t i = 0; y && i < batch; i++) {
    int64_t length = om_index_at(IN(1), i);
    if (!REQUIRE(length >= 0 && length <= x->shape.dims[axes[1]], "a length is out of range"))
      return;
    OmWalk walk = OM_WALK(&x->shape, y, x);
    struct OmWalkAxis *row = &walk.axes[axes[0]], *time = &walk.axes[axes[1]];
    walk.at[0] += i * row->strides[0];
    walk.at[1] += i * row->strides[1] + MAX(length - 1, 0) * time->strides[1];
    row->length = 1;
    *time = (struct OmWalkAxis){length, {time->strides[0], -time->strides[1]}};
    om_walk_copy(&walk, om_type_size(y->type));
  }
}

const OmKernel om_move_kernels[] = {
    {"CenterCropPad", "Ni>N", op_center_crop_pad},
    {"Concat", "TT*>T", op_concat},
    {"DepthToSpace", "T>T", op_depth_to_space},
    {"Expand", "Ti>T", op_expand},
    {"Pad", "NiA?i?>N", op_pad},
    {"ReverseSequence", "Ti>T", op_reverse_sequence},
    {"Slice", "Tiii?i?>T", op_slice},
    {"SpaceToDepth", "T>T", op_space_to_depth},
    {"Split", "Ti?>TT*", op_split},
    {"Tile", "Ti>T", op_tile},
    {"Transpose", "T>T", op_transpose},
    {"Trilu", "Ti?>T", op_trilu},
    {NULL},
};
