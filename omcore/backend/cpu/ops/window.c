#include "backend/cpu/ops/window.h"

/* Far past real use, and small enough that no product of two overflows. */
#define LARGEST ((int64_t)1 << 24)

enum { NOTSET, VALID, SAME_UPPER, SAME_LOWER };

static void read_list(OmKernelContext *k, const char *name, int64_t *values, int count, int64_t least)
{
  int given = om_kernel_ints(k, name, values, count);
  REQUIRE(!given || given == count, "%s needs %d values", name, count);
  for (int i = 0; i < count; i++) {
    REQUIRE(values[i] >= least, "%s is missing or out of range", name);
    om_kernel_limit(k, values[i] <= LARGEST, name, LARGEST, "elements");
  }
}

static int64_t extent(const OmWindowGrid *window, int axis)
{
  return (window->kernel[axis] - 1) * window->dilations[axis] + 1;
}

static void share_padding(OmWindowGrid *window, int axis, int64_t total, gboolean more_at_end)
{
  total = MAX(total, 0);
  window->pads[axis] = more_at_end ? total / 2 : total - total / 2;
  window->pads[window->rank + axis] = total - window->pads[axis];
}

static void find_grid(OmKernelContext *k, OmWindowGrid *window, int auto_pad)
{
  gboolean round_up = om_kernel_int(k, "ceil_mode", 0) != 0;
  for (int i = 0; i < window->rank; i++) {
    int64_t length = window->image.dims[2 + i], stride = window->strides[i];
    if (auto_pad >= SAME_UPPER)
      share_padding(window, i, (length - 1) / stride * stride + extent(window, i) - length,
                    auto_pad == SAME_UPPER);
    int64_t room = length + window->pads[i] + window->pads[window->rank + i] - extent(window, i);
    room += round_up ? stride - 1 : 0;
    REQUIRE(room >= 0, "the window is larger than the padded input");
    int64_t steps = room / stride;
    /* Rounding up adds no window that starts in the padding. */
    window->grid.dims[2 + i] = steps + !(round_up && steps * stride >= length + window->pads[i]);
  }
}

static void find_image(OmKernelContext *k, OmWindowGrid *window, int auto_pad)
{
  int64_t extra[OM_WINDOW_RANK] = {0}, sizes[OM_MAX_RANK];
  read_list(k, "output_padding", extra, window->rank, 0);
  /* Some exporters put the batch and channels first. */
  int given = om_kernel_ints(k, "output_shape", sizes, window->rank + 2);
  REQUIRE(!given || given >= window->rank, "output_shape needs %d values", window->rank);
  for (int i = 0; !k->error && i < window->rank; i++) {
    int64_t length = window->grid.dims[2 + i], *size = &window->image.dims[2 + i];
    int64_t full = (length - 1) * window->strides[i] + extent(window, i) + extra[i];
    if (given || auto_pad >= SAME_UPPER) {
      *size = given ? MAX(sizes[given - window->rank + i], 0) : length * window->strides[i];
      share_padding(window, i, full - *size, auto_pad == SAME_UPPER);
    } else {
      *size = full - window->pads[i] - window->pads[window->rank + i];
    }
    REQUIRE(*size > 0, "the padding leaves no output");
  }
}

gboolean om_window_read(OmKernelContext *k, OmWindowGrid *window, const OmShape *input, const int64_t *kernel,
                        gboolean transposed)
{
  if (!REQUIRE(input->rank >= 3, "the input needs a batch, channels and at least one more dimension"))
    return FALSE;
  *window = (OmWindowGrid){.rank = input->rank - 2, .taps = 1, .image = *input, .grid = *input};
  for (int i = 0; i < window->rank; i++) {
    window->kernel[i] = kernel ? kernel[i] : 0;
    window->strides[i] = window->dilations[i] = 1;
  }
  read_list(k, "kernel_shape", window->kernel, window->rank, 1);
  read_list(k, "strides", window->strides, window->rank, 1);
  read_list(k, "dilations", window->dilations, window->rank, 1);
  int auto_pad = *om_kernel_string(k, "auto_pad", "")
                     ? om_kernel_choice(k, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER")
                     : NOTSET;
  if (auto_pad == NOTSET)
    read_list(k, "pads", window->pads, 2 * window->rank, 0);
  for (int i = 0; !k->error && i < window->rank; i++) {
    window->taps *= window->kernel[i];
    REQUIRE(!kernel || kernel[i] == window->kernel[i], "kernel_shape differs from the shape of the filters");
    om_kernel_limit(k, window->taps <= LARGEST && extent(window, i) <= LARGEST, "the window", LARGEST,
                    "elements");
  }
  if (!k->error)
    (transposed ? find_image : find_grid)(k, window, auto_pad);
  return !k->error;
}

OmWalk om_window_walk(const OmWindowGrid *window, int64_t tap, int64_t planes, const void *grid,
                      const void *image, gboolean to_image)
{
  OmWalk walk = {window->rank + 1};
  int64_t strides[2] = {4, 4}, offsets[2] = {0, 0}; /* of the grid and the image */
  int written = to_image ? 1 : 0, read = 1 - written;
  for (int i = window->rank; i--; tap /= window->kernel[i]) {
    int64_t step = window->strides[i], length = window->image.dims[2 + i];
    int64_t shift = tap % window->kernel[i] * window->dilations[i] - window->pads[i];
    int64_t first = shift < 0 ? (step - 1 - shift) / step : 0;
    int64_t end = MIN(window->grid.dims[2 + i], (length - shift + step - 1) / step);
    if (end <= first)
      return (OmWalk){1};
    int64_t moves[2] = {strides[0], strides[1] * step};
    walk.axes[1 + i] = (struct OmWalkAxis){end - first, {moves[written], moves[written], moves[read]}};
    offsets[0] += first * strides[0];
    offsets[1] += (first * step + shift) * strides[1];
    strides[0] *= window->grid.dims[2 + i];
    strides[1] *= length;
  }
  walk.axes[0] = (struct OmWalkAxis){planes, {strides[written], strides[written], strides[read]}};
  char *starts[2] = {(char *)grid + offsets[0], (char *)image + offsets[1]};
  walk.at[0] = walk.at[1] = starts[written];
  walk.at[2] = starts[read];
  return walk;
}

void om_window_spell_out(OmNode *node)
{
  static const char *const ops[] = {"Conv",    "ConvTranspose", "ConvInteger", "QLinearConv",
                                    "MaxPool", "AveragePool",   "LpPool",      NULL};
  if (!g_strv_contains(ops, node->op) || node->outputs[0]->shape.rank < 0)
    return;
  const OmValue *filters = om_node_input(node, g_str_equal(node->op, "QLinearConv") ? 3 : 1);
  gboolean transposed = g_str_equal(node->op, "ConvTranspose");
  OmWindowGrid w;
  /* The node has passed its checks, so this cannot fail. */
  om_window_read(&(OmKernelContext){.node = node}, &w, &node->inputs[0]->shape,
                 filters ? filters->shape.dims + 2 : NULL, transposed);
  om_node_remove_attribute(node, "auto_pad");
  om_node_remove_attribute(node, "output_shape");
  om_node_set_ints(node, "kernel_shape", w.kernel, w.rank);
  om_node_set_ints(node, "strides", w.strides, w.rank);
  om_node_set_ints(node, "dilations", w.dilations, w.rank);
  om_node_set_ints(node, "pads", w.pads, 2 * (size_t)w.rank);
  int64_t extra[OM_WINDOW_RANK];
  for (int i = 0; transposed && i < w.rank; i++)
    extra[i] = w.image.dims[2 + i] + w.pads[i] + w.pads[w.rank + i] -
               (w.grid.dims[2 + i] - 1) * w.strides[i] - extent(&w, i);
  if (transposed)
    om_node_set_ints(node, "output_padding", extra, w.rank);
}
