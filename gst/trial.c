/* The query succeeds only with an objection, because a tee asks its branches until one succeeds. */
#include "trial.h"

#define QUERY_NAME "om-model-trial"

OmDecoder *gst_om_sample_try_decoder(const GstOmSample *sample, const OmDecodeOptions *options,
                                     GPtrArray **vocabularies, GError **error)
{
  g_autoptr(OmResults) results = om_results_new(sample->mapping->frame_width, sample->mapping->frame_height);
  guint parent = sample->of_object ? om_results_add_object(results, &(OmObject){0})->id : 0;
  OmOutputs outputs = {(OmTensor **)sample->tensors->pdata, sample->tensors->len, sample->mapping, parent};
  g_autoptr(OmDecoder) decoder = om_decoder_new(sample->recipe, options, error);
  if (!decoder || !om_decoder_run(decoder, &outputs, results, error))
    return NULL;
  if (vocabularies)
    *vocabularies = g_steal_pointer(&results->vocabularies);
  return g_steal_pointer(&decoder);
}

void gst_om_trial_add_vocabularies(GPtrArray *list, const GPtrArray *vocabularies)
{
  for (guint i = 0; vocabularies && i < vocabularies->len; i++)
    g_ptr_array_add(list, g_array_ref(vocabularies->pdata[i]));
}

static GPtrArray *copy_vocabularies(const GPtrArray *vocabularies)
{
  GPtrArray *list = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
  gst_om_trial_add_vocabularies(list, vocabularies);
  return list;
}

static gboolean ask_downstream(GstPad *pad, const GstOmTrial *trial, GError **error)
{
  g_autoptr(GstQuery) query = gst_query_new_custom(
      GST_QUERY_CUSTOM, gst_structure_new(QUERY_NAME, "trial", G_TYPE_POINTER, trial, NULL));
  return !gst_pad_peer_query(pad, query) ||
         !gst_structure_get(gst_query_get_structure(query), "objection", G_TYPE_ERROR, error, NULL);
}

gboolean gst_om_trial_hold(GstPad *pad, const char *element, const GstOmSample *sample, GError **error)
{
  return ask_downstream(pad, &(GstOmTrial){element, sample, .is_nearest = TRUE}, error);
}

/* Returns: (nullable): a query from another process has lost its pointer. */
static const GstOmTrial *get_trial(GstQuery *query)
{
  const GstStructure *fields =
      GST_QUERY_TYPE(query) == GST_QUERY_CUSTOM ? gst_query_get_structure(query) : NULL;
  const GstOmTrial *trial = NULL;
  if (fields && gst_structure_has_name(fields, QUERY_NAME))
    gst_structure_get(fields, "trial", G_TYPE_POINTER, &trial, NULL);
  return trial;
}

gboolean gst_om_query_is_trial(GstQuery *query)
{
  return get_trial(query) != NULL;
}

gboolean gst_om_trial_answer(GstQuery *query, GstPad *pad, GstOmTrialJudge judge)
{
  /* A copy, which the other branches of a tee upstream do not see. */
  GstOmTrial trial = *get_trial(query);
  g_autoptr(GPtrArray) old_vocabularies = copy_vocabularies(trial.old_vocabularies);
  g_autoptr(GPtrArray) new_vocabularies = copy_vocabularies(trial.new_vocabularies);
  trial.old_vocabularies = old_vocabularies;
  trial.new_vocabularies = new_vocabularies;

  g_autoptr(GError) error = NULL;
  if (!judge(GST_PAD_PARENT(pad), &trial, &error)) {
    g_autofree char *name = gst_object_get_name(GST_OBJECT_PARENT(pad));
    g_prefix_error(&error, "it does not fit %s: ", name);
  } else if (ask_downstream(pad, &trial, &error)) {
    return FALSE;
  }
  gst_structure_set(gst_query_writable_structure(query), "objection", G_TYPE_ERROR, error, NULL);
  return TRUE;
}
