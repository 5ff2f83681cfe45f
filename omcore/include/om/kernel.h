/* Operators for the CPU engine. The built-in general operators are written to this same interface.
 *
 * An operator is one function, which both infers shapes and computes. It works out the shape of each output
 * and asks for it with om_kernel_output(). While a model loads, that records the shape and returns NULL; in a
 * run it returns the tensor to fill:
 *
 *   static void twice(OmKernelContext *k)
 *   {
 *     const OmTensor *x = om_kernel_input(k, 0);
 *     OmTensor *y = om_kernel_output(k, 0, &x->shape);
 *     for (size_t i = 0; y && i < om_tensor_count(y); i++)
 *       ((float *)y->data)[i] = 2 * ((const float *)x->data)[i];
 *   }
 *
 * Results must depend on inputs and attributes alone: a node whose inputs are constants runs once, at load.
 * Thread-safety: a function may be called on many threads at once, each with a context of its own. A context,
 * and whatever it returns, is valid until the function returns, and only on the calling thread, though
 * parallel loops may use the memory. */
#pragma once

#include <om/graph.h>

G_BEGIN_DECLS

typedef struct OmKernelContext OmKernelContext;

typedef struct {
  /* "Type" in the default domain, otherwise "domain.Type". */
  const char *op;
  /* A letter for each input, then '>', then one for each output. Nodes that do not fit are refused before
   * @func sees them.
   *   f  float32; float64 is cast to it and back    r  as f, and integers too
   *   i  int64, or int32 for an input               n  int32
   *   q  int8 or uint8; uint8 for an output         b  bool
   *   T  any type, the same wherever T or N stands  N  as T, but not complex
   *   A  any type but complex; for an output, the one that @output_type gives
   * After a letter, '?' makes it optional and '*' stands for any number: "ff?>f". float16 and bfloat16 always
   * arrive as float32. */
  const char *signature;
  void (*func)(OmKernelContext *k);
  gconstpointer user_data;
  /* (nullable) For outputs marked A. It may look at attributes and input types, but not at shapes. */
  OmType (*output_type)(OmKernelContext *k, guint index);
} OmKernel;

/* Makes @kernel available to models loaded from now on, for the life of the process. The struct and its
 * strings are copied. Fails if the signature is malformed or the operator exists already.
 * Thread-safety: safe. */
OM_API gboolean om_kernel_register(const OmKernel *kernel, GError **error);

/* What a module exports: its operators, ended by one whose @op is NULL. The environment variable
 * OM_KERNEL_PATH lists modules, or folders of them, separated by ':'. They load with the first model. */
OM_API const OmKernel *om_kernel_module_v1(void);

/* Fails if @graph or a subgraph has operators that nothing implements, and names them all.
 * Thread-safety: safe. */
OM_API gboolean om_graph_check_operators(const OmGraph *graph, GError **error);

OM_API const char *om_kernel_op(const OmKernelContext *k);
OM_API gconstpointer om_kernel_user_data(const OmKernelContext *k);
OM_API guint om_kernel_n_inputs(const OmKernelContext *k);
OM_API guint om_kernel_n_outputs(const OmKernelContext *k);

/* NULL for an input that is left out or past the last. Its shape is always known. While shapes are being
 * inferred its data is NULL unless it is a constant: if an output's shape depends on such data, return
 * without asking for that output, and each run decides. Do not reference the tensor.
 * Returns: (transfer none) (nullable) */
OM_API const OmTensor *om_kernel_input(const OmKernelContext *k, guint index);
/* States the shape of an output, once a call, and returns the tensor to fill. NULL when there is nothing to
 * fill: shapes are being inferred, the call has failed, the output is empty or the node has no such output.
 * Returns: (transfer none) (nullable) */
OM_API OmTensor *om_kernel_output(OmKernelContext *k, guint index, const OmShape *shape);
/* TRUE in a run, where every input has data, until the call fails. */
OM_API gboolean om_kernel_is_running(const OmKernelContext *k);

/* NULL if the node has none of that name. Returns: (transfer none) (nullable) */
OM_API const OmAttribute *om_kernel_attribute(const OmKernelContext *k, const char *name);
/* These fail the call if the attribute is of another kind. */
OM_API int64_t om_kernel_int(OmKernelContext *k, const char *name, int64_t otherwise);
OM_API float om_kernel_float(OmKernelContext *k, const char *name, float otherwise);
OM_API const char *om_kernel_string(OmKernelContext *k, const char *name, const char *otherwise);

/* Scratch memory with undefined contents, aligned to 64 bytes. Each request in a call gets a block of its
 * own, which other calls reuse. NULL unless the call is running; a size past OM_MAX_TENSOR_BYTES, or past
 * what is left of a frame's working memory, fails it.
 * Returns: (transfer none) (nullable) */
OM_API void *om_kernel_workspace(OmKernelContext *k, size_t count, size_t element_size);

/* Calls @func on ranges that together cover 0 to @count, on idle cores if the work is worth sharing, and
 * returns when all are done. @cost is roughly the number of elements that one index touches. */
typedef void (*OmKernelRangeFunc)(size_t begin, size_t end, gpointer user_data);
OM_API void om_kernel_parallel_for(size_t count, size_t cost, OmKernelRangeFunc func, gpointer user_data);

/* Unless @condition holds, fails the call with a message that the engine prefixes with the node. The first
 * failure is the one reported. Returns whether the call is still sound. */
OM_API gboolean om_kernel_require(OmKernelContext *k, gboolean condition, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

G_END_DECLS
