/* An ominfer in a harness, fed with frames of one colour each, which the mean models give back. */
#pragma once

#include "gst-models.h"
#include "gst-pipeline.h"

#include <gst/check/gstharness.h>
#include <gst/om/meta.h>
#include <gst/video/video.h>

#define RIG_CAPS "video/x-raw,format=RGB,width=32,height=24,framerate=25/1"
#define RIG_FRAME_TIME (40 * GST_MSECOND)

typedef struct {
  GstHarness *harness;
  GstElement *infer; /* the element named "infer" */
  GstBus *bus;
  GstVideoInfo info;
  guint8 tint; /* the blue of its numbered frames */
} Rig;

/* test_gst_init(), and these two models of test_model_mean() and test_model_slow_mean(). */
void rig_init(int *argc, char ***argv);
extern char *mean_model, *slow_model;

/* "ominfer name=infer", followed by the rest of a launch line. Its source is not live, and has RIG_CAPS. */
Rig *rig_new(const char *format, ...) G_GNUC_PRINTF(1, 2);
void rig_free(Rig *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

void rig_set_caps(Rig *self, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Flush-start, flush-stop and a new segment. */
void rig_flush(Rig *self);

/* Sets the bytes of each pixel of @part in a frame of RGB. */
void rig_paint(GstBuffer *buffer, const GstVideoInfo *info, OmRect part, guint8 red, guint8 green,
               guint8 blue);
GstBuffer *rig_solid(Rig *self, guint8 red, guint8 green, guint8 blue);
/* A frame whose colour, offset and time tell its @number. */
GstBuffer *rig_numbered(Rig *self, guint number);
void rig_push(Rig *self, GstBuffer *buffer);
void rig_push_numbered(Rig *self, guint first, guint count);
GstBuffer *rig_pull(Rig *self);
GstBuffer *rig_process(Rig *self, GstBuffer *buffer);
/* Pulls frames, and checks that each has its own result. */
void rig_pull_numbered(Rig *self, guint first, guint count);

/* Adds an object to the results of @buffer. Returns: its id. */
guint add_object(GstBuffer *buffer, const GstVideoInfo *info, const OmObject *object);
/* A YOLOv8 model of 64x64 and one class, "thing", that always finds @box of its input. Returns: its path. */
char *make_detector(const char *name, OmBox box);
/* The same with up to four classes, a line each in @labels, of which it finds the first. */
char *make_detector_of(const char *name, OmBox box, const char *labels);

/* Holds whatever leaves the element, until the probe is removed. */
gulong rig_block(Rig *self);
void rig_unblock(Rig *self, gulong probe);

/* Waits for such a message. Returns: (transfer full) */
GstMessage *rig_wait_message(Rig *self, GstMessageType type);
/* Waits for an error or a warning, and asserts that it contains @text. */
void rig_expect_message(Rig *self, GstMessageType type, const char *text);

/* A number from the `stats` of @infer. */
double get_stat(GstElement *infer, const char *name);
guint count_tensor_metas(GstBuffer *buffer);
/* Asserts that there is just one. */
const GstOmTensorMeta *only_tensor_meta(GstBuffer *buffer);
const float *first_output(const GstOmTensorMeta *meta);
void assert_mean(const GstOmTensorMeta *meta, float red, float green, float blue, float tolerance);
/* Asserts that the frame has the result that its offset calls for. */
void assert_own_result(GstBuffer *buffer, guint8 tint);
