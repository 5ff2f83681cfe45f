#include "gstomfilter.h"

#include "message.h"
#include "passage.h"

#include <gst/om/meta.h>

/* Cameras' timestamps step back a little when their clocks are corrected; that is no new scene. */
#define MAX_STEP_BACK GST_SECOND
#define USUAL_FRAME_DURATION (GST_SECOND / 30)

G_DEFINE_ABSTRACT_TYPE(GstOmFilter, gst_om_filter, GST_TYPE_BASE_TRANSFORM)

static GstOmFilterClass *get_class(GstOmFilter *self)
{
  return (GstOmFilterClass *)G_OBJECT_GET_CLASS(self);
}

gboolean gst_om_filter_fail(GstOmFilter *filter, const GError *error)
{
  gst_om_post(GST_ELEMENT(filter), GST_MESSAGE_ERROR, error);
  return FALSE;
}

gboolean gst_om_check_decoded(GstBuffer *buffer, GError **error)
{
  const GstOmTensorMeta *meta = gst_om_buffer_next_tensor_meta(buffer, NULL, &(gpointer){NULL});
  return !meta || gst_om_buffer_get_results(buffer) ||
         om_fail(error, OM_ERROR_SETTINGS,
                 "the tensors of %s have not been decoded; put omtensordec before this element",
                 meta->element);
}

static void gst_om_filter_reset(GstOmFilter *self)
{
  self->last_pts = GST_CLOCK_TIME_NONE;
  if (get_class(self)->reset)
    get_class(self)->reset(self);
}

static GstClockTime frame_duration(const GstOmFilter *self, GstBuffer *buffer)
{
  if (GST_BUFFER_DURATION_IS_VALID(buffer))
    return GST_BUFFER_DURATION(buffer);
  return self->info.fps_n > 0 ? gst_util_uint64_scale_int(GST_SECOND, self->info.fps_d, self->info.fps_n)
                              : USUAL_FRAME_DURATION;
}

static void gst_om_filter_keep_time(GstOmFilter *self, GstBuffer *buffer)
{
  GstClockTime pts = GST_BUFFER_PTS(buffer);
  GstClockTimeDiff step = frame_duration(self, buffer);
  if (GST_CLOCK_TIME_IS_VALID(pts) && GST_CLOCK_TIME_IS_VALID(self->last_pts))
    step = self->parent.segment.rate < 0 ? GST_CLOCK_DIFF(pts, self->last_pts)
                                         : GST_CLOCK_DIFF(self->last_pts, pts);
  if (step < -MAX_STEP_BACK)
    gst_om_filter_reset(self);
  self->time += CLAMP(step, 0, G_MAXINT64 - self->time);
  self->last_pts = pts;
}

static GstFlowReturn gst_om_filter_transform_ip(GstBaseTransform *transform, GstBuffer *buffer)
{
  GstOmFilter *self = (GstOmFilter *)transform;
  if (self->failed)
    return GST_FLOW_ERROR;
  gst_om_filter_keep_time(self, buffer);
  g_autoptr(GError) error = NULL;
  self->borders_checked = self->borders_checked || gst_om_check_borders(transform->sinkpad, &error);
  if (self->borders_checked &&
      gst_om_buffer_check_size(buffer, self->info.width, self->info.height, &error) &&
      get_class(self)->process(self, buffer, &error))
    return GST_FLOW_OK;
  GstFlowReturn flow = gst_om_stop_flow(GST_ELEMENT(self), error);
  self->failed = flow == GST_FLOW_ERROR;
  return flow;
}

static gboolean gst_om_filter_set_caps(GstBaseTransform *transform, GstCaps *in, GstCaps *out)
{
  GstOmFilter *self = (GstOmFilter *)transform;
  self->borders_checked = FALSE;
  return gst_video_info_from_caps(&self->info, in);
}

static gboolean breaks_the_stream(GstBaseTransform *transform, GstEvent *event)
{
  if (GST_EVENT_TYPE(event) != GST_EVENT_SEGMENT)
    return GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP || GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START;
  const GstSegment *segment;
  gst_event_parse_segment(event, &segment);
  return segment->start != transform->segment.start || segment->base != transform->segment.base;
}

static gboolean gst_om_filter_sink_event(GstBaseTransform *transform, GstEvent *event)
{
  GstOmFilter *self = (GstOmFilter *)transform;
  if (GST_EVENT_TYPE(event) == GST_EVENT_FLUSH_STOP)
    self->failed = FALSE;
  if (breaks_the_stream(transform, event))
    gst_om_filter_reset(self);
  return GST_BASE_TRANSFORM_CLASS(gst_om_filter_parent_class)->sink_event(transform, event);
}

static gboolean gst_om_filter_query(GstBaseTransform *transform, GstPadDirection direction, GstQuery *query)
{
  GstOmTrialJudge judge = get_class((GstOmFilter *)transform)->judge;
  if (judge && gst_om_query_is_trial(query))
    return gst_om_trial_answer(query, transform->srcpad, judge);
  return GST_BASE_TRANSFORM_CLASS(gst_om_filter_parent_class)->query(transform, direction, query);
}

static GstStateChangeReturn gst_om_filter_change_state(GstElement *element, GstStateChange transition)
{
  GstOmFilter *self = (GstOmFilter *)element;
  if (transition == GST_STATE_CHANGE_READY_TO_PAUSED) {
    self->time = 0;
    self->last_pts = GST_CLOCK_TIME_NONE;
    self->failed = FALSE;
  }
  return GST_ELEMENT_CLASS(gst_om_filter_parent_class)->change_state(element, transition);
}

void gst_om_filter_class_add_pads(GstOmFilterClass *klass, GstCaps *caps)
{
  GstElementClass *element_class = GST_ELEMENT_CLASS(klass);
  gst_element_class_add_pad_template(element_class,
                                     gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(element_class,
                                     gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
  gst_caps_unref(caps);
}

static void gst_om_filter_class_init(GstOmFilterClass *klass)
{
  GST_ELEMENT_CLASS(klass)->change_state = GST_DEBUG_FUNCPTR(gst_om_filter_change_state);
  klass->parent_class.set_caps = GST_DEBUG_FUNCPTR(gst_om_filter_set_caps);
  klass->parent_class.query = GST_DEBUG_FUNCPTR(gst_om_filter_query);
  klass->parent_class.sink_event = GST_DEBUG_FUNCPTR(gst_om_filter_sink_event);
  klass->parent_class.transform_ip = GST_DEBUG_FUNCPTR(gst_om_filter_transform_ip);
}

static void gst_om_filter_init(GstOmFilter *self)
{
  gst_base_transform_set_in_place(&self->parent, TRUE);
}
