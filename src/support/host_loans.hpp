// Lends the host arrays of one call to the simulator.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stile/tensor_view.hpp"

namespace stile {

// Arrays that share memory lie in one buffer, as they would on a card, so that the checks see their accesses meet.
class HostLoans {
 public:
  // Announce every array before the first is lent.
  void expect(std::string_view name, const TensorView& host);
  // The view on the simulator, for as long as this object or its buffers live.
  TensorView lend(std::string_view name, const TensorView& host);

  std::vector<Buffer> buffers() const;

 private:
  struct Loan {
    char *begin, *end;
    std::string name;  // of the array that begins first
    std::optional<Buffer> buffer = {};
  };

  static Loan loan_of(std::string_view name, const TensorView& host);

  std::vector<Loan> loans_;
};

}  // namespace stile
