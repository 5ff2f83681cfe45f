/* The messages point into the record wherever its memory already has the right form. The rest of their parts
 * is kept in a list, `parts`, and freed together. */
#include "record.h"
#include "results.pb-c.h"

#define SCHEMA_VERSION 1

#define SET(message, field, value) ((message)->has_##field = TRUE, (message)->field = (value))
/* Gives a repeated field @count empty messages. */
#define REPEAT(message, field, kind, count)                                                                  \
  ((message)->n_##field = (count),                                                                           \
   (message)->field = new_messages(parts, &om__results__v1__##kind##__descriptor, (message)->n_##field))

G_STATIC_ASSERT(sizeof(OmBox) == 4 * sizeof(float) && sizeof(OmRotatedBox) == 5 * sizeof(float) &&
                sizeof(OmKeypoint) == 3 * sizeof(float));

static gpointer keep(GPtrArray *parts, gpointer memory)
{
  g_ptr_array_add(parts, memory);
  return memory;
}

/* Returns: an array of pointers, as a repeated field wants. */
static gpointer new_messages(GPtrArray *parts, const ProtobufCMessageDescriptor *descriptor, size_t count)
{
  if (count == 0)
    return NULL;
  gpointer *messages = keep(parts, g_malloc_n(count, sizeof(gpointer) + descriptor->sizeof_message));
  for (size_t i = 0; i < count; i++) {
    messages[i] = (char *)(messages + count) + i * descriptor->sizeof_message;
    protobuf_c_message_init(descriptor, messages[i]);
  }
  return messages;
}

/* Readers refuse a whole message for one string that is not UTF-8. */
static char *valid_text(GPtrArray *parts, const char *text)
{
  return !text || g_utf8_validate(text, -1, NULL) ? (char *)text : keep(parts, g_utf8_make_valid(text, -1));
}

static Om__Results__V1__Class **make_classes(GPtrArray *parts, const GArray *classes, size_t *count)
{
  *count = classes ? classes->len : 0;
  Om__Results__V1__Class **messages = new_messages(parts, &om__results__v1__class__descriptor, *count);
  for (size_t i = 0; i < *count; i++) {
    const OmClass *class = &g_array_index(classes, OmClass, i);
    messages[i]->label = valid_text(parts, class->label);
    SET(messages[i], class_id, class->class_id);
    SET(messages[i], score, class->score);
    messages[i]->source = valid_text(parts, class->source);
  }
  return messages;
}

static float *borrow_embedding(const OmTensor *embedding, size_t *count)
{
  *count = embedding ? om_tensor_count(embedding) : 0;
  return embedding ? embedding->data : NULL;
}

static Om__Results__V1__Mask *make_mask(GPtrArray *parts, const OmMask *mask)
{
  if (!mask->pixels)
    return NULL;
  Om__Results__V1__Mask *message = keep(parts, g_new(Om__Results__V1__Mask, 1));
  om__results__v1__mask__init(message);
  message->n_box = 4;
  message->box = (float *)&mask->area;
  SET(message, width, mask->pixels->shape.dims[1]);
  SET(message, height, mask->pixels->shape.dims[0]);
  GArray *runs = gst_om_mask_to_runs(mask);
  message->n_runs = runs->len;
  message->runs = keep(parts, g_array_free(runs, FALSE));
  message->n_labels = mask->labels ? mask->labels->len : 0;
  message->labels = keep(parts, g_new(char *, message->n_labels));
  for (size_t i = 0; i < message->n_labels; i++)
    message->labels[i] = valid_text(parts, mask->labels->pdata[i] ? mask->labels->pdata[i] : "");
  return message;
}

static void fill_object(GPtrArray *parts, Om__Results__V1__Object *message, const OmObject *object)
{
  SET(message, id, object->id);
  if (object->parent)
    SET(message, parent, object->parent);
  message->label = valid_text(parts, object->label);
  SET(message, class_id, object->class_id);
  SET(message, score, object->score);
  message->n_box = 4;
  message->box = (float *)&object->box;
  message->n_rotated = object->rotated.width > 0 ? 5 : 0;
  message->rotated = (float *)&object->rotated;
  if (object->track)
    SET(message, track, object->track);
  if (object->predicted)
    SET(message, predicted, TRUE);
  if (object->keypoints) {
    message->n_keypoints = 3 * object->keypoints->len;
    message->keypoints = (float *)object->keypoints->data;
  }
  message->mask = make_mask(parts, &object->mask);
  message->classes = make_classes(parts, object->classes, &message->n_classes);
  message->embedding = borrow_embedding(object->embedding, &message->n_embedding);
}

static void fill_results(GPtrArray *parts, Om__Results__V1__Frame *frame, const OmResults *results)
{
  REPEAT(frame, objects, object, results->objects->len);
  for (size_t i = 0; i < frame->n_objects; i++)
    fill_object(parts, frame->objects[i], &g_array_index(results->objects, OmObject, i));
  frame->classes = make_classes(parts, results->classes, &frame->n_classes);
  frame->embedding = borrow_embedding(results->embedding, &frame->n_embedding);
  frame->segmentation = make_mask(parts, &results->segmentation);
}

static void fill_event(GPtrArray *parts, Om__Results__V1__Event *message, const OmEvent *event)
{
  static const Om__Results__V1__Event__Type types[] = {[OM_EVENT_CROSS] = OM__RESULTS__V1__EVENT__TYPE__CROSS,
                                                       [OM_EVENT_ENTER] = OM__RESULTS__V1__EVENT__TYPE__ENTER,
                                                       [OM_EVENT_LEAVE] =
                                                           OM__RESULTS__V1__EVENT__TYPE__LEAVE};
  SET(message, type, types[event->type]);
  message->name = valid_text(parts, event->name);
  SET(message, track, event->track);
  if (event->type == OM_EVENT_CROSS)
    SET(message, direction,
        event->inward ? OM__RESULTS__V1__EVENT__DIRECTION__IN : OM__RESULTS__V1__EVENT__DIRECTION__OUT);
  else
    SET(message, occupancy, event->occupancy);
  if (event->type == OM_EVENT_LEAVE)
    SET(message, dwell, event->dwell);
  message->label = valid_text(parts, event->label);
  SET(message, class_id, event->class_id);
}

static void fill_tally(Om__Results__V1__Count *message, const OmTally *tally, OmPlaceKind kind)
{
  SET(message, count_in, tally->in);
  SET(message, count_out, tally->out);
  if (kind == OM_PLACE_ZONE)
    SET(message, occupancy, tally->in - tally->out);
}

static void fill_count(GPtrArray *parts, Om__Results__V1__Count *message, const OmPlace *place)
{
  message->name = valid_text(parts, place->name);
  fill_tally(message, &place->tally, place->kind);
  REPEAT(message, classes, count, place->classes->len);
  for (size_t i = 0; i < message->n_classes; i++) {
    const OmClassTally *entry = &g_array_index(place->classes, OmClassTally, i);
    message->classes[i]->label = valid_text(parts, entry->label);
    SET(message->classes[i], class_id, entry->class_id);
    fill_tally(message->classes[i], &entry->tally, place->kind);
  }
}

static void fill_tensor(GPtrArray *parts, Om__Results__V1__Tensor *message, const GstOmTensorMeta *meta,
                        guint index)
{
  OmTensor *tensor = meta->tensors->pdata[index];
  message->name = valid_text(parts, meta->names->pdata[index]);
  message->type = (char *)om_type_name(tensor->type);
  message->n_shape = tensor->shape.rank;
  message->shape = tensor->shape.dims;
  SET(message, data, ((ProtobufCBinaryData){om_tensor_size(tensor), tensor->data}));
  if (meta->parent)
    SET(message, parent, meta->parent);
  message->source = valid_text(parts, meta->element);
}

static void fill_tensors(GPtrArray *parts, Om__Results__V1__Frame *frame, const GPtrArray *outputs)
{
  const GstOmTensorMeta *const *metas = (const GstOmTensorMeta *const *)outputs->pdata;
  size_t count = 0;
  for (guint i = 0; i < outputs->len; i++)
    count += metas[i]->tensors->len;
  Om__Results__V1__Tensor **message = REPEAT(frame, tensors, tensor, count);
  for (guint i = 0; i < outputs->len; i++)
    for (guint j = 0; j < metas[i]->tensors->len; j++)
      fill_tensor(parts, *message++, metas[i], j);
}

static void append_varint(GString *out, size_t value)
{
  for (; value >= 0x80; value >>= 7)
    g_string_append_c(out, (char)(value | 0x80));
  g_string_append_c(out, (char)value);
}

void gst_om_record_write_protobuf(const GstOmRecord *record, GString *out, gboolean delimited)
{
  g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func(g_free);
  Om__Results__V1__Frame frame = OM__RESULTS__V1__FRAME__INIT;
  SET(&frame, version, SCHEMA_VERSION);
  frame.stream = valid_text(parts, record->stream);
  SET(&frame, frame, record->frame);
  if (GST_CLOCK_TIME_IS_VALID(record->pts))
    SET(&frame, pts, record->pts);
  if (record->time)
    SET(&frame, time, record->time);
  SET(&frame, width, record->width);
  SET(&frame, height, record->height);
  SET(&frame, analysed, record->analysed);
  if (record->results)
    fill_results(parts, &frame, record->results);
  REPEAT(&frame, events, event, record->events->len);
  for (size_t i = 0; i < frame.n_events; i++)
    fill_event(parts, frame.events[i], record->events->pdata[i]);
  REPEAT(&frame, counts, count, record->places->len);
  for (size_t i = 0; i < frame.n_counts; i++)
    fill_count(parts, frame.counts[i], record->places->pdata[i]);
  fill_tensors(parts, &frame, record->outputs);

  size_t size = om__results__v1__frame__get_packed_size(&frame);
  if (delimited)
    append_varint(out, size);
  g_string_set_size(out, out->len + size);
  om__results__v1__frame__pack(&frame, (uint8_t *)out->str + out->len - size);
}
