/* Text files as people save them, and past their limit. */
#include <om/text.h>

#include <glib/gstdio.h>
#include <string.h>

static char *read_back(const char *content, size_t size, GError **error)
{
  g_autofree char *path = NULL;
  g_assert_true(g_close(g_file_open_tmp(NULL, &path, NULL), NULL));
  g_assert_true(g_file_set_contents_full(path, content, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
  char *text = om_text_read(path, error);
  g_assert_cmpint(g_remove(path), ==, 0);
  return text;
}

static void test_line_endings_and_mark(void)
{
  const char saved[] = "\xEF\xBB\xBFone\r\n\r\ngrün\rthree\nfour\r";
  g_autofree char *text = read_back(saved, strlen(saved), NULL), *empty = read_back("", 0, NULL);
  g_assert_cmpstr(text, ==, "one\n\ngrün\nthree\nfour\n");
  g_assert_cmpstr(empty, ==, "");
}

static void test_other_encodings_are_refused(void)
{
  g_autoptr(GError) latin = NULL, wide = NULL;
  g_assert_null(read_back("a\r\ngr\xFCn", 7, &latin));
  g_assert_true(g_pattern_match_simple("line 2 of * is not UTF-8 text*", latin->message));
  g_assert_null(read_back("a\0b\0", 4, &wide));
  g_assert_error(wide, OM_ERROR, OM_ERROR_INVALID);
}

static void test_endless_file_is_refused(void)
{
  g_autoptr(GError) error = NULL;
  g_assert_null(om_text_read("/dev/zero", &error));
  g_assert_error(error, OM_ERROR, OM_ERROR_LIMIT);
  g_assert_nonnull(strstr(error->message, "16 MiB"));
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/text/line-endings-and-mark", test_line_endings_and_mark);
  g_test_add_func("/text/other-encodings-are-refused", test_other_encodings_are_refused);
  g_test_add_func("/text/endless-file-is-refused", test_endless_file_is_refused);
  return g_test_run();
}
