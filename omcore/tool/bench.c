/* omtool bench: speed, latency, load time and memory, and the time of each step. */
#include "json.h"
#include "load.h"
#include "workload.h"

#include <string.h>

#define MAX_BATCH 1024
#define MAX_SECONDS 86400

typedef struct {
  const char *path, *device;
  double load_ms, peak_mb;
  GArray *measurements;
  GArray *profile; /* (nullable) */
} Report;

static void report_clear(Report *report)
{
  g_array_unref(report->measurements);
  g_clear_pointer(&report->profile, g_array_unref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Report, report_clear)

/* Not getrusage(), whose peak starts at that of the parent process. */
static double read_peak_mb(void)
{
  g_autofree char *status = NULL;
  const char *line =
      g_file_get_contents("/proc/self/status", &status, NULL, NULL) ? strstr(status, "VmHWM:") : NULL;
  return line ? g_ascii_strtod(line + strlen("VmHWM:"), NULL) * 1024 / 1e6 : 0;
}

static void add_batch_size(Report *report, guint batch_size)
{
  g_array_append_vals(report->measurements, &(Measurement){.batch_size = batch_size}, 1);
}

static gboolean parse_batch_sizes(Report *report, const char *text, GError **error)
{
  g_autoptr(GArray) sizes = g_array_new(FALSE, FALSE, sizeof(guint));
  if (!tool_parse_batches(text, MAX_BATCH, sizes, error))
    return FALSE;
  for (guint i = 0; i < sizes->len; i++)
    add_batch_size(report, g_array_index(sizes, guint, i));
  return TRUE;
}

static void print_profile(GArray *profile)
{
  double total = 0, flop = 0;
  for (guint i = 0; i < profile->len; i++)
    total += g_array_index(profile, OmProfileEntry, i).seconds;
  g_print("\n%9s %6s %9s  %-24s %s\n", "ms", "share", "GFLOP/s", "kind", "step");
  for (guint i = 0; i < profile->len; i++) {
    const OmProfileEntry *step = &g_array_index(profile, OmProfileEntry, i);
    tool_print("%9.3f %5.1f%% %9.1f  %-24s %s", step->seconds * 1000, 100 * step->seconds / MAX(total, 1e-12),
               step->flop / MAX(step->seconds, 1e-12) / 1e9, step->kind, step->name);
    flop += step->flop;
  }
  g_print("%9.3f %5.1f%% %9.1f  total\n", total * 1000, 100.0, flop / MAX(total, 1e-12) / 1e9);
}

static void print_table(const Report *report)
{
  tool_print("%s on %s: first result after %.1f ms, peak memory %.1f MB", report->path, report->device,
             report->load_ms, report->peak_mb);
  g_print("\n%6s %7s %10s %9s %9s %9s\n", "batch", "formed", "frames/s", "p50 ms", "p90 ms", "p99 ms");
  for (guint i = 0; i < report->measurements->len; i++) {
    const Measurement *row = &g_array_index(report->measurements, Measurement, i);
    g_autofree char *name = row->batch_size ? g_strdup_printf("%u", row->batch_size) : g_strdup("alone");
    g_print("%6s %7.1f %10.1f %9.2f %9.2f %9.2f\n", name, row->mean_batch, row->fps, row->p50, row->p90,
            row->p99);
  }
  if (report->profile)
    print_profile(report->profile);
}

static void add_measurement(JsonBuilder *json, const Measurement *row)
{
  json_builder_begin_object(json);
  if (row->batch_size) {
    tool_json_int(json, "batch_size", row->batch_size);
    tool_json_real(json, "mean_batch", row->mean_batch);
  }
  tool_json_real(json, "fps", row->fps);
  tool_json_real(json, "p50_ms", row->p50);
  tool_json_real(json, "p90_ms", row->p90);
  tool_json_real(json, "p99_ms", row->p99);
  json_builder_end_object(json);
}

static void print_json(const Report *report)
{
  g_autoptr(JsonBuilder) json = json_builder_begin_object(json_builder_new());
  tool_json_text(json, "model", report->path);
  tool_json_text(json, "device", report->device);
  tool_json_real(json, "load_ms", report->load_ms);
  tool_json_real(json, "peak_memory_mb", report->peak_mb);
  const Measurement *rows = &g_array_index(report->measurements, Measurement, 0);
  add_measurement(json_builder_set_member_name(json, "alone"), rows);
  tool_json_begin_array(json, "batches");
  for (guint i = 1; i < report->measurements->len; i++)
    add_measurement(json, &rows[i]);
  json_builder_end_array(json);
  if (report->profile) {
    tool_json_begin_array(json, "profile");
    for (guint i = 0; i < report->profile->len; i++) {
      const OmProfileEntry *step = &g_array_index(report->profile, OmProfileEntry, i);
      json_builder_begin_object(json);
      tool_json_text(json, "name", step->name);
      tool_json_text(json, "kind", step->kind);
      tool_json_real(json, "ms", step->seconds * 1000);
      tool_json_real(json, "flop", step->flop);
      json_builder_end_object(json);
    }
    json_builder_end_array(json);
  }
  tool_json_print(json_builder_end_object(json));
}

static gboolean measure(Report *report, Workload *workload, double seconds, gboolean profile, GError **error)
{
  if (report->measurements->len == 1) {
    for (guint size = 1; size < workload_get_max_batch(workload); size *= 2)
      add_batch_size(report, size);
    add_batch_size(report, workload_get_max_batch(workload));
  }
  Measurement *rows = &g_array_index(report->measurements, Measurement, 0);
  for (guint i = 0; i < report->measurements->len; i++) {
    tool_progress("measuring %u of %u", i + 1, report->measurements->len);
    if (!workload_measure(workload, seconds, &rows[i], error))
      return FALSE;
  }
  report->peak_mb = read_peak_mb();
  if (profile) {
    tool_progress("timing each step");
    report->profile = workload_profile(workload, CLAMP(rows[0].fps * seconds / 2, 1, 1000), error);
  }
  return !profile || report->profile;
}

gboolean tool_bench(int argc, char **argv, GError **error)
{
  g_auto(GStrv) input_paths = NULL;
  g_autofree char *batch_sizes = NULL;
  g_autofree char *input_size = NULL;
  g_auto(ToolDevice) device = {0};
  gboolean json = FALSE, profile = FALSE;
  double seconds = 1;
  const GOptionEntry entries[] = {
      {"batch", 'b', 0, G_OPTION_ARG_STRING, &batch_sizes,
       "Batch sizes (default: 1,2,4,... as the device allows)", "N,..."},
      {"seconds", 's', 0, G_OPTION_ARG_DOUBLE, &seconds, "Time for each batch size (default: 1)", "S"},
      {"input-size", 0, 0, G_OPTION_ARG_STRING, &input_size, "The picture's size, for a dynamic model",
       "WxH"},
      {"input", 'i', 0, G_OPTION_ARG_FILENAME_ARRAY, &input_paths, "Once for each input, in place of noise",
       "FILE.npy"},
      {"profile", 0, 0, G_OPTION_ARG_NONE, &profile, "Also time each step of the model"},
      {"json", 0, 0, G_OPTION_ARG_NONE, &json, "Print JSON"},
      TOOL_DEVICE_ENTRIES(device),
      {0},
  };
  if (!tool_parse(&argc, &argv, "MODEL", entries, error))
    return FALSE;
  if (!(seconds >= 0 && seconds <= MAX_SECONDS))
    return tool_usage(error, "--seconds must be from 0 to %d", MAX_SECONDS);
  if (input_paths && input_size)
    return tool_usage(error, "give either -i or --input-size");
  g_auto(Report) report = {argv[1], .measurements = g_array_new(FALSE, FALSE, sizeof(Measurement))};
  add_batch_size(&report, 0);
  if (!parse_batch_sizes(&report, batch_sizes, error))
    return FALSE;

  gint64 start = g_get_monotonic_time();
  g_autoptr(OmModel) model = tool_load_model(report.path, &device, error);
  g_autoptr(GPtrArray) inputs = model && input_paths ? tool_load_inputs(model, input_paths, error) : NULL;
  if (!model || (input_paths && !inputs))
    return FALSE;
  g_autoptr(Workload) workload = workload_new(model, report.path, input_size, inputs, error);
  report.load_ms = (double)(g_get_monotonic_time() - start) / 1000;
  report.device = om_model_get_device(model);
  if (!workload || !measure(&report, workload, seconds, profile, error))
    return tool_blame(error, report.path);
  tool_warn(report.path, om_model_get_loss(model));
  (json ? print_json : print_table)(&report);
  return TRUE;
}
