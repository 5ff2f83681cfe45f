/* Loads a model on a device and runs it on tensors. For video, see om/stream.h.
 *
 * The library needs no start-up or shut-down call: threads and devices are taken with the first model and
 * given back with the last.
 *
 * Thread-safety: every function here may be called from any thread, at the same time. */
#pragma once

#include <gio/gio.h>
#include <om/device.h>
#include <om/info.h>

G_BEGIN_DECLS

typedef struct OmModel OmModel;

/* Loads an .om or ONNX file. If a model with the same contents, device and precision is loaded already, this
 * returns that one. The file is not needed afterwards.
 * @options: (nullable)
 * @warning: (out) (optional) (nullable) (transfer full): what the user should hear, such as that a shared
 *   model keeps the threads it was first loaded with.
 * Returns: (transfer full) (nullable) */
OM_API OmModel *om_model_load(const char *path, const OmDeviceOptions *options, char **warning,
                              GCancellable *cancellable, GError **error) G_GNUC_WARN_UNUSED_RESULT;
/* The same from memory. It keeps a reference to @bytes. */
OM_API OmModel *om_model_load_bytes(GBytes *bytes, const OmDeviceOptions *options, char **warning,
                                    GCancellable *cancellable, GError **error) G_GNUC_WARN_UNUSED_RESULT;
OM_API OmModel *om_model_ref(OmModel *model);
/* Accepts NULL. Runs and streams hold references of their own. */
OM_API void om_model_unref(OmModel *model);

/* Returns: (transfer none) */
OM_API const OmModelInfo *om_model_get_info(OmModel *model);
/* Returns: (transfer none): where it runs, with "auto" decided: "cpu", "ascend:0,1" */
OM_API const char *om_model_get_device(OmModel *model);
/* A warning that names each device which the model carries on without, and why. The text stays valid for
 * good, and the pointer changes when the text does. Cheap enough to ask for each frame.
 * Returns: (transfer none) (nullable) */
OM_API const char *om_model_get_loss(OmModel *model);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmModel, om_model_unref)

/* One execution, which may still be under way. */
typedef struct OmRun OmRun;

/* Called once, on a thread of the model's, when om_run_wait() would no longer wait. It may use the whole API,
 * but it delays the model's other callbacks. @run: (transfer none) */
typedef void (*OmRunCallback)(OmRun *run, gpointer user_data);

/* All zero is the default. */
typedef struct {
  GCancellable *cancellable;
  OmRunCallback callback;
  gpointer user_data;
  /* Memory for intermediate results in place of the library's own: at least om_model_get_work_size() bytes,
   * aligned to 64, and this run's alone until it has ended. */
  void *work;
  size_t work_size;
} OmRunOptions;

/* Starts a run and returns without waiting for it, though the first run at new input shapes plans them first.
 *
 * @inputs has the model's inputs in order, each of the model's type. Their shapes choose the gear or settle
 * dynamic dimensions. Inputs whose leading dimension is N where the model has 1 run as N independent parts,
 * which share any other input, and the outputs are joined along their leading dimension. So does a multiple
 * of a batch gear. The run keeps references to the inputs, which must not change before it ends.
 * @options: (nullable)
 * Returns: (transfer full) (nullable): on NULL the callback is never called */
OM_API OmRun *om_model_start(OmModel *model, OmTensor *const *inputs, guint n_inputs,
                             const OmRunOptions *options, GError **error) G_GNUC_WARN_UNUSED_RESULT;
/* Waits for the run to end; it may be called more than once.
 * Returns: (transfer full) (nullable) (element-type OmTensor): the outputs, which outlive run and model */
OM_API GPtrArray *om_run_wait(OmRun *run, GError **error) G_GNUC_WARN_UNUSED_RESULT;
/* Unless it has ended, the run ends with G_IO_ERROR_CANCELLED as soon as the device allows. */
OM_API void om_run_cancel(OmRun *run);
OM_API OmRun *om_run_ref(OmRun *run);
/* Accepts NULL. A run with a callback carries on. For any other, the last reference cancels it and waits. */
OM_API void om_run_unref(OmRun *run);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmRun, om_run_unref)

/* om_model_start(), then om_run_wait(). */
OM_API GPtrArray *om_model_run(OmModel *model, OmTensor *const *inputs, guint n_inputs,
                               const OmRunOptions *options, GError **error) G_GNUC_WARN_UNUSED_RESULT;

/* The bytes of working memory that a run on inputs of these shapes needs. */
OM_API gboolean om_model_get_work_size(OmModel *model, OmTensor *const *inputs, guint n_inputs, size_t *size,
                                       GError **error);

/* Times each step of the model over @runs runs, on devices that can.
 * Returns: (transfer full) (nullable) (element-type OmProfileEntry) */
OM_API GArray *om_model_profile(OmModel *model, OmTensor *const *inputs, guint n_inputs, guint runs,
                                GError **error) G_GNUC_WARN_UNUSED_RESULT;

G_END_DECLS
