/* Cuts the layers into stages, and schedules each stage's bands. A map too large for the cache is best kept
 * inside a stage, where only a ring of its latest rows exists. But cores that share a stage each compute the
 * rows on their border, and that waste grows with the stage; the cheapest cut is found by dynamic
 * programming. */
#include "backend/cpu/plan/plan.h"
#include "base/tensor.h"

#include <math.h>

/* Between a core and the shared cache, for a map that is written and read again. */
#define SPILL_BYTES_A_CYCLE 12.0
#define CYCLES_A_BAND 150.0

/* Bands grow with the height of a map, which costs a model's file nothing. A plan that has this many runs
 * the rest of its layers one by one. */
#define MAX_BANDS (1 << 20)
#define MAX_TICKS (MAX_BANDS / 4 / OM_MAX_STAGE_LAYERS)

static gboolean written_among(const OmBuffer *buffer, OmLayer *const *layers, guint n_layers)
{
  return buffer && buffer->writer && buffer->writer->index - layers[0]->index < n_layers;
}

static gboolean is_inner(const OmLayer *layer, OmLayer *const *layers, guint n_layers)
{
  const OmBuffer *buffer = layer->output->buffer;
  return buffer->n_reads && buffer->kind != OM_BUFFER_OUTPUT &&
         buffer->last_use <= layers[n_layers - 1]->index;
}

void om_stage_spread_rows(OmLayer *const *layers, guint n_layers, const OmRange *varying, OmRange *rows)
{
  for (guint i = n_layers; i-- > 1;) {
    const OmRange computed = varying ? om_range_intersect(rows[i], varying[i]) : rows[i];
    for (guint r = 0; r < om_layer_n_reads(layers[i]); r++) {
      const OmBuffer *buffer = om_layer_read(layers[i], r)->buffer;
      if (written_among(buffer, layers, i)) {
        OmRange *wanted = &rows[buffer->writer->index - layers[0]->index];
        *wanted = om_range_join(*wanted, om_layer_read_rows(layers[i], r, computed));
      }
    }
  }
}

/* Whether the last layer can share a stage with those before it, if no more are added. */
static gboolean can_join(OmLayer *const *layers, guint n_layers)
{
  const OmLayer *layer = layers[n_layers - 1];
  if (!layer->class->run || !layers[0]->class->run || layer->output->images != layers[0]->output->images)
    return FALSE;
  for (guint r = 0; r < om_layer_n_reads(layer); r++) {
    const OmMap *map = om_layer_read(layer, r);
    if (map->buffer && map->buffer->n_writers > 1)
      return FALSE;
    if (written_among(map->buffer, layers, n_layers) &&
        (!om_map_follows_rows(map) || map->buffer->kind != OM_BUFFER_ARENA))
      return FALSE;
  }
  return TRUE;
}

/* The rows wanted of each layer when the stage's results are to go from @from to @to, as fractions. */
static void rows_between(OmLayer *const *layers, guint n_layers, double from, double to, OmRange *rows)
{
  for (guint i = 0; i < n_layers; i++) {
    const int height = layers[i]->output->height, granule = layers[i]->row_granule;
    const int granules = om_divide_up(height, granule);
    rows[i] =
        (OmRange){(int)lround(from * granules) * granule, MIN(height, (int)lround(to * granules) * granule)};
    if (is_inner(layers[i], layers, n_layers))
      rows[i] = (OmRange){0};
  }
  om_stage_spread_rows(layers, n_layers, NULL, rows);
}

static double spill_cycles(const OmLayer *layer)
{
  const double bytes = (double)layer->output->buffer->size / layer->output->images,
               cache = (double)om_cache_size();
  return fmin(1, fmax(0, 2 * bytes / cache - 0.4)) * (double)layer->output->buffer->size /
         SPILL_BYTES_A_CYCLE;
}

static int count_ticks(OmLayer *const *layers, guint n_layers)
{
  size_t inner_bytes = 0;
  int most = MAX_TICKS;
  for (guint i = 0; i < n_layers; i++) {
    const OmMap *output = layers[i]->output;
    if (is_inner(layers[i], layers, n_layers))
      inner_bytes += output->height * output->row_stride * sizeof(float);
    /* A band should fill a few of the kernels' tiles. */
    const int fewest_rows =
        (int)om_round_up(om_divide_up(40 * layers[i]->row_granule, output->width), layers[i]->row_granule);
    most = MIN(most, MAX(1, output->height / fewest_rows));
  }
  return MIN(most, 1 + (int)(inner_bytes / (om_cache_size() / 6)));
}

/* What running these layers as one stage saves, in cycles, or -INFINITY if they cannot be one. */
static double stage_gain(OmLayer *const *layers, guint n_layers)
{
  double gain = 0;
  for (guint i = 0; i < n_layers; i++) {
    if (is_inner(layers[i], layers, n_layers))
      gain += spill_cycles(layers[i]);
    for (guint r = 0; r < om_layer_n_reads(layers[i]); r++) {
      const OmBuffer *buffer = om_layer_read(layers[i], r)->buffer;
      if (written_among(buffer, layers, n_layers) && !is_inner(buffer->writer, layers, n_layers))
        return -INFINITY;
    }
  }
  if (gain == 0)
    return -INFINITY;

  const int ticks = count_ticks(layers, n_layers);
  OmRange top[OM_MAX_STAGE_LAYERS], bottom[OM_MAX_STAGE_LAYERS];
  rows_between(layers, n_layers, 0, 0.5, top);
  rows_between(layers, n_layers, 0.5, 1, bottom);
  double in_cache = 0, scratch = 0;
  for (guint i = 0; i < n_layers; i++) {
    const OmLayer *layer = layers[i];
    const int height = layer->output->height, shared = MAX(0, top[i].end - bottom[i].first);
    /* Borders cost only when a frame has the cores to itself. */
    gain -= 0.5 * layer->cycles * shared / height + CYCLES_A_BAND * ticks;
    in_cache += (double)layer->weights_size;
    scratch = fmax(scratch, (double)layer->scratch_size);
    if (is_inner(layer, layers, n_layers))
      in_cache += (double)(MIN(height, om_divide_up(height, ticks) + shared) * layer->output->row_stride *
                           sizeof(float));
  }
  return gain - fmax(0, in_cache + scratch - 0.7 * (double)om_cache_size()) * ticks / SPILL_BYTES_A_CYCLE;
}

/* Makes each ring that the layer reads for @rows reach from there to the last row written. */
static void widen_rings(const OmStage *stage, const OmLayer *layer, OmRange rows, const int *done)
{
  for (guint r = 0; r < om_layer_n_reads(layer); r++) {
    OmBuffer *buffer = om_layer_read(layer, r)->buffer;
    if (written_among(buffer, stage->layers, stage->n_layers))
      buffer->ring_rows = MAX(buffer->ring_rows, done[buffer->writer->index - stage->layers[0]->index] -
                                                     om_layer_read_rows(layer, r, rows).first);
  }
}

static void schedule_bands(OmStage *stage)
{
  const guint n_layers = stage->n_layers;
  const int ticks = n_layers > 1 ? count_ticks(stage->layers, n_layers) : 1;
  int done[OM_MAX_STAGE_LAYERS] = {0};
  for (int tick = 1; tick <= ticks; tick++) {
    OmRange rows[OM_MAX_STAGE_LAYERS];
    rows_between(stage->layers, n_layers, 0, (double)tick / ticks, rows);
    /* Going ahead to a whole granule asks more of the layers before, which may have granules of their own. */
    for (guint i = n_layers; i-- > 0;) {
      const OmLayer *layer = stage->layers[i];
      const int end =
          tick == ticks ? layer->output->height : (int)om_round_up(MAX(rows[i].end, 0), layer->row_granule);
      rows[i] = (OmRange){0, MIN(end, layer->output->height)};
      om_stage_spread_rows(stage->layers, i + 1, NULL, rows);
    }
    for (guint i = 0; i < n_layers; i++) {
      const OmBand band = {i, {done[i], rows[i].end}};
      if (om_range_is_empty(band.rows))
        continue;
      widen_rings(stage, stage->layers[i], band.rows, done);
      done[i] = band.rows.end;
      g_array_append_val(stage->bands, band);
    }
  }
}

/* A layer goes over a band once for its kernel and again for its steps, so even the rows that no reader wants
 * need places of their own. */
static int longest_band(const OmStage *stage, guint layer)
{
  int rows = 1;
  for (guint i = 0; i < stage->bands->len; i++) {
    const OmBand *band = &g_array_index(stage->bands, OmBand, i);
    if (band->layer == layer)
      rows = MAX(rows, band->rows.end - band->rows.first);
  }
  return rows;
}

static void add_stage(OmPlan *plan, OmLayer *const *layers, guint n_layers)
{
  OmStage stage = {layers, n_layers, g_array_new(FALSE, FALSE, sizeof(OmBand))};
  if (layers[0]->class->run)
    schedule_bands(&stage);
  for (guint i = 0; i < n_layers; i++) {
    OmBuffer *buffer = layers[i]->output->buffer;
    stage.cycles += layers[i]->cycles;
    stage.scratch_size = MAX(stage.scratch_size, layers[i]->scratch_size);
    if (n_layers > 1 && is_inner(layers[i], layers, n_layers)) {
      buffer->kind = OM_BUFFER_RING;
      buffer->ring_rows = MAX(buffer->ring_rows, longest_band(&stage, i));
      buffer->offset = stage.rings_size;
      stage.rings_size += om_round_up(buffer->ring_rows * layers[i]->output->row_stride * sizeof(float), 64) +
                          OM_TENSOR_SLACK;
    }
  }
  stage.heavy = n_layers == 1 && layers[0]->stacks &&
                layers[0]->weights_size > MAX(om_cache_size() / 4, 2 * layers[0]->output->buffer->size);
  g_array_append_val(plan->stages, stage);
}

void om_plan_form_stages(OmPlan *plan)
{
  OmLayer *const *layers = (OmLayer *const *)plan->layers->pdata;
  const guint count = plan->layers->len;
  /* For the layers from each one on: the most that can be gained, and the length of their first stage. */
  g_autofree double *gains = g_new0(double, count + 1);
  g_autofree guint *lengths = g_new(guint, count);
  for (guint first = count; first-- > 0;) {
    gains[first] = gains[first + 1];
    lengths[first] = 1;
    for (guint length = 2;
         length <= MIN(OM_MAX_STAGE_LAYERS, count - first) && can_join(layers + first, length); length++) {
      const double gain = stage_gain(layers + first, length) + gains[first + length];
      if (gain > gains[first]) {
        gains[first] = gain;
        lengths[first] = length;
      }
    }
  }
  for (guint first = 0, length = 0, bands = 0; first < count; first += length) {
    length = bands < MAX_BANDS ? lengths[first] : 1;
    add_stage(plan, layers + first, length);
    bands += g_array_index(plan->stages, OmStage, plan->stages->len - 1).bands->len;
  }
}
