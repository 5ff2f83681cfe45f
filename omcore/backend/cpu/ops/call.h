/* Calling kernels, beyond evaluate.h: inference for the specialiser, and subgraphs for If and Loop. */
#pragma once

#include "backend/cpu/ops/context.h"
#include "backend/cpu/ops/evaluate.h"

/* Gives the outputs of @node their types, and the shapes that its inputs decide. */
gboolean om_node_infer(OmNode *node, GError **error);

/* Makes the loops in @call count on from @trips, instead of from 0 in each run. */
void om_call_share_trips(OmCall *call, int64_t *trips);

/* The subgraph in the attribute @name, or NULL. */
OmGraph *om_node_get_graph(const OmNode *node, const char *name);

void om_runner_free(OmRunner *runner);

/* Runs the subgraph in the attribute @name of the context's node; @slot tells a node's subgraphs apart.
 * Returns: (transfer none) (nullable): its outputs, which its next run overwrites */
OmTensor *const *om_kernel_run_subgraph(OmKernelContext *k, int slot, const char *name,
                                        OmTensor *const *inputs);
