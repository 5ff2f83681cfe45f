/* The state of ominfer, for the files that make it up.
 *
 * Locking order: the sink pad's stream lock, the object lock, the loader's or the queue's lock, the core's.
 */
#pragma once

#include "gstominfer.h"
#include "loader.h"
#include "queue.h"
#include "regions.h"

GST_DEBUG_CATEGORY_EXTERN(gst_om_infer_debug);
#define GST_CAT_DEFAULT gst_om_infer_debug

typedef struct {
  guint64 frames, analysed, overloaded;
} InferCounts;

struct _GstOmInfer {
  GstElement parent;
  GstPad *sinkpad, *srcpad;
  InferQueue *queue;

  /* Guarded by the object lock. The streaming thread may read what only it writes without. */
  InferSettings settings;
  gboolean model_was_set;
  InferLoader *loader; /* these two exist from PAUSED up */
  InferRunner *runner;
  gboolean flushing;
  GCancellable *planning; /* cancelled while flushing */
  OmFrame geometry;       /* of the latest frame; its width is 0 before the first */
  gboolean live;
  GstClockTime latency; /* the bound that was reported */
  InferCounts counts;
  GstStructure *last_stats; /* (nullable) as they stood when the element stopped */

  /* Fixed from PAUSED up. */
  InferOverload overload;
  GRefString *name;
  GRefString *stream_name; /* (nullable) */

  /* Guarded by the sink pad's stream lock. */
  InferVideo video;
  GstSegment segment;
  GstCaps *caps, *offered_caps; /* (nullable) as they came in, and as they went out */
  gboolean knows_if_live;
  gboolean runner_fits;  /* it has been checked against @geometry */
  guint64 since_run;     /* frames */
  InferRegions *regions; /* (nullable) with region=objects */
  OmPreparer *preparer;
};

/* intake.c: from a buffer to a job in the queue. */
GstFlowReturn gst_om_infer_chain(GstPad *pad, GstObject *parent, GstBuffer *buffer);
/* Queues a caps event if what goes out has changed. */
GstFlowReturn gst_om_infer_offer_caps(GstOmInfer *self, const OmFrame *geometry);

/* pads.c: events, queries and activation. */
void gst_om_infer_set_up_pads(GstOmInfer *self);

/* timing.c: liveness, latency, and how many frames to hold. All but the last two are for the streaming
 * thread. */
void gst_om_infer_ask_if_live(GstOmInfer *self);
/* Returns: how long ago the frame was captured, by the pipeline's clock; GST_CLOCK_STIME_NONE if unknown. */
GstClockTimeDiff gst_om_infer_get_age(GstOmInfer *self, GstBuffer *buffer);
/* Whether a frame of this age may wait for the device. */
gboolean gst_om_infer_may_wait(GstOmInfer *self, GstClockTimeDiff age);
/* Posts a latency message if a frame of @n_rows rows can take longer than was reported. */
void gst_om_infer_update_latency(GstOmInfer *self, guint n_rows);
guint gst_om_infer_get_capacity(GstOmInfer *self);
gboolean gst_om_infer_query_latency(GstOmInfer *self, GstQuery *query);
gboolean gst_om_infer_skips(GstOmInfer *self);

/* stats.c. With the object lock. Returns: (transfer full) */
GstStructure *gst_om_infer_make_stats(GstOmInfer *self);
