#include "call.h"

#include "base/cond.h"

#define DEFAULT_TIMEOUT 20.0 /* seconds */
#define SETUP_ALLOWANCE 6

typedef struct {
  AclContext *context;
  OmAclFunc func;
  gpointer data;
  pthread_mutex_t lock;
  pthread_cond_t ended;
  gboolean done, succeeded; /* lock */
  GError *error;
} Call;

gint64 om_acl_get_timeout(void)
{
  const char *text = g_getenv("OM_ASCEND_TIMEOUT");
  double seconds = text ? g_ascii_strtod(text, NULL) : 0;
  return (gint64)((seconds > 0 ? CLAMP(seconds, 0.01, 1e6) : DEFAULT_TIMEOUT) * G_USEC_PER_SEC);
}

GError *om_acl_hang_error(gint64 timeout)
{
  return g_error_new(OM_ERROR, OM_ERROR_DEVICE,
                     "the NPU has not answered for %" G_GINT64_FORMAT
                     " ms; reset it, or raise OM_ASCEND_TIMEOUT if the model is that slow",
                     timeout / 1000);
}

gboolean om_acl_thread_start(pthread_t *thread, const char *name, void *(*func)(void *), void *data,
                             GError **error)
{
  int refusal = pthread_create(thread, NULL, func, data);
  if (refusal)
    return om_fail(error, OM_ERROR_LIMIT, "cannot start a thread: %s", g_strerror(refusal));
  pthread_setname_np(*thread, name);
  return TRUE;
}

void om_acl_abandon(gpointer data)
{
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static GSList *abandoned;
  pthread_mutex_lock(&lock);
  abandoned = g_slist_prepend(abandoned, data);
  pthread_mutex_unlock(&lock);
}

static void *call_thread(void *data)
{
  Call *call = data;
  gboolean succeeded = (!call->context || ACL(&call->error, aclrtSetCurrentContext, call->context)) &&
                       call->func(call->data, &call->error);
  pthread_mutex_lock(&call->lock);
  call->succeeded = succeeded;
  call->done = TRUE;
  pthread_cond_signal(&call->ended);
  pthread_mutex_unlock(&call->lock);
  return NULL;
}

static gboolean call_wait(Call *call, gint64 timeout)
{
  pthread_mutex_lock(&call->lock);
  for (guint ticks = 0; !call->done && ticks < OM_ACL_TICKS;)
    ticks += !om_cond_wait_until(&call->ended, &call->lock, g_get_monotonic_time() + timeout / OM_ACL_TICKS);
  gboolean done = call->done;
  pthread_mutex_unlock(&call->lock);
  return done;
}

OmCallResult om_acl_call(AclContext *context, OmAclFunc func, gpointer data, GError **error)
{
  Call *call = g_new(Call, 1);
  *call = (Call){context, func, data, PTHREAD_MUTEX_INITIALIZER};
  om_cond_init(&call->ended);
  gint64 timeout = om_acl_get_timeout() * SETUP_ALLOWANCE;
  pthread_t thread;
  if (om_acl_thread_start(&thread, "om-npu-call", call_thread, call, error)) {
    if (!call_wait(call, timeout)) {
      pthread_detach(thread);
      om_acl_abandon(call);
      g_propagate_error(error, om_acl_hang_error(timeout));
      return OM_CALL_HUNG;
    }
    pthread_join(thread, NULL);
  }

  OmCallResult result = call->succeeded ? OM_CALL_DONE : OM_CALL_FAILED;
  if (call->error)
    g_propagate_error(error, call->error);
  pthread_cond_destroy(&call->ended);
  g_free(call);
  return result;
}

typedef struct {
  OmNpuMachine machine;
  gboolean no_device;
} Start;

static gboolean initialise(GError **error)
{
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  /* Each time, since another user of the library may have shut it down in between. */
  int code = om_acl.aclInit("");
  pthread_mutex_unlock(&lock);
  gboolean repeated = code == ACL_ALREADY_INITIALISED;
  return om_acl_check(code, "aclInit", repeated ? NULL : error) || repeated;
}

static gboolean start_library(gpointer data, GError **error)
{
  Start *start = data;
  uint32_t count;
  int mode;
  if (!initialise(error) || !ACL(error, aclrtGetDeviceCount, &count)) {
    start->no_device = om_acl_code == ACL_NO_DEVICE;
    return FALSE;
  }
  start->no_device = count == 0;
  if (start->no_device)
    return om_fail(error, OM_ERROR_DEVICE,
                   "AscendCL sees no NPU; check `npu-smi info` and ASCEND_RT_VISIBLE_DEVICES");
  if (!ACL(error, aclrtGetRunMode, &mode))
    return FALSE;

  const char *soc = om_acl.aclrtGetSocName ? om_acl.aclrtGetSocName() : NULL;
  g_strlcpy(start->machine.soc, soc ? soc : "", sizeof start->machine.soc);
  start->machine.n_devices = count;
  start->machine.shared_memory = mode == ACL_RUNS_ON_DEVICE;
  return TRUE;
}

OmAclState om_acl_start(OmNpuMachine *machine, GError **error)
{
  OmAclState state = om_acl_load(error);
  if (state != OM_ACL_READY)
    return state;
  Start *start = g_new0(Start, 1);
  OmCallResult result = om_acl_call(NULL, start_library, start, error);
  if (result == OM_CALL_HUNG)
    return OM_ACL_BROKEN;
  *machine = start->machine;
  if (result == OM_CALL_FAILED)
    state = start->no_device ? OM_ACL_NO_DEVICE : OM_ACL_BROKEN;
  g_free(start);
  return state;
}
