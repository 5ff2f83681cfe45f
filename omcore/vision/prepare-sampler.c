#include "vision/prepare-sampler.h"

#define ONE (1 << OM_WEIGHT_BITS)

static inline OmTap tap_at(const OmAxis *axis, int index)
{
  double position = axis->first + index * axis->step;
  int fixed = (int)(CLAMP(position, 0, axis->length - 1) * ONE + 0.5);
  int before = axis->origin + fixed / ONE, weight = fixed % ONE;
  return (OmTap){before, before + (weight > 0), weight};
}

/* The same samples among those of a component that has one for each 1 << @shift pixels: on the first of them
 * if it is @cosited, and otherwise at their middle. */
static OmAxis subsample(const OmAxis *axis, int shift, gboolean cosited)
{
  int origin = axis->origin >> shift, last = (axis->origin + axis->length - 1) >> shift, size = 1 << shift;
  double first = (axis->first + axis->origin % size - (cosited ? 0 : (size - 1) / 2.0)) / size;
  return (OmAxis){first, axis->step / size, origin, last - origin + 1, axis->count};
}

static size_t whole_vectors(int count)
{
  return (size_t)(count + OM_MAX_LANES - 1) / OM_MAX_LANES * OM_MAX_LANES;
}

/* A tap for each pixel, and for each of three gathers a weight, a pick and at most one window. */
size_t om_sampler_scratch_size(int count)
{
  return whole_vectors(count) * (sizeof(OmTap) + 9 * sizeof(uint32_t));
}

typedef struct {
  const OmPrepareKernel *kernel;
  const OmTap *taps;
  int count; /* whole vectors */
  const OmComponent *first, *second;
  int32_t *windows;
  uint32_t *picks;
} Tables;

static inline int offset_of(const OmComponent *component, int x)
{
  return x * component->step;
}

/* FALSE if the pixels of some round do not fit in a window. */
static gboolean fill_tables(const Tables *tables, int rounds)
{
  const OmPrepareKernel *kernel = tables->kernel;
  const OmComponent component = *tables->first;
  int segments = kernel->lanes / kernel->segment_lanes, length = kernel->segment_lanes / rounds;
  int reach = MAX(component.offset, tables->second->offset);
  uint32_t within_pixel = (component.offset | tables->second->offset << 8) * 0x10001U;
  for (int vector = 0; vector * kernel->lanes < tables->count; vector++)
    for (int segment = 0; segment < segments; segment++)
      for (int round = 0; round < rounds; round++) {
        int start = vector * kernel->lanes + segment * kernel->segment_lanes + round * length;
        const OmTap *taps = tables->taps + start, *last = taps + length - 1;
        int window = offset_of(&component, MIN(taps->before, last->before));
        if (offset_of(&component, MAX(taps->after, last->after)) + reach - window >= kernel->window)
          return FALSE;
        tables->windows[(vector * rounds + round) * segments + segment] = window;
        for (int i = 0; i < length; i++) {
          uint32_t left = offset_of(&component, taps[i].before) - window;
          uint32_t right = offset_of(&component, taps[i].after) - window;
          tables->picks[start + i] = (left | right << 16) * 0x101 + within_pixel;
        }
      }
  return TRUE;
}

static gboolean is_used(const OmRowJob *job, int component)
{
  for (int c = 0; c < job->channels; c++)
    if (job->matrix[c][component] != 0)
      return TRUE;
  return FALSE;
}

static void choose_components(OmSampler *sampler, OmRowJob *job)
{
  const OmComponent *components = sampler->reader->components;
  job->use_first = is_used(job, 0);
  if (!is_used(job, 1) && !is_used(job, 2))
    job->rest = OM_REST_UNUSED;
  else
    job->rest = components[1].plane == components[2].plane ? OM_REST_PAIRED : OM_REST_APART;
  if (job->use_first)
    sampler->components[sampler->n_gathers++] = 0;
  if (job->rest != OM_REST_UNUSED)
    sampler->components[sampler->n_gathers++] = 1;
  if (job->rest == OM_REST_APART)
    sampler->components[sampler->n_gathers++] = 2;
}

static void fill_taps(OmAxis axis, int count, OmTap *taps, uint32_t *weights)
{
  for (int i = 0; i < count; i++) {
    taps[i] = tap_at(&axis, MIN(i, axis.count - 1));
    weights[i] = (ONE - taps[i].weight) | taps[i].weight << 16;
  }
}

void om_sampler_init(OmSampler *sampler, const OmPrepareKernel *kernel, OmReader *reader,
                     const OmAxis *across, const OmAxis *down, uint8_t *scratch, OmRowJob *job)
{
  *sampler = (OmSampler){.reader = reader};
  choose_components(sampler, job);

  int count = whole_vectors(across->count), vectors = (across->count + kernel->lanes - 1) / kernel->lanes;
  OmTap *taps = (OmTap *)((uint32_t *)scratch + 9 * count);
  OmAxis in_row = *across;
  in_row.origin -= reader->first_x;
  job->width = across->count;

  const uint32_t *weights = NULL;
  int shift = -1; /* that @taps and @weights are for */
  guint prefetched = 0;
  for (int i = 0; i < sampler->n_gathers; i++) {
    int number = sampler->components[i];
    const OmComponent *component = &reader->components[number];
    uint32_t *own = (uint32_t *)scratch + 3 * i * count;
    if (component->shift_x != shift) {
      shift = component->shift_x;
      fill_taps(subsample(&in_row, shift, reader->frame->chroma_left), count, taps, own);
      weights = own;
    }
    sampler->down[i] = subsample(down, component->shift_y, reader->frame->chroma_top);
    gboolean paired = number == 1 && job->rest == OM_REST_PAIRED;
    Tables tables = {kernel,
                     taps,
                     count,
                     component,
                     component + paired,
                     .windows = (int32_t *)(own + count),
                     .picks = own + 2 * count};
    OmGather *gather = &job->gathers[number];
    *gather = (OmGather){.rounds = 1, .windows = tables.windows, .picks = tables.picks, .weights = weights};
    while (!fill_tables(&tables, gather->rounds))
      gather->rounds *= 2;
    if (!reader->unpacks && !(prefetched & 1U << component->plane))
      gather->prefetch = (reader->planes[component->plane].span + vectors - 1) / vectors;
    prefetched |= 1U << component->plane;
  }
}

void om_sampler_seek(OmSampler *sampler, int index, OmRowJob *job)
{
  OmReader *reader = sampler->reader;
  for (int i = 0; i < sampler->n_gathers; i++) {
    OmGather *gather = &job->gathers[sampler->components[i]];
    int plane = reader->components[sampler->components[i]].plane;
    OmTap now = tap_at(&sampler->down[i], index);
    gather->down = (float)now.weight / ONE;
    gather->top = om_reader_row(reader, plane, now.before);
    gather->bottom = om_reader_row(reader, plane, now.after);
    if (gather->prefetch) {
      OmTap next = tap_at(&sampler->down[i], index + 1);
      gather->next_top = om_plane_locate(&reader->planes[plane], next.before);
      gather->next_bottom = om_plane_locate(&reader->planes[plane], next.after);
    }
  }
}
