/* Rules for convolutions and matrix products with constant weights. */
#include "backend/cpu/lower/lower.h"

static OmConvolution describe(OmLowering *l, const OmActivations *input, const OmWeights *weights,
                              int outputs, const float *bias)
{
  for (int c = 0; c < outputs; c++)
    weights->scales[c] *= input->scale;
  const OmWindow point = {.size = 1, .stride = 1, .dilation = 1};
  OmConvolution c = {.filter = {weights->values, .groups = 1, .scales = weights->scales, .bias = bias},
                     .y = point,
                     .x = point};
  if (input->levels && weights->whole) {
    c.word = OM_WORD_INT8;
    c.zero_point = input->levels->byte_offset;
  } else if (l->precision == OM_PRECISION_BF16) {
    c.word = OM_WORD_BF16;
  }
  return c;
}

static const OmView *image_of(OmLowering *l, const OmActivations *input)
{
  const OmView *view = input->levels && input->value->shape.rank == 4
                           ? om_view_as_image(l->heap, input->levels->view, &input->value->shape)
                           : NULL;
  return input->levels ? view : om_lower_image(l, input->value);
}

static OmLayer *add_convolution(OmLowering *l, OmConvolution c, const GArray *strands, int height, int width)
{
  c.strands = (const OmStrand *)strands->data;
  c.n_strands = strands->len;
  const OmMap output =
      om_lower_new_map(l, c.strands->map.images, height, width, c.filter.groups * c.filter.outputs);
  return om_lower_add(l, om_convolution_new(&c, &output));
}

/* Mixing channels commutes with resizing, so a pointwise convolution can take what was enlarged before it
 * was, with a fraction of the work. Moves one such strand from @strands to @enlarged, as it was before. */
static const OmLayer *take_enlarged(GArray *strands, GArray *enlarged)
{
  const OmLayer *chosen = NULL;
  for (guint i = 0; i < strands->len; i++) {
    OmStrand strand = g_array_index(strands, OmStrand, i);
    const OmLayer *resize = strand.map.buffer->writer;
    /* The layers of one node share its name, and they alone are sure to resize alike. */
    if (!resize || !om_layer_is_resize(resize) || (chosen && resize->name != chosen->name))
      continue;
    const OmMap *small = om_layer_input(resize, 0),
                whole = om_map_slice_channels(*resize->output, (int)strand.map.offset, strand.map.channels);
    if (!om_map_equal(&strand.map, &whole) ||
        2 * small->height * (int64_t)small->width > whole.height * whole.width)
      continue;
    chosen = resize;
    strand.map = om_map_slice_channels(*small, (int)strand.map.offset, strand.map.channels);
    g_array_append_val(enlarged, strand);
    g_array_remove_index(strands, i--);
  }
  return chosen;
}

static gboolean is_point(const OmWindow *window)
{
  return window->size == 1 && window->stride == 1 && window->pad == 0;
}

/* A convolution lists each tap for every channel of its strands, even those that it skips. */
static GArray *strands_for(OmLowering *l, const OmConvolution *c, const OmPiece *piece)
{
  const int channels = c->filter.groups * c->filter.inputs;
  if (c->filter.groups == 1) {
    g_autoptr(GArray) strands = om_lower_strands(l, piece, channels, TRUE);
    int64_t slots = 0;
    for (guint i = 0; i < strands->len; i++)
      slots += g_array_index(strands, OmStrand, i).map.channels;
    if (slots * c->y.size * c->x.size <= OM_MAX_LOWERED_COPY)
      return g_steal_pointer(&strands);
  }
  const OmMap map = om_lower_simple(l, piece, channels, FALSE);
  const OmPiece joined = om_piece_new(l->heap, &map);
  return om_lower_strands(l, &joined, channels, TRUE);
}

static OmPiece convolve_dense(OmLowering *l, const OmConvolution *c, const OmPiece *piece, int height,
                              int width)
{
  g_autoptr(GArray) strands = strands_for(l, c, piece);
  g_autoptr(GArray) enlarged = g_array_new(FALSE, FALSE, sizeof(OmStrand));
  const gboolean pointwise = c->filter.groups == 1 && is_point(&c->y) && is_point(&c->x) &&
                             height == piece->height && width == piece->width;
  /* Steps that the resize is given later have no say here: these strands are its plain output. */
  const OmLayer *resize = pointwise ? take_enlarged(strands, enlarged) : NULL;
  if (!resize)
    return om_piece_new(l->heap, add_convolution(l, *c, strands, height, width)->output);

  OmConvolution early = *c;
  if (strands->len)
    early.filter.bias = NULL;
  const OmMap *small = om_layer_input(resize, 0);
  const OmMap *mixed = add_convolution(l, early, enlarged, small->height, small->width)->output;
  const OmMap large = om_lower_new_map(l, mixed->images, height, width, mixed->channels);
  om_lower_add(l, om_resize_new_like(resize, mixed, &large));
  if (!strands->len)
    return om_piece_new(l->heap, &large);
  OmLayer *rest = add_convolution(l, *c, strands, height, width);
  g_array_append_vals(rest->steps, &(OmLayerStep){OM_STEP_ADD, .operand = large}, 1);
  return om_piece_new(l->heap, rest->output);
}

typedef struct {
  const OmConvolution *convolution;
  int height, width;
} Depthwise;

static OmMap depthwise_on_strand(OmLowering *l, const OmStrand *strand, gconstpointer data)
{
  const Depthwise *depthwise = data;
  OmConvolution c = *depthwise->convolution;
  c.strands = strand;
  c.n_strands = 1;
  const OmMap output =
      om_lower_new_map(l, strand->map.images, depthwise->height, depthwise->width, strand->map.channels);
  return *om_lower_add(l, om_depthwise_new(&c, &output))->output;
}

OmPiece om_lower_filter(OmLowering *l, const OmConvolution *c, const OmPiece *piece, int height, int width)
{
  if (c->filter.groups > 1 && c->filter.inputs == 1 && c->filter.outputs == 1 &&
      c->y.size < OM_MAX_WINDOW_ROWS)
    return om_lower_each_strand(l, piece, c->filter.groups, FALSE, depthwise_on_strand,
                                &(Depthwise){c, height, width});
  return convolve_dense(l, c, piece, height, width);
}

static const OmView *give_piece(OmLowering *l, const OmShape *shape, OmPiece piece)
{
  return om_view_new(l->heap, (int)shape->dims[0], (int)shape->dims[1], piece, FALSE);
}

/* A layer stages its input with the padding, whereas the general operator skips that. */
static gboolean is_mostly_padding(const OmWindowed *w, const OmView *image, const OmShape *shape)
{
  const int64_t pixels =
      (int64_t)image->sizes[OM_AXIS_Y] * image->sizes[OM_AXIS_X] + shape->dims[2] * shape->dims[3];
  return (int64_t)om_window_reach(&w->y, (int)shape->dims[2]) * om_window_reach(&w->x, (int)shape->dims[3]) >
         64 * MAX(pixels, 256);
}

const OmView *om_lower_convolve(OmLowering *l, const OmNode *node, const OmWindowed *windowed,
                                const OmActivations *input, const OmWeights *weights, const float *bias)
{
  const OmView *image = image_of(l, input);
  const OmShape *shape = &node->outputs[0]->shape;
  if (!image || shape->dims[1] > OM_MAX_VIEW_CHANNELS || is_mostly_padding(windowed, image, shape))
    return NULL;
  OmConvolution c = describe(l, input, weights, (int)shape->dims[1], bias);
  OmFilter *filter = &c.filter;
  c.y = windowed->y;
  c.x = windowed->x;
  filter->groups = (int)om_node_get_int(node, "group", 1);
  filter->inputs = (int)weights->values->shape.dims[1];
  filter->outputs = (int)shape->dims[1] / filter->groups;
  filter->x_stride = 1;
  filter->y_stride = c.x.size;
  filter->in_stride = c.y.size * filter->y_stride;
  filter->out_stride = filter->inputs * filter->in_stride;
  filter->group_stride = filter->outputs * filter->out_stride;
  return give_piece(l, shape,
                    om_lower_filter(l, &c, image->pieces, (int)shape->dims[2], (int)shape->dims[3]));
}

/* NULL for none; FALSE if there is one and it is not constant. */
static gboolean read_bias(OmLowering *l, const OmNode *node, const float **bias)
{
  const OmValue *value = om_node_input(node, 2);
  *bias = om_lower_read_constant(l, value, OM_TYPE_FLOAT32);
  return !value || (*bias && om_shape_count(&value->shape) > 0);
}

gboolean om_lower_conv(OmLowering *l, const OmNode *node)
{
  OmWindowed windowed;
  const float *bias = NULL;
  g_auto(OmWeights) weights = {0};
  if (!om_lower_read_window(l, node, TRUE, &windowed) || !read_bias(l, node, &bias) ||
      !om_lower_weights(l, node->inputs[1], 0, &weights))
    return FALSE;
  const OmActivations input = om_lower_activations(l, windowed.input);
  return om_lower_give(l, node, om_lower_convolve(l, node, &windowed, &input, &weights, bias));
}

/* The outputs at @phase modulo the stride of a transposed convolution are an ordinary one, with every
 * stride-th tap in reverse. Returns: the tap that comes first in it */
static int find_phase(const OmWindow *transposed, int phase, OmWindow *window)
{
  const int stride = transposed->stride, first = (phase + transposed->pad) % stride;
  const int size = om_divide_up(transposed->size - first, stride);
  *window = (OmWindow){size, 1, 1, size - 1 - (phase + transposed->pad) / stride};
  return first + (size - 1) * stride;
}

static gboolean has_phases(const OmWindow *window)
{
  return window->dilation == 1 && window->size >= window->stride && window->stride <= 8 && window->pad >= 0;
}

gboolean om_lower_conv_transpose(OmLowering *l, const OmNode *node)
{
  OmWindowed w;
  const float *bias = NULL;
  g_auto(OmWeights) weights = {0};
  const OmShape *shape = &node->outputs[0]->shape;
  const int groups = (int)om_node_get_int(node, "group", 1), channels = (int)shape->dims[1];
  if (!om_lower_read_window(l, node, FALSE, &w) || !has_phases(&w.y) || !has_phases(&w.x) ||
      !read_bias(l, node, &bias) || channels > OM_MAX_VIEW_CHANNELS ||
      !om_lower_weights(l, node->inputs[1], 1, &weights))
    return FALSE;
  const OmActivations input = om_lower_activations(l, w.input);
  const OmView *image = image_of(l, &input);
  if (!image)
    return FALSE;
  float *scales = OM_HEAP_NEW(l->heap, float, channels);
  for (int i = 0; i < channels; i++)
    scales[i] = weights.scales[i % (channels / groups)];
  weights.scales = scales;

  OmConvolution c = describe(l, &input, &weights, channels, bias);
  OmFilter *filter = &c.filter;
  filter->groups = groups;
  filter->inputs = image->sizes[OM_AXIS_CHANNEL] / groups;
  filter->outputs = channels / groups;
  filter->x_stride = -w.x.stride;
  filter->y_stride = -w.y.stride * w.x.size;
  filter->out_stride = w.y.size * w.x.size;
  filter->in_stride = filter->outputs * filter->out_stride;
  filter->group_stride = filter->inputs * filter->in_stride;

  const OmMap from = om_lower_simple(l, image->pieces, image->sizes[OM_AXIS_CHANNEL], FALSE);
  const OmMap to = om_lower_new_map(l, from.images, (int)shape->dims[2], (int)shape->dims[3], channels);
  const OmPiece piece = om_piece_new(l->heap, &from);
  OmMap *phases = OM_HEAP_NEW(l->heap, OmMap, w.y.stride * w.x.stride);
  for (int i = 0; i < w.y.stride * w.x.stride; i++) {
    filter->offset =
        find_phase(&w.y, i / w.x.stride, &c.y) * w.x.size + find_phase(&w.x, i % w.x.stride, &c.x);
    const OmPiece phase = om_lower_filter(l, &c, &piece, om_divide_up(to.height, w.y.stride),
                                          om_divide_up(to.width, w.x.stride));
    phases[i] = om_lower_simple(l, &phase, channels, FALSE);
  }
  const OmMap *result = w.y.stride * w.x.stride == 1
                            ? phases
                            : om_lower_add(l, om_interleave_new(phases, w.y.stride, w.x.stride, &to))->output;
  return om_lower_give(l, node, give_piece(l, shape, om_piece_new(l->heap, result)));
}

/* The rows of a product's left side as pixels. */
static const OmView *rows_of(OmLowering *l, OmActivations *input, int depth)
{
  const OmView *view = input->levels ? input->levels->view : om_place(l, input->value)->view;
  if (view && view->sizes[OM_AXIS_IMAGE] == 1 && view->sizes[OM_AXIS_CHANNEL] == depth && depth > 1 &&
      view->steps[OM_AXIS_CHANNEL] == 1)
    return view;
  *input = (OmActivations){input->value, NULL, 1};
  /* Rows of the map are what cores share and bands are made of. */
  const int count = (int)(om_shape_count(&input->value->shape) / depth);
  int height = MAX(1, count / 48);
  while (count % height)
    height--;
  return om_lower_dense_as_pixels(l, input->value, 1, height, count / height, depth);
}

/* Gemm's third input, if it is the same for every row. */
static gboolean read_gemm_bias(OmLowering *l, const OmNode *node, int outputs, const float **bias)
{
  const float *given = NULL;
  if (!read_bias(l, node, &given))
    return FALSE;
  if (!given)
    return TRUE;
  const OmShape *shape = &node->inputs[2]->shape;
  const int64_t count = om_shape_count(shape);
  float *scaled = OM_HEAP_NEW(l->heap, float, outputs);
  for (int c = 0; c < outputs; c++)
    scaled[c] = given[c % count] * om_node_get_float(node, "beta", 1);
  *bias = scaled;
  return shape->rank < 2 || shape->dims[0] == 1;
}

gboolean om_lower_matmul(OmLowering *l, const OmNode *node)
{
  const OmShape *right = &node->inputs[1]->shape;
  /* MatMul ignores Gemm's attributes, should a file give it any. */
  const gboolean gemm = g_str_equal(node->op, "Gemm");
  const int out_axis = gemm && om_node_get_int(node, "transB", 0) ? 0 : 1;
  const float *bias = NULL;
  g_auto(OmWeights) weights = {0};
  if (right->rank != 2 || (gemm && om_node_get_int(node, "transA", 0)) ||
      right->dims[out_axis] > OM_MAX_VIEW_CHANNELS)
    return FALSE;
  const int outputs = (int)right->dims[out_axis], depth = (int)right->dims[1 - out_axis];
  if (!read_gemm_bias(l, node, outputs, &bias) || !om_lower_weights(l, node->inputs[1], out_axis, &weights))
    return FALSE;
  OmActivations input = om_lower_activations(l, node->inputs[0]);
  const OmView *view = rows_of(l, &input, depth);
  if (!view)
    return FALSE;
  input.scale *= gemm ? om_node_get_float(node, "alpha", 1) : 1;
  OmConvolution c = describe(l, &input, &weights, outputs, bias);
  c.filter.inputs = depth;
  c.filter.outputs = outputs;
  c.filter.in_stride = out_axis ? outputs : 1;
  c.filter.out_stride = out_axis ? 1 : depth;
  OmPiece *pieces = OM_HEAP_NEW(l->heap, OmPiece, view->n_pieces);
  for (int i = 0; i < view->n_pieces; i++)
    pieces[i] = convolve_dense(l, &c, &view->pieces[i], view->pieces[i].height, view->pieces[i].width);
  return om_lower_give(l, node, om_view_with_pieces(l->heap, view, outputs, pieces));
}
