/* Errors. A message is one sentence that gives the cause and, where there is one, the remedy.
 * Thread-safety: safe. */
#pragma once

#include <glib.h>

G_BEGIN_DECLS

#define OM_API __attribute__((visibility("default")))

/* Failures to read or write a file keep GLib's own domains, and a cancellation is G_IO_ERROR_CANCELLED. */
#define OM_ERROR om_error_quark()

typedef enum {
  OM_ERROR_INVALID,     /* a damaged or foreign file, or a graph that breaks its own rules */
  OM_ERROR_UNSUPPORTED, /* well formed, but it needs something that this library or device lacks */
  OM_ERROR_SETTINGS,    /* an argument, property or setting is wrong or missing */
  OM_ERROR_LIMIT,       /* past one of the stated limits */
  OM_ERROR_DEVICE,      /* the device, its library or its compiler failed */
} OmError;

OM_API GQuark om_error_quark(void);

/* Sets @error in the OM_ERROR domain and returns FALSE, for `return om_fail(...)`. */
OM_API gboolean om_fail(GError **error, OmError code, const char *format, ...) G_GNUC_PRINTF(3, 4);

G_END_DECLS
