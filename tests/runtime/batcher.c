/* The batcher's rules, one step at a time, on a device that finishes a batch only when told to. */
#include "fake.h"

#define LONG G_TIME_SPAN_HOUR

/* A device that gains much from batches, and one that gains nothing. */
static const FakeScript npu = {{{1, 1000}, {4, 1200}}, 1};
static const FakeScript cpu = {{{1, 1000}, {2, 2000}, {4, 4000}}, 2};

#define assert_running(fake, rows) g_assert_cmpstr(fake_running(fake), ==, rows)

static void send_many(OmStream *stream, int first, int count)
{
  for (int i = 0; i < count; i++)
    g_assert_cmpint(fake_send(stream, TRUE, first + i), ==, OM_STREAM_OK);
}

static void expect_many(OmStream *stream, int id, int first, int count)
{
  for (int i = 0; i < count; i++)
    fake_expect(stream, id, first + i);
  g_assert_cmpint(fake_receive(stream, FALSE, id, &(int){0}), ==, OM_STREAM_BUSY);
}

static void finish_all(Fake *fake)
{
  while (*fake_running(fake))
    fake_finish(fake, 0, NULL);
}

static OmStreamStats stats_of(OmStream *stream)
{
  OmStreamStats stats;
  om_stream_get_stats(stream, &stats);
  return stats;
}

static void test_leaves_when_full(void)
{
  g_autoptr(Fake) fake = fake_new(&npu);
  g_autoptr(OmStream) a = fake_stream_new(fake, 1, 0, LONG);
  g_autoptr(OmStream) b = fake_stream_new(fake, 2, 0, LONG);
  send_many(a, 10, 2);
  send_many(b, 20, 1);
  assert_running(fake, "");
  send_many(b, 21, 1);
  assert_running(fake, "4");
  finish_all(fake);
  expect_many(a, 1, 10, 2);
  expect_many(b, 2, 20, 2);

  OmStreamStats stats = stats_of(a);
  g_assert_cmpuint(stats.rows, ==, 2);
  g_assert_cmpfloat(stats.mean_batch, ==, 4);
  g_assert_cmpuint(stats.max_batch, ==, 4);
  g_assert_cmpuint(stats.streams, ==, 2);
  g_assert_cmpuint(stats.shared_rows, ==, 4);
  g_assert_cmpuint(stats.shared_batches, ==, 1);
}

static void test_shortest_timeout_binds(void)
{
  g_autoptr(Fake) fake = fake_new(&npu);
  g_autoptr(OmStream) patient = fake_stream_new(fake, 1, 0, LONG);
  g_autoptr(OmStream) hasty = fake_stream_new(fake, 2, 0, 20000);
  send_many(patient, 10, 1);
  send_many(hasty, 20, 1);
  fake_finish(fake, 0, NULL);
  expect_many(patient, 1, 10, 1);
  expect_many(hasty, 2, 20, 1);
  g_assert_cmpint(stats_of(hasty).max_wait, >=, 20000);
}

static void test_leaves_when_nobody_can_add(void)
{
  g_autoptr(Fake) fake = fake_new(&npu);
  g_autoptr(OmStream) a = fake_stream_new(fake, 1, 0, LONG);
  g_autoptr(OmStream) flushing = fake_stream_new(fake, 2, 0, LONG);
  G_GNUC_UNUSED g_autoptr(OmStream) too_small = fake_stream_new(fake, 3, 2, LONG);
  OmStream *ending = fake_stream_new(fake, 4, 0, LONG);
  send_many(a, 10, 2);
  om_stream_pause(a);
  om_stream_set_flushing(flushing, TRUE);
  assert_running(fake, "");
  om_stream_free(ending);
  assert_running(fake, "2");
  finish_all(fake);
  expect_many(a, 1, 10, 2);
}

/* The only camera's next frame is much further off than the timeout. */
static void test_no_wait_for_a_slow_stream(void)
{
  g_autoptr(Fake) fake = fake_new(&npu);
  g_autoptr(OmStream) camera = fake_stream_new(fake, 1, 0, 10000);
  send_many(camera, 10, 1);
  fake_finish(fake, 0, NULL);
  g_usleep(300000);
  send_many(camera, 11, 1);
  assert_running(fake, "1");
  finish_all(fake);
}

static void test_batches_grow_only_while_busy(void)
{
  g_autoptr(Fake) fake = fake_new(&cpu);
  g_autoptr(OmStream) stream = fake_stream_new(fake, 1, 4, LONG);
  send_many(stream, 0, 9);
  assert_running(fake, "1 1");
  fake_finish(fake, 1, NULL);
  assert_running(fake, "1 4");
  fake_finish(fake, 1, NULL);
  assert_running(fake, "1 3");
  expect_many(stream, 1, 0, 0);
  finish_all(fake);
  expect_many(stream, 1, 0, 9);
}

static void test_chosen_batch_size(void)
{
  static const struct {
    FakeScript script;
    guint asked, chosen;
  } cases[] = {
      {{{{1, 245}, {4, 502}, {8, 771}, {16, 1288}}}, 0, 16},
      {{{{1, 2000}, {4, 6270}, {8, 13029}, {16, 26667}}}, 0, 4},
      {{{{1, 23585}, {4, 96852}, {8, 189125}, {16, 540541}}}, 0, 1},
      {{{{1, 1000}, {2, 2000}, {4, 4000}}}, 0, 2},
      {{{{8, 1000}}}, 0, 8},
      {{{{1, 1000}, {4, 1200}}}, 3, 3},
      {{{{1, 1000}, {4, 1200}}}, 100, 4},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(Fake) fake = fake_new(&cases[i].script);
    g_autoptr(OmStream) stream = fake_stream_new(fake, 1, cases[i].asked, 0);
    g_assert_cmpuint(stats_of(stream).batch_size, ==, cases[i].chosen);
  }
}

static void test_batch_size_binds_each_stream(void)
{
  g_autoptr(Fake) fake = fake_new(&npu);
  g_autoptr(OmStream) large = fake_stream_new(fake, 1, 4, LONG);
  g_autoptr(OmStream) single = fake_stream_new(fake, 2, 1, LONG);
  send_many(large, 10, 2);
  send_many(single, 20, 1);
  assert_running(fake, "1");
  send_many(large, 12, 2);
  finish_all(fake);
  expect_many(large, 1, 10, 4);
  expect_many(single, 2, 20, 1);
  g_assert_cmpuint(stats_of(single).max_batch, ==, 1);
  g_assert_cmpuint(stats_of(large).max_batch, ==, 4);
}

static void test_slow_writer_delays_nobody(void)
{
  g_autoptr(Fake) fake = fake_new(&(FakeScript){{{1, 1000}, {2, 2000}}, 1});
  g_autoptr(OmStream) slow = fake_stream_new(fake, 1, 0, LONG);
  g_autoptr(OmStream) other = fake_stream_new(fake, 2, 0, LONG);
  OmSlot *slot = NULL;
  g_assert_cmpint(om_stream_take(slow, TRUE, &slot, NULL), ==, OM_STREAM_OK);
  send_many(other, 20, 1);
  fake_finish(fake, 0, NULL);
  expect_many(other, 2, 20, 1);
  om_stream_abandon(slow);
  assert_running(fake, "");
  expect_many(slow, 1, 0, 0);
}

static void test_unread_results_pin_nothing(void)
{
  g_autoptr(Fake) fake = fake_new(&(FakeScript){{{1, 1000}, {4, 1200}}, 1, .n_workers = 1});
  g_autoptr(OmStream) crops = fake_stream_new(fake, 1, 0, LONG);
  send_many(crops, 0, 701);
  om_stream_pause(crops);
  for (int i = 0, value; i < 701; i++) {
    g_assert_cmpint(fake_receive(crops, TRUE, 1, &value), ==, OM_STREAM_OK);
    g_assert_cmpint(value, ==, i);
  }
  FAKE_LOCKED(fake, g_assert_cmpuint(fake->n_batches, <=, 3));
}

static void test_flush(void)
{
  g_autoptr(Fake) fake = fake_new(&(FakeScript){{{1, 1000}, {4, 4000}}, 1});
  g_autoptr(OmStream) a = fake_stream_new(fake, 1, 4, LONG);
  g_autoptr(OmStream) b = fake_stream_new(fake, 2, 4, LONG);
  send_many(a, 10, 2);
  send_many(b, 20, 1);
  send_many(a, 12, 3);
  om_stream_set_flushing(a, TRUE);
  g_assert_cmpint(fake_send(a, TRUE, 0), ==, OM_STREAM_FLUSHING);
  g_assert_cmpint(fake_receive(a, TRUE, 1, &(int){0}), ==, OM_STREAM_FLUSHING);
  om_stream_set_flushing(a, FALSE);

  /* Only the dropped row in front of b's still runs. */
  fake_finish(fake, 0, NULL);
  assert_running(fake, "2");
  send_many(a, 30, 1);
  finish_all(fake);
  expect_many(a, 1, 30, 1);
  expect_many(b, 2, 20, 1);
}

static void test_flushed_rows_make_room(void)
{
  g_autoptr(Fake) fake = fake_new(&(FakeScript){{{1, 1000}, {4, 4000}}, 1});
  g_autoptr(OmStream) a = fake_stream_new(fake, 1, 4, LONG);
  g_autoptr(OmStream) b = fake_stream_new(fake, 2, 4, LONG);
  send_many(a, 10, 2);
  send_many(b, 20, 4);
  om_stream_set_flushing(b, TRUE);
  send_many(a, 12, 3);
  fake_finish(fake, 0, NULL);
  assert_running(fake, "4");
  finish_all(fake);
  expect_many(a, 1, 10, 5);
}

static void test_waits_again_for_a_stream_that_resumes(void)
{
  g_autoptr(Fake) fake = fake_new(&npu);
  g_autoptr(OmStream) a = fake_stream_new(fake, 1, 0, LONG);
  g_autoptr(OmStream) b = fake_stream_new(fake, 2, 0, LONG);
  for (int round = 0; round < 2; round++) {
    send_many(a, 10, 1);
    send_many(b, 20, 1);
    om_stream_pause(a);
    assert_running(fake, "");
    om_stream_pause(b);
    assert_running(fake, "2");
    finish_all(fake);
  }
}

static void test_flush_between_take_and_commit(void)
{
  g_autoptr(Fake) fake = fake_new(&cpu);
  g_autoptr(OmStream) stream = fake_stream_new(fake, 1, 0, LONG);
  OmSlot *slot = NULL;
  g_assert_cmpint(om_stream_take(stream, TRUE, &slot, NULL), ==, OM_STREAM_OK);
  om_stream_set_flushing(stream, TRUE);
  om_stream_set_flushing(stream, FALSE);
  om_stream_commit(stream);
  assert_running(fake, "");
  expect_many(stream, 1, 0, 0);
}

static void test_free_with_rows_on_the_device(void)
{
  g_autoptr(Fake) fake = fake_new(&npu);
  g_autoptr(OmStream) staying = fake_stream_new(fake, 1, 0, LONG);
  OmStream *leaving = fake_stream_new(fake, 2, 0, LONG);
  send_many(leaving, 20, 3);
  send_many(staying, 10, 1);
  om_stream_free(leaving);
  finish_all(fake);
  expect_many(staying, 1, 10, 1);
}

static void test_failures(void)
{
  g_autoptr(Fake) fake = fake_new(&cpu);
  g_autoptr(OmStream) stream = fake_stream_new(fake, 1, 0, LONG);
  g_autoptr(GError) error = NULL;
  FAKE_LOCKED(fake, fake->refuses_batches = TRUE);
  for (guint i = 0; i <= om_stream_get_depth(stream); i++) {
    g_assert_cmpint(om_stream_take(stream, TRUE, &(OmSlot *){NULL}, &error), ==, OM_STREAM_FAILED);
    g_assert_error(error, OM_ERROR, OM_ERROR_DEVICE);
    g_clear_error(&error);
  }
  FAKE_LOCKED(fake, fake->refuses_batches = FALSE);

  send_many(stream, 10, 2);
  fake_finish(fake, 0, "it broke");
  finish_all(fake);
  g_assert_cmpint(om_stream_receive(stream, TRUE, (OmTensor *[2]){0}, &error), ==, OM_STREAM_FAILED);
  g_assert_cmpstr(error->message, ==, "it broke");
  expect_many(stream, 1, 11, 1);
  g_assert_cmpuint(stats_of(stream).failed, ==, 1);
}

static void test_slot_and_other_inputs(void)
{
  g_autoptr(Fake) fake = fake_new(&cpu);
  g_autoptr(OmStream) stream = fake_stream_new(fake, 1, 0, LONG);
  g_autoptr(OmTensor) seven = om_tensor_new_copy(OM_TYPE_FLOAT32, OM_SHAPE(1), &(float){7}, 4, NULL);
  g_assert_true(om_stream_set_input(stream, 1, seven, NULL));
  OmSlot *slot = NULL;
  om_stream_take(stream, TRUE, &slot, NULL);
  g_assert_cmpint(slot->content.width, ==, 0);
  *slot = (OmSlot){slot->picture, {1, 0, 2, 1}, 114};
  *(int *)slot->picture = 5;
  om_stream_commit(stream);
  finish_all(fake);
  fake_expect(stream, 7, 5);

  om_stream_take(stream, TRUE, &slot, NULL);
  g_assert_cmpint(slot->content.width, ==, 2);
  g_assert_cmpuint(slot->padding, ==, 114);
  om_stream_abandon(stream);
  g_autoptr(OmTensor) pair = om_tensor_new(OM_TYPE_INT32, OM_SHAPE(2), NULL);
  g_assert_false(om_stream_set_input(stream, 1, pair, NULL));
}

static void test_wrong_options(void)
{
  g_autoptr(Fake) fake = fake_new(&cpu);
  OmStreamOptions cases[] = {{0, fake_image}, {2, fake_image}, {0, fake_image}, {0, fake_image}};
  cases[2].image.width = 5;
  cases[3].image.height = 0;
  const char *messages[] = {"*\"id\"*has no value", "*no input 2*", "*5x1*does not fit*", "*cannot be 4x0*"};
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(GError) error = NULL;
    g_assert_null(om_stream_new(fake->model, &cases[i], NULL, &error));
    g_assert_true(g_pattern_match_simple(messages[i], error->message));
  }
}

/* Cameras that tick in step, always in the same order, offer @load times what the device can carry. */
static void check_overload(guint n_cameras, double load)
{
  g_autoptr(Fake) fake = fake_new(&cpu);
  g_autoptr(GPtrArray) cameras = g_ptr_array_new_with_free_func((GDestroyNotify)om_stream_free);
  for (guint c = 0; c < n_cameras; c++)
    g_ptr_array_add(cameras, fake_stream_new(fake, (int)c, 0, LONG));
  const int ticks = 400;
  for (int tick = 1; tick <= ticks; tick++) {
    for (guint c = 0; c < n_cameras; c++)
      fake_send(cameras->pdata[c], FALSE, tick);
    while ((double)stats_of(cameras->pdata[0]).shared_rows < tick * n_cameras / load) {
      g_assert_cmpstr(fake_running(fake), !=, "");
      fake_finish(fake, 0, NULL);
    }
  }
  for (guint c = 0; c < n_cameras; c++) {
    OmStreamStats stats = stats_of(cameras->pdata[c]);
    g_assert_cmpfloat_with_epsilon((double)stats.rows, ticks / load, 0.05 * ticks / load);
    g_assert_true((stats.refused > 0) == (load > 1));
  }
  g_assert_cmpuint(fake->n_batches, <=, 3 * n_cameras / 2 + 4);
  finish_all(fake);
}

static void test_fair_under_overload(void)
{
  const double loads[] = {1, 1.3, 2, 2.4, 4};
  const guint counts[] = {2, 3, 5, 16, 64};
  for (size_t l = 0; l < G_N_ELEMENTS(loads); l++)
    for (size_t c = 0; c < G_N_ELEMENTS(counts); c++)
      check_overload(counts[c], loads[l]);
}

static void test_file_does_not_starve_a_camera(void)
{
  g_autoptr(Fake) fake = fake_new(&cpu);
  g_autoptr(OmStream) file = fake_stream_new(fake, 1, 0, LONG);
  g_autoptr(OmStream) camera = fake_stream_new(fake, 2, 0, LONG);
  send_many(file, 0, (int)om_stream_get_depth(file));
  g_assert_cmpint(fake_send(camera, FALSE, 20), ==, OM_STREAM_OK);
  finish_all(fake);
  expect_many(camera, 2, 20, 1);
}

static void test_latency_bound(void)
{
  g_autoptr(Fake) fake = fake_new(&cpu);
  g_autoptr(GPtrArray) streams = g_ptr_array_new_with_free_func((GDestroyNotify)om_stream_free);
  g_autoptr(OmStream) stream = fake_stream_new(fake, 0, 0, 5000);
  gint64 bound = om_stream_get_latency(stream);
  g_assert_cmpint(bound, >=, 5000 + 3 * 2000);
  guint changes = 0;
  for (int i = 1; i < 64; i++) {
    g_ptr_array_add(streams, fake_stream_new(fake, i, 0, 5000));
    changes += om_stream_get_latency(stream) != bound;
    bound = om_stream_get_latency(stream);
  }
  /* Three rows of each stream, at 1 ms a row on two cores. */
  g_assert_cmpint(bound, >=, 64 * 3 * 1000 / 2);
  g_assert_cmpuint(changes, <=, 5);
  g_ptr_array_set_size(streams, 0);
  g_assert_cmpint(om_stream_get_latency(stream), ==, bound);
}

int main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/batcher/leaves-when-full", test_leaves_when_full);
  g_test_add_func("/batcher/shortest-timeout-binds", test_shortest_timeout_binds);
  g_test_add_func("/batcher/leaves-when-nobody-can-add", test_leaves_when_nobody_can_add);
  g_test_add_func("/batcher/no-wait-for-a-slow-stream", test_no_wait_for_a_slow_stream);
  g_test_add_func("/batcher/batches-grow-only-while-busy", test_batches_grow_only_while_busy);
  g_test_add_func("/batcher/chosen-batch-size", test_chosen_batch_size);
  g_test_add_func("/batcher/batch-size-binds-each-stream", test_batch_size_binds_each_stream);
  g_test_add_func("/batcher/slow-writer-delays-nobody", test_slow_writer_delays_nobody);
  g_test_add_func("/batcher/unread-results-pin-nothing", test_unread_results_pin_nothing);
  g_test_add_func("/batcher/flush", test_flush);
  g_test_add_func("/batcher/flushed-rows-make-room", test_flushed_rows_make_room);
  g_test_add_func("/batcher/waits-again-for-a-stream-that-resumes",
                  test_waits_again_for_a_stream_that_resumes);
  g_test_add_func("/batcher/flush-between-take-and-commit", test_flush_between_take_and_commit);
  g_test_add_func("/batcher/free-with-rows-on-the-device", test_free_with_rows_on_the_device);
  g_test_add_func("/batcher/failures", test_failures);
  g_test_add_func("/batcher/slot-and-other-inputs", test_slot_and_other_inputs);
  g_test_add_func("/batcher/wrong-options", test_wrong_options);
  g_test_add_func("/batcher/fair-under-overload", test_fair_under_overload);
  g_test_add_func("/batcher/file-does-not-starve-a-camera", test_file_does_not_starve_a_camera);
  g_test_add_func("/batcher/latency-bound", test_latency_bound);
  return g_test_run();
}
