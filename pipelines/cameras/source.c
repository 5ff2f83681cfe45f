#include "source.h"

#include <gio/gio.h>
#include <gst/app/app.h>
#include <gst/video/video.h>

#define READ_WAIT (100 * GST_MSECOND)
/* A camera's clock may run slow by one part in this many without its frames seeming late. */
#define DRIFT 1000

struct Source {
  const SourceSettings *settings;
  GstElement *pipeline;
  GstElement *sink;
  gboolean started;
  gint64 last_arrival; /* or the time of opening */
  gboolean has_offset;
  gint64 offset; /* from the stream's timestamps to the monotonic clock */
  gboolean has_video;
  gint awaits_packets; /* atomic: RTSP, until the first one comes */
  gint untrusted;      /* atomic: RTSP, its certificate was refused */
};

static gboolean is_video_stream(GstElement *rtspsrc, guint index, GstCaps *caps, gpointer unused)
{
  return g_strcmp0(gst_structure_get_string(gst_caps_get_structure(caps, 0), "media"), "video") == 0;
}

static void note_packets(GstElement *rtspsrc, GstPad *pad, Source *self)
{
  g_atomic_int_set(&self->awaits_packets, FALSE);
}

/* Called only for a certificate that has failed verification. */
static gboolean refuse_certificate(GstElement *rtspsrc, GTlsConnection *connection,
                                   GTlsCertificate *certificate, GTlsCertificateFlags faults, Source *self)
{
  g_atomic_int_set(&self->untrusted, TRUE);
  return FALSE;
}

static void set_up_receiver(GstElement *decoder, GObject *receiver, Source *self)
{
  const SourceSettings *settings = self->settings;
  if (settings->username && g_object_class_find_property(G_OBJECT_GET_CLASS(receiver), "user-pw"))
    g_object_set(receiver, "user-id", settings->username, "user-pw",
                 settings->password ? settings->password : "", NULL);
  if (!g_str_equal(G_OBJECT_TYPE_NAME(receiver), "GstRTSPSrc"))
    return;
  g_object_set(receiver, "latency", settings->latency, NULL);
  gst_util_set_object_arg(receiver, "protocols", settings->udp ? "udp+udp-mcast" : "tcp+http+tls");
  g_signal_connect(receiver, "select-stream", G_CALLBACK(is_video_stream), NULL);
  g_signal_connect(receiver, "pad-added", G_CALLBACK(note_packets), self);
  g_atomic_int_set(&self->awaits_packets, TRUE);
  g_signal_connect(receiver, "accept-certificate", G_CALLBACK(refuse_certificate), self);
  if (settings->ca_file) {
    g_autoptr(GTlsDatabase) authorities = g_tls_file_database_new(settings->ca_file, NULL);
    g_object_set(receiver, "tls-database", authorities, NULL);
  }
}

/* Only the first video links. */
static void link_video(GstElement *decoder, GstPad *pad, Source *self)
{
  g_autoptr(GstPad) target = gst_element_get_static_pad(self->sink, "sink");
  gst_pad_link(pad, target);
}

/* Saves the decoder a copy of each frame. */
static GstPadProbeReturn accept_strides(GstPad *pad, GstPadProbeInfo *info, gpointer unused)
{
  GstQuery *query = gst_pad_probe_info_get_query(info);
  if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION)
    return GST_PAD_PROBE_OK;
  gst_query_add_allocation_meta(query, GST_VIDEO_META_API_TYPE, NULL);
  return GST_PAD_PROBE_HANDLED;
}

Source *source_open(const SourceSettings *settings)
{
  Source *self = g_new0(Source, 1);
  self->settings = settings;
  self->last_arrival = g_get_monotonic_time();
  self->pipeline = gst_object_ref_sink(gst_pipeline_new(NULL));
  g_autoptr(GstCaps) video = gst_caps_new_empty_simple("video/x-raw");
  GstElement *decoder = gst_element_factory_make_full("uridecodebin", "uri", settings->uri, NULL);
  self->sink = gst_element_factory_make_full("appsink", "caps", video, "max-buffers", 2, "sync", FALSE,
                                             "enable-last-sample", FALSE, NULL);
  gst_bin_add_many(GST_BIN(self->pipeline), decoder, self->sink, NULL);
  g_signal_connect(decoder, "source-setup", G_CALLBACK(set_up_receiver), self);
  g_signal_connect(decoder, "pad-added", G_CALLBACK(link_video), self);
  g_autoptr(GstPad) pad = gst_element_get_static_pad(self->sink, "sink");
  gst_pad_add_probe(pad, GST_PAD_PROBE_TYPE_QUERY_DOWNSTREAM | GST_PAD_PROBE_TYPE_PUSH, accept_strides, NULL,
                    NULL);

  GstStateChangeReturn paused = gst_element_set_state(self->pipeline, GST_STATE_PAUSED);
  /* What is not live, such as a file or HLS, plays at its own speed. */
  g_object_set(self->sink, "sync", paused != GST_STATE_CHANGE_NO_PREROLL, NULL);
  self->started = paused != GST_STATE_CHANGE_FAILURE &&
                  gst_element_set_state(self->pipeline, GST_STATE_PLAYING) != GST_STATE_CHANGE_FAILURE;
  return self;
}

void source_close(Source *self)
{
  gst_element_set_state(self->pipeline, GST_STATE_NULL);
  gst_object_unref(self->pipeline);
  g_free(self);
}

/* An element's own words may quote the address, or what the camera answered, so none of them is used. */
static char *explain(Source *self, const GError *cause)
{
  gboolean lacks_plugin = g_error_matches(cause, GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN) ||
                          g_error_matches(cause, GST_STREAM_ERROR, GST_STREAM_ERROR_CODEC_NOT_FOUND);
  if (g_atomic_int_get(&self->untrusted))
    return g_strdup(
        "its certificate is not trusted; check ca-file, and that the host in uri is the one it names");
  if (g_error_matches(cause, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_AUTHORIZED))
    return g_strdup("the login was refused; check the user name and password");
  if (g_error_matches(cause, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND))
    return g_strdup("there is no such stream; check the path in uri");
  if (g_error_matches(cause, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_OPEN_READ) ||
      g_error_matches(cause, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_OPEN_READ_WRITE))
    return g_strdup("cannot connect; check the camera, and the host and port in uri");
  /* rtspsrc reports a refused transport as a missing plugin, and a blocked one as a failure to read. */
  if (g_atomic_int_get(&self->awaits_packets) &&
      (lacks_plugin || g_error_matches(cause, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_READ)))
    return g_strdup(self->settings->udp ? "no video comes over UDP; try transport=tcp"
                                        : "no video comes over TCP; try transport=udp");
  if (cause->domain == GST_RESOURCE_ERROR)
    return g_strdup("the connection broke");
  if (lacks_plugin)
    return g_strdup("it sends no video that can be decoded here; install GStreamer's libav and bad plugins");
  g_autofree char *kind = gst_error_get_message(cause->domain, cause->code);
  return g_strdup_printf("its video cannot be read (%s)", kind);
}

static gboolean check_bus(Source *self, GError **error)
{
  g_autoptr(GstMessage) message = gst_bus_pop_filtered(GST_ELEMENT_BUS(self->pipeline), GST_MESSAGE_ERROR);
  if (!message)
    return self->started || om_fail(error, OM_ERROR_INVALID, "its source does not start; check uri");
  g_autoptr(GError) cause = NULL;
  gst_message_parse_error(message, &cause, NULL);
  g_autofree char *text = explain(self, cause);
  return om_fail(error, OM_ERROR_INVALID, "%s", text);
}

/* The frame that came soonest for its timestamp ties the camera's clock to ours. Frames then keep their
 * spacing through bursts, and the two clocks never drift apart. */
static gint64 to_monotonic(Source *self, GstSample *sample, gint64 now)
{
  GstClockTime pts = GST_BUFFER_PTS(gst_sample_get_buffer(sample));
  const GstSegment *segment = gst_sample_get_segment(sample);
  GstClockTime running = segment->format == GST_FORMAT_TIME
                             ? gst_segment_to_running_time(segment, GST_FORMAT_TIME, pts)
                             : GST_CLOCK_TIME_NONE;
  if (!GST_CLOCK_TIME_IS_VALID(running))
    return now;
  gint64 stamp = GST_TIME_AS_USECONDS(running), offset = now - stamp;
  self->offset = self->has_offset ? MIN(offset, self->offset + (now - self->last_arrival) / DRIFT) : offset;
  self->has_offset = TRUE;
  return stamp + self->offset;
}

gboolean source_read(Source *self, SourceFrame *frame, GError **error)
{
  *frame = (SourceFrame){0};
  if (!check_bus(self, error))
    return FALSE;
  g_autoptr(GstSample) sample = gst_app_sink_try_pull_sample(GST_APP_SINK(self->sink), READ_WAIT);
  guint timeout = self->settings->timeout;
  gint64 now = g_get_monotonic_time(), oldest = now - timeout * G_TIME_SPAN_MILLISECOND;
  if (!sample && gst_app_sink_is_eos(GST_APP_SINK(self->sink)))
    return check_bus(self, error) && om_fail(error, OM_ERROR_INVALID, "the stream ended");
  if (!sample)
    return self->last_arrival >= oldest ||
           om_fail(error, OM_ERROR_LIMIT, "%s: no frame for %u ms",
                   self->has_video ? "it went silent" : "it does not answer", timeout);

  frame->time = to_monotonic(self, sample, now);
  self->last_arrival = now;
  self->has_video = TRUE;
  /* The backlog is in the receiver, which has no bound of its own. */
  if (frame->time < oldest)
    return om_fail(error, OM_ERROR_LIMIT,
                   "its frames are over %u ms late, so they come faster than they are decoded; lower its "
                   "resolution or frame rate",
                   timeout);
  frame->sample = g_steal_pointer(&sample);
  return TRUE;
}
