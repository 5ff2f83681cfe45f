/* Pooling, resizing, and the other operators that look at a pixel's neighbours. */
#include "import/lift/window.h"

static void pool_globally(Op *op, Operand x, gboolean average)
{
  OmValue *y = lift_emit(op, average ? "GlobalAveragePool" : "GlobalMaxPool", OM_VALUES(x.value));
  lift_set_picture(op, y, x.type, OM_SHAPE(x.shape.dims[0], x.shape.dims[1], 1, 1));
}

/* The compiler gives an average a filter, with the divisor in it or in a multiplication that follows. */
static void pool_by_filter(Op *op, Operand x, Window *window)
{
  Operand filter = lift_depthwise_filter(op, 1, x.shape.dims[1]);
  if (filter.shape.dims[2] != window->size[0] || filter.shape.dims[3] != window->size[1])
    lift_fail(op, OM_ERROR_UNSUPPORTED, "its filter is not the size of its window");
  for (int axis = 0; window->ceil_mode && !op->lifter->error && axis < 2; axis++)
    window->pads[2 * axis + 1] = MAX(window_shortfall(window, axis) - window->pads[2 * axis], 0);
  window->ceil_mode = FALSE;
  lift_emit_convolution(op, x, filter, window);
}

static void pool(Op *op, Operand x, Window *window, gboolean average, gboolean count_padding)
{
  lift_measure_window(op, window);
  if (op->lifter->error)
    return;
  if (average && lift_has_input(op, 1)) {
    pool_by_filter(op, x, window);
    return;
  }
  if (window->size[0] == window->in[0] && window->size[1] == window->in[1] &&
      !(window->pads[0] | window->pads[1] | window->pads[2] | window->pads[3])) {
    pool_globally(op, x, average);
    return;
  }
  OmNode *node = lift_node(op, average ? "AveragePool" : "MaxPool", OM_VALUES(x.value));
  lift_describe_window(node, window);
  if (average)
    om_node_set_int(node, "count_include_pad", count_padding);
  lift_set_picture(op, lift_result(node), x.type,
                   OM_SHAPE(x.shape.dims[0], x.shape.dims[1], window->out[0], window->out[1]));
}

static void pool_as_member(Op *op, Operand x, gboolean average)
{
  const char *why = "no rule recovers it";
  Window window = lift_window(op, &x, 1, 1);
  for (int axis = 0; axis < 2; axis++)
    window.size[axis] = window.strides[axis] = MAX(window.in[axis] / MAX(window.out[axis], 1), 1);
  lift_settle_ints(op, "window", window.size, 2, FALSE, why);
  lift_settle_ints(op, "window_strides", window.strides, 2, FALSE, why);
  lift_settle_ints(op, "window_pads", window.pads, 4, FALSE, why);
  for (int axis = 0; lift_check_window(op, &window) && axis < 2; axis++)
    window.ceil_mode |= window_shortfall(&window, axis) > window.pads[2 * axis] + window.pads[2 * axis + 1];
  pool(op, x, &window, average, op->lifter->framework == FRAMEWORK_CAFFE);
}

static void read_and_pool(Op *op, Operand x, const char *size, const char *strides, gboolean average,
                          gboolean ceil_mode, gboolean count_padding)
{
  Window window = lift_window(op, &x, x.shape.dims[2], x.shape.dims[3]);
  if (op->fused) {
    pool_as_member(op, x, average);
  } else if (!lift_attr_int(op, "global_pooling", FALSE)) {
    lift_attr_sides(op, size, window.size);
    lift_attr_sides(op, strides, window.strides);
    lift_read_padding(op, &window);
    window.ceil_mode = ceil_mode;
    pool(op, x, &window, average, count_padding);
  } else if (lift_has_input(op, 1)) {
    pool(op, x, &window, average, count_padding);
  } else {
    pool_globally(op, x, average);
  }
}

static void lift_pool(Op *op)
{
  if (lift_attr_int(op, "divisor_override", 0))
    lift_fail(op, OM_ERROR_UNSUPPORTED, "it overrides the divisor");
  gboolean ceil_mode = lift_attr_int(op, "ceil_mode", FALSE) &&
                       g_str_equal(lift_attr_string(op, "padding_mode", "CALCULATED"), "CALCULATED");
  read_and_pool(op, lift_picture(op, 0), "ksize", "strides", g_str_has_prefix(op->type->name, "Avg"),
                ceil_mode, !lift_attr_int(op, "exclusive", TRUE));
}

/* Here a ceil_mode of 0 rounds up. */
static void lift_caffe_pool(Op *op)
{
  int64_t mode = op->fused ? lift_settle_choice(op, "pooling", NULL, "no rule recovers it", "max|average")
                           : lift_attr_int(op, "mode", 0);
  int64_t dilations[2 * OM_MAX_RANK];
  for (int i = lift_attr_ints(op, "dilation", dilations); i--;)
    if (dilations[i] != 1)
      lift_fail(op, OM_ERROR_UNSUPPORTED, "its window is dilated");
  if (mode != 0 && mode != 1)
    lift_fail(op, OM_ERROR_UNSUPPORTED, "its mode is neither maximum nor average");
  read_and_pool(op, lift_picture(op, 0), "window", "stride", mode, !lift_attr_int(op, "ceil_mode", 0), TRUE);
}

static void lift_global_average(Op *op)
{
  pool_globally(op, lift_picture(op, 0), TRUE);
}

static gboolean grows_by_whole_factors(const OmShape *in, const OmShape *out)
{
  return in->dims[2] > 0 && in->dims[3] > 0 && out->dims[2] > 0 && out->dims[3] > 0 &&
         out->dims[2] % in->dims[2] == 0 && out->dims[3] % in->dims[3] == 0;
}

static OmNode *add_resize(Op *op, Operand x, const char *mode, const char *coordinates, const char *rounding)
{
  OmShape shape = lift_picture_shape(op);
  OmNode *node;
  if (grows_by_whole_factors(&x.shape, &shape)) {
    float factors[] = {1, 1, (float)shape.dims[2] / x.shape.dims[2], (float)shape.dims[3] / x.shape.dims[3]};
    g_autoptr(OmTensor) scales =
        om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(4), factors, sizeof factors, NULL);
    node = lift_node(op, "Resize",
                     OM_VALUES(x.value, NULL, om_graph_add_constant(op->lifter->graph, NULL, scales)));
  } else {
    OmValue *sides = shape.dims[2] > 0 && shape.dims[3] > 0
                         ? lift_ints(op, shape.dims + 2, 2)
                         : lift_cast(op, lift_input(op, 1), OM_TYPE_INT64).value;
    node = lift_node(op, "Resize", OM_VALUES(x.value, NULL, NULL, sides));
    om_node_set_ints(node, "axes", OM_INTS(2, 3));
  }
  om_node_set_string(node, "mode", mode);
  om_node_set_string(node, "coordinate_transformation_mode", coordinates);
  om_node_set_string(node, "nearest_mode", rounding);
  lift_set_picture(op, lift_result(node), x.type, &shape);
  return node;
}

/* Operators of the device's CPU may be labelled with either order, so the side that changes decides. */
static Operand picture_to_resize(Op *op)
{
  /* TensorFlow interpolates integers to floats. */
  Operand x = lift_cast(op, lift_input(op, 0), op->result_type);
  if (!lift_expect_rank(op, &x, 4))
    return x;
  const int64_t *in = x.shape.dims, *out = op->shape.dims;
  if (op->shape.rank == 4 && (in[1] == out[1]) != (in[3] == out[3]))
    op->nhwc = in[1] != out[1];
  return op->nhwc ? lift_to_nchw(op, x) : x;
}

static void lift_resize(Op *op)
{
  Operand x = picture_to_resize(op);
  OmShape shape = lift_picture_shape(op);
  const char *mode = op->type->onnx;
  gboolean repeats = g_str_equal(mode, "nearest") && grows_by_whole_factors(&x.shape, &shape);
  if (lift_attr_int(op, "align_corners", FALSE))
    add_resize(op, x, mode, "align_corners", "round_prefer_ceil");
  else if (lift_attr_int(op, "half_pixel_centers", FALSE) && !repeats)
    add_resize(op, x, mode, "half_pixel", "round_prefer_ceil");
  else
    add_resize(op, x, mode, "asymmetric", "floor");
}

static void lift_onnx_resize(Op *op)
{
  const char *coordinates = lift_attr_string(op, "coordinate_transformation_mode", "half_pixel");
  Operand x = picture_to_resize(op);
  if (g_str_equal(coordinates, "tf_crop_and_resize") || om_shape_count(&op->shape) == OM_UNKNOWN)
    lift_fail(op, OM_ERROR_UNSUPPORTED, "it crops, or the size of its result is not fixed");
  OmNode *node = add_resize(op, x, lift_attr_string(op, "mode", "nearest"), coordinates,
                            lift_attr_string(op, "nearest_mode", "round_prefer_floor"));
  om_node_set_float(node, "cubic_coeff_a", lift_attr_float(op, "cubic_coeff_a", -0.75f));
  om_node_set_int(node, "exclude_outside", lift_attr_int(op, "exclude_outside", 0));
}

static void lift_upsample(Op *op)
{
  add_resize(op, lift_picture(op, 0), "nearest", "asymmetric", "floor");
  float scale = lift_attr_float(op, "scale", 1);
  if (scale != 1)
    op->outputs[0].value =
        lift_emit(op, "Mul", OM_VALUES(op->outputs[0].value, lift_scalar(op, scale, OM_TYPE_FLOAT32)));
}

/* The vendor's alpha is TensorFlow's, which is not divided by the size of the window. */
static void lift_response_norm(Op *op)
{
  if (!g_str_equal(lift_attr_string(op, "norm_region", "ACROSS_CHANNELS"), "ACROSS_CHANNELS"))
    lift_fail(op, OM_ERROR_UNSUPPORTED, "it normalises within channels");
  Operand x = lift_picture(op, 0);
  int64_t radius = lift_attr_int(op, "depth_radius", 5), size = 2 * CLAMP(radius, 0, G_MAXINT32) + 1;
  OmNode *node = lift_node(op, "LRN", OM_VALUES(x.value));
  om_node_set_int(node, "size", size);
  om_node_set_float(node, "alpha", lift_attr_float(op, "alpha", 1) * size);
  om_node_set_float(node, "beta", lift_attr_float(op, "beta", 0.5f));
  om_node_set_float(node, "bias", lift_attr_float(op, "bias", 1));
  lift_set_picture(op, lift_result(node), x.type, &x.shape);
}

const OpType om_lift_pooling_types[] = {
    {"MaxPool", lift_pool, NULL, 1, OP_SHRINKS},
    {"MaxPoolV3", lift_pool, NULL, 1, OP_SHRINKS},
    {"AvgPool", lift_pool},
    {"AvgPoolV2", lift_pool},
    {"Pooling", lift_caffe_pool, NULL, 1, OP_SHRINKS},
    {"GlobalAveragePool", lift_global_average},
    {"ResizeBilinear", lift_resize, "linear"},
    {"ResizeBilinearV2", lift_resize, "linear"},
    {"ResizeBilinearV2D", lift_resize, "linear"},
    {"ResizeNearestNeighbor", lift_resize, "nearest"},
    {"ResizeNearestNeighborV2", lift_resize, "nearest"},
    {"ResizeNearestNeighborV2D", lift_resize, "nearest"},
    {"Resize", lift_onnx_resize},
    {"ResizeD", lift_onnx_resize},
    {"Upsample", lift_upsample},
    {"LRN", lift_response_norm},
    {NULL},
};
