/**
 * SECTION:element-omoverlay
 *
 * Draws boxes, names, keypoints, masks, lines, zones and totals on the frame, in the format that it has, and
 * can blur objects of chosen classes.
 *
 * |[
 * gst-launch-1.0 filesrc location=street.mp4 ! decodebin ! ominfer model=yolox_nano.om ! omtensordec \
 *     ! omoverlay blur=person ! videoconvert ! autovideosink
 * ]| Shows a box around each object, and nobody's face.
 *
 * Since: 0.1
 */
#include "gstomoverlay.h"

#include "gap.h"
#include "message.h"
#include "overlay/privacy.h"
#include "overlay/scene.h"

#include <gst/om/count-meta.h>
#include <gst/om/meta.h>

typedef enum { SKIPPED_WHOLE, SKIPPED_TRACKED } BlurSkipped;

enum { PROP_DRAW = 1, PROP_BLUR, PROP_BLUR_SKIPPED };

struct _GstOmOverlay {
  GstOmFilter parent;
  /* object lock */
  gboolean draw;
  char *blur;
  BlurSkipped blur_skipped;
  gboolean blur_changed;
  /* streaming thread */
  GstOmLettering *lettering;
  GstOmPrivacy *privacy; /* (nullable) */
  gboolean under_way;    /* the classes that the element started with, if any, have all been found */
};

G_DEFINE_TYPE(GstOmOverlay, gst_om_overlay, GST_TYPE_OM_FILTER)
GST_ELEMENT_REGISTER_DEFINE(omoverlay, "omoverlay", GST_RANK_NONE, GST_TYPE_OM_OVERLAY);

static void gst_om_overlay_draw(GstOmOverlay *self, GstBuffer *buffer, GstOmCanvas *canvas)
{
  GstOmScene scene;
  gst_om_scene_begin(&scene, canvas, self->lettering);
  const OmResults *results = gst_om_buffer_get_results(buffer);
  if (results)
    gst_om_scene_draw_results(&scene, results);
  gpointer state = NULL;
  for (const OmCounts *counts; (counts = gst_om_buffer_next_counts(buffer, &state));)
    gst_om_scene_draw_counts(&scene, counts);
}

/* At the start, a class that cannot be found is a mistake in the pipeline. Later it comes of a change, which
 * may be half made, and must neither end the stream nor show what should be hidden. */
static gboolean gst_om_overlay_check_classes(GstOmOverlay *self, GstBuffer *buffer, GError **error)
{
  GstOmClasses *classes = self->privacy ? gst_om_privacy_get_classes(self->privacy) : NULL;
  if (!self->under_way) {
    if (classes && !gst_om_classes_check(classes, buffer, error))
      return FALSE;
    self->under_way = !classes || gst_om_classes_get_state(classes) == GST_OM_CLASSES_FOUND;
  } else if (classes) {
    gboolean warned = gst_om_classes_get_state(classes) == GST_OM_CLASSES_MISSING;
    g_autoptr(GError) missing = NULL;
    if (!gst_om_classes_check(classes, buffer, &missing) && !warned) {
      g_prefix_error(&missing, "blurring whole frames: ");
      gst_om_post(GST_ELEMENT(self), GST_MESSAGE_WARNING, missing);
    }
  }
  return TRUE;
}

static gboolean gst_om_overlay_process(GstOmFilter *filter, GstBuffer *buffer, GError **error)
{
  GstOmOverlay *self = GST_OM_OVERLAY(filter);
  GST_OBJECT_LOCK(self);
  gboolean draw = self->draw;
  if (self->blur_changed) {
    g_clear_pointer(&self->privacy, gst_om_privacy_free);
    self->privacy = gst_om_privacy_new(self->blur, self->blur_skipped == SKIPPED_TRACKED);
    self->blur_changed = FALSE;
  }
  GST_OBJECT_UNLOCK(self);
  if (!gst_om_overlay_check_classes(self, buffer, error))
    return FALSE;

  /* Mapping copies a frame that the decoder or a tee still shares, which an empty overlay is not worth. */
  draw = draw && (gst_om_results_are_visible(gst_om_buffer_get_results(buffer)) ||
                  gst_buffer_get_meta(buffer, GST_OM_COUNT_META_API_TYPE));
  if ((!draw && !self->privacy) || gst_om_buffer_is_gap(buffer))
    return TRUE;
  GstOmCanvas canvas;
  if (!gst_om_canvas_open(&canvas, &filter->info, buffer))
    return om_fail(error, OM_ERROR_INVALID,
                   "cannot draw on a frame that is smaller than its caps state or cannot be mapped");
  if (self->privacy)
    gst_om_privacy_apply(self->privacy, buffer, &canvas);
  if (draw)
    gst_om_overlay_draw(self, buffer, &canvas);
  gst_om_canvas_close(&canvas);
  return TRUE;
}

static gboolean gst_om_overlay_judge(GstElement *element, GstOmTrial *trial, GError **error)
{
  g_autofree char *blur = NULL;
  g_object_get(element, "blur", &blur, NULL);
  return gst_om_classes_judge("blur", blur, trial, error);
}

static void gst_om_overlay_reset(GstOmFilter *filter)
{
  GstOmOverlay *self = GST_OM_OVERLAY(filter);
  if (self->privacy)
    gst_om_privacy_reset(self->privacy);
}

static gboolean gst_om_overlay_start(GstBaseTransform *transform)
{
  GST_OBJECT_LOCK(transform);
  GST_OM_OVERLAY(transform)->blur_changed = TRUE;
  GST_OBJECT_UNLOCK(transform);
  GST_OM_OVERLAY(transform)->under_way = FALSE;
  return TRUE;
}

static void gst_om_overlay_set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
  GstOmOverlay *self = GST_OM_OVERLAY(object);
  GST_OBJECT_LOCK(self);
  if (id == PROP_DRAW)
    self->draw = g_value_get_boolean(value);
  else if (id == PROP_BLUR)
    gst_om_set_string(&self->blur, value);
  else
    self->blur_skipped = g_value_get_enum(value);
  self->blur_changed |= id != PROP_DRAW;
  GST_OBJECT_UNLOCK(self);
}

static void gst_om_overlay_get_property(GObject *object, guint id, GValue *value, GParamSpec *spec)
{
  GstOmOverlay *self = GST_OM_OVERLAY(object);
  GST_OBJECT_LOCK(self);
  if (id == PROP_DRAW)
    g_value_set_boolean(value, self->draw);
  else if (id == PROP_BLUR)
    g_value_set_string(value, self->blur);
  else
    g_value_set_enum(value, self->blur_skipped);
  GST_OBJECT_UNLOCK(self);
}

static void gst_om_overlay_finalize(GObject *object)
{
  GstOmOverlay *self = GST_OM_OVERLAY(object);
  g_free(self->blur);
  gst_om_lettering_free(self->lettering);
  g_clear_pointer(&self->privacy, gst_om_privacy_free);
  G_OBJECT_CLASS(gst_om_overlay_parent_class)->finalize(object);
}

static void gst_om_overlay_class_init(GstOmOverlayClass *klass)
{
  static const GEnumValue skipped[] = {{SKIPPED_WHOLE, "The whole frame", "whole"},
                                       {SKIPPED_TRACKED, "The boxes that omtrack carried", "tracked"},
                                       {0}};
  GParamSpec *properties[] = {
      [PROP_DRAW] = g_param_spec_boolean("draw", "Draw", "Draw results and counts; turn it off to blur only",
                                         TRUE, GST_OM_PARAM_PLAYING),
      [PROP_BLUR] =
          g_param_spec_string("blur", "Blur", "Labels or class numbers to blur, with commas between them",
                              NULL, GST_OM_PARAM_PLAYING),
      [PROP_BLUR_SKIPPED] = g_param_spec_enum(
          "blur-skipped", "Blur on skipped frames", "What is blurred on a frame without fresh detections",
          g_enum_register_static("GstOmBlurSkipped", skipped), SKIPPED_WHOLE, GST_OM_PARAM_PLAYING),
  };
  GObjectClass *object_class = G_OBJECT_CLASS(klass);
  object_class->set_property = gst_om_overlay_set_property;
  object_class->get_property = gst_om_overlay_get_property;
  object_class->finalize = gst_om_overlay_finalize;
  g_object_class_install_properties(object_class, G_N_ELEMENTS(properties), properties);

  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Result overlay", "Filter/Effect/Video",
                                        "Draws results on the frame, and blurs chosen classes", "gst-om");
  GST_BASE_TRANSFORM_CLASS(klass)->start = GST_DEBUG_FUNCPTR(gst_om_overlay_start);
  klass->parent_class.process = GST_DEBUG_FUNCPTR(gst_om_overlay_process);
  klass->parent_class.reset = GST_DEBUG_FUNCPTR(gst_om_overlay_reset);
  klass->parent_class.judge = GST_DEBUG_FUNCPTR(gst_om_overlay_judge);
  gst_om_filter_class_add_pads(&klass->parent_class, gst_om_canvas_make_caps());
}

static void gst_om_overlay_init(GstOmOverlay *self)
{
  self->draw = TRUE;
  self->lettering = gst_om_lettering_new();
}
