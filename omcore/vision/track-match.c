#include "vision/track-match.h"

#include <math.h>
#include <stdlib.h>

enum {
  MAX_RATED = 128,        /* boxes that one seeker looks at */
  MAX_OFFERS = 6,         /* pairs that it then puts forward */
  CROWD = MAX_RATED / 2,  /* a cell with more is sorted by x, and no more of it are rated */
  MAX_PASSED = 8 * CROWD, /* nor are more than these passed over, on each side of the seeker */
};

typedef struct {
  float x, y;
  guint box;
} Centre;

typedef struct {
  float affinity;
  guint seeker, box;
} Offer;

/* Cells, with both ends included. */
typedef struct {
  int left, top, right, bottom;
} Range;

struct OmMatcher {
  int side; /* cells along each axis of the grid, which just covers the centres */
  float left, top, scale_x, scale_y;
  GArray *centres; /* Centre, cell by cell */
  GArray *starts;  /* guint: where each cell begins in @centres, and where the last ends */
  GArray *offers;  /* Offer */
  GArray *seekers; /* guint for each box */
  GArray *settled; /* guint8 for each seeker */
};

OmMatcher *om_matcher_new(void)
{
  OmMatcher *matcher = g_new0(OmMatcher, 1);
  matcher->centres = g_array_new(FALSE, FALSE, sizeof(Centre));
  matcher->starts = g_array_new(FALSE, TRUE, sizeof(guint));
  matcher->offers = g_array_new(FALSE, FALSE, sizeof(Offer));
  matcher->seekers = g_array_new(FALSE, FALSE, sizeof(guint));
  matcher->settled = g_array_new(FALSE, TRUE, sizeof(guint8));
  return matcher;
}

void om_matcher_free(OmMatcher *matcher)
{
  g_array_unref(matcher->centres);
  g_array_unref(matcher->starts);
  g_array_unref(matcher->offers);
  g_array_unref(matcher->seekers);
  g_array_unref(matcher->settled);
  g_free(matcher);
}

static int column_of(const OmMatcher *matcher, float x)
{
  float column = (x - matcher->left) * matcher->scale_x;
  return column > 0 ? (int)MIN(column, matcher->side - 1) : 0;
}

static int row_of(const OmMatcher *matcher, float y)
{
  float row = (y - matcher->top) * matcher->scale_y;
  return row > 0 ? (int)MIN(row, matcher->side - 1) : 0;
}

static int cell_of(const OmMatcher *matcher, const OmBox *box)
{
  return row_of(matcher, om_box_centre_y(box)) * matcher->side + column_of(matcher, om_box_centre_x(box));
}

static void lay_out_grid(OmMatcher *matcher, const OmBox *boxes, guint n_boxes)
{
  float left = INFINITY, top = INFINITY, right = -INFINITY, bottom = -INFINITY;
  for (guint i = 0; i < n_boxes; i++) {
    float x = om_box_centre_x(&boxes[i]), y = om_box_centre_y(&boxes[i]);
    left = MIN(left, x), right = MAX(right, x);
    top = MIN(top, y), bottom = MAX(bottom, y);
  }
  matcher->side = (int)sqrtf(n_boxes) + 1;
  matcher->left = left;
  matcher->top = top;
  matcher->scale_x = matcher->side / MAX(right - left, 1e-6f);
  matcher->scale_y = matcher->side / MAX(bottom - top, 1e-6f);
}

static int compare_centres(const void *first, const void *second)
{
  const Centre *a = first, *b = second;
  if (a->x != b->x)
    return a->x < b->x ? -1 : 1;
  return (a->box > b->box) - (a->box < b->box);
}

void om_matcher_begin(OmMatcher *matcher, const OmBox *boxes, guint n_boxes, guint n_seekers)
{
  lay_out_grid(matcher, boxes, n_boxes);
  guint n_cells = matcher->side * matcher->side;
  g_array_set_size(g_array_set_size(matcher->starts, 0), n_cells + 1);
  g_array_set_size(g_array_set_size(matcher->settled, 0), n_seekers);
  g_array_set_size(matcher->centres, n_boxes);
  g_array_set_size(matcher->seekers, n_boxes);
  g_array_set_size(matcher->offers, 0);

  /* A counting sort: each entry first holds the end of its cell, and steps back to the start. */
  guint *starts = (guint *)matcher->starts->data;
  for (guint i = 0; i < n_boxes; i++)
    starts[cell_of(matcher, &boxes[i])]++;
  for (guint cell = 1; cell <= n_cells; cell++)
    starts[cell] += starts[cell - 1];
  for (guint i = n_boxes; i-- > 0;) {
    g_array_index(matcher->centres, Centre, --starts[cell_of(matcher, &boxes[i])]) =
        (Centre){om_box_centre_x(&boxes[i]), om_box_centre_y(&boxes[i]), i};
    g_array_index(matcher->seekers, guint, i) = OM_UNMATCHED;
  }
  for (guint cell = 0; cell < n_cells; cell++)
    if (starts[cell + 1] - starts[cell] > CROWD)
      qsort(&g_array_index(matcher->centres, Centre, starts[cell]), starts[cell + 1] - starts[cell],
            sizeof(Centre), compare_centres);
}

static guint cell_start(const OmMatcher *matcher, int row, int column)
{
  return g_array_index(matcher->starts, guint, row * matcher->side + column);
}

static Range choose_cells(const OmMatcher *matcher, OmBox window)
{
  for (;; window = om_box_grow(&window, 0.5f)) {
    Range range = {column_of(matcher, window.x), row_of(matcher, window.y),
                   column_of(matcher, window.x + window.width), row_of(matcher, window.y + window.height)};
    if (range.right - range.left <= 1 && range.bottom - range.top <= 1)
      return range;
    guint count = 0;
    for (int row = range.top; row <= range.bottom && count <= MAX_RATED; row++)
      count += cell_start(matcher, row, range.right + 1) - cell_start(matcher, row, range.left);
    if (count <= MAX_RATED)
      return range;
  }
}

/* One seeker's search. */
typedef struct {
  guint seeker;
  OmBox window;
  OmAffinity affinity;
  gpointer data;
  guint n_best;
  Offer *best; /* with room for one more than MAX_OFFERS */
} Search;

/* Returns: whether @centre is in the window. */
static inline gboolean rate(Search *search, const Centre *centre)
{
  const OmBox *window = &search->window;
  if (centre->x < window->x || centre->x > window->x + window->width || centre->y < window->y ||
      centre->y > window->y + window->height)
    return FALSE;
  Offer offer = {search->affinity(search->seeker, centre->box, search->data), search->seeker, centre->box};
  if (!(offer.affinity > 0))
    return TRUE;
  guint place = search->n_best;
  for (; place > 0 && search->best[place - 1].affinity < offer.affinity; place--)
    search->best[place] = search->best[place - 1];
  search->best[place] = offer;
  search->n_best = MIN(search->n_best + 1, MAX_OFFERS);
  return TRUE;
}

/* Works outwards from the middle of the window. */
static void rate_crowd(Search *search, const Centre *centres, int count)
{
  float x = om_box_centre_x(&search->window), reach = search->window.width / 2;
  int middle = 0;
  for (int end = count; middle < end;) {
    int half = (middle + end) / 2;
    if (centres[half].x < x)
      middle = half + 1;
    else
      end = half;
  }
  for (int step = -1; step <= 1; step += 2) {
    int rated = 0, first = middle - (step < 0), end = CLAMP(first + step * MAX_PASSED, -1, count);
    for (int i = first; i != end && rated < CROWD / 2 && fabsf(centres[i].x - x) <= reach; i += step)
      rated += rate(search, &centres[i]);
  }
}

void om_matcher_seek(OmMatcher *matcher, guint seeker, const OmBox *window, OmAffinity affinity,
                     gpointer data)
{
  Offer best[MAX_OFFERS + 1];
  Search search = {seeker, *window, affinity, data, .best = best};
  const Centre *centres = (const Centre *)matcher->centres->data;
  Range range = choose_cells(matcher, *window);
  for (int row = range.top; row <= range.bottom; row++) {
    guint start = cell_start(matcher, row, range.left), end = cell_start(matcher, row, range.right + 1);
    for (int column = range.left; end - start > CROWD; column++) {
      guint next = cell_start(matcher, row, column + 1);
      if (next - start > CROWD)
        rate_crowd(&search, centres + start, (int)(next - start));
      else
        for (guint i = start; i < next; i++)
          rate(&search, &centres[i]);
      start = next;
    }
    for (guint i = start; i < end; i++)
      rate(&search, &centres[i]);
  }
  g_array_append_vals(matcher->offers, best, search.n_best);
}

/* Ties go to the earlier seeker and box, so that the result does not depend on the C library's sort. */
static int compare_offers(gconstpointer first, gconstpointer second)
{
  const Offer *a = first, *b = second;
  if (a->affinity != b->affinity)
    return a->affinity > b->affinity ? -1 : 1;
  if (a->seeker != b->seeker)
    return a->seeker < b->seeker ? -1 : 1;
  return (a->box > b->box) - (a->box < b->box);
}

const guint *om_matcher_finish(OmMatcher *matcher)
{
  guint *seekers = (guint *)matcher->seekers->data;
  guint8 *settled = (guint8 *)matcher->settled->data;
  g_array_sort(matcher->offers, compare_offers);
  for (guint i = 0; i < matcher->offers->len; i++) {
    const Offer *offer = &g_array_index(matcher->offers, Offer, i);
    if (!settled[offer->seeker] && seekers[offer->box] == OM_UNMATCHED) {
      settled[offer->seeker] = TRUE;
      seekers[offer->box] = offer->seeker;
    }
  }
  return seekers;
}
