/* Reading outputs of any type as floats, and searching them. */
#include "vision/decode.h"

void *om_decoder_borrow(OmDecoder *decoder, OmScratch scratch, size_t size)
{
  if (decoder->scratch[scratch]->len < MAX(size, 1))
    g_byte_array_set_size(decoder->scratch[scratch], MAX(size, 1));
  return decoder->scratch[scratch]->data;
}

const float *om_decoder_read(OmDecoder *decoder, const OmTensor *tensor, size_t offset, size_t count)
{
  if (tensor->type == OM_TYPE_FLOAT32)
    return (const float *)tensor->data + offset;
  float *values = om_decoder_borrow(decoder, OM_SCRATCH_READ, count * sizeof(float));
  if (tensor->type == OM_TYPE_FLOAT16)
    decoder->kernels->widen_halves(values, (const uint16_t *)tensor->data + offset, count);
  else
    om_type_convert(values, OM_TYPE_FLOAT32, (const char *)tensor->data + offset * om_type_size(tensor->type),
                    tensor->type, count);
  return values;
}

int om_decoder_best(OmDecoder *decoder, const OmTensor *tensor, size_t offset, size_t count, float *value)
{
  const float *values = om_decoder_read(decoder, tensor, offset, count);
  size_t best = decoder->kernels->best(values, count);
  *value = values[best];
  return (int)best;
}

void om_decoder_best_of_planes(OmDecoder *decoder, const OmTensor *tensor, size_t offset, size_t step,
                               size_t n_planes, size_t count, float *values, int32_t *planes)
{
  for (size_t i = 0; i < count; i++) {
    values[i] = -INFINITY;
    planes[i] = 0;
  }
  for (size_t plane = 0; plane < n_planes; plane++)
    decoder->kernels->keep_best(values, planes,
                                om_decoder_read(decoder, tensor, offset + plane * step, count),
                                (int32_t)plane, count);
}

size_t om_tensor_next_row(const OmTensor *tensor, size_t n_rows, size_t row, size_t column, float threshold)
{
  size_t step = om_tensor_columns(tensor);
  if (tensor->type == OM_TYPE_FLOAT32) {
    const float *values = (const float *)tensor->data + column;
    while (row < n_rows && values[row * step] < threshold)
      row++;
  } else if (tensor->type == OM_TYPE_FLOAT16) {
    /* Positive halves order as their bits do. */
    const int16_t *bits = (const int16_t *)tensor->data + column;
    int least = om_float_to_half(threshold);
    while (row < n_rows && bits[row * step] < least)
      row++;
  }
  return row;
}

void om_scan_init(OmScan *scan, const OmTensor *tensor, size_t start, size_t end, float threshold)
{
  scan->tensor = tensor;
  scan->next = start;
  scan->end = end;
  scan->threshold = threshold;
  scan->n_hits = scan->at = 0;
}

gboolean om_scan_refill(OmScan *scan, OmDecoder *decoder)
{
  for (scan->n_hits = scan->at = 0; scan->n_hits == 0 && scan->next < scan->end;) {
    guint count = MIN(scan->end - scan->next, OM_SCAN_BLOCK);
    const float *values = om_decoder_read(decoder, scan->tensor, scan->next, count);
    scan->n_hits = decoder->kernels->find(values, count, scan->threshold, scan->hits);
    scan->block = scan->next;
    scan->next += count;
  }
  return scan->n_hits > 0;
}

gboolean om_are_fractions(const float *values, size_t count, float whole, float *sum)
{
  *sum = 0;
  for (size_t i = 0; i < count; i++) {
    if (values[i] >= 0 && values[i] <= whole * 1.001f)
      *sum += values[i] / whole;
    else if (isfinite(values[i]))
      return FALSE;
  }
  return TRUE;
}
