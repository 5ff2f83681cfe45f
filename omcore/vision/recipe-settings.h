/* The settings of a recipe, gathered from their sources in order: the first to offer one keeps it. */
#pragma once

#include "vision/family.h"

typedef enum {
  OM_KEY_FAMILY,
  OM_KEY_CHANNEL_ORDER,
  OM_KEY_MEAN,
  OM_KEY_STD,
  OM_KEY_FIT,
  OM_KEY_PAD_VALUE,
  OM_KEY_INPUT_SIZE,
  OM_KEY_MAX_INPUT_SIZE,
  OM_KEY_SIZE_MULTIPLE,
  OM_KEY_KEYPOINT_SHAPE,
  OM_KEY_CLASS_COUNT,
  OM_KEY_GROUP_ID,
  OM_N_KEYS
} OmKey;

/* Starts as all zero. */
typedef struct {
  char *text[OM_N_KEYS]; /* NULL while a setting is unset, and its field below zero */
  const OmFamily *family;
  OmChannelOrder order;
  float mean[3], std[3];
  OmFit fit;
  float pad_value;
  int input_size[2], max_input_size[2]; /* width, height */
  int size_multiple;
  int keypoint_shape[2]; /* points, and values to a point */
  int class_count;       /* of a model whose outputs do not show it */
  GPtrArray *labels;
  char *labels_origin;
  char *unknown_task;           /* (nullable) one that Ultralytics' description names and no family decodes */
  const OmFamily *described_as; /* the family that the model's description gives, even if another was named */
} OmSettings;

void om_settings_clear(OmSettings *settings);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OmSettings, om_settings_clear)

/* As properties and files spell it. */
const char *om_key_name(OmKey key);

/* Each does nothing for a setting that is already set. @text may be NULL or empty. @origin (nullable) names
 * the source in messages. */
gboolean om_settings_offer(OmSettings *settings, OmKey key, const char *text, const char *origin,
                           GError **error);
gboolean om_settings_offer_all(OmSettings *settings, const OmRecipeSettings *offer, GError **error);
/* Only while there are none. Returns: FALSE if @labels (transfer full) is NULL, as after a failure to read.
 */
gboolean om_settings_take_labels(OmSettings *settings, GPtrArray *labels, const char *origin);

/* Reads up to @capacity finite numbers with any of @separators between them.
 * Returns: how many, or 0 if @text is anything else. */
guint om_parse_numbers(const char *text, const char *separators, double *numbers, guint capacity);

/* The sources. */
/* @path: (nullable) of labels that the user did not name, which must stay in the model's folder */
gboolean om_settings_offer_labels_beside(OmSettings *settings, const char *path, const char *model_path,
                                         GError **error);
gboolean om_settings_offer_modelinfo(OmSettings *settings, const char *path, const char *model_path,
                                     const char *input_name, GError **error);
gboolean om_settings_offer_ultralytics_file(OmSettings *settings, const char *path, GError **error);
gboolean om_settings_offer_ultralytics_metadata(OmSettings *settings, GHashTable *metadata, GError **error);
