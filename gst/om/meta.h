/* What the elements attach to a video buffer: facts about the frame, a model's output tensors, and the
 * results decoded from them. The metas follow the frame through copies, conversion and scaling.
 *
 * A pointer returned for a buffer is valid until that buffer is changed or released.
 * Thread-safety: any number of threads may read; the calls that add or set need a writable buffer. */
#pragma once

#include <gst/gst.h>
#include <om/recipe.h>
#include <om/results.h>

G_BEGIN_DECLS

/* Every ominfer attaches one to every frame, whether or not it ran its model. An ominfer further down
 * inherits the stream name, number and time. */
typedef struct {
  GstMeta meta;
  GRefString *element; /* the name of the ominfer */
  guint stage;         /* 0 for the first ominfer that the frame passed, 1 for the next, ... */
  GRefString *stream;
  guint64 number; /* counts the frames of the stream from 0 */
  gint64 time;    /* of capture, in UTC microseconds since 1970; 0 unless the stream is live */
  /* The model ran on the whole frame. With region=objects, what the stage before says. */
  gboolean analysed;
  gboolean overloaded;  /* the frame was passed over to keep the latency bound */
  gboolean has_tensors; /* the ominfer attached some, so their absence means that they were lost */
} GstOmFrameMeta;

OM_API GType gst_om_frame_meta_api_get_type(void);
OM_API const GstMetaInfo *gst_om_frame_meta_get_info(void);
#define GST_OM_FRAME_META_API_TYPE gst_om_frame_meta_api_get_type()

/* Copies every field of @facts but `meta`, and takes its own references to the strings. */
OM_API GstOmFrameMeta *gst_om_buffer_add_frame_meta(GstBuffer *buffer, const GstOmFrameMeta *facts);
/* @element: (nullable) the name of an ominfer, or NULL for the nearest one upstream.
 * Returns: (transfer none) (nullable) */
OM_API const GstOmFrameMeta *gst_om_buffer_get_frame_meta(GstBuffer *buffer, const char *element);

/* The outputs of one run of a model: on the whole frame, or on one object in it. */
typedef struct {
  GstMeta meta;
  GRefString *element; /* these two are those of the frame meta that the same ominfer attached */
  guint stage;
  OmRecipe *recipe; /* has the family and the labels; another one after a change of model */
  /* The size of the frame now. The frame that @mapping describes is stretched over it. */
  int frame_width, frame_height;
  OmMapping mapping;
  guint parent;       /* the id of the object that was cropped, or 0 for the whole frame */
  gboolean reused;    /* the tensors come from an earlier frame of the same track */
  GPtrArray *tensors; /* (element-type OmTensor) in the model's order; shared, so read only */
  GPtrArray *names;   /* (element-type utf8) of each tensor; likewise */
} GstOmTensorMeta;

OM_API GType gst_om_tensor_meta_api_get_type(void);
OM_API const GstMetaInfo *gst_om_tensor_meta_get_info(void);
#define GST_OM_TENSOR_META_API_TYPE gst_om_tensor_meta_api_get_type()

/* Copies every field of @outputs but `meta`, and takes its own references. */
OM_API GstOmTensorMeta *gst_om_buffer_add_tensor_meta(GstBuffer *buffer, const GstOmTensorMeta *outputs);
/* Walks the tensor metas in the order they were added. *@state starts as NULL.
 * @source: (nullable) keeps to those of the ominfer that attached this frame meta.
 * Returns: (transfer none) (nullable): NULL after the last. */
OM_API const GstOmTensorMeta *gst_om_buffer_next_tensor_meta(GstBuffer *buffer, const GstOmFrameMeta *source,
                                                             gpointer *state);

/* A buffer has at most one object meta, which holds its results and is the authority on them. Each object is
 * mirrored as a GstVideoRegionOfInterestMeta and, from GStreamer 1.24, in the GstAnalyticsRelationMeta. */
OM_API GType gst_om_object_meta_api_get_type(void);
OM_API const GstMetaInfo *gst_om_object_meta_get_info(void);
#define GST_OM_OBJECT_META_API_TYPE gst_om_object_meta_api_get_type()

/* The id of a mirrored region is this plus the id of its object. */
#define GST_OM_REGION_ID_BASE 0x4f000000

/* Returns: (transfer none) (nullable): shared with copies of the buffer, so never to be changed. */
OM_API const OmResults *gst_om_buffer_get_results(GstBuffer *buffer);
/* Results to change and hand to gst_om_buffer_set_results(): a copy of the buffer's, or empty ones.
 * Fails as gst_om_buffer_check_size() does.
 * Returns: (transfer full) (nullable) */
OM_API OmResults *gst_om_buffer_edit_results(GstBuffer *buffer, int width, int height, GError **error)
    G_GNUC_WARN_UNUSED_RESULT;
/* Replaces the results of @buffer alone, and brings the mirrors up to date.
 * @results: (transfer full) */
OM_API void gst_om_buffer_set_results(GstBuffer *buffer, OmResults *results);
/* Adds a foreign object to @results for each region of @buffer that another element attached and that has
 * none yet. Foreign objects are not mirrored.
 * Returns: how many. */
OM_API guint gst_om_buffer_adopt_regions(GstBuffer *buffer, OmResults *results);

/* Fails if the results or tensors of @buffer refer to a frame of another size than the caps now state, or
 * are gone. Either means that an element changed the geometry without transforming them. */
OM_API gboolean gst_om_buffer_check_size(GstBuffer *buffer, int width, int height, GError **error);

G_END_DECLS
