/* Rules for pooling, averaging and resizing. */
#include "backend/cpu/lower/lower.h"

#include "backend/cpu/ops/context.h"
#include "backend/cpu/ops/resize.h"

/* Windows and paddings past this are left to the general operators, which count in 64 bits. */
#define MAX_REACH 4096
/* A pooling window with both sides past this is done one axis at a time. */
#define MAX_UNSPLIT 5

/* Adds the padding of a Pad node that puts zeros around the picture only. */
static void absorb_pad(OmLowering *l, OmWindowed *w)
{
  const OmNode *pad = om_value_made_by(w->input, "Pad");
  float fill = 0;
  if (!pad || om_node_input(pad, 3) ||
      !g_str_equal(om_node_get_string(pad, "mode", "constant"), "constant") ||
      (om_node_input(pad, 2) && (!om_value_get_scalar(pad->inputs[2], &fill) || fill != 0)) ||
      om_shape_count(&pad->inputs[0]->shape) < 1)
    return;
  const int64_t *pads = om_lower_read_constant(l, pad->inputs[1], OM_TYPE_INT64);
  for (int i = 0; i < 8; i++)
    if (!pads || pads[i] < 0 || pads[i] > (i % 4 < 2 ? 0 : MAX_REACH))
      return;
  w->input = pad->inputs[0];
  w->y.pad += (int)pads[2];
  w->x.pad += (int)pads[3];
}

gboolean om_lower_read_window(OmLowering *l, const OmNode *node, gboolean with_pad, OmWindowed *windowed)
{
  static const char *const names[] = {"kernel_shape", "strides", "dilations", "pads"};
  const int64_t *lists[G_N_ELEMENTS(names)];
  for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
    size_t count = 0;
    lists[i] = om_node_get_ints(node, names[i], &count);
    if (count != (i < 3 ? 2 : 4))
      return FALSE;
    for (size_t k = 0; k < count; k++)
      if (lists[i][k] < 0 || lists[i][k] * (i == 2 ? lists[0][k] : 1) > MAX_REACH)
        return FALSE;
  }
  /* A convolution lists each of its taps for each channel. */
  if (node->n_inputs > 1 && node->inputs[0]->shape.dims[1] * lists[0][0] * lists[0][1] > OM_MAX_LOWERED_COPY)
    return FALSE;
  *windowed = (OmWindowed){node->inputs[0],
                           {(int)lists[0][0], (int)lists[1][0], (int)lists[2][0], (int)lists[3][0]},
                           {(int)lists[0][1], (int)lists[1][1], (int)lists[2][1], (int)lists[3][1]},
                           (int)lists[3][2],
                           (int)lists[3][3]};
  if (with_pad)
    absorb_pad(l, windowed);
  return TRUE;
}

typedef struct {
  OmWindow y, x;
  int height, width;
} Pooling;

/* A large window goes @along_rows first, which leaves @pooling to go down the columns. */
static gboolean split_large(Pooling *pooling, int in_height, Pooling *along_rows)
{
  const OmWindow point = {.size = 1, .stride = 1, .dilation = 1};
  if (MIN(pooling->y.size, pooling->x.size) <= MAX_UNSPLIT)
    return FALSE;
  *along_rows = (Pooling){point, pooling->x, in_height, pooling->width};
  pooling->x = point;
  return TRUE;
}

static OmMap max_pool_on_strand(OmLowering *l, const OmStrand *strand, gconstpointer data)
{
  const Pooling *pooling = data;
  const OmMap output =
      om_lower_new_map(l, strand->map.images, pooling->height, pooling->width, strand->map.channels);
  return *om_lower_add(l, om_max_pool_new(&strand->map, &pooling->y, &pooling->x, &output))->output;
}

/* How many of the taps of output @index lie in @range. */
static int count_taps(const OmWindow *window, int index, OmRange range)
{
  const int start = index * window->stride - window->pad;
  const int first = om_divide_up(MAX(range.first - start, 0), window->dilation),
            end = om_divide_up(MAX(range.end - start, 0), window->dilation);
  return MAX(MIN(end, window->size) - first, 0);
}

static gboolean always_meets_input(const OmWindow *window, int64_t inputs, int64_t outputs)
{
  const OmRange input = {0, (int)inputs};
  return window->dilation == 1 && count_taps(window, 0, input) && count_taps(window, (int)outputs - 1, input);
}

gboolean om_lower_max_pool(OmLowering *l, const OmNode *node)
{
  OmWindowed w;
  const int64_t *from = node->inputs[0]->shape.dims, *to = node->outputs[0]->shape.dims;
  if (node->n_outputs > 1 || !om_lower_read_window(l, node, FALSE, &w) || w.y.size >= OM_MAX_WINDOW_ROWS ||
      !always_meets_input(&w.y, from[2], to[2]) || !always_meets_input(&w.x, from[3], to[3]))
    return FALSE;
  const OmView *image = om_lower_image(l, w.input);
  Pooling pooling = {w.y, w.x, (int)to[2], (int)to[3]}, along_rows;
  if (split_large(&pooling, (int)from[2], &along_rows))
    image = om_lower_channelwise(l, image, max_pool_on_strand, &along_rows);
  return om_lower_give(l, node, om_lower_channelwise(l, image, max_pool_on_strand, &pooling));
}

static OmMap mean_on_strand(OmLowering *l, const OmStrand *strand, gconstpointer unused)
{
  const OmMap output = om_lower_new_map(l, strand->map.images, 1, 1, strand->map.channels);
  return *om_lower_add(l, om_mean_new(&strand->map, &output))->output;
}

/* Each window's sum times @weight, as a depthwise convolution. */
static const OmView *sum_windows(OmLowering *l, const OmView *image, const Pooling *pooling, float weight)
{
  const int channels = image->sizes[OM_AXIS_CHANNEL];
  const OmConvolution sum = {
      .filter = {om_lower_constant(l, &weight, 1)->constant, .groups = channels, .inputs = 1, .outputs = 1},
      .y = pooling->y,
      .x = pooling->x};
  return om_view_new(l->heap, image->sizes[OM_AXIS_IMAGE], channels,
                     om_lower_filter(l, &sum, image->pieces, pooling->height, pooling->width), FALSE);
}

/* For each output, the reciprocal of the number of taps that count. NULL if any has none. */
static const float *find_shares(OmLowering *l, const OmNode *node, const OmWindowed *w, int height, int width)
{
  const int padded = om_node_get_int(node, "count_include_pad", 0) != 0;
  const int64_t *from = w->input->shape.dims;
  const OmRange rows = {-w->y.pad * padded, (int)from[2] + w->y_pad_end * padded},
                columns = {-w->x.pad * padded, (int)from[3] + w->x_pad_end * padded};
  float *shares = OM_HEAP_NEW(l->heap, float, (size_t)height *width);
  for (int i = 0; i < height * width; i++) {
    const int count = count_taps(&w->y, i / width, rows) * count_taps(&w->x, i % width, columns);
    if (!count)
      return NULL;
    shares[i] = 1.0f / (float)count;
  }
  return shares;
}

/* Each window's sum, times the reciprocal of its count. */
gboolean om_lower_average_pool(OmLowering *l, const OmNode *node)
{
  OmWindowed own, w;
  if (!om_lower_read_window(l, node, FALSE, &own) || !om_lower_read_window(l, node, TRUE, &w))
    return FALSE;
  const int64_t *from = own.input->shape.dims, *to = node->outputs[0]->shape.dims;
  const int height = (int)to[2], width = (int)to[3];
  const OmView *image = om_lower_image(l, w.input);
  if (!image)
    return FALSE;
  if (height * width == 1 && w.input == own.input && w.y.size == from[2] && w.x.size == from[3] && !w.y.pad &&
      !w.x.pad && w.y.dilation * w.x.dilation == 1)
    return om_lower_give(l, node, om_lower_channelwise(l, image, mean_on_strand, NULL));

  /* Like a convolution, it may list each tap for each channel. */
  const int64_t taps = MAX(w.y.size, w.x.size) * MAX_UNSPLIT;
  if (height * width > OM_MAX_LOWERED_COPY || from[1] * taps > OM_MAX_LOWERED_COPY)
    return FALSE;
  const float *shares = find_shares(l, node, &own, height, width);
  if (!shares)
    return FALSE;
  gboolean uniform = TRUE;
  for (int i = 0; i < height * width; i++)
    uniform &= shares[i] == shares[0];
  Pooling pooling = {w.y, w.x, height, width}, along_rows;
  if (split_large(&pooling, image->sizes[OM_AXIS_Y], &along_rows))
    image = sum_windows(l, image, &along_rows, 1);
  const OmView *view = sum_windows(l, image, &pooling, uniform ? shares[0] : 1);
  if (!uniform)
    view = om_lower_step(
        l, view,
        (OmLayerStep){OM_STEP_MULTIPLY,
                      .operand = {om_lower_constant(l, shares, (size_t)height * width), .height = height,
                                  .width = width, .row_stride = width, .pixel_stride = 1}});
  return om_lower_give(l, node, view);
}

/* For each dimension of the input, its stride in the output: 0 if it is averaged over. */
static gboolean find_kept_strides(OmLowering *l, const OmNode *node, int64_t *dim_strides)
{
  const OmShape *shape = &node->inputs[0]->shape;
  const OmValue *axes = om_node_input(node, 1);
  const int64_t n_axes = axes ? om_shape_count(&axes->shape) : 0;
  const int64_t *listed = om_lower_read_constant(l, axes, OM_TYPE_INT64);
  if (n_axes ? !listed : om_node_get_int(node, "noop_with_empty_axes", 0) != 0)
    return FALSE;
  guint reduced = n_axes ? 0 : g_str_equal(node->op, "ReduceMean") ? ~0u : ~3u;
  for (int64_t i = 0; i < n_axes; i++)
    reduced |= 1u << (listed[i] < 0 ? listed[i] + shape->rank : listed[i]);
  for (int64_t dim = shape->rank, stride = 1; dim-- > 0;) {
    dim_strides[dim] = reduced >> dim & 1 ? 0 : stride;
    stride *= reduced >> dim & 1 ? 1 : shape->dims[dim];
  }
  return TRUE;
}

gboolean om_lower_mean(OmLowering *l, const OmNode *node)
{
  const OmView *view = om_place(l, node->inputs[0])->view;
  int64_t dim_strides[OM_MAX_RANK], strides[OM_N_AXES];
  if (!view || view->n_pieces > 1 || !find_kept_strides(l, node, dim_strides) ||
      !om_view_find_strides(view, &node->inputs[0]->shape, dim_strides, strides))
    return FALSE;
  const int images = view->sizes[OM_AXIS_IMAGE], channels = view->sizes[OM_AXIS_CHANNEL];
  if (strides[OM_AXIS_Y] || strides[OM_AXIS_X] ||
      (images > 1 && strides[OM_AXIS_IMAGE] <= strides[OM_AXIS_CHANNEL]))
    return FALSE;
  if (strides[OM_AXIS_CHANNEL] || channels == 1)
    return om_lower_give(l, node, om_lower_channelwise(l, view, mean_on_strand, NULL));
  /* The mean of everything is that of the channels' means. */
  OmMap map = om_lower_simple(l, view->pieces, channels, TRUE);
  map = om_map_swap_axes(
      mean_on_strand(l, &(OmStrand){map.channel_stride == 1 ? map : om_map_swap_axes(map)}, NULL));
  map.channel_stride = 1;
  map = mean_on_strand(l, &(OmStrand){map}, NULL);
  return om_lower_give(l, node, om_view_new(l->heap, images, 1, om_piece_new(l->heap, &map), FALSE));
}

typedef struct {
  const OmResizeTap *y, *x;
  int height, width;
} Resizing;

static OmMap resize_on_strand(OmLowering *l, const OmStrand *strand, gconstpointer data)
{
  const Resizing *resizing = data;
  const OmMap output =
      om_lower_new_map(l, strand->map.images, resizing->height, resizing->width, strand->map.channels);
  return *om_lower_add(l, om_resize_new(&strand->map, resizing->y, resizing->x, &output))->output;
}

/* NULL unless each output mixes at most two inputs. */
static const OmResizeTap *read_taps(OmLowering *l, const OmNode *node, int axis)
{
  OmResizeTable table;
  if (!om_resize_table_init(&table, node, axis))
    return NULL;
  g_autofree int64_t *indices = table.indices;
  g_autofree float *weights = table.weights;
  const int64_t count = node->outputs[0]->shape.dims[axis];
  OmResizeTap *taps = OM_HEAP_NEW(l->heap, OmResizeTap, count);
  for (int64_t i = 0; i < count; i++) {
    const int64_t first = i * table.taps, second = first + table.taps - 1;
    if (table.taps > 2 || (table.taps == 2 && weights[first] + weights[second] < 0.5f))
      return NULL;
    taps[i] = (OmResizeTap){(int)indices[first], (int)indices[second],
                            indices[first] == indices[second] ? 0 : weights[second]};
  }
  return taps;
}

static gboolean keeps_axis(OmLowering *l, const OmNode *node, int axis)
{
  const int64_t count = node->outputs[0]->shape.dims[axis];
  const OmResizeTap *taps = count == node->inputs[0]->shape.dims[axis] ? read_taps(l, node, axis) : NULL;
  for (int i = 0; taps && i < count; i++)
    if (taps[i].first != i || taps[i].weight != 0)
      return FALSE;
  return taps != NULL;
}

gboolean om_lower_resize(OmLowering *l, const OmNode *node)
{
  const OmShape *shape = &node->outputs[0]->shape;
  /* A planar tensor, such as a network's last, is best resized where it is. */
  if (shape->rank != 4 || !om_place(l, node->inputs[0])->view || !keeps_axis(l, node, 0) ||
      !keeps_axis(l, node, 1))
    return FALSE;
  const Resizing resizing = {read_taps(l, node, 2), read_taps(l, node, 3), (int)shape->dims[2],
                             (int)shape->dims[3]};
  return resizing.y && resizing.x &&
         om_lower_give(
             l, node,
             om_lower_channelwise(l, om_lower_image(l, node->inputs[0]), resize_on_strand, &resizing));
}
