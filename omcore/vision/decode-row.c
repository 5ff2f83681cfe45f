/* Models that describe their whole input in one row: classes or an embedding. */
#include "vision/decode.h"

/* Returns: the length of the first output if it is one row, as [1,C] and [1,C,1,1] are, or else 0. */
static size_t row_length(const OmTensor *tensor)
{
  int long_axes = 0;
  for (int axis = 0; axis < tensor->shape.rank; axis++)
    long_axes += tensor->shape.dims[axis] > 1;
  return long_axes <= 1 ? om_tensor_count(tensor) : 0;
}

/* Minus infinity is a logit like any other, which rules its class out. */
static gboolean can_be_compared(const float *values, size_t count)
{
  size_t known = 0;
  for (size_t i = 0; i < count; i++)
    known += values[i] < INFINITY;
  return known == count;
}

static gboolean decode_scores(OmDecoder *decoder, OmTensor *const *tensors, guint n_tensors,
                              gboolean exclusive, GError **error)
{
  size_t count = row_length(tensors[0]);
  if (count == 0)
    return om_decoder_misfit(decoder, tensors, n_tensors, error);
  OmType type = tensors[0]->type;
  /* The model has already chosen. */
  if (count == 1 && (type == OM_TYPE_INT32 || type == OM_TYPE_INT64)) {
    if (!om_decoder_set_classes(decoder, 0, error))
      return FALSE;
    om_decoder_add_class(decoder, om_class_from_float(om_tensor_at(tensors[0], 0)), 1);
    return om_decoder_emit_classes(decoder, error);
  }
  if (!om_decoder_set_classes(decoder, count, error))
    return FALSE;

  const float *values = om_decoder_read(decoder, tensors[0], 0, count);
  float whole = type == OM_TYPE_UINT8 ? 255 : 1, sum;
  exclusive = exclusive && count > 1;
  if (exclusive && !can_be_compared(values, count))
    return om_decoder_emit_classes(decoder, error);
  gboolean probabilities = om_are_fractions(values, count, whole, &sum) &&
                           (!exclusive || type == OM_TYPE_UINT8 || fabsf(sum - 1) < 0.01f);
  float top = values[decoder->kernels->best(values, count)];
  float total = exclusive && !probabilities ? decoder->kernels->sum_exp(values, count, top) : 1;
  /* Spares the exponential of every logit that is far from the threshold. */
  float least =
      exclusive && !probabilities ? top + logf(decoder->options.threshold * total) - 0.01f : -INFINITY;
  for (size_t i = 0; i < count; i++)
    if (values[i] >= MIN(least, top) && isfinite(values[i]))
      om_decoder_add_class(decoder, (int)i,
                           probabilities ? values[i] / whole
                           : exclusive   ? expf(values[i] - top) / total
                                         : om_sigmoid(values[i]));
  return om_decoder_emit_classes(decoder, error);
}

OM_DECODER(om_decode_classes)
{
  return decode_scores(decoder, tensors, n_tensors, TRUE, error);
}

OM_DECODER(om_decode_attributes)
{
  return decode_scores(decoder, tensors, n_tensors, FALSE, error);
}

OM_DECODER(om_decode_embedding)
{
  size_t count = row_length(tensors[0]);
  if (count == 0)
    return om_decoder_misfit(decoder, tensors, n_tensors, error);
  const float *values = om_decoder_read(decoder, tensors[0], 0, count);
  double squares = 0;
  for (size_t i = 0; i < count; i++)
    squares += (double)values[i] * values[i];
  if (!isnormal(squares))
    return TRUE;
  OmTensor *embedding = om_tensor_new(OM_TYPE_FLOAT32, OM_SHAPE((int64_t)count), error);
  if (!embedding)
    return FALSE;
  double scale = 1 / sqrt(squares);
  for (size_t i = 0; i < count; i++)
    ((float *)embedding->data)[i] = (float)(values[i] * scale);
  om_decoder_emit_embedding(decoder, embedding);
  return TRUE;
}
