/* What the commands that run a model share. */
#pragma once

#include "tool.h"

#include <om/model.h>

/* The device options as they were typed. */
typedef struct {
  char *device, *precision;
  int threads;
} ToolDevice;

#define TOOL_DEVICE_ENTRIES(to)                                                                              \
  {"device", 'd', 0, G_OPTION_ARG_STRING, &(to).device, "auto (the default), cpu, ascend:0 or ascend:0,1",   \
   "DEVICE"},                                                                                                \
      {"precision", 0, 0, G_OPTION_ARG_STRING, &(to).precision, "f32 (the default) or bf16", "TYPE"},        \
  {                                                                                                          \
    "threads", 't', 0, G_OPTION_ARG_INT, &(to).threads, "CPU cores to use (default: all)", "N"               \
  }

void tool_device_clear(ToolDevice *device);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ToolDevice, tool_device_clear)

/* @warning: (nullable) about the model at @path */
void tool_warn(const char *path, const char *warning);

/* Prints any warning. Returns: (transfer full) (nullable) */
OmModel *tool_load_model(const char *path, const ToolDevice *device, GError **error);

/* Reads one .npy file for each input of @model, in order, and converts it to that input's type where no value
 * would change by more than rounding. @paths: (nullable)
 * Returns: (transfer full) (nullable) (element-type OmTensor) */
GPtrArray *tool_load_inputs(OmModel *model, char **paths, GError **error);
