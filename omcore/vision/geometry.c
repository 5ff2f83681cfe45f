#include "vision/geometry.h"

#include <math.h>

float om_box_iou(const OmBox *a, const OmBox *b)
{
  return om_box_overlap(a, b);
}

static gboolean clip_span(float *start, float *length, float limit)
{
  float end = *start + *length;
  if (*start < 0 || end > limit) {
    *start = CLAMP(*start, 0, limit);
    *length = CLAMP(end, 0, limit) - *start;
  }
  return *length > 0 && isfinite(end);
}

gboolean om_box_clip(OmBox *box, int width, int height)
{
  gboolean wide = clip_span(&box->x, &box->width, (float)width);
  return clip_span(&box->y, &box->height, (float)height) && wide;
}

void om_rotated_box_get_corners(const OmRotatedBox *box, float corners[8])
{
  static const float halves[4][2] = {{-0.5f, -0.5f}, {0.5f, -0.5f}, {0.5f, 0.5f}, {-0.5f, 0.5f}};
  float cosine = cosf(box->angle), sine = sinf(box->angle);
  for (size_t i = 0; i < 4; i++) {
    float along = halves[i][0] * box->width, across = halves[i][1] * box->height;
    corners[2 * i] = box->centre_x + along * cosine - across * sine;
    corners[2 * i + 1] = box->centre_y + along * sine + across * cosine;
  }
}

OmBox om_rotated_box_get_bounds(const OmRotatedBox *box)
{
  float cosine = fabsf(cosf(box->angle)), sine = fabsf(sinf(box->angle));
  float width = box->width * cosine + box->height * sine, height = box->width * sine + box->height * cosine;
  return (OmBox){box->centre_x - width / 2, box->centre_y - height / 2, width, height};
}

static void transform_point(const OmAffine *affine, float *x, float *y)
{
  float new_x = affine->xx * *x + affine->xy * *y + affine->x0;
  *y = affine->yx * *x + affine->yy * *y + affine->y0;
  *x = new_x;
}

static void transform_box(OmBox *box, const OmAffine *affine)
{
  float xx = affine->xx * box->width, xy = affine->xy * box->height;
  float yx = affine->yx * box->width, yy = affine->yy * box->height;
  transform_point(affine, &box->x, &box->y);
  *box = (OmBox){box->x + MIN(xx, 0) + MIN(xy, 0), box->y + MIN(yx, 0) + MIN(yy, 0), fabsf(xx) + fabsf(xy),
                 fabsf(yx) + fabsf(yy)};
}

/* Unequal scales shear a turned rectangle: this keeps its first side and its area. */
static void transform_rotated(OmRotatedBox *box, const OmAffine *affine)
{
  float cosine = cosf(box->angle), sine = sinf(box->angle);
  float x = affine->xx * cosine + affine->xy * sine, y = affine->yx * cosine + affine->yy * sine;
  float stretch = hypotf(x, y);
  transform_point(affine, &box->centre_x, &box->centre_y);
  box->width *= stretch;
  box->height *= fabsf(affine->xx * affine->yy - affine->xy * affine->yx) / stretch;
  box->angle = atan2f(y, x);
}

void om_mask_transform(OmMask *mask, const OmAffine *affine)
{
  if (!mask->pixels)
    return;
  transform_box(&mask->area, affine);
  gboolean transposed = fabsf(affine->xy) > fabsf(affine->xx);
  gboolean mirror_x = (transposed ? affine->xy : affine->xx) < 0;
  gboolean mirror_y = (transposed ? affine->yx : affine->yy) < 0;
  if (!transposed && !mirror_x && !mirror_y)
    return;

  g_autoptr(OmTensor) old = mask->pixels;
  int64_t height = old->shape.dims[transposed], width = old->shape.dims[!transposed];
  mask->pixels = om_tensor_new(OM_TYPE_UINT8, OM_SHAPE(height, width), NULL);
  const uint8_t *from = old->data;
  uint8_t *to = mask->pixels->data;
  for (int64_t y = 0; y < height; y++) {
    int64_t row = mirror_y ? height - 1 - y : y;
    for (int64_t x = 0; x < width; x++) {
      int64_t column = mirror_x ? width - 1 - x : x;
      *to++ = from[transposed ? column * height + row : row * width + column];
    }
  }
}

void om_keypoints_transform(GArray *keypoints, const OmAffine *affine)
{
  for (guint i = 0; i < keypoints->len; i++) {
    OmKeypoint *point = &g_array_index(keypoints, OmKeypoint, i);
    transform_point(affine, &point->x, &point->y);
  }
}

void om_object_transform(OmObject *object, const OmAffine *affine)
{
  transform_box(&object->box, affine);
  om_mask_transform(&object->mask, affine);
  if (object->rotated.width > 0)
    transform_rotated(&object->rotated, affine);
  if (object->keypoints)
    om_keypoints_transform(object->keypoints, affine);
}

void om_results_transform(OmResults *results, const OmAffine *affine, int width, int height)
{
  guint kept = 0;
  for (guint i = 0; i < results->objects->len; i++) {
    OmObject object = *om_results_get_object(results, i);
    *om_results_get_object(results, i) = (OmObject){0};
    g_autoptr(GArray) shared = object.keypoints;
    object.keypoints = shared ? g_array_copy(shared) : NULL;
    om_object_transform(&object, affine);
    if (om_box_clip(&object.box, width, height))
      *om_results_get_object(results, kept++) = object;
    else
      om_object_clear(&object);
  }
  g_array_set_size(results->objects, kept);
  om_mask_transform(&results->segmentation, affine);
  results->width = width;
  results->height = height;
}

void om_results_rescale(OmResults *results, int width, int height)
{
  OmAffine scale = {.xx = (float)width / (float)results->width, .yy = (float)height / (float)results->height};
  if (width != results->width || height != results->height)
    om_results_transform(results, &scale, width, height);
}
