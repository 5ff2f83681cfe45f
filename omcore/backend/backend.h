/* What the runtime asks of a device, drawn for one that is asynchronous, has its own memory and runs only
 * certain batch sizes.
 *
 *   OmDeviceModel   a model opened on a device, or on several of one kind
 *   OmProgram       that model at one set of input shapes
 *   OmBatch         the memory for one execution of a program, filled row by row and used again and again
 *
 * A backend embeds each of these at the start of its own struct. Free them in the opposite order, with
 * nothing in flight. Calls may come from any thread, but never two at once on one batch. */
#pragma once

#include "import/source.h"

#include <gio/gio.h>
#include <om/device.h>
#include <om/image.h>

typedef struct OmBackend OmBackend;

typedef struct {
  const OmBackend *backend;
  OmSource *source;
  char *device;  /* the choice spelled out: "cpu", "ascend:0,1" */
  char *warning; /* (nullable) something that the user should hear once */
  /* Atomic, nullable and interned: which of its devices it carries on without, and why. */
  const char *loss;
} OmDeviceModel;

/* Everything that a program depends on. */
typedef struct {
  /* One for each input of the model, fully known. In a program of frames they describe one frame, so a
   * leading batch dimension is 1 whatever the model declares. */
  const OmShape *input_shapes;
  /* A program of frames runs many rows at once, each on its own as far as results go. Any other program takes
   * the model's inputs whole, as its only row. */
  gboolean frames;
  /* For frames: which input is the picture, and what the network itself expects there. */
  guint image_input;
  OmImageFormat image;
  /* Memory for intermediate results, from a caller that wants to own it, or NULL. */
  void *work;
  size_t work_size;
} OmProgramSpec;

typedef struct {
  guint rows;
  gint64 cost; /* microseconds for one batch, measured; the cheapest gear need not be the smallest */
} OmGear;

typedef struct {
  OmDeviceModel *model;
  /* For frames: what to write in a row's picture. It is the spec's format unless the backend takes over part
   * of the work, as AIPP does, or prefers another layout. */
  OmImageFormat image;
  /* Ascending. The last one is the capacity of a batch. */
  guint n_gears;
  const OmGear *gears;
  /* How many batches it takes, submitted and not done, to keep every device or core busy. A further one would
   * only wait, so it might as well fill up first. */
  guint depth;
  /* Bytes of intermediate results for one execution. */
  size_t work_size;
} OmProgram;

typedef struct {
  /* Host-writable memory for each input, aligned for its type and fixed for the life of the batch. It keeps
   * its contents from one execution to the next. */
  void **inputs;
  /* For frames, set before each submission: where the picture is. Everything around it has one colour. */
  OmRect content;
  /* Set by a successful execution, in host memory. The submitter takes each reference and leaves NULL. */
  OmTensor **outputs;
} OmRow;

typedef struct OmBatch OmBatch;

/* Called once for each submission, on a thread of the backend, which it must not block. It may submit again.
 * @error: (transfer full) (nullable) */
typedef void (*OmBatchDone)(OmBatch *batch, GError *error, gpointer user_data);

struct OmBatch {
  OmProgram *program;
  OmRow *rows;
};

struct OmBackend {
  OmProgram *(*program_new)(OmDeviceModel *model, const OmProgramSpec *spec, GCancellable *cancellable,
                            GError **error);
  OmBatch *(*batch_new)(OmProgram *program, GError **error);
  /* Starts on the first @n_rows rows, on the cheapest gear that holds them, and returns at once. Batches may
   * finish in any order. @cancellable (nullable) ends it early where the device allows. */
  void (*submit)(OmBatch *batch, guint n_rows, GCancellable *cancellable, OmBatchDone done,
                 gpointer user_data);
  /* (nullable) Times each step of row 0 of an idle batch, over @runs runs.
   * Returns: (transfer full): OmProfileEntry */
  GArray *(*profile)(OmBatch *batch, guint runs, GError **error);
  void (*batch_free)(OmBatch *batch);
  void (*program_free)(OmProgram *program);
  void (*model_free)(OmDeviceModel *model);
};

/* Reads options->device, makes the choice that "auto" leaves open, and opens the model there. */
OmDeviceModel *om_backend_open(OmSource *source, const OmDeviceOptions *options, GCancellable *cancellable,
                               GError **error);
