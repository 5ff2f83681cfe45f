#include "settings.h"

#include <gio/gio.h>
#include <om/text.h>

#define FORMAT_VERSION "1"
#define DEFAULT_TIMEOUT 10000
#define DEFAULT_LATENCY 200
#define MAX_MILLISECONDS 3600000

static void clear_settings(gpointer data)
{
  CameraSettings *settings = data;
  g_free(settings->name);
  g_free(settings->source.uri);
  g_free(settings->source.username);
  g_free(settings->source.password);
  g_free(settings->source.ca_file);
  steps_clear(&settings->steps);
}

CameraSettings *camera_settings_ref(CameraSettings *settings)
{
  return g_atomic_rc_box_acquire(settings);
}

void camera_settings_unref(CameraSettings *settings)
{
  g_atomic_rc_box_release_full(settings, clear_settings);
}

gboolean source_settings_equal(const SourceSettings *a, const SourceSettings *b)
{
  return g_str_equal(a->uri, b->uri) && g_strcmp0(a->username, b->username) == 0 &&
         g_strcmp0(a->password, b->password) == 0 && a->timeout == b->timeout && a->latency == b->latency &&
         a->udp == b->udp && g_strcmp0(a->ca_file, b->ca_file) == 0;
}

/* @better: (nullable) */
static void prefer(char **text, const char *better)
{
  if (!better)
    return;
  g_free(*text);
  *text = g_strdup(better);
}

static gboolean read_uri(SourceSettings *source, const Entry *entry, GError **error)
{
  const GUriFlags flags = G_URI_FLAGS_HAS_PASSWORD | G_URI_FLAGS_ENCODED_PATH | G_URI_FLAGS_ENCODED_QUERY |
                          G_URI_FLAGS_ENCODED_FRAGMENT;
  g_autoptr(GUri) uri = g_uri_parse(entry->value, flags, NULL);
  g_autofree char *bare = uri ? g_uri_to_string_partial(uri, G_URI_HIDE_USERINFO) : NULL;
  const char *scheme = uri ? g_uri_get_scheme(uri) : "", *host = uri ? g_uri_get_host(uri) : NULL;
  gboolean has_login = g_str_has_prefix(scheme, "rtsp") || g_str_has_prefix(scheme, "http");
  /* With a bare "/" or "@" in the password, part of the login would be looked up as the host. */
  if (!host || (has_login && (!*host || strchr(bare, '@') || strstr(host, "%40") || strchr(host, '@'))))
    return entry_fail(entry, error,
                      "must be of the form rtsp://user:password@host:port/path; write \"/\", \"@\", \"#\", "
                      "\"?\" and \"%%\" within a part as %%2F, %%40, %%23, %%3F and %%25");
  if (!gst_uri_protocol_is_supported(GST_URI_SRC, scheme))
    return entry_fail(entry, error, "no GStreamer plugin here reads %s://; correct it, or install one",
                      scheme);
  /* The login goes to the source by its properties, which keeps it out of GStreamer's messages. */
  source->uri = g_strdup(has_login ? bare : entry->value);
  prefer(&source->username, g_uri_get_user(uri));
  prefer(&source->password, g_uri_get_password(uri));
  return TRUE;
}

static gboolean read_password(SourceSettings *source, const Entry *entry, const char *folder, GError **error)
{
  g_autofree char *path = g_canonicalize_filename(entry->value, folder);
  g_autoptr(GError) cause = NULL;
  source->password = om_text_read(path, &cause);
  if (!source->password)
    return entry_fail(entry, error, "%s", cause->message);
  source->password[strcspn(source->password, "\n")] = '\0';
  return TRUE;
}

static gboolean read_ca_file(SourceSettings *source, const Entry *entry, const char *folder, GError **error)
{
  source->ca_file = g_canonicalize_filename(entry->value, folder);
  g_autoptr(GError) cause = NULL;
  g_autolist(GTlsCertificate) certificates = g_tls_certificate_list_new_from_file(source->ca_file, &cause);
  if (cause)
    return entry_fail(entry, error, "%s", cause->message);
  return certificates || entry_fail(entry, error, "holds no certificate; give a PEM file");
}

static gboolean read_milliseconds(guint *number, guint least, const Entry *entry, GError **error)
{
  guint64 value;
  if (!g_ascii_string_to_unsigned(entry->value, 10, least, MAX_MILLISECONDS, &value, NULL))
    return entry_fail(entry, error, "must be a number of milliseconds from %u to %u", least,
                      MAX_MILLISECONDS);
  *number = value;
  return TRUE;
}

/* Any key but uri. An empty value sets nothing. */
static gboolean read_entry(CameraSettings *settings, const Entry *entry, const char *folder, GError **error)
{
  SourceSettings *source = &settings->source;
  gboolean empty = !*entry->value;
  if (g_str_equal(entry->key, "username")) {
    source->username = empty ? NULL : g_strdup(entry->value);
    return TRUE;
  }
  if (g_str_equal(entry->key, "password-file"))
    return empty || read_password(source, entry, folder, error);
  if (g_str_equal(entry->key, "ca-file"))
    return empty || read_ca_file(source, entry, folder, error);
  if (g_str_equal(entry->key, "timeout"))
    return empty || read_milliseconds(&source->timeout, 500, entry, error);
  if (g_str_equal(entry->key, "latency"))
    return empty || read_milliseconds(&source->latency, 0, entry, error);
  if (g_str_equal(entry->key, "transport")) {
    source->udp = g_ascii_strcasecmp(entry->value, "udp") == 0;
    return empty || source->udp || g_ascii_strcasecmp(entry->value, "tcp") == 0 ||
           entry_fail(entry, error, "must be tcp or udp");
  }
  return steps_set(&settings->steps, entry, folder, error);
}

static const Entry *find_entry(const Section *section, const char *key)
{
  for (guint i = 0; section && i < section->entries->len; i++) {
    const Entry *entry = section->entries->pdata[i];
    if (g_str_equal(entry->key, key))
      return entry;
  }
  return NULL;
}

/* Those of @section that @overrides lacks. Both: (nullable) */
static gboolean read_entries(CameraSettings *settings, const Section *section, const Section *overrides,
                             const char *folder, GError **error)
{
  for (guint i = 0; section && i < section->entries->len; i++) {
    const Entry *entry = section->entries->pdata[i];
    if (!g_str_equal(entry->key, "uri") && !find_entry(overrides, entry->key) &&
        !read_entry(settings, entry, folder, error))
      return FALSE;
  }
  return TRUE;
}

static CameraSettings *read_camera(const Section *section, const Section *defaults, const char *folder,
                                   GError **error)
{
  g_autoptr(CameraSettings) settings = g_atomic_rc_box_new0(CameraSettings);
  settings->name = g_strdup(section->name);
  settings->source = (SourceSettings){.timeout = DEFAULT_TIMEOUT, .latency = DEFAULT_LATENCY};
  if (!read_entries(settings, section, NULL, folder, error) ||
      !read_entries(settings, defaults, section, folder, error))
    return NULL;
  const Entry *uri = find_entry(section, "uri");
  if (!uri) {
    om_fail(error, OM_ERROR_SETTINGS, "[%s] uri: is missing; add uri=rtsp://host/path", section->title);
    return NULL;
  }
  if (!read_uri(&settings->source, uri, error) || !steps_complete(&settings->steps, section->name, error))
    return NULL;
  return g_steal_pointer(&settings);
}

static gboolean check_header(const Section *section, GError **error)
{
  const Entry *version = find_entry(section, "version");
  if (version && !g_str_equal(version->value, FORMAT_VERSION))
    return entry_fail(version, error, "this release reads only version " FORMAT_VERSION);
  for (guint i = 0; i < section->entries->len; i++)
    if (section->entries->pdata[i] != version)
      return entry_fail(section->entries->pdata[i], error, "no such key; this section has only version");
  return TRUE;
}

/* @defaults: (out) (nullable) */
static gboolean sort_sections(GPtrArray *sections, GPtrArray *cameras, const Section **defaults,
                              GError **error)
{
  *defaults = NULL;
  for (guint i = 0; i < sections->len; i++) {
    Section *section = sections->pdata[i];
    if (g_str_equal(section->kind, "camera") && *section->name)
      g_ptr_array_add(cameras, section);
    else if (g_ascii_strcasecmp(section->title, "defaults") == 0)
      *defaults = section;
    else if (g_ascii_strcasecmp(section->title, "om-cameras") != 0)
      return om_fail(error, OM_ERROR_SETTINGS,
                     "[%s]: no such section; there are [om-cameras], [defaults] and [camera NAME]",
                     section->title);
    else if (!check_header(section, error))
      return FALSE;
  }
  const Entry *uri = find_entry(*defaults, "uri");
  if (uri)
    return entry_fail(uri, error, "belongs in a [camera NAME] section");
  return cameras->len > 0 ||
         om_fail(error, OM_ERROR_SETTINGS, "there is no camera; add a [camera NAME] section with a uri");
}

static GPtrArray *read_cameras(GPtrArray *sections, Shard shard, const char *folder, GError **error)
{
  g_autoptr(GPtrArray) listed = g_ptr_array_new();
  const Section *defaults;
  if (!sort_sections(sections, listed, &defaults, error))
    return NULL;
  g_autoptr(GPtrArray) cameras = g_ptr_array_new_with_free_func((GDestroyNotify)camera_settings_unref);
  for (guint i = 0; i < listed->len; i++) {
    const Section *section = listed->pdata[i];
    if (!shard_has_camera(shard, section->name))
      continue;
    if (cameras->len == MAX_CAMERAS) {
      om_fail(error, OM_ERROR_LIMIT, "one process runs at most %d cameras; divide them with --shard",
              MAX_CAMERAS);
      return NULL;
    }
    CameraSettings *settings = read_camera(section, defaults, folder, error);
    if (!settings)
      return NULL;
    g_ptr_array_add(cameras, settings);
  }
  return g_steal_pointer(&cameras);
}

GPtrArray *settings_read(const char *path, Shard shard, GError **error)
{
  g_autoptr(GPtrArray) sections = sections_read(path, error);
  if (!sections)
    return NULL;
  g_autofree char *absolute = g_canonicalize_filename(path, NULL), *folder = g_path_get_dirname(absolute);
  GPtrArray *cameras = read_cameras(sections, shard, folder, error);
  if (!cameras)
    g_prefix_error(error, "%s: ", path);
  return cameras;
}
