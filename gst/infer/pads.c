#include "element.h"

#include "classes.h"
#include "passage.h"
#include "upstream.h"

/* Wakes the streaming thread and the task, wherever they wait. */
static void begin_flush(GstOmInfer *self)
{
  infer_queue_begin_flush(self->queue);
  GST_OBJECT_LOCK(self);
  self->flushing = TRUE;
  infer_runner_set_flushing(self->runner, TRUE);
  g_cancellable_cancel(self->planning);
  GST_OBJECT_UNLOCK(self);
}

/* With no frame on its way in. */
static void resume(GstOmInfer *self)
{
  GST_OBJECT_LOCK(self);
  self->flushing = FALSE;
  infer_runner_set_flushing(self->runner, FALSE);
  g_cancellable_reset(self->planning);
  GST_OBJECT_UNLOCK(self);
  gst_segment_init(&self->segment, GST_FORMAT_UNDEFINED);
  self->since_run = G_MAXUINT;
  if (self->regions)
    infer_regions_forget(self->regions);
}

static GstFlowReturn set_caps(GstOmInfer *self, GstEvent *event)
{
  g_autoptr(GstEvent) owned = event;
  GstCaps *caps;
  gst_event_parse_caps(owned, &caps);
  GstVideoInfo info;
  if (!gst_video_info_from_caps(&info, caps))
    return GST_FLOW_NOT_NEGOTIATED;
  self->video.info = info;
  gst_caps_replace(&self->caps, caps);
  OmFrame geometry = infer_video_get_geometry(&self->video);
  self->runner_fits = FALSE;
  return gst_om_infer_offer_caps(self, &geometry);
}

static void read_orientation(GstOmInfer *self, GstEvent *event)
{
  GstTagList *tags;
  gst_event_parse_tag(event, &tags);
  GstVideoOrientationMethod method;
  if (gst_video_orientation_from_tag(tags, &method) && method <= GST_VIDEO_ORIENTATION_UR_LL)
    self->video.orientation =
        gst_om_is_turned_upstream(self->sinkpad, method) ? OM_ORIENTATION_IDENTITY : (OmOrientation)method;
}

static GstFlowReturn to_flow(gboolean handled)
{
  return handled ? GST_FLOW_OK : GST_FLOW_ERROR;
}

static GstFlowReturn gst_om_infer_sink_event(GstPad *pad, GstObject *parent, GstEvent *event)
{
  GstOmInfer *self = GST_OM_INFER(parent);
  switch (GST_EVENT_TYPE(event)) {
  case GST_EVENT_FLUSH_START:
    begin_flush(self);
    break;
  case GST_EVENT_FLUSH_STOP: {
    begin_flush(self);
    gboolean sent = infer_queue_end_flush(self->queue, event);
    resume(self);
    return to_flow(sent);
  }
  case GST_EVENT_CAPS:
    return set_caps(self, event);
  case GST_EVENT_STREAM_START:
    self->video.orientation = OM_ORIENTATION_IDENTITY;
    self->knows_if_live = FALSE;
    break;
  case GST_EVENT_SEGMENT:
    gst_event_copy_segment(event, &self->segment);
    break;
  case GST_EVENT_TAG:
    read_orientation(self, event);
    break;
  case GST_EVENT_EOS:
  case GST_EVENT_GAP:
  case GST_EVENT_SEGMENT_DONE:
    infer_runner_pause(self->runner);
    break;
  default:
    break;
  }
  if (GST_EVENT_IS_SERIALIZED(event))
    return infer_queue_push_event(self->queue, event);
  return to_flow(gst_pad_event_default(pad, parent, event));
}

static gboolean gst_om_infer_src_event(GstPad *pad, GstObject *parent, GstEvent *event)
{
  GstOmInfer *self = GST_OM_INFER(parent);
  if (GST_EVENT_TYPE(event) == GST_EVENT_RECONFIGURE)
    infer_queue_relinked(self->queue);
  /* A decoder that heard of late frames would drop some. */
  if (GST_EVENT_TYPE(event) == GST_EVENT_QOS && !gst_om_infer_skips(self)) {
    gst_event_unref(event);
    return TRUE;
  }
  return gst_pad_event_default(pad, parent, event);
}

/* The video passes through, so each pad takes what the other's peer does. */
static gboolean query_caps(GstPad *pad, GstPad *other, GstQuery *query)
{
  GstCaps *filter;
  gst_query_parse_caps(query, &filter);
  g_autoptr(GstCaps) template = gst_pad_get_pad_template_caps(pad);
  g_autoptr(GstCaps) ours =
      filter ? gst_caps_intersect_full(filter, template, GST_CAPS_INTERSECT_FIRST) : gst_caps_ref(template);
  g_autoptr(GstCaps) video = infer_upstream_strip_tensors(gst_caps_ref(ours));
  g_autoptr(GstCaps) theirs = infer_upstream_strip_tensors(gst_pad_peer_query_caps(other, video));
  g_autoptr(GstCaps) common = gst_caps_intersect_full(theirs, ours, GST_CAPS_INTERSECT_FIRST);
  gst_query_set_caps_result(query, common);
  return TRUE;
}

/* Asks upstream for buffers enough to cover those that wait here. */
static gboolean query_allocation(GstOmInfer *self, GstQuery *query)
{
  gst_pad_peer_query(self->srcpad, query);
  gst_om_infer_ask_if_live(self);
  guint held = gst_om_infer_get_capacity(self), n_pools = gst_query_get_n_allocation_pools(query);
  for (guint i = 0; i < n_pools; i++) {
    g_autoptr(GstBufferPool) pool = NULL;
    guint size, min, max;
    gst_query_parse_nth_allocation_pool(query, i, &pool, &size, &min, &max);
    gst_query_set_nth_allocation_pool(query, i, pool, size, max ? MIN(min + held, max) : min + held, max);
  }
  GstCaps *caps;
  GstVideoInfo info;
  gst_query_parse_allocation(query, &caps, NULL);
  if (n_pools == 0 && caps && gst_video_info_from_caps(&info, caps))
    gst_query_add_allocation_pool(query, NULL, info.size, held, 0);
  return TRUE;
}

/* Judges the new model of an ominfer upstream. */
static gboolean gst_om_infer_judge(GstElement *element, GstOmTrial *trial, GError **error)
{
  GstOmInfer *self = GST_OM_INFER(element);
  trial->is_nearest = FALSE;
  GST_OBJECT_LOCK(self);
  g_autofree char *classes = self->runner ? g_strdup(self->runner->settings.classes) : NULL;
  GST_OBJECT_UNLOCK(self);
  return gst_om_classes_judge("classes", classes, trial, error);
}

static gboolean gst_om_infer_sink_query(GstPad *pad, GstObject *parent, GstQuery *query)
{
  GstOmInfer *self = GST_OM_INFER(parent);
  if (GST_QUERY_TYPE(query) == GST_QUERY_CAPS)
    return query_caps(pad, self->srcpad, query);
  if (gst_om_query_is_trial(query))
    return gst_om_trial_answer(query, self->srcpad, gst_om_infer_judge);
  if (GST_QUERY_IS_SERIALIZED(query)) {
    infer_runner_pause(self->runner);
    if (!infer_queue_drain(self->queue))
      return FALSE;
  }
  if (GST_QUERY_TYPE(query) == GST_QUERY_ALLOCATION)
    return query_allocation(self, query);
  return gst_pad_query_default(pad, parent, query);
}

static gboolean gst_om_infer_src_query(GstPad *pad, GstObject *parent, GstQuery *query)
{
  GstOmInfer *self = GST_OM_INFER(parent);
  switch (GST_QUERY_TYPE(query)) {
  case GST_QUERY_CAPS:
    return query_caps(pad, self->sinkpad, query);
  case GST_QUERY_LATENCY:
    return gst_om_infer_query_latency(self, query);
  default:
    return gst_pad_query_default(pad, parent, query);
  }
}

static gboolean gst_om_infer_src_activate_mode(GstPad *pad, GstObject *parent, GstPadMode mode,
                                               gboolean active)
{
  GstOmInfer *self = GST_OM_INFER(parent);
  if (mode != GST_PAD_MODE_PUSH)
    return FALSE;
  if (!active) {
    begin_flush(self);
    return infer_queue_stop(self->queue);
  }
  gst_clear_caps(&self->offered_caps);
  resume(self);
  return infer_queue_start(self->queue);
}

/* The streaming thread relies on the model, which only a state change loads. */
static gboolean gst_om_infer_sink_activate_mode(GstPad *pad, GstObject *parent, GstPadMode mode,
                                                gboolean active)
{
  GstOmInfer *self = GST_OM_INFER(parent);
  GST_OBJECT_LOCK(self);
  gboolean loaded = self->runner != NULL;
  GST_OBJECT_UNLOCK(self);
  return mode == GST_PAD_MODE_PUSH && (loaded || !active);
}

void gst_om_infer_set_up_pads(GstOmInfer *self)
{
  /* Caps may leave out the frame rate. */
  GST_PAD_SET_ACCEPT_INTERSECT(self->sinkpad);
  gst_pad_set_chain_function(self->sinkpad, GST_DEBUG_FUNCPTR(gst_om_infer_chain));
  gst_pad_set_event_full_function(self->sinkpad, GST_DEBUG_FUNCPTR(gst_om_infer_sink_event));
  gst_pad_set_query_function(self->sinkpad, GST_DEBUG_FUNCPTR(gst_om_infer_sink_query));
  gst_pad_set_activatemode_function(self->sinkpad, GST_DEBUG_FUNCPTR(gst_om_infer_sink_activate_mode));
  gst_pad_set_event_function(self->srcpad, GST_DEBUG_FUNCPTR(gst_om_infer_src_event));
  gst_pad_set_query_function(self->srcpad, GST_DEBUG_FUNCPTR(gst_om_infer_src_query));
  gst_pad_set_activatemode_function(self->srcpad, GST_DEBUG_FUNCPTR(gst_om_infer_src_activate_mode));
}
