/* A model's inputs and outputs, derived from its main graph by the rules that AscendCL follows. Older files
 * have no I/O table, so the graph is the one source. */
#include "format/aipp.h"
#include "format/read.h"

static gboolean is_control_input(const Om__OpDef *op)
{
  return g_str_equal(op->type, "AippData") || g_str_equal(op->name, OM_GEAR_INPUT) ||
         g_str_equal(om_attr_get_string(OM_ATTR(op, "_data_related_aipp_mode"), ""), "dynamic_aipp_conf");
}

typedef struct {
  int64_t index;
  const Om__OpDef *op;
} Numbered;

static int compare_indices(gconstpointer a, gconstpointer b)
{
  int64_t first = ((const Numbered *)a)->index, second = ((const Numbered *)b)->index;
  return (first > second) - (first < second);
}

static GArray *list_inputs(const Om__GraphDef *graph)
{
  GArray *inputs = g_array_new(FALSE, FALSE, sizeof(Numbered));
  int64_t position = 0;
  for (size_t i = 0; i < graph->n_op; i++) {
    if (!om_op_is_input(graph->op[i]))
      continue;
    Numbered input = {om_attr_get_int(OM_ATTR(graph->op[i], "index"), position++), graph->op[i]};
    if (!is_control_input(input.op))
      g_array_append_val(inputs, input);
  }
  g_array_sort(inputs, compare_indices);
  return inputs;
}

static gboolean describe_tensor(OmTensorInfo *tensor, const Om__TensorDesc *desc, GError **error)
{
  tensor->type = om_desc_type(desc);
  tensor->format = om_desc_format(desc);
  if (!om_desc_shape(desc, &tensor->shape, error))
    return FALSE;
  tensor->size = om_shape_bytes(&tensor->shape, tensor->type);

  const Om__IntTable *range = om_attr_get_int_table(OM_ATTR(desc, "shape_range"));
  if (!range || om_shape_count(&tensor->shape) >= 0 || (int)range->n_row != tensor->shape.rank)
    return TRUE;
  tensor->min = tensor->max = tensor->shape;
  for (size_t i = 0; i < range->n_row; i++) {
    if (range->row[i]->n_value != 2)
      return om_fail_damaged(error, "a shape's range");
    tensor->min.dims[i] = MAX(range->row[i]->value[0], 0);
    tensor->max.dims[i] = MAX(range->row[i]->value[1], OM_UNKNOWN);
  }
  tensor->size = om_shape_bytes(&tensor->max, tensor->type);
  return TRUE;
}

static void read_padding_values(OmFile *file)
{
  const Om__ModelDef *model = file->models[0];
  for (size_t g = 0; g < model->n_graph; g++) {
    for (size_t i = 0; i < model->graph[g]->n_op; i++) {
      const Om__OpDef *op = model->graph[g]->op[i];
      const Om__NamedAttrs *attrs =
          g_str_equal(op->type, "Aipp") ? om_attr_get_named(OM_ATTR(op, "aipp")) : NULL;
      guint64 input = attrs ? om_attr_get_int(OM_ATTR(attrs, "related_input_rank"), 0) : -1;
      if (input < file->info->n_inputs && file->info->inputs[input].aipp)
        file->info->inputs[input].aipp->pad_value = om_aipp_read_padding(op);
    }
  }
}

/* Resolves the sizes that are left at zero, which stand for the network's own. */
static gboolean describe_static_aipp(OmTensorInfo *tensor, OmShape *buffer, GError **error)
{
  OmAipp *aipp = tensor->aipp;
  if (tensor->shape.rank != 4)
    return om_fail_damaged(error, "an input with AIPP");
  gboolean planar = g_str_equal(tensor->format, "NCHW");
  int64_t height = tensor->shape.dims[planar ? 2 : 1], width = tensor->shape.dims[planar ? 3 : 2];
  if (aipp->source_height <= 0 || aipp->source_width <= 0) {
    aipp->source_height = (int)CLAMP(height, 0, G_MAXINT / 2);
    aipp->source_width = (int)CLAMP(width, 0, G_MAXINT / 2);
  }
  *buffer = om_aipp_buffer_shape(aipp, OM_SHAPE(tensor->shape.dims[0], aipp->source_height ?: OM_UNKNOWN,
                                                aipp->source_width ?: OM_UNKNOWN, 0));
  return TRUE;
}

static gboolean describe_input(const OmFile *file, OmTensorInfo *tensor, OmFileInput *input, GError **error)
{
  const Om__OpDef *op = input->op;
  tensor->name = g_utf8_make_valid(op->name, -1);
  if (!op->n_output_desc)
    return om_fail_damaged(error, "the description of an input");
  const Om__TensorDesc *desc = op->n_input_desc ? op->input_desc[0] : op->output_desc[0];
  if (!describe_tensor(tensor, desc, error))
    return FALSE;
  /* A phone's compiler pads this size, where the others leave it exact. */
  int64_t stated = om_desc_size(desc);
  if (tensor->size && stated > 0 && (file->summary.kind != OM_FILE_KIRIN || stated < tensor->size))
    tensor->size = stated;
  int64_t special = om_attr_get_int(OM_ATTR(op->output_desc[0], "_special_input_size"), 0);
  tensor->size = special > 0 ? special : tensor->size;

  size_t rank;
  const int64_t *dims = om_attr_get_ints(OM_ATTR(op, "_dynamic_aipp_input_dims"), &rank);
  if (!rank)
    dims = om_attr_get_ints(OM_ATTR(op, "_mbatch_origin_input_dims"), &rank);
  if (rank && !om_shape_from_dims(&tensor->shape, dims, rank, error))
    return FALSE;
  input->buffer_shape = tensor->shape;

  const Om__NamedAttrs *aipp = om_attr_get_named(OM_ATTR(op, "aipp"));
  if (!aipp)
    return TRUE;
  tensor->aipp = g_new(OmAipp, 1);
  om_aipp_read(tensor->aipp, aipp);
  return tensor->aipp->dynamic || describe_static_aipp(tensor, &input->buffer_shape, error);
}

static char *output_name(const OmFile *file, const Om__AttrDef *listed, guint index)
{
  const Om__OpDef *op = file->output;
  /* A conversion keeps the names that the network gave its outputs. */
  if (file->summary.portable_version && !file->summary.soc)
    return g_strdup(op->input_desc[index]->name);
  size_t count;
  const ProtobufCBinaryData *names = om_attr_get_strings(listed, &count);
  int64_t port = index < op->n_src_index ? op->src_index[index] : 0;
  if (count != op->n_input_desc)
    return g_strdup_printf("output_%u_%s_%" G_GINT64_FORMAT, index,
                           index < op->n_src_name ? op->src_name[index] : "", port);
  const char *name = om_bytes_text(names[index]);
  return strchr(name, ':') ? g_strdup(name) : g_strdup_printf("%s:%" G_GINT64_FORMAT, name, port);
}

static gboolean describe_output(const OmFile *file, const Om__AttrDef *names, guint index, GError **error)
{
  OmTensorInfo *tensor = &file->info->outputs[index];
  const Om__TensorDesc *desc = file->output->input_desc[index];
  g_autofree char *name = output_name(file, names, index);
  tensor->name = g_utf8_make_valid(name, -1);
  if (!describe_tensor(tensor, desc, error))
    return FALSE;
  if (g_str_equal(tensor->format, "FRACTAL_Z") && tensor->shape.rank == 4) {
    const int64_t *dims = tensor->shape.dims;
    tensor->shape = *OM_SHAPE(dims[2], dims[3], dims[1], dims[0]);
    tensor->format = "HWCN";
  }
  int64_t special = om_attr_get_int(OM_ATTR(desc, "_special_output_size"), 0);
  tensor->size = special > 0 ? special : tensor->size;
  return TRUE;
}

static void read_metadata(OmFile *file)
{
  size_t count;
  const ProtobufCBinaryData *texts =
      om_attr_get_strings(OM_ATTR(file->models[0], OM_METADATA_ATTRIBUTE), &count);
  for (size_t i = 0; i + 1 < count; i += 2)
    g_hash_table_insert(file->info->metadata, g_utf8_make_valid(om_bytes_text(texts[i]), -1),
                        g_utf8_make_valid(om_bytes_text(texts[i + 1]), -1));
}

gboolean om_file_describe_graph(OmFile *file, GError **error)
{
  const Om__GraphDef *graph = file->models[0]->graph[0];
  g_autoptr(GArray) inputs = list_inputs(graph);
  file->output = om_graph_def_find(graph, "NetOutput");
  if (!file->output)
    return om_fail(error, OM_ERROR_INVALID, "the graph has no outputs; compile or convert the model again");
  if (!om_check_port_counts(inputs->len, file->output->n_input_desc, error))
    return FALSE;
  file->info = om_model_info_new(inputs->len, file->output->n_input_desc);
  file->inputs = om_arena_alloc(file->arena, inputs->len * sizeof *file->inputs);
  for (guint i = 0; i < inputs->len; i++) {
    file->inputs[i].op = g_array_index(inputs, Numbered, i).op;
    if (!describe_input(file, &file->info->inputs[i], &file->inputs[i], error))
      return FALSE;
  }
  const Om__AttrDef *names = OM_ATTR(file->models[0], "attr_model_out_nodes_name");
  for (guint i = 0; i < file->info->n_outputs; i++)
    if (!describe_output(file, names, i, error))
      return FALSE;
  read_padding_values(file);
  read_metadata(file);
  return om_file_describe_gears(file, error);
}
