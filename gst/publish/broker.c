/* Each attempt to connect gets a fresh client, so the outbox is the only queue. The thread shares the broker
 * by reference, since looking up a host or connecting may block it for longer than a pipeline can wait to
 * stop; it never calls GStreamer. */
#include "broker.h"

#include "address.h"
#include "outbox.h"

#include <errno.h>
#include <mosquitto.h>
#include <om/text.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
  KEEPALIVE_SECONDS = 15,
  IN_FLIGHT = 64,
  FIRST_RETRY_MS = 100,
  LAST_RETRY_MS = 5000,
  LOSS_WARNING_SECONDS = 60,
  TLS_STOP_SECONDS = 2,
};

struct GstOmBroker {
  /* Constant. */
  GstOmAddress address;
  char *ca_file, *cert_file, *key_file;
  int wake_fd;
  GThread *thread;
  /* The sender's. */
  char *stream;
  GRefString *topic;
  /* The thread's, about the attempt in hand. */
  char *cause;

  GMutex lock;
  GCond changed;
  GstOmOutbox outbox;
  gboolean connecting; /* in a call that may block */
  gboolean connected, stopping, hurry;
  char *outage;  /* (nullable) why there is no connection */
  char *warning; /* (nullable) */
  guint64 dropped_when_warned;
  gint64 next_loss_warning;
};

static void broker_clear(gpointer data)
{
  GstOmBroker *broker = data;
  gst_om_outbox_drop_all(&broker->outbox);
  gst_om_address_clear(&broker->address);
  g_free(broker->ca_file);
  g_free(broker->cert_file);
  g_free(broker->key_file);
  if (broker->wake_fd >= 0)
    close(broker->wake_fd);
  g_free(broker->stream);
  g_clear_pointer(&broker->topic, g_ref_string_release);
  g_free(broker->outage);
  g_free(broker->warning);
  g_mutex_clear(&broker->lock);
  g_cond_clear(&broker->changed);
}

static void note_cause(GstOmBroker *broker, const char *cause)
{
  if (!broker->cause)
    broker->cause = g_strdup(cause);
}

static void on_log(struct mosquitto *client, void *data, int level, const char *text)
{
  /* Only here does the library say what TLS objected to. */
  if (level == MOSQ_LOG_ERR)
    note_cause(data, text);
}

static void on_connect(struct mosquitto *client, void *data, int refusal)
{
  GstOmBroker *broker = data;
  if (refusal) {
    note_cause(broker, mosquitto_connack_string(refusal));
    return;
  }
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&broker->lock);
  broker->connected = TRUE;
  g_clear_pointer(&broker->outage, g_free);
}

static void settle(GstOmBroker *broker, int id, gboolean delivered)
{
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&broker->lock);
  gst_om_outbox_settle(&broker->outbox, id, delivered);
  g_cond_broadcast(&broker->changed);
}

static void on_publish(struct mosquitto *client, void *data, int id)
{
  settle(data, id, TRUE);
}

/* Without this OpenSSL would ask on the terminal. */
static int refuse_passphrase(char *buffer, int size, int writing, void *data)
{
  return 0;
}

/* Functions that return int give a MOSQ_ERR_ code. */
static int configure(GstOmBroker *broker, struct mosquitto *client)
{
  mosquitto_log_callback_set(client, on_log);
  mosquitto_connect_callback_set(client, on_connect);
  mosquitto_publish_callback_set(client, on_publish);
  mosquitto_int_option(client, MOSQ_OPT_SEND_MAXIMUM, IN_FLIGHT);
  mosquitto_int_option(client, MOSQ_OPT_TCP_NODELAY, TRUE);
  int status = mosquitto_username_pw_set(client, broker->address.username, broker->address.password);
  if (status || !broker->address.tls)
    return status;
  if (!broker->ca_file)
    status = mosquitto_int_option(client, MOSQ_OPT_TLS_USE_OS_CERTS, TRUE);
  /* The library takes a client's certificate only together with some authority of ours. */
  if (!status && (broker->ca_file || broker->cert_file))
    status = mosquitto_tls_set(client, broker->ca_file, broker->ca_file ? NULL : "/etc/ssl/certs",
                               broker->cert_file, broker->key_file, refuse_passphrase);
  return status;
}

/* Returns: FALSE once the broker is being freed. */
static gboolean set_connecting(GstOmBroker *broker, gboolean connecting)
{
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&broker->lock);
  broker->connecting = connecting;
  g_cond_broadcast(&broker->changed);
  return !broker->stopping;
}

static int send_waiting(GstOmBroker *broker, struct mosquitto *client)
{
  for (;;) {
    g_mutex_lock(&broker->lock);
    gboolean room = broker->connected && broker->outbox.sent.length < IN_FLIGHT;
    GstOmLetter *letter = room ? gst_om_outbox_send(&broker->outbox) : NULL;
    g_mutex_unlock(&broker->lock);
    if (!letter)
      return MOSQ_ERR_SUCCESS;
    /* Only this thread releases a letter that counts as sent. */
    int status = mosquitto_publish(client, &letter->id, letter->topic, letter->size, letter->data, 1, FALSE);
    if (status == MOSQ_ERR_INVAL || status == MOSQ_ERR_MALFORMED_UTF8 || status == MOSQ_ERR_OVERSIZE_PACKET)
      settle(broker, letter->id = -1, FALSE);
    else if (status)
      return status;
  }
}

static int exchange(GstOmBroker *broker, struct mosquitto *client)
{
  int status = send_waiting(broker, client);
  if (status)
    return status;
  GPollFD waits[] = {{mosquitto_socket(client), G_IO_IN | (mosquitto_want_write(client) ? G_IO_OUT : 0)},
                     {broker->wake_fd, G_IO_IN}};
  if (waits[0].fd < 0)
    return MOSQ_ERR_CONN_LOST;
  g_poll(waits, G_N_ELEMENTS(waits), KEEPALIVE_SECONDS * 1000 / 3);
  if (waits[1].revents)
    eventfd_read(broker->wake_fd, &(eventfd_t){0});
  if (waits[0].revents & ~G_IO_OUT)
    status = mosquitto_loop_read(client, 1);
  if (!status && mosquitto_want_write(client))
    status = mosquitto_loop_write(client, 1);
  return status ? status : mosquitto_loop_misc(client);
}

static int converse(GstOmBroker *broker, struct mosquitto *client)
{
  int status = configure(broker, client);
  if (status || !set_connecting(broker, TRUE))
    return status;
  status = mosquitto_connect(client, broker->address.host, broker->address.port, KEEPALIVE_SECONDS);
  while (set_connecting(broker, FALSE) && !status)
    status = exchange(broker, client);
  return status ? status : mosquitto_disconnect(client);
}

/* Returns: whether the broker accepted the connection before it ended. */
static gboolean attempt(GstOmBroker *broker)
{
  struct mosquitto *client = mosquitto_new(NULL, TRUE, broker);
  int status = client ? converse(broker, client) : MOSQ_ERR_ERRNO;
  note_cause(broker, status == MOSQ_ERR_ERRNO ? g_strerror(errno) : mosquitto_strerror(status));
  mosquitto_destroy(client);

  g_autofree char *cause = g_steal_pointer(&broker->cause);
  if (g_str_has_suffix(cause, "."))
    cause[strlen(cause) - 1] = '\0';
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&broker->lock);
  gboolean accepted = broker->connected;
  broker->connected = FALSE;
  gst_om_outbox_recall(&broker->outbox);
  g_cond_broadcast(&broker->changed);
  if (g_strcmp0(cause, broker->outage) != 0) {
    g_free(broker->warning);
    broker->warning = g_strdup_printf(
        "no connection to the MQTT broker at %s port %d (%s); results are queued until there is one",
        broker->address.host, broker->address.port, cause);
    g_free(broker->outage);
    broker->outage = g_steal_pointer(&cause);
  }
  return accepted;
}

/* Returns: FALSE once the broker is being freed. */
static gboolean rest(GstOmBroker *broker, int milliseconds)
{
  /* Spread out, so that the cameras of a site do not all come back at once. */
  gint64 end = g_get_monotonic_time() + g_random_int_range(milliseconds * 500, milliseconds * 1000);
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&broker->lock);
  while (!broker->stopping && !broker->hurry && g_cond_wait_until(&broker->changed, &broker->lock, end))
    ;
  return !broker->stopping;
}

static gboolean take_hurry(GstOmBroker *broker)
{
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&broker->lock);
  gboolean hurry = broker->hurry;
  broker->hurry = FALSE;
  return hurry;
}

static gpointer run(gpointer data)
{
  GstOmBroker *broker = data;
  /* A write to a connection that the broker has closed must not end the process. */
  sigset_t pipe_signal;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, NULL);

  int delay = FIRST_RETRY_MS;
  do {
    gboolean hurry = take_hurry(broker);
    delay = attempt(broker) || hurry ? FIRST_RETRY_MS : MIN(2 * delay, LAST_RETRY_MS);
  } while (rest(broker, delay));
  g_atomic_rc_box_release_full(broker, broker_clear);
  return NULL;
}

static gboolean read_credentials(GstOmAddress *address, const GstOmBrokerSettings *settings, GError **error)
{
  if (settings->username) {
    g_free(address->username);
    address->username = g_strdup(settings->username);
  }
  if (settings->password_file) {
    g_free(address->password);
    address->password = om_text_read(settings->password_file, error);
    if (!address->password)
      return FALSE;
    address->password[strcspn(address->password, "\n")] = '\0';
  }
  return (address->username && *address->username) || !address->password ||
         om_fail(error, OM_ERROR_SETTINGS, "a password needs a user name; set username");
}

static gboolean check_tls_files(const GstOmBroker *broker, GError **error)
{
  const char *paths[] = {broker->ca_file, broker->cert_file, broker->key_file};
  for (guint i = 0; i < G_N_ELEMENTS(paths); i++) {
    if (paths[i] && !broker->address.tls)
      return om_fail(error, OM_ERROR_SETTINGS, "%s is of no use without TLS; begin location with mqtts://",
                     paths[i]);
    if (paths[i] && access(paths[i], R_OK) < 0)
      return om_fail(error, OM_ERROR_SETTINGS, "cannot read %s: %s", paths[i], g_strerror(errno));
  }
  return !broker->cert_file == !broker->key_file ||
         om_fail(error, OM_ERROR_SETTINGS, "set both of cert-file and key-file, or neither");
}

static gpointer start_library(gpointer data)
{
  mosquitto_lib_init();
  return NULL;
}

static gboolean start(GstOmBroker *broker, GError **error)
{
  static GOnce once = G_ONCE_INIT;
  g_once(&once, start_library, NULL);
  broker->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (broker->wake_fd < 0)
    return om_fail(error, OM_ERROR_LIMIT, "cannot start the MQTT client: %s", g_strerror(errno));
  broker->thread = g_thread_try_new("om-mqtt", run, g_atomic_rc_box_acquire(broker), error);
  if (!broker->thread)
    g_atomic_rc_box_release(broker);
  return broker->thread != NULL;
}

GstOmBroker *gst_om_broker_new(const GstOmBrokerSettings *settings, GError **error)
{
  GstOmBroker *broker = g_atomic_rc_box_new0(GstOmBroker);
  g_mutex_init(&broker->lock);
  g_cond_init(&broker->changed);
  broker->wake_fd = -1;
  broker->outbox.capacity = settings->queue_size;
  broker->ca_file = g_strdup(settings->ca_file);
  broker->cert_file = g_strdup(settings->cert_file);
  broker->key_file = g_strdup(settings->key_file);
  if (gst_om_address_parse(&broker->address, settings->location, error) &&
      read_credentials(&broker->address, settings, error) && check_tls_files(broker, error) &&
      start(broker, error))
    return broker;
  g_atomic_rc_box_release_full(broker, broker_clear);
  return NULL;
}

void gst_om_broker_free(GstOmBroker *broker)
{
  g_mutex_lock(&broker->lock);
  broker->stopping = TRUE;
  g_cond_broadcast(&broker->changed);
  /* OpenSSL frees its state when the process exits, so the thread must not be left inside it. One that takes
   * longer than this is waiting for the network. */
  const gint64 end = g_get_monotonic_time() + (gint64)TLS_STOP_SECONDS * G_USEC_PER_SEC;
  while (broker->address.tls && broker->connecting && g_cond_wait_until(&broker->changed, &broker->lock, end))
    continue;
  gboolean may_block = broker->connecting;
  g_mutex_unlock(&broker->lock);
  eventfd_write(broker->wake_fd, 1);
  if (may_block)
    g_thread_unref(broker->thread);
  else
    g_thread_join(broker->thread);
  g_atomic_rc_box_release_full(broker, broker_clear);
}

void gst_om_broker_send(GstOmBroker *broker, const char *stream, const GString *message, gboolean has_events)
{
  if (g_strcmp0(stream, broker->stream) != 0) {
    g_free(broker->stream);
    broker->stream = g_strdup(stream);
    g_autofree char *topic = gst_om_address_make_topic(&broker->address, stream);
    g_clear_pointer(&broker->topic, g_ref_string_release);
    broker->topic = g_ref_string_new(topic);
  }
  g_mutex_lock(&broker->lock);
  gst_om_outbox_add(&broker->outbox, broker->topic, message, has_events);
  g_mutex_unlock(&broker->lock);
  eventfd_write(broker->wake_fd, 1);
}

gboolean gst_om_broker_flush(GstOmBroker *broker, gint64 patience, GCancellable *cancellable)
{
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&broker->lock);
  broker->hurry = TRUE;
  broker->next_loss_warning = 0;
  g_cond_broadcast(&broker->changed);
  gint64 now = g_get_monotonic_time(), end = now + patience;
  while (gst_om_outbox_get_length(&broker->outbox) && now < end && !g_cancellable_is_cancelled(cancellable)) {
    guint64 delivered = broker->outbox.delivered;
    g_cond_wait_until(&broker->changed, &broker->lock, MIN(end, now + 50 * G_TIME_SPAN_MILLISECOND));
    now = g_get_monotonic_time();
    if (broker->outbox.delivered != delivered)
      end = now + patience;
  }
  return gst_om_outbox_get_length(&broker->outbox) == 0;
}

char *gst_om_broker_take_warning(GstOmBroker *broker)
{
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&broker->lock);
  if (broker->warning)
    return g_steal_pointer(&broker->warning);
  const GstOmOutbox *outbox = &broker->outbox;
  if (outbox->dropped == broker->dropped_when_warned || g_get_monotonic_time() < broker->next_loss_warning)
    return NULL;
  broker->dropped_when_warned = outbox->dropped;
  broker->next_loss_warning = g_get_monotonic_time() + LOSS_WARNING_SECONDS * G_TIME_SPAN_SECOND;
  return g_strdup_printf("%" G_GUINT64_FORMAT
                         " messages for the MQTT broker have been dropped, %" G_GUINT64_FORMAT
                         " of them with events; raise queue-size or set frames=events",
                         outbox->dropped, outbox->dropped_with_events);
}

GstOmBrokerTotals gst_om_broker_get_totals(GstOmBroker *broker)
{
  g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&broker->lock);
  const GstOmOutbox *outbox = &broker->outbox;
  return (GstOmBrokerTotals){broker->connected, broker->outage != NULL, gst_om_outbox_get_length(outbox),
                             outbox->delivered, outbox->dropped,        outbox->dropped_with_events};
}
