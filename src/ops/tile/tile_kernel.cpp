#include "ops/tile/tile_kernel.hpp"

#include <array>

#include "ops/explain/cards.hpp"
#include "ops/tile/blame.hpp"
#include "runtime/compiler/cache.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"
#include "tile/ir/written_parameters.hpp"

namespace stile::ops {
namespace {

// A few bytes that stand for `key` in this process.
std::string abbreviated(const std::string& key) {
  static std::mutex mutex;
  static std::unordered_map<std::string, std::size_t> known;
  const std::lock_guard lock(mutex);
  return std::to_string(known.try_emplace(key, known.size()).first->second);
}

}  // namespace

TileKernel::TileKernel(tile::Function function)
    : function_(std::move(function)),
      dependent_launch_(function_.attributes().flag("dependent_launch")),
      cooperative_(function_.attributes().flag("cooperative")) {
  verify(function_);
  digest_ = cache::Key().add(to_string(function_)).digest();
  written_ = tile::written_parameters(function_);
  if (function_.attributes().find("unspecialized")) unspecialized_ = function_.attributes().list("unspecialized");
  for (const int parameter : unspecialized_) {
    if (parameter >= 0 && parameter < std::ssize(written_)) continue;
    fail<InvalidArgument>("{}: `unspecialized` names parameter {}, but there are {}", function_.name(), parameter,
                          written_.size());
  }
}

DeviceInfo TileKernel::card_for(const Call& call) const {
  const DeviceInfo& card = call.card();
  return with_capability(card, static_cast<int>(function_.attributes().integer("capability", card.compute_capability)));
}

void TileKernel::find_variant(Prepared& prepared, const Call& call, const tile::StageObserver& observe) const {
  const tile::Specialization& specialization = prepared.arguments.specialization;
  std::string& key = prepared.key;
  const int flags = (specialization.wide ? 1 : 0) + (specialization.tensor_maps ? 2 : 0);
  key.clear();
  append_bytes(key, 4 * call.card().compute_capability + flags);
  key.append(reinterpret_cast<const char*>(specialization.facts.data()), specialization.facts.size());
  for (const auto& [first, second, same_address] : specialization.overlaps) {
    append_bytes(key, std::array{first, same_address ? -second : second});
  }

  std::unique_lock all(mutex_);
  Variant& variant = variants_[key];
  all.unlock();
  const std::lock_guard one(variant.mutex);
  if (!variant.compiled || observe) {
    tile::Compiled compiled = tile::compile(function_, card_for(call), specialization, observe);
    if (!variant.compiled) {
      variant.recipe_key = abbreviated(digest_ + key);
      variant.compiled = std::move(compiled);
    }
  }
  prepared.variant = &variant;
}

TileKernel::Prepared& TileKernel::prepare(std::span<const tile::Argument> arguments, const Call& call,
                                          const tile::StageObserver& observe) const {
  thread_local Prepared own;
  Prepared& prepared = own;
  prepared.arguments.pack(function_, written_, arguments);
  prepared.map_specs.clear();
  tile::Specialization& specialization = prepared.arguments.specialization;
  for (const int parameter : unspecialized_) specialization.facts[parameter] = tile::Fact::none;
  if (call.general()) specialization = general_specialization(function_, written_);
  find_variant(prepared, call, observe);
  const tile::Compiled& compiled = *prepared.variant->compiled;
  if (!compiled.tensor_maps) return prepared;

  auto maps = compiled.tensor_maps(prepared.arguments.bits);
  if (maps) {
    prepared.map_specs = std::move(*maps);
  } else {
    specialization.tensor_maps = false;
    find_variant(prepared, call, observe);
  }
  return prepared;
}

tile::Compiled TileKernel::compile(std::span<const tile::Argument> arguments, const Call& call,
                                   const tile::StageObserver& observe) const {
  return *prepare(arguments, call, observe).variant->compiled;
}

const tile::Compiled& TileKernel::launch(Dim3 grid, std::span<const tile::Argument> arguments, const Call& call) const {
  Prepared& prepared = prepare(arguments, call);
  const tile::Compiled& compiled = *prepared.variant->compiled;
  if (grid.x == 0 || grid.y == 0 || grid.z == 0) return compiled;

  std::vector<Argument>& parameters = prepared.parameters;
  parameters.clear();
  for (const std::uint64_t* bits = prepared.arguments.bits.data();
       const tile::Value* parameter : function_.body().arguments) {
    parameters.push_back({bits++, static_cast<std::size_t>(parameter->type.element_bytes())});
  }
  prepared.maps.clear();
  for (const TensorMapSpec& spec : prepared.map_specs) prepared.maps.push_back(call.tensor_map(spec));
  for (const TensorMap& map : prepared.maps) parameters.push_back({&map, sizeof map});

  try {
    call.launch_with({function_.name(), prepared.variant->recipe_key,
                      [&] {
                        return Source{compiled.ptx, function_.name() + ".ptx"};
                      }},
                     {.grid = grid,
                      .block = {static_cast<unsigned>(compiled.threads)},
                      .shared_bytes = compiled.shared_bytes,
                      .dependent_launch = dependent_launch_,
                      .cooperative = cooperative_},
                     parameters);
  } catch (const CompileError& refusal) {
    blame_source_line(function_, compiled.ptx, refusal.what());
    throw;
  } catch (const InvalidArgument& refusal) {
    blame_source_line(function_, compiled.ptx, refusal.what());
    throw;
  }
  return compiled;
}

}  // namespace stile::ops
