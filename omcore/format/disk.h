/* Whole model files on disk. Errors name the file. */
#pragma once

#include <om/error.h>

/* Refuses what is missing, too large or not a regular file. */
gboolean om_file_check_path(const char *path, GError **error);
/* Whether @real_path, which has no links, is in the folder of the model at @model_path. If the model is
 * itself a link, as in Hugging Face's cache, that includes the folder where it really is. */
gboolean om_file_is_with_model(const char *real_path, const char *model_path);
/* For a file that is read because it lies beside a model, and so may have come with it: refuses a link that
 * leads elsewhere, and what is not a regular file. A missing file is left for its reader to report. */
gboolean om_file_check_beside(const char *path, const char *model_path, GError **error);
/* Returns: (transfer full) (nullable): a copy in memory of a file that passes om_file_check_path(). */
GBytes *om_file_read_bytes(const char *path, GError **error);
/* Replaces the file atomically. */
gboolean om_file_write_bytes(const char *path, const void *data, size_t size, GError **error);
/* Reports errno, as "cannot @verb @path", and returns FALSE. */
gboolean om_file_fail_errno(GError **error, const char *verb, const char *path);
