/* What the key file says of each camera. docs/cameras.md has the format. */
#pragma once

#include "shard.h"
#include "steps.h"

#define MAX_CAMERAS 1024 /* of one process */

typedef struct {
  char *uri;                 /* secret, as its path or query may hold a token */
  char *username, *password; /* (nullable) */
  char *ca_file;             /* (nullable) an absolute path */
  guint timeout, latency;    /* milliseconds */
  gboolean udp;
} SourceSettings;

/* It never changes once read, so threads may share it. */
typedef struct {
  char *name;
  SourceSettings source;
  Steps steps;
} CameraSettings;

/* The cameras of @shard, in the file's order.
 * Returns: (transfer full) (nullable) (element-type CameraSettings) */
GPtrArray *settings_read(const char *path, Shard shard, GError **error);

CameraSettings *camera_settings_ref(CameraSettings *settings);
void camera_settings_unref(CameraSettings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CameraSettings, camera_settings_unref)

gboolean source_settings_equal(const SourceSettings *a, const SourceSettings *b);
