/* Text as stencils, each rendered once and kept.
 * Thread-safety: one thread at a time. */
#pragma once

#include <glib.h>

typedef struct GstOmLettering GstOmLettering;

typedef struct {
  int width, height; /* the height is the same for all text of one size */
  int stride;
  guint frame; /* private: the last that used it */
  guint8 coverage[];
} GstOmStencil;

GstOmLettering *gst_om_lettering_new(void);
void gst_om_lettering_free(GstOmLettering *lettering);

/* Starts a frame whose letters are @size pixels high. Stencils that were given out before become invalid. */
void gst_om_lettering_begin(GstOmLettering *lettering, int size);
/* @text is never markup. It is set on one line and, if very long, cut short. Returns: (transfer none) */
const GstOmStencil *gst_om_lettering_get(GstOmLettering *lettering, const char *text);
