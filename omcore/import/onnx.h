/* Reading ONNX models. Thread-safety: safe. */
#pragma once

#include "graph/graph.h"

/* Weights, and the outputs of a node after its first, count as nodes. Also the most inputs of one node. */
#define OM_ONNX_MAX_NODES 250000
#define OM_ONNX_MAX_ATTRIBUTES 256
/* Of subgraphs and functions. */
#define OM_ONNX_MAX_NESTING 24
/* What writing out each call of a function may add to the size of the file. */
#define OM_ONNX_MAX_INLINED_BYTES (32 << 20)

/* Whether @bytes start as an ONNX model does. The format has no signature, so test for other formats first.
 */
gboolean om_onnx_recognise(GBytes *bytes);

/* The model's graph, with every operator in its opset-22 form and the model's metadata. Weights that the file
 * also lists as inputs are constants. Inputs and outputs have their declared types and shapes. Operators that
 * nothing implements are kept, for om_graph_check_operators() to name.
 *
 * Constants may point into @bytes, and then keep a reference to it. @path (nullable) is where the bytes came
 * from: external data is read from its folder and from nowhere else.
 * Returns: (transfer full) (nullable) */
OmGraph *om_onnx_import(GBytes *bytes, const char *path, GError **error);

/* As om_graph_describe() of that graph, but reads no nodes, weights or external data.
 * @mapped: whether @bytes are a mapped file.
 * Returns: (transfer full) (nullable) */
OmModelInfo *om_onnx_describe(GBytes *bytes, gboolean mapped, GError **error);
