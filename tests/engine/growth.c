/* Graphs that cost a file little, and whose plans must not grow out of proportion to it. */
#include "net.h"

#include "backend/cpu/plan/backdrop.h"

/* The planner stops making layers once their tables and copies pass its budget. */
static void assert_ends_in_calls(Net *net, OmValue *output)
{
  g_autoptr(OmPlan) plan = net_plan(net, output, &(OmPlanOptions){0});
  g_assert_cmpuint(plan_count_layers(plan, "general"), >, 0);
}

/* A reshaped constant is free, but each is another value. */
static void test_copies_of_one_constant(void)
{
  enum { SIDE = 2048 };
  g_auto(Net) net = net_new(OM_SHAPE(1, 1, SIDE, SIDE));
  OmValue *x = net_conv(&net, net.input, (Conv){1}), *flat = OP("ConstantOfShape", INTS(SIDE * SIDE));
  for (int i = 0; i < 15; i++)
    x = OP("Add", x, OP("Reshape", flat, INTS(SIDE, SIDE)));
  assert_ends_in_calls(&net, x);
}

/* Each copy of the resizing has a table for its columns. */
static void test_readers_of_one_resize(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 1, 1, 2));
  OmValue *wide = net_resize(&net, net_conv(&net, net.input, (Conv){1}), "nearest", "asymmetric", 1, 1 << 18);
  OmValue *filter = net_random(&net, OM_SHAPE(1, 1, 1, 1), 1, 0), *sum = wide;
  for (int i = 0; i < 70; i++)
    sum = OP("Add", sum, OP("Conv", wide, filter));
  assert_ends_in_calls(&net, sum);
}

/* Listing each tap for all the channels between these two would take billions of steps. */
static void test_far_apart_channels_are_joined(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 1, 8, 8));
  OmValue *x = with_int(OP("Gather", net_conv(&net, net.input, (Conv){65536}), INTS(0, -1)), "axis", 1);
  g_autoptr(OmPlan) plan = net_check(&net, net_conv(&net, x, (Conv){1, 101, .same = TRUE}));
  for (guint i = 0; i < plan->stages->len; i++)
    g_assert_cmpuint(g_array_index(plan->stages, OmStage, i).scratch_size, <, 1 << 20);
}

static void test_bands(void)
{
  om_cache_set_size(1 << 20);
  g_auto(Net) net = net_new(OM_SHAPE(1, 16, 16384, 256));
  OmValue *filter = net_random(&net, OM_SHAPE(16, 16, 1, 1), 1, 0), *x = net.input;
  for (int i = 0; i < 300; i++)
    x = OP("Conv", x, filter);
  g_autoptr(OmPlan) plan = net_plan(&net, x, &(OmPlanOptions){0});
  om_cache_set_size(0);
  guint bands = 0;
  for (guint i = 0; i < plan->stages->len; i++)
    bands += g_array_index(plan->stages, OmStage, i).bands->len;
  g_assert_cmpuint(bands, >, 100000);
  g_assert_cmpuint(bands, <, 1500000);
}

/* A mean needs the bars of its input too, so each of these would record 30 MiB of them. */
static void test_record_of_the_bars(void)
{
  const OmImageFormat image = {OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, 512, 1024, 1, .std = {1}};
  const OmRect content = {0, 0, 512, 64};
  g_autoptr(OmTensor) picture = letterboxed_picture(&image, content, 114);
  for (int count = 1; count <= 9; count += 8) {
    g_auto(Net) net = net_new(OM_SHAPE(1, 1, image.height, image.width));
    for (int i = 0; i < count; i++)
      om_graph_add_output(net.graph, OP("GlobalAveragePool", net_conv(&net, net.input, (Conv){16})));
    g_autoptr(OmPlan) plan = net_plan(&net, NULL, &(OmPlanOptions){.image = &image});
    OmBackdrop *backdrop = NULL;
    gboolean record = FALSE;
    for (int sighting = 0; sighting < 3; sighting++)
      backdrop = om_backdrop_acquire(plan, picture->data, (OmRange){0, content.height}, &record);
    g_assert_cmpint(backdrop->varying[plan->picture->index].end, ==,
                    count == 1 ? content.height : image.height);
    om_backdrop_release(plan, backdrop, FALSE);
  }
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/growth/copies-of-one-constant", test_copies_of_one_constant);
  g_test_add_func("/growth/readers-of-one-resize", test_readers_of_one_resize);
  g_test_add_func("/growth/far-apart-channels-are-joined", test_far_apart_channels_are_joined);
  g_test_add_func("/growth/bands", test_bands);
  g_test_add_func("/growth/record-of-the-bars", test_record_of_the_bars);
  return g_test_run();
}
