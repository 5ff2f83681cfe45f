/* Moves batches through a set of devices: upload, execution and download each have threads of their own on
 * every device, so that those of successive batches overlap.
 *
 * Executions are synchronous, with one thread for each copy of the model. That is the one way in which every
 * release of the library says of each run whether it failed. A supervisor notices calls that never return.
 *
 * There is one lock, which is never held during a call into the library or a callback.
 * Thread-safety: safe. */
#pragma once

#include "call.h"
#include "slot.h"

#define OM_NPU_MAX_INSTANCES 16

typedef enum { OM_STEP_UPLOAD, OM_STEP_EXECUTE, OM_STEP_DOWNLOAD, OM_N_STEPS } OmNpuStep;

typedef struct OmNpu OmNpu;
typedef struct OmNpuDispatcher OmNpuDispatcher;

typedef struct {
  OmNpu *npu;
  OmNpuStep step;
  uint32_t model; /* an executing worker's own */
  pthread_t thread;
  gboolean started, bound;
  gboolean quit, ended; /* lock */
} OmNpuWorker;

struct OmNpu {
  OmNpuDispatcher *dispatcher;
  guint id;
  AclContext *context;
  OmNpuWorker uploader, downloader, executors[OM_NPU_MAX_INSTANCES];
  /* The rest is under the lock. */
  GQueue queues[OM_N_STEPS]; /* OmNpuSlot */
  pthread_cond_t wake[OM_N_STEPS];
  GQueue busy;     /* every slot that has a job */
  GError *failure; /* (nullable) why it gets no more work */
  gboolean stuck;  /* it may still be using any of its memory, so nothing on it is ever freed */
};

struct OmNpuDispatcher {
  guint n_npus;
  OmNpu *npus;
  gint64 timeout;
  const char **loss; /* as in OmDeviceModel */
  pthread_t supervisor;
  gboolean supervised;
  pthread_mutex_t lock;
  pthread_cond_t supervise, worker_ended;
  /* The rest is under the lock. */
  GQueue waiting, failed; /* OmNpuJob */
  guint turn;
  gboolean quit;
};

/* One submission, filled by the submitter down to @user_data. */
typedef struct OmNpuJob {
  OmBatch *batch;
  GQueue *idle_slots;  /* one queue for each device; under the lock */
  void *const *staged; /* (nullable) host memory for each input, unless the rows are in the slot already */
  const OmNpuGear *gear;
  guint n_rows;
  GCancellable *cancellable;
  OmBatchDone done;
  gpointer user_data;

  gint64 run_time; /* of its last execution, in microseconds */
  gboolean held;   /* a stuck device may still read @staged */
  GError *error;
  GList link;
} OmNpuJob;

/* @loss: (nullable) for a single device: where to say which devices it carries on without */
void om_npu_dispatcher_init(OmNpuDispatcher *dispatcher, const guint *ids, guint n_ids, const char **loss);
/* Starts all threads but those that execute. The devices need their contexts by now. */
gboolean om_npu_dispatcher_start(OmNpuDispatcher *dispatcher, GError **error);
/* Ends all threads, with nothing in flight. */
void om_npu_dispatcher_stop(OmNpuDispatcher *dispatcher);
/* Only if no device is stuck. */
void om_npu_dispatcher_clear(OmNpuDispatcher *dispatcher);

gboolean om_npu_worker_start(OmNpuWorker *worker, OmNpu *npu, OmNpuStep step, GError **error);
/* Waits for the step that it is in, unless that hangs. Accepts a worker that is not running. */
void om_npu_worker_stop(OmNpuWorker *worker);

void om_npu_dispatch(OmNpuDispatcher *dispatcher, OmNpuJob *job);
/* Puts a new slot of @npu in its queue among @idle_slots. */
void om_npu_add_slot(OmNpu *npu, GQueue *idle_slots, OmNpuSlot *slot);

/* Whether @npu still gets work; if not, @error says why. */
gboolean om_npu_is_working(OmNpu *npu, GError **error);
gboolean om_npu_is_stuck(OmNpu *npu);

/* om_acl_call() in the device's context. A hang leaves the device stuck, and @data must then be kept. */
gboolean om_npu_call(OmNpu *npu, OmAclFunc func, gpointer data, GError **error);
/* The same for a function that frees things. Returns: FALSE if the device is stuck. */
gboolean om_npu_release(OmNpu *npu, OmAclFunc func, gpointer data);
