/* Boxes and the other parts of results, and moving them from one system of coordinates to another. Nothing
 * here clips. */
#pragma once

#include <om/results.h>

/* om_box_iou(), for inner loops. */
static inline float om_box_overlap(const OmBox *a, const OmBox *b)
{
  float width = MIN(a->x + a->width, b->x + b->width) - MAX(a->x, b->x);
  float height = MIN(a->y + a->height, b->y + b->height) - MAX(a->y, b->y);
  if (!(width > 0 && height > 0))
    return 0;
  return width * height / (a->width * a->height + b->width * b->height - width * height);
}

/* @box of a frame, in fractions of it. Returns: FALSE if it is empty, not finite or far outside. */
static inline gboolean om_box_to_fractions(OmBox *fractions, const OmBox *box, const OmResults *frame)
{
  float width = frame->width, height = frame->height;
  *fractions = (OmBox){box->x / width, box->y / height, box->width / width, box->height / height};
  return fractions->width > 1e-6f && fractions->height > 1e-6f && fractions->x > -8 && fractions->y > -8 &&
         fractions->x + fractions->width < 8 && fractions->y + fractions->height < 8;
}

static inline float om_box_centre_x(const OmBox *box)
{
  return box->x + box->width / 2;
}

static inline float om_box_centre_y(const OmBox *box)
{
  return box->y + box->height / 2;
}

static inline OmBox om_box_enclose(const OmBox *a, const OmBox *b)
{
  float x = MIN(a->x, b->x), y = MIN(a->y, b->y);
  return (OmBox){x, y, MAX(a->x + a->width, b->x + b->width) - x,
                 MAX(a->y + a->height, b->y + b->height) - y};
}

/* @box scaled about its centre. */
static inline OmBox om_box_grow(const OmBox *box, float factor)
{
  float width = box->width * factor, height = box->height * factor;
  return (OmBox){om_box_centre_x(box) - width / 2, om_box_centre_y(box) - height / 2, width, height};
}

void om_mask_clear(OmMask *mask);
OmBox om_rotated_box_get_bounds(const OmRotatedBox *box);
/* Its pixels follow the nearest flip or quarter turn. */
void om_mask_transform(OmMask *mask, const OmAffine *affine);
/* These two write to the keypoints, which must not be shared. */
void om_keypoints_transform(GArray *keypoints, const OmAffine *affine);
void om_object_transform(OmObject *object, const OmAffine *affine);
