/* Working with the analytics metas and elements of GStreamer 1.24 and later. */
#include "rig.h"

#include <gst/analytics/analytics.h>
#include <support.h>

#define SOURCE(width, height)                                                                                \
  "videotestsrc num-buffers=2 pattern=black ! video/x-raw,format=RGB,width=" #width ",height=" #height " ! "

static const OmBox box = {10, 20, 20, 16};
static char *detector;

/* Returns: how many detections @buffer has, and the first in @first. */
static guint find_detections(GstBuffer *buffer, GstAnalyticsODMtd *first)
{
  GstAnalyticsRelationMeta *meta = gst_buffer_get_analytics_relation_meta(buffer);
  gpointer state = NULL;
  GstAnalyticsODMtd entry;
  guint count = 0;
  while (meta &&
         gst_analytics_relation_meta_iterate(meta, &state, gst_analytics_od_mtd_get_mtd_type(), &entry))
    if (count++ == 0)
      *first = entry;
  return count;
}

static void assert_detection(GstBuffer *buffer, OmRect expected)
{
  GstAnalyticsODMtd entry;
  g_assert_cmpuint(find_detections(buffer, &entry), ==, 1);
  OmRect rect;
  float score;
  g_assert_true(
      gst_analytics_od_mtd_get_location(&entry, &rect.x, &rect.y, &rect.width, &rect.height, &score));
  g_assert_cmpmem(&rect, sizeof rect, &expected, sizeof rect);
  g_assert_cmpfloat_with_epsilon(score, 0.9, 1e-6);
  g_assert_cmpstr(g_quark_to_string(gst_analytics_od_mtd_get_obj_type(&entry)), ==, "thing");
}

static void test_relation_meta(void)
{
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      SOURCE(128,
             128) "ominfer family=yolov8 model=%s ! omtensordec ! tee name=t ! queue ! fakesink name=out "
                  "t. ! queue ! videoscale ! video/x-raw,width=32,height=32 ! fakesink name=small",
      detector);
  test_pipeline_run(pipeline);
  assert_detection(test_pipeline_buffer(pipeline, "out", 1), (OmRect){20, 40, 40, 32});
  assert_detection(test_pipeline_buffer(pipeline, "small", 1), (OmRect){5, 10, 10, 8});
}

static void test_relations_follow_edits(void)
{
  GstVideoInfo info;
  gst_video_info_set_format(&info, GST_VIDEO_FORMAT_RGB, 64, 64);
  g_autoptr(GstBuffer) buffer = gst_buffer_new();
  add_object(buffer, &info, &(OmObject){.label = "thing", .score = 0.9f, .box = {1, 1, 1, 1}});
  OmResults *results = gst_om_buffer_edit_results(buffer, 64, 64, NULL);
  om_results_get_object(results, 0)->box = box;
  om_results_get_object(results, 0)->track = 7;
  gst_om_buffer_set_results(buffer, results);
  assert_detection(buffer, (OmRect){10, 20, 20, 16});

  GstAnalyticsODMtd entry;
  GstAnalyticsTrackingMtd track;
  find_detections(buffer, &entry);
  g_assert_true(gst_analytics_relation_meta_get_direct_related(
      entry.meta, entry.id, GST_ANALYTICS_REL_TYPE_RELATE_TO, gst_analytics_tracking_mtd_get_mtd_type(), NULL,
      &track));
  guint64 id;
  g_assert_true(gst_analytics_tracking_mtd_get_info(&track, &id, &(GstClockTime){0}, &(GstClockTime){0},
                                                    &(gboolean){0}));
  g_assert_cmpuint(id, ==, 7);

  /* What another element adds stays, and nothing of ours is doubled. */
  gst_analytics_relation_meta_add_od_mtd(entry.meta, g_quark_from_string("theirs"), 0, 0, 5, 5, 1, &entry);
  add_object(buffer, &info, &(OmObject){.box = {30, 30, 9, 9}});
  g_assert_cmpuint(find_detections(buffer, &entry), ==, 3);
}

static void test_their_detections_as_regions(void)
{
  g_autoptr(Rig) rig = rig_new("model=%s region=objects classes=face " TEST_RAW, mean_model);
  GstBuffer *input = rig_solid(rig, 0, 255, 0);
  rig_paint(input, &rig->info, (OmRect){4, 6, 8, 10}, 77, 0, 0);
  GstAnalyticsODMtd entry;
  gst_analytics_relation_meta_add_od_mtd(gst_buffer_add_analytics_relation_meta(input),
                                         g_quark_from_string("face"), 4, 6, 8, 10, 1, &entry);
  g_autoptr(GstBuffer) output = rig_process(rig, input);
  assert_mean(only_tensor_meta(output), 77, 0, 0, 0.01f);
  g_assert_cmpuint(find_detections(output, &entry), ==, 1);
}

static void test_their_overlay(void)
{
  if (!test_has_element("objectdetectionoverlay"))
    return;
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      SOURCE(256,
             256) "ominfer family=yolov8 model=%s ! omtensordec ! objectdetectionoverlay draw-labels=false ! "
                  "fakesink name=out",
      detector);
  test_pipeline_run(pipeline);
  /* The box is {40, 80, 80, 64}: the middle of its left and bottom edges, and its centre. */
  const struct {
    int x, y;
    gboolean drawn;
  } points[] = {{40, 112, TRUE}, {80, 144, TRUE}, {80, 112, FALSE}};
  for (guint i = 0; i < G_N_ELEMENTS(points); i++) {
    guint8 red;
    gst_buffer_extract(test_pipeline_buffer(pipeline, "out", 1), (points[i].y * 256 + points[i].x) * 3, &red,
                       1);
    g_assert_cmpint(red > 100, ==, points[i].drawn);
  }
}

#if GST_CHECK_VERSION(1, 26, 0)
static void check_tensor(Rig *rig, int side, const char *id, gboolean in_caps)
{
  rig_set_caps(rig, "video/x-raw,format=RGB,width=%d,height=%d", side, side);
  g_autoptr(GstBuffer) output = rig_process(rig, rig_solid(rig, 0, 0, 0));
  const GstTensor *tensor = gst_tensor_meta_get(gst_buffer_get_tensor_meta(output), 0);
  g_assert_cmpstr(g_quark_to_string(tensor->id), ==, id);
  g_assert_cmpuint(tensor->num_dims, ==, 3);
  g_assert_cmpuint(tensor->dims[1], ==, 5);
  const OmTensor *ours = only_tensor_meta(output)->tensors->pdata[0];
  g_assert_cmpint(gst_buffer_memcmp(tensor->data, 0, ours->data, om_tensor_size(ours)), ==, 0);
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(rig->harness->sinkpad);
  g_assert_cmpint(gst_structure_has_field(gst_caps_get_structure(caps, 0), "tensors"), ==, in_caps);
}

/* Upstream's decoder undoes no resize, so its id is only for frames of the model's size. */
static void test_tensor_meta(void)
{
  g_autoptr(Rig) rig = rig_new("family=yolov8 model=%s", detector);
  check_tensor(rig, 64, "yolo-v8-out", GST_CHECK_VERSION(1, 28, 0));
  check_tensor(rig, 128, "output", FALSE);
}
#endif

#if GST_CHECK_VERSION(1, 28, 0)
static char *write_labels(const char *text)
{
  char *path = test_scratch_path("theirs.txt");
  g_assert_true(g_file_set_contents(path, text, -1, NULL));
  return path;
}

static void test_their_decoder(void)
{
  g_autofree char *labels = write_labels("thing\n");
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      SOURCE(64, 64) "ominfer family=yolov8 model=%s ! yolov8tensordec label-file=%s ! fakesink name=out",
      detector, labels);
  test_pipeline_run(pipeline);
  assert_detection(test_pipeline_buffer(pipeline, "out", 1), (OmRect){10, 20, 20, 16});
}

/* Its best detection is ours. */
static void test_their_decoder_on_a_real_model(void)
{
  g_autofree char *model = test_data_path("onnx/yolov8n_qdq.onnx"),
                  *picture = test_data_path("media/street.png");
  g_autofree char *labels = test_data_path("labels/coco.txt");
  if (!model)
    return;
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      "filesrc location=%s ! pngdec ! videoscale ! video/x-raw,width=320,height=320,pixel-aspect-ratio=1/1 ! "
      "ominfer family=yolov8 model=%s ! tee name=t t. ! queue ! omtensordec ! fakesink name=ours "
      "t. ! queue ! yolov8tensordec label-file=%s ! fakesink name=theirs",
      picture, model, labels);
  test_pipeline_run(pipeline);
  GstAnalyticsODMtd entry;
  g_assert_cmpuint(find_detections(test_pipeline_buffer(pipeline, "theirs", 0), &entry), >, 1);
  int x, y, width, height;
  float score;
  gst_analytics_od_mtd_get_location(&entry, &x, &y, &width, &height, &score);
  const OmResults *results = gst_om_buffer_get_results(test_pipeline_buffer(pipeline, "ours", 0));
  g_assert_cmpfloat(score, ==, om_results_get_object(results, 0)->score);
  float overlap = 0;
  for (guint i = 0; i < results->objects->len; i++)
    overlap =
        MAX(overlap, om_box_iou(&om_results_get_object(results, i)->box, &(OmBox){x, y, width, height}));
  g_assert_cmpfloat(overlap, >, 0.85);
}
#endif

int main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  detector = make_detector("detector.om", box);
  g_test_add_func("/upstream/relation-meta", test_relation_meta);
  g_test_add_func("/upstream/relations-follow-edits", test_relations_follow_edits);
  g_test_add_func("/upstream/their-detections-as-regions", test_their_detections_as_regions);
  g_test_add_func("/upstream/their-overlay", test_their_overlay);
#if GST_CHECK_VERSION(1, 26, 0)
  g_test_add_func("/upstream/tensor-meta", test_tensor_meta);
#endif
#if GST_CHECK_VERSION(1, 28, 0)
  g_test_add_func("/upstream/their-decoder", test_their_decoder);
  g_test_add_func("/upstream/their-decoder-on-a-real-model", test_their_decoder_on_a_real_model);
#endif
  return g_test_run();
}
