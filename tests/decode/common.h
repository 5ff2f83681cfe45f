/* Models that exist only as descriptions and hand-made outputs, for tests of recipes and decoders. */
#pragma once

#include <om/decode.h>

/* "image:1,3,64,64:uint8 sizes:?,2:int64": name, shape and, unless it is float32, type of each tensor. A
 * semicolon stands for a colon in a name. */
OmModelInfo *make_info(const char *inputs, const char *outputs);

typedef struct {
  OmRecipe *recipe;
  GPtrArray *tensors; /* OmTensor, all zero to begin with */
  OmMapping mapping;  /* to begin with, that of a frame as large as the input */
  OmDecodeOptions options;
} Rig;

/* The input is float32 [1,3,@height,@width]. */
Rig *rig_new(const char *family, int width, int height, const char *outputs);
/* @info: (transfer full) */
Rig *rig_new_from_info(OmModelInfo *info, const OmRecipeSettings *settings);
void rig_free(Rig *rig);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rig, rig_free)

void rig_set_frame(Rig *rig, const OmFrame *frame);
/* Writes @values to an output, from element @start on and @step apart. */
void rig_write(Rig *rig, guint output, size_t start, size_t step, const float *values, size_t count);
#define RIG_WRITE(rig, output, start, step, ...)                                                             \
  rig_write(rig, output, start, step, (float[]){__VA_ARGS__}, G_N_ELEMENTS(((float[]){__VA_ARGS__})))
void rig_fill(Rig *rig, guint output, float value);

gboolean rig_run(Rig *rig, guint parent, OmResults *results, GError **error);
/* Asserts success. */
OmResults *rig_decode(Rig *rig);
/* Asserts a failure whose message contains @text. */
void rig_refuse(Rig *rig, const char *text);

#define BOX(...) (&(OmBox){__VA_ARGS__})

void assert_message(const GError *error, const char *text);
void assert_box(const OmBox *box, float x, float y, float width, float height);
/* Returns: the object. */
OmObject *assert_object(OmResults *results, guint index, const char *label, float score, const OmBox *box);
void assert_keypoint(const OmObject *object, guint index, float x, float y, float score);

/* Returns: the path, in a folder of the test's own. Both last until the test ends. */
const char *write_file(const char *name, const char *text);
