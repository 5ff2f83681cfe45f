/* A panel is the packed weights of the output channels that a product computes together. */
#pragma once

#include "backend/cpu/layers/layer.h"

typedef struct {
  float *bias;
  float *scales, *corrections; /* for the words that have them */
  float *weights;
  ptrdiff_t width; /* floats for each word */
  float *end;
} OmPanel;

/* Whether the processor has products of such words, and gains by them. */
gboolean om_kernels_have(const OmKernels *kernels, OmWord word);

/* Chooses how many of @channels outputs a panel has, for products of @depth words over runs of @pixels
 * pixels.
 * Returns: the cycles for one such run, all channels */
double om_choose_panel(const OmKernels *kernels, OmWord word, int pixels, int depth, int channels,
                       int *panel);
/* For each pixel of a paired product. */
double om_balance_cycles(int depth, int segments);

static inline ptrdiff_t om_panel_width(const OmKernels *kernels, OmWord word, int channels)
{
  return ((word == OM_WORD_TWIN ? 2 * channels : channels) + kernels->lanes - 1) & -kernels->lanes;
}

static inline int om_panel_tile_pixels(const OmKernels *kernels, OmWord word, int channels)
{
  return om_tile_pixels(kernels->registers, word,
                        (int)om_panel_width(kernels, word, channels) >> __builtin_ctz(kernels->lanes));
}

static inline int om_panel_header_rows(OmWord word)
{
  return word == OM_WORD_INT8 || word == OM_WORD_PAIRED ? 3 : 1;
}

/* Floats in the panels of @channels outputs. */
static inline size_t om_panel_size(const OmKernels *kernels, OmWord word, int depth, int channels)
{
  return om_panel_width(kernels, word, channels) * (om_panel_header_rows(word) + (size_t)depth);
}

static inline OmPanel om_panel_at(const OmKernels *kernels, OmWord word, float *start, int depth,
                                  int channels)
{
  const ptrdiff_t width = om_panel_width(kernels, word, channels);
  return (OmPanel){start,
                   start + width,
                   start + 2 * width,
                   start + om_panel_header_rows(word) * width,
                   width,
                   start + om_panel_size(kernels, word, depth, channels)};
}

/* Sets what the panel at @start decides of a product. Over @pixels pixels that fetches the panel after it. */
static inline void om_panel_aim(OmGemm *gemm, const OmKernels *kernels, OmWord word, float *start, int depth,
                                int channels, int pixels)
{
  const OmPanel panel = om_panel_at(kernels, word, start, depth, channels);
  const int turn_bytes = (int)(panel.width * sizeof(float)) * (word == OM_WORD_PAIRED ? 3 : 1);
  gemm->channels = channels;
  gemm->weights = panel.weights;
  gemm->bias = panel.bias;
  gemm->scales = panel.scales;
  gemm->corrections = panel.corrections;
  gemm->prefetch = (const char *)panel.end;
  gemm->prefetch_step = MIN(word == OM_WORD_PAIRED ? 128 : 64,
                            om_divide_up(turn_bytes * om_panel_tile_pixels(kernels, word, channels), pixels));
}

/* Aims the product at another panel of the same size. */
static inline void om_panel_move(OmGemm *gemm, const float *start)
{
  const ptrdiff_t distance = start - gemm->bias;
  gemm->bias = start;
  gemm->scales += distance;
  gemm->corrections += distance;
  gemm->weights += distance;
  gemm->prefetch += distance * (ptrdiff_t)sizeof(float);
}

/* The last two blocks share what is @left, so that neither is small. */
static inline int om_next_block(int left, int block)
{
  return left <= block ? left : left < 2 * block ? left / 2 : block;
}
