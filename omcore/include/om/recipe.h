/* How to feed a model and read its outputs. Each setting comes from the first of these that has it: the
 * caller; a file beside the model; the model's own metadata or AIPP; its family, named or recognised.
 * Thread-safety: a recipe never changes, so any thread may use it. */
#pragma once

#include <om/info.h>
#include <om/prepare.h>

G_BEGIN_DECLS

/* Text as the user wrote it, named as the properties are. NULL or "" is unset. */
typedef struct {
  const char *family;
  const char *channel_order; /* "rgb" or "bgr" */
  const char *mean, *std;    /* one number or three: input = (pixel - mean) / std, on 0..255 */
  const char *fit;           /* "stretch", "letterbox", "top-left" or "crop" */
  const char *pad_value;     /* 0 to 255 */
  const char *input_size;    /* "WIDTHxHEIGHT" */
  const char *labels;        /* the path of a file with one label a line */
} OmRecipeSettings;

typedef struct OmRecipe OmRecipe;

/* Whatever stays unknown is refused with a message that names the property to set. @info is not kept.
 * @path: (nullable) the model's file, for the files beside it.
 * @settings: (nullable)
 * Returns: (transfer full) (nullable) */
OM_API OmRecipe *om_recipe_new(const OmModelInfo *info, const char *path, const OmRecipeSettings *settings,
                               GError **error) G_GNUC_WARN_UNUSED_RESULT;
OM_API OmRecipe *om_recipe_ref(OmRecipe *recipe);
/* Accepts NULL. */
OM_API void om_recipe_unref(OmRecipe *recipe);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmRecipe, om_recipe_unref)

/* Returns: (transfer none): a name that lasts as long as the process; "raw" if no decoder is known. */
OM_API const char *om_recipe_get_family(const OmRecipe *recipe);
/* Returns: (transfer none) (nullable) (element-type utf8): the interned labels that came with the model.
 * Without any, a decoder uses its family's own where the number of classes agrees. */
OM_API GPtrArray *om_recipe_get_labels(const OmRecipe *recipe);

/* What a model is given for frames of one geometry. Read only. */
typedef struct {
  guint image_input;
  OmImageFormat image; /* what the network expects there; with static AIPP, what the AIPP expects */
  OmFit fit;
  float pad_value;
  guint n_inputs;
  OmShape *shapes;   /* of each input, fully known, for one frame */
  OmTensor **values; /* of each input, the same for every frame; NULL at @image_input */
} OmFeed;

/* A model of dynamic size follows the input size of the recipe or else the aspect ratio of @frame, whose
 * pixels are not read. Pass NULL for crops, which then all get the family's usual size.
 * Returns: (transfer full) (nullable) */
OM_API OmFeed *om_feed_new(const OmRecipe *recipe, const OmFrame *frame, GError **error)
    G_GNUC_WARN_UNUSED_RESULT;
/* Accepts NULL. */
OM_API void om_feed_free(OmFeed *feed);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(OmFeed, om_feed_free)

/* What a conversion stores, so that the new file needs nothing beside it: whatever @settings, the
 * files beside @path and the metadata say, labels included. It fails for a setting that is wrong, but not for
 * one that is missing, since a model need not take pictures at all.
 * Returns: (transfer full) (nullable) (element-type utf8 utf8): entries to add to the model's metadata. */
OM_API GHashTable *om_recipe_make_metadata(const OmModelInfo *info, const char *path,
                                           const OmRecipeSettings *settings, GError **error)
    G_GNUC_WARN_UNUSED_RESULT;

/* The names under which GStreamer's own decoders look for an output. Static text. */
typedef struct {
  const char *group, *id;
  gboolean column_major; /* a label only: the bytes stay as they are */
} OmTensorId;

/* Those decoders undo no resize, so a name is offered only where their result would be right under @mapping.
 * They read float32.
 * Returns: FALSE if @output has none. */
OM_API gboolean om_recipe_get_tensor_id(const OmRecipe *recipe, guint output, const OmMapping *mapping,
                                        OmTensorId *id);

/* Returns: (transfer full): the names of all families, with commas between them. */
OM_API char *om_family_list(void);

G_END_DECLS
