/* Running a decoder that the application has registered. */
#include "vision/decode.h"

void om_decoder_add_object(OmDecoder *decoder, int class_id, float score, const OmBox *box,
                           const OmKeypoint *keypoints, guint n_keypoints)
{
  if (!om_decoder_offer(decoder, &(OmCandidate){*box, 0, score, class_id, decoder->spans->len}))
    return;
  if (keypoints)
    g_array_append_vals(decoder->keypoints, keypoints, n_keypoints);
  g_array_append_val(decoder->spans, decoder->keypoints->len);
}

static void add_given_keypoints(OmDecoder *decoder, const OmCandidate *candidate, OmObject *object,
                                const void *data)
{
  const guint *ends = &g_array_index(decoder->spans, guint, 0);
  guint start = candidate->index > 0 ? ends[candidate->index - 1] : 0, count = ends[candidate->index] - start;
  if (count > 0)
    object->keypoints = g_array_append_vals(g_array_sized_new(FALSE, FALSE, sizeof(OmKeypoint), count),
                                            &g_array_index(decoder->keypoints, OmKeypoint, start), count);
}

gboolean om_decoder_run_registered(OmDecoder *decoder, const OmOutputs *outputs, GError **error)
{
  const OmFamily *family = decoder->recipe->settings.family;
  g_autoptr(GPtrArray) floats = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  for (guint i = 0; i < outputs->n_tensors; i++) {
    OmTensor *tensor = om_tensor_convert(outputs->tensors[i], OM_TYPE_FLOAT32, error);
    if (!tensor)
      return FALSE;
    g_ptr_array_add(floats, tensor);
  }
  g_array_set_size(decoder->keypoints, 0);
  g_array_set_size(decoder->spans, 0);
  if (!om_decoder_set_classes(decoder, 0, error))
    return FALSE;
  if (family->decode(decoder, (OmTensor **)floats->pdata, floats->len, outputs->mapping, family->user_data,
                     error))
    return om_decoder_emit_classes(decoder, error) &&
           om_decoder_emit_objects(decoder, OM_SUPPRESS_UPRIGHT, add_given_keypoints, NULL, error);
  return error && !*error &&
         om_fail(error, OM_ERROR_INVALID, "the decoder of family %s failed", family->name);
}
