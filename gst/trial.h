/* Before a new model takes over, a query takes a sample of its outputs downstream, through every branch, and
 * any element of ours whose settings it does not fit can object.
 * Thread-safety: a trial runs on the thread that loaded the model, while frames flow. */
#pragma once

#include <gst/gst.h>
#include <om/decode.h>

/* The outputs of one run of a model. It borrows everything. */
typedef struct {
  OmRecipe *recipe;
  const GPtrArray *tensors; /* (element-type OmTensor) */
  const OmMapping *mapping;
  gboolean of_object; /* and not of a whole frame */
} GstOmSample;

/* Makes a decoder and runs it on @sample, since only tensors show whether labels and classes fit.
 * @options: (nullable)
 * @vocabularies: (out) (optional) (nullable) (transfer full): as in OmResults.
 * Returns: (transfer full) (nullable) */
OmDecoder *gst_om_sample_try_decoder(const GstOmSample *sample, const OmDecodeOptions *options,
                                     GPtrArray **vocabularies, GError **error);

typedef struct {
  const char *element; /* the name of the ominfer */
  const GstOmSample *sample;
  gboolean is_nearest; /* no other ominfer lies between that one and here */
  /* What the decoders on the way find with the old model and with the new one, as in OmResults. */
  GPtrArray *old_vocabularies, *new_vocabularies;
} GstOmTrial;

/* Fails with the first objection from beyond the source pad @pad of the ominfer named @element. */
gboolean gst_om_trial_hold(GstPad *pad, const char *element, const GstOmSample *sample, GError **error);

/* Fails to object. What it changes in @trial holds for the elements downstream. */
typedef gboolean (*GstOmTrialJudge)(GstElement *element, GstOmTrial *trial, GError **error);

gboolean gst_om_query_is_trial(GstQuery *query);
/* Asks @judge about the element that has the source pad @pad, and then the elements beyond it.
 * Returns: the result of the query. */
gboolean gst_om_trial_answer(GstQuery *query, GstPad *pad, GstOmTrialJudge judge);

/* Adds references to @vocabularies (nullable) to one of a trial's two lists. */
void gst_om_trial_add_vocabularies(GPtrArray *list, const GPtrArray *vocabularies);
