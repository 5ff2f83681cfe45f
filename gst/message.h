/* The core's errors as bus messages, whose text is the error's own. */
#pragma once

#include <gst/gst.h>

/* @type: GST_MESSAGE_ERROR or GST_MESSAGE_WARNING */
void gst_om_post(GstElement *element, GstMessageType type, const GError *error);
void gst_om_warn(GstElement *element, const char *text);
/* For a streaming thread: posts @error, unless it is a cancellation, which means flushing.
 * Returns: what to tell upstream. */
GstFlowReturn gst_om_stop_flow(GstElement *element, const GError *error);
