// Fences. Memory here is sequentially consistent already, so they matter only to observers.
#include "sim/exec/families.hpp"
#include "sim/exec/memory_modifiers.hpp"

namespace stile::sim {
namespace {

using event::Fence;
using event::Order;
using event::Scope;

void emit_fence(Decoder& d, const Fence& fence) {
  d.emit([=](Warp& warp) {
    if (warp.observer() == nullptr) return;
    Fence event = fence;
    event.by = warp.lanes();
    warp.observer()->fence(event);
  });
}

Fence take_fence(Decoder& d, Fence::Kind kind) {
  Fence fence;
  fence.kind = kind;
  fence.order = take_order(d, Order::acq_rel);
  fence.scope = take_scope(d, Scope::gpu);
  if (d.optional_choice({"sync_restrict::shared::cta", "sync_restrict::shared::cluster"})) fence.global = false;
  return fence;
}

// fence{.sem}{.sync_restrict}.scope and fence.mbarrier_init.release.cluster
void decode_fence(Decoder& d) {
  emit_fence(d, take_fence(d, d.flag("mbarrier_init") ? Fence::Kind::mbarrier_init : Fence::Kind::memory));
}

// membar.{cta,gl,sys}
void decode_membar(Decoder& d) {
  constexpr Scope scopes[] = {Scope::block, Scope::gpu, Scope::system};
  emit_fence(d, {.by = {}, .order = Order::sc, .scope = scopes[d.choice({"cta", "gl", "sys"})]});
}

// fence.proxy.async{.space}, fence.proxy.alias and fence.proxy.tensormap::generic.sem.scope {[a], 128}
void decode_proxy_fence(Decoder& d) {
  Fence fence = take_fence(d, Fence::Kind::proxy_async);
  if (!d.optional_choice({"async", "async::generic"})) {
    d.choice({"alias", "tensormap::generic"});
    if (d.operands_left() > 0) {
      d.address(Address::Space::generic);
      d.immediate();
    }
    return d.emit_nothing();
  }
  const Address::Space space = d.space();
  if (space == Address::Space::global) fence.shared = false;
  if (space == Address::Space::shared || space == Address::Space::shared_cluster) fence.global = false;
  emit_fence(d, fence);
}

// griddepcontrol.{wait,launch_dependents}. A launch here begins only when the one before it has ended.
void decode_grid_dependency(Decoder& d) {
  d.choice({"wait", "launch_dependents"});
  d.emit_nothing();
}

}  // namespace

Opcodes fence_opcodes() {
  return {{"fence", decode_fence},
          {"membar", decode_membar},
          {"fence.proxy", decode_proxy_fence},
          {"membar.proxy", decode_proxy_fence},
          {"griddepcontrol", decode_grid_dependency}};
}

}  // namespace stile::sim
