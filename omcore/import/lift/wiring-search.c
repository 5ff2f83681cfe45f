/* Lists the ways to wire the members of a fused operator, and rules out those that cannot be meant.
 *
 * The file gives the members in order, and the outside inputs in the order that they are read, once for each
 * use. A chain and a tree read equally many, so the count alone settles nothing. */
#include "import/lift/wiring.h"

#include <math.h>

#define MAX_STEPS 20000
#define MAX_FOUND 32
#define EFFORT_OF_A_STEP 256

/* Activations that multiply x by a function of x. Each row is that function, last step first. */
static const char *const gates[][4] = {
    {"Sigmoid"},
    {"HardSigmoid"},
    {"Tanh", "Softplus"},
    {"Relu6", "Add"},
    {"ClipByValue", "Add"},
    {"Mul", "Relu6", "Add"},
    {"Mul", "ClipByValue", "Add"},
    {"RealDiv", "Relu6", "Add"},
    {"RealDiv", "ClipByValue", "Add"},
    {"Add", "Erf", "Mul"},
    {"Add", "Erf", "RealDiv"},
};

typedef struct {
  Op *op;
  Wiring wiring;
  gboolean open[MAX_MEMBERS]; /* still to be wired */
  int uses[MAX_MEMBERS];
  float scalars[MAX_FUSED_INPUTS];
  gboolean lists[MAX_FUSED_INPUTS]; /* constants of one dimension, as a bias is */
  gboolean chain;                   /* each member reads the one before */
  gboolean strict;                  /* a result is read twice only by a gate */
  int steps, best;
  GPtrArray *found;
} Search;

static gboolean is(const Member *member, const char *type)
{
  return g_str_equal(member->type->name, type) || (g_str_equal(type, "Add") && is(member, "AddV2"));
}

static const Member *member_at(const Search *s, Source source, const char *type)
{
  const Member *member = source.is_member ? &s->wiring.members[source.index] : NULL;
  return member && is(member, type) ? member : NULL;
}

static gboolean is_constant(const Search *s, Source source)
{
  return !source.is_member && s->op->inputs[source.index].constant;
}

/* NaN unless @input is a constant float. */
static float read_scalar(Op *op, guint input)
{
  if (!op->inputs[input].constant)
    return NAN;
  OmShape shape = lift_origin_shape(op, op->inputs[input].to);
  OmValue *value = om_shape_count(&shape) == 1 ? lift_input(op, input).value : NULL;
  return value && value->constant && value->constant->type == OM_TYPE_FLOAT32
             ? *(float *)value->constant->data
             : NAN;
}

static float scalar_at(const Search *s, Source source)
{
  return source.is_member ? NAN : s->scalars[source.index];
}

static gboolean same(const Search *s, Source a, Source b)
{
  if (a.is_member || b.is_member)
    return a.is_member == b.is_member && a.index == b.index;
  const Port *first = &s->op->inputs[a.index], *second = &s->op->inputs[b.index];
  return first->from == second->from && first->operand.value == second->operand.value;
}

/* The position of a member's only source that is not a constant, or -1. */
static int variable_of(const Search *s, const Member *member)
{
  int found = -1;
  for (int i = 0; i < member->n_sources; i++)
    if (!is_constant(s, member->sources[i])) {
      if (found >= 0)
        return -1;
      found = i;
    }
  return found;
}

static gboolean is_gate_of(const Search *s, Source gate, Source x)
{
  for (size_t row = 0; row < G_N_ELEMENTS(gates); row++) {
    Source at = gate;
    const char *const *type = gates[row];
    for (const Member *member; *type && (member = member_at(s, at, *type)) && variable_of(s, member) >= 0;
         type++)
      at = member->sources[variable_of(s, member)];
    if (!*type && same(s, at, x))
      return TRUE;
  }
  return FALSE;
}

static gboolean is_gated(const Search *s, const Member *member)
{
  const Source *sources = member->sources;
  return is(member, "Mul") &&
         (is_gate_of(s, sources[1], sources[0]) || is_gate_of(s, sources[0], sources[1]));
}

/* A leaky ReLU as a * x + b * |x|, in which b is at most a. */
static gboolean is_leak(const Search *s, Source plain, Source absolute)
{
  const Member *a = member_at(s, plain, "Mul"), *b = member_at(s, absolute, "Mul");
  int x = a ? variable_of(s, a) : -1, y = b ? variable_of(s, b) : -1;
  const Member *magnitude = x >= 0 && y >= 0 ? member_at(s, b->sources[y], "Abs") : NULL;
  return magnitude && same(s, magnitude->sources[0], a->sources[x]) &&
         scalar_at(s, b->sources[!y]) <= scalar_at(s, a->sources[!x]);
}

static int count_idioms(const Search *s)
{
  int count = 0;
  for (int i = 0; i < s->wiring.count; i++) {
    const Member *member = &s->wiring.members[i];
    const Source *sources = member->sources;
    count +=
        is_gated(s, member) ||
        (is(member, "Add") && (is_leak(s, sources[0], sources[1]) || is_leak(s, sources[1], sources[0])));
  }
  return count;
}

static gboolean is_plausible(const Search *s, int number)
{
  const Member *member = &s->wiring.members[number];
  const Source *sources = member->sources;
  gboolean varies = FALSE, follows = number == 0, reuses = FALSE;
  for (int i = 0; i < member->n_sources; i++) {
    varies |= !is_constant(s, sources[i]);
    follows |= sources[i].is_member && sources[i].index == number - 1;
    reuses |= sources[i].is_member && s->uses[sources[i].index] > 1;
  }
  /* The compiler would have folded a member that reads only constants. */
  if (!varies || (member->type->flags & OP_PARAMETERS && is_constant(s, sources[0])))
    return FALSE;
  if (!s->strict)
    return TRUE;
  /* Hard sigmoid and hard swish divide by 6, never 6 by them. */
  if (is(member, "RealDiv") && scalar_at(s, sources[0]) == 6 && sources[1].is_member &&
      (s->wiring.members[sources[1].index].type->flags & OP_ACTIVATION ||
       is_gated(s, &s->wiring.members[sources[1].index])))
    return FALSE;
  return (follows || !s->chain) && (!reuses || is_gated(s, member));
}

static guint next_connected(const Op *op, guint input)
{
  while (input < op->n_inputs && !lift_has_input(op, input))
    input++;
  return input;
}

static void record(Search *s, guint input)
{
  for (int i = 0; i < s->wiring.count - 1; i++)
    if (!s->uses[i])
      return;
  int score = s->strict ? count_idioms(s) : 0;
  if (next_connected(s->op, input) < s->op->n_inputs || score < s->best)
    return;
  if (score > s->best)
    g_ptr_array_set_size(s->found, 0);
  s->best = score;
  if (s->found->len < MAX_FOUND)
    g_ptr_array_add(s->found, wiring_to_text(&s->wiring));
}

static void wire_member(Search *s, int number, guint input);

/* Of the two orders of a member that commutes, only the one with results first, ascending, is tried. */
static void wire_source(Search *s, int number, int position, guint input)
{
  Member *member = &s->wiring.members[number];
  if (++s->steps > MAX_STEPS)
    return;
  if (position == member->n_sources) {
    if (is_plausible(s, number))
      wire_member(s, number + 1, input);
    return;
  }
  int first = position && member->type->flags & (OP_PARAMETERS | OP_CUBE) ? number : 0;
  if (position && member->type->flags & OP_COMMUTES)
    first = member->sources[0].is_member ? member->sources[0].index + 1 : number;
  for (int earlier = number - 1; earlier >= first; earlier--) {
    member->sources[position] = (Source){TRUE, earlier};
    s->uses[earlier]++;
    wire_source(s, number, position + 1, input);
    s->uses[earlier]--;
  }
  input = next_connected(s->op, input);
  member->sources[position] = (Source){FALSE, input};
  if (input < s->op->n_inputs)
    wire_source(s, number, position + 1, input + 1);
}

static gboolean looks_like_bias(const Search *s, const Member *cube)
{
  Source last = cube->sources[cube->n_sources - 1];
  return !last.is_member && s->lists[last.index];
}

static void wire_member(Search *s, int number, guint input)
{
  const Member *before = number && s->open[number - 1] ? &s->wiring.members[number - 1] : NULL;
  if (before && s->strict && before->type->flags & OP_CUBE && before->n_sources > before->type->arity &&
      !looks_like_bias(s, before))
    return;
  if (number == s->wiring.count) {
    record(s, input);
    return;
  }
  Member *member = &s->wiring.members[number];
  if (!s->open[number]) {
    wire_member(s, number + 1, input);
    return;
  }
  member->n_sources = member->type->arity + member->type->optional;
  wire_source(s, number, 0, input);
  member->n_sources = member->type->arity;
  if (member->type->optional)
    wire_source(s, number, 0, input);
}

/* Only the compiler's automatic pass fuses trees: the others match chains, and all that begin at the
 * cube do. */
static gboolean is_chain(const Op *op, const Wiring *wiring)
{
  for (int i = 0; i < wiring->count; i++)
    if (wiring->members[i].type->flags & OP_CUBE)
      return TRUE;
  return lift_count_passes(op, "TbeEltwiseFusionPass") || lift_count_passes(op, "TbeMultiOutputFusionPass");
}

const char *wiring_search(Op *op, const Wiring *wiring, guint first_input, GPtrArray *found)
{
  g_autoptr(GPtrArray) likely = g_ptr_array_new_with_free_func(g_free);
  Search s = {op, *wiring, .chain = is_chain(op, wiring), .strict = TRUE, .found = likely};
  for (guint i = 0; i < op->n_inputs; i++) {
    s.scalars[i] = i < first_input ? NAN : read_scalar(op, i);
    s.lists[i] = op->inputs[i].constant && lift_origin_shape(op, op->inputs[i].to).rank == 1;
  }
  for (int i = 0; i < wiring->count; i++) {
    const Member *member = &wiring->members[i];
    s.open[i] = !member->n_sources;
    for (int j = 0; j < member->n_sources; j++)
      if (member->sources[j].is_member)
        s.uses[member->sources[j].index]++;
  }
  wire_member(&s, 0, first_input);
  lift_spend_effort(op, (int64_t)s.steps * EFFORT_OF_A_STEP);
  gboolean settled = likely->len == 1 && s.steps <= MAX_STEPS;
  if (!likely->len) {
    s.strict = FALSE;
    s.steps = 0;
    wire_member(&s, 0, first_input);
    lift_spend_effort(op, (int64_t)s.steps * EFFORT_OF_A_STEP);
  }
  g_ptr_array_extend_and_steal(found, g_steal_pointer(&likely));
  if (!settled)
    return NULL;
  return s.best    ? "the members form a known activation"
         : s.chain ? "a straight chain"
                   : "the only one that reads every input";
}
