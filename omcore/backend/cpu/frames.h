/* The CPU engine runs frames one by one, so a model exported with a fixed batch needs cutting down to one. */
#pragma once

#include "backend/backend.h"

/* The graph for @spec, specialised. If its batch is woven into the network it stays, and *@padded_to is set
 * to it: the frame is then the first of the batch, and the others are zeros.
 * Returns: (transfer full) (nullable) */
OmGraph *om_specialise_for_spec(OmSource *source, const OmProgramSpec *spec, int64_t *padded_to,
                                GError **error);
/* Replaces the outputs of such a batch with the first frame's. */
void om_keep_first_frame(OmTensor **outputs, guint n_outputs, int64_t batch);
