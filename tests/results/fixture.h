/* Feeds frames with results made by hand to the elements that read them. */
#pragma once

#include "gst-pipeline.h"
#include "support.h"

#include <gst/check/gstharness.h>
#include <gst/om/count-meta.h>
#include <gst/om/meta.h>
#include <gst/video/video.h>

typedef struct {
  GstElement *bin;
  GstBus *bus;
  GstHarness *harness; /* NULL if the bin did not start */
  GstVideoInfo info;
  const char *stream; /* NULL: the frames have passed no ominfer */
  guint number;       /* of the next frame; there are 25 a second */
} Rig;

/* Starts the elements of a launch line on RGB frames of 320x240, of the stream "gate". */
Rig *rig_new(const char *format, ...) G_GNUC_PRINTF(1, 2);
void rig_free(Rig *rig);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

void rig_set_format(Rig *rig, GstVideoFormat format, int width, int height);
/* Returns: (transfer none): the element of this factory. */
GObject *rig_element(Rig *rig, const char *factory);

/* Analysed, and empty so far. */
OmResults *rig_results(Rig *rig);
/* The next frame, all zero. @results: (transfer full) (nullable) NULL makes it a skipped frame. */
GstBuffer *rig_frame(Rig *rig, OmResults *results);
/* Pushes the next frame and asserts that it comes out. Returns: (transfer full) */
GstBuffer *rig_pass(Rig *rig, OmResults *results);
/* The same, for a frame that is of no further interest. */
void rig_feed(Rig *rig, OmResults *results);
/* A flush and a new segment. */
void rig_seek(Rig *rig);
void rig_end(Rig *rig);

/* Takes the next message of @type off the bus and asserts that its text contains @text. */
void rig_expect(Rig *rig, GstMessageType type, const char *text);
/* Asserts that there is exactly one error. */
void rig_expect_error(Rig *rig, const char *text);

OmObject *add_object(OmResults *results, const char *label, int class_id, OmBox box);
/* Returns: (transfer full): an array of one element. */
GArray *array_of(const void *element, guint size);
OmTensor *bytes_tensor(int height, int width, const guint8 *values);
/* Returns: (transfer full) */
char *read_text(const char *path);
/* Asserts that each line is JSON. Returns: (transfer full): the lines. */
GStrv read_json_lines(const char *path);
/* Runs a program, with @input (nullable) as its standard input. Returns: (transfer full): its output. */
char *run_program(GBytes *input, const char *program, ...) G_GNUC_NULL_TERMINATED;

#define assert_contains(text, part)                                                                          \
  do {                                                                                                       \
    if (!strstr(text, part))                                                                                 \
      g_error("\"%s\" lacks \"%s\"", text, part);                                                            \
  } while (0)
