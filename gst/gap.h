#pragma once

#include <gst/gst.h>

/* Whether @buffer only stands for a stretch of time, and has no picture. */
static inline gboolean gst_om_buffer_is_gap(GstBuffer *buffer)
{
  return GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_GAP) && gst_buffer_n_memory(buffer) == 0;
}
