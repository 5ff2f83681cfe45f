/* Decides what of a frame to blur. In doubt that is all of it.
 * Thread-safety: one thread at a time. */
#pragma once

#include "canvas.h"
#include "classes.h"

typedef struct GstOmPrivacy GstOmPrivacy;

/* @classes: labels, in any case, or class numbers, with commas between them.
 * @trust_tracks: on a frame that was not analysed, blur the boxes that the tracker carried.
 * Returns: (transfer full) (nullable): NULL if @classes is NULL or names none. */
GstOmPrivacy *gst_om_privacy_new(const char *classes, gboolean trust_tracks);
void gst_om_privacy_free(GstOmPrivacy *privacy);
/* The next frame does not follow from the last. */
void gst_om_privacy_reset(GstOmPrivacy *privacy);

/* Returns: (transfer none): to be checked against each frame before it is blurred. */
GstOmClasses *gst_om_privacy_get_classes(GstOmPrivacy *privacy);
void gst_om_privacy_apply(GstOmPrivacy *privacy, GstBuffer *buffer, GstOmCanvas *canvas);
