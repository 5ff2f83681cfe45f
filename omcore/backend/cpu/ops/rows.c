#include "backend/cpu/ops/rows.h"

#include "backend/cpu/ops/rowmath.h"
#include "base/half.h"

typedef int8_t vbyte __attribute__((vector_size(OM_LANES)));
typedef uint32_t vword __attribute__((vector_size(OM_LANES * 4)));

/* Runs the statement on each vector of a row, with `i` its start and `n` its number of lanes. It is written
 * out twice so that `n` is a constant in the loop. */
#define EACH_VECTOR(count, ...)                                                                              \
  do {                                                                                                       \
    int64_t i = 0;                                                                                           \
    for (const int n = OM_LANES; i + n <= (count); i += n) {                                                 \
      __VA_ARGS__;                                                                                           \
    }                                                                                                        \
    const int n = (int)((count)-i);                                                                          \
    if (n > 0) {                                                                                             \
      __VA_ARGS__;                                                                                           \
    }                                                                                                        \
  } while (0)

OM_INLINE vfloat load(const float *from, int n)
{
  return n == OM_LANES ? vload(from) : vload_part(from, n);
}

OM_INLINE vfloat load_or(const float *from, int n, float otherwise)
{
  return n == OM_LANES ? vload(from) : vselect(vlane_numbers() < n, vload_part(from, n), vsplat(otherwise));
}

OM_INLINE void store(float *to, vfloat value, int n)
{
  if (n == OM_LANES)
    vstore(to, value);
  else
    vstore_part(to, value, n);
}

OM_INLINE void store_bytes(char *to, vint value, int n)
{
  vbyte bytes = __builtin_convertvector(value, vbyte);
  memcpy(to, &bytes, n);
}

OM_INLINE vfloat clamp(vfloat x, float low, float high)
{
  return vmin(vsplat(high), vmax(vsplat(low), x));
}

OM_INLINE vfloat gelu(vfloat x)
{
  vfloat tail = 0.5f * row_erfc(row_abs(x) * 0.707106781f);
  return x * vselect(x < 0.0f, tail, 1.0f - tail);
}

static void unary(OmUnaryOp op, float *y, const float *from, int64_t count, float a, float b)
{
#define UNARY(name, expression)                                                                              \
  case OM_UNARY_##name:                                                                                      \
    EACH_VECTOR(count, vfloat x = load(from + i, n); store(y + i, expression, n));                           \
    break

  switch (op) {
    UNARY(NONE, x);
    UNARY(ABS, row_abs(x));
    UNARY(NEG, -x);
    UNARY(SQRT, row_sqrt(x));
    UNARY(RECIPROCAL, 1.0f / x);
    UNARY(FLOOR, row_floor(x));
    UNARY(CEIL, -row_floor(-x));
    UNARY(ROUND, row_round(x));
    UNARY(EXP, row_exp(x));
    UNARY(LOG, row_log(x));
    UNARY(ERF, row_erf(x));
    UNARY(TANH, row_tanh(x));
    UNARY(SIGMOID, 1.0f / (1.0f + row_exp(-x)));
    UNARY(SOFTPLUS, row_softplus(x));
    UNARY(MISH, (x * row_tanh(row_softplus(x))));
    UNARY(GELU, gelu(x));
    UNARY(GELU_TANH, (x * vsigmoid(x * (1.59576912f + 0.0713548163f * x * x))));
    UNARY(AFFINE, (a * x + b));
    UNARY(CLIP, clamp(x, a, b));
    UNARY(LEAKY_RELU, vselect(x < 0.0f, a * x, x));
    UNARY(HARD_SIGMOID, clamp(a * x + b, 0, 1));
    UNARY(HARD_SWISH, (x * clamp(x * (1.0f / 6) + 0.5f, 0, 1)));
    UNARY(SWISH, (x * vsigmoid(a * x)));
    UNARY(ELU, (b * vselect(x < 0.0f, a * (vexp(x) - 1.0f), x)));
  }
}

static void binary(OmBinaryOp op, void *y, const float *left, gboolean left_moves, const float *right,
                   gboolean right_moves, int64_t count)
{
#define BINARY(name, statement)                                                                              \
  case OM_BINARY_##name:                                                                                     \
    EACH_VECTOR(count, vfloat a = left_moves ? load(left + i, n) : first_left;                               \
                vfloat b = right_moves ? load(right + i, n) : first_right; statement);                       \
    break
#define ARITHMETIC(name, expression) BINARY(name, store((float *)y + i, expression, n))
#define COMPARISON(name, expression) BINARY(name, store_bytes((char *)y + i, -(expression), n))

  vfloat first_left = vsplat(*left), first_right = vsplat(*right);
  switch (op) {
    ARITHMETIC(ADD, a + b);
    ARITHMETIC(SUB, a - b);
    ARITHMETIC(MUL, (a * b));
    ARITHMETIC(DIV, a / b);
    ARITHMETIC(MAX, row_max(a, b));
    ARITHMETIC(MIN, row_min(a, b));
    ARITHMETIC(PRELU, vselect(a < 0.0f, a * b, a));
    COMPARISON(EQUAL, a == b);
    COMPARISON(LESS, a < b);
    COMPARISON(LESS_EQUAL, a <= b);
    COMPARISON(GREATER, a > b);
    COMPARISON(GREATER_EQUAL, a >= b);
  default:
    g_assert_not_reached();
  }
}

OM_INLINE vfloat combine(OmBinaryOp op, vfloat a, vfloat b)
{
  return op == OM_BINARY_ADD   ? a + b
         : op == OM_BINARY_MUL ? a * b
         : op == OM_BINARY_MAX ? row_max(a, b)
                               : row_min(a, b);
}

/* Every lane of the result has all lanes combined. */
OM_INLINE vfloat across(OmBinaryOp op, vfloat value)
{
#define SWAP2(d, i) (i) ^ (d), ((i) + 1) ^ (d)
#define SWAP4(d, i) SWAP2(d, i), SWAP2(d, (i) + 2)
#define SWAP8(d, i) SWAP4(d, i), SWAP4(d, (i) + 4)
#define SWAP16(d, i) SWAP8(d, i), SWAP8(d, (i) + 8)
#ifdef __clang__
#define SWAPPED(d) __builtin_shufflevector(value, value, G_PASTE(SWAP, OM_LANES)((d) % OM_LANES, 0))
#else
#define SWAPPED(d) __builtin_shuffle(value, (vint){G_PASTE(SWAP, OM_LANES)((d) % OM_LANES, 0)})
#endif
  if (OM_LANES > 8)
    value = combine(op, value, SWAPPED(8));
  if (OM_LANES > 4)
    value = combine(op, value, SWAPPED(4));
  value = combine(op, value, SWAPPED(2));
  return combine(op, value, SWAPPED(1));
}

OM_INLINE float reduce_with(OmBinaryOp op, float neutral, float start, const float *x, int64_t count)
{
  vfloat total = vsplat(neutral);
  /* Four chains hide the latency, and blocks keep the rounding error of a long sum small. */
  while (count >= 4 * OM_LANES) {
    vfloat part[4] = {vsplat(neutral), vsplat(neutral), vsplat(neutral), vsplat(neutral)};
    for (int block = 0; block < 64 && count >= 4 * OM_LANES; block++, count -= 4 * OM_LANES) {
      OM_UNROLL
      for (int j = 0; j < 4; j++, x += OM_LANES)
        part[j] = combine(op, part[j], vload(x));
    }
    total = combine(op, total, combine(op, combine(op, part[0], part[1]), combine(op, part[2], part[3])));
  }
  EACH_VECTOR(count, total = combine(op, total, load_or(x + i, n, neutral)));
  return combine(op, vsplat(start), across(op, total))[0];
}

static float reduce(OmBinaryOp op, float start, const float *x, int64_t count)
{
  switch (op) {
  case OM_BINARY_ADD:
    return reduce_with(OM_BINARY_ADD, 0, start, x, count);
  case OM_BINARY_MUL:
    return reduce_with(OM_BINARY_MUL, 1, start, x, count);
  case OM_BINARY_MAX:
    return reduce_with(OM_BINARY_MAX, -INFINITY, start, x, count);
  default:
    return reduce_with(OM_BINARY_MIN, INFINITY, start, x, count);
  }
}

static void accumulate(float *y, const float *x, float weight, int64_t count)
{
  EACH_VECTOR(count, store(y + i, load(y + i, n) + weight * load(x + i, n), n));
}

/* Terms that cannot matter are 0, or dividing them would make subnormal numbers, which are slow. */
OM_INLINE vfloat softmax_term(vfloat x)
{
  return vselect(x < -69.0f, vsplat(0), vexp(x));
}

static void softmax_row(float *y, const float *x, int64_t length, gboolean log)
{
  vfloat top = vsplat(-INFINITY), sum = {0};
  EACH_VECTOR(length, top = vmax(top, load_or(x + i, n, -INFINITY)));
  top = across(OM_BINARY_MAX, top);
  EACH_VECTOR(length, vfloat shifted = load_or(x + i, n, -INFINITY) - top, term = softmax_term(shifted);
              sum += term; store(y + i, log ? shifted : term, n));
  sum = across(OM_BINARY_ADD, sum);
  vfloat factor = log ? vsplat(1) : 1.0f / sum, offset = log ? -row_log(sum) : vsplat(0);
  EACH_VECTOR(length, store(y + i, load(y + i, n) * factor + offset, n));
}

OM_INLINE void softmax_columns(float *y, const float *x, int64_t length, int64_t stride, int n, gboolean log)
{
  vfloat top = vsplat(-INFINITY), sum = {0};
  for (int64_t j = 0; j < length; j++)
    top = vmax(top, load(x + j * stride, n));
  for (int64_t j = 0; j < length; j++) {
    vfloat shifted = load(x + j * stride, n) - top, term = softmax_term(shifted);
    sum += term;
    store(y + j * stride, log ? shifted : term, n);
  }
  vfloat factor = log ? vsplat(1) : 1.0f / sum, offset = log ? -row_log(sum) : vsplat(0);
  for (int64_t j = 0; j < length; j++)
    store(y + j * stride, load(y + j * stride, n) * factor + offset, n);
}

static void softmax(float *y, const float *x, int64_t length, int64_t stride, int64_t columns, gboolean log)
{
  if (stride == 1)
    softmax_row(y, x, length, log);
  else
    EACH_VECTOR(columns, softmax_columns(y + i, x + i, length, stride, n, log));
}

static float deviation(const float *x, float mean, int64_t count)
{
  vfloat total = {0};
  for (; count > 0; count -= 1024, x += 1024) {
    vfloat sum = {0};
    EACH_VECTOR(MIN(count, 1024), vfloat difference = load_or(x + i, n, mean) - mean;
                sum += difference * difference);
    total += sum;
  }
  return across(OM_BINARY_ADD, total)[0];
}

static void normalise(float *y, const float *x, float mean, float factor, const float *scale,
                      const float *bias, int64_t count)
{
  EACH_VECTOR(count, vfloat value = (load(x + i, n) - mean) * factor;
              value = scale ? value * load(scale + i, n) : value;
              store(y + i, bias ? value + load(bias + i, n) : value, n));
}

/* Interleaving rows j and j + half, once for each bit of the lane number, transposes a square. */
OM_INLINE void transpose_tile(char *to, int64_t to_row, const char *from, int64_t from_row, int rows,
                              int columns)
{
#define ZIP2(i) (i), (i) + OM_LANES
#define ZIP4(i) ZIP2(i), ZIP2((i) + 1)
#define ZIP8(i) ZIP4(i), ZIP4((i) + 2)
#define ZIP16(i) ZIP8(i), ZIP8((i) + 4)
#ifdef __clang__
#define ZIPPED(a, b, i) __builtin_shufflevector(a, b, G_PASTE(ZIP, OM_LANES)(i))
#else
#define ZIPPED(a, b, i) __builtin_shuffle(a, b, (vint){G_PASTE(ZIP, OM_LANES)(i)})
#endif
  vfloat tile[OM_LANES], next[OM_LANES];
  OM_UNROLL
  for (int j = 0; j < OM_LANES; j++)
    tile[j] = j < rows ? load((const float *)(from + j * from_row), columns) : vsplat(0);
  OM_UNROLL
  for (int bit = 0; bit < __builtin_ctz(OM_LANES); bit++) {
    OM_UNROLL
    for (int j = 0; j < OM_LANES / 2; j++) {
      next[2 * j] = ZIPPED(tile[j], tile[j + OM_LANES / 2], 0);
      next[2 * j + 1] = ZIPPED(tile[j], tile[j + OM_LANES / 2], OM_LANES / 2);
    }
    OM_UNROLL
    for (int j = 0; j < OM_LANES; j++)
      tile[j] = next[j];
  }
  OM_UNROLL
  for (int j = 0; j < OM_LANES; j++)
    if (j < columns)
      store((float *)(to + j * to_row), tile[j], rows);
}

static void transpose(char *to, int64_t to_row, const char *from, int64_t from_row, int64_t rows,
                      int64_t columns)
{
  for (int64_t column = 0; column < columns; column += OM_LANES) {
    int width = (int)MIN(OM_LANES, columns - column);
    EACH_VECTOR(rows, transpose_tile(to + column * to_row + i * 4, to_row, from + i * from_row + column * 4,
                                     from_row, n, width));
  }
}

static void quantise(void *y, gboolean is_signed, const float *x, float scale, int zero, int64_t count)
{
  float low = (float)((is_signed ? -128 : 0) - zero), high = low + 255;
  /* Adding 1.5 * 2^23 rounds to nearest even and leaves the result in the low bits. */
  EACH_VECTOR(count, vfloat rounded = clamp(load(x + i, n) / scale, low, high) + 0x1.8p23f;
              store_bytes((char *)y + i, ((vint)rounded & 0xFF) + zero, n));
}

OM_INLINE vint load_bytes(const char *from, int n)
{
  vbyte bytes = {0};
  memcpy(&bytes, from, n);
#if defined(__AVX512F__)
  return (vint)_mm512_cvtepi8_epi32((__m128i)bytes);
#elif defined(__AVX2__)
  return (vint)_mm256_cvtepi8_epi32(_mm_cvtsi64_si128((int64_t)bytes));
#else
  return __builtin_convertvector(bytes, vint);
#endif
}

static void dequantise(float *y, const void *x, gboolean is_signed, float scale, int zero, int64_t count)
{
  int mask = is_signed ? -1 : 0xFF;
  EACH_VECTOR(count, vint value = (load_bytes((const char *)x + i, n) & mask) - zero;
              store(y + i, __builtin_convertvector(value, vfloat) * scale, n));
}

#ifdef __F16C__
static void cast_half(void *to, const void *from, int64_t count, gboolean widen)
{
  int64_t i = 0;
  for (; widen && i + 8 <= count; i += 8)
    _mm256_storeu_ps((float *)to + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from + i / 8)));
  for (; !widen && i + 8 <= count; i += 8)
    _mm_storeu_si128((__m128i *)to + i / 8,
                     _mm256_cvtps_ph(_mm256_loadu_ps((const float *)from + i), _MM_FROUND_TO_NEAREST_INT));
  for (; i < count; i++) {
    if (widen)
      ((float *)to)[i] = om_half_to_float(((const uint16_t *)from)[i]);
    else
      ((uint16_t *)to)[i] = om_float_to_half(((const float *)from)[i]);
  }
}
#endif

static gboolean cast(void *to, OmType to_type, const void *from, OmType from_type, int64_t count)
{
  gboolean to_float = to_type == OM_TYPE_FLOAT32;
  if (to_float && (from_type == OM_TYPE_UINT8 || from_type == OM_TYPE_INT8))
    dequantise(to, from, from_type == OM_TYPE_INT8, 1, 0, count);
  else if (to_float && from_type == OM_TYPE_INT32)
    EACH_VECTOR(count, store((float *)to + i,
                             __builtin_convertvector((vint)load((const float *)from + i, n), vfloat), n));
#ifdef __F16C__
  else if (to_float ? from_type == OM_TYPE_FLOAT16
                    : to_type == OM_TYPE_FLOAT16 && from_type == OM_TYPE_FLOAT32)
    cast_half(to, from, count, to_float);
#endif
  else
    return FALSE;
  return TRUE;
}

OM_INLINE vfloat gather(const float *x, vint offsets, vint wanted)
{
#if defined(__AVX512F__)
  return _mm512_mask_i32gather_ps(vsplat(0), _mm512_movepi32_mask((__m512i)wanted), (__m512i)offsets, x, 4);
#elif defined(__AVX2__)
  return _mm256_mask_i32gather_ps(vsplat(0), x, (__m256i)offsets, (__m256)wanted, 4);
#else
  vfloat values;
  OM_UNROLL
  for (int i = 0; i < OM_LANES; i++)
    values[i] = wanted[i] ? x[offsets[i]] : 0;
  return values;
#endif
}

OM_INLINE vfloat sample_vector(const float *x, const int32_t *offsets, const float *weights, int taps,
                               int64_t count, int n)
{
  vfloat sum = {0};
  for (int t = 0; t < taps; t++) {
    vint at = (vint)load((const float *)offsets + t * count, n);
    sum += load(weights + t * count, n) * gather(x, at, (at >= 0) & (vlane_numbers() < n));
  }
  return sum;
}

static void sample(float *y, const float *x, const int32_t *offsets, const float *weights, int taps,
                   int64_t count)
{
  EACH_VECTOR(count, store(y + i, sample_vector(x, offsets + i, weights + i, taps, count, n), n));
}

/* @height rows by one vector of columns. Loads and stores only move bits, so those for floats serve. */
OM_INLINE void product_tile(const OmProduct *p, int64_t row, int height, int64_t column, int n)
{
  const uint32_t *a = (const uint32_t *)p->a + row * p->a_row;
  const float *b = (const float *)p->b + column;
  float *c = (float *)p->c + row * p->c_row + column;
  vword sums[8];
  OM_UNROLL
  for (int j = 0; j < height; j++)
    sums[j] = p->accumulate ? (vword)load(c + j * p->c_row, n) : (vword){0};
  for (int64_t step = 0; step < p->depth; step++) {
    vword right = (vword)load(b + step * p->b_row, n);
    OM_UNROLL
    for (int j = 0; j < height; j++)
      sums[j] += a[j * p->a_row + step * p->a_step] * right;
  }
  OM_UNROLL
  for (int j = 0; j < height; j++)
    store(c + j * p->c_row, (vfloat)sums[j], n);
}

OM_INLINE void product_strip(const OmProduct *p, int64_t column, int n)
{
  int64_t row = 0;
  for (; row + 8 <= p->rows; row += 8)
    product_tile(p, row, 8, column, n);
  for (; row < p->rows; row++)
    product_tile(p, row, 1, column, n);
}

static void integer_product(const OmProduct *product)
{
  const OmProduct p = *product;
  EACH_VECTOR(p.columns, product_strip(&p, i, n));
}

const OmRows OM_ISA_NAME(om_rows_table) = {
    unary,     binary,   reduce,     accumulate, softmax, deviation,       normalise,
    transpose, quantise, dequantise, cast,       sample,  integer_product,
};
