#include "sim/exec/payload.hpp"

#include <algorithm>
#include <bit>

#include "sim/relaxed.hpp"

namespace stile::sim {
namespace {

static_assert(std::endian::native == std::endian::little, "device memory is copied to and from host integers");

// From the last lane down, since on the card the first of several that store to one address wins.
template <class Body>
void for_each_lane(Mask lanes, Body body) {
  if (lanes == all_lanes) {
#pragma GCC unroll 8
    for (int lane = warp_size - 1; lane >= 0; --lane) body(lane);
    return;
  }
  for (; lanes != 0; lanes ^= std::bit_floor(lanes)) body(std::bit_width(lanes) - 1);
}

template <class Word>
void load_words(Warp& warp, Registers words, const PerLane<std::byte*>& from) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    PerLane<std::uint32_t>&low = warp.row(words[i].low), &high = warp.row(words[i].high);
    for_each_lane(warp.active,
                  [&](unsigned lane) { low[lane] = Warp::word_of(load_relaxed<Word>(from[lane] + i * sizeof(Word))); });
    if (words[i].high == sink_row) continue;
    for (const unsigned lane : LanesOf{warp.active}) high[lane] = std::is_signed_v<Word> ? -(low[lane] >> 31) : 0;
  }
}

template <class Word>
void store_words(const Warp& warp, Registers words, const PerLane<std::byte*>& to) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    const PerLane<std::uint32_t>& row = warp.row(words[i].low);
    for_each_lane(warp.active,
                  [&](unsigned lane) { store_relaxed(to[lane] + i * sizeof(Word), static_cast<Word>(row[lane])); });
  }
}

}  // namespace

Payload Payload::source(Decoder& d, Type type, unsigned count) {
  return {d, type, d.source_vector(type, count), zero_row};
}

Payload Payload::destination(Decoder& d, Type type, unsigned count) {
  return {d, type, d.destination_vector(type, count), sink_row};
}

Payload::Payload(Decoder& d, Type type, Registers elements, Row no_high)
    : words_(elements), word_bytes_(std::min(ptx::bytes_of(type), 4u)), is_signed_(ptx::is_signed(type)) {
  if (type == Type::pred) d.malformed("a predicate cannot be in memory");
  if (elements.size() * ptx::bytes_of(type) > max_bytes) d.unsupported("an H100 moves at most 16 bytes for a thread");
  if (ptx::bytes_of(type) <= 4) return;
  std::vector<Register> words;
  for (const Register element : elements) {
    words.insert(words.end(), {{element.low, no_high}, {element.high, no_high}});
    if (type != Type::b128) continue;
    words.insert(words.end(), {{upper_half(element).low, no_high}, {upper_half(element).high, no_high}});
  }
  words_ = d.keep_all(words);
}

void Payload::load(Warp& warp, const PerLane<std::byte*>& from) const {
  if (word_bytes_ == 4) return (is_signed_ ? load_words<std::int32_t> : load_words<std::uint32_t>)(warp, words_, from);
  if (word_bytes_ == 2) return (is_signed_ ? load_words<std::int16_t> : load_words<std::uint16_t>)(warp, words_, from);
  (is_signed_ ? load_words<std::int8_t> : load_words<std::uint8_t>)(warp, words_, from);
}

void Payload::store(const Warp& warp, const PerLane<std::byte*>& to) const {
  if (word_bytes_ == 4) return store_words<std::uint32_t>(warp, words_, to);
  if (word_bytes_ == 2) return store_words<std::uint16_t>(warp, words_, to);
  store_words<std::uint8_t>(warp, words_, to);
}

void emit_store(Decoder& d, const Access& access, const Payload& payload) {
  d.emit([=](Warp& warp) {
    const Located to(warp, access, warp.active);
    if (!to.in_order(warp, access)) return;
    payload.store(warp, to.host);
    if (warp.observer() == nullptr) return to.report(warp, access);
    const PayloadBuffer stored(access.bytes);
    payload.store(warp, stored.lanes);
    to.report(warp, access, stored.lanes[0]);
  });
}

}  // namespace stile::sim
