#include <math.h>
#include <om/prepare.h>
#include <string.h>

static OmMapping map(OmFrame frame, int width, int height, OmFit fit)
{
  OmMapping mapping;
  g_assert_true(om_mapping_init(&mapping, &frame, width, height, fit, NULL));
  return mapping;
}

#define assert_rect(rect, ...)                                                                               \
  g_assert_cmpmem(&(rect), sizeof(OmRect), (&(OmRect){__VA_ARGS__}), sizeof(OmRect))

static void test_fits(void)
{
  OmFrame wide = {.width = 1000, .height = 563};
  OmMapping mapping = map(wide, 416, 416, OM_FIT_STRETCH);
  assert_rect(mapping.content, 0, 0, 416, 416);
  mapping = map(wide, 416, 417, OM_FIT_LETTERBOX);
  assert_rect(mapping.content, 0, 91, 416, 234);
  mapping = map(wide, 416, 416, OM_FIT_TOP_LEFT);
  assert_rect(mapping.content, 0, 0, 416, 234);
  mapping = map(wide, 224, 224, OM_FIT_CROP);
  assert_rect(mapping.placed, -87, 0, 398, 224);
  assert_rect(mapping.content, 0, 0, 224, 224);
  wide.orientation = OM_ORIENTATION_TURN_RIGHT;
  mapping = map(wide, 416, 416, OM_FIT_LETTERBOX);
  assert_rect(mapping.content, 91, 0, 234, 416);
  mapping = map((OmFrame){.width = 720, .height = 576, .par_n = 64, .par_d = 45}, 640, 640, OM_FIT_LETTERBOX);
  assert_rect(mapping.content, 0, 140, 640, 360);
  mapping = map((OmFrame){.width = 5000, .height = 1}, 32, 32, OM_FIT_LETTERBOX);
  assert_rect(mapping.content, 0, 15, 32, 1);
}

/* A bright pixel must be found in the picture just where the mapping says, and lead back to itself. */
static void test_points_follow_pixels(void)
{
  uint8_t pixels[12][20] = {[4][15] = 255}, image[16][16];
  OmImageFormat format = {OM_IMAGE_PLANAR, OM_TYPE_UINT8, 16, 16, 1, .std = {1}};
  g_autoptr(OmPreparer) preparer = om_preparer_new();
  for (int orientation = 0; orientation < 8; orientation++) {
    OmFrame frame = {OM_PIXEL_GRAY8, 20, 12, {pixels[0]}, {20}, .crop = {3, 1, 16, 10}, orientation};
    OmMapping mapping = map(frame, 16, 16, OM_FIT_LETTERBOX);
    om_preparer_run(preparer, &frame, &mapping, &format, 0, image);
    float x = 15.5f, y = 4.5f;
    om_mapping_point_to_input(&mapping, &x, &y);
    g_assert_cmpint(image[(int)y][(int)x], ==, 255);
    om_mapping_point_to_frame(&mapping, &x, &y);
    g_assert_cmpfloat_with_epsilon(x, 15.5, 1e-4);
    g_assert_cmpfloat_with_epsilon(y, 4.5, 1e-4);
  }
}

static void test_boxes_are_clipped(void)
{
  OmFrame frame = {.width = 200, .height = 100, .orientation = OM_ORIENTATION_FLIP_HORIZONTAL};
  OmMapping mapping = map(frame, 100, 100, OM_FIT_LETTERBOX);
  float box[] = {10, 20, 30, 15}, expected[] = {120, 0, 60, 20};
  g_assert_true(om_mapping_box_to_frame(&mapping, box));
  for (int i = 0; i < 4; i++)
    g_assert_cmpfloat_with_epsilon(box[i], expected[i], 1e-4);
  g_assert_false(om_mapping_box_to_frame(&mapping, (float[]){10, 0, 30, 20}));
  g_assert_false(om_mapping_box_to_frame(&mapping, (float[]){NAN, 40, 30, 20}));
  g_assert_false(om_mapping_box_to_frame(&mapping, (float[]){10, 40, INFINITY, 20}));
  g_assert_false(om_mapping_box_to_frame(&mapping, (float[]){50, 40, -5, 20}));
}

static void test_bad_frames_are_refused(void)
{
  static const OmFrame frames[] = {
      {.width = 0, .height = 8},
      {.width = 8, .height = OM_MAX_FRAME_SIDE + 1},
      {.width = 8, .height = 8, .crop = {4, 0, 5, 8}},
      {.width = 8, .height = 8, .crop = {-1, 0, 5, 8}},
      {.width = 8, .height = 8, .crop = {0, 1, 8, G_MAXINT}},
      {.width = 8, .height = 8, .orientation = 8},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
    g_autoptr(GError) error = NULL;
    OmMapping mapping;
    g_assert_false(om_mapping_init(&mapping, &frames[i], 8, 8, OM_FIT_STRETCH, &error));
    g_assert_nonnull(strstr(error->message, i < 2 ? "1 to 32768" : i < 5 ? "not inside" : "orientation"));
  }
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/mapping/fits", test_fits);
  g_test_add_func("/mapping/points-follow-pixels", test_points_follow_pixels);
  g_test_add_func("/mapping/boxes-are-clipped", test_boxes_are_clipped);
  g_test_add_func("/mapping/bad-frames-are-refused", test_bad_frames_are_refused);
  return g_test_run();
}
