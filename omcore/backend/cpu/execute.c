#include "backend/cpu/execute.h"

#include "backend/cpu/plan/backdrop.h"
#include "backend/cpu/pool.h"
#include "base/tensor.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

/* Less work than this for each core is not worth their meeting. */
#define CYCLES_A_PART 6000

typedef struct Frame {
  OmFrameMemory memory;
  char *arena;
  gboolean borrowed;
  GThread *last_user;
  struct Frame *next;
} Frame;

struct OmExecutor {
  const OmPlan *plan;
  OmTensorPool **pools; /* for each output */
  GPtrArray *dynamic;   /* OmBuffer */
  pthread_mutex_t lock;
  Frame *idle; /* lock */
};

/* Frames that go through the stages together. */
typedef struct {
  const OmPlan *plan;
  OmFrameMemory *frames[OM_MAX_STACK];
  int n_frames;
  OmBackdrop *backdrop;
  gboolean record;
  double *seconds;
} Pass;

/* One stage of a pass, cut into parts for each image. */
typedef struct {
  const Pass *pass;
  const OmStage *stage;
  OmFrameMemory *const *frames;
  int n_frames;
  int parts;
  gboolean by_channels;
  atomic_bool out_of_memory;
} Share;

static double now(void)
{
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int share_start(OmRange range, int granule, int part, int parts)
{
  const int64_t first = range.first / granule, count = om_divide_up(range.end, granule) - first;
  const int64_t start = (first + (count * part + parts / 2) / parts) * granule;
  return (int)CLAMP(start, range.first, range.end);
}

/* Share number @part of @range, cut at multiples of @granule. An empty one ends where the next starts. */
static OmRange share_of(OmRange range, int granule, int part, int parts)
{
  return (OmRange){share_start(range, granule, part, parts), share_start(range, granule, part + 1, parts)};
}

static void find_part_rows(const Share *share, int part, const OmBackdrop *backdrop, OmRange *rows)
{
  const OmStage *stage = share->stage;
  const int parts = share->by_channels ? 1 : share->parts;
  for (guint i = 0; i < stage->n_layers; i++) {
    const OmLayer *layer = stage->layers[i];
    rows[i] = backdrop ? backdrop->needed[layer->index] : (OmRange){0, layer->output->height};
    if (layer->output->buffer->kind == OM_BUFFER_RING) {
      rows[i] = (OmRange){0};
    } else if (parts > 1) {
      /* Only varying rows are work; the outer parts get the others too. */
      const OmRange own =
          share_of(backdrop ? backdrop->varying[layer->index] : rows[i], layer->row_granule, part, parts);
      rows[i] = (OmRange){part == 0 ? rows[i].first : own.first, part == parts - 1 ? rows[i].end : own.end};
    }
  }
  om_stage_spread_rows(stage->layers, stage->n_layers,
                       backdrop ? backdrop->varying + stage->layers[0]->index : NULL, rows);
}

static void run_band(const Pass *pass, const OmLayer *layer, OmLayerTask *task)
{
  const double start = pass->seconds ? now() : 0;
  if (pass->backdrop && !pass->record) {
    if (task->channels.first == 0)
      om_backdrop_transfer(pass->backdrop, layer, task, FALSE);
    task->rows = om_range_intersect(task->rows, pass->backdrop->varying[layer->index]);
  }
  if (!om_range_is_empty(task->rows))
    om_layer_run(layer, task);
  if (pass->record)
    om_backdrop_transfer(pass->backdrop, layer, task, TRUE);
  if (pass->seconds)
    pass->seconds[layer->index] += now() - start;
}

static void run_part(size_t index, gpointer data)
{
  Share *share = data;
  const Pass *pass = share->pass;
  const OmStage *stage = share->stage;
  const int part = (int)index % share->parts;
  char *memory = om_thread_scratch(stage->rings_size + stage->scratch_size * share->n_frames);
  if (!memory) {
    share->out_of_memory = TRUE;
    return;
  }
  OmLayerTask task = {share->frames,
                      share->n_frames,
                      (int)index / share->parts,
                      .rings = memory,
                      .scratch = (float *)(memory + stage->rings_size),
                      .zeros = pass->plan->zeros};
  OmRange rows[OM_MAX_STAGE_LAYERS];
  find_part_rows(share, part, pass->record ? NULL : pass->backdrop, rows);
  for (guint i = 0; i < stage->bands->len; i++) {
    const OmBand *band = &g_array_index(stage->bands, OmBand, i);
    const OmLayer *layer = stage->layers[band->layer];
    task.rows = om_range_intersect(band->rows, rows[band->layer]);
    task.channels = (OmRange){0, layer->output->channels};
    if (share->by_channels)
      task.channels = share_of(task.channels, layer->channel_granule, part, share->parts);
    if (!om_range_is_empty(task.rows) && !om_range_is_empty(task.channels))
      run_band(pass, layer, &task);
  }
}

/* The largest share of @count pieces among @parts, as a fraction. */
static double largest_share(int count, int parts)
{
  return (double)om_divide_up(count, parts) / count;
}

static gboolean run_stage(const Pass *pass, const OmStage *stage, int first_frame, int n_frames,
                          GError **error)
{
  const OmLayer *layer = stage->layers[stage->n_layers - 1];
  if (layer->class->call) {
    const double start = pass->seconds ? now() : 0;
    gboolean done = layer->class->call(layer, pass->frames[first_frame], error);
    if (pass->seconds)
      pass->seconds[layer->index] += now() - start;
    return done;
  }
  const OmMap *output = layer->output;
  const int useful = pass->record || pass->seconds ? 1 : (int)MIN(stage->cycles / CYCLES_A_PART, 1024);
  const int threads = useful > 1 ? MIN(useful, (int)om_parallel_width()) : 1;
  Share share = {pass, stage, pass->frames + first_frame, n_frames, om_divide_up(threads, output->images)};
  if (share.parts > 1 && stage->n_layers == 1 && layer->channel_granule) {
    /* By rows, each core reads all the weights; by channels, all the input. */
    const double by_rows = largest_share(om_divide_up(output->height, layer->row_granule), share.parts);
    const double by_channels =
        largest_share(om_divide_up(output->channels, layer->channel_granule), share.parts);
    share.by_channels = by_channels * (stage->heavy ? 0.7 : 1.2) < by_rows;
  }
  const size_t count = (size_t)output->images * share.parts;
  if (threads > 1)
    om_parallel_for(count, run_part, &share);
  for (size_t index = 0; threads == 1 && index < count; index++)
    run_part(index, &share);
  return !share.out_of_memory ||
         om_fail(error, OM_ERROR_LIMIT, "there is not enough memory to run %s", layer->name);
}

/* Frames go one by one through the light stages, which keeps their maps in the cache, and together through
 * the heavy ones. */
static gboolean run_pass(const Pass *pass, GCancellable *cancellable, GError **error)
{
  const OmStage *stages = (const OmStage *)pass->plan->stages->data;
  const guint count = pass->plan->stages->len;
  for (guint first = 0, end = 0; first < count; first = end) {
    const int together = stages[first].heavy ? pass->n_frames : 1;
    for (end = first + 1; end < count && stages[end].heavy == stages[first].heavy;)
      end++;
    for (int frame = 0; frame < pass->n_frames; frame += together)
      for (guint i = first; i < end; i++)
        if (g_cancellable_set_error_if_cancelled(cancellable, error) ||
            !run_stage(pass, &stages[i], frame, together, error))
          return FALSE;
  }
  return TRUE;
}

static Frame *frame_new(const OmPlan *plan, char *work)
{
  char *arena = work ? work : om_pages_new(plan->arena_size);
  if (!arena)
    return NULL;
  Frame *frame = g_new(Frame, 1);
  *frame = (Frame){{g_new0(char *, plan->buffers->len), g_new0(OmTensor *, plan->buffers->len),
                    g_new0(gpointer, plan->layers->len), om_workspace_new(plan->frame_size)},
                   arena,
                   work != NULL};
  for (guint i = 0; i < plan->buffers->len; i++) {
    const OmBuffer *buffer = plan->buffers->pdata[i];
    frame->memory.bases[i] = buffer->constant                  ? buffer->constant->data
                             : buffer->kind == OM_BUFFER_ARENA ? arena + buffer->offset
                                                               : NULL;
  }
  return frame;
}

static void frame_free(const OmPlan *plan, Frame *frame)
{
  for (guint i = 0; i < plan->layers->len; i++)
    if (frame->memory.states[i])
      ((OmLayer *)plan->layers->pdata[i])->class->free_state(frame->memory.states[i]);
  if (!frame->borrowed)
    om_pages_free(frame->arena, plan->arena_size);
  g_free(frame->memory.bases);
  g_free(frame->memory.tensors);
  g_free(frame->memory.states);
  om_workspace_free(frame->memory.workspace);
  g_free(frame);
}

/* Prefers memory that this thread used last, which its core may still have in the cache. */
static Frame *take_frame(OmExecutor *executor)
{
  pthread_mutex_lock(&executor->lock);
  Frame **link = &executor->idle;
  while (*link && (*link)->next && (*link)->last_user != g_thread_self())
    link = &(*link)->next;
  Frame *frame = *link;
  if (frame)
    *link = frame->next;
  pthread_mutex_unlock(&executor->lock);
  return frame ? frame : frame_new(executor->plan, NULL);
}

static gboolean begin_frame(OmExecutor *executor, OmRow *row, OmFrameMemory **memory, GError **error)
{
  const OmPlan *plan = executor->plan;
  Frame *frame = take_frame(executor);
  if (!frame)
    return om_fail(error, OM_ERROR_LIMIT, "there is not enough memory for the %zu MiB that a frame needs",
                   plan->arena_size >> 20);
  *memory = &frame->memory;
  for (guint i = 0; i < plan->inputs->len; i++)
    frame->memory.bases[((OmBuffer *)plan->inputs->pdata[i])->index] = row->inputs[i];
  for (guint i = 0; i < plan->outputs->len; i++) {
    const OmBuffer *buffer = plan->outputs->pdata[i];
    const OmValue *value = plan->graph->outputs->pdata[i];
    if (buffer->kind == OM_BUFFER_DYNAMIC)
      continue;
    if (!(row->outputs[i] = om_tensor_pool_acquire(executor->pools[i], value->type, &value->shape, error)))
      return FALSE;
    frame->memory.bases[buffer->index] = row->outputs[i]->data;
  }
  return TRUE;
}

static void end_frame(OmExecutor *executor, OmRow *row, OmFrameMemory *memory, gboolean succeeded)
{
  const OmPlan *plan = executor->plan;
  for (guint i = 0; i < plan->outputs->len; i++) {
    const OmBuffer *buffer = plan->outputs->pdata[i];
    if (succeeded && buffer->kind == OM_BUFFER_DYNAMIC)
      row->outputs[i] = om_tensor_ref(memory->tensors[buffer->index]);
  }
  for (guint i = 0; i < executor->dynamic->len; i++)
    g_clear_pointer(&memory->tensors[((OmBuffer *)executor->dynamic->pdata[i])->index], om_tensor_unref);
  Frame *frame = (Frame *)memory;
  frame->last_user = g_thread_self();
  pthread_mutex_lock(&executor->lock);
  frame->next = executor->idle;
  executor->idle = frame;
  pthread_mutex_unlock(&executor->lock);
}

static OmBackdrop *acquire_backdrop(const OmPlan *plan, const OmRow *row, gboolean *record)
{
  *record = FALSE;
  if (!plan->picture)
    return NULL;
  guint input = 0;
  g_ptr_array_find(plan->inputs, om_layer_input(plan->picture, 0)->buffer, &input);
  return om_backdrop_acquire(plan, row->inputs[input],
                             (OmRange){row->content.y, row->content.y + row->content.height}, record);
}

static gboolean run_rows(OmExecutor *executor, Pass *pass, OmRow *rows, GCancellable *cancellable,
                         GError **error)
{
  gboolean succeeded = TRUE;
  for (int i = 0; succeeded && i < pass->n_frames; i++)
    succeeded = begin_frame(executor, &rows[i], &pass->frames[i], error);
  succeeded = succeeded && run_pass(pass, cancellable, error);
  for (int i = 0; i < pass->n_frames && pass->frames[i]; i++)
    end_frame(executor, &rows[i], pass->frames[i], succeeded);
  return succeeded;
}

gboolean om_executor_run(OmExecutor *executor, OmRow *rows, guint n_rows, GCancellable *cancellable,
                         double *seconds, GError **error)
{
  const OmPlan *plan = executor->plan;
  OmBackdrop *backdrops[OM_MAX_STACK];
  gboolean records[OM_MAX_STACK], succeeded = TRUE;
  for (guint i = 0; i < n_rows; i++)
    backdrops[i] = acquire_backdrop(plan, &rows[i], &records[i]);
  /* Only frames with the same backdrop compute the same rows. Nobody else has one that is being recorded. */
  for (guint first = 0, end = 0; succeeded && first < n_rows; first = end) {
    for (end = first + 1; end < n_rows && backdrops[end] == backdrops[first];)
      end++;
    Pass pass = {plan, {NULL}, (int)(end - first), backdrops[first], records[first], seconds};
    succeeded = run_rows(executor, &pass, rows + first, cancellable, error);
  }
  for (guint i = 0; i < n_rows; i++) {
    if (backdrops[i])
      om_backdrop_release(plan, backdrops[i], succeeded && records[i]);
    for (guint o = 0; !succeeded && o < plan->outputs->len; o++)
      g_clear_pointer(&rows[i].outputs[o], om_tensor_unref);
  }
  return succeeded;
}

OmExecutor *om_executor_new(const OmPlan *plan, void *work)
{
  OmExecutor *executor = g_new(OmExecutor, 1);
  *executor = (OmExecutor){plan, g_new(OmTensorPool *, plan->outputs->len), g_ptr_array_new(),
                           PTHREAD_MUTEX_INITIALIZER, work ? frame_new(plan, work) : NULL};
  for (guint i = 0; i < plan->outputs->len; i++)
    executor->pools[i] = om_tensor_pool_new();
  for (guint i = 0; i < plan->buffers->len; i++)
    if (((OmBuffer *)plan->buffers->pdata[i])->kind == OM_BUFFER_DYNAMIC)
      g_ptr_array_add(executor->dynamic, plan->buffers->pdata[i]);
  return executor;
}

void om_executor_free(OmExecutor *executor)
{
  for (Frame *frame = executor->idle, *next = NULL; frame; frame = next) {
    next = frame->next;
    frame_free(executor->plan, frame);
  }
  for (guint i = 0; i < executor->plan->outputs->len; i++)
    om_tensor_pool_free(executor->pools[i]);
  g_free(executor->pools);
  g_ptr_array_unref(executor->dynamic);
  pthread_mutex_destroy(&executor->lock);
  g_free(executor);
}
