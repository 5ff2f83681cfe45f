/* The processor quota, read from made-up /proc and /sys folders. */
#include "backend/cpu/cores.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>

static void write_file(const char *root, const char *folder, const char *name, const char *text)
{
  g_autofree char *path = g_build_filename(root, folder, name, NULL), *parent = g_path_get_dirname(path);
  g_assert_cmpint(g_mkdir_with_parents(parent, 0700), ==, 0);
  g_assert_true(g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
  return remove(path);
}

/* @groups: (nullable) the text of /proc/self/cgroup
 * @files: pairs of a path within /sys/fs/cgroup and its text */
static guint read_quota(const char *groups, const char *const *files)
{
  g_autofree char *root = g_dir_make_tmp("om-cores-XXXXXX", NULL);
  if (groups)
    write_file(root, "proc/self", "cgroup", groups);
  for (; *files; files += 2)
    write_file(root, "sys/fs/cgroup", files[0], files[1]);
  const guint quota = om_read_core_quota(root);
  cpu_set_t allowed;
  g_assert_cmpint(sched_getaffinity(0, sizeof allowed, &allowed), ==, 0);
  g_assert_cmpuint(om_count_cores(root), ==, MIN(quota, (guint)CPU_COUNT(&allowed)));
  g_assert_cmpint(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), ==, 0);
  return quota;
}

#define QUOTA(groups, ...) read_quota(groups, (const char *[]){__VA_ARGS__, NULL})

static void test_container(void)
{
  g_assert_cmpuint(QUOTA("0::/\n", "cpu.max", "200000 100000\n"), ==, 2);
  g_assert_cmpuint(QUOTA("0::/\n", "cpu.max", "250000 100000\n"), ==, 3);
  g_assert_cmpuint(QUOTA("0::/\n", "cpu.max", "1000 100000\n"), ==, 1);
  /* Without a namespace of its own, it is told a path that it cannot see. */
  g_assert_cmpuint(QUOTA("0::/docker/1f\n", "cpu.max", "400000 100000\n"), ==, 4);
}

static void test_tightest_on_the_path(void)
{
  g_assert_cmpuint(QUOTA("1:name=systemd:/other\n0::/pods/a:b/app\n", "pods/cpu.max", "800000 100000\n",
                         "pods/a:b/cpu.max", "150000 50000\n", "pods/a:b/app/cpu.max", "max 100000\n",
                         "other/cpu.max", "100000 100000\n"),
                   ==, 3);
}

static void test_first_version(void)
{
  g_assert_cmpuint(QUOTA("10:cpu,cpuacct:/docker/1f\n", "cpu/cpu.cfs_quota_us", "500000\n",
                         "cpu/cpu.cfs_period_us", "100000\n"),
                   ==, 5);
}

static void test_none(void)
{
  g_assert_cmpuint(read_quota(NULL, (const char *[]){NULL}), ==, G_MAXUINT);
  const char *const texts[] = {"max 100000\n", "", "100000\n", "100000 0\n", "9223372036854775807 1\n"};
  for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
    g_assert_cmpuint(QUOTA("0::/\n", "cpu.max", texts[i]), ==, G_MAXUINT);
  g_assert_cmpuint(QUOTA("4:cpu:/\n", "cpu/cpu.cfs_quota_us", "-1\n", "cpu/cpu.cfs_period_us", "100000\n"),
                   ==, G_MAXUINT);
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/cores/quota/container", test_container);
  g_test_add_func("/cores/quota/tightest-on-the-path", test_tightest_on_the_path);
  g_test_add_func("/cores/quota/first-version", test_first_version);
  g_test_add_func("/cores/quota/none", test_none);
  return g_test_run();
}
