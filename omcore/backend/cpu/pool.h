/* The process's worker threads, one for each core that it may use (see cores.h), shared by every model so
 * that models never oversubscribe them.
 *
 * A worker takes whole jobs while there are any, and otherwise helps a running job with its parallel loops.
 * So under load each core has a frame to itself, and a frame that is alone gets all the cores.
 * Thread-safety: safe. */
#pragma once

#include <glib.h>

/* Jobs that share a limit on the cores they occupy. The workers exist while any group does. */
typedef struct OmJobGroup OmJobGroup;

typedef struct OmJob {
  void (*run)(struct OmJob *job);
  /* The pool's own. */
  OmJobGroup *group;
  GList link;
} OmJob;

/* For tests: the number of workers to start with the first group, in place of one a core. */
void om_pool_set_size(guint workers);

/* @threads: 0 for every core. */
OmJobGroup *om_job_group_new(guint threads);
/* Waits for the group's jobs, so a job must not call it. */
void om_job_group_free(OmJobGroup *group);
guint om_job_group_get_threads(const OmJobGroup *group);
/* Jobs start in the order they were pushed. The pool does not touch @job once its function has begun. */
void om_job_group_push(OmJobGroup *group, OmJob *job);

/* How many threads a parallel loop on this thread would get just now, itself included. */
guint om_parallel_width(void);

typedef void (*OmParallelFunc)(size_t index, gpointer user_data);
/* Calls @func once for each index below @count and returns when all have. Outside a job, or inside another
 * parallel loop, the calling thread does it all. */
void om_parallel_for(size_t count, OmParallelFunc func, gpointer user_data);
