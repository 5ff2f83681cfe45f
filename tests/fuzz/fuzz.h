/* The fuzz targets. libFuzzer drives them in driver.c, and replay.c gives them what it has found. */
#pragma once

#include "graph/graph.h"

#include <om/prepare.h>
#include <om/stream.h>

#define FUZZ_DEVICE ((OmDeviceOptions){"cpu", .threads = 1})

typedef struct {
  const char *name;
  /* Aborts on a fault. Returns whether the input was accepted to the end. */
  gboolean (*run)(GBytes *input);
} FuzzTarget;

/* Returns: (nullable) */
const FuzzTarget *fuzz_find_target(const char *name);

/* A call either succeeds or gives a reason. Clears @error. Returns: @succeeded */
gboolean fuzz_check_outcome(gboolean succeeded, GError **error);
/* Whether a specialised graph runs in a few milliseconds. A valid model may rightly take hours. */
gboolean fuzz_is_small(const OmGraph *graph);
/* Returns: (transfer full) (nullable): small numbers, which depend only on their place and on @salt. */
OmTensor *fuzz_tensor(OmType type, const OmShape *shape, guint salt);

enum { FUZZ_MAX_STEPS = 12 };

typedef struct {
  OmShape input;
  OmGraph *graph, *specialised;
  OmGraph *every_step; /* specialised too, with the result of each step as an output */
} FuzzNetwork;

/* Reads @choices as those that grow a valid network, which with @picture starts from one. */
FuzzNetwork fuzz_grow(GBytes *choices, gboolean picture);
void fuzz_network_clear(FuzzNetwork *network);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FuzzNetwork, fuzz_network_clear)

/* These compare a grown network with the plain evaluator: its plan, and a stream through its converted file.
 */
gboolean fuzz_planner(GBytes *input);
gboolean fuzz_frames(GBytes *input);

/* Prepares a small, wide frame of noise, whose pixels depend on @number alone. */
OmMapping fuzz_draw_frame(const OmImageFormat *format, OmFit fit, guint number, void *picture);
/* Runs that frame. @mapping: (out) (optional) */
gboolean fuzz_run_frame(OmStream *stream, OmFit fit, guint number, OmMapping *mapping, OmTensor **outputs,
                        GError **error);
/* Finds the recipe of a model that has run, runs it on a frame and decodes the result, as far as it allows.
 */
void fuzz_run_on_video(OmModel *model, const OmGraph *graph);

/* These change one field of a message and keep the file readable. They return the new size, or 0. */
size_t fuzz_mutate_onnx(guint8 *data, size_t size, size_t max_size, GRand *rand);
size_t fuzz_mutate_container(guint8 *data, size_t size, size_t max_size, GRand *rand);

size_t LLVMFuzzerMutate(guint8 *data, size_t size, size_t max_size);
