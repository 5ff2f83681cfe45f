#include "import/lift/machine-code.h"

#include "base/half.h"

#include <elf.h>
#include <string.h>

/* Real kernels take a few kilobytes. */
#define MAX_SIZE (4 << 20)
#define LOAD_QUARTER 0x07
#define LOAD_TILES 0x60
#define VECTOR_CLASS 4
/* By the low five bits of a vector instruction's top byte: masks and moves, filling, unary functions,
 * addition. */
#define PLAIN_VECTOR_OPCODES (1U << 0 | 1U << 2 | 1U << 3 | 1U << 5)

struct MachineCode {
  size_t size;
  GArray *constants;      /* guint64: each value that a register is built up to */
  guint32 vector_opcodes; /* a bit for each that occurs */
  guint16 tile_loads;     /* a bit for each value of the low four bits that such a load has */
  gboolean opcodes_known; /* for this chip */
};

static guint64 field(guint64 word, int first, int count)
{
  return word >> first & ((1ULL << count) - 1);
}

static void read_section(MachineCode *code, const guint8 *text, size_t size)
{
  guint64 registers[32] = {0};
  for (size_t at = 0; at + 4 <= size; at += 4) {
    guint32 word;
    memcpy(&word, text + at, 4);
    if (word >> 29 == VECTOR_CLASS)
      code->vector_opcodes |= 1U << field(word, 24, 5);
    if (word >> 24 == LOAD_TILES)
      code->tile_loads |= 1U << field(word, 0, 4);
    if (word >> 24 != LOAD_QUARTER)
      continue;
    guint64 *value = &registers[field(word, 17, 5)], shift = 16 * field(word, 22, 2);
    if (!field(word, 16, 1)) {
      g_array_append_val(code->constants, *value);
      *value = 0;
    }
    *value = (*value & ~(0xFFFFULL << shift)) | field(word, 0, 16) << shift;
  }
  g_array_append_vals(code->constants, registers, G_N_ELEMENTS(registers));
}

MachineCode *om_machine_code_new(const guint8 *elf, size_t size, const char *soc)
{
  MachineCode *code = g_new0(MachineCode, 1);
  code->constants = g_array_new(FALSE, FALSE, sizeof(guint64));
  /* Compilers that name no chip are older than any but the first generation. */
  code->opcodes_known = !soc || g_str_equal(soc, "Ascend310") || g_str_equal(soc, "OPTG");
  Elf64_Ehdr header;
  if (!elf || size < sizeof header || size > MAX_SIZE || memcmp(elf, ELFMAG, SELFMAG) != 0)
    return code;
  code->size = size;
  memcpy(&header, elf, sizeof header);
  if (header.e_shoff > size || header.e_shnum > (size - header.e_shoff) / sizeof(Elf64_Shdr))
    return code;
  size_t unread = size;
  for (size_t i = 0; i < header.e_shnum; i++) {
    Elf64_Shdr section;
    memcpy(&section, elf + header.e_shoff + i * sizeof section, sizeof section);
    if (!(section.sh_flags & SHF_EXECINSTR) || section.sh_size > unread ||
        section.sh_offset > size - section.sh_size)
      continue;
    unread -= section.sh_size;
    read_section(code, elf + section.sh_offset, section.sh_size);
  }
  return code;
}

void om_machine_code_free(MachineCode *code)
{
  g_array_unref(code->constants);
  g_free(code);
}

size_t om_machine_code_get_size(const MachineCode *code)
{
  return code->size;
}

gboolean om_machine_code_find_steps(const MachineCode *code, const int64_t size[2], int64_t strides[2],
                                    int64_t dilations[2])
{
  guint64 found = 0;
  for (guint i = 0; i < code->constants->len; i++) {
    guint64 value = field(g_array_index(code->constants, guint64, i), 0, 44);
    if ((int64_t)field(value, 20, 8) != size[0] || (int64_t)field(value, 12, 8) != size[1] ||
        !field(value, 0, 6) || !field(value, 6, 6) || !field(value, 28, 8) || !field(value, 36, 8))
      continue;
    if (found && found != value)
      return FALSE;
    found = value;
  }
  if (!found)
    return FALSE;
  strides[0] = field(found, 6, 6);
  strides[1] = field(found, 0, 6);
  dilations[0] = field(found, 36, 8);
  dilations[1] = field(found, 28, 8);
  return TRUE;
}

gboolean om_machine_code_find_padding(const MachineCode *code, const int64_t size[2], int64_t least,
                                      int64_t most, int64_t *top, int64_t *left)
{
  gboolean bare = FALSE;
  *top = *left = -1;
  for (guint i = 0; i < code->constants->len; i++) {
    /* The tile's width and height in 16 bits each, then its left, right, top and bottom padding in 8. */
    guint64 value = g_array_index(code->constants, guint64, i);
    int64_t rows = field(value, 16, 16), before = field(value, 32, 8), total = before + field(value, 40, 8);
    if ((int64_t)field(value, 0, 16) != size[1] || rows < 1 || rows > size[0] || total < least ||
        total > most)
      continue;
    /* Other constants can look like a tile with no padding, so such a one counts only if there is
     * no other. */
    bare |= !field(value, 32, 24);
    if (!field(value, 32, 24))
      continue;
    if (*left >= 0 && *left != before)
      return FALSE;
    *left = before;
    *top = MAX(*top, (int64_t)field(value, 48, 8));
  }
  if (*left < 0 && bare)
    *top = *left = 0;
  return *left >= 0;
}

gboolean om_machine_code_has_float(const MachineCode *code, float value)
{
  guint64 half = om_float_to_half(value), single = (OmFloatBits){value}.bits;
  for (guint i = 0; i < code->constants->len; i++) {
    guint64 constant = g_array_index(code->constants, guint64, i);
    if (constant == half || constant == single)
      return TRUE;
  }
  return FALSE;
}

gboolean om_machine_code_find_transpose(const MachineCode *code, int operand, gboolean *transposed)
{
  /* Bits 0 and 1 name the cube's operand, bit 2 turns each tile, and bit 3 reads from the buffer
   * beside it. */
  gboolean straight = field(code->tile_loads, 8 + operand, 1),
           turned = field(code->tile_loads, 12 + operand, 1);
  /* The cube wants its right operand transposed, so tiles that are not turned were stored so. */
  *transposed = operand == 1 && straight;
  return code->opcodes_known && straight != turned && (operand == 1 || straight);
}

gboolean om_machine_code_only_adds(const MachineCode *code)
{
  return code->opcodes_known && code->vector_opcodes && !(code->vector_opcodes & ~PLAIN_VECTOR_OPCODES);
}
