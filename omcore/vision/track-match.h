/* Pairs things remembered from earlier frames, the seekers, with the boxes of this frame. A grid keeps each
 * seeker to the boxes near it, so the work grows as n log n rather than as the product of the two counts. */
#pragma once

#include "vision/geometry.h"

#define OM_UNMATCHED G_MAXUINT

typedef struct OmMatcher OmMatcher;

/* How well a pair fits: higher is better, and 0 or less is not at all. */
typedef float (*OmAffinity)(guint seeker, guint box, gpointer data);

OmMatcher *om_matcher_new(void);
void om_matcher_free(OmMatcher *matcher);

/* Starts a round among @n_boxes @boxes, which must be finite. */
void om_matcher_begin(OmMatcher *matcher, const OmBox *boxes, guint n_boxes, guint n_seekers);
/* Rates the boxes whose centre lies in @window for @seeker. Of a dense crowd it rates only the middle. */
void om_matcher_seek(OmMatcher *matcher, guint seeker, const OmBox *window, OmAffinity affinity,
                     gpointer data);
/* Settles the pairs, best first. Returns: for each box its seeker or OM_UNMATCHED, until the next round. */
const guint *om_matcher_finish(OmMatcher *matcher);
