#include "runner.h"

static void clear_runner(gpointer runner)
{
  InferRunner *self = runner;
  om_stream_free(self->stream);
  om_feed_free(self->feed);
  g_clear_pointer(&self->output_names, g_ptr_array_unref);
  om_recipe_unref(self->recipe);
  om_model_unref(self->model);
  infer_settings_clear(&self->settings);
}

InferRunner *infer_runner_ref(InferRunner *self)
{
  return g_atomic_rc_box_acquire(self);
}

void infer_runner_unref(InferRunner *self)
{
  if (self)
    g_atomic_rc_box_release_full(self, clear_runner);
}

static InferRunner *new_runner(const InferSettings *settings)
{
  InferRunner *self = g_atomic_rc_box_new0(InferRunner);
  infer_settings_copy(&self->settings, settings);
  return self;
}

static gboolean is_same_size(const OmFeed *a, const OmFeed *b)
{
  return a && b && a->image.width == b->image.width && a->image.height == b->image.height;
}

static gboolean follows_frame(const OmRecipe *recipe)
{
  g_autoptr(OmFeed) wide = om_feed_new(recipe, &(OmFrame){.width = 4000, .height = 500}, NULL);
  g_autoptr(OmFeed) tall = om_feed_new(recipe, &(OmFrame){.width = 500, .height = 4000}, NULL);
  /* If neither can be fed, planning says why. */
  return (wide || tall) && !is_same_size(wide, tall);
}

static void name_model(const InferRunner *self, GError **error)
{
  if (error && !strstr((*error)->message, self->settings.model))
    g_prefix_error(error, "%s: ", self->settings.model);
}

static gboolean open_stream(InferRunner *self, const OmFrame *geometry, GCancellable *cancellable,
                            GError **error)
{
  self->feed = om_feed_new(self->recipe, self->follows_frame ? geometry : NULL, error);
  if (!self->feed)
    return FALSE;
  OmStreamOptions options = {.image_input = self->feed->image_input,
                             .image = self->feed->image,
                             .inputs = self->feed->values,
                             .batch_size = self->settings.batch_size,
                             .batch_timeout = self->settings.batch_timeout * G_TIME_SPAN_MILLISECOND};
  self->stream = om_stream_new(self->model, &options, cancellable, error);
  return self->stream && om_image_format_check(om_stream_get_format(self->stream), error);
}

gboolean infer_runner_plan(InferRunner *self, const OmFrame *geometry, GCancellable *cancellable,
                           GError **error)
{
  if ((self->follows_frame && !geometry) || open_stream(self, geometry, cancellable, error))
    return TRUE;
  name_model(self, error);
  return FALSE;
}

gboolean infer_runner_may_compile(const InferRunner *self)
{
  return g_str_has_prefix(om_model_get_device(self->model), "ascend") &&
         !g_str_has_suffix(self->settings.model, ".om");
}

static gboolean load(InferRunner *self, char **warning, GCancellable *cancellable, GError **error)
{
  OmDeviceOptions options = infer_settings_get_device_options(&self->settings);
  self->model = om_model_load(self->settings.model, &options, warning, cancellable, error);
  if (!self->model)
    return FALSE;
  const OmModelInfo *info = om_model_get_info(self->model);
  self->recipe = infer_settings_make_recipe(&self->settings, info, error);
  if (!self->recipe)
    return FALSE;
  self->output_names = g_ptr_array_new_full(info->n_outputs, g_free);
  for (guint i = 0; i < info->n_outputs; i++)
    g_ptr_array_add(self->output_names, g_strdup(info->outputs[i].name));

  self->follows_frame = self->settings.region == INFER_REGION_FRAME && follows_frame(self->recipe);
  return TRUE;
}

InferRunner *infer_runner_load(const InferSettings *settings, char **warning, GCancellable *cancellable,
                               GError **error)
{
  if (!settings->model || !*settings->model) {
    om_fail(error, OM_ERROR_SETTINGS, "there is no model: set the property model to an .om or ONNX file");
    return NULL;
  }
  g_autoptr(InferRunner) self = new_runner(settings);
  if (load(self, warning, cancellable, error))
    return g_steal_pointer(&self);
  name_model(self, error);
  return NULL;
}

gboolean infer_runner_fits(const InferRunner *self, const OmFrame *geometry)
{
  if (!self->follows_frame)
    return self->stream != NULL;
  g_autoptr(OmFeed) feed = om_feed_new(self->recipe, geometry, NULL);
  return is_same_size(feed, self->feed);
}

InferRunner *infer_runner_replan(const InferRunner *self, const OmFrame *geometry, GCancellable *cancellable,
                                 GError **error)
{
  g_autoptr(InferRunner) other = new_runner(&self->settings);
  other->model = om_model_ref(self->model);
  other->recipe = om_recipe_ref(self->recipe);
  other->output_names = g_ptr_array_ref(self->output_names);
  other->follows_frame = self->follows_frame;
  return infer_runner_plan(other, geometry, cancellable, error) ? g_steal_pointer(&other) : NULL;
}

GPtrArray *infer_runner_run_blank(InferRunner *self, OmMapping *mapping, GError **error)
{
  const OmImageFormat *format = om_stream_get_format(self->stream);
  OmFrame frame = {.width = format->width, .height = format->height};
  OmSlot *slot;
  if (!om_mapping_init(mapping, &frame, frame.width, frame.height, OM_FIT_STRETCH, error) ||
      om_stream_take(self->stream, TRUE, &slot, error) != OM_STREAM_OK)
    return NULL;
  memset(slot->picture, 0, om_image_format_size(format));
  slot->content = mapping->content;
  om_stream_commit(self->stream);
  om_stream_pause(self->stream);
  g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  g_ptr_array_set_size(tensors, (int)self->output_names->len);
  if (om_stream_receive(self->stream, TRUE, (OmTensor **)tensors->pdata, error) != OM_STREAM_OK)
    return NULL;
  return g_steal_pointer(&tensors);
}

gboolean infer_runner_has_decoder(const InferRunner *self)
{
  return !g_str_equal(om_recipe_get_family(self->recipe), "raw");
}

void infer_runner_set_flushing(InferRunner *self, gboolean flushing)
{
  if (self && self->stream)
    om_stream_set_flushing(self->stream, flushing);
}

void infer_runner_pause(InferRunner *self)
{
  if (self && self->stream)
    om_stream_pause(self->stream);
}
