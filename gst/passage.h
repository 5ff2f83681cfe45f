/* What the elements upstream did to the picture and did not say, which only their properties tell. */
#pragma once

#include <gst/video/video.h>

/* Before 1.28, a scaler tells metas the new size but not the borders that it adds.
 * Fails if an element between an ominfer and the sink pad @pad adds such borders. */
gboolean gst_om_check_borders(GstPad *pad, GError **error);

/* An element that turns the picture may pass on the orientation tag that asked for it.
 * Returns: whether one upstream of the sink pad @pad follows the tag, or makes the turn @tagged itself. */
gboolean gst_om_is_turned_upstream(GstPad *pad, GstVideoOrientationMethod tagged);
