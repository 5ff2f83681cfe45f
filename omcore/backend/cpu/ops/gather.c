/* Operators that move elements to or from places named by indices. */
#include "backend/cpu/ops/registry.h"
#include "backend/cpu/ops/walk.h"

#include <inttypes.h>
#include <string.h>

/* The indices of input 1, checked and counted from the front. Successive ones index the @n_axes dimensions in
 * @lengths in turn. */
static const int64_t *read_indices(OmKernelContext *k, const int64_t *lengths, int64_t n_axes)
{
  int64_t count = om_shape_count(&IN(1)->shape), *indices = SCRATCH(int64_t, count);
  for (int64_t i = 0, axis = 0; indices && i < count; i++, axis = axis + 1 < n_axes ? axis + 1 : 0) {
    int64_t index = om_index_at(IN(1), i), length = lengths[axis];
    if (index < -length || index >= length) {
      REQUIRE(FALSE, "the index %" PRId64 " is outside an axis of length %" PRId64, index, length);
      return NULL;
    }
    indices[i] = index < 0 ? index + length : index;
  }
  return indices;
}

static gboolean append_dims(OmKernelContext *k, OmShape *shape, const OmShape *from, int begin, int end)
{
  if (!om_kernel_limit(k, shape->rank + end - begin <= OM_MAX_RANK, "the result", OM_MAX_RANK, "dimensions"))
    return FALSE;
  for (int i = begin; i < end; i++)
    shape->dims[shape->rank++] = from->dims[i];
  return TRUE;
}

static inline void copy_element(char *to, const char *from, size_t size)
{
  if (size == 4)
    memcpy(to, from, 4);
  else
    memcpy(to, from, size);
}

typedef struct {
  char *to;
  const char *from;
  const int64_t *indices;
  int64_t count, length, slice;
} Gather;

static void gather_range(size_t begin, size_t end, gpointer data)
{
  const Gather g = *(const Gather *)data;
  int64_t position = (int64_t)begin % g.count;
  const char *from = g.from + (int64_t)begin / g.count * g.length * g.slice;
  for (size_t i = begin; i < end; i++) {
    copy_element(g.to + i * g.slice, from + g.indices[position] * g.slice, g.slice);
    if (++position == g.count) {
      position = 0;
      from += g.length * g.slice;
    }
  }
}

void om_tensor_gather(void *to, const OmTensor *x, int axis, const int64_t *indices, int64_t count)
{
  OmAround around = om_shape_around(&x->shape, axis, axis + 1);
  Gather gather = {to, x->data, indices, count, around.length, around.inner * (int64_t)om_type_size(x->type)};
  om_kernel_parallel_for(around.outer * count, around.inner, gather_range, &gather);
}

static void op_gather(OmKernelContext *k)
{
  const OmShape *from = &IN(0)->shape, *picks = &IN(1)->shape;
  int axis = om_kernel_axis(k, om_kernel_int(k, "axis", 0), from->rank);
  OmShape shape = {0};
  append_dims(k, &shape, from, 0, axis);
  append_dims(k, &shape, picks, 0, picks->rank);
  append_dims(k, &shape, from, axis + 1, from->rank);
  OmTensor *y = om_kernel_output(k, 0, &shape);
  const int64_t *indices = y ? read_indices(k, &from->dims[axis], 1) : NULL;
  if (indices)
    om_tensor_gather(y->data, IN(0), axis, indices, om_shape_count(picks));
}

typedef struct {
  OmType type;
  int64_t size, stride; /* of an element, and along the indexed axis */
  int reduction;
} Indexed;

static void read_reduction(OmKernelContext *k, Indexed *self)
{
  self->reduction = om_kernel_choice(k, "reduction", "none add mul max min");
}

static void update(const Indexed *self, char *to, char *from, int64_t count)
{
  static const OmBinaryOp ops[] = {OM_BINARY_ADD, OM_BINARY_MUL, OM_BINARY_MAX, OM_BINARY_MIN};
  if (!self->reduction) {
    copy_element(to, from, count * self->size);
    return;
  }
  OmTensor target = {self->type, {1, {count}}, to};
  om_tensor_binary(ops[self->reduction - 1], &target, &target, &(OmTensor){self->type, {1, {count}}, from});
}

/* Returns the axis, after checking that the indices lie within the data on the others. */
static int elements_axis(OmKernelContext *k)
{
  const OmShape *data = &IN(0)->shape, *picks = &IN(1)->shape;
  int axis = om_kernel_axis(k, om_kernel_int(k, "axis", 0), data->rank);
  gboolean fits = data->rank == picks->rank;
  for (int i = 0; fits && i < data->rank; i++)
    fits = i == axis || picks->dims[i] <= data->dims[i];
  om_kernel_require_fit(k, fits, data, picks);
  return axis;
}

static void gather_elements_row(char *const *at, const int64_t *steps, int64_t count, gconstpointer data)
{
  const Indexed self = *(const Indexed *)data;
  for (int64_t i = 0; i < count; i++)
    copy_element(at[0] + i * steps[0],
                 at[1] + i * steps[1] + *(int64_t *)(at[2] + i * steps[2]) * self.stride, self.size);
}

static void scatter_elements_row(char *const *at, const int64_t *steps, int64_t count, gconstpointer data)
{
  const Indexed *self = data;
  for (int64_t i = 0; i < count; i++)
    update(self, at[0] + i * steps[0] + *(int64_t *)(at[2] + i * steps[2]) * self->stride,
           at[1] + i * steps[1], 1);
}

/* Walks over the indices, with the operand @indexed moved by them and not by the walk along @axis. */
static void walk_elements(OmKernelContext *k, const OmTensor *to, const OmTensor *from, int indexed, int axis)
{
  OmTensor indices = {OM_TYPE_INT64, IN(1)->shape, (void *)read_indices(k, &IN(0)->shape.dims[axis], 1)};
  OmWalk walk = OM_WALK(&indices.shape, to, from, &indices);
  Indexed self = {to->type, (int64_t)om_type_size(to->type), walk.axes[axis].strides[indexed]};
  walk.axes[axis].strides[indexed] = 0;
  read_reduction(k, &self);
  if (!k->error)
    om_walk_run(&walk, indexed ? gather_elements_row : scatter_elements_row, &self);
}

static void op_gather_elements(OmKernelContext *k)
{
  int axis = elements_axis(k);
  OmTensor *y = om_kernel_output(k, 0, &IN(1)->shape);
  if (y)
    walk_elements(k, y, IN(0), 1, axis);
}

static void op_scatter_elements(OmKernelContext *k)
{
  int axis = elements_axis(k);
  om_kernel_require_fit(k, om_shape_equal(&IN(1)->shape, &IN(2)->shape), &IN(1)->shape, &IN(2)->shape);
  OmTensor *y = om_kernel_output(k, 0, &IN(0)->shape);
  if (y) {
    memcpy(y->data, IN(0)->data, om_tensor_size(y));
    walk_elements(k, y, IN(2), 0, axis);
  }
}

/* The shape of the slices that input 1 picks from input 0, one for each tuple of indices. */
static OmShape slices_shape(OmKernelContext *k, int64_t batch_rank)
{
  const OmShape *data = &IN(0)->shape, *picks = &IN(1)->shape;
  OmShape shape = {0};
  gboolean fits =
      batch_rank >= 0 && batch_rank < picks->rank && batch_rank + picks->dims[picks->rank - 1] <= data->rank;
  for (int i = 0; fits && i < batch_rank; i++)
    fits = data->dims[i] == picks->dims[i];
  if (om_kernel_require_fit(k, fits, data, picks) && append_dims(k, &shape, picks, 0, picks->rank - 1))
    append_dims(k, &shape, data, (int)(batch_rank + picks->dims[picks->rank - 1]), data->rank);
  return shape;
}

static void move_slices(OmKernelContext *k, char *whole, char *slices, int batch_rank, gboolean scatter)
{
  const OmShape *data = &IN(0)->shape, *picks = &IN(1)->shape;
  int depth = (int)picks->dims[picks->rank - 1];
  const int64_t *indices = read_indices(k, data->dims + batch_rank, depth);
  Indexed self = {IN(0)->type, (int64_t)om_type_size(IN(0)->type)};
  if (scatter)
    read_reduction(k, &self);
  int64_t slice = om_shape_span(data, batch_rank + depth, data->rank);
  OmAround tuples = om_shape_around(picks, batch_rank, picks->rank - 1);
  for (int64_t i = 0; !k->error && i < tuples.outer * tuples.length; i++) {
    int64_t position = i / tuples.length;
    for (int j = 0; j < depth; j++)
      position = position * data->dims[batch_rank + j] + *indices++;
    char *picked = whole + position * slice * self.size, *listed = slices + i * slice * self.size;
    update(&self, scatter ? picked : listed, scatter ? listed : picked, slice);
  }
}

static void op_gather_nd(OmKernelContext *k)
{
  int64_t batch_rank = om_kernel_int(k, "batch_dims", 0);
  OmShape shape = slices_shape(k, batch_rank);
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (y)
    move_slices(k, IN(0)->data, y->data, (int)batch_rank, FALSE);
}

static void op_scatter_nd(OmKernelContext *k)
{
  OmShape shape = slices_shape(k, 0);
  om_kernel_require_fit(k, om_shape_equal(&shape, &IN(2)->shape), &shape, &IN(2)->shape);
  OmTensor *y = om_kernel_output(k, 0, &IN(0)->shape);
  if (y) {
    memcpy(y->data, IN(0)->data, om_tensor_size(y));
    move_slices(k, y->data, IN(2)->data, 0, TRUE);
  }
}

const OmKernel om_gather_kernels[] = {
    {"Gather", "Ti>T", op_gather},         {"GatherElements", "Ti>T", op_gather_elements},
    {"GatherND", "Ti>T", op_gather_nd},    {"ScatterElements", "NiN>N", op_scatter_elements},
    {"ScatterND", "NiN>N", op_scatter_nd}, {NULL},
};
