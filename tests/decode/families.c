/* Each family on outputs made by hand, with results worked out by hand. An input of 64x64 has 64 + 16 + 4
 * cells. */
#include "common.h"

#include <math.h>

static void test_yolox(void)
{
  g_autoptr(Rig) rig = rig_new("yolox", 64, 64, "node;0;output:1,84,85:float16");
  /* Stride 16, column 1, row 2. */
  RIG_WRITE(rig, 0, (64UL + 9) * 85, 1, 0.5f, 0.25f, 0, 0, 0.75f, 0.25f, 0, 0.5f);
  rig_set_frame(rig, &(OmFrame){.width = 640, .height = 480});
  g_autoptr(OmResults) results = rig_decode(rig);
  g_assert_cmpuint(results->objects->len, ==, 1);
  g_assert_cmpint(assert_object(results, 0, "car", 0.375f, BOX(160, 280, 160, 160))->class_id, ==, 2);
  g_assert_true(results->analysed);

  RIG_WRITE(rig, 0, 0, 1, 30, 30, 20, 40, 1, 1);
  rig_refuse(rig, "yolox-decoded");
}

static void test_yolov5(void)
{
  g_autoptr(Rig) rig = rig_new("yolov5", 64, 64, "output:1,252,7");
  RIG_WRITE(rig, 0, 251UL * 7, 1, 30, 20, 10, 8, 0.8f, 0.1f, 0.5f);
  g_autoptr(OmResults) results = rig_decode(rig);
  g_assert_cmpint(assert_object(results, 0, NULL, 0.4f, BOX(25, 16, 10, 8))->class_id, ==, 1);

  g_autoptr(Rig) yolox = rig_new("yolov5", 64, 64, "output:1,84,7");
  RIG_WRITE(yolox, 0, 83UL * 7, 1, -0.3f, 0.2f, 1.1f, 0.9f);
  rig_refuse(yolox, "set family on ominfer to yolox");
}

static void test_yolov8(void)
{
  g_autoptr(Rig) rig = rig_new("yolo11", 64, 64, "output0:1,84,84");
  RIG_WRITE(rig, 0, 5, 84, 30, 20, 10, 8, 0.6f, 0.9f, 0.9f);
  RIG_WRITE(rig, 0, 6, 84, 31, 20, 10, 8, 0, 0.8f);
  RIG_WRITE(rig, 0, 83, 84, 30, 20, 10, 8, 0.5f);
  g_autoptr(OmResults) results = rig_decode(rig);
  g_assert_cmpuint(results->objects->len, ==, 2);
  assert_object(results, 0, "bicycle", 0.9f, BOX(25, 16, 10, 8));
  assert_object(results, 1, "person", 0.5f, BOX(25, 16, 10, 8));
}

static void test_end_to_end(void)
{
  g_autoptr(Rig) rig = rig_new("yolo26", 64, 64, "output0:1,300,6");
  RIG_WRITE(rig, 0, 0, 1, 10, 20, 30, 50, 0.9f, 5, 10, 21, 30, 50, 0.8f, 5);
  g_autoptr(OmResults) results = rig_decode(rig);
  assert_object(results, 0, NULL, 0.9f, BOX(10, 20, 20, 30));
  g_assert_cmpint(assert_object(results, 1, NULL, 0.8f, BOX(10, 21, 20, 29))->class_id, ==, 5);
}

static void test_pose(void)
{
  g_autoptr(Rig) planes = rig_new("yolov8-pose", 64, 64, "output0:1,56,84");
  g_autoptr(Rig) rows = rig_new("yolo26-pose", 64, 64, "output0:1,300,57");
  RIG_WRITE(planes, 0, 7, 84, 30, 30, 10, 8, 0.9f, 3, 18, 0.1f, 33, 34, 0.7f);
  RIG_WRITE(rows, 0, 57, 1, 25, 26, 35, 34, 0.9f, 0, 3, 18, 0.1f, 33, 34, 0.7f);
  for (int i = 0; i < 2; i++) {
    rig_set_frame(i ? rows : planes, &(OmFrame){.width = 128, .height = 64});
    g_autoptr(OmResults) results = rig_decode(i ? rows : planes);
    OmObject *person = assert_object(results, 0, i ? NULL : "person", 0.9f, BOX(50, 20, 20, 16));
    g_assert_cmpuint(person->keypoints->len, ==, 17);
    assert_keypoint(person, 0, 6, 4, 0.1f);
    assert_keypoint(person, 1, 66, 36, 0.7f);
  }
  g_autoptr(Rig) many_classes = rig_new("yolov8-pose", 64, 64, "output0:1,135,84");
  rig_refuse(many_classes, "keypoint-shape");
}

/* Each of these divides into one class and points of three values, and is something else. */
static void test_pose_of_unstated_shape(void)
{
  g_autoptr(Rig) four_classes = rig_new("yolov8-pose", 64, 64, "output0:1,11,84");
  RIG_WRITE(four_classes, 0, 7, 84, 30, 30, 10, 8, 0, 0.9f, 0, 0, 33, 34, 0.7f);
  rig_refuse(four_classes, "keypoint-shape");
  RIG_WRITE(four_classes, 0, 7, 84, 30, 30, 10, 8, 0.9f, 0);
  rig_refuse(four_classes, "keypoint-shape");
  four_classes->options.labels = write_file("four", "a\nb\nc\nd");
  g_autoptr(OmResults) results = rig_decode(four_classes);
  assert_keypoint(assert_object(results, 0, "a", 0.9f, BOX(25, 26, 10, 8)), 0, 33, 34, 0.7f);

  g_autoptr(Rig) pairs = rig_new("yolov8-pose", 64, 64, "output0:1,11,84");
  RIG_WRITE(pairs, 0, 7, 84, 30, 30, 10, 8, 0.9f, 26, 27, 28, 29, 30, 31);
  rig_refuse(pairs, "keypoint-shape");
  g_autoptr(Rig) rows_of_pairs = rig_new("yolo26-pose", 64, 64, "output0:1,300,12");
  RIG_WRITE(rows_of_pairs, 0, 0, 1, 25, 26, 35, 34, 0.9f, 0, 26, 27, 28, 29, 30, 31);
  rig_refuse(rows_of_pairs, "keypoint-shape");

  g_autoptr(Rig) one_class = rig_new("yolov8-pose", 64, 64, "output0:1,11,84");
  RIG_WRITE(one_class, 0, 7, 84, 30, 30, 10, 8, 0.9f, 26, 27, 1, 29, 30, 1);
  one_class->options.labels = four_classes->options.labels;
  rig_refuse(one_class, "keypoint-shape");
}

static void test_masks(void)
{
  g_autoptr(Rig) rig = rig_new("yolov8-seg", 64, 64, "output0:1,7,84 output1:1,2,16,16");
  /* Twice the first prototype less the second is positive left of x = 32. */
  rig_fill(rig, 1, 1);
  for (size_t row = 0; row < 16; row++)
    RIG_WRITE(rig, 1, row * 16 + 8, 1, 0, 0, 0, 0, 0, 0, 0, 0);
  RIG_WRITE(rig, 0, 3, 84, 30, 20, 20, 8, 0.9f, 2, -1);
  rig_set_frame(rig, &(OmFrame){.width = 128, .height = 128});
  g_autoptr(OmResults) results = rig_decode(rig);
  OmMask *mask = &assert_object(results, 0, NULL, 0.9f, BOX(40, 32, 40, 16))->mask;
  assert_box(&mask->area, 40, 32, 40, 16);
  g_assert_true(om_shape_equal(&mask->pixels->shape, OM_SHAPE(8, 20)));
  for (int i = 0; i < 8 * 20; i++)
    g_assert_cmpint(((uint8_t *)mask->pixels->data)[i], ==, i % 20 < 12 ? 255 : 0);
}

static void test_oriented(void)
{
  g_autoptr(Rig) rig = rig_new("yolov8-obb", 64, 64, "output0:1,6,84");
  /* The first two cross and have the same bounds; the third lies on the first. */
  RIG_WRITE(rig, 0, 0, 84, 32, 32, 40, 4, 0.9f, G_PI_4);
  RIG_WRITE(rig, 0, 1, 84, 32, 32, 40, 4, 0.8f, -G_PI_4);
  RIG_WRITE(rig, 0, 2, 84, 33, 33, 40, 4, 0.7f, G_PI_4);
  rig_set_frame(rig, &(OmFrame){.width = 128, .height = 128});
  g_autoptr(OmResults) results = rig_decode(rig);
  g_assert_cmpuint(results->objects->len, ==, 2);
  float side = 88 / G_SQRT2;
  OmRotatedBox *box =
      &assert_object(results, 1, NULL, 0.8f, BOX(64 - side / 2, 64 - side / 2, side, side))->rotated;
  assert_box(BOX(box->centre_x, box->centre_y, box->width, box->height), 64, 64, 80, 8);
  g_assert_cmpfloat_with_epsilon(box->angle, -G_PI_4, 1e-5);
}

static void test_yunet(void)
{
  g_autoptr(Rig) rig = rig_new("yunet", 64, 32,
                               "a:1,32,1 b:1,8,1 c:1,2,1 d:1,32,1 e:1,8,1 f:1,2,1 g:1,32,4 h:1,8,4 i:1,2,4 "
                               "j:1,32,10 k:1,8,10 l:1,2,10");
  /* Stride 16, column 2, row 1. */
  RIG_WRITE(rig, 1, 6, 1, 1.5f);
  RIG_WRITE(rig, 4, 6, 1, 0.64f);
  RIG_WRITE(rig, 7, 24, 1, 0.5f, 0, logf(2), 0);
  RIG_WRITE(rig, 10, 68, 1, 0.25f, -0.5f);
  g_autoptr(OmResults) results = rig_decode(rig);
  assert_keypoint(assert_object(results, 0, "face", 0.8f, BOX(24, 8, 32, 16)), 4, 36, 8, 1);
}

static void test_nanodet_plus(void)
{
  g_autoptr(Rig) rig = rig_new("nanodet", 64, 64, "output:1,85,34");
  /* Stride 8, column 4, row 4. Level logits mean 3.5 bins; the left side has its peak at 1. */
  RIG_WRITE(rig, 0, 36UL * 34, 1, 0, 0.9f, 0, 200);
  g_autoptr(OmResults) results = rig_decode(rig);
  assert_object(results, 0, NULL, 0.9f, BOX(24, 4, 36, 56));
}

static void test_ssd(void)
{
  g_autoptr(Rig) named = rig_new("ssd", 100, 50,
                                 "detection_scores;0:1,3 num_detections;0:1 detection_classes;0:1,3 "
                                 "detection_boxes;0:1,3,4");
  g_autoptr(Rig) unnamed = rig_new("ssd", 100, 50, "a:1,3 b:1 c:1,3 d:1,3,4");
  for (int i = 0; i < 2; i++) {
    Rig *rig = i ? unnamed : named;
    RIG_WRITE(rig, 0, 0, 1, 0.9f, 0.8f);
    RIG_WRITE(rig, 1, 0, 1, 1);
    RIG_WRITE(rig, 2, 0, 1, 13, 1);
    RIG_WRITE(rig, 3, 0, 1, 0.2f, 0.1f, 0.6f, 0.5f, 0, 0, 1, 1);
    g_autoptr(OmResults) results = rig_decode(rig);
    g_assert_cmpuint(results->objects->len, ==, 1);
    g_assert_cmpint(assert_object(results, 0, NULL, 0.9f, BOX(10, 10, 40, 20))->class_id, ==, 13);
  }
}

static void test_detr(void)
{
  g_autoptr(Rig) rig = rig_new(NULL, 100, 50, "logits:1,2,92 pred_boxes:1,2,4");
  rig_fill(rig, 0, -50);
  RIG_WRITE(rig, 0, 3, 88, logf(3), 0);
  RIG_WRITE(rig, 0, 92 + 3, 88, 0, logf(9));
  RIG_WRITE(rig, 1, 0, 1, 0.5f, 0.5f, 0.2f, 0.4f, 0.1f, 0.1f, 0.1f, 0.1f);
  g_autoptr(OmResults) results = rig_decode(rig);
  g_assert_cmpuint(results->objects->len, ==, 1);
  assert_object(results, 0, "car", 0.75f, BOX(40, 15, 20, 20));
}

static void test_rtdetr(void)
{
  g_autoptr(Rig) pair = rig_new("rtdetr", 100, 50, "logits:1,1,80 pred_boxes:1,1,4");
  g_autoptr(Rig) scores = rig_new("rtdetr", 100, 50, "output0:1,1,84");
  g_autoptr(Rig) chosen = rig_new("rtdetr", 100, 50, "output0:1,1,6");
  RIG_WRITE(pair, 0, 2, 1, logf(3));
  RIG_WRITE(pair, 1, 0, 1, 0.5f, 0.5f, 0.2f, 0.4f);
  RIG_WRITE(scores, 0, 0, 1, 0.5f, 0.5f, 0.2f, 0.4f, 0.1f, 0, 0.75f);
  RIG_WRITE(chosen, 0, 0, 1, 0.5f, 0.5f, 0.2f, 0.4f, 0.75f, 2);
  Rig *rigs[] = {pair, scores, chosen};
  for (guint i = 0; i < G_N_ELEMENTS(rigs); i++) {
    g_autoptr(OmResults) results = rig_decode(rigs[i]);
    assert_object(results, 0, rigs[i] == chosen ? NULL : "car", 0.75f, BOX(40, 15, 20, 20));
  }
}

static void assert_scores(Rig *rig, const char *expected)
{
  g_autoptr(OmResults) results = rig_decode(rig);
  g_autoptr(GString) text = g_string_new(NULL);
  for (guint i = 0; results->classes && i < results->classes->len; i++) {
    OmClass *found = &g_array_index(results->classes, OmClass, i);
    g_string_append_printf(text, "%s%d=%.0f ", found->label ? found->label : "", found->class_id,
                           found->score * 100);
  }
  g_assert_cmpstr(g_strchomp(text->str), ==, expected);
}

static void test_classes(void)
{
  g_autoptr(Rig) rig = rig_new("classifier", 8, 8, "out:1,3,1,1");
  RIG_WRITE(rig, 0, 0, 1, logf(4), 0, logf(5));
  assert_scores(rig, "2=50 0=40");
  RIG_WRITE(rig, 0, 0, 1, 0.05f, 0.6f, 0.35f);
  assert_scores(rig, "1=60 2=35");
  rig->options.max_classes = 1;
  assert_scores(rig, "1=60");

  g_autoptr(Rig) bytes = rig_new("imagenet", 8, 8, "out:1,1001:uint8");
  RIG_WRITE(bytes, 0, 282, 1, 204);
  assert_scores(bytes, "tabby282=80");
  g_autoptr(Rig) attributes = rig_new("multi-label", 8, 8, "out:1,3");
  RIG_WRITE(attributes, 0, 0, 1, logf(3), -5, logf(9));
  assert_scores(attributes, "2=90 0=75");
  g_autoptr(Rig) chosen = rig_new("classifier", 8, 8, "out:1:int32");
  RIG_WRITE(chosen, 0, 0, 1, 4);
  assert_scores(chosen, "4=100");
}

static void test_heatmaps(void)
{
  g_autoptr(Rig) planar = rig_new("heatmap-pose", 24, 32, "out:1,2,8,6");
  g_autoptr(Rig) packed = rig_new("heatmap-pose", 24, 32, "out:1,8,6,2");
  RIG_WRITE(planar, 0, 2 * 6 + 1, 48 + 3 * 6 + 2, 0.9f, 0.5f);
  RIG_WRITE(packed, 0, (2UL * 6 + 1) * 2, (3 * 6 + 2) * 2 + 1, 0.9f, 0.5f);
  for (int i = 0; i < 2; i++) {
    g_autoptr(OmResults) results = rig_decode(i ? packed : planar);
    OmObject *pose = assert_object(results, 0, NULL, 0.7f, BOX(4, 8, 9, 13));
    assert_keypoint(pose, 0, 4, 8, 0.9f);
    assert_keypoint(pose, 1, 12, 20, 0.5f);
  }
}

static void test_segmentation(void)
{
  /* Of four rows, the letterbox leaves the middle two. Only the second row's last cell has a class. */
  static const struct {
    const char *output;
    size_t index;
    float value;
    uint8_t class_id;
  } cases[] = {{"a:1,3,4,4", 2 * 16 + 7, 1, 2}, {"a:1,4,4,3", 7 * 3 + 2, 1, 2}, {"a:1,4,4:int64", 7, 2, 2},
               {"a:1,1,4,4:uint8", 7, 2, 2},    {"a:1,1,4,4", 7, 0.6f, 1},      {"a:1,4,4,1", 7, 3, 1}};
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(Rig) rig =
        rig_new_from_info(make_info("image:1,3,16,16", cases[i].output),
                          &(OmRecipeSettings){"segmentation", .std = "1", .fit = "letterbox"});
    RIG_WRITE(rig, 0, cases[i].index, 1, cases[i].value);
    rig_set_frame(rig, &(OmFrame){.width = 200, .height = 100});
    g_autoptr(OmResults) results = rig_decode(rig);
    OmTensor *map = results->segmentation.pixels;
    assert_box(&results->segmentation.area, 0, 0, 200, 100);
    uint8_t expected[8] = {[3] = cases[i].class_id};
    g_assert_cmpmem(map->data, om_tensor_size(map), expected, sizeof expected);
  }
}

/* It must not make the probabilities around it pass for logits. */
static void test_one_value_not_finite(void)
{
  for (int i = 0; i < 2; i++) {
    float odd = i ? INFINITY : NAN;
    g_autoptr(Rig) attributes = rig_new("multi-label", 8, 8, "out:1,3");
    RIG_WRITE(attributes, 0, 0, 1, odd, 0.01f, 0.9f);
    assert_scores(attributes, "2=90");
    g_autoptr(Rig) classes = rig_new("classifier", 8, 8, "out:1,2");
    RIG_WRITE(classes, 0, 0, 1, odd, 0.01f);
    assert_scores(classes, "");
    g_autoptr(Rig) map = rig_new("segmentation", 8, 8, "out:1,1,2,2");
    RIG_WRITE(map, 0, 0, 1, odd, 0.01f, 0.9f, 0.2f);
    g_autoptr(OmResults) results = rig_decode(map);
    g_assert_cmpmem(results->segmentation.pixels->data, 4, "\0\0\1\0", 4);
  }
  g_autoptr(Rig) masked = rig_new("classifier", 8, 8, "out:1,3");
  RIG_WRITE(masked, 0, 0, 1, -INFINITY, logf(3), 0);
  assert_scores(masked, "1=75");
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/families/yolox", test_yolox);
  g_test_add_func("/families/yolov5", test_yolov5);
  g_test_add_func("/families/yolov8", test_yolov8);
  g_test_add_func("/families/end-to-end", test_end_to_end);
  g_test_add_func("/families/pose", test_pose);
  g_test_add_func("/families/pose-of-unstated-shape", test_pose_of_unstated_shape);
  g_test_add_func("/families/one-value-not-finite", test_one_value_not_finite);
  g_test_add_func("/families/masks", test_masks);
  g_test_add_func("/families/oriented", test_oriented);
  g_test_add_func("/families/yunet", test_yunet);
  g_test_add_func("/families/nanodet-plus", test_nanodet_plus);
  g_test_add_func("/families/ssd", test_ssd);
  g_test_add_func("/families/detr", test_detr);
  g_test_add_func("/families/rtdetr", test_rtdetr);
  g_test_add_func("/families/classes", test_classes);
  g_test_add_func("/families/heatmaps", test_heatmaps);
  g_test_add_func("/families/segmentation", test_segmentation);
  return g_test_run();
}
