#include "message.h"

#include <gio/gio.h>
#include <om/error.h>

static int find_code(const GError *error, GQuark *domain)
{
  *domain = GST_RESOURCE_ERROR;
  if (g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOENT) ||
      g_error_matches(error, G_IO_ERROR, G_IO_ERROR_NOT_FOUND))
    return GST_RESOURCE_ERROR_NOT_FOUND;
  if (g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_NOSPC) ||
      g_error_matches(error, G_IO_ERROR, G_IO_ERROR_NO_SPACE))
    return GST_RESOURCE_ERROR_NO_SPACE_LEFT;
  if (g_error_matches(error, OM_ERROR, OM_ERROR_SETTINGS))
    return GST_RESOURCE_ERROR_SETTINGS;
  if (error->domain != OM_ERROR || error->code == OM_ERROR_DEVICE)
    return GST_RESOURCE_ERROR_FAILED;
  *domain = GST_STREAM_ERROR;
  return error->code == OM_ERROR_UNSUPPORTED ? GST_STREAM_ERROR_NOT_IMPLEMENTED : GST_STREAM_ERROR_FORMAT;
}

static void post(GstElement *element, GstMessageType type, GQuark domain, int code, const char *text)
{
  gst_element_message_full(element, type, domain, code, g_strdup(text), NULL, __FILE__, GST_FUNCTION,
                           __LINE__);
}

void gst_om_post(GstElement *element, GstMessageType type, const GError *error)
{
  GQuark domain;
  int code = find_code(error, &domain);
  post(element, type, domain, code, error->message);
}

void gst_om_warn(GstElement *element, const char *text)
{
  post(element, GST_MESSAGE_WARNING, GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_SETTINGS, text);
}

GstFlowReturn gst_om_stop_flow(GstElement *element, const GError *error)
{
  if (g_error_matches(error, G_IO_ERROR, G_IO_ERROR_CANCELLED))
    return GST_FLOW_FLUSHING;
  gst_om_post(element, GST_MESSAGE_ERROR, error);
  return GST_FLOW_ERROR;
}
