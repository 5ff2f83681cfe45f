#include "graph/graph.h"

#include "base/tensor.h"

static void value_free(gpointer data)
{
  OmValue *value = data;
  g_free(value->name);
  om_tensor_unref(value->constant);
  g_free(value);
}

static void node_free(gpointer data)
{
  OmNode *node = data;
  g_free(node->name);
  g_free(node->inputs);
  g_free(node->outputs);
  g_ptr_array_unref(node->attributes);
  g_free(node);
}

OmGraph *om_graph_new(const char *name)
{
  OmGraph *graph = g_atomic_rc_box_new(OmGraph);
  *graph = (OmGraph){
      .name = g_strdup(name ? name : "graph"),
      .values = g_ptr_array_new_with_free_func(value_free),
      .nodes = g_ptr_array_new_with_free_func(node_free),
      .inputs = g_ptr_array_new(),
      .outputs = g_ptr_array_new(),
      .metadata = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
  };
  return graph;
}

OmGraph *om_graph_ref(OmGraph *graph)
{
  return g_atomic_rc_box_acquire(graph);
}

static void graph_clear(gpointer data)
{
  OmGraph *graph = data;
  g_free(graph->name);
  g_ptr_array_unref(graph->nodes);
  g_ptr_array_unref(graph->values);
  g_ptr_array_unref(graph->inputs);
  g_ptr_array_unref(graph->outputs);
  g_hash_table_unref(graph->metadata);
}

void om_graph_unref(OmGraph *graph)
{
  g_atomic_rc_box_release_full(graph, graph_clear);
}

static OmValue *value_new(OmGraph *graph, const char *name)
{
  OmValue *value = g_new(OmValue, 1);
  *value = (OmValue){
      .name = name ? g_utf8_make_valid(name, -1) : g_strdup_printf("value_%u", graph->values->len),
      .graph = graph,
      .index = graph->values->len,
      .shape.rank = OM_UNKNOWN,
  };
  g_ptr_array_add(graph->values, value);
  return value;
}

void om_value_rename(OmValue *value, const char *name)
{
  g_free(value->name);
  value->name = g_utf8_make_valid(name, -1);
}

void om_value_declare(OmValue *value, OmType type, const OmShape *shape)
{
  value->type = type;
  value->shape = *shape;
}

OmValue *om_graph_add_input(OmGraph *graph, const char *name, OmType type, const OmShape *shape)
{
  OmValue *value = value_new(graph, name);
  om_value_declare(value, type, shape);
  g_ptr_array_add(graph->inputs, value);
  return value;
}

OmValue *om_graph_add_constant(OmGraph *graph, const char *name, OmTensor *tensor)
{
  OmValue *value = value_new(graph, name);
  om_value_declare(value, tensor->type, &tensor->shape);
  value->constant = om_tensor_ref(tensor);
  return value;
}

OmNode *om_graph_add_node(OmGraph *graph, const char *name, const char *op, OmValue *const *inputs,
                          guint n_inputs)
{
  OmNode *node = g_new(OmNode, 1);
  *node = (OmNode){
      .name = name ? g_utf8_make_valid(name, -1) : g_strdup_printf("%s_%u", op, graph->nodes->len),
      .op = g_intern_string(op),
      .graph = graph,
      .n_inputs = n_inputs,
      .inputs = g_memdup2(inputs, n_inputs * sizeof *inputs),
      .attributes = g_ptr_array_new_with_free_func((GDestroyNotify)om_attribute_free),
  };
  g_ptr_array_add(graph->nodes, node);
  return node;
}

OmValue *om_node_add_output(OmNode *node, const char *name)
{
  OmValue *value = value_new(node->graph, name);
  value->producer = node;
  node->outputs = g_renew(OmValue *, node->outputs, node->n_outputs + 1);
  node->outputs[node->n_outputs++] = value;
  return value;
}

void om_graph_add_output(OmGraph *graph, OmValue *value)
{
  g_ptr_array_add(graph->outputs, value);
}

void om_graph_set_metadata(OmGraph *graph, const char *key, const char *value)
{
  g_hash_table_insert(graph->metadata, g_utf8_make_valid(key, -1), g_utf8_make_valid(value, -1));
}

static void describe_values(OmTensorInfo *infos, const GPtrArray *values)
{
  for (guint i = 0; i < values->len; i++) {
    const OmValue *value = values->pdata[i];
    size_t size = 0;
    om_tensor_measure(value->type, &value->shape, &size, NULL);
    infos[i] = (OmTensorInfo){g_strdup(value->name), value->type, "ND", value->shape, (int64_t)size};
  }
}

OmModelInfo *om_graph_describe(const OmGraph *graph)
{
  OmModelInfo *info = om_model_info_new(graph->inputs->len, graph->outputs->len);
  describe_values(info->inputs, graph->inputs);
  describe_values(info->outputs, graph->outputs);
  GHashTableIter iter;
  gpointer key, value;
  g_hash_table_iter_init(&iter, graph->metadata);
  while (g_hash_table_iter_next(&iter, &key, &value))
    g_hash_table_insert(info->metadata, g_strdup(key), g_strdup(value));
  return info;
}
