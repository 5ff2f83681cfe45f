/* The vendor's tools for Ascend NPUs: its compiler, and the state of its installation.
 * Thread-safety: safe. */
#pragma once

#include <gio/gio.h>
#include <om/image.h>

G_BEGIN_DECLS

/* Called on the compiling thread for each line that the compiler prints, and about once a second
 * with NULL. */
typedef void (*OmCompileProgress)(const char *line, gpointer user_data);

/* Only @soc is required. */
typedef struct {
  const char *soc; /* the chip, as `omtool doctor` prints it: "Ascend310P3" */
  /* (nullable) One for each input of the model. The default is what the model declares, with an unknown first
   * dimension taken as 1. */
  const OmShape *input_shapes;
  /* One size fixes the first dimension of every input; several, up to 100, become batch gears. */
  const guint *batch_sizes;
  guint n_batch_sizes;
  /* (nullable) What the network expects in input @image_input. The result then takes bytes there, NV12 where
   * the size allows, and converts and normalises them on the device (AIPP). The size comes from the shape. */
  const OmImageFormat *image;
  guint image_input;
  const char *const *arguments; /* (nullable) more for the compiler, each "--name=value"; ends with NULL */
  OmCompileProgress progress;   /* (nullable) */
  gpointer user_data;
} OmCompileOptions;

/* Compiles the ONNX file at @path with the vendor's `atc`, which can take minutes. Results are kept in
 * gst-om/compiled under the user's cache directory, by content, compiler and options.
 * Returns: (transfer full) (nullable): the contents of the .om file */
OM_API GBytes *om_ascend_compile(const char *path, const OmCompileOptions *options, GCancellable *cancellable,
                                 GError **error) G_GNUC_WARN_UNUSED_RESULT;

typedef enum {
  OM_CHECK_OK,
  OM_CHECK_ABSENT, /* not installed, which is no fault on a machine without an NPU */
  OM_CHECK_FAILED,
} OmCheckResult;

typedef struct {
  char *subject; /* "library", "driver", "permissions", "device 0", "compiler" */
  OmCheckResult result;
  char *detail; /* what was found, and the remedy if one is needed */
} OmCheck;

/* Examines the installation and tries each device, which can take seconds.
 * Returns: (transfer full) (element-type OmCheck) */
OM_API GArray *om_ascend_diagnose(void) G_GNUC_WARN_UNUSED_RESULT;

G_END_DECLS
