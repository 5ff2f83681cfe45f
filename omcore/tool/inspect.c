/* omtool inspect, as people read it. */
#include "inspect.h"

enum { MAX_SHOWN = 100 };
/* Finding the inferred values reads the weights, so for a larger model it waits for --inferred. */
enum { MAX_LIFTED_BYTES = 32 << 20 };

const char *tool_gear_kind_name(OmGearKind kind)
{
  return (const char *[]){"none", "batch", "image-size", "dims"}[kind];
}

GList *tool_list_metadata(const OmModelInfo *info)
{
  return g_list_sort(g_hash_table_get_keys(info->metadata), (GCompareFunc)g_strcmp0);
}

G_GNUC_PRINTF(2, 3) static void print_row(const char *label, const char *format, ...)
{
  va_list args;
  va_start(args, format);
  g_autofree char *text = g_strdup_vprintf(format, args);
  va_end(args);
  tool_print("%-15s %s", label, text);
}

static void print_text(const char *label, const char *text)
{
  if (text)
    print_row(label, "%s", text);
}

static void print_size(const char *label, int64_t size)
{
  if (size >= 0)
    print_row(label, "%" G_GINT64_FORMAT " bytes", size);
}

static void print_aipp(const OmAipp *aipp)
{
  if (aipp->dynamic) {
    print_row("", "dynamic AIPP, for pictures of up to %" G_GINT64_FORMAT " bytes", aipp->max_source_size);
    return;
  }
  print_row("", "static AIPP from %s %dx%d%s%s%s%s", om_aipp_format_name(aipp->format), aipp->source_width,
            aipp->source_height, aipp->swap_rb_uv ? ", channels swapped" : "", aipp->crop ? ", cropped" : "",
            aipp->convert_colour ? ", colours converted" : "", aipp->pad ? ", padded" : "");
  print_row("", "mean %g,%g,%g, scale %g,%g,%g", aipp->mean[0] + aipp->min[0], aipp->mean[1] + aipp->min[1],
            aipp->mean[2] + aipp->min[2], aipp->scale[0], aipp->scale[1], aipp->scale[2]);
}

static void print_tensors(const char *label, const OmTensorInfo *tensors, guint count)
{
  for (const OmTensorInfo *tensor = tensors; tensor < tensors + count; tensor++) {
    g_autofree char *shape = om_shape_to_string(&tensor->shape);
    g_autofree char *size = g_strdup_printf(", %" G_GINT64_FORMAT " bytes", tensor->size);
    print_row(label, "%s: %s %s %s%s", tensor->name, om_type_name(tensor->type), shape, tensor->format,
              tensor->size ? size : "");
    if (tensor->max.rank > 0) {
      g_autofree char *min = om_shape_to_string(&tensor->min), *max = om_shape_to_string(&tensor->max);
      print_row("", "from %s to %s", min, max);
    }
    if (tensor->aipp)
      print_aipp(tensor->aipp);
  }
}

static void print_gears(const OmModelInfo *info)
{
  g_autofree char *gears = om_gears_to_string(info);
  if (info->n_gears)
    print_row("Gears", "%s: %s", tool_gear_kind_name(info->gear_kind), gears);
}

static void print_metadata(const OmModelInfo *info)
{
  g_autoptr(GList) keys = tool_list_metadata(info);
  for (GList *key = keys; key; key = key->next) {
    const char *value = g_hash_table_lookup(info->metadata, key->data);
    gboolean whole = g_utf8_strlen(value, -1) <= MAX_SHOWN;
    g_autofree char *shown = whole ? g_strdup(value) : g_utf8_substring(value, 0, MAX_SHOWN);
    print_row("Metadata", "%s: %s%s", (char *)key->data, shown, whole ? "" : "...");
  }
}

static void print_partitions(const OmFileSummary *summary)
{
  for (guint i = 0; i < summary->n_partitions; i++) {
    const OmPartition *partition = &summary->partitions[i];
    g_autofree char *owner = g_strdup_printf(" of submodel %u", partition->model);
    print_row("Partition", "%u (%s)%s: %zu bytes", partition->type, partition->name,
              partition->model ? owner : "", partition->size);
  }
}

static void print_file(const OmFile *file)
{
  const OmFileSummary *summary = om_file_get_summary(file);
  const OmModelInfo *info = om_file_get_info(file);
  print_text("Kind", om_file_kind_name(summary->kind));
  print_text("Name", summary->name);
  print_text("Chip", summary->soc);
  print_text("Compiler", summary->compiler_version ?: summary->converter_version);
  if (summary->portable_version && !summary->soc)
    print_row("Converted", "for the CPU engine, in format version %d", summary->portable_version);
  print_text("Cannot run", summary->obstacle);
  print_tensors("Input", info->inputs, info->n_inputs);
  print_tensors("Output", info->outputs, info->n_outputs);
  print_gears(info);
  if (summary->n_operators >= 0)
    print_row("Operators", "%" G_GINT64_FORMAT, summary->n_operators);
  if (summary->n_models != 1)
    print_row("Models", "%u", summary->n_models);
  print_size("Working memory", summary->work_size);
  print_size("Weights", summary->weight_size);
  print_size("FIFOs", summary->fifo_size);
  print_partitions(summary);
  print_metadata(info);
}

static gboolean print_tasks(const OmFile *file, GError **error)
{
  g_autoptr(GArray) tasks = om_file_list_tasks(file, error);
  g_autoptr(GArray) binaries = tasks ? om_file_list_binaries(file, error) : NULL;
  if (!binaries)
    return FALSE;
  for (guint i = 0; i < tasks->len; i++) {
    const OmTaskInfo *task = &g_array_index(tasks, OmTaskInfo, i);
    print_row("Task", "type %u, stream %u%s%s%s%s", task->type, task->stream, task->node ? ": " : "",
              task->node ?: "", task->kernel ? " by " : "", task->kernel ?: "");
  }
  for (guint i = 0; i < binaries->len; i++) {
    const OmBinary *binary = &g_array_index(binaries, OmBinary, i);
    print_row(
        (const char *[]){"AI Core kernel", "CPU kernel", "Host library", "Custom operator"}[binary->kind],
        "%s: %zu bytes", binary->name, binary->size);
  }
  return TRUE;
}

static gboolean print_members(const OmFile *file, GError **error)
{
  const OmFileSummary *summary = om_file_get_summary(file);
  for (guint i = 0; summary->kind == OM_FILE_BUNDLE && i < summary->n_models; i++) {
    g_autoptr(OmFile) member = om_file_open_member(file, i, error);
    if (!member)
      return FALSE;
    g_print("\nMember %u\n", i);
    print_file(member);
  }
  return TRUE;
}

static gboolean is_compiled(const OmFile *file)
{
  const OmFileSummary *summary = om_file_get_summary(file);
  return summary->kind != OM_FILE_ONNX && !summary->portable_version && !summary->obstacle;
}

static void print_lifting(const ToolLifting *lifting)
{
  if (lifting->obstacle)
    print_row("Not on the CPU", "%s", lifting->obstacle->message);
  else if (!lifting->inferences)
    print_row("Inferred", "not looked for in a model this large; add --inferred");
  for (guint i = 0; lifting->inferences && i < lifting->inferences->len; i++) {
    const OmInference *inference = lifting->inferences->pdata[i];
    print_row(inference->value ? "Inferred" : "Not settled", "[%s] %s=%s (%s)", inference->node,
              inference->key, inference->value ?: "?", inference->rule);
  }
}

static gboolean inspect(const char *path, gboolean json, gboolean tasks, gboolean inferred, GError **error)
{
  g_autoptr(OmFile) file = om_file_open(path, error);
  if (!file)
    return FALSE;
  g_autoptr(GError) obstacle = NULL;
  inferred |= om_file_get_summary(file)->weight_size <= MAX_LIFTED_BYTES;
  g_autoptr(GPtrArray) inferences =
      inferred && is_compiled(file) ? om_file_list_inferences(file, &obstacle) : NULL;
  ToolLifting lifting = {inferences, obstacle};
  if (json)
    return tool_inspect_json(file, &lifting, error);
  print_file(file);
  if (is_compiled(file))
    print_lifting(&lifting);
  return print_members(file, error) && (!tasks || print_tasks(file, error));
}

gboolean tool_inspect(int argc, char **argv, GError **error)
{
  gboolean json = FALSE, tasks = FALSE, inferred = FALSE;
  const GOptionEntry entries[] = {
      {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON, with the model's attributes too", NULL},
      {"tasks", 0, 0, G_OPTION_ARG_NONE, &tasks, "Also list the device's tasks and the stored kernels", NULL},
      {"inferred", 0, 0, G_OPTION_ARG_NONE, &inferred,
       "List the values that the CPU engine infers, even for over 32 MiB of weights", NULL},
      {NULL},
  };
  if (!tool_parse(&argc, &argv, "MODEL", entries, error))
    return FALSE;
  if (json && tasks)
    return tool_usage(error, "--tasks has no JSON form");
  return inspect(argv[1], json, tasks, inferred, error) || tool_blame(error, argv[1]);
}
