/* The general operators as the planner uses them: shape inference and folding ahead of time, and calls on
 * plain row-major tensors at run time. */
#pragma once

#include "backend/cpu/ops/workspace.h"
#include "graph/graph.h"

#include <om/kernel.h>

/* Copies @graph for the given @input_shapes (one an input, fully known). In the copy:
 * - whatever depends only on constants and shapes is a constant, and what no output needs is gone;
 * - every value has its type, and its shape unless that depends on data, when the rank is OM_UNKNOWN;
 * - float16 and bfloat16 are float32, but for the inputs and outputs, which are cast;
 * - a window with known shapes has kernel_shape, strides, dilations and pads, and no auto_pad;
 * - DequantizeLinear of constants stays a node if it is only input 1 of Conv, ConvTranspose, Gemm or MatMul;
 * - no output is an input or another output, though it may be a constant;
 * - every node with known shapes has passed its operator's checks.
 * Returns: (transfer full) (nullable) */
OmGraph *om_graph_specialise(const OmGraph *graph, const OmShape *input_shapes, GError **error);

/* A node of a specialised graph, ready to run again and again.
 * Thread-safety: one run at a time. */
typedef struct OmCall OmCall;

/* @workspace: must outlive the call; NULL for one of its own. */
OmCall *om_call_new(const OmNode *node, OmWorkspace *workspace);
void om_call_free(OmCall *call);
/* The values that a run reads: the node's inputs, then whatever its subgraphs use of the enclosing graph.
 * Returns: (transfer full): OmValue, NULL where an input is left out */
GPtrArray *om_node_list_reads(const OmNode *node);
/* @inputs follows om_node_list_reads(). An entry of @outputs that is not NULL has the value's type and shape
 * and is filled; one that is NULL is set to a new reference, which shares no memory with @inputs. */
gboolean om_call_run(OmCall *call, OmTensor *const *inputs, OmTensor **outputs, GError **error);

/* Runs a specialised graph node by node, with no planning: the reference for the fast paths.
 * @outputs: (out) (transfer full) */
gboolean om_graph_evaluate(const OmGraph *graph, OmTensor *const *inputs, OmTensor **outputs, GError **error);
