/* The state that a variant's streams share. batcher.c moves batches, schedule.c decides who gets a row and
 * when a batch leaves, and stream.c is the public face.
 *
 * A batch goes from spare to queued, where it fills, to the device and back to spare. There is no scheduling
 * thread: whoever changes the state dispatches, and a timer does so when a timeout runs out.
 *
 * Nothing that happens for each row may walk all the streams or all the queued batches.
 *
 * The batcher's lock guards all of this, streams included, and is never held while calling the backend.
 * Locking order: the model's lock, then the batcher's. Times are monotonic microseconds. */
#pragma once

#include "model.h"

#include <om/stream.h>

#define OM_NEVER G_MAXINT64

typedef struct OmBatcher OmBatcher;
typedef struct OmSharedBatch OmSharedBatch;
typedef struct OmResult OmResult;
typedef struct OmSleeper OmSleeper;

/* A row of a batch. */
typedef struct {
  OmSlot slot;
  OmSharedBatch *batch;
  OmRow *row;
  OmStream *stream; /* (nullable) whose share it counts against */
  OmResult *result; /* (nullable) where its outputs go; NULL if nobody wants them */
  gboolean waited;  /* taken by a call that may wait */
  gint64 committed;
} OmSeat;

struct OmSharedBatch {
  OmBatcher *batcher;
  OmBatch *memory;
  GList link;
  GList open_link; /* its data is NULL unless it is in the batcher's queue of that name */
  guint n_rows;
  guint n_writers; /* rows taken and not committed */
  guint capacity;  /* the smallest batch size among its streams, or @n_rows once it is to leave */
  gint64 deadline, submitted;
  OmSeat seats[];
};

struct OmResult {
  GList link;
  OmSeat *seat; /* NULL once the row has run */
  GError *error;
  OmTensor *outputs[];
};

struct OmStream {
  /* Constant. */
  OmBatcher *batcher;
  guint image_input, batch_size, depth;
  gint64 timeout;

  GPtrArray *inputs; /* the producer's own */

  GList link, waiting_link;
  gboolean waiting;  /* in the batcher's queue of that name */
  gboolean admitted; /* counted as having a row, which it has yet to find */
  gboolean paused, flushing;
  guint flushes; /* how many have begun, so that a sleeper cannot miss a short one */
  OmSeat *taken;
  guint n_rows; /* admitted and not yet run */
  gint64 turns; /* rows taken without waiting, for comparison with other streams */
  gint64 last_take, interval;
  gint64 due; /* its key in the batcher's tree of that name */
  gboolean has_taken;
  gint64 latency;
  GQueue results, spare_results;
  OmSleeper *producer, *consumer; /* (nullable) while they sleep */

  OmStreamStats stats; /* the counts and maxima */
  gint64 total_batch, total_wait, total_latency;
};

struct OmBatcher {
  /* Constant. */
  OmVariant *variant;
  guint image_input, n_outputs, depth, capacity;
  gint64 *costs;     /* by number of rows: the cheapest gear that holds them */
  double *row_costs; /* by number of rows: the least cost a row in a batch of up to that many */
  GCancellable *cancellable;

  guint users; /* the model's lock */

  pthread_mutex_t lock;
  GQueue streams, waiting;
  GTree *due;       /* the streams that a batch might wait for, by when each should next take a row */
  OmSleeper *woken; /* to be told when the lock is dropped */
  GQueue spare, queued, running;
  GQueue open;         /* the queued batches that may have room */
  guint batch_size;    /* the largest among the streams */
  guint n_rows;        /* admitted and not yet run */
  guint n_waited_rows; /* those of them taken by calls that may wait */
  gint64 most_turns;
  gint64 service_time; /* from submission to result, smoothed */
  guint n_dispatchers;
  gboolean closing;
  pthread_cond_t settled;

  gboolean has_timer;
  pthread_t timer;
  gint64 alarm;
  pthread_cond_t alarm_changed;

  guint64 total_rows, total_batches;
  gint64 busy_time, busy_since;
};

/* Finds or makes the batcher of @variant, whose reference it takes over. */
OmBatcher *om_batcher_acquire(OmVariant *variant, guint image_input);
/* The last user waits for the device. */
void om_batcher_release(OmBatcher *batcher);

/* The rest expect the lock to be held. */

/* Threads are woken only here, as they would otherwise wake just to wait for the lock. */
void om_batcher_unlock(OmBatcher *batcher);
/* Wakes whoever sleeps at @place, if anybody does. */
void om_batcher_wake(OmBatcher *batcher, OmSleeper **place);

/* These three drop the lock for a while. */

void om_batcher_sleep(OmBatcher *batcher, OmSleeper **place);
/* A row for a stream that has been admitted. */
OmSeat *om_batcher_find_seat(OmStream *stream, gboolean waited, GError **error);
/* Submits whatever should leave now. Call it after any change. */
void om_batcher_dispatch(OmBatcher *batcher);

/* Count one row in and out. */
void om_batcher_admit(OmStream *stream, gboolean waited);
void om_batcher_dismiss(OmBatcher *batcher, OmStream *stream, gboolean waited);
/* Take back the unwanted rows at the end of one queued batch, or of each. One in the middle has to run. */
void om_batcher_trim(OmSharedBatch *batch);
void om_batcher_trim_all(OmBatcher *batcher);
/* Cuts the ties between a stream that is being freed and the batches. */
void om_batcher_forget(OmStream *stream);

/* The costs, and the tree of streams that are due. */
void om_schedule_init(OmBatcher *batcher);
void om_schedule_clear(OmBatcher *batcher);
guint om_schedule_choose_batch_size(const OmBatcher *batcher);
/* FALSE if no stream that waits could be admitted. */
gboolean om_schedule_has_room(const OmBatcher *batcher);
gboolean om_schedule_admits(const OmStream *stream, gboolean waits);
/* Lets batches wait for a row that @stream should take at @due. */
void om_schedule_expect(OmStream *stream, gint64 due);
void om_schedule_note_take(OmStream *stream, gboolean waited, gint64 now);
/* Returns: (nullable): a queued batch to submit now. Otherwise @alarm is when to ask again. */
OmSharedBatch *om_schedule_next(OmBatcher *batcher, gint64 now, gint64 *alarm);
gint64 om_schedule_latency(const OmStream *stream);
