/* ompublish to files and pipes. */
#include "fixture.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static guint count_lines(const char *path)
{
  g_autofree char *text = read_text(path);
  if (!*text)
    return 0;
  g_auto(GStrv) lines = read_json_lines(path);
  return g_strv_length(lines);
}

static void test_replace_and_append(void)
{
  g_autofree char *path = test_scratch_path("again.jsonl");
  rig_free(rig_new("ompublish location=%s", path));
  g_assert_false(g_file_test(path, G_FILE_TEST_EXISTS));
  static const struct {
    gboolean append;
    guint frames, lines;
  } runs[] = {{FALSE, 3, 3}, {FALSE, 0, 3}, {TRUE, 1, 4}, {FALSE, 2, 2}};
  for (guint i = 0; i < G_N_ELEMENTS(runs); i++) {
    g_autoptr(Rig) rig = rig_new("ompublish location=%s append=%d", path, runs[i].append);
    while (rig->number < runs[i].frames)
      rig_feed(rig, NULL);
    g_assert_cmpuint(count_lines(path), ==, runs[i].lines);
  }
  g_autoptr(TestPipeline) failing =
      test_pipeline_new("videotestsrc ! omtensordec ! ompublish location=%s ! fakesink async=false", path);
  g_assert_false(test_pipeline_wait(failing));
  g_autoptr(GstMessage) end =
      gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(failing->pipeline), TEST_PATIENCE, GST_MESSAGE_EOS);
  g_assert_nonnull(end);
  g_assert_cmpuint(count_lines(path), ==, 2);
}

static void test_stream_without_frames(void)
{
  g_autofree char *path = test_scratch_path("empty.jsonl");
  const char *line = "videotestsrc num-buffers=%d ! ( queue ! ompublish location=%s append=%d ) ! fakesink";
  static const struct {
    gboolean append;
    guint frames, lines;
  } runs[] = {{FALSE, 0, 0}, {FALSE, 2, 2}, {TRUE, 0, 2}, {FALSE, 0, 0}};
  for (guint i = 0; i < G_N_ELEMENTS(runs); i++) {
    TestPipeline *pipeline = test_pipeline_new(line, runs[i].frames, path, runs[i].append);
    test_pipeline_run(pipeline);
    test_pipeline_free(pipeline);
    g_assert_cmpuint(count_lines(path), ==, runs[i].lines);
  }
}

/* Lines far longer than a pipe takes at once, until the rig stops taking frames or has had 50. */
static gpointer feed_long_lines(gpointer data)
{
  Rig *rig = data;
  g_autofree char *label = g_strnfill(20000, 'x');
  for (GstFlowReturn flow = GST_FLOW_OK; flow == GST_FLOW_OK && rig->number < 50;) {
    OmResults *results = rig_results(rig);
    add_object(results, label, 0, (OmBox){10, 10, 20, 20});
    flow = gst_harness_push(rig->harness, rig_frame(rig, results));
  }
  return NULL;
}

static gpointer share_path(gpointer path)
{
  g_autofree char *folder = g_path_get_dirname(path), *name = g_path_get_basename(path);
  Rig *rigs[4];
  GThread *threads[4];
  for (guint i = 0; i < G_N_ELEMENTS(rigs); i++) {
    rigs[i] = rig_new("ompublish location=%s/%s%s", folder, i % 2 ? "./" : "", name);
    threads[i] = g_thread_new(NULL, feed_long_lines, rigs[i]);
  }
  for (guint i = 0; i < G_N_ELEMENTS(rigs); i++) {
    g_thread_join(threads[i]);
    rig_free(rigs[i]);
  }
  return NULL;
}

/* Returns: the reading end. */
static int open_fifo(const char *path)
{
  g_assert_no_errno(mkfifo(path, 0600));
  return open(path, O_RDONLY | O_NONBLOCK);
}

/* Until the last writer has gone. Returns: how many lines of JSON came. */
static guint count_piped_lines(int reader)
{
  g_autoptr(GString) text = g_string_new(NULL);
  char chunk[3000];
  for (ssize_t size;
       g_poll(&(GPollFD){reader, G_IO_IN}, 1, -1) && (size = read(reader, chunk, sizeof chunk));)
    g_string_append_len(text, chunk, MAX(size, 0));
  close(reader);
  g_autofree char *path = test_scratch_path("piped.jsonl");
  g_assert_true(g_file_set_contents(path, text->str, text->len, NULL));
  return count_lines(path);
}

static void test_shared_file(void)
{
  g_autofree char *path = test_scratch_path("shared.jsonl");
  share_path(path);
  g_assert_cmpuint(count_lines(path), ==, 200);

  g_autofree char *fifo = test_scratch_path("shared.fifo");
  int reader = open_fifo(fifo);
  GThread *writers = g_thread_new(NULL, share_path, fifo);
  g_assert_cmpuint(count_piped_lines(reader), ==, 200);
  g_thread_join(writers);
}

static void test_standard_output(void)
{
  g_autofree char *path = test_scratch_path("stdout.jsonl");
  int saved = dup(STDOUT_FILENO), file = creat(path, 0600);
  g_assert_no_errno(dup2(file, STDOUT_FILENO));
  g_autoptr(Rig) rig = rig_new("ompublish");
  rig_feed(rig, NULL);
  g_assert_no_errno(dup2(saved, STDOUT_FILENO));
  close(saved);
  close(file);
  g_assert_cmpuint(count_lines(path), ==, 1);
}

static void test_unwritable(void)
{
  g_autofree char *missing = test_scratch_path("no/folder"), *folder = test_scratch_path("");
  g_autofree char *fifo = test_scratch_path("unread.fifo");
  close(open_fifo(fifo));
  const char *cases[][2] = {{missing, "no/folder: No such file"},
                            {folder, "Is a directory"},
                            {fifo, "start the reader first"},
                            {"", "location is empty"},
                            {"/dev/full", "No space left on device; free some space"}};
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(TestPipeline) pipeline =
        test_pipeline_new("videotestsrc ! queue ! ompublish location=\"%s\" ! fakesink", cases[i][0]);
    test_pipeline_fail(pipeline, cases[i][1]);
  }
}

static void test_no_part_of_a_line(void)
{
  g_autofree char *path = test_scratch_path("limited.jsonl");
  g_autoptr(Rig) rig = rig_new("ompublish location=%s", path);
  struct rlimit old;
  getrlimit(RLIMIT_FSIZE, &old);
  g_assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){50000, old.rlim_max});
  feed_long_lines(rig);
  setrlimit(RLIMIT_FSIZE, &old);
  rig_expect_error(rig, "File too large");
  g_assert_cmpuint(count_lines(path), ==, 2);
}

static void test_closed_pipe(void)
{
  g_autofree char *fifo = test_scratch_path("closed.fifo");
  int reader = open_fifo(fifo);
  g_autoptr(Rig) rig = rig_new("ompublish location=%s", fifo);
  rig_feed(rig, NULL);
  close(reader);
  g_assert_true(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
  for (int i = 0; i < 2; i++)
    g_assert_cmpint(gst_harness_push(rig->harness, rig_frame(rig, NULL)), ==, GST_FLOW_ERROR);
  rig_expect_error(rig, "closed the pipe");
}

static void test_stop_on_a_full_pipe(void)
{
  g_autofree char *fifo = test_scratch_path("stuck.fifo");
  int reader = open_fifo(fifo);
  g_assert_no_errno(fcntl(reader, F_SETPIPE_SZ, 4096));
  g_autoptr(Rig) first = rig_new("ompublish location=%s", fifo),
                 second = rig_new("ompublish location=%s", fifo);
  GThread *stuck = g_thread_new(NULL, feed_long_lines, first);
  g_poll(&(GPollFD){reader, G_IO_IN}, 1, -1);
  GThread *behind = g_thread_new(NULL, feed_long_lines, second);
  g_usleep(20000);
  gst_element_set_state(second->bin, GST_STATE_NULL);
  g_thread_join(behind);
  gst_element_set_state(first->bin, GST_STATE_NULL);
  g_thread_join(stuck);
  g_assert_null(gst_bus_pop_filtered(first->bus, GST_MESSAGE_ERROR));
  close(reader);
}

static gpointer feed_once_and_stop(gpointer rig)
{
  rig_feed(rig, NULL);
  rig_free(rig);
  return NULL;
}

/* A seek does not wait for the reader, and the line that it interrupts still comes whole. */
static void test_seek_on_a_full_pipe(void)
{
  g_autofree char *fifo = test_scratch_path("seek.fifo");
  int reader = open_fifo(fifo);
  g_assert_no_errno(fcntl(reader, F_SETPIPE_SZ, 4096));
  Rig *rig = rig_new("ompublish location=%s", fifo);
  GThread *stuck = g_thread_new(NULL, feed_long_lines, rig);
  g_poll(&(GPollFD){reader, G_IO_IN}, 1, -1);
  rig_seek(rig);
  g_thread_join(stuck);
  GThread *writer = g_thread_new(NULL, feed_once_and_stop, rig);
  g_assert_cmpuint(count_piped_lines(reader), >=, 2);
  g_thread_join(writer);
}

int main(int argc, char **argv)
{
  test_gst_init(&argc, &argv);
  g_test_add_func("/files/replace-and-append", test_replace_and_append);
  g_test_add_func("/files/stream-without-frames", test_stream_without_frames);
  g_test_add_func("/files/shared-file", test_shared_file);
  g_test_add_func("/files/standard-output", test_standard_output);
  g_test_add_func("/files/unwritable", test_unwritable);
  g_test_add_func("/files/no-part-of-a-line", test_no_part_of_a_line);
  g_test_add_func("/files/closed-pipe", test_closed_pipe);
  g_test_add_func("/files/stop-on-a-full-pipe", test_stop_on_a_full_pipe);
  g_test_add_func("/files/seek-on-a-full-pipe", test_seek_on_a_full_pipe);
  return g_test_run();
}
