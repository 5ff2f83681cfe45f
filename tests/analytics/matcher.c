/* The work of pairing boxes, counted in ratings. */
#include "vision/track-match.h"

enum { SIDE = 100, COUNT = SIDE * SIDE };

static OmBox boxes[COUNT];

static float rate_overlap(guint seeker, guint box, gpointer ratings)
{
  ++*(guint *)ratings;
  return om_box_iou(&boxes[seeker], &boxes[box]);
}

/* Each box of a square lattice seeks itself, and one far off squeezes the rest into few cells. */
static void check_lattice(float pitch, float size)
{
  for (int i = 0; i < COUNT; i++) {
    int row = i / SIDE;
    boxes[i] = (OmBox){pitch * (i % SIDE + g_test_rand_double_range(0, 0.9)), pitch * row, size, size};
  }
  boxes[0] = (OmBox){0.9f, 0.9f, 0.1f, 0.1f};
  OmMatcher *matcher = om_matcher_new();
  om_matcher_begin(matcher, boxes, COUNT, COUNT);
  guint ratings = 0;
  for (guint i = 0; i < COUNT; i++) {
    OmBox window = om_box_grow(&boxes[i], 2);
    om_matcher_seek(matcher, i, &window, rate_overlap, &ratings);
  }
  g_assert_cmpuint(ratings, <=, 256 * COUNT);
  const guint *seekers = om_matcher_finish(matcher);
  for (guint i = 0; i < COUNT; i++)
    g_assert_cmpuint(seekers[i], ==, i);
  om_matcher_free(matcher);
}

static void test_crowds(void)
{
  check_lattice(0.009f, 0.008f);
  check_lattice(0.0001f, 0.0001f);
  check_lattice(0.0001f, 0.1f);
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/matcher/crowds", test_crowds);
  return g_test_run();
}
