/* omtool doctor: what is installed, which devices answer, what to fix. */
#include "tool.h"

#include <om/ascend.h>

gboolean tool_doctor(int argc, char **argv, GError **error)
{
  static const char *const verdicts[] = {
      [OM_CHECK_OK] = "ok", [OM_CHECK_ABSENT] = "absent", [OM_CHECK_FAILED] = "FAILED"};
  if (!tool_parse(&argc, &argv, "", (GOptionEntry[]){{NULL}}, error))
    return FALSE;
  tool_progress("trying the devices");
  g_autoptr(GArray) checks = om_ascend_diagnose();

  const OmCheck *failure = NULL;
  gboolean has_npu = FALSE;
  for (guint i = 0; i < checks->len; i++) {
    const OmCheck *check = &g_array_index(checks, OmCheck, i);
    tool_print("%-12s %-7s %s", check->subject, verdicts[check->result], check->detail);
    failure = !failure && check->result == OM_CHECK_FAILED ? check : failure;
    has_npu |= g_str_has_prefix(check->subject, "device");
  }
  if (failure)
    return om_fail(error, OM_ERROR_DEVICE, "%s: %s", failure->subject, failure->detail);
  tool_print(has_npu ? "The NPU is ready." : "There is no NPU here, so models run on the CPU.");
  return TRUE;
}
