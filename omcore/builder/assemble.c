/* Puts the encoded models into a container of each kind. */
#include "builder/encoder.h"

#include "format/nano.h"
#include "format/store.h"

#include <errno.h>
#include <glib/gstdio.h>

static OmEncoder *encoder_new(OmJob *job, const OmBuilder *builder)
{
  OmEncoder *encoder = g_new(OmEncoder, 1);
  *encoder = (OmEncoder){
      .job = job,
      .builder = builder,
      .model = om_message_new(job->arena, &om__model_def__descriptor),
      .weights = {g_string_new(NULL),
                  g_hash_table_new_full(NULL, NULL, (GDestroyNotify)om_tensor_unref, NULL)},
      .steps = g_array_new(FALSE, FALSE, sizeof(OmStep)),
      .edges = g_array_new(FALSE, FALSE, sizeof(OmEdge)),
      .gears = g_hash_table_new(NULL, NULL),
  };
  encoder->model->name = builder->graph->name;
  encoder->model->version = OM_IR_VERSION;
  encoder->model->custom_version = OM_PLATFORM_VERSION;
  return encoder;
}

static void encoder_free(gpointer data)
{
  OmEncoder *encoder = data;
  g_string_free(encoder->weights.bytes, TRUE);
  g_hash_table_unref(encoder->weights.offsets);
  g_array_unref(encoder->steps);
  g_array_unref(encoder->edges);
  g_hash_table_unref(encoder->gears);
  g_free(encoder);
}

static void job_free(OmJob *job)
{
  g_ptr_array_unref(job->encoders);
  g_hash_table_unref(job->op_names);
  g_hash_table_unref(job->graph_names);
  g_hash_table_unref(job->subgraphs);
  g_string_free(job->io_table, TRUE);
  om_arena_free(job->arena);
  g_free(job);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmJob, job_free)

static OmJob *encode(const OmBuilder *builder, gboolean external_weights, GError **error)
{
  if (!builder->graph) {
    om_fail(error, OM_ERROR_UNSUPPORTED,
            "a file that was read can only be written back in the form that it had");
    return NULL;
  }
  g_autoptr(OmJob) job = g_new(OmJob, 1);
  *job = (OmJob){
      .arena = om_arena_new(),
      .encoders = g_ptr_array_new_with_free_func(encoder_free),
      .portable = !builder->vendor_operators,
      .op_names = g_hash_table_new(g_str_hash, g_str_equal),
      .graph_names = g_hash_table_new(g_str_hash, g_str_equal),
      .subgraphs = g_hash_table_new(NULL, NULL),
      .io_table = g_string_new(NULL),
  };
  job->weight_file = external_weights ? om_attr_new_string(job->arena, "") : NULL;
  g_ptr_array_add(job->encoders, encoder_new(job, builder));
  for (guint i = 0; i < builder->submodels->len; i++)
    g_ptr_array_add(job->encoders, encoder_new(job, builder->submodels->pdata[i]));
  return om_encode_root(job, error) && om_encode_tasks(job, error) ? g_steal_pointer(&job) : NULL;
}

static void set_own_attributes(OmArena *arena, Om__ModelDef *model, const OmBuilder *builder)
{
  for (size_t i = 0; i < builder->attributes->n_attr; i++)
    OM_SET(arena, model, om_bytes_text(builder->attributes->attr[i]->key),
           builder->attributes->attr[i]->value);
}

static void add_entry(gpointer key, gpointer value, gpointer tree)
{
  g_tree_insert(tree, key, value);
}

/* Sorted, so that the same model always gives the same file. */
static void set_metadata(OmArena *arena, Om__ModelDef *model, const OmBuilder *builder)
{
  g_autoptr(GTree) entries = g_tree_new((GCompareFunc)g_strcmp0);
  g_hash_table_foreach(builder->graph ? builder->graph->metadata : builder->file->info->metadata, add_entry,
                       entries);
  g_hash_table_foreach(builder->metadata, add_entry, entries);
  Om__AttrDef *texts = om_attr_new_strings(arena);
  for (GTreeNode *entry = g_tree_node_first(entries); entry; entry = g_tree_node_next(entry)) {
    if (g_tree_node_value(entry)) {
      om_attr_add_string(arena, texts, g_tree_node_key(entry));
      om_attr_add_string(arena, texts, g_tree_node_value(entry));
    }
  }
  if (g_tree_nnodes(entries))
    OM_SET(arena, model, OM_METADATA_ATTRIBUTE, texts);
}

static void set_root_attributes(OmJob *job, const OmEncoder *root)
{
  if (job->portable) {
    OM_SET_INT(job->arena, root->model, OM_PORTABLE_ATTRIBUTE, OM_PORTABLE_VERSION);
    OM_SET_STRING(job->arena, root->model, "soc_version", OM_PORTABLE_SOC);
  }
  if (job->encoders->len > 1)
    OM_SET_BOOL(job->arena, root->model->graph[0], "_dynamic_shape_partitioned", TRUE);
  set_metadata(job->arena, root->model, root->builder);
}

/* The store that was there, if any, and then the builder's kernels of @kind. */
static ProtobufCBinaryData make_store(OmArena *arena, const OmBuilder *builder, OmBinaryKind kind,
                                      const OmPartition *before)
{
  g_autoptr(GString) store = g_string_new(NULL);
  if (before)
    om_put_bytes(store, before->data, before->size);
  for (guint i = 0; i < builder->kernels->len; i++) {
    const OmBinary *kernel = &g_array_index(builder->kernels, OmBinary, i);
    if (kernel->kind == kind)
      om_store_put_kernel(store, kernel->name, kernel->data, kernel->size);
  }
  return (ProtobufCBinaryData){store->len, om_arena_copy(arena, store->str, store->len)};
}

static void add_model(OmContainer *container, OmJob *job, guint index)
{
  OmEncoder *encoder = job->encoders->pdata[index];
  OmArena *arena = job->arena;
  ProtobufCBinaryData core = make_store(arena, encoder->builder, OM_BINARY_CORE, NULL);
  ProtobufCBinaryData cpu = make_store(arena, encoder->builder, OM_BINARY_CPU, NULL);
  size_t weight_size = job->weight_file ? 0 : encoder->weights.bytes->len;
  OM_SET(arena, encoder->model, "om_info_list",
         om_attr_new_ints(arena, OM_INTS(weight_size, core.len, cpu.len, encoder->tasks.len)));
  if (index == 0) {
    set_root_attributes(job, encoder);
    om_container_add(container, 0, OM_PARTITION_IO_TABLE, job->io_table->str, job->io_table->len);
  }
  set_own_attributes(arena, encoder->model, encoder->builder);
  ProtobufCBinaryData model = om_message_pack(arena, encoder->model);
  om_container_add(container, index, OM_PARTITION_MODEL, model.data, model.len);
  om_container_add(container, index, OM_PARTITION_WEIGHTS, encoder->weights.bytes->str, weight_size);
  om_container_add(container, index, OM_PARTITION_CORE_KERNELS, core.data, core.len);
  om_container_add(container, index, OM_PARTITION_CPU_KERNELS, cpu.data, cpu.len);
  om_container_add(container, index, OM_PARTITION_TASKS, encoder->tasks.data, encoder->tasks.len);
}

static GBytes *assemble(OmJob *job, const OmBuilder *builder, GError **error)
{
  g_auto(OmContainer) container;
  om_container_init(&container, job->unknown_shape ? OM_FILE_UNKNOWN_SHAPE : OM_FILE_STANDARD,
                    builder->graph->name);
  container.n_models = job->encoders->len;
  for (guint i = 0; i < container.n_models; i++)
    add_model(&container, job, i);
  return om_container_write(&container, error);
}

static void replace_partition(OmContainer *container, OmPartitionType type, ProtobufCBinaryData content)
{
  OmPartition *partition = (OmPartition *)om_container_find(container, 0, type);
  if (partition) {
    partition->data = content.data;
    partition->size = content.len;
  } else {
    om_container_add(container, 0, type, content.data, content.len);
  }
}

static GBytes *rewrite(const OmBuilder *builder, GError **error)
{
  g_autoptr(OmArena) arena = om_arena_new();
  Om__ModelDef *model = om_file_unpack_model(builder->file, 0, arena, error);
  if (!model)
    return NULL;
  if (g_hash_table_size(builder->metadata))
    set_metadata(arena, model, builder);
  set_own_attributes(arena, model, builder);
  g_auto(OmContainer) container = builder->file->container;
  container.partitions = g_array_copy(container.partitions);
  replace_partition(&container, OM_PARTITION_MODEL, om_message_pack(arena, model));
  for (OmBinaryKind kind = OM_BINARY_CORE; kind <= OM_BINARY_CPU; kind++) {
    OmPartitionType type = kind == OM_BINARY_CORE ? OM_PARTITION_CORE_KERNELS : OM_PARTITION_CPU_KERNELS;
    replace_partition(&container, type,
                      make_store(arena, builder, kind, om_container_find(&container, 0, type)));
  }
  return om_container_write(&container, error);
}

GBytes *om_builder_build(OmBuilder *builder, GError **error)
{
  if (builder->file)
    return rewrite(builder, error);
  g_autoptr(OmJob) job = encode(builder, FALSE, error);
  return job ? assemble(job, builder, error) : NULL;
}

gboolean om_builder_write(OmBuilder *builder, const char *path, GError **error)
{
  g_autoptr(GBytes) bytes = om_builder_build(builder, error);
  return bytes && om_file_write_bytes(path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}

gboolean om_builder_write_external(OmBuilder *builder, const char *path, GError **error)
{
  g_autoptr(OmJob) job = encode(builder, TRUE, error);
  if (!job)
    return FALSE;
  /* Named by content, so that a failure in between cannot pair an older model with these weights. */
  const GString *weights = ((OmEncoder *)job->encoders->pdata[0])->weights.bytes;
  g_autofree char *digest =
      g_compute_checksum_for_data(G_CHECKSUM_SHA256, (guchar *)weights->str, weights->len);
  const char *name = om_arena_printf(job->arena, "weight_%.32s", digest);
  job->weight_file->s = om_bytes_from_text(job->arena, name);
  g_autoptr(GBytes) bytes = assemble(job, builder, error);
  if (!bytes)
    return FALSE;

  g_autofree char *parent = g_path_get_dirname(path);
  g_autofree char *folder = g_build_filename(parent, OM_WEIGHT_FOLDER, NULL);
  g_autofree char *weight_path = g_build_filename(folder, name, NULL);
  gboolean new_folder = g_mkdir(folder, 0777) == 0;
  if (!new_folder && errno != EEXIST)
    return om_file_fail_errno(error, "create", folder);
  gboolean new_weights = !g_file_test(weight_path, G_FILE_TEST_EXISTS);
  if (om_file_write_bytes(weight_path, weights->str, weights->len, error) &&
      om_file_write_bytes(path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error))
    return TRUE;
  /* Weights that were there before belong to another model. */
  if (new_weights)
    g_unlink(weight_path);
  if (new_folder)
    g_rmdir(folder);
  return FALSE;
}

static void add_bytes(OmContainer *container, OmPartitionType type, GBytes *bytes)
{
  if (bytes)
    om_container_add(container, 0, type, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

GBytes *om_builder_build_nano(OmBuilder *builder, const OmNanoParts *parts, GError **error)
{
  g_autoptr(OmJob) job = encode(builder, FALSE, error);
  if (!job)
    return NULL;
  if (job->unknown_shape || builder->n_gears) {
    om_fail(error, OM_ERROR_UNSUPPORTED, "a nano file holds one model of fixed shapes");
    return NULL;
  }
  const OmEncoder *encoder = job->encoders->pdata[0];
  const GString *weights = encoder->weights.bytes;
  g_autoptr(GString) model = g_string_new(NULL);
  g_autoptr(GString) kernels = g_string_new(NULL);
  g_autoptr(GString) fifos = g_string_new(NULL);
  om_nano_put_model(model, encoder->n_tasks, encoder->memory_size, weights->len);
  for (guint i = 0; i < builder->kernels->len; i++) {
    const OmBinary *kernel = &g_array_index(builder->kernels, OmBinary, i);
    om_put_bytes(kernels, kernel->data, kernel->kind == OM_BINARY_CORE ? kernel->size : 0);
  }
  if (parts->n_fifos)
    om_nano_put_fifos(fifos, parts->fifo_sizes, parts->n_fifos);

  g_auto(OmContainer) container;
  om_container_init(&container, OM_FILE_NANO, builder->graph->name);
  om_container_add(&container, 0, OM_PARTITION_IO_TABLE, job->io_table->str, job->io_table->len);
  om_container_add(&container, 0, OM_PARTITION_NANO_MODEL, model->str, model->len);
  add_bytes(&container, OM_PARTITION_STATIC_TASKS, parts->static_tasks);
  add_bytes(&container, OM_PARTITION_DYNAMIC_TASKS, parts->dynamic_tasks);
  add_bytes(&container, OM_PARTITION_TASK_ARGUMENTS, parts->task_arguments);
  om_container_add(&container, 0, OM_PARTITION_WEIGHTS, weights->str, weights->len);
  om_container_add(&container, 0, OM_PARTITION_CORE_KERNELS, kernels->str, kernels->len);
  om_container_add(&container, 0, OM_PARTITION_NANO_FIFOS, fifos->str, fifos->len);
  return om_container_write(&container, error);
}

GBytes *om_bundle_build(GBytes *const *members, guint n_members, guint64 variable_size, GError **error)
{
  if (n_members >= OM_MAX_PARTITIONS) {
    om_fail(error, OM_ERROR_LIMIT, "a bundle holds at most %d models", OM_MAX_PARTITIONS - 1);
    return NULL;
  }
  guint8 variables[8];
  om_store(variables, 8, variable_size);
  g_auto(OmContainer) container;
  om_container_init(&container, OM_FILE_BUNDLE, "");
  om_container_add(&container, 0, OM_PARTITION_BUNDLE_VARIABLES, variables, sizeof variables);
  for (guint i = 0; i < n_members; i++)
    add_bytes(&container, OM_PARTITION_BUNDLE_MEMBER, members[i]);
  return om_container_write(&container, error);
}
