/* The planner's passes: that each does its job, and that no mix of them changes a result. */
#include "net.h"

#include "base/tensor.h"
#include "support.h"

#include <string.h>

static OmValue *transpose(Net *net, OmValue *x, const int64_t *order, size_t count)
{
  return with_ints(net_op(net, "Transpose", OM_VALUES(x)), "perm", order, count);
}

static OmValue *reshape(Net *net, OmValue *x, const int64_t *dims, size_t count)
{
  return net_op(net, "Reshape", OM_VALUES(x, net_ints(net, dims, count)));
}

static OmValue *concat(Net *net, int axis, OmValue *a, OmValue *b)
{
  return with_int(net_op(net, "Concat", OM_VALUES(a, b)), "axis", axis);
}

static OmValue *slice(Net *net, OmValue *x, int64_t axis, int64_t first, int64_t end, int64_t step)
{
  return net_op(net, "Slice",
                OM_VALUES(x, net_ints(net, &first, 1), net_ints(net, &end, 1), net_ints(net, &axis, 1),
                          net_ints(net, &step, 1)));
}

static OmValue *shuffle(Net *net, OmValue *x)
{
  const OmShape s = net_shape(net, x);
  x = reshape(net, x, OM_INTS(s.dims[0], 2, s.dims[1] / 2, s.dims[2], s.dims[3]));
  return reshape(net, transpose(net, x, OM_INTS(0, 2, 1, 3, 4)), s.dims, 4);
}

static void test_shuffles_move_nothing(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 3, 9, 9));
  OmValue *x = net_conv(&net, net.input, (Conv){24});
  for (int unit = 0; unit < 3; unit++) {
    OmValue *branch = OP("Relu", net_conv(&net, slice(&net, x, 1, 12, 24, 1), (Conv){12}));
    x = shuffle(&net, concat(&net, 1, slice(&net, x, 1, 0, 12, 1), branch));
  }
  x = net_conv(&net, net_conv(&net, x, (Conv){24, 3, 2, .groups = 24}), (Conv){16});
  g_autoptr(OmPlan) plan = net_check(&net, transpose(&net, x, OM_INTS(0, 2, 3, 1)));
  g_assert_cmpuint(plan_count_layers(plan, "convolution") + plan_count_layers(plan, "depthwise"), ==,
                   plan->layers->len);
}

static void test_block_is_one_layer(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 3, 6, 6));
  OmValue *x = net_conv(&net, net.input, (Conv){16}), *given[4];
  for (int i = 0; i < 4; i++)
    given[i] = net_random(&net, OM_SHAPE(16), 0.5f, 1);
  OmValue *y =
      OP("BatchNormalization", net_conv(&net, x, (Conv){16}), given[0], given[1], given[2], given[3]);
  g_autoptr(OmPlan) plan =
      net_check(&net, transpose(&net, net_silu(&net, OP("Add", x, y)), OM_INTS(0, 2, 3, 1)));
  g_assert_cmpuint(plan->layers->len, ==, 2);
  const OmLayer *block = plan->layers->pdata[1];
  g_assert_cmpuint(block->n_absorbed, ==, block->steps->len);
}

static void test_spelled_out_activations(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 3, 4, 4));
#define NUMBER(value) net_scalar(&net, OM_TYPE_FLOAT32, value)
  OmValue *x = net_conv(&net, net.input, (Conv){16});
  x = OP("Div", OP("Mul", x, OP("Clip", OP("Add", x, NUMBER(3)), NUMBER(0), NUMBER(6))), NUMBER(6));
  x = OP("Mul", OP("Div", OP("Clip", OP("Add", x, NUMBER(3)), NUMBER(0), NUMBER(6)), NUMBER(6)), x);
  x = OP("Mul", OP("Mul", x, OP("Add", OP("Erf", OP("Div", x, NUMBER(G_SQRT2))), NUMBER(1))), NUMBER(0.5f));
  x = OP("Mul", OP("Mul", x, NUMBER(0.5f)), OP("Add", OP("Erf", OP("Div", x, NUMBER(G_SQRT2))), NUMBER(1)));
  x = OP("Mul", x, OP("HardSigmoid", x));
  g_autoptr(OmPlan) plan = net_check(&net, transpose(&net, x, OM_INTS(0, 2, 3, 1)));
  g_assert_cmpuint(plan->layers->len, ==, 1);
}

static void test_mixing_goes_before_enlarging(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 3, 8, 8));
  OmValue *fine = net_conv(&net, net.input, (Conv){16}),
          *coarse = net_conv(&net, net.input, (Conv){48, 1, 2});
  OmValue *y = net_conv(&net, concat(&net, 1, net_resize(&net, coarse, "nearest", "asymmetric", 8, 8), fine),
                        (Conv){32});
  g_autoptr(OmPlan) plan = net_check(&net, OP("Relu", y));
  double flop = 0;
  for (guint i = 0; i < plan->layers->len; i++)
    flop += ((OmLayer *)plan->layers->pdata[i])->flop;
  g_assert_cmpfloat(flop, ==, 2 * (64 * 3 * 16 + 16 * 3 * 48 + 16 * 48 * 32 + 64 * 16 * 32));
}

static void test_detector_head(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 3, 12, 8));
  OmValue *quarters[4], *levels[2];
  for (int i = 0; i < 4; i++)
    quarters[i] = slice(&net, slice(&net, net.input, 2, i % 2, G_MAXINT64, 2), 3, i / 2, G_MAXINT64, 2);
  OmValue *x = with_int(net_op(&net, "Concat", quarters, 4), "axis", 1);
  for (int i = 0; i < 2; i++) {
    x = net_conv(&net, x, (Conv){16, 3, 1 + i, .same = TRUE});
    levels[i] = reshape(
        &net, concat(&net, 1, net_conv(&net, x, (Conv){1}), OP("Sigmoid", net_conv(&net, x, (Conv){20}))),
        OM_INTS(1, 21, -1));
  }
  g_autoptr(OmPlan) plan =
      net_check(&net, transpose(&net, concat(&net, 2, levels[0], levels[1]), OM_INTS(0, 2, 1)));
  g_assert_cmpuint(plan_count_layers(plan, "space to depth"), ==, 1);
  g_assert_cmpuint(plan_count_layers(plan, "copy"), ==, 2);
  g_assert_cmpuint(plan_count_layers(plan, "general") + plan_count_layers(plan, "element-wise"), ==, 0);
}

static void test_outputs_that_are_not_their_own(void)
{
  g_auto(Net) net = net_new(OM_SHAPE(1, 3, 4, 4));
  OmValue *y = transpose(&net, net_conv(&net, net.input, (Conv){16}), OM_INTS(0, 2, 3, 1));
  OmValue *outputs[] = {net.input, net_random(&net, OM_SHAPE(5), 1, 0), y,
                        y,         reshape(&net, y, OM_INTS(-1)),       OP("NonZero", OP("Relu", net.input))};
  for (size_t i = 0; i < G_N_ELEMENTS(outputs); i++)
    om_graph_add_output(net.graph, outputs[i]);
  om_plan_free(net_check(&net, NULL));
}

/* Operators that skip rows, repeat them or read them from afar, and steps that no kernel absorbs. */
static OmValue *grow_unusually(Net *net, OmValue *x, const OmShape *s, int most_channels)
{
  const int channels = (int)s->dims[1], height = (int)s->dims[2], width = (int)s->dims[3];
  const gboolean depthwise = pick(0, 1);
  Conv conv = {depthwise ? channels : pick(1, most_channels),
               pick(1, 3),
               pick(1, 3),
               pick(1, 2),
               depthwise ? channels : 1,
               .pads = {pick(2, 6), 2, pick(2, 6), 2}};
  switch (pick(0, 7)) {
  case 0:
    return net_conv(net, x, conv);
  case 1:
    conv = (Conv){conv.outputs,
                  pick(3, 4),
                  height * width > 900 ? 1 : 2,
                  1,
                  conv.groups,
                  .pads = {pick(0, 1), 1, pick(0, 1), 1},
                  .transposed = TRUE};
    return net_conv(net, x, conv);
  case 2:
    return net_resize(net, x, pick(0, 1) ? "linear" : "nearest", "asymmetric", pick(1, 60), width);
  case 3:
    return net_pool(net, pick(0, 1) ? "MaxPool" : "AveragePool", x, 7, pick(1, 2), 3);
  case 4:
    return height % 2 || width % 2 ? x : with_int(net_op(net, "SpaceToDepth", OM_VALUES(x)), "blocksize", 2);
  case 5:
    return net_op(net, "Add",
                  OM_VALUES(x, net_random(net, OM_SHAPE(pick(0, 1) ? channels : 1, height, 1), 1, 0)));
  case 6:
    /* More steps than one layer takes. */
    for (int steps = pick(1, OM_MAX_STEPS); steps; steps--)
      x = net_op(net, "Sub",
                 OM_VALUES(net_op(net, "Abs", OM_VALUES(x)), net_scalar(net, OM_TYPE_FLOAT32, 0.05f)));
    return x;
  default:
    return net_op(net, "HardSwish", OM_VALUES(x));
  }
}

/* One more operator on an NCHW value. @earlier: the values so far. */
static OmValue *grow(Net *net, OmValue *x, const GPtrArray *earlier, int most_channels)
{
  const OmShape s = net_shape(net, x);
  const int channels = (int)s.dims[1], stride = MIN(s.dims[2], s.dims[3]) > 8 && pick(0, 4) == 0 ? 2 : 1;
  OmValue *other = earlier->pdata[pick(0, (int)earlier->len - 1)];
  const OmShape o = net_shape(net, other);
  const gboolean same_size = o.dims[2] == s.dims[2] && o.dims[3] == s.dims[3];
  switch (pick(0, 20)) {
  case 0:
  case 1:
    return net_conv(net, x, (Conv){pick(1, most_channels), 1, stride});
  case 2:
    return net_conv(net, x, (Conv){pick(1, most_channels), 3, stride, .same = TRUE});
  case 3:
  case 4:
    return net_conv(net, x, (Conv){channels, 1 + 2 * pick(1, 2), stride, pick(0, 2), channels, .same = TRUE});
  case 5:
    return pick(0, 1) ? net_silu(net, x) : net_op(net, "LeakyRelu", OM_VALUES(x));
  case 6:
    return net_pool(net, pick(0, 1) ? "MaxPool" : "AveragePool", x, 3, stride, 1);
  case 7:
    return channels % 2 ? x : shuffle(net, x);
  case 8:
    return slice(net, x, 1, pick(0, channels / 2), channels, pick(1, 2));
  case 9:
    return net_op(
        net, "Mul",
        OM_VALUES(x, net_op(net, "Sigmoid", OM_VALUES(net_op(net, "GlobalAveragePool", OM_VALUES(x))))));
  case 10:
    x = transpose(net, x, OM_INTS(0, 2, 3, 1));
    x = pick(0, 1) ? net_op(net, "Tanh", OM_VALUES(x))
                   : net_op(net, "Sub",
                            OM_VALUES(x, net_op(net, "ReduceMean",
                                                OM_VALUES(x, net_ints(net, OM_INTS(1, pick(2, 3)))))));
    return transpose(net, x, OM_INTS(0, 3, 1, 2));
  case 11:
    return net_op(net, "Add", OM_VALUES(x, net_random(net, OM_SHAPE(channels, 1, 1), 1, 0)));
  case 12:
  case 13:
    x = same_size ? x
                  : net_resize(net, x, pick(0, 1) ? "linear" : "nearest", "half_pixel", o.dims[2], o.dims[3]);
    return channels + o.dims[1] > 2 * most_channels ? x : concat(net, 1, x, other);
  case 14:
  case 15:
  case 16:
  case 17:
  case 18:
    return grow_unusually(net, x, &s, most_channels);
  default:
    return same_size ? net_op(net, "Add", OM_VALUES(net_conv(net, x, (Conv){(int)o.dims[1]}), other)) : x;
  }
}

static OmValue *grow_network(Net *net, int length, int most_channels)
{
  g_autoptr(GPtrArray) values = g_ptr_array_new();
  OmValue *x = net_conv(net, net->input, (Conv){most_channels, 3, .same = TRUE});
  for (int i = 0; i < length; i++) {
    g_ptr_array_add(values, x);
    x = grow(net, x, values, most_channels);
    if (pick(0, 15) == 0)
      om_graph_add_output(net->graph, x);
  }
  return x;
}

static void test_random_networks(void)
{
  for (int i = 0; i < 120; i++) {
    g_auto(Net) net = net_new(OM_SHAPE(i % 5 ? 1 : 2, 3, pick(1, 20), pick(1, 20)));
    om_plan_free(net_check_within(&net, grow_network(&net, pick(1, 14), 36), OM_PRECISION_F32, 1e-4));
  }
}

/* Rearranges a tensor of any rank in some way. */
static OmValue *rearrange(Net *net, OmValue *x)
{
  OmShape s = net_shape(net, x);
  const int axis = pick(0, s.rank - 1);
  int64_t order[OM_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  switch (pick(0, 7)) {
  case 0:
    if (s.rank > 4)
      return x;
    memmove(s.dims + axis + 1, s.dims + axis, (s.rank++ - axis) * sizeof *s.dims);
    s.dims[axis] = s.dims[axis] % 2 ? 1 : 2;
    s.dims[axis + 1] = -1;
    return reshape(net, x, s.dims, s.rank);
  case 1:
    if (axis == s.rank - 1)
      return x;
    memmove(s.dims + axis, s.dims + axis + 1, (--s.rank - axis) * sizeof *s.dims);
    s.dims[axis] = -1;
    return reshape(net, x, s.dims, s.rank);
  case 2:
    order[axis] = pick(0, s.rank - 1);
    order[order[axis]] = axis;
    return transpose(net, x, order, s.rank);
  case 3:
    return pick(0, 1) ? slice(net, x, axis, s.dims[axis] / 2, G_MAXINT64, 1)
                      : slice(net, x, axis, -1, G_MININT64, -1);
  case 4:
    return with_int(net_op(net, "Gather", OM_VALUES(x, net_ints(net, OM_INTS(-1, 0)))), "axis", axis);
  case 5:
    return concat(net, axis, x, net_op(net, "Sigmoid", OM_VALUES(x)));
  case 6:
    return net_op(net, "Add", OM_VALUES(x, net_random(net, OM_SHAPE(s.dims[s.rank - 1]), 1, 0)));
  default:
    return net_op(net, "MatMul",
                  OM_VALUES(x, net_random(net, OM_SHAPE(s.dims[s.rank - 1], pick(1, 6)), 0.5f, 0)));
  }
}

static void test_random_rearrangements(void)
{
  for (int i = 0; i < 1500; i++) {
    g_auto(Net) net = net_new(OM_SHAPE(pick(1, 2), 2, pick(1, 4), pick(1, 4)));
    OmValue *x = net_conv(&net, net.input, (Conv){(int[]){1, 2, 4, 6, 16}[i % 5]});
    for (int steps = pick(1, 7); steps; steps--)
      x = rearrange(&net, x);
    om_plan_free(net_check_within(&net, x, OM_PRECISION_F32, 1e-4));
  }
}

static void test_random_networks_in_bands(void)
{
  guint rings = 0;
  for (int i = 0; i < 60; i++) {
    om_cache_set_size(TINY_CACHE << i % 3);
    g_auto(Net) net = net_new(OM_SHAPE(i % 5 ? 1 : 2, 3, pick(20, 60), pick(16, 40)));
    g_autoptr(OmPlan) plan =
        net_check_within(&net, grow_network(&net, pick(4, 9), 24), OM_PRECISION_F32, 1e-4);
    rings += plan_count_rings(plan);
  }
  g_assert_cmpuint(rings, >=, 60);
}

/* Whatever the bars, the stack and the cores, a frame gives the bits that it gives alone and whole. */
static void test_bars_and_stacks_change_nothing(void)
{
  enum { MAX_OUTPUTS = 12 };
  for (int i = 0; i < 24; i++) {
    om_cache_set_size(TINY_CACHE << i % 3);
    const int height = pick(40, 70), width = i % 2 ? pick(4, 12) : pick(24, 48);
    const OmImageFormat image = {OM_IMAGE_PLANAR,         OM_TYPE_FLOAT32,    width, height, 3,
                                 .mean = {100, 110, 120}, .std = {60, 70, 80}};
    g_auto(Net) net = net_new(OM_SHAPE(1, 3, height, width));
    OmValue *output = grow_network(&net, pick(3, 9), i % 2 ? 160 : 24);
    g_autoptr(OmPlan) plan = net_plan(&net, output, &(OmPlanOptions){.image = &image});
    const OmRect bars[2] = {{0, pick(0, 15), width, pick(1, 24)}, {0, 0, width, pick(1, 39)}};
    for (int round = 0; round < 6; round++) {
      OmTensor *pictures[OM_MAX_STACK], *outputs[OM_MAX_STACK + 1][MAX_OUTPUTS] = {0};
      OmRow rows[OM_MAX_STACK];
      for (int f = 0; f < OM_MAX_STACK; f++) {
        pictures[f] = letterboxed_picture(&image, bars[f / 3], round == 4 ? 0 : 114);
        rows[f] = (OmRow){&pictures[f]->data, bars[f / 3], outputs[f]};
      }
      /* New memory has nothing right left in it from the round before. */
      OmExecutor *executor = om_executor_new(plan, NULL);
      plan_run(executor, rows, OM_MAX_STACK, round % 2);
      om_executor_free(executor);
      for (int f = 0; f < OM_MAX_STACK; f++) {
        run_on_poison(plan, &(OmRow){rows[f].inputs, {0, 0, width, height}, outputs[OM_MAX_STACK]}, 1);
        for (guint o = 0; o < plan->outputs->len; o++) {
          g_autoptr(OmTensor) got = outputs[f][o];
          g_autoptr(OmTensor) whole = g_steal_pointer(&outputs[OM_MAX_STACK][o]);
          g_assert_cmpmem(got->data, om_tensor_size(got), whole->data, om_tensor_size(whole));
        }
        om_tensor_unref(pictures[f]);
      }
    }
  }
}

static void test_bars_are_computed_once(void)
{
  const OmImageFormat image = {OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, 8, 32, 3, .std = {1, 1, 1}};
  const OmRect content = {0, 0, 8, 10};
  g_auto(Net) net = net_new(OM_SHAPE(1, 3, 32, 8));
  g_autoptr(OmPlan) plan = net_plan(&net, net_conv(&net, net.input, (Conv){4, 3, .same = TRUE}),
                                    &(OmPlanOptions){.image = &image});
  g_autoptr(OmTensor) picture = letterboxed_picture(&image, content, 114);
  OmExecutor *executor = om_executor_new(plan, NULL);
  OmTensor *outputs[5] = {NULL};
  for (int i = 0; i < 5; i++) {
    /* A byte deep in the bar, which a plan that still read the bar would notice. */
    ((uint8_t *)picture->data)[25 * 8] = i == 4 ? 0 : 114;
    plan_run(executor, &(OmRow){&picture->data, content, &outputs[i]}, 1, 1);
  }
  g_assert_cmpfloat(test_relative_error(outputs[4], outputs[0]), ==, 0);
  for (int i = 0; i < 5; i++)
    om_tensor_unref(outputs[i]);
  om_executor_free(executor);
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  add_test_for_each_isa("/planner/shuffles-move-nothing", test_shuffles_move_nothing);
  add_test_for_each_isa("/planner/block-is-one-layer", test_block_is_one_layer);
  add_test_for_each_isa("/planner/spelled-out-activations", test_spelled_out_activations);
  add_test_for_each_isa("/planner/mixing-goes-before-enlarging", test_mixing_goes_before_enlarging);
  add_test_for_each_isa("/planner/detector-head", test_detector_head);
  add_test_for_each_isa("/planner/outputs-that-are-not-their-own", test_outputs_that_are_not_their_own);
  add_test_for_each_isa("/planner/random-networks", test_random_networks);
  add_test_for_each_isa("/planner/random-rearrangements", test_random_rearrangements);
  add_test_for_each_isa("/planner/random-networks-in-bands", test_random_networks_in_bands);
  add_test_for_each_isa("/planner/bars-and-stacks-change-nothing", test_bars_and_stacks_change_nothing);
  add_test_for_each_isa("/planner/bars-are-computed-once", test_bars_are_computed_once);
  return g_test_run();
}
