/* Quantised operators. Products of integers are exact, in int32, and are scaled once at the end. */
#include "backend/cpu/ops/product.h"
#include "backend/cpu/ops/registry.h"

#include <math.h>
#include <string.h>

static gboolean is_byte(OmType type)
{
  return type == OM_TYPE_UINT8 || type == OM_TYPE_INT8;
}

/* A scale and a zero point that broadcast to the tensor they describe. */
typedef struct {
  OmTensor scale, zero;
} Mapping;

/* A parameter as it broadcasts to @shape: one value, a list along @axis, or whatever shape it has. */
static OmTensor align(OmKernelContext *k, const OmTensor *parameter, const OmShape *shape, int64_t axis)
{
  static const int32_t zero = 0;
  OmTensor result = parameter ? *parameter : (OmTensor){OM_TYPE_INT32, {0}, (void *)&zero};
  if (om_tensor_count(&result) == 1)
    result.shape.rank = 0;
  if (result.shape.rank == 1)
    for (int i = om_kernel_axis(k, axis, shape->rank) + 1; i < shape->rank; i++)
      result.shape.dims[result.shape.rank++] = 1;
  om_kernel_require_broadcast(k, &result.shape, shape);
  return result;
}

/* Repeats each value of a parameter over its block. */
static OmTensor spread(OmKernelContext *k, const OmTensor *parameter, const OmShape *shape, int axis,
                       int64_t block)
{
  OmShape blocks = *shape;
  blocks.dims[axis] = shape->dims[axis] ? (shape->dims[axis] - 1) / block + 1 : 0;
  om_kernel_require_fit(k, om_shape_equal(&parameter->shape, &blocks), &parameter->shape, &blocks);
  OmTensor result = om_kernel_scratch(k, parameter->type, shape);
  int64_t *indices = SCRATCH(int64_t, shape->dims[axis]);
  for (int64_t i = 0; indices && i < shape->dims[axis]; i++)
    indices[i] = i / block;
  if (indices)
    om_tensor_gather(result.data, parameter, axis, indices, shape->dims[axis]);
  return result;
}

static Mapping read_mapping(OmKernelContext *k)
{
  const OmShape *shape = &IN(0)->shape;
  int64_t axis = om_kernel_int(k, "axis", 1), block = om_kernel_int(k, "block_size", 0);
  if (block <= 0 || om_tensor_count(IN(1)) == 1)
    return (Mapping){align(k, IN(1), shape, axis), align(k, IN(2), shape, axis)};
  int along = om_kernel_axis(k, axis, shape->rank);
  return (Mapping){spread(k, IN(1), shape, along, block),
                   IN(2) ? spread(k, IN(2), shape, along, block) : align(k, NULL, shape, 0)};
}

static int32_t whole_at(const void *at, OmType type)
{
  switch (type) {
  case OM_TYPE_UINT8:
    return *(const uint8_t *)at;
  case OM_TYPE_INT8:
    return *(const int8_t *)at;
  case OM_TYPE_UINT16:
    return *(const uint16_t *)at;
  case OM_TYPE_INT16:
    return *(const int16_t *)at;
  default:
    return *(const int32_t *)at;
  }
}

/* In both row functions the operands are the result, the source, the scale and the zero point, and @data is
 * the types of the quantised values and of the zero point. */
static void quantise_row(char *const *at, const int64_t *steps, int64_t count, gconstpointer data)
{
  const OmType *types = data;
  gboolean is_signed = types[0] == OM_TYPE_INT8 || types[0] == OM_TYPE_INT16;
  if (is_byte(types[0]) && steps[0] == 1 && !steps[2] && !steps[3]) {
    om_rows()->quantise(at[0], is_signed, (float *)at[1], *(float *)at[2], whole_at(at[3], types[1]), count);
    return;
  }
  float levels = is_byte(types[0]) ? 256 : 65536, low = is_signed ? -levels / 2 : 0;
  for (int64_t i = 0; i < count; i++) {
    float value = nearbyintf(*(float *)(at[1] + i * steps[1]) / *(float *)(at[2] + i * steps[2]));
    int32_t level =
        (int32_t)fminf(fmaxf(value + (float)whole_at(at[3] + i * steps[3], types[1]), low), low + levels - 1);
    if (is_byte(types[0]))
      at[0][i * steps[0]] = (char)level;
    else
      *(uint16_t *)(at[0] + i * steps[0]) = (uint16_t)level;
  }
}

static void dequantise_row(char *const *at, const int64_t *steps, int64_t count, gconstpointer data)
{
  const OmType *types = data;
  if (is_byte(types[0]) && steps[1] == 1 && !steps[2] && !steps[3]) {
    om_rows()->dequantise((float *)at[0], at[1], types[0] == OM_TYPE_INT8, *(float *)at[2],
                          whole_at(at[3], types[1]), count);
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    int64_t level =
        (int64_t)whole_at(at[1] + i * steps[1], types[0]) - whole_at(at[3] + i * steps[3], types[1]);
    *(float *)(at[0] + i * steps[0]) = (float)level * *(float *)(at[2] + i * steps[2]);
  }
}

static void quantise(const OmTensor *y, const OmTensor *x, const Mapping *mapping)
{
  OmWalk walk = OM_WALK(&y->shape, y, x, &mapping->scale, &mapping->zero);
  om_walk_run(&walk, quantise_row, (OmType[]){y->type, mapping->zero.type});
}

static void dequantise(const OmTensor *y, const OmTensor *x, const Mapping *mapping)
{
  OmWalk walk = OM_WALK(&y->shape, y, x, &mapping->scale, &mapping->zero);
  om_walk_run(&walk, dequantise_row, (OmType[]){x->type, mapping->zero.type});
}

static OmType quantised_type(OmKernelContext *k, guint index)
{
  OmType type = IN(2) ? IN(2)->type : om_kernel_type(k, "output_dtype", OM_TYPE_UINT8);
  if (!is_byte(type) && type != OM_TYPE_UINT16 && type != OM_TYPE_INT16)
    om_kernel_refuse(k, "a type other than 8-bit or 16-bit integers");
  return type;
}

static void op_quantize_linear(OmKernelContext *k)
{
  Mapping mapping = read_mapping(k);
  OmTensor *y = om_kernel_output(k, 0, &IN(0)->shape);
  if (y)
    quantise(y, IN(0), &mapping);
}

static void op_dequantize_linear(OmKernelContext *k)
{
  OmType type = IN(0)->type;
  if (!is_byte(type) && type != OM_TYPE_UINT16 && type != OM_TYPE_INT16 && type != OM_TYPE_INT32)
    om_kernel_refuse(k, "a type other than 8-bit, 16-bit or 32-bit integers");
  Mapping mapping = read_mapping(k);
  OmTensor *y = om_kernel_output(k, 0, &IN(0)->shape);
  if (y)
    dequantise(y, IN(0), &mapping);
}

static void op_dynamic_quantize_linear(OmKernelContext *k)
{
  const OmTensor *x = IN(0);
  OmTensor *y = om_kernel_output(k, 0, &x->shape);
  OmTensor *scale = om_kernel_output(k, 1, &(OmShape){0}), *zero = om_kernel_output(k, 2, &(OmShape){0});
  if (!scale || !zero)
    return;
  float low = om_rows()->reduce(OM_BINARY_MIN, 0, x->data, om_shape_count(&x->shape));
  float high = om_rows()->reduce(OM_BINARY_MAX, 0, x->data, om_shape_count(&x->shape));
  float step = *(float *)scale->data = high == low ? 1 : (high - low) / 255;
  *(uint8_t *)zero->data = (uint8_t)nearbyintf(fminf(fmaxf(-low / step, 0), 255));
  if (y)
    quantise(y, x, &(Mapping){*scale, *zero});
}

static void centre_row(char *const *at, const int64_t *steps, int64_t count, gconstpointer data)
{
  const OmType *types = data;
  for (int64_t i = 0; i < count; i++)
    *(int32_t *)(at[0] + i * steps[0]) =
        whole_at(at[1] + i * steps[1], types[0]) - whole_at(at[2] + i * steps[2], types[1]);
}

/* An input less its zero point, as int32 in the workspace. */
static OmTensor centre(OmKernelContext *k, guint input, guint zero_input, int64_t axis)
{
  const OmTensor *x = IN(input);
  OmTensor zero = align(k, IN(zero_input), &x->shape, axis),
           result = om_kernel_scratch(k, OM_TYPE_INT32, &x->shape);
  OmWalk walk = OM_WALK(&x->shape, &result, x, &zero);
  if (result.data)
    om_walk_run(&walk, centre_row, (OmType[]){x->type, zero.type});
  return result;
}

/* The QLinear operators take a value, a scale and a zero point for each of two operands, and then the scale
 * and zero point of the result. This asks for the output and gives the int32 tensor to sum into. */
typedef struct {
  OmTensor sums, scales[3], zero;
  OmTensor *y;
} Requantiser;

static Requantiser requantiser_new(OmKernelContext *k, const OmShape *shape, int64_t left_axis,
                                   int64_t right_axis)
{
  Requantiser self = {.y = om_kernel_output(k, 0, shape), .sums = om_kernel_scratch(k, OM_TYPE_INT32, shape)};
  self.scales[0] = align(k, IN(1), shape, left_axis);
  self.scales[1] = align(k, IN(4), shape, right_axis);
  self.scales[2] = align(k, IN(6), shape, left_axis);
  self.zero = align(k, IN(7), shape, left_axis);
  return self;
}

static void requantise(OmKernelContext *k, const Requantiser *self)
{
  OmShape shape = {0};
  for (int i = 0; i < 3; i++)
    om_kernel_broadcast(k, &shape, &self->scales[i].shape);
  Mapping scaling = {om_kernel_scratch(k, OM_TYPE_FLOAT32, &shape), align(k, NULL, &shape, 0)};
  OmTensor real = om_kernel_scratch(k, OM_TYPE_FLOAT32, &self->sums.shape);
  if (k->error)
    return;
  om_tensor_binary(OM_BINARY_MUL, &scaling.scale, &self->scales[0], &self->scales[1]);
  om_tensor_binary(OM_BINARY_DIV, &scaling.scale, &scaling.scale, &self->scales[2]);
  dequantise(&real, &self->sums, &scaling);
  quantise(self->y, &real, &(Mapping){*OM_SCALAR(1), self->zero});
}

static OmType requantised_type(OmKernelContext *k, guint index)
{
  return IN(7)->type;
}

static void op_conv_integer(OmKernelContext *k)
{
  OmWindowGrid window;
  OmShape shape;
  OmTensor x = centre(k, 0, 2, 1), filters = centre(k, 1, 3, 0);
  OmTensor *y = om_conv_read(k, &window, &shape, &x, &filters, NULL) ? om_kernel_output(k, 0, &shape) : NULL;
  if (y)
    om_conv_run(k, &window, y, &x, &filters, NULL);
}

static void op_qlinear_conv(OmKernelContext *k)
{
  OmWindowGrid window;
  OmShape shape;
  OmTensor x = centre(k, 0, 2, 1), filters = centre(k, 3, 5, 0);
  if (!om_conv_read(k, &window, &shape, &x, &filters, IN(8)))
    return;
  Requantiser result = requantiser_new(k, &shape, 0, 1);
  if (result.y && !k->error) {
    om_conv_run(k, &window, &result.sums, &x, &filters, IN(8));
    requantise(k, &result);
  }
}

static void op_matmul_integer(OmKernelContext *k)
{
  OmTensor a = centre(k, 0, 2, -2), b = centre(k, 1, 3, -1);
  OmShape shape = om_matmul_shape(k, &a.shape, &b.shape);
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (y)
    om_matmul_run(k, y, &a, &b);
}

static void op_qlinear_matmul(OmKernelContext *k)
{
  OmTensor a = centre(k, 0, 2, -2), b = centre(k, 3, 5, -1);
  OmShape shape = om_matmul_shape(k, &a.shape, &b.shape);
  Requantiser result = requantiser_new(k, &shape, -2, -1);
  if (result.y && !k->error) {
    om_matmul_run(k, &result.sums, &a, &b);
    requantise(k, &result);
  }
}

const OmKernel om_quantise_kernels[] = {
    {"ConvInteger", "qqq?q?>n", op_conv_integer},
    {"DequantizeLinear", "NfN?>f", op_dequantize_linear},
    {"DynamicQuantizeLinear", "f>qfq", op_dynamic_quantize_linear},
    {"MatMulInteger", "qqq?q?>n", op_matmul_integer},
    {"QLinearConv", "qfqqfqfqn?>A", op_qlinear_conv, .output_type = requantised_type},
    {"QLinearMatMul", "qfqqfqfq>A", op_qlinear_matmul, .output_type = requantised_type},
    {"QuantizeLinear", "rfA?>A", op_quantize_linear, .output_type = quantised_type},
    {NULL},
};
