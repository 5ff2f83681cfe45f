/* The second stage. */
#include "rig.h"

#define SECOND_STAGE "model=%s region=objects " TEST_RAW

/* Paints the object's box in a red of its own. Returns: its id. */
static guint add_painted(Rig *rig, GstBuffer *buffer, const OmObject *object, guint8 red)
{
  const OmBox *box = &object->box;
  rig_paint(buffer, &rig->info, (OmRect){box->x, box->y, MAX(box->width, 1), MAX(box->height, 1)}, red, 0, 0);
  return add_object(buffer, &rig->info, object);
}

static const GstOmTensorMeta *find_outputs(GstBuffer *buffer, guint parent)
{
  const GstOmFrameMeta *nearest = gst_om_buffer_get_frame_meta(buffer, NULL);
  gpointer state = NULL;
  for (const GstOmTensorMeta *meta; (meta = gst_om_buffer_next_tensor_meta(buffer, nearest, &state));)
    if (meta->parent == parent)
      return meta;
  return NULL;
}

static void assert_red(GstBuffer *buffer, guint parent, float red)
{
  const GstOmTensorMeta *meta = find_outputs(buffer, parent);
  g_assert_nonnull(meta);
  assert_mean(meta, red, 0, 0, 0.1f);
}

static void test_edges_and_specks(void)
{
  static const OmBox boxes[] = {
      {0, 0, 4, 4}, {28, 20, 4, 4}, {10, 10, 0.2f, 0.3f}, {31.4f, 0, 0.5f, 9}, {5, 23, 9, 1}};
  g_autoptr(Rig) rig = rig_new(SECOND_STAGE, mean_model);
  GstBuffer *input = rig_solid(rig, 0, 255, 0);
  for (guint i = 0; i < G_N_ELEMENTS(boxes); i++)
    add_painted(rig, input, &(OmObject){.box = boxes[i]}, 10 + i);
  g_autoptr(GstBuffer) output = rig_process(rig, input);
  g_assert_cmpuint(count_tensor_metas(output), ==, G_N_ELEMENTS(boxes));
  for (guint i = 0; i < G_N_ELEMENTS(boxes); i++)
    assert_red(output, i + 1, 10 + i);
}

static void test_hundreds(void)
{
  g_autoptr(Rig) rig = rig_new(SECOND_STAGE, mean_model);
  const guint counts[] = {700, 0, 1, 300};
  for (guint frame = 0; frame < G_N_ELEMENTS(counts); frame++) {
    GstBuffer *input = rig_solid(rig, 0, 255, 0);
    OmResults *results = om_results_new(32, 24);
    for (int i = 0, x = 0, y = 0; i < (int)counts[frame]; i++, x = i % 32, y = i / 32) {
      rig_paint(input, &rig->info, (OmRect){x, y, 1, 1}, (i + frame) % 256, 0, 0);
      om_results_add_object(results, &(OmObject){.box = {x, y, 1, 1}});
    }
    gst_om_buffer_set_results(input, results);
    rig_push(rig, input);
  }
  for (guint frame = 0; frame < G_N_ELEMENTS(counts); frame++) {
    g_autoptr(GstBuffer) output = rig_pull(rig);
    g_assert_cmpuint(count_tensor_metas(output), ==, counts[frame]);
    for (guint i = 0; i < counts[frame]; i++)
      assert_red(output, i + 1, (i + frame) % 256);
  }
}

/* Each frame has one object, so any larger batch has crops of several frames. */
static gboolean crops_share_batches(void)
{
  g_autoptr(Rig) a = rig_new(SECOND_STAGE " threads=1 batch-size=4", slow_model);
  g_autoptr(Rig) b = rig_new(SECOND_STAGE " threads=1 batch-size=4", slow_model);
  for (guint i = 0; i < 30; i++) {
    Rig *rig = i % 2 ? a : b;
    GstBuffer *input = rig_solid(rig, 0, 255, 0);
    add_painted(rig, input, &(OmObject){.box = {4, 4, 8, 8}}, i);
    rig_push(rig, input);
  }
  for (guint i = 0; i < 30; i++) {
    g_autoptr(GstBuffer) output = rig_pull(i % 2 ? a : b);
    assert_red(output, 1, i);
  }
  g_assert_cmpfloat(get_stat(a->infer, "shared-runs"), ==, 30);
  return get_stat(a->infer, "shared-batches") < 30;
}

static void test_crops_share_batches(void)
{
  TEST_WAIT_UNTIL(crops_share_batches());
}

static void test_no_objects(void)
{
  g_autoptr(Rig) rig = rig_new(SECOND_STAGE " batch-timeout=60000", mean_model);
  /* Its pixels are not even mapped. */
  g_autoptr(GstBuffer) output = rig_process(rig, gst_buffer_new());
  g_assert_cmpuint(count_tensor_metas(output), ==, 0);
  g_assert_cmpfloat(get_stat(rig->infer, "runs"), ==, 0);
}

static void test_classes(void)
{
  g_autoptr(Rig) rig = rig_new(SECOND_STAGE " classes=\"Person, traffic light,7\"", mean_model);
  static const OmObject objects[] = {{.label = "person", .box = {0, 0, 2, 2}},
                                     {.label = "car", .class_id = 2, .box = {2, 0, 2, 2}},
                                     {.label = "traffic light", .class_id = 9, .box = {4, 0, 2, 2}},
                                     {.class_id = 70, .box = {6, 0, 2, 2}},
                                     {.class_id = 7, .box = {8, 0, 2, 2}}};
  GstBuffer *input = rig_solid(rig, 0, 255, 0);
  for (guint i = 0; i < G_N_ELEMENTS(objects); i++)
    add_painted(rig, input, &objects[i], i);
  g_autoptr(GstBuffer) output = rig_process(rig, input);
  g_assert_cmpuint(count_tensor_metas(output), ==, 3);
  for (guint i = 0; i < G_N_ELEMENTS(objects); i += 2)
    assert_red(output, i + 1, i);
}

/* Object 1 has no track, object 2 has one throughout, and object 3 has one and comes in frame 1. */
static void push_tracked(Rig *rig, guint frame)
{
  GstBuffer *input = rig_solid(rig, 0, 255, 0);
  for (guint track = 0; track < (frame ? 3 : 2); track++)
    add_painted(rig, input, &(OmObject){.box = {frame, 8 * track, 4, 4}, .track = track}, 10 * frame);
  rig_push(rig, input);
}

static void test_object_interval(void)
{
  g_autoptr(Rig) rig = rig_new(SECOND_STAGE " object-interval=2", mean_model);
  for (guint frame = 0; frame < 8; frame++)
    push_tracked(rig, frame);
  for (guint frame = 0; frame < 8; frame++) {
    g_autoptr(GstBuffer) output = rig_pull(rig);
    assert_red(output, 1, 10 * frame);
    assert_red(output, 2, 10 * (frame - frame % 3));
    if (frame)
      assert_red(output, 3, 10 * (frame - (frame - 1) % 3));
    g_assert_cmpint(find_outputs(output, 2)->reused, ==, frame % 3 != 0);
    g_assert_cmpint(find_outputs(output, 2)->mapping.source.x, ==, frame);
  }
  g_assert_cmpfloat(get_stat(rig->infer, "runs"), ==, 8 + 3 + 3);

  /* After a seek an id may mean another object. */
  rig_flush(rig);
  push_tracked(rig, 20);
  g_autoptr(GstBuffer) output = rig_pull(rig);
  assert_red(output, 2, 200);
}

static void test_foreign_regions(void)
{
  g_autoptr(Rig) rig = rig_new(SECOND_STAGE " ! ominfer classes=face " SECOND_STAGE, mean_model, mean_model);
  GstBuffer *input = rig_solid(rig, 0, 255, 0);
  rig_paint(input, &rig->info, (OmRect){20, 10, 12, 14}, 77, 0, 0);
  gst_buffer_add_video_region_of_interest_meta(input, "plate", 0, 0, 5, 5);
  gst_buffer_add_video_region_of_interest_meta(input, "face", 20, 10, 1000, G_MAXUINT);
  gst_buffer_add_video_region_of_interest_meta(input, "face", 40, 10, 5, 5);
  g_autoptr(GstBuffer) output = rig_process(rig, input);
  g_assert_cmpuint(gst_om_buffer_get_results(output)->objects->len, ==, 2);
  g_assert_cmpuint(gst_buffer_get_n_meta(output, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE), ==, 3);
  g_assert_cmpuint(count_tensor_metas(output), ==, 2 + 1);
  assert_red(output, 2, 77);
}

static void test_changed_geometry(void)
{
  g_autoptr(Rig) rig = rig_new(SECOND_STAGE, mean_model);
  GstBuffer *input = rig_solid(rig, 0, 0, 0);
  gst_om_buffer_set_results(input, om_results_new(640, 480));
  g_assert_cmpint(gst_harness_push(rig->harness, input), ==, GST_FLOW_ERROR);
  rig_expect_message(rig, GST_MESSAGE_ERROR, "from 640x480 to 32x24");
}

static void test_two_stages(void)
{
  g_autofree char *detector = make_detector("detector.om", (OmBox){16, 16, 32, 16});
  g_autoptr(TestPipeline) pipeline =
      test_pipeline_new("videotestsrc num-buffers=4 ! video/x-raw,width=128,height=128 ! ominfer "
                        "family=yolov8 interval=1 model=%s ! "
                        "omtensordec ! ominfer region=objects family=yolov8 fit=stretch model=%s ! "
                        "omtensordec ! fakesink name=out",
                        detector, detector);
  test_pipeline_run(pipeline);
  const OmResults *results = gst_om_buffer_get_results(test_pipeline_buffer(pipeline, "out", 2));
  g_assert_cmpuint(results->objects->len, ==, 2);
  const OmObject *outer = om_results_get_object(results, 0), *inner = om_results_get_object(results, 1);
  g_assert_cmpuint(inner->parent, ==, outer->id);
  g_assert_cmpfloat(om_box_iou(&outer->box, &(OmBox){32, 32, 64, 32}), >, 0.999);
  g_assert_cmpfloat(om_box_iou(&inner->box, &(OmBox){48, 40, 32, 8}), >, 0.999);
  for (guint i = 0; i < 4; i++)
    g_assert_cmpint(gst_om_buffer_get_frame_meta(test_pipeline_buffer(pipeline, "out", i), NULL)->analysed,
                    ==, i % 2 == 0);
}

int main(int argc, char **argv)
{
  rig_init(&argc, &argv);
  g_test_add_func("/regions/edges-and-specks", test_edges_and_specks);
  g_test_add_func("/regions/hundreds", test_hundreds);
  g_test_add_func("/regions/crops-share-batches", test_crops_share_batches);
  g_test_add_func("/regions/no-objects", test_no_objects);
  g_test_add_func("/regions/classes", test_classes);
  g_test_add_func("/regions/object-interval", test_object_interval);
  g_test_add_func("/regions/foreign", test_foreign_regions);
  g_test_add_func("/regions/changed-geometry", test_changed_geometry);
  g_test_add_func("/regions/two-stages", test_two_stages);
  return g_test_run();
}
