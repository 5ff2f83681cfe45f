/* What becomes of the metas downstream. */
#include "rig.h"

#define SOURCE "videotestsrc num-buffers=3 ! video/x-raw,format=I420,width=256,height=128 ! "
#define DETECT "ominfer family=yolov8 model=%s "

/* In the frames of SOURCE, letterboxed, this is {40, 16, 80, 64}. */
static const OmBox input_box = {10, 20, 20, 16};
static char *detector;

static void assert_box(const OmBox *box, OmBox expected)
{
  g_assert_cmpfloat_with_epsilon(box->x, expected.x, 0.01);
  g_assert_cmpfloat_with_epsilon(box->y, expected.y, 0.01);
  g_assert_cmpfloat_with_epsilon(box->width, expected.width, 0.01);
  g_assert_cmpfloat_with_epsilon(box->height, expected.height, 0.01);
}

/* Asserts that the third frame has one object, with one region that mirrors it. */
static void assert_found(TestPipeline *pipeline, const char *sink, OmBox expected)
{
  GstBuffer *buffer = test_pipeline_buffer(pipeline, sink, 2);
  const OmResults *results = gst_om_buffer_get_results(buffer);
  g_assert_nonnull(results);
  g_assert_cmpuint(results->objects->len, ==, 1);
  const OmObject *object = om_results_get_object(results, 0);
  assert_box(&object->box, expected);

  g_assert_cmpuint(gst_buffer_get_n_meta(buffer, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE), ==, 1);
  GstVideoRegionOfInterestMeta *region =
      gst_buffer_get_video_region_of_interest_meta_id(buffer, GST_OM_REGION_ID_BASE + (int)object->id);
  assert_box(&(OmBox){region->x, region->y, region->w, region->h}, expected);
  g_assert_cmpstr(g_quark_to_string(region->roi_type), ==, "thing");
  double confidence = 0;
  gst_structure_get_double(gst_video_region_of_interest_meta_get_param(region, "detection"), "confidence",
                           &confidence);
  g_assert_cmpfloat_with_epsilon(confidence, 0.9, 1e-6);
  g_assert_cmpuint(gst_om_buffer_get_frame_meta(buffer, NULL)->number, ==, 2);
}

static void check_passage(const char *before, const char *after, OmBox expected)
{
  g_autoptr(TestPipeline) pipeline =
      test_pipeline_new(SOURCE DETECT "! %s ! omtensordec ! %s ! fakesink name=out", detector, before, after);
  test_pipeline_run(pipeline);
  assert_found(pipeline, "out", expected);
  GstBuffer *buffer = test_pipeline_buffer(pipeline, "out", 2);
  g_assert_cmpuint(count_tensor_metas(buffer), ==, 1);
  g_assert_cmpuint(gst_buffer_get_n_meta(buffer, GST_OM_FRAME_META_API_TYPE), ==, 1);
  g_assert_cmpuint(gst_buffer_get_n_meta(buffer, GST_OM_OBJECT_META_API_TYPE), ==, 1);
}

/* Each passage is tried with tensors, and with the objects decoded from them. */
static void check_both_passages(const char *elements, OmBox expected)
{
  check_passage(elements, "identity", expected);
  check_passage("identity", elements, expected);
}

static void test_convert(void)
{
  check_both_passages("videoconvert ! video/x-raw,format=BGRx", (OmBox){40, 16, 80, 64});
}

static void test_scale(void)
{
  check_both_passages("videoscale ! video/x-raw,width=128,height=32", (OmBox){20, 4, 40, 16});
  check_both_passages("videoscale ! video/x-raw,width=64,height=32 ! videoconvert ! video/x-raw,format=RGB ! "
                      "videoscale ! video/x-raw,width=512,height=256",
                      (OmBox){80, 32, 160, 128});
}

static void test_other_geometry(void)
{
#if GST_CHECK_VERSION(1, 28, 0)
  check_both_passages("videoscale ! video/x-raw,width=128,height=128,pixel-aspect-ratio=1/1",
                      (OmBox){20, 40, 40, 32});
#endif
  if (!test_has_element("videoflip"))
    return;
#if GST_CHECK_VERSION(1, 28, 0)
  check_both_passages("videoflip video-direction=90r", (OmBox){48, 40, 64, 80});
  check_both_passages("videoflip video-direction=horiz", (OmBox){136, 16, 80, 64});
  check_both_passages("videocrop left=20 top=10 right=150", (OmBox){20, 6, 66, 64});
#else
  static const char *const orders[] = {"videoflip video-direction=90r ! omtensordec",
                                       "omtensordec ! videocrop left=8 ! omtrack"};
  for (guint i = 0; i < G_N_ELEMENTS(orders); i++) {
    g_autoptr(TestPipeline) pipeline =
        test_pipeline_new(SOURCE DETECT "! %s ! fakesink", detector, orders[i]);
    test_pipeline_fail(pipeline, "put that element before ominfer");
  }
#endif
}

static void test_box_in_letterbox_bar(void)
{
  g_autofree char *model = make_detector("bar.om", (OmBox){10, 15, 20, 9});
  g_autoptr(TestPipeline) pipeline =
      test_pipeline_new(SOURCE DETECT "! omtensordec ! fakesink name=out", model);
  test_pipeline_run(pipeline);
  assert_found(pipeline, "out", (OmBox){40, 0, 80, 32});
}

static void test_tee(void)
{
  g_autofree char *other = make_detector("other.om", (OmBox){32, 32, 8, 8});
  g_autoptr(TestPipeline) pipeline =
      test_pipeline_new(SOURCE "tee name=t t. ! " DETECT "! omtensordec ! fakesink name=a "
                               "t. ! " DETECT "! omtensordec ! fakesink name=b t. ! queue ! fakesink name=c",
                        detector, other);
  test_pipeline_run(pipeline);
  assert_found(pipeline, "a", (OmBox){40, 16, 80, 64});
  assert_found(pipeline, "b", (OmBox){128, 64, 32, 32});
  GstBuffer *plain = test_pipeline_buffer(pipeline, "c", 2);
  g_assert_null(gst_om_buffer_get_results(plain));
  g_assert_null(gst_om_buffer_get_frame_meta(plain, NULL));
}

static void test_tee_after_results(void)
{
  g_autofree char *other = make_detector("other.om", (OmBox){32, 32, 8, 8});
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(SOURCE DETECT "! omtensordec ! tee name=t t. ! " DETECT
                                                                     "! omtensordec ! fakesink name=more "
                                                                     "t. ! queue ! fakesink name=same",
                                                       detector, other);
  test_pipeline_run(pipeline);
  assert_found(pipeline, "same", (OmBox){40, 16, 80, 64});
  GstBuffer *buffer = test_pipeline_buffer(pipeline, "more", 2);
  const OmResults *results = gst_om_buffer_get_results(buffer);
  g_assert_cmpuint(results->objects->len, ==, 2);
  assert_box(&om_results_get_object(results, 1)->box, (OmBox){128, 64, 32, 32});
  g_assert_cmpuint(gst_buffer_get_n_meta(buffer, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE), ==, 2);
}

static void test_mirror_follows_edits(void)
{
  GstVideoInfo info;
  gst_video_info_set_format(&info, GST_VIDEO_FORMAT_RGB, 100, 100);
  g_autoptr(GstBuffer) buffer = gst_buffer_new();
  gst_buffer_add_video_region_of_interest_meta(buffer, "theirs", 1, 2, 3, 4);
  guint parent = add_object(buffer, &info, &(OmObject){.label = "car", .box = {10, 10, 50, 50}, .track = 7});
  g_autoptr(GstBuffer) before = gst_buffer_copy(buffer);
  guint child =
      add_object(buffer, &info, &(OmObject){.class_id = 3, .box = {99.8f, 20, 0.2f, 0.1f}, .parent = parent});

  g_assert_cmpuint(gst_om_buffer_get_results(before)->objects->len, ==, 1);
  g_assert_cmpuint(gst_buffer_get_n_meta(buffer, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE), ==, 3);
  GstVideoRegionOfInterestMeta *region =
      gst_buffer_get_video_region_of_interest_meta_id(buffer, GST_OM_REGION_ID_BASE + (int)child);
  assert_box(&(OmBox){region->x, region->y, region->w, region->h}, (OmBox){99, 19, 1, 1});
  g_assert_cmpstr(g_quark_to_string(region->roi_type), ==, "3");
  region = gst_buffer_get_video_region_of_interest_meta_id(buffer, region->parent_id);
  int track = 0;
  gst_structure_get_int(gst_video_region_of_interest_meta_get_param(region, "object_id"), "id", &track);
  g_assert_cmpint(track, ==, 7);
}

static void test_class_numbers_leave_no_quarks(void)
{
  GstVideoInfo info;
  gst_video_info_set_format(&info, GST_VIDEO_FORMAT_RGB, 100, 100);
  g_autoptr(GstBuffer) buffer = gst_buffer_new();
  add_object(buffer, &info, &(OmObject){.class_id = 7654321, .box = {10, 10, 50, 50}});
  g_assert_cmpuint(g_quark_try_string("7654321"), ==, 0);
  g_assert_cmpstr(g_quark_to_string(gst_buffer_get_video_region_of_interest_meta(buffer)->roi_type), ==,
                  "object");
}

static void add_regions(GstBuffer *buffer, const guint *places, guint count)
{
  for (guint i = 0; i < count; i++)
    gst_buffer_add_video_region_of_interest_meta(buffer, "theirs", places[i] * 10, 0, 8, 8);
}

/* The search for a region's object starts where the last one ended, and must still miss none. */
static void test_regions_are_adopted_once(void)
{
  g_autoptr(OmResults) results = om_results_new(100, 100);
  g_autoptr(GstBuffer) first = gst_buffer_new(), second = gst_buffer_new();
  add_regions(first, (guint[]){0, 1, 2, 3, 4}, 5);
  g_assert_cmpuint(gst_om_buffer_adopt_regions(first, results), ==, 5);
  g_assert_cmpuint(gst_om_buffer_adopt_regions(first, results), ==, 0);
  add_regions(second, (guint[]){4, 3, 8, 3, 0, 2, 9, 1}, 8);
  g_assert_cmpuint(gst_om_buffer_adopt_regions(second, results), ==, 2);
  g_assert_cmpfloat(om_results_get_object(results, 5)->box.x + om_results_get_object(results, 6)->box.x, ==,
                    170);
}

int main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  detector = make_detector("detector.om", input_box);
  g_test_add_func("/metas/convert", test_convert);
  g_test_add_func("/metas/scale", test_scale);
  g_test_add_func("/metas/other-geometry", test_other_geometry);
  g_test_add_func("/metas/box-in-letterbox-bar", test_box_in_letterbox_bar);
  g_test_add_func("/metas/tee", test_tee);
  g_test_add_func("/metas/tee-after-results", test_tee_after_results);
  g_test_add_func("/metas/mirror-follows-edits", test_mirror_follows_edits);
  g_test_add_func("/metas/class-numbers-leave-no-quarks", test_class_numbers_leave_no_quarks);
  g_test_add_func("/metas/regions-are-adopted-once", test_regions_are_adopted_once);
  return g_test_run();
}
