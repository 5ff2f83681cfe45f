/* The base of the elements that read or add to a frame's results and pass the frame on. Unlike
 * GstVideoFilter it maps no pixels and drops no late frame. */
#pragma once

#include "trial.h"

#include <gst/base/gstbasetransform.h>
#include <gst/video/video.h>

#define GST_TYPE_OM_FILTER gst_om_filter_get_type()
GType gst_om_filter_get_type(void);

typedef struct {
  GstBaseTransform parent;
  /* These belong to the streaming thread. */
  GstVideoInfo info;
  int64_t time; /* of the frame in hand, in nanoseconds: follows the timestamps but never steps back */
  GstClockTime last_pts;
  gboolean failed;          /* an error has been posted, which holds until a flush */
  gboolean borders_checked; /* since the caps last changed */
} GstOmFilter;

typedef struct {
  GstBaseTransformClass parent_class;
  /* An error becomes the element's one message on the bus. A cancellation is taken for flushing. */
  gboolean (*process)(GstOmFilter *filter, GstBuffer *buffer, GError **error);
  /* (nullable) The next frame does not follow from the last, as after a seek. */
  void (*reset)(GstOmFilter *filter);
  GstOmTrialJudge judge; /* (nullable) */
} GstOmFilterClass;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(GstOmFilter, gst_object_unref)

#define GST_OM_ANY_VIDEO "video/x-raw(ANY)"
/* For a property that is read when the element starts. */
#define GST_OM_PARAM_READY (G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_READY)
#define GST_OM_PARAM_PLAYING (G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING)

/* Gives the class its two pads. @caps: (transfer full) */
void gst_om_filter_class_add_pads(GstOmFilterClass *klass, GstCaps *caps);
/* Posts @error on the bus. Returns: FALSE. */
gboolean gst_om_filter_fail(GstOmFilter *filter, const GError *error);
/* For an element that needs objects: fails if @buffer has tensors and no results. */
gboolean gst_om_check_decoded(GstBuffer *buffer, GError **error);

static inline void gst_om_set_string(char **field, const GValue *value)
{
  g_free(*field);
  *field = g_value_dup_string(value);
}
