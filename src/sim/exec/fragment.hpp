// How a warp's registers hold a matrix, and what the matrix instructions have in common.
#pragma once

#include <cstdint>
#include <span>

#include "sim/exec/arithmetic.hpp"

namespace stile::sim {

// The type of a matrix's elements.
struct Element {
  int bits = 32;  // that it takes in a register or in memory
  bool is_signed = false;
  bool is_float = false;
  Format format = {};

  // Takes the leftmost modifier that is such a type.
  static Element take(Decoder& d);
  static Element of(Type type);

  // The element in the low bits of `raw`, as the tensor core takes it.
  std::uint32_t extract(std::uint32_t raw) const {
    const std::uint32_t top = raw << (32 - bits);
    const int shift = 32 - (is_float ? format.width() : bits);
    return is_signed ? static_cast<std::int32_t>(top) >> shift : top >> shift;
  }

  bool operator==(const Element&) const = default;
};

struct Shape {
  int m = 0, n = 0, k = 0;

  // Takes a modifier such as "m16n8k16".
  static Shape take(Decoder& d);

  bool operator==(const Shape&) const = default;
};

// A matrix of `lines` lines of `length` elements, cut into tiles of eight lines. In a tile, lane 4g + q holds `run`
// neighbouring elements of line g, from element q * run on. A lane's elements fill its registers tile after tile: down
// a band of lines, then along it, then the next band.
struct Fragment {
  Element element;
  int lines = 0, length = 0, run = 0, band = 0;
  bool lines_are_columns = false;
  int copies = 1;  // wmma repeats the f16 fragments of A and B
  Registers registers = {};

  static Fragment a(Element element, int m, int k);
  static Fragment b(Element element, int k, int n);
  static Fragment accumulator(Element element, int m, int n);

  int elements_per_lane() const { return lines * length / static_cast<int>(warp_size); }
  int register_count() const { return copies * elements_per_lane() * std::min(element.bits, 32) / 32; }
  Type register_type() const { return element.bits == 64 ? Type::b64 : Type::b32; }

  // Calls visit(i, line, position) with the place of lane 0's element i, for each i.
  template <class Visit>
  void for_each_element(Visit visit) const {
    int i = 0;
    for (int first_line = 0; first_line < lines; first_line += band)
      for (int position = 0; position < length; position += 4 * run)
        for (int line = first_line; line < first_line + band; line += 8)
          for (int offset = 0; offset < run; ++offset) visit(i++, line, position + offset);
  }

  // To and from a dense, row-major matrix. The 64-bit forms are for f64.
  void read(const Warp& warp, std::uint32_t* matrix) const;
  void read(const Warp& warp, std::uint64_t* matrix) const;
  void write(Warp& warp, const std::uint32_t* matrix) const;
  void write(Warp& warp, const std::uint64_t* matrix) const;
};

// Takes .sync.aligned.
void require_aligned(Decoder& d, Meeting meeting);
void require_whole_warp(const Warp& warp);

// Emits an action that all the lanes of a warp must run together.
template <class Action>
void emit_for_warp(Decoder& d, Flow flow, const Action& action) {
  require_aligned(d, Meeting::warp);
  d.flow(flow);
  d.emit([=](Warp& warp) {
    require_whole_warp(warp);
    action(warp);
  });
}

}  // namespace stile::sim
