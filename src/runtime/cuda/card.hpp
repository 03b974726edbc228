// One CUDA card, and the scopes in which the driver is called for it.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "runtime/cuda/driver.hpp"
#include "runtime/device_impl.hpp"
#include "stile/error.hpp"

namespace stile::cuda {

class Card {
 public:
  explicit Card(int ordinal);

  int ordinal() const { return ordinal_; }
  int handle() const { return handle_; }
  const DeviceInfo& info() const { return info_; }
  // Created on first use, since a context takes time and device memory.
  Handle primary_context() const;

 private:
  int ordinal_;
  int handle_ = 0;
  DeviceInfo info_;
  mutable std::mutex mutex_;
  mutable Handle primary_context_ = nullptr;
};

// `device` is not the simulator.
const Card& card_of(Device device);

// Keeps the thread's context if it is on `card`. Otherwise the primary context is current until the scope ends.
// Throws DeviceError in a forked child.
class ContextScope {
 public:
  explicit ContextScope(const Card& card);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  bool pushed_ = false;
};

// For set-up and tear-down that belongs to no stream. While any stream is captured into a graph the driver forbids
// such calls and spoils the graph, unless the thread says that it means them.
class SetupScope {
 public:
  explicit SetupScope(const Card& card) : context_(card) { driver().exchange_capture_mode(&mode_); }
  ~SetupScope() { driver().exchange_capture_mode(&mode_); }

 private:
  ContextScope context_;
  CaptureMode mode_ = CaptureMode::relaxed;
};

// Owns a driver object. Failing to release it is no error: the context may be dead, or the process ending.
template <class Release>
std::shared_ptr<void> own(const Card& card, void* object, Release release) {
  return {object, [&card, release = std::move(release)](void* owned) {
            try {
              const SetupScope scope(card);
              release(owned);
            } catch (const DeviceError&) {
              // This is a forked child, or there is no memory for a context.
            }
          }};
}

std::shared_ptr<const detail::ModuleImpl> load_module(const Card& card, std::string ptx, std::string_view name,
                                                      std::string_view target);

}  // namespace stile::cuda
