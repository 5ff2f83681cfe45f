/* Launch lines in tests. Whatever takes longer than TEST_PATIENCE fails the test instead of hanging it. */
#pragma once

#include <gst/gst.h>

#define TEST_PATIENCE (120 * GST_SECOND)

/* Tries until @condition holds: for what another thread brings about, or what depends on how threads are
 * scheduled and so need not happen every time. */
#define TEST_WAIT_UNTIL(condition) for (gint64 since = g_get_monotonic_time(); !(condition); test_nap(since))
/* Sleeps a moment, and fails once the patience has run out that began at @since, in monotonic time. */
void test_nap(gint64 since);

/* g_test_init() and gst_init(). */
void test_gst_init(int *argc, char ***argv);

/* Marks the test as skipped if this GStreamer lacks the element. */
gboolean test_has_element(const char *name);

/* A path in a folder that is removed when the program ends. Returns: (transfer full) */
char *test_scratch_path(const char *name);

typedef struct {
  GstElement *pipeline;
  /* Filled by test_pipeline_wait(). */
  GPtrArray *errors, *warnings; /* (element-type utf8) the text of each such bus message */
  GPtrArray *messages;          /* (element-type GstMessage) element and latency messages */
  /* Private. */
  GMutex lock;
  GCond arrived;
  GHashTable *samples;
} TestPipeline;

/* Parses a launch line, and collects the samples that reach each `fakesink` that the line gives a name. */
TestPipeline *test_pipeline_new(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Stops the pipeline too. */
void test_pipeline_free(TestPipeline *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(TestPipeline, test_pipeline_free)

/* Returns: (transfer none) */
GstElement *test_pipeline_get(TestPipeline *self, const char *name);
/* Plays until the end or an error, and leaves the pipeline playing. Returns: whether it reached the end. */
gboolean test_pipeline_wait(TestPipeline *self);
/* Plays to the end, asserts that there was no error, and stops. */
void test_pipeline_run(TestPipeline *self);
/* Plays and stops, and asserts that an element of ours posted exactly one error, which contains @text. */
void test_pipeline_fail(TestPipeline *self, const char *text);

/* How many samples have reached the sink so far. */
guint test_pipeline_count(TestPipeline *self, const char *sink);
/* Waits for sample number @index, from 0. Returns: (transfer none) */
GstSample *test_pipeline_sample(TestPipeline *self, const char *sink, guint index);
GstBuffer *test_pipeline_buffer(TestPipeline *self, const char *sink, guint index);
