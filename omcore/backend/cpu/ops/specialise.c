/* om_graph_specialise(): one pass that copies each node, settles its types and shapes, and folds it. */
#include "backend/cpu/ops/call.h"
#include "backend/cpu/ops/fold.h"
#include "backend/cpu/ops/registry.h"
#include "backend/cpu/ops/window.h"

#include <string.h>

/* One for each graph that is being copied. */
typedef struct Pass {
  OmGraph *to;
  GHashTable *copies; /* OmValue of the source to OmValue */
  const struct Pass *outer;
  OmFoldBudget *budget;
  GError **error;
} Pass;

static gboolean copy_nodes(Pass *pass, const OmGraph *from);

static gboolean is_half(OmType type)
{
  return type == OM_TYPE_FLOAT16 || type == OM_TYPE_BFLOAT16;
}

/* Returns the result of a node that has just been added and lacks only that, or NULL on failure. */
static OmValue *finish_helper(Pass *pass, OmNode *node)
{
  OmValue *result = om_node_add_output(node, node->name);
  return om_node_infer(node, pass->error) && om_node_fold(node, pass->budget, pass->error) ? result : NULL;
}

static OmValue *add_cast(Pass *pass, OmValue *value, OmType type)
{
  if (!value || value->type == type)
    return value;
  OmNode *node = om_graph_add_node(pass->to, value->name, "Cast", &value, 1);
  om_node_set_int(node, "to", type);
  return finish_helper(pass, node);
}

static OmValue *add_scalar(Pass *pass, OmType type, int64_t value)
{
  g_autoptr(OmTensor) tensor = om_tensor_new(type, &(OmShape){0}, NULL);
  om_type_convert(tensor->data, type, &value, OM_TYPE_INT64, 1);
  return om_graph_add_constant(pass->to, NULL, tensor);
}

/* Interpolated integers are rounded, and narrow ones must not wrap where a cubic overshoots. */
static OmValue *add_cast_back(Pass *pass, OmValue *value, OmType type)
{
  if (om_type_size(type) <= 2)
    return finish_helper(pass, om_graph_add_node(pass->to, value->name, "QuantizeLinear",
                                                 OM_VALUES(value, add_scalar(pass, OM_TYPE_FLOAT32, 1),
                                                           add_scalar(pass, type, 0))));
  if (om_is_integer(type))
    value = finish_helper(pass, om_graph_add_node(pass->to, value->name, "Round", &value, 1));
  return add_cast(pass, value, type);
}

/* The planner wants quantised weights as integers, so DequantizeLinear is folded only when something else
 * reads it. */
static gboolean takes_quantised(const OmNode *node, guint input)
{
  return input == 1 && IS_OP(node, "Conv", "ConvTranspose", "Gemm", "MatMul");
}

static OmValue *look_up(const Pass *pass, const OmValue *value)
{
  OmValue *copy = NULL;
  for (; pass && !copy; pass = pass->outer)
    copy = g_hash_table_lookup(pass->copies, value);
  return copy;
}

/* Constants are copied when they are first read, into the graph that reads them. */
static OmValue *find_copy(Pass *pass, const OmValue *value)
{
  OmValue *copy = look_up(pass, value);
  if (copy && copy->producer && IS_OP(copy->producer, "DequantizeLinear") &&
      !om_node_fold(copy->producer, pass->budget, pass->error))
    return NULL;
  OmTensor *constant = copy ? copy->constant : value->constant;
  if (copy && (!constant || copy->graph == pass->to))
    return copy;
  if (!constant) {
    om_fail(pass->error, OM_ERROR_INVALID, "\"%s\" is used before anything computes it", value->name);
    return NULL;
  }
  if (!om_shape_check(constant->type, &constant->shape, pass->error))
    return NULL;
  if (!copy)
    om_fold_budget_add_weight(pass->budget, constant);
  copy = om_graph_add_constant(pass->to, value->name, constant);
  if (is_half(copy->type))
    copy = add_cast(pass, copy, OM_TYPE_FLOAT32);
  g_hash_table_insert(pass->copies, (gpointer)value, copy);
  return copy;
}

static OmGraph *copy_subgraph(const Pass *outer, const OmNode *node, const OmGraph *from)
{
  g_autoptr(OmGraph) to = om_graph_new(from->name);
  g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL);
  Pass *pass = &(Pass){to, copies, outer, outer->budget, outer->error};
  for (guint i = 0; i < from->inputs->len; i++) {
    const OmValue *input = from->inputs->pdata[i], *initial = om_node_input(node, i);
    /* A loop body takes the trip number, the condition, and values whose shapes may change on every trip. */
    OmType type = i == 0    ? OM_TYPE_INT64
                  : i == 1  ? OM_TYPE_BOOL
                  : initial ? initial->type
                            : OM_TYPE_UNDEFINED;
    OmShape shape = {i == 0 ? 0 : OM_UNKNOWN};
    g_hash_table_insert(pass->copies, (gpointer)input, om_graph_add_input(to, input->name, type, &shape));
  }
  if (!copy_nodes(pass, from))
    return NULL;
  for (guint i = 0; i < from->outputs->len; i++) {
    OmValue *output = find_copy(pass, from->outputs->pdata[i]);
    if (!output)
      return NULL;
    om_graph_add_output(to, output);
  }
  om_graph_prune(to);
  return g_steal_pointer(&to);
}

static gboolean copy_attributes(Pass *pass, OmNode *node, const OmNode *from)
{
  for (guint i = 0; i < from->attributes->len; i++) {
    const OmAttribute *attribute = from->attributes->pdata[i];
    if (attribute->kind == OM_ATTRIBUTE_GRAPH) {
      g_autoptr(OmGraph) graph = copy_subgraph(pass, node, attribute->graph);
      if (!graph)
        return FALSE;
      om_node_set_graph(node, attribute->name, graph);
    } else {
      om_node_copy_attribute(node, attribute);
    }
  }
  if (IS_OP(node, "CastLike") && node->n_inputs == 2 && node->inputs[1]) {
    node->op = g_intern_static_string("Cast");
    om_node_set_int(node, "to", node->inputs[--node->n_inputs]->type);
  }
  if (IS_OP(node, "Cast") && is_half((OmType)om_node_get_int(node, "to", 0)))
    om_node_set_int(node, "to", OM_TYPE_FLOAT32);
  return TRUE;
}

/* The branch that an If takes, if that is known. */
static const OmGraph *known_branch(const OmNode *from, OmValue *const *inputs)
{
  const OmTensor *condition = from->n_inputs == 1 && inputs[0] ? inputs[0]->constant : NULL;
  if (!IS_OP(from, "If") || !condition || condition->type != OM_TYPE_BOOL || om_tensor_count(condition) != 1)
    return NULL;
  const OmGraph *branch =
      om_node_get_graph(from, *(uint8_t *)condition->data ? "then_branch" : "else_branch");
  return branch && !branch->inputs->len && branch->outputs->len == from->n_outputs ? branch : NULL;
}

static gboolean inline_branch(Pass *pass, const OmNode *from, const OmGraph *branch)
{
  if (!copy_nodes(pass, branch))
    return FALSE;
  for (guint i = 0; i < from->n_outputs; i++) {
    OmValue *output = find_copy(pass, branch->outputs->pdata[i]);
    if (!output)
      return FALSE;
    g_hash_table_insert(pass->copies, from->outputs[i], output);
  }
  return TRUE;
}

/* Whether the first output is just the first input. */
static gboolean does_nothing(const OmNode *node)
{
  const OmValue *x = om_node_input(node, 0), *y = node->outputs[0];
  if (IS_OP(node, "Identity", "Cast"))
    return x->type == y->type;
  if (IS_OP(node, "Dropout"))
    return !om_node_input(node, 2) ||
           (node->inputs[2]->constant &&
            !memchr(node->inputs[2]->constant->data, 1, om_tensor_size(node->inputs[2]->constant)));
  return (om_node_is_view(node) || IS_OP(node, "Expand", "Tile", "Concat")) && y->shape.rank >= 0 &&
         om_shape_equal(&x->shape, &y->shape);
}

/* Whether an operator that computes in float32 takes @type by way of a cast. */
static gboolean is_cast_for(char letter, OmType type)
{
  return (letter == 'f' || letter == 'r') &&
         (type == OM_TYPE_FLOAT64 || (letter == 'r' && om_is_integer(type)));
}

static gboolean copy_node(Pass *pass, const OmNode *from)
{
  const char *signature = om_kernel_find(from->op)->signature;
  g_autofree OmValue **inputs = g_new0(OmValue *, from->n_inputs);
  OmType cast_back = OM_TYPE_FLOAT32;
  for (guint i = 0; i < from->n_inputs; i++) {
    OmValue *copy = takes_quantised(from, i) ? look_up(pass, from->inputs[i]) : NULL;
    if (copy && copy->producer)
      inputs[i] = copy;
    else if (from->inputs[i] && !(inputs[i] = find_copy(pass, from->inputs[i])))
      return FALSE;
    if (!inputs[i] || !is_cast_for(om_signature_input(signature, i), inputs[i]->type))
      continue;
    cast_back = i == 0 ? inputs[i]->type : cast_back;
    if (!(inputs[i] = add_cast(pass, inputs[i], OM_TYPE_FLOAT32)))
      return FALSE;
  }
  const OmGraph *branch = known_branch(from, inputs);
  if (branch)
    return inline_branch(pass, from, branch);

  OmNode *node = om_graph_add_node(pass->to, from->name, from->op, inputs, from->n_inputs);
  for (guint i = 0; i < from->n_outputs; i++)
    om_node_add_output(node, from->outputs[i]->name);
  if (!copy_attributes(pass, node, from) || !om_node_infer(node, pass->error))
    return FALSE;
  om_window_spell_out(node);
  gboolean skip = node->n_outputs && does_nothing(node);
  if (!skip && !IS_OP(node, "DequantizeLinear") && !om_node_fold(node, pass->budget, pass->error))
    return FALSE;
  for (guint i = 0; i < from->n_outputs; i++) {
    OmValue *output = skip && i == 0 ? inputs[0] : node->outputs[i];
    if (is_cast_for(om_signature_output(signature, i), cast_back))
      output = add_cast_back(pass, output, cast_back);
    else if (is_half(output->type))
      output = add_cast(pass, output, OM_TYPE_FLOAT32);
    if (!output)
      return FALSE;
    g_hash_table_insert(pass->copies, from->outputs[i], output);
  }
  return TRUE;
}

static gboolean copy_nodes(Pass *pass, const OmGraph *from)
{
  for (guint i = 0; i < from->nodes->len; i++)
    if (!copy_node(pass, from->nodes->pdata[i]))
      return FALSE;
  return TRUE;
}

static gboolean copy_inputs(Pass *pass, const OmGraph *from, const OmShape *shapes)
{
  for (guint i = 0; i < from->inputs->len; i++) {
    const OmValue *input = from->inputs->pdata[i];
    if (!input->type)
      return om_fail(pass->error, OM_ERROR_UNSUPPORTED,
                     "input \"%s\" is a sequence, an optional, of 8-bit floats or of fewer than 8 bits, "
                     "which is not supported",
                     input->name);
    if (!om_shape_check(input->type, &shapes[i], pass->error)) {
      g_prefix_error(pass->error, "input \"%s\": ", input->name);
      return FALSE;
    }
    OmValue *copy = om_graph_add_input(pass->to, input->name, input->type, &shapes[i]);
    if (is_half(copy->type) && !(copy = add_cast(pass, copy, OM_TYPE_FLOAT32)))
      return FALSE;
    g_hash_table_insert(pass->copies, (gpointer)input, copy);
  }
  return TRUE;
}

/* Each output gets a value of its own, which is not an input, under its own name. */
static gboolean copy_outputs(Pass *pass, const OmGraph *from)
{
  g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
  for (guint i = 0; i < from->outputs->len; i++) {
    const OmValue *output = from->outputs->pdata[i];
    OmValue *copy = find_copy(pass, output);
    if (!copy || (om_type_size(output->type) && !(copy = add_cast(pass, copy, output->type))))
      return FALSE;
    if (!g_hash_table_add(taken, copy) || (!copy->producer && !copy->constant))
      copy = finish_helper(pass, om_graph_add_node(pass->to, output->name, "Identity", &copy, 1));
    if (!copy)
      return FALSE;
    g_free(copy->name);
    copy->name = g_strdup(output->name);
    om_graph_add_output(pass->to, copy);
  }
  return TRUE;
}

OmGraph *om_graph_specialise(const OmGraph *graph, const OmShape *input_shapes, GError **error)
{
  if (!om_graph_check_operators(graph, error))
    return NULL;
  g_autoptr(GHashTable) copies = g_hash_table_new(NULL, NULL), weights = g_hash_table_new(NULL, NULL);
  g_autoptr(OmGraph) to = om_graph_new(graph->name);
  Pass pass = {to, copies, NULL, &(OmFoldBudget){OM_MAX_FOLDED_BYTES, .weights = weights}, error};
  if (!copy_inputs(&pass, graph, input_shapes) || !copy_nodes(&pass, graph) || !copy_outputs(&pass, graph))
    return NULL;
  om_graph_prune(to);
  GHashTableIter iter;
  gpointer key, value;
  for (g_hash_table_iter_init(&iter, graph->metadata); g_hash_table_iter_next(&iter, &key, &value);)
    om_graph_set_metadata(to, key, value);
  return g_steal_pointer(&to);
}
