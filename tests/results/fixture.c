#include "fixture.h"

#include <gio/gio.h>
#include <json-glib/json-glib.h>

Rig *rig_new(const char *format, ...)
{
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *line = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  Rig *rig = g_new0(Rig, 1);
  g_autoptr(GError) error = NULL;
  rig->bin = gst_object_ref_sink(gst_parse_bin_from_description(line, TRUE, &error));
  g_assert_no_error(error);
  rig->bus = gst_bus_new();
  rig->stream = "gate";
  gst_element_set_bus(rig->bin, rig->bus);
  if (gst_element_set_state(rig->bin, GST_STATE_PAUSED) == GST_STATE_CHANGE_FAILURE)
    return rig;
  rig->harness = gst_harness_new_with_element(rig->bin, "sink", "src");
  rig_set_format(rig, GST_VIDEO_FORMAT_RGB, 320, 240);
  return rig;
}

void rig_free(Rig *rig)
{
  g_clear_pointer(&rig->harness, gst_harness_teardown);
  gst_element_set_state(rig->bin, GST_STATE_NULL);
  gst_bus_set_flushing(rig->bus, TRUE);
  gst_object_unref(rig->bin);
  gst_object_unref(rig->bus);
  g_free(rig);
}

void rig_set_format(Rig *rig, GstVideoFormat format, int width, int height)
{
  g_assert_nonnull(rig->harness);
  gst_video_info_set_format(&rig->info, format, width, height);
  rig->info.fps_n = 25;
  gst_harness_set_src_caps(rig->harness, gst_video_info_to_caps(&rig->info));
}

GObject *rig_element(Rig *rig, const char *factory)
{
  for (GList *item = GST_BIN_CHILDREN(rig->bin); item; item = item->next)
    if (g_str_equal(GST_OBJECT_NAME(gst_element_get_factory(item->data)), factory))
      return item->data;
  g_assert_not_reached();
}

OmResults *rig_results(Rig *rig)
{
  OmResults *results = om_results_new(rig->info.width, rig->info.height);
  results->analysed = TRUE;
  return results;
}

GstBuffer *rig_frame(Rig *rig, OmResults *results)
{
  GstBuffer *buffer = gst_buffer_new_allocate(NULL, rig->info.size, NULL);
  gst_buffer_memset(buffer, 0, 0, rig->info.size);
  GST_BUFFER_PTS(buffer) = rig->number * 40 * GST_MSECOND;
  if (rig->stream) {
    g_autoptr(GRefString) element = g_ref_string_new("detector");
    g_autoptr(GRefString) stream = g_ref_string_new(rig->stream);
    gst_om_buffer_add_frame_meta(
        buffer, &(GstOmFrameMeta){
                    .element = element, .stream = stream, .number = rig->number, .analysed = !!results});
  }
  rig->number++;
  if (results)
    gst_om_buffer_set_results(buffer, results);
  return buffer;
}

GstBuffer *rig_pass(Rig *rig, OmResults *results)
{
  g_assert_cmpint(gst_harness_push(rig->harness, rig_frame(rig, results)), ==, GST_FLOW_OK);
  return gst_harness_pull(rig->harness);
}

void rig_feed(Rig *rig, OmResults *results)
{
  gst_buffer_unref(rig_pass(rig, results));
}

void rig_seek(Rig *rig)
{
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  gst_harness_push_event(rig->harness, gst_event_new_flush_start());
  gst_harness_push_event(rig->harness, gst_event_new_flush_stop(TRUE));
  gst_harness_push_event(rig->harness, gst_event_new_segment(&segment));
}

void rig_end(Rig *rig)
{
  g_assert_true(gst_harness_push_event(rig->harness, gst_event_new_eos()));
}

void rig_expect(Rig *rig, GstMessageType type, const char *text)
{
  g_autoptr(GstMessage) message = gst_bus_pop_filtered(rig->bus, type);
  if (!message)
    g_error("no message with \"%s\"", text);
  g_autoptr(GError) error = NULL;
  g_autofree char *debug = NULL;
  gst_structure_get(gst_message_get_structure(message), "gerror", G_TYPE_ERROR, &error, "debug",
                    G_TYPE_STRING, &debug, NULL);
  assert_contains(error->message, text);
  /* Every password in these tests has this word. */
  g_assert_null(strstr(error->message, "sesame"));
  g_assert_null(strstr(debug, "sesame"));
}

void rig_expect_error(Rig *rig, const char *text)
{
  rig_expect(rig, GST_MESSAGE_ERROR, text);
  g_assert_null(gst_bus_pop_filtered(rig->bus, GST_MESSAGE_ERROR));
}

OmObject *add_object(OmResults *results, const char *label, int class_id, OmBox box)
{
  return om_results_add_object(
      results,
      &(OmObject){.label = g_intern_string(label), .class_id = class_id, .score = 0.91f, .box = box});
}

GArray *array_of(const void *element, guint size)
{
  return g_array_append_vals(g_array_new(FALSE, FALSE, size), element, 1);
}

OmTensor *bytes_tensor(int height, int width, const guint8 *values)
{
  return om_tensor_new_copy(OM_TYPE_UINT8, OM_SHAPE(height, width), values, (size_t)height * width, NULL);
}

char *read_text(const char *path)
{
  char *text;
  g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
  return text;
}

GStrv read_json_lines(const char *path)
{
  g_autofree char *text = read_text(path);
  g_assert_true(g_utf8_validate(text, -1, NULL) && g_str_has_suffix(text, "}\n"));
  GStrv lines = g_strsplit_set(g_strchomp(text), "\n", -1);
  for (char **line = lines; *line; line++) {
    g_autoptr(GError) error = NULL;
    g_autoptr(JsonNode) node = json_from_string(*line, &error);
    g_assert_no_error(error);
    g_assert_true(JSON_NODE_HOLDS_OBJECT(node));
  }
  return lines;
}

char *run_program(GBytes *input, const char *program, ...)
{
  g_autoptr(GPtrArray) words = g_ptr_array_new();
  va_list arguments;
  va_start(arguments, program);
  for (const char *word = program; word; word = va_arg(arguments, const char *))
    g_ptr_array_add(words, (gpointer)word);
  va_end(arguments);
  g_ptr_array_add(words, NULL);

  g_autoptr(GError) error = NULL;
  g_autoptr(GSubprocess) process =
      g_subprocess_newv((const char *const *)words->pdata,
                        G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_MERGE |
                            (input ? G_SUBPROCESS_FLAGS_STDIN_PIPE : 0),
                        &error);
  g_assert_no_error(error);
  g_autoptr(GBytes) output = NULL;
  g_assert_true(g_subprocess_communicate(process, input, NULL, &output, NULL, NULL));
  char *text = g_strndup(g_bytes_get_data(output, NULL), g_bytes_get_size(output));
  if (!g_subprocess_get_successful(process))
    g_error("%s failed: %s", program, text);
  return text;
}
