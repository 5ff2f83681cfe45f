#include "backend/cpu/cores.h"

#include <sched.h>
#include <string.h>

/* Number @index among those in a file, or 0 if it is not there, as where the file says "max". */
static gint64 read_number(const char *folder, const char *name, guint index)
{
  g_autofree char *path = g_build_filename(folder, name, NULL), *text = NULL;
  g_auto(GStrv) words = g_strsplit(g_file_get_contents(path, &text, NULL, NULL) ? text : "", " ", -1);
  return index < g_strv_length(words) ? g_ascii_strtoll(words[index], NULL, 10) : 0;
}

static guint cores_for(gint64 quota, gint64 period)
{
  return quota > 0 && period > 0 ? (guint)MIN((quota - 1) / period + 1, G_MAXUINT) : G_MAXUINT;
}

/* The process's place in the unified hierarchy, or its top. Returns: (transfer full): an absolute path */
static char *find_own_group(const char *root)
{
  g_autofree char *path = g_build_filename(root, "proc/self/cgroup", NULL), *text = NULL;
  g_auto(GStrv) lines = g_strsplit(g_file_get_contents(path, &text, NULL, NULL) ? text : "", "\n", -1);
  for (char **line = lines; *line; line++)
    if (g_str_has_prefix(*line, "0::"))
      return g_canonicalize_filename(*line + strlen("0::"), "/");
  return g_strdup("/");
}

guint om_read_core_quota(const char *root)
{
  g_autofree char *folder = g_build_filename(root, "sys/fs/cgroup", NULL), *group = find_own_group(root);
  /* Under version 1, a container has its own group mounted here. */
  guint cores = cores_for(read_number(folder, "cpu/cpu.cfs_quota_us", 0),
                          read_number(folder, "cpu/cpu.cfs_period_us", 0));
  for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
    *end = '\0';
    g_autofree char *inner = g_build_filename(folder, group, NULL);
    const guint quota = cores_for(read_number(inner, "cpu.max", 0), read_number(inner, "cpu.max", 1));
    cores = MIN(cores, quota);
  }
  return cores;
}

guint om_count_cores(const char *root)
{
  cpu_set_t allowed;
  const guint quota = om_read_core_quota(root), cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                                            ? (guint)CPU_COUNT(&allowed)
                                                            : g_get_num_processors();
  return MIN(cores, quota);
}
