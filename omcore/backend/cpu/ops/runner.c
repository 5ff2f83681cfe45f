/* Running a graph node by node: a subgraph of If or Loop, or a whole graph as the reference. */
#include "backend/cpu/ops/call.h"

typedef struct {
  const OmNode *node;
  OmCall *call;
  guint n_reads;
  guint *reads; /* slots */
  OmTensor **arguments;
} Step;

/* A graph's nodes in a row. Each value has a slot: first the graph's own, then those of enclosing graphs,
 * then one that stays empty for inputs that are left out. */
struct OmRunner {
  const OmGraph *graph;
  guint n_slots;
  OmTensor **slots;
  guint *uses; /* of each slot, by nodes and as an output */
  Step *steps;
  guint *output_slots;
  OmTensor **outputs;
};

static guint *take_slots(OmRunner *runner, const GPtrArray *values, GHashTable *outer_slots)
{
  guint *slots = g_new(guint, values->len);
  for (guint i = 0; i < values->len; i++) {
    const OmValue *value = values->pdata[i];
    slots[i] = !value                          ? runner->n_slots - 1
               : value->graph == runner->graph ? value->index
                                               : GPOINTER_TO_UINT(g_hash_table_lookup(outer_slots, value));
    runner->uses[slots[i]]++;
  }
  return slots;
}

/* @outer (nullable): the values of enclosing graphs that each run will bring.
 * @workspace: as for om_call_new() */
static OmRunner *runner_new(const OmGraph *graph, const GPtrArray *outer, OmWorkspace *workspace)
{
  guint n_own = graph->values->len, n_outer = outer ? outer->len : 0;
  g_autoptr(GHashTable) outer_slots = g_hash_table_new(NULL, NULL);
  for (guint i = 0; i < n_outer; i++)
    g_hash_table_insert(outer_slots, outer->pdata[i], GUINT_TO_POINTER(n_own + i));
  OmRunner *runner = g_new(OmRunner, 1);
  *runner = (OmRunner){
      .graph = graph,
      .n_slots = n_own + n_outer + 1,
      .slots = g_new0(OmTensor *, n_own + n_outer + 1),
      .uses = g_new0(guint, n_own + n_outer + 1),
      .steps = g_new(Step, graph->nodes->len),
      .outputs = g_new0(OmTensor *, graph->outputs->len + 1),
  };
  runner->output_slots = take_slots(runner, graph->outputs, outer_slots);
  for (guint i = 0; i < n_own; i++)
    runner->slots[i] = ((const OmValue *)graph->values->pdata[i])->constant;
  for (guint i = 0; i < graph->nodes->len; i++) {
    const OmNode *node = graph->nodes->pdata[i];
    g_autoptr(GPtrArray) reads = om_node_list_reads(node);
    runner->steps[i] =
        (Step){node, om_call_new(node, workspace), reads->len, take_slots(runner, reads, outer_slots),
               g_new(OmTensor *, reads->len + node->n_outputs)};
  }
  return runner;
}

/* Only the results of nodes are the runner's own; the other slots are borrowed. */
static void runner_release(OmRunner *runner, guint slot)
{
  const GPtrArray *values = runner->graph->values;
  if (slot < values->len && ((const OmValue *)values->pdata[slot])->producer)
    g_clear_pointer(&runner->slots[slot], om_tensor_unref);
}

void om_runner_free(OmRunner *runner)
{
  for (guint i = 0; i < runner->n_slots; i++)
    runner_release(runner, i);
  for (guint i = 0; i < runner->graph->nodes->len; i++) {
    om_call_free(runner->steps[i].call);
    g_free(runner->steps[i].reads);
    g_free(runner->steps[i].arguments);
  }
  g_free(runner->slots);
  g_free(runner->uses);
  g_free(runner->steps);
  g_free(runner->output_slots);
  g_free(runner->outputs);
  g_free(runner);
}

static gboolean runner_step(OmRunner *runner, const Step *step, GError **error)
{
  OmTensor **outputs = step->arguments + step->n_reads;
  for (guint i = 0; i < step->n_reads; i++)
    step->arguments[i] = runner->slots[step->reads[i]];
  for (guint i = 0; i < step->node->n_outputs; i++) {
    runner_release(runner, step->node->outputs[i]->index);
    outputs[i] = NULL;
  }
  if (!om_call_run(step->call, step->arguments, outputs, error))
    return FALSE;
  for (guint i = 0; i < step->node->n_outputs; i++)
    runner->slots[step->node->outputs[i]->index] = outputs[i];
  return TRUE;
}

/* With @trips NULL this is the runner's only run, and it gives memory back as it goes. */
static gboolean runner_run(OmRunner *runner, OmTensor *const *inputs, int64_t *trips, GError **error)
{
  const OmGraph *graph = runner->graph;
  for (guint i = 0; i < graph->inputs->len; i++)
    runner->slots[((const OmValue *)graph->inputs->pdata[i])->index] = inputs[i];
  for (Step *step = runner->steps; step != runner->steps + graph->nodes->len; step++) {
    if (trips)
      om_call_share_trips(step->call, trips);
    if (!runner_step(runner, step, error))
      return FALSE;
    if (trips)
      continue;
    g_clear_pointer(&step->call, om_call_free);
    for (guint i = 0; i < step->n_reads; i++)
      if (--runner->uses[step->reads[i]] == 0)
        runner_release(runner, step->reads[i]);
  }
  for (guint i = 0; i < graph->outputs->len; i++)
    runner->outputs[i] = runner->slots[runner->output_slots[i]];
  return TRUE;
}

OmTensor *const *om_kernel_run_subgraph(OmKernelContext *k, int slot, const char *name,
                                        OmTensor *const *inputs)
{
  if (!k->subgraphs[slot]) {
    g_autoptr(GPtrArray) reads = om_node_list_reads(k->node);
    k->subgraphs[slot] = runner_new(om_node_get_graph(k->node, name), reads, k->workspace);
  }
  OmRunner *runner = k->subgraphs[slot];
  for (guint first = runner->graph->values->len, i = first; i < runner->n_slots - 1; i++)
    runner->slots[i] = (OmTensor *)k->inputs[i - first];
  return !k->error && runner_run(runner, inputs, k->trips, &k->error) ? runner->outputs : NULL;
}

gboolean om_graph_evaluate(const OmGraph *graph, OmTensor *const *inputs, OmTensor **outputs, GError **error)
{
  for (guint i = 0; i < graph->inputs->len; i++) {
    const OmValue *input = graph->inputs->pdata[i];
    if (inputs[i]->type != input->type || !om_shape_equal(&inputs[i]->shape, &input->shape)) {
      g_autofree char *shape = om_shape_to_string(&input->shape);
      return om_fail(error, OM_ERROR_SETTINGS, "input \"%s\" must be %s %s", input->name,
                     om_type_name(input->type), shape);
    }
  }
  OmRunner *runner = runner_new(graph, NULL, NULL);
  gboolean ok = runner_run(runner, inputs, NULL, error);
  for (guint i = 0; ok && i < graph->outputs->len; i++)
    outputs[i] = om_tensor_ref(runner->outputs[i]);
  om_runner_free(runner);
  return ok;
}
