/* What omtool's commands share. */
#pragma once

#include "print.h"

#include <om/device.h>
#include <om/tensor.h>

/* A command gets its own name as argv[0]. If it fails, main() prints the error and exits with 1, or with 2
 * for one in the domain G_OPTION_ERROR. */
typedef gboolean ToolCommand(int argc, char **argv, GError **error);

ToolCommand tool_inspect, tool_convert, tool_export, tool_run, tool_bench, tool_compare, tool_doctor;

/* Parses the options, answers --help, and leaves the operands in (*argv)[1] onwards. @operands names them,
 * "MODEL" or "A B", and one in brackets may be left out; any other number of them is wrong usage. */
gboolean tool_parse(int *argc, char ***argv, const char *operands, const GOptionEntry *entries,
                    GError **error);
/* Reports wrong usage and returns FALSE. */
gboolean tool_usage(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends a guint to @sizes for each in the value of --batch, @text (nullable). */
gboolean tool_parse_batches(const char *text, guint most, GArray *sizes, GError **error);
/* @text: (nullable) */
gboolean tool_parse_precision(const char *text, OmPrecision *precision, GError **error);
/* Wrong usage if @output is unset, or is one of the files @inputs, of which any may be NULL. Also fails if
 * its folder cannot be written, which is better known before a long compilation than after it. */
gboolean tool_check_output(const char *output, const char *const *inputs, size_t n_inputs, GError **error);
/* Puts "@path: " before the error, unless it names the file already, and returns FALSE. */
gboolean tool_blame(GError **error, const char *path);
