/* The batcher's decisions. */
#include "batcher.h"

/* A batch waits on a device with room only if filling up brings the cost of a row down to this share. */
#define WORTH_WAITING 0.8
/* The chosen batch size is the smallest whose rows cost at most this much more than the cheapest. */
#define CHEAP_ENOUGH 1.05
/* Rows that a live stream may have on a busy device: two, since cameras deliver in bursts. */
#define LIVE_ROWS 2
/* A live stream this many turns behind another gets a further row, and it is owed no more than the second. */
#define TURNS_BEHIND 2
#define MAX_TURNS_OWED 16
/* Microseconds allowed for preparing a picture and for waking threads. */
#define LATENCY_ALLOWANCE 10000

static int compare_due(gconstpointer first, gconstpointer second)
{
  const OmStream *a = first, *b = second;
  if (a->due != b->due)
    return a->due < b->due ? -1 : 1;
  return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void om_schedule_init(OmBatcher *batcher)
{
  const OmProgram *program = batcher->variant->program;
  batcher->due = g_tree_new(compare_due);
  batcher->costs = g_new0(gint64, batcher->capacity + 1);
  batcher->row_costs = g_new(double, batcher->capacity + 1);
  batcher->row_costs[0] = G_MAXDOUBLE;
  for (guint rows = 1; rows <= batcher->capacity; rows++) {
    gint64 cost = G_MAXINT64;
    for (guint g = 0; g < program->n_gears; g++)
      if (program->gears[g].rows >= rows)
        cost = MIN(cost, MAX(program->gears[g].cost, 1));
    batcher->costs[rows] = cost;
    batcher->row_costs[rows] = MIN(batcher->row_costs[rows - 1], (double)cost / rows);
  }
}

void om_schedule_clear(OmBatcher *batcher)
{
  g_tree_unref(batcher->due);
  g_free(batcher->costs);
  g_free(batcher->row_costs);
}

guint om_schedule_choose_batch_size(const OmBatcher *batcher)
{
  const OmProgram *program = batcher->variant->program;
  const OmGear *gear = program->gears;
  while (batcher->row_costs[gear->rows] > CHEAP_ENOUGH * batcher->row_costs[batcher->capacity])
    gear++;
  /* The costs leave out the waking of threads, which pairs halve. */
  if (gear->rows == 1 && program->n_gears > 1 && gear[1].rows == 2)
    gear++;
  return gear->rows;
}

/* Enough rows for a busy device and the batch that follows. */
static guint row_limit(const OmBatcher *batcher)
{
  return (batcher->depth + 1) * batcher->batch_size;
}

/* Rows run first come, first served, so streams that keep equal numbers of them in line get equal shares. */
static guint fair_rows(const OmBatcher *batcher)
{
  guint n_streams = batcher->streams.length;
  return MAX((row_limit(batcher) + n_streams - 1) / n_streams, LIVE_ROWS);
}

/* Streams that can wait never hold more than the limit between them, however many they are. */
gboolean om_schedule_has_room(const OmBatcher *batcher)
{
  return batcher->n_waited_rows < row_limit(batcher);
}

gboolean om_schedule_admits(const OmStream *stream, gboolean waits)
{
  const OmBatcher *batcher = stream->batcher;
  if (stream->n_rows >= stream->depth)
    return FALSE;
  /* Live streams may go past the limit, and must not crowd the others out when they do. */
  if (waits)
    return om_schedule_has_room(batcher) &&
           (batcher->n_rows < row_limit(batcher) || stream->n_rows < fair_rows(batcher));
  /* Cameras that tick in step would otherwise win or lose the same race for ever. */
  gboolean behind = batcher->most_turns - stream->turns >= TURNS_BEHIND;
  return batcher->n_rows < batcher->depth * batcher->batch_size ||
         stream->n_rows < fair_rows(batcher) + behind;
}

static gboolean is_worth_waiting(const OmBatcher *batcher, guint n_rows, guint capacity)
{
  return batcher->row_costs[capacity] <= WORTH_WAITING * batcher->row_costs[n_rows];
}

void om_schedule_expect(OmStream *stream, gint64 due)
{
  OmBatcher *batcher = stream->batcher;
  if (stream->batch_size == 1 || !is_worth_waiting(batcher, 1, batcher->capacity))
    return;
  g_tree_remove(batcher->due, stream);
  stream->due = due;
  g_tree_insert(batcher->due, stream, NULL);
}

void om_schedule_note_take(OmStream *stream, gboolean waited, gint64 now)
{
  OmBatcher *batcher = stream->batcher;
  gint64 interval = now - stream->last_take;
  if (stream->has_taken)
    stream->interval = stream->interval ? (3 * stream->interval + interval) / 4 : interval;
  stream->has_taken = TRUE;
  stream->last_take = now;
  om_schedule_expect(stream, now + stream->interval);
  if (!waited) {
    stream->turns = MAX(stream->turns, batcher->most_turns - MAX_TURNS_OWED) + 1;
    batcher->most_turns = MAX(batcher->most_turns, stream->turns);
  }
}

/* A stream that is long overdue, by its pace so far, has stalled. */
static gboolean has_stopped(const OmStream *stream, gint64 now)
{
  return stream->paused || stream->flushing ||
         (!stream->admitted && now >= stream->due + stream->interval + stream->timeout);
}

/* Whether any stream could add a row in time: a camera's next frame may be too far off. */
static gboolean expects_company(OmBatcher *batcher, const OmSharedBatch *batch, gint64 now)
{
  for (GTreeNode *node = g_tree_node_first(batcher->due); node;) {
    OmStream *stream = g_tree_node_key(node);
    if (stream->due > batch->deadline)
      break;
    if (has_stopped(stream, now)) {
      g_tree_remove(batcher->due, stream);
      node = g_tree_upper_bound(batcher->due, stream);
    } else if (stream->batch_size > batch->n_rows && (stream->admitted || stream->n_rows < stream->depth)) {
      return TRUE;
    } else {
      node = g_tree_node_next(node);
    }
  }
  return FALSE;
}

static gboolean should_leave(OmBatcher *batcher, const OmSharedBatch *batch, gint64 now)
{
  return !is_worth_waiting(batcher, batch->n_rows, batch->capacity) || now >= batch->deadline ||
         !expects_company(batcher, batch, now);
}

OmSharedBatch *om_schedule_next(OmBatcher *batcher, gint64 now, gint64 *alarm)
{
  *alarm = OM_NEVER;
  /* On a busy device a batch would only wait elsewhere, so here it stays and fills. */
  guint room = batcher->depth - batcher->running.length;
  if (!room)
    return NULL;
  for (GList *link = batcher->queued.head; link; link = link->next) {
    OmSharedBatch *batch = link->data;
    if (!should_leave(batcher, batch, now)) {
      *alarm = MIN(*alarm, batch->deadline);
    } else if (!batch->n_writers) {
      return batch;
    } else if (room) {
      /* It is closed to newcomers, who would delay it further, but it reserves no place on the device. */
      batch->capacity = batch->n_rows;
      room--;
    }
  }
  return NULL;
}

gint64 om_schedule_latency(const OmStream *stream)
{
  const OmBatcher *batcher = stream->batcher;
  guint rows_ahead = fair_rows(batcher) * batcher->streams.length;
  guint rows_a_round = batcher->depth * stream->batch_size;
  gint64 rounds = 1 + (rows_ahead + rows_a_round - 1) / rows_a_round;
  gint64 round = MAX(batcher->costs[batcher->batch_size], batcher->service_time);
  return stream->timeout + LATENCY_ALLOWANCE + rounds * round * 3 / 2;
}
