/* What `omtool doctor` reports. */
#include "call.h"
#include "compile.h"

#include <glib/gstdio.h>
#include <grp.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  guint id;
  size_t free_memory, total_memory;
  guint8 sent[256], received[256];
} Probe;

static void check_clear(gpointer data)
{
  OmCheck *check = data;
  g_free(check->subject);
  g_free(check->detail);
}

G_GNUC_PRINTF(4, 5)
static void add_check(GArray *checks, const char *subject, OmCheckResult result, const char *format, ...)
{
  va_list arguments;
  va_start(arguments, format);
  OmCheck check = {g_strdup(subject), result, g_strdup_vprintf(format, arguments)};
  va_end(arguments);
  g_array_append_val(checks, check);
}

static gboolean check_library(GArray *checks)
{
  g_autoptr(GError) error = NULL;
  OmAclState state = om_acl_load(&error);
  if (state == OM_ACL_READY)
    add_check(checks, "library", OM_CHECK_OK, "%s", om_acl.path);
  else
    add_check(checks, "library", state == OM_ACL_BROKEN ? OM_CHECK_FAILED : OM_CHECK_ABSENT, "%s",
              error->message);
  return state == OM_ACL_READY;
}

static gboolean read_version(gpointer data, GError **error)
{
  int32_t *version = data;
  return ACL(error, aclrtGetVersion, &version[0], &version[1], &version[2]);
}

/* Returns: (transfer full) */
static char *describe_interface(void)
{
  int32_t *version = g_new0(int32_t, 3);
  OmCallResult result =
      om_acl.aclrtGetVersion ? om_acl_call(NULL, read_version, version, NULL) : OM_CALL_FAILED;
  char *text = result == OM_CALL_DONE
                   ? g_strdup_printf("AscendCL %d.%d.%d", version[0], version[1], version[2])
                   : g_strdup("AscendCL");
  if (result != OM_CALL_HUNG)
    g_free(version);
  return text;
}

/* Returns: whether there are devices to try. */
static gboolean check_driver(GArray *checks, gboolean have_library, OmNpuMachine *machine)
{
  if (!have_library) {
    gboolean present = om_acl_driver_present();
    add_check(checks, "driver", present ? OM_CHECK_OK : OM_CHECK_ABSENT, "%s %s", OM_ACL_DRIVER_NODE,
              present ? "exists"
                      : "does not exist; install the NPU driver, or pass its nodes to the container");
    return FALSE;
  }
  g_autoptr(GError) error = NULL;
  OmAclState state = om_acl_start(machine, &error);
  if (state != OM_ACL_READY) {
    gboolean fault = state == OM_ACL_BROKEN || om_acl_driver_present();
    add_check(checks, "driver", fault ? OM_CHECK_FAILED : OM_CHECK_ABSENT, "%s", error->message);
    return FALSE;
  }
  g_autofree char *interface = describe_interface();
  add_check(checks, "driver", OM_CHECK_OK, "%s sees %u device%s, with memory %s", interface,
            machine->n_devices, machine->n_devices == 1 ? "" : "s",
            machine->shared_memory ? "shared with the CPU" : "apart from the CPU's");
  return TRUE;
}

static void check_permissions(GArray *checks, gboolean working)
{
  guint count = 0;
  g_autoptr(GDir) nodes = g_dir_open("/dev", 0, NULL);
  for (const char *name; nodes && (name = g_dir_read_name(nodes));) {
    g_autofree char *path = g_build_filename("/dev", name, NULL);
    GStatBuf status;
    if (!g_str_has_prefix(name, "davinci") || g_stat(path, &status) != 0)
      continue;
    count++;
    if (g_access(path, R_OK | W_OK) != 0) {
      char text[4096];
      struct group entry, *group = NULL;
      getgrgid_r(status.st_gid, &entry, text, sizeof text, &group);
      add_check(checks, "permissions", OM_CHECK_FAILED,
                "%s cannot use %s; join the group %s and log in again", g_get_user_name(), path,
                group ? group->gr_name : "that owns it");
      return;
    }
  }
  if (count || working)
    add_check(checks, "permissions", OM_CHECK_OK, "%s may use the driver", g_get_user_name());
  else
    add_check(checks, "permissions", OM_CHECK_ABSENT, "there are no device nodes to check");
}

static gboolean probe_device(gpointer data, GError **error)
{
  Probe *probe = data;
  AclContext *context = NULL;
  void *memory = NULL;
  size_t size = sizeof probe->sent;
  for (size_t i = 0; i < size; i++)
    probe->sent[i] = (guint8)i;
  gboolean ok = ACL(error, aclrtCreateContext, &context, (int32_t)probe->id) &&
                ACL(error, aclrtMalloc, &memory, size, ACL_HUGE_PAGES_FIRST) &&
                ACL(error, aclrtMemcpy, memory, size, probe->sent, size, ACL_HOST_TO_DEVICE) &&
                ACL(error, aclrtMemcpy, probe->received, size, memory, size, ACL_DEVICE_TO_HOST);
  if (ok && om_acl.aclrtGetMemInfo)
    ACL(NULL, aclrtGetMemInfo, ACL_MEMORY_DDR, &probe->free_memory, &probe->total_memory);
  ACL_CLEAR(memory, aclrtFree);
  ACL_CLEAR(context, aclrtDestroyContext);
  return ok && (memcmp(probe->sent, probe->received, size) == 0 ||
                om_fail(error, OM_ERROR_DEVICE, "its memory does not keep what is written to it; reset it"));
}

static void check_device(GArray *checks, const OmNpuMachine *machine, guint id)
{
  g_autofree char *subject = g_strdup_printf("device %u", id);
  g_autoptr(GError) error = NULL;
  Probe *probe = g_new0(Probe, 1);
  probe->id = id;
  OmCallResult result = om_acl_call(NULL, probe_device, probe, &error);
  if (result == OM_CALL_DONE)
    add_check(checks, subject, OM_CHECK_OK, "%s, %zu of %zu MiB free",
              *machine->soc ? machine->soc : "an unnamed chip", probe->free_memory >> 20,
              probe->total_memory >> 20);
  else
    add_check(checks, subject, OM_CHECK_FAILED, "%s", error->message);
  if (result != OM_CALL_HUNG)
    g_free(probe);
}

static void note_usage(const char *line, gpointer printed)
{
  *(gboolean *)printed |= line && strstr(line, "--framework");
}

/* Older releases end their usage with a status of 1. */
static gboolean compiler_starts(const char *atc, GError **error)
{
  gboolean printed = FALSE;
  OmCompileOptions options = {.progress = note_usage, .user_data = &printed};
  return om_atc_run((const char *[]){atc, "--help", NULL}, NULL, &options, NULL, error) || printed;
}

static void check_compiler(GArray *checks)
{
  g_autoptr(GError) error = NULL;
  g_autofree char *atc = om_atc_find(&error);
  if (!atc)
    add_check(checks, "compiler", OM_CHECK_ABSENT, "%s", error->message);
  else if (compiler_starts(atc, &error))
    add_check(checks, "compiler", OM_CHECK_OK, "%s", atc);
  else
    add_check(checks, "compiler", OM_CHECK_FAILED, "%s does not start, so source CANN's set_env.sh: %s", atc,
              error->message);
}

GArray *om_ascend_diagnose(void)
{
  GArray *checks = g_array_new(FALSE, FALSE, sizeof(OmCheck));
  g_array_set_clear_func(checks, check_clear);
  OmNpuMachine machine;
  gboolean working = check_driver(checks, check_library(checks), &machine);
  check_permissions(checks, working);
  for (guint id = 0; working && id < machine.n_devices; id++)
    check_device(checks, &machine, id);
  check_compiler(checks);
  return checks;
}
