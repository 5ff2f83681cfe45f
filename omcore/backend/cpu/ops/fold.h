/* Computing nodes at load, and dropping what is then not needed. */
#pragma once

#include "graph/graph.h"

/* What folding may make beyond a multiple of the model's own weights. */
#define OM_MAX_FOLDED_BYTES ((int64_t)512 << 20)

typedef struct {
  int64_t bytes;       /* left */
  int64_t trips;       /* made, by all loops */
  GHashTable *weights; /* OmTensor: those that have added to the bytes */
} OmFoldBudget;

/* A weight counts once, however many graphs read it. */
void om_fold_budget_add_weight(OmFoldBudget *budget, const OmTensor *weight);

/* If all that @node reads is known, turns its outputs into constants, which leaves the node unused. */
gboolean om_node_fold(OmNode *node, OmFoldBudget *budget, GError **error);
/* Frees the nodes and values that no output needs. */
void om_graph_prune(OmGraph *graph);

#define IS_OP(node, ...) g_strv_contains((const char *const[]){__VA_ARGS__, NULL}, (node)->op)

/* Whether the output is the input's elements in the same order. */
static inline gboolean om_node_is_view(const OmNode *node)
{
  return IS_OP(node, "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze");
}
