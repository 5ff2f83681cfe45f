/* Each kind of layer against the plain operator, over a sweep of sizes, at each instruction set. */
#include "net.h"

#include <math.h>

/* A packed map of @channels, as a layer in the middle of a network gets it. */
static OmValue *packed(Net *net, int channels)
{
  return net_conv(net, net->input, (Conv){channels});
}

static OmValue *activate(Net *net, OmValue *x, int choice)
{
  static const char *const ops[] = {"Relu",        "LeakyRelu", "Sigmoid", "HardSwish",
                                    "HardSigmoid", "Gelu",      "Abs",     "Identity"};
  choice %= (int)G_N_ELEMENTS(ops) + 2;
  if (choice == G_N_ELEMENTS(ops))
    return net_silu(net, x);
  if (choice > (int)G_N_ELEMENTS(ops))
    return net_op(
        net, "Clip",
        OM_VALUES(x, net_scalar(net, OM_TYPE_FLOAT32, -0.25f), net_scalar(net, OM_TYPE_FLOAT32, 0.5f)));
  return net_op(net, ops[choice], OM_VALUES(x));
}

static void expect_only(OmPlan *plan, const char *kind, guint count)
{
  g_assert_cmpuint(plan_count_layers(plan, kind), ==, count);
  g_assert_cmpuint(plan_count_layers(plan, "general"), ==, 0);
  om_plan_free(plan);
}

static void test_pointwise(void)
{
  for (int width = 1; width <= 17; width++)
    for (int outputs = 1 + width % 3; outputs < 100; outputs += 7) {
      g_auto(Net) net = net_new(OM_SHAPE(1, 2, 1, width));
      OmValue *y = net_conv(&net, packed(&net, pick(1, 20)), (Conv){outputs, .no_bias = width % 2});
      expect_only(net_check(&net, activate(&net, y, outputs)), "convolution", 2);
    }
}

static void test_dense(void)
{
  for (int i = 0; i < 150; i++) {
    const int groups = i % 3 ? 1 : pick(2, 3);
    Conv conv = {groups * pick(2, 40),
                 pick(1, 5),
                 pick(1, 3),
                 pick(1, 2),
                 groups,
                 pick(1, 5),
                 {pick(0, 3), pick(0, 3), pick(0, 3), pick(0, 3)}};
    g_auto(Net) net = net_new(OM_SHAPE(pick(1, 2), groups * pick(1, 4), pick(9, 20), pick(9, 20)));
    OmValue *x = i % 2 ? net.input : packed(&net, groups * pick(1, 19));
    expect_only(net_check(&net, activate(&net, net_conv(&net, x, conv), i)), "depthwise", 0);
  }
}

static void test_winograd(void)
{
  for (int i = 0; i < 40; i++) {
    const int channels = 16 * pick(2, 5) - pick(0, 3);
    g_auto(Net) net = net_new(OM_SHAPE(1 + i % 2, 2, pick(15, 24), pick(15, 28)));
    OmValue *x = packed(&net, channels);
    OmValue *y = net_conv(
        &net, x,
        (Conv){channels, 3, .same = i % 3 != 0, .pads = {pick(0, 2), pick(0, 2), pick(0, 2), pick(0, 2)}});
    y = activate(&net, i % 3 == 1 ? OP("Add", x, y) : y, i);
    expect_only(net_check(&net, i % 3 == 2 ? OP("Add", y, x) : y), "winograd", 1);
  }
}

static void test_strided_winograd(void)
{
  for (int i = 0; i < 10; i++) {
    g_auto(Net) net = net_new(OM_SHAPE(1, 2, 63 + i % 2, 61 + i % 4));
    OmValue *y = net_conv(&net, packed(&net, pick(45, 48)),
                          (Conv){pick(61, 64), 3, 2, .pads = {pick(0, 1), pick(0, 1), 1, 1}});
    expect_only(net_check(&net, activate(&net, y, i)), "winograd", 1);
  }
}

static void test_depthwise(void)
{
  for (int i = 0; i < 240; i++) {
    const int channels = pick(2, 40), size = (int[]){3, 3, 5, 2, 7, 4}[i % 6],
              dilation = i % 5 ? 1 : pick(2, 3);
    const int pad = size / 2 * dilation;
    g_auto(Net) net = net_new(OM_SHAPE(1, 2, pick(1, 12), pick(1, 20)));
    Conv conv = {channels,
                 size,
                 i % 7 ? pick(1, 2) : 3,
                 dilation,
                 channels,
                 i % 11 ? 0 : pick(1, size),
                 {pad, pad + pick(0, 2), pad + pick(0, 1), pad}};
    expect_only(net_check(&net, activate(&net, net_conv(&net, packed(&net, channels), conv), i / 6)),
                "depthwise", 1);
  }
}

static void test_transposed(void)
{
  for (int i = 0; i < 40; i++) {
    const int channels = pick(2, 20), stride = pick(1, 3);
    g_auto(Net) net = net_new(OM_SHAPE(1, 2, pick(3, 9), pick(3, 9)));
    Conv conv = {i % 2 ? channels : pick(1, 20),
                 stride + pick(0, 2),
                 stride,
                 1,
                 i % 2 ? channels : 1,
                 stride + pick(0, 2),
                 {pick(0, 1), pick(0, 1), pick(0, 1), pick(0, 1)},
                 .transposed = TRUE};
    OmValue *y = with_ints(net_conv(&net, packed(&net, channels), conv), "output_padding",
                           OM_INTS(pick(0, stride - 1), 0));
    expect_only(net_check(&net, activate(&net, y, i)), "interleave", stride > 1);
  }
}

static void test_pooling(void)
{
  for (int i = 0; i < 120; i++) {
    const int size = (int[]){2, 3, 3, 5, 9, 4}[i % 6];
    g_auto(Net) net = net_new(OM_SHAPE(1, 2, pick(9, 14), pick(9, 20)));
    const gboolean average = i / 6 % 2;
    OmValue *y = net_pool(&net, average ? "AveragePool" : "MaxPool", packed(&net, pick(2, 40)), size,
                          pick(1, 2), pick(0, size / 2));
    with_int(y, "ceil_mode", pick(0, 1));
    if (average)
      with_int(y, "count_include_pad", pick(0, 1));
    g_autoptr(OmPlan) plan = net_check(&net, y);
    g_assert_cmpuint(plan_count_layers(plan, "general"), ==, 0);
  }
}

static void test_resize(void)
{
  static const char *const coordinates[] = {"half_pixel", "asymmetric", "align_corners",
                                            "pytorch_half_pixel"};
  for (int i = 0; i < 48; i++) {
    g_auto(Net) net = net_new(OM_SHAPE(1, 2, pick(1, 9), pick(1, 9)));
    OmValue *y = net_resize(&net, packed(&net, pick(1, 40)), i % 2 ? "linear" : "nearest",
                            coordinates[i / 2 % 4], pick(10, 20), pick(1, 20));
    expect_only(net_check(&net, y), "resize", 1);
  }
}

static void test_broadcasting(void)
{
  static const char *const ops[] = {"Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"};
  for (int i = 0; i < 7 * 16; i++) {
    const int channels = pick(2, 35), spread = i / 7;
    g_auto(Net) net = net_new(OM_SHAPE(2, 3, 5, 11));
    OmValue *x = OP("Sigmoid", packed(&net, channels));
    OmValue *other = net_random(
        &net,
        OM_SHAPE(spread & 1 ? 2 : 1, spread & 2 ? channels : 1, spread & 4 ? 5 : 1, spread & 8 ? 11 : 1),
        0.4f, 0.6f);
    OmValue *y = i % 7 == 6   ? OP("PRelu", OP("Sub", x, other), other)
                 : pick(0, 1) ? OP(ops[i % 7], x, other)
                              : OP(ops[i % 7], other, x);
    expect_only(net_check(&net, y), "convolution", 1);
  }
}

static void test_matrix_products(void)
{
  for (int i = 0; i < 40; i++) {
    const int depth = pick(1, 70), outputs = pick(1, 100);
    g_auto(Net) net =
        net_new(i % 2 ? OM_SHAPE(pick(1, 3), pick(1, 60), depth) : OM_SHAPE(pick(1, 110), depth));
    OmValue *bias = net_random(&net, OM_SHAPE(outputs), 1, 0), *y = NULL;
    if (i % 2) {
      y = OP("Add", OP("MatMul", net.input, net_random(&net, OM_SHAPE(depth, outputs), 0.2f, 0)), bias);
    } else {
      y = with_int(OP("Gemm", net.input, net_random(&net, OM_SHAPE(outputs, depth), 0.2f, 0), bias), "transB",
                   1);
      om_node_set_float(y->producer, "alpha", 0.5f);
      om_node_set_float(y->producer, "beta", 2);
    }
    expect_only(net_check(&net, activate(&net, y, i / 2)), "convolution", 1);
  }
}

/* Paired words add weights to inputs, so they rely on balancing to survive very different sizes. */
static void test_lopsided_sizes(void)
{
  enum { CHANNELS = 96 };
  for (int i = 0; i < 12; i++) {
    const int size = 1 + i % 2 * 2;
    g_auto(Net) net = net_new(OM_SHAPE(1, 2, 16, 20));
    OmValue *gains = net_random(&net, OM_SHAPE(CHANNELS, 1, 1), 0, 0),
            *rows = net_random(&net, OM_SHAPE(1, 16, 1), 0, 0);
    OmValue *x = OP("Mul", OP("Mul", OP("Relu", packed(&net, CHANNELS)), gains), rows);
    OmValue *y = net_conv(&net, x, (Conv){128, size, .same = TRUE, .no_bias = TRUE});
    float *gain = gains->constant->data, *weights = y->producer->inputs[1]->constant->data;
    for (int row = 0; row < 16; row++)
      ((float *)rows->constant->data)[row] = row % 5 ? ldexpf(1, (i / 2 - 3) * 8) : 0;
    for (int c = 0; c < CHANNELS; c++)
      gain[c] = ldexpf(1, pick(-12, 12));
    /* Every seventh input is dead, with the subnormal weights that training leaves. */
    for (int w = 0; w < 128 * CHANNELS * size * size; w++) {
      const int c = w / (size * size) % CHANNELS;
      weights[w] *= c % 7 ? 1 / gain[c] : 1e-40f;
    }
    om_plan_free(net_check(&net, y));
  }
}

static gboolean has_dot_products(void)
{
  return om_isa_get() == OM_ISA_AVX512DOT;
}

static void test_bf16(void)
{
  for (int i = 0; i < 20; i++) {
    g_auto(Net) net = net_new(OM_SHAPE(1, 2, pick(5, 12), pick(5, 12)));
    OmValue *y = net_conv(&net, packed(&net, pick(31, 70)),
                          (Conv){pick(49, 90), 1 + i % 2 * 2, 1 + i % 2, .same = TRUE});
    /* Eight bits of mantissa on each side of a product. */
    expect_only(net_check_within(&net, y, OM_PRECISION_BF16, 1.0 / 256), "convolution bf16",
                has_dot_products());
  }
}

/* Scales are powers of two and the input only moves, so that no level can round differently. */
static void test_quantised(void)
{
  for (int i = 0; i < 36; i++) {
    const int channels = pick(29, 70), outputs = pick(49, 90), size = 1 + i % 2 * 2;
    const OmType type = i / 2 % 2 ? OM_TYPE_INT8 : OM_TYPE_UINT8;
    const float middle = type == OM_TYPE_INT8 ? 0 : 128;
    g_auto(Net) net = net_new(OM_SHAPE(1, channels, pick(3, 9), pick(3, 9)));
    OmValue *x = net_pool(&net, "MaxPool", net.input, 2, 1, 0), *y = NULL, *conv = NULL;
    OmValue *weights = net_random_bytes(&net, type, OM_SHAPE(outputs, channels, size, size));
    OmValue *scale = net_scalar(&net, OM_TYPE_FLOAT32, 1.0f / 128),
            *zero = net_scalar(&net, type, middle + (float)pick(-30, 30));
    OmValue *weight_zero = net_scalar(&net, type, middle + (float)(i % 5 ? pick(-9, 9) : -128));
    if (i / 4 % 3 == 0) {
      x = OP("DequantizeLinear", OP("QuantizeLinear", x, scale, zero), scale, zero);
      y = conv = OP("Conv", x, OP("DequantizeLinear", weights, scale, weight_zero));
    } else if (i / 4 % 3 == 1) {
      OmValue *coarse = net_scalar(&net, OM_TYPE_FLOAT32, 0.25f);
      conv = OP("QLinearConv", OP("QuantizeLinear", x, scale, zero), scale, zero, weights, scale, weight_zero,
                coarse, zero);
      y = OP("DequantizeLinear", conv, coarse, zero);
    } else {
      x = OP("DynamicQuantizeLinear", x);
      OmValue *found_scale = om_node_add_output(x->producer, NULL),
              *found_zero = om_node_add_output(x->producer, NULL);
      conv = OP("ConvInteger", x, weights, found_zero, weight_zero);
      y = OP("Mul", with_int(OP("Cast", conv), "to", OM_TYPE_FLOAT32), found_scale);
    }
    with_ints(with_ints(conv, "pads", OM_INTS(size / 2, size / 2, size / 2, size / 2)), "strides",
              OM_INTS(1 + size / 2, 1));
    expect_only(net_check(&net, y), "convolution int8", has_dot_products());
  }
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  add_test_for_each_isa("/layers/pointwise", test_pointwise);
  add_test_for_each_isa("/layers/dense", test_dense);
  add_test_for_each_isa("/layers/winograd", test_winograd);
  add_test_for_each_isa("/layers/strided-winograd", test_strided_winograd);
  add_test_for_each_isa("/layers/depthwise", test_depthwise);
  add_test_for_each_isa("/layers/transposed", test_transposed);
  add_test_for_each_isa("/layers/pooling", test_pooling);
  add_test_for_each_isa("/layers/resize", test_resize);
  add_test_for_each_isa("/layers/broadcasting", test_broadcasting);
  add_test_for_each_isa("/layers/matrix-products", test_matrix_products);
  add_test_for_each_isa("/layers/lopsided-sizes", test_lopsided_sizes);
  add_test_for_each_isa("/layers/bf16", test_bf16);
  add_test_for_each_isa("/layers/quantised", test_quantised);
  return g_test_run();
}
