#include <om/error.h>

GQuark om_error_quark(void)
{
  return g_quark_from_static_string("om-error-quark");
}

gboolean om_fail(GError **error, OmError code, const char *format, ...)
{
  va_list args;
  va_start(args, format);
  g_autofree char *text = g_strdup_vprintf(format, args);
  va_end(args);
  /* It may quote a file, and bindings and JSON need UTF-8. */
  g_autofree char *message = g_utf8_make_valid(text, -1);
  g_set_error_literal(error, OM_ERROR, code, message);
  return FALSE;
}
