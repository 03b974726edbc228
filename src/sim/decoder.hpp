// Turns one PTX instruction into a closure. A family's decoding function reads like the manual's syntax line:
//
//   void decode_add(Decoder& d) {                    // add{.sat}.type d, a, b
//     const bool saturate = d.flag("sat");
//     const Type type = d.type({Type::s32, Type::u32});
//     const Register out = d.destination(type), a = d.source(type), b = d.source(type);
//     d.lanewise([=](std::int32_t x, std::int32_t y) { return add(x, y, saturate); }, out, a, b);
//   }
//
// It must take every modifier and operand. A modifier left over makes the instruction unsupported, and an operand left
// over makes it malformed. Take operands in separate declarators, as above: a call's arguments have no fixed order.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ptx/program.hpp"
#include "sim/instruction.hpp"
#include "sim/warp.hpp"

namespace stile::sim {

using ptx::Type;
using Registers = std::span<const Register>;

class Linker;

class Decoder {
 public:
  Decoder(Linker& linker, const ptx::Instruction& source);
  // Runs the family's decoding function and checks that it took everything.
  Instruction decode();

  // What precedes the first dot: "add".
  std::string_view name() const { return name_; }

  // Modifiers are named without the dot and may stand anywhere. Each call takes the leftmost match that is left.
  bool flag(std::string_view modifier);
  // Whether it is left. This takes nothing.
  bool has(std::string_view modifier) const;
  // The index in `modifiers` of the one taken.
  std::optional<unsigned> optional_choice(std::initializer_list<std::string_view> modifiers);
  unsigned choice(std::initializer_list<std::string_view> modifiers);
  void require(std::string_view modifier) { choice({modifier}); }
  // Such as "m64n128k16" for the prefix "m64"; empty if there is none.
  std::string_view modifier_starting(std::string_view prefix);
  // The leftmost type that is left, which must be among `allowed` if that is given.
  Type type(std::initializer_list<Type> allowed = {});
  std::optional<Type> optional_type();
  // .shared, .shared::cta and so on; generic with none.
  Address::Space space();

  // Operands are taken from left to right. A register may be wider than `type`, and an immediate is converted to it.
  Register source(Type type);
  Register destination(Type type);
  // `p|q` or a lone `p`, in which case the second is the sink.
  std::pair<Register, Register> destinations(Type first, Type second);
  // {a, b, ...} of exactly `count` elements; for a count of 1 the braces are optional. The span lasts as the code does.
  Registers source_vector(Type type, std::size_t count);
  Registers destination_vector(Type type, std::size_t count);
  // A vector that is read and then written, such as an accumulator.
  Registers updated_vector(Type type, std::size_t count);
  // An operand that must be an integer constant.
  std::int64_t immediate();
  Address address(Address::Space space);
  // Takes the next operand's video selector, such as "b0" or "h10", and its minus sign. Call it before `source` or
  // `destination`, which refuse an operand that still has either.
  std::string_view selector();
  // The thread's carry flag, as 0 or 1.
  Register carry_in();
  Register carry_out();

  std::size_t operands_left() const { return source_.operands.size() - next_operand_; }
  const ptx::Operand& peek(std::size_t ahead = 0) const;
  bool next_is_predicate() const;
  // A register that holds `bits`, in place of an operand that was left out.
  Register constant(std::uint64_t bits);

  void meet(Meeting meeting) { instruction_.meeting = meeting; }
  void flow(Flow flow) { instruction_.flow = flow; }

  // Sets what the instruction does: `action(Warp&)`, which captures by value and owns nothing.
  template <class Action>
  void emit(const Action& action) {
    instruction_.closure = keep(action);
    instruction_.run = [](const void* closure, Warp& warp) { (*static_cast<const Action*>(closure))(warp); };
  }

  void emit_nothing() {
    emit([](Warp&) {});
  }

  // Emits `out = function(sources...)` for each lane. The function's parameter and result types say how the registers
  // are read and written (see Warp::read). It also runs on inactive lanes, so it must be safe for any value.
  template <class Function, class... Sources>
  void lanewise(Function function, Register out, Sources... sources) {
    emit_lanewise(function, &Function::operator(), out, sources...);
  }
  // The same for a function that returns a std::pair.
  template <class Function, class... Sources>
  void lanewise(Function function, std::pair<Register, Register> out, Sources... sources) {
    emit_lanewise(function, &Function::operator(), out, sources...);
  }

  // Copies that last as long as the code does, for an action to point to.
  template <class T>
  const T* keep(const T& value) {
    static_assert(std::is_trivially_destructible_v<T>, "nothing destroys it: hold spans from keep_all, not vectors");
    return new (allocate(sizeof(T), alignof(T))) T(value);
  }
  template <class T>
  std::span<const T> keep_all(const std::vector<T>& values) {
    static_assert(std::is_trivially_destructible_v<T>);
    T* kept = static_cast<T*>(allocate(sizeof(T) * values.size(), alignof(T)));
    for (std::size_t i = 0; i < values.size(); ++i) new (kept + i) T(values[i]);
    return {kept, values.size()};
  }

  // Both name the instruction and its line. Valid PTX that we lack is NoVerdict; invalid PTX is InvalidArgument.
  [[noreturn]] void unsupported(const std::string& why = {}) const;
  [[noreturn]] void malformed(const std::string& why) const;

  // For the few instructions with operands of their own kinds: labels, call lists, variables.
  const ptx::Operand& take();
  Register source(const ptx::Operand& operand, Type type);
  Register destination(const ptx::Operand& operand, Type type);
  Registers source_vector(const ptx::Operand& operand, Type type, std::size_t count);
  Address address(const ptx::Operand& operand, Address::Space space);
  Linker& linker() const { return linker_; }
  // Makes the instruction wait for the lanes that `members` names, which then find `offer` in Warp::offered.
  void meet(Register members, Register offer);
  void steer() { instruction_.steers = true; }

 private:
  template <class Result>
  using Words = PerLane<decltype(Warp::word_of(Result{}))>;

  // By value: the compiler vectorises the loop that fills the words only if their address goes nowhere.
  template <class Result>
  static void write(Warp& warp, Register out, Words<Result> words) {
    if constexpr (sizeof(Result) == 8) {
      warp.write_double_words(out, words);
    } else {
      warp.write_words(out, words, std::is_integral_v<Result> && std::is_signed_v<Result>);
    }
  }

  template <class Function, class Result, class... Parameters, class... Sources>
  void emit_lanewise(Function function, Result (Function::*)(Parameters...) const, Register out, Sources... sources) {
    emit([=](Warp& warp) {
      Words<Result> words;
      for (unsigned lane = 0; lane < warp_size; ++lane) {
        words[lane] = Warp::word_of(function(warp.read<Parameters>(sources, lane)...));
      }
      write<Result>(warp, out, words);
    });
  }

  template <class Function, class First, class Second, class... Parameters, class... Sources>
  void emit_lanewise(Function function, std::pair<First, Second> (Function::*)(Parameters...) const,
                     std::pair<Register, Register> out, Sources... sources) {
    emit([=](Warp& warp) {
      Words<First> first;
      Words<Second> second;
      for (unsigned lane = 0; lane < warp_size; ++lane) {
        const std::pair<First, Second> results = function(warp.read<Parameters>(sources, lane)...);
        first[lane] = Warp::word_of(results.first);
        second[lane] = Warp::word_of(results.second);
      }
      write<First>(warp, out.first, first);
      if (out.second.low != sink_row) write<Second>(warp, out.second, second);
    });
  }

  void* allocate(std::size_t bytes, std::size_t alignment);
  std::span<const ptx::Operand> elements_of(const ptx::Operand& operand, std::size_t count) const;
  Register declared(const ptx::Operand& operand, Type type, Row no_high, std::vector<Row>* rows);
  Register symbol(const ptx::Operand& operand);
  void check_plain(const ptx::Operand& operand, Type type) const;
  [[noreturn]] void missing(const std::string& wanted) const;

  Linker& linker_;
  const ptx::Instruction& source_;
  std::string_view name_;
  std::vector<std::string_view> modifiers_;  // those not taken yet
  std::size_t next_operand_ = 0;
  const ptx::Operand* selected_ = nullptr;  // the operand whose selector was taken
  std::vector<Row> reads_, writes_;
  std::vector<OperandValue> sources_, destinations_;
  std::vector<Address> addresses_;
  Instruction instruction_;
};

}  // namespace stile::sim
