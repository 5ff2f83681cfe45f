/* Lists of labels: GPtrArray of interned text, by class. A class that has no name holds NULL. */
#pragma once

#include <om/error.h>

#define OM_MAX_LABELS 100000

/* The data set that a family's published models were trained on. */
typedef enum {
  OM_LABELS_NONE,
  OM_LABELS_COCO,
  OM_LABELS_DOTA,
  OM_LABELS_FACE,
  OM_LABELS_IMAGENET,
  OM_LABELS_PERSON,
  OM_LABELS_VOC,
} OmLabelSet;

/* For a label from a file. Interned text is never freed, so this fails once the process has too much. */
const char *om_label_intern(const char *text, const char *origin, GError **error);
/* Returns: (transfer full) (nullable): NULL unless @set comes in a numbering of @n_classes. */
GPtrArray *om_labels_new_built_in(OmLabelSet set, guint n_classes);
/* One label a line. @origin is for messages. */
GPtrArray *om_labels_parse(const char *text, const char *origin, GError **error);
/* A text file, or the `names` of a YAML file. */
GPtrArray *om_labels_read(const char *path, GError **error);
/* Returns: (transfer full): what om_labels_parse() reads back. */
char *om_labels_to_text(const GPtrArray *labels);

extern const char *const om_imagenet_names[1000];
