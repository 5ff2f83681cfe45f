#include "backend/cpu/plan/backdrop.h"

#include <pthread.h>
#include <string.h>

/* Cameras come in few shapes. Crops come in all, and must not push those out. */
enum { MAX_ENTRIES = 8, MAX_SIGHTINGS = 16 };

#define MAX_RECORD_BYTES ((size_t)128 << 20)

typedef struct {
  OmRange content;
  uint8_t colour[4];
} Geometry;

typedef struct {
  OmBackdrop backdrop;
  Geometry geometry;
  size_t *offsets; /* for each layer, into rows */
  char *rows;
  gboolean ready; /* lock */
  guint users;    /* lock */
  guint64 last_use;
} Entry;

struct OmBackdrops {
  pthread_mutex_t lock;
  Entry *entries[MAX_ENTRIES];
  /* A geometry is recorded when it comes a third time in quick succession. */
  Geometry sightings[MAX_SIGHTINGS];
  guint64 clock;
};

static size_t row_size(const OmLayer *layer)
{
  return layer->output->row_stride * sizeof(float);
}

static gboolean is_recordable(const OmLayer *layer)
{
  return layer->output->images == 1 && layer->output->buffer->kind != OM_BUFFER_OUTPUT &&
         om_map_follows_rows(layer->output);
}

static OmRange find_varying(const OmLayer *layer, const OmRange *varying)
{
  const OmRange all = {0, layer->output->height};
  OmRange rows = {0};
  for (guint r = 0; r < om_layer_n_reads(layer); r++) {
    const OmMap *map = om_layer_read(layer, r);
    if (!map->buffer || map->buffer->kind == OM_BUFFER_CONSTANT)
      continue;
    if (!om_map_follows_rows(map))
      return all;
    for (int y = 0; y < all.end; y++)
      if (!om_range_is_empty(om_range_intersect(om_layer_read_rows(layer, r, (OmRange){y, y + 1}),
                                                varying[map->buffer->writer->index])))
        rows = om_range_join(rows, (OmRange){y, y + 1});
  }
  return om_range_is_empty(rows) ? all : rows;
}

static void find_rows(const OmPlan *plan, OmRange content, OmBackdrop *backdrop)
{
  OmLayer *const *layers = (OmLayer *const *)plan->layers->pdata;
  for (guint i = 0; i < plan->layers->len; i++)
    backdrop->needed[i] = backdrop->varying[i] =
        !is_recordable(layers[i])    ? (OmRange){0, layers[i]->output->height}
        : layers[i] == plan->picture ? content
                                     : find_varying(layers[i], backdrop->varying);
  for (guint i = 0; i < plan->layers->len; i++)
    for (guint r = 0; r < om_layer_n_reads(layers[i]); r++) {
      const OmMap *map = om_layer_read(layers[i], r);
      if (!map->buffer || !map->buffer->writer)
        continue;
      const OmLayer *writer = map->buffer->writer;
      OmRange *needed = &backdrop->needed[writer->index];
      *needed = om_map_follows_rows(map) && layers[i]->class->run
                    ? om_range_join(*needed, om_layer_read_rows(layers[i], r, backdrop->varying[i]))
                    : (OmRange){0, writer->output->height};
    }
}

static void entry_free(Entry *entry)
{
  g_free(entry->backdrop.varying);
  g_free(entry->backdrop.needed);
  g_free(entry->offsets);
  g_free(entry->rows);
  g_free(entry);
}

/* Returns: the size of the record */
static size_t place_rows(const OmPlan *plan, Entry *entry)
{
  size_t size = 0;
  for (guint i = 0; i < plan->layers->len; i++) {
    const OmRange needed = entry->backdrop.needed[i], varying = entry->backdrop.varying[i];
    entry->offsets[i] = size;
    size += (needed.end - needed.first - (varying.end - varying.first)) * row_size(plan->layers->pdata[i]);
  }
  return size;
}

static Entry *entry_new(const OmPlan *plan, const Geometry *geometry)
{
  const guint count = plan->layers->len;
  Entry *entry = g_new(Entry, 1);
  *entry = (Entry){{g_new(OmRange, count), g_new(OmRange, count)}, *geometry, g_new(size_t, count)};
  find_rows(plan, geometry->content, &entry->backdrop);
  const size_t size = place_rows(plan, entry);
  entry->rows = size <= MAX_RECORD_BYTES ? g_try_malloc(size) : NULL;
  /* With no room for a record, every row is computed. */
  for (guint i = 0; size && !entry->rows && i < count; i++)
    entry->backdrop.needed[i] = entry->backdrop.varying[i] =
        (OmRange){0, ((const OmLayer *)plan->layers->pdata[i])->output->height};
  return entry;
}

/* Holds the lock. Notes a geometry that has no entry, and gives it one if it keeps coming and one is to
 * spare. */
static Entry *admit(const OmPlan *plan, const Geometry *geometry)
{
  OmBackdrops *self = plan->backdrops;
  int sightings = 0;
  self->sightings[self->clock % MAX_SIGHTINGS] = *geometry;
  for (int i = 0; i < MAX_SIGHTINGS; i++)
    sightings += memcmp(&self->sightings[i], geometry, sizeof *geometry) == 0;
  for (int i = 0; sightings >= 3 && i < MAX_ENTRIES; i++) {
    Entry **entry = &self->entries[i];
    if (*entry && !(*entry)->users && self->clock - (*entry)->last_use > 256)
      g_clear_pointer(entry, entry_free);
    if (!*entry)
      return *entry = entry_new(plan, geometry);
  }
  return NULL;
}

OmBackdrop *om_backdrop_acquire(const OmPlan *plan, const uint8_t *picture, OmRange content, gboolean *record)
{
  const OmMap *map = plan->picture->output;
  *record = FALSE;
  if (om_range_is_empty(content) || (content.first == 0 && content.end == map->height))
    return NULL;
  Geometry geometry = {content};
  for (int c = 0; c < map->channels; c++)
    geometry.colour[c] = picture[((size_t)c * map->height + (content.first ? 0 : content.end)) * map->width];

  OmBackdrops *self = plan->backdrops;
  pthread_mutex_lock(&self->lock);
  self->clock++;
  Entry *entry = NULL;
  for (int i = 0; i < MAX_ENTRIES; i++)
    if (self->entries[i] && memcmp(&self->entries[i]->geometry, &geometry, sizeof geometry) == 0)
      entry = self->entries[i];
  if (!entry)
    entry = admit(plan, &geometry);
  if (entry && !entry->ready && entry->users)
    entry = NULL; /* another thread is recording it */
  if (entry) {
    *record = !entry->ready;
    entry->users++;
    entry->last_use = self->clock;
  }
  pthread_mutex_unlock(&self->lock);
  return entry ? &entry->backdrop : NULL;
}

void om_backdrop_release(const OmPlan *plan, OmBackdrop *backdrop, gboolean recorded)
{
  Entry *entry = (Entry *)backdrop;
  pthread_mutex_lock(&plan->backdrops->lock);
  entry->ready |= recorded;
  entry->users--;
  pthread_mutex_unlock(&plan->backdrops->lock);
}

void om_backdrop_transfer(OmBackdrop *backdrop, const OmLayer *layer, const OmLayerTask *task,
                          gboolean record)
{
  const Entry *entry = (const Entry *)backdrop;
  const OmRange needed = backdrop->needed[layer->index], varying = backdrop->varying[layer->index];
  const OmRange rows = om_range_intersect(task->rows, needed);
  const size_t size = row_size(layer);
  for (int y = rows.first; y < rows.end; y++) {
    if (y >= varying.first && y < varying.end) {
      y = varying.end - 1;
      continue;
    }
    char *kept = entry->rows + entry->offsets[layer->index] +
                 (y - needed.first - (y < varying.first ? 0 : varying.end - varying.first)) * size;
    if (record)
      memcpy(kept, om_task_row(task, 0, layer->output, y), size);
    else
      for (int frame = 0; frame < task->n_frames; frame++)
        memcpy(om_task_row(task, frame, layer->output, y), kept, size);
  }
}

OmBackdrops *om_backdrops_new(void)
{
  OmBackdrops *self = g_new0(OmBackdrops, 1);
  pthread_mutex_init(&self->lock, NULL);
  return self;
}

void om_backdrops_free(OmBackdrops *backdrops)
{
  for (int i = 0; i < MAX_ENTRIES; i++)
    g_clear_pointer(&backdrops->entries[i], entry_free);
  pthread_mutex_destroy(&backdrops->lock);
  g_free(backdrops);
}
