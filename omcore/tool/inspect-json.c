/* omtool inspect --json. A value that the file does not hold is null. */
#include "inspect.h"
#include "json.h"

static void add_count(JsonBuilder *json, const char *name, int64_t count)
{
  if (count >= 0)
    tool_json_int(json, name, count);
  else
    tool_json_text(json, name, NULL);
}

/* @name is NULL inside an array. */
static void add_ints(JsonBuilder *json, const char *name, const int64_t *values, size_t count)
{
  tool_json_begin_array(json, name);
  for (size_t i = 0; i < count; i++)
    json_builder_add_int_value(json, values[i]);
  json_builder_end_array(json);
}

static void add_shape(JsonBuilder *json, const char *name, const OmShape *shape)
{
  if (shape->rank < 0)
    tool_json_text(json, name, NULL);
  else
    add_ints(json, name, shape->dims, shape->rank);
}

static void add_channels(JsonBuilder *json, const char *name, const float values[3])
{
  tool_json_begin_array(json, name);
  for (int c = 0; c < 3; c++)
    tool_json_real(json, NULL, values[c]);
  json_builder_end_array(json);
}

static void add_static_aipp(JsonBuilder *json, const OmAipp *aipp)
{
  tool_json_text(json, "format", om_aipp_format_name(aipp->format));
  add_ints(json, "source_size", OM_INTS(aipp->source_width, aipp->source_height));
  tool_json_bool(json, "swap_rb_uv", aipp->swap_rb_uv);
  if (aipp->format == OM_AIPP_XRGB)
    tool_json_bool(json, "unused_byte_first", aipp->unused_byte_first);
  if (aipp->crop)
    add_ints(json, "crop", OM_INTS(aipp->crop_x, aipp->crop_y, aipp->crop_width, aipp->crop_height));
  if (aipp->convert_colour) {
    tool_json_begin_array(json, "matrix");
    for (int row = 0; row < 3; row++)
      add_ints(json, NULL, OM_INTS(aipp->matrix[row][0], aipp->matrix[row][1], aipp->matrix[row][2]));
    json_builder_end_array(json);
    const int *bias = aipp->format == OM_AIPP_NV12 ? aipp->input_bias : aipp->output_bias;
    add_ints(json, "bias", OM_INTS(bias[0], bias[1], bias[2]));
  }
  add_ints(json, "mean", OM_INTS(aipp->mean[0], aipp->mean[1], aipp->mean[2]));
  add_channels(json, "min", aipp->min);
  add_channels(json, "scale", aipp->scale);
  if (aipp->pad) {
    add_ints(json, "padding", OM_INTS(aipp->pad_left, aipp->pad_top, aipp->pad_right, aipp->pad_bottom));
    tool_json_real(json, "padding_value", aipp->pad_value);
  }
}

static void add_aipp(JsonBuilder *json, const OmAipp *aipp)
{
  json_builder_begin_object(json_builder_set_member_name(json, "aipp"));
  tool_json_text(json, "mode", aipp->dynamic ? "dynamic" : "static");
  if (aipp->dynamic)
    tool_json_int(json, "max_source_size", aipp->max_source_size);
  else
    add_static_aipp(json, aipp);
  json_builder_end_object(json);
}

/* Names, types and shapes stand alone, so that two files can be compared by them. */
static void add_signature(JsonBuilder *json, const char *name, const OmTensorInfo *tensors, guint count)
{
  tool_json_begin_array(json, name);
  for (guint i = 0; i < count; i++) {
    json_builder_begin_object(json);
    tool_json_text(json, "name", tensors[i].name);
    tool_json_text(json, "type", tensors[i].type ? om_type_name(tensors[i].type) : NULL);
    add_shape(json, "shape", &tensors[i].shape);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
}

static void add_buffers(JsonBuilder *json, const char *name, const OmTensorInfo *tensors, guint count)
{
  tool_json_begin_array(json, name);
  for (guint i = 0; i < count; i++) {
    json_builder_begin_object(json);
    tool_json_text(json, "format", tensors[i].format);
    add_count(json, "size", tensors[i].size ?: OM_UNKNOWN);
    if (tensors[i].max.rank > 0) {
      add_shape(json, "min", &tensors[i].min);
      add_shape(json, "max", &tensors[i].max);
    }
    if (tensors[i].aipp)
      add_aipp(json, tensors[i].aipp);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
}

static void add_ports(JsonBuilder *json, const OmFileSummary *summary, const OmModelInfo *info)
{
  add_signature(json, "inputs", info->inputs, info->n_inputs);
  add_signature(json, "outputs", info->outputs, info->n_outputs);
  add_buffers(json, "input_buffers", info->inputs, info->n_inputs);
  add_buffers(json, "output_buffers", info->outputs, info->n_outputs);
  gboolean aipp = FALSE;
  for (guint i = 0; i < info->n_inputs; i++)
    aipp |= info->inputs[i].aipp != NULL;
  /* Only a graph would tell. */
  if (summary->n_operators >= 0 || summary->kind == OM_FILE_ONNX)
    tool_json_bool(json, "aipp", aipp);
  else
    tool_json_text(json, "aipp", NULL);
  tool_json_text(json, "gear_kind", info->n_gears ? tool_gear_kind_name(info->gear_kind) : NULL);
  tool_json_begin_array(json, "gears");
  for (guint i = 0; i < info->n_gears; i++)
    add_ints(json, NULL, info->gears + (size_t)i * info->gear_length, info->gear_length);
  json_builder_end_array(json);
}

static void add_partitions(JsonBuilder *json, const OmFileSummary *summary)
{
  tool_json_begin_array(json, "partitions");
  for (guint i = 0; i < summary->n_partitions && summary->partitions[i].model == 0; i++)
    json_builder_add_int_value(json, summary->partitions[i].type);
  json_builder_end_array(json);
  tool_json_begin_array(json, "partition_sizes");
  for (guint i = 0; i < summary->n_partitions; i++) {
    json_builder_begin_object(json);
    tool_json_int(json, "model", summary->partitions[i].model);
    tool_json_int(json, "type", summary->partitions[i].type);
    tool_json_text(json, "name", summary->partitions[i].name);
    tool_json_int(json, "size", (int64_t)summary->partitions[i].size);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
}

/* Not json_gvariant_serialize() alone, which would print a NaN as it is. */
static void add_variant(JsonBuilder *json, GVariant *value)
{
  if (g_variant_is_of_type(value, G_VARIANT_TYPE_DOUBLE)) {
    tool_json_real(json, NULL, g_variant_get_double(value));
  } else if (g_variant_is_of_type(value, G_VARIANT_TYPE("ad"))) {
    gsize count;
    const double *reals = g_variant_get_fixed_array(value, &count, sizeof *reals);
    json_builder_begin_array(json);
    for (gsize i = 0; i < count; i++)
      tool_json_real(json, NULL, reals[i]);
    json_builder_end_array(json);
  } else {
    json_builder_add_value(json, json_gvariant_serialize(value));
  }
}

static void add_tables(JsonBuilder *json, const OmFile *file)
{
  const OmModelInfo *info = om_file_get_info(file);
  g_autoptr(GList) keys = tool_list_metadata(info);
  json_builder_begin_object(json_builder_set_member_name(json, "metadata"));
  for (GList *key = keys; key; key = key->next)
    tool_json_text(json, key->data, g_hash_table_lookup(info->metadata, key->data));
  json_builder_end_object(json);

  g_autoptr(GVariant) attributes = om_file_get_attributes(file);
  GVariantIter iter;
  g_variant_iter_init(&iter, attributes);
  const char *name;
  GVariant *value;
  json_builder_begin_object(json_builder_set_member_name(json, "attributes"));
  while (g_variant_iter_loop(&iter, "{&sv}", &name, &value))
    add_variant(json_builder_set_member_name(json, name), value);
  json_builder_end_object(json);
}

static void add_file(JsonBuilder *json, const OmFile *file)
{
  const OmFileSummary *summary = om_file_get_summary(file);
  tool_json_text(json, "kind", om_file_kind_name(summary->kind));
  tool_json_text(json, "name", summary->name);
  tool_json_text(json, "soc", summary->soc);
  tool_json_text(json, "atc_version", summary->compiler_version);
  tool_json_text(json, "converter_version", summary->converter_version);
  add_count(json, "format_version", summary->portable_version ?: OM_UNKNOWN);
  tool_json_text(json, "cannot_run", summary->obstacle);
  add_ports(json, summary, om_file_get_info(file));
  add_count(json, "memory_size", summary->work_size);
  add_count(json, "weight_size", summary->weight_size);
  add_count(json, "fifo_size", summary->fifo_size);
  add_count(json, "operators", summary->n_operators);
  tool_json_int(json, "models", summary->n_models);
  add_partitions(json, summary);
  add_tables(json, file);
}

static gboolean add_members(JsonBuilder *json, const OmFile *bundle, GError **error)
{
  tool_json_begin_array(json, "members");
  for (guint i = 0; i < om_file_get_summary(bundle)->n_models; i++) {
    g_autoptr(OmFile) member = om_file_open_member(bundle, i, error);
    if (!member)
      return FALSE;
    add_file(json_builder_begin_object(json), member);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
  return TRUE;
}

static void add_lifting(JsonBuilder *json, const ToolLifting *lifting)
{
  tool_json_text(json, "not_on_cpu", lifting->obstacle ? lifting->obstacle->message : NULL);
  if (!lifting->inferences) {
    tool_json_text(json, "inferred", NULL);
    return;
  }
  tool_json_begin_array(json, "inferred");
  for (guint i = 0; i < lifting->inferences->len; i++) {
    const OmInference *inference = lifting->inferences->pdata[i];
    json_builder_begin_object(json);
    tool_json_text(json, "node", inference->node);
    tool_json_text(json, "key", inference->key);
    tool_json_text(json, "value", inference->value);
    tool_json_text(json, "rule", inference->rule);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
}

gboolean tool_inspect_json(const OmFile *file, const ToolLifting *lifting, GError **error)
{
  g_autoptr(JsonBuilder) json = json_builder_new();
  add_file(json_builder_begin_object(json), file);
  add_lifting(json, lifting);
  if (om_file_get_summary(file)->kind == OM_FILE_BUNDLE && !add_members(json, file, error))
    return FALSE;
  tool_json_print(json_builder_end_object(json));
  return TRUE;
}
