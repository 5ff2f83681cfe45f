#include "import/onnx-upgrade.h"

#include <string.h>

enum { MAX_HELPER_NAME = 256 };

typedef struct {
  OmGraph *graph;
  OmNode *node; /* as the file has it, to be changed in place */
  int64_t opset;
  OmValue **outputs;
  GError **error;
} Upgrade;

static void set_input(OmNode *node, guint index, OmValue *value)
{
  for (; node->n_inputs <= index; node->n_inputs++) {
    node->inputs = g_renew(OmValue *, node->inputs, node->n_inputs + 1);
    node->inputs[node->n_inputs] = NULL;
  }
  node->inputs[index] = value;
}

/* @count is -1 for a scalar. */
static OmValue *add_constant(Upgrade *self, OmType type, const void *data, int64_t count)
{
  g_autoptr(OmTensor) tensor =
      om_tensor_new_copy(type, &(OmShape){count >= 0, {count}}, data, ABS(count) * om_type_size(type), NULL);
  return tensor ? om_graph_add_constant(self->graph, NULL, tensor) : NULL;
}

static OmValue *add_helper(Upgrade *self, const char *op, OmValue *const *inputs, guint n_inputs)
{
  /* A node may need a helper for each input, so a long name is not copied. */
  const char *name = strnlen(self->node->name, MAX_HELPER_NAME) < MAX_HELPER_NAME ? self->node->name : NULL;
  return om_node_add_output(om_graph_add_node(self->graph, name, op, inputs, n_inputs), NULL);
}

/* Adds the node as it now stands. */
static gboolean add_node(Upgrade *self)
{
  OmNode *from = self->node,
         *node = om_graph_add_node(self->graph, from->name, from->op, from->inputs, from->n_inputs);
  GPtrArray *empty = node->attributes;
  node->attributes = from->attributes;
  from->attributes = empty;
  for (guint i = 0; i < from->n_outputs; i++)
    self->outputs[i] = om_node_add_output(node, from->outputs[i]->name);
  return TRUE;
}

static gboolean refuse(Upgrade *self, const char *what)
{
  return om_fail(self->error, OM_ERROR_UNSUPPORTED,
                 "node \"%s\" (%s): %s is not supported: export the model at a later opset", self->node->name,
                 self->node->op, what);
}

static gboolean require_output(Upgrade *self)
{
  return self->node->n_outputs == 1 ||
         om_fail(self->error, OM_ERROR_INVALID, "node \"%s\" (%s) must have one output", self->node->name,
                 self->node->op);
}

/* Attributes that later opsets made into inputs. */
static const struct {
  const char *op; /* or the start of it, if it ends in '*' */
  int64_t until;
  const char *attribute;
  guint input;
  gboolean as_list;
} moved[] = {
    {"Clip", 11, "min", 1},       {"Clip", 11, "max", 2},     {"Dropout", 12, "ratio", 1},
    {"Pad", 2, "paddings", 1},    {"Pad", 11, "pads", 1},     {"Pad", 11, "value", 2},
    {"Reduce*", 18, "axes", 1},   {"Reshape", 5, "shape", 1}, {"Slice", 10, "starts", 1},
    {"Slice", 10, "ends", 2},     {"Slice", 10, "axes", 3},   {"Split", 13, "split", 1},
    {"Squeeze", 13, "axes", 1},   {"TopK", 10, "k", 1, TRUE}, {"Unsqueeze", 13, "axes", 1},
    {"Upsample", 9, "scales", 1},
};

static gboolean op_matches(const char *pattern, const char *op)
{
  size_t length = strcspn(pattern, "*");
  return strncmp(pattern, op, pattern[length] ? length : length + 1) == 0;
}

/* NULL unless the attribute is made of numbers. */
static OmValue *add_numbers(Upgrade *self, const OmAttribute *attribute, gboolean as_list)
{
  OmAttributeKind kind = attribute->kind;
  int64_t count =
      as_list || kind == OM_ATTRIBUTE_INTS || kind == OM_ATTRIBUTE_FLOATS ? (int64_t)attribute->count : -1;
  if (kind == OM_ATTRIBUTE_INT || kind == OM_ATTRIBUTE_INTS)
    return add_constant(self, OM_TYPE_INT64, attribute->ints, count);
  if (kind == OM_ATTRIBUTE_FLOAT || kind == OM_ATTRIBUTE_FLOATS)
    return add_constant(self, OM_TYPE_FLOAT32, attribute->floats, count);
  return NULL;
}

static void move_attributes(Upgrade *self)
{
  for (size_t i = 0; i < G_N_ELEMENTS(moved); i++) {
    const OmAttribute *attribute = self->opset < moved[i].until && op_matches(moved[i].op, self->node->op)
                                       ? om_node_attribute(self->node, moved[i].attribute)
                                       : NULL;
    if (attribute) {
      set_input(self->node, moved[i].input, add_numbers(self, attribute, moved[i].as_list));
      om_node_remove_attribute(self->node, moved[i].attribute);
    }
  }
}

static gboolean upgrade_constant(Upgrade *self)
{
  const OmAttribute *value = self->node->attributes->len == 1 ? self->node->attributes->pdata[0] : NULL;
  if (!require_output(self))
    return FALSE;
  OmValue *constant = !value ? NULL
                      : value->kind == OM_ATTRIBUTE_TENSOR
                          ? om_graph_add_constant(self->graph, NULL, value->tensor)
                          : add_numbers(self, value, FALSE);
  if (!constant)
    return om_fail(self->error, OM_ERROR_UNSUPPORTED,
                   "node \"%s\" (Constant): only dense tensors of numbers are supported", self->node->name);
  om_value_rename(constant, self->node->outputs[0]->name);
  self->outputs[0] = constant;
  return TRUE;
}

/* Upsample, and the first Resize. */
static gboolean upgrade_resize(Upgrade *self)
{
  OmNode *node = self->node;
  OmValue *scales = om_node_input(node, 1);
  gboolean shrinks = FALSE;
  if (scales && scales->constant && scales->type == OM_TYPE_FLOAT32)
    for (size_t i = 0; i < om_tensor_count(scales->constant); i++)
      shrinks |= ((const float *)scales->constant->data)[i] < 1;
  node->op = "Resize";
  set_input(node, 1, NULL);
  set_input(node, 2, scales);
  om_node_set_string(node, "coordinate_transformation_mode", "asymmetric");
  om_node_set_string(node, "nearest_mode", shrinks ? "ceil" : "floor");
  if (g_str_has_suffix(om_node_get_string(node, "mode", ""), "linear"))
    om_node_set_string(node, "mode", "linear");
  return add_node(self);
}

/* These took all the axes from `axis` on as one. Where that is one already, specialising drops the reshaping.
 */
static gboolean upgrade_softmax(Upgrade *self)
{
  OmValue *x = om_node_input(self->node, 0), *rows;
  int64_t axis = om_node_get_int(self->node, "axis", 1), dims[OM_MAX_RANK] = {0};
  if (axis == -1 || !x || self->node->n_outputs != 1)
    return add_node(self);
  if (axis >= 0 && axis < OM_MAX_RANK) {
    dims[axis] = -1;
    rows = add_helper(self, "Reshape", OM_VALUES(x, add_constant(self, OM_TYPE_INT64, dims, axis + 1)));
  } else {
    rows = add_helper(self, "Flatten", OM_VALUES(x));
    om_node_set_int(rows->producer, "axis", axis);
  }
  set_input(self->node, 0, rows);
  om_node_set_int(self->node, "axis", -1);
  add_node(self);
  self->outputs[0] =
      add_helper(self, "Reshape", OM_VALUES(self->outputs[0], add_helper(self, "Shape", OM_VALUES(x))));
  return TRUE;
}

static gboolean upgrade_scatter(Upgrade *self)
{
  self->node->op = "ScatterElements";
  return add_node(self);
}

static gboolean upgrade_grid_sample(Upgrade *self)
{
  g_autofree char *mode = g_strdup(om_node_get_string(self->node, "mode", "linear"));
  om_node_set_string(self->node, "mode", g_str_has_prefix(mode, "bi") ? mode + 2 : mode);
  return add_node(self);
}

static gboolean upgrade_roi_align(Upgrade *self)
{
  om_node_set_string(self->node, "coordinate_transformation_mode", "output_half_pixel");
  return add_node(self);
}

static gboolean upgrade_split(Upgrade *self)
{
  if (!om_node_input(self->node, 1))
    om_node_set_int(self->node, "num_outputs", self->node->n_outputs);
  return add_node(self);
}

static gboolean upgrade_broadcast(Upgrade *self)
{
  if (om_node_get_int(self->node, "broadcast", 0) && om_node_attribute(self->node, "axis"))
    return refuse(self, "broadcasting along an axis");
  return add_node(self);
}

static gboolean upgrade_prelu(Upgrade *self)
{
  const OmValue *slope = om_node_input(self->node, 1);
  return slope && om_shape_count(&slope->shape) != 1
             ? refuse(self, "the first form of a slope for each channel")
             : add_node(self);
}

#define CONTRIBUTED "com.microsoft."

/* The same as the standard operator of that name. */
static gboolean upgrade_contributed(Upgrade *self)
{
  self->node->op += strlen(CONTRIBUTED);
  return add_node(self);
}

/* From the inputs at @first: a tensor, its scale and its zero point. Scales for each channel are along @axis.
 */
static OmValue *add_dequantise(Upgrade *self, guint first, int64_t axis)
{
  const OmNode *node = self->node;
  OmValue *real = add_helper(
      self, "DequantizeLinear",
      OM_VALUES(om_node_input(node, first), om_node_input(node, first + 1), om_node_input(node, first + 2)));
  om_node_set_int(real->producer, "axis", axis);
  return real;
}

/* Adds the node as @op on @reals, and quantises its result with @scale, if there is one, and @zero. */
static gboolean add_requantised(Upgrade *self, const char *op, OmValue *const *reals, guint count,
                                OmValue *scale, OmValue *zero)
{
  self->node->op = op;
  self->node->n_inputs = 0;
  for (guint i = 0; i < count; i++)
    set_input(self->node, i, reals[i]);
  add_node(self);
  if (scale)
    self->outputs[0] = add_helper(self, "QuantizeLinear", OM_VALUES(self->outputs[0], scale, zero));
  return TRUE;
}

/* ONNX Runtime's quantiser writes these beside QLinearConv. Each is a standard operator between triples of
 * inputs and the result's scale and zero point, which Concat has first and the others last. */
static gboolean upgrade_qlinear(Upgrade *self)
{
  static const char *const known[] = {
      "Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul", "Sigmoid", "Softmax", NULL};
  OmNode *node = self->node;
  const char *op = node->op + strlen(CONTRIBUTED "QLinear");
  if (!g_strv_contains(known, op) || node->n_inputs % 3 != 2 || node->n_outputs != 1 ||
      om_node_get_int(node, "channels_last", 0) ||
      (om_node_get_int(node, "opset", 13) < 13 && om_node_get_int(node, "axis", -1) != -1))
    return add_node(self);
  guint count = node->n_inputs / 3, first = g_str_equal(op, "Concat") ? 2 : 0, result = first ? 0 : 3 * count;
  g_autofree OmValue **reals = g_new(OmValue *, count);
  for (guint i = 0; i < count; i++)
    reals[i] = add_dequantise(self, first + 3 * i, 1);
  return add_requantised(self, op, reals, count, node->inputs[result], node->inputs[result + 1]);
}

static gboolean upgrade_qgemm(Upgrade *self)
{
  OmNode *node = self->node;
  if (node->n_inputs < 5 || node->n_outputs != 1)
    return add_node(self);
  OmValue *reals[3] = {add_dequantise(self, 0, 0)};
  reals[1] = add_dequantise(self, 3, om_node_get_int(node, "transB", 0) ? 0 : 1);
  if (om_node_input(node, 6)) {
    /* The bias is in units of the sums, which alpha then scales. */
    OmValue *unit = add_helper(self, "Mul", OM_VALUES(node->inputs[1], node->inputs[4]));
    reals[2] = add_helper(self, "DequantizeLinear", OM_VALUES(node->inputs[6], unit));
    om_node_set_int(reals[2]->producer, "axis", -1);
    om_node_set_float(node, "beta", om_node_get_float(node, "alpha", 1));
  }
  return add_requantised(self, "Gemm", reals, reals[2] ? 3 : 2, om_node_input(node, 7),
                         om_node_input(node, 8));
}

static gboolean upgrade_concat(Upgrade *self)
{
  om_node_set_int(self->node, "axis", om_node_get_int(self->node, "axis", 1));
  return add_node(self);
}

static const struct {
  const char *op;
  int64_t until;
  gboolean (*add)(Upgrade *self);
} rewritten[] = {
    {"Concat", 4, upgrade_concat},
    {"Constant", G_MAXINT64, upgrade_constant},
    {"GridSample", 20, upgrade_grid_sample},
    {"Hardmax", 13, upgrade_softmax},
    {"LogSoftmax", 13, upgrade_softmax},
    {"PRelu", 7, upgrade_prelu},
    {"Resize", 11, upgrade_resize},
    {"RoiAlign", 16, upgrade_roi_align},
    {"Scatter", G_MAXINT64, upgrade_scatter},
    {"Softmax", 13, upgrade_softmax},
    {"Split", 18, upgrade_split},
    {"Upsample", G_MAXINT64, upgrade_resize},
    {CONTRIBUTED "DequantizeLinear", G_MAXINT64, upgrade_contributed},
    {CONTRIBUTED "Gelu", G_MAXINT64, upgrade_contributed},
    {CONTRIBUTED "QGemm", G_MAXINT64, upgrade_qgemm},
    {CONTRIBUTED "QLinear*", G_MAXINT64, upgrade_qlinear},
    {CONTRIBUTED "QuantizeLinear", G_MAXINT64, upgrade_contributed},
    {"*", 7, upgrade_broadcast},
};

gboolean om_onnx_upgrade(OmGraph *graph, OmNode *node, int64_t opset, OmValue **outputs, GError **error)
{
  Upgrade self = {graph, node, opset, outputs, error};
  move_attributes(&self);
  for (size_t i = 0; i < G_N_ELEMENTS(rewritten); i++)
    if (opset < rewritten[i].until && op_matches(rewritten[i].op, node->op))
      return rewritten[i].add(&self);
  return add_node(&self);
}
