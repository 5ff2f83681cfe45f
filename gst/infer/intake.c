#include "element.h"

#include "gap.h"
#include "message.h"
#include "upstream.h"

GstFlowReturn gst_om_infer_offer_caps(GstOmInfer *self, const OmFrame *geometry)
{
  g_autoptr(GstCaps) caps = infer_upstream_offer_tensors(self->caps, self->runner, geometry);
  if (self->offered_caps && gst_caps_is_strictly_equal(caps, self->offered_caps))
    return GST_FLOW_OK;
  GstFlowReturn flow = infer_queue_push_event(self->queue, gst_event_new_caps(caps));
  gst_caps_replace(&self->offered_caps, flow == GST_FLOW_OK ? caps : NULL);
  return flow;
}

/* Frames in the queue finish on the old runner. @runner: (transfer full) */
static void change_runner(GstOmInfer *self, InferRunner *runner)
{
  GST_OBJECT_LOCK(self);
  g_autoptr(InferRunner) old = self->runner;
  self->runner = runner;
  infer_runner_set_flushing(runner, self->flushing);
  GST_OBJECT_UNLOCK(self);
  infer_runner_pause(old);
  self->runner_fits = FALSE;
  if (self->regions)
    infer_regions_forget(self->regions);
  if (runner->recipe != old->recipe) {
    GstStructure *news = gst_structure_new("om-model-changed", "model", G_TYPE_STRING, runner->settings.model,
                                           "frame", G_TYPE_UINT64, self->counts.frames, NULL);
    gst_element_post_message(GST_ELEMENT(self), gst_message_new_element(GST_OBJECT(self), news));
  }
}

static gboolean is_same_shape(const OmFrame *a, const OmFrame *b)
{
  return a->width == b->width && a->height == b->height && memcmp(&a->crop, &b->crop, sizeof a->crop) == 0 &&
         a->orientation == b->orientation && a->par_n == b->par_n && a->par_d == b->par_d;
}

/* Moves on to a new model that is ready, or to the input size for @geometry. A stream that may not wait plans
 * in the background, and self->runner_fits stays FALSE meanwhile. */
static GstFlowReturn follow_frame(GstOmInfer *self, const OmFrame *geometry, gboolean wait)
{
  InferRunner *loaded = infer_loader_take(self->loader);
  if (loaded)
    change_runner(self, loaded);
  if (self->runner_fits && is_same_shape(geometry, &self->geometry))
    return GST_FLOW_OK;
  GST_OBJECT_LOCK(self);
  self->geometry = *geometry;
  GST_OBJECT_UNLOCK(self);

  self->runner_fits = FALSE;
  if (!infer_runner_fits(self->runner, geometry)) {
    if (!wait)
      return infer_loader_replan(self->loader, self->runner, geometry) ? GST_FLOW_OK : GST_FLOW_ERROR;
    g_autoptr(GError) error = NULL;
    InferRunner *planned = infer_runner_replan(self->runner, geometry, self->planning, &error);
    if (!planned)
      return gst_om_stop_flow(GST_ELEMENT(self), error);
    change_runner(self, planned);
  }
  GstFlowReturn flow = gst_om_infer_offer_caps(self, geometry);
  self->runner_fits = flow == GST_FLOW_OK;
  return flow;
}

static InferJob *new_job(GstOmInfer *self, GstBuffer *buffer, GstClockTimeDiff age)
{
  GstOmFrameMeta facts = {.stream = self->name, .number = self->counts.frames};
  const GstOmFrameMeta *before = gst_om_buffer_get_frame_meta(buffer, NULL);
  if (before) {
    facts = *before;
    facts.stage++;
    facts.overloaded = FALSE;
  } else if (self->live) {
    facts.time =
        g_get_real_time() - (GST_CLOCK_STIME_IS_VALID(age) ? age / (GstClockTimeDiff)GST_USECOND : 0);
  }
  facts.element = self->name;
  if (self->stream_name)
    facts.stream = self->stream_name;
  return infer_job_new(buffer, self->runner, &facts);
}

static OmStreamStatus analyse(GstOmInfer *self, InferJob *job, InferPicture *picture, guint object_interval,
                              gboolean wait, GError **error)
{
  if (!self->runner_fits)
    return OM_STREAM_BUSY;
  if (self->regions ? !infer_regions_add_rows(self->regions, job, picture, object_interval, error)
                    : !infer_job_add_row(job, picture, picture->frame.crop, error))
    return OM_STREAM_FAILED;
  gst_om_infer_update_latency(self, infer_job_count_runs(job));
  OmStreamStatus status = infer_job_submit(job, picture, &self->video, self->preparer, wait, error);
  if (self->regions)
    infer_regions_remember(self->regions, job);
  return status;
}

/* Fills in @job, unless the interval or the load says to pass its frame over. */
static GstFlowReturn consider(GstOmInfer *self, InferJob *job, InferPicture *picture, gboolean wait)
{
  GST_OBJECT_LOCK(self);
  guint interval = self->settings.interval, object_interval = self->settings.object_interval;
  GST_OBJECT_UNLOCK(self);
  gboolean due = self->since_run >= interval && !gst_om_buffer_is_gap(job->buffer);

  g_autoptr(GError) error = NULL;
  OmStreamStatus status = due ? analyse(self, job, picture, object_interval, wait, &error) : OM_STREAM_OK;
  if (status == OM_STREAM_FLUSHING)
    return GST_FLOW_FLUSHING;
  if (status == OM_STREAM_FAILED)
    return gst_om_stop_flow(GST_ELEMENT(self), error);

  gboolean analysed = due && status == OM_STREAM_OK;
  self->since_run = analysed ? 0 : self->since_run + 1;
  job->facts.overloaded = status == OM_STREAM_BUSY;
  if (!self->regions || job->facts.stage == 0)
    job->facts.analysed = analysed;
  GST_OBJECT_LOCK(self);
  self->counts.frames++;
  self->counts.analysed += analysed;
  self->counts.overloaded += job->facts.overloaded;
  GST_OBJECT_UNLOCK(self);
  return GST_FLOW_OK;
}

GstFlowReturn gst_om_infer_chain(GstPad *pad, GstObject *parent, GstBuffer *buffer)
{
  GstOmInfer *self = GST_OM_INFER(parent);
  g_autoptr(GstBuffer) input = buffer;
  if (!self->caps)
    return GST_FLOW_NOT_NEGOTIATED;
  gst_om_infer_ask_if_live(self);
  GstFlowReturn flow = infer_queue_wait_for_room(self->queue, gst_om_infer_get_capacity(self), self->runner);
  if (flow != GST_FLOW_OK)
    return flow;

  GstClockTimeDiff age = gst_om_infer_get_age(self, input);
  gboolean wait = gst_om_infer_may_wait(self, age);
  g_autoptr(GError) error = NULL;
  InferPicture picture;
  if (!infer_picture_init(&picture, &self->video, input, &error))
    return gst_om_stop_flow(GST_ELEMENT(self), error);
  flow = follow_frame(self, &picture.frame, wait);
  if (flow != GST_FLOW_OK)
    return flow;

  InferJob *job = new_job(self, g_steal_pointer(&input), age);
  flow = consider(self, job, &picture, wait);
  infer_picture_clear(&picture);
  /* Rows that went in before a failure still have to come out, or later frames would get their results. */
  if (flow != GST_FLOW_OK)
    gst_clear_buffer(&job->buffer);
  GstFlowReturn downstream = infer_queue_push_job(self->queue, job);
  return flow == GST_FLOW_OK ? downstream : flow;
}
