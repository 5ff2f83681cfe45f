#include "queue.h"

#include "message.h"

/* Frames have their own, lower limit. This one stops a run of events behind a blocked frame. */
#define MAX_ENTRIES 1024

typedef struct {
  GList link;
  InferJob *job; /* one of these two */
  GstEvent *event;
  guint segment;
} Entry;

struct InferQueue {
  GstPad *pad;
  const char *told_loss; /* (nullable) the task's */
  GMutex lock;           /* guards all below, and is never held in a call to GStreamer */
  /* Signalling costs a system call, so each condition has a flag that says whether anyone waits. */
  GCond filled, emptied;
  gboolean task_waits;
  guint n_waiting;
  GQueue entries; /* the head stays while the task works on it */
  guint n_frames;
  gboolean stopped, flushing, busy;
  guint segment; /* counts them, so that the end of one is not taken for that of the next */
  GstFlowReturn flow;
  gboolean flow_returned; /* upstream has heard of @flow */
};

InferQueue *infer_queue_new(GstPad *pad)
{
  InferQueue *self = g_new0(InferQueue, 1);
  self->pad = pad;
  self->stopped = self->flushing = TRUE;
  g_mutex_init(&self->lock);
  g_cond_init(&self->filled);
  g_cond_init(&self->emptied);
  return self;
}

void infer_queue_free(InferQueue *self)
{
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->filled);
  g_cond_clear(&self->emptied);
  g_free(self);
}

static void free_entry(Entry *entry)
{
  g_clear_pointer(&entry->job, infer_job_free);
  gst_clear_event(&entry->event);
  g_free(entry);
}

/* With the lock. */
static void wait_for_task(InferQueue *self)
{
  self->n_waiting++;
  g_cond_wait(&self->emptied, &self->lock);
  self->n_waiting--;
}

static gboolean is_fatal(GstFlowReturn flow)
{
  return flow <= GST_FLOW_NOT_NEGOTIATED;
}

/* A model on several devices carries on when one is lost, but someone should come and look. */
static void tell_loss(InferQueue *self, const InferRunner *runner)
{
  const char *loss = om_model_get_loss(runner->model);
  if (loss && loss != self->told_loss)
    GST_ELEMENT_WARNING(GST_PAD_PARENT(self->pad), RESOURCE, FAILED, ("%s", loss), (NULL));
  self->told_loss = loss;
}

static GstFlowReturn send_job(InferQueue *self, InferJob *job, GstFlowReturn flow)
{
  /* Downstream wants no more of this segment. */
  if (flow == GST_FLOW_EOS)
    gst_clear_buffer(&job->buffer);
  g_autoptr(GError) error = NULL;
  OmStreamStatus status = infer_job_finish(job, &error);
  tell_loss(self, job->runner);
  switch (status) {
  case OM_STREAM_OK:
    return job->buffer ? gst_pad_push(self->pad, g_steal_pointer(&job->buffer)) : flow;
  case OM_STREAM_FAILED:
    g_prefix_error(&error, "%s: ", job->runner->settings.model);
    gst_om_post(GST_PAD_PARENT(self->pad), GST_MESSAGE_ERROR, error);
    return GST_FLOW_ERROR;
  default:
    return GST_FLOW_FLUSHING;
  }
}

static void send_event(InferQueue *self, GstEvent *event, GstFlowReturn unheard_flow)
{
  /* Nobody has posted these two, and upstream has finished without hearing of them. */
  if (GST_EVENT_TYPE(event) == GST_EVENT_EOS &&
      (unheard_flow == GST_FLOW_NOT_LINKED || unheard_flow == GST_FLOW_NOT_NEGOTIATED))
    GST_ELEMENT_FLOW_ERROR(GST_PAD_PARENT(self->pad), unheard_flow);
  gst_pad_push_event(self->pad, gst_event_ref(event));
}

/* With the lock, which it drops meanwhile. */
static void send_entry(InferQueue *self, Entry *entry)
{
  GstFlowReturn flow = self->flow, unheard_flow = self->flow_returned ? GST_FLOW_OK : flow;
  self->busy = TRUE;
  g_mutex_unlock(&self->lock);
  if (entry->event)
    send_event(self, entry->event, unheard_flow);
  /* After an error each further frame would only post it again. */
  else if (!is_fatal(flow))
    flow = send_job(self, entry->job, flow);
  g_mutex_lock(&self->lock);
  self->busy = FALSE;
  if (entry->job && flow != self->flow && (flow != GST_FLOW_EOS || entry->segment == self->segment)) {
    self->flow = flow;
    self->flow_returned = FALSE;
  }
}

static void run_task(gpointer user_data)
{
  InferQueue *self = user_data;
  g_mutex_lock(&self->lock);
  while (!self->stopped && (self->flushing || !self->entries.head)) {
    self->task_waits = TRUE;
    g_cond_wait(&self->filled, &self->lock);
  }
  self->task_waits = FALSE;
  if (self->stopped) {
    g_mutex_unlock(&self->lock);
    gst_pad_pause_task(self->pad);
    return;
  }
  Entry *entry = self->entries.head->data;
  send_entry(self, entry);
  /* A flush may have kept a sticky event from the pad, so the entry is left to it. */
  gboolean sent = !self->flushing;
  if (sent) {
    g_queue_unlink(&self->entries, &entry->link);
    self->n_frames -= entry->job != NULL;
  }
  gboolean wake = self->n_waiting > 0;
  g_mutex_unlock(&self->lock);
  if (wake)
    g_cond_broadcast(&self->emptied);
  if (sent)
    free_entry(entry);
}

/* Once the task has let go. With @keep_sticky, what holds beyond a flush is left on the pad. */
static void drop_entries(InferQueue *self, gboolean keep_sticky)
{
  g_mutex_lock(&self->lock);
  GList *links = self->entries.head;
  g_queue_init(&self->entries);
  self->n_frames = 0;
  self->flow = GST_FLOW_OK;
  g_mutex_unlock(&self->lock);
  while (links) {
    Entry *entry = links->data;
    links = links->next;
    GstEvent *event = entry->event;
    if (keep_sticky && event && GST_EVENT_IS_STICKY(event) && GST_EVENT_TYPE(event) != GST_EVENT_SEGMENT &&
        GST_EVENT_TYPE(event) != GST_EVENT_EOS && GST_EVENT_TYPE(event) != GST_EVENT_STREAM_GROUP_DONE)
      gst_pad_store_sticky_event(self->pad, event);
    free_entry(entry);
  }
}

gboolean infer_queue_start(InferQueue *self)
{
  self->told_loss = NULL;
  g_mutex_lock(&self->lock);
  self->stopped = self->flushing = FALSE;
  g_mutex_unlock(&self->lock);
  return gst_pad_start_task(self->pad, run_task, self, NULL);
}

gboolean infer_queue_stop(InferQueue *self)
{
  g_mutex_lock(&self->lock);
  self->stopped = TRUE;
  g_cond_signal(&self->filled);
  g_mutex_unlock(&self->lock);
  infer_queue_begin_flush(self);
  gboolean ended = gst_pad_stop_task(self->pad);
  drop_entries(self, FALSE);
  return ended;
}

void infer_queue_begin_flush(InferQueue *self)
{
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  self->flushing = TRUE;
  for (GList *link = self->entries.head; link; link = link->next) {
    Entry *entry = link->data;
    if (entry->job)
      infer_runner_set_flushing(entry->job->runner, TRUE);
  }
  g_cond_broadcast(&self->emptied);
}

gboolean infer_queue_end_flush(InferQueue *self, GstEvent *event)
{
  infer_queue_begin_flush(self);
  g_mutex_lock(&self->lock);
  while (self->busy)
    wait_for_task(self);
  g_mutex_unlock(&self->lock);
  gboolean sent = gst_pad_push_event(self->pad, event);
  drop_entries(self, TRUE);
  g_mutex_lock(&self->lock);
  self->flushing = self->stopped;
  g_mutex_unlock(&self->lock);
  return sent;
}

/* With the lock. */
static GstFlowReturn return_flow(InferQueue *self)
{
  if (self->flushing)
    return GST_FLOW_FLUSHING;
  self->flow_returned = TRUE;
  return self->flow;
}

GstFlowReturn infer_queue_wait_for_room(InferQueue *self, guint limit, InferRunner *runner)
{
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  if (self->n_frames >= limit)
    infer_runner_pause(runner);
  while (!self->flushing && self->n_frames >= limit)
    wait_for_task(self);
  return self->flushing || is_fatal(self->flow) ? return_flow(self) : GST_FLOW_OK;
}

gboolean infer_queue_drain(InferQueue *self)
{
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  while (!self->flushing && self->entries.head)
    wait_for_task(self);
  return !self->flushing;
}

static gboolean starts_segment(GstEvent *event)
{
  return GST_EVENT_TYPE(event) == GST_EVENT_SEGMENT || GST_EVENT_TYPE(event) == GST_EVENT_STREAM_START;
}

static GstFlowReturn push(InferQueue *self, InferJob *job, GstEvent *event)
{
  Entry *entry = g_new(Entry, 1);
  *entry = (Entry){.link.data = entry, .job = job, .event = event};
  g_mutex_lock(&self->lock);
  while (!self->flushing && self->entries.length >= MAX_ENTRIES)
    wait_for_task(self);
  if (self->flushing) {
    g_mutex_unlock(&self->lock);
    free_entry(entry);
    return GST_FLOW_FLUSHING;
  }
  if (event && starts_segment(event)) {
    self->segment++;
    if (self->flow == GST_FLOW_EOS)
      self->flow = GST_FLOW_OK;
  }
  entry->segment = self->segment;
  g_queue_push_tail_link(&self->entries, &entry->link);
  self->n_frames += job != NULL;
  GstFlowReturn flow = job ? return_flow(self) : GST_FLOW_OK;
  gboolean wake = self->task_waits;
  g_mutex_unlock(&self->lock);
  if (wake)
    g_cond_signal(&self->filled);
  return flow;
}

GstFlowReturn infer_queue_push_job(InferQueue *self, InferJob *job)
{
  return push(self, job, NULL);
}

GstFlowReturn infer_queue_push_event(InferQueue *self, GstEvent *event)
{
  return push(self, NULL, event);
}

void infer_queue_relinked(InferQueue *self)
{
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  if (self->flow == GST_FLOW_NOT_LINKED)
    self->flow = GST_FLOW_OK;
}
