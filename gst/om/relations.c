/* Objects, their classes and their tracks in upstream's GstAnalyticsRelationMeta. */
#include "private.h"

#ifdef HAVE_GST_ANALYTICS
#include <gst/analytics/analytics.h>

static void add_classes(GstAnalyticsRelationMeta *meta, const GArray *classes, const GstAnalyticsODMtd *owner)
{
  if (!classes || classes->len == 0)
    return;
  g_autofree float *scores = g_new(float, classes->len);
  g_autofree GQuark *labels = g_new(GQuark, classes->len);
  for (guint i = 0; i < classes->len; i++) {
    const OmClass *class = &g_array_index(classes, OmClass, i);
    scores[i] = class->score;
    labels[i] = gst_om_label_to_quark(class->label, class->class_id);
  }
  GstAnalyticsClsMtd entry;
  if (gst_analytics_relation_meta_add_cls_mtd(meta, classes->len, scores, labels, &entry) && owner)
    gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_RELATE_TO, owner->id, entry.id);
}

/* @entries: from the id of each object that is in @meta to that of its entry, plus 1. */
static void add_object(GstAnalyticsRelationMeta *meta, const OmObject *object, GstClockTime time,
                       GHashTable *entries)
{
  OmRect rect = gst_om_box_to_rect(&object->box);
  GstAnalyticsODMtd entry;
  if (!gst_analytics_relation_meta_add_od_mtd(meta, gst_om_label_to_quark(object->label, object->class_id),
                                              rect.x, rect.y, rect.width, rect.height, object->score, &entry))
    return;
  g_hash_table_insert(entries, GUINT_TO_POINTER(object->id), GUINT_TO_POINTER(entry.id + 1));
  guint parent = GPOINTER_TO_UINT(g_hash_table_lookup(entries, GUINT_TO_POINTER(object->parent)));
  if (parent) {
    gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_CONTAIN, parent - 1, entry.id);
    gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_IS_PART_OF, entry.id, parent - 1);
  }
  GstAnalyticsTrackingMtd track;
  if (object->track && gst_analytics_relation_meta_add_tracking_mtd(meta, object->track, time, &track))
    gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_RELATE_TO, entry.id, track.id);
  add_classes(meta, object->classes, &entry);
}

/* The meta has a table with a cell for each pair of entries. */
#define MAX_ENTRIES 2000

static gsize count_entries(const OmObject *object)
{
  return 1 + (object->track != 0) + (object->classes != NULL);
}

static GstAnalyticsRelationMeta *add_relation_meta(GstBuffer *buffer, const OmResults *results)
{
  gsize n_entries = 1;
  for (guint i = 0; i < results->objects->len; i++)
    n_entries += count_entries(om_results_get_object(results, i));
  n_entries = MIN(n_entries, MAX_ENTRIES);
  GstAnalyticsRelationMetaInitParams room = {n_entries, n_entries * 128};
  return gst_buffer_add_analytics_relation_meta_full(buffer, &room);
}

/* A relation meta can only grow. While all in it is ours it is made anew; once other elements have written to
 * it, it only gains the objects that it lacks. */
void gst_om_mirror_relations(GstBuffer *buffer, const OmResults *results, GstOmRelations *ours)
{
  GstAnalyticsRelationMeta *meta = gst_buffer_get_analytics_relation_meta(buffer);
  if (!meta || gst_analytics_relation_get_length(meta) == ours->n_entries) {
    if (meta)
      gst_buffer_remove_meta(buffer, (GstMeta *)meta);
    meta = add_relation_meta(buffer, results);
    *ours = (GstOmRelations){0};
  }
  gsize length = gst_analytics_relation_get_length(meta);
  if (ours->n_entries == 0)
    add_classes(meta, results->classes, NULL);
  g_autoptr(GHashTable) entries = g_hash_table_new(NULL, NULL);
  guint last_mirrored = ours->last_object;
  const OmObject *object;
  for (guint i = 0; (object = om_results_get_object(results, i)); i++) {
    if (gst_analytics_relation_get_length(meta) + count_entries(object) > MAX_ENTRIES)
      break;
    if (object->foreign || object->id <= last_mirrored)
      continue;
    add_object(meta, object, GST_BUFFER_PTS(buffer), entries);
    ours->last_object = MAX(ours->last_object, object->id);
  }
  ours->n_entries += gst_analytics_relation_get_length(meta) - length;
}

void gst_om_adopt_relations(GstBuffer *buffer, OmResults *results, const GstOmRelations *ours)
{
  GstAnalyticsRelationMeta *meta = gst_buffer_get_analytics_relation_meta(buffer);
  if (!meta || gst_analytics_relation_get_length(meta) == ours->n_entries)
    return;
  GstOmAdoption adoption = {results, results->objects->len};
  gpointer state = NULL;
  GstAnalyticsODMtd entry;
  while (gst_analytics_relation_meta_iterate(meta, &state, gst_analytics_od_mtd_get_mtd_type(), &entry)) {
    OmObject region = {.label = g_quark_to_string(gst_analytics_od_mtd_get_obj_type(&entry)),
                       .class_id = -1,
                       .foreign = TRUE};
    int x, y, width, height;
    if (!gst_analytics_od_mtd_get_location(&entry, &x, &y, &width, &height, &region.score))
      continue;
    region.box = (OmBox){x, y, width, height};
    gst_om_adopt(&adoption, &region);
  }
}

#else

void gst_om_adopt_relations(GstBuffer *buffer, OmResults *results, const GstOmRelations *ours)
{
}

void gst_om_mirror_relations(GstBuffer *buffer, const OmResults *results, GstOmRelations *ours)
{
}

#endif
