/* A loaded model, its recipe, and a stream through it at one input size. A frame keeps the runner that it
 * went into, so the element can move on to another at any frame. Thread-safety: the fields never change; for
 * @stream see om/stream.h. */
#pragma once

#include "settings.h"

#include <om/stream.h>

typedef struct {
  InferSettings settings;
  OmModel *model;
  OmRecipe *recipe;
  GPtrArray *output_names;
  gboolean follows_frame; /* the input size depends on the frame's shape */
  /* Both NULL until it has been planned. */
  OmFeed *feed;
  OmStream *stream;
} InferRunner;

/* @warning: (out) (nullable) (transfer full)
 * Returns: (transfer full) (nullable): a runner that is not planned yet. */
InferRunner *infer_runner_load(const InferSettings *settings, char **warning, GCancellable *cancellable,
                               GError **error);
/* Opens the stream of a runner that is not shared yet. It stays unplanned if it needs a frame and has none.
 * @geometry: (nullable) a frame, whose pixels are not read. */
gboolean infer_runner_plan(InferRunner *self, const OmFrame *geometry, GCancellable *cancellable,
                           GError **error);
/* Whether planning may mean minutes in the vendor's compiler. */
gboolean infer_runner_may_compile(const InferRunner *self);
/* Whether frames of @geometry can go into the stream. */
gboolean infer_runner_fits(const InferRunner *self, const OmFrame *geometry);
/* Returns: (transfer full) (nullable): the same model, planned for frames of @geometry. */
InferRunner *infer_runner_replan(const InferRunner *self, const OmFrame *geometry, GCancellable *cancellable,
                                 GError **error);

gboolean infer_runner_has_decoder(const InferRunner *self);
/* Runs a black picture through a planned runner that is not shared yet. @mapping: (out)
 * Returns: (transfer full) (nullable) (element-type OmTensor) */
GPtrArray *infer_runner_run_blank(InferRunner *self, OmMapping *mapping, GError **error);

InferRunner *infer_runner_ref(InferRunner *self);
/* Accepts NULL. */
void infer_runner_unref(InferRunner *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(InferRunner, infer_runner_unref)

/* These accept NULL and a runner with no stream. */
void infer_runner_set_flushing(InferRunner *self, gboolean flushing);
void infer_runner_pause(InferRunner *self);
