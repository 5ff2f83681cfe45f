#include "loader.h"

#include "message.h"
#include "trial.h"

typedef struct {
  InferRunner *base; /* (nullable) to plan again, in place of @settings */
  InferSettings settings;
  gboolean needs_decoder;
  OmFrame geometry; /* of width 0 if there is none */
  GCancellable *cancellable;
} Request;

struct InferLoader {
  GstPad *pad;
  GThreadPool *pool;
  GMutex lock;     /* guards all below */
  Request *latest; /* (nullable) until it is done */
  InferRunner *ready;
  gboolean cannot_plan; /* an error has said so, and the streaming thread has not heard yet */
};

static void free_request(Request *request)
{
  infer_runner_unref(request->base);
  infer_settings_clear(&request->settings);
  g_object_unref(request->cancellable);
  g_free(request);
}

/* Finds what would otherwise end the stream at the new model's first frame. */
static gboolean try_model(InferLoader *self, InferRunner *runner, gboolean needs_decoder, GError **error)
{
  gboolean named = runner->settings.family && *runner->settings.family;
  if (needs_decoder && !named && !infer_runner_has_decoder(runner))
    return om_fail(error, OM_ERROR_SETTINGS, "its outputs fit no known decoder: set family");
  /* It waits for the stream's first frame to be planned, and is then as good as the first model. */
  if (!runner->stream)
    return TRUE;
  OmMapping mapping;
  g_autoptr(GPtrArray) tensors = infer_runner_run_blank(runner, &mapping, error);
  if (!tensors)
    return FALSE;
  g_autofree char *name = gst_object_get_name(GST_OBJECT_PARENT(self->pad));
  GstOmSample sample = {runner->recipe, tensors, &mapping, runner->settings.region == INFER_REGION_OBJECTS};
  if (infer_runner_has_decoder(runner)) {
    g_autoptr(OmDecoder) decoder = gst_om_sample_try_decoder(&sample, NULL, NULL, error);
    if (!decoder)
      return FALSE;
  }
  return gst_om_trial_hold(self->pad, name, &sample, error);
}

static InferRunner *make_runner(InferLoader *self, const Request *request, char **warning, GError **error)
{
  const OmFrame *geometry = request->geometry.width ? &request->geometry : NULL;
  if (g_cancellable_set_error_if_cancelled(request->cancellable, error))
    return NULL;
  if (request->base)
    return infer_runner_replan(request->base, geometry, request->cancellable, error);
  g_autoptr(InferRunner) runner = infer_runner_load(&request->settings, warning, request->cancellable, error);
  if (runner && infer_runner_plan(runner, geometry, request->cancellable, error)) {
    if (try_model(self, runner, request->needs_decoder, error))
      return g_steal_pointer(&runner);
    g_prefix_error(error, "%s: ", request->settings.model);
  }
  g_prefix_error(error, "keeping the old model: ");
  return NULL;
}

static void serve(gpointer data, gpointer user_data)
{
  InferLoader *self = user_data;
  Request *request = data;
  g_autoptr(GError) error = NULL;
  g_autofree char *warning = NULL;
  g_autoptr(InferRunner) runner = make_runner(self, request, &warning, &error);

  /* Before the streaming thread can fail, so that the cause is the first error on the bus. */
  gboolean wanted = !g_cancellable_is_cancelled(request->cancellable);
  if (wanted && error)
    gst_om_post(GST_PAD_PARENT(self->pad), request->base ? GST_MESSAGE_ERROR : GST_MESSAGE_WARNING, error);
  else if (wanted && warning)
    gst_om_warn(GST_PAD_PARENT(self->pad), warning);

  g_mutex_lock(&self->lock);
  if (self->latest == request) {
    self->latest = NULL;
    self->cannot_plan = request->base && !runner;
    if (runner) {
      InferRunner *unused = self->ready;
      self->ready = runner;
      runner = unused;
    }
  }
  g_mutex_unlock(&self->lock);
  free_request(request);
}

InferLoader *infer_loader_new(GstPad *pad)
{
  InferLoader *self = g_new0(InferLoader, 1);
  self->pad = pad;
  self->pool = g_thread_pool_new(serve, self, 1, FALSE, NULL);
  g_mutex_init(&self->lock);
  return self;
}

/* With the lock. @request: (nullable) (transfer full) */
static void replace_request(InferLoader *self, Request *request)
{
  if (self->latest)
    g_cancellable_cancel(self->latest->cancellable);
  self->latest = request;
  if (request)
    g_thread_pool_push(self->pool, request, NULL);
}

void infer_loader_free(InferLoader *self)
{
  g_mutex_lock(&self->lock);
  replace_request(self, NULL);
  g_mutex_unlock(&self->lock);
  g_thread_pool_free(self->pool, FALSE, TRUE);
  infer_runner_unref(self->ready);
  g_mutex_clear(&self->lock);
  g_free(self);
}

static Request *new_request(const OmFrame *geometry)
{
  Request *request = g_new0(Request, 1);
  if (geometry)
    request->geometry = *geometry;
  request->cancellable = g_cancellable_new();
  return request;
}

void infer_loader_load(InferLoader *self, const InferRunner *old, const InferSettings *settings,
                       const OmFrame *geometry)
{
  Request *request = new_request(geometry);
  infer_settings_copy(&request->settings, settings);
  request->settings.region = old->settings.region;
  g_free(request->settings.classes);
  request->settings.classes = g_strdup(old->settings.classes);
  request->needs_decoder = infer_runner_has_decoder(old);
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  replace_request(self, request);
}

gboolean infer_loader_replan(InferLoader *self, InferRunner *runner, const OmFrame *geometry)
{
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  if (self->latest || self->ready)
    return TRUE;
  if (self->cannot_plan) {
    self->cannot_plan = FALSE;
    return FALSE;
  }
  Request *request = new_request(geometry);
  request->base = infer_runner_ref(runner);
  replace_request(self, request);
  return TRUE;
}

InferRunner *infer_loader_take(InferLoader *self)
{
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  return g_steal_pointer(&self->ready);
}
