#include "format/attr.h"

#include <string.h>

Om__AttrDef *om_attr_find(Om__Attr *const *attrs, size_t count, const char *name)
{
  size_t length = strlen(name);
  for (size_t i = 0; i < count; i++)
    if (attrs[i]->key.len == length && memcmp(om_bytes_text(attrs[i]->key), name, length) == 0)
      return attrs[i]->value;
  return NULL;
}

#define HOLDS(attr, KIND) ((attr) && (attr)->value_case == OM__ATTR_DEF__VALUE_##KIND)

int64_t om_attr_get_int(const Om__AttrDef *attr, int64_t otherwise)
{
  return HOLDS(attr, I) ? attr->i : HOLDS(attr, B) ? attr->b != 0 : otherwise;
}

float om_attr_get_float(const Om__AttrDef *attr, float otherwise)
{
  return HOLDS(attr, F) ? attr->f : HOLDS(attr, I) ? (float)attr->i : otherwise;
}

const char *om_attr_get_string(const Om__AttrDef *attr, const char *otherwise)
{
  return HOLDS(attr, S) ? om_bytes_text(attr->s) : otherwise;
}

int64_t om_attr_get_type_number(const Om__AttrDef *attr)
{
  for (unsigned i = 0; attr && i < attr->base.n_unknown_fields; i++) {
    const ProtobufCMessageUnknownField *field = &attr->base.unknown_fields[i];
    /* Every type's number fits one byte of a varint. */
    if (field->tag == OM_ATTR_SHARED_FIELD && field->wire_type == PROTOBUF_C_WIRE_TYPE_VARINT &&
        field->len == 1)
      return field->data[0];
  }
  return om_attr_get_int(attr, -1);
}

const Om__ListValue *om_attr_get_list(const Om__AttrDef *attr)
{
  return HOLDS(attr, LIST) ? attr->list : NULL;
}

const int64_t *om_attr_get_ints(const Om__AttrDef *attr, size_t *count)
{
  const Om__ListValue *list = om_attr_get_list(attr);
  *count = list ? list->n_i : HOLDS(attr, I);
  return list ? list->i : *count ? &attr->i : NULL;
}

const float *om_attr_get_floats(const Om__AttrDef *attr, size_t *count)
{
  const Om__ListValue *list = om_attr_get_list(attr);
  *count = list ? list->n_f : HOLDS(attr, F);
  return list ? list->f : *count ? &attr->f : NULL;
}

const ProtobufCBinaryData *om_attr_get_strings(const Om__AttrDef *attr, size_t *count)
{
  const Om__ListValue *list = om_attr_get_list(attr);
  *count = list ? list->n_s : HOLDS(attr, S);
  return list ? list->s : *count ? &attr->s : NULL;
}

const Om__IntTable *om_attr_get_int_table(const Om__AttrDef *attr)
{
  return HOLDS(attr, INT_TABLE) ? attr->int_table : NULL;
}

const Om__NamedAttrs *om_attr_get_named(const Om__AttrDef *attr)
{
  return HOLDS(attr, NAMED) ? attr->named : NULL;
}

const Om__TensorDef *om_attr_get_tensor(const Om__AttrDef *attr)
{
  return HOLDS(attr, T) ? attr->t : NULL;
}

const Om__GraphDef *om_attr_get_graph(const Om__AttrDef *attr)
{
  return HOLDS(attr, G) ? attr->g : NULL;
}
