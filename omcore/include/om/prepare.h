/* From a video frame to a model's input, and from positions in that input back to the frame.
 *
 * Coordinates are continuous, with (0, 0) at the top left corner of the first pixel. Frame coordinates are
 * those of the frame as it is stored, before cropping or turning. */
#pragma once

#include <om/image.h>

G_BEGIN_DECLS

#define OM_MAX_FRAME_SIDE 32768

typedef enum {
  OM_PIXEL_NV12,
  OM_PIXEL_NV21,
  OM_PIXEL_I420,
  OM_PIXEL_YV12, /* planes in the order Y, V, U */
  OM_PIXEL_YUY2,
  OM_PIXEL_UYVY,
  OM_PIXEL_NV16,
  OM_PIXEL_P010, /* or P012 or P016, little-endian */
  OM_PIXEL_Y42B,
  OM_PIXEL_Y444,
  OM_PIXEL_GRAY8,
  /* Named by the bytes in memory. X is alpha or unused, and is ignored. */
  OM_PIXEL_RGB,
  OM_PIXEL_BGR,
  OM_PIXEL_RGBX,
  OM_PIXEL_BGRX,
  OM_PIXEL_XRGB,
  OM_PIXEL_XBGR,
  /* Any other format, read through OmFrame.unpack. These name the pixels that it writes: four bytes, or four
   * 16-bit words in host order. Unpacked grey is AYUV at full range. */
  OM_PIXEL_UNPACK_AYUV,
  OM_PIXEL_UNPACK_ARGB,
  OM_PIXEL_UNPACK_AYUV64,
  OM_PIXEL_UNPACK_ARGB64,
} OmPixelFormat;

/* What to do to the stored frame to make it upright. Numbered as GstVideoOrientationMethod. */
typedef enum {
  OM_ORIENTATION_IDENTITY,
  OM_ORIENTATION_TURN_RIGHT, /* 90 degrees clockwise */
  OM_ORIENTATION_TURN_180,
  OM_ORIENTATION_TURN_LEFT,
  OM_ORIENTATION_FLIP_HORIZONTAL,
  OM_ORIENTATION_FLIP_VERTICAL,
  OM_ORIENTATION_TRANSPOSE,  /* flip across the diagonal from the top left */
  OM_ORIENTATION_TRANSVERSE, /* flip across the other one */
} OmOrientation;

/* Writes the pixels @x to @x + @width - 1 of row @y to @line. @x is a multiple of 48, so that it starts a
 * group in every packed format, and @line has room for 48 pixels more than @width. */
typedef void (*OmUnpackFunc)(gpointer user_data, void *line, int x, int y, int width);

/* Plain data that borrows its planes. Zero is the default of every field after @strides. */
typedef struct {
  OmPixelFormat format;
  int width, height;
  const uint8_t *planes[3];
  int strides[3];        /* bytes from row to row; may be negative */
  OmColourMatrix matrix; /* these four for YUV only */
  gboolean full_range;
  /* Whether a chroma sample lies on the left column, and on the top row, of the pixels that share it, rather
   * than between them. H.264 and H.265 normally have the first, and JPEG neither. */
  gboolean chroma_left, chroma_top;
  OmRect crop; /* the part to use, inside the frame; all of it if the width is 0 */
  OmOrientation orientation;
  int par_n, par_d; /* a stored pixel's width to its height; square if either is 0 */
  OmUnpackFunc unpack;
  gpointer unpack_data;
} OmFrame;

/* All but the first keep the aspect ratio, and round each scaled side to the nearest pixel. */
typedef enum {
  OM_FIT_STRETCH,
  OM_FIT_LETTERBOX, /* centred, with the left and top margins rounded down */
  OM_FIT_TOP_LEFT,
  OM_FIT_CROP, /* fills the input, and loses what overhangs on both sides */
} OmFit;

/* The exact record of how a frame went into an input: @source, turned by @orientation, was scaled to
 * @placed. Plain data. */
typedef struct {
  int frame_width, frame_height;
  OmRect source; /* in the frame */
  OmOrientation orientation;
  int input_width, input_height;
  OmRect placed;  /* in the input, which it overhangs for OM_FIT_CROP */
  OmRect content; /* the part of @placed inside the input; the rest of the input is padding */
} OmMapping;

/* Fills @mapping from the size, crop, orientation and pixel aspect ratio of @frame, whose pixels are not
 * read. Fails for an empty frame, a crop that leaves it, or a side past OM_MAX_FRAME_SIDE. */
OM_API gboolean om_mapping_init(OmMapping *mapping, const OmFrame *frame, int input_width, int input_height,
                                OmFit fit, GError **error);
/* These convert in place, and do not clip. */
OM_API void om_mapping_point_to_frame(const OmMapping *mapping, float *x, float *y);
OM_API void om_mapping_point_to_input(const OmMapping *mapping, float *x, float *y);
/* Converts @box (x, y, width, height) in place, and clips it to mapping->source.
 * Returns: FALSE if nothing is left of it, or it was not finite. */
OM_API gboolean om_mapping_box_to_frame(const OmMapping *mapping, float box[4]);

/* The tables and scratch rows of preparation. It is not tied to a format or a size, and allocates only when
 * it meets a larger one than before.
 * Thread-safety: one thread at a time. */
typedef struct OmPreparer OmPreparer;

/* Returns: (transfer full) */
OM_API OmPreparer *om_preparer_new(void) G_GNUC_WARN_UNUSED_RESULT;
OM_API void om_preparer_free(OmPreparer *preparer);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmPreparer, om_preparer_free)

/* Whether pictures of @format can be made: NV12 and NV21 need even sides, and no std may be 0. */
OM_API gboolean om_image_format_check(const OmImageFormat *format, GError **error);

/* Crops, turns, scales (bilinear, half-pixel centres), converts, pads and normalises @frame in one pass.
 * Chroma is interpolated like luma, from where the frame sites it; in an NV12 or NV21 picture it lies between
 * its pixels. Each pixel is rounded to a whole level before normalising.
 * @mapping: from om_mapping_init() for this frame and the size of @format.
 * @format: passes om_image_format_check().
 * @pad_value: the grey level of the padding, 0 to 255, before normalising.
 * @image: om_image_format_size() bytes, all of which are written. It needs no alignment. */
OM_API void om_preparer_run(OmPreparer *preparer, const OmFrame *frame, const OmMapping *mapping,
                            const OmImageFormat *format, float pad_value, void *image);

G_END_DECLS
