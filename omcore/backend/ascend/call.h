/* Calls into AscendCL that end in bounded time.
 *
 * Any call may block for good on a hung device, and a context stays bound to the thread that binds it. So the
 * threads of our callers never enter the library: they wait, up to a limit, for a thread that does.
 * Thread-safety: safe. */
#pragma once

#include "acl.h"

#include <pthread.h>

typedef gboolean (*OmAclFunc)(gpointer data, GError **error);

typedef enum {
  OM_CALL_DONE,
  OM_CALL_FAILED,
  OM_CALL_HUNG, /* it may yet carry on, so its data must never be freed */
} OmCallResult;

/* Runs @func on a new thread, with @context (nullable) bound. */
OmCallResult om_acl_call(AclContext *context, OmAclFunc func, gpointer data, GError **error);

/* Keeps, for the rest of the process, memory that a hung call or device may still use. */
void om_acl_abandon(gpointer data);

/* Microseconds that a copy or execution may take. A start or a load gets six times that. */
gint64 om_acl_get_timeout(void);
/* A timeout is counted in this many waits, so that a process that was stopped does not find it expired. */
#define OM_ACL_TICKS 8
/* Returns: (transfer full): the error for a call that is still out after @timeout microseconds. */
GError *om_acl_hang_error(gint64 timeout);

gboolean om_acl_thread_start(pthread_t *thread, const char *name, void *(*func)(void *), void *data,
                             GError **error);

/* What the library says of this machine. */
typedef struct {
  guint n_devices;
  gboolean shared_memory; /* a board, whose CPU can address the NPU's memory */
  char soc[64];           /* empty if it will not say */
} OmNpuMachine;

/* Loads and starts the library. It is never shut down, since other code in the process may be using it.
 * Sets @error unless the result is OM_ACL_READY, which means that there is a device. */
OmAclState om_acl_start(OmNpuMachine *machine, GError **error);
