/* Makes a runner in the background while frames keep flowing. The latest request wins.
 * Thread-safety: safe. */
#pragma once

#include "runner.h"

typedef struct InferLoader InferLoader;

/* @pad: the element's source pad, which outlives the loader. Failures are posted as the element's: a warning
 * for a new model, an error for a new plan. */
InferLoader *infer_loader_new(GstPad *pad);
/* Cancels what is under way, and waits for it. */
void infer_loader_free(InferLoader *self);

/* Asks for a model that can take the place of @old. @geometry: (nullable) */
void infer_loader_load(InferLoader *self, const InferRunner *old, const InferSettings *settings,
                       const OmFrame *geometry);
/* Asks for infer_runner_replan(), unless something is on its way already.
 * Returns: FALSE, once, after such a request has failed. */
gboolean infer_loader_replan(InferLoader *self, InferRunner *runner, const OmFrame *geometry);
/* Returns: (transfer full) (nullable): the runner, once it is ready. */
InferRunner *infer_loader_take(InferLoader *self);
