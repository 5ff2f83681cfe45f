#include "backend/cpu/ops/call.h"

#include "backend/cpu/ops/registry.h"

struct OmCall {
  OmKernelContext k;
  int64_t trips;
  OmWorkspace *own_workspace; /* (nullable) */
};

OmGraph *om_node_get_graph(const OmNode *node, const char *name)
{
  const OmAttribute *attribute = om_node_attribute(node, name);
  return attribute && attribute->kind == OM_ATTRIBUTE_GRAPH ? attribute->graph : NULL;
}

static void add_captures(GPtrArray *reads, GHashTable *seen, const OmGraph *graph, const GPtrArray *values)
{
  for (guint i = 0; i < values->len; i++) {
    OmValue *value = values->pdata[i];
    if (value && value->graph != graph && g_hash_table_add(seen, value))
      g_ptr_array_add(reads, value);
  }
}

GPtrArray *om_node_list_reads(const OmNode *node)
{
  GPtrArray *reads = g_ptr_array_sized_new(node->n_inputs);
  for (guint i = 0; i < node->n_inputs; i++)
    g_ptr_array_add(reads, node->inputs[i]);
  g_autoptr(GHashTable) seen = NULL;
  for (guint i = 0; i < node->attributes->len; i++) {
    const OmAttribute *attribute = node->attributes->pdata[i];
    if (attribute->kind != OM_ATTRIBUTE_GRAPH)
      continue;
    const OmGraph *graph = attribute->graph;
    seen = seen ? seen : g_hash_table_new(NULL, NULL);
    for (guint j = 0; j < graph->nodes->len; j++) {
      g_autoptr(GPtrArray) inner = om_node_list_reads(graph->nodes->pdata[j]);
      add_captures(reads, seen, graph, inner);
    }
    add_captures(reads, seen, graph, graph->outputs);
  }
  return reads;
}

OmCall *om_call_new(const OmNode *node, OmWorkspace *workspace)
{
  OmCall *call = g_new0(OmCall, 1);
  if (!workspace)
    workspace = call->own_workspace = om_workspace_new(0);
  call->k = (OmKernelContext){
      .kernel = om_kernel_find(node->op),
      .node = node,
      .outputs = g_new0(OmKernelOutput, node->n_outputs),
      .workspace = workspace,
      .trips = &call->trips,
  };
  for (guint i = 0; i < node->n_outputs; i++)
    call->k.outputs[i] = (OmKernelOutput){node->outputs[i]->type, {OM_UNKNOWN}};
  return call;
}

void om_call_share_trips(OmCall *call, int64_t *trips)
{
  call->k.trips = trips;
}

void om_call_free(OmCall *call)
{
  if (!call)
    return;
  for (guint i = 0; i < call->k.node->n_outputs; i++)
    om_tensor_pool_free(call->k.outputs[i].pool);
  for (size_t i = 0; i < G_N_ELEMENTS(call->k.subgraphs); i++)
    g_clear_pointer(&call->k.subgraphs[i], om_runner_free);
  g_clear_pointer(&call->own_workspace, om_workspace_free);
  g_free(call->k.outputs);
  g_free(call);
}

static gboolean report(OmKernelContext *k, GError **error)
{
  if (!k->error)
    return TRUE;
  g_propagate_prefixed_error(error, g_steal_pointer(&k->error), "node \"%s\" (%s): ", k->node->name,
                             k->node->op);
  return FALSE;
}

gboolean om_node_infer(OmNode *node, GError **error)
{
  g_autofree OmTensor *tensors = g_new(OmTensor, node->n_inputs);
  g_autofree const OmTensor **inputs = g_new0(const OmTensor *, node->n_inputs);
  gboolean shapes_known = TRUE;
  for (guint i = 0; i < node->n_inputs; i++) {
    const OmValue *value = node->inputs[i];
    if (value) {
      tensors[i] = (OmTensor){value->type, value->shape, value->constant ? value->constant->data : NULL};
      inputs[i] = &tensors[i];
      shapes_known &= value->shape.rank >= 0;
    }
  }
  OmCall *call = om_call_new(node, NULL);
  OmKernelContext *k = &call->k;
  k->inputs = inputs;
  if (om_kernel_infer_types(k) && shapes_known)
    k->kernel->func(k);
  for (guint i = 0; i < node->n_outputs; i++)
    om_value_declare(node->outputs[i], k->outputs[i].type, &k->outputs[i].shape);
  gboolean ok = report(k, error);
  om_call_free(call);
  return ok;
}

gboolean om_call_run(OmCall *call, OmTensor *const *inputs, OmTensor **outputs, GError **error)
{
  OmKernelContext *k = &call->k;
  k->running = TRUE;
  k->inputs = (const OmTensor *const *)inputs;
  k->blocks_used = 0;
  call->trips = 0;
  for (guint i = 0; i < k->node->n_outputs; i++) {
    k->outputs[i].tensor = outputs[i];
    k->outputs[i].shape.rank = OM_UNKNOWN;
  }
  k->out_of_memory = FALSE;
  k->kernel->func(k);
  if (k->out_of_memory && !k->error)
    om_fail(&k->error, OM_ERROR_LIMIT, "there is not enough memory");
  for (guint i = 0; i < k->node->n_outputs; i++)
    REQUIRE(k->outputs[i].shape.rank >= 0, "the operator did not make output %u", i);
  for (guint i = 0; i < k->node->n_outputs; i++) {
    if (!k->error)
      outputs[i] = k->outputs[i].tensor;
    else if (!outputs[i])
      om_tensor_unref(k->outputs[i].tensor);
  }
  return report(k, error);
}
