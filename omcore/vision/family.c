#include "vision/family.h"

#include "vision/decode.h"

#include <pthread.h>
#include <string.h>

#define IMAGENET_MEAN "123.675,116.28,103.53"
#define IMAGENET_STD "58.395,57.12,57.375"

#define PREPARE(...) (&(const OmRecipeSettings){NULL, __VA_ARGS__})
#define UNKNOWN PREPARE(NULL)
#define IMAGENET PREPARE("rgb", IMAGENET_MEAN, IMAGENET_STD, "stretch")
#define ULTRALYTICS PREPARE("rgb", "0", "255", "letterbox", "114")
#define MEGVII PREPARE("bgr", "0", "1", "top-left", "114")
#define RGB_FRACTIONS PREPARE("rgb", "0", "255", "stretch")
#define RGB_SIGNED PREPARE("rgb", "127.5", "127.5", "stretch")

#define ONE_ROW "one row of values"
#define MAPS "one output [1,C,H,W] or [1,H,W,C]"

/* clang-format off */
static const OmFamily built_in[] = {
  {"raw", NULL, UNKNOWN},
  {"yolox", NULL, MEGVII, om_decode_yolox, OM_LABELS_COCO,
   "one output [1,cells,5+classes]", om_looks_like_yolox, {640, 640}},
  {"yolox-decoded", NULL, MEGVII, om_decode_yolov5, OM_LABELS_COCO,
   "one output [1,cells,5+classes]", NULL, {640, 640}},
  /* Exports that declare a dynamic size often hold the grids for 640x640 as constants. */
  {"yolov5", "yolov6,yolov7", ULTRALYTICS, om_decode_yolov5, OM_LABELS_COCO,
   "a first output [1,candidates,5+classes]", om_looks_like_yolov5, {640, 640}, TRUE},
  {"yolov8", "yolov9,yolov10,yolo11,yolo12,yolo26", ULTRALYTICS, om_decode_yolov8, OM_LABELS_COCO,
   "one output [1,4+classes,cells] or [1,objects,6]", om_looks_like_yolov8, {640, 640}},
  {"yolov8-pose", "yolo11-pose,yolo26-pose", ULTRALYTICS, om_decode_yolov8_pose, OM_LABELS_PERSON,
   "one output [1,4+classes+keypoints,cells] or [1,objects,6+keypoints]", NULL, {640, 640}},
  {"yolov8-seg", "yolo11-seg,yolo26-seg", ULTRALYTICS, om_decode_yolov8_seg, OM_LABELS_COCO,
   "[1,4+classes+M,cells] or [1,objects,6+M], and prototypes [1,M,H,W]", om_looks_like_yolov8_seg, {640, 640}},
  {"yolov8-obb", "yolo11-obb,yolo26-obb", ULTRALYTICS, om_decode_yolov8_obb, OM_LABELS_DOTA,
   "one output [1,5+classes,cells] or [1,objects,7]", NULL, {1024, 1024}},
  {"yolov8-cls", "yolo11-cls,yolo26-cls", PREPARE("rgb", "0", "255", "crop"), om_decode_classes,
   OM_LABELS_IMAGENET, ONE_ROW, NULL, {224, 224}, TRUE},
  {"yunet", NULL, PREPARE("bgr", "0", "1", "top-left", "0"), om_decode_yunet, OM_LABELS_FACE,
   "outputs of 1, 1, 4 and 10 values a cell for each stride", om_looks_like_yunet, {640, 640}},
  {"ultraface", NULL, PREPARE("rgb", "127", "128", "stretch"), om_decode_ultraface, OM_LABELS_FACE,
   "scores [1,N,2] and boxes [1,N,4]", om_looks_like_ultraface, {320, 240}, TRUE},
  {"nanodet", NULL, PREPARE("bgr", "103.53,116.28,123.675", "57.375,57.12,58.395", "letterbox", "0"),
   om_decode_nanodet, OM_LABELS_COCO,
   "scores [1,cells,classes] and distances [1,cells,32] for each stride, or one output [1,cells,classes+32]",
   om_looks_like_nanodet, {416, 416}},
  {"fastestdet", NULL, PREPARE("bgr", "0", "255", "stretch"), om_decode_fastestdet, OM_LABELS_COCO,
   "one output [1,5+classes,height/16,width/16]", om_looks_like_fastestdet, {352, 352}, TRUE},
  {"ssd", NULL, RGB_SIGNED, om_decode_ssd, OM_LABELS_COCO,
   "boxes [1,N,4], classes [1,N], scores [1,N] and a count", om_looks_like_ssd, {300, 300}, TRUE},
  {"deim", "dfine", RGB_FRACTIONS, om_decode_deim, OM_LABELS_COCO,
   "labels [1,N], boxes [1,N,4] and scores [1,N]", om_looks_like_deim, {640, 640}, TRUE},
  {"rtdetr", "rt-detr", RGB_FRACTIONS, om_decode_rtdetr, OM_LABELS_COCO,
   "logits [1,N,classes] and boxes [1,N,4], or one output [1,N,4+classes] or [1,N,6]", NULL, {640, 640}, TRUE},
  {"detr", NULL, IMAGENET, om_decode_detr, OM_LABELS_COCO,
   "logits [1,N,classes+1] and boxes [1,N,4]", om_looks_like_detr, {800, 800}},
  {"imagenet", NULL, IMAGENET, om_decode_classes, OM_LABELS_IMAGENET, ONE_ROW, NULL, {224, 224}, TRUE},
  {"classifier", NULL, UNKNOWN, om_decode_classes, OM_LABELS_IMAGENET, ONE_ROW, om_looks_like_classifier},
  {"multi-label", NULL, UNKNOWN, om_decode_attributes, OM_LABELS_NONE, ONE_ROW},
  {"embedding", NULL, UNKNOWN, om_decode_embedding, OM_LABELS_NONE, ONE_ROW},
  {"openvino-reid", NULL, PREPARE("bgr", "0", "1", "stretch"), om_decode_embedding, OM_LABELS_NONE,
   ONE_ROW, NULL, {128, 256}, TRUE},
  {"heatmap-pose", "simplepose", IMAGENET, om_decode_heatmaps, OM_LABELS_PERSON, MAPS, NULL, {192, 256}, TRUE},
  {"segmentation", NULL, UNKNOWN, om_decode_segmentation, OM_LABELS_NONE, MAPS ", or classes [1,H,W]"},
  {"deeplab", "deeplabv3", RGB_SIGNED, om_decode_segmentation, OM_LABELS_VOC,
   MAPS ", or classes [1,H,W]", NULL, {513, 513}, TRUE},
};
/* clang-format on */

static pthread_mutex_t registered_lock = PTHREAD_MUTEX_INITIALIZER;
static GSList *registered; /* OmFamily, under registered_lock */

static gboolean answers_to(const OmFamily *family, const char *name)
{
  g_auto(GStrv) aliases = g_strsplit(family->aliases ? family->aliases : "", ",", -1);
  return g_str_equal(family->name, name) || g_strv_contains((const char *const *)aliases, name);
}

static const OmFamily *find_locked(const char *name)
{
  for (guint i = 0; i < G_N_ELEMENTS(built_in); i++)
    if (answers_to(&built_in[i], name))
      return &built_in[i];
  for (GSList *link = registered; link; link = link->next)
    if (answers_to(link->data, name))
      return link->data;
  return NULL;
}

const OmFamily *om_family_find(const char *name)
{
  pthread_mutex_lock(&registered_lock);
  const OmFamily *family = find_locked(name);
  pthread_mutex_unlock(&registered_lock);
  return family;
}

const OmFamily *om_family_recognise(const OmSignature *signature)
{
  const OmFamily *found = NULL;
  for (guint i = 0; i < G_N_ELEMENTS(built_in); i++) {
    if (!built_in[i].recognise || !built_in[i].recognise(signature))
      continue;
    if (found)
      return NULL;
    found = &built_in[i];
  }
  return found;
}

gboolean om_family_is_form_of(const OmFamily *form, const OmFamily *family)
{
  return family && family->decode == om_decode_yolov8 && g_str_has_prefix(form->name, family->name);
}

char *om_family_list(void)
{
  GString *list = g_string_new(built_in[0].name);
  for (guint i = 1; i < G_N_ELEMENTS(built_in); i++)
    g_string_append_printf(list, ", %s", built_in[i].name);
  pthread_mutex_lock(&registered_lock);
  for (GSList *link = registered; link; link = link->next)
    g_string_append_printf(list, ", %s", ((const OmFamily *)link->data)->name);
  pthread_mutex_unlock(&registered_lock);
  return g_string_free(list, FALSE);
}

static OmRecipeSettings *copy_preparation(const OmRecipeSettings *from)
{
  OmRecipeSettings copy = {
      .channel_order = g_strdup(from->channel_order),
      .mean = g_strdup(from->mean),
      .std = g_strdup(from->std),
      .fit = g_strdup(from->fit),
      .pad_value = g_strdup(from->pad_value),
      .input_size = g_strdup(from->input_size),
      .labels = g_strdup(from->labels),
  };
  return g_memdup2(&copy, sizeof copy);
}

gboolean om_family_register(const char *name, const OmRecipeSettings *defaults, OmDecodeFunc decode,
                            gpointer user_data, GError **error)
{
  g_return_val_if_fail(name && decode, FALSE);
  g_auto(OmSettings) trial = {0};
  if (defaults && !om_settings_offer_all(&trial, defaults, error))
    return FALSE;
  g_autofree char *lower = g_strstrip(g_ascii_strdown(name, -1));
  pthread_mutex_lock(&registered_lock);
  gboolean available = *lower && !find_locked(lower);
  if (available) {
    OmFamily family = {g_steal_pointer(&lower),
                       .preparation = copy_preparation(defaults ? defaults : UNKNOWN), .decode = decode,
                       .user_data = user_data, .registered = TRUE};
    registered = g_slist_append(registered, g_memdup2(&family, sizeof family));
  }
  pthread_mutex_unlock(&registered_lock);
  return available ||
         om_fail(error, OM_ERROR_SETTINGS, "the family name '%s' is taken; choose another", name);
}
