#include "gst-pipeline.h"

#include <glib/gstdio.h>
#include <stdlib.h>

static char *scratch;

/* GLib leaks its table of quarks on purpose each time it grows, the first one from its constructor. Only the
 * slow unwinder sees through GLib to those callers. Fontconfig keeps its data by offsets, which look like
 * leaks. */
const char *__asan_default_options(void);
const char *__lsan_default_suppressions(void);

const char *__asan_default_options(void)
{
  return "fast_unwind_on_malloc=0:malloc_context_size=10:print_suppressions=0";
}

const char *__lsan_default_suppressions(void)
{
  return "leak:g_quark_from_\nleak:g_intern_\nleak:ld-linux\nleak:libfontconfig\n";
}

static void remove_tree(const char *path)
{
  g_autoptr(GDir) dir = g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? NULL : g_dir_open(path, 0, NULL);
  for (const char *name; dir && (name = g_dir_read_name(dir));) {
    g_autofree char *child = g_build_filename(path, name, NULL);
    remove_tree(child);
  }
  g_remove(path);
}

static void remove_scratch(void)
{
  remove_tree(scratch);
}

void test_gst_init(int *argc, char ***argv)
{
  g_test_init(argc, argv, NULL);
  gst_init(argc, argv);
  scratch = g_dir_make_tmp("om-test-XXXXXX", NULL);
  g_assert_nonnull(scratch);
  atexit(remove_scratch);
}

void test_nap(gint64 since)
{
  g_assert_cmpint(g_get_monotonic_time() - since, <, TEST_PATIENCE / GST_USECOND);
  g_usleep(2000);
}

gboolean test_has_element(const char *name)
{
  g_autoptr(GstElementFactory) factory = gst_element_factory_find(name);
  if (!factory)
    g_test_skip_printf("there is no %s", name);
  return factory != NULL;
}

char *test_scratch_path(const char *name)
{
  return g_build_filename(scratch, name, NULL);
}

static void on_handoff(GstElement *sink, GstBuffer *buffer, GstPad *pad, TestPipeline *self)
{
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(pad);
  /* A copy lets the buffer return to its pool. */
  g_autoptr(GstBuffer) copy = gst_buffer_copy(buffer);
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  g_ptr_array_add(g_hash_table_lookup(self->samples, GST_OBJECT_NAME(sink)),
                  gst_sample_new(copy, caps, NULL, NULL));
  g_cond_broadcast(&self->arrived);
}

static void watch_sink(const GValue *item, gpointer user_data)
{
  TestPipeline *self = user_data;
  GstElement *sink = g_value_get_object(item);
  if (g_str_has_prefix(GST_OBJECT_NAME(sink), "fakesink"))
    return;
  g_hash_table_insert(self->samples, gst_element_get_name(sink),
                      g_ptr_array_new_with_free_func((GDestroyNotify)gst_sample_unref));
  g_object_set(sink, "signal-handoffs", TRUE, NULL);
  g_signal_connect(sink, "handoff", G_CALLBACK(on_handoff), self);
}

TestPipeline *test_pipeline_new(const char *format, ...)
{
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *line = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_test_message("%s", line);

  TestPipeline *self = g_new0(TestPipeline, 1);
  g_autoptr(GError) error = NULL;
  self->pipeline = gst_object_ref_sink(gst_parse_launch(line, &error));
  g_assert_no_error(error);
  self->errors = g_ptr_array_new_with_free_func(g_free);
  self->warnings = g_ptr_array_new_with_free_func(g_free);
  self->messages = g_ptr_array_new_with_free_func((GDestroyNotify)gst_message_unref);
  g_mutex_init(&self->lock);
  g_cond_init(&self->arrived);
  self->samples = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
  g_autoptr(GstIterator) sinks =
      gst_bin_iterate_all_by_element_factory_name(GST_BIN(self->pipeline), "fakesink");
  gst_iterator_foreach(sinks, watch_sink, self);
  return self;
}

void test_pipeline_free(TestPipeline *self)
{
  gst_element_set_state(self->pipeline, GST_STATE_NULL);
  g_ptr_array_unref(self->messages);
  gst_object_unref(self->pipeline);
  g_ptr_array_unref(self->errors);
  g_ptr_array_unref(self->warnings);
  g_hash_table_unref(self->samples);
  g_mutex_clear(&self->lock);
  g_cond_clear(&self->arrived);
  g_free(self);
}

GstElement *test_pipeline_get(TestPipeline *self, const char *name)
{
  g_autoptr(GstElement) element = gst_bin_get_by_name(GST_BIN(self->pipeline), name);
  g_assert_nonnull(element);
  return element;
}

/* A source or a queue reports a failure downstream of it a second time, in these words. */
static gboolean is_echo(const GError *error)
{
  return g_str_has_prefix(error->message, "Internal data stream error");
}

static void record(TestPipeline *self, GstMessage *message)
{
  g_autoptr(GError) error = NULL;
  switch (GST_MESSAGE_TYPE(message)) {
  case GST_MESSAGE_ERROR:
    gst_message_parse_error(message, &error, NULL);
    if (!is_echo(error) || self->errors->len == 0)
      g_ptr_array_add(self->errors, g_strdup(error->message));
    break;
  case GST_MESSAGE_WARNING:
    gst_message_parse_warning(message, &error, NULL);
    g_ptr_array_add(self->warnings, g_strdup(error->message));
    break;
  case GST_MESSAGE_LATENCY:
    gst_bin_recalculate_latency(GST_BIN(self->pipeline));
    G_GNUC_FALLTHROUGH;
  case GST_MESSAGE_ELEMENT:
    g_ptr_array_add(self->messages, gst_message_ref(message));
    break;
  default:
    break;
  }
  if (error)
    g_test_message("%s: %s", GST_MESSAGE_SRC_NAME(message), error->message);
}

gboolean test_pipeline_wait(TestPipeline *self)
{
  GstBus *bus = GST_ELEMENT_BUS(self->pipeline);
  gst_element_set_state(self->pipeline, GST_STATE_PLAYING);
  for (;;) {
    g_autoptr(GstMessage) message = gst_bus_timed_pop(bus, TEST_PATIENCE);
    g_assert_nonnull(message);
    record(self, message);
    if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS || GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR)
      return GST_MESSAGE_TYPE(message) == GST_MESSAGE_EOS;
  }
}

/* In READY the streaming threads have ended, and the bus still holds what they posted. */
static void stop(TestPipeline *self)
{
  gst_element_set_state(self->pipeline, GST_STATE_READY);
  for (GstMessage *message; (message = gst_bus_pop(GST_ELEMENT_BUS(self->pipeline)));) {
    record(self, message);
    gst_message_unref(message);
  }
  gst_element_set_state(self->pipeline, GST_STATE_NULL);
}

void test_pipeline_run(TestPipeline *self)
{
  test_pipeline_wait(self);
  stop(self);
  if (self->errors->len)
    g_error("the pipeline failed: %s", (char *)self->errors->pdata[0]);
}

void test_pipeline_fail(TestPipeline *self, const char *text)
{
  g_assert_false(test_pipeline_wait(self));
  stop(self);
  g_assert_cmpuint(self->errors->len, ==, 1);
  if (!strstr(self->errors->pdata[0], text))
    g_error("expected \"%s\" in \"%s\"", text, (char *)self->errors->pdata[0]);
}

static GPtrArray *samples_of(TestPipeline *self, const char *sink)
{
  GPtrArray *samples = g_hash_table_lookup(self->samples, sink);
  g_assert_nonnull(samples);
  return samples;
}

guint test_pipeline_count(TestPipeline *self, const char *sink)
{
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  return samples_of(self, sink)->len;
}

GstSample *test_pipeline_sample(TestPipeline *self, const char *sink, guint index)
{
  G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  gint64 deadline = g_get_monotonic_time() + TEST_PATIENCE / GST_USECOND;
  GPtrArray *samples = samples_of(self, sink);
  while (samples->len <= index)
    if (!g_cond_wait_until(&self->arrived, &self->lock, deadline))
      g_error("%s has %u samples, and number %u did not come", sink, samples->len, index);
  return samples->pdata[index];
}

GstBuffer *test_pipeline_buffer(TestPipeline *self, const char *sink, guint index)
{
  return gst_sample_get_buffer(test_pipeline_sample(self, sink, index));
}
