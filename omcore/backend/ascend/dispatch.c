#include "dispatch.h"

#include "base/cond.h"

#define LOCK(dispatcher) pthread_mutex_lock(&(dispatcher)->lock)
#define UNLOCK(dispatcher) pthread_mutex_unlock(&(dispatcher)->lock)

/* The functions from here to the workers expect the lock. */

static GQueue *idle_slots_on(const OmNpu *npu, GQueue *idle_slots)
{
  return &idle_slots[npu - npu->dispatcher->npus];
}

static guint count_working(const OmNpuDispatcher *dispatcher)
{
  guint count = 0;
  for (guint i = 0; i < dispatcher->n_npus; i++)
    count += !dispatcher->npus[i].failure;
  return count;
}

static void enqueue(OmNpuSlot *slot, OmNpuStep step)
{
  g_queue_push_tail_link(&slot->npu->queues[step], &slot->link);
  pthread_cond_signal(&slot->npu->wake[step]);
}

/* The supervisor reports it, so that no callback runs inside a submission. @error: (transfer full) */
static void fail_job(OmNpuDispatcher *dispatcher, OmNpuJob *job, GError *error)
{
  job->error = error;
  g_queue_push_tail_link(&dispatcher->failed, &job->link);
  pthread_cond_signal(&dispatcher->supervise);
}

/* Among equals, the devices take turns. */
static OmNpu *least_loaded(OmNpuDispatcher *dispatcher, const OmNpuJob *job)
{
  OmNpu *best = NULL;
  for (guint i = 0; i < dispatcher->n_npus; i++) {
    OmNpu *npu = &dispatcher->npus[(dispatcher->turn + i) % dispatcher->n_npus];
    if (!npu->failure && idle_slots_on(npu, job->idle_slots)->length &&
        (!best || npu->busy.length < best->busy.length))
      best = npu;
  }
  return best;
}

static void assign(OmNpu *npu, OmNpuJob *job)
{
  OmNpuSlot *slot = g_queue_pop_head_link(idle_slots_on(npu, job->idle_slots))->data;
  npu->dispatcher->turn = npu - npu->dispatcher->npus + 1;
  slot->job = job;
  slot->gear = job->gear;
  slot->n_rows = job->n_rows;
  slot->staged = job->staged;
  g_queue_push_tail_link(&npu->busy, &slot->busy_link);
  enqueue(slot, job->staged ? OM_STEP_UPLOAD : OM_STEP_EXECUTE);
}

static OmNpuJob *take_job(OmNpuSlot *slot)
{
  OmNpuJob *job = g_steal_pointer(&slot->job);
  g_queue_unlink(&slot->npu->busy, &slot->busy_link);
  if (!slot->npu->stuck)
    g_queue_push_head_link(idle_slots_on(slot->npu, job->idle_slots), &slot->link);
  return job;
}

static void assign_waiting(OmNpuDispatcher *dispatcher)
{
  gboolean hopeless = count_working(dispatcher) == 0;
  for (GList *link = dispatcher->waiting.head, *next; link; link = next) {
    next = link->next;
    OmNpu *npu = least_loaded(dispatcher, link->data);
    if (npu || hopeless)
      g_queue_unlink(&dispatcher->waiting, link);
    if (npu)
      assign(npu, link->data);
    else if (hopeless)
      fail_job(dispatcher, link->data, g_error_copy(dispatcher->npus[0].failure));
  }
}

/* It names them all, since a second loss may come before anyone has read of the first. */
static void publish_losses(const OmNpuDispatcher *dispatcher)
{
  g_autoptr(GString) text = g_string_new(NULL);
  for (guint i = 0; i < dispatcher->n_npus; i++)
    if (dispatcher->npus[i].failure)
      g_string_append_printf(text, "%s without %s", text->len ? "; and" : "carrying on",
                             dispatcher->npus[i].failure->message);
  g_atomic_pointer_set(dispatcher->loss, g_intern_string(text->str));
}

/* @failure: (transfer full) */
static void retire(OmNpu *npu, GError *failure)
{
  if (npu->failure) {
    g_error_free(failure);
    return;
  }
  npu->failure = failure;
  if (count_working(npu->dispatcher))
    publish_losses(npu->dispatcher);
}

/* Takes back every job of a device that may never finish them. */
static void give_up(OmNpu *npu, GError *failure)
{
  OmNpuDispatcher *dispatcher = npu->dispatcher;
  retire(npu, failure);
  npu->stuck = TRUE;
  while (npu->busy.tail) {
    OmNpuJob *job = take_job(npu->busy.tail->data);
    job->held = TRUE;
    g_queue_push_head_link(&dispatcher->waiting, &job->link);
  }
  for (int step = 0; step < OM_N_STEPS; step++)
    pthread_cond_broadcast(&npu->wake[step]);
  pthread_cond_broadcast(&dispatcher->worker_ended);
  assign_waiting(dispatcher);
}

static GError *blame(const OmNpu *npu, GError *error)
{
  g_prefix_error(&error, "device ascend:%u: ", npu->id);
  return error;
}

static void step_failed(OmNpuSlot *slot, GError *error)
{
  OmNpu *npu = slot->npu;
  OmNpuDispatcher *dispatcher = npu->dispatcher;
  if (om_acl_may_be_running()) {
    give_up(npu, blame(npu, error));
    return;
  }
  /* The last device stays in use: its fault may lie with this one batch, and it costs little to find out. */
  if (om_acl_code >= ACL_FIRST_DEVICE_ERROR && (npu->failure || count_working(dispatcher) > 1)) {
    retire(npu, blame(npu, error));
    g_queue_push_head_link(&dispatcher->waiting, &take_job(slot)->link);
  } else {
    fail_job(dispatcher, take_job(slot), om_acl_code ? blame(npu, error) : error);
  }
  assign_waiting(dispatcher);
}

static void report(OmNpuDispatcher *dispatcher, OmNpuJob *job)
{
  UNLOCK(dispatcher);
  g_clear_object(&job->cancellable);
  job->done(job->batch, g_steal_pointer(&job->error), job->user_data);
  LOCK(dispatcher);
}

static void finish(OmNpuSlot *slot)
{
  OmNpuDispatcher *dispatcher = slot->npu->dispatcher;
  OmNpuJob *job = take_job(slot);
  guint n_outputs = slot->plan->ports->n_outputs;
  for (guint row = 0; row < slot->n_rows; row++)
    for (guint i = 0; i < n_outputs; i++)
      job->batch->rows[row].outputs[i] = g_steal_pointer(&slot->results[row * n_outputs + i]);
  job->run_time = slot->run_time;
  assign_waiting(dispatcher);
  report(dispatcher, job);
}

static gboolean perform(OmNpuWorker *worker, OmNpuSlot *slot, GError **error)
{
  worker->bound = worker->bound || ACL(error, aclrtSetCurrentContext, worker->npu->context);
  if (!worker->bound)
    return FALSE;
  switch (worker->step) {
  case OM_STEP_UPLOAD:
    return om_npu_slot_upload(slot, error);
  case OM_STEP_EXECUTE:
    return om_npu_slot_execute(slot, worker->model, error);
  default:
    return om_npu_slot_download(slot, error);
  }
}

static void work_on(OmNpuWorker *worker, OmNpuSlot *slot)
{
  OmNpuDispatcher *dispatcher = worker->npu->dispatcher;
  GError *error = NULL;
  om_acl_code = 0;
  if (!g_cancellable_set_error_if_cancelled(slot->job->cancellable, &error)) {
    slot->ticks = 1;
    UNLOCK(dispatcher);
    perform(worker, slot, &error);
    LOCK(dispatcher);
    slot->ticks = 0;
  }

  if (worker->npu->stuck)
    g_clear_error(&error); /* the job has gone elsewhere */
  else if (error)
    step_failed(slot, error);
  else if (worker->step == OM_STEP_DOWNLOAD)
    finish(slot);
  else
    enqueue(slot, worker->step + 1);
}

static void *worker_thread(void *data)
{
  OmNpuWorker *worker = data;
  OmNpu *npu = worker->npu;
  LOCK(npu->dispatcher);
  while (!worker->quit && !npu->stuck) {
    GList *link = g_queue_pop_head_link(&npu->queues[worker->step]);
    if (link)
      work_on(worker, link->data);
    else
      pthread_cond_wait(&npu->wake[worker->step], &npu->dispatcher->lock);
  }
  worker->ended = TRUE;
  pthread_cond_broadcast(&npu->dispatcher->worker_ended);
  UNLOCK(npu->dispatcher);
  return NULL;
}

static void tick(OmNpu *npu)
{
  for (const GList *link = npu->busy.head; link; link = link->next) {
    OmNpuSlot *slot = link->data;
    if (slot->ticks && slot->ticks++ > OM_ACL_TICKS) {
      give_up(npu, blame(npu, om_acl_hang_error(npu->dispatcher->timeout)));
      return;
    }
  }
}

static void *supervisor_thread(void *data)
{
  OmNpuDispatcher *dispatcher = data;
  LOCK(dispatcher);
  for (gint64 next_tick = 0; !dispatcher->quit;) {
    gint64 now = g_get_monotonic_time();
    if (now >= next_tick) {
      next_tick = now + dispatcher->timeout / OM_ACL_TICKS;
      for (guint i = 0; i < dispatcher->n_npus; i++)
        tick(&dispatcher->npus[i]);
    }
    GList *failed = g_queue_pop_head_link(&dispatcher->failed);
    if (failed)
      report(dispatcher, failed->data);
    else
      om_cond_wait_until(&dispatcher->supervise, &dispatcher->lock, next_tick);
  }
  UNLOCK(dispatcher);
  return NULL;
}

gboolean om_npu_worker_start(OmNpuWorker *worker, OmNpu *npu, OmNpuStep step, GError **error)
{
  static const char *const names[] = {"om-npu-upload", "om-npu-execute", "om-npu-download"};
  *worker = (OmNpuWorker){npu, step, worker->model};
  worker->started = om_acl_thread_start(&worker->thread, names[step], worker_thread, worker, error);
  return worker->started;
}

void om_npu_worker_stop(OmNpuWorker *worker)
{
  if (!worker->started)
    return;
  OmNpuDispatcher *dispatcher = worker->npu->dispatcher;
  LOCK(dispatcher);
  worker->quit = TRUE;
  pthread_cond_broadcast(&worker->npu->wake[worker->step]);
  while (!worker->ended && !worker->npu->stuck)
    pthread_cond_wait(&dispatcher->worker_ended, &dispatcher->lock);
  gboolean ended = worker->ended;
  UNLOCK(dispatcher);
  if (ended)
    pthread_join(worker->thread, NULL);
  else
    pthread_detach(worker->thread);
  worker->started = FALSE;
}

void om_npu_dispatcher_init(OmNpuDispatcher *dispatcher, const guint *ids, guint n_ids, const char **loss)
{
  *dispatcher = (OmNpuDispatcher){n_ids, g_new0(OmNpu, n_ids), om_acl_get_timeout(), loss,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
  om_cond_init(&dispatcher->supervise);
  om_cond_init(&dispatcher->worker_ended);
  for (guint i = 0; i < n_ids; i++) {
    dispatcher->npus[i].dispatcher = dispatcher;
    dispatcher->npus[i].id = ids[i];
    for (int step = 0; step < OM_N_STEPS; step++)
      om_cond_init(&dispatcher->npus[i].wake[step]);
  }
}

gboolean om_npu_dispatcher_start(OmNpuDispatcher *dispatcher, GError **error)
{
  for (OmNpu *npu = dispatcher->npus; npu < dispatcher->npus + dispatcher->n_npus; npu++)
    if (!om_npu_worker_start(&npu->uploader, npu, OM_STEP_UPLOAD, error) ||
        !om_npu_worker_start(&npu->downloader, npu, OM_STEP_DOWNLOAD, error))
      return FALSE;
  dispatcher->supervised =
      om_acl_thread_start(&dispatcher->supervisor, "om-npu-watch", supervisor_thread, dispatcher, error);
  return dispatcher->supervised;
}

void om_npu_dispatcher_stop(OmNpuDispatcher *dispatcher)
{
  for (OmNpu *npu = dispatcher->npus; npu < dispatcher->npus + dispatcher->n_npus; npu++) {
    om_npu_worker_stop(&npu->uploader);
    om_npu_worker_stop(&npu->downloader);
    for (guint i = 0; i < OM_NPU_MAX_INSTANCES; i++)
      om_npu_worker_stop(&npu->executors[i]);
  }
  LOCK(dispatcher);
  dispatcher->quit = TRUE;
  pthread_cond_signal(&dispatcher->supervise);
  UNLOCK(dispatcher);
  if (dispatcher->supervised)
    pthread_join(dispatcher->supervisor, NULL);
}

void om_npu_dispatcher_clear(OmNpuDispatcher *dispatcher)
{
  for (guint i = 0; i < dispatcher->n_npus; i++) {
    g_clear_error(&dispatcher->npus[i].failure);
    for (int step = 0; step < OM_N_STEPS; step++)
      pthread_cond_destroy(&dispatcher->npus[i].wake[step]);
  }
  pthread_cond_destroy(&dispatcher->supervise);
  pthread_cond_destroy(&dispatcher->worker_ended);
  pthread_mutex_destroy(&dispatcher->lock);
  g_free(dispatcher->npus);
}

void om_npu_dispatch(OmNpuDispatcher *dispatcher, OmNpuJob *job)
{
  job->link.data = job;
  if (job->cancellable)
    g_object_ref(job->cancellable);
  LOCK(dispatcher);
  g_queue_push_tail_link(&dispatcher->waiting, &job->link);
  assign_waiting(dispatcher);
  UNLOCK(dispatcher);
}

void om_npu_add_slot(OmNpu *npu, GQueue *idle_slots, OmNpuSlot *slot)
{
  LOCK(npu->dispatcher);
  g_queue_push_tail_link(idle_slots_on(npu, idle_slots), &slot->link);
  UNLOCK(npu->dispatcher);
}

gboolean om_npu_is_working(OmNpu *npu, GError **error)
{
  LOCK(npu->dispatcher);
  gboolean working = !npu->failure;
  if (!working)
    g_propagate_error(error, g_error_copy(npu->failure));
  UNLOCK(npu->dispatcher);
  return working;
}

gboolean om_npu_is_stuck(OmNpu *npu)
{
  LOCK(npu->dispatcher);
  gboolean stuck = npu->stuck;
  UNLOCK(npu->dispatcher);
  return stuck;
}

gboolean om_npu_call(OmNpu *npu, OmAclFunc func, gpointer data, GError **error)
{
  if (om_npu_is_stuck(npu))
    return om_npu_is_working(npu, error);
  GError *failure = NULL;
  OmCallResult result = om_acl_call(npu->context, func, data, &failure);
  if (result == OM_CALL_DONE)
    return TRUE;
  blame(npu, failure);
  if (result == OM_CALL_HUNG) {
    LOCK(npu->dispatcher);
    give_up(npu, g_error_copy(failure));
    UNLOCK(npu->dispatcher);
  }
  g_propagate_error(error, failure);
  return FALSE;
}

gboolean om_npu_release(OmNpu *npu, OmAclFunc func, gpointer data)
{
  /* Only binding the context can fail, and a leak is the price of not trying again. */
  if (!om_npu_call(npu, func, data, NULL))
    om_npu_call(npu, func, data, NULL);
  return !om_npu_is_stuck(npu);
}
