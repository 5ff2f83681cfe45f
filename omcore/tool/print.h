/* All that omtool prints. It is UTF-8, whatever the locale. */
#pragma once

#include <glib.h>

/* From here on, if standard output fails, the process says so when it ends and exits with 1. That covers
 * g_print(), and so GOption's help. */
void tool_watch_output(void);

/* One line on standard output, and on standard error. Control characters in it become spaces, so that text
 * from a file cannot break the line or command the terminal. */
void tool_print(const char *format, ...) G_GNUC_PRINTF(1, 2);
void tool_note(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Shows what is going on, if standard error is a terminal, in a line that whatever comes next replaces. */
void tool_progress(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Takes that line away. */
void tool_progress_end(void);

/* Prints why the command failed. A failure of standard output is then not reported as well. */
void tool_print_failure(const char *message);
