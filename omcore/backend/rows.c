/* The network is worked out for one row and for several, and the two are compared node by node. */
#include "backend/rows.h"

#include "backend/cpu/ops/context.h"
#include "backend/cpu/ops/evaluate.h"

#include <string.h>

#define ROWS 3

/* These can only mix rows by moving or reducing the leading dimension, which shows in the shapes. */
static const char shape_tells[] =
    " Abs Add And ArgMax ArgMin Atan AveragePool BatchNormalization Cast Ceil Celu Clip Conv ConvInteger"
    " ConvTranspose Cos DepthToSpace DequantizeLinear Div Elu Equal Erf Exp Floor Gelu Gemm GlobalAveragePool"
    " GlobalMaxPool Greater GreaterOrEqual GridSample GroupNormalization HardSigmoid HardSwish Identity"
    " InstanceNormalization LRN LeakyRelu Less LessOrEqual Log MatMul MatMulInteger Max Mean Min Mish Mod Mul"
    " Neg Not Or PRelu Pow QLinearConv QLinearMatMul QuantizeLinear Reciprocal ReduceL1 ReduceL2"
    " ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Round Selu"
    " Sigmoid Sign Sin Softplus Softsign SpaceToDepth Sqrt Sub Sum Tanh Transpose Where Flatten Squeeze"
    " Unsqueeze ";
/* The same, and their further inputs are sizes, which may hold that of the batch. */
static const char take_sizes[] = " Expand Reshape Resize Slice ";
/* These work along their attribute `axis`, which is the first unless stated or, for the others, the last. */
static const char along_first[] = " Concat Gather GatherElements Split ";
static const char along_last[] = " Hardmax LayerNormalization LogSoftmax LpNormalization Softmax TopK ";

static gboolean is_among(const OmNode *node, const char *list)
{
  g_autofree char *word = g_strconcat(" ", node->op, " ", NULL);
  return !strchr(node->op, ' ') && strstr(list, word);
}

/* @list: (nullable) of indices */
static gboolean may_be_negative(const OmValue *list)
{
  for (size_t i = 0; list && list->constant && i < om_tensor_count(list->constant); i++)
    if (om_index_at(list->constant, (int64_t)i) < 0)
      return TRUE;
  return list && !list->constant;
}

/* Padding one end of the batch and cropping the other moves each row to its neighbour's place. */
static gboolean may_shift_rows(const OmNode *pad)
{
  const OmValue *pads = pad->inputs[1];
  return may_be_negative(pads) &&
         (!pads->constant || om_node_input(pad, 3) || om_index_at(pads->constant, 0));
}

static gboolean is_rowwise(const OmNode *node)
{
  if (is_among(node, along_first) || is_among(node, along_last)) {
    int64_t axis = om_node_get_int(node, "axis", is_among(node, along_last) ? -1 : 0);
    return axis != 0 && axis != -node->inputs[0]->shape.rank;
  }
  /* Its indices count from the start of the batch. */
  if (g_str_equal(node->op, "MaxPool"))
    return node->n_outputs == 1;
  if (g_str_equal(node->op, "Tile") || g_str_equal(node->op, "Resize"))
    return node->inputs[0]->shape.dims[0] == node->outputs[0]->shape.dims[0];
  if (g_str_equal(node->op, "Slice"))
    return !may_be_negative(om_node_input(node, 4));
  if (g_str_equal(node->op, "Pad"))
    return !may_shift_rows(node);
  return is_among(node, shape_tells) || is_among(node, take_sizes);
}

static gboolean is_stack_of(const OmShape *stacked, OmShape single, int64_t rows)
{
  single.dims[0] *= rows;
  return single.rank > 0 && om_shape_equal(&single, stacked);
}

/* A constant may differ only by being repeated for each row, as a transformer's class token is. */
static gboolean serves_rows_alike(const OmTensor *stacked, const OmTensor *single, int64_t rows)
{
  int64_t copies = om_shape_equal(&stacked->shape, &single->shape)     ? 1
                   : is_stack_of(&stacked->shape, single->shape, rows) ? rows
                                                                       : 0;
  size_t size = om_tensor_size(single);
  for (int64_t i = 0; stacked != single && size && i < copies; i++)
    if (memcmp((const char *)stacked->data + i * size, single->data, size) != 0)
      return FALSE;
  return copies > 0;
}

static gboolean node_keeps_rows_apart(const OmNode *stacked, const OmNode *single, int64_t rows)
{
  if (stacked->op != single->op || stacked->n_inputs != single->n_inputs ||
      stacked->n_outputs != single->n_outputs || !is_rowwise(stacked))
    return FALSE;
  gboolean reads_rows = FALSE;
  for (guint i = 0; i < (is_among(stacked, take_sizes) ? 1 : stacked->n_inputs); i++) {
    const OmValue *input = stacked->inputs[i], *twin = single->inputs[i];
    if (input && input->constant &&
        !(twin && twin->constant && serves_rows_alike(input->constant, twin->constant, rows)))
      return FALSE;
    reads_rows |= input && !input->constant;
  }
  for (guint i = 0; reads_rows && i < stacked->n_outputs; i++)
    if (!is_stack_of(&stacked->outputs[i]->shape, single->outputs[i]->shape, rows))
      return FALSE;
  return TRUE;
}

gboolean om_graph_is_row_of(const OmGraph *single, const OmGraph *stacked, int64_t rows)
{
  if (single->nodes->len != stacked->nodes->len)
    return FALSE;
  for (guint i = 0; i < single->nodes->len; i++)
    if (!node_keeps_rows_apart(stacked->nodes->pdata[i], single->nodes->pdata[i], rows))
      return FALSE;
  return TRUE;
}

gboolean om_graph_keeps_rows_apart(const OmGraph *graph, const OmShape *row_shapes)
{
  g_autofree OmShape *shapes = g_memdup2(row_shapes, graph->inputs->len * sizeof *shapes);
  for (guint i = 0; i < graph->inputs->len; i++)
    shapes[i].dims[0] = ROWS;
  g_autoptr(OmGraph) stacked = om_graph_specialise(graph, shapes, NULL);
  g_autoptr(OmGraph) single = stacked ? om_graph_specialise(graph, row_shapes, NULL) : NULL;
  return single && om_graph_is_row_of(single, stacked, ROWS);
}
