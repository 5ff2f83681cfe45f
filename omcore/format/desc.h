/* Tensor descriptors and the edges between operators. */
#pragma once

#include "format/attr.h"

/* Sizes and offsets up to this can be added up without overflow. */
#define OM_MAX_STATED_BYTES ((int64_t)1 << 40)

/* OM_TYPE_UNDEFINED, and AscendCL's "undefined", where one side lacks the type. */
OmType om_type_from_acl(int64_t number);
int om_type_to_acl(OmType type);
/* For a descriptor's `dtype`, which has another numbering. */
int om_type_to_dtype(OmType type);
OmType om_desc_type(const Om__TensorDesc *desc);

/* Static text such as "NC1HWC0", or "unknown". Only the low 8 bits of @number count. */
const char *om_format_name(int64_t number);
/* ND's number for a name that is not known. */
int om_format_number(const char *name);
/* The stored layout without its group count, and the logical one, which defaults to it. Static text. */
const char *om_desc_format(const Om__TensorDesc *desc);
const char *om_desc_origin_format(const Om__TensorDesc *desc);

/* These fail past OM_MAX_RANK. A lone -2 is an unknown rank, and any other negative number OM_UNKNOWN. */
gboolean om_shape_from_dims(OmShape *shape, const int64_t *dims, size_t count, GError **error);
/* The reverse, which may point into @shape. */
const int64_t *om_shape_to_dims(const OmShape *shape, size_t *count);
/* Whether the two agree in all that both know. */
gboolean om_shape_may_equal(const OmShape *a, const OmShape *b);
/* 0 if it is not known, or past OM_MAX_STATED_BYTES. */
int64_t om_shape_bytes(const OmShape *shape, OmType type);
/* The stored shape, and the logical one, which defaults to it. */
gboolean om_desc_shape(const Om__TensorDesc *desc, OmShape *shape, GError **error);
gboolean om_desc_origin_shape(const Om__TensorDesc *desc, OmShape *shape, GError **error);
/* The size of the allocation, which is usually padded. */
int64_t om_desc_size(const Om__TensorDesc *desc);

/* Splits an entry of an operator's `input`. @port is -1 for a control edge.
 * Returns: (transfer full) (nullable): the producer's name; NULL for an input that is not connected. */
char *om_edge_parse(const char *edge, int *port);

gboolean om_op_is_input(const Om__OpDef *op);
/* Const, Constant or FileConstant. */
gboolean om_op_is_constant(const Om__OpDef *op);
/* The first operator of @type, or NULL. */
const Om__OpDef *om_graph_def_find(const Om__GraphDef *graph, const char *type);
