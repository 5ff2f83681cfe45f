/* The registry of loaded models. */
#include "model.h"

#include "claim.h"

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static GQueue registry; /* registry_lock */

OmModel *om_model_new(OmDeviceModel *device_model)
{
  OmModel *model = g_new0(OmModel, 1);
  model->device_model = device_model;
  model->info = device_model->source->info;
  model->references = 1;
  model->aliases = g_ptr_array_new_with_free_func(g_free);
  g_ptr_array_add(model->aliases, g_strdup(device_model->device));
  pthread_mutex_init(&model->lock, NULL);
  pthread_cond_init(&model->run_ended, NULL);
  return model;
}

OmModel *om_model_ref(OmModel *model)
{
  pthread_mutex_lock(&registry_lock);
  model->references++;
  pthread_mutex_unlock(&registry_lock);
  return model;
}

void om_model_unref(OmModel *model)
{
  if (!model)
    return;
  pthread_mutex_lock(&registry_lock);
  gboolean last = --model->references == 0;
  if (last && model->link.data)
    g_queue_unlink(&registry, &model->link);
  pthread_mutex_unlock(&registry_lock);
  if (!last)
    return;

  while (model->variants.head)
    om_variant_free(g_queue_pop_head_link(&model->variants)->data);
  model->device_model->backend->model_free(model->device_model);
  g_ptr_array_unref(model->aliases);
  pthread_cond_destroy(&model->run_ended);
  pthread_mutex_destroy(&model->lock);
  g_free(model);
}

const OmModelInfo *om_model_get_info(OmModel *model)
{
  return model->info;
}

const char *om_model_get_device(OmModel *model)
{
  return model->device_model->device;
}

const char *om_model_get_loss(OmModel *model)
{
  return g_atomic_pointer_get(&model->device_model->loss);
}

static OmModel *registry_find(const OmSource *source, OmPrecision precision, const char *device)
{
  OmModel *found = NULL;
  pthread_mutex_lock(&registry_lock);
  for (GList *link = registry.head; link && !found; link = link->next) {
    OmModel *model = link->data;
    if (model->options.precision == precision &&
        g_ptr_array_find_with_equal_func(model->aliases, device, g_str_equal, NULL) &&
        om_source_equal(model->device_model->source, source)) {
      found = model;
      found->references++;
    }
  }
  pthread_mutex_unlock(&registry_lock);
  return found;
}

/* Registers @opened, unless it proves to be a model that is loaded already under another name for its
 * device. */
static OmModel *registry_add(OmDeviceModel *opened, const OmDeviceOptions *options)
{
  G_GNUC_UNUSED g_autoptr(OmClaim) claim =
      om_claim_new(NULL, NULL, "register %zu", g_bytes_get_size(opened->source->bytes));
  OmModel *known = registry_find(opened->source, options->precision, opened->device);
  if (known)
    opened->backend->model_free(opened);
  OmModel *model = known ? known : om_model_new(opened);

  pthread_mutex_lock(&registry_lock);
  g_ptr_array_add(model->aliases, g_strdup(options->device));
  if (!known) {
    model->options = *options;
    model->options.device = NULL;
    model->link.data = model;
    g_queue_push_tail_link(&registry, &model->link);
  }
  pthread_mutex_unlock(&registry_lock);
  return model;
}

/* Zero asks for nothing in particular, so it conflicts with nothing. */
static void note_conflict(GString *notes, const char *option, guint wanted, guint loaded)
{
  if (wanted && wanted != loaded)
    g_string_append_printf(notes, "%s%s=%u is ignored because the model is already loaded with %s=%u",
                           notes->len ? "; " : "", option, wanted, option, loaded);
}

static OmDeviceOptions with_defaults(const OmDeviceOptions *given)
{
  OmDeviceOptions options = given ? *given : (OmDeviceOptions){0};
  if (!options.device)
    options.device = "auto";
  return options;
}

static OmModel *load_source(OmSource *source, const OmDeviceOptions *given, char **warning,
                            GCancellable *cancellable, GError **error)
{
  OmDeviceOptions options = with_defaults(given);
  /* Different models of the very same size merely take turns. */
  g_autoptr(OmClaim) claim = om_claim_new(cancellable, error, "open %zu %d %s",
                                          g_bytes_get_size(source->bytes), options.precision, options.device);
  if (!claim)
    return NULL;

  g_autoptr(GString) notes = g_string_new(NULL);
  OmModel *model = registry_find(source, options.precision, options.device);
  if (!model) {
    OmDeviceModel *opened = om_backend_open(source, &options, cancellable, error);
    if (!opened)
      return NULL;
    if (opened->warning)
      g_string_append(notes, opened->warning);
    model = registry_add(opened, &options);
  }
  note_conflict(notes, "threads", options.threads, model->options.threads);
  note_conflict(notes, "instances", options.instances, model->options.instances);
  if (warning && notes->len)
    *warning = g_strdup(notes->str);
  return model;
}

OmModel *om_model_load(const char *path, const OmDeviceOptions *options, char **warning,
                       GCancellable *cancellable, GError **error)
{
  g_return_val_if_fail(path, NULL);
  if (warning)
    *warning = NULL;
  OmDeviceOptions chosen = with_defaults(options);
  /* In turn, or a hundred streams that start together would hold a hundred copies of the file. */
  g_autoptr(OmClaim) claim =
      om_claim_new(cancellable, error, "read %s %d %s", path, chosen.precision, chosen.device);
  g_autoptr(OmSource) source = claim ? om_source_new_from_file(path, error) : NULL;
  return source ? load_source(source, options, warning, cancellable, error) : NULL;
}

OmModel *om_model_load_bytes(GBytes *bytes, const OmDeviceOptions *options, char **warning,
                             GCancellable *cancellable, GError **error)
{
  g_return_val_if_fail(bytes, NULL);
  if (warning)
    *warning = NULL;
  g_autoptr(OmSource) source = om_source_new_from_bytes(bytes, NULL, error);
  return source ? load_source(source, options, warning, cancellable, error) : NULL;
}
