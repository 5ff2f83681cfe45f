/* Models from the vendor's compiler, on the CPU: what had to be inferred to run one. For checks against its
 * source, see om/compare.h. Thread-safety: safe. */
#pragma once

#include <om/file.h>

G_BEGIN_DECLS

/* A value that the compiler dropped when it fused operators. */
typedef struct {
  char *node; /* the fused operator, as its group in the hints file */
  char *key;
  char *value;    /* NULL if nothing settles it: the model is then refused until the hints file does */
  char *rule;     /* what settled it, or why nothing does */
  char **choices; /* for a value that is not settled, the likely ones; may be empty */
} OmInference;

/* Each inferred value of @file, in the order of execution. It is empty for a file that is not compiled.
 * Fails if the file cannot run on the CPU for a reason that no hint would remove.
 * Returns: (transfer full) (nullable) (element-type OmInference) */
OM_API GPtrArray *om_file_list_inferences(const OmFile *file, GError **error) G_GNUC_WARN_UNUSED_RESULT;

/* Where the hints for the model at @model_path are looked for. Returns: (transfer full) */
OM_API char *om_hints_path(const char *model_path) G_GNUC_WARN_UNUSED_RESULT;

G_END_DECLS
