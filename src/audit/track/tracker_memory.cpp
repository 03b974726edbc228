// What is read through a secret address is secret, and so is what is written through one.
#include <algorithm>

#include "audit/track/tracker.hpp"
#include "stile/tensor_map.hpp"

namespace stile::audit {
namespace {

using Cause = Sighting::Cause;
using sim::LanesOf;
using sim::event::Access;
using sim::event::Space;

constexpr unsigned tensor_map_bytes = sizeof(TensorMap);
// The widest element that a bulk reduction has. Carries mix the bytes of one.
constexpr std::size_t reduced_bytes = 8;

SecretLanes in_lane(unsigned lane, Label label) { return {is_secret(label) ? Mask{1} << lane : 0, label}; }

struct RegisterByte {
  unsigned matrix, lane, byte;
};

// Where ldmatrix puts a byte of the row that a lane names, and where stmatrix takes it from.
RegisterByte place_in_matrix(unsigned row_lane, unsigned byte, bool transposes) {
  const unsigned matrix = row_lane / 8, row = row_lane % 8, column = byte / 2;
  if (transposes) return {matrix, 4 * column + row / 2, row % 2 * 2 + byte % 2};
  return {matrix, 4 * row + byte / 4, byte % 4};
}

}  // namespace

Tracker::Payload Tracker::fetch(const Access& access) {
  Payload payload;
  std::array<Label, std::tuple_size_v<Payload>> labels;
  for (const unsigned lane : LanesOf{access.by.mask}) {
    if (!memory.read({access.space, access.address[lane]}, thread_of(access.by, lane),
                     std::span(labels).first(access.bytes))) {
      continue;
    }
    for (unsigned byte = 0; byte < access.bytes; ++byte) payload[byte] |= in_lane(lane, labels[byte]);
  }
  for (unsigned byte = 0; byte < access.bytes; ++byte) payload[byte] |= secret_address_.within(access.by.mask);
  return payload;
}

void Tracker::put(const Access& access, const Payload& payload) {
  Payload stored;
  Mask secret = 0;
  for (unsigned byte = 0; byte < access.bytes; ++byte) {
    stored[byte] = stepped((payload[byte] | secret_address_).within(access.by.mask));
    secret |= stored[byte].lanes;
  }
  // If several lanes store to one address, a secret wins.
  std::array<Label, std::tuple_size_v<Payload>> labels;
  for (const Mask lanes : {access.by.mask & ~secret, secret}) {
    for (const unsigned lane : LanesOf{lanes}) {
      for (unsigned byte = 0; byte < access.bytes; ++byte)
        labels[byte] = stored[byte].has(lane) ? stored[byte].label : written;
      memory.write({access.space, access.address[lane]}, thread_of(access.by, lane),
                   std::span(labels).first(access.bytes));
    }
  }
}

void Tracker::access(const Access& access) {
  WriteOrder::access(access);
  if (accesses) accesses->add(access);
  const WarpTaint rows = rows_of(access.by.warp);
  switch (rule_->family) {
    case Family::load: return load(access);
    case Family::store: return store(access);
    case Family::matrix_load: return load_matrices(access);
    case Family::matrix_store: return store_matrices(access);
    // A wmma fragment moves in several accesses, and is secret as a whole.
    case Family::fragment_load:
      for (const SecretLanes byte : fetch(access)) {
        if (byte) rows.assign(writes(), sim::all_lanes, stepped(byte.spread()));
      }
      return;
    case Family::fragment_store: {
      Payload payload;
      payload.fill(rows.any(warp_->instruction->reads, sim::all_lanes).spread());
      return put(access, payload);
    }
    default: return atomic(access);
  }
}

void Tracker::load(const Access& access) {
  const Payload payload = fetch(access);
  const SecretLanes* element = payload.data();
  for (const sim::OperandValue& out : operands().destinations) {
    const unsigned bytes = ptx::bytes_of(out.type);
    const SecretLanes extension = ptx::is_signed(out.type) ? element[bytes - 1] : SecretLanes{};
    for (unsigned word = 0; word < out.rows; ++word) {
      Taint value;
      for (unsigned byte = 4 * word; byte < 4 * word + 4; ++byte)
        value.add(byte % 4, byte < bytes ? element[byte] : extension);
      set_row(access.by.warp, out.reg.low + word, access.by.mask, value);
    }
    element += bytes;
  }
}

void Tracker::store(const Access& access) {
  const WarpTaint rows = rows_of(access.by.warp);
  Payload payload;
  unsigned next = 0;
  for (const sim::OperandValue& in : operands().sources.first(rule_->data_operands)) {
    for (unsigned byte = 0, bytes = ptx::bytes_of(in.type); byte < bytes; ++byte) {
      payload[next++] = rows.word(in, byte / 4).byte(byte % 4).within(access.by.mask);
    }
  }
  put(access, payload);
}

void Tracker::atomic(const Access& access) {
  const WarpTaint rows = rows_of(access.by.warp);
  const SecretLanes operand =
      rows.any(operands().sources.first(rule_->data_operands), access.by.mask) | secret_address_;
  const auto cell = [&](unsigned lane) { return sim::Place{access.space, access.address[lane]}; };
  const auto held = [&](unsigned lane) {
    return memory.first_secret(cell(lane), thread_of(access.by, lane), access.bytes);
  };

  // Lanes may take effect in any order, so one may see what was there or what any other lane brings.
  SecretLanes old = secret_address_;
  for (const unsigned lane : LanesOf{writes().empty() ? 0 : access.by.mask}) {
    old |= in_lane(lane, held(lane));
    for (const unsigned other : LanesOf{old.has(lane) ? 0 : operand.lanes & access.by.mask}) {
      if (other != lane && access.address[other] == access.address[lane]) old |= in_lane(lane, operand.label);
    }
  }
  for (const Mask lanes : {access.by.mask & ~operand.lanes, access.by.mask & operand.lanes}) {
    for (const unsigned lane : LanesOf{lanes}) {
      const Label label = operand.has(lane) ? operand.label : rule_->exchanges ? written : held(lane);
      memory.fill(cell(lane), thread_of(access.by, lane), access.bytes, stepped(label, Mask{1} << lane));
    }
  }
  rows.assign(writes(), access.by.mask, stepped(old));
}

void Tracker::load_matrices(const Access& access) {
  const Payload payload = fetch(access);
  std::array<Taint, 4> matrices;
  for (unsigned byte = 0; byte < access.bytes; ++byte) {
    for (const unsigned lane : LanesOf{payload[byte].lanes}) {
      const RegisterByte to = place_in_matrix(lane, byte, rule_->transposes);
      matrices[to.matrix].bytes[to.byte] |= Mask{1} << to.lane;
      matrices[to.matrix].label = payload[byte].label;
    }
  }
  const auto destinations = operands().destinations;
  for (std::size_t index = 0; index < destinations.size(); ++index) {
    if (destinations[index].rows > 0)
      set_row(access.by.warp, destinations[index].reg.low, sim::all_lanes, matrices[index]);
  }
}

void Tracker::store_matrices(const Access& access) {
  const WarpTaint rows = rows_of(access.by.warp);
  Payload payload;
  for (const unsigned lane : LanesOf{access.by.mask}) {
    const Taint& matrix = rows.word(operands().sources[lane / 8], 0);
    for (unsigned byte = 0; byte < access.bytes; ++byte) {
      const RegisterByte from = place_in_matrix(lane, byte, rule_->transposes);
      if (matrix.byte(from.byte).has(from.lane)) payload[byte] |= in_lane(lane, matrix.label);
    }
  }
  put(access, payload);
}

void Tracker::copy(const sim::event::Copy& copy) {
  WriteOrder::copy(copy);
  if (accesses) accesses->add(copy);
  const SecretLanes secret =
      rows_of(copy.by.warp).any(operands().sources.first(rule_->data_operands), copy.by.mask) | secret_address_;
  for (const sim::event::Piece& piece : copy.pieces)
    copy_piece(copy, piece, secret.has(piece.lane) ? secret.label : untouched);
}

// `throughout` makes every byte secret, whatever its source.
void Tracker::copy_piece(const sim::event::Copy& copy, const sim::event::Piece& piece, Label throughout) {
  std::array<Label, MemoryShadow::longest> storage;
  for (std::size_t done = 0; done < piece.bytes; done += storage.size()) {
    const std::span labels = std::span(storage).first(std::min(storage.size(), piece.bytes - done));
    if (piece.from == sim::event::Piece::no_source || !memory.read({copy.from, piece.from + done}, 0, labels)) {
      std::fill(labels.begin(), labels.end(), untouched);
    }
    for (std::size_t at = 0; copy.reduces && at < labels.size(); at += reduced_bytes) {
      const std::span element = labels.subspan(at, std::min(reduced_bytes, labels.size() - at));
      const auto secret = std::find_if(element.begin(), element.end(), is_secret);
      const Label label =
          secret != element.end() ? *secret : memory.first_secret({copy.to, piece.to + done + at}, 0, element.size());
      std::fill(element.begin(), element.end(), label);
    }
    Label before = untouched, after = stepped(throughout);
    for (Label& label : labels) {
      if (label != before) after = stepped(is_secret(label) ? label : throughout);
      before = std::exchange(label, after);
    }
    memory.write({copy.to, piece.to + done}, 0, labels);
  }
}

SecretLanes Tracker::secret_in(std::span<const sim::event::Range> shared) {
  for (const sim::event::Range range : shared) {
    const Label label = memory.first_secret({Space::shared, range.address}, 0, range.bytes);
    if (is_secret(label)) return {sim::all_lanes, label};
  }
  return {};
}

// A warp's sums are all secret if any of its factors is.
void Tracker::wgmma(const sim::event::Wgmma& wgmma) {
  if (accesses) accesses->add(wgmma);
  const SecretLanes b = secret_in(wgmma.b);
  const auto others = warp_->instruction->reads.subspan(wgmma.accumulator.size());
  for (unsigned member = 0; member < sim::warps_per_warpgroup; ++member) {
    const WarpTaint rows = rows_of(wgmma.by.warp + member);
    const SecretLanes secret = secret_in(wgmma.a[member]) | rows.any(others, sim::all_lanes) | b;
    const bool keeps_sums = warp_->warpgroup_member(member).read<bool>(operands().sources.back().reg, 0);
    if (secret || !keeps_sums) rows.assign(wgmma.accumulator, sim::all_lanes, stepped(secret.spread()));
    for (const sim::Row row : wgmma.accumulator) rows[row].add(rows[row].any());
  }
}

// A secret count or phase is a sighting where it is given, so an mbarrier is public unless something else wrote it.
void Tracker::mbarrier(const sim::event::Mbarrier& operation) {
  WriteOrder::mbarrier(operation);
  if (operation.kind != sim::event::Mbarrier::Kind::init) return;
  memory.fill({Space::shared, operation.address}, 0, sim::event::Mbarrier::bytes, written);
}

void Tracker::judge_mbarriers(const Lanes& by) {
  const sim::Address& address = operands().addresses.front();
  for (Mask left = rule_->initializes ? 0 : by.mask; left != 0; left &= ~warp_->lanes_agreeing(address.base, left)) {
    const unsigned lane = sim::first_lane(left);
    const Label label = memory.first_secret(sim::resolve(*warp_, address, lane), 0, sim::event::Mbarrier::bytes);
    if (is_secret(label)) sight(Cause::mbarrier, {.kind = FindingKind::secret_branch}, by.warp, in_lane(lane, label));
  }
  rows_of(by.warp).assign(writes(), by.mask, {});
}

void Tracker::judge_tensor_map(const Lanes& by) {
  for (const unsigned lane : LanesOf{by.mask}) {
    const sim::Place map = sim::resolve(*warp_, operands().addresses[rule_->tensor_map], lane);
    const SecretLanes secret = in_lane(lane, memory.first_secret(map, thread_of(by, lane), tensor_map_bytes));
    if (secret) sight(Cause::tensor_map, {.kind = FindingKind::secret_address}, by.warp, secret);
    secret_address_ |= secret;
  }
}

void Tracker::publish_map(const Lanes& by) {
  const auto address = [&](unsigned index) {
    return sim::resolve(*warp_, operands().addresses[index], sim::first_lane(by.mask)).address;
  };
  const sim::event::Copy copy{.by = by, .from = Space::shared, .to = Space::global, .pieces = {}};
  copy_piece(copy, {address(1), address(0), tensor_map_bytes}, secret_address_ ? secret_address_.label : untouched);
}

}  // namespace stile::audit
