#include "sim/exec/transfer.hpp"

#include <cstring>

#include "sim/access.hpp"
#include "sim/cluster.hpp"
#include "sim/mbarrier.hpp"
#include "sim/relaxed.hpp"
#include "support/text.hpp"

namespace stile::sim {

using event::Piece;

void AsyncCopy::perform(Warp& warp, Mask lanes, std::uint64_t mbarrier) const {
  std::uint64_t total = 0;
  for (const Piece& piece : pieces) {
    std::byte* target = host_bytes(warp, piece.lane, {to, piece.to}, piece.bytes, /*writes=*/true);
    const std::byte* source = piece.from == Piece::no_source
                                  ? nullptr
                                  : host_bytes(warp, piece.lane, {from, piece.from}, piece.bytes, /*writes=*/false);
    if (reduction) {
      reduction->apply(target, source != nullptr ? source : &fill[piece.to % fill.size()], piece.bytes);
    } else if (source != nullptr && from != to) {
      copy_relaxed(target, source, piece.bytes);
    } else if (source != nullptr) {
      std::memmove(target, source, piece.bytes);
    } else {
      for (std::uint32_t i = 0; i < piece.bytes; ++i) target[i] = fill[(piece.to + i) % fill.size()];
    }
    total += piece.bytes;
  }
  if (warp.observer() != nullptr) {
    warp.observer()->copy({warp.lanes(lanes), kind, reduction.has_value(), from, to, pieces, mbarrier});
  }
  Cluster& cluster = warp.cluster();
  ++cluster.effects;
  if (to == event::Space::global) cluster.global_bytes_written += total;
  warp.charge(total / (reduction ? 8 : 64));
  if (mbarrier == event::Copy::no_mbarrier) return;
  Mbarrier barrier = Mbarrier::at(cluster, mbarrier);
  barrier.outstanding_bytes -= static_cast<std::int32_t>(total);
  update_mbarrier(warp, first_lane(lanes), mbarrier, barrier);
}

Completion::Completion(Decoder& d, Address::Space destination) {
  if (destination == Address::Space::global) {
    d.require("bulk_group");
    return;
  }
  d.require("mbarrier::complete_tx::bytes");
  mbarrier_ = d.address(destination);
}

void Completion::take_multicast(Decoder& d) {
  if (mbarrier_ && d.flag("multicast::cluster")) multicast_ = d.source(Type::b16);
}

bool Completion::deliver(Warp& warp, unsigned lane, AsyncCopy& copy) const {
  const Mask issuer = Mask{1} << lane;
  warp.hold_for(Warp::Hold::slice);
  if (!mbarrier_) {
    copy.perform(warp, issuer);
    return true;
  }
  const std::uint64_t mbarrier = locate_mbarrier(warp, *mbarrier_, lane);
  if (!multicast_) {
    if (!await_initialised(warp, lane, mbarrier)) return false;
    copy.perform(warp, issuer, mbarrier);
    return true;
  }

  const Mask ranks = warp.read<std::uint16_t>(*multicast_, lane);
  if (ranks >> warp.cluster().blocks.size() != 0) {
    warp.fault(event::Fault::Kind::out_of_bounds, lane,
               text("the multicast mask is {:#x}, but the cluster has {} blocks", ranks, warp.cluster().blocks.size()));
  }
  for (const unsigned rank : LanesOf{ranks}) {
    if (!await_initialised(warp, lane, event::shared_address(rank, offset_of(mbarrier)))) return false;
  }
  for (const unsigned rank : LanesOf{ranks}) {
    for (Piece& piece : copy.pieces) piece.to = event::shared_address(rank, offset_of(piece.to));
    copy.perform(warp, issuer, event::shared_address(rank, offset_of(mbarrier)));
  }
  return true;
}

std::pair<Address::Space, Address::Space> take_copy_spaces(Decoder& d) {
  using enum Address::Space;
  const Address::Space to = d.space(), from = d.space();
  const bool loads = (to == shared || to == shared_cluster) && from == global;
  if (!loads && !(from == shared && (to == global || to == shared_cluster))) {
    d.malformed("it must copy to or from shared memory, and name both state spaces");
  }
  return {to, from};
}

}  // namespace stile::sim
