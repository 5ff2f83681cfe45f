/* What was found in one frame, in that frame's pixels.
 *
 * Labels are interned (g_intern_string), as GStreamer's metas need: they are never freed, and equal ones are
 * equal pointers. The sources, arrays and tensors that hang from an object, a mask or the frame are counted
 * references, shared between copies, so replace them rather than write to them. Only OmResults.objects and
 * its elements belong to one copy alone.
 * Thread-safety: any number of threads may read and copy results that none is changing. */
#pragma once

#include <om/tensor.h>

G_BEGIN_DECLS

typedef struct {
  float x, y, width, height;
} OmBox;

/* A rectangle turned about its centre by @angle radians, clockwise on the screen. */
typedef struct {
  float centre_x, centre_y, width, height, angle;
} OmRotatedBox;

/* Takes (x, y) to (xx * x + xy * y + x0, yx * x + yy * y + y0). */
typedef struct {
  float xx, xy, x0, yx, yy, y0;
} OmAffine;

/* It may lie outside the frame. The score is 1 where the model gives none. */
typedef struct {
  float x, y, score;
} OmKeypoint;

typedef struct {
  const char *label; /* (nullable) if the model has no labels */
  int class_id;
  float score;
  GRefString *source; /* (nullable) the element that ran the model; in one array, one pointer for each */
} OmClass;

/* A coarse picture stretched over @area of the frame. */
typedef struct {
  OmTensor *pixels; /* (nullable) uint8 [height, width] */
  OmBox area;
  /* (nullable) (element-type utf8) for a map, the label of each value */
  GPtrArray *labels;
} OmMask;

typedef struct {
  guint id;          /* from 1, unique in its frame */
  guint parent;      /* the id of the object in which a second stage found this one, or 0 */
  const char *label; /* (nullable) if the model has no labels */
  int class_id;
  float score;
  OmBox box;            /* upright, and clipped to the frame; it encloses @rotated */
  OmRotatedBox rotated; /* from a model of oriented boxes; otherwise its width is 0 */
  GArray *keypoints;    /* (nullable) (element-type OmKeypoint) */
  OmMask mask;          /* 255 on the object, 0 off it */
  guint64 track;        /* 0: none */
  gboolean predicted;   /* the tracker carried the box here, and no model saw it in this frame */
  gboolean foreign;     /* taken over from another plugin's region, not found by a decoder */
  GArray *classes;      /* (nullable) (element-type OmClass) from second stages, each one's best first */
  OmTensor *embedding;  /* (nullable) float32 [length], of length 1 by the L2 norm */
  GRefString *source;   /* (nullable) the element that ran the model */
} OmObject;

typedef struct {
  int width, height;   /* of the frame that the coordinates refer to */
  gboolean analysed;   /* a model's outputs for this very frame were decoded */
  gboolean tracked;    /* a tracker has been over them, even if it gave no ids */
  GArray *objects;     /* (element-type OmObject) never NULL; removing an element releases it */
  GArray *classes;     /* (nullable) (element-type OmClass) of the whole frame */
  OmTensor *embedding; /* (nullable) as an object's */
  OmMask segmentation; /* each value is a class */
  /* (nullable) For each decoder of objects or of a map that ran on this frame, a GArray of OmClass: all the
   * classes that it could have reported, without scores. */
  GPtrArray *vocabularies;
} OmResults;

/* In a vocabulary, stands for every class of a model that has neither labels nor a known number of classes.
 */
#define OM_ANY_CLASS (-1)

/* Returns: (transfer full): empty results for a frame of this size. */
OM_API OmResults *om_results_new(int width, int height) G_GNUC_WARN_UNUSED_RESULT;
/* Returns: (transfer full) */
OM_API OmResults *om_results_copy(const OmResults *results) G_GNUC_WARN_UNUSED_RESULT;
/* Accepts NULL. */
OM_API void om_results_free(OmResults *results);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmResults, om_results_free)

/* Appends a copy of @object, which shares what hangs from it, and gives the copy a new id.
 * Returns: (transfer none): the copy, valid until the array next changes. */
OM_API OmObject *om_results_add_object(OmResults *results, const OmObject *object);
/* Returns: (transfer none) (nullable): the object at @index, or NULL past the last. */
OM_API OmObject *om_results_get_object(const OmResults *results, guint index);
/* Returns: (transfer none) (nullable): the object with this id. */
OM_API OmObject *om_results_find_object(const OmResults *results, guint id);

/* Follows the frame through a resize. */
OM_API void om_results_rescale(OmResults *results, int width, int height);
/* Follows the frame into one of @width by @height, as through a crop, added borders, a flip or a quarter
 * turn. Boxes are clipped again, and objects that leave the frame are dropped. */
OM_API void om_results_transform(OmResults *results, const OmAffine *affine, int width, int height);

/* For an object kept outside any results, as a tracker keeps one: @to, which holds nothing yet, becomes a
 * copy of @from, and must be cleared. */
OM_API void om_object_init_copy(OmObject *to, const OmObject *from);
OM_API void om_object_clear(OmObject *object);

/* Intersection over union; 0 if either box is empty. */
OM_API float om_box_iou(const OmBox *a, const OmBox *b);
/* Clips @box to a frame. Returns: whether anything is left of it. */
OM_API gboolean om_box_clip(OmBox *box, int width, int height);
/* The corners in order around the box, as x, y, x, y, ... */
OM_API void om_rotated_box_get_corners(const OmRotatedBox *box, float corners[8]);

G_END_DECLS
