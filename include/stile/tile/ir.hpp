// The tile IR: typed values that are assigned once, and structured control flow. One program works on whole tiles;
// which thread holds which element is decided later. See docs/tile-ir.md.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "stile/dtype.hpp"
#include "stile/tile/opcodes.hpp"

namespace stile::tile {

// Any positive extents, not only powers of two. A scalar has none.
using Shape = std::vector<int>;

inline constexpr int max_rank = 24;
inline constexpr int max_elements = 1 << 20;

struct Type {
  enum class Kind : std::uint8_t { number, pointer, shared, barrier };

  DType element = DType::float32;  // of a pointer, what it points to
  Shape shape = {};
  Kind kind = Kind::number;
  std::string layout = {};  // of a tile in shared memory, in the notation of docs/layouts.md

  int rank() const { return static_cast<int>(shape.size()); }
  int elements() const;
  int element_bytes() const { return is_pointer() ? 8 : size_of(element); }  // in memory
  int bits() const { return is_bool() ? 1 : 8 * element_bytes(); }           // of one element
  bool is_scalar() const { return shape.empty(); }
  bool is_pointer() const { return kind == Kind::pointer; }
  bool is_bool() const { return kind == Kind::number && element == DType::boolean; }
  bool is_integer() const;  // bool is not one
  bool is_signed() const;   // a signed integer
  bool is_real() const;
  Type with_shape(Shape other) const { return {element, std::move(other), kind, layout}; }
  // Numbers of this shape.
  Type with_element(DType other) const { return {other, shape}; }

  bool operator==(const Type&) const = default;
};

// As "float32", "*int8[64,32]".
std::string to_string(const Type& type);

struct Location {
  std::string file;
  int line = 0;
  std::string function = {};
  const Location* caller = nullptr;  // where `function` was inlined
};

using Attribute = std::variant<std::int64_t, double, std::string, std::vector<int>>;

// A flag is an integer. A getter with no default throws CompileError if the attribute is missing or of another kind.
struct Attributes : std::vector<std::pair<std::string, Attribute>> {
  using vector::vector;

  const Attribute* find(std::string_view name) const;
  void set(std::string_view name, Attribute value);
  std::int64_t integer(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t absent) const { return find(name) ? integer(name) : absent; }
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }
  double real(std::string_view name) const;  // takes an integer too
  const std::string& text(std::string_view name) const;
  std::string_view text(std::string_view name, std::string_view absent) const {
    return find(name) ? text(name) : absent;
  }
  const std::vector<int>& list(std::string_view name) const;
};

struct Op;

struct Value {
  Type type;
  int id = 0;                // below Function::value_count(), for tables on the side
  Op* definition = nullptr;  // null for the argument of a block
  std::string name = {};     // a parameter's
};

using Values = std::vector<Value*>;
using ValueMap = std::unordered_map<const Value*, Value*>;

// Its ops may also use the values of the blocks around it.
struct Block {
  Values arguments;
  std::vector<Op*> ops;
  Values results;
};

struct Op {
  Opcode code;
  Values operands;
  Values results;
  Attributes attributes;
  std::vector<Block> blocks;
  const Location* location = nullptr;

  Value* result() const { return results.front(); }
};

// One kernel. It owns its values, ops and locations, which keep their addresses when it is moved.
class Function {
 public:
  explicit Function(std::string name);
  Function(Function&&) noexcept;
  Function& operator=(Function&&) noexcept;
  ~Function();
  Function copy() const;

  const std::string& name() const;
  // Its arguments are the kernel's parameters, which are scalars.
  Block& body();
  const Block& body() const;
  // How it is compiled: warps, stages, max_registers, and `unspecialized`, a list of parameters. How it is launched:
  // dependent_launch and cooperative, as in LaunchConfig.
  Attributes& attributes();
  const Attributes& attributes() const;

  Value* add_parameter(std::string name, Type type);
  Value* new_value(Type type);
  Op* new_op(Opcode code);
  // Equal locations get one address.
  const Location* location(Location wanted);
  int value_count() const;

 private:
  struct Storage;
  std::unique_ptr<Storage> storage_;
};

// Appends ops to a block exactly as they are given. stile/tile/language.hpp adds promotion and broadcasting.
struct Builder {
  Function* function;
  Block* block;
  const Location* location = nullptr;

  Op* op(Opcode code, Values operands, std::span<const Type> results = {}, Attributes attributes = {}) const;
  Value* value(Opcode code, Values operands, Type type, Attributes attributes = {}) const;
  Value* constant(Type type, Attribute value) const;
  // A copy of `original` and its blocks. Operands go through `map`, which gains the new values.
  Op* clone(const Op& original, ValueMap& map) const;
  Builder inside(Block& inner) const { return {function, &inner, location}; }
};

// Visits each op before those in its blocks.
void walk(const Block& block, const std::function<void(Op&)>& visit);
// In operands and in the results of blocks, at any depth.
void replace_uses(Block& block, const ValueMap& replacements);
// Whether it, or an op in its blocks, must run even when its results go unused.
bool has_side_effects(const Op& op);

// Throws CompileError as "file:line: cause", with a line for each caller.
[[noreturn]] void fail_at(const Location* location, std::string_view cause);
// Throws CompileError at the first op that breaks the rules of opcodes.hpp, or uses a value out of its scope.
void verify(const Function& function);

// The text form. `parse` verifies what it reads. What `annotate` says of a value goes in a comment.
std::string to_string(const Function& function, const std::function<std::string(const Value&)>& annotate = {});
Function parse(std::string_view text, std::string_view name = "kernel.tile");

}  // namespace stile::tile
