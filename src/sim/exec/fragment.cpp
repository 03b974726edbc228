#include "sim/exec/fragment.hpp"

#include <cstdio>

#include "support/text.hpp"

namespace stile::sim {
namespace {

// Calls visit(i, first, offsets) for each i. In the dense matrix, element i of a lane is at first + offsets[lane].
template <class Visit>
void for_each_place(const Fragment& fragment, Visit visit) {
  const int line_stride = fragment.lines_are_columns ? 1 : fragment.length;
  const int stride = fragment.lines_are_columns ? fragment.lines : 1;
  PerLane<int> offsets;
  for (int lane = 0; lane < static_cast<int>(warp_size); ++lane)
    offsets[lane] = lane / 4 * line_stride + lane % 4 * fragment.run * stride;
  fragment.for_each_element(
      [&](int i, int line, int position) { visit(i, line * line_stride + position * stride, offsets); });
}

int elements_per_register(Element element) { return std::max(32 / element.bits, 1); }

}  // namespace

Element Element::of(Type type) {
  if (!ptx::is_float(type)) return {static_cast<int>(ptx::bits_of(type)), ptx::is_signed(type)};
  return {static_cast<int>(ptx::bits_of(type)), false, true, Floats::of(type).format};
}

Element Element::take(Decoder& d) {
  const std::initializer_list<std::string_view> names{"b1",   "u4",  "s4",   "u8",   "s8",  "s32", "e4m3",
                                                      "e5m2", "f16", "bf16", "tf32", "f32", "f64"};
  const auto index = d.optional_choice(names);
  if (!index) d.unsupported("it lacks an element type that sm_90 has");
  const std::string_view name = names.begin()[*index];
  if (const auto type = ptx::type_named(name)) return of(*type);
  return {name[1] - '0', name[0] == 's'};
}

Shape Shape::take(Decoder& d) {
  const std::string name(d.modifier_starting("m"));
  Shape shape;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the next line checks it
  std::sscanf(name.c_str(), "m%3dn%3dk%3d", &shape.m, &shape.n, &shape.k);
  if (name != text("m{}n{}k{}", shape.m, shape.n, shape.k)) d.malformed("it needs a shape such as .m16n8k16");
  return shape;
}

Fragment Fragment::a(Element element, int m, int k) {
  return {element, m, k, elements_per_register(element), std::min(m, 16)};
}

Fragment Fragment::b(Element element, int k, int n) { return {element, n, k, elements_per_register(element), 8, true}; }

Fragment Fragment::accumulator(Element element, int m, int n) { return {element, m, n, 2, std::min(m, 16)}; }

void Fragment::read(const Warp& warp, std::uint32_t* matrix) const {
  for_each_place(*this, [&, type = element](int i, int first, const PerLane<int>& offsets) {
    const PerLane<std::uint32_t>& row = warp.row(registers[i * type.bits / 32].low);
    PerLane<std::uint32_t> values;
    for (unsigned lane = 0; lane < warp_size; ++lane) values[lane] = type.extract(row[lane] >> (i * type.bits % 32));
    for (unsigned lane = 0; lane < warp_size; ++lane) matrix[first + offsets[lane]] = values[lane];
  });
}

void Fragment::write(Warp& warp, const std::uint32_t* matrix) const {
  for_each_place(*this, [&](int i, int first, const PerLane<int>& offsets) {
    PerLane<std::uint32_t>& row = warp.row(registers[i * element.bits / 32].low);
    const int shift = i * element.bits % 32;
    const std::uint32_t earlier = low_bits(shift);
    for (unsigned lane = 0; lane < warp_size; ++lane)
      row[lane] = (row[lane] & earlier) | matrix[first + offsets[lane]] << shift;
  });
}

void Fragment::read(const Warp& warp, std::uint64_t* matrix) const {
  for_each_place(*this, [&](int i, int first, const PerLane<int>& offsets) {
    for (unsigned lane = 0; lane < warp_size; ++lane)
      matrix[first + offsets[lane]] = warp.read<Bits>(registers[i], lane);
  });
}

void Fragment::write(Warp& warp, const std::uint64_t* matrix) const {
  for_each_place(*this, [&](int i, int first, const PerLane<int>& offsets) {
    for (unsigned lane = 0; lane < warp_size; ++lane) warp.write(registers[i], lane, matrix[first + offsets[lane]]);
  });
}

void require_aligned(Decoder& d, Meeting meeting) {
  d.require("sync");
  d.require("aligned");
  d.meet(meeting);
}

void require_whole_warp(const Warp& warp) {
  if (warp.active != all_lanes)
    warp.fault(event::Fault::Kind::trap, first_lane(warp.active),
               text("needs all 32 lanes of the warp, but only lanes {:#010x} run it", warp.active));
}

}  // namespace stile::sim
