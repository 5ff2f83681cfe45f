/* Collecting candidates, ranking them and greedy suppression within each class, in time that grows with their
 * number and not with its square. */
#include "vision/decode.h"
#include "vision/geometry.h"

#include <string.h>

#define MAX_CELLS 65536 /* along one axis */
#define NONE G_MAXUINT

gboolean om_decoder_offer(OmDecoder *decoder, const OmCandidate *candidate)
{
  OmBox box = candidate->box;
  if (!om_decoder_wants(decoder, candidate->class_id, candidate->score) || !isfinite(candidate->angle) ||
      !(box.width > 0 && box.width < OM_MAX_COORDINATE && box.height > 0 && box.height < OM_MAX_COORDINATE))
    return FALSE;
  if (candidate->angle != 0)
    box = om_rotated_box_get_bounds(&(OmRotatedBox){box.x + box.width / 2, box.y + box.height / 2, box.width,
                                                    box.height, candidate->angle});
  const OmBox *view = &decoder->content;
  if (!(box.x < view->x + view->width && box.x + box.width > view->x && box.y < view->y + view->height &&
        box.y + box.height > view->y))
    return FALSE;
  if (decoder->n_candidates == decoder->capacity) {
    decoder->capacity = MAX(256, 2 * decoder->capacity);
    decoder->candidates = g_renew(OmCandidate, decoder->candidates, decoder->capacity);
  }
  decoder->candidates[decoder->n_candidates++] = *candidate;
  return TRUE;
}

typedef struct {
  uint32_t key, index;
} Rank;

/* A radix sort, which is stable: of equal scores, the model's first comes first.
 * Returns: @ranks or @spare, whichever holds the order. */
static Rank *rank_by_score(const OmCandidate *candidates, guint count, Rank *ranks, Rank *spare)
{
  guint starts[4][256] = {0};
  for (guint i = 0; i < count; i++) {
    /* Floats that are not negative order as their bits do. */
    uint32_t key = ~(OmFloatBits){fabsf(candidates[i].score)}.bits;
    ranks[i] = (Rank){key, i};
    for (int pass = 0; pass < 4; pass++)
      starts[pass][key >> 8 * pass & 255]++;
  }
  for (int pass = 0; pass < 4; pass++) {
    if (starts[pass][ranks[0].key >> 8 * pass & 255] == count)
      continue;
    for (guint digit = 0, total = 0; digit < 256; digit++) {
      total += starts[pass][digit];
      starts[pass][digit] = total - starts[pass][digit];
    }
    for (guint i = 0; i < count; i++)
      spare[starts[pass][ranks[i].key >> 8 * pass & 255]++] = ranks[i];
    Rank *sorted = spare;
    spare = ranks;
    ranks = sorted;
  }
  return ranks;
}

typedef struct {
  double xx, yy, xy;
} Spread;

/* The covariance of points spread evenly over the box. */
static Spread spread_of(const OmCandidate *candidate)
{
  double along = candidate->box.width * candidate->box.width / 12;
  double across = candidate->box.height * candidate->box.height / 12;
  double cosine = cosf(candidate->angle), sine = sinf(candidate->angle);
  return (Spread){along * cosine * cosine + across * sine * sine,
                  along * sine * sine + across * cosine * cosine, (along - across) * cosine * sine};
}

/* Oriented detectors are trained and suppressed with ProbIoU (Llerena et al., 2021): one minus the Hellinger
 * distance between the boxes taken as Gaussians. It is above t where their Bhattacharyya distance is below
 * @limit = -ln(1 - (1 - t)^2). */
static gboolean rotated_overlap(const OmBox *a, const Spread *p, const OmBox *b, const Spread *q,
                                double limit)
{
  Spread sum = {p->xx + q->xx, p->yy + q->yy, p->xy + q->xy};
  double dx = a->x - b->x + (a->width - b->width) / 2, dy = a->y - b->y + (a->height - b->height) / 2;
  double determinant = sum.xx * sum.yy - sum.xy * sum.xy;
  double apart = sum.yy * dx * dx + sum.xx * dy * dy - 2 * sum.xy * dx * dy;
  if (apart >= 4 * determinant * limit)
    return FALSE;
  double roots = (double)a->width * a->height * b->width * b->height / 144;
  return apart / (4 * determinant) + log(determinant / (4 * roots)) / 2 < limit;
}

/* One axis of a grid over the input. What lies outside is in its first or last cell. */
typedef struct {
  float scale, last;
} Axis;

/* The candidates kept so far, hashed by their class and the cell that holds their centre. */
typedef struct {
  OmCandidate *candidates;
  guint count;
  guint *next, *first; /* by candidate, and by bucket */
  guint n_buckets;     /* a power of two */
  Axis x, y;
  float widest, tallest;
  float iou_threshold;
  float reach; /* how far, in its own sides, a box can be from one that it overlaps by more than that */
  /* For oriented boxes. */
  Spread *spreads; /* (nullable) of each that is kept, and then of the one being judged */
  double distance_limit;
} Kept;

/* Cells follow the size of the boxes and not their number, so that a crowd in one corner is spread over as
 * many as if it filled the input. */
static void lay_out_grid(Kept *kept, const OmDecoder *decoder)
{
  /* The mean of the bits of floats is near their geometric mean, which a few huge boxes do not move. */
  uint64_t width_bits = 0, height_bits = 0;
  for (guint i = 0; i < decoder->n_candidates; i++) {
    width_bits += (OmFloatBits){decoder->candidates[i].box.width}.bits;
    height_bits += (OmFloatBits){decoder->candidates[i].box.height}.bits;
  }
  float width = (OmFloatBits){.bits = width_bits / decoder->n_candidates}.value;
  float height = (OmFloatBits){.bits = height_bits / decoder->n_candidates}.value;
  if (kept->spreads)
    width = height = (width + height) / 2;
  float sides = 2 * MIN(kept->reach, 1);
  float columns = MIN((float)decoder->width / (sides * width), MAX_CELLS);
  float rows = MIN((float)decoder->height / (sides * height), MAX_CELLS);
  kept->x = (Axis){columns / (float)decoder->width, columns};
  kept->y = (Axis){rows / (float)decoder->height, rows};
}

static inline guint cell_of(const Axis *axis, float position)
{
  float cell = position * axis->scale;
  return cell > 0 ? (int)MIN(cell, axis->last) : 0;
}

static inline guint bucket_of(const Kept *kept, const OmCandidate *candidate, guint column, guint row)
{
  uint32_t hash = (uint32_t)candidate->class_id * 0x9E3779B1u + row * 0x85EBCA6Bu;
  return ((hash >> 16) + column) & (kept->n_buckets - 1);
}

static inline gboolean suppresses(const Kept *kept, guint index, const OmCandidate *candidate)
{
  const OmCandidate *better = &kept->candidates[index];
  if (better->class_id != candidate->class_id)
    return FALSE;
  return kept->spreads ? rotated_overlap(&better->box, &kept->spreads[index], &candidate->box,
                                         &kept->spreads[kept->count], kept->distance_limit)
                       : om_box_overlap(&better->box, &candidate->box) > kept->iou_threshold;
}

static inline gboolean is_suppressed_in(const Kept *kept, guint bucket, const OmCandidate *candidate)
{
  for (guint i = kept->first[bucket]; i != NONE; i = kept->next[i])
    if (suppresses(kept, i, candidate))
      return TRUE;
  return FALSE;
}

/* By anything outside its @own bucket. */
static gboolean is_suppressed_nearby(const Kept *kept, guint own, const OmCandidate *candidate)
{
  const OmBox *box = &candidate->box;
  float x = om_box_centre_x(box), y = om_box_centre_y(box);
  float dx = kept->spreads ? kept->reach * (box->width + box->height)
                           : MIN(kept->reach * box->width, 0.501f * (box->width + kept->widest));
  float dy = kept->spreads ? dx : MIN(kept->reach * box->height, 0.501f * (box->height + kept->tallest));
  guint left = cell_of(&kept->x, x - dx), right = cell_of(&kept->x, x + dx);
  guint top = cell_of(&kept->y, y - dy), bottom = cell_of(&kept->y, y + dy);
  if ((uint64_t)(right - left + 1) * (bottom - top + 1) > kept->count) {
    for (guint i = 0; i < kept->count; i++)
      if (suppresses(kept, i, candidate))
        return TRUE;
    return FALSE;
  }
  for (guint row = top; row <= bottom; row++)
    for (guint column = left; column <= right; column++) {
      guint bucket = bucket_of(kept, candidate, column, row);
      if (bucket != own && is_suppressed_in(kept, bucket, candidate))
        return TRUE;
    }
  return FALSE;
}

static void keep_unless_suppressed(Kept *kept, const OmCandidate *candidate)
{
  const OmBox *box = &candidate->box;
  guint own = bucket_of(kept, candidate, cell_of(&kept->x, om_box_centre_x(box)),
                        cell_of(&kept->y, om_box_centre_y(box)));
  if (kept->spreads)
    kept->spreads[kept->count] = spread_of(candidate);
  if (is_suppressed_in(kept, own, candidate) || is_suppressed_nearby(kept, own, candidate))
    return;
  kept->widest = MAX(kept->widest, box->width);
  kept->tallest = MAX(kept->tallest, box->height);
  kept->candidates[kept->count] = *candidate;
  kept->next[kept->count] = kept->first[own];
  kept->first[own] = kept->count++;
}

void om_decoder_suppress(OmDecoder *decoder, OmSuppression suppression)
{
  size_t count = decoder->n_candidates, limit = MIN(count, decoder->options.max_objects);
  if (count == 0)
    return;
  guint n_buckets = 4u << g_bit_storage(limit);
  size_t size = (sizeof(Spread) + sizeof(OmCandidate) + sizeof(guint)) * limit + 2 * sizeof(Rank) * count +
                sizeof(guint) * n_buckets;
  Spread *spreads = om_decoder_borrow(decoder, OM_SCRATCH_SUPPRESS, size);
  Rank *ranks = (Rank *)(spreads + limit);
  /* With an overlap above t the other box is less than 1/t times as wide, which bounds the distance of
   * centres. */
  float t = MAX(decoder->options.iou_threshold, 1e-9f);
  gboolean rotated = suppression == OM_SUPPRESS_ROTATED;
  Kept kept = {.candidates = (OmCandidate *)(ranks + 2 * count),
               .n_buckets = n_buckets,
               .iou_threshold = decoder->options.iou_threshold,
               .reach = rotated ? 0.5f / t : 1.001f * (1 - t) / (2 * t),
               .spreads = rotated ? spreads : NULL,
               .distance_limit = -log(t * (2.0 - t))};
  kept.next = (guint *)(kept.candidates + limit);
  kept.first = memset(kept.next + limit, 0xFF, sizeof(guint) * n_buckets);

  const Rank *order = rank_by_score(decoder->candidates, count, ranks, ranks + count);
  if (suppression == OM_SUPPRESS_NONE || t >= 1) {
    for (; kept.count < limit; kept.count++)
      kept.candidates[kept.count] = decoder->candidates[order[kept.count].index];
  } else {
    lay_out_grid(&kept, decoder);
    for (guint i = 0; i < count && kept.count < limit; i++)
      keep_unless_suppressed(&kept, &decoder->candidates[order[i].index]);
  }
  memcpy(decoder->candidates, kept.candidates, sizeof(OmCandidate) * kept.count);
  decoder->n_candidates = kept.count;
}
