#include "json-text.h"
#include "record.h"

#include <math.h>

enum { PIXEL_DECIMALS = 1, SECOND_DECIMALS = 3, SCORE_DECIMALS = 4, FINE_DECIMALS = 6 };

#define KEY(name) gst_om_json_raw(out, "\"" name "\":")
#define OPEN_ARRAY(name) gst_om_json_raw(out, "\"" name "\":[")
#define PUT(name, kind, ...) (KEY(name), gst_om_json_##kind(out, __VA_ARGS__))

static void write_class_name(GString *out, const char *label, int class_id)
{
  if (label)
    PUT("label", string, label);
  PUT("class", integer, class_id);
}

/* The edges are rounded rather than the sizes, so that a clipped box stays within the frame. */
static void write_box(GString *out, const OmBox *box)
{
  double left = rint(box->x * 10.0), right = rint((box->x + box->width) * 10.0);
  double top = rint(box->y * 10.0), bottom = rint((box->y + box->height) * 10.0);
  double tenths[] = {left, top, right - left, bottom - top};
  OPEN_ARRAY("box");
  for (guint i = 0; i < G_N_ELEMENTS(tenths); i++)
    gst_om_json_number(out, tenths[i] * 0.1, PIXEL_DECIMALS);
  gst_om_json_close(out, ']');
}

static void write_rotated(GString *out, const OmRotatedBox *box)
{
  float pixels[] = {box->centre_x, box->centre_y, box->width, box->height};
  OPEN_ARRAY("rotated");
  for (guint i = 0; i < G_N_ELEMENTS(pixels); i++)
    gst_om_json_number(out, pixels[i], PIXEL_DECIMALS);
  gst_om_json_number(out, box->angle, SCORE_DECIMALS);
  gst_om_json_close(out, ']');
}

static void write_keypoints(GString *out, const GArray *keypoints)
{
  OPEN_ARRAY("keypoints");
  for (guint i = 0; i < keypoints->len; i++) {
    const OmKeypoint *point = &g_array_index(keypoints, OmKeypoint, i);
    gst_om_json_raw(out, "[");
    gst_om_json_number(out, point->x, PIXEL_DECIMALS);
    gst_om_json_number(out, point->y, PIXEL_DECIMALS);
    gst_om_json_number(out, point->score, SCORE_DECIMALS);
    gst_om_json_close(out, ']');
  }
  gst_om_json_close(out, ']');
}

static void write_classes(GString *out, const GArray *classes)
{
  if (!classes)
    return;
  const OmClass *list = (const OmClass *)classes->data;
  gboolean several_sources = classes->len > 1 && list[0].source != list[classes->len - 1].source;
  OPEN_ARRAY("classes");
  for (guint i = 0; i < classes->len; i++) {
    gst_om_json_raw(out, "{");
    write_class_name(out, list[i].label, list[i].class_id);
    PUT("score", number, list[i].score, SCORE_DECIMALS);
    if (several_sources && list[i].source)
      PUT("source", string, list[i].source);
    gst_om_json_close(out, '}');
  }
  gst_om_json_close(out, ']');
}

static void write_embedding(GString *out, const OmTensor *embedding)
{
  if (!embedding)
    return;
  OPEN_ARRAY("embedding");
  for (size_t i = 0, count = om_tensor_count(embedding); i < count; i++)
    gst_om_json_number(out, ((const float *)embedding->data)[i], FINE_DECIMALS);
  gst_om_json_close(out, ']');
}

static void write_mask(GString *out, const OmMask *mask)
{
  gst_om_json_raw(out, "{");
  write_box(out, &mask->area);
  PUT("width", integer, mask->pixels->shape.dims[1]);
  PUT("height", integer, mask->pixels->shape.dims[0]);
  g_autoptr(GArray) runs = gst_om_mask_to_runs(mask);
  OPEN_ARRAY("runs");
  for (guint i = 0; i < runs->len; i++)
    gst_om_json_unsigned(out, g_array_index(runs, guint32, i));
  gst_om_json_close(out, ']');
  if (mask->labels) {
    OPEN_ARRAY("labels");
    for (guint i = 0; i < mask->labels->len; i++)
      gst_om_json_string(out, mask->labels->pdata[i] ? mask->labels->pdata[i] : "");
    gst_om_json_close(out, ']');
  }
  gst_om_json_close(out, '}');
}

static void write_object(GString *out, const OmObject *object, gboolean with_id)
{
  gst_om_json_raw(out, "{");
  write_class_name(out, object->label, object->class_id);
  PUT("score", number, object->score, SCORE_DECIMALS);
  write_box(out, &object->box);
  if (object->rotated.width > 0)
    write_rotated(out, &object->rotated);
  if (object->track)
    PUT("track", unsigned, object->track);
  if (object->predicted)
    PUT("predicted", raw, "true,");
  if (with_id)
    PUT("id", unsigned, object->id);
  if (object->parent)
    PUT("parent", unsigned, object->parent);
  if (object->keypoints)
    write_keypoints(out, object->keypoints);
  if (object->mask.pixels) {
    KEY("mask");
    write_mask(out, &object->mask);
  }
  write_classes(out, object->classes);
  write_embedding(out, object->embedding);
  gst_om_json_close(out, '}');
}

/* Ids are written only where something refers to one. */
static gboolean has_parents(const GstOmRecord *record)
{
  for (guint i = 0; i < record->results->objects->len; i++)
    if (g_array_index(record->results->objects, OmObject, i).parent)
      return TRUE;
  for (guint i = 0; i < record->outputs->len; i++)
    if (((const GstOmTensorMeta *)record->outputs->pdata[i])->parent)
      return TRUE;
  return FALSE;
}

static void write_results(GString *out, const GstOmRecord *record)
{
  const OmResults *results = record->results;
  gboolean of_whole_frame = results->classes || results->embedding || results->segmentation.pixels;
  if (results->objects->len || (results->analysed && !of_whole_frame)) {
    gboolean with_ids = has_parents(record);
    OPEN_ARRAY("objects");
    for (guint i = 0; i < results->objects->len; i++)
      write_object(out, &g_array_index(results->objects, OmObject, i), with_ids);
    gst_om_json_close(out, ']');
  }
  write_classes(out, results->classes);
  write_embedding(out, results->embedding);
  if (results->segmentation.pixels) {
    KEY("segmentation");
    write_mask(out, &results->segmentation);
  }
}

static void write_events(GString *out, const GPtrArray *events)
{
  OPEN_ARRAY("events");
  for (guint i = 0; i < events->len; i++) {
    const OmEvent *event = events->pdata[i];
    gst_om_json_raw(out, "{");
    PUT("type", string, om_event_type_name(event->type));
    PUT("name", string, event->name);
    PUT("track", unsigned, event->track);
    if (event->type == OM_EVENT_CROSS)
      PUT("direction", string, event->inward ? "in" : "out");
    else
      PUT("occupancy", unsigned, event->occupancy);
    if (event->type == OM_EVENT_LEAVE)
      PUT("dwell", number, event->dwell, SECOND_DECIMALS);
    write_class_name(out, event->label, event->class_id);
    gst_om_json_close(out, '}');
  }
  gst_om_json_close(out, ']');
}

static void write_tally(GString *out, const OmTally *tally, OmPlaceKind kind)
{
  PUT("in", unsigned, tally->in);
  PUT("out", unsigned, tally->out);
  if (kind == OM_PLACE_ZONE)
    PUT("occupancy", unsigned, tally->in - tally->out);
}

static void write_counts(GString *out, const GPtrArray *places)
{
  OPEN_ARRAY("counts");
  for (guint i = 0; i < places->len; i++) {
    const OmPlace *place = places->pdata[i];
    gst_om_json_raw(out, "{");
    PUT("name", string, place->name);
    write_tally(out, &place->tally, place->kind);
    OPEN_ARRAY("classes");
    for (guint j = 0; j < place->classes->len; j++) {
      const OmClassTally *entry = &g_array_index(place->classes, OmClassTally, j);
      gst_om_json_raw(out, "{");
      write_class_name(out, entry->label, entry->class_id);
      write_tally(out, &entry->tally, place->kind);
      gst_om_json_close(out, '}');
    }
    gst_om_json_close(out, ']');
    gst_om_json_close(out, '}');
  }
  gst_om_json_close(out, ']');
}

static void write_tensor(GString *out, const GstOmTensorMeta *meta, guint index, gboolean with_source)
{
  const OmTensor *tensor = meta->tensors->pdata[index];
  gst_om_json_raw(out, "{");
  PUT("name", string, meta->names->pdata[index]);
  PUT("type", string, om_type_name(tensor->type));
  OPEN_ARRAY("shape");
  for (int axis = 0; axis < tensor->shape.rank; axis++)
    gst_om_json_integer(out, tensor->shape.dims[axis]);
  gst_om_json_close(out, ']');
  if (meta->parent)
    PUT("parent", unsigned, meta->parent);
  if (with_source)
    PUT("source", string, meta->element);
  PUT("data", base64, tensor->data, om_tensor_size(tensor));
  gst_om_json_close(out, '}');
}

static void write_tensors(GString *out, const GPtrArray *outputs)
{
  const GstOmTensorMeta *const *metas = (const GstOmTensorMeta *const *)outputs->pdata;
  gboolean with_source = metas[outputs->len - 1]->stage > 0;
  OPEN_ARRAY("tensors");
  for (guint i = 0; i < outputs->len; i++)
    for (guint j = 0; j < metas[i]->tensors->len; j++)
      write_tensor(out, metas[i], j, with_source);
  gst_om_json_close(out, ']');
}

static void write_time(GString *out, gint64 microseconds)
{
  g_autoptr(GDateTime) second = g_date_time_new_from_unix_utc(microseconds / G_USEC_PER_SEC);
  if (!second)
    return;
  g_autoptr(GDateTime) time = g_date_time_add(second, microseconds % G_USEC_PER_SEC);
  g_autofree char *text = g_date_time_format(time, "%Y-%m-%dT%H:%M:%S.%fZ");
  PUT("time", string, text);
}

void gst_om_record_write_json(const GstOmRecord *record, GString *out, gboolean delimited)
{
  gst_om_json_raw(out, "{");
  if (record->stream)
    PUT("stream", string, record->stream);
  PUT("frame", unsigned, record->frame);
  if (GST_CLOCK_TIME_IS_VALID(record->pts))
    PUT("pts", unsigned, record->pts);
  if (record->time)
    write_time(out, record->time);
  PUT("width", integer, record->width);
  PUT("height", integer, record->height);
  PUT("analysed", raw, record->analysed ? "true," : "false,");
  if (record->results)
    write_results(out, record);
  if (record->events->len)
    write_events(out, record->events);
  if (record->places->len)
    write_counts(out, record->places);
  if (record->outputs->len)
    write_tensors(out, record->outputs);
  gst_om_json_close(out, '}');
  g_string_truncate(out, out->len - 1);
  if (delimited)
    gst_om_json_raw(out, "\n");
}
