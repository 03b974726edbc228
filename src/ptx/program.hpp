// A PTX module with every name resolved. What an opcode and its modifiers mean is left to whoever runs it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stile::ptx {

// clang-format off
enum class Type : std::uint8_t {
  pred,
  b8, b16, b32, b64, b128,
  u8, u16, u32, u64, u16x2,
  s8, s16, s32, s64, s16x2,
  f16, f16x2, bf16, bf16x2, tf32, f32, f64,
  e4m3, e4m3x2, e5m2, e5m2x2,
};
// clang-format on

// Names have no dot: "f16x2".
std::string_view name_of(Type type);
std::optional<Type> type_named(std::string_view name);
unsigned bits_of(Type type);
inline unsigned bytes_of(Type type) { return (bits_of(type) + 7) / 8; }
inline bool is_signed(Type type) { return type >= Type::s8 && type <= Type::s16x2; }
inline bool is_float(Type type) { return type >= Type::f16; }

enum class Space : std::uint8_t { global, constant, shared, local, parameter };

struct Operand {
  enum class Kind : std::uint8_t {
    reg,       // `value` indexes Function::registers; `name` is a video selector such as "b0", or empty
    special,   // `name` is such as "%tid.x"
    integer,   // `value` holds the bits, as for the two below
    float32,   // 0f3F800000
    float64,   // 1.5 and 0d3FF8000000000000
    variable,  // `value` indexes Program::variables; with `offset`
    function,  // `value` indexes Program::functions
    label,     // `value` indexes Function::labels
    sink,      // _
    address,   // [a + offset], or [map, {x, y}]
    vector,    // {a, b}, and a vector register
    pair,      // a|b
    list,      // (a, b)
  };

  Kind kind = Kind::sink;
  bool negated = false;  // !p and -a
  std::uint64_t value = 0;
  std::int64_t offset = 0;
  std::string name = {};
  std::vector<Operand> elements = {};
};

// A line of the source that the PTX was compiled from.
struct Location {
  std::uint32_t file = 0;  // indexes Program::files
  int line = 0;
  int column = 0;
  std::optional<std::uint32_t> inlined_at;  // indexes Program::locations, always at an earlier entry
};

struct Instruction {
  std::string opcode;  // with its modifiers: "ld.shared::cta.v4.f32"
  std::vector<Operand> operands;
  std::optional<Operand> guard;
  int line = 0;                           // in the PTX
  std::optional<std::uint32_t> location;  // indexes Program::locations
  bool declassifies = false;              // its first operand is named stile_declassified

  // What precedes the first dot: "ld".
  std::string_view name() const { return std::string_view(opcode).substr(0, opcode.find('.')); }
  // Whether it has this modifier, which is named without the dot.
  bool has(std::string_view modifier) const;
};

struct Label {
  std::size_t position = 0;            // indexes Function::body
  std::vector<std::uint32_t> targets;  // the labels of a .branchtargets
};

struct Variable {
  // Where the initialiser holds the address of a variable or function, or one byte of that address.
  struct Relocation {
    std::uint64_t at = 0;
    unsigned bytes = 8;
    unsigned shift = 0;
    bool generic = false;
    Operand symbol;
  };

  std::string name;
  Space space = Space::global;
  std::uint64_t bytes = 0;
  std::uint64_t alignment = 1;
  bool external = false;  // in shared memory, the dynamic part
  int line = 0;
  std::vector<std::byte> initial;  // zeros follow it
  std::vector<Relocation> relocations;
};

struct Function {
  using Extents = std::optional<std::array<std::uint32_t, 3>>;

  std::string name;
  bool is_kernel = false;
  bool defined = false;
  std::optional<std::size_t> alias_of;  // indexes Program::functions
  int line = 0;
  std::vector<Operand> parameters, results;  // variables or registers
  std::vector<Type> registers;
  std::vector<Label> labels;
  std::vector<Instruction> body;  // ends with a ret

  Extents max_threads, required_threads, required_cluster;  // .maxntid, .reqntid and .reqnctapercluster
  std::optional<std::uint32_t> max_registers, min_blocks, max_cluster_blocks;
};

struct SourceLine {
  std::string_view file;
  int line = 0;
};

struct Program {
  std::string name;    // of the PTX file
  std::string target;  // "sm_90a"
  int capability = 0;  // of the target: 90
  std::vector<Variable> variables;
  std::vector<Function> functions;
  std::vector<std::string> files;
  std::vector<Location> locations;

  // Innermost first, then each call that it was inlined into. With no .loc, the line of the PTX file.
  std::vector<SourceLine> source_of(const Instruction& instruction) const;
};

// Throws InvalidArgument, as "NAME:LINE: cause", for malformed text, and NoVerdict for a declaration that we lack.
Program parse(std::string_view text, std::string_view name);

// Whether the PTX manual defines an instruction of this name, such as "ld".
bool is_instruction_name(std::string_view name);
// The same for a special register, such as "%tid".
bool is_special_register(std::string_view name);

}  // namespace stile::ptx
