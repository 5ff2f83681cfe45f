#include "passage.h"

#include "gstominfer.h"

#include <math.h>
#include <om/error.h>

/* Rounding a size leaves a border this thin. */
#define HARMLESS_PIXELS 2

static gboolean read_video(GstPad *pad, GstVideoInfo *info)
{
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  return caps && gst_structure_has_name(gst_caps_get_structure(caps, 0), "video/x-raw") &&
         gst_video_info_from_caps(info, caps);
}

/* Returns: (transfer full) (nullable): the one pad whose frames leave through @output. */
static GstPad *find_input(GstPad *output)
{
  g_autoptr(GstIterator) links = gst_pad_iterate_internal_links(output);
  g_auto(GValue) first = G_VALUE_INIT;
  g_auto(GValue) second = G_VALUE_INIT;
  gboolean single = links && gst_iterator_next(links, &first) == GST_ITERATOR_OK &&
                    gst_iterator_next(links, &second) == GST_ITERATOR_DONE;
  return single ? g_value_dup_object(&first) : NULL;
}

static double aspect_of(const GstVideoInfo *info)
{
  return (double)info->width * info->par_n / ((double)info->height * info->par_d);
}

static gboolean adds_borders(GstElement *element, const GstVideoInfo *from, const GstVideoInfo *to)
{
  GParamSpec *property = g_object_class_find_property(G_OBJECT_GET_CLASS(element), "add-borders");
  gboolean enabled = FALSE;
  if (property && property->value_type == G_TYPE_BOOLEAN)
    g_object_get(element, "add-borders", &enabled, NULL);
  double ratio = aspect_of(from) / aspect_of(to);
  return enabled && fmax(to->width * (1 - ratio), to->height * (1 - 1 / ratio)) > HARMLESS_PIXELS;
}

gboolean gst_om_check_borders(GstPad *pad, GError **error)
{
  g_autofree char *scaler = NULL;
  g_autoptr(GstPad) input = GST_CHECK_VERSION(1, 28, 0) ? NULL : gst_object_ref(pad);
  while (input) {
    g_autoptr(GstPad) output = gst_pad_get_peer(input);
    gst_clear_object(&input);
    GstVideoInfo from, to;
    if (!output || !read_video(output, &to) || !(input = find_input(output)) || !read_video(input, &from))
      break;
    g_autoptr(GstElement) element = gst_pad_get_parent_element(output);
    if (scaler && GST_IS_OM_INFER(element))
      return om_fail(
          error, OM_ERROR_SETTINGS,
          "%s adds borders that results cannot follow; set add-borders=false on it, or put it before ominfer",
          scaler);
    if (!scaler && element && adds_borders(element, &from, &to))
      scaler = gst_element_get_name(element);
  }
  return TRUE;
}

static gboolean turns(GstElement *element, GstVideoOrientationMethod tagged)
{
  GstVideoOrientationMethod direction = GST_VIDEO_ORIENTATION_IDENTITY;
  if (GST_IS_VIDEO_DIRECTION(element))
    g_object_get(element, "video-direction", &direction, NULL);
  return direction == GST_VIDEO_ORIENTATION_AUTO || direction == tagged;
}

gboolean gst_om_is_turned_upstream(GstPad *pad, GstVideoOrientationMethod tagged)
{
  g_autoptr(GstPad) input = gst_object_ref(pad);
  while (input) {
    g_autoptr(GstPad) output = gst_pad_get_peer(input);
    g_autoptr(GstElement) element = output ? gst_pad_get_parent_element(output) : NULL;
    if (element && turns(element, tagged))
      return TRUE;
    gst_object_unref(input);
    input = output ? find_input(output) : NULL;
  }
  return FALSE;
}
