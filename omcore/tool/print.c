#include "print.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int output_errno;
static gboolean progress_shown;

static void write_output(const char *text)
{
  tool_progress_end();
  if (!output_errno && (fputs(text, stdout) == EOF || fflush(stdout) != 0))
    output_errno = errno;
}

static void report_lost_output(void)
{
  if (!output_errno)
    return;
  tool_note("omtool: the output cannot be written: %s", g_strerror(output_errno));
  _exit(1);
}

void tool_watch_output(void)
{
  /* A closed pipe or a quota then fails the write, where it would kill us and leave a temporary file. */
  signal(SIGPIPE, SIG_IGN);
  signal(SIGXFSZ, SIG_IGN);
  g_set_print_handler(write_output);
  atexit(report_lost_output);
}

G_GNUC_PRINTF(1, 0) static char *format_line(const char *format, va_list args)
{
  g_autofree char *raw = g_strdup_vprintf(format, args), *text = g_utf8_make_valid(raw, -1);
  GString *line = g_string_new(NULL);
  for (const char *at = text; *at; at = g_utf8_next_char(at))
    g_string_append_unichar(line, g_unichar_iscntrl(g_utf8_get_char(at)) ? ' ' : g_utf8_get_char(at));
  return g_string_free(line, FALSE);
}

void tool_print(const char *format, ...)
{
  va_list args;
  va_start(args, format);
  g_autofree char *line = format_line(format, args);
  va_end(args);
  g_print("%s\n", line);
}

void tool_note(const char *format, ...)
{
  va_list args;
  va_start(args, format);
  g_autofree char *line = format_line(format, args);
  va_end(args);
  tool_progress_end();
  fprintf(stderr, "%s\n", line);
}

void tool_progress(const char *format, ...)
{
  if (!isatty(STDERR_FILENO))
    return;
  va_list args;
  va_start(args, format);
  g_autofree char *line = format_line(format, args);
  va_end(args);
  fprintf(stderr, "\r%s\033[K", line);
  progress_shown = TRUE;
}

void tool_progress_end(void)
{
  if (progress_shown)
    fputs("\r\033[K", stderr);
  progress_shown = FALSE;
}

void tool_print_failure(const char *message)
{
  output_errno = 0;
  tool_note("omtool: %s", message);
}
