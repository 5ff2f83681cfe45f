/* What the files of the lifter share.
 *
 * The first failure is kept and ends the walk after the operator at hand. Until then every function here is
 * safe to call, so an operator is lifted in a straight line and checks only what it needs to go on. */
#pragma once

#include "import/lift/lift.h"

/* A tensor, in the shape that it had in the source network. */
typedef struct {
  OmValue *value; /* NULL if absent, or after a failure */
  OmShape shape;
  OmType type;
  gboolean turned; /* @shape is NHWC but @value is NCHW, so that the transposes between layers cancel */
} Operand;

/* What arrives at an input. A constant is unpacked only when its reader has said how. */
typedef struct {
  Operand operand;
  const Om__TensorDesc *from, *to; /* (nullable) the two ends of the edge */
  const Om__OpDef *constant;
  guint model;
  const OmAipp *aipp; /* the operand is a picture that awaits this */
} Port;

typedef enum { FRAMEWORK_UNKNOWN, FRAMEWORK_ONNX, FRAMEWORK_TENSORFLOW, FRAMEWORK_CAFFE } Framework;

typedef struct {
  const OmFile *file;
  OmGraph *graph;
  GError *error;
  Framework framework;
  guint gear;
  int64_t name_bytes, effort, weight_allowance; /* limits.c */
  GHashTable *called;                           /* the subgraphs inlined so far */
  GHashTable *constants;                        /* unpacked ones, by their operator */
  GHashTable *siblings; /* the distinct values of a scalar on unfused operators, by type and key */
  GKeyFile *hints;
  GPtrArray *inferences;
  /* Inferences that hold only if no convolution breaks its framework's habit of padding, and whether one
   * does. */
  GPtrArray *habitual;
  gboolean habit_broken;
} Lifter;

typedef struct MachineCode MachineCode;
typedef struct OpType OpType;

/* An operator of the file, or one member of a fused operator. */
typedef struct {
  Lifter *lifter;
  const Om__OpDef *def;
  const OpType *type;
  guint model;
  guint n_inputs, n_outputs;
  Port *inputs;
  Operand *outputs;
  /* The result's shape, of unknown rank for a member whose result a later one shrinks. */
  OmShape shape;
  OmType result_type;
  gboolean nhwc;
  /* Members only. They have no attributes. */
  gboolean fused;
  guint first_inference; /* of the fused operator */
  const MachineCode *code;
} Op;

typedef enum {
  OP_CUBE = 1 << 0,       /* a convolution or matrix product; its optional input is a bias */
  OP_COMMUTES = 1 << 1,   /* its two inputs can change places */
  OP_PARAMETERS = 1 << 2, /* inputs after the first are parameters and not results of other members */
  OP_SHRINKS = 1 << 3,    /* as a member, its result is smaller than its input */
  OP_ACTIVATION = 1 << 4,
  OP_COPY = 1 << 5, /* changes only how a tensor is stored */
} OpFlags;

struct OpType {
  const char *name;
  void (*lift)(Op *op);
  const char *onnx; /* for a function that serves several types */
  int arity;        /* the inputs that it needs as a member of a fused operator; 0 if it cannot be one */
  OpFlags flags;
  int optional; /* further inputs, which it has all or none of */
};

/* Each table ends with an empty row. */
extern const OpType om_lift_elementwise_types[], om_lift_convolution_types[], om_lift_matrix_types[],
    om_lift_pooling_types[], om_lift_shape_types[], om_lift_slice_types[], om_lift_reduction_types[],
    om_lift_suppression_types[];

/* types.c */
const char *lift_type_name(const Om__OpDef *def);
const OpType *lift_find_type(const char *name);
/* The longest fusable type that the snake-case @text starts with, and in @end what follows it. */
const OpType *lift_match_type(const char *text, const char **end);
void lift_refuse_type(Op *op, const char *name);
void lift_refuse_quantised(Op *op);

/* walk.c. Returns: the Ports of the graph's outputs. @arguments follow _parent_node_index, or for the main
 * graph the model's inputs. */
GArray *lift_graph(Lifter *lifter, const Om__GraphDef *graph, guint model, const Port *arguments,
                   guint n_arguments, int depth);

/* fusion.c */
gboolean lift_is_fused(const Om__OpDef *def);
void lift_fused(Op *op);

/* limits.c. Those that return something give FALSE past the limit. */
void lift_check_attributes(Op *op);
gboolean lift_check_ports(Op *op, guint most);
/* Within this bound no product or sum of sides can overflow. */
gboolean lift_check_shape(Op *op, const OmShape *shape);
void lift_check_graph(Op *op);
/* Counts one more copy of @name. Returns: @name, or after a failure "" */
const char *lift_name(Op *op, const char *name);
/* Work on fused operators, in bytes of machine code read or their like. */
gboolean lift_spend_effort(Op *op, int64_t effort);
int64_t lift_weight_allowance(const OmFile *file);
gboolean lift_spend_weights(Op *op, size_t size);

/* operand.c */
void lift_fail(Op *op, OmError code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Takes over @error, which may be NULL. */
void lift_take_error(Op *op, GError *error);
OmShape lift_origin_shape(Op *op, const Om__TensorDesc *desc);
gboolean lift_desc_is(const Om__TensorDesc *desc, const char *origin_format);
/* The type that a tensor of @type has in the lifted graph. */
OmType lift_widen(OmType type);
gboolean lift_has_input(const Op *op, guint index);
/* Input @index, in the shape that this operator sees. */
Operand lift_input(Op *op, guint index);
/* The values of a constant input, at most OM_MAX_RANK * 2. Returns: their number */
int lift_input_ints(Op *op, guint index, int64_t *values);
/* Fails unless @x has that @rank. */
gboolean lift_expect_rank(Op *op, const Operand *x, int rank);
/* @axis from 0, after checking it. */
int lift_axis(Op *op, const Operand *x, int64_t axis);
/* The place in x->value of @axis of x->shape. */
int lift_value_axis(const Operand *x, int axis);

/* These never fail: after a failure they work on a stand-in. */
OmNode *lift_node(Op *op, const char *type, OmValue *const *inputs, guint count);
OmValue *lift_result(OmNode *node);
OmValue *lift_emit(Op *op, const char *type, OmValue *const *inputs, guint count);
OmValue *lift_ints(Op *op, const int64_t *values, size_t count);
OmValue *lift_scalar(Op *op, double value, OmType type);
OmValue *lift_transpose(Op *op, OmValue *value, const int64_t *order, size_t count);
/* The value with its axes as in x.shape. */
OmValue *lift_plain(Op *op, Operand x);
Operand lift_reshape(Op *op, Operand x, const OmShape *shape);
Operand lift_cast(Op *op, Operand x, OmType type);
/* Between a picture in NHWC order and the same in NCHW order. */
Operand lift_to_nchw(Op *op, Operand x);
Operand lift_to_nhwc(Op *op, Operand x);
/* @x as a consumer at the end @to of an edge sees it, when the end @from made it. */
Operand lift_convey(Op *op, Operand x, const Om__TensorDesc *from, const Om__TensorDesc *to,
                    gboolean converts);
/* Input @index as NCHW, and the reverse for the result. */
Operand lift_picture(Op *op, guint index);
void lift_set_picture(Op *op, OmValue *value, OmType type, const OmShape *shape);
/* op->shape in NCHW order, with unknown sides if it is not known. */
OmShape lift_picture_shape(const Op *op);
/* Sets the result to @value, which has the shape op->shape. */
void lift_set(Op *op, OmValue *value, OmType type);

/* elementwise.c */
/* An ONNX operator on two operands that broadcast. */
Operand lift_combine(Op *op, const char *type, Operand a, Operand b);
/* Input @index, shaped to broadcast along the channels of @x if it is a plain list. */
Operand lift_per_channel(Op *op, guint index, const Operand *x);

/* layout.c. @desc says how @bytes are laid out. */
gboolean lift_layout_is_plain(const Om__TensorDesc *desc);
/* Returns: (transfer full) (nullable) */
OmTensor *lift_layout_unpack(GBytes *bytes, OmType type, const Om__TensorDesc *desc, const OmShape *shape,
                             int64_t groups, GError **error);

/* constant.c. @groups matters only for filters. */
Operand lift_constant(Op *op, const Port *port, int64_t groups);
/* Input @index as (outputs, inputs / groups, height, width), for @channels inputs. */
Operand lift_filter(Op *op, guint index, int64_t channels);
/* The same for a filter that is (multiplier, channels, height, width), or already as above. */
Operand lift_depthwise_filter(Op *op, guint index, int64_t channels);

/* attribute.c. A member has none, so it gets @otherwise. */
const Om__AttrDef *lift_attr(Op *op, const char *name);
int64_t lift_attr_int(Op *op, const char *name, int64_t otherwise);
float lift_attr_float(Op *op, const char *name, float otherwise);
const char *lift_attr_string(Op *op, const char *name, const char *otherwise);
/* At most OM_MAX_RANK * 2. Returns: their number */
int lift_attr_ints(Op *op, const char *name, int64_t *values);
/* A list that is input @index, or in the "D" form of the operator the attribute @name. */
int lift_list(Op *op, guint index, const char *name, int64_t *values);
/* The height and width entries of a list of two or four; 1 if there is none. */
void lift_attr_sides(Op *op, const char *name, int64_t sides[2]);

/* How many of the compiler's passes that made the operator, and of the types that it was made from, start
 * with @prefix. A member has these too, though older compilers list few. */
int lift_count_passes(const Op *op, const char *prefix);
int lift_count_originals(const Op *op, const char *prefix);

/* hints.c. The hint for one operator's @group, or with NULL the one for all.
 * Returns: (transfer full) (nullable) */
char *lift_find_hint(GKeyFile *hints, const char *group, const char *key);

/* inference.c: the values that a member has lost. */
/* Records the value of @key. A hint for this operator comes first, then @value (nullable) by @rule, then a
 * hint for all operators. If there is none, @rule says why, and the first of @choices (separated by "|")
 * stands in. Returns: (transfer none) */
const char *lift_settle(Op *op, const char *key, const char *value, const char *rule, const char *choices);
/* The same for @count numbers, which @values holds on entry if they are @known, and else a guess at. */
void lift_settle_ints(Op *op, const char *key, int64_t *values, int count, gboolean known, const char *rule);
float lift_settle_float(Op *op, const char *key, const float *value, const char *rule, float guess);
/* The same for one of @choices. Returns: its position among them */
int lift_settle_choice(Op *op, const char *key, const char *value, const char *rule, const char *choices);
/* A scalar attribute. A member takes the one value in its machine code that is among the @usual ones, which
 * end with 0, or that an unfused operator of its type has. */
float lift_settle_scalar(Op *op, const char *key, float otherwise, const float *usual);
