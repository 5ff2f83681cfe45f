/* What the Ascend tests share: the machine under test, which is the stand-in unless OM_TEST_DEVICE names a
 * real NPU, and a small network to run on it. */
#pragma once

#include "control.h"

#include <om/ascend.h>
#include <om/stream.h>

/* After g_test_init(). Gives the program a scratch folder and an empty cache of compiled models. */
void rig_init(void);
/* Returns: (transfer full): a path in that folder. */
char *rig_path(const char *name);

gboolean rig_is_real(void);
/* The real device, or else @otherwise. */
const char *rig_device(const char *otherwise);
const char *rig_soc(void);

/* Returns: settings of the stand-in in each release and mode, or one entry for real hardware; ends
 * with NULL. */
const char *const *rig_machines(void);
/* Returns: (transfer full): "/@group/@machine/@name", fit for a test's path. */
char *rig_test_path(const char *group, const char *machine, const char *name);

/* The functions of control.h. On real hardware the first does nothing, and the counts stay zero. */
void rig_reset(const char *settings);
void rig_set(const char *settings);
FakeAclCounts rig_counts(void);
void rig_wake(void);
void *rig_symbol(const char *name);

/* Asserts that there is an error with @text in it, and clears it. */
void rig_assert_says(GError **error, const char *text);

#define RIG_WIDTH 32
#define RIG_HEIGHT 16

/* Writes an ONNX model with the inputs "image" [N,3,H,W] and "offset" [N,4,1,1], and the outputs "features"
 * [N,4,H,W] and "summary" [N,4,1,1]. N is free unless @batch is positive; H and W are RIG_HEIGHT and
 * RIG_WIDTH unless @free_size. Returns: (transfer full): its path */
char *rig_write_network(int batch, gboolean free_size);
/* What that network expects. */
OmImageFormat rig_image(void);

/* Compiles @onnx for this machine. Returns: (transfer full): the path of the result */
char *rig_compile(const char *onnx, OmCompileOptions options);
/* Returns: (transfer full): the network with batch gears of 1, 2 and 4, and NV12 AIPP. */
char *rig_geared_model(void);

OmModel *rig_load(const char *path, const char *device, guint instances, GError **error);
OmStream *rig_stream(OmModel *model, const OmImageFormat *image, GError **error);
/* Commits picture number @number, which differs from all others, with an offset of its own. */
gboolean rig_push(OmStream *stream, guint number, GError **error);
/* Receives a result, and asserts that it is within @tolerance of what the CPU makes of picture @number for a
 * network that expects @image. */
gboolean rig_pull(OmStream *stream, const OmImageFormat *image, guint number, double tolerance,
                  GError **error);

/* Tolerances are root mean square errors. One grey level moves a feature by about 0.02. The NPU computes in
 * float16. With AIPP a colour is rounded to limited-range YUV and then truncated to RGB, which costs up to
 * two levels; a wrong matrix or range costs five or more. */
#define RIG_EXACT (rig_is_real() ? 0.01 : 1e-5)
#define RIG_WITH_AIPP 0.04
