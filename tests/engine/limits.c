/* The engine's limits in docs/limits.md. */
#include "net.h"

#include "backend/cpu/ops/evaluate.h"

#include <string.h>

static void assert_limit(const GError *error, const char *words)
{
  g_assert_error(error, OM_ERROR, OM_ERROR_LIMIT);
  if (!strstr(error->message, words))
    g_assert_cmpstr(error->message, ==, words);
}

/* Ends the net at @output (nullable). */
static void assert_refused(Net *net, OmValue *output, const char *words)
{
  if (output)
    om_graph_add_output(net->graph, output);
  g_autoptr(GError) error = NULL;
  g_autoptr(OmGraph) graph = om_graph_specialise(net->graph, &net->input->shape, &error);
  g_assert_null(graph ? om_plan_new(graph, &(OmPlanOptions){0}, &error) : NULL);
  assert_limit(error, words);
}

/* Runs a net whose input is one number, 0, as if its frame were 1 MiB short of the limit. */
static gboolean run_in_little_room(Net *net, OmValue *output, GError **error)
{
  g_autoptr(OmPlan) plan = net_plan(net, output, &(OmPlanOptions){0});
  plan->frame_size = OM_MAX_FRAME_BYTES - (1 << 20);
  g_autoptr(OmTensor) input =
      om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1), &(float){0}, sizeof(float), NULL);
  g_autoptr(OmTensor) result = NULL;
  OmExecutor *executor = om_executor_new(plan, NULL);
  const gboolean ran =
      om_executor_run(executor, &(OmRow){&input->data, .outputs = &result}, 1, NULL, NULL, error);
  om_executor_free(executor);
  return ran;
}

static void assert_out_of_room(Net *net, OmValue *output)
{
  g_autoptr(GError) error = NULL;
  g_assert_false(run_in_little_room(net, output, &error));
  assert_limit(error, "limit of 4096 MiB");
}

static void test_packed_weights(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 1024));
  OmValue *matrix = OP("ConstantOfShape", INTS(1024, 1024)), *x = net.input;
  for (int i = 0; i < 1025; i++)
    x = OP("MatMul", x, matrix);
  assert_refused(&net, x, "limit of 4096 MiB");
}

static void test_scratch(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 1024, 256, 1024));
  assert_refused(&net, net_conv(&net, net.input, (Conv){1, 3, 1, 1024, .same = TRUE}), "limit of 4096 MiB");
}

static void test_outputs(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1));
  for (int i = 0; i < 5; i++)
    om_graph_add_output(net.graph, OP("Expand", net.input, INTS(1 << 28)));
  assert_refused(&net, NULL, "limit of 4096 MiB");
}

/* Floats in a quarter of that room. */
enum { QUARTER = 1 << 16 };

static void test_results_whose_shape_depends_on_data(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1));
  OmValue *zero = with_int(OP("Cast", net.input), "to", OM_TYPE_INT64);
  OmValue *x = OP("Expand", net.input, OP("Add", zero, INTS(QUARTER)));
  for (int i = 0; i < 4; i++)
    x = OP("Neg", x);
  assert_out_of_room(&net, x);
}

static void test_workspace(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1));
  assert_out_of_room(&net, OP("ReduceL2", OP("Expand", net.input, INTS(5 * QUARTER))));
}

static void test_calls_share_a_workspace(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1));
  OmValue *x = OP("Expand", net.input, INTS(3 * QUARTER)), *sum = net.input;
  for (int i = 0; i < 8; i++)
    sum = OP("Add", sum, OP("ReduceL2", x));
  g_assert_true(run_in_little_room(&net, sum, NULL));
}

/* A loop that carries @count copies of @value, or stacks them. */
static OmValue *add_loop(Net *net, OmValue *value, int count, gboolean carries, int64_t trips)
{
  g_autoptr(OmGraph) body = om_graph_new(NULL);
  g_autoptr(GPtrArray) inputs = g_ptr_array_new();
  g_ptr_array_add(inputs, net_ints(net, &trips, 1));
  g_ptr_array_add(inputs, NULL);
  om_graph_add_input(body, "trip", OM_TYPE_INT64, &(OmShape){0});
  om_graph_add_output(body, om_graph_add_input(body, "going", OM_TYPE_BOOL, &(OmShape){0}));
  for (int i = 0; i < count; i++) {
    om_graph_add_output(body,
                        carries ? om_graph_add_input(body, NULL, OM_TYPE_FLOAT32, &value->shape) : value);
    if (carries)
      g_ptr_array_add(inputs, value);
  }
  OmValue *result = net_op(net, "Loop", (OmValue **)inputs->pdata, inputs->len);
  for (int i = 1; i < count; i++)
    om_node_add_output(result->producer, NULL);
  om_node_set_graph(result->producer, "body", body);
  return result;
}

static void test_copies_in_a_loop(void)
{
  for (int carries = 0; carries < 2; carries++) {
    g_auto(Net) net = net_new(OM_SHAPE(1));
    assert_out_of_room(&net, add_loop(&net, OP("Expand", net.input, INTS(QUARTER)), 3, carries, G_MAXINT64));
  }
}

static void test_stacked_output(void)
{
  enum { SIZE = (1 << 30) + 1 };
  g_auto(Net) net = net_new(OM_SHAPE(1));
  void *untouched = om_pages_new(SIZE);
  g_autoptr(OmTensor) bytes = om_tensor_new_wrapped(OM_TYPE_UINT8, OM_SHAPE(SIZE), untouched, NULL, NULL);
  assert_refused(&net, add_loop(&net, om_graph_add_constant(net.graph, NULL, bytes), 1, FALSE, 1),
                 "limit of 1 GiB");
  om_pages_free(untouched, SIZE);
}

/* Neither loop is past the limit alone. */
static void test_trips_at_load(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1));
  OmValue *value = net_scalar(&net, OM_TYPE_FLOAT32, 1);
  om_graph_add_output(net.graph, add_loop(&net, value, 1, FALSE, 1));
  assert_refused(&net, add_loop(&net, value, 1, FALSE, 1000000), "limit of 1000000 trips");
}

/* Were the weight to count for each subgraph that reads it, they would allow another 1,600 MiB. */
static void test_weights_count_once_towards_constants(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1));
  OmValue *weight = net_random(&net, OM_SHAPE(1 << 18), 1, 0);
  for (int i = 0; i < 100; i++)
    add_loop(&net, weight, 1, FALSE, 0);
  assert_refused(&net, OP("ConstantOfShape", INTS(140 << 20)), "limit of 512 MiB");
}

static void test_window(void)
{
  const int64_t sides[][2] = {{4097, 4096}, {1, (1 << 24) + 1}, {G_MAXINT64, G_MAXINT64}};
  for (size_t i = 0; i < G_N_ELEMENTS(sides); i++) {
    g_auto(Net) net = net_new(OM_SHAPE(1, 1, 2, 2));
    assert_refused(&net, with_ints(OP("MaxPool", net.input), "kernel_shape", sides[i], 2),
                   "limit of 16777216");
  }
}

static void test_sampled_dimensions(void)
{
  for (int i = 0; i < 2; i++) {
    g_auto(Net) net = net_new(OM_SHAPE(1, 1, 1, 1, 1, 4));
    OmValue *x = net.input;
    assert_refused(&net, i ? OP("GridSample", x, x) : OP("DeformConv", x, x, x),
                   "limit of 3 spatial dimensions");
  }
}

static void test_einsum_inputs(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1));
  OmValue *inputs[17];
  for (size_t i = 0; i < G_N_ELEMENTS(inputs); i++)
    inputs[i] = net.input;
  assert_refused(&net, net_op(&net, "Einsum", inputs, G_N_ELEMENTS(inputs)), "limit of 16 inputs");
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/limits/packed-weights", test_packed_weights);
  g_test_add_func("/limits/frame/scratch", test_scratch);
  g_test_add_func("/limits/frame/outputs", test_outputs);
  g_test_add_func("/limits/frame/results-whose-shape-depends-on-data",
                  test_results_whose_shape_depends_on_data);
  g_test_add_func("/limits/frame/workspace", test_workspace);
  g_test_add_func("/limits/frame/copies-in-a-loop", test_copies_in_a_loop);
  g_test_add_func("/limits/frame/calls-share-a-workspace", test_calls_share_a_workspace);
  g_test_add_func("/limits/stacked-output", test_stacked_output);
  g_test_add_func("/limits/trips-at-load", test_trips_at_load);
  g_test_add_func("/limits/weights-count-once-towards-constants", test_weights_count_once_towards_constants);
  g_test_add_func("/limits/window", test_window);
  g_test_add_func("/limits/sampled-dimensions", test_sampled_dimensions);
  g_test_add_func("/limits/einsum-inputs", test_einsum_inputs);
  return g_test_run();
}
