// What the functions of stile.h share: reading the caller's structs, and turning exceptions into statuses.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "stile/context.hpp"
#include "stile/error.hpp"
#include "stile/stile.h"
#include "stile/tensor_view.hpp"
#include "support/text.hpp"

struct stile_plan {
  stile::Plan plan;
  std::string explanation = {};
};

namespace stile::c_api {

// Gives the pointer back, or refuses a null one by name.
template <class T>
T* required(std::string_view function, std::string_view name, T* pointer) {
  if (!pointer) fail<InvalidArgument>("{}: {} is NULL, and is needed", function, name);
  return pointer;
}

class Call {
 public:
  Call(std::string_view function, const stile_context* context);
  Call(const Call&) = delete;

  std::string_view function() const { return function_; }
  const Context& context() const { return context_; }

  // As this version declares it, whichever the caller was compiled with. All zeros for null.
  template <class Struct>
  Struct read(std::string_view name, const Struct* given) const {
    Struct known{};
    copy_struct(name, given, &known, sizeof(Struct));
    return known;
  }

  DType dtype(std::string_view name, int number) const;
  TensorView view(const void* data, DType dtype, const Dims& shape, const Dims& strides) const;
  TensorView tensor(std::string_view name, const stile_tensor* given) const;
  std::optional<TensorView> optional(std::string_view name, const stile_tensor* given) const;

 private:
  void copy_struct(std::string_view name, const void* given, void* known, std::size_t known_bytes) const;

  std::string_view function_;
  Context context_;
  std::optional<Device> device_;
};

stile_status succeed() noexcept;
// Inside a handler: the status of its exception, whose message is kept for stile_last_error.
stile_status status_of_exception() noexcept;

template <class Work>
stile_status status_of(const Work& work) noexcept {
  try {
    work();
    return succeed();
  } catch (...) {
    return status_of_exception();
  }
}

template <class Work>
stile_status run(std::string_view function, const stile_context* context, const Work& work) noexcept {
  return status_of([&] { work(Call(function, context)); });
}

}  // namespace stile::c_api
