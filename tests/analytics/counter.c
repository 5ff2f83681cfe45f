#include "script.h"

#include <om/counter.h>
#include <om/tracker.h>

#define DOOR "door:0.2,0.5,0.8,0.5"
#define TILL "till:0.3,0.3,0.7,0.3,0.7,0.7,0.3,0.7"

/* A counter with one object, a car of 100 pixels, that a test moves about. */
typedef struct {
  OmCounter *counter;
  OmTracker *tracker; /* (nullable) gives the ids in place of @track */
  OmCounts *counts;
  GArray *events;
  int number, class_id;
  guint64 track;
  float x, y, noise;
} Stage;

static Stage stage_with(OmCounterOptions options, float x, float y)
{
  g_autoptr(GError) error = NULL;
  Stage stage = {om_counter_new(&options, &error),
                 .events = g_array_new(FALSE, FALSE, sizeof(OmEvent)),
                 .class_id = CAR,
                 .track = 1,
                 .x = x,
                 .y = y,
                 .noise = 8};
  g_assert_no_error(error);
  return stage;
}

static Stage stage_new(const char *lines, const char *zones, float x, float y)
{
  OmCounterOptions options = OM_COUNTER_DEFAULTS;
  options.lines = lines;
  options.zones = zones;
  return stage_with(options, x, y);
}

static void stage_clear(Stage *stage)
{
  om_counter_free(stage->counter);
  g_clear_pointer(&stage->tracker, om_tracker_free);
  g_clear_pointer(&stage->counts, om_counts_unref);
  g_array_unref(stage->events);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Stage, stage_clear)

/* @frame: (transfer full) */
static void show(Stage *stage, OmResults *frame)
{
  if (stage->tracker)
    om_tracker_update(stage->tracker, frame, stage->number * FRAME);
  g_clear_pointer(&stage->counts, om_counts_unref);
  stage->counts = om_counter_update(stage->counter, frame, stage->number++ * FRAME);
  g_array_append_vals(stage->events, stage->counts->events->data, stage->counts->events->len);
  om_results_free(frame);
}

static void move(Stage *stage, float x, float y, int frames)
{
  for (; frames > 0; frames--) {
    stage->x += (x - stage->x) / frames;
    stage->y += (y - stage->y) / frames;
    OmResults *frame = frame_new(TRUE);
    add(frame, stage->class_id, stage->x + stage->noise * jitter(1), stage->y + stage->noise * jitter(1), 100)
        ->track = stage->track;
    show(stage, frame);
  }
}

static void hide(Stage *stage, int frames)
{
  while (frames--)
    show(stage, frame_new(TRUE));
}

static const OmPlace *place(const Stage *stage, guint index)
{
  return &g_array_index(stage->counts->places, OmPlace, index);
}

static const OmEvent *event(const Stage *stage, guint index)
{
  g_assert_cmpuint(index, <, stage->events->len);
  return &g_array_index(stage->events, OmEvent, index);
}

#define assert_tally(tally, inward, outward)                                                                 \
  do {                                                                                                       \
    g_assert_cmpuint((tally).in, ==, inward);                                                                \
    g_assert_cmpuint((tally).out, ==, outward);                                                              \
  } while (0)

static void test_directions(void)
{
  g_auto(Stage) stage = stage_new(DOOR ";back:0.8,0.5,0.2,0.5", NULL, 500, 100);
  move(&stage, 500, 900, 200);
  g_autoptr(OmCounts) earlier = om_counts_ref(stage.counts);
  assert_tally(place(&stage, 0)->tally, 1, 0);
  assert_tally(place(&stage, 1)->tally, 0, 1);
  move(&stage, 400, 100, 3);
  assert_tally(place(&stage, 0)->tally, 1, 1);
  assert_tally(g_array_index(earlier->places, OmPlace, 0).tally, 1, 0);
  g_assert_cmpuint(stage.events->len, ==, 4);
  const OmEvent *first = event(&stage, 0);
  g_assert_true(first->type == OM_EVENT_CROSS && first->inward && first->track == 1);
  g_assert_cmpstr(first->name, ==, "door");
  g_assert_cmpstr(first->label, ==, "car");
}

static void test_round_the_end(void)
{
  g_auto(Stage) stage = stage_new(DOOR, NULL, 500, 400);
  move(&stage, 900, 400, 20);
  move(&stage, 900, 600, 20);
  move(&stage, 500, 600, 20);
  assert_tally(place(&stage, 0)->tally, 0, 0);
  move(&stage, 500, 400, 20);
  assert_tally(place(&stage, 0)->tally, 0, 1);
}

static void test_waiting_on_the_line(void)
{
  static const int gaps[] = {0, 1, 30, 500};
  for (guint i = 0; i < 6 * G_N_ELEMENTS(gaps); i++) {
    gboolean turns_back = i % 2;
    g_auto(Stage) stage = stage_new(DOOR, NULL, 500, 200);
    if (i / 2 % 3 == 2)
      stage.tracker = om_tracker_new(&OM_TRACKER_DEFAULTS);
    move(&stage, 500, 500, 40);
    for (int change = 0; change < 3; change++) {
      move(&stage, 500, 500, 100);
      hide(&stage, gaps[i / 6]);
      stage.track += i / 2 % 3;
    }
    move(&stage, 500, turns_back ? 200 : 800, 40);
    assert_tally(place(&stage, 0)->tally, !turns_back, 0);
  }
}

static void test_two_ids_at_once(void)
{
  g_auto(Stage) stage = stage_new(DOOR, NULL, 500, 200);
  move(&stage, 500, 500, 40);
  for (int i = 0; i < 5; i++) {
    OmResults *frame = frame_new(TRUE);
    add(frame, CAR, 500, 500 + jitter(8), 100)->track = 1;
    add(frame, CAR, 500, 500 + jitter(8), 110)->track = 2;
    show(&stage, frame);
  }
  stage.track = 2;
  move(&stage, 500, 800, 40);
  assert_tally(place(&stage, 0)->tally, 1, 0);
}

static void test_new_id_beyond_the_line(void)
{
  g_auto(Stage) stage = stage_new(DOOR, NULL, 500, 50);
  move(&stage, 500, 450, 40);
  hide(&stage, 10);
  stage.y = 550;
  stage.track = 2;
  move(&stage, 500, 950, 40);
  assert_tally(place(&stage, 0)->tally, 1, 0);
  g_assert_cmpuint(event(&stage, 0)->track, ==, 2);
}

static void test_zone(void)
{
  g_auto(Stage) stage = stage_new(NULL, TILL, 100, 500);
  move(&stage, 300, 500, 20);
  move(&stage, 300, 500, 100);
  g_assert_cmpuint(stage.events->len, ==, 0);
  move(&stage, 500, 500, 1);
  g_assert_true(event(&stage, 0)->type == OM_EVENT_ENTER && event(&stage, 0)->occupancy == 1);
  hide(&stage, 24);
  stage.track = 2;
  move(&stage, 500, 500, 5);
  move(&stage, 700, 500, 20);
  move(&stage, 700, 500, 50);
  assert_tally(place(&stage, 0)->tally, 1, 0);
  move(&stage, 900, 500, 1);
  g_assert_cmpuint(stage.events->len, ==, 2);
  g_assert_true(event(&stage, 1)->type == OM_EVENT_LEAVE && event(&stage, 1)->occupancy == 0);
  g_assert_cmpfloat_with_epsilon(event(&stage, 1)->dwell, 4, 1e-9);
}

static void test_vanishing_in_a_zone(void)
{
  g_auto(Stage) stage = stage_new(NULL, TILL, 500, 500);
  move(&stage, 500, 500, 26);
  hide(&stage, 50);
  for (int i = 0; i < 100; i++)
    show(&stage, frame_new(FALSE));
  assert_tally(place(&stage, 0)->tally, 1, 0);
  hide(&stage, 1);
  g_assert_cmpfloat_with_epsilon(event(&stage, 1)->dwell, 1, 1e-9);

  move(&stage, 500, 500, 1);
  om_counter_reset(stage.counter);
  hide(&stage, 1);
  assert_tally(place(&stage, 0)->tally, 2, 2);
}

static void test_zone_shapes(void)
{
  g_auto(Stage) stage = stage_new(NULL,
                                  "cup:.1,.1,.3,.1,.3,.7,.7,.7,.7,.1,.9,.1,.9,.9,.1,.9;"
                                  "spot:.49,.49,.51,.49,.51,.51,.49,.51;all:0,0,1,0,1,1,0,1,0,0",
                                  500, 100);
  stage.noise = 0;
  move(&stage, 500, 600, 100);
  assert_tally(place(&stage, 0)->tally, 0, 0);
  assert_tally(place(&stage, 1)->tally, 1, 1);
  assert_tally(place(&stage, 2)->tally, 1, 0);
  move(&stage, 200, 600, 10);
  assert_tally(place(&stage, 0)->tally, 1, 0);
}

static void test_bottom_anchor(void)
{
  OmCounterOptions options = {DOOR, "floor:0,0.98,1,0.98,1,1,0,1", OM_ANCHOR_BOTTOM, 0.2f};
  g_auto(Stage) stage = stage_with(options, 500, 300);
  move(&stage, 500, 490, 20);
  assert_tally(place(&stage, 0)->tally, 1, 0);
  stage.noise = 0;
  move(&stage, 500, 950, 20);
  assert_tally(place(&stage, 1)->tally, 1, 0);
}

static void test_classes(void)
{
  g_auto(Stage) stage = stage_new(DOOR, NULL, 500, 100);
  move(&stage, 500, 450, 30);
  stage.class_id = TRUCK;
  move(&stage, 500, 600, 5);
  stage.class_id = CAR;
  move(&stage, 500, 600, 100);
  stage.class_id = PERSON;
  stage.track = 2;
  stage.noise = 0;
  move(&stage, 500, 600, 20);
  move(&stage, 300, 100, 30);
  const GArray *classes = place(&stage, 0)->classes;
  g_assert_cmpuint(classes->len, ==, 2);
  g_assert_cmpstr(g_array_index(classes, OmClassTally, 0).label, ==, "car");
  assert_tally(g_array_index(classes, OmClassTally, 0).tally, 1, 0);
  assert_tally(g_array_index(classes, OmClassTally, 1).tally, 0, 1);
}

/* 120 walkers in six lanes. Lanes overlap in pairs and run against each other, so paths cross on the line
 * too. Boxes jitter, a sixth of them is missed, and @data frames are skipped between runs of the model. */
static void test_traffic(gconstpointer data)
{
  g_auto(Stage) stage = stage_new("road:0,0.5,1,0.5", "square:0,0.3,1,0.3,1,0.7,0,0.7", 0, 0);
  stage.tracker = om_tracker_new(&OM_TRACKER_DEFAULTS);
  for (int number = 0; number < 1100; number++) {
    OmResults *frame = frame_new(number % (GPOINTER_TO_INT(data) + 1) == 0);
    for (int walker = 0; frame->analysed && walker < 120; walker++) {
      int lane = walker % 6, pair = lane / 2, start = walker / 6 * 40 + lane * 3;
      float way = (number - start) * (5 + pair);
      if (way > 40 && way < 960 && g_test_rand_int_range(0, 6))
        add(frame, PERSON, 200 + pair * 300 + lane % 2 * 30 + jitter(4),
            (lane % 2 ? 1000 - way : way) + jitter(4), 60 + jitter(4));
    }
    show(&stage, frame);
  }
  assert_tally(place(&stage, 0)->tally, 60, 60);
  assert_tally(place(&stage, 1)->tally, 120, 120);
}

static void test_text_as_people_write_it(void)
{
  g_auto(Stage) stage = stage_new(" Tür 1: A : 0.1, .5 ,9e-1,0.5 ;\r\n ;b:0,0,1,1;", "", 0, 0);
  hide(&stage, 1);
  g_assert_cmpuint(stage.counts->places->len, ==, 2);
  g_assert_cmpstr(place(&stage, 0)->name, ==, "Tür 1: A");
  g_assert_cmpfloat(g_array_index(place(&stage, 0)->points, OmPoint, 1).x, ==, 0.9f);
}

static void test_names_live_with_the_counts(void)
{
  OmCounter *counter = om_counter_new(&(OmCounterOptions){"back door 17:0,0,1,1"}, NULL);
  g_autoptr(OmResults) frame = frame_new(TRUE);
  g_autoptr(OmCounts) counts = om_counter_update(counter, frame, 0);
  om_counter_free(counter);
  g_assert_cmpstr(g_array_index(counts->places, OmPlace, 0).name, ==, "back door 17");
  g_assert_cmpuint(g_quark_try_string("back door 17"), ==, 0);
}

static void assert_refused(const char *lines, const char *zones, const char *text)
{
  g_autoptr(GError) error = NULL;
  g_assert_null(om_counter_new(&(OmCounterOptions){lines, zones}, &error));
  if (!strstr(error->message, text))
    g_test_fail_printf("\"%s\" lacks \"%s\"", error->message, text);
}

static void test_bad_text(void)
{
  assert_refused("0,0,1,1", NULL, "has no name");
  assert_refused("a:100,0,1,1", NULL, "line \"a\": 100 is outside 0 to 1");
  assert_refused("a:nan,0,1,1", NULL, "outside");
  assert_refused("a:0,0,1,1x", NULL, "\"1x\" is not a number");
  assert_refused("a:0,0,1", NULL, "3 numbers");
  assert_refused("a:", NULL, "two points");
  assert_refused("a:0,0,1,1,0,1", NULL, "two points");
  assert_refused("a:1,1,1,1", NULL, "same point");
  assert_refused("a:0,0,1,1,b:0,1,1,0", NULL, "runs into the next line");
  assert_refused("\xff:0,0,1,1", NULL, "UTF-8");
  assert_refused(DOOR, "door:0,0,1,0,1,1", "used twice");
  assert_refused(NULL, "z:0,0,1,1", "zone \"z\": it needs three");
  assert_refused(NULL, "z:0,0,.5,.5,1,1", "no area");
  assert_refused(NULL, "z:0,0,1,0,0,1,1,1", "edges cross");

  g_autoptr(GString) lines = g_string_new(NULL);
  g_autoptr(GString) zone = g_string_new("z:0,0");
  for (int i = 0; i <= OM_COUNTER_MAX_PLACES; i++) {
    g_string_append_printf(lines, "%d:0,0,1,1;", i);
    g_string_append(zone, ",1,1");
  }
  assert_refused(lines->str, NULL, "more than 256 lines");
  assert_refused(NULL, zone->str, "more than 256 points");
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/counter/directions", test_directions);
  g_test_add_func("/counter/round-the-end", test_round_the_end);
  g_test_add_func("/counter/waiting-on-the-line", test_waiting_on_the_line);
  g_test_add_func("/counter/two-ids-at-once", test_two_ids_at_once);
  g_test_add_func("/counter/new-id-beyond-the-line", test_new_id_beyond_the_line);
  g_test_add_func("/counter/zone", test_zone);
  g_test_add_func("/counter/vanishing-in-a-zone", test_vanishing_in_a_zone);
  g_test_add_func("/counter/zone-shapes", test_zone_shapes);
  g_test_add_func("/counter/bottom-anchor", test_bottom_anchor);
  g_test_add_func("/counter/classes", test_classes);
  g_test_add_data_func("/counter/traffic/every-frame", GINT_TO_POINTER(0), test_traffic);
  g_test_add_data_func("/counter/traffic/every-third-frame", GINT_TO_POINTER(2), test_traffic);
  g_test_add_func("/counter/text-as-people-write-it", test_text_as_people_write_it);
  g_test_add_func("/counter/names-live-with-the-counts", test_names_live_with_the_counts);
  g_test_add_func("/counter/bad-text", test_bad_text);
  return g_test_run();
}
