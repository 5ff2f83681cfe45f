/* Takes a fused operator apart into its members, and lifts each as if it stood alone. */
#include "import/lift/machine-code.h"
#include "import/lift/wiring.h"

#include <string.h>

#define PREFIX "te_fused_op_"
#define FIX_PIPE_INPUTS 9

gboolean lift_is_fused(const Om__OpDef *def)
{
  const char *kernel = om_op_kernel_name(def);
  return (kernel && g_str_has_prefix(kernel, PREFIX)) || g_str_equal(def->type, "AutomaticBufferFusionOp") ||
         om_attr_get_int(OM_ATTR(def, "_is_compiled_fusion_op"), FALSE);
}

/* The members that the kernel's name lists: those up to a fix_pipe stage, and those after it. */
typedef struct {
  Wiring first, later;
  gboolean fix_pipe;
  const char *unknown; /* the rest of the name, from a member that cannot be lifted */
} Members;

static gboolean is_hash(const char *word)
{
  size_t digits = strspn(word, "0123456789abcdef");
  return !*word || (digits >= 8 && (!word[digits] || word[digits] == '_')) ||
         g_str_has_prefix(word, "_kernel");
}

static int length_before_hash(const char *text)
{
  int length = 0;
  while (text[length] && !(text[length] == '_' && is_hash(text + length + 1)))
    length++;
  return length;
}

static Members read_members(Op *op)
{
  const char *text = om_op_kernel_name(op->def);
  if (!text || !g_str_has_prefix(text, PREFIX))
    return (Members){.unknown = "unnamed"};
  Members members = {0};
  int count = 0;
  for (text += strlen(PREFIX); !is_hash(text); text += *text == '_') {
    Wiring *wiring = members.fix_pipe ? &members.later : &members.first;
    if (!members.fix_pipe && wiring->count && g_str_has_prefix(text, "fix_pipe")) {
      members.fix_pipe = TRUE;
      text += strlen("fix_pipe");
      continue;
    }
    const char *start = text;
    const OpType *type = lift_match_type(start, &text);
    if (type && ++count > MAX_NAMED_MEMBERS)
      lift_fail(op, OM_ERROR_LIMIT, "it is past the limit of %d members", MAX_NAMED_MEMBERS);
    if (!type || op->lifter->error) {
      members.unknown = start;
      break;
    }
    /* A change of layout passes its input on as it is, so it needs no place in the wiring. */
    if (!g_str_equal(type->name, "TransData") && !g_str_has_prefix(type->name, "Strided"))
      wiring->members[wiring->count++].type = type;
  }
  if (!members.first.count && !members.unknown)
    members.first.members[members.first.count++].type = lift_find_type("TransData");
  return members;
}

/* Newer compilers keep a slot for each input of the cube, connected or not.
 * Returns: the inputs it has taken */
static guint wire_cube_by_slots(const Op *op, Wiring *wiring, gboolean fix_pipe)
{
  int cube = 0;
  while (cube < wiring->count && wiring->members[cube].type->flags & OP_COPY)
    cube++;
  gboolean has_gaps = fix_pipe;
  for (guint i = 0; i < op->n_inputs; i++)
    has_gaps |= !lift_has_input(op, i);
  if (cube == wiring->count || !(wiring->members[cube].type->flags & OP_CUBE) || !has_gaps)
    return 0;
  for (int i = 0; i <= cube; i++) {
    Member *member = &wiring->members[i];
    member->sources[member->n_sources++] = (Source){i > 0, MAX(i - 1, 0)};
  }
  Member *member = &wiring->members[cube];
  /* AIPP has a slot of its own, for settings that are given at run time. */
  int next = lift_has_input(op, 1) ? 1 : 2;
  while (member->n_sources <= member->type->arity && lift_has_input(op, next))
    member->sources[member->n_sources++] = (Source){FALSE, next++};
  return next;
}

/* Returns: NULL, or why this is only a guess */
static const char *search(Op *op, const Members *members, gboolean early, GPtrArray *found, const char **rule)
{
  Wiring wiring = members->first;
  guint taken = wire_cube_by_slots(op, &wiring, members->fix_pipe);
  const char *doubt = NULL;
  if (members->fix_pipe) {
    Member *cube = &wiring.members[wiring.count - 1];
    if (!taken || !(cube->type->flags & OP_CUBE))
      return "its fix_pipe stage follows no convolution or matrix product";
    /* The cube's own slots come first. Only the gradient forms have none for a bias and an offset. */
    int slots = cube->type->arity + (g_str_has_prefix(cube->type->name, "Conv2DBackprop") ? 0 : 2);
    guint first = slots + taken - cube->n_sources;
    cube->n_sources = MIN(cube->n_sources, slots);
    if (!members->later.count && op->n_inputs >= (guint)cube->n_sources + FIX_PIPE_INPUTS)
      first = op->n_inputs - FIX_PIPE_INPUTS;
    doubt = wiring_add_fix_pipe(op, &wiring, first, &members->later, early);
    for (int i = 0; i < members->later.count; i++)
      wiring.members[wiring.count++] = members->later.members[i];
    taken = first + FIX_PIPE_INPUTS;
  }
  *rule = wiring_search(op, &wiring, taken, found);
  if (*rule && members->fix_pipe)
    *rule = "the inputs of its fix_pipe stage, and its list of original operators";
  return doubt ? doubt : *rule ? NULL : "its members can be wired in more than one way";
}

static gboolean settle_wiring(Op *op, Wiring *wiring)
{
  Members members = read_members(op);
  g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
  const char *rule = NULL, *doubt = members.unknown ? "" : search(op, &members, FALSE, found, &rule);
  if (doubt && members.fix_pipe && !members.unknown)
    search(op, &members, TRUE, found, &rule);
  g_ptr_array_add(found, NULL);
  g_autofree char *choices = g_strjoinv("|", (char **)found->pdata);
  const char *text = lift_settle(op, "wiring", doubt ? NULL : choices, doubt ? doubt : rule, choices);
  g_autofree char *group = om_lift_hint_group(op->def->name);
  if (!*text && members.unknown && strstr(members.unknown, "quant"))
    lift_refuse_quantised(op);
  else if (!*text && members.unknown)
    lift_fail(
        op, OM_ERROR_UNSUPPORTED,
        "the CPU cannot run its fused member \"%.*s\": compile with UB fusion off, or set \"wiring\" under "
        "[%s] in the hints file",
        length_before_hash(members.unknown), members.unknown, group);
  else if (!*text)
    lift_fail(op, OM_ERROR_SETTINGS,
              "no wiring of its members reads all its inputs: set \"wiring\" under [%s] in "
              "the hints file",
              group);
  else if (!wiring_parse(wiring, text, op))
    lift_fail(op, OM_ERROR_SETTINGS,
              "\"%s\" is not a wiring of its inputs, as \"Conv2D(in0,in1) Relu(m0)\" might be", text);
  return !op->lifter->error;
}

/* A fused operator's name is its members' names joined, and each output has the name of the one that
 * made it. */
static void settle_outputs(Op *op, const Wiring *wiring, int64_t *members)
{
  int last = wiring->count - 1, lasts = 0, firsts = 0;
  for (guint i = 0; i < op->n_outputs; i++) {
    const char *name = om_attr_get_string(OM_ATTR(op->def->output_desc[i], "_datadump_origin_name"), "");
    gboolean is_last = *name && g_str_has_suffix(op->def->name, name);
    lasts += is_last;
    firsts += !is_last && (last == 1 || (*name && g_str_has_prefix(op->def->name, name)));
    members[i] = is_last ? last : 0;
  }
  gboolean known = op->n_outputs == 2 && lasts == 1 && firsts == 1;
  lift_settle_ints(op, "outputs", members, op->n_outputs, known,
                   known ? "the names of the first and last members"
                         : "nothing shows which members give its outputs");
  for (guint i = 0; i < op->n_outputs; i++)
    if (members[i] > last)
      lift_fail(op, OM_ERROR_SETTINGS, "the hint \"outputs\" must count its members from 0 to %d", last);
}

static gboolean has_only_floats(const Op *op)
{
  for (guint i = 0; i < op->n_inputs; i++)
    if (lift_has_input(op, i) && !om_type_is_float(om_desc_type(op->def->input_desc[i])))
      return FALSE;
  for (guint i = 0; i < op->n_outputs; i++)
    if (!om_type_is_float(om_desc_type(op->def->output_desc[i])))
      return FALSE;
  return TRUE;
}

/* No descriptor gives the type of a Cast before the last member, and one to an integer drops fractions. */
static OmType settle_cast(Op *op, const Op *whole, const Member *next)
{
  const char *rule = NULL;
  if (has_only_floats(whole) && !g_str_equal(next->type->name, "Cast"))
    rule = "no input or output is an integer";
  else if (om_type_is_float(whole->result_type) && !om_type_is_float(lift_input(op, 0).type))
    rule = "it takes an integer, and the result is a float";
  int integer = lift_settle_choice(op, "cast", rule ? "float" : NULL,
                                   rule ? rule : "nothing shows the type of a Cast", "float|integer");
  return integer ? OM_TYPE_INT64 : OM_TYPE_FLOAT32;
}

static void lift_member(const Op *whole, const Wiring *wiring, int number, Operand *results)
{
  const Member *member = &wiring->members[number];
  Port inputs[MAX_SOURCES];
  for (int i = 0; i < member->n_sources; i++) {
    Source source = member->sources[i];
    inputs[i] = source.is_member ? (Port){results[source.index]} : whole->inputs[source.index];
  }
  Op op = *whole;
  op.type = member->type;
  op.inputs = inputs;
  op.n_inputs = member->n_sources;
  op.outputs = &results[number];
  op.n_outputs = 1;
  for (int i = number + 1; i < wiring->count; i++)
    if (wiring->members[i].type->flags & OP_SHRINKS)
      op.shape.rank = OM_UNKNOWN;
  if (number < wiring->count - 1)
    op.result_type =
        g_str_equal(op.type->name, "Cast") ? settle_cast(&op, whole, member + 1) : OM_TYPE_FLOAT32;
  member->type->lift(&op);
  lift_check_shape(&op, &results[number].shape);
}

void lift_fused(Op *op)
{
  if (op->n_outputs > MAX_NAMED_MEMBERS)
    lift_fail(op, OM_ERROR_LIMIT, "it is past the limit of %d outputs", MAX_NAMED_MEMBERS);
  if (!lift_check_ports(op, MAX_FUSED_INPUTS))
    return;
  size_t size = 0;
  const guint8 *elf = om_file_find_kernel(op->lifter->file, op->def, &size);
  g_autoptr(MachineCode) code = om_machine_code_new(elf, size, op->lifter->file->summary.soc);
  op->fused = TRUE;
  op->code = code;
  op->first_inference = op->lifter->inferences->len;
  Wiring wiring;
  if (!settle_wiring(op, &wiring) || !lift_spend_effort(op, wiring.count * om_machine_code_get_size(code)))
    return;
  int64_t sources[MAX_MEMBERS] = {wiring.count - 1};
  if (op->n_outputs > 1)
    settle_outputs(op, &wiring, sources);
  Operand results[MAX_MEMBERS] = {0};
  for (int i = 0; i < wiring.count && !op->lifter->error; i++)
    lift_member(op, &wiring, i, results);
  for (guint i = 0; i < op->n_outputs && !op->lifter->error; i++)
    op->outputs[i] = lift_cast(op, results[sources[i]], lift_widen(om_desc_type(op->def->output_desc[i])));
}
