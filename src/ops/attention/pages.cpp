// append_to_pages and validate_pages, whose messages say where a wrong value is and never what it is.
#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "ops/attention/operands.hpp"
#include "ops/entry.hpp"
#include "runtime/device_impl.hpp"
#include "stile/error.hpp"
#include "support/overlap.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

// A host copy of an int32 tensor of one or two axes.
class HostIndices {
 public:
  HostIndices(const TensorView& view, const void* data, Device device) : strides_(view.strides) {
    if (view.elements() == 0) return;
    const ByteRange range = byte_range(view);
    constexpr std::int64_t bytes = sizeof(int);
    values_.resize((range.end - range.begin) / bytes);
    origin_ = -range.begin / bytes;
    device.impl().download(values_.data(), static_cast<const char*>(data) + range.begin, range.end - range.begin);
  }

  int at(int i) const { return values_[origin_ + i * strides_[0]]; }
  int at(int i, int j) const { return values_[origin_ + i * strides_[0] + j * strides_[1]]; }

 private:
  Dims strides_;
  std::int64_t origin_ = 0;
  std::vector<int> values_;
};

void check_offsets(const HostIndices& offsets, const HostIndices& lengths, const AttentionShape& shape) {
  for (int i = 0; i <= shape.sequences; ++i) {
    const int least = i == 0 ? 0 : offsets.at(i - 1);
    if (offsets.at(i) < least || offsets.at(i) > shape.queries) {
      fail<InvalidArgument>(
          "validate_pages: q_offsets[{}] is out of range; offsets must rise from 0 to the {} tokens of q", i,
          shape.queries);
    }
    if (i > 0 && offsets.at(i) - least > lengths.at(i - 1)) {
      fail<InvalidArgument>("validate_pages: lengths[{}] is too small; it must count the request's new tokens", i - 1);
    }
  }
}

void append(const ops::AttentionProblem& problem, ops::Call& call) {
  constexpr unsigned threads = 128;
  const bool aligned =
      !call.any_layout() &&
      std::ranges::all_of(std::array{&problem.q, &problem.out, &problem.k, &problem.v},
                          [](auto* heads) { return heads->has_vectors(Major::row, 8 * size_of(heads->dtype)); });
  const std::string function = text("append_token<{}, {}, {}>", ops::element_source(problem.q.dtype),
                                    ops::element_source(problem.k.dtype), aligned ? 8 : 1);
  call.launch(ops::Entry{"stile_append", "attention/append", "AttentionArguments", function}.recipe(),
              {.grid = {ops::countable(problem.slots(1), call)}, .block = {threads}, .dependent_launch = true},
              problem.arguments());
}

}  // namespace

void append_to_pages(const TensorView& k, const TensorView& v, const PagedCache& cache,
                     const std::optional<TensorView>& q_offsets, const Context& context) {
  ops::AttentionProblem problem;
  ops::AttentionOperands operands("append_to_pages", problem);
  operands.set_paged("k", k, cache, q_offsets, ops::Operand::output);
  operands.add_like_q("v", v, ops::Operand::input, problem.out);
  ops::Call call = operands.start(context);
  if (k.elements() == 0) return;
  static constexpr std::array backends{
      ops::Backend<ops::AttentionProblem>{"portable", ops::portable_attention_refusal, append}};
  ops::dispatch<ops::AttentionProblem>(backends, problem, call, [&] { return operands.listed(nullptr); });
}

void validate_pages(const TensorView& q, const PagedCache& cache, const std::optional<TensorView>& q_offsets,
                    const Context& context) {
  ops::AttentionProblem problem;
  ops::AttentionOperands operands("validate_pages", problem);
  operands.set_paged("q", q, cache, q_offsets);
  const ops::Call call = operands.start(context);
  if (context.dry_run) return;
  call.stream().synchronize();

  const AttentionShape& shape = problem.shape;
  const Device device = call.stream().device();
  const HostIndices lengths(cache.lengths, shape.lengths.data, device);
  const HostIndices table(cache.page_table, problem.paging.table.data, device);
  for (int request = 0; request < shape.sequences; ++request) {
    const int length = lengths.at(request);
    if (length < 0 || length > shape.keys) {
      fail<InvalidArgument>(
          "validate_pages: lengths[{}] is out of range; it must be from 0 to the {} that page_table can hold", request,
          shape.keys);
    }
    for (int entry = 0; entry < ceil_div(length, problem.paging.page_size); ++entry) {
      const int page = table.at(request, entry);
      if (page >= 0 && page < problem.paging.pages) continue;
      fail<InvalidArgument>("validate_pages: page_table[{}, {}] is out of range; it must name one of the {} pages",
                            request, entry, problem.paging.pages);
    }
  }
  if (q_offsets) check_offsets({*q_offsets, shape.q_offsets.data, device}, lengths, shape);
}

}  // namespace stile
