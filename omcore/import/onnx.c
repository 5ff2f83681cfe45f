/* From the messages of an ONNX file to a graph: names become values, and functions are written out. */
#include "import/onnx.h"

#include "import/onnx-file.h"
#include "import/onnx-upgrade.h"

#include <inttypes.h>
#include <string.h>

typedef Om__Onnx__Attribute Attribute;
typedef Om__Onnx__Function Function;
typedef Om__Onnx__Graph Graph;
typedef Om__Onnx__Node Node;

enum { KIND_FLOAT = 1, KIND_INT, KIND_STRING, KIND_TENSOR, KIND_GRAPH, KIND_FLOATS, KIND_INTS, KIND_STRINGS };

typedef struct {
  OmOnnxFile *file;
  GHashTable *functions; /* "domain.name:overload" to Function */
  int depth;
  size_t nodes, inlined_bytes; /* so far */
  GError **error;
} Import;

/* A graph, or the body of a function that is being written out in one. */
typedef struct Scope {
  OmGraph *graph;
  GHashTable *values; /* name to OmValue, or to NULL for an input of a function that the caller left out */
  const struct Scope *outer;
  int64_t opset;
  const OmNode *caller; /* (nullable) with the function's defaults among its attributes */
} Scope;

static OmGraph *import_graph(Import *self, const Graph *message, const Scope *outer);
static gboolean import_node(Import *self, Scope *scope, const Node *message);

/* Functions can multiply what a small file holds, so the limits count what is made and not what is stored. */
static gboolean spend(Import *self, size_t nodes, size_t inlined_bytes)
{
  self->nodes += nodes;
  self->inlined_bytes += inlined_bytes;
  if (self->depth > OM_ONNX_MAX_NESTING)
    return om_fail(self->error, OM_ERROR_LIMIT, "subgraphs and functions nest past the limit of %d",
                   OM_ONNX_MAX_NESTING);
  if (self->inlined_bytes > g_bytes_get_size(self->file->bytes) + OM_ONNX_MAX_INLINED_BYTES)
    return om_fail(self->error, OM_ERROR_LIMIT,
                   "the model's functions, written out, are past the limit of %d MiB",
                   OM_ONNX_MAX_INLINED_BYTES >> 20);
  if (self->nodes > OM_ONNX_MAX_NODES)
    return om_fail(self->error, OM_ERROR_LIMIT, "the model is past the limit of %d nodes", OM_ONNX_MAX_NODES);
  return TRUE;
}

static gboolean is_default_domain(const char *domain)
{
  return !domain || !*domain || g_str_equal(domain, "ai.onnx");
}

static int64_t find_opset(Om__Onnx__Opset *const *opsets, size_t count, int64_t otherwise)
{
  for (size_t i = 0; i < count; i++)
    if (is_default_domain(opsets[i]->domain))
      return opsets[i]->version;
  return otherwise;
}

static gboolean find_value(Import *self, const Scope *scope, const char *name, OmValue **value)
{
  *value = NULL;
  for (; *name && scope; scope = scope->outer)
    if (g_hash_table_lookup_extended(scope->values, name, NULL, (gpointer *)value))
      return TRUE;
  return !*name || om_fail(self->error, OM_ERROR_INVALID, "\"%s\" is used before anything computes it", name);
}

static void define(Scope *scope, const char *name, OmValue *value)
{
  g_hash_table_insert(scope->values, (char *)om_onnx_text(name), value);
}

/* The oldest files do not say. */
static int kind_of(const Attribute *a)
{
  return a->kind        ? a->kind
         : a->has_f     ? KIND_FLOAT
         : a->has_i     ? KIND_INT
         : a->s         ? KIND_STRING
         : a->tensor    ? KIND_TENSOR
         : a->graph     ? KIND_GRAPH
         : a->n_floats  ? KIND_FLOATS
         : a->n_strings ? KIND_STRINGS
                        : KIND_INTS;
}

static size_t weight_of(const OmAttribute *attribute)
{
  size_t weight =
      attribute->kind == OM_ATTRIBUTE_TENSOR ? om_tensor_size(attribute->tensor) : attribute->count;
  if (attribute->kind == OM_ATTRIBUTE_STRING || attribute->kind == OM_ATTRIBUTE_STRINGS)
    for (size_t i = 0; i < attribute->count; i++)
      weight += strlen(attribute->strings[i]);
  return weight;
}

/* Leaves out kinds that no operator here has, and references to attributes that the caller does not give. */
static gboolean import_attribute(Import *self, const Scope *scope, OmNode *node, const Attribute *message)
{
  OmAttribute attribute = {.count = 1};
  g_autoptr(OmTensor) tensor = NULL;
  g_autoptr(OmGraph) graph = NULL;
  const char *text = om_onnx_text(message->s);
  int kind = kind_of(message);
  if (message->reference && *message->reference) {
    const OmAttribute *given = scope->caller ? om_node_attribute(scope->caller, message->reference) : NULL;
    if (!given || given->kind == OM_ATTRIBUTE_GRAPH)
      return TRUE;
    if (!spend(self, 0, weight_of(given)))
      return FALSE;
    attribute = *given;
  } else if (kind == KIND_FLOAT) {
    attribute = (OmAttribute){NULL, OM_ATTRIBUTE_FLOAT, 1, .floats = (float *)&message->f};
  } else if (kind == KIND_INT) {
    attribute = (OmAttribute){NULL, OM_ATTRIBUTE_INT, 1, .ints = (int64_t *)&message->i};
  } else if (kind == KIND_STRING) {
    attribute = (OmAttribute){NULL, OM_ATTRIBUTE_STRING, 1, .strings = (char **)&text};
  } else if (kind == KIND_FLOATS) {
    attribute = (OmAttribute){NULL, OM_ATTRIBUTE_FLOATS, message->n_floats, .floats = message->floats};
  } else if (kind == KIND_INTS) {
    attribute = (OmAttribute){NULL, OM_ATTRIBUTE_INTS, message->n_ints, .ints = message->ints};
  } else if (kind == KIND_STRINGS) {
    attribute = (OmAttribute){NULL, OM_ATTRIBUTE_STRINGS, message->n_strings, .strings = message->strings};
  } else if (kind == KIND_TENSOR && message->tensor) {
    if (!(tensor = om_onnx_file_read_tensor(self->file, message->tensor, self->error)))
      return FALSE;
    attribute = (OmAttribute){NULL, OM_ATTRIBUTE_TENSOR, 1, .tensor = tensor};
  } else if (kind == KIND_GRAPH && message->graph) {
    if (!(graph = import_graph(self, message->graph, scope)))
      return FALSE;
    attribute = (OmAttribute){NULL, OM_ATTRIBUTE_GRAPH, 1, .graph = graph};
  } else {
    return TRUE;
  }
  attribute.name = (char *)om_onnx_text(message->name);
  if (node->attributes->len >= OM_ONNX_MAX_ATTRIBUTES)
    return om_fail(self->error, OM_ERROR_LIMIT, "node \"%s\" is past the limit of %d attributes", node->name,
                   OM_ONNX_MAX_ATTRIBUTES);
  om_node_copy_attribute(node, &attribute);
  return TRUE;
}

static gboolean import_nodes(Import *self, Scope *scope, Node *const *nodes, size_t count)
{
  self->depth++;
  gboolean ok = spend(self, count, 0);
  if (ok && (scope->opset < 1 || scope->opset > OM_ONNX_NEWEST_OPSET))
    ok = om_fail(self->error, OM_ERROR_UNSUPPORTED,
                 "opset %" PRId64 " is not supported: export the model at an opset from 7 to %d",
                 scope->opset, OM_ONNX_NEWEST_OPSET);
  for (size_t i = 0; ok && i < count; i++)
    ok = import_node(self, scope, nodes[i]);
  self->depth--;
  return ok;
}

static gboolean inline_function(Import *self, const Scope *scope, const Function *function, OmNode *caller,
                                OmValue **outputs)
{
  g_autoptr(GHashTable) values = g_hash_table_new(g_str_hash, g_str_equal);
  Scope body = {scope->graph, values, NULL, find_opset(function->opsets, function->n_opsets, scope->opset),
                caller};
  if (!spend(self, 0, protobuf_c_message_get_packed_size(&function->base)))
    return FALSE;
  for (size_t i = 0; i < function->n_inputs; i++)
    define(&body, function->inputs[i], om_node_input(caller, i));
  for (size_t i = 0; i < function->n_defaults; i++)
    if (!om_node_attribute(caller, om_onnx_text(function->defaults[i]->name)) &&
        !import_attribute(self, scope, caller, function->defaults[i]))
      return FALSE;
  if (!import_nodes(self, &body, function->nodes, function->n_nodes))
    return FALSE;
  for (guint i = 0; i < caller->n_outputs; i++)
    if (!find_value(self, &body, i < function->n_outputs ? function->outputs[i] : "", &outputs[i]))
      return FALSE;
  return TRUE;
}

/* The node as the file has it, in @holder. */
static OmNode *read_node(Import *self, const Scope *scope, OmGraph *holder, const Node *message)
{
  /* Empty names at the end stand for nothing. */
  size_t n_inputs = message->n_inputs, n_outputs = message->n_outputs;
  while (n_inputs && !*message->inputs[n_inputs - 1])
    n_inputs--;
  while (n_outputs && !*message->outputs[n_outputs - 1])
    n_outputs--;
  g_autofree char *op = is_default_domain(message->domain)
                            ? g_strdup(om_onnx_text(message->op))
                            : g_strconcat(message->domain, ".", message->op, NULL);
  const char *name =
      *om_onnx_text(message->name) || !n_outputs ? om_onnx_text(message->name) : message->outputs[0];

  if (n_inputs > OM_ONNX_MAX_NODES) {
    om_fail(self->error, OM_ERROR_LIMIT, "node \"%s\" is past the limit of %d inputs", name,
            OM_ONNX_MAX_NODES);
    return NULL;
  }
  g_autofree OmValue **inputs = g_new(OmValue *, n_inputs);
  for (size_t i = 0; i < n_inputs; i++)
    if (!find_value(self, scope, message->inputs[i], &inputs[i]))
      return NULL;

  if (!spend(self, MAX(n_outputs, 1) - 1, 0))
    return NULL;
  OmNode *node = om_graph_add_node(holder, name, op, inputs, (guint)n_inputs);
  for (size_t i = 0; i < n_outputs; i++)
    om_node_add_output(node, message->outputs[i]);
  for (size_t i = 0; i < message->n_attributes; i++)
    if (!import_attribute(self, scope, node, message->attributes[i]))
      return NULL;
  return node;
}

/* The nodes that stand in for an older or a contributed operator count too. */
static gboolean upgrade_node(Import *self, const Scope *scope, OmNode *node, OmValue **outputs)
{
  guint expected = scope->graph->nodes->len + 1;
  return om_onnx_upgrade(scope->graph, node, scope->opset, outputs, self->error) &&
         spend(self, MAX(scope->graph->nodes->len, expected) - expected, 0);
}

static char *function_key(const char *domain, const char *name, const char *overload)
{
  return g_strdup_printf("%s.%s:%s", om_onnx_text(domain), om_onnx_text(name), om_onnx_text(overload));
}

static gboolean import_node(Import *self, Scope *scope, const Node *message)
{
  g_autoptr(OmGraph) holder = om_graph_new(NULL);
  OmNode *node = read_node(self, scope, holder, message);
  if (!node)
    return FALSE;
  g_autofree char *key = function_key(message->domain, message->op, message->overload);
  const Function *function = g_hash_table_lookup(self->functions, key);
  g_autofree OmValue **outputs = g_new0(OmValue *, node->n_outputs);
  if (function ? !inline_function(self, scope, function, node, outputs)
               : !upgrade_node(self, scope, node, outputs))
    return FALSE;
  for (guint i = 0; i < node->n_outputs; i++)
    define(scope, message->outputs[i], outputs[i]);
  return TRUE;
}

/* Sequences, maps and optionals come out with no type. */
static gboolean read_declared(const Om__Onnx__ValueInfo *message, OmType *type, OmShape *shape,
                              GError **error)
{
  const Om__Onnx__TensorType *tensor = message->type ? message->type->tensor : NULL;
  *type = tensor && tensor->type > 0 && tensor->type <= OM_TYPE_BFLOAT16 ? (OmType)tensor->type
                                                                         : OM_TYPE_UNDEFINED;
  *shape = (OmShape){OM_UNKNOWN};
  if (!tensor || !tensor->shape)
    return TRUE;
  if (tensor->shape->n_dims > OM_MAX_RANK)
    return om_fail(error, OM_ERROR_LIMIT, "\"%s\" is past the limit of %d dimensions",
                   om_onnx_text(message->name), OM_MAX_RANK);
  shape->rank = (int)tensor->shape->n_dims;
  for (int i = 0; i < shape->rank; i++)
    shape->dims[i] =
        tensor->shape->dims[i]->has_length ? MAX(tensor->shape->dims[i]->length, OM_UNKNOWN) : OM_UNKNOWN;
  return TRUE;
}

/* Inputs that have an initializer are weights. */
static gboolean import_inputs(Scope *scope, const Graph *message, GError **error)
{
  for (size_t i = 0; i < message->n_inputs; i++) {
    const char *name = om_onnx_text(message->inputs[i]->name);
    OmType type;
    OmShape shape;
    if (g_hash_table_contains(scope->values, name))
      continue;
    if (!read_declared(message->inputs[i], &type, &shape, error))
      return FALSE;
    define(scope, name, om_graph_add_input(scope->graph, name, type, &shape));
  }
  return TRUE;
}

/* Each output is a node's result of its own, so that it can carry the name and type that the file gives it.
 */
static gboolean import_outputs(Import *self, Scope *scope, const Graph *message)
{
  for (size_t i = 0; i < message->n_outputs; i++) {
    const char *name = om_onnx_text(message->outputs[i]->name);
    OmValue *value;
    if (!find_value(self, scope, name, &value))
      return FALSE;
    if (!value)
      return om_fail(self->error, OM_ERROR_INVALID, "nothing computes the output \"%s\"", name);
    if (!value->producer || value->graph != scope->graph || !g_str_equal(value->name, name))
      value = om_node_add_output(om_graph_add_node(scope->graph, name, "Identity", &value, 1), name);
    if (!read_declared(message->outputs[i], &value->type, &value->shape, self->error))
      return FALSE;
    om_graph_add_output(scope->graph, value);
  }
  return TRUE;
}

static OmGraph *import_graph(Import *self, const Graph *message, const Scope *outer)
{
  const Om__Onnx__Model *model = self->file->model;
  g_autoptr(OmGraph) graph = om_graph_new(message->name);
  g_autoptr(GHashTable) values = g_hash_table_new(g_str_hash, g_str_equal);
  Scope scope = {graph, values, outer, outer ? outer->opset : find_opset(model->opsets, model->n_opsets, 1),
                 outer ? outer->caller : NULL};
  if (!spend(self, 1 + message->n_inputs + message->n_outputs + message->n_initializers, 0))
    return NULL;
  if (message->n_sparse_initializers) {
    om_fail(self->error, OM_ERROR_UNSUPPORTED,
            "sparse weights are not supported: export them as dense tensors");
    return NULL;
  }
  for (size_t i = 0; i < message->n_initializers; i++) {
    const char *name = om_onnx_text(message->initializers[i]->name);
    g_autoptr(OmTensor) tensor = om_onnx_file_read_tensor(self->file, message->initializers[i], self->error);
    if (!tensor)
      return NULL;
    define(&scope, name, om_graph_add_constant(graph, name, tensor));
  }
  gboolean ok = import_inputs(&scope, message, self->error) &&
                import_nodes(self, &scope, message->nodes, message->n_nodes) &&
                import_outputs(self, &scope, message);
  return ok ? g_steal_pointer(&graph) : NULL;
}

static void import_metadata(OmGraph *graph, const Om__Onnx__Model *model)
{
  for (size_t i = 0; i < model->n_metadata; i++)
    om_graph_set_metadata(graph, om_onnx_text(model->metadata[i]->key),
                          om_onnx_text(model->metadata[i]->value));
}

OmGraph *om_onnx_import(GBytes *bytes, const char *path, GError **error)
{
  g_autoptr(OmOnnxFile) file = om_onnx_file_new(bytes, path, error);
  if (!file)
    return NULL;
  g_autoptr(GHashTable) functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  for (size_t i = 0; i < file->model->n_functions; i++) {
    Function *function = file->model->functions[i];
    g_hash_table_insert(functions, function_key(function->domain, function->name, function->overload),
                        function);
  }
  OmGraph *graph = import_graph(&(Import){file, functions, .error = error}, file->model->graph, NULL);
  if (graph)
    import_metadata(graph, file->model);
  return graph;
}

OmModelInfo *om_onnx_describe(GBytes *bytes, gboolean mapped, GError **error)
{
  g_autoptr(OmOnnxFile) file = om_onnx_file_new_outline(bytes, mapped, error);
  if (!file)
    return NULL;
  const Graph *message = file->model->graph;
  g_autoptr(OmGraph) graph = om_graph_new(NULL);
  g_autoptr(GHashTable) values = g_hash_table_new(g_str_hash, g_str_equal);
  Scope scope = {graph, values};
  for (size_t i = 0; i < message->n_initializers; i++)
    define(&scope, message->initializers[i]->name, NULL);
  if (!spend(&(Import){file, .error = error}, message->n_inputs + message->n_outputs, 0) ||
      !import_inputs(&scope, message, error))
    return NULL;
  OmNode *node = om_graph_add_node(graph, NULL, "Identity", NULL, 0);
  for (size_t i = 0; i < message->n_outputs; i++) {
    OmValue *value = om_node_add_output(node, om_onnx_text(message->outputs[i]->name));
    if (!read_declared(message->outputs[i], &value->type, &value->shape, error))
      return NULL;
    om_graph_add_output(graph, value);
  }
  import_metadata(graph, file->model);
  return om_graph_describe(graph);
}
