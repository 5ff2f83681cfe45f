/* ompublish against a real Mosquitto on loopback. */
#include "fixture.h"

#include <gio/gio.h>
#include <mosquitto.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT "omcount lines=door:0,0.5,1,0.5 ! "
#define PATIENT " flush-timeout=120000"

typedef struct {
  char *folder;
  guint16 port, open_port; /* the one under test, and one without TLS or passwords for the subscriber */
  GSubprocess *process;
  struct mosquitto *subscriber;
  gboolean subscribed;
  GPtrArray *topics, *payloads;
} Broker;

static GSocket *bind_loopback(guint16 *port)
{
  GSocket *socket = g_socket_new(G_SOCKET_FAMILY_IPV4, G_SOCKET_TYPE_STREAM, 0, NULL);
  g_autoptr(GSocketAddress) any = g_inet_socket_address_new_from_string("127.0.0.1", 0);
  g_assert_true(g_socket_bind(socket, any, FALSE, NULL));
  g_autoptr(GSocketAddress) bound = g_socket_get_local_address(socket, NULL);
  *port = g_inet_socket_address_get_port(G_INET_SOCKET_ADDRESS(bound));
  return socket;
}

static void on_message(struct mosquitto *client, void *data, const struct mosquitto_message *message)
{
  Broker *broker = data;
  g_assert_cmpint(message->qos, ==, 1);
  g_ptr_array_add(broker->topics, g_strdup(message->topic));
  g_ptr_array_add(broker->payloads, g_strndup(message->payload, message->payloadlen));
}

static void on_subscribe(struct mosquitto *client, void *data, int id, int count, const int *granted)
{
  ((Broker *)data)->subscribed = TRUE;
}

static void die_with_the_test(gpointer data)
{
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void broker_start(Broker *broker)
{
  /* Debian keeps it off an ordinary user's path. */
  g_autofree char *program = g_find_program_in_path("mosquitto");
  g_autoptr(GSubprocessLauncher) launcher =
      g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_STDOUT_SILENCE | G_SUBPROCESS_FLAGS_STDERR_SILENCE);
  g_subprocess_launcher_set_cwd(launcher, broker->folder);
  g_subprocess_launcher_set_child_setup(launcher, die_with_the_test, NULL, NULL);
  g_autoptr(GError) error = NULL;
  broker->process = g_subprocess_launcher_spawn(launcher, &error, program ? program : "/usr/sbin/mosquitto",
                                                "-c", "conf", NULL);
  g_assert_no_error(error);
  TEST_WAIT_UNTIL(mosquitto_connect(broker->subscriber, "127.0.0.1", broker->open_port, 600) ==
                  MOSQ_ERR_SUCCESS);
  broker->subscribed = FALSE;
  mosquitto_subscribe(broker->subscriber, NULL, "#", 1);
  TEST_WAIT_UNTIL(!mosquitto_loop(broker->subscriber, 10, 1) && broker->subscribed);
}

static void broker_stop(Broker *broker, int signal)
{
  g_subprocess_send_signal(broker->process, signal);
  g_subprocess_wait(broker->process, NULL, NULL);
  g_clear_object(&broker->process);
}

/* Its subscriber's session is stored, so it misses nothing that arrives before it is back after a restart. */
static Broker *broker_new(const char *listener_settings)
{
  static int serial;
  Broker *broker = g_new0(Broker, 1);
  broker->folder = test_scratch_path("");
  g_autoptr(GSocket) first = bind_loopback(&broker->port), second = bind_loopback(&broker->open_port);
  g_autofree char *path = test_scratch_path("conf");
  g_autofree char *text = g_strdup_printf(
      "user %s\nper_listener_settings true\npersistence true\npersistence_file %d.db\n"
      "set_tcp_nodelay true\nlistener %u 127.0.0.1\n%s\nlistener %u 127.0.0.1\nallow_anonymous true\n",
      g_get_user_name(), serial++, broker->port, listener_settings, broker->open_port);
  g_assert_true(g_file_set_contents(path, text, -1, NULL));
  g_socket_close(first, NULL);
  g_socket_close(second, NULL);
  broker->topics = g_ptr_array_new_with_free_func(g_free);
  broker->payloads = g_ptr_array_new_with_free_func(g_free);
  broker->subscriber = mosquitto_new("subscriber", FALSE, broker);
  mosquitto_message_callback_set(broker->subscriber, on_message);
  mosquitto_subscribe_callback_set(broker->subscriber, on_subscribe);
  broker_start(broker);
  return broker;
}

static void broker_free(Broker *broker)
{
  if (broker->process)
    broker_stop(broker, SIGKILL);
  mosquitto_destroy(broker->subscriber);
  g_ptr_array_unref(broker->topics);
  g_ptr_array_unref(broker->payloads);
  g_free(broker->folder);
  g_free(broker);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Broker, broker_free)

static gboolean has_frame(Broker *broker, guint number)
{
  g_autofree char *field = g_strdup_printf("\"frame\":%u,", number);
  for (guint i = 0; i < broker->payloads->len; i++)
    if (strstr(broker->payloads->pdata[i], field))
      return TRUE;
  return FALSE;
}

static void receive_frame(Broker *broker, guint number)
{
  for (gint64 since = g_get_monotonic_time(); !has_frame(broker, number);) {
    g_assert_cmpint(g_get_monotonic_time() - since, <, TEST_PATIENCE / GST_USECOND);
    g_assert_cmpint(mosquitto_loop(broker->subscriber, 100, 1), ==, MOSQ_ERR_SUCCESS);
  }
}

static guint64 stat_of(Rig *rig, const char *name)
{
  g_autoptr(GstStructure) stats = NULL;
  g_object_get(rig_element(rig, "ompublish"), "stats", &stats, NULL);
  g_auto(GValue) number = G_VALUE_INIT;
  g_value_transform(gst_structure_get_value(stats, name), g_value_init(&number, G_TYPE_UINT64));
  return g_value_get_uint64(&number);
}

/* A car that is across the line in every @period frames, from frame @period on. */
static void drive(Rig *rig, guint frames, guint period)
{
  while (frames--) {
    OmResults *results = rig_results(rig);
    add_object(results, "car", 2, (OmBox){100, rig->number / period % 2 ? 180 : 20, 40, 40})->track = 1;
    rig_feed(rig, results);
  }
}

/* Warnings come with frames. */
static void expect_warning(Rig *rig, const char *text)
{
  for (gint64 since = g_get_monotonic_time();; test_nap(since)) {
    g_autoptr(GstMessage) next = gst_bus_peek(rig->bus);
    if (next && GST_MESSAGE_TYPE(next) == GST_MESSAGE_WARNING)
      break;
    if (next)
      gst_message_unref(gst_bus_pop(rig->bus));
    else
      rig_feed(rig, NULL);
  }
  rig_expect(rig, GST_MESSAGE_WARNING, text);
}

static void test_delivery(void)
{
  g_autoptr(Broker) broker = broker_new("allow_anonymous true");
  g_autoptr(Rig) rig =
      rig_new("ompublish location=\"mqtt://127.0.0.1:%u/site/{stream}/x\"" PATIENT, broker->port);
  drive(rig, 199, 1);
  rig->stream = "$a/+#%\n猫";
  drive(rig, 1, 1);
  rig_end(rig);
  g_assert_true(stat_of(rig, "delivered") == 200 && stat_of(rig, "queued") == 0 && stat_of(rig, "connected"));
  receive_frame(broker, 199);
  g_assert_cmpuint(broker->payloads->len, ==, 200);
  for (guint i = 0; i < 199; i++) {
    g_autofree char *start = g_strdup_printf("{\"stream\":\"gate\",\"frame\":%u,", i);
    g_assert_true(g_str_has_prefix(broker->payloads->pdata[i], start));
    g_assert_true(g_str_has_suffix(broker->payloads->pdata[i], "}"));
  }
  g_assert_cmpstr(broker->topics->pdata[0], ==, "site/gate/x");
  g_assert_cmpstr(broker->topics->pdata[199], ==, "site/%24a%2F%2B%23%25%0A猫/x");
  g_assert_null(gst_bus_pop_filtered(rig->bus, GST_MESSAGE_WARNING));

  g_autoptr(Rig) binary =
      rig_new("ompublish location=mqtt://127.0.0.1:%u/pb format=protobuf" PATIENT, broker->port);
  rig_feed(binary, NULL);
  TEST_WAIT_UNTIL(!mosquitto_loop(broker->subscriber, 10, 1) && broker->payloads->len == 201);
  g_assert_true(g_str_has_prefix(broker->payloads->pdata[200], "\x08\x01\x12\x04gate"));
}

static void test_broker_restart(void)
{
  g_autoptr(Broker) broker = broker_new("allow_anonymous true");
  g_autoptr(Rig) rig =
      rig_new(COUNT "ompublish location=mqtt://127.0.0.1:%u/t queue-size=100" PATIENT, broker->port);
  drive(rig, 20, 10);
  receive_frame(broker, 19);
  TEST_WAIT_UNTIL(stat_of(rig, "queued") == 0);
  broker_stop(broker, SIGTERM);
  broker_start(broker);
  TEST_WAIT_UNTIL(stat_of(rig, "connected"));
  drive(rig, 1, 10);
  TEST_WAIT_UNTIL(stat_of(rig, "queued") == 0);
  receive_frame(broker, 20);

  /* These go into the socket of a broker that will never read them. */
  g_subprocess_send_signal(broker->process, SIGSTOP);
  const id_t pid = (id_t)g_ascii_strtoull(g_subprocess_get_identifier(broker->process), NULL, 10);
  g_assert_cmpint(waitid(P_PID, pid, &(siginfo_t){0}, WSTOPPED), ==, 0);
  drive(rig, 29, 10);
  broker_stop(broker, SIGKILL);
  TEST_WAIT_UNTIL(!stat_of(rig, "connected"));
  drive(rig, 851, 10);
  g_assert_cmpuint(stat_of(rig, "queued"), ==, 100);
  g_assert_cmpuint(stat_of(rig, "dropped"), >, 700);
  broker_start(broker);
  rig_end(rig);
  for (guint number = 10; number <= 900; number += 10)
    receive_frame(broker, number);
  g_assert_cmpuint(stat_of(rig, "dropped-with-events"), ==, 0);
  g_assert_cmpuint(stat_of(rig, "delivered") + stat_of(rig, "dropped"), ==, 901);
}

static void test_restart_during_an_outage(void)
{
  g_autoptr(Broker) broker = broker_new("allow_anonymous true");
  broker_stop(broker, SIGTERM);
  g_autoptr(Rig) rig = rig_new("ompublish location=mqtt://127.0.0.1:%u/t", broker->port);
  expect_warning(rig, "Connection refused");
  rig_feed(rig, NULL);
  gst_element_set_state(rig->bin, GST_STATE_NULL);
  rig_expect(rig, GST_MESSAGE_WARNING, "have not reached");
  gst_element_set_state(rig->bin, GST_STATE_PLAYING);
  broker_start(broker);
  receive_frame(broker, 0);
  g_assert_cmpuint(stat_of(rig, "dropped"), ==, 0);
}

/* A port that refuses, and one that accepts and says nothing. */
static void test_dead_broker(void)
{
  for (int listens = 0; listens < 2; listens++) {
    guint16 port;
    g_autoptr(GSocket) socket = bind_loopback(&port);
    g_assert_true(!listens || g_socket_listen(socket, NULL));
    g_autoptr(Rig) rig = rig_new(
        COUNT "ompublish location=mqtt://127.0.0.1:%u/t queue-size=10 frames=events flush-timeout=20", port);
    if (!listens)
      expect_warning(rig, "Connection refused");
    drive(rig, 101, 1);
    rig_expect(rig, GST_MESSAGE_WARNING, "1 messages for the MQTT broker have been dropped");
    rig_end(rig);
    rig_expect(rig, GST_MESSAGE_WARNING, "90 of them with events");
    rig_expect(rig, GST_MESSAGE_WARNING, "10 messages have not reached");
    g_assert_true(stat_of(rig, "dropped-with-events") == 90 && !stat_of(rig, "connected"));
  }
}

/* The kernel sends this to the thread that writes to a closed connection. */
static void test_pipe_signal(void)
{
  g_autoptr(Broker) broker = broker_new("allow_anonymous true");
  g_autoptr(Rig) rig = rig_new("ompublish location=mqtt://127.0.0.1:%u/t" PATIENT, broker->port);
  rig_feed(rig, NULL);
  receive_frame(broker, 0);
  /* Some releases of libmosquitto ignore it for the whole process. */
  void (*previous)(int) = signal(SIGPIPE, SIG_DFL);
  guint signalled = 0;
  g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
  for (const char *id; (id = g_dir_read_name(threads));) {
    g_autofree char *path = g_build_filename("/proc/self/task", id, "comm", NULL), *name = NULL;
    if (g_file_get_contents(path, &name, NULL, NULL) && g_str_equal(name, "om-mqtt\n"))
      signalled += tgkill(getpid(), g_ascii_strtoll(id, NULL, 10), SIGPIPE) == 0;
  }
  g_assert_cmpuint(signalled, >, 0);
  rig_feed(rig, NULL);
  receive_frame(broker, 1);
  g_assert_true(signal(SIGPIPE, previous) != SIG_ERR);
}

static void expect_delivery(Rig *rig)
{
  rig_feed(rig, NULL);
  rig_end(rig);
  g_assert_cmpuint(stat_of(rig, "delivered"), ==, 1);
  rig_free(rig);
}

static void expect_refusal(Rig *rig, const char *text)
{
  rig_feed(rig, NULL);
  expect_warning(rig, text);
  g_assert_cmpuint(stat_of(rig, "delivered"), ==, 0);
  rig_free(rig);
}

static void test_credentials(void)
{
  g_autofree char *passwords = test_scratch_path("passwords"), *secret = test_scratch_path("secret");
  g_free(run_program(NULL, "mosquitto_passwd", "-c", "-b", passwords, "ali", "sesame/@", NULL));
  g_assert_true(g_file_set_contents(secret, "\xEF\xBB\xBFsesame/@\r\n", -1, NULL));
  g_autoptr(Broker) broker = broker_new("password_file passwords");
  expect_delivery(rig_new("ompublish location=mqtt://127.0.0.1:%u/t username=ali password-file=%s" PATIENT,
                          broker->port, secret));
  expect_refusal(rig_new("ompublish location=mqtt://ali:sesame@127.0.0.1:%u/t", broker->port),
                 "not authorised");

  Rig *rig = rig_new("ompublish location=mqtt://ali:sesame%%2F%%40@127.0.0.1:%u/t" PATIENT, broker->port);
  g_autofree char *shown = NULL, *expected = g_strdup_printf("mqtt://127.0.0.1:%u/t", broker->port);
  g_object_get(rig_element(rig, "ompublish"), "location", &shown, NULL);
  g_assert_cmpstr(shown, ==, expected);
  expect_delivery(rig);
}

/* Self-signed, so that each is its own authority. */
static void make_certificate(const char *name, const char *address)
{
  g_autofree char *base = test_scratch_path(name), *names = g_strconcat("subjectAltName=IP:", address, NULL);
  g_autofree char *key = g_strconcat(base, ".key", NULL), *subject = g_strconcat("/CN=", name, NULL);
  g_free(run_program(NULL, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                     "-nodes", "-subj", subject, "-addext", names, "-keyout", key, "-out", base, NULL));
}

static void test_tls(void)
{
  make_certificate("server", "127.0.0.1");
  make_certificate("other", "127.0.0.2");
  g_autoptr(Broker) broker = broker_new("allow_anonymous true\ncertfile server\nkeyfile server.key");
  const char *in = broker->folder;
  expect_delivery(
      rig_new("ompublish location=mqtts://127.0.0.1:%u/t ca-file=%s/server" PATIENT, broker->port, in));
  expect_refusal(rig_new("ompublish location=mqtts://127.0.0.1:%u/t", broker->port),
                 "certificate verify failed");
  expect_refusal(rig_new("ompublish location=mqtts://127.0.0.1:%u/t ca-file=%s/other", broker->port, in),
                 "certificate verify failed");

  /* OpenSSL takes this for the system's authorities. */
  g_autofree char *server = test_scratch_path("server");
  g_setenv("SSL_CERT_FILE", server, TRUE);
  expect_delivery(rig_new("ompublish location=mqtts://127.0.0.1:%u/t" PATIENT, broker->port));
  g_unsetenv("SSL_CERT_FILE");

  g_autoptr(Broker) misnamed = broker_new("allow_anonymous true\ncertfile other\nkeyfile other.key");
  expect_refusal(rig_new("ompublish location=mqtts://127.0.0.1:%u/t ca-file=%s/other", misnamed->port, in),
                 "host name verification failed");

  g_autoptr(Broker) strict = broker_new(
      "allow_anonymous true\ncertfile server\nkeyfile server.key\ncafile other\nrequire_certificate true");
  expect_delivery(rig_new("ompublish location=mqtts://127.0.0.1:%u/t ca-file=%s cert-file=%s/other "
                          "key-file=%s/other.key" PATIENT,
                          strict->port, server, in, in));
  expect_refusal(rig_new("ompublish location=mqtts://127.0.0.1:%u/t ca-file=%s", strict->port, server),
                 "no connection");
}

static void test_bad_settings(void)
{
  static const char *const cases[][2] = {
      {"mqt://ali:sesame@HOST/t", "cannot publish to mqt://"},
      {"mqtt://ali:sesame@HOST", "no topic"},
      {"mqtt://127.0.0.1:sesame/x@HOST/t", "not of the form"},
      {"mqtt://HOST/sesame@HOST/t", "not of the form"},
      {"mqtt:///t", "not of the form"},
      {"mqtt://HOST/a/+", "without \"+\""},
      {"mqtt://HOST/a/#", "without \"+\""},
      {"mqtt://HOST/t ca-file=/dev/null", "begin location with mqtts://"},
      {"mqtts://HOST/t ca-file=/no/ca", "cannot read /no/ca"},
      {"mqtts://HOST/t cert-file=/dev/null", "both of cert-file and key-file"},
      {"mqtt://HOST/t username=ali password-file=/no/secret", "/no/secret"},
      {"mqtt://:sesame@HOST/t", "needs a user name"},
  };
  guint16 port;
  g_autoptr(GSocket) reserved G_GNUC_UNUSED = bind_loopback(&port);
  g_autofree char *host = g_strdup_printf("127.0.0.1:%u", port);
  for (guint i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_autoptr(GString) settings = g_string_new(cases[i][0]);
    g_string_replace(settings, "HOST", host, 0);
    g_autoptr(Rig) rig = rig_new("ompublish location=%s", settings->str);
    rig_expect_error(rig, cases[i][1]);
    g_autofree char *shown = NULL;
    g_object_get(rig_element(rig, "ompublish"), "location", &shown, NULL);
    g_assert_null(strstr(shown, "sesame"));
  }
}

int main(int argc, char **argv)
{
  test_gst_init(&argc, &argv);
  mosquitto_lib_init();
  g_test_add_func("/mqtt/delivery", test_delivery);
  g_test_add_func("/mqtt/broker-restart", test_broker_restart);
  g_test_add_func("/mqtt/restart-during-an-outage", test_restart_during_an_outage);
  g_test_add_func("/mqtt/dead-broker", test_dead_broker);
  g_test_add_func("/mqtt/pipe-signal", test_pipe_signal);
  g_test_add_func("/mqtt/credentials", test_credentials);
  g_test_add_func("/mqtt/tls", test_tls);
  g_test_add_func("/mqtt/bad-settings", test_bad_settings);
  return g_test_run();
}
