#include "support/host_loans.hpp"

#include <algorithm>
#include <utility>

#include "support/overlap.hpp"

namespace stile {

HostLoans::Loan HostLoans::loan_of(std::string_view name, const TensorView& host) {
  const auto [begin, end] = byte_range(host);
  char* data = static_cast<char*>(host.data);
  return {data + begin, data + end, std::string(name)};
}

void HostLoans::expect(std::string_view name, const TensorView& host) {
  Loan merged = loan_of(name, host);
  std::erase_if(loans_, [&](const Loan& other) {
    if (other.end <= merged.begin || merged.end <= other.begin) return false;
    if (other.begin <= merged.begin) merged.begin = other.begin, merged.name = other.name;
    merged.end = std::max(merged.end, other.end);
    return true;
  });
  if (merged.begin != merged.end) loans_.push_back(std::move(merged));
}

TensorView HostLoans::lend(std::string_view name, const TensorView& host) {
  const Loan wanted = loan_of(name, host);
  const auto found = std::ranges::find_if(loans_, [&](const Loan& loan) {
    return loan.begin <= wanted.begin && wanted.begin < wanted.end && wanted.end <= loan.end;
  });
  Loan& loan = found != loans_.end() ? *found : loans_.emplace_back(wanted);
  if (!loan.buffer) loan.buffer = Buffer::borrow(loan.begin, loan.end - loan.begin, loan.name);
  TensorView view = host;
  view.data = static_cast<char*>(loan.buffer->data()) + (static_cast<char*>(host.data) - loan.begin);
  view.device = loan.buffer->device();
  return view;
}

std::vector<Buffer> HostLoans::buffers() const {
  std::vector<Buffer> all;
  for (const Loan& loan : loans_) {
    if (loan.buffer) all.push_back(*loan.buffer);
  }
  return all;
}

}  // namespace stile
