/* Gears: a Case operator in the main graph chooses among static copies of the network. */
#include "format/aipp.h"
#include "format/read.h"

gboolean om_check_gear_counts(int64_t n_gears, size_t length, GError **error)
{
  return (n_gears >= 1 && n_gears <= OM_MAX_GEARS && length >= 1 && length <= OM_MAX_GEAR_LENGTH) ||
         om_fail(error, OM_ERROR_LIMIT, "a model takes 1 to %d gears, each of 1 to %d values", OM_MAX_GEARS,
                 OM_MAX_GEAR_LENGTH);
}

gboolean om_check_gear_value(OmGearKind kind, int64_t value, GError **error)
{
  int most = kind == OM_GEARS_BATCH ? OM_MAX_BATCH_GEAR : G_MAXINT;
  return (value >= 1 && value <= most) ||
         om_fail(error, OM_ERROR_LIMIT, "a gear's value must be from 1 to %d, not %" G_GINT64_FORMAT, most,
                 value);
}

static guint count_unknown(const OmShape *shape)
{
  guint count = 0;
  for (int i = 0; i < shape->rank; i++)
    count += shape->dims[i] < 0;
  return count;
}

gboolean om_gear_fill(OmGearKind kind, const int64_t *gear, guint length, OmShape *shapes, guint n_shapes)
{
  guint used = 0, most = 0;
  for (guint i = 0; i < n_shapes; i++) {
    used = kind == OM_GEARS_DIMS ? used : 0;
    if (shapes[i].rank < 0 || used + count_unknown(&shapes[i]) > length)
      return FALSE;
    for (int d = 0; d < shapes[i].rank; d++)
      if (shapes[i].dims[d] < 0)
        shapes[i].dims[d] = gear[used++];
    most = MAX(most, used);
  }
  return most == length;
}

/* Where each value of a stored gear belongs: the file joins the dimensions in the order that its author named
 * the inputs, and OmModelInfo in the order of the inputs. */
static guint *order_values(const OmFile *file)
{
  const OmModelInfo *info = file->info;
  guint *places = g_new(guint, info->gear_length), filled = 0;
  size_t n_names;
  const ProtobufCBinaryData *names =
      om_attr_get_strings(OM_ATTR(file->gear_case, "user_designate_shape_order"), &n_names);
  for (size_t n = 0; info->gear_kind == OM_GEARS_DIMS && n < MIN(n_names, info->n_inputs); n++) {
    for (guint i = 0, place = 0; i < info->n_inputs; i++) {
      gboolean named = g_str_equal(file->inputs[i].op->name, om_bytes_text(names[n]));
      for (guint left = count_unknown(&info->inputs[i].shape); left; left--, place++)
        if (named && place < info->gear_length && filled < info->gear_length)
          places[filled++] = place;
    }
  }
  for (guint i = 0; filled != info->gear_length && i < info->gear_length; i++)
    places[i] = i;
  return places;
}

static gboolean read_gears(OmFile *file, GError **error)
{
  const Om__OpDef *op = file->gear_case;
  OmModelInfo *info = file->info;
  int64_t count = om_attr_get_int(OM_ATTR(op, "_batch_num"), 0);
  int64_t kind = om_attr_get_int(OM_ATTR(op, "mbatch_dynamic_type"), OM_GEARS_BATCH);
  size_t length;
  om_attr_get_ints(OM_ATTR(op, "_pred_value_0"), &length);
  if (!om_check_gear_counts(count, length, error))
    return FALSE;
  if ((size_t)count > op->n_subgraph_name || kind < OM_GEARS_BATCH || kind > OM_GEARS_DIMS)
    return om_fail_damaged(error, "the list of gears");
  info->gear_kind = kind;
  info->n_gears = count;
  info->gear_length = length;
  info->gears = g_new0(int64_t, count * length);

  g_autofree guint *places = order_values(file);
  for (guint gear = 0; gear < info->n_gears; gear++) {
    g_autofree char *name = g_strdup_printf("_pred_value_%u", gear);
    const int64_t *values = om_attr_get_ints(OM_ATTR(op, name), &length);
    if (length != info->gear_length)
      return om_fail_damaged(error, "the list of gears");
    for (guint i = 0; i < info->gear_length; i++) {
      if (!om_check_gear_value(info->gear_kind, values[i], error))
        return FALSE;
      info->gears[gear * length + places[i]] = values[i];
    }
  }
  return TRUE;
}

/* An entry is "gear,output,d0,d1,...", where gear -1 stands for all. */
static gboolean read_output_entry(OmFile *file, const char *entry, GError **error)
{
  g_auto(GStrv) words = g_strsplit(entry, ",", OM_MAX_RANK + 3);
  int64_t numbers[OM_MAX_RANK + 3];
  guint count = 0;
  for (; words[count]; count++)
    if (!g_ascii_string_to_signed(words[count], 10, -2, G_MAXINT64, &numbers[count], NULL))
      return om_fail_damaged(error, "the list of output shapes");
  const OmModelInfo *info = file->info;
  if (count < 2 || numbers[0] >= info->n_gears || numbers[1] < 0 || numbers[1] >= info->n_outputs)
    return om_fail_damaged(error, "the list of output shapes");
  OmShape shape;
  if (!om_shape_from_dims(&shape, numbers + 2, count - 2, error))
    return FALSE;
  for (guint gear = 0; gear < info->n_gears; gear++)
    if (numbers[0] < 0 || numbers[0] == gear)
      file->gear_outputs[gear * info->n_outputs + numbers[1]] = shape;
  return TRUE;
}

static gboolean read_outputs(OmFile *file, GError **error)
{
  const OmModelInfo *info = file->info;
  size_t n_shapes = (size_t)info->n_gears * info->n_outputs, n_entries;
  file->gear_outputs = om_arena_alloc(file->arena, n_shapes * sizeof(OmShape));
  for (size_t i = 0; i < n_shapes; i++)
    file->gear_outputs[i] = info->outputs[i % info->n_outputs].shape;
  const ProtobufCBinaryData *entries =
      om_attr_get_strings(OM_ATTR(file->output, "_dynamic_output_dims"), &n_entries);
  for (size_t i = 0; i < MIN(n_entries, n_shapes); i++)
    if (!read_output_entry(file, om_bytes_text(entries[i]), error))
      return FALSE;

  /* A dimension that differs between gears is unknown until one is chosen. */
  for (size_t i = 0; i < n_shapes; i++) {
    OmShape *common = &info->outputs[i % info->n_outputs].shape;
    if (common->rank != file->gear_outputs[i].rank)
      common->rank = OM_UNKNOWN;
    for (int d = 0; d < common->rank; d++)
      if (common->dims[d] != file->gear_outputs[i].dims[d])
        common->dims[d] = OM_UNKNOWN;
  }
  return TRUE;
}

gboolean om_file_describe_gears(OmFile *file, GError **error)
{
  const Om__GraphDef *graph = file->models[0]->graph[0];
  for (size_t i = 0; i < graph->n_op && !file->gear_case; i++)
    if (g_str_equal(graph->op[i]->type, "Case") && OM_ATTR(graph->op[i], "_batch_num"))
      file->gear_case = graph->op[i];
  return !file->gear_case || (read_gears(file, error) && read_outputs(file, error));
}

const OmShape *om_file_get_gear_outputs(const OmFile *file, guint gear)
{
  return file->gear_outputs && gear < file->info->n_gears
             ? file->gear_outputs + (size_t)gear * file->info->n_outputs
             : NULL;
}

gboolean om_file_gear_takes(const OmFile *file, const int64_t *gear, const OmShape *input_shapes)
{
  const OmModelInfo *info = file->info;
  g_autofree OmShape *shapes = g_new(OmShape, info->n_inputs);
  for (guint i = 0; i < info->n_inputs; i++) {
    shapes[i] = file->inputs[i].buffer_shape;
    /* The pictures of dynamic AIPP are no part of a gear. */
    if (info->inputs[i].aipp && info->inputs[i].aipp->dynamic && shapes[i].rank == input_shapes[i].rank)
      for (int d = 1; d < shapes[i].rank; d++)
        shapes[i].dims[d] = input_shapes[i].dims[d];
  }
  if (!om_gear_fill(info->gear_kind, gear, info->gear_length, shapes, info->n_inputs))
    return FALSE;
  for (guint i = 0; i < info->n_inputs; i++) {
    const OmAipp *aipp = info->inputs[i].aipp;
    if (aipp && !aipp->dynamic && !aipp->source_height)
      shapes[i] = om_aipp_buffer_shape(aipp, &shapes[i]);
    if (!om_shape_equal(&shapes[i], &input_shapes[i]))
      return FALSE;
  }
  return TRUE;
}

char *om_gears_to_string(const OmModelInfo *info)
{
  GString *text = g_string_new(NULL);
  for (guint i = 0; i < info->n_gears * info->gear_length; i++)
    g_string_append_printf(text, "%s%" G_GINT64_FORMAT,
                           i % info->gear_length ? "x"
                           : i                   ? ", "
                                                 : "",
                           info->gears[i]);
  return g_string_free(text, FALSE);
}

gboolean om_file_find_gear(const OmFile *file, const OmShape *input_shapes, guint *gear, GError **error)
{
  const OmModelInfo *info = file->info;
  *gear = info->n_gears - 1;
  if (!input_shapes)
    return TRUE;
  for (*gear = 0; *gear < info->n_gears; ++*gear)
    if (om_file_gear_takes(file, info->gears + (size_t)*gear * info->gear_length, input_shapes))
      return TRUE;

  g_autoptr(GString) given = g_string_new(NULL);
  g_autofree char *gears = om_gears_to_string(info);
  for (guint i = 0; i < info->n_inputs; i++) {
    g_autofree char *shape = om_shape_to_string(&input_shapes[i]);
    g_string_append_printf(given, "%s%s", i ? ", " : "", shape);
  }
  return om_fail(error, OM_ERROR_SETTINGS, "the model has no gear for inputs of %s; its gears are %s",
                 given->str, gears);
}
