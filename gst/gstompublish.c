/**
 * SECTION:element-ompublish
 *
 * Writes each frame's results, as JSON or protobuf, to a file, standard output or an MQTT broker, and passes
 * the frame on.
 *
 * |[
 * gst-launch-1.0 filesrc location=street.mp4 ! decodebin ! ominfer model=yolox_nano.om ! omtensordec \
 *     ! ompublish location=objects.jsonl ! fakesink
 * ]| Writes one line of JSON for each frame.
 *
 * Since: 0.1
 */
#include "gstompublish.h"

#include "message.h"
#include "publish/address.h"
#include "publish/broker.h"
#include "publish/file.h"
#include "publish/record.h"

#define DEFAULT_LOCATION "-"
#define DEFAULT_QUEUE_SIZE 10000
#define DEFAULT_FLUSH_TIMEOUT 3000

typedef enum { FORMAT_JSON, FORMAT_PROTOBUF } Format;
typedef enum { FRAMES_ALL, FRAMES_EVENTS } Frames;

enum {
  PROP_LOCATION = 1,
  PROP_USERNAME,
  PROP_PASSWORD_FILE,
  PROP_CA_FILE,
  PROP_CERT_FILE,
  PROP_KEY_FILE,
  PROP_FORMAT,
  PROP_TENSORS,
  PROP_FRAMES,
  PROP_APPEND,
  PROP_QUEUE_SIZE,
  PROP_FLUSH_TIMEOUT,
  PROP_STATS,
};

typedef struct {
  Format format;
  Frames frames;
  gboolean tensors, append;
  guint flush_timeout;
} Options;

struct _GstOmPublish {
  GstOmFilter parent;
  /* object lock */
  GstOmBrokerSettings settings;
  gboolean settings_changed; /* since @broker was made */
  Options options;
  GstOmBrokerTotals last_totals;
  GstOmBroker *broker; /* set under the lock, and only while no data flows */
  gboolean stopping;

  GCancellable *cancellable; /* ends a wait for the pipe or the broker, on a flush or a stop */
  GstBus *bus;               /* (nullable) the pipeline's, while a file is open */
  gint saw_error;            /* atomic: on @bus */
  /* streaming thread */
  Options active;
  GstOmFile *file;
  GstOmRecord record;
  GString *message;
  guint64 frames;
  gboolean flushed; /* nothing was sent since the last wait for the broker */
};

G_DEFINE_TYPE(GstOmPublish, gst_om_publish, GST_TYPE_OM_FILTER)
GST_ELEMENT_REGISTER_DEFINE(ompublish, "ompublish", GST_RANK_NONE, GST_TYPE_OM_PUBLISH);

static void gst_om_publish_pass_on_warnings(GstOmPublish *self)
{
  for (char *text; (text = gst_om_broker_take_warning(self->broker)); g_free(text))
    GST_ELEMENT_WARNING(self, RESOURCE, WRITE, ("%s", text), (NULL));
}

static gboolean gst_om_publish_process(GstOmFilter *filter, GstBuffer *buffer, GError **error)
{
  GstOmPublish *self = GST_OM_PUBLISH(filter);
  GstOmRecord *record = &self->record;
  gst_om_record_read(record, buffer, self->frames++, self->active.tensors);
  record->width = filter->info.width;
  record->height = filter->info.height;

  g_string_truncate(self->message, 0);
  if (self->active.frames == FRAMES_ALL || record->events->len) {
    if (self->active.format == FORMAT_JSON)
      gst_om_record_write_json(record, self->message, self->file != NULL);
    else
      gst_om_record_write_protobuf(record, self->message, self->file != NULL);
  }
  if (self->file)
    return gst_om_file_write(self->file, self->message->str, self->message->len, self->cancellable, error);
  if (self->message->len) {
    gst_om_broker_send(self->broker, record->stream ? record->stream : GST_OBJECT_NAME(self), self->message,
                       record->events->len > 0);
    self->flushed = FALSE;
  }
  gst_om_publish_pass_on_warnings(self);
  return TRUE;
}

static void gst_om_publish_flush(GstOmPublish *self, guint milliseconds, GCancellable *cancellable)
{
  if (self->flushed)
    return;
  gboolean empty = gst_om_broker_flush(self->broker, milliseconds * G_TIME_SPAN_MILLISECOND, cancellable);
  if (g_cancellable_is_cancelled(cancellable))
    return;
  self->flushed = TRUE;
  gst_om_publish_pass_on_warnings(self);
  if (!empty)
    GST_ELEMENT_WARNING(
        self, RESOURCE, WRITE,
        ("%u messages have not reached the MQTT broker, and are lost unless it takes them before "
         "this pipeline is destroyed",
         gst_om_broker_get_totals(self->broker).queued),
        (NULL));
}

static void gst_om_publish_note_error(GstOmPublish *self)
{
  g_atomic_int_set(&self->saw_error, TRUE);
}

/* A source ends the stream after an error too, and only the bus tells that from a stream without frames. */
static void gst_om_publish_watch_bus(GstOmPublish *self)
{
  g_autoptr(GstObject) top = gst_object_ref(GST_OBJECT(self));
  for (GstObject *parent; (parent = gst_object_get_parent(top)); top = parent)
    gst_object_unref(top);
  g_atomic_int_set(&self->saw_error, FALSE);
  self->bus = gst_element_get_bus(GST_ELEMENT(top));
  if (!self->bus)
    return;
  g_signal_connect_object(self->bus, "sync-message::error", G_CALLBACK(gst_om_publish_note_error), self,
                          G_CONNECT_SWAPPED);
  gst_bus_enable_sync_message_emission(self->bus);
}

static void gst_om_publish_leave_bus(GstOmPublish *self)
{
  if (!self->bus)
    return;
  gst_bus_disable_sync_message_emission(self->bus);
  g_signal_handlers_disconnect_by_func(self->bus, gst_om_publish_note_error, self);
  gst_clear_object(&self->bus);
}

/* After a run that succeeded, a file holds that run's results alone, even if there are none. */
static void gst_om_publish_end_file(GstOmPublish *self)
{
  g_autoptr(GError) error = NULL;
  if (self->frames == 0 && !g_atomic_int_get(&self->saw_error) &&
      !gst_om_file_write(self->file, "", 0, self->cancellable, &error))
    gst_om_stop_flow(GST_ELEMENT(self), error);
}

static gboolean gst_om_publish_sink_event(GstBaseTransform *transform, GstEvent *event)
{
  GstOmPublish *self = GST_OM_PUBLISH(transform);
  switch (GST_EVENT_TYPE(event)) {
  case GST_EVENT_FLUSH_START:
    g_cancellable_cancel(self->cancellable);
    break;
  case GST_EVENT_FLUSH_STOP:
    GST_OBJECT_LOCK(self);
    if (!self->stopping)
      g_cancellable_reset(self->cancellable);
    GST_OBJECT_UNLOCK(self);
    break;
  case GST_EVENT_EOS:
    if (self->file)
      gst_om_publish_end_file(self);
    else if (self->broker)
      gst_om_publish_flush(self, self->active.flush_timeout, self->cancellable);
    break;
  default:
    break;
  }
  return GST_BASE_TRANSFORM_CLASS(gst_om_publish_parent_class)->sink_event(transform, event);
}

/* With the object lock. */
static void gst_om_publish_drop_broker(GstOmPublish *self)
{
  if (!self->broker)
    return;
  self->last_totals = gst_om_broker_get_totals(self->broker);
  self->last_totals.connected = FALSE;
  g_clear_pointer(&self->broker, gst_om_broker_free);
}

/* With the object lock. */
static gboolean gst_om_publish_open(GstOmPublish *self, GError **error)
{
  const char *location = self->settings.location;
  if (self->settings_changed)
    gst_om_publish_drop_broker(self);
  self->settings_changed = FALSE;
  if (!location || !*location)
    return om_fail(error, OM_ERROR_SETTINGS,
                   "location is empty; set it to a file, \"-\" or mqtt://host/topic");
  if (!gst_om_location_is_address(location))
    self->file = gst_om_file_open(location, self->options.append, error);
  else if (!self->broker)
    self->broker = gst_om_broker_new(&self->settings, error);
  return self->file || self->broker;
}

static gboolean gst_om_publish_start(GstBaseTransform *transform)
{
  GstOmPublish *self = GST_OM_PUBLISH(transform);
  g_autoptr(GError) error = NULL;
  g_cancellable_reset(self->cancellable);
  self->frames = 0;
  self->flushed = TRUE;
  GST_OBJECT_LOCK(self);
  self->stopping = FALSE;
  self->active = self->options;
  gboolean opened = gst_om_publish_open(self, &error);
  GST_OBJECT_UNLOCK(self);
  if (self->file)
    gst_om_publish_watch_bus(self);
  return opened || gst_om_filter_fail(&self->parent, error);
}

static gboolean gst_om_publish_stop(GstBaseTransform *transform)
{
  GstOmPublish *self = GST_OM_PUBLISH(transform);
  gst_om_publish_leave_bus(self);
  g_clear_pointer(&self->file, gst_om_file_close);
  if (!self->broker)
    return TRUE;
  GstOmBrokerTotals totals = gst_om_broker_get_totals(self->broker);
  gst_om_publish_flush(self, totals.unreachable ? 0 : self->active.flush_timeout, NULL);
  /* A queue that is not empty lives on, so that restarting a camera during an outage loses nothing. */
  GST_OBJECT_LOCK(self);
  if (gst_om_broker_get_totals(self->broker).queued == 0)
    gst_om_publish_drop_broker(self);
  GST_OBJECT_UNLOCK(self);
  return TRUE;
}

static GstStateChangeReturn gst_om_publish_change_state(GstElement *element, GstStateChange transition)
{
  GstOmPublish *self = GST_OM_PUBLISH(element);
  if (transition == GST_STATE_CHANGE_PAUSED_TO_READY) {
    GST_OBJECT_LOCK(self);
    self->stopping = TRUE;
    GST_OBJECT_UNLOCK(self);
    g_cancellable_cancel(self->cancellable);
  }
  return GST_ELEMENT_CLASS(gst_om_publish_parent_class)->change_state(element, transition);
}

static char **text_property(GstOmBrokerSettings *settings, guint id)
{
  char **fields[] = {[PROP_LOCATION] = &settings->location,           [PROP_USERNAME] = &settings->username,
                     [PROP_PASSWORD_FILE] = &settings->password_file, [PROP_CA_FILE] = &settings->ca_file,
                     [PROP_CERT_FILE] = &settings->cert_file,         [PROP_KEY_FILE] = &settings->key_file};
  return fields[id];
}

static void gst_om_publish_set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
  GstOmPublish *self = GST_OM_PUBLISH(object);
  GST_OBJECT_LOCK(self);
  switch (id) {
  case PROP_FORMAT:
    self->options.format = g_value_get_enum(value);
    break;
  case PROP_TENSORS:
    self->options.tensors = g_value_get_boolean(value);
    break;
  case PROP_FRAMES:
    self->options.frames = g_value_get_enum(value);
    break;
  case PROP_APPEND:
    self->options.append = g_value_get_boolean(value);
    break;
  case PROP_QUEUE_SIZE:
    self->settings_changed |= self->settings.queue_size != g_value_get_uint(value);
    self->settings.queue_size = g_value_get_uint(value);
    break;
  case PROP_FLUSH_TIMEOUT:
    self->options.flush_timeout = g_value_get_uint(value);
    break;
  default:
    self->settings_changed |= g_strcmp0(*text_property(&self->settings, id), g_value_get_string(value)) != 0;
    gst_om_set_string(text_property(&self->settings, id), value);
  }
  GST_OBJECT_UNLOCK(self);
}

static GstStructure *make_stats(GstOmBrokerTotals totals)
{
  return gst_structure_new("ompublish-stats", "connected", G_TYPE_BOOLEAN, totals.connected, "queued",
                           G_TYPE_UINT, totals.queued, "delivered", G_TYPE_UINT64, totals.delivered,
                           "dropped", G_TYPE_UINT64, totals.dropped, "dropped-with-events", G_TYPE_UINT64,
                           totals.dropped_with_events, NULL);
}

static void gst_om_publish_get_property(GObject *object, guint id, GValue *value, GParamSpec *spec)
{
  GstOmPublish *self = GST_OM_PUBLISH(object);
  GST_OBJECT_LOCK(self);
  switch (id) {
  case PROP_LOCATION:
    g_value_take_string(value, gst_om_location_hide_credentials(self->settings.location));
    break;
  case PROP_FORMAT:
    g_value_set_enum(value, self->options.format);
    break;
  case PROP_TENSORS:
    g_value_set_boolean(value, self->options.tensors);
    break;
  case PROP_FRAMES:
    g_value_set_enum(value, self->options.frames);
    break;
  case PROP_APPEND:
    g_value_set_boolean(value, self->options.append);
    break;
  case PROP_QUEUE_SIZE:
    g_value_set_uint(value, self->settings.queue_size);
    break;
  case PROP_FLUSH_TIMEOUT:
    g_value_set_uint(value, self->options.flush_timeout);
    break;
  case PROP_STATS:
    g_value_take_boxed(value,
                       make_stats(self->broker ? gst_om_broker_get_totals(self->broker) : self->last_totals));
    break;
  default:
    g_value_set_string(value, *text_property(&self->settings, id));
  }
  GST_OBJECT_UNLOCK(self);
}

static void gst_om_publish_finalize(GObject *object)
{
  GstOmPublish *self = GST_OM_PUBLISH(object);
  g_clear_pointer(&self->broker, gst_om_broker_free);
  for (guint id = PROP_LOCATION; id <= PROP_KEY_FILE; id++)
    g_free(*text_property(&self->settings, id));
  g_object_unref(self->cancellable);
  gst_om_record_clear(&self->record);
  g_string_free(self->message, TRUE);
  G_OBJECT_CLASS(gst_om_publish_parent_class)->finalize(object);
}

static void gst_om_publish_install_properties(GObjectClass *object_class)
{
  static const GEnumValue formats[] = {{FORMAT_JSON, "One line of JSON a frame", "json"},
                                       {FORMAT_PROTOBUF, "om.results.v1.Frame", "protobuf"},
                                       {0}};
  static const GEnumValue frames[] = {
      {FRAMES_ALL, "Every frame", "all"}, {FRAMES_EVENTS, "Frames with events from omcount", "events"}, {0}};
  const GParamFlags flags = GST_OM_PARAM_READY;
  GParamSpec *properties[] = {
      [PROP_LOCATION] =
          g_param_spec_string("location", "Location",
                              "A file, \"-\" for standard output, mqtt://host/topic or mqtts://host/topic; "
                              "{stream} in the topic stands for the stream's name",
                              DEFAULT_LOCATION, flags),
      [PROP_USERNAME] =
          g_param_spec_string("username", "User name", "MQTT: the user to log in as", NULL, flags),
      [PROP_PASSWORD_FILE] = g_param_spec_string(
          "password-file", "Password file", "MQTT: a file whose first line is the password", NULL, flags),
      [PROP_CA_FILE] = g_param_spec_string(
          "ca-file", "CA file", "MQTT: PEM certificates to trust in place of the system's", NULL, flags),
      [PROP_CERT_FILE] = g_param_spec_string("cert-file", "Certificate file",
                                             "MQTT: this client's PEM certificate", NULL, flags),
      [PROP_KEY_FILE] = g_param_spec_string("key-file", "Key file",
                                            "MQTT: the unencrypted PEM key of cert-file", NULL, flags),
      [PROP_FORMAT] =
          g_param_spec_enum("format", "Format", "How results are encoded",
                            g_enum_register_static("GstOmPublishFormat", formats), FORMAT_JSON, flags),
      [PROP_TENSORS] =
          g_param_spec_boolean("tensors", "Tensors", "Include the models' raw outputs", FALSE, flags),
      [PROP_FRAMES] =
          g_param_spec_enum("frames", "Frames", "Which frames are published",
                            g_enum_register_static("GstOmPublishFrames", frames), FRAMES_ALL, flags),
      [PROP_APPEND] = g_param_spec_boolean(
          "append", "Append", "Add to the file instead of replacing what it holds", FALSE, flags),
      [PROP_QUEUE_SIZE] =
          g_param_spec_uint("queue-size", "Queue size",
                            "MQTT: messages kept while the broker is away or slow, up to 64 MiB in all", 1,
                            G_MAXUINT, DEFAULT_QUEUE_SIZE, flags),
      [PROP_FLUSH_TIMEOUT] = g_param_spec_uint(
          "flush-timeout", "Flush timeout",
          "MQTT: milliseconds that the end of the stream waits for a broker that takes nothing", 0, G_MAXUINT,
          DEFAULT_FLUSH_TIMEOUT, flags),
      [PROP_STATS] = g_param_spec_boxed(
          "stats", "Statistics",
          "MQTT: connected, and messages queued, delivered, dropped and dropped-with-events",
          GST_TYPE_STRUCTURE, G_PARAM_READABLE | G_PARAM_STATIC_STRINGS),
  };
  g_object_class_install_properties(object_class, G_N_ELEMENTS(properties), properties);
}

static void gst_om_publish_class_init(GstOmPublishClass *klass)
{
  GObjectClass *object_class = G_OBJECT_CLASS(klass);
  object_class->set_property = gst_om_publish_set_property;
  object_class->get_property = gst_om_publish_get_property;
  object_class->finalize = gst_om_publish_finalize;
  gst_om_publish_install_properties(object_class);

  gst_element_class_set_static_metadata(GST_ELEMENT_CLASS(klass), "Result publisher", "Filter/Analyzer/Video",
                                        "Writes results to a file, standard output or an MQTT broker",
                                        "gst-om");
  GST_ELEMENT_CLASS(klass)->change_state = GST_DEBUG_FUNCPTR(gst_om_publish_change_state);
  GST_BASE_TRANSFORM_CLASS(klass)->start = GST_DEBUG_FUNCPTR(gst_om_publish_start);
  GST_BASE_TRANSFORM_CLASS(klass)->stop = GST_DEBUG_FUNCPTR(gst_om_publish_stop);
  GST_BASE_TRANSFORM_CLASS(klass)->sink_event = GST_DEBUG_FUNCPTR(gst_om_publish_sink_event);
  klass->parent_class.process = GST_DEBUG_FUNCPTR(gst_om_publish_process);
  gst_om_filter_class_add_pads(&klass->parent_class, gst_caps_from_string(GST_OM_ANY_VIDEO));
}

static void gst_om_publish_init(GstOmPublish *self)
{
  self->settings = (GstOmBrokerSettings){g_strdup(DEFAULT_LOCATION), .queue_size = DEFAULT_QUEUE_SIZE};
  self->options.flush_timeout = DEFAULT_FLUSH_TIMEOUT;
  self->cancellable = g_cancellable_new();
  gst_om_record_init(&self->record);
  self->message = g_string_new(NULL);
  gst_base_transform_set_passthrough(GST_BASE_TRANSFORM(self), TRUE);
}
