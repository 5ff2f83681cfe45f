#include "format/desc.h"

#include <string.h>

enum { ACL_UNDEFINED = 28, FORMAT_ND = 2, UNKNOWN_RANK = -2 };

static const struct {
  int dtype, acl;
} types[] = {
    [OM_TYPE_UNDEFINED] = {0, ACL_UNDEFINED},
    [OM_TYPE_FLOAT32] = {1, 0},
    [OM_TYPE_FLOAT16] = {2, 1},
    [OM_TYPE_INT8] = {3, 2},
    [OM_TYPE_UINT8] = {4, 4},
    [OM_TYPE_INT16] = {5, 6},
    [OM_TYPE_UINT16] = {6, 7},
    [OM_TYPE_INT32] = {7, 3},
    [OM_TYPE_INT64] = {8, 9},
    [OM_TYPE_UINT32] = {9, 8},
    [OM_TYPE_UINT64] = {10, 10},
    [OM_TYPE_BOOL] = {11, 12},
    [OM_TYPE_FLOAT64] = {12, 11},
    [OM_TYPE_STRING] = {13, 13},
    [OM_TYPE_COMPLEX64] = {16, 16},
    [OM_TYPE_COMPLEX128] = {17, 17},
    [OM_TYPE_BFLOAT16] = {27, 27},
};

static const char *const formats[] = {
    [0] = "NCHW",          [1] = "NHWC",         [FORMAT_ND] = "ND",       [3] = "NC1HWC0",
    [4] = "FRACTAL_Z",     [12] = "NC1HWC0_C04", [13] = "FRACTAL_Z_C04",   [14] = "CHWN",
    [16] = "HWCN",         [25] = "C1HWNCoC0",   [27] = "NDHWC",           [28] = "FRACTAL_ZZ",
    [29] = "FRACTAL_NZ",   [30] = "NCDHW",       [31] = "DHWCN",           [32] = "NDC1HWC0",
    [33] = "FRACTAL_Z_3D", [35] = "NC",          [38] = "FRACTAL_ZN_LSTM", [40] = "FORMAT_RESERVED",
    [47] = "NCL",
};

OmType om_type_from_acl(int64_t number)
{
  for (size_t type = 0; type < G_N_ELEMENTS(types); type++)
    if (types[type].acl == number)
      return type;
  return OM_TYPE_UNDEFINED;
}

int om_type_to_acl(OmType type)
{
  return types[(size_t)type < G_N_ELEMENTS(types) ? type : OM_TYPE_UNDEFINED].acl;
}

int om_type_to_dtype(OmType type)
{
  return types[(size_t)type < G_N_ELEMENTS(types) ? type : OM_TYPE_UNDEFINED].dtype;
}

OmType om_desc_type(const Om__TensorDesc *desc)
{
  for (size_t type = 0; type < G_N_ELEMENTS(types); type++)
    if (types[type].dtype == desc->dtype)
      return type;
  return OM_TYPE_UNDEFINED;
}

const char *om_format_name(int64_t number)
{
  size_t index = number & 0xff;
  return index < G_N_ELEMENTS(formats) && formats[index] ? formats[index] : "unknown";
}

/* Ignores a group count after a colon. */
static int find_format(const char *name, int otherwise)
{
  for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
    size_t length = formats[i] ? strlen(formats[i]) : 0;
    if (length && strncmp(name, formats[i], length) == 0 && (!name[length] || name[length] == ':'))
      return (int)i;
  }
  return otherwise;
}

int om_format_number(const char *name)
{
  return find_format(name, FORMAT_ND);
}

const char *om_desc_format(const Om__TensorDesc *desc)
{
  int named = *desc->layout ? find_format(desc->layout, -1) : FORMAT_ND;
  return om_format_name(om_attr_get_int(OM_ATTR(desc, "format_for_int"), named));
}

const char *om_desc_origin_format(const Om__TensorDesc *desc)
{
  const char *name = om_attr_get_string(OM_ATTR(desc, "origin_format"), NULL);
  const Om__AttrDef *number = OM_ATTR(desc, "origin_format_for_int");
  if (!name && !number)
    return om_desc_format(desc);
  return om_format_name(om_attr_get_int(number, name ? find_format(name, -1) : -1));
}

gboolean om_shape_from_dims(OmShape *shape, const int64_t *dims, size_t count, GError **error)
{
  if (count > OM_MAX_RANK)
    return om_fail(error, OM_ERROR_LIMIT, "a tensor has %zu dimensions, past the limit of %d", count,
                   OM_MAX_RANK);
  *shape = (OmShape){count == 1 && dims[0] == UNKNOWN_RANK ? OM_UNKNOWN : (int)count};
  for (int i = 0; i < shape->rank; i++)
    shape->dims[i] = MAX(dims[i], OM_UNKNOWN);
  return TRUE;
}

const int64_t *om_shape_to_dims(const OmShape *shape, size_t *count)
{
  static const int64_t unknown_rank = UNKNOWN_RANK;
  *count = shape->rank < 0 ? 1 : shape->rank;
  return shape->rank < 0 ? &unknown_rank : shape->dims;
}

gboolean om_shape_may_equal(const OmShape *a, const OmShape *b)
{
  if (a->rank == OM_UNKNOWN || b->rank == OM_UNKNOWN)
    return TRUE;
  for (int i = 0; a->rank == b->rank && i < a->rank; i++)
    if (a->dims[i] != b->dims[i] && a->dims[i] != OM_UNKNOWN && b->dims[i] != OM_UNKNOWN)
      return FALSE;
  return a->rank == b->rank;
}

int64_t om_shape_bytes(const OmShape *shape, OmType type)
{
  int64_t count = om_shape_count(shape), bytes;
  gboolean overflows = __builtin_mul_overflow(count, (int64_t)om_type_size(type), &bytes);
  return count < 0 || overflows || bytes > OM_MAX_STATED_BYTES ? 0 : bytes;
}

gboolean om_desc_shape(const Om__TensorDesc *desc, OmShape *shape, GError **error)
{
  return om_shape_from_dims(shape, desc->shape ? desc->shape->dim : NULL,
                            desc->shape ? desc->shape->n_dim : 0, error);
}

gboolean om_desc_origin_shape(const Om__TensorDesc *desc, OmShape *shape, GError **error)
{
  size_t count;
  const int64_t *dims = om_attr_get_ints(OM_ATTR(desc, "origin_shape"), &count);
  /* An empty list is a scalar only if the compiler says that it filled the list in. */
  if (!count && !om_attr_get_int(OM_ATTR(desc, "origin_shape_initialized"), FALSE))
    return om_desc_shape(desc, shape, error);
  return om_shape_from_dims(shape, dims, count, error);
}

int64_t om_desc_size(const Om__TensorDesc *desc)
{
  return om_attr_get_int(OM_ATTR(desc, "size"), desc->size);
}

char *om_edge_parse(const char *edge, int *port)
{
  *port = 0;
  if (!*edge)
    return NULL;
  const char *colon = strrchr(edge, ':');
  gint64 number;
  if (!colon || !g_ascii_string_to_signed(colon + 1, 10, -1, G_MAXINT, &number, NULL))
    return g_strdup(edge);
  *port = (int)number;
  return g_strndup(edge, colon - edge);
}

gboolean om_op_is_input(const Om__OpDef *op)
{
  return g_strv_contains((const char *[]){"Data", "AippData", "AnnData", "RefData", NULL}, op->type);
}

gboolean om_op_is_constant(const Om__OpDef *op)
{
  return g_strv_contains((const char *[]){"Const", "Constant", "FileConstant", NULL}, op->type);
}

const Om__OpDef *om_graph_def_find(const Om__GraphDef *graph, const char *type)
{
  for (size_t i = 0; i < graph->n_op; i++)
    if (g_str_equal(graph->op[i]->type, type))
      return graph->op[i];
  return NULL;
}
