/* Einsum, as a chain of batched matrix products. */
#include "backend/cpu/ops/product.h"
#include "backend/cpu/ops/registry.h"

#include <string.h>

/* Labels are numbered: first the axes under "...", from the right, then the letters in ASCII order. */
enum { LABELS = OM_MAX_RANK + 52, MAX_TERMS = 16 };
typedef uint64_t Labels;

typedef struct {
  int rank;
  int labels[OM_MAX_RANK];
} Term;

/* A tensor seen through labels, whose repeats make a diagonal. */
typedef struct {
  char *data;
  Labels labels;
  int64_t strides[LABELS]; /* bytes */
} Operand;

typedef struct {
  Term terms[MAX_TERMS], result;
  int64_t lengths[LABELS];
  int uses[LABELS];
} Equation;

static gboolean term_add(OmKernelContext *k, Term *term, int label)
{
  if (om_kernel_limit(k, term->rank < OM_MAX_RANK, "a term", OM_MAX_RANK, "axes"))
    term->labels[term->rank++] = label;
  return !k->error;
}

/* Reads up to the next ',' or '-'. "..." stands for @rank axes, less the letters if @rank is of the whole
 * term. */
static const char *read_term(OmKernelContext *k, const char *text, Term *term, int rank, gboolean whole)
{
  const char *end = text + strcspn(text, ",-");
  for (const char *at = text; whole && at < end; at++)
    rank -= g_ascii_isalpha(*at);
  for (; text < end && !k->error; text++) {
    if (g_ascii_isalpha(*text)) {
      term_add(k, term, OM_MAX_RANK + (*text < 'a' ? *text - 'A' : 26 + *text - 'a'));
    } else if (g_str_has_prefix(text, "...")) {
      for (text += 2; rank > 0; rank--)
        term_add(k, term, rank - 1);
    } else {
      REQUIRE(*text == ' ', "the equation is malformed");
    }
  }
  return end;
}

static void read_result(OmKernelContext *k, Equation *self, const char *text)
{
  int dotted = 0;
  while (dotted < OM_MAX_RANK && self->uses[dotted])
    dotted++;
  gboolean explicit = g_str_has_prefix(text, "->");
  REQUIRE(explicit || !*text, "the equation does not fit the inputs");
  REQUIRE(!*read_term(k, explicit ? text + 2 : "...", &self->result, dotted, FALSE),
          "the equation is malformed");
  for (int label = OM_MAX_RANK; !explicit && label < LABELS; label++)
    if (self->uses[label] == 1)
      term_add(k, &self->result, label);
  Labels seen = 0;
  for (int i = 0; i < self->result.rank; i++) {
    int label = self->result.labels[i];
    REQUIRE(self->uses[label] && !(seen >> label & 1), "the result has an unknown or repeated label");
    seen |= (Labels)1 << label;
  }
}

static gboolean read_equation(OmKernelContext *k, Equation *self)
{
  const char *text = om_kernel_string(k, "equation", "");
  *self = (Equation){0};
  om_kernel_limit(k, k->node->n_inputs <= MAX_TERMS, "it", MAX_TERMS, "inputs");
  for (guint i = 0; !k->error && IN(i); i++) {
    const OmShape *shape = &IN(i)->shape;
    Term *term = &self->terms[i];
    if (i && !REQUIRE(*text++ == ',', "the equation does not fit the inputs"))
      break;
    text = read_term(k, text, term, shape->rank, TRUE);
    for (int j = 0;
         REQUIRE(term->rank == shape->rank, "the equation does not fit input %u", i) && j < term->rank; j++) {
      int64_t *length = &self->lengths[term->labels[j]];
      if (!self->uses[term->labels[j]]++ || *length == 1)
        *length = shape->dims[j];
      REQUIRE(shape->dims[j] == *length || shape->dims[j] == 1, "a label stands for different lengths");
    }
  }
  if (!k->error)
    read_result(k, self, text);
  return !k->error;
}

static Operand operand_of(const Term *term, const OmTensor *tensor)
{
  Operand operand = {tensor->data};
  OmWalk walk = OM_WALK(&tensor->shape, tensor);
  for (int i = 0; i < term->rank; i++) {
    operand.labels |= (Labels)1 << term->labels[i];
    operand.strides[term->labels[i]] += walk.axes[i].strides[0];
  }
  return operand;
}

/* A dense operand in the workspace with three groups of labels, which @shape sees as three axes. */
static Operand operand_new(OmKernelContext *k, const Equation *equation, const Labels *groups,
                           OmTensor *tensor)
{
  Operand operand = {.labels = groups[0] | groups[1] | groups[2]};
  OmShape shape = {3, {1, 1, 1}};
  int64_t stride = sizeof(float);
  for (int group = 3; group--;) {
    for (int label = LABELS; label--;) {
      if (groups[group] >> label & 1 && om_kernel_limit(k, stride <= OM_MAX_TENSOR_BYTES, "a partial result",
                                                        OM_MAX_TENSOR_BYTES >> 30, "GiB")) {
        operand.strides[label] = stride;
        stride *= equation->lengths[label];
        shape.dims[group] *= equation->lengths[label];
      }
    }
  }
  om_kernel_limit(k, __builtin_popcountll(operand.labels) <= OM_WALK_RANK, "a partial result", OM_WALK_RANK,
                  "axes");
  *tensor = om_kernel_scratch(k, OM_TYPE_FLOAT32, &shape);
  operand.data = tensor->data;
  return operand;
}

/* Sums @from over the labels that @to lacks. */
static void transfer(const Equation *equation, const Operand *to, size_t size, const Operand *from)
{
  OmWalk walk = {0, {to->data, to->data, from->data}};
  for (int label = 0; label < LABELS; label++) {
    if (!(from->labels >> label & 1))
      continue;
    /* In the order of the destination. */
    int at = walk.rank++;
    for (; at && walk.axes[at - 1].strides[0] < to->strides[label]; at--)
      walk.axes[at] = walk.axes[at - 1];
    walk.axes[at] = (struct OmWalkAxis){equation->lengths[label],
                                        {to->strides[label], to->strides[label], from->strides[label]}};
  }
  if (to->labels == from->labels) {
    om_walk_drop_operand(&walk, 1);
    om_walk_copy(&walk, sizeof(float));
  } else {
    memset(to->data, 0, size);
    om_walk_binary(&walk, OM_BINARY_ADD, (OmType[]){OM_TYPE_FLOAT32, OM_TYPE_FLOAT32, OM_TYPE_FLOAT32});
  }
}

/* The product of two operands, summed over the labels that are not @needed later. */
static Operand contract(OmKernelContext *k, const Equation *equation, const Operand *a, const Operand *b,
                        Labels needed)
{
  Labels both = a->labels & b->labels, batch = both & needed, depth = both & ~needed;
  Labels rows = a->labels & ~both & needed, columns = b->labels & ~both & needed;
  OmTensor left, right, product;
  Operand dense_a = operand_new(k, equation, (Labels[]){batch, rows, depth}, &left);
  Operand dense_b = operand_new(k, equation, (Labels[]){batch, depth, columns}, &right);
  Operand result = operand_new(k, equation, (Labels[]){batch, rows, columns}, &product);
  if (!k->error) {
    transfer(equation, &dense_a, om_tensor_size(&left), a);
    transfer(equation, &dense_b, om_tensor_size(&right), b);
    om_matmul_run(k, &product, &left, &right);
  }
  return result;
}

static void op_einsum(OmKernelContext *k)
{
  Equation equation;
  if (!read_equation(k, &equation))
    return;
  OmShape shape = {equation.result.rank};
  for (int i = 0; i < shape.rank; i++)
    shape.dims[i] = equation.lengths[equation.result.labels[i]];
  OmTensor *y = om_kernel_output(k, 0, &shape);
  if (!y)
    return;
  Operand result = operand_of(&equation.result, y), current = operand_of(&equation.terms[0], IN(0));
  for (guint i = 1; !k->error && IN(i); i++) {
    Labels needed = result.labels;
    for (guint later = i + 1; IN(later); later++)
      needed |= operand_of(&equation.terms[later], IN(later)).labels;
    Operand next = operand_of(&equation.terms[i], IN(i));
    current = contract(k, &equation, &current, &next, needed);
  }
  if (!k->error)
    transfer(&equation, &result, om_tensor_size(y), &current);
}

const OmKernel om_einsum_kernels[] = {
    {"Einsum", "ff*>f", op_einsum},
    {NULL},
};
