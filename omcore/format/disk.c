#include "format/disk.h"

#include <errno.h>
#include <gio/gio.h>
#include <glib/gstdio.h>
#include <om/file.h>

static gboolean fail(GError **error, GFileError code, const char *verb, const char *path, const char *cause)
{
  g_autofree char *name = g_filename_display_name(path);
  g_set_error(error, G_FILE_ERROR, code, "cannot %s %s: %s; %s", verb, name, cause,
              code == G_FILE_ERROR_NOSPC ? "free some space" : "check the path");
  return FALSE;
}

gboolean om_file_fail_errno(GError **error, const char *verb, const char *path)
{
  return fail(error, g_file_error_from_errno(errno), verb, path, g_strerror(errno));
}

/* Reading a pipe or a device might never end, and renaming over one would destroy it. */
static gboolean check_regular(const char *path, const GStatBuf *status, GError **error)
{
  if (S_ISREG(status->st_mode))
    return TRUE;
  g_autofree char *name = g_filename_display_name(path);
  g_set_error(error, G_FILE_ERROR, S_ISDIR(status->st_mode) ? G_FILE_ERROR_ISDIR : G_FILE_ERROR_INVAL,
              "%s is not a regular file; give the path of one", name);
  return FALSE;
}

gboolean om_file_check_path(const char *path, GError **error)
{
  GStatBuf status;
  if (g_stat(path, &status) != 0)
    return om_file_fail_errno(error, "open", path);
  if (status.st_size > OM_MAX_FILE_BYTES)
    return om_fail(error, OM_ERROR_LIMIT, "the file is past the limit of %d GiB",
                   (int)(OM_MAX_FILE_BYTES >> 30));
  return check_regular(path, &status, error);
}

static gboolean is_inside(const char *path, const char *folder)
{
  g_autoptr(GFile) child = g_file_new_for_path(path), parent = folder ? g_file_new_for_path(folder) : NULL;
  return parent && g_file_has_prefix(child, parent);
}

gboolean om_file_is_with_model(const char *real_path, const char *model_path)
{
  g_autofree char *folder = g_path_get_dirname(model_path);
  g_autofree char *real_folder = realpath(folder, NULL), *real_model = realpath(model_path, NULL);
  g_autofree char *home = real_model ? g_path_get_dirname(real_model) : NULL;
  return is_inside(real_path, real_folder) || is_inside(real_path, home);
}

gboolean om_file_check_beside(const char *path, const char *model_path, GError **error)
{
  g_autofree char *real = realpath(path, NULL);
  if (!real)
    return TRUE;
  return om_file_check_path(path, error) &&
         (om_file_is_with_model(real, model_path) ||
          om_fail(error, OM_ERROR_INVALID,
                  "%s is a link that leads out of the model's folder; put a copy of the file there", path));
}

GBytes *om_file_read_bytes(const char *path, GError **error)
{
  char *data;
  gsize size;
  if (!om_file_check_path(path, error) || !g_file_get_contents(path, &data, &size, error))
    return NULL;
  return g_bytes_new_take(data, size);
}

gboolean om_file_write_bytes(const char *path, const void *data, size_t size, GError **error)
{
  GStatBuf status;
  if (g_stat(path, &status) == 0 && !check_regular(path, &status, error))
    return FALSE;
  g_autoptr(GError) failure = NULL;
  if (g_file_set_contents(path, data, (gssize)size, &failure))
    return TRUE;
  /* GLib's message names its temporary file, and ends with the cause. */
  const char *cause = g_strrstr(failure->message, ": ");
  return fail(error, failure->code, "write", path, cause ? cause + 2 : failure->message);
}
