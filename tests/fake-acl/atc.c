/* A stand-in for the vendor's compiler. It holds its arguments to the rules of the ATC manual, and writes the
 * ONNX graph in a container that the stand-in library runs.
 *
 * FAKE_ATC_LOG names a file that gets a line for each compilation. With FAKE_ATC_HOLD naming a file, it waits
 * for as long as that exists. FAKE_ATC_REORDER changes the order of the outputs, as old releases may. */
#include "backend/cpu/ops/evaluate.h"
#include "format/file.h"

#include <glib/gstdio.h>
#include <om/builder.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NUMBERS "[1-9][0-9]*(,[1-9][0-9]*)*"
#define GROUPS NUMBERS "(;" NUMBERS ")*"
#define PATH "[A-Za-z0-9_./-]+"

static const struct {
  const char *name, *pattern;
  gboolean required;
} rules[] = {
    {"model", ".+\\.onnx", TRUE},
    {"output", PATH, TRUE},
    {"framework", "5", TRUE},
    {"soc_version", "Ascend310|Ascend310B[1-4]|Ascend310P[1357]|Ascend910\\w*|OPTG", TRUE},
    {"input_format", "NCHW|ND|NCDHW"},
    {"input_shape", "[^;]+:[-0-9,]+(;[^;]+:[-0-9,]+)*"},
    {"dynamic_batch_size", NUMBERS},
    {"dynamic_image_size", GROUPS},
    {"dynamic_dims", GROUPS},
    {"insert_op_conf", ".+"},
    {"fusion_switch_file", ".+"},
    {"buffer_optimize", "l1_optimize|l2_optimize|off_optimize"},
    {"enable_small_channel", "0|1"},
    {"op_select_implmode", "high_(precision|performance)(_for_all)?"},
    {"precision_mode", "force_fp16|force_fp32|allow_fp32_to_fp16|must_keep_origin_dtype|allow_mix_precision"},
    {"output_type", "FP32|FP16|UINT8|INT8"},
    {"log", "null|debug|info|warning|error"},
};

static GHashTable *options;

G_NORETURN G_GNUC_PRINTF(1, 2) static void fail(const char *format, ...)
{
  va_list arguments;
  va_start(arguments, format);
  printf("ATC run failed\nE10001: %s\n        Solution: correct it.\n", g_strdup_vprintf(format, arguments));
  va_end(arguments);
  fflush(stdout);
  _exit(255);
}

static const char *option(const char *name)
{
  return g_hash_table_lookup(options, name);
}

static void read_argument(const char *argument)
{
  for (guint i = 0; i < G_N_ELEMENTS(rules); i++) {
    g_autofree char *prefix = g_strdup_printf("--%s=", rules[i].name);
    g_autofree char *pattern = g_strdup_printf("^(%s)$", rules[i].pattern);
    if (!g_str_has_prefix(argument, prefix))
      continue;
    const char *value = argument + strlen(prefix);
    if (!g_regex_match_simple(pattern, value, 0, 0) ||
        !g_hash_table_insert(options, (char *)rules[i].name, (char *)value))
      fail("value [%s] of --%s is invalid or repeated", value, rules[i].name);
    return;
  }
  fail("unknown argument [%s]", argument);
}

static GArray *read_numbers(const char *text)
{
  GArray *numbers = g_array_new(FALSE, FALSE, sizeof(int64_t));
  g_auto(GStrv) words = g_strsplit_set(text, ",;", -1);
  for (char **word = words; *word; word++)
    g_array_append_vals(numbers, &(int64_t){g_ascii_strtoll(*word, NULL, 10)}, 1);
  return numbers;
}

static void set_shape(OmGraph *graph, char *entry)
{
  char *colon = strrchr(entry, ':');
  *colon = '\0';
  g_autoptr(GArray) dims = read_numbers(colon + 1);
  for (guint i = 0; i < graph->inputs->len; i++) {
    OmValue *input = graph->inputs->pdata[i];
    if (strcmp(input->name, entry) != 0)
      continue;
    if ((int)dims->len != input->shape.rank)
      fail("the shape of [%s] has the wrong rank", entry);
    memcpy(input->shape.dims, dims->data, dims->len * sizeof(int64_t));
    return;
  }
  fail("[%s] in --input_shape is no input of the model", entry);
}

/* Returns: how many dimensions are left to gears. */
static guint set_shapes(OmGraph *graph, OmGearKind kind)
{
  g_auto(GStrv) entries = g_strsplit(option("input_shape") ? option("input_shape") : "", ";", -1);
  for (char **entry = entries; *entry; entry++)
    set_shape(graph, *entry);
  guint unknown = 0;
  for (guint i = 0; i < graph->inputs->len; i++) {
    const OmValue *input = graph->inputs->pdata[i];
    for (int d = 0; d < input->shape.rank; d++) {
      if (input->shape.dims[d] >= 0)
        continue;
      if (!option("input_shape") || (kind == OM_GEARS_BATCH && d > 0))
        fail("dimension %d of [%s] is unknown", d, input->name);
      unknown++;
    }
  }
  return unknown;
}

/* @values: (nullable) those of @gear, without which the shapes are declared in the graph itself. */
static void infer_outputs(OmBuilder *builder, OmGraph *graph, OmGearKind kind, guint gear,
                          const int64_t *values, guint length)
{
  g_autofree OmShape *shapes = g_new(OmShape, graph->inputs->len);
  for (guint i = 0; i < graph->inputs->len; i++)
    shapes[i] = ((OmValue *)graph->inputs->pdata[i])->shape;
  if (values && !om_gear_fill(kind, values, length, shapes, graph->inputs->len))
    fail("the gears do not match the -1s in --input_shape");
  g_autoptr(GError) error = NULL;
  g_autoptr(OmGraph) special = om_graph_specialise(graph, shapes, &error);
  if (!special)
    fail("%s", error->message);
  for (guint i = 0; i < graph->outputs->len; i++) {
    const OmValue *output = special->outputs->pdata[i];
    if (values)
      om_builder_set_gear_output(builder, gear, i, &output->shape);
    else
      om_value_declare(graph->outputs->pdata[i], output->type, &output->shape);
  }
}

static void set_gears(OmBuilder *builder, OmGraph *graph)
{
  const char *lists[] = {NULL, option("dynamic_batch_size"), option("dynamic_image_size"),
                         option("dynamic_dims")};
  OmGearKind kind = lists[1]   ? OM_GEARS_BATCH
                    : lists[2] ? OM_GEARS_IMAGE_SIZE
                    : lists[3] ? OM_GEARS_DIMS
                               : OM_GEARS_NONE;
  if (!!lists[1] + !!lists[2] + !!lists[3] > 1)
    fail("only one kind of gears may be given");
  guint unknown = set_shapes(graph, kind);
  if (kind == OM_GEARS_NONE && !unknown)
    infer_outputs(builder, graph, kind, 0, NULL, 0);
  if (kind == OM_GEARS_NONE)
    return;
  if (!unknown ||
      (kind == OM_GEARS_DIMS && (g_strcmp0(option("input_format"), "ND") != 0 || option("insert_op_conf"))))
    fail("gears need -1 in --input_shape, and those of dimensions need --input_format=ND and no AIPP");
  g_autoptr(GArray) values = read_numbers(lists[kind]);
  guint length = kind == OM_GEARS_BATCH ? 1 : kind == OM_GEARS_IMAGE_SIZE ? 2 : unknown;
  if (values->len % length || values->len / length < 2 || values->len / length > 100)
    fail("there must be 2 to 100 gears of %u values", length);
  om_builder_set_gears(builder, kind, (int64_t *)values->data, values->len / length, length);
  for (guint gear = 0; gear < values->len / length; gear++)
    infer_outputs(builder, graph, kind, gear, (int64_t *)values->data + gear * length, length);
}

static void check_aipp_rows(const char *path)
{
  g_autoptr(OmFile) file = om_file_open(path, NULL);
  const OmModelInfo *info = om_file_get_info(file);
  for (guint i = 0; g_str_equal(option("soc_version"), "OPTG") && i < info->n_inputs; i++) {
    const OmAipp *aipp = info->inputs[i].aipp;
    if (aipp && !aipp->dynamic && aipp->source_width % (aipp->format == OM_AIPP_XRGB ? 4 : 16))
      fail("the rows that AIPP reads must be a multiple of 16 bytes on this chip");
  }
}

static void act_slow(char **argv)
{
  printf("ATC start working now, please wait for a moment.\n");
  fflush(stdout);
  g_autofree char *line = g_strjoinv(" ", argv + 1);
  FILE *log = g_getenv("FAKE_ATC_LOG") ? fopen(g_getenv("FAKE_ATC_LOG"), "a") : NULL;
  if (log) {
    fprintf(log, "%d %s\n", getpid(), line);
    fclose(log);
  }
  /* The real one litters its folder too. */
  g_mkdir("kernel_meta", 0700);
  while (g_getenv("FAKE_ATC_HOLD") && g_file_test(g_getenv("FAKE_ATC_HOLD"), G_FILE_TEST_EXISTS))
    g_usleep(10000);
}

int main(int argc, char **argv)
{
  if (argc == 2 && strcmp(argv[1], "--help") == 0) {
    puts("usage: atc <args>\n  --framework  the model's kind");
    return 1; /* as the 2021 release does */
  }
  options = g_hash_table_new(g_str_hash, g_str_equal);
  for (int i = 1; i < argc; i++)
    read_argument(argv[i]);
  for (guint i = 0; i < G_N_ELEMENTS(rules); i++)
    if (rules[i].required && !option(rules[i].name))
      fail("--%s is required", rules[i].name);
  act_slow(argv);

  g_autoptr(GError) error = NULL;
  g_autoptr(OmGraph) graph = om_graph_load(option("model"), &error);
  if (!graph)
    fail("%s", error->message);
  /* The real one keeps none of it. */
  g_hash_table_remove_all(graph->metadata);
  if (g_getenv("FAKE_ATC_REORDER"))
    g_ptr_array_add(graph->outputs, g_ptr_array_steal_index(graph->outputs, 0));
  g_autoptr(OmBuilder) builder = om_builder_new(graph);
  om_builder_set_soc(builder, option("soc_version"));
  set_gears(builder, graph);
  g_autofree char *output = g_strconcat(option("output"), ".om", NULL);
  if ((option("insert_op_conf") && !om_builder_load_aipp(builder, option("insert_op_conf"), &error)) ||
      !om_builder_write(builder, output, &error))
    fail("%s", error->message);
  check_aipp_rows(output);
  puts("ATC run success");
  return 0;
}
