/* A graph planned for one set of input shapes: its layers, their order and their memory.
 * Thread-safety: once made, a plan may run on any number of threads at once. */
#pragma once

#include "backend/cpu/layers/layers.h"

#include <gio/gio.h>
#include <om/device.h>
#include <om/image.h>

#define OM_MAX_STAGE_LAYERS 16

/* Some rows of one of a stage's layers. */
typedef struct {
  guint layer; /* counted within the stage */
  OmRange rows;
} OmBand;

/* Neighbouring layers that take turns, a band at a time, so that what passes between them stays in the cache.
 * Cores share a stage by rows, and meet only at its end. */
typedef struct {
  OmLayer *const *layers;
  guint n_layers;
  GArray *bands; /* OmBand, in running order */
  size_t rings_size, scratch_size;
  double cycles;
  gboolean heavy; /* one layer, which reads more weights than anything else */
} OmStage;

typedef struct OmBackdrops OmBackdrops;

typedef struct {
  OmGraph *graph;
  GPtrArray *buffers;          /* OmBuffer */
  GPtrArray *layers;           /* OmLayer */
  GPtrArray *inputs, *outputs; /* OmBuffer, one for each of the graph's */
  GArray *stages;              /* OmStage */
  OmLayer *picture;            /* (nullable) reads the picture, if that comes as planar bytes */
  OmBackdrops *backdrops;
  guint stack; /* how many frames are best run together */
  double cycles;
  size_t arena_size;
  size_t frame_size; /* the arena, the outputs and the most that a stage takes of its thread */
  float *weights, *zeros;
  size_t weights_size;
} OmPlan;

typedef struct {
  OmPrecision precision;
  /* (nullable) What the network expects of input number @image_input. The plan may choose to take planar
   * bytes instead, and then has a picture layer. */
  const OmImageFormat *image;
  guint image_input;
} OmPlanOptions;

/* @graph: specialised. The plan references it, and drops the constants that it has packed. */
OmPlan *om_plan_new(OmGraph *graph, const OmPlanOptions *options, GError **error);
void om_plan_free(OmPlan *plan);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmPlan, om_plan_free)

/* The passes, in their order. */
void om_plan_lower(OmPlan *plan, const OmPlanOptions *options);
void om_plan_prune(OmPlan *plan);
void om_plan_fuse(OmPlan *plan);
void om_plan_form_stages(OmPlan *plan);
void om_plan_lay_out_arena(OmPlan *plan);

/* For the passes. */
OmBuffer *om_plan_add_buffer(OmPlan *plan, OmBufferKind kind, size_t size);
/* Numbers the layers, and fills in who uses each buffer. */
void om_plan_count_uses(OmPlan *plan);
/* Given the @rows wanted of each layer whose output leaves the stage, fills in those wanted of the others.
 * @varying (nullable, for each layer): rows outside it are not computed, so they need no input. */
void om_stage_spread_rows(OmLayer *const *layers, guint n_layers, const OmRange *varying, OmRange *rows);
