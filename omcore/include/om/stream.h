/* A stream of pictures through a model. Streams of one model that ask for the same input share its batches.
 *
 *   producer:  om_stream_take(), write the picture, om_stream_commit(); om_stream_pause() before a long wait
 *   consumer:  om_stream_receive(), once for each commit and in the same order
 *
 * A row is one picture: a frame, or one of many crops of it. A result waits in the stream and pins nothing
 * shared, so a producer may commit any number of rows before the first is received, and a consumer that is
 * stuck delays no other stream. It is for the caller to bound them: see om_stream_get_depth().
 *
 * Thread-safety: one producer and one consumer at a time, which may be the same thread. Any thread may flush,
 * pause and call the getters. */
#pragma once

#include <om/image.h>
#include <om/model.h>

G_BEGIN_DECLS

typedef struct OmStream OmStream;

typedef struct {
  guint image_input;   /* which of the model's inputs is the picture */
  OmImageFormat image; /* what the network expects there; its size picks the gear or the dynamic shape */
  /* (nullable) One for each of the model's inputs, NULL for the picture: the value of that input for one row.
   * They are copied, and converted to the model's types. */
  OmTensor *const *inputs;
  guint batch_size;     /* the most rows in a batch with one of this stream's; 0: by the measured costs */
  gint64 batch_timeout; /* the most microseconds that a row waits for company while the device has room */
} OmStreamOptions;

/* Plans the model for this input unless another stream has, which can take long.
 * Returns: (transfer full) (nullable) */
OM_API OmStream *om_stream_new(OmModel *model, const OmStreamOptions *options, GCancellable *cancellable,
                               GError **error) G_GNUC_WARN_UNUSED_RESULT;
/* Accepts NULL. Drops what was not received. No other call on @stream may be under way. */
OM_API void om_stream_free(OmStream *stream);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmStream, om_stream_free)

/* Returns: (transfer none): what to write in a slot. It differs from the options' where the device takes over
 * part of the work or prefers another layout, and never changes. */
OM_API const OmImageFormat *om_stream_get_format(OmStream *stream);

typedef enum {
  OM_STREAM_OK,
  OM_STREAM_BUSY,     /* only without waiting: no row to spare, or no result yet */
  OM_STREAM_FLUSHING, /* see om_stream_set_flushing() */
  OM_STREAM_FAILED,   /* the error is set */
} OmStreamStatus;

/* A row's input memory. Memory and fields are as their last writer, of any stream, left them, so a writer
 * with the same @content and @padding need not fill the border again. A new slot has an empty @content. */
typedef struct {
  void *picture;
  OmRect content;  /* set it: where the picture is; everything around that has one colour */
  guint32 padding; /* the writers' own note of that colour */
} OmSlot;

/* Takes a row of a batch. Others may be waiting for that batch, so write and commit without blocking.
 *
 * With @wait, streams queue for the device in turn. Without it, as suits a live source, the answer is
 * OM_STREAM_BUSY if the stream has its fair share of a busy device already: skip that frame. For many rows of
 * one live frame, take the first without waiting and wait for the rest.
 * @slot: (out) (transfer none): valid until the commit */
OM_API OmStreamStatus om_stream_take(OmStream *stream, gboolean wait, OmSlot **slot, GError **error);
/* Hands in the row that was taken. One result will follow, unless a flush has begun since the take. */
OM_API void om_stream_commit(OmStream *stream);
/* Gives up the row that was taken, whatever was written in it. No result will follow. */
OM_API void om_stream_abandon(OmStream *stream);
/* Says that no row is coming for now (end of stream, a drain, a full queue), so that no batch waits for one.
 * The next take undoes it. */
OM_API void om_stream_pause(OmStream *stream);

/* The result of the oldest row not yet received. With @wait it also waits for that row to be committed.
 * OM_STREAM_FAILED is the result of one row, and later rows may succeed.
 * @outputs: (out caller-allocates) (transfer full): on OM_STREAM_OK, one tensor for each of the model's
 *   outputs, with a batch dimension of 1; they outlive stream and model */
OM_API OmStreamStatus om_stream_receive(OmStream *stream, gboolean wait, OmTensor **outputs, GError **error);

/* TRUE drops every row not yet received, and makes takes and receives, waiting ones too, answer
 * OM_STREAM_FLUSHING until FALSE. It never waits for the device. */
OM_API void om_stream_set_flushing(OmStream *stream, gboolean flushing);

/* Changes one of the options' inputs for the rows taken from now on. The shape must stay. Producer only. */
OM_API gboolean om_stream_set_input(OmStream *stream, guint index, OmTensor *value, GError **error);

/* How many rows between take and receive let this stream alone keep the device busy. It never changes. */
OM_API guint om_stream_get_depth(OmStream *stream);
/* A bound, in microseconds, on the time from a take without waiting to its result. It grows in coarse steps
 * as streams join or the device proves slower, and never shrinks. Cheap enough to ask for each frame. */
OM_API gint64 om_stream_get_latency(OmStream *stream);

/* Times are in microseconds. */
typedef struct {
  /* This stream. */
  guint batch_size; /* the option, or what was chosen */
  guint64 rows;     /* that have run, failed ones too */
  guint64 failed;
  guint64 refused;   /* takes answered with OM_STREAM_BUSY */
  double mean_batch; /* rows in the batch, averaged over this stream's rows */
  guint max_batch;
  gint64 mean_wait, max_wait;       /* from commit until the batch left */
  gint64 mean_latency, max_latency; /* from commit until the result was there */
  /* All streams that share its batches. */
  guint streams;
  guint64 shared_rows, shared_batches;
  gint64 busy_time; /* with at least one batch on the device */
} OmStreamStats;

OM_API void om_stream_get_stats(OmStream *stream, OmStreamStats *stats);

/* As om_model_profile(), for one row of this stream with a blank picture. Producer only. */
OM_API GArray *om_stream_profile(OmStream *stream, guint runs, GError **error) G_GNUC_WARN_UNUSED_RESULT;

G_END_DECLS
