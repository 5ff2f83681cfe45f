#include "batcher.h"
#include "inputs.h"

#include <string.h>

/* A longer timeout means the same, and could overflow a deadline. */
#define MAX_TIMEOUT G_TIME_SPAN_DAY

static OmTensor *copy_input(const OmTensorInfo *input, OmTensor *value, GError **error)
{
  if (!value) {
    om_fail(error, OM_ERROR_SETTINGS, "input \"%s\" is not the picture and has no value", input->name);
    return NULL;
  }
  if (!om_inputs_check_row(input, &value->shape, error))
    return NULL;
  if (value->type != input->type)
    return om_tensor_convert(value, input->type, error);
  return om_tensor_new_copy(value->type, &value->shape, value->data, om_tensor_size(value), error);
}

static gboolean check_options(const OmModelInfo *info, const OmStreamOptions *options, GError **error)
{
  const OmImageFormat *image = &options->image;
  if (options->image_input >= info->n_inputs)
    return om_fail(error, OM_ERROR_SETTINGS, "the model has no input %u for the picture",
                   options->image_input);
  if (image->width < 1 || image->height < 1 || (image->channels != 1 && image->channels != 3))
    return om_fail(error, OM_ERROR_SETTINGS, "a picture cannot be %dx%d with %d channels", image->width,
                   image->height, image->channels);

  /* AIPP takes a picture that is not the network's own input. */
  const OmTensorInfo *input = &info->inputs[options->image_input];
  OmShape shape = om_inputs_picture_shape(input, image);
  if (input->aipp ||
      om_shape_count(&shape) == om_shape_count(OM_SHAPE(image->width, image->height, image->channels)))
    return TRUE;
  g_autofree char *text = om_shape_to_string(&input->shape);
  return om_fail(error, OM_ERROR_SETTINGS,
                 "a picture of %dx%d with %d channels does not fit input \"%s\", whose shape is %s",
                 image->width, image->height, image->channels, input->name, text);
}

/* Returns: the values of the other inputs, with NULL for the picture. */
static GPtrArray *copy_inputs(const OmModelInfo *info, const OmStreamOptions *options, OmShape *shapes,
                              GError **error)
{
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  for (guint i = 0; i < info->n_inputs; i++) {
    OmTensor *value = NULL;
    if (i == options->image_input)
      shapes[i] = om_inputs_picture_shape(&info->inputs[i], &options->image);
    else if ((value = copy_input(&info->inputs[i], options->inputs ? options->inputs[i] : NULL, error)))
      shapes[i] = value->shape;
    else
      return NULL;
    g_ptr_array_add(inputs, value);
  }
  return g_steal_pointer(&inputs);
}

/* lock */
static void update_batch_size(OmBatcher *batcher)
{
  batcher->batch_size = 1;
  for (GList *link = batcher->streams.head; link; link = link->next)
    batcher->batch_size = MAX(batcher->batch_size, ((OmStream *)link->data)->batch_size);
}

OmStream *om_stream_new(OmModel *model, const OmStreamOptions *options, GCancellable *cancellable,
                        GError **error)
{
  g_return_val_if_fail(model && options, NULL);
  if (!check_options(model->info, options, error))
    return NULL;
  g_autofree OmShape *shapes = g_new(OmShape, model->info->n_inputs);
  g_autoptr(GPtrArray) inputs = copy_inputs(model->info, options, shapes, error);
  OmProgramSpec spec = {shapes, TRUE, options->image_input, options->image};
  OmVariant *variant = inputs ? om_variant_acquire(model, &spec, cancellable, error) : NULL;
  if (!variant)
    return NULL;

  OmBatcher *batcher = om_batcher_acquire(variant, options->image_input);
  guint batch_size = options->batch_size ? MIN(options->batch_size, batcher->capacity)
                                         : om_schedule_choose_batch_size(batcher);
  OmStream *stream = g_new(OmStream, 1);
  *stream = (OmStream){
      .batcher = batcher,
      .image_input = options->image_input,
      .batch_size = batch_size,
      .depth = (batcher->depth + 1) * batch_size,
      .timeout = CLAMP(options->batch_timeout, 0, MAX_TIMEOUT),
      .inputs = g_steal_pointer(&inputs),
      .link.data = stream,
      .waiting_link.data = stream,
      .last_take = g_get_monotonic_time(),
  };

  pthread_mutex_lock(&batcher->lock);
  stream->turns = batcher->most_turns;
  om_schedule_expect(stream, stream->last_take);
  g_queue_push_tail_link(&batcher->streams, &stream->link);
  update_batch_size(batcher);
  om_batcher_unlock(batcher);
  return stream;
}

void om_stream_free(OmStream *stream)
{
  if (!stream)
    return;
  OmBatcher *batcher = stream->batcher;
  om_stream_set_flushing(stream, TRUE);
  if (stream->taken)
    om_stream_abandon(stream);
  pthread_mutex_lock(&batcher->lock);
  om_batcher_forget(stream);
  g_queue_unlink(&batcher->streams, &stream->link);
  update_batch_size(batcher);
  om_batcher_dispatch(batcher);
  om_batcher_unlock(batcher);
  om_batcher_release(batcher);

  while (stream->spare_results.head)
    g_free(g_queue_pop_head_link(&stream->spare_results)->data);
  g_ptr_array_unref(stream->inputs);
  g_free(stream);
}

const OmImageFormat *om_stream_get_format(OmStream *stream)
{
  return &stream->batcher->variant->program->image;
}

/* lock */
static OmStreamStatus wait_for_admission(OmStream *stream, gboolean wait)
{
  OmBatcher *batcher = stream->batcher;
  if (stream->flushing)
    return OM_STREAM_FLUSHING;
  stream->paused = FALSE;
  if (om_schedule_admits(stream, wait)) {
    om_batcher_admit(stream, wait);
    return OM_STREAM_OK;
  }
  if (!wait) {
    stream->stats.refused++;
    return OM_STREAM_BUSY;
  }
  stream->waiting = TRUE;
  g_queue_push_tail_link(&batcher->waiting, &stream->waiting_link);
  while (stream->waiting)
    om_batcher_sleep(batcher, &stream->producer);
  return stream->admitted ? OM_STREAM_OK : OM_STREAM_FLUSHING;
}

/* lock */
static void expect_result(OmStream *stream, OmSeat *seat)
{
  GList *spare = g_queue_pop_head_link(&stream->spare_results);
  OmResult *result =
      spare ? spare->data : g_malloc0(sizeof *result + stream->batcher->n_outputs * sizeof(OmTensor *));
  result->link.data = result;
  result->seat = seat;
  seat->result = result;
  g_queue_push_tail_link(&stream->results, &result->link);
}

/* lock */
static void drop_result(OmStream *stream, OmResult *result)
{
  if (result->seat)
    result->seat->result = NULL;
  for (guint o = 0; o < stream->batcher->n_outputs; o++)
    g_clear_pointer(&result->outputs[o], om_tensor_unref);
  g_clear_error(&result->error);
  g_queue_unlink(&stream->results, &result->link);
  g_queue_push_head_link(&stream->spare_results, &result->link);
}

static void write_inputs(const OmStream *stream, OmRow *row)
{
  for (guint i = 0; i < stream->inputs->len; i++) {
    const OmTensor *value = stream->inputs->pdata[i];
    if (value && om_tensor_size(value))
      memcpy(row->inputs[i], value->data, om_tensor_size(value));
  }
}

OmStreamStatus om_stream_take(OmStream *stream, gboolean wait, OmSlot **slot, GError **error)
{
  g_return_val_if_fail(!stream->taken, OM_STREAM_FAILED);
  OmBatcher *batcher = stream->batcher;
  wait = !!wait;
  pthread_mutex_lock(&batcher->lock);
  guint flushes = stream->flushes;
  OmStreamStatus status = wait_for_admission(stream, wait);
  if (status == OM_STREAM_OK) {
    OmSeat *seat = om_batcher_find_seat(stream, wait, error);
    stream->admitted = FALSE;
    if (!seat) {
      om_batcher_dismiss(batcher, stream, wait);
      status = OM_STREAM_FAILED;
    } else {
      stream->taken = seat;
      if (stream->flushes == flushes)
        expect_result(stream, seat);
      else
        status = OM_STREAM_FLUSHING;
      om_schedule_note_take(stream, wait, g_get_monotonic_time());
    }
    om_batcher_dispatch(batcher);
  }
  om_batcher_unlock(batcher);

  if (stream->taken)
    write_inputs(stream, stream->taken->row);
  if (status == OM_STREAM_OK)
    *slot = &stream->taken->slot;
  else if (stream->taken)
    om_stream_abandon(stream);
  return status;
}

/* The backend may trust the rectangle, so one that makes no sense becomes the whole picture. */
static OmRect valid_content(OmRect content, const OmImageFormat *image)
{
  gboolean inside = content.x >= 0 && content.y >= 0 && content.width > 0 && content.height > 0 &&
                    content.width <= image->width - content.x && content.height <= image->height - content.y;
  return inside ? content : (OmRect){0, 0, image->width, image->height};
}

static void hand_in(OmStream *stream, gboolean wanted)
{
  g_return_if_fail(stream->taken);
  OmBatcher *batcher = stream->batcher;
  OmSeat *seat = g_steal_pointer(&stream->taken);
  if (!wanted)
    seat->slot.content = (OmRect){0};
  seat->row->content = valid_content(seat->slot.content, om_stream_get_format(stream));

  pthread_mutex_lock(&batcher->lock);
  if (seat->result && !wanted)
    drop_result(stream, seat->result);
  seat->committed = g_get_monotonic_time();
  if (seat->result)
    seat->batch->deadline = MIN(seat->batch->deadline, seat->committed + stream->timeout);
  seat->batch->n_writers--;
  om_batcher_trim(seat->batch);
  om_batcher_dispatch(batcher);
  om_batcher_unlock(batcher);
}

void om_stream_commit(OmStream *stream)
{
  hand_in(stream, TRUE);
}

void om_stream_abandon(OmStream *stream)
{
  hand_in(stream, FALSE);
}

void om_stream_pause(OmStream *stream)
{
  pthread_mutex_lock(&stream->batcher->lock);
  stream->paused = TRUE;
  om_batcher_dispatch(stream->batcher);
  om_batcher_unlock(stream->batcher);
}

OmStreamStatus om_stream_receive(OmStream *stream, gboolean wait, OmTensor **outputs, GError **error)
{
  OmBatcher *batcher = stream->batcher;
  OmStreamStatus status = OM_STREAM_BUSY;
  pthread_mutex_lock(&batcher->lock);
  for (guint flushes = stream->flushes; status == OM_STREAM_BUSY;) {
    OmResult *result = g_queue_peek_head(&stream->results);
    if (stream->flushing || stream->flushes != flushes) {
      status = OM_STREAM_FLUSHING;
    } else if (result && !result->seat) {
      status = result->error ? OM_STREAM_FAILED : OM_STREAM_OK;
      if (result->error)
        g_propagate_error(error, g_steal_pointer(&result->error));
      for (guint o = 0; o < batcher->n_outputs && status == OM_STREAM_OK; o++)
        outputs[o] = g_steal_pointer(&result->outputs[o]);
      drop_result(stream, result);
    } else if (wait) {
      om_batcher_sleep(batcher, &stream->consumer);
    } else {
      break;
    }
  }
  om_batcher_unlock(batcher);
  return status;
}

void om_stream_set_flushing(OmStream *stream, gboolean flushing)
{
  OmBatcher *batcher = stream->batcher;
  pthread_mutex_lock(&batcher->lock);
  stream->flushing = flushing;
  if (flushing) {
    stream->flushes++;
    stream->paused = TRUE;
    while (stream->results.head)
      drop_result(stream, stream->results.head->data);
    if (stream->waiting)
      g_queue_unlink(&batcher->waiting, &stream->waiting_link);
    stream->waiting = FALSE;
    om_batcher_wake(batcher, &stream->producer);
    om_batcher_wake(batcher, &stream->consumer);
    om_batcher_trim_all(batcher);
    om_batcher_dispatch(batcher);
  }
  om_batcher_unlock(batcher);
}

gboolean om_stream_set_input(OmStream *stream, guint index, OmTensor *value, GError **error)
{
  g_return_val_if_fail(index < stream->inputs->len && index != stream->image_input && value, FALSE);
  OmTensor **current = (OmTensor **)&stream->inputs->pdata[index];
  const OmTensorInfo *input = &stream->batcher->variant->model->info->inputs[index];
  if (!om_shape_equal(&value->shape, &(*current)->shape))
    return om_fail(error, OM_ERROR_SETTINGS, "input \"%s\" cannot change its shape; open a new stream",
                   input->name);
  OmTensor *copy = copy_input(input, value, error);
  if (!copy)
    return FALSE;
  om_tensor_unref(*current);
  *current = copy;
  return TRUE;
}

guint om_stream_get_depth(OmStream *stream)
{
  return stream->depth;
}

gint64 om_stream_get_latency(OmStream *stream)
{
  pthread_mutex_lock(&stream->batcher->lock);
  gint64 needed = om_schedule_latency(stream);
  /* Each change makes a pipeline redistribute its latency, so leave room for the next. */
  if (needed > stream->latency)
    stream->latency = needed + (needed - stream->timeout) / 2;
  gint64 latency = stream->latency;
  om_batcher_unlock(stream->batcher);
  return latency;
}

void om_stream_get_stats(OmStream *stream, OmStreamStats *stats)
{
  OmBatcher *batcher = stream->batcher;
  pthread_mutex_lock(&batcher->lock);
  *stats = stream->stats;
  gint64 rows = MAX(stats->rows, 1);
  stats->batch_size = stream->batch_size;
  stats->mean_batch = (double)stream->total_batch / (double)rows;
  stats->mean_wait = stream->total_wait / rows;
  stats->mean_latency = stream->total_latency / rows;
  stats->streams = batcher->streams.length;
  stats->shared_rows = batcher->total_rows;
  stats->shared_batches = batcher->total_batches;
  stats->busy_time = batcher->busy_time;
  if (batcher->running.length)
    stats->busy_time += g_get_monotonic_time() - batcher->busy_since;
  om_batcher_unlock(batcher);
}

GArray *om_stream_profile(OmStream *stream, guint runs, GError **error)
{
  OmVariant *variant = stream->batcher->variant;
  OmBatch *batch = om_variant_take_batch(variant, error);
  if (!batch)
    return NULL;
  const OmImageFormat *image = om_stream_get_format(stream);
  memset(batch->rows->inputs[stream->image_input], 0, om_image_format_size(image));
  batch->rows->content = (OmRect){0, 0, image->width, image->height};
  write_inputs(stream, batch->rows);
  return om_variant_profile(variant, batch, runs, error);
}
