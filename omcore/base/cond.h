/* Condition variables on the clock of g_get_monotonic_time(), which setting the date does not move. */
#pragma once

#include <glib.h>
#include <pthread.h>

static inline void om_cond_init(pthread_cond_t *cond)
{
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(cond, &attributes);
  pthread_condattr_destroy(&attributes);
}

/* Returns: FALSE at @deadline */
static inline gboolean om_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, gint64 deadline)
{
  struct timespec until = {deadline / G_USEC_PER_SEC, deadline % G_USEC_PER_SEC * 1000};
  return pthread_cond_timedwait(cond, lock, &until) == 0;
}
