#include "backend/cpu/ops/fold.h"

#include "backend/cpu/ops/call.h"

void om_fold_budget_add_weight(OmFoldBudget *budget, const OmTensor *weight)
{
  /* Enough for 8-bit weights to be widened and then reworked three times. */
  if (g_hash_table_add(budget->weights, (gpointer)weight))
    budget->bytes += 16 * (int64_t)om_tensor_size(weight);
}

static gboolean charge(const OmNode *node, OmFoldBudget *budget, GError **error)
{
  for (guint i = 0; i < node->n_outputs; i++)
    budget->bytes -= om_shape_count(&node->outputs[i]->shape) * (int64_t)om_type_size(node->outputs[i]->type);
  return budget->bytes >= 0 ||
         om_fail(error, OM_ERROR_LIMIT,
                 "node \"%s\" (%s): the constants computed at load are past the limit of %d MiB", node->name,
                 node->op, (int)(OM_MAX_FOLDED_BYTES >> 20));
}

static gboolean run_once(OmNode *node, OmTensor *const *inputs, OmTensor **outputs, OmFoldBudget *budget,
                         GError **error)
{
  gboolean sized = TRUE;
  for (guint i = 0; i < node->n_outputs; i++)
    sized &= node->outputs[i]->shape.rank >= 0;
  if (sized && om_node_is_view(node)) {
    outputs[0] = om_tensor_new_view(inputs[0], &node->outputs[0]->shape, 0);
    return TRUE;
  }
  if (sized && !charge(node, budget, error))
    return FALSE;
  OmCall *call = om_call_new(node, NULL);
  om_call_share_trips(call, &budget->trips);
  gboolean ok = om_call_run(call, inputs, outputs, error);
  om_call_free(call);
  for (guint i = 0; ok && i < node->n_outputs; i++)
    node->outputs[i]->shape = outputs[i]->shape;
  return ok && (sized || charge(node, budget, error));
}

gboolean om_node_fold(OmNode *node, OmFoldBudget *budget, GError **error)
{
  g_autoptr(GPtrArray) reads = om_node_list_reads(node);
  g_autofree OmTensor **tensors = g_new0(OmTensor *, reads->len + node->n_outputs);
  OmTensor shape_only;
  for (guint i = 0; i < reads->len; i++) {
    const OmValue *value = reads->pdata[i];
    if (i == 0 && IS_OP(node, "Shape", "Size", "EyeLike") && value->shape.rank >= 0) {
      shape_only = (OmTensor){value->type, value->shape};
      tensors[i] = &shape_only;
    } else if (value && !value->constant) {
      return TRUE;
    } else if (value) {
      tensors[i] = value->constant;
    }
  }
  gboolean ok = run_once(node, tensors, tensors + reads->len, budget, error);
  for (guint i = 0; i < node->n_outputs; i++) {
    node->outputs[i]->constant = tensors[reads->len + i];
    node->outputs[i]->producer = NULL;
  }
  return ok;
}

static void keep_only(GPtrArray *array, const gboolean *keep)
{
  guint kept = 0;
  for (guint i = 0; i < array->len; i++) {
    if (!keep[i])
      continue;
    gpointer item = array->pdata[i];
    array->pdata[i] = array->pdata[kept];
    array->pdata[kept++] = item;
  }
  g_ptr_array_set_size(array, (int)kept);
}

static void mark(gboolean *needed, const OmGraph *graph, gpointer const *values, guint count)
{
  for (guint i = 0; i < count; i++) {
    const OmValue *value = values[i];
    if (value && value->graph == graph)
      needed[value->index] = TRUE;
  }
}

void om_graph_prune(OmGraph *graph)
{
  g_autofree gboolean *values = g_new0(gboolean, graph->values->len);
  g_autofree gboolean *nodes = g_new0(gboolean, graph->nodes->len);
  mark(values, graph, graph->inputs->pdata, graph->inputs->len);
  mark(values, graph, graph->outputs->pdata, graph->outputs->len);
  for (guint i = graph->nodes->len; i--;) {
    const OmNode *node = graph->nodes->pdata[i];
    for (guint j = 0; j < node->n_outputs; j++)
      nodes[i] |= node->outputs[j]->producer && values[node->outputs[j]->index];
    if (nodes[i]) {
      g_autoptr(GPtrArray) reads = om_node_list_reads(node);
      mark(values, graph, reads->pdata, reads->len);
      mark(values, graph, (gpointer *)node->outputs, node->n_outputs);
    }
  }
  keep_only(graph->nodes, nodes);
  keep_only(graph->values, values);
  for (guint i = 0; i < graph->values->len; i++)
    ((OmValue *)graph->values->pdata[i])->index = i;
}
