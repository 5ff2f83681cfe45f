#include "fixture.h"

#include <math.h>

#define BOX ((OmBox){100, 80, 120, 100})
#define FIRST_COLOUR 0x4CE675

/* A frame as RGB or YUV, whichever it is, with 8 bits a sample by gst-video's own conversion. */
typedef struct {
  GstVideoInfo info;
  guint8 *pixels;
} Picture;

static void picture_clear(Picture *picture)
{
  g_free(picture->pixels);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Picture, picture_clear)

/* @buffer: (transfer full) */
static Picture look(Rig *rig, GstBuffer *buffer)
{
  Picture picture;
  gst_video_info_set_format(&picture.info,
                            GST_VIDEO_INFO_IS_RGB(&rig->info) ? GST_VIDEO_FORMAT_ARGB : GST_VIDEO_FORMAT_AYUV,
                            rig->info.width, rig->info.height);
  picture.info.colorimetry = rig->info.colorimetry;
  picture.info.fps_n = rig->info.fps_n;
  g_autoptr(GstBuffer) converted = gst_buffer_new_allocate(NULL, picture.info.size, NULL);
  GstVideoFrame from, to;
  g_assert_true(gst_video_frame_map(&from, &rig->info, buffer, GST_MAP_READ));
  g_assert_true(gst_video_frame_map(&to, &picture.info, converted, GST_MAP_WRITE));
  GstVideoConverter *converter = gst_video_converter_new(
      &rig->info, &picture.info,
      gst_structure_new("options", GST_VIDEO_CONVERTER_OPT_CHROMA_MODE, GST_TYPE_VIDEO_CHROMA_MODE,
                        GST_VIDEO_CHROMA_MODE_NONE, NULL));
  gst_video_converter_frame(converter, &from, &to);
  picture.pixels = g_memdup2(to.data[0], picture.info.size);
  gst_video_converter_free(converter);
  gst_video_frame_unmap(&from);
  gst_video_frame_unmap(&to);
  gst_buffer_unref(buffer);
  return picture;
}

static guint32 at(const Picture *picture, int x, int y)
{
  return GST_READ_UINT32_BE(picture->pixels + ((size_t)y * picture->info.width + x) * 4) & 0xFFFFFF;
}

static int distance(guint32 a, guint32 b)
{
  int most = 0;
  for (int shift = 0; shift < 24; shift += 8)
    most = MAX(most, abs((int)(a >> shift & 255) - (int)(b >> shift & 255)));
  return most;
}

/* The pixels of a rectangle that are not black. */
static int painted(const Picture *picture, int x, int y, int width, int height)
{
  int count = 0;
  for (int i = 0; i < width * height; i++)
    count += at(picture, x + i % width, y + i / width) != 0;
  return count;
}

static OmResults *one(Rig *rig, const char *label)
{
  OmResults *results = rig_results(rig);
  add_object(results, label, 0, BOX);
  return results;
}

static GstBuffer *noisy_frame(Rig *rig, OmResults *results)
{
  GstBuffer *buffer = rig_frame(rig, results);
  GstMapInfo map;
  gst_buffer_map(buffer, &map, GST_MAP_WRITE);
  guint32 state = 1;
  for (gsize i = 0; i < map.size; i++)
    map.data[i] = (state = state * 1664525 + 1013904223) >> 24;
  gst_buffer_unmap(buffer, &map);
  return buffer;
}

static void check_format(Rig *rig)
{
  OmResults *results = one(rig, "person");
  om_results_get_object(results, 0)->box.x = 96;
  GstBuffer *buffer = noisy_frame(rig, results);
  g_auto(Picture) before = look(rig, gst_buffer_ref(buffer));
  g_auto(Picture) after = look(rig, gst_harness_push_and_pull(rig->harness, buffer));
  guint32 expected = GST_VIDEO_INFO_IS_GRAY(&rig->info)  ? 0xAB8080
                     : GST_VIDEO_INFO_IS_YUV(&rig->info) ? 0xA36544
                                                         : FIRST_COLOUR;
  int nearest = 255, changed = 0;
  for (int y = 0; y < rig->info.height; y++)
    for (int x = 0; x < rig->info.width; x++)
      if (y > 68 && y < 82 && x > 96 && x < 150)
        nearest = MIN(nearest, distance(at(&after, x, y), expected));
      else if (y < 56 || y > 192 || x < 84 || x > 232 || (y > 92 && y < 168 && x > 112 && x < 200))
        changed += at(&before, x, y) != at(&after, x, y);
  if (nearest > (rig->info.finfo->depth[0] < 8 ? 8 : 1) || changed)
    g_error("%s: the colour is off by %d, and %d other pixels changed", rig->info.finfo->name, nearest,
            changed);
}

static void test_every_format(void)
{
  g_autoptr(Rig) rig = rig_new("omoverlay");
  guint count, tried = 0;
  const GstVideoFormat *formats = gst_video_formats_raw(&count);
  for (guint i = 0; i < count; i++) {
    if (formats[i] == GST_VIDEO_FORMAT_RGB8P)
      continue;
    rig_set_format(rig, formats[i], 240, 200);
    check_format(rig);
    tried++;
  }
  g_assert_cmpuint(tried, >, 90);
}

static void test_colorimetry(void)
{
  /* FIRST_COLOUR by the formulas of each standard; the last is BT.601 in full range. */
  static const struct {
    const char *name;
    guint8 yuv[3];
  } kinds[] = {{"bt601", {163, 101, 68}},
               {"bt709", {178, 94, 65}},
               {"bt2020", {173, 97, 64}},
               {"1:4:0:0", {171, 97, 60}}};
  g_autoptr(Rig) rig = rig_new("omoverlay");
  for (guint i = 0; i < G_N_ELEMENTS(kinds); i++) {
    rig_set_format(rig, GST_VIDEO_FORMAT_v308, 321, 241);
    gst_video_colorimetry_from_string(&rig->info.colorimetry, kinds[i].name);
    gst_harness_set_src_caps(rig->harness, gst_video_info_to_caps(&rig->info));
    g_autoptr(GstBuffer) drawn = rig_pass(rig, one(rig, "person"));
    g_assert_cmpint(gst_buffer_memcmp(drawn, 150 * rig->info.stride[0] + 100 * 3, kinds[i].yuv, 3), ==, 0);
  }
}

static void test_box_and_name(void)
{
  g_autoptr(Rig) rig = rig_new("omoverlay");
  g_auto(Picture) picture = look(rig, rig_pass(rig, one(rig, "i")));
  g_assert_cmphex(at(&picture, 100, 179), ==, FIRST_COLOUR);
  g_assert_cmphex(at(&picture, 219, 80), ==, FIRST_COLOUR);
  g_assert_cmpint(painted(&picture, 0, 82, 320, 158), ==, 120 * 98 - 116 * 96);
  int short_name = painted(&picture, 0, 0, 320, 80);
  g_auto(Picture) markup = look(rig, rig_pass(rig, one(rig, "<b>i</b>\n\xff")));
  g_assert_cmpint(painted(&markup, 0, 0, 320, 80), >, 2 * short_name);
  g_assert_cmpint(painted(&markup, 0, 0, 320, 66), ==, 0);
  int letters = 0;
  for (int x = 102; x < 170; x++)
    letters += distance(at(&markup, x, 74), 0) < 100;
  g_assert_cmpint(letters, >, 10);

  g_object_set(rig_element(rig, "omoverlay"), "draw", FALSE, NULL);
  g_auto(Picture) plain = look(rig, rig_pass(rig, one(rig, "i")));
  g_assert_cmpint(painted(&plain, 0, 0, 320, 240), ==, 0);
}

static void test_sizes_follow_the_frame(void)
{
  g_autoptr(Rig) rig = rig_new("omoverlay");
  rig_set_format(rig, GST_VIDEO_FORMAT_RGB, 3840, 2160);
  g_auto(Picture) picture = look(rig, rig_pass(rig, one(rig, "person")));
  g_assert_cmpint(painted(&picture, 0, 130, 160, 1), ==, 6);
  g_assert_cmpint(painted(&picture, 101, 0, 1, 80), >, 50);
}

static void test_shapes(void)
{
  g_autoptr(Rig) rig = rig_new("omoverlay");
  OmResults *results = one(rig, "ship");
  OmObject *object = om_results_get_object(results, 0);
  object->rotated = (OmRotatedBox){160, 130, 70, 70, G_PI_4};
  object->keypoints = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(OmKeypoint)), 17);
  g_array_index(object->keypoints, OmKeypoint, 5) = (OmKeypoint){20, 200, 1};
  g_array_index(object->keypoints, OmKeypoint, 6) = (OmKeypoint){80, 200, 1};
  g_array_index(object->keypoints, OmKeypoint, 7) = (OmKeypoint){20, 150, 0.1f};
  object->mask = (OmMask){bytes_tensor(2, 2, (guint8[]){0, 255, 0, 0}), {240, 100, 40, 40}};
  g_auto(Picture) picture = look(rig, rig_pass(rig, results));
  g_assert_cmphex(at(&picture, 100, 179), ==, 0);
  g_assert_cmphex(at(&picture, 184, 154), ==, FIRST_COLOUR);
  g_assert_cmphex(at(&picture, 20, 200), ==, 0xFFFFFF);
  g_assert_cmphex(at(&picture, 50, 200), ==, FIRST_COLOUR);
  g_assert_cmpint(painted(&picture, 0, 100, 90, 90), ==, 0);
  g_assert_cmpint(painted(&picture, 260, 100, 20, 20), ==, 400);
  g_assert_cmpint(painted(&picture, 230, 90, 90, 90), ==, 400);
}

static void test_whole_frame_results(void)
{
  g_autoptr(Rig) rig = rig_new("omoverlay");
  OmResults *results = rig_results(rig);
  results->segmentation = (OmMask){bytes_tensor(2, 2, (guint8[]){0, 0, 15, 7}), {0, 0, 320, 240}};
  g_auto(Picture) map = look(rig, rig_pass(rig, results));
  g_assert_cmpint(painted(&map, 0, 100, 320, 140), ==, 320 * 120);
  g_assert_cmphex(at(&map, 159, 200), !=, at(&map, 160, 200));
  g_assert_cmpint(painted(&map, 0, 0, 1, 100), ==, 24);

  results = rig_results(rig);
  results->classes = array_of(&(OmClass){g_intern_string("tabby"), 281, 0.62f}, sizeof(OmClass));
  g_auto(Picture) classes = look(rig, rig_pass(rig, results));
  g_assert_cmpint(painted(&classes, 0, 0, 1, 100), ==, 12);
}

static void test_lines_and_zones(void)
{
  g_autoptr(Rig) rig =
      rig_new("omtrack ! omcount lines=door:0.1,0.5,0.9,0.5 zones=z:.1,.8,.2,.8,.2,.9 ! omoverlay");
  OmResults *results = rig_results(rig);
  add_object(results, "car", 0, (OmBox){200, 85, 40, 40});
  g_auto(Picture) before = look(rig, rig_pass(rig, results));
  g_assert_cmphex(at(&before, 280, 120), ==, 0xFFE600);
  g_assert_cmphex(at(&before, 160, 130), ==, 0xFFE600);
  g_assert_cmphex(at(&before, 64, 205), ==, 0x00E5FF);
  results = rig_results(rig);
  add_object(results, "car", 0, (OmBox){200, 110, 40, 40});
  g_auto(Picture) after = look(rig, rig_pass(rig, results));
  int changed = 0;
  for (int x = 32; x < 150; x++)
    changed += at(&before, x, 113) != at(&after, x, 113);
  g_assert_cmpint(changed, >, 0);
}

static void test_other_branch(void)
{
  g_autoptr(Rig) rig = rig_new("omoverlay");
  GstBuffer *shared = rig_frame(rig, one(rig, "person"));
  g_auto(Picture) drawn = look(rig, gst_harness_push_and_pull(rig->harness, gst_buffer_ref(shared)));
  g_auto(Picture) again = look(rig, gst_harness_push_and_pull(rig->harness, gst_buffer_copy(shared)));
  g_auto(Picture) original = look(rig, shared);
  g_assert_true(at(&drawn, 100, 100) && at(&again, 100, 100));
  g_assert_cmpint(painted(&original, 0, 0, 320, 240), ==, 0);
}

static void test_strides_and_crop(void)
{
  g_autoptr(Rig) rig = rig_new("omoverlay");
  GstBuffer *buffer = rig_frame(rig, one(rig, "person"));
  gst_buffer_replace_all_memory(buffer, gst_allocator_alloc(NULL, 60 + 1500 * 300, NULL));
  gst_buffer_memset(buffer, 0, 0, gst_buffer_get_size(buffer));
  gst_buffer_add_video_meta_full(buffer, 0, GST_VIDEO_FORMAT_RGB, 400, 300, 1, (gsize[4]){60},
                                 (int[4]){1500});
  GstVideoCropMeta *crop = gst_buffer_add_video_crop_meta(buffer);
  crop->x = 30, crop->y = 20, crop->width = 320, crop->height = 240;
  g_autoptr(GstBuffer) drawn = gst_harness_push_and_pull(rig->harness, buffer);
  g_assert_cmpint(gst_buffer_memcmp(drawn, 60 + 199 * 1500 + 129 * 3, "\0\0\0\x4C\xE6\x75", 6), ==, 0);
}

static float wild(void)
{
  static const float values[] = {NAN, INFINITY, -INFINITY, 1e30f, -1e30f, 0, 5e6f};
  return g_test_rand_int_range(0, 8) ? g_test_rand_double_range(-30, 60)
                                     : values[g_test_rand_int_range(0, 7)];
}

/* Under a sanitizer this finds what is written out of bounds; anywhere, what is written to the padding. */
static void test_wild_geometry(void)
{
  g_autoptr(Rig) rig = rig_new("omoverlay blur=0");
  for (int round = 0; round < 300; round++) {
    rig_set_format(rig, round % 2 ? GST_VIDEO_FORMAT_I420 : GST_VIDEO_FORMAT_NV12, 1 + round % 37,
                   1 + round % 23);
    OmResults *results = rig_results(rig);
    OmObject *object = add_object(results, "", 0, (OmBox){wild(), wild(), wild(), wild()});
    object->score = wild();
    object->rotated = (OmRotatedBox){wild(), wild(), wild(), wild(), wild()};
    object->keypoints = array_of(&(OmKeypoint){wild(), wild(), 1}, sizeof(OmKeypoint));
    object->mask = (OmMask){bytes_tensor(1, 2, (guint8[]){255, 0}), {wild(), wild(), wild(), wild()}};
    g_autoptr(GstBuffer) drawn = rig_pass(rig, results);
    for (int y = 0; y < rig->info.height; y++)
      g_assert_cmpint(gst_buffer_memcmp(drawn, y * rig->info.stride[0] + rig->info.width, "\0\0\0",
                                        rig->info.stride[0] - rig->info.width),
                      ==, 0);
  }
}

static gboolean is_smooth(const Picture *picture, OmBox box)
{
  int roughest = 0;
  for (int y = box.y + 1; y < box.y + box.height; y++)
    for (int x = box.x + 1; x < box.x + box.width; x++) {
      roughest = MAX(roughest, distance(at(picture, x, y), at(picture, x - 1, y)));
      roughest = MAX(roughest, distance(at(picture, x, y), at(picture, x, y - 1)));
    }
  return roughest < 10;
}

typedef enum { NOTHING, THE_BOX, EVERYTHING } Blurred;

static Blurred blurred_in(Rig *rig, GstBuffer *buffer)
{
  g_auto(Picture) picture = look(rig, gst_harness_push_and_pull(rig->harness, buffer));
  return is_smooth(&picture, (OmBox){0, 0, 320, 240}) ? EVERYTHING
         : is_smooth(&picture, BOX)                   ? THE_BOX
                                                      : NOTHING;
}

static Blurred blurred(Rig *rig, OmResults *results)
{
  return blurred_in(rig, noisy_frame(rig, results));
}

static void test_blur(void)
{
  g_autoptr(Rig) rig = rig_new("omtrack ! omoverlay draw=false blur=\"car, Visage FLOUTÉ\"");
  static const GstVideoFormat formats[] = {GST_VIDEO_FORMAT_Y444_16LE, GST_VIDEO_FORMAT_NV12,
                                           GST_VIDEO_FORMAT_RGB};
  for (guint i = 0; i < G_N_ELEMENTS(formats); i++) {
    rig_set_format(rig, formats[i], 320, 240);
    g_assert_cmpint(blurred(rig, one(rig, "person")), ==, NOTHING);
    g_assert_cmpint(blurred(rig, one(rig, "visage flouté")), ==, THE_BOX);
    g_assert_cmpint(blurred(rig, NULL), ==, EVERYTHING);
  }
  g_object_set(rig_element(rig, "omoverlay"), "blur", "0", NULL);
  g_assert_cmpint(blurred(rig, one(rig, NULL)), ==, THE_BOX);

  OmResults *results = rig_results(rig);
  results->segmentation = (OmMask){bytes_tensor(1, 3, (guint8[]){1, 0, 1}), {-20, 80, 360, 100}};
  g_assert_cmpint(blurred(rig, results), ==, THE_BOX);

  /* One of two models passed this frame over. */
  GstBuffer *buffer = noisy_frame(rig, rig_results(rig));
  GstOmFrameMeta second = *gst_om_buffer_get_frame_meta(buffer, NULL);
  second.stage = 1;
  second.analysed = FALSE;
  gst_om_buffer_add_frame_meta(buffer, &second);
  g_assert_cmpint(blurred_in(rig, buffer), ==, EVERYTHING);
}

static void test_blur_tracked(void)
{
  g_autoptr(Rig) rig = rig_new("omtrack ! omoverlay draw=false blur=face blur-skipped=tracked");
  g_assert_cmpint(blurred(rig, NULL), ==, EVERYTHING);
  g_assert_cmpint(blurred(rig, one(rig, "face")), ==, THE_BOX);
  g_assert_cmpint(blurred(rig, NULL), ==, THE_BOX);
  rig->number += 100;
  g_assert_cmpint(blurred(rig, NULL), ==, EVERYTHING);
  g_assert_cmpint(blurred(rig, rig_results(rig)), ==, NOTHING);
  g_assert_cmpint(blurred(rig, NULL), ==, NOTHING);

  g_autoptr(Rig) no_tracker = rig_new("omoverlay draw=false blur=face blur-skipped=tracked");
  g_assert_cmpint(blurred(no_tracker, one(no_tracker, "face")), ==, THE_BOX);
  g_assert_cmpint(blurred(no_tracker, NULL), ==, EVERYTHING);
}

static void test_gap(void)
{
  g_autoptr(Rig) rig = rig_new("omoverlay blur=face");
  GstBuffer *gap = gst_buffer_new();
  GST_BUFFER_FLAG_SET(gap, GST_BUFFER_FLAG_GAP);
  g_assert_cmpint(gst_harness_push(rig->harness, gap), ==, GST_FLOW_OK);
}

static void test_real_picture(void)
{
  g_autofree char *model = test_data_path("onnx/yunet_n_640.onnx"),
                  *picture = test_data_path("media/faces.png");
  if (!model || !test_has_element("pngdec"))
    return;
  const char *line = "filesrc location=%s ! pngdec ! ominfer model=%s ! omtensordec ! tee name=t ! queue ! "
                     "omoverlay blur=%s ! fakesink name=drawn t. ! queue ! fakesink name=plain";
  g_autoptr(TestPipeline) misspelt = test_pipeline_new(line, picture, model, "faces");
  test_pipeline_fail(misspelt, "blur names \"faces\"");
  g_assert_cmpuint(test_pipeline_count(misspelt, "drawn"), ==, 0);

  g_autoptr(TestPipeline) pipeline = test_pipeline_new(line, picture, model, "Face");
  test_pipeline_run(pipeline);
  Rig rig = {0};
  gst_video_info_from_caps(&rig.info, gst_sample_get_caps(test_pipeline_sample(pipeline, "drawn", 0)));
  GstBuffer *buffer = test_pipeline_buffer(pipeline, "drawn", 0);
  g_auto(Picture) drawn = look(&rig, gst_buffer_ref(buffer));
  g_auto(Picture) plain = look(&rig, gst_buffer_ref(test_pipeline_buffer(pipeline, "plain", 0)));
  OmBox box = om_results_get_object(gst_om_buffer_get_results(buffer), 0)->box;
  g_assert_cmphex(at(&drawn, box.x, box.y + box.height / 2), ==, FIRST_COLOUR);
  g_assert_cmphex(at(&plain, box.x, box.y + box.height / 2), !=, FIRST_COLOUR);
}

int main(int argc, char **argv)
{
  test_gst_init(&argc, &argv);
  g_test_add_func("/overlay/every-format", test_every_format);
  g_test_add_func("/overlay/colorimetry", test_colorimetry);
  g_test_add_func("/overlay/box-and-name", test_box_and_name);
  g_test_add_func("/overlay/sizes-follow-the-frame", test_sizes_follow_the_frame);
  g_test_add_func("/overlay/shapes", test_shapes);
  g_test_add_func("/overlay/whole-frame-results", test_whole_frame_results);
  g_test_add_func("/overlay/lines-and-zones", test_lines_and_zones);
  g_test_add_func("/overlay/other-branch", test_other_branch);
  g_test_add_func("/overlay/strides-and-crop", test_strides_and_crop);
  g_test_add_func("/overlay/wild-geometry", test_wild_geometry);
  g_test_add_func("/overlay/blur", test_blur);
  g_test_add_func("/overlay/blur-tracked", test_blur_tracked);
  g_test_add_func("/overlay/gap", test_gap);
  g_test_add_func("/overlay/real-picture", test_real_picture);
  return g_test_run();
}
