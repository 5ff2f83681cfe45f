#include "tool.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  const char *name;
  ToolCommand *run;
  const char *summary;
} Command;

static const Command commands[] = {
    {"inspect", tool_inspect, "Describe a model file without loading it on a device"},
    {"convert", tool_convert, "Write an ONNX model as an .om file"},
    {"run", tool_run, "Run a model once, from .npy files to .npy files"},
    {"bench", tool_bench, "Measure a model's speed, latency and memory"},
    {"compare", tool_compare, "Run two models, or one on two devices, on the same input"},
    {"export", tool_export, "Write a compiled model in the container that phones load"},
    {"doctor", tool_doctor, "Check the NPU's library, driver, devices and compiler"},
};

static const Command *current;

gboolean tool_usage(GError **error, const char *format, ...)
{
  va_list args;
  va_start(args, format);
  g_propagate_error(error, g_error_new_valist(G_OPTION_ERROR, G_OPTION_ERROR_FAILED, format, args));
  va_end(args);
  return FALSE;
}

gboolean tool_parse(int *argc, char ***argv, const char *operands, const GOptionEntry *entries,
                    GError **error)
{
  g_autoptr(GOptionContext) context = g_option_context_new(operands);
  g_option_context_set_summary(context, current->summary);
  g_option_context_add_main_entries(context, entries, NULL);
  if (!g_option_context_parse(context, argc, argv, error))
    return FALSE;

  /* GOption leaves the separator in when an operand after it starts with a dash. */
  for (int i = 1; i < *argc; i++) {
    if (g_str_equal((*argv)[i], "--")) {
      memmove(*argv + i, *argv + i + 1, (--*argc - i + 1) * sizeof **argv);
      break;
    }
  }
  g_auto(GStrv) names = g_strsplit(operands, " ", -1);
  int most = (int)g_strv_length(names), given = *argc - 1;
  if (given > most)
    return tool_usage(error, "\"%s\" is one argument too many", (*argv)[most + 1]);
  if (given < most && names[given][0] != '[')
    return tool_usage(error, "%s is missing", names[given]);
  return TRUE;
}

gboolean tool_parse_batches(const char *text, guint most, GArray *sizes, GError **error)
{
  g_auto(GStrv) words = g_strsplit(text ? text : "", ",", -1);
  gboolean sound = !text || *words;
  for (char **word = words; sound && *word; word++) {
    guint64 size = 0;
    sound = g_ascii_string_to_unsigned(g_strstrip(*word), 10, 1, most, &size, NULL);
    g_array_append_vals(sizes, &(guint){size}, 1);
  }
  return sound ||
         tool_usage(error, "--batch takes sizes from 1 to %u, such as 1,2,4, not \"%s\"", most, text);
}

gboolean tool_parse_precision(const char *text, OmPrecision *precision, GError **error)
{
  gboolean f32 = !text || g_ascii_strcasecmp(text, "f32") == 0;
  *precision = f32 ? OM_PRECISION_F32 : OM_PRECISION_BF16;
  return f32 || g_ascii_strcasecmp(text, "bf16") == 0 ||
         tool_usage(error, "--precision must be f32 or bf16, not \"%s\"", text);
}

gboolean tool_check_output(const char *output, const char *const *inputs, size_t n_inputs, GError **error)
{
  if (!output || !*output)
    return tool_usage(error, "the file to write is missing, and -o names it");
  GStatBuf from, to;
  for (size_t i = 0; i < n_inputs; i++)
    if (inputs[i] && g_stat(inputs[i], &from) == 0 && g_stat(output, &to) == 0 && from.st_dev == to.st_dev &&
        from.st_ino == to.st_ino)
      return tool_usage(error, "the output would replace the input %s, so give it another name", inputs[i]);
  g_autofree char *folder = g_path_get_dirname(output);
  return g_access(folder, W_OK) == 0 ||
         om_fail(error, OM_ERROR_SETTINGS, "cannot write %s: %s; check the path", output, g_strerror(errno));
}

gboolean tool_blame(GError **error, const char *path)
{
  if (*error && (*error)->domain != G_FILE_ERROR && !g_str_has_prefix((*error)->message, path))
    g_prefix_error(error, "%s: ", path);
  return FALSE;
}

static char *make_help(void)
{
  GString *help = g_string_new("Usage:\n  omtool COMMAND [OPTION...]\n\nCommands:\n");
  for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
    g_string_append_printf(help, "  %-9s %s\n", commands[i].name, commands[i].summary);
  g_string_append(
      help, "\n\"omtool COMMAND --help\" lists a command's options, and \"omtool --version\" the release.\n");
  return g_string_free(help, FALSE);
}

static int run_command(int argc, char **argv)
{
  g_autofree char *name = g_strconcat("omtool ", current->name, NULL);
  g_set_prgname(name);
  g_autoptr(GError) error = NULL;
  gboolean done = current->run(argc, argv, &error);
  tool_progress_end();
  if (done)
    return 0;
  if (error->domain == G_OPTION_ERROR) {
    tool_note("omtool: %s; see \"%s --help\"", error->message, name);
    return 2;
  }
  tool_print_failure(error->message);
  return 1;
}

int main(int argc, char **argv)
{
  /* Only the character set: numbers print the same everywhere. */
  setlocale(LC_CTYPE, "");
  tool_watch_output();
  g_autofree char *help = make_help();
  if (argc < 2) {
    fputs(help, stderr);
    return 2;
  }
  if (g_strv_contains((const char *[]){"--help", "-h", "help", NULL}, argv[1])) {
    g_print("%s", help);
    return 0;
  }
  if (g_str_equal(argv[1], "--version")) {
    tool_print("omtool " OM_VERSION);
    return 0;
  }
  for (current = commands; current < commands + G_N_ELEMENTS(commands); current++)
    if (g_str_equal(argv[1], current->name))
      return run_command(argc - 1, argv + 1);
  tool_note("omtool: there is no command \"%s\"; see \"omtool --help\"", argv[1]);
  return 2;
}
