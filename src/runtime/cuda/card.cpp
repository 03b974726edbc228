#include "runtime/cuda/card.hpp"

#include <pthread.h>

#include <array>

namespace stile::cuda {
namespace {

// In a forked child the driver refuses some calls, and crashes on the parent's handles in others.
bool is_forked_child = false;

}  // namespace

Card::Card(int ordinal) : ordinal_(ordinal) {
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
  check(driver().device(&handle_, ordinal), "finding the card");
  std::array<char, 256> name{};
  check(driver().device_name(name.data(), name.size(), handle_), "reading the card's name");
  const auto attribute = [this](DeviceAttribute which) {
    int value = 0;
    check(driver().device_attribute(&value, which, handle_), "reading the card's properties");
    return value;
  };
  info_ = {
      .name = name.data(),
      .compute_capability =
          10 * attribute(DeviceAttribute::capability_major) + attribute(DeviceAttribute::capability_minor),
      .sm_count = attribute(DeviceAttribute::sm_count),
      .shared_bytes_per_block = attribute(DeviceAttribute::shared_bytes_per_block),
      .l2_bytes = attribute(DeviceAttribute::l2_bytes),
  };
}

Handle Card::primary_context() const {
  const std::lock_guard lock(mutex_);
  if (!primary_context_) check(driver().retain_primary_context(&primary_context_, handle_), "creating a context");
  return primary_context_;
}

ContextScope::ContextScope(const Card& card) {
  if (is_forked_child) fail_with(Result::not_initialized, card.info().name);
  const Driver& api = driver();
  Handle context = nullptr;
  // This fails only once the driver has shut down, and then so does the call that the scope is for.
  if (api.current_context(&context) != Result::success) return;
  int device = 0;
  if (context && api.current_device(&device) == Result::success && device == card.handle()) return;
  pushed_ = api.push_context(card.primary_context()) == Result::success;
}

ContextScope::~ContextScope() {
  if (Handle context = nullptr; pushed_) driver().pop_context(&context);
}

}  // namespace stile::cuda
