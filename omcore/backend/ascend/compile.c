/* Compiles ONNX models, through a cache that processes share.
 *
 * An entry is KEY.om, which appears atomically. Whoever makes it holds a lock on KEY.lock and works in a
 * folder KEY.work-XXXXXX, so such a folder that the next holder finds is what an interrupted compilation
 * left. */
#include "compile.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glib/gstdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define CACHE_VERSION "1"
#define LOCK_POLL_US 50000

typedef struct {
  OmSource *source;
  const OmCompileOptions *options, *fallback;
  GCancellable *cancellable;
  const char *atc;
  const OmAtcRequest *request;
  const char *cache, *key;
} Compilation;

static gboolean fail_file(GError **error, const char *action, const char *path)
{
  int cause = errno;
  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(cause),
              "cannot %s %s (%s); point XDG_CACHE_HOME at a folder that can be written", action, path,
              g_strerror(cause));
  return FALSE;
}

static void hash_text(GChecksum *checksum, const char *text)
{
  g_checksum_update(checksum, (const guchar *)text, (gssize)strlen(text) + 1);
}

static char *make_key(const OmSource *source, const char *atc, const OmAtcRequest *request)
{
  g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
  /* The toolkit's version is in the path that its links lead to. */
  char *real_atc = realpath(atc, NULL);
  GStatBuf status = {0};
  g_stat(atc, &status);
  g_autofree char *compiler =
      g_strdup_printf("%s %" G_GINT64_FORMAT " %" G_GINT64_FORMAT, real_atc ? real_atc : atc,
                      (gint64)status.st_size, (gint64)status.st_mtime);
  free(real_atc);
  hash_text(checksum, CACHE_VERSION);
  hash_text(checksum, compiler);
  om_source_hash(source, checksum);
  hash_text(checksum, request->aipp ? request->aipp : "");
  for (guint i = 0; i < request->arguments->len; i++) {
    const char *argument = request->arguments->pdata[i], *value = strchr(argument, '=') + 1;
    g_autofree char *contents = NULL;
    size_t size;
    hash_text(checksum, argument);
    /* The shapes start with the name of an input, which the model chooses. */
    if (!g_str_has_prefix(argument, "--input_shape=") && g_path_is_absolute(value) &&
        g_file_test(value, G_FILE_TEST_IS_REGULAR) && g_file_get_contents(value, &contents, &size, NULL))
      g_checksum_update(checksum, (const guchar *)contents, (gssize)size);
  }
  return g_strdup(g_checksum_get_string(checksum));
}

static char *entry_path(const Compilation *compilation, const char *suffix)
{
  return g_strconcat(compilation->cache, G_DIR_SEPARATOR_S, compilation->key, suffix, NULL);
}

/* Returns: a descriptor that holds the lock until it is closed, or -1. */
static int lock_entry(const Compilation *compilation, GError **error)
{
  const OmCompileOptions *options = compilation->options;
  g_autofree char *path = entry_path(compilation, ".lock");
  int lock = g_mkdir_with_parents(compilation->cache, 0700) == 0
                 ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
                 : -1;
  if (lock < 0) {
    fail_file(error, "create", path);
    return -1;
  }
  /* A file system without locks only means that two processes may do the same work. */
  for (guint tries = 0; flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; tries++) {
    if (options->progress && tries % (G_USEC_PER_SEC / LOCK_POLL_US) == 0)
      options->progress(tries ? NULL : "waiting for another compilation of this model", options->user_data);
    if (g_cancellable_set_error_if_cancelled(compilation->cancellable, error)) {
      close(lock);
      return -1;
    }
    g_usleep(LOCK_POLL_US);
  }
  return lock;
}

static int remove_file(const char *path, const struct stat *status, int kind, struct FTW *position)
{
  g_remove(path);
  return 0;
}

/* Returns: (transfer full): the paths in @folder whose names match @pattern. */
static GPtrArray *list_files(const char *folder, const char *pattern)
{
  GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
  g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
  for (const char *name; listing && (name = g_dir_read_name(listing));)
    if (g_pattern_match_simple(pattern, name))
      g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
  return paths;
}

static void remove_work_folders(const Compilation *compilation)
{
  g_autofree char *pattern = g_strconcat(compilation->key, ".work-*", NULL);
  g_autoptr(GPtrArray) folders = list_files(compilation->cache, pattern);
  for (guint i = 0; i < folders->len; i++)
    nftw(folders->pdata[i], remove_file, 16, FTW_DEPTH | FTW_PHYS);
}

static gboolean write_in(const char *folder, const char *name, const void *data, size_t size, GError **error)
{
  g_autofree char *path = g_build_filename(folder, name, NULL);
  return g_file_set_contents_full(path, data, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, error);
}

/* Only external data needs the file's own folder. */
static gboolean compiles_in_place(const OmSource *source)
{
  return source->path && source->graph;
}

/* Otherwise the cache would keep one model under the key of another. */
static gboolean check_unchanged(const OmSource *source, GError **error)
{
  g_autoptr(OmSource) now = om_source_new_from_file(source->path, NULL);
  return (now && om_source_equal(now, source)) ||
         om_fail(error, OM_ERROR_INVALID,
                 "the model or its external data has changed since it was loaded; load it again");
}

/* A copy is what was loaded, whatever has become of the file. */
static char *provide_model(const OmSource *source, const char *folder, GError **error)
{
  size_t size;
  const void *bytes = g_bytes_get_data(source->bytes, &size);
  if (compiles_in_place(source))
    return g_canonicalize_filename(source->path, NULL);
  return write_in(folder, "model.onnx", bytes, size, error) ? g_strdup("model.onnx") : NULL;
}

static OmSource *compile_in(const Compilation *compilation, const char *folder, GError **error)
{
  const OmAtcRequest *request = compilation->request;
  g_autofree char *model = provide_model(compilation->source, folder, error);
  if (!model ||
      (request->aipp && !write_in(folder, OM_ATC_AIPP_FILE, request->aipp, strlen(request->aipp), error)))
    return NULL;

  g_autofree char *model_argument = g_strconcat("--model=", model, NULL);
  g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
  g_strv_builder_add_many(builder, compilation->atc, model_argument, "--output=model", NULL);
  for (guint i = 0; i < request->arguments->len; i++)
    g_strv_builder_add(builder, request->arguments->pdata[i]);
  g_auto(GStrv) argv = g_strv_builder_end(builder);
  if (!om_atc_run((const char *const *)argv, folder, compilation->options, compilation->cancellable, error) ||
      (compiles_in_place(compilation->source) && !check_unchanged(compilation->source, error)))
    return NULL;

  /* For a dynamic shape, the compiler adds the platform to the name. */
  g_autoptr(GPtrArray) results = list_files(folder, "model*.om");
  if (results->len != 1) {
    om_fail(error, OM_ERROR_DEVICE, "atc wrote no model; see the logs in ~/ascend/log");
    return NULL;
  }
  OmSource *result = om_source_new_from_file(results->pdata[0], error);
  if (!result)
    g_prefix_error(error, "atc wrote a model that cannot be used: ");
  return result;
}

static OmSource *make_entry(const Compilation *compilation, const char *path, GError **error)
{
  g_autofree char *folder = entry_path(compilation, ".work-XXXXXX");
  remove_work_folders(compilation);
  if (!g_mkdtemp(folder)) {
    fail_file(error, "create", folder);
    return NULL;
  }
  g_autoptr(GError) failure = NULL;
  g_autoptr(OmSource) result = compile_in(compilation, folder, &failure);
  remove_work_folders(compilation);
  if (!result && (!compilation->fallback || g_cancellable_is_cancelled(compilation->cancellable))) {
    g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
  }
  if (!result)
    result =
        om_atc_compile(compilation->source, compilation->fallback, NULL, compilation->cancellable, error);
  /* A refusal would take minutes at every start, but what was killed may well work the next time. */
  if (!result || (failure && !g_error_matches(failure, OM_ERROR, OM_ERROR_DEVICE)))
    return g_steal_pointer(&result);
  size_t size;
  const char *bytes = g_bytes_get_data(result->bytes, &size);
  if (!g_file_set_contents_full(path, bytes, (gssize)size,
                                G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600, error))
    return NULL;
  return g_steal_pointer(&result);
}

OmSource *om_atc_compile(OmSource *source, const OmCompileOptions *options, const OmCompileOptions *fallback,
                         GCancellable *cancellable, GError **error)
{
  g_auto(OmAtcRequest) request = {0};
  g_autofree char *atc =
      om_atc_request_init(&request, source->info, options, error) ? om_atc_find(error) : NULL;
  if (!atc)
    return NULL;
  g_autofree char *cache = g_build_filename(g_get_user_cache_dir(), "gst-om", "compiled", NULL);
  g_autofree char *key = make_key(source, atc, &request);
  Compilation compilation = {source, options, fallback, cancellable, atc, &request, cache, key};

  /* An entry that cannot be read is made again. */
  g_autofree char *path = entry_path(&compilation, ".om");
  OmSource *result = om_source_new_from_file(path, NULL);
  int lock = result ? -1 : lock_entry(&compilation, error);
  if (lock < 0)
    return result;
  result = om_source_new_from_file(path, NULL);
  if (!result)
    result = make_entry(&compilation, path, error);
  close(lock);
  return result;
}

GBytes *om_ascend_compile(const char *path, const OmCompileOptions *options, GCancellable *cancellable,
                          GError **error)
{
  g_autoptr(OmSource) source = om_source_new_from_file(path, error);
  if (!source)
    return NULL;
  if (source->kind != OM_SOURCE_ONNX) {
    om_fail(error, OM_ERROR_UNSUPPORTED,
            "only an ONNX model can be compiled; use the one that this file was made from");
    return NULL;
  }
  g_autoptr(OmSource) result = om_atc_compile(source, options, NULL, cancellable, error);
  return result ? g_bytes_ref(result->bytes) : NULL;
}
