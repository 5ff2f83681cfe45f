#include "backend/cpu/lower/view.h"

#include "backend/cpu/ops/context.h"

#include <string.h>

enum { MAX_FACTORS = OM_MAX_RANK + OM_N_AXES };

/* The part that one axis of a view and one dimension of a shape have in common. */
typedef struct {
  int64_t size;
  OmAxis axis;
  int dim;
  int64_t axis_step, dim_step; /* what a step of it is worth along each of the two */
} Factor;

static OmView *view_copy(OmHeap *heap, const OmView *view)
{
  return om_heap_copy(heap, view, sizeof *view);
}

static OmView arrange(int images, int channels, int height, int width, gboolean channels_last)
{
  const int64_t pixels = (int64_t)height * width, pixel_step = channels_last ? channels : 1;
  return (OmView){{images, channels, height, width},
                  {pixels * channels, channels_last ? 1 : pixels, width * pixel_step, pixel_step},
                  1};
}

const OmView *om_view_new(OmHeap *heap, int images, int n_channels, OmPiece piece, gboolean channels_last)
{
  OmView view = arrange(images, n_channels, piece.height, piece.width, channels_last);
  view.pieces = om_heap_copy(heap, &piece, sizeof piece);
  return view_copy(heap, &view);
}

/* The step of @axis must mean something, even if its size is 1. */
static void resize_axis(OmView *view, OmAxis axis, int size)
{
  for (OmAxis other = 0; other < OM_N_AXES; other++)
    if (other != axis && view->steps[other] >= view->steps[axis] * view->sizes[axis])
      view->steps[other] = view->steps[other] / view->sizes[axis] * size;
  view->sizes[axis] = size;
}

const OmView *om_view_with_pieces(OmHeap *heap, const OmView *view, int n_channels, const OmPiece *pieces)
{
  OmView *result = view_copy(heap, view);
  if (n_channels != view->sizes[OM_AXIS_CHANNEL])
    resize_axis(result, OM_AXIS_CHANNEL, n_channels);
  result->pieces = pieces;
  return result;
}

static gboolean same_arrangement(const OmView *a, const OmView *b)
{
  for (OmAxis axis = 0; axis < OM_N_AXES; axis++)
    if (a->sizes[axis] != b->sizes[axis] || (a->sizes[axis] > 1 && a->steps[axis] != b->steps[axis]))
      return FALSE;
  return TRUE;
}

gboolean om_view_matches(const OmView *a, const OmView *b)
{
  if (a->n_pieces != b->n_pieces)
    return FALSE;
  for (int i = 0; i < a->n_pieces; i++)
    if (a->pieces[i].height != b->pieces[i].height || a->pieces[i].width != b->pieces[i].width)
      return FALSE;
  return same_arrangement(a, b);
}

/* Makes the pixels one row, if they follow one another. */
static gboolean flatten(OmView *view)
{
  int *sizes = view->sizes;
  int64_t *steps = view->steps;
  if (sizes[OM_AXIS_X] == 1)
    steps[OM_AXIS_X] = steps[OM_AXIS_Y];
  else if (sizes[OM_AXIS_Y] > 1 && steps[OM_AXIS_Y] != steps[OM_AXIS_X] * sizes[OM_AXIS_X])
    return FALSE;
  sizes[OM_AXIS_X] *= sizes[OM_AXIS_Y];
  sizes[OM_AXIS_Y] = 1;
  return TRUE;
}

const OmView *om_view_as_image(OmHeap *heap, const OmView *view, const OmShape *shape)
{
  const int images = (int)shape->dims[0], channels = (int)shape->dims[1], height = (int)shape->dims[2],
            width = (int)shape->dims[3];
  OmView wanted = arrange(images, channels, height, width, FALSE), flat = *view;
  if (view->n_pieces > 1)
    return NULL;
  if (same_arrangement(view, &wanted))
    return om_view_new(heap, images, channels, *view->pieces, FALSE);
  /* The same pixels in rows of another length, as between a transformer's tokens and a convolution. */
  OmMap map;
  if (!flatten(&flat) || !flatten(&wanted) || !same_arrangement(&flat, &wanted) ||
      !om_piece_is_simple(view->pieces, channels, &map) || om_map_flat_rows(&map, 0, map.height) < map.height)
    return NULL;
  map.height = height;
  map.width = width;
  map.row_stride = width * map.pixel_stride;
  return om_view_new(heap, images, channels, om_piece_new(heap, &map), FALSE);
}

/* Outermost first. Returns: how many, or -1 if an axis and a dimension overlap unevenly */
static int factorise(const OmView *view, const OmShape *shape, Factor *factors)
{
  int count = 0, dim = -1;
  int64_t dim_left = 1;
  for (int64_t left = om_shape_count(shape); left > 1;) {
    OmAxis axis = 0;
    while (view->sizes[axis] == 1 || view->steps[axis] * view->sizes[axis] != left)
      axis++;
    left = view->steps[axis];
    for (int64_t axis_left = view->sizes[axis]; axis_left > 1;) {
      while (dim_left == 1)
        dim_left = shape->dims[++dim];
      const int64_t size = MIN(axis_left, dim_left);
      if (MAX(axis_left, dim_left) % size)
        return -1;
      axis_left /= size;
      dim_left /= size;
      factors[count++] = (Factor){size, axis, dim, axis_left, dim_left};
    }
  }
  return count;
}

gboolean om_view_find_strides(const OmView *view, const OmShape *shape, const int64_t *dim_strides,
                              int64_t strides[OM_N_AXES])
{
  /* Dimensions that follow one another in memory count as one, so that an axis may straddle them. */
  OmShape merged = {0};
  int64_t merged_strides[OM_MAX_RANK];
  for (int dim = 0; dim < shape->rank; dim++) {
    if (shape->dims[dim] == 1)
      continue;
    if (!merged.rank || merged_strides[merged.rank - 1] != dim_strides[dim] * shape->dims[dim])
      merged.dims[merged.rank++] = 1;
    merged.dims[merged.rank - 1] *= shape->dims[dim];
    merged_strides[merged.rank - 1] = dim_strides[dim];
  }
  Factor factors[MAX_FACTORS];
  const int count = factorise(view, &merged, factors);
  memset(strides, 0, OM_N_AXES * sizeof *strides);
  for (int i = 0; i < count; i++) {
    if (factors[i].size != view->sizes[factors[i].axis])
      return FALSE;
    strides[factors[i].axis] = merged_strides[factors[i].dim] * factors[i].dim_step;
  }
  return count >= 0;
}

OmMap om_view_place_piece(const OmView *view, int piece, OmBuffer *buffer, ptrdiff_t offset,
                          const int64_t strides[OM_N_AXES])
{
  for (int i = 0; i < piece; i++)
    offset += strides[OM_AXIS_X] * view->pieces[i].height * view->pieces[i].width;
  const int width = view->pieces[piece].width;
  const gboolean one_row = view->sizes[OM_AXIS_Y] == 1;
  return (OmMap){buffer,
                 offset,
                 view->sizes[OM_AXIS_IMAGE],
                 view->pieces[piece].height,
                 width,
                 view->sizes[OM_AXIS_CHANNEL],
                 strides[OM_AXIS_IMAGE],
                 one_row ? width * strides[OM_AXIS_X] : strides[OM_AXIS_Y],
                 strides[OM_AXIS_X],
                 strides[OM_AXIS_CHANNEL]};
}

/* Channel c of the result is channel @numbers[c] of each of @view's pieces. */
static const OmPiece *pick_channels(OmHeap *heap, const OmView *view, const int *numbers, int count)
{
  OmPiece *pieces = om_heap_copy(heap, view->pieces, view->n_pieces * sizeof *pieces);
  for (int i = 0; i < view->n_pieces; i++) {
    OmChannel *channels = OM_HEAP_NEW(heap, OmChannel, count);
    for (int c = 0; c < count; c++)
      channels[c] = view->pieces[i].channels[numbers[c]];
    pieces[i].channels = channels;
  }
  return pieces;
}

const OmView *om_view_transpose(OmHeap *heap, const OmView *view, const OmShape *shape, const int64_t *order)
{
  Factor factors[MAX_FACTORS];
  const int count = factorise(view, shape, factors);
  if (count < 0)
    return NULL;
  OmView result = *view;
  g_autofree int *numbers = g_new0(int, view->sizes[OM_AXIS_CHANNEL]);
  /* From the innermost factor out, each axis must come whole, and all but the channels in order. */
  int64_t step = 1, covered[OM_N_AXES] = {1, 1, 1, 1};
  for (int position = shape->rank; position-- > 0;)
    for (int i = count; i-- > 0;) {
      const Factor *factor = &factors[i];
      const OmAxis axis = factor->axis;
      if (factor->dim != order[position])
        continue;
      if (covered[axis] == 1)
        result.steps[axis] = step;
      if (step != result.steps[axis] * covered[axis] ||
          (axis != OM_AXIS_CHANNEL && factor->axis_step != covered[axis]))
        return NULL;
      for (int64_t c = covered[axis]; axis == OM_AXIS_CHANNEL && c < covered[axis] * factor->size; c++)
        numbers[c] = numbers[c - covered[axis]] + (int)factor->axis_step;
      covered[axis] *= factor->size;
      step *= factor->size;
    }
  return om_view_with_pieces(heap, &result, view->sizes[OM_AXIS_CHANNEL],
                             pick_channels(heap, view, numbers, view->sizes[OM_AXIS_CHANNEL]));
}

/* Sees @axis of the view as three, around dimension @dim of the shape, if that lies within it. An axis of
 * size 1 is moved there. */
static gboolean surround(OmView *view, OmAxis axis, const OmShape *shape, int dim, OmAround *around)
{
  const OmAround whole = om_shape_around(shape, dim, dim + 1);
  if (view->sizes[axis] == 1) {
    for (OmAxis other = 0; other < OM_N_AXES; other++)
      if (view->sizes[other] > 1 && view->steps[other] < whole.inner &&
          view->steps[other] * view->sizes[other] > whole.inner)
        return FALSE;
    view->steps[axis] = whole.inner;
  }
  const int64_t step = view->steps[axis], span = step * view->sizes[axis];
  *around = (OmAround){span / (whole.inner * whole.length), whole.length, whole.inner / step};
  return whole.inner % step == 0 && span % (whole.inner * whole.length) == 0;
}

const OmView *om_view_select(OmHeap *heap, const OmView *view, const OmShape *shape, int axis,
                             const int64_t *indices, int count)
{
  OmView result = *view;
  OmAround around;
  if (!surround(&result, OM_AXIS_CHANNEL, shape, axis, &around))
    return NULL;
  const int total = (int)(around.outer * count * around.inner);
  g_autofree int *numbers = g_new(int, total);
  for (int c = 0; c < total; c++)
    numbers[c] =
        (int)((c / around.inner / count * around.length + indices[c / around.inner % count]) * around.inner +
              c % around.inner);
  return om_view_with_pieces(heap, &result, total, pick_channels(heap, view, numbers, total));
}

/* The arrangement of @views joined along @axis, if dimension @dim lies within that axis of each in the same
 * way.
 * @arounds: (out) */
static gboolean join(const OmView *const *views, const OmShape *const *shapes, int count, int dim,
                     OmAxis axis, OmAround *arounds, OmView *result)
{
  g_autofree OmView *parts = g_new(OmView, count);
  int total = 0;
  for (int i = 0; i < count; i++) {
    parts[i] = *views[i];
    if ((axis == OM_AXIS_X && !flatten(&parts[i])) || !surround(&parts[i], axis, shapes[i], dim, &arounds[i]))
      return FALSE;
    total += parts[i].sizes[axis];
  }
  for (int i = 0; i < count; i++) {
    resize_axis(&parts[i], axis, total);
    if (arounds[i].outer != arounds[0].outer ||
        !(axis == OM_AXIS_X ? same_arrangement : om_view_matches)(&parts[i], parts))
      return FALSE;
  }
  *result = parts[0];
  return TRUE;
}

static const OmPiece *join_channels(OmHeap *heap, const OmView *result, const OmView *const *views,
                                    const OmAround *arounds, int count)
{
  OmPiece *pieces = om_heap_copy(heap, result->pieces, result->n_pieces * sizeof *pieces);
  for (int piece = 0; piece < result->n_pieces; piece++) {
    OmChannel *next = OM_HEAP_NEW(heap, OmChannel, result->sizes[OM_AXIS_CHANNEL]);
    pieces[piece].channels = next;
    for (int64_t outer = 0; outer < arounds->outer; outer++)
      for (int i = 0; i < count; i++) {
        const int64_t length = arounds[i].length * arounds[i].inner;
        next = mempcpy(next, views[i]->pieces[piece].channels + outer * length, length * sizeof *next);
      }
  }
  return pieces;
}

const OmView *om_view_concatenate(OmHeap *heap, const OmView *const *views, const OmShape *const *shapes,
                                  int count, int axis)
{
  enum { MAX_PIECES = 64 };
  g_autofree OmAround *arounds = g_new(OmAround, count);
  OmView result;
  if (join(views, shapes, count, axis, OM_AXIS_CHANNEL, arounds, &result)) {
    result.pieces = join_channels(heap, &result, views, arounds, count);
    return view_copy(heap, &result);
  }
  if (!join(views, shapes, count, axis, OM_AXIS_X, arounds, &result) || arounds->outer > 1)
    return NULL;
  result.n_pieces = 0;
  for (int i = 0; i < count; i++)
    result.n_pieces += views[i]->n_pieces;
  if (result.n_pieces > MAX_PIECES || count == 1)
    return NULL;
  OmPiece *next = OM_HEAP_NEW(heap, OmPiece, result.n_pieces);
  result.pieces = next;
  for (int i = 0; i < count; i++)
    next = mempcpy(next, views[i]->pieces, views[i]->n_pieces * sizeof *next);
  return view_copy(heap, &result);
}
