#include "picture.h"

/* Pixels that make whole groups in every packed format, and whole tiles of 16. */
#define UNPACK_GROUP 48

static OmPixelFormat find_format(const GstVideoFormatInfo *format)
{
  static const struct {
    GstVideoFormat theirs;
    OmPixelFormat ours;
  } fast[] = {
      {GST_VIDEO_FORMAT_NV12, OM_PIXEL_NV12},    {GST_VIDEO_FORMAT_NV21, OM_PIXEL_NV21},
      {GST_VIDEO_FORMAT_I420, OM_PIXEL_I420},    {GST_VIDEO_FORMAT_YV12, OM_PIXEL_YV12},
      {GST_VIDEO_FORMAT_YUY2, OM_PIXEL_YUY2},    {GST_VIDEO_FORMAT_UYVY, OM_PIXEL_UYVY},
      {GST_VIDEO_FORMAT_Y42B, OM_PIXEL_Y42B},    {GST_VIDEO_FORMAT_Y444, OM_PIXEL_Y444},
      {GST_VIDEO_FORMAT_NV16, OM_PIXEL_NV16},    {GST_VIDEO_FORMAT_P010_10LE, OM_PIXEL_P010},
      {GST_VIDEO_FORMAT_P012_LE, OM_PIXEL_P010}, {GST_VIDEO_FORMAT_P016_LE, OM_PIXEL_P010},
      {GST_VIDEO_FORMAT_GRAY8, OM_PIXEL_GRAY8},  {GST_VIDEO_FORMAT_RGB, OM_PIXEL_RGB},
      {GST_VIDEO_FORMAT_BGR, OM_PIXEL_BGR},      {GST_VIDEO_FORMAT_RGBx, OM_PIXEL_RGBX},
      {GST_VIDEO_FORMAT_RGBA, OM_PIXEL_RGBX},    {GST_VIDEO_FORMAT_BGRx, OM_PIXEL_BGRX},
      {GST_VIDEO_FORMAT_BGRA, OM_PIXEL_BGRX},    {GST_VIDEO_FORMAT_xRGB, OM_PIXEL_XRGB},
      {GST_VIDEO_FORMAT_ARGB, OM_PIXEL_XRGB},    {GST_VIDEO_FORMAT_xBGR, OM_PIXEL_XBGR},
      {GST_VIDEO_FORMAT_ABGR, OM_PIXEL_XBGR},
  };
  for (guint i = 0; i < G_N_ELEMENTS(fast); i++)
    if (fast[i].theirs == format->format)
      return fast[i].ours;
  switch (format->unpack_format) {
  case GST_VIDEO_FORMAT_AYUV:
    return OM_PIXEL_UNPACK_AYUV;
  case GST_VIDEO_FORMAT_AYUV64:
    return OM_PIXEL_UNPACK_AYUV64;
  case GST_VIDEO_FORMAT_ARGB:
    return OM_PIXEL_UNPACK_ARGB;
  default:
    return OM_PIXEL_UNPACK_ARGB64;
  }
}

static OmColourMatrix find_matrix(GstVideoColorMatrix matrix)
{
  switch (matrix) {
  case GST_VIDEO_COLOR_MATRIX_BT709:
  case GST_VIDEO_COLOR_MATRIX_SMPTE240M:
    return OM_MATRIX_BT709;
  case GST_VIDEO_COLOR_MATRIX_BT2020:
    return OM_MATRIX_BT2020;
  default:
    return OM_MATRIX_BT601;
  }
}

OmFrame infer_video_get_geometry(const InferVideo *video)
{
  const GstVideoInfo *info = &video->info;
  return (OmFrame){
      .format = find_format(info->finfo),
      .width = info->width,
      .height = info->height,
      .matrix = find_matrix(info->colorimetry.matrix),
      .full_range = info->colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255 || GST_VIDEO_INFO_IS_GRAY(info),
      .chroma_left = (info->chroma_site & GST_VIDEO_CHROMA_SITE_H_COSITED) != 0,
      .chroma_top = (info->chroma_site & GST_VIDEO_CHROMA_SITE_V_COSITED) != 0,
      .crop = {0, 0, info->width, info->height},
      .orientation = video->orientation,
      .par_n = info->par_n,
      .par_d = info->par_d,
  };
}

static gboolean apply_crop(InferPicture *self, const GstVideoCropMeta *crop, GError **error)
{
  OmFrame *frame = &self->frame;
  /* Either the caps state the size after the crop, or the crop is a part of what they state. */
  gboolean is_view = crop->width == (guint)self->view.width && crop->height == (guint)self->view.height;
  guint64 width = is_view ? frame->width : self->view.width,
          height = is_view ? frame->height : self->view.height;
  if ((guint64)crop->x + crop->width > width || (guint64)crop->y + crop->height > height)
    return om_fail(error, OM_ERROR_INVALID,
                   "a buffer's crop of %ux%u at %u,%u is not inside its frame of %dx%d", crop->width,
                   crop->height, crop->x, crop->y, (int)width, (int)height);
  frame->crop = (OmRect){crop->x, crop->y, crop->width, crop->height};
  if (is_view)
    self->view = frame->crop;
  return TRUE;
}

gboolean infer_picture_init(InferPicture *self, const InferVideo *video, GstBuffer *buffer, GError **error)
{
  const GstVideoInfo *info = &video->info;
  *self = (InferPicture){.frame = infer_video_get_geometry(video), .view = {0, 0, info->width, info->height}};
  const GstVideoMeta *layout = gst_buffer_get_video_meta(buffer);
  if (layout) {
    if (layout->format != GST_VIDEO_INFO_FORMAT(info) || layout->width < (guint)info->width ||
        layout->height < (guint)info->height || layout->n_planes != GST_VIDEO_INFO_N_PLANES(info))
      return om_fail(error, OM_ERROR_INVALID, "a buffer holds %ux%u %s, but the caps say %dx%d %s",
                     layout->width, layout->height, gst_video_format_to_string(layout->format), info->width,
                     info->height, GST_VIDEO_INFO_NAME(info));
    self->frame.width = (int)MIN(layout->width, G_MAXINT);
    self->frame.height = (int)MIN(layout->height, G_MAXINT);
  }
  if (MAX(self->frame.width, self->frame.height) > OM_MAX_FRAME_SIDE)
    return om_fail(error, OM_ERROR_LIMIT, "a frame of %dx%d is too large: scale it to at most %d a side",
                   self->frame.width, self->frame.height, OM_MAX_FRAME_SIDE);
  const GstVideoCropMeta *crop = gst_buffer_get_video_crop_meta(buffer);
  return !crop || !crop->width || !crop->height || apply_crop(self, crop, error);
}

/* Several of gst-video's unpack functions misread a row unless they start at its beginning, and end with
 * a group or with the row. */
static void unpack_row(gpointer user_data, void *line, int x, int y, int width)
{
  InferPicture *self = user_data;
  GstVideoFrame *mapped = &self->mapped;
  const GstVideoFormatInfo *format = mapped->info.finfo;
  size_t pixel = gst_video_format_get_info(format->unpack_format)->pixel_stride[0];
  GstVideoPackFlags flags = GST_VIDEO_FRAME_IS_INTERLACED(mapped) ? GST_VIDEO_PACK_FLAG_INTERLACED : 0;
  int end = MIN((x + width + UNPACK_GROUP - 1) / UNPACK_GROUP * UNPACK_GROUP, self->frame.width);
  if (x > 0 && !self->unpacked)
    self->unpacked = g_malloc((self->frame.width + UNPACK_GROUP) * pixel);
  format->unpack_func(format, flags, x > 0 ? self->unpacked : line, mapped->data, mapped->info.stride, 0, y,
                      end);
  if (x > 0)
    memcpy(line, self->unpacked + x * pixel, width * pixel);
}

/* GStreamer takes the strides and offsets of a video meta on trust. */
static gboolean holds_plane(const GstVideoFrame *mapped, guint plane)
{
  const GstVideoFormatInfo *format = mapped->info.finfo;
  int components[GST_VIDEO_MAX_COMPONENTS];
  gst_video_format_info_component(format, plane, components);
  int component = components[0];
  if (!mapped->meta || component < 0 || GST_VIDEO_FORMAT_INFO_IS_TILED(format))
    return TRUE;
  const GstMapInfo *memory = &mapped->map[plane];
  gint64 first = (guint8 *)mapped->data[plane] - memory->data;
  gint64 last =
      first + (gint64)mapped->info.stride[plane] * (GST_VIDEO_FRAME_COMP_HEIGHT(mapped, component) - 1);
  gint64 row = (gint64)GST_VIDEO_FRAME_COMP_WIDTH(mapped, component) * format->pixel_stride[component];
  if (row == 0)
    row = ABS(mapped->info.stride[plane]);
  return MIN(first, last) >= 0 && MAX(first, last) + row <= (gint64)memory->size;
}

static gboolean fail_to_map(const GstVideoInfo *info, GstBuffer *buffer, GError **error)
{
  return om_fail(error, OM_ERROR_INVALID, "a buffer of %" G_GSIZE_FORMAT " bytes cannot be read as %dx%d %s",
                 gst_buffer_get_size(buffer), info->width, info->height, GST_VIDEO_INFO_NAME(info));
}

gboolean infer_picture_map(InferPicture *self, const InferVideo *video, GstBuffer *buffer, GError **error)
{
  if (self->mapped.buffer)
    return TRUE;
  GstVideoFrame mapped;
  if (!gst_video_frame_map(&mapped, &video->info, buffer, GST_MAP_READ | GST_VIDEO_FRAME_MAP_FLAG_NO_REF))
    return fail_to_map(&video->info, buffer, error);
  self->mapped = mapped;
  for (guint plane = 0; plane < GST_VIDEO_FRAME_N_PLANES(&mapped); plane++) {
    if (!holds_plane(&mapped, plane))
      return fail_to_map(&video->info, buffer, error);
    if (plane < G_N_ELEMENTS(self->frame.planes)) {
      self->frame.planes[plane] = mapped.data[plane];
      self->frame.strides[plane] = mapped.info.stride[plane];
    }
  }
  self->frame.unpack = unpack_row;
  self->frame.unpack_data = self;
  return TRUE;
}

void infer_picture_clear(InferPicture *self)
{
  if (self->mapped.buffer)
    gst_video_frame_unmap(&self->mapped);
  g_free(self->unpacked);
}

void infer_picture_shift_mapping(const InferPicture *self, OmMapping *mapping)
{
  mapping->frame_width = self->view.width;
  mapping->frame_height = self->view.height;
  mapping->source.x -= self->view.x;
  mapping->source.y -= self->view.y;
}
