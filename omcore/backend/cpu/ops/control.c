/* If and Loop. The specialiser has replaced every If whose condition is known by its branch. */
#include "backend/cpu/ops/call.h"
#include "backend/cpu/ops/registry.h"

#include <string.h>

/* For one run of a loop and all the loops inside it. */
#define MAX_TRIPS 1000000
#define MAX_STACK_BYTES ((size_t)1 << 30)

static const OmValue *output_of(const OmGraph *graph, guint index)
{
  return graph->outputs->pdata[index];
}

static void copy_output(OmKernelContext *k, guint index, const OmTensor *from)
{
  OmTensor *y = om_kernel_output(k, index, &from->shape);
  if (y)
    memcpy(y->data, from->data, om_tensor_size(y));
}

static gboolean truth_of(OmKernelContext *k, const OmTensor *condition)
{
  return REQUIRE(om_tensor_count(condition) == 1, "the condition must be a single value") &&
         *(const uint8_t *)condition->data;
}

static const char *const branch_names[] = {"else_branch", "then_branch"};

static OmType if_type(OmKernelContext *k, guint index)
{
  OmType type = OM_TYPE_UNDEFINED;
  for (int i = 0; i < 2; i++) {
    const OmGraph *branch = om_node_get_graph(k->node, branch_names[i]);
    if (!REQUIRE(branch && !branch->inputs->len && branch->outputs->len == k->node->n_outputs,
                 "%s is missing or does not fit the node", branch_names[i]))
      break;
    REQUIRE(!i || output_of(branch, index)->type == type, "the branches give output %u different types",
            index);
    type = output_of(branch, index)->type;
  }
  return type;
}

static void op_if(OmKernelContext *k)
{
  if (!k->running) {
    for (guint i = 0; i < k->node->n_outputs; i++) {
      const OmShape *shape = &output_of(om_node_get_graph(k->node, branch_names[0]), i)->shape;
      if (shape->rank >= 0 &&
          om_shape_equal(shape, &output_of(om_node_get_graph(k->node, branch_names[1]), i)->shape))
        om_kernel_output(k, i, shape);
    }
    return;
  }
  int taken = truth_of(k, IN(0));
  OmTensor *const *results = om_kernel_run_subgraph(k, taken, branch_names[taken], NULL);
  for (guint i = 0; results && i < k->node->n_outputs; i++)
    copy_output(k, i, results[i]);
}

/* The body takes the trip, the condition and the carried values. It gives the condition, the carried values
 * and those that are stacked. */
static OmType loop_type(OmKernelContext *k, guint index)
{
  const OmGraph *body = om_node_get_graph(k->node, "body");
  guint n_inputs = MAX(k->node->n_inputs, 2), n_outputs = k->node->n_outputs;
  if (!REQUIRE(body && body->inputs->len == n_inputs && body->outputs->len == n_outputs + 1 &&
                   n_outputs >= n_inputs - 2 && output_of(body, 0)->type == OM_TYPE_BOOL,
               "the body is missing or does not fit the node"))
    return OM_TYPE_UNDEFINED;
  OmType type = output_of(body, 1 + index)->type;
  REQUIRE(!IN(2 + index) || IN(2 + index)->type == type, "the body changes the type of carried value %u",
          index);
  return type;
}

typedef struct {
  OmShape shape; /* of one trip's value */
  char *bytes;   /* not a GByteArray, which aborts when memory runs out */
  size_t size, capacity;
} Stack;

static void stack_push(OmKernelContext *k, Stack *stack, const OmTensor *value)
{
  if (!stack->bytes)
    stack->shape = value->shape;
  size_t size = om_tensor_size(value), total = stack->size + size;
  if (!om_kernel_require_fit(k, om_shape_equal(&stack->shape, &value->shape), &stack->shape, &value->shape) ||
      !om_kernel_limit(k, total <= MAX_STACK_BYTES, "a stacked output", MAX_STACK_BYTES >> 30, "GiB"))
    return;
  if (total >= stack->capacity) {
    const size_t capacity = MIN(2 * total, MAX_STACK_BYTES) + 1;
    char *grown = g_try_realloc(stack->bytes, capacity);
    if (!grown) {
      om_fail(&k->error, OM_ERROR_LIMIT, "there is not enough memory for a stacked output of %zu bytes",
              total);
      return;
    }
    stack->bytes = grown;
    stack->capacity = capacity;
  }
  memcpy(stack->bytes + stack->size, value->data, size);
  stack->size = total;
}

/* With no trips, a value whose shape depends on data counts as a scalar. */
static void stack_finish(OmKernelContext *k, guint index, Stack *stack, int64_t trips)
{
  const OmShape *one =
      stack->bytes ? &stack->shape : &output_of(om_node_get_graph(k->node, "body"), 1 + index)->shape;
  OmTensor all = {.shape = {MAX(one->rank, 0) + 1, {trips}}, .data = stack->bytes ? stack->bytes : ""};
  for (int i = 1; i < MIN(all.shape.rank, OM_MAX_RANK); i++)
    all.shape.dims[i] = one->dims[i - 1];
  if (om_kernel_limit(k, all.shape.rank <= OM_MAX_RANK, "the result", OM_MAX_RANK, "dimensions"))
    copy_output(k, index, &all);
  g_free(stack->bytes);
}

static size_t total_size(const OmTensor *const *tensors, guint count)
{
  size_t size = 0;
  for (guint i = 0; i < count; i++)
    size += om_tensor_size(tensors[i]);
  return size;
}

/* A trip holds the carried values twice. */
static void require_room(OmKernelContext *k, size_t carried, size_t stacked)
{
  if (!k->error)
    om_workspace_check_room(k->workspace, 2 * carried + stacked, &k->error);
}

/* The body's results are overwritten by its next run, and may be its own inputs. */
static GPtrArray *copy_tensors(OmKernelContext *k, const OmTensor *const *tensors, guint count)
{
  GPtrArray *copies = g_ptr_array_new_full(count, (GDestroyNotify)om_tensor_unref);
  for (guint i = 0; !k->error && i < count; i++)
    g_ptr_array_add(copies, om_tensor_new_copy(tensors[i]->type, &tensors[i]->shape, tensors[i]->data,
                                               om_tensor_size(tensors[i]), &k->error));
  return copies;
}

static void op_loop(OmKernelContext *k)
{
  if (!k->running)
    return;
  guint n_carried = MAX(k->node->n_inputs, 2) - 2, n_outputs = k->node->n_outputs;
  int64_t most = G_MAXINT64, trip = 0;
  om_kernel_scalar(k, 0, OM_TYPE_INT64, &most);
  uint8_t going = !IN(1) || truth_of(k, IN(1));
  size_t stacked = 0;
  require_room(k, total_size(k->inputs + 2, n_carried), stacked);
  g_autoptr(GPtrArray) carried = copy_tensors(k, k->inputs + 2, n_carried);
  g_autofree Stack *stacks = g_new0(Stack, n_outputs);
  g_autofree OmTensor **inputs = g_new(OmTensor *, 2 + n_carried);
  inputs[0] = &(OmTensor){OM_TYPE_INT64, {0}, &trip};
  inputs[1] = &(OmTensor){OM_TYPE_BOOL, {0}, &going};
  for (; going && trip < most && !k->error; trip++) {
    om_kernel_limit(k, ++*k->trips <= MAX_TRIPS, "the loop", MAX_TRIPS, "trips");
    for (guint i = 0; i < n_carried; i++)
      inputs[2 + i] = carried->pdata[i];
    OmTensor *const *results = om_kernel_run_subgraph(k, 0, "body", inputs);
    if (!results)
      break;
    const OmTensor *const *values = (const OmTensor *const *)results + 1;
    stacked += total_size(values + n_carried, n_outputs - n_carried);
    require_room(k, total_size(values, n_carried), stacked);
    for (guint i = n_carried; i < n_outputs; i++)
      stack_push(k, &stacks[i], values[i]);
    GPtrArray *next = copy_tensors(k, values, n_carried);
    going = truth_of(k, results[0]);
    g_ptr_array_unref(carried);
    carried = next;
  }
  for (guint i = 0; !k->error && i < n_carried; i++)
    copy_output(k, i, carried->pdata[i]);
  for (guint i = n_carried; i < n_outputs; i++)
    stack_finish(k, i, &stacks[i], trip);
}

const OmKernel om_control_kernels[] = {
    {"If", "b>AA*", op_if, .output_type = if_type},
    {"Loop", "i?b?A*>AA*", op_loop, .output_type = loop_type},
    {NULL},
};
