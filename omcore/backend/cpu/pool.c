#include "backend/cpu/pool.h"

#include "backend/cpu/cores.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* A helper that has been offered nothing for this long goes back to sleep. */
#define HELPER_PATIENCE_US 300

struct OmJobGroup {
  guint threads;
  atomic_uint busy; /* workers that run or help its jobs; changed under the pool's lock */
  guint unfinished; /* lock */
};

/* A parallel loop. It lives on its owner's stack until every helper has let go of it. */
typedef struct {
  OmParallelFunc func;
  gpointer user_data;
  size_t count;
  atomic_size_t next;
  atomic_uint helpers;
} Loop;

typedef struct Worker {
  /* Written only by compare-and-swap: NULL, LISTENING or the loop it is asked to help with. */
  _Alignas(64) _Atomic(Loop *) mailbox;
  /* The worker whose job it listens to; changed under the lock. */
  _Atomic(struct Worker *) leader;
  _Atomic(OmJobGroup *) group; /* of the job it runs */
  Loop *loop;                  /* the one it runs, for helpers that wake up late; changed under the lock */
  GThread *thread;
} Worker;

#define LISTENING ((Loop *)&pool)

/* pthread's locks rather than GLib's, which ThreadSanitizer cannot see. Order: lifetime, then lock. */
static struct {
  pthread_mutex_t lifetime, lock;
  pthread_cond_t work, finished;
  guint groups, size; /* lifetime */
  Worker *workers;
  guint n_workers;
  GQueue jobs;          /* lock */
  atomic_uint queued;   /* the length of jobs, for helpers to watch */
  atomic_uint sleeping; /* changed under the lock */
  gboolean stopping;    /* lock */
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
          PTHREAD_COND_INITIALIZER};

static _Thread_local Worker *this_worker;

static void relax(guint *spins)
{
  /* Yielding now and then lets a thread that we wait for, or a decoder, have the core. */
  if (++*spins % 64 == 0)
    sched_yield();
#ifdef __x86_64__
  _mm_pause();
#endif
}

static void loop_work(Loop *loop, size_t first)
{
  for (size_t index = first; index < loop->count; index = atomic_fetch_add(&loop->next, 1))
    loop->func(index, loop->user_data);
}

/* Holds the lock. */
static OmJob *take_job(void)
{
  for (GList *link = pool.jobs.head; link; link = link->next) {
    OmJob *job = link->data;
    if (job->group->busy < job->group->threads) {
      g_queue_unlink(&pool.jobs, link);
      pool.queued--;
      return job;
    }
  }
  return NULL;
}

/* Holds the lock. */
static Worker *find_leader(void)
{
  for (guint i = 0; i < pool.n_workers; i++) {
    OmJobGroup *group = pool.workers[i].group;
    if (group && group->busy < group->threads)
      return &pool.workers[i];
  }
  return NULL;
}

/* Serves the loops of @leader until its job ends, a job is pushed or it has had none for a while.
 * Returns: FALSE in the last case. */
static gboolean help(Worker *self, Worker *leader, OmJobGroup *group, guint queued)
{
  gint64 deadline = g_get_monotonic_time() + HELPER_PATIENCE_US;
  for (guint spins = 0;; relax(&spins)) {
    Loop *loop = self->mailbox;
    if (loop != LISTENING) {
      loop_work(loop, atomic_fetch_add(&loop->next, 1));
      self->mailbox = LISTENING;
      loop->helpers--;
      deadline = g_get_monotonic_time() + HELPER_PATIENCE_US;
      continue;
    }
    gboolean bored = spins % 64 == 63 && g_get_monotonic_time() > deadline;
    if ((bored || pool.queued > queued || leader->group != group) &&
        atomic_compare_exchange_strong(&self->mailbox, &loop, NULL))
      return !bored;
  }
}

/* Results too small for a normal float are taken as zero, since computing with them is many times slower. */
static void flush_subnormals(void)
{
#ifdef __x86_64__
  _mm_setcsr(_mm_getcsr() | 0x8040);
#endif
}

static gpointer worker_main(gpointer data)
{
  Worker *self = this_worker = data;
  flush_subnormals();
  gboolean willing = TRUE;
  pthread_mutex_lock(&pool.lock);
  while (!pool.stopping) {
    OmJob *job = take_job();
    Worker *leader = !job && willing ? find_leader() : NULL;
    if (!job && !leader) {
      pool.sleeping++;
      pthread_cond_wait(&pool.work, &pool.lock);
      pool.sleeping--;
      willing = TRUE;
      continue;
    }
    OmJobGroup *group = job ? job->group : leader->group;
    guint queued = pool.queued;
    group->busy++;
    if (job) {
      self->group = group;
    } else {
      group->unfinished++;
      self->leader = leader;
      if (leader->loop)
        leader->loop->helpers++;
      self->mailbox = leader->loop ? leader->loop : LISTENING;
    }
    pthread_mutex_unlock(&pool.lock);
    if (job)
      job->run(job);
    willing = job || help(self, leader, group, queued);
    pthread_mutex_lock(&pool.lock);
    self->group = NULL;
    self->leader = NULL;
    group->busy--;
    if (--group->unfinished == 0)
      pthread_cond_broadcast(&pool.finished);
  }
  pthread_mutex_unlock(&pool.lock);
  return NULL;
}

static void start_workers(void)
{
  pool.n_workers = pool.size ? pool.size : om_count_cores("/");
  pool.workers = g_aligned_alloc0(pool.n_workers, sizeof(Worker), _Alignof(Worker));
  pool.stopping = FALSE;
  for (guint i = 0; i < pool.n_workers; i++)
    pool.workers[i].thread = g_thread_new("om-cpu", worker_main, &pool.workers[i]);
}

static void stop_workers(void)
{
  pthread_mutex_lock(&pool.lock);
  pool.stopping = TRUE;
  pthread_cond_broadcast(&pool.work);
  pthread_mutex_unlock(&pool.lock);
  for (guint i = 0; i < pool.n_workers; i++)
    g_thread_join(pool.workers[i].thread);
  g_clear_pointer(&pool.workers, g_aligned_free);
}

void om_pool_set_size(guint workers)
{
  pthread_mutex_lock(&pool.lifetime);
  pool.size = workers;
  pthread_mutex_unlock(&pool.lifetime);
}

OmJobGroup *om_job_group_new(guint threads)
{
  OmJobGroup *group = g_new0(OmJobGroup, 1);
  pthread_mutex_lock(&pool.lifetime);
  if (pool.groups++ == 0)
    start_workers();
  group->threads = threads ? MIN(threads, pool.n_workers) : pool.n_workers;
  pthread_mutex_unlock(&pool.lifetime);
  return group;
}

void om_job_group_free(OmJobGroup *group)
{
  pthread_mutex_lock(&pool.lock);
  while (group->unfinished)
    pthread_cond_wait(&pool.finished, &pool.lock);
  pthread_mutex_unlock(&pool.lock);
  g_free(group);
  pthread_mutex_lock(&pool.lifetime);
  if (--pool.groups == 0)
    stop_workers();
  pthread_mutex_unlock(&pool.lifetime);
}

guint om_job_group_get_threads(const OmJobGroup *group)
{
  return group->threads;
}

void om_job_group_push(OmJobGroup *group, OmJob *job)
{
  job->group = group;
  job->link = (GList){.data = job};
  pthread_mutex_lock(&pool.lock);
  group->unfinished++;
  g_queue_push_tail_link(&pool.jobs, &job->link);
  pool.queued++;
  pthread_cond_signal(&pool.work);
  pthread_mutex_unlock(&pool.lock);
}

guint om_parallel_width(void)
{
  Worker *self = this_worker;
  OmJobGroup *group = self && !self->loop ? self->group : NULL;
  if (!group)
    return 1;
  guint width = 1, spare = MIN(pool.sleeping, group->threads - group->busy);
  for (guint i = 0; i < pool.n_workers; i++)
    width += pool.workers[i].leader == self;
  if (spare)
    pthread_cond_broadcast(&pool.work);
  return width + spare;
}

/* Makes @loop (nullable) this worker's, and hands it to the helpers that are listening already. */
static void announce(Worker *self, Loop *loop)
{
  pthread_mutex_lock(&pool.lock);
  self->loop = loop;
  for (guint i = 0; loop && i < pool.n_workers; i++) {
    Worker *helper = &pool.workers[i];
    Loop *expected = LISTENING;
    if (helper->leader != self)
      continue;
    loop->helpers++;
    if (!atomic_compare_exchange_strong(&helper->mailbox, &expected, loop))
      loop->helpers--;
  }
  pthread_mutex_unlock(&pool.lock);
}

void om_parallel_for(size_t count, OmParallelFunc func, gpointer user_data)
{
  if (count < 2 || om_parallel_width() == 1) {
    for (size_t index = 0; index < count; index++)
      func(index, user_data);
    return;
  }
  Worker *self = this_worker;
  Loop loop = {func, user_data, count, .next = 1};
  announce(self, &loop);
  loop_work(&loop, 0);
  announce(self, NULL);
  for (guint spins = 0; loop.helpers;)
    relax(&spins);
}
