/* The geometry of a window that slides over an image, for convolutions and poolings of any rank.
 *
 * The places where it stops form a grid. For one tap of the window, the grid points that fall inside the
 * image are a box and the image's elements under them a strided box, so every such operator is one walk a
 * tap. */
#pragma once

#include "backend/cpu/ops/walk.h"

enum { OM_WINDOW_RANK = OM_MAX_RANK - 2 };

typedef struct {
  int rank;
  int64_t taps;
  int64_t kernel[OM_WINDOW_RANK], strides[OM_WINDOW_RANK], dilations[OM_WINDOW_RANK];
  int64_t pads[2 * OM_WINDOW_RANK]; /* all the beginnings, then all the ends */
  /* Both start with the input's batch and channels. The image is the input, unless the operator is
   * transposed. */
  OmShape image, grid;
} OmWindowGrid;

/* Reads the node's attributes. @kernel (nullable) gives the window's size if kernel_shape does not. */
gboolean om_window_read(OmKernelContext *k, OmWindowGrid *window, const OmShape *input, const int64_t *kernel,
                        gboolean transposed);

/* A walk over @planes planes of 4-byte elements. Operands 0 and 1 are the grid and operand 2 the image; with
 * @to_image it is the other way round. */
OmWalk om_window_walk(const OmWindowGrid *window, int64_t tap, int64_t planes, const void *grid,
                      const void *image, gboolean to_image);

/* If @node has a window and known shapes, replaces auto_pad and defaults with plain attributes. */
void om_window_spell_out(OmNode *node);
