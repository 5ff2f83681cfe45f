/* How many cores the process can keep busy.
 * @root: the folder that holds proc and sys, which is "/" but in tests.
 * Thread-safety: safe. */
#pragma once

#include <glib.h>

/* The tightest processor quota of the process's control group and those above it, rounded up to whole cores.
 * G_MAXUINT if there is none. */
guint om_read_core_quota(const char *root);
/* The cores that the calling thread may run on, held to that quota: more workers would only be throttled. */
guint om_count_cores(const char *root);
