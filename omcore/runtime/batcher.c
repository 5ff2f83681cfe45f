/* Moves batches between the streams and the device. */
#include "batcher.h"

#include "base/cond.h"

#include <semaphore.h>

struct OmSleeper {
  sem_t awake;
  OmSleeper *next;
};

static const OmBackend *backend_of(const OmBatcher *batcher)
{
  return batcher->variant->model->device_model->backend;
}

static OmBatcher *batcher_new(OmVariant *variant, guint image_input)
{
  const OmProgram *program = variant->program;
  OmBatcher *batcher = g_new(OmBatcher, 1);
  *batcher = (OmBatcher){
      .variant = variant,
      .image_input = image_input,
      .n_outputs = variant->model->info->n_outputs,
      .depth = MAX(program->depth, 1),
      .capacity = program->gears[program->n_gears - 1].rows,
      .cancellable = g_cancellable_new(),
      .alarm = OM_NEVER,
  };
  om_schedule_init(batcher);
  pthread_mutex_init(&batcher->lock, NULL);
  pthread_cond_init(&batcher->settled, NULL);
  om_cond_init(&batcher->alarm_changed);
  return batcher;
}

static void batcher_free(OmBatcher *batcher)
{
  g_cancellable_cancel(batcher->cancellable);
  pthread_mutex_lock(&batcher->lock);
  batcher->closing = TRUE;
  pthread_cond_signal(&batcher->alarm_changed);
  while (batcher->running.length || batcher->n_dispatchers)
    pthread_cond_wait(&batcher->settled, &batcher->lock);
  pthread_mutex_unlock(&batcher->lock);
  if (batcher->has_timer)
    pthread_join(batcher->timer, NULL);

  while (batcher->spare.head) {
    OmSharedBatch *batch = g_queue_pop_head_link(&batcher->spare)->data;
    backend_of(batcher)->batch_free(batch->memory);
    g_free(batch);
  }
  g_object_unref(batcher->cancellable);
  om_schedule_clear(batcher);
  pthread_cond_destroy(&batcher->alarm_changed);
  pthread_cond_destroy(&batcher->settled);
  pthread_mutex_destroy(&batcher->lock);
  g_free(batcher);
}

OmBatcher *om_batcher_acquire(OmVariant *variant, guint image_input)
{
  pthread_mutex_lock(&variant->model->lock);
  if (!variant->batcher)
    variant->batcher = batcher_new(variant, image_input);
  OmBatcher *batcher = variant->batcher;
  batcher->users++;
  pthread_mutex_unlock(&variant->model->lock);
  return batcher;
}

void om_batcher_release(OmBatcher *batcher)
{
  OmVariant *variant = batcher->variant;
  pthread_mutex_lock(&variant->model->lock);
  gboolean last = --batcher->users == 0;
  if (last)
    variant->batcher = NULL;
  pthread_mutex_unlock(&variant->model->lock);
  if (last)
    batcher_free(batcher);
  om_variant_release(variant);
}

static void tell_woken(OmSleeper *sleeper)
{
  for (OmSleeper *next; sleeper; sleeper = next) {
    next = sleeper->next;
    sem_post(&sleeper->awake);
  }
}

void om_batcher_unlock(OmBatcher *batcher)
{
  OmSleeper *woken = g_steal_pointer(&batcher->woken);
  pthread_mutex_unlock(&batcher->lock);
  tell_woken(woken);
}

void om_batcher_wake(OmBatcher *batcher, OmSleeper **place)
{
  OmSleeper *sleeper = g_steal_pointer(place);
  if (sleeper) {
    sleeper->next = batcher->woken;
    batcher->woken = sleeper;
  }
}

void om_batcher_sleep(OmBatcher *batcher, OmSleeper **place)
{
  OmSleeper sleeper;
  sem_init(&sleeper.awake, 0, 0);
  *place = &sleeper;
  om_batcher_unlock(batcher);
  while (sem_wait(&sleeper.awake) != 0)
    continue; /* interrupted by a signal */
  sem_destroy(&sleeper.awake);
  pthread_mutex_lock(&batcher->lock);
}

void om_batcher_admit(OmStream *stream, gboolean waited)
{
  stream->admitted = TRUE;
  stream->n_rows++;
  stream->batcher->n_rows++;
  stream->batcher->n_waited_rows += waited;
}

void om_batcher_dismiss(OmBatcher *batcher, OmStream *stream, gboolean waited)
{
  if (stream)
    stream->n_rows--;
  batcher->n_rows--;
  batcher->n_waited_rows -= waited;
}

/* Room is handed to those in line, so that a stream that comes straight back cannot jump the queue. */
static void admit_waiting(OmBatcher *batcher)
{
  for (GList *link = batcher->waiting.head, *next; link && om_schedule_has_room(batcher); link = next) {
    OmStream *stream = link->data;
    next = link->next;
    if (om_schedule_admits(stream, TRUE)) {
      g_queue_unlink(&batcher->waiting, link);
      stream->waiting = FALSE;
      om_batcher_admit(stream, TRUE);
      om_schedule_expect(stream, 0);
      om_batcher_wake(batcher, &stream->producer);
    }
  }
}

static OmSharedBatch *batch_new(OmBatcher *batcher, GError **error)
{
  OmBatch *memory = backend_of(batcher)->batch_new(batcher->variant->program, error);
  if (!memory)
    return NULL;
  OmSharedBatch *batch = g_malloc(sizeof *batch + batcher->capacity * sizeof(OmSeat));
  *batch = (OmSharedBatch){.batcher = batcher, .memory = memory, .link.data = batch};
  for (guint r = 0; r < batcher->capacity; r++) {
    OmRow *row = &memory->rows[r];
    batch->seats[r] = (OmSeat){.slot = {row->inputs[batcher->image_input]}, .batch = batch, .row = row};
  }
  return batch;
}

static void set_open(OmSharedBatch *batch, gboolean open)
{
  if (open && !batch->open_link.data)
    g_queue_push_tail_link(&batch->batcher->open, &batch->open_link);
  else if (!open && batch->open_link.data)
    g_queue_unlink(&batch->batcher->open, &batch->open_link);
  batch->open_link.data = open ? batch : NULL;
}

static void dequeue(OmSharedBatch *batch)
{
  set_open(batch, FALSE);
  g_queue_unlink(&batch->batcher->queued, &batch->link);
}

static OmSharedBatch *find_batch(OmStream *stream)
{
  OmBatcher *batcher = stream->batcher;
  for (GList *link = batcher->open.head, *next; link; link = next) {
    OmSharedBatch *batch = link->data;
    next = link->next;
    if (batch->n_rows < MIN(batch->capacity, stream->batch_size))
      return batch;
    set_open(batch, batch->n_rows < batch->capacity);
  }
  if (!batcher->spare.head)
    return NULL;
  OmSharedBatch *batch = g_queue_pop_head_link(&batcher->spare)->data;
  batch->capacity = batcher->capacity;
  batch->deadline = OM_NEVER;
  g_queue_push_tail_link(&batcher->queued, &batch->link);
  set_open(batch, TRUE);
  return batch;
}

OmSeat *om_batcher_find_seat(OmStream *stream, gboolean waited, GError **error)
{
  OmBatcher *batcher = stream->batcher;
  OmSharedBatch *batch = NULL;
  while (!(batch = find_batch(stream))) {
    om_batcher_unlock(batcher);
    OmSharedBatch *added = batch_new(batcher, error);
    pthread_mutex_lock(&batcher->lock);
    if (!added)
      return NULL;
    g_queue_push_head_link(&batcher->spare, &added->link);
  }
  batch->capacity = MIN(batch->capacity, stream->batch_size);
  batch->n_writers++;
  OmSeat *seat = &batch->seats[batch->n_rows++];
  seat->stream = stream;
  seat->result = NULL;
  seat->waited = waited;
  return seat;
}

static void forget_in(GQueue *batches, OmStream *stream)
{
  for (GList *link = batches->head; link; link = link->next) {
    OmSharedBatch *batch = link->data;
    for (guint r = 0; r < batch->n_rows; r++)
      if (batch->seats[r].stream == stream)
        batch->seats[r].stream = NULL;
  }
}

void om_batcher_forget(OmStream *stream)
{
  g_tree_remove(stream->batcher->due, stream);
  forget_in(&stream->batcher->queued, stream);
  forget_in(&stream->batcher->running, stream);
}

static void count_row(const OmSeat *seat, gboolean failed, gint64 now)
{
  OmStream *stream = seat->stream;
  OmStreamStats *stats = &stream->stats;
  gint64 wait = seat->batch->submitted - seat->committed, latency = now - seat->committed;
  stats->rows++;
  stats->failed += failed;
  stats->max_batch = MAX(stats->max_batch, seat->batch->n_rows);
  stats->max_wait = MAX(stats->max_wait, wait);
  stats->max_latency = MAX(stats->max_latency, latency);
  stream->total_batch += seat->batch->n_rows;
  stream->total_wait += wait;
  stream->total_latency += latency;
}

static void deliver_row(OmBatcher *batcher, OmSeat *seat, const GError *error, gint64 now)
{
  OmResult *result = seat->result;
  for (guint o = 0; o < batcher->n_outputs; o++) {
    OmTensor *output = g_steal_pointer(&seat->row->outputs[o]);
    if (result && !error)
      result->outputs[o] = output;
    else
      om_tensor_unref(output);
  }
  if (result) {
    count_row(seat, error != NULL, now);
    result->seat = NULL;
    result->error = error ? g_error_copy(error) : NULL;
    if (seat->stream->results.head == &result->link)
      om_batcher_wake(batcher, &seat->stream->consumer);
  }
  om_batcher_dismiss(batcher, seat->stream, seat->waited);
}

static void batch_done(OmBatch *memory, GError *error, gpointer user_data)
{
  OmSharedBatch *batch = user_data;
  OmBatcher *batcher = batch->batcher;
  pthread_mutex_lock(&batcher->lock);
  gint64 now = g_get_monotonic_time();
  for (guint r = 0; r < batch->n_rows; r++)
    deliver_row(batcher, &batch->seats[r], error, now);
  batcher->total_rows += batch->n_rows;
  batcher->total_batches++;
  batcher->service_time += (now - batch->submitted - batcher->service_time) / 8;
  batch->n_rows = 0;
  g_queue_unlink(&batcher->running, &batch->link);
  /* The memory used last is the likeliest to be in a cache. */
  g_queue_push_head_link(&batcher->spare, &batch->link);
  if (!batcher->running.length)
    batcher->busy_time += now - batcher->busy_since;
  om_batcher_dispatch(batcher);
  om_batcher_unlock(batcher);
  g_clear_error(&error);
}

void om_batcher_trim(OmSharedBatch *batch)
{
  while (!batch->n_writers && batch->n_rows && !batch->seats[batch->n_rows - 1].result) {
    OmSeat *seat = &batch->seats[--batch->n_rows];
    om_batcher_dismiss(batch->batcher, seat->stream, seat->waited);
    set_open(batch, TRUE);
  }
  if (!batch->n_rows) {
    dequeue(batch);
    g_queue_push_head_link(&batch->batcher->spare, &batch->link);
  }
}

void om_batcher_trim_all(OmBatcher *batcher)
{
  for (GList *link = batcher->queued.head, *next; link; link = next) {
    next = link->next;
    om_batcher_trim(link->data);
  }
}

static void submit(OmBatcher *batcher, OmSharedBatch *batch, gint64 now)
{
  if (!batcher->running.length)
    batcher->busy_since = now;
  batch->submitted = now;
  dequeue(batch);
  g_queue_push_tail_link(&batcher->running, &batch->link);
  guint n_rows = batch->n_rows;
  OmSleeper *woken = g_steal_pointer(&batcher->woken);
  pthread_mutex_unlock(&batcher->lock);
  /* The device first: a thread that wakes may take this one's core. */
  backend_of(batcher)->submit(batch->memory, n_rows, batcher->cancellable, batch_done, batch);
  tell_woken(woken);
  pthread_mutex_lock(&batcher->lock);
}

static void *run_timer(void *data)
{
  OmBatcher *batcher = data;
  pthread_mutex_lock(&batcher->lock);
  while (!batcher->closing) {
    gint64 alarm = batcher->alarm;
    if (alarm == OM_NEVER) {
      pthread_cond_wait(&batcher->alarm_changed, &batcher->lock);
    } else if (g_get_monotonic_time() < alarm) {
      om_cond_wait_until(&batcher->alarm_changed, &batcher->lock, alarm);
    } else {
      batcher->alarm = OM_NEVER;
      om_batcher_dispatch(batcher);
      om_batcher_unlock(batcher);
      pthread_mutex_lock(&batcher->lock);
    }
  }
  pthread_mutex_unlock(&batcher->lock);
  return NULL;
}

/* An alarm is never taken back: ringing for nothing now and then is cheaper than waking the timer for every
 * batch. Returns: FALSE if there can be no timer. */
static gboolean set_alarm(OmBatcher *batcher, gint64 alarm)
{
  if (alarm >= batcher->alarm)
    return TRUE;
  if (!batcher->has_timer && pthread_create(&batcher->timer, NULL, run_timer, batcher) != 0)
    return FALSE;
  batcher->has_timer = TRUE;
  batcher->alarm = alarm;
  pthread_cond_signal(&batcher->alarm_changed);
  return TRUE;
}

void om_batcher_dispatch(OmBatcher *batcher)
{
  batcher->n_dispatchers++;
  for (;;) {
    admit_waiting(batcher);
    gint64 now = g_get_monotonic_time(), alarm = OM_NEVER;
    OmSharedBatch *batch = om_schedule_next(batcher, now, &alarm);
    /* Without a timer nothing may wait for one. */
    if (!batch && !set_alarm(batcher, alarm))
      batch = om_schedule_next(batcher, OM_NEVER, &alarm);
    if (!batch)
      break;
    submit(batcher, batch, now);
  }
  if (--batcher->n_dispatchers == 0 && batcher->closing)
    pthread_cond_signal(&batcher->settled);
}
