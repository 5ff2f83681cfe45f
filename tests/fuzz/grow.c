/* Grows a valid network. Each byte of the input is a choice, and a step is kept if the network stays valid.
 */
#include "fuzz.h"

#include "backend/cpu/ops/evaluate.h"

#define PICK(...) ((__VA_ARGS__)[below(self, G_N_ELEMENTS((__VA_ARGS__)))])
#define NODE(op, ...) node(self, op, OM_VALUES(__VA_ARGS__))
#define INTS(...) ints(self, OM_INTS(__VA_ARGS__))

typedef struct {
  const guint8 *choices;
  size_t left;
  OmGraph *graph;
  guint n_values;
  OmValue *values[FUZZ_MAX_STEPS + 1]; /* with their shapes */
} Grower;

static int below(Grower *self, int64_t count)
{
  if (!self->left)
    return 0;
  self->left--;
  return (int)(*self->choices++ % MAX(count, 1));
}

static OmValue *node(Grower *self, const char *op, OmValue *const *inputs, guint n_inputs)
{
  return om_node_add_output(om_graph_add_node(self->graph, NULL, op, inputs, n_inputs), NULL);
}

static OmValue *with(OmValue *value, const char *name, int64_t number)
{
  om_node_set_int(value->producer, name, number);
  return value;
}

static OmValue *ints(Grower *self, const int64_t *values, size_t count)
{
  g_autoptr(OmTensor) tensor =
      om_tensor_new_copy(OM_TYPE_INT64, OM_SHAPE(count), values, count * sizeof *values, NULL);
  return om_graph_add_constant(self->graph, NULL, tensor);
}

static OmValue *weights(Grower *self, const OmShape *shape)
{
  g_autoptr(OmTensor) tensor = fuzz_tensor(OM_TYPE_FLOAT32, shape, self->graph->values->len);
  return tensor ? om_graph_add_constant(self->graph, NULL, tensor) : NULL;
}

static int64_t some_length(Grower *self)
{
  return PICK((int[]){1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 24, 32, 33, 0});
}

static OmValue *earlier(Grower *self)
{
  return self->values[self->n_values - 1 - below(self, self->n_values)];
}

static OmValue *with_window(Grower *self, OmValue *y, const int64_t *size, int rank)
{
  int64_t strides[OM_MAX_RANK], dilations[OM_MAX_RANK], pads[2 * OM_MAX_RANK];
  const gboolean plain = below(self, 2);
  for (int i = 0; i < rank; i++) {
    strides[i] = plain && i ? strides[0] : PICK((int[]){1, 1, 2, 3});
    dilations[i] = plain ? 1 : PICK((int[]){1, 1, 2, 3});
    pads[i] = plain ? size[i] / 2 : below(self, size[i] + 1);
    pads[rank + i] = plain ? pads[i] : below(self, size[i] + 1);
  }
  om_node_set_ints(y->producer, "kernel_shape", size, rank);
  om_node_set_ints(y->producer, "strides", strides, rank);
  om_node_set_ints(y->producer, "dilations", dilations, rank);
  om_node_set_ints(y->producer, "pads", pads, 2 * (size_t)rank);
  return y;
}

static OmValue *grow_window(Grower *self, OmValue *x)
{
  OmShape w = x->shape;
  if (w.rank < 3)
    return NULL;
  for (int i = 2; i < w.rank; i++)
    w.dims[i] = i > 2 && below(self, 4) ? w.dims[2] : PICK((int[]){1, 3, 3, 2, 5});
  const int kind = below(self, 6);
  if (kind >= 4) {
    OmValue *y =
        kind == 4 ? NODE("MaxPool", x) : with(NODE("AveragePool", x), "count_include_pad", below(self, 2));
    return with_window(self, with(y, "ceil_mode", below(self, 2)), w.dims + 2, w.rank - 2);
  }
  const gboolean transposed = kind == 3;
  const int64_t channels = w.dims[1], groups = PICK((int64_t[]){1, 1, 2, MAX(channels, 1)});
  const int64_t each = groups > 2 ? 1 + below(self, 2) : some_length(self);
  w.dims[0] = transposed ? channels : groups * each;
  w.dims[1] = transposed ? each : channels / groups;
  OmValue *bias = below(self, 2) ? weights(self, OM_SHAPE(groups * each)) : NULL;
  OmValue *y = NODE(transposed ? "ConvTranspose" : "Conv", x, weights(self, &w), bias);
  return with_window(self, with(y, "group", groups), w.dims + 2, w.rank - 2);
}

static OmValue *grow_elementwise(Grower *self, OmValue *x)
{
  if (below(self, 3) == 0)
    return NODE(PICK((const char *[]){"Relu", "Sigmoid", "Tanh", "LeakyRelu", "HardSwish", "HardSigmoid",
                                      "Neg", "Abs", "Erf", "Gelu", "Identity", "Softmax"}),
                x);
  OmShape s = x->shape;
  for (int i = 0, kept = below(self, 16); i < s.rank; i++)
    s.dims[i] = kept >> i & 1 ? s.dims[i] : 1;
  const int choice = below(self, 4);
  OmValue *other = choice == 0   ? weights(self, &(OmShape){0})
                   : choice == 1 ? weights(self, &s)
                                 : earlier(self);
  const char *op = PICK((const char *[]){"Add", "Mul", "Sub", "Max", "Min", "PRelu"});
  return below(self, 2) ? NODE(op, x, other) : NODE(op, other, x);
}

static OmValue *grow_rearrangement(Grower *self, OmValue *x)
{
  OmShape s = x->shape;
  const int axis = below(self, s.rank), second = below(self, s.rank);
  int64_t list[2 * OM_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  OmValue *y;
  switch (below(self, 6)) {
  case 0:
    list[axis] = second;
    list[second] = axis;
    om_node_set_ints((y = NODE("Transpose", x))->producer, "perm", list, s.rank);
    return y;
  case 1:
    for (int i = 0; i < s.rank; i++)
      list[i + (i > axis)] = s.dims[i];
    list[axis] = 1 + below(self, 4);
    list[axis + 1] = -1;
    return NODE("Reshape", x, ints(self, list, s.rank + 1));
  case 2:
    for (int i = 0; i < s.rank; i++)
      list[i - (i > axis)] = s.dims[i];
    list[axis] = -1;
    return NODE("Reshape", x, ints(self, list, MAX(s.rank - 1, axis + 1)));
  case 3:
    s = earlier(self)->shape;
    return NODE(below(self, 2) ? "Reshape" : "Expand", x, ints(self, s.dims, s.rank));
  case 4:
    return with(NODE(below(self, 2) ? "DepthToSpace" : "SpaceToDepth", x), "blocksize", 2);
  default:
    return with(NODE("Flatten", x), "axis", axis);
  }
}

static OmValue *grow_selection(Grower *self, OmValue *x)
{
  const int axis = below(self, x->shape.rank), at = below(self, x->shape.dims[axis]);
  OmValue *y;
  switch (below(self, 5)) {
  case 0:
    y = INTS(below(self, 2) ? G_MAXINT64 : below(self, 32));
    return NODE("Slice", x, INTS(at), y, INTS(axis), INTS(PICK((int[]){1, 1, 2, -1})));
  case 1:
    y = earlier(self);
    return with(below(self, 2) ? NODE("Concat", x, y) : NODE("Concat", y, x, earlier(self)), "axis", axis);
  case 2:
    return with(NODE("Gather", x, INTS(at, below(self, x->shape.dims[axis]), -1)), "axis", axis);
  case 3:
    y = with(NODE("Split", x, INTS(at, x->shape.dims[axis] - at)), "axis", axis);
    om_node_add_output(y->producer, NULL);
    return y->producer->outputs[below(self, 2)];
  default:
    y = NODE("Pad", x, INTS(at % 4 - 1, below(self, 3)), at % 3 ? NULL : weights(self, &(OmShape){0}),
             INTS(axis));
    om_node_set_string(y->producer, "mode",
                       PICK((const char *[]){"constant", "constant", "edge", "reflect"}));
    return y;
  }
}

static OmValue *grow_mixture(Grower *self, OmValue *x)
{
  OmShape s = x->shape;
  OmValue *y;
  if (s.rank < 2)
    return NULL;
  switch (below(self, 6)) {
  case 0:
    return NODE("MatMul", x,
                below(self, 2) ? earlier(self)
                               : weights(self, OM_SHAPE(s.dims[s.rank - 1], some_length(self))));
  case 1:
    y = below(self, 2) ? INTS(-1, -2) : INTS(below(self, s.rank));
    y = NODE(PICK((const char *[]){"ReduceMean", "ReduceMax", "ReduceSum"}), x, y);
    return with(y, "keepdims", below(self, 2));
  case 2:
    return NODE(below(self, 2) ? "GlobalAveragePool" : "GlobalMaxPool", x);
  case 3:
    y = weights(self, OM_SHAPE(s.dims[1]));
    return NODE("BatchNormalization", x, y, y, y, NODE("Exp", y));
  case 4:
    y = weights(self, OM_SHAPE(some_length(self), s.dims[1]));
    return with(NODE("Gemm", x, y, weights(self, OM_SHAPE(1))), "transB", 1);
  default:
    for (int i = s.rank - 2; i < s.rank; i++)
      s.dims[i] = below(self, 2) ? 2 * s.dims[i] : some_length(self);
    y = NODE("Resize", x, NULL, NULL, ints(self, s.dims, s.rank));
    om_node_set_string(y->producer, "mode", below(self, 2) ? "linear" : "nearest");
    om_node_set_string(y->producer, "coordinate_transformation_mode",
                       PICK((const char *[]){"half_pixel", "asymmetric", "align_corners"}));
    return y;
  }
}

/* Returns: (transfer full) (nullable): the network so far, with @last as a further output. */
static OmGraph *specialise(Grower *self, OmValue *last)
{
  om_graph_add_output(self->graph, last);
  OmGraph *graph = om_graph_specialise(self->graph, &self->values[0]->shape, NULL);
  g_ptr_array_remove_index(self->graph->outputs, self->graph->outputs->len - 1);
  return graph;
}

static gboolean try_growing(Grower *self)
{
  OmValue *x = below(self, 4) ? self->values[self->n_values - 1] : earlier(self);
  OmValue *y = PICK((OmValue *(*[])(Grower *, OmValue *)){grow_window, grow_elementwise, grow_rearrangement,
                                                          grow_selection, grow_mixture})(self, x);
  g_autoptr(OmGraph) graph = y ? specialise(self, y) : NULL;
  if (!graph || !fuzz_is_small(graph))
    return FALSE;
  y->shape = ((OmValue *)graph->outputs->pdata[graph->outputs->len - 1])->shape;
  if (y->shape.rank < 0)
    return FALSE;
  self->values[self->n_values++] = y;
  if (below(self, 8) == 7)
    om_graph_add_output(self->graph, y);
  return TRUE;
}

static void grow(Grower *self)
{
  const guint n_nodes = self->graph->nodes->len;
  if (!try_growing(self))
    g_ptr_array_set_size(self->graph->nodes, (int)n_nodes);
}

FuzzNetwork fuzz_grow(GBytes *choices, gboolean picture)
{
  Grower *self = &(Grower){g_bytes_get_data(choices, NULL), g_bytes_get_size(choices), om_graph_new("grown")};
  OmShape shape;
  if (picture) {
    shape = (OmShape){4, {1, 3, 8 + below(self, 40), 0}};
    shape.dims[3] = 4 + below(self, 16);
  } else {
    shape = (OmShape){PICK((int[]){4, 4, 4, 4, 3, 2, 5}), {0}};
    shape.dims[0] = 1 + (below(self, 4) == 3);
    shape.dims[1] = some_length(self);
    for (int i = 2; i < shape.rank; i++)
      shape.dims[i] = 1 + below(self, shape.rank == 5 ? 4 : 12);
  }
  self->values[self->n_values++] = om_graph_add_input(self->graph, "x", OM_TYPE_FLOAT32, &shape);
  for (int step = 0; step < FUZZ_MAX_STEPS && self->left; step++)
    grow(self);

  om_graph_add_output(self->graph, self->values[self->n_values - 1]);
  const guint n_outputs = self->graph->outputs->len;
  FuzzNetwork network = {shape, self->graph, om_graph_specialise(self->graph, &shape, NULL)};
  for (guint i = 1; i < self->n_values; i++)
    om_graph_add_output(self->graph, self->values[i]);
  network.every_step = specialise(self, self->values[0]);
  g_ptr_array_set_size(self->graph->outputs, (int)n_outputs);
  return network;
}

void fuzz_network_clear(FuzzNetwork *network)
{
  om_graph_unref(network->graph);
  om_graph_unref(network->specialised);
  om_graph_unref(network->every_step);
}
