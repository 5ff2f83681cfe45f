/* Visits the operators that a graph's outputs need, producers first, and inlines the graphs that
 * they call. */
#include "import/lift/lifter.h"

#define MAX_DEPTH 16

typedef struct {
  const Om__OpDef *def;
  enum { UNSEEN, OPEN, LIFTED } state;
  guint next_input;
  GArray *outputs; /* Port */
} Vertex;

typedef struct {
  Lifter *lifter;
  const Om__GraphDef *graph;
  guint model;
  const Port *arguments;
  guint n_arguments;
  int depth;
  GHashTable *by_name;
} Walk;

static GArray *new_ports(guint count)
{
  GArray *ports = g_array_sized_new(FALSE, TRUE, sizeof(Port), count);
  return g_array_set_size(ports, count);
}

static gboolean is_main(const Walk *walk)
{
  return walk->depth == 0;
}

/* Around its gears, a main graph describes only the largest. */
static gboolean has_true_shapes(const Walk *walk)
{
  return !is_main(walk) || !walk->lifter->file->gear_case;
}

/* NULL for an input that carries no data. */
static Vertex *find_producer(Walk *walk, const Om__OpDef *def, guint input, int *port)
{
  if (def == walk->lifter->file->gear_case && input == 0)
    return NULL;
  g_autofree char *name = om_edge_parse(def->input[input], port);
  if (!name || *port < 0)
    return NULL;
  Vertex *producer = g_hash_table_lookup(walk->by_name, name);
  if (!producer)
    lift_fail(&(Op){walk->lifter, def}, OM_ERROR_INVALID, "its input \"%s\" does not exist", name);
  return producer;
}

static GArray *gather_inputs(Walk *walk, const Om__OpDef *def)
{
  GArray *inputs = new_ports(MIN(def->n_input, def->n_input_desc));
  for (guint i = 0; i < inputs->len; i++) {
    int number;
    Vertex *producer = find_producer(walk, def, i, &number);
    if (!producer)
      continue;
    if ((guint)number >= producer->outputs->len) {
      lift_fail(&(Op){walk->lifter, def}, OM_ERROR_INVALID, "its input \"%s\" does not exist", def->input[i]);
      break;
    }
    Port *port = &g_array_index(inputs, Port, i);
    *port = g_array_index(producer->outputs, Port, number);
    port->to = has_true_shapes(walk) ? def->input_desc[i] : NULL;
  }
  return inputs;
}

static void bind_argument(Walk *walk, const Om__OpDef *def, Port *output)
{
  int64_t index =
      om_attr_get_int(OM_ATTR(def, "_parent_node_index"), om_attr_get_int(OM_ATTR(def, "index"), -1));
  if (is_main(walk)) {
    /* The input that selects the gear has no argument, and no operator of a gear reads it. */
    for (index = 0; index < walk->n_arguments && walk->lifter->file->inputs[index].op != def;)
      index++;
    if (index == walk->n_arguments)
      return;
  }
  if (index < 0 || index >= walk->n_arguments)
    lift_fail(&(Op){walk->lifter, def}, OM_ERROR_INVALID, "it stands for an input that its caller lacks");
  else
    *output = walk->arguments[index];
}

static GArray *call(Walk *walk, Op *op, const Om__GraphDef *graph, guint model)
{
  if (!graph)
    lift_fail(op, OM_ERROR_INVALID, "the graph that it calls is missing");
  else if (walk->depth >= MAX_DEPTH)
    lift_fail(op, OM_ERROR_LIMIT, "calls nest past the limit of %d", MAX_DEPTH);
  /* The compiler gives each caller a copy of its own. Shared ones could be inlined exponentially often. */
  else if (!g_hash_table_add(walk->lifter->called, (gpointer)graph))
    lift_fail(op, OM_ERROR_INVALID, "the graph that it calls has another caller");
  else
    return lift_graph(walk->lifter, graph, model, op->inputs, op->n_inputs, walk->depth + 1);
  return NULL;
}

static GArray *call_subgraph(Walk *walk, Op *op, guint number)
{
  guint model = walk->model;
  const Om__GraphDef *graph =
      number < op->def->n_subgraph_name
          ? om_file_find_graph(walk->lifter->file, op->def->subgraph_name[number], &model)
          : NULL;
  return call(walk, op, graph, model);
}

static gboolean is_nhwc(const Om__OpDef *def)
{
  if (lift_desc_is(def->output_desc[0], "NHWC") || lift_desc_is(def->output_desc[0], "NCHW"))
    return lift_desc_is(def->output_desc[0], "NHWC");
  return g_str_equal(om_attr_get_string(OM_ATTR(def, "data_format"), ""), "NHWC") && !lift_is_fused(def);
}

static void lift_unfused(Walk *walk, Op *op)
{
  const char *name = lift_type_name(op->def);
  op->type = lift_find_type(name);
  if (!op->type)
    lift_refuse_type(op, name);
  else if (!has_true_shapes(walk) && !(op->type->flags & OP_COPY))
    lift_fail(op, OM_ERROR_UNSUPPORTED, "it lies outside the gears, where its shapes are not known");
  else
    op->type->lift(op);
}

static GArray *compute(Walk *walk, Op *op)
{
  const Om__OpDef *def = op->def;
  if (!lift_check_ports(op, OM_MAX_PORTS))
    return NULL;
  g_autofree Operand *results = op->outputs = g_new0(Operand, op->n_outputs);
  op->shape = lift_origin_shape(op, has_true_shapes(walk) ? def->output_desc[0] : NULL);
  op->result_type = lift_widen(om_desc_type(def->output_desc[0]));
  op->nhwc = is_nhwc(def);
  guint first_value = walk->lifter->graph->values->len;
  if (lift_is_fused(def))
    lift_fused(op);
  else
    lift_unfused(walk, op);

  GArray *outputs = new_ports(op->n_outputs);
  for (guint i = 0; i < op->n_outputs && !walk->lifter->error; i++) {
    OmValue *value = results[i].value;
    if (!value || !lift_check_shape(op, &results[i].shape))
      continue;
    if (value->index >= first_value) {
      g_free(value->name);
      value->name = g_strdup(lift_name(op, def->name));
    }
    const Om__TensorDesc *desc = has_true_shapes(walk) ? def->output_desc[i] : NULL;
    g_array_index(outputs, Port, i) = (Port){lift_convey(op, results[i], NULL, desc, FALSE), desc};
  }
  return outputs;
}

static GArray *lift_vertex(Walk *walk, const Om__OpDef *def)
{
  Lifter *lifter = walk->lifter;
  g_autoptr(GArray) inputs = gather_inputs(walk, def);
  Op op = {lifter, def, NULL, walk->model, inputs->len, def->n_output_desc, (Port *)inputs->data};
  lift_check_attributes(&op);
  if (lifter->error || g_str_equal(def->type, "NetOutput"))
    return g_steal_pointer(&inputs);
  if (!def->n_output_desc) {
    lift_fail(&op, OM_ERROR_INVALID, "it has no output");
    return NULL;
  }
  if (om_op_is_input(def) || om_op_is_constant(def)) {
    GArray *outputs = new_ports(1);
    if (om_op_is_input(def))
      bind_argument(walk, def, (Port *)outputs->data);
    else
      *(Port *)outputs->data = (Port){.from = def->output_desc[0], .constant = def, .model = walk->model};
    return outputs;
  }
  if (def == lifter->file->gear_case)
    return call_subgraph(walk, &op, lifter->gear);
  if (g_str_equal(def->type, "PartitionedCall"))
    return call_subgraph(walk, &op, 0);
  const Om__GraphDef *members = om_attr_get_graph(OM_ATTR(def, "_original_fusion_graph"));
  return members ? call(walk, &op, members, walk->model) : compute(walk, &op);
}

/* Depth first on a stack of its own, since a chain of operators can be longer than a thread's. */
static void lift_all_before(Walk *walk, Vertex *last)
{
  g_autoptr(GPtrArray) stack = g_ptr_array_new();
  g_ptr_array_add(stack, last);
  while (stack->len && !walk->lifter->error) {
    Vertex *vertex = stack->pdata[stack->len - 1];
    vertex->state = OPEN;
    if (vertex->next_input == MIN(vertex->def->n_input, vertex->def->n_input_desc)) {
      vertex->outputs = lift_vertex(walk, vertex->def);
      vertex->state = LIFTED;
      g_ptr_array_remove_index(stack, stack->len - 1);
      continue;
    }
    int port;
    Vertex *producer = find_producer(walk, vertex->def, vertex->next_input++, &port);
    if (producer && producer->state == OPEN)
      lift_fail(&(Op){walk->lifter, vertex->def}, OM_ERROR_UNSUPPORTED, "it depends on its own result");
    else if (producer && producer->state == UNSEEN)
      g_ptr_array_add(stack, producer);
  }
}

/* A subgraph's outputs say which output of its caller each is. */
static GArray *order_outputs(const Om__OpDef *def, GArray *ports)
{
  GArray *ordered = new_ports(ports->len);
  for (guint i = 0; i < ports->len; i++) {
    int64_t index = om_attr_get_int(OM_ATTR(def->input_desc[i], "_parent_node_index"), i);
    if (index >= 0 && index < ports->len)
      g_array_index(ordered, Port, index) = g_array_index(ports, Port, i);
  }
  return ordered;
}

GArray *lift_graph(Lifter *lifter, const Om__GraphDef *graph, guint model, const Port *arguments,
                   guint n_arguments, int depth)
{
  g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
  g_autofree Vertex *vertices = g_new0(Vertex, graph->n_op);
  Vertex *last = NULL;
  for (size_t i = 0; i < graph->n_op; i++) {
    vertices[i].def = graph->op[i];
    g_hash_table_insert(by_name, graph->op[i]->name, &vertices[i]);
    if (!last && g_str_equal(graph->op[i]->type, "NetOutput"))
      last = &vertices[i];
  }
  if (!last) {
    om_fail(&lifter->error, OM_ERROR_INVALID, "the graph \"%s\" has no outputs", graph->name);
    return NULL;
  }
  lift_all_before(&(Walk){lifter, graph, model, arguments, n_arguments, depth, by_name}, last);
  GArray *outputs = NULL;
  if (!lifter->error)
    outputs = depth ? order_outputs(last->def, last->outputs) : g_array_ref(last->outputs);
  for (size_t i = 0; i < graph->n_op; i++)
    g_clear_pointer(&vertices[i].outputs, g_array_unref);
  return outputs;
}
