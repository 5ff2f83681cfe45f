/* Unusual networks, each of which meets one assumption of the planner. */
#include "net.h"

#include "support.h"

#include <math.h>
#include <string.h>

/* A reader that skips rows needs fewer of them than a band writes. */
static void test_ring_holds_a_band(void)
{
  om_cache_set_size(4 * TINY_CACHE);
  guint rings = 0;
  for (int height = 58; height < 66; height++) {
    g_auto(Net) net = net_new(OM_SHAPE(1, 3, height, 40));
    OmValue *x = OP("Sigmoid", net_conv(&net, net.input, (Conv){24}));
    g_autoptr(OmPlan) plan = net_check(&net, net_conv(&net, x, (Conv){4, 1, 2 + height % 2}));
    rings += plan_count_rings(plan);
  }
  g_assert_cmpuint(rings, >, 0);
}

/* Channels that a slice skipped still lie between the others, and here they are infinite. */
static void test_skipped_channels_stay_out(void)
{
  enum { CHANNELS = 96, SKIPPED = 41 };
  for (int i = 0; i < 8; i++) {
    g_auto(Net) net = net_new(OM_SHAPE(1, 2, 8, 8));
    OmValue *x = net_conv(&net, net.input, (Conv){CHANNELS});
    ((float *)x->producer->inputs[2]->constant->data)[SKIPPED] = INFINITY;
    int64_t kept[CHANNELS - 1];
    for (int c = 0; c < CHANNELS - 1; c++)
      kept[c] = c + (c >= SKIPPED);
    x = with_int(OP("Gather", x, net_ints(&net, kept, CHANNELS - 1)), "axis", 1);
    x = net_conv(&net, x, (Conv){i % 2 ? 8 : 128, 1 + (i & 2), .same = TRUE});
    om_plan_free(i < 4 ? net_check(&net, x) : net_check_within(&net, x, OM_PRECISION_BF16, 1.0 / 256));
  }
}

/* Runs one letterboxed picture until its bars are recorded, and compares the last result with the first. */
static void check_bars(Net *net, const OmImageFormat *image, OmRect content)
{
  enum { ROUNDS = 8, MAX_OUTPUTS = 2 };
  g_autoptr(OmPlan) plan = net_plan(net, NULL, &(OmPlanOptions){.image = image});
  g_autoptr(OmTensor) picture = letterboxed_picture(image, content, 114);
  /* Every result is kept, so that none is written over an earlier, right one. */
  OmTensor *outputs[ROUNDS][MAX_OUTPUTS] = {0};
  for (int i = 0; i < ROUNDS; i++) {
    run_on_poison(plan, &(OmRow){&picture->data, content, outputs[i]}, 0);
    for (guint o = 0; o < plan->outputs->len; o++)
      g_assert_cmpfloat(test_relative_error(outputs[i][o], outputs[0][o]), ==, 0);
  }
  for (int i = 0; i < ROUNDS * MAX_OUTPUTS; i++)
    om_tensor_unref(outputs[i / MAX_OUTPUTS][i % MAX_OUTPUTS]);
}

static void test_picture_as_output(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 1, 24, 16));
  om_graph_add_output(net.graph, OP("Flatten", net.input));
  om_graph_add_output(net.graph, net_conv(&net, net.input, (Conv){4, 3}));
  check_bars(&net, &(OmImageFormat){OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, 16, 24, 1, .std = {1}},
             (OmRect){0, 8, 16, 8});
}

/* With more cores than pairs of rows, some shares are empty. */
static void test_few_rows_on_many_cores(void)
{
  for (int first = 8; first < 12; first++) {
    g_auto(Net) net = net_new(OM_SHAPE(1, 3, 24, 512));
    OmValue *x = net_conv(&net, net.input, (Conv){32});
    x = OP("Sigmoid", net_conv(&net, x, (Conv){32, 3, .groups = 32, .same = TRUE}));
    om_graph_add_output(net.graph, OP("GlobalAveragePool", x));
    check_bars(&net, &(OmImageFormat){OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, 512, 24, 3, .std = {99, 99, 99}},
               (OmRect){0, first, 512, 1 + first / 10});
  }
}

/* The pyramid of a segmentation network averages over halves and thirds of a large map. */
static void test_large_average_needs_few_weights(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 2, 70, 90));
  OmValue *x = net_conv(&net, net.input, (Conv){32});
  om_graph_add_output(net.graph, net_pool(&net, "AveragePool", x, 9, 4, 3));
  g_autoptr(OmPlan) plan = net_check(&net, net_pool(&net, "AveragePool", x, 40, 25, 7));
  g_assert_cmpuint(plan->weights_size, <, 128 * 1024);
}

static void test_layers_grow_with_the_graph(void)
{
  enum { COUNT = 200 };
  g_auto(Net) net = net_new(OM_SHAPE(1, 2, 2, 2));
  OmValue *first = net_conv(&net, net.input, (Conv){2}), *parts[COUNT];
  for (int i = 0; i < COUNT; i++)
    parts[i] = OP("Add", first, net_scalar(&net, OM_TYPE_FLOAT32, (float)i / COUNT));
  OmValue *x = with_int(net_op(&net, "Concat", parts, COUNT), "axis", 1);
  for (int i = 0; i < COUNT; i++)
    x = with_ints(OP("MaxPool", x), "kernel_shape", OM_INTS(1, 1));
  g_autoptr(OmPlan) plan = net_check(&net, x);
  g_assert_cmpuint(plan->layers->len, <, 3 * COUNT);
}

static void test_shared_constant_is_kept_once(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 2, 4, 4));
  OmValue *x = net_conv(&net, net.input, (Conv){8}), *mask = net_random(&net, OM_SHAPE(4, 4), 1, 0);
  for (int i = 0; i < 20; i++)
    x = OP("Add", x, mask);
  g_autoptr(OmPlan) plan = net_check(&net, x);
  guint constants = 0;
  for (guint i = 0; i < plan->buffers->len; i++)
    constants += ((OmBuffer *)plan->buffers->pdata[i])->constant != NULL;
  g_assert_cmpuint(constants, ==, 1);
}

/* Each view lists its channels, so a long chain of wide ones is left to the general operators. */
static void test_views_are_bounded(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 1, 1, 1));
  OmValue *x = net_conv(&net, net.input, (Conv){65536});
  for (int i = 0; i < 200; i++)
    x = OP("Abs", x);
  g_autoptr(OmPlan) plan = net_check(&net, x);
  g_assert_cmpuint(plan_count_layers(plan, "general"), >, 0);
}

static void test_view_is_copied_once(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 2, 4, 4));
  OmValue *x = net_conv(&net, net.input, (Conv){8});
  for (int i = 0; i < 3; i++)
    om_graph_add_output(net.graph, OP("Softmax", OP("Reshape", x, INTS(1 << i, -1))));
  g_autoptr(OmPlan) plan = net_check(&net, NULL);
  g_assert_cmpuint(plan_count_layers(plan, "copy"), ==, 1);
}

static void test_many_live_results(void)
{
  enum { LIVE = 1500 };
  g_auto(Net) net = net_new(OM_SHAPE(16));
  OmValue *parts[LIVE + 1];
  for (int i = 0; i < LIVE; i++)
    parts[i] = OP("Add", net.input, net_scalar(&net, OM_TYPE_FLOAT32, (float)i));
  parts[LIVE] = net.input;
  for (int i = 0; i < LIVE; i++)
    parts[LIVE] = OP("Sin", parts[LIVE]);
  g_autoptr(OmPlan) plan = net_check(&net, with_int(net_op(&net, "Concat", parts, LIVE + 1), "axis", 0));
  g_assert_cmpuint(plan->arena_size, <=, (LIVE + 2) * 128);
}

/* Staging this one pixel with its padding would take a gigabyte. */
static void test_vast_padding_is_not_staged(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 64, 1, 1));
  g_autoptr(OmPlan) plan = net_check(&net, net_conv(&net, net.input, (Conv){1, 3, 1, 1024, .same = TRUE}));
  g_assert_cmpuint(plan_count_layers(plan, "convolution"), ==, 0);
}

static void test_shared_bytes_with_other_zero_points(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 4, 3, 3));
  OmValue *filter = net_random_bytes(&net, OM_TYPE_UINT8, OM_SHAPE(4, 4, 1, 1)), *zero = NULL;
  for (int i = 0; i < 4; i++) {
    zero = i % 2 ? zero : net_scalar(&net, OM_TYPE_UINT8, (float)(100 + i));
    OmValue *scale = net_scalar(&net, OM_TYPE_FLOAT32, (float)(1 + i));
    om_graph_add_output(net.graph, OP("Conv", net.input, OP("DequantizeLinear", filter, scale, zero)));
  }
  om_plan_free(net_check(&net, NULL));
}

/* Every product is the largest that bytes can give, and their sum is past 32 bits. */
static void test_deep_quantised_sum(void)
{
  enum { DEPTH = 40000 };
  g_auto(Net) net = net_new(OM_SHAPE(1, DEPTH, 2, 2));
  g_autoptr(OmTensor) bytes = om_tensor_new(OM_TYPE_UINT8, OM_SHAPE(16, DEPTH, 1, 1), NULL);
  memset(bytes->data, 255, om_tensor_size(bytes));
  OmValue *scale = net_scalar(&net, OM_TYPE_FLOAT32, 1.0f / 256);
  OmValue *x = OP("Add", net_pool(&net, "MaxPool", net.input, 1, 1, 0), net_scalar(&net, OM_TYPE_FLOAT32, 9));
  x = OP("Conv", OP("DequantizeLinear", OP("QuantizeLinear", x, scale), scale),
         OP("DequantizeLinear", om_graph_add_constant(net.graph, NULL, bytes), scale));
  om_plan_free(net_check_within(&net, x, OM_PRECISION_F32, 1e-3));
}

/* A rule must read a node as its operator does, or its layers would not fit the inferred shapes. */
static void test_matmul_ignores_attributes_of_gemm(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(40, 3));
  OmValue *y = with_int(OP("MatMul", net.input, net_random(&net, OM_SHAPE(3, 20), 1, 0)), "transB", 1);
  om_node_set_float(y->producer, "alpha", 2);
  om_plan_free(net_check(&net, y));
}

static void test_space_to_depth_modes(void)
{
  for (int i = 0; i < 2; i++) {
    g_auto(Net) net = net_new(OM_SHAPE(1, 3, 4, 6));
    OmValue *y = with_int(OP("SpaceToDepth", net.input), "blocksize", 2);
    om_plan_free(net_check(&net, with_string(y, "mode", i ? "CRD" : "DCR")));
  }
}

static void test_zero_points_along_inputs(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 4, 3, 3));
  OmValue *filter =
      OP("DequantizeLinear", net_random_bytes(&net, OM_TYPE_UINT8, OM_SHAPE(4, 4, 1, 1)),
         net_scalar(&net, OM_TYPE_FLOAT32, 0.5f), net_random_bytes(&net, OM_TYPE_UINT8, OM_SHAPE(4)));
  om_plan_free(net_check(&net, OP("Conv", net.input, with_int(filter, "axis", 1))));
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  add_test_for_each_isa("/corners/ring-holds-a-band", test_ring_holds_a_band);
  add_test_for_each_isa("/corners/skipped-channels-stay-out", test_skipped_channels_stay_out);
  add_test_for_each_isa("/corners/picture-as-output", test_picture_as_output);
  add_test_for_each_isa("/corners/few-rows-on-many-cores", test_few_rows_on_many_cores);
  add_test_for_each_isa("/corners/large-average-needs-few-weights", test_large_average_needs_few_weights);
  add_test_for_each_isa("/corners/deep-quantised-sum", test_deep_quantised_sum);
  g_test_add_func("/corners/layers-grow-with-the-graph", test_layers_grow_with_the_graph);
  g_test_add_func("/corners/shared-constant-is-kept-once", test_shared_constant_is_kept_once);
  g_test_add_func("/corners/views-are-bounded", test_views_are_bounded);
  g_test_add_func("/corners/view-is-copied-once", test_view_is_copied_once);
  g_test_add_func("/corners/shared-bytes-with-other-zero-points", test_shared_bytes_with_other_zero_points);
  g_test_add_func("/corners/many-live-results", test_many_live_results);
  g_test_add_func("/corners/vast-padding-is-not-staged", test_vast_padding_is_not_staged);
  g_test_add_func("/corners/matmul-ignores-attributes-of-gemm", test_matmul_ignores_attributes_of_gemm);
  g_test_add_func("/corners/space-to-depth-modes", test_space_to_depth_modes);
  g_test_add_func("/corners/zero-points-along-inputs", test_zero_points_along_inputs);
  return g_test_run();
}
