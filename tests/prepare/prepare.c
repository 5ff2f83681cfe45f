#include "base/isa.h"
#include "reference.h"

#include <string.h>

#define MARGIN 67
#define PICK g_test_rand_int_range

static int random_side(int most)
{
  return PICK(0, 5) ? PICK(1, most + 1) : PICK(1, 4);
}

static OmImageFormat random_format(void)
{
  static const OmType types[] = {OM_TYPE_FLOAT32, OM_TYPE_FLOAT32, OM_TYPE_FLOAT16, OM_TYPE_UINT8,
                                 OM_TYPE_INT8};
  OmImageFormat format = {.layout = g_test_rand_bit() ? PICK(0, 2) : PICK(0, 6), .type = OM_TYPE_UINT8};
  format.width = random_side(70);
  format.height = random_side(40);
  format.channels = 3;
  format.order = PICK(0, 2);
  format.matrix = PICK(0, 3);
  format.full_range = g_test_rand_bit();
  if (format.layout <= OM_IMAGE_PACKED) {
    format.type = types[PICK(0, G_N_ELEMENTS(types))];
    format.channels = PICK(0, 4) ? 3 : 1;
  } else if (format.layout >= OM_IMAGE_NV12) {
    format.width += format.width % 2;
    format.height += format.height % 2;
  }
  gboolean plain = g_test_rand_bit();
  for (int c = 0; c < 3; c++) {
    format.mean[c] = plain ? 128 * (format.type == OM_TYPE_INT8) : g_test_rand_double_range(0, 140);
    format.std[c] = plain ? 1 : g_test_rand_double_range(0.5, om_type_is_float(format.type) ? 255 : 3);
  }
  return format;
}

static void randomise_view(OmFrame *frame)
{
  frame->matrix = PICK(0, 3);
  frame->full_range = g_test_rand_bit();
  frame->chroma_left = g_test_rand_bit();
  frame->chroma_top = g_test_rand_bit();
  frame->orientation = PICK(0, 8);
  frame->par_n = PICK(0, 4);
  frame->par_d = PICK(0, 4);
  frame->crop = (OmRect){0};
  if (g_test_rand_bit())
    return;
  int width = random_side(frame->width), height = random_side(frame->height);
  frame->crop.width = MIN(width, frame->width);
  frame->crop.height = MIN(height, frame->height);
  int spare_x = frame->width - frame->crop.width, spare_y = frame->height - frame->crop.height;
  frame->crop.x = g_test_rand_bit() ? spare_x : PICK(0, spare_x + 1);
  frame->crop.y = g_test_rand_bit() ? spare_y : PICK(0, spare_y + 1);
}

/* Returns the picture, which was checked against the reference and made at an odd address. */
static uint8_t *prepare(OmPreparer *preparer, TestFrame *test, const OmImageFormat *format, OmFit fit,
                        float pad_value)
{
  OmMapping mapping;
  g_assert_true(om_image_format_check(format, NULL));
  g_assert_true(om_mapping_init(&mapping, &test->frame, format->width, format->height, fit, NULL));
  size_t size = om_image_format_size(format);
  g_autofree uint8_t *memory = g_malloc(size + 2 * MARGIN);
  memset(memory, 0xFE, size + 2 * MARGIN);
  om_preparer_run(preparer, &test->frame, &mapping, format, pad_value, memory + MARGIN);
  for (size_t i = 0; i < MARGIN; i++)
    g_assert_true(memory[i] == 0xFE && memory[MARGIN + size + i] == 0xFE);
  test_check_image(test, &mapping, format, pad_value, memory + MARGIN);
  return g_memdup2(memory + MARGIN, size);
}

static void test_random_geometry(gconstpointer level)
{
  OmIsa before = om_isa_get();
  if (!om_isa_set(GPOINTER_TO_INT(level))) {
    g_test_skip("this processor lacks the instruction set");
    return;
  }
  g_autoptr(OmPreparer) preparer = om_preparer_new();
  for (int i = 0; i < 420; i++) {
    gboolean wide = PICK(0, 4) == 0;
    int width = random_side(wide ? 4000 : 200), height = random_side(wide ? 12 : 90);
    g_autoptr(TestFrame) test = test_frame_new(i % (OM_PIXEL_UNPACK_ARGB64 + 1), width, height);
    for (int view = 0; view < 6; view++) {
      OmImageFormat format = random_format();
      randomise_view(&test->frame);
      OmFit fit = PICK(0, 4);
      g_free(prepare(preparer, test, &format, fit, PICK(0, 256)));
    }
  }
  om_isa_set(before);
}

static void test_video_sizes(void)
{
  static const int sizes[][2] = {{1920, 1080}, {1000, 563}, {563, 1000}, {321, 241}, {1, 1}, {32768, 2}};
  OmImageFormat format = {OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, 416, 416, 3, OM_ORDER_BGR, {0}, {1, 1, 1}};
  g_autoptr(OmPreparer) preparer = om_preparer_new();
  for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
    g_autoptr(TestFrame) test = test_frame_new(OM_PIXEL_NV12, sizes[i][0], sizes[i][1]);
    g_free(prepare(preparer, test, &format, OM_FIT_LETTERBOX, 114));
  }
}

static void test_matching_nv12_is_copied(void)
{
  g_autoptr(OmPreparer) preparer = om_preparer_new();
  g_autoptr(TestFrame) test = test_frame_new(OM_PIXEL_NV12, 80, 60);
  const OmFrame *frame = &test->frame;
  OmImageFormat format = {OM_IMAGE_NV12, OM_TYPE_UINT8, 80, 60, 3};
  g_autofree uint8_t *image = prepare(preparer, test, &format, OM_FIT_STRETCH, 0);
  for (int y = 0; y < 60; y++)
    g_assert_cmpmem(image + y * 80, 80, frame->planes[0] + y * frame->strides[0], 80);
  for (int y = 0; y < 30; y++)
    g_assert_cmpmem(image + (60 + y) * 80, 80, frame->planes[1] + y * frame->strides[1], 80);
}

/* The red of colour bars, as each standard tabulates it. */
static void test_known_colours(void)
{
  static const uint8_t reds[][3] = {{81, 90, 240}, {63, 102, 240}, {74, 97, 240}};
  g_autoptr(OmPreparer) preparer = om_preparer_new();
  OmImageFormat format = {OM_IMAGE_PACKED, OM_TYPE_UINT8, 1, 1, 3, OM_ORDER_RGB, {0}, {1, 1, 1}};
  for (int matrix = 0; matrix < 3; matrix++) {
    OmFrame frame = {OM_PIXEL_NV12, 1, 1, {reds[matrix], reds[matrix] + 1}, {1, 2}, matrix};
    OmMapping mapping;
    uint8_t rgb[3];
    g_assert_true(om_mapping_init(&mapping, &frame, 1, 1, OM_FIT_STRETCH, NULL));
    om_preparer_run(preparer, &frame, &mapping, &format, 0, rgb);
    g_assert_true(rgb[0] >= 254 && rgb[1] <= 1 && rgb[2] <= 1);
  }
}

/* At full range and a luma of 0, blue is 1.772 times U above 128: 177 at the last sample of each axis. */
static void test_chroma_siting(void)
{
  static const uint8_t luma[16] = {0}, u[] = {128, 128, 128, 228}, v[] = {128, 128, 128, 128};
  static const uint8_t between[] = {0, 44, 133, 177}, on_first[] = {0, 89, 177, 177};
  g_autoptr(OmPreparer) preparer = om_preparer_new();
  OmImageFormat format = {OM_IMAGE_PLANAR, OM_TYPE_UINT8, 4, 4, 3, OM_ORDER_BGR, {0}, {1, 1, 1}};
  for (int siting = 0; siting < 4; siting++) {
    OmFrame frame = {OM_PIXEL_I420, 4, 4, {luma, u, v}, {4, 2, 2}, .full_range = TRUE};
    frame.chroma_left = siting % 2;
    frame.chroma_top = siting / 2;
    OmMapping mapping;
    uint8_t image[3][4][4];
    g_assert_true(om_mapping_init(&mapping, &frame, 4, 4, OM_FIT_STRETCH, NULL));
    om_preparer_run(preparer, &frame, &mapping, &format, 0, image);
    for (int i = 0; i < 4; i++) {
      g_assert_cmpint(image[0][3][i], ==, (frame.chroma_left ? on_first : between)[i]);
      g_assert_cmpint(image[0][i][3], ==, (frame.chroma_top ? on_first : between)[i]);
    }
  }
}

static void test_only_needed_lines_are_unpacked(void)
{
  g_autoptr(OmPreparer) preparer = om_preparer_new();
  g_autoptr(TestFrame) test = test_frame_new(OM_PIXEL_UNPACK_AYUV, 100, 100);
  OmImageFormat format = {OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, 10, 10, 3, OM_ORDER_RGB, {0}, {1, 1, 1}};
  g_free(prepare(preparer, test, &format, OM_FIT_STRETCH, 0));
  g_assert_cmpint(test->lines_unpacked, ==, 20);
  format.height = 300;
  test->lines_unpacked = 0;
  g_free(prepare(preparer, test, &format, OM_FIT_STRETCH, 0));
  g_assert_cmpint(test->lines_unpacked, ==, 100);
}

static void test_bad_formats_are_refused(void)
{
  static const OmImageFormat formats[] = {
      {OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, 0, 8, 3, .std = {1, 1, 1}},
      {OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, 8, 40000, 3, .std = {1, 1, 1}},
      {OM_IMAGE_PLANAR, OM_TYPE_INT32, 8, 8, 3, .std = {1, 1, 1}},
      {OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, 8, 8, 4, .std = {1, 1, 1}},
      {OM_IMAGE_PLANAR, OM_TYPE_FLOAT32, 8, 8, 3, .std = {1, 0, 1}},
      {OM_IMAGE_RGBX, OM_TYPE_FLOAT32, 8, 8, 3, .std = {1, 1, 1}},
      {OM_IMAGE_NV12, OM_TYPE_UINT8, 7, 8, 3},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
    g_autoptr(GError) error = NULL;
    g_assert_false(om_image_format_check(&formats[i], &error));
    g_assert_nonnull(error);
  }
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  for (int level = OM_ISA_BASELINE; level <= OM_ISA_AVX512DOT; level++) {
    g_autofree char *path = g_strconcat("/prepare/random-geometry/", om_isa_name(level), NULL);
    g_test_add_data_func(path, GINT_TO_POINTER(level), test_random_geometry);
  }
  g_test_add_func("/prepare/video-sizes", test_video_sizes);
  g_test_add_func("/prepare/matching-nv12-is-copied", test_matching_nv12_is_copied);
  g_test_add_func("/prepare/known-colours", test_known_colours);
  g_test_add_func("/prepare/chroma-siting", test_chroma_siting);
  g_test_add_func("/prepare/only-needed-lines-are-unpacked", test_only_needed_lines_are_unpacked);
  g_test_add_func("/prepare/bad-formats-are-refused", test_bad_formats_are_refused);
  return g_test_run();
}
