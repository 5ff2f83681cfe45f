/* A backdrop is what a plan computes from the bars above and below a letterboxed picture. Those rows are the
 * same in every frame of that geometry, to the bit, so they are recorded once and afterwards left out, or
 * copied where a neighbour needs them.
 * Thread-safety: safe. */
#pragma once

#include "backend/cpu/plan/plan.h"

typedef struct {
  /* For each layer. Rows outside @varying come from the record; rows outside @needed are read by nobody. */
  OmRange *varying, *needed;
} OmBackdrop;

OmBackdrops *om_backdrops_new(void);
void om_backdrops_free(OmBackdrops *backdrops);

/* For the planar bytes in @picture, which has one colour outside the @content rows. If *@record is set, the
 * caller computes all rows on one thread and passes them to om_backdrop_transfer().
 * Returns: (transfer full) (nullable): NULL when there is nothing to gain, or not yet */
OmBackdrop *om_backdrop_acquire(const OmPlan *plan, const uint8_t *picture, OmRange content,
                                gboolean *record);
/* @recorded: whether the caller recorded it, to the end. */
void om_backdrop_release(const OmPlan *plan, OmBackdrop *backdrop, gboolean recorded);
/* Copies the needed, unvarying rows among the task's into the record, or out of it. */
void om_backdrop_transfer(OmBackdrop *backdrop, const OmLayer *layer, const OmLayerTask *task,
                          gboolean record);
