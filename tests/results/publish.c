/* What ompublish writes, as JSON and as protobuf. */
#include "fixture.h"
#include "gst-models.h"

#include <locale.h>
#include <math.h>

#define HEAD(frame, pts) "{'stream':'gate','frame':" #frame ",'pts':" #pts ",'width':320,'height':240,"

/* @expected has single quotes for double ones. */
static void assert_json(const char *line, const char *expected)
{
  g_autofree char *quoted = g_strdelimit(g_strdup(expected), "'", '"');
  g_assert_cmpstr(line, ==, quoted);
}

static OmResults *person(Rig *rig, const char *label)
{
  OmResults *results = rig_results(rig);
  add_object(results, label, 0, (OmBox){12.4f, 31, 88.2f, 140.9f});
  return results;
}

static OmRecipe *raw_recipe(void)
{
  g_autoptr(OmModelInfo) info = om_model_info_new(1, 1);
  info->inputs[0] = (OmTensorInfo){g_strdup("image"), OM_TYPE_FLOAT32, "NCHW", *OM_SHAPE(1, 3, 8, 8)};
  info->outputs[0] = (OmTensorInfo){g_strdup("output"), OM_TYPE_FLOAT32, "ND", *OM_SHAPE(1, 2)};
  return om_recipe_new(info, NULL, &(OmRecipeSettings){"raw", "rgb", "0", "1", "stretch"}, NULL);
}

static void add_tensor(GstBuffer *buffer)
{
  g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func((GDestroyNotify)om_tensor_unref);
  g_autoptr(GPtrArray) names = g_ptr_array_new();
  g_ptr_array_add(tensors, om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1, 2), (float[]){1, -2}, 8, NULL));
  g_ptr_array_add(tensors, om_tensor_new(OM_TYPE_INT64, OM_SHAPE(0, 4), NULL));
  g_ptr_array_add(names, "output");
  g_ptr_array_add(names, "none");
  g_autoptr(GRefString) element = g_ref_string_new("detector");
  g_autoptr(OmRecipe) recipe = raw_recipe();
  gst_om_buffer_add_tensor_meta(buffer, &(GstOmTensorMeta){.element = element,
                                                           .recipe = recipe,
                                                           .frame_width = 320,
                                                           .frame_height = 240,
                                                           .tensors = tensors,
                                                           .names = names});
}

/* A live frame with one of everything. */
static void push_full_frame(Rig *rig)
{
  OmResults *results = person(rig, "person");
  OmObject *object = om_results_get_object(results, 0);
  object->track = 7;
  object->rotated = (OmRotatedBox){50, 100, 20, 10, -0.5f};
  object->keypoints = array_of(&(OmKeypoint){-1.25f, 2, 0.5f}, sizeof(OmKeypoint));
  object->mask = (OmMask){bytes_tensor(2, 2, (guint8[]){0, 255, 255, 255}), {8, 24, 96, 160}};
  object->classes = array_of(&(OmClass){g_intern_string("red"), 3, 0.75f}, sizeof(OmClass));
  object->embedding = om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(2), (float[]){0.6f, -0.8f}, 8, NULL);
  object = add_object(results, NULL, 5, (OmBox){0.06f, 0, 319.94f, 240});
  object->parent = 1;
  object->predicted = TRUE;
  results->classes = array_of(&(OmClass){g_intern_string("tabby"), 281, 0.62f}, sizeof(OmClass));
  results->segmentation =
      (OmMask){bytes_tensor(1, 3, (guint8[]){1, 1, 0}), {0, 0, 320, 240}, g_ptr_array_new()};
  g_ptr_array_add(results->segmentation.labels, (gpointer)g_intern_string("sky"));
  GstBuffer *buffer = rig_frame(rig, results);
  ((GstOmFrameMeta *)gst_om_buffer_get_frame_meta(buffer, NULL))->time = 1700000000000250;
  add_tensor(buffer);
  gst_buffer_unref(gst_harness_push_and_pull(rig->harness, buffer));
}

static void test_lines(void)
{
  g_autofree char *path = test_scratch_path("lines.jsonl");
  g_autoptr(Rig) rig = rig_new("ompublish location=%s", path);
  GstBuffer *buffer = rig_frame(rig, person(rig, "person"));
  add_tensor(buffer);
  g_autoptr(GstBuffer) passed = gst_harness_push_and_pull(rig->harness, buffer);
  g_assert_true(passed == buffer);
  rig_feed(rig, rig_results(rig));
  rig_feed(rig, NULL);
  rig->stream = NULL;
  buffer = rig_frame(rig, NULL);
  GST_BUFFER_PTS(buffer) = GST_CLOCK_TIME_NONE;
  gst_harness_push(rig->harness, buffer);

  g_auto(GStrv) lines = read_json_lines(path);
  assert_json(lines[0], HEAD(0, 0) "'analysed':true,'objects':[{'label':'person','class':0,'score':0.91,"
                                   "'box':[12.4,31.0,88.2,140.9]}]}");
  assert_json(lines[1], HEAD(1, 40000000) "'analysed':true,'objects':[]}");
  assert_json(lines[2], HEAD(2, 80000000) "'analysed':false}");
  assert_json(lines[3], "{'frame':3,'width':320,'height':240,'analysed':false}");
}

static void test_every_field(void)
{
  g_autofree char *path = test_scratch_path("full.jsonl");
  g_autoptr(Rig) rig = rig_new("ompublish location=%s tensors=true", path);
  push_full_frame(rig);
  g_auto(GStrv) lines = read_json_lines(path);
  assert_json(
      lines[0],
      "{'stream':'gate','frame':0,'pts':0,'time':'2023-11-14T22:13:20.000250Z','width':320,'height':240,"
      "'analysed':true,'objects':[{'label':'person','class':0,'score':0.91,'box':[12.4,31.0,88.2,140.9],"
      "'rotated':[50.0,100.0,20.0,10.0,-0.5],'track':7,'id':1,'keypoints':[[-1.3,2.0,0.5]],"
      "'mask':{'box':[8.0,24.0,96.0,160.0],'width':2,'height':2,'runs':[0,1,255,3]},"
      "'classes':[{'label':'red','class':3,'score':0.75}],'embedding':[0.6,-0.8]},"
      "{'class':5,'score':0.91,'box':[0.1,0.0,319.9,240.0],'predicted':true,'id':2,'parent':1}],"
      "'classes':[{'label':'tabby','class':281,'score':0.62}],"
      "'segmentation':{'box':[0.0,0.0,320.0,240.0],'width':3,'height':1,'runs':[1,2,0,1],'labels':['sky']},"
      "'tensors':[{'name':'output','type':'float32','shape':[1,2],'data':'AACAPwAAAMA='},"
      "{'name':'none','type':'int64','shape':[0,4],'data':''}]}");
}

static void test_decimal_comma(void)
{
  g_autofree char *folder = test_scratch_path(""), *locale = test_scratch_path("de_DE");
  g_free(run_program(NULL, "localedef", "-i", "de_DE", "-f", "ISO-8859-1", locale, NULL));
  g_setenv("LOCPATH", folder, TRUE);
  g_assert_nonnull(setlocale(LC_NUMERIC, "de_DE"));
  g_unsetenv("LOCPATH");
  g_assert_cmpstr(localeconv()->decimal_point, ==, ",");
  test_every_field();
  g_autoptr(Rig) rig = rig_new("omcount lines=\"door:0.1,0.5,0.9,0.5\"");
  g_assert_nonnull(rig->harness);
  g_assert_nonnull(setlocale(LC_NUMERIC, "C"));
}

static void test_awkward_values(void)
{
  g_autofree char *path = test_scratch_path("awkward.jsonl");
  g_autoptr(Rig) rig = rig_new("ompublish location=%s", path);
  rig->stream = "a\"\\\n\x1f%s";
  OmResults *results = person(rig, "猫\xff\t");
  OmObject *object = om_results_get_object(results, 0);
  object->score = NAN;
  object->class_id = G_MININT;
  object->track = G_MAXINT64;
  object->keypoints = array_of(&(OmKeypoint){-INFINITY, -0x1p100f, -1e-9f}, sizeof(OmKeypoint));
  rig_feed(rig, results);
  g_auto(GStrv) lines = read_json_lines(path);
  assert_json(lines[0], "{'stream':'a\\'\\\\\\u000a\\u001f%s','frame':0,'pts':0,'width':320,'height':240,"
                        "'analysed':true,'objects':[{'label':'猫�\\u0009','class':-2147483648,'score':null,"
                        "'box':[12.4,31.0,88.2,140.9],'track':9223372036854775807,"
                        "'keypoints':[[null,-1.2676506e+30,0.0]]}]}");
}

static void test_no_number_is_finite(void)
{
  static const float values[] = {NAN, INFINITY, -INFINITY};
  g_autofree char *path = test_scratch_path("unreal.jsonl");
  g_autoptr(Rig) rig = rig_new("ompublish location=%s", path);
  for (guint i = 0; i < G_N_ELEMENTS(values); i++) {
    float x = values[i];
    OmResults *results = rig_results(rig);
    OmObject *object = add_object(results, NULL, 0, (OmBox){x, x, x, x});
    object->score = x;
    object->rotated = (OmRotatedBox){x, x, INFINITY, x, x};
    object->keypoints = array_of(&(OmKeypoint){x, x, x}, sizeof(OmKeypoint));
    object->mask = (OmMask){bytes_tensor(1, 1, (guint8[]){0}), {x, x, x, x}};
    object->classes = array_of(&(OmClass){NULL, 3, x}, sizeof(OmClass));
    object->embedding = om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1), &x, sizeof x, NULL);
    rig_feed(rig, results);
  }
  g_auto(GStrv) lines = read_json_lines(path);
  for (guint i = 0; i < G_N_ELEMENTS(values); i++)
    assert_json(strstr(lines[i], "\"objects\""),
                "'objects':[{'class':0,'score':null,'box':[null,null,null,null],"
                "'rotated':[null,null,null,null,null],'keypoints':[[null,null,null]],"
                "'mask':{'box':[null,null,null,null],'width':1,'height':1,'runs':[0,1]},"
                "'classes':[{'class':3,'score':null}],'embedding':[null]}]}");
}

/* Of three detections only the last is finite. */
static void test_model_outputs_are_not_finite(void)
{
  const float rows[][6] = {
      {NAN, 2, 12, INFINITY, 0.9f, 0}, {2, 2, 12, 12, INFINITY, 0}, {2, 2, 6, 6, 0.5f, 0}};
  g_autoptr(OmTensor) output =
      om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1, 3, 6), rows, sizeof rows, NULL);
  g_autofree char *model = test_model_constant("unreal.om", 16, 16, output);
  g_autofree char *path = test_scratch_path("outputs.jsonl");
  g_autoptr(TestPipeline) pipeline = test_pipeline_new(
      "videotestsrc num-buffers=1 ! video/x-raw,width=16,height=16 ! ominfer model=%s family=yolov10 ! "
      "omtensordec ! ompublish tensors=true location=%s ! fakesink",
      model, path);
  test_pipeline_run(pipeline);
  g_auto(GStrv) lines = read_json_lines(path);
  assert_contains(lines[0], "\"objects\":[{\"class\":0,\"score\":0.5,\"box\":[2.0,2.0,4.0,4.0]}],");
  g_autofree char *data = g_base64_encode((const guint8 *)rows, sizeof rows);
  assert_contains(lines[0], data);
}

/* Takes one message off the front of a file's bytes and has protoc read it by the published schema. */
static char *decode_next(const guint8 **data)
{
  size_t size = 0;
  int shift = 0;
  do {
    size |= (size_t)(**data & 0x7F) << shift;
    shift += 7;
  } while (*(*data)++ & 0x80);
  g_autoptr(GBytes) message = g_bytes_new(*data, size);
  *data += size;
  g_autofree char *text =
      run_program(message, "protoc", "-I" SCHEMA_DIR, "--decode=om.results.v1.Frame", "results.proto", NULL);
  g_autoptr(GRegex) space = g_regex_new("\\s+", 0, 0, NULL);
  return g_regex_replace_literal(space, text, -1, 0, " ", 0, NULL);
}

static void test_protobuf(void)
{
  g_autofree char *path = test_scratch_path("results.pb");
  g_autoptr(Rig) rig = rig_new("omcount lines=door:0,0.6,1,0.6 zones=top:0,0,1,0,1,0.6,0,0.6 ! "
                               "ompublish location=%s format=protobuf tensors=true",
                               path);
  push_full_frame(rig);
  OmResults *results = rig_results(rig);
  add_object(results, "person", 0, (OmBox){10, 200, 40, 40})->track = 7;
  rig->stream = "\xff";
  rig_feed(rig, results);

  g_autofree char *bytes = NULL;
  gsize size;
  g_assert_true(g_file_get_contents(path, &bytes, &size, NULL));
  const guint8 *at = (guint8 *)bytes;
  g_autofree char *first = decode_next(&at), *second = decode_next(&at);
  g_assert_true(at == (guint8 *)bytes + size);
  assert_json(
      first,
      "version: 1 stream: 'gate' frame: 0 pts: 0 time: 1700000000000250 width: 320 height: 240 "
      "analysed: true objects { id: 1 label: 'person' class_id: 0 score: 0.91 box: 12.4 box: 31 box: 88.2 "
      "box: 140.9 rotated: 50 rotated: 100 rotated: 20 rotated: 10 rotated: -0.5 track: 7 keypoints: -1.25 "
      "keypoints: 2 keypoints: 0.5 mask { box: 8 box: 24 box: 96 box: 160 width: 2 height: 2 runs: 0 "
      "runs: 1 runs: 255 runs: 3 } classes { label: 'red' class_id: 3 score: 0.75 } embedding: 0.6 "
      "embedding: -0.8 } objects { id: 2 parent: 1 class_id: 5 score: 0.91 box: 0.06 box: 0 box: 319.94 "
      "box: 240 predicted: true } classes { label: 'tabby' class_id: 281 score: 0.62 } segmentation { "
      "box: 0 box: 0 box: 320 box: 240 width: 3 height: 1 runs: 1 runs: 2 runs: 0 runs: 1 labels: 'sky' } "
      "events { type: ENTER name: 'top' track: 7 label: 'person' class_id: 0 occupancy: 1 } "
      "counts { name: 'door' count_in: 0 count_out: 0 } counts { name: 'top' count_in: 1 count_out: 0 "
      "occupancy: 1 classes { label: 'person' class_id: 0 count_in: 1 count_out: 0 occupancy: 1 } } "
      "tensors { name: 'output' type: 'float32' shape: 1 shape: 2 "
      "data: '\\000\\000\\200?\\000\\000\\000\\300' source: 'detector' } "
      "tensors { name: 'none' type: 'int64' shape: 0 shape: 4 data: '' source: 'detector' } ");
  assert_contains(second, "stream: \"\\357\\277\\275\"");
  assert_contains(second, "type: CROSS name: \"door\" track: 7 direction: IN");
  assert_contains(second, "occupancy: 0 dwell: 0.04");
}

/* COCO's own numbering has classes without a name. */
static void test_map_with_unnamed_classes(void)
{
  g_autofree char *json = test_scratch_path("map.jsonl"), *binary = test_scratch_path("map.pb");
  g_autoptr(Rig) rig = rig_new("ompublish location=%s ! ompublish location=%s format=protobuf", json, binary);
  OmResults *results = rig_results(rig);
  results->segmentation = (OmMask){bytes_tensor(1, 1, (guint8[]){1}), {0, 0, 320, 240}, g_ptr_array_new()};
  g_ptr_array_add(results->segmentation.labels, NULL);
  g_ptr_array_add(results->segmentation.labels, (gpointer)g_intern_string("sky"));
  rig_feed(rig, results);
  g_auto(GStrv) lines = read_json_lines(json);
  assert_contains(lines[0], "\"labels\":[\"\",\"sky\"]");
  g_autofree char *bytes = read_text(binary), *text = decode_next(&(const guint8 *){(guint8 *)bytes});
  assert_contains(text, "labels: \"\" labels: \"sky\"");
}

static void test_only_events(void)
{
  g_autofree char *path = test_scratch_path("events.jsonl");
  g_autoptr(Rig) rig =
      rig_new("omtrack ! omcount lines=door:0,0.5,1,0.5 ! omcount zones=top:0,0,1,0,1,0.5,0,0.5 ! "
              "ompublish location=%s frames=events",
              path);
  for (int y = 50; y < 180; y += 10) {
    OmResults *results = rig_results(rig);
    add_object(results, "car", 2, (OmBox){100, y, 40, 40});
    rig_feed(rig, results);
  }
  g_auto(GStrv) lines = read_json_lines(path);
  g_assert_cmpuint(g_strv_length(lines), ==, 2);
  assert_json(strstr(lines[1], "\"events\""),
              "'events':[{'type':'cross','name':'door','track':1,'direction':'in','label':'car','class':2},"
              "{'type':'leave','name':'top','track':1,'occupancy':0,'dwell':0.24,'label':'car','class':2}],"
              "'counts':[{'name':'door','in':1,'out':0,'classes':[{'label':'car','class':2,'in':1,'out':0}]},"
              "{'name':'top','in':1,'out':1,'occupancy':0,"
              "'classes':[{'label':'car','class':2,'in':1,'out':1,'occupancy':0}]}]}");
}

static void test_changed_geometry(void)
{
  g_autofree char *path = test_scratch_path("cropped.jsonl");
  g_autoptr(Rig) rig = rig_new("ompublish location=%s", path);
  g_assert_cmpint(gst_harness_push(rig->harness, rig_frame(rig, om_results_new(640, 480))), ==,
                  GST_FLOW_ERROR);
  rig_expect_error(rig, "640x480");
}

int main(int argc, char **argv)
{
  test_gst_init(&argc, &argv);
  g_test_add_func("/publish/lines", test_lines);
  g_test_add_func("/publish/every-field", test_every_field);
  g_test_add_func("/publish/decimal-comma", test_decimal_comma);
  g_test_add_func("/publish/awkward-values", test_awkward_values);
  g_test_add_func("/publish/no-number-is-finite", test_no_number_is_finite);
  g_test_add_func("/publish/model-outputs-are-not-finite", test_model_outputs_are_not_finite);
  g_test_add_func("/publish/protobuf", test_protobuf);
  g_test_add_func("/publish/map-with-unnamed-classes", test_map_with_unnamed_classes);
  g_test_add_func("/publish/only-events", test_only_events);
  g_test_add_func("/publish/changed-geometry", test_changed_geometry);
  return g_test_run();
}
