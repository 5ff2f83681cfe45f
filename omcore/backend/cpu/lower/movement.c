/* Rules for the operators that only rearrange. */
#include "backend/cpu/lower/lower.h"

#include "backend/cpu/ops/context.h"

static int axis_of(const OmNode *node)
{
  const int64_t axis = om_node_get_int(node, "axis", 0);
  return (int)(axis < 0 ? axis + node->inputs[0]->shape.rank : axis);
}

gboolean om_lower_reshape(OmLowering *l, const OmNode *node)
{
  const OmPlace *input = om_place(l, node->inputs[0]);
  OmPlace *output = om_place(l, node->outputs[0]);
  output->view = input->view;
  output->dense = input->view ? input->dense : om_lower_dense(l, node->inputs[0]);
  return TRUE;
}

gboolean om_lower_transpose(OmLowering *l, const OmNode *node)
{
  const OmValue *input = node->inputs[0];
  const OmShape *shape = &input->shape;
  size_t count = 0;
  const int64_t *given = om_node_get_ints(node, "perm", &count);
  int64_t order[OM_MAX_RANK];
  for (int i = 0; i < shape->rank; i++)
    order[i] = !count ? shape->rank - 1 - i : given[i] < 0 ? given[i] + shape->rank : given[i];
  const OmView *view = om_place(l, input)->view;
  if (view)
    return om_lower_give(l, node, om_view_transpose(l->heap, view, shape, order));
  /* A dense tensor that is channels-last already is where layers want it. */
  const int last = shape->rank - 1;
  if (last < 2 || last > 3 || order[0] != 0 || order[1] != last)
    return FALSE;
  view = om_lower_dense_as_pixels(l, input, (int)shape->dims[0], last == 3 ? (int)shape->dims[1] : 1,
                                  (int)shape->dims[last - 1], (int)shape->dims[last]);
  return view && om_lower_give(l, node, om_view_transpose(l->heap, view, shape, order));
}

/* Has each input written straight to its place in a dense result. */
static void concatenate_densely(OmLowering *l, const OmNode *node, int axis)
{
  const OmShape *shape = &node->outputs[0]->shape;
  const OmAround around = om_shape_around(shape, axis, axis + 1);
  OmBuffer *buffer = om_plan_add_buffer(l->plan, OM_BUFFER_ARENA, om_shape_count(shape) * sizeof(float));
  int64_t dim_strides[OM_MAX_RANK], strides[OM_N_AXES], offset = 0;
  for (int dim = 0; dim < shape->rank; dim++)
    dim_strides[dim] = om_shape_span(shape, dim + 1, shape->rank);
  for (guint i = 0; i < node->n_inputs; i++) {
    const OmValue *input = node->inputs[i];
    const OmView *view = om_place(l, input)->view;
    const int length = (int)(input->shape.dims[axis] * around.inner);
    if (view && om_lower_has_room(l) && om_view_find_strides(view, &input->shape, dim_strides, strides)) {
      om_lower_export(l, view, buffer, offset, strides);
    } else {
      const OmMap from = {om_lower_dense(l, input), 0, 1, 1, (int)around.outer, length, 0, 0, length, 1};
      const OmMap to = {buffer, offset, 1, 1, from.width, length, 0, 0, around.length * around.inner, 1};
      om_lower_add(l, om_copy_new(&from, 1, &to));
    }
    offset += length;
  }
  om_place(l, node->outputs[0])->dense = buffer;
}

gboolean om_lower_concat(OmLowering *l, const OmNode *node)
{
  const int axis = axis_of(node);
  const OmView **views = OM_HEAP_NEW(l->heap, const OmView *, node->n_inputs);
  const OmShape **shapes = OM_HEAP_NEW(l->heap, const OmShape *, node->n_inputs);
  guint n_views = 0;
  int64_t channels = 0;
  for (guint i = 0; i < node->n_inputs; i++) {
    shapes[i] = &node->inputs[i]->shape;
    views[i] = om_place(l, node->inputs[i])->view;
    n_views += views[i] != NULL;
    channels += views[i] ? views[i]->sizes[OM_AXIS_CHANNEL] : 0;
  }
  if (!n_views)
    return FALSE;
  if (n_views < node->n_inputs || channels > OM_MAX_VIEW_CHANNELS ||
      !om_lower_give(l, node, om_view_concatenate(l->heap, views, shapes, (int)node->n_inputs, axis)))
    concatenate_densely(l, node, axis);
  return TRUE;
}

static const OmView *select_evenly(OmLowering *l, const OmValue *input, int axis, int64_t first, int64_t step,
                                   int64_t count)
{
  const OmView *view = om_place(l, input)->view;
  if (!view || count > view->sizes[OM_AXIS_CHANNEL])
    return NULL;
  int64_t *indices = OM_HEAP_NEW(l->heap, int64_t, count);
  for (int64_t i = 0; i < count; i++)
    indices[i] = first + i * step;
  return om_view_select(l->heap, view, &input->shape, axis, indices, (int)count);
}

gboolean om_lower_split(OmLowering *l, const OmNode *node)
{
  const int axis = axis_of(node);
  const OmView **views = OM_HEAP_NEW(l->heap, const OmView *, node->n_outputs);
  int64_t first = 0;
  for (guint i = 0; i < node->n_outputs; first += node->outputs[i++]->shape.dims[axis])
    if (!(views[i] = select_evenly(l, node->inputs[0], axis, first, 1, node->outputs[i]->shape.dims[axis])))
      return FALSE;
  for (guint i = 0; i < node->n_outputs; i++)
    om_place(l, node->outputs[i])->view = views[i];
  return TRUE;
}

gboolean om_lower_gather(OmLowering *l, const OmNode *node)
{
  const OmValue *input = node->inputs[0];
  const OmView *view = om_place(l, input)->view;
  const int axis = axis_of(node);
  const int64_t count = om_shape_count(&node->inputs[1]->shape), length = input->shape.dims[axis];
  int64_t *indices = view && count <= MIN(length, OM_MAX_LOWERED_COPY)
                         ? (int64_t *)om_lower_read_constant(l, node->inputs[1], OM_TYPE_INT64)
                         : NULL;
  for (int64_t i = 0; indices && i < count; i++) {
    if (indices[i] < -length || indices[i] >= length)
      return FALSE;
    indices[i] += indices[i] < 0 ? length : 0;
  }
  return indices &&
         om_lower_give(l, node, om_view_select(l->heap, view, &input->shape, axis, indices, (int)count));
}

/* Where a slice starts and how it steps, for each dimension. */
typedef struct {
  int64_t first[OM_MAX_RANK], step[OM_MAX_RANK];
} Slicing;

static gboolean read_slicing(OmLowering *l, const OmNode *node, Slicing *slicing)
{
  const OmShape *shape = &node->inputs[0]->shape;
  const int64_t *lists[5] = {NULL}; /* starts, ends, axes and steps, from 1 on */
  for (guint i = 1; i < G_N_ELEMENTS(lists); i++) {
    const OmValue *list = om_node_input(node, i);
    if (list && (!om_shape_equal(&list->shape, &node->inputs[1]->shape) ||
                 !(lists[i] = om_lower_read_constant(l, list, OM_TYPE_INT64))))
      return FALSE;
  }
  for (int dim = 0; dim < shape->rank; dim++) {
    slicing->first[dim] = 0;
    slicing->step[dim] = 1;
  }
  for (int64_t i = 0; i < om_shape_count(&node->inputs[1]->shape); i++) {
    const int64_t dim = !lists[3]         ? i
                        : lists[3][i] < 0 ? lists[3][i] + shape->rank
                                          : lists[3][i],
                  length = shape->dims[dim];
    slicing->first[dim] = CLAMP(lists[1][i] < 0 ? lists[1][i] + length : lists[1][i], 0, length - 1);
    slicing->step[dim] = lists[4] ? CLAMP(lists[4][i], -length, length) : 1;
  }
  return TRUE;
}

/* The channels of @input at (@y, @x) of each square of @step pixels. They go to @channels. */
static gboolean take_phase(OmLowering *l, const OmValue *input, int step, int y, int x, OmChannel *channels)
{
  const OmView *image = om_lower_image(l, input);
  if (!image || (int64_t)image->sizes[OM_AXIS_CHANNEL] * step * step > OM_MAX_VIEW_CHANNELS)
    return FALSE;
  const int count = image->sizes[OM_AXIS_CHANNEL];
  const OmMap from = om_lower_simple(l, image->pieces, count, TRUE);
  OmPlace *place = om_place(l, input);
  if (!place->folded || place->folded->sizes[OM_AXIS_CHANNEL] != count * step * step) {
    const OmMap to =
        om_lower_new_map(l, from.images, from.height / step, from.width / step, count * step * step);
    om_lower_add(l, om_fold_new(&from, step, &to));
    place->folded = om_view_new(l->heap, to.images, to.channels, om_piece_new(l->heap, &to), FALSE);
  }
  for (int c = 0; c < count; c++)
    channels[c] = place->folded->pieces->channels[om_fold_channel(&from, step, c, y, x)];
  return TRUE;
}

static gboolean give_image(OmLowering *l, const OmNode *node, const OmChannel *channels)
{
  const int64_t *dims = node->outputs[0]->shape.dims;
  return om_lower_give(l, node,
                       om_view_new(l->heap, (int)dims[0], (int)dims[1],
                                   (OmPiece){(int)dims[2], (int)dims[3], channels}, FALSE));
}

gboolean om_lower_space_to_depth(OmLowering *l, const OmNode *node)
{
  const int step = (int)om_node_get_int(node, "blocksize", 1);
  const int64_t count = node->inputs[0]->shape.dims[1];
  if (count * step * step > OM_MAX_VIEW_CHANNELS ||
      !g_str_equal(om_node_get_string(node, "mode", "DCR"), "DCR"))
    return FALSE;
  OmChannel *channels = OM_HEAP_NEW(l->heap, OmChannel, count * step * step);
  for (int phase = 0; phase < step * step; phase++)
    if (!take_phase(l, node->inputs[0], step, phase / step, phase % step, channels + phase * count))
      return FALSE;
  return give_image(l, node, channels);
}

/* Every other row and column, by one slice or two: a quarter of a space to depth, as in YOLO's stem. */
static gboolean lower_subsampling(OmLowering *l, const OmNode *node, Slicing slicing)
{
  const OmValue *input = node->inputs[0];
  const OmNode *before = om_value_made_by(input, "Slice");
  Slicing earlier;
  if (before && (slicing.step[2] == 1 || slicing.step[3] == 1) &&
      om_shape_count(&before->inputs[0]->shape) > 0 && read_slicing(l, before, &earlier)) {
    input = before->inputs[0];
    for (int dim = 0; dim < 4; dim++) {
      slicing.first[dim] = earlier.first[dim] + slicing.first[dim] * earlier.step[dim];
      slicing.step[dim] *= earlier.step[dim];
    }
  }
  const int64_t *from = input->shape.dims, *to = node->outputs[0]->shape.dims;
  for (int dim = 0; dim < 4; dim++)
    if (slicing.step[dim] != (dim < 2 ? 1 : 2) || from[dim] != to[dim] * slicing.step[dim])
      return FALSE;
  OmChannel *channels = from[1] <= OM_MAX_VIEW_CHANNELS ? OM_HEAP_NEW(l->heap, OmChannel, from[1]) : NULL;
  return channels && take_phase(l, input, 2, (int)slicing.first[2], (int)slicing.first[3], channels) &&
         give_image(l, node, channels);
}

gboolean om_lower_slice(OmLowering *l, const OmNode *node)
{
  const OmShape *from = &node->inputs[0]->shape, *to = &node->outputs[0]->shape;
  Slicing slicing;
  if (!read_slicing(l, node, &slicing))
    return FALSE;
  if (from->rank == 4 && lower_subsampling(l, node, slicing))
    return TRUE;
  int axis = -1;
  for (int dim = 0; dim < from->rank; dim++) {
    if (from->dims[dim] == to->dims[dim] && slicing.step[dim] > 0)
      continue;
    if (axis >= 0)
      return FALSE;
    axis = dim;
  }
  if (axis < 0)
    return om_lower_reshape(l, node);
  return om_lower_give(
      l, node,
      select_evenly(l, node->inputs[0], axis, slicing.first[axis], slicing.step[axis], to->dims[axis]));
}
