/* What all families share: the way back to the frame, suppression, labels, second stages and bad outputs. */
#include "common.h"

#include <math.h>

static void test_box_in_the_bar_is_clipped(void)
{
  /* The picture covers rows 16 to 48 of the input. */
  g_autoptr(Rig) rig = rig_new("yolo26", 64, 64, "out:1,3,6");
  rig_set_frame(rig, &(OmFrame){.width = 640, .height = 320});
  RIG_WRITE(rig, 0, 0, 1, 0, 0, 64, 15, 0.9f, 0, 10, 15.5f, 20, 30, 0.8f, 0, -5, 40, 20, 60, 0.7f, 0);
  rig->options.max_objects = 2;
  g_autoptr(OmResults) results = rig_decode(rig);
  assert_object(results, 0, NULL, 0.8f, BOX(100, 0, 100, 140));
  assert_object(results, 1, NULL, 0.7f, BOX(0, 240, 200, 80));
}

static void test_inverts_every_mapping(void)
{
  g_autoptr(Rig) rig = rig_new("yolo26-pose", 96, 64, "out:1,1,9");
  RIG_WRITE(rig, 0, 0, 1, 10, 20, 60, 40, 0.9f, 0, 30, 25, 1);
  for (int i = 0; i < 200; i++) {
    OmFrame frame = {.width = 321,
                     .height = 241,
                     .orientation = i % 8,
                     .par_n = 1 + i % 3,
                     .par_d = 2,
                     .crop = {g_test_rand_int_range(0, 99), 7, g_test_rand_int_range(60, 200), 190}};
    g_assert_true(om_mapping_init(&rig->mapping, &frame, 96, 64, i / 8 % 4, NULL));
    const OmRect *view = &rig->mapping.content;
    float box[4] = {10, 20, 50, 20}, x = 30, y = 25;
    gboolean visible = om_mapping_box_to_frame(&rig->mapping, box) && view->x + view->width > 10;
    om_mapping_point_to_frame(&rig->mapping, &x, &y);
    /* The frame was scaled on the way. */
    g_autoptr(OmResults) results = om_results_new(642, 241);
    g_assert_true(rig_run(rig, 0, results, NULL));
    g_assert_cmpuint(results->objects->len, ==, visible);
    if (visible)
      assert_keypoint(assert_object(results, 0, NULL, 0.9f, BOX(2 * box[0], box[1], 2 * box[2], box[3])), 0,
                      2 * x, y, 1);
  }
}

static void test_aipp_window(void)
{
  OmModelInfo *info = make_info("image:1,150,200,1:uint8", "out:1,1,6");
  OmAipp aipp = {.format = OM_AIPP_NV12,
                 .source_width = 200,
                 .source_height = 100,
                 .crop = TRUE,
                 .crop_x = 50,
                 .crop_y = 20,
                 .crop_width = 64,
                 .crop_height = 56,
                 .pad = TRUE,
                 .pad_top = 8};
  info->inputs[0].aipp = g_memdup2(&aipp, sizeof aipp);
  g_autoptr(Rig) rig = rig_new_from_info(info, &(OmRecipeSettings){"yolo26"});
  RIG_WRITE(rig, 0, 0, 1, 10, 10, 20, 30, 0.9f, 0);
  g_autoptr(OmResults) results = rig_decode(rig);
  assert_object(results, 0, NULL, 0.9f, BOX(60, 22, 10, 20));
}

static void test_suppression_matches_plain_greedy(void)
{
  enum { COUNT = 1344, SIDE = 256 };
  static const float thresholds[] = {0, 0.05f, 0.3f, 0.45f, 0.8f, 1};
  for (guint round = 0; round < 3 * G_N_ELEMENTS(thresholds); round++) {
    g_autoptr(Rig) rig = rig_new("yolov8", SIDE, SIDE, "out:1,6,1344");
    rig->options.iou_threshold = thresholds[round / 3];
    rig->options.max_objects = round % 2 ? OM_MAX_OBJECTS : 50;
    OmObject kept[COUNT];
    guint n_kept = 0;
    for (guint i = 0; i < COUNT; i++) {
      int largest = 6 << 2 * g_test_rand_int_range(0, (int)round % 3 + 1);
      float width = g_test_rand_int_range(2, largest), height = g_test_rand_int_range(2, largest);
      OmObject object = {.class_id = g_test_rand_bit(),
                         .score = 1 - (float)i / 2048,
                         .box = {g_test_rand_int_range(0, SIDE - (int)width),
                                 g_test_rand_int_range(0, SIDE - (int)height), width, height}};
      RIG_WRITE(rig, 0, i * 11 % COUNT, COUNT, object.box.x + width / 2, object.box.y + height / 2, width,
                height, object.class_id ? 0 : object.score, object.class_id ? object.score : 0);
      gboolean keep = n_kept < rig->options.max_objects;
      for (guint j = 0; keep && j < n_kept; j++)
        keep = kept[j].class_id != object.class_id ||
               om_box_iou(&kept[j].box, &object.box) <= rig->options.iou_threshold;
      if (keep)
        kept[n_kept++] = object;
    }
    g_autoptr(OmResults) results = rig_decode(rig);
    g_assert_cmpuint(results->objects->len, ==, n_kept);
    for (guint i = 0; i < n_kept; i++)
      assert_object(results, i, NULL, kept[i].score, &kept[i].box);
  }
}

/* Each box has a weaker twin a little way off, which is often in another cell of the search. */
static void test_oriented_twins_are_suppressed(void)
{
  enum { COUNT = 1344, PAIRS = 64 };
  g_autoptr(Rig) rig = rig_new("yolov8-obb", 256, 256, "out:1,6,1344");
  for (int i = 0; i < PAIRS; i++) {
    int row = i / 8;
    float x = i % 8 * 32 + g_test_rand_int_range(10, 20), y = row * 32 + g_test_rand_int_range(10, 20);
    float length = g_test_rand_int_range(4, 20), angle = g_test_rand_double_range(0, G_PI);
    RIG_WRITE(rig, 0, i, COUNT, x, y, length, 3, 0.9f, angle);
    RIG_WRITE(rig, 0, PAIRS + i, COUNT, x + cosf(angle) * length / 4, y + sinf(angle) * length / 4, length, 3,
              0.5f, angle);
  }
  g_autoptr(OmResults) results = rig_decode(rig);
  g_assert_cmpuint(results->objects->len, ==, PAIRS);
  g_assert_cmpfloat(om_results_get_object(results, PAIRS - 1)->score, ==, 0.9f);
}

static void test_labels_and_filter(void)
{
  g_autoptr(Rig) rig = rig_new("yolov8", 64, 64, "out:1,7,84");
  RIG_WRITE(rig, 0, 0, 84, 10, 10, 4, 4, 0.9f);
  RIG_WRITE(rig, 0, 1, 84, 20, 10, 4, 4, 0, 0.8f);
  RIG_WRITE(rig, 0, 2, 84, 30, 10, 4, 4, 0, 0, 0.7f);
  rig->options.classes = "cat";
  rig_refuse(rig, "it has no labels");
  rig->options.labels = write_file("labels", "__background__\ncat\nÉlan noir\n狗\n");
  rig->options.classes = " élan NOIR, 2,";
  g_autoptr(OmResults) results = rig_decode(rig);
  assert_object(results, 0, "Élan noir", 0.8f, BOX(18, 8, 4, 4));
  assert_object(results, 1, "狗", 0.7f, BOX(28, 8, 4, 4));
  rig->options.classes = "3";
  rig_refuse(rig, "classes names '3'");
  rig->options.labels = write_file("short", "a\nb\n");
  rig_refuse(rig, "has 3 classes, but there are 2 labels in");

  g_autoptr(Rig) open = rig_new("yolo26", 64, 64, "out:1,1,6");
  RIG_WRITE(open, 0, 0, 1, 0, 0, 9, 9, 1, 4);
  open->options.labels = rig->options.labels;
  rig_refuse(open, "at least 5 classes");
}

static void test_classifier_without_a_likely_class(void)
{
  g_autoptr(Rig) rig = rig_new("classifier", 8, 8, "out:1,10");
  rig_fill(rig, 0, 2);
  g_autoptr(OmResults) results = rig_decode(rig);
  g_assert_nonnull(results->classes);
  g_assert_cmpuint(results->classes->len, ==, 0);
}

static void test_second_stage(void)
{
  g_autoptr(OmResults) results = om_results_new(200, 100);
  om_results_add_object(results, &(OmObject){.box = {0, 0, 9, 9}});
  guint id = om_results_add_object(results, &(OmObject){.box = {100, 20, 40, 40}})->id;
  g_autoptr(Rig) classes = rig_new("classifier", 8, 8, "out:1,2");
  g_autoptr(Rig) attributes = rig_new("multi-label", 8, 8, "out:1,2");
  g_autoptr(Rig) embedding = rig_new("embedding", 8, 8, "out:1,2");
  g_autoptr(Rig) pose = rig_new("heatmap-pose", 8, 8, "out:1,1,2,2");
  g_autoptr(Rig) mask = rig_new("segmentation", 8, 8, "out:1,1,2,2");
  g_autoptr(Rig) detector = rig_new("yolo26", 8, 8, "out:1,1,6");
  RIG_WRITE(classes, 0, 0, 1, 0.1f, 0.9f);
  RIG_WRITE(attributes, 0, 0, 1, 0.8f, 0);
  RIG_WRITE(embedding, 0, 0, 1, 3, -4);
  RIG_WRITE(pose, 0, 1, 1, 0.5f);
  RIG_WRITE(mask, 0, 1, 1, 0.9f);
  RIG_WRITE(detector, 0, 0, 1, 4, 4, 20, 6, 0.9f, 0);
  Rig *rigs[] = {classes, attributes, classes, embedding, pose, mask, detector};
  for (guint i = 0; i < G_N_ELEMENTS(rigs); i++) {
    rig_set_frame(rigs[i], &(OmFrame){.width = 200, .height = 100, .crop = {100, 20, 40, 40}});
    g_assert_true(rig_run(rigs[i], id, results, NULL));
  }
  g_assert_true(rig_run(detector, 77, results, NULL));

  g_assert_cmpuint(results->objects->len, ==, 3);
  g_assert_cmpuint(assert_object(results, 2, NULL, 0.9f, BOX(120, 40, 20, 10))->parent, ==, id);
  OmObject *parent = om_results_find_object(results, id);
  g_assert_cmpuint(parent->classes->len, ==, 2);
  g_assert_cmpstr(g_array_index(parent->classes, OmClass, 0).source, ==, "multi-label");
  g_assert_cmpint(g_array_index(parent->classes, OmClass, 1).class_id, ==, 1);
  g_assert_cmpfloat_with_epsilon(((float *)parent->embedding->data)[1], -0.8, 1e-6);
  assert_keypoint(parent, 0, 120, 20, 0.5f);
  assert_box(&parent->mask.area, 100, 20, 40, 40);
  g_assert_cmpmem(parent->mask.pixels->data, 4, "\0\xff\0\0", 4);
  g_assert_true(!results->classes && !results->embedding && !results->segmentation.pixels &&
                !results->analysed);
}

static const char *const examples[][2] = {
    {"yolox", "a:1,84,9"},
    {"yolov5", "a:1,252,9 b:1,2,16,16"},
    {"yolov8", "a:1,9,84"},
    {"yolov8", "a:1,20,6"},
    {"yolov8-pose", "a:1,11,84"},
    {"yolov8-seg", "a:1,9,84 b:1,3,16,16"},
    {"yolov8-obb", "a:1,7,84"},
    {"yolov8-obb", "a:1,20,7"},
    {"yunet", "a:1,64,1 a:1,16,1 a:1,4,1 a:1,64,1 a:1,16,1 a:1,4,1 a:1,64,4 a:1,16,4 a:1,4,4 a:1,64,10 "
              "a:1,16,10 a:1,4,10"},
    {"ultraface", "a:1,50,2 b:1,50,4"},
    {"nanodet", "a:1,64,3 a:1,64,32 a:1,16,3 a:1,16,32"},
    {"nanodet", "a:1,85,35"},
    {"fastestdet", "a:1,8,4,4"},
    {"ssd", "a:1,9,4 b:1,9 c:1,9 d:1"},
    {"deim", "a:1,9 b:1,9,4 c:1,9"},
    {"detr", "a:1,9,3 b:1,9,4"},
    {"rtdetr", "a:1,9,3 b:1,9,4"},
    {"rtdetr", "a:1,9,8"},
    {"classifier", "a:1,9"},
    {"multi-label", "a:1,9"},
    {"embedding", "a:1,9"},
    {"heatmap-pose", "a:1,3,16,16"},
    {"segmentation", "a:1,16,16,5"},
    {"segmentation", "a:1,1,16,16"},
    {"deeplab", "a:1,5,16,16"},
    {"yolox-decoded", "a:1,84,9"},
    {"yolov8-cls", "a:1,9"},
    {"imagenet", "a:1,9"},
    {"openvino-reid", "a:1,9"},
};

static void test_every_family_has_an_example(void)
{
  g_autofree char *list = om_family_list();
  g_auto(GStrv) names = g_strsplit(list, ", ", -1);
  for (char **name = names; *name; name++) {
    gboolean found = g_str_equal(*name, "raw") || g_str_equal(*name, "moths");
    for (guint i = 0; i < G_N_ELEMENTS(examples); i++)
      found |= g_str_equal(*name, examples[i][0]);
    if (!found)
      g_test_fail_printf("%s has none", *name);
  }
}

static void test_not_finite_gives_nothing(void)
{
  static const float values[] = {NAN, INFINITY, -INFINITY};
  for (guint i = 0; i < G_N_ELEMENTS(examples) * 3; i++) {
    g_autoptr(Rig) rig = rig_new(examples[i / 3][0], 64, 64, examples[i / 3][1]);
    for (guint output = 0; output < rig->tensors->len; output++)
      rig_fill(rig, output, values[i % 3]);
    rig->options.threshold = 0;
    g_autoptr(OmResults) results = rig_decode(rig);
    const OmTensor *map = results->segmentation.pixels;
    for (size_t cell = 0; map && cell < om_tensor_count(map); cell++)
      g_assert_cmpint(((uint8_t *)map->data)[cell], ==, 0);
    g_assert_cmpuint(results->objects->len, ==, 0);
    g_assert_true(!results->classes && !results->embedding);
  }
}

static void assert_finite(const void *floats, size_t count)
{
  for (size_t i = 0; i < count; i++)
    g_assert_true(isfinite(((const float *)floats)[i]));
}

static void assert_sound(const OmResults *results)
{
  const OmObject *object;
  for (guint i = 0; (object = om_results_get_object(results, i)); i++) {
    const OmBox *box = &object->box;
    g_assert_true(box->x >= 0 && box->width > 0 && box->x + box->width <= results->width + 0.01f);
    g_assert_true(box->y >= 0 && box->height > 0 && box->y + box->height <= results->height + 0.01f);
    assert_finite(&object->score, 1);
    assert_finite(&object->rotated, 5);
    assert_finite(&object->mask.area, 4);
    if (object->keypoints)
      assert_finite(object->keypoints->data, 3 * (size_t)object->keypoints->len);
  }
  assert_finite(&results->segmentation.area, 4);
  if (results->embedding)
    assert_finite(results->embedding->data, om_tensor_count(results->embedding));
  for (guint i = 0; results->classes && i < results->classes->len; i++)
    g_assert_true(isfinite(g_array_index(results->classes, OmClass, i).score));
}

static void scramble(Rig *rig, guint output, gboolean reshape)
{
  static const float odd[] = {NAN, INFINITY, -INFINITY, 3e38f, -3e38f, 1e-40f, 0, 1, 2, 9};
  static const OmType types[] = {OM_TYPE_FLOAT32, OM_TYPE_FLOAT32, OM_TYPE_FLOAT16, OM_TYPE_INT64,
                                 OM_TYPE_UINT8};
  g_autoptr(OmTensor) old = rig->tensors->pdata[output];
  OmShape shape = old->shape;
  if (reshape && g_test_rand_bit())
    shape.dims[g_test_rand_int_range(0, shape.rank)] = g_test_rand_int_range(0, 8);
  else if (reshape)
    shape.rank = g_test_rand_int_range(0, shape.rank + 2);
  g_autoptr(OmTensor) values = om_tensor_new(OM_TYPE_FLOAT32, &shape, NULL);
  for (size_t i = 0, count = om_tensor_count(values); i < count; i++) {
    int pick = g_test_rand_int_range(0, 40);
    ((float *)values->data)[i] = pick < 10 ? odd[pick] : (float)g_test_rand_double_range(0, 1);
  }
  rig->tensors->pdata[output] = om_tensor_convert(values, types[g_test_rand_int_range(0, 5)], NULL);
}

static void test_any_outputs_are_safe(void)
{
  guint decoded = 0, refused = 0, count = G_N_ELEMENTS(examples);
  for (guint round = 0; round < 120 * count; round++) {
    guint shapes = round / count % 4 ? round % count : (guint)g_test_rand_int_range(0, (int)count);
    g_autoptr(Rig) rig = rig_new(examples[round % count][0], 64, 64, examples[shapes][1]);
    for (guint output = 0; output < rig->tensors->len; output++)
      scramble(rig, output, g_test_rand_int_range(0, 2 * (int)rig->tensors->len) == 0);
    rig->options.threshold = g_test_rand_bit() ? 0 : 0.3f;
    rig_set_frame(rig,
                  &(OmFrame){.width = g_test_rand_int_range(1, 300), .height = 99, .orientation = round % 8});
    g_autoptr(OmResults) results = om_results_new(rig->mapping.frame_width, 99);
    g_autoptr(GError) error = NULL;
    g_assert_true(rig_run(rig, 0, results, &error) == !error);
    om_results_rescale(results, 4 * results->width, 4 * results->height);
    assert_sound(results);
    decoded += results->objects->len > 0;
    refused += error != NULL;
  }
  g_assert_cmpuint(decoded, >, 300);
  g_assert_cmpuint(refused, >, 300);
}

static void test_far_keypoints_stay_finite(void)
{
  g_autoptr(Rig) rig = rig_new("yolo26-pose", 64, 64, "out:1,1,9");
  RIG_WRITE(rig, 0, 0, 1, 10, 20, 60, 40, 0.9f, 0, 2e38f, 25, 1);
  g_autoptr(OmResults) results = rig_decode(rig);
  om_results_rescale(results, 640, 640);
  assert_keypoint(om_results_get_object(results, 0), 0, 0, 0, 0);
}

static void test_limits(void)
{
  g_autoptr(Rig) crowd = rig_new("yolo26", 64, 64, "out:1,10007,6");
  for (size_t i = 0; i < 10007; i++)
    RIG_WRITE(crowd, 0, 6 * i, 1, 0, 0, 9, 9, 1);
  crowd->options.max_objects = OM_MAX_OBJECTS;
  g_autoptr(OmResults) results = rig_decode(crowd);
  g_assert_cmpuint(results->objects->len, ==, 10000);
  crowd->options.max_objects++;
  rig_refuse(crowd, "from 1 to 10000");

  /* Its values are never read. */
  g_autoptr(Rig) large = rig_new("classifier", 8, 8, "out:1,1");
  om_tensor_unref(large->tensors->pdata[0]);
  large->tensors->pdata[0] = om_tensor_new(OM_TYPE_UINT8, OM_SHAPE(1, (1 << 26) + 1), NULL);
  rig_refuse(large, "more than the 67108864 values");

  g_autoptr(Rig) channels = rig_new("segmentation", 8, 8, "out:1,257,2,2");
  rig_refuse(channels, "257 classes, and a map holds at most 256");
  g_autoptr(Rig) numbers = rig_new("segmentation", 8, 8, "out:1,2,2:int64");
  RIG_WRITE(numbers, 0, 3, 1, 255);
  om_results_free(rig_decode(numbers));
  RIG_WRITE(numbers, 0, 3, 1, 256);
  rig_refuse(numbers, "at least 257 classes, and a map holds at most 256");
}

static void test_sources_live_with_the_results(void)
{
  g_autoptr(Rig) detector = rig_new("yolo26", 8, 8, "out:1,1,6");
  g_autoptr(Rig) classifier = rig_new("classifier", 8, 8, "out:1,2");
  RIG_WRITE(detector, 0, 0, 1, 0, 0, 4, 4, 0.9f, 0);
  OmResults *results = om_results_new(8, 8);
  for (int i = 0; i < 2; i++) {
    Rig *rig = i ? classifier : detector;
    g_autofree char *name = g_strdup_printf("ominfer%d", 70 + i);
    g_autoptr(OmDecoder) decoder = om_decoder_new(rig->recipe, NULL, NULL);
    OmOutputs outputs = {(OmTensor **)rig->tensors->pdata, 1, &rig->mapping, .source = name};
    g_assert_true(om_decoder_run(decoder, &outputs, results, NULL));
    g_assert_cmpuint(g_quark_try_string(name), ==, 0);
  }
  g_autoptr(OmResults) copy = om_results_copy(results);
  om_results_free(results);
  g_assert_cmpstr(om_results_get_object(copy, 0)->source, ==, "ominfer70");
  g_assert_cmpstr(g_array_index(copy->classes, OmClass, 1).source, ==, "ominfer71");
}

static void test_misfits(void)
{
  static const char *const cases[][2] = {{"yolox", "a:1,84,8400"},      {"yolov5", "a:1,84,8400"},
                                         {"yolov8", "a:1,8400,85"},     {"yolov8", "a:1,25200,6"},
                                         {"yunet", "a:1,8400,85"},      {"ultraface", "a:1,8400,85"},
                                         {"nanodet", "a:1,84,8400"},    {"imagenet", "a:1,8400,85"},
                                         {"fastestdet", "a:1,8400,85"}, {"deeplab", "a:1,8400,85"}};
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(Rig) rig = rig_new(cases[i][0], 640, 640, cases[i][1]);
    rig_refuse(rig, cases[i][1] + 2);
    rig_refuse(rig, "set family");
  }
  g_autoptr(Rig) raw = rig_new("raw", 8, 8, "a:1,7");
  rig_refuse(raw, "outputs [1,7]; set family on ominfer to one of yolox, ");
}

static gboolean decode_own(OmDecoder *decoder, OmTensor *const *tensors, guint n_tensors,
                           const OmMapping *mapping, gpointer user_data, GError **error)
{
  const float *values = tensors[0]->data;
  if (values[0] < 0)
    return om_fail(error, OM_ERROR_INVALID, "%s", (const char *)user_data);
  om_decoder_add_object(decoder, 1, 0.5f, BOX(values[0], 0, 4, 4), &(OmKeypoint){1, 1, 1}, 1);
  om_decoder_add_object(decoder, 0, 0.1f, BOX(0, 0, 8, 8), NULL, 0);
  om_decoder_add_object(decoder, 1, 0.9f, BOX(values[0], 0, 4, 5), &(OmKeypoint){3, 2, 1}, 1);
  om_decoder_add_class(decoder, 0, 0.6f);
  return TRUE;
}

static void test_own_decoder(void)
{
  g_autoptr(GError) error = NULL;
  OmRecipeSettings defaults = {.std = "255", .labels = write_file("own", "day\nmoth\n")};
  g_assert_true(om_family_register("Moths", &defaults, decode_own, "no moths", NULL));
  g_assert_false(om_family_register("yolo11", NULL, decode_own, NULL, &error));
  assert_message(error, "is taken");

  g_autoptr(Rig) rig =
      rig_new_from_info(make_info("image:1,3,8,8", "out:1:float16"), &(OmRecipeSettings){"moths"});
  RIG_WRITE(rig, 0, 0, 1, 2);
  rig_set_frame(rig, &(OmFrame){.width = 80, .height = 80});
  g_autoptr(OmResults) results = rig_decode(rig);
  g_assert_cmpuint(results->objects->len, ==, 1);
  assert_keypoint(assert_object(results, 0, "moth", 0.9f, BOX(20, 0, 40, 50)), 0, 30, 20, 1);
  g_assert_cmpstr(g_array_index(results->classes, OmClass, 0).label, ==, "day");
  RIG_WRITE(rig, 0, 0, 1, -1);
  rig_refuse(rig, "no moths");
}

static void test_results_follow_the_frame(void)
{
  g_autoptr(OmResults) results = om_results_new(100, 50);
  OmObject object = {
      .box = {10, 10, 30, 20},
      .rotated = {25, 20, 30, 20, 0},
      .keypoints = g_array_new(FALSE, FALSE, sizeof(OmKeypoint)),
      .mask = {om_tensor_new_copy(OM_TYPE_UINT8, OM_SHAPE(2, 3), "abcdef", 6, NULL), {10, 10, 30, 20}}};
  g_array_append_vals(object.keypoints, &(OmKeypoint){10, 12, 1}, 1);
  om_results_add_object(results, &(OmObject){.box = {80, 0, 9, 9}});
  om_results_add_object(results, &object);
  om_object_clear(&object);

  /* A quarter turn clockwise, of which the top half is kept. */
  g_autoptr(OmResults) turned = om_results_copy(results);
  om_results_transform(turned, &(OmAffine){0, -1, 50, 1, 0, 0}, 50, 50);
  g_assert_null(om_results_find_object(turned, 1));
  OmObject *moved = assert_object(turned, 0, NULL, 0, BOX(20, 10, 20, 30));
  g_assert_true(om_results_find_object(turned, 2) == moved);
  assert_keypoint(moved, 0, 38, 10, 1);
  g_assert_cmpmem(moved->mask.pixels->data, 6, "daebfc", 6);
  g_assert_cmpfloat_with_epsilon(moved->rotated.angle, G_PI_2, 1e-6);
  g_assert_cmpuint(om_results_add_object(turned, moved)->id, ==, 3);

  om_results_rescale(results, 200, 150);
  assert_keypoint(assert_object(results, 1, NULL, 0, BOX(20, 30, 60, 60)), 0, 20, 36, 1);
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/decoder/box-in-the-bar-is-clipped", test_box_in_the_bar_is_clipped);
  g_test_add_func("/decoder/inverts-every-mapping", test_inverts_every_mapping);
  g_test_add_func("/decoder/aipp-window", test_aipp_window);
  g_test_add_func("/decoder/suppression-matches-plain-greedy", test_suppression_matches_plain_greedy);
  g_test_add_func("/decoder/oriented-twins-are-suppressed", test_oriented_twins_are_suppressed);
  g_test_add_func("/decoder/labels-and-filter", test_labels_and_filter);
  g_test_add_func("/decoder/second-stage", test_second_stage);
  g_test_add_func("/decoder/not-finite-gives-nothing", test_not_finite_gives_nothing);
  g_test_add_func("/decoder/any-outputs-are-safe", test_any_outputs_are_safe);
  g_test_add_func("/decoder/every-family-has-an-example", test_every_family_has_an_example);
  g_test_add_func("/decoder/far-keypoints-stay-finite", test_far_keypoints_stay_finite);
  g_test_add_func("/decoder/limits", test_limits);
  g_test_add_func("/decoder/sources-live-with-the-results", test_sources_live_with_the_results);
  g_test_add_func("/decoder/misfits", test_misfits);
  g_test_add_func("/decoder/own-decoder", test_own_decoder);
  g_test_add_func("/decoder/results-follow-the-frame", test_results_follow_the_frame);
  g_test_add_func("/decoder/no-likely-class", test_classifier_without_a_likely_class);
  return g_test_run();
}
