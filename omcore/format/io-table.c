#include "format/io-table.h"

#include "format/read.h"

static gboolean read_tensor(OmCursor *records, OmTensorInfo *tensor, GError **error)
{
  tensor->size = (int64_t)om_cursor_read(records, 8);
  tensor->format = om_format_name((int64_t)om_cursor_read(records, 4));
  tensor->type = om_type_from_acl((int64_t)om_cursor_read(records, 4));
  guint64 lengths[4]; /* of the name, the dimensions, the buffer's dimensions and the ranges */
  for (int i = 0; i < 4; i++)
    lengths[i] = om_cursor_read(records, 4);
  OmCursor name = om_cursor_take(records, lengths[0]), dims = om_cursor_take(records, lengths[1]);
  om_cursor_take(records, lengths[2] + lengths[3]);
  if (records->overrun || dims.left % 8 || tensor->size < 0)
    return om_fail_damaged(error, "the I/O table");
  tensor->name = g_utf8_make_valid((const char *)name.at, (gssize)name.left);

  int64_t values[OM_MAX_RANK];
  size_t rank = dims.left / 8;
  for (size_t i = 0; i < MIN(rank, OM_MAX_RANK); i++)
    values[i] = (int64_t)om_cursor_read(&dims, 8);
  return om_shape_from_dims(&tensor->shape, values, rank, error);
}

OmModelInfo *om_io_table_read(OmCursor table, GError **error)
{
  OmCursor lists[2] = {0};
  guint counts[2] = {0};
  while (table.left) {
    guint record = om_cursor_read(&table, 4);
    OmCursor payload = om_cursor_take(&table, om_cursor_read(&table, 4));
    if (record <= OM_IO_OUTPUTS) {
      counts[record] = om_cursor_read(&payload, 4);
      lists[record] = payload;
    }
  }
  if (table.overrun) {
    om_fail_damaged(error, "the I/O table");
    return NULL;
  }
  if (!om_check_port_counts(counts[OM_IO_INPUTS], counts[OM_IO_OUTPUTS], error))
    return NULL;
  g_autoptr(OmModelInfo) info = om_model_info_new(counts[OM_IO_INPUTS], counts[OM_IO_OUTPUTS]);
  for (int record = OM_IO_INPUTS; record <= OM_IO_OUTPUTS; record++)
    for (guint i = 0; i < counts[record]; i++)
      if (!read_tensor(&lists[record], (record == OM_IO_INPUTS ? info->inputs : info->outputs) + i, error))
        return NULL;
  return g_steal_pointer(&info);
}

/* Returns where the payload starts, for end_record(). */
static size_t begin_record(GString *table, OmIoRecord record, guint count)
{
  om_put(table, 4, record);
  om_put(table, 4, 0);
  om_put(table, 4, count);
  return table->len - 4;
}

static void end_record(GString *table, size_t start)
{
  om_store((guint8 *)table->str + start - 4, 4, table->len - start);
}

static void put_numbers(GString *table, const int64_t *values, size_t count)
{
  for (size_t i = 0; i < count; i++)
    om_put(table, 8, values[i]);
}

static void put_tensor(GString *table, const OmIoTensor *tensor)
{
  const OmTensorInfo *info = &tensor->info;
  size_t rank, buffer_rank;
  const int64_t *dims = om_shape_to_dims(&info->shape, &rank);
  const int64_t *buffer_dims = om_shape_to_dims(&tensor->buffer_shape, &buffer_rank);
  om_put(table, 8, info->max.rank ? 0 : info->size);
  om_put(table, 4, om_format_number(info->format));
  om_put(table, 4, om_type_to_acl(info->type));
  om_put(table, 4, strlen(info->name));
  om_put(table, 4, 8 * rank);
  om_put(table, 4, 8 * buffer_rank);
  om_put(table, 4, 16 * info->max.rank);
  g_string_append(table, info->name);
  put_numbers(table, dims, rank);
  put_numbers(table, buffer_dims, buffer_rank);
  for (int i = 0; i < info->max.rank; i++)
    put_numbers(table, (int64_t[]){info->min.dims[i], info->max.dims[i]}, 2);
}

void om_io_table_put_tensors(GString *table, OmIoRecord record, const OmIoTensor *tensors, guint count)
{
  if (!count)
    return;
  size_t start = begin_record(table, record, count);
  for (guint i = 0; i < count; i++)
    put_tensor(table, &tensors[i]);
  end_record(table, start);
}

void om_io_table_put_gears(GString *table, OmGearKind kind, const int64_t *gears, guint count, guint length)
{
  if (!count)
    return;
  size_t start = begin_record(table, OM_IO_BATCH_GEARS + (kind - OM_GEARS_BATCH), count);
  for (guint i = 0; kind != OM_GEARS_BATCH && i < count; i++)
    om_put(table, 4, length);
  put_numbers(table, gears, (size_t)count * length);
  end_record(table, start);
}

void om_io_table_put_strings(GString *table, OmIoRecord record, const Om__AttrDef *strings)
{
  size_t count;
  const ProtobufCBinaryData *texts = om_attr_get_strings(strings, &count);
  if (!count)
    return;
  size_t start = begin_record(table, record, count);
  for (size_t i = 0; i < count; i++)
    om_put(table, 4, texts[i].len);
  for (size_t i = 0; i < count; i++)
    om_put_bytes(table, texts[i].data, texts[i].len);
  end_record(table, start);
}
