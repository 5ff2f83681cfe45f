/**
 * SECTION:element-omtensordec
 *
 * Turns the tensors that an ominfer attached into objects, classes, keypoints, masks or embeddings, in pixels
 * of the frame. The model's family, which ominfer knows, chooses the decoder. What a second stage finds goes
 * to the object that it looked at.
 *
 * |[
 * gst-launch-1.0 filesrc location=street.mp4 ! decodebin ! ominfer model=yolox_nano.om \
 *     ! omtensordec threshold=0.5 classes=person,car ! ompublish ! fakesink
 * ]| Prints the people and cars in each frame.
 *
 * Since: 0.1
 */
#include "gstomtensordec.h"

#include "message.h"

#include <gst/om/meta.h>

enum {
  PROP_THRESHOLD = 1,
  PROP_IOU_THRESHOLD,
  PROP_MAX_OBJECTS,
  PROP_MAX_CLASSES,
  PROP_LABELS,
  PROP_CLASSES,
  PROP_SOURCE,
};

struct _GstOmTensorDec {
  GstOmFilter parent;

  /* Under the object lock. */
  OmDecodeOptions options; /* owns its text, as do all options here */
  const char *source;
  gboolean changed;
  GPtrArray *vocabularies; /* (nullable) of @decoder */

  /* The streaming thread's. */
  OmDecoder *decoder; /* (nullable) made from the two below */
  OmRecipe *recipe;
  OmDecodeOptions in_force;
};

G_DEFINE_TYPE(GstOmTensorDec, gst_om_tensor_dec, GST_TYPE_OM_FILTER)
GST_ELEMENT_REGISTER_DEFINE(omtensordec, "omtensordec", GST_RANK_NONE, GST_TYPE_OM_TENSOR_DEC);

static void set_text(const char **text, const GValue *value)
{
  const char *given = g_value_get_string(value);
  g_free((char *)*text);
  *text = given && *given ? g_strdup(given) : NULL;
}

static OmDecodeOptions copy_options(const OmDecodeOptions *options)
{
  OmDecodeOptions copy = *options;
  copy.labels = g_strdup(options->labels);
  copy.classes = g_strdup(options->classes);
  return copy;
}

static void clear_options(OmDecodeOptions *options)
{
  g_free((char *)options->labels);
  g_free((char *)options->classes);
  *options = (OmDecodeOptions){0};
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OmDecodeOptions, clear_options)

static void gst_om_tensor_dec_set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
  GstOmTensorDec *self = GST_OM_TENSOR_DEC(object);
  GST_OBJECT_LOCK(self);
  switch (id) {
  case PROP_THRESHOLD:
    self->options.threshold = g_value_get_float(value);
    break;
  case PROP_IOU_THRESHOLD:
    self->options.iou_threshold = g_value_get_float(value);
    break;
  case PROP_MAX_OBJECTS:
    self->options.max_objects = g_value_get_uint(value);
    break;
  case PROP_MAX_CLASSES:
    self->options.max_classes = g_value_get_uint(value);
    break;
  case PROP_LABELS:
    set_text(&self->options.labels, value);
    break;
  case PROP_CLASSES:
    set_text(&self->options.classes, value);
    break;
  case PROP_SOURCE:
    set_text(&self->source, value);
    break;
  default:
    G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
  }
  self->changed = TRUE;
  GST_OBJECT_UNLOCK(self);
}

static void gst_om_tensor_dec_get_property(GObject *object, guint id, GValue *value, GParamSpec *spec)
{
  GstOmTensorDec *self = GST_OM_TENSOR_DEC(object);
  GST_OBJECT_LOCK(self);
  switch (id) {
  case PROP_THRESHOLD:
    g_value_set_float(value, self->options.threshold);
    break;
  case PROP_IOU_THRESHOLD:
    g_value_set_float(value, self->options.iou_threshold);
    break;
  case PROP_MAX_OBJECTS:
    g_value_set_uint(value, self->options.max_objects);
    break;
  case PROP_MAX_CLASSES:
    g_value_set_uint(value, self->options.max_classes);
    break;
  case PROP_LABELS:
    g_value_set_string(value, self->options.labels);
    break;
  case PROP_CLASSES:
    g_value_set_string(value, self->options.classes);
    break;
  case PROP_SOURCE:
    g_value_set_string(value, self->source);
    break;
  default:
    G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
  }
  GST_OBJECT_UNLOCK(self);
}

static gboolean gst_om_tensor_dec_stop(GstBaseTransform *base)
{
  GstOmTensorDec *self = GST_OM_TENSOR_DEC(base);
  g_clear_pointer(&self->decoder, om_decoder_free);
  g_clear_pointer(&self->recipe, om_recipe_unref);
  clear_options(&self->in_force);
  GST_OBJECT_LOCK(self);
  g_clear_pointer(&self->vocabularies, g_ptr_array_unref);
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

/* On failure nothing changes. */
static gboolean gst_om_tensor_dec_renew(GstOmTensorDec *self, const GstOmTensorMeta *meta,
                                        const OmDecodeOptions *options, GError **error)
{
  GstOmSample sample = {meta->recipe, meta->tensors, &meta->mapping, meta->parent != 0};
  GPtrArray *vocabularies;
  OmDecoder *decoder = gst_om_sample_try_decoder(&sample, options, &vocabularies, error);
  if (!decoder)
    return FALSE;
  OmDecodeOptions in_force = copy_options(options);
  clear_options(&self->in_force);
  self->in_force = in_force;
  om_decoder_free(self->decoder);
  self->decoder = decoder;
  om_recipe_unref(self->recipe);
  self->recipe = om_recipe_ref(meta->recipe);
  GST_OBJECT_LOCK(self);
  g_clear_pointer(&self->vocabularies, g_ptr_array_unref);
  self->vocabularies = vocabularies;
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

/* Makes a new decoder after a change of model or of a property. Settings that do not fit a running stream
 * wait, since they may be meant for the model that is set next. */
static gboolean gst_om_tensor_dec_follow(GstOmTensorDec *self, const GstOmTensorMeta *meta, GError **error)
{
  GST_OBJECT_LOCK(self);
  gboolean stale = self->changed || meta->recipe != self->recipe;
  g_auto(OmDecodeOptions) wanted = stale ? copy_options(&self->options) : (OmDecodeOptions){0};
  self->changed = FALSE;
  GST_OBJECT_UNLOCK(self);
  if (!stale)
    return TRUE;
  if (!self->decoder)
    return gst_om_tensor_dec_renew(self, meta, &wanted, error);

  g_autoptr(GError) misfit = NULL;
  if (gst_om_tensor_dec_renew(self, meta, &wanted, &misfit))
    return TRUE;
  if (meta->recipe != self->recipe && !gst_om_tensor_dec_renew(self, meta, &self->in_force, error))
    return FALSE;
  g_prefix_error(&misfit, "keeping the old settings: ");
  gst_om_post(GST_ELEMENT(self), GST_MESSAGE_WARNING, misfit);
  return TRUE;
}

static const GstOmFrameMeta *gst_om_tensor_dec_find_source(GstOmTensorDec *self, GstBuffer *buffer,
                                                           GError **error)
{
  GST_OBJECT_LOCK(self);
  const GstOmFrameMeta *frame = gst_om_buffer_get_frame_meta(buffer, self->source);
  if (!frame && self->source)
    om_fail(error, OM_ERROR_SETTINGS, "source is '%s', but no ominfer of that name is upstream",
            self->source);
  else if (!frame)
    om_fail(error, OM_ERROR_SETTINGS, "the frames carry no tensors; put an ominfer upstream of omtensordec");
  GST_OBJECT_UNLOCK(self);
  return frame;
}

static gboolean gst_om_tensor_dec_process(GstOmFilter *filter, GstBuffer *buffer, GError **error)
{
  GstOmTensorDec *self = GST_OM_TENSOR_DEC(filter);
  const GstOmFrameMeta *frame = gst_om_tensor_dec_find_source(self, buffer, error);
  if (!frame)
    return FALSE;
  gpointer state = NULL;
  const GstOmTensorMeta *meta = gst_om_buffer_next_tensor_meta(buffer, frame, &state);
  if (!meta)
    return TRUE;
  g_autoptr(OmResults) results =
      gst_om_buffer_edit_results(buffer, filter->info.width, filter->info.height, error);
  if (!results)
    return FALSE;
  for (; meta; meta = gst_om_buffer_next_tensor_meta(buffer, frame, &state)) {
    OmOutputs outputs = {(OmTensor **)meta->tensors->pdata, meta->tensors->len, &meta->mapping, meta->parent,
                         meta->element};
    if (!gst_om_tensor_dec_follow(self, meta, error) ||
        !om_decoder_run(self->decoder, &outputs, results, error))
      return FALSE;
  }
  gst_om_buffer_set_results(buffer, g_steal_pointer(&results));
  return TRUE;
}

static gboolean gst_om_tensor_dec_judge(GstElement *element, GstOmTrial *trial, GError **error)
{
  GstOmTensorDec *self = GST_OM_TENSOR_DEC(element);
  GST_OBJECT_LOCK(self);
  gboolean is_source = self->source ? g_str_equal(self->source, trial->element) : trial->is_nearest;
  g_auto(OmDecodeOptions) options = copy_options(&self->options);
  if (is_source)
    gst_om_trial_add_vocabularies(trial->old_vocabularies, self->vocabularies);
  GST_OBJECT_UNLOCK(self);
  if (!is_source)
    return TRUE;
  g_autoptr(GPtrArray) vocabularies = NULL;
  g_autoptr(OmDecoder) decoder = gst_om_sample_try_decoder(trial->sample, &options, &vocabularies, error);
  gst_om_trial_add_vocabularies(trial->new_vocabularies, vocabularies);
  return decoder != NULL;
}

static void gst_om_tensor_dec_finalize(GObject *object)
{
  GstOmTensorDec *self = GST_OM_TENSOR_DEC(object);
  clear_options(&self->options);
  g_free((char *)self->source);
  G_OBJECT_CLASS(gst_om_tensor_dec_parent_class)->finalize(object);
}

static void gst_om_tensor_dec_install_properties(GObjectClass *object_class)
{
  const OmDecodeOptions defaults = OM_DECODE_DEFAULTS;
  const GParamFlags flags = GST_OM_PARAM_PLAYING;
  GParamSpec *specs[] = {
      [PROP_THRESHOLD] =
          g_param_spec_float("threshold", "Threshold", "The lowest score of an object or a class", 0, 1,
                             defaults.threshold, flags),
      [PROP_IOU_THRESHOLD] = g_param_spec_float(
          "iou-threshold", "IoU threshold",
          "Of two boxes of one class whose intersection over union is above this, the weaker is dropped", 0,
          1, defaults.iou_threshold, flags),
      [PROP_MAX_OBJECTS] = g_param_spec_uint("max-objects", "Maximum objects",
                                             "How many objects to keep from a frame or a crop, best first", 1,
                                             OM_MAX_OBJECTS, defaults.max_objects, flags),
      [PROP_MAX_CLASSES] = g_param_spec_uint("max-classes", "Maximum classes",
                                             "How many of a classifier's classes to keep, best first", 1,
                                             G_MAXINT, defaults.max_classes, flags),
      [PROP_LABELS] = g_param_spec_string(
          "labels", "Labels", "A file with one label a line; unset, the labels of the model or of its family",
          NULL, flags),
      [PROP_CLASSES] = g_param_spec_string(
          "classes", "Classes", "The labels or class numbers to keep, with commas between them; unset, all",
          NULL, flags),
      [PROP_SOURCE] = g_param_spec_string(
          "source", "Source", "The name of the ominfer whose tensors to decode; unset, the nearest upstream",
          NULL, flags),
  };
  g_object_class_install_properties(object_class, G_N_ELEMENTS(specs), specs);
}

static void gst_om_tensor_dec_class_init(GstOmTensorDecClass *klass)
{
  GObjectClass *object_class = G_OBJECT_CLASS(klass);
  GstElementClass *element_class = GST_ELEMENT_CLASS(klass);
  GstOmFilterClass *filter_class = (GstOmFilterClass *)klass;

  object_class->set_property = gst_om_tensor_dec_set_property;
  object_class->get_property = gst_om_tensor_dec_get_property;
  object_class->finalize = gst_om_tensor_dec_finalize;
  gst_om_tensor_dec_install_properties(object_class);

  gst_om_filter_class_add_pads(filter_class, gst_caps_from_string(GST_OM_ANY_VIDEO));
  gst_element_class_set_static_metadata(
      element_class, "Tensor decoder", "Filter/Analyzer/Video",
      "Turns a model's output tensors into objects, classes, keypoints and masks", "gst-om");

  filter_class->process = GST_DEBUG_FUNCPTR(gst_om_tensor_dec_process);
  filter_class->judge = GST_DEBUG_FUNCPTR(gst_om_tensor_dec_judge);
  filter_class->parent_class.stop = GST_DEBUG_FUNCPTR(gst_om_tensor_dec_stop);
}

static void gst_om_tensor_dec_init(GstOmTensorDec *self)
{
  self->options = (OmDecodeOptions)OM_DECODE_DEFAULTS;
}
