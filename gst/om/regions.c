/* Objects as GstVideoRegionOfInterestMeta, and the other way round. The parameters are named as DL Streamer
 * names them. */
#include "private.h"

#include <gst/video/video.h>
#include <math.h>

#define REGION_ID_MASK 0x7f000000
/* A quark is never freed, and a model without labels may give any number for a class. */
#define MAX_NAMED_CLASS 99999

OmRect gst_om_box_to_rect(const OmBox *box)
{
  int x = (int)lroundf(fmaxf(box->x, 0)), y = (int)lroundf(fmaxf(box->y, 0));
  int right = (int)lroundf(box->x + box->width), bottom = (int)lroundf(box->y + box->height);
  /* A box of less than a pixel grows inwards, so that it stays in the frame. */
  x = MAX(MIN(x, right - 1), 0);
  y = MAX(MIN(y, bottom - 1), 0);
  return (OmRect){x, y, MAX(right - x, 1), MAX(bottom - y, 1)};
}

GQuark gst_om_label_to_quark(const char *label, int class_id)
{
  if (label)
    return g_quark_from_string(label);
  if (class_id < 0 || class_id > MAX_NAMED_CLASS)
    return g_quark_from_static_string("object");
  char number[16];
  g_snprintf(number, sizeof number, "%d", class_id);
  return g_quark_from_string(number);
}

static gboolean is_mirror(const GstMeta *meta)
{
  return meta->info->api == GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE &&
         (((GstVideoRegionOfInterestMeta *)meta)->id & REGION_ID_MASK) == GST_OM_REGION_ID_BASE;
}

static gboolean remove_mirror(GstBuffer *buffer, GstMeta **meta, gpointer user_data)
{
  if (is_mirror(*meta))
    *meta = NULL;
  return TRUE;
}

static void add_mirror(GstBuffer *buffer, const OmObject *object)
{
  OmRect rect = gst_om_box_to_rect(&object->box);
  GstVideoRegionOfInterestMeta *region = gst_buffer_add_video_region_of_interest_meta_id(
      buffer, gst_om_label_to_quark(object->label, object->class_id), rect.x, rect.y, rect.width,
      rect.height);
  region->id = GST_OM_REGION_ID_BASE + (int)object->id;
  region->parent_id = object->parent ? GST_OM_REGION_ID_BASE + (int)object->parent : -1;
  gst_video_region_of_interest_meta_add_param(
      region, gst_structure_new("detection", "confidence", G_TYPE_DOUBLE, (double)object->score, "label_id",
                                G_TYPE_INT, object->class_id, NULL));
  if (object->track)
    gst_video_region_of_interest_meta_add_param(
        region, gst_structure_new("object_id", "id", G_TYPE_INT, (int)(object->track & G_MAXINT), NULL));
  for (guint i = 0; object->classes && i < object->classes->len; i++) {
    const OmClass *class = &g_array_index(object->classes, OmClass, i);
    gst_video_region_of_interest_meta_add_param(
        region,
        gst_structure_new("classification", "label", G_TYPE_STRING, class->label, "label_id", G_TYPE_INT,
                          class->class_id, "confidence", G_TYPE_DOUBLE, (double)class->score, NULL));
  }
}

void gst_om_mirror_regions(GstBuffer *buffer, const OmResults *results)
{
  gst_buffer_foreach_meta(buffer, remove_mirror, NULL);
  const OmObject *object;
  for (guint i = 0; (object = om_results_get_object(results, i)); i++)
    if (!object->foreign)
      add_mirror(buffer, object);
}

static OmObject read_region(GstVideoRegionOfInterestMeta *region)
{
  OmObject object = {.label = g_quark_to_string(region->roi_type),
                     .class_id = -1,
                     .box = {region->x, region->y, region->w, region->h},
                     .foreign = TRUE};
  double confidence = 1;
  const GstStructure *detection = gst_video_region_of_interest_meta_get_param(region, "detection");
  if (detection) {
    gst_structure_get_double(detection, "confidence", &confidence);
    gst_structure_get_int(detection, "label_id", &object.class_id);
  }
  object.score = isfinite(confidence) ? confidence : 0;
  int track = 0;
  const GstStructure *identity = gst_video_region_of_interest_meta_get_param(region, "object_id");
  if (identity && gst_structure_get_int(identity, "id", &track) && track > 0)
    object.track = track;
  return object;
}

/* Scaling rounds a region but not its object, and a tracker smooths the box, so they need only overlap. */
static gboolean stands_for(const OmObject *object, const OmObject *region)
{
  OmRect rect = gst_om_box_to_rect(&object->box);
  return om_box_iou(&(OmBox){rect.x, rect.y, rect.width, rect.height}, &region->box) > 0.5f &&
         (object->label == region->label ||
          gst_om_label_to_quark(object->label, object->class_id) == g_quark_try_string(region->label));
}

void gst_om_adopt(GstOmAdoption *adoption, OmObject *region)
{
  OmResults *results = adoption->results;
  if (!om_box_clip(&region->box, results->width, results->height))
    return;
  for (guint i = 0; i < adoption->n_known; i++)
    if (stands_for(om_results_get_object(results, adoption->next++ % adoption->n_known), region))
      return;
  om_results_add_object(results, region);
}

void gst_om_adopt_regions(GstBuffer *buffer, OmResults *results)
{
  GstOmAdoption adoption = {results, results->objects->len};
  gpointer state = NULL;
  GstMeta *meta;
  while (
      (meta = gst_buffer_iterate_meta_filtered(buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)))
    if (!is_mirror(meta)) {
      OmObject region = read_region((GstVideoRegionOfInterestMeta *)meta);
      gst_om_adopt(&adoption, &region);
    }
}
