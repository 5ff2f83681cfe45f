#include "import/portable.h"

#include "format/aipp.h"
#include "import/aipp.h"

#include <string.h>

enum { MAX_OPERATORS = 1 << 20, MAX_EXPANSION = 256 << 20 };
/* Roughly the memory that each takes, where that is far more than the bytes that ask for it. */
enum { ATTRIBUTE_COST = 128, SUBGRAPH_COST = 1024, AIPP_COST = 16 << 10 };
/* The container adds a few attributes to a node, and a gear and its rows two levels to the subgraphs. */
enum { MAX_ATTRIBUTES = OM_MAX_NODE_ATTRIBUTES + 16, MAX_NESTING = OM_MAX_SUBGRAPH_DEPTH + 2 };

typedef struct {
  const OmFile *file;
  OmPortablePart part;
  GHashTable *tensors; /* by the address of their bytes, so that copies of the network share them */
  /* Subgraphs may be used many times and constants may overlap, so a small file could ask for any amount. */
  guint n_operators;
  int64_t bytes_left;
  int depth;
} Importer;

/* One use of one stored graph. */
typedef struct {
  Importer *importer;
  OmGraph *graph;
  guint model;
  OmValue *const *arguments; /* the inputs of the operator that holds the graph */
  guint n_arguments;
  gboolean inlined;    /* its Data operators are those arguments, not inputs of @graph */
  GHashTable *outputs; /* operator's name to a GPtrArray of OmValue */
  GPtrArray *results;
} Scope;

static gboolean import_graph(Scope *scope, const Om__GraphDef *def, GError **error);

static gboolean refuse(const Om__OpDef *op, const char *fault, GError **error)
{
  return om_fail(error, OM_ERROR_INVALID, "operator %s %s, so the file is damaged; convert the model again",
                 op->name, fault);
}

static gboolean spend(Importer *importer, size_t bytes, GError **error)
{
  importer->bytes_left -= (int64_t)bytes;
  return importer->bytes_left >= 0 ||
         om_fail(error, OM_ERROR_LIMIT, "the graph expands to more than its file's size plus %d MiB",
                 MAX_EXPANSION >> 20);
}

/* Returns: (transfer full) (nullable). @bytes: (transfer full) (nullable) */
static OmTensor *make_tensor(Importer *importer, const Om__TensorDesc *desc, GBytes *bytes, GError **error)
{
  G_GNUC_UNUSED g_autoptr(GBytes) owned = bytes;
  OmShape shape;
  if (!bytes || !om_desc_shape(desc, &shape, error))
    return NULL;
  gsize size;
  const void *data = g_bytes_get_data(bytes, &size);
  OmTensor *tensor = g_hash_table_lookup(importer->tensors, data);
  if (tensor && tensor->type == om_desc_type(desc) && om_shape_equal(&tensor->shape, &shape))
    return om_tensor_ref(tensor);
  if (!spend(importer, size, error) ||
      !(tensor = om_tensor_new_copy(om_desc_type(desc), &shape, data, size, error)))
    return NULL;
  g_hash_table_insert(importer->tensors, (gpointer)data, om_tensor_ref(tensor));
  return tensor;
}

static void import_list(OmNode *node, const char *name, const Om__ListValue *list)
{
  if (list->kind == OM__LIST_VALUE__KIND__FLOAT) {
    om_node_set_floats(node, name, list->f, list->n_f);
  } else if (list->kind == OM__LIST_VALUE__KIND__STRING) {
    g_autofree const char **texts = g_new(const char *, list->n_s);
    for (size_t i = 0; i < list->n_s; i++)
      texts[i] = om_bytes_text(list->s[i]);
    om_node_set_strings(node, name, texts, list->n_s);
  } else {
    om_node_set_ints(node, name, list->i, list->n_i);
  }
}

static gboolean import_attribute(Scope *scope, OmNode *node, const Om__OpDef *op, const Om__Attr *attr,
                                 GError **error)
{
  const char *name = om_bytes_text(attr->key);
  const Om__AttrDef *value = attr->value;
  if (om_is_container_attribute(name))
    return TRUE;
  const Om__ListValue *list = om_attr_get_list(value);
  size_t list_size = list ? list->n_i * sizeof(int64_t) + list->n_s * ATTRIBUTE_COST : 0;
  if (!spend(scope->importer, ATTRIBUTE_COST + list_size, error))
    return FALSE;
  const Om__TensorDef *stored = om_attr_get_tensor(value);
  if (stored && stored->desc) {
    GBytes *bytes = om_file_read_tensor(scope->importer->file, scope->model, stored, error);
    g_autoptr(OmTensor) tensor = make_tensor(scope->importer, stored->desc, bytes, error);
    if (tensor)
      om_node_set_tensor(node, name, tensor);
    return tensor != NULL;
  }
  switch (value ? value->value_case : OM__ATTR_DEF__VALUE__NOT_SET) {
  case OM__ATTR_DEF__VALUE_I:
    om_node_set_int(node, name, value->i);
    break;
  case OM__ATTR_DEF__VALUE_F:
    om_node_set_float(node, name, value->f);
    break;
  case OM__ATTR_DEF__VALUE_S:
    om_node_set_string(node, name, om_bytes_text(value->s));
    break;
  case OM__ATTR_DEF__VALUE_LIST:
    import_list(node, name, list);
    break;
  default:
    return refuse(op, "has an attribute of an unknown kind", error);
  }
  return TRUE;
}

/* Imports the stored graph @name into @graph, and appends what it returns to @results. */
static gboolean enter(const Scope *outer, Scope inner, const Om__OpDef *op, const char *name, GError **error)
{
  Importer *importer = inner.importer = outer->importer;
  inner.model = outer->model;
  const Om__GraphDef *def = om_file_find_graph(importer->file, name, &inner.model);
  if (!def)
    return refuse(op, "names a subgraph that is missing", error);
  if (importer->depth == MAX_NESTING)
    return om_fail(error, OM_ERROR_LIMIT, "subgraphs are nested past the limit of %d levels",
                   OM_MAX_SUBGRAPH_DEPTH);
  importer->depth++;
  gboolean done = import_graph(&inner, def, error);
  importer->depth--;
  return done;
}

static gboolean import_subgraphs(Scope *scope, OmNode *node, const Om__OpDef *op, const GPtrArray *inputs,
                                 GError **error)
{
  size_t n_roles;
  const ProtobufCBinaryData *roles = om_attr_get_strings(OM_ATTR(op, OM_SUBGRAPH_ROLES), &n_roles);
  if (n_roles != op->n_subgraph_name || n_roles > MAX_ATTRIBUTES)
    return refuse(op, "has subgraphs without a role", error);
  if (!spend(scope->importer, n_roles * SUBGRAPH_COST, error))
    return FALSE;
  for (size_t i = 0; i < n_roles; i++) {
    g_autoptr(OmGraph) graph = om_graph_new(op->subgraph_name[i]);
    Scope inner = {.graph = graph,
                   .arguments = (OmValue **)inputs->pdata,
                   .n_arguments = inputs->len,
                   .results = graph->outputs};
    if (!enter(scope, inner, op, op->subgraph_name[i], error))
      return FALSE;
    om_node_set_graph(node, om_bytes_text(roles[i]), graph);
  }
  return TRUE;
}

static gboolean declare(OmValue *value, const Om__TensorDesc *desc, GError **error)
{
  value->type = om_desc_type(desc);
  return om_desc_shape(desc, &value->shape, error);
}

static gboolean import_node(Scope *scope, const Om__OpDef *op, const GPtrArray *inputs, GPtrArray *outputs,
                            GError **error)
{
  guint64 n_own = om_attr_get_int(OM_ATTR(op, OM_OWN_INPUTS), inputs->len);
  if (n_own > inputs->len)
    return refuse(op, "has too few inputs", error);
  if (op->n_attr > MAX_ATTRIBUTES)
    return om_fail(error, OM_ERROR_LIMIT, "node %s is past the limit of %d attributes", op->name,
                   OM_MAX_NODE_ATTRIBUTES);
  if (!spend(scope->importer, op->n_output_desc * sizeof(OmValue), error))
    return FALSE;
  OmNode *node = om_graph_add_node(scope->graph, op->name, op->type, (OmValue **)inputs->pdata, n_own);
  for (size_t i = 0; i < op->n_attr; i++)
    if (!import_attribute(scope, node, op, op->attr[i], error))
      return FALSE;
  for (size_t i = 0; i < op->n_output_desc; i++) {
    g_ptr_array_add(outputs, om_node_add_output(node, op->output_desc[i]->name));
    if (!declare(outputs->pdata[i], op->output_desc[i], error))
      return FALSE;
  }
  return import_subgraphs(scope, node, op, inputs, error);
}

static OmValue *import_constant(Scope *scope, const Om__OpDef *op, GError **error)
{
  const Om__TensorDesc *desc = NULL;
  GBytes *bytes = om_file_read_constant(scope->importer->file, scope->model, op, &desc, error);
  g_autoptr(OmTensor) tensor = make_tensor(scope->importer, desc, bytes, error);
  return tensor ? om_graph_add_constant(scope->graph, op->name, tensor) : NULL;
}

static OmValue *import_data(Scope *scope, const Om__OpDef *op, GError **error)
{
  if (scope->inlined || OM_ATTR(op, OM_CAPTURED)) {
    guint64 port = om_attr_get_int(OM_ATTR(op, "_parent_node_index") ?: OM_ATTR(op, "index"), -1);
    if (port < scope->n_arguments && scope->arguments[port])
      return scope->arguments[port];
  } else if (op->n_output_desc) {
    OmValue *input =
        om_graph_add_input(scope->graph, op->output_desc[0]->name, OM_TYPE_UNDEFINED, &(OmShape){0});
    return declare(input, op->output_desc[0], error) ? input : NULL;
  }
  refuse(op, "stands for an input that is missing", error);
  return NULL;
}

static OmValue *import_aipp(Scope *scope, const Om__OpDef *op, const GPtrArray *inputs, GError **error)
{
  const OmModelInfo *info = scope->importer->file->info;
  const Om__NamedAttrs *attrs = om_attr_get_named(OM_ATTR(op, "aipp"));
  guint64 index = attrs ? om_attr_get_int(OM_ATTR(attrs, "related_input_rank"), -1) : -1;
  OmValue *pixels = inputs->len ? inputs->pdata[0] : NULL;
  if (index >= info->n_inputs || !info->inputs[index].aipp || !pixels || pixels->graph != scope->graph ||
      pixels->producer || pixels->constant || op->n_output_desc != 1) {
    refuse(op, "belongs to no input", error);
    return NULL;
  }
  const Om__TensorDesc *result = op->output_desc[0];
  if (scope->importer->part == OM_PORTABLE_BEHIND_AIPP)
    return declare(pixels, result, error) ? pixels : NULL;
  if (!spend(scope->importer, AIPP_COST, error))
    return NULL;
  OmValue *planes =
      om_aipp_apply(scope->graph, pixels, info->inputs[index].aipp, om_desc_type(result), error);
  if (!planes || !g_str_equal(om_desc_format(result), "NHWC"))
    return planes;
  OmNode *transpose = om_graph_add_node(scope->graph, NULL, "Transpose", OM_VALUES(planes));
  om_node_set_ints(transpose, "perm", OM_INTS(0, 2, 3, 1));
  return om_node_add_output(transpose, NULL);
}

static gboolean find_inputs(const Scope *scope, const Om__OpDef *op, GPtrArray *inputs, GError **error)
{
  /* The second input of Aipp is its run-time settings, which are no part of the network. */
  size_t count = g_str_equal(op->type, "Aipp") ? MIN(op->n_input, 1) : op->n_input;
  for (size_t i = 0; i < count; i++) {
    int port;
    g_autofree char *producer = om_edge_parse(op->input[i], &port);
    const GPtrArray *outputs = producer ? g_hash_table_lookup(scope->outputs, producer) : NULL;
    if (producer ? !outputs || (guint)port >= outputs->len : g_str_equal(op->type, "NetOutput"))
      return refuse(op, "reads a value that nothing before it makes", error);
    g_ptr_array_add(inputs, producer ? outputs->pdata[port] : NULL);
  }
  return TRUE;
}

static gboolean import_op(Scope *scope, const Om__OpDef *op, GPtrArray *outputs, GError **error)
{
  if (g_str_equal(op->type, "AippData"))
    return TRUE;
  g_autoptr(GPtrArray) inputs = g_ptr_array_new();
  if (!om_op_is_input(op) && !find_inputs(scope, op, inputs, error))
    return FALSE;
  if (g_str_equal(op->type, "NetOutput")) {
    g_ptr_array_extend(scope->results, inputs, NULL, NULL);
    return TRUE;
  }
  if (g_str_equal(op->type, "PartitionedCall") && op->n_subgraph_name == 1) {
    Scope inner = {.graph = scope->graph,
                   .arguments = (OmValue **)inputs->pdata,
                   .n_arguments = inputs->len,
                   .inlined = TRUE,
                   .results = outputs};
    return enter(scope, inner, op, op->subgraph_name[0], error);
  }
  OmValue *value;
  if (om_op_is_input(op))
    value = import_data(scope, op, error);
  else if (om_op_is_constant(op) && !g_str_equal(op->type, "Constant"))
    value = import_constant(scope, op, error);
  else if (g_str_equal(op->type, "Aipp"))
    value = import_aipp(scope, op, inputs, error);
  else
    return import_node(scope, op, inputs, outputs, error);
  g_ptr_array_add(outputs, value);
  return value != NULL;
}

static gboolean import_graph(Scope *scope, const Om__GraphDef *def, GError **error)
{
  g_autoptr(GHashTable) outputs =
      g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
  scope->outputs = outputs;
  for (size_t i = 0; i < def->n_op; i++) {
    const Om__OpDef *op = def->op[i];
    if (++scope->importer->n_operators > MAX_OPERATORS)
      return om_fail(error, OM_ERROR_LIMIT, "the graph is past the limit of %d operators", MAX_OPERATORS);
    g_autoptr(GPtrArray) values = g_ptr_array_new();
    /* Whatever the operator holds is searched or copied at each use. */
    size_t cost = protobuf_c_message_get_packed_size(&op->base) + op->n_input * sizeof(OmValue *);
    if (!spend(scope->importer, cost, error) || !import_op(scope, op, values, error))
      return FALSE;
    g_hash_table_insert(outputs, op->name, g_steal_pointer(&values));
  }
  return TRUE;
}

/* Sets @gear to the values that fill the inputs' unknown dimensions. */
static const char *choose_gear(const OmFile *file, const OmShape *input_shapes, const int64_t **gear,
                               GError **error)
{
  static const int64_t one = 1;
  const char *single = om_attr_get_string(OM_ATTR(file->gear_case, OM_SINGLE_ROW_GRAPH), NULL);
  *gear = &one;
  if (single && input_shapes && file->info->gear_length == 1 && om_file_gear_takes(file, *gear, input_shapes))
    return single;
  guint index;
  if (!om_file_find_gear(file, input_shapes, &index, error))
    return NULL;
  *gear = file->info->gears + (size_t)index * file->info->gear_length;
  return file->gear_case->subgraph_name[index];
}

static gboolean import_main(Importer *importer, OmGraph *graph, const OmShape *input_shapes, GError **error)
{
  const OmFile *file = importer->file;
  const OmModelInfo *info = file->info;
  g_autofree OmShape *shapes = g_new(OmShape, info->n_inputs);
  for (guint i = 0; i < info->n_inputs; i++)
    shapes[i] = file->inputs[i].buffer_shape;
  const int64_t *gear = NULL;
  const char *branch = file->gear_case ? choose_gear(file, input_shapes, &gear, error) : NULL;
  if (file->gear_case && !branch)
    return FALSE;
  if (branch)
    om_gear_fill(info->gear_kind, gear, info->gear_length, shapes, info->n_inputs);

  /* The first input of the Case is the number of the gear. */
  g_autofree OmValue **ports = g_new0(OmValue *, info->n_inputs + 1);
  for (guint i = 0; i < info->n_inputs; i++)
    ports[i + 1] = om_graph_add_input(graph, info->inputs[i].name, info->inputs[i].type, &shapes[i]);
  Scope scope = {importer, graph, 0, ports + !branch, info->n_inputs + !!branch, TRUE, NULL, graph->outputs};
  return branch ? enter(&scope, scope, file->gear_case, branch, error)
                : import_graph(&scope, file->models[0]->graph[0], error);
}

/* An output that came out of an inlined graph has that graph's name for it. */
static void name_outputs(OmGraph *graph, const Om__OpDef *net_output)
{
  for (guint i = 0; i < graph->outputs->len; i++) {
    OmValue *output = graph->outputs->pdata[i];
    if (output->producer)
      om_value_rename(output, net_output->input_desc[i]->name);
  }
}

static void set_metadata(gpointer key, gpointer value, gpointer graph)
{
  om_graph_set_metadata(graph, key, value);
}

OmGraph *om_portable_import(const OmFile *file, const OmShape *input_shapes, OmPortablePart part,
                            GError **error)
{
  g_autoptr(GPtrArray) external = om_file_read_external(file, error);
  if (!external)
    return NULL;
  g_autoptr(GHashTable) tensors = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)om_tensor_unref);
  Importer importer = {file, part, tensors, .bytes_left = g_bytes_get_size(file->bytes) + MAX_EXPANSION};
  for (guint i = 0; i < external->len; i++)
    importer.bytes_left += (int64_t)g_bytes_get_size(external->pdata[i]);

  g_autoptr(OmGraph) graph = om_graph_new(file->summary.name);
  if (!import_main(&importer, graph, input_shapes, error))
    return NULL;
  if (graph->outputs->len != file->info->n_outputs) {
    refuse(file->output, "disagrees with the network on the number of outputs", error);
    return NULL;
  }
  name_outputs(graph, file->output);
  g_hash_table_foreach(file->info->metadata, set_metadata, graph);
  return g_steal_pointer(&graph);
}
