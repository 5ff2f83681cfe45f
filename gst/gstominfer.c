/**
 * SECTION:element-ominfer
 * @title: ominfer
 *
 * Runs an Ascend .om or ONNX model on raw video, and attaches the output tensors to each frame. The video
 * passes through untouched. All elements in a process that name the same model share it and its batches.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 filesrc location=street.mp4 ! decodebin ! ominfer model=yolox_nano.om ! omtensordec ! \
 *     ompublish location=- ! fakesink
 * ]| Prints the objects in each frame.
 *
 * Since: 0.1
 */
#include "infer/element.h"
#include "message.h"

GST_DEBUG_CATEGORY(gst_om_infer_debug);

G_DEFINE_TYPE(GstOmInfer, gst_om_infer, GST_TYPE_ELEMENT)
GST_ELEMENT_REGISTER_DEFINE(ominfer, "ominfer", GST_RANK_NONE, GST_TYPE_OM_INFER);

enum { PROP_STATS = 1, PROP_FIRST_SETTING };

static void gst_om_infer_set_property(GObject *object, guint id, const GValue *value, GParamSpec *property)
{
  GstOmInfer *self = GST_OM_INFER(object);
  GST_OBJECT_LOCK(self);
  infer_settings_set(&self->settings, property, value);
  self->model_was_set |= g_str_equal(property->name, "model");
  GST_OBJECT_UNLOCK(self);
}

static void gst_om_infer_get_property(GObject *object, guint id, GValue *value, GParamSpec *property)
{
  GstOmInfer *self = GST_OM_INFER(object);
  GST_OBJECT_LOCK(self);
  if (id == PROP_STATS)
    g_value_take_boxed(value, gst_om_infer_make_stats(self));
  else
    infer_settings_get(&self->settings, property, value);
  GST_OBJECT_UNLOCK(self);
}

/* With the object lock. */
static void load_new_model(GstOmInfer *self)
{
  if (!self->model_was_set || !self->loader)
    return;
  self->model_was_set = FALSE;
  infer_loader_load(self->loader, self->runner, &self->settings,
                    self->geometry.width ? &self->geometry : NULL);
}

/* This comes after the whole of a g_object_set(), so a new model gets the settings that came with it. */
static void gst_om_infer_dispatch_properties_changed(GObject *object, guint n_properties,
                                                     GParamSpec **properties)
{
  GST_OBJECT_LOCK(object);
  load_new_model(GST_OM_INFER(object));
  GST_OBJECT_UNLOCK(object);
  G_OBJECT_CLASS(gst_om_infer_parent_class)->dispatch_properties_changed(object, n_properties, properties);
}

static InferRunner *load_first_model(GstOmInfer *self, const InferSettings *settings, GError **error)
{
  if (settings->classes && *settings->classes && settings->region != INFER_REGION_OBJECTS) {
    om_fail(error, OM_ERROR_SETTINGS,
            "classes chooses the objects that a second stage runs on: set region=objects too, or set classes "
            "on omtensordec to keep fewer results");
    return NULL;
  }
  g_autofree char *warning = NULL;
  g_autoptr(InferRunner) runner = infer_runner_load(settings, &warning, NULL, error);
  if (!runner)
    return NULL;
  if (warning)
    gst_om_warn(GST_ELEMENT(self), warning);
  if (!settings->device || g_str_equal(settings->device, "auto"))
    GST_ELEMENT_INFO(self, RESOURCE, SETTINGS, ("device=auto chose %s", om_model_get_device(runner->model)),
                     ("%s runs on %s", settings->model, om_model_get_device(runner->model)));
  /* Planning now keeps a live source from waiting for it, but nothing can cancel a state change. */
  if (!infer_runner_may_compile(runner) && !infer_runner_plan(runner, NULL, NULL, error))
    return NULL;
  return g_steal_pointer(&runner);
}

static gboolean gst_om_infer_start(GstOmInfer *self)
{
  InferSettings settings;
  GST_OBJECT_LOCK(self);
  infer_settings_copy(&settings, &self->settings);
  self->model_was_set = FALSE;
  GST_OBJECT_UNLOCK(self);
  g_autoptr(GError) error = NULL;
  InferRunner *runner = load_first_model(self, &settings, &error);
  infer_settings_clear(&settings);
  if (!runner) {
    gst_om_post(GST_ELEMENT(self), GST_MESSAGE_ERROR, error);
    return FALSE;
  }

  const InferSettings *used = &runner->settings;
  GST_INFO_OBJECT(self, "%s is of the family %s", used->model, om_recipe_get_family(runner->recipe));
  self->stream_name = used->stream_name && *used->stream_name ? g_ref_string_new(used->stream_name) : NULL;
  self->regions = used->region == INFER_REGION_OBJECTS ? infer_regions_new(used->classes) : NULL;
  self->preparer = om_preparer_new();
  self->video.orientation = OM_ORIENTATION_IDENTITY;
  self->knows_if_live = self->runner_fits = FALSE;

  GST_OBJECT_LOCK(self);
  self->name = g_ref_string_new(GST_OBJECT_NAME(self));
  self->overload = used->overload;
  self->runner = runner;
  self->loader = infer_loader_new(self->srcpad);
  self->geometry = (OmFrame){0};
  self->counts = (InferCounts){0};
  self->live = FALSE;
  self->latency = 0;
  load_new_model(self);
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

static void gst_om_infer_stop(GstOmInfer *self)
{
  GST_OBJECT_LOCK(self);
  GstStructure *stats = gst_om_infer_make_stats(self);
  gst_clear_structure(&self->last_stats);
  self->last_stats = stats;
  InferLoader *loader = g_steal_pointer(&self->loader);
  InferRunner *runner = g_steal_pointer(&self->runner);
  GST_OBJECT_UNLOCK(self);
  g_clear_pointer(&loader, infer_loader_free);
  infer_runner_unref(runner);
  g_clear_pointer(&self->regions, infer_regions_free);
  g_clear_pointer(&self->preparer, om_preparer_free);
  g_clear_pointer(&self->name, g_ref_string_release);
  g_clear_pointer(&self->stream_name, g_ref_string_release);
  gst_clear_caps(&self->caps);
  gst_clear_caps(&self->offered_caps);
}

static GstStateChangeReturn gst_om_infer_change_state(GstElement *element, GstStateChange transition)
{
  GstOmInfer *self = GST_OM_INFER(element);
  if (transition == GST_STATE_CHANGE_READY_TO_PAUSED && !gst_om_infer_start(self))
    return GST_STATE_CHANGE_FAILURE;
  GstStateChangeReturn result =
      GST_ELEMENT_CLASS(gst_om_infer_parent_class)->change_state(element, transition);
  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY ||
      (transition == GST_STATE_CHANGE_READY_TO_PAUSED && result == GST_STATE_CHANGE_FAILURE))
    gst_om_infer_stop(self);
  return result;
}

static void gst_om_infer_finalize(GObject *object)
{
  GstOmInfer *self = GST_OM_INFER(object);
  infer_queue_free(self->queue);
  infer_settings_clear(&self->settings);
  gst_clear_structure(&self->last_stats);
  g_object_unref(self->planning);
  G_OBJECT_CLASS(gst_om_infer_parent_class)->finalize(object);
}

static GstPad *add_pad(GstOmInfer *self, const char *name)
{
  GstPad *pad = gst_pad_new_from_template(gst_element_get_pad_template(GST_ELEMENT(self), name), name);
  gst_element_add_pad(GST_ELEMENT(self), pad);
  return pad;
}

static void gst_om_infer_init(GstOmInfer *self)
{
  infer_settings_init(&self->settings, G_OBJECT_GET_CLASS(self));
  self->planning = g_cancellable_new();
  self->sinkpad = add_pad(self, "sink");
  self->srcpad = add_pad(self, "src");
  self->queue = infer_queue_new(self->srcpad);
  gst_om_infer_set_up_pads(self);
}

static void gst_om_infer_class_init(GstOmInferClass *class)
{
  GST_DEBUG_CATEGORY_INIT(gst_om_infer_debug, "ominfer", 0, "Inference on Ascend .om and ONNX models");
  GObjectClass *object_class = G_OBJECT_CLASS(class);
  object_class->set_property = gst_om_infer_set_property;
  object_class->get_property = gst_om_infer_get_property;
  object_class->dispatch_properties_changed = gst_om_infer_dispatch_properties_changed;
  object_class->finalize = gst_om_infer_finalize;
  infer_settings_install(object_class, PROP_FIRST_SETTING);
  g_object_class_install_property(
      object_class, PROP_STATS,
      g_param_spec_boxed("stats", "Statistics",
                         "Frame counts, batch sizes and times since the element started", GST_TYPE_STRUCTURE,
                         G_PARAM_READABLE | G_PARAM_STATIC_STRINGS));

  GstElementClass *element_class = GST_ELEMENT_CLASS(class);
  element_class->change_state = GST_DEBUG_FUNCPTR(gst_om_infer_change_state);
  gst_element_class_set_static_metadata(
      element_class, "Inference", "Filter/Analyzer/Video",
      "Runs an Ascend .om or ONNX model on video, and attaches the output tensors", "gst-om");
  g_autoptr(GstCaps) caps = gst_caps_from_string(GST_VIDEO_CAPS_MAKE(GST_VIDEO_FORMATS_ALL));
  gst_element_class_add_pad_template(element_class,
                                     gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(element_class,
                                     gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
}
