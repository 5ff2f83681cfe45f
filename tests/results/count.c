/* omtrack and omcount as elements; tests/analytics has their scripted paths. */
#include "fixture.h"

static OmResults *car_at(Rig *rig, float y)
{
  OmResults *results = rig_results(rig);
  add_object(results, "car", 2, (OmBox){100, y - 20, 40, 40});
  return results;
}

static guint64 track_at(Rig *rig, float y)
{
  g_autoptr(GstBuffer) buffer = rig_pass(rig, car_at(rig, y));
  return om_results_get_object(gst_om_buffer_get_results(buffer), 0)->track;
}

static void miss(Rig *rig, int frames)
{
  while (frames--)
    rig_feed(rig, rig_results(rig));
}

static void test_max_age(void)
{
  g_autoptr(Rig) usual = rig_new("omtrack"), brief = rig_new("omtrack max-age=200");
  g_assert_true(track_at(usual, 50) == 1 && track_at(brief, 50) == 1);
  miss(usual, 49);
  miss(brief, 5);
  g_assert_true(track_at(usual, 50) == 1 && track_at(brief, 50) == 2);
  miss(usual, 50);
  g_assert_cmpuint(track_at(usual, 50), ==, 2);
}

static void test_threshold(void)
{
  g_autoptr(Rig) rig = rig_new("omtrack threshold=0.95");
  g_assert_true(track_at(rig, 50) == 0 && track_at(rig, 50) == 0);
}

static void test_skipped_frame(void)
{
  g_autoptr(Rig) rig = rig_new("omtrack");
  for (int y = 50; y < 100; y += 5)
    track_at(rig, y);
  g_autoptr(GstBuffer) buffer = rig_pass(rig, NULL);
  const OmResults *results = gst_om_buffer_get_results(buffer);
  g_assert_false(results->analysed);
  g_assert_cmpfloat_with_epsilon(om_results_get_object(results, 0)->box.y, 80, 1);
  g_assert_nonnull(gst_buffer_get_video_region_of_interest_meta(buffer));
}

static void test_timestamps(void)
{
  g_autoptr(Rig) rig = rig_new("omtrack");
  rig->number = 100;
  g_assert_cmpuint(track_at(rig, 50), ==, 1);
  rig->number -= 3;
  g_assert_cmpuint(track_at(rig, 50), ==, 1);
  GstBuffer *untimed = rig_frame(rig, car_at(rig, 50));
  GST_BUFFER_PTS(untimed) = GST_CLOCK_TIME_NONE;
  gst_buffer_unref(gst_harness_push_and_pull(rig->harness, untimed));
  g_assert_cmpuint(track_at(rig, 50), ==, 1);
  rig->number = 0;
  g_assert_cmpuint(track_at(rig, 50), ==, 2);
  rig_seek(rig);
  g_assert_cmpuint(track_at(rig, 50), ==, 3);
}

static void test_other_branch(void)
{
  g_autoptr(Rig) rig = rig_new("omtrack ! omcount");
  g_autoptr(GstBuffer) shared = rig_frame(rig, car_at(rig, 50));
  g_autoptr(GstBuffer) tracked = gst_harness_push_and_pull(rig->harness, gst_buffer_ref(shared));
  g_assert_cmpuint(om_results_get_object(gst_om_buffer_get_results(tracked), 0)->track, ==, 1);
  g_assert_cmpuint(om_results_get_object(gst_om_buffer_get_results(shared), 0)->track, ==, 0);
  g_assert_null(gst_buffer_get_meta(shared, GST_OM_COUNT_META_API_TYPE));
}

static void test_other_detector(void)
{
  g_autoptr(Rig) rig = rig_new("omtrack");
  rig->stream = NULL;
  GstBuffer *buffer = rig_frame(rig, NULL);
  gst_buffer_add_video_region_of_interest_meta(buffer, "face", 10, 10, 40, 40);
  g_autoptr(GstBuffer) tracked = gst_harness_push_and_pull(rig->harness, buffer);
  g_assert_cmpuint(om_results_get_object(gst_om_buffer_get_results(tracked), 0)->track, ==, 1);
}

static void test_events(void)
{
  g_autoptr(Rig) rig = rig_new("omtrack ! omcount lines=door:0,0.5,1,0.5 ! videoconvert ! videoscale ! "
                               "capsfilter caps=video/x-raw,format=I420,width=160,height=120");
  for (int y = 80; y < 130; y += 10)
    track_at(rig, y);
  g_autoptr(GstBuffer) buffer = rig_pass(rig, car_at(rig, 130));
  gpointer state = NULL;
  const OmCounts *counts = gst_om_buffer_next_counts(buffer, &state);
  g_assert_cmpuint(counts->events->len, ==, 1);
  g_assert_cmpuint(g_array_index(counts->places, OmPlace, 0).tally.in, ==, 1);
  g_assert_null(gst_om_buffer_next_counts(buffer, &state));

  g_autoptr(GstMessage) message = gst_bus_pop_filtered(rig->bus, GST_MESSAGE_ELEMENT);
  g_autoptr(GstStructure) expected = gst_structure_new_from_string(
      "omcount,type=cross,name=door,track=(guint64)1,class=2,pts=(guint64)200000000,"
      "label=car,direction=in,stream=gate,frame=(guint64)5");
  g_assert_true(gst_structure_is_equal(gst_message_get_structure(message), expected));
}

/* How many events there are when a car drives down to @y, and is then missed for ten frames. */
static guint count_events(const char *properties, float y, gboolean seek_midway)
{
  g_autoptr(Rig) rig = rig_new("omtrack ! omcount %s", properties);
  for (int at = 40; at <= y; at += 5) {
    if (at == 120 && seek_midway)
      rig_seek(rig);
    track_at(rig, at);
  }
  miss(rig, 10);
  guint count = 0;
  for (GstMessage *message; (message = gst_bus_pop_filtered(rig->bus, GST_MESSAGE_ELEMENT)); count++)
    gst_message_unref(message);
  return count;
}

static void test_count_properties(void)
{
  g_assert_cmpuint(count_events("lines=a:0,0.5,1,0.5", 125, FALSE), ==, 0);
  g_assert_cmpuint(count_events("lines=a:0,0.5,1,0.5 margin=0.1", 125, FALSE), ==, 1);
  g_assert_cmpuint(count_events("lines=a:0,0.5,1,0.5 anchor=bottom", 110, FALSE), ==, 1);
  g_assert_cmpuint(count_events("lines=a:0,0.5,1,0.5", 200, TRUE), ==, 0);
  g_assert_cmpuint(count_events("zones=a:0,0,1,0,1,1,0,1", 100, FALSE), ==, 1);
  g_assert_cmpuint(count_events("zones=a:0,0,1,0,1,1,0,1 max-age=200", 100, FALSE), ==, 2);
}

static void test_mistakes(void)
{
  g_autoptr(Rig) in_pixels = rig_new("omcount lines=door:10,50,300,50");
  rig_expect_error(in_pixels, "fractions of the frame");
  g_autoptr(Rig) no_tracker = rig_new("omcount lines=door:0,0.5,1,0.5");
  OmResults *results = rig_results(no_tracker);
  add_object(results, "car", 2, (OmBox){10, 10, 40, 40});
  g_assert_cmpint(gst_harness_push(no_tracker->harness, rig_frame(no_tracker, results)), ==, GST_FLOW_ERROR);
  rig_expect_error(no_tracker, "put omtrack before");
  rig_seek(no_tracker);
  rig_feed(no_tracker, NULL);

  /* Objects too faint for a track are no sign of a missing tracker. */
  g_autoptr(Rig) faint = rig_new("omtrack threshold=1 ! omcount lines=door:0,0.5,1,0.5");
  for (int i = 0; i < 120; i++)
    g_assert_cmpuint(track_at(faint, 50), ==, 0);
  g_assert_null(gst_bus_pop_filtered(faint->bus, GST_MESSAGE_WARNING | GST_MESSAGE_ERROR));
}

int main(int argc, char **argv)
{
  test_gst_init(&argc, &argv);
  g_test_add_func("/track/max-age", test_max_age);
  g_test_add_func("/track/threshold", test_threshold);
  g_test_add_func("/track/skipped-frame", test_skipped_frame);
  g_test_add_func("/track/timestamps", test_timestamps);
  g_test_add_func("/track/other-branch", test_other_branch);
  g_test_add_func("/track/other-detector", test_other_detector);
  g_test_add_func("/count/events", test_events);
  g_test_add_func("/count/properties", test_count_properties);
  g_test_add_func("/count/mistakes", test_mistakes);
  return g_test_run();
}
