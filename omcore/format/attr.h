/* The attributes of a model, graph, operator, descriptor or NamedAttrs.
 *
 * Find one with OM_ATTR(op, "strides") and hand it to a getter. Getters take NULL, and treat a value of
 * another kind as absent. What they return belongs to the message. */
#pragma once

#include "format/message.h"
#include "om_graph.pb-c.h"

#include <om/tensor.h>

/* @owner must not be NULL. */
#define OM_ATTR(owner, name) om_attr_find((owner)->attr, (owner)->n_attr, name)

/* The field of AttrDef that standard and mobile files use for different things. */
#define OM_ATTR_SHARED_FIELD 15

Om__AttrDef *om_attr_find(Om__Attr *const *attrs, size_t count, const char *name);

/* A `bytes` field as text. */
static inline const char *om_bytes_text(ProtobufCBinaryData bytes)
{
  return bytes.len ? (const char *)bytes.data : "";
}

/* Takes a bool too, since compiler versions differ on which a flag is. */
int64_t om_attr_get_int(const Om__AttrDef *attr, int64_t otherwise);
/* Takes an int too. */
float om_attr_get_float(const Om__AttrDef *attr, float otherwise);
const char *om_attr_get_string(const Om__AttrDef *attr, const char *otherwise);
/* From a data type or an int, both in AscendCL's numbering; or -1. */
int64_t om_attr_get_type_number(const Om__AttrDef *attr);
/* For these three a single value is a list of one. @count is 0 if there is none; read the strings with
 * om_bytes_text(). */
const int64_t *om_attr_get_ints(const Om__AttrDef *attr, size_t *count);
const float *om_attr_get_floats(const Om__AttrDef *attr, size_t *count);
const ProtobufCBinaryData *om_attr_get_strings(const Om__AttrDef *attr, size_t *count);
const Om__ListValue *om_attr_get_list(const Om__AttrDef *attr);
const Om__IntTable *om_attr_get_int_table(const Om__AttrDef *attr);
const Om__NamedAttrs *om_attr_get_named(const Om__AttrDef *attr);
const Om__TensorDef *om_attr_get_tensor(const Om__AttrDef *attr);
const Om__GraphDef *om_attr_get_graph(const Om__AttrDef *attr);

/* Replaces the coded keys and values in @models with plain ones, by the dictionary in the attributes of the
 * first. */
gboolean om_attr_expand(OmArena *arena, Om__ModelDef *const *models, size_t count, GError **error);
