#include "import/lift/window.h"

static gboolean check_float(Op *op, const Operand *x, const Operand *filter)
{
  if (x->type != OM_TYPE_FLOAT32 || filter->type != OM_TYPE_FLOAT32)
    lift_refuse_quantised(op);
  return !op->lifter->error;
}

static OmValue *read_bias(Op *op, guint index, int64_t channels)
{
  return lift_has_input(op, index) ? lift_reshape(op, lift_input(op, index), OM_SHAPE(channels)).value : NULL;
}

static void read_window(Op *op, Window *window)
{
  lift_attr_sides(op, "strides", window->strides);
  lift_attr_sides(op, "dilations", window->dilations);
  lift_read_padding(op, window);
}

void lift_emit_convolution(Op *op, Operand x, Operand filter, const Window *window)
{
  int64_t channels = x.shape.dims[1], outputs = filter.shape.dims[0], per_group = filter.shape.dims[1];
  if (!check_float(op, &x, &filter))
    return;
  if (channels < per_group || channels % per_group || outputs % (channels / per_group)) {
    lift_fail(op, OM_ERROR_INVALID, "its filter does not fit the channels of its input");
    return;
  }
  OmValue *bias = read_bias(op, 2, outputs);
  OmNode *node = lift_node(op, "Conv", (OmValue *[]){x.value, filter.value, bias}, bias ? 3 : 2);
  lift_describe_window(node, window);
  om_node_set_int(node, "group", channels / per_group);
  lift_set_picture(op, lift_result(node), x.type,
                   OM_SHAPE(x.shape.dims[0], outputs, window->out[0], window->out[1]));
}

static void convolve(Op *op, Operand (*read_filter)(Op *op, guint index, int64_t channels))
{
  Operand x = lift_picture(op, 0), filter = read_filter(op, 1, x.shape.dims[1]);
  if (!check_float(op, &x, &filter))
    return;
  Window window = lift_window(op, &x, filter.shape.dims[2], filter.shape.dims[3]);
  if (op->fused) {
    lift_infer_window(op, &window);
  } else {
    read_window(op, &window);
    if (lift_check_window(op, &window))
      lift_note_padding(op, &window);
  }
  lift_measure_window(op, &window);
  lift_emit_convolution(op, x, filter, &window);
}

static void lift_convolution(Op *op)
{
  convolve(op, lift_filter);
}

static void lift_depthwise(Op *op)
{
  convolve(op, lift_depthwise_filter);
}

static void read_transposed_window(Op *op, Window *window)
{
  Window forward = *window;
  forward.in[0] = window->out[0];
  forward.in[1] = window->out[1];
  read_window(op, &forward);
  forward.in[0] = window->in[0];
  forward.in[1] = window->in[1];
  *window = forward;
}

static void convolve_transposed(Op *op, guint x_index, guint filter_index, guint bias_index)
{
  OmShape shape = lift_picture_shape(op);
  Operand x = lift_picture(op, x_index), filter = lift_filter(op, filter_index, shape.dims[1]);
  if (!check_float(op, &x, &filter))
    return;
  if (filter.shape.dims[0] != x.shape.dims[1] || shape.dims[1] < 1 || shape.dims[1] % filter.shape.dims[1])
    lift_fail(op, OM_ERROR_INVALID, "its filter does not fit its channels");
  Window window = lift_window(op, &x, filter.shape.dims[2], filter.shape.dims[3]);
  (op->fused ? lift_infer_transposed_window : read_transposed_window)(op, &window);
  if (!lift_check_window(op, &window))
    return;

  int64_t extra[2] = {0}, stated[2 * OM_MAX_RANK] = {0};
  lift_attr_ints(op, "output_padding", stated);
  for (int axis = 0; axis < 2; axis++) {
    extra[axis] = stated[axis + (op->nhwc ? 1 : 2)];
    if (window.in[axis] == OM_UNKNOWN || window.out[axis] == OM_UNKNOWN)
      continue;
    /* The size of the result says what is cropped from its end, or added there. */
    int64_t surplus = (window.in[axis] - 1) * window.strides[axis] + window_span(&window, axis) -
                      window.pads[2 * axis] - window.out[axis];
    window.pads[2 * axis + 1] = MAX(surplus, 0);
    extra[axis] = MAX(-surplus, 0);
  }
  OmValue *bias = read_bias(op, bias_index, shape.dims[1]);
  OmNode *node = lift_node(op, "ConvTranspose", (OmValue *[]){x.value, filter.value, bias}, bias ? 3 : 2);
  lift_describe_window(node, &window);
  om_node_set_ints(node, "output_padding", extra, 2);
  om_node_set_int(node, "group", shape.dims[1] / filter.shape.dims[1]);
  lift_set_picture(op, lift_result(node), x.type, &shape);
}

static void lift_transposed(Op *op)
{
  convolve_transposed(op, 0, 1, 2);
}

static void lift_gradient(Op *op)
{
  convolve_transposed(op, 1, 0, 2);
}

/* The forms without a D take the result's shape as their first input. */
static void lift_sized_transposed(Op *op)
{
  convolve_transposed(op, 1, 2, 3);
}

static void lift_sized_gradient(Op *op)
{
  convolve_transposed(op, 2, 1, 3);
}

const OpType om_lift_convolution_types[] = {
    {"Conv2D", lift_convolution, NULL, 2, OP_CUBE, 1},
    {"DepthwiseConv2D", lift_depthwise, NULL, 2, OP_CUBE, 1},
    {"Conv2DTransposeD", lift_transposed, NULL, 2, OP_CUBE, 1},
    {"Deconvolution", lift_transposed, NULL, 2, OP_CUBE, 1},
    {"Conv2DBackpropInputD", lift_gradient, NULL, 2, OP_CUBE, 1},
    {"Conv2DTranspose", lift_sized_transposed, NULL, 3, OP_CUBE, 1},
    {"Conv2DBackpropInput", lift_sized_gradient, NULL, 3, OP_CUBE, 1},
    {NULL},
};
