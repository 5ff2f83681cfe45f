/* The vector inner loops of the general operators, on contiguous float32. A result may replace an input. */
#pragma once

#include "base/isa.h"

#include <om/tensor.h>

typedef enum {
  OM_UNARY_NONE, /* stands for a function that has no vector form */
  OM_UNARY_ABS,
  OM_UNARY_NEG,
  OM_UNARY_SQRT,
  OM_UNARY_RECIPROCAL,
  OM_UNARY_FLOOR,
  OM_UNARY_CEIL,
  OM_UNARY_ROUND,
  OM_UNARY_EXP,
  OM_UNARY_LOG,
  OM_UNARY_ERF,
  OM_UNARY_TANH,
  OM_UNARY_SIGMOID,
  OM_UNARY_SOFTPLUS,
  OM_UNARY_MISH,
  OM_UNARY_GELU,
  OM_UNARY_GELU_TANH,
  OM_UNARY_AFFINE,       /* a x + b */
  OM_UNARY_CLIP,         /* from a to b */
  OM_UNARY_LEAKY_RELU,   /* slope a */
  OM_UNARY_HARD_SIGMOID, /* of a x + b */
  OM_UNARY_HARD_SWISH,
  OM_UNARY_SWISH, /* x sigmoid(a x) */
  OM_UNARY_ELU,   /* b (x or a (e^x - 1)) */
} OmUnaryOp;

typedef enum {
  OM_BINARY_ADD,
  OM_BINARY_SUB,
  OM_BINARY_MUL,
  OM_BINARY_DIV,
  OM_BINARY_MAX,
  OM_BINARY_MIN,
  OM_BINARY_PRELU,
  /* These give bool. */
  OM_BINARY_EQUAL,
  OM_BINARY_LESS,
  OM_BINARY_LESS_EQUAL,
  OM_BINARY_GREATER,
  OM_BINARY_GREATER_EQUAL,
  /* These have no vector form. */
  OM_BINARY_POW,
  OM_BINARY_MOD,
  OM_BINARY_FMOD,
  OM_BINARY_AND,
  OM_BINARY_OR,
  OM_BINARY_XOR,
  OM_BINARY_SHIFT_LEFT,
  OM_BINARY_SHIFT_RIGHT,
} OmBinaryOp;

/* c = a b, or c += a b, on float32 or on int32. Strides count elements; rows of b and c are contiguous. */
typedef struct {
  int64_t rows, columns, depth;
  const void *a;
  int64_t a_row, a_step;
  const void *b;
  int64_t b_row;
  void *c;
  int64_t c_row;
  gboolean accumulate, integer;
} OmProduct;

typedef struct {
  void (*unary)(OmUnaryOp op, float *y, const float *x, int64_t count, float a, float b);
  /* An operand that does not @move is one value. */
  void (*binary)(OmBinaryOp op, void *y, const float *a, gboolean a_moves, const float *b, gboolean b_moves,
                 int64_t count);
  /* Folds a row into @start with ADD, MUL, MAX or MIN. */
  float (*reduce)(OmBinaryOp op, float start, const float *x, int64_t count);
  /* y += weight x */
  void (*accumulate)(float *y, const float *x, float weight, int64_t count);
  /* Down each of @columns columns of @length values, which are @stride apart; or along one contiguous row if
   * @stride is 1. */
  void (*softmax)(float *y, const float *x, int64_t length, int64_t stride, int64_t columns, gboolean log);
  /* The sum of (x - mean)^2. */
  float (*deviation)(const float *x, float mean, int64_t count);
  /* y = (x - mean) factor scale + bias, where the rows @scale and @bias may be NULL. */
  void (*normalise)(float *y, const float *x, float mean, float factor, const float *scale, const float *bias,
                    int64_t count);
  /* Of 4-byte elements, from @rows rows of @columns. Strides are in bytes. */
  void (*transpose)(char *to, int64_t to_row, const char *from, int64_t from_row, int64_t rows,
                    int64_t columns);
  /* y = round(x / scale) + zero, held to the range of int8 or uint8; and back. */
  void (*quantise)(void *y, gboolean is_signed, const float *x, float scale, int zero, int64_t count);
  void (*dequantise)(float *y, const void *x, gboolean is_signed, float scale, int zero, int64_t count);
  /* As om_type_convert(), for the pairs of types that carry pictures and sums. FALSE for any other pair. */
  gboolean (*cast)(void *to, OmType to_type, const void *from, OmType from_type, int64_t count);
  /* y[i] is the sum over t of weights[t * count + i] x[offsets[t * count + i]], without negative offsets. */
  void (*sample)(float *y, const float *x, const int32_t *offsets, const float *weights, int taps,
                 int64_t count);
  void (*integer_product)(const OmProduct *product);
} OmRows;

OM_ISA_DECLARE(const OmRows, om_rows_table);

static inline const OmRows *om_rows(void)
{
  return OM_ISA_CHOOSE(om_rows_table);
}
