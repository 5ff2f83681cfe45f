#include "settings.h"

#define AUTO 0

static const GEnumValue overloads[] = {
    {INFER_OVERLOAD_AUTO, "Skip for live sources, block for any other", "auto"},
    {INFER_OVERLOAD_BLOCK, "Hold up the source, and analyse every frame", "block"},
    {INFER_OVERLOAD_SKIP, "Pass on unanalysed what the device has no time for", "skip"},
    {0}};
static const GEnumValue regions[] = {{INFER_REGION_FRAME, "The whole frame", "frame"},
                                     {INFER_REGION_OBJECTS, "Each object found upstream", "objects"},
                                     {0}};
static const GEnumValue precisions[] = {
    {OM_PRECISION_F32, "32-bit floats", "f32"},
    {OM_PRECISION_BF16, "bfloat16 products, where the processor has them", "bf16"},
    {0}};
/* The recipe reads these two by their nicks. */
static const GEnumValue channel_orders[] = {
    {AUTO, "As the model wants", "auto"}, {1, "Red first", "rgb"}, {2, "Blue first", "bgr"}, {0}};
static const GEnumValue fits[] = {{AUTO, "As the model wants", "auto"},
                                  {1, "Ignore the aspect ratio", "stretch"},
                                  {2, "Centre the picture, and pad around it", "letterbox"},
                                  {3, "Pad to the right and below", "top-left"},
                                  {4, "Fill the input, and lose what overhangs", "crop"},
                                  {0}};

typedef struct {
  const char *name, *nick;
  size_t offset;
  const char *blurb;
  GType type;
  const char *text;      /* a string's default */
  int initial;           /* any other default */
  int minimum, maximum;  /* of a number */
  const char *enum_name; /* of G_TYPE_ENUM */
  const GEnumValue *values;
  gboolean while_playing;
} Property;

#define FIELD(name) offsetof(InferSettings, name)

static const Property properties[] = {
    {"model", "Model", FIELD(model),
     "The .om or ONNX file. Set while playing, it loads in the background and takes over between two frames",
     G_TYPE_STRING, .while_playing = TRUE},
    {"device", "Device", FIELD(device),
     "Where the model runs: auto (an NPU if one can run it, else the CPU), cpu, ascend:0 or ascend:0,1",
     G_TYPE_STRING, .text = "auto"},
    {"batch-size", "Batch size", FIELD(batch_size),
     "The most frames or crops in a batch with one of this stream's (0 = choose by what each size costs on "
     "the device)",
     G_TYPE_UINT, .maximum = 1024},
    {"batch-timeout", "Batch timeout", FIELD(batch_timeout),
     "The most milliseconds that a frame waits for others to join its batch", G_TYPE_UINT, .initial = 10,
     .maximum = 60000},
    {"interval", "Interval", FIELD(interval), "Frames passed on unanalysed between two runs", G_TYPE_UINT,
     .maximum = G_MAXINT, .while_playing = TRUE},
    {"overload", "Overload", FIELD(overload), "What to do when frames come faster than the model runs",
     G_TYPE_ENUM, .enum_name = "GstOmOverload", .values = overloads},
    {"threads", "Threads", FIELD(threads),
     "CPU cores that the model may occupy at once (0 = all that the process may use)", G_TYPE_UINT,
     .maximum = 1024},
    {"instances", "Instances", FIELD(instances),
     "Copies of the model on each NPU (0 = as many as measure faster)", G_TYPE_UINT, .maximum = 16},
    {"precision", "Precision", FIELD(precision), "The arithmetic of the CPU engine", G_TYPE_ENUM,
     .enum_name = "GstOmPrecision", .values = precisions},
    {"stream-name", "Stream name", FIELD(stream_name),
     "The stream's name in results (unset = as an ominfer upstream named it, or else this element's name)",
     G_TYPE_STRING},
    {"family", "Family", FIELD(family),
     "How to feed the model and read its outputs, such as yolov8, or raw for tensors only "
     "(unset = from the model and the files beside it)",
     G_TYPE_STRING},
    {"channel-order", "Channel order", FIELD(channel_order), "The order of the colours in the model's input",
     G_TYPE_ENUM, .enum_name = "GstOmChannelOrder", .values = channel_orders},
    {"mean", "Mean", FIELD(mean),
     "One number or three, such as 123.7,116.3,103.5: input = (pixel - mean) / std, for pixels of 0 to 255 "
     "(unset = as the model wants)",
     G_TYPE_STRING},
    {"std", "Standard deviation", FIELD(std), "One number or three; see mean (unset = as the model wants)",
     G_TYPE_STRING},
    {"fit", "Fit", FIELD(fit), "How a frame goes into an input of another shape", G_TYPE_ENUM,
     .enum_name = "GstOmFit", .values = fits},
    {"pad-value", "Pad value", FIELD(pad_value), "The grey level of the padding (-1 = as the model wants)",
     G_TYPE_INT, .initial = -1, .minimum = -1, .maximum = 255},
    {"input-size", "Input size", FIELD(input_size),
     "WIDTHxHEIGHT, for a model of dynamic size (unset = follow the frame's aspect ratio)", G_TYPE_STRING},
    {"region", "Region", FIELD(region), "What the model runs on", G_TYPE_ENUM, .enum_name = "GstOmRegion",
     .values = regions},
    {"classes", "Classes", FIELD(classes),
     "With region=objects, the labels or class numbers to run on, with commas between them (unset = all)",
     G_TYPE_STRING},
    {"object-interval", "Object interval", FIELD(object_interval),
     "With region=objects, frames for which a tracked object keeps its result before it is examined again",
     G_TYPE_UINT, .maximum = G_MAXINT, .while_playing = TRUE},
};

#define PROPERTY_KEY g_quark_from_static_string("ominfer-property")

static GParamSpec *make_spec(const Property *p)
{
  GParamFlags flags = G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS |
                      (p->while_playing ? GST_PARAM_MUTABLE_PLAYING : GST_PARAM_MUTABLE_READY);
  switch (p->type) {
  case G_TYPE_STRING:
    return g_param_spec_string(p->name, p->nick, p->blurb, p->text, flags);
  case G_TYPE_UINT:
    return g_param_spec_uint(p->name, p->nick, p->blurb, p->minimum, p->maximum, p->initial, flags);
  case G_TYPE_INT:
    return g_param_spec_int(p->name, p->nick, p->blurb, p->minimum, p->maximum, p->initial, flags);
  default:
    return g_param_spec_enum(p->name, p->nick, p->blurb, g_enum_register_static(p->enum_name, p->values),
                             p->initial, flags);
  }
}

void infer_settings_install(GObjectClass *class, guint first_id)
{
  for (guint i = 0; i < G_N_ELEMENTS(properties); i++) {
    GParamSpec *spec = make_spec(&properties[i]);
    g_param_spec_set_qdata(spec, PROPERTY_KEY, (gpointer)&properties[i]);
    g_object_class_install_property(class, first_id + i, spec);
  }
}

void infer_settings_set(InferSettings *settings, GParamSpec *property, const GValue *value)
{
  const Property *p = g_param_spec_get_qdata(property, PROPERTY_KEY);
  gpointer field = G_STRUCT_MEMBER_P(settings, p->offset);
  switch (p->type) {
  case G_TYPE_STRING:
    g_free(*(char **)field);
    *(char **)field = g_value_dup_string(value);
    break;
  case G_TYPE_UINT:
    *(guint *)field = g_value_get_uint(value);
    break;
  default:
    *(int *)field = p->type == G_TYPE_INT ? g_value_get_int(value) : g_value_get_enum(value);
  }
}

void infer_settings_get(const InferSettings *settings, GParamSpec *property, GValue *value)
{
  const Property *p = g_param_spec_get_qdata(property, PROPERTY_KEY);
  gconstpointer field = G_STRUCT_MEMBER_P(settings, p->offset);
  switch (p->type) {
  case G_TYPE_STRING:
    g_value_set_string(value, *(char *const *)field);
    break;
  case G_TYPE_UINT:
    g_value_set_uint(value, *(const guint *)field);
    break;
  case G_TYPE_INT:
    g_value_set_int(value, *(const int *)field);
    break;
  default:
    g_value_set_enum(value, *(const int *)field);
  }
}

void infer_settings_init(InferSettings *settings, GObjectClass *class)
{
  *settings = (InferSettings){0};
  for (guint i = 0; i < G_N_ELEMENTS(properties); i++) {
    GParamSpec *spec = g_object_class_find_property(class, properties[i].name);
    infer_settings_set(settings, spec, g_param_spec_get_default_value(spec));
  }
}

void infer_settings_copy(InferSettings *to, const InferSettings *from)
{
  *to = *from;
  for (guint i = 0; i < G_N_ELEMENTS(properties); i++)
    if (properties[i].type == G_TYPE_STRING) {
      char **text = G_STRUCT_MEMBER_P(to, properties[i].offset);
      *text = g_strdup(*text);
    }
}

void infer_settings_clear(InferSettings *settings)
{
  for (guint i = 0; i < G_N_ELEMENTS(properties); i++)
    if (properties[i].type == G_TYPE_STRING)
      g_clear_pointer((char **)G_STRUCT_MEMBER_P(settings, properties[i].offset), g_free);
}

OmDeviceOptions infer_settings_get_device_options(const InferSettings *settings)
{
  return (OmDeviceOptions){settings->device, settings->precision, settings->threads, settings->instances};
}

OmRecipe *infer_settings_make_recipe(const InferSettings *settings, const OmModelInfo *info, GError **error)
{
  g_autofree char *pad_value = settings->pad_value < 0 ? NULL : g_strdup_printf("%d", settings->pad_value);
  OmRecipeSettings recipe = {
      .family = settings->family,
      .channel_order =
          settings->channel_order == AUTO ? NULL : channel_orders[settings->channel_order].value_nick,
      .mean = settings->mean,
      .std = settings->std,
      .fit = settings->fit == AUTO ? NULL : fits[settings->fit].value_nick,
      .pad_value = pad_value,
      .input_size = settings->input_size,
  };
  return om_recipe_new(info, settings->model, &recipe, error);
}
