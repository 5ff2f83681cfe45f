#include "rig.h"

char *mean_model, *slow_model;

void rig_init(int *argc, char ***argv)
{
  test_gst_init(argc, argv);
  mean_model = test_model_mean("mean.om", 16, 16);
  slow_model = test_model_slow_mean("slow.om", 1);
}

Rig *rig_new(const char *format, ...)
{
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *rest = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_autofree char *line = g_strconcat("ominfer name=infer ", rest, NULL);
  g_autoptr(GError) error = NULL;
  g_autoptr(GstElement) bin = gst_object_ref_sink(gst_parse_bin_from_description(line, TRUE, &error));
  g_assert_no_error(error);

  Rig *self = g_new0(Rig, 1);
  self->infer = gst_bin_get_by_name(GST_BIN(bin), "infer");
  self->bus = gst_bus_new();
  gst_element_set_bus(bin, self->bus);
  if (gst_element_set_state(bin, GST_STATE_PAUSED) == GST_STATE_CHANGE_FAILURE)
    rig_expect_message(self, GST_MESSAGE_ERROR, "no error at all");
  self->harness = gst_harness_new_with_element(bin, "sink", "src");
  gst_harness_set_live(self->harness, FALSE);
  rig_set_caps(self, RIG_CAPS);
  return self;
}

void rig_free(Rig *self)
{
  gst_harness_teardown(self->harness);
  gst_bus_set_flushing(self->bus, TRUE);
  gst_object_unref(self->bus);
  gst_object_unref(self->infer);
  g_free(self);
}

void rig_set_caps(Rig *self, const char *format, ...)
{
  va_list arguments;
  va_start(arguments, format);
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  va_end(arguments);
  g_test_message("%s", text);
  GstCaps *caps = gst_caps_from_string(text);
  g_assert_true(gst_video_info_from_caps(&self->info, caps));
  gst_harness_set_src_caps(self->harness, caps);
}

void rig_flush(Rig *self)
{
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  if (!GST_PAD_IS_FLUSHING(self->harness->srcpad))
    g_assert_true(gst_harness_push_event(self->harness, gst_event_new_flush_start()));
  g_assert_true(gst_harness_push_event(self->harness, gst_event_new_flush_stop(TRUE)));
  g_assert_true(gst_harness_push_event(self->harness, gst_event_new_segment(&segment)));
}

void rig_paint(GstBuffer *buffer, const GstVideoInfo *info, OmRect part, guint8 red, guint8 green,
               guint8 blue)
{
  GstVideoFrame frame;
  g_assert_true(gst_video_frame_map(&frame, info, buffer, GST_MAP_WRITE));
  for (int y = part.y; y < part.y + part.height; y++)
    for (int x = part.x; x < part.x + part.width; x++)
      memcpy((guint8 *)frame.data[0] + y * frame.info.stride[0] + x * 3, (guint8[]){red, green, blue}, 3);
  gst_video_frame_unmap(&frame);
}

GstBuffer *rig_solid(Rig *self, guint8 red, guint8 green, guint8 blue)
{
  GstBuffer *buffer = gst_buffer_new_allocate(NULL, self->info.size, NULL);
  rig_paint(buffer, &self->info, (OmRect){0, 0, self->info.width, self->info.height}, red, green, blue);
  return buffer;
}

GstBuffer *rig_numbered(Rig *self, guint number)
{
  GstBuffer *buffer = rig_solid(self, number & 255, number >> 8, self->tint);
  GST_BUFFER_OFFSET(buffer) = number;
  GST_BUFFER_PTS(buffer) = number * RIG_FRAME_TIME;
  return buffer;
}

void rig_push(Rig *self, GstBuffer *buffer)
{
  g_assert_cmpint(gst_harness_push(self->harness, buffer), ==, GST_FLOW_OK);
}

void rig_push_numbered(Rig *self, guint first, guint count)
{
  for (guint i = first; i < first + count; i++)
    rig_push(self, rig_numbered(self, i));
}

GstBuffer *rig_pull(Rig *self)
{
  GstBuffer *buffer = gst_harness_pull(self->harness);
  g_assert_nonnull(buffer);
  return buffer;
}

GstBuffer *rig_process(Rig *self, GstBuffer *buffer)
{
  rig_push(self, buffer);
  return rig_pull(self);
}

void rig_pull_numbered(Rig *self, guint first, guint count)
{
  for (guint i = first; i < first + count; i++) {
    g_autoptr(GstBuffer) buffer = rig_pull(self);
    g_assert_cmpuint(GST_BUFFER_OFFSET(buffer), ==, i);
    assert_own_result(buffer, self->tint);
  }
}

static GstPadProbeReturn hold(GstPad *pad, GstPadProbeInfo *info, gpointer user_data)
{
  return GST_PAD_PROBE_OK;
}

gulong rig_block(Rig *self)
{
  return gst_pad_add_probe(self->infer->srcpads->data, GST_PAD_PROBE_TYPE_BLOCK | GST_PAD_PROBE_TYPE_BUFFER,
                           hold, NULL, NULL);
}

void rig_unblock(Rig *self, gulong probe)
{
  gst_pad_remove_probe(self->infer->srcpads->data, probe);
}

GstMessage *rig_wait_message(Rig *self, GstMessageType type)
{
  GstMessage *message = gst_bus_timed_pop_filtered(self->bus, TEST_PATIENCE, type | GST_MESSAGE_ERROR);
  g_assert_nonnull(message);
  if (GST_MESSAGE_TYPE(message) != type)
    g_error("unexpected: %s", gst_structure_to_string(gst_message_get_structure(message)));
  return message;
}

void rig_expect_message(Rig *self, GstMessageType type, const char *text)
{
  g_autoptr(GstMessage) message = rig_wait_message(self, type);
  g_autoptr(GError) error = NULL;
  (type == GST_MESSAGE_ERROR ? gst_message_parse_error : gst_message_parse_warning)(message, &error, NULL);
  if (!strstr(error->message, text))
    g_error("expected \"%s\" in \"%s\"", text, error->message);
}

double get_stat(GstElement *infer, const char *name)
{
  g_autoptr(GstStructure) stats = NULL;
  g_object_get(infer, "stats", &stats, NULL);
  g_auto(GValue) number = G_VALUE_INIT;
  g_value_init(&number, G_TYPE_DOUBLE);
  g_assert_true(g_value_transform(gst_structure_get_value(stats, name), &number));
  return g_value_get_double(&number);
}

guint count_tensor_metas(GstBuffer *buffer)
{
  return gst_buffer_get_n_meta(buffer, GST_OM_TENSOR_META_API_TYPE);
}

const GstOmTensorMeta *only_tensor_meta(GstBuffer *buffer)
{
  g_assert_cmpuint(count_tensor_metas(buffer), ==, 1);
  return gst_om_buffer_next_tensor_meta(buffer, NULL, &(gpointer){NULL});
}

const float *first_output(const GstOmTensorMeta *meta)
{
  const OmTensor *output = meta->tensors->pdata[0];
  g_assert_cmpint(output->type, ==, OM_TYPE_FLOAT32);
  return output->data;
}

void assert_mean(const GstOmTensorMeta *meta, float red, float green, float blue, float tolerance)
{
  g_assert_cmpuint(om_tensor_count(meta->tensors->pdata[0]), ==, 3);
  const float *mean = first_output(meta), expected[] = {red, green, blue};
  for (int i = 0; i < 3; i++)
    if (!G_APPROX_VALUE(mean[i], expected[i], tolerance))
      g_error("expected %g %g %g, got %g %g %g", red, green, blue, mean[0], mean[1], mean[2]);
}

void assert_own_result(GstBuffer *buffer, guint8 tint)
{
  guint64 number = GST_BUFFER_OFFSET(buffer);
  assert_mean(only_tensor_meta(buffer), number & 255, number >> 8, tint, 0.1f);
}

guint add_object(GstBuffer *buffer, const GstVideoInfo *info, const OmObject *object)
{
  OmResults *results = gst_om_buffer_edit_results(buffer, info->width, info->height, NULL);
  OmObject *added = om_results_add_object(results, object);
  added->label = g_intern_string(object->label);
  guint id = added->id;
  gst_om_buffer_set_results(buffer, results);
  return id;
}

char *make_detector_of(const char *name, OmBox box, const char *labels)
{
  enum { CELLS = 8 * 8 + 4 * 4 + 2 * 2, MAX_PLANES = 8 };
  float planes[MAX_PLANES][CELLS] = {
      {box.x + box.width / 2}, {box.y + box.height / 2}, {box.width}, {box.height}, {0.9f}};
  g_auto(GStrv) names = g_strsplit(labels, "\n", MAX_PLANES - 4);
  guint n_planes = 4 + g_strv_length(names);
  g_autoptr(OmTensor) output = om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1, n_planes, CELLS), planes,
                                                  n_planes * sizeof *planes, NULL);
  char *path = test_model_constant(name, 64, 64, output);
  g_autofree char *list = g_strconcat(path, ".txt", NULL), *info = g_strconcat(path, ".modelinfo", NULL);
  g_autofree char *text = g_strdup_printf("[modelinfo]\nversion=1.0\nlabels=%s.txt\n", name);
  g_assert_true(g_file_set_contents(list, labels, -1, NULL));
  g_assert_true(g_file_set_contents(info, text, -1, NULL));
  return path;
}

char *make_detector(const char *name, OmBox box)
{
  return make_detector_of(name, box, "thing");
}
