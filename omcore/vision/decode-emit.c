/* From what a decoder found, in pixels of the input, to results in pixels of the frame. */
#include "vision/decode.h"

#include "vision/geometry.h"

static OmObject *get_parent(const OmDecoder *decoder)
{
  return decoder->parent ? om_results_find_object(decoder->results, decoder->parent) : NULL;
}

/* Also those so far off that scaling the frame could make them infinite. */
static void zero_unless_finite(GArray *keypoints)
{
  for (guint i = 0; keypoints && i < keypoints->len; i++) {
    OmKeypoint *point = &g_array_index(keypoints, OmKeypoint, i);
    if (!(fabsf(point->x) + fabsf(point->y) < OM_MAX_COORDINATE && isfinite(point->score)))
      *point = (OmKeypoint){0};
  }
}

/* Clears @object. */
static gboolean emit_object(OmDecoder *decoder, OmObject *object, GError **error)
{
  const OmBox *view = &decoder->content, *box = &object->box;
  object->box = om_box_from_corners(MAX(box->x, view->x), MAX(box->y, view->y),
                                    MIN(box->x + box->width, view->x + view->width),
                                    MIN(box->y + box->height, view->y + view->height));
  gboolean visible = box->width > 0 && box->height > 0;
  object->parent = decoder->parent;
  object->source = decoder->source ? g_ref_string_acquire(decoder->source) : NULL;
  om_object_transform(object, &decoder->to_frame);
  zero_unless_finite(object->keypoints);
  gboolean ok = om_decoder_get_label(decoder, object->class_id, &object->label, error);
  if (ok && visible && om_box_clip(&object->box, decoder->results->width, decoder->results->height))
    om_results_add_object(decoder->results, object);
  om_object_clear(object);
  return ok;
}

gboolean om_decoder_emit_objects(OmDecoder *decoder, OmSuppression suppression, OmCompleteFunc complete,
                                 const void *data, GError **error)
{
  om_decoder_emit_vocabulary(decoder);
  om_decoder_suppress(decoder, suppression);
  for (guint i = 0; i < decoder->n_candidates; i++) {
    const OmCandidate *candidate = &decoder->candidates[i];
    OmObject object = {.class_id = candidate->class_id, .score = candidate->score, .box = candidate->box};
    if (complete)
      complete(decoder, candidate, &object, data);
    if (!emit_object(decoder, &object, error))
      return FALSE;
  }
  return TRUE;
}

void om_decoder_add_class(OmDecoder *decoder, int class_id, float score)
{
  OmClass found = {NULL, class_id, score, decoder->source};
  if (om_decoder_wants(decoder, class_id, score))
    g_array_append_val(decoder->scores, found);
  /* An empty list says that the frame was classified and no class was likely enough. */
  if (isfinite(score) && !decoder->results->classes && !decoder->parent)
    decoder->results->classes = g_array_new(FALSE, FALSE, sizeof(OmClass));
}

static int compare_scores(gconstpointer a, gconstpointer b)
{
  float first = ((const OmClass *)a)->score, second = ((const OmClass *)b)->score;
  return (first < second) - (first > second);
}

static void class_clear(gpointer class)
{
  g_clear_pointer(&((OmClass *)class)->source, g_ref_string_release);
}

static void append_class(GArray *classes, OmClass class)
{
  if (class.source)
    g_ref_string_acquire(class.source);
  g_array_append_val(classes, class);
}

gboolean om_decoder_emit_classes(OmDecoder *decoder, GError **error)
{
  OmObject *parent = get_parent(decoder);
  GArray **classes = parent ? &parent->classes : &decoder->results->classes;
  g_autoptr(GArray) merged = g_array_new(FALSE, FALSE, sizeof(OmClass));
  g_array_set_clear_func(merged, class_clear);
  /* What the same model said earlier, and a tracker carried here, gives way. */
  for (guint i = 0; *classes && i < (*classes)->len; i++)
    if (!decoder->source || g_strcmp0(g_array_index(*classes, OmClass, i).source, decoder->source) != 0)
      append_class(merged, g_array_index(*classes, OmClass, i));
  g_array_sort(decoder->scores, compare_scores);
  for (guint i = 0; i < MIN(decoder->scores->len, decoder->options.max_classes); i++) {
    OmClass found = g_array_index(decoder->scores, OmClass, i);
    if (!om_decoder_get_label(decoder, found.class_id, &found.label, error))
      return FALSE;
    append_class(merged, found);
  }
  const gboolean keep = merged->len > 0 || (!parent && *classes);
  g_clear_pointer(classes, g_array_unref);
  *classes = keep ? g_steal_pointer(&merged) : NULL;
  return TRUE;
}

void om_decoder_emit_embedding(OmDecoder *decoder, OmTensor *embedding)
{
  OmObject *parent = get_parent(decoder);
  OmTensor **place = parent ? &parent->embedding : &decoder->results->embedding;
  om_tensor_unref(*place);
  *place = embedding;
}

void om_decoder_emit_map(OmDecoder *decoder, OmMask map)
{
  OmObject *parent = get_parent(decoder);
  OmMask *place = parent ? &parent->mask : &decoder->results->segmentation;
  /* An object's mask is everything but the background. */
  uint8_t *pixels = map.pixels->data;
  for (size_t i = 0, count = parent ? om_tensor_count(map.pixels) : 0; i < count; i++)
    pixels[i] = pixels[i] ? 255 : 0;
  if (!parent)
    om_decoder_emit_vocabulary(decoder);
  if (!parent && decoder->classes.labels)
    map.labels = g_ptr_array_ref(decoder->classes.labels);
  om_mask_transform(&map, &decoder->to_frame);
  om_mask_clear(place);
  *place = map;
}

/* With no object to belong to, the points that are seen make one. */
static gboolean emit_lone_pose(OmDecoder *decoder, GArray *keypoints, GError **error)
{
  float left = INFINITY, top = INFINITY, right = -INFINITY, bottom = -INFINITY, total = 0, seen = 0;
  for (guint i = 0; i < keypoints->len; i++) {
    const OmKeypoint *point = &g_array_index(keypoints, OmKeypoint, i);
    if (!om_decoder_wants(decoder, 0, point->score))
      continue;
    left = MIN(left, point->x);
    top = MIN(top, point->y);
    right = MAX(right, point->x + 1);
    bottom = MAX(bottom, point->y + 1);
    total += point->score;
    seen++;
  }
  OmObject object = {.score = total / MAX(seen, 1), .keypoints = keypoints};
  if (seen > 0)
    object.box = om_box_from_corners(left, top, right, bottom);
  om_decoder_emit_vocabulary(decoder);
  return emit_object(decoder, &object, error);
}

gboolean om_decoder_emit_pose(OmDecoder *decoder, GArray *keypoints, GError **error)
{
  OmObject *parent = get_parent(decoder);
  if (!parent)
    return emit_lone_pose(decoder, keypoints, error);
  om_keypoints_transform(keypoints, &decoder->to_frame);
  zero_unless_finite(keypoints);
  g_clear_pointer(&parent->keypoints, g_array_unref);
  parent->keypoints = keypoints;
  return TRUE;
}
