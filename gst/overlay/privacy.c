#include "privacy.h"

#include "scene.h"

/* Squares along the shorter side of an object, and of a whole frame. */
#define OBJECT_CELLS 4
#define FRAME_CELLS 12
/* Boxes are tight and a little unsteady, and carried ones more so. Shares of the size, on each side. */
#define DETECTED_MARGIN 0.1f
#define CARRIED_MARGIN 0.25f

struct GstOmPrivacy {
  GstOmClasses *classes;
  gboolean trust_tracks;
  /* Of the last analysed frame. */
  gboolean known;
  int width, height;
  guint n_tracked;
  GArray *untracked; /* OmBox, which no tracker may carry */
};

GstOmPrivacy *gst_om_privacy_new(const char *classes, gboolean trust_tracks)
{
  GstOmClasses *chosen = gst_om_classes_new("blur", classes);
  if (!chosen)
    return NULL;
  GstOmPrivacy *privacy = g_new(GstOmPrivacy, 1);
  *privacy = (GstOmPrivacy){chosen, trust_tracks, .untracked = g_array_new(FALSE, FALSE, sizeof(OmBox))};
  return privacy;
}

void gst_om_privacy_free(GstOmPrivacy *privacy)
{
  gst_om_classes_free(privacy->classes);
  g_array_unref(privacy->untracked);
  g_free(privacy);
}

void gst_om_privacy_reset(GstOmPrivacy *privacy)
{
  privacy->known = FALSE;
}

/* A name that cannot be checked yet could be any class, misspelt. */
static gboolean is_chosen(GstOmPrivacy *privacy, const char *label, int class_id)
{
  return gst_om_classes_get_state(privacy->classes) == GST_OM_CLASSES_IN_DOUBT ||
         gst_om_classes_contain(privacy->classes, label, class_id);
}

GstOmClasses *gst_om_privacy_get_classes(GstOmPrivacy *privacy)
{
  return privacy->classes;
}

static void blur_box(GstOmCanvas *canvas, const OmBox *box, float margin)
{
  OmRect rect = gst_om_box_cover(&(OmBox){box->x - margin * box->width, box->y - margin * box->height,
                                          box->width * (1 + 2 * margin), box->height * (1 + 2 * margin)});
  gst_om_canvas_blur(canvas, rect, MAX(MIN(rect.width, rect.height) / OBJECT_CELLS, 4));
}

/* The box around all that belongs to a chosen class. */
static void blur_segmentation(GstOmPrivacy *privacy, GstOmCanvas *canvas, const OmMask *map)
{
  gboolean chosen[256];
  for (guint value = 0; value < G_N_ELEMENTS(chosen); value++)
    chosen[value] = is_chosen(privacy, gst_om_mask_get_label(map, value), value);
  int rows = map->pixels->shape.dims[0], columns = map->pixels->shape.dims[1];
  int left = columns, top = rows, right = 0, bottom = 0;
  const guint8 *value = map->pixels->data;
  for (int y = 0; y < rows; y++)
    for (int x = 0; x < columns; x++)
      if (chosen[*value++]) {
        left = MIN(left, x), right = MAX(right, x + 1);
        top = MIN(top, y), bottom = y + 1;
      }
  float step_x = map->area.width / columns, step_y = map->area.height / rows;
  if (right > left)
    blur_box(canvas,
             &(OmBox){map->area.x + left * step_x, map->area.y + top * step_y, (right - left) * step_x,
                      (bottom - top) * step_y},
             DETECTED_MARGIN);
}

static void blur_detected(GstOmPrivacy *privacy, GstOmCanvas *canvas, const OmResults *results)
{
  privacy->known = !results->segmentation.pixels;
  privacy->width = results->width;
  privacy->height = results->height;
  privacy->n_tracked = 0;
  g_array_set_size(privacy->untracked, 0);
  for (guint i = 0; i < results->objects->len; i++) {
    const OmObject *object = om_results_get_object(results, i);
    if (!is_chosen(privacy, object->label, object->class_id))
      continue;
    blur_box(canvas, &object->box, DETECTED_MARGIN);
    if (object->track)
      privacy->n_tracked++;
    else
      g_array_append_val(privacy->untracked, object->box);
  }
  if (results->segmentation.pixels)
    blur_segmentation(privacy, canvas, &results->segmentation);
}

/* Returns: whether that covers all that the last analysed frame showed. */
static gboolean blur_carried(GstOmPrivacy *privacy, GstOmCanvas *canvas, const OmResults *results)
{
  if (!privacy->known || canvas->width != privacy->width || canvas->height != privacy->height)
    return FALSE;
  guint n_carried = 0, n_tracked = 0;
  for (guint i = 0; results && i < results->objects->len; i++) {
    const OmObject *object = om_results_get_object(results, i);
    if (is_chosen(privacy, object->label, object->class_id)) {
      blur_box(canvas, &object->box, CARRIED_MARGIN);
      n_carried++;
      n_tracked += object->track != 0;
    }
  }
  for (guint i = 0; i < privacy->untracked->len; i++)
    blur_box(canvas, &g_array_index(privacy->untracked, OmBox, i), CARRIED_MARGIN);
  /* With nothing carried there may be no tracker at all. */
  return n_tracked >= privacy->n_tracked && (n_carried > 0 || privacy->untracked->len == 0);
}

void gst_om_privacy_apply(GstOmPrivacy *privacy, GstBuffer *buffer, GstOmCanvas *canvas)
{
  const OmResults *results = gst_om_buffer_get_results(buffer);
  gboolean analysed = results && results->analysed;
  gboolean missing = gst_om_classes_get_state(privacy->classes) == GST_OM_CLASSES_MISSING;
  privacy->known &= !missing;
  if (analysed && !missing && gst_om_every_stage_analysed(buffer))
    blur_detected(privacy, canvas, results);
  else if (analysed || !privacy->trust_tracks || !blur_carried(privacy, canvas, results))
    gst_om_canvas_blur(canvas, (OmRect){0, 0, canvas->width, canvas->height},
                       MAX(MIN(canvas->width, canvas->height) / FRAME_CELLS, 4));
}
