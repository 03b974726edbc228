#include "stress/jobs.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "stile/attention.hpp"
#include "stile/conv.hpp"
#include "stile/matmul.hpp"
#include "stile/pointwise.hpp"
#include "stile/rowwise.hpp"
#include "support/devices.hpp"

namespace stile::testing {
namespace {

TensorView bfloat16_view(const Buffer& buffer, const Dims& shape) {
  return TensorView::of(buffer, DType::bfloat16, shape);
}

// From the shape in memory, [N, H, W, C].
TensorView channels_last(const Buffer& buffer, const Dims& shape) {
  TensorView view = bfloat16_view(buffer, shape);
  for (Dims* dims : {&view.shape, &view.strides}) *dims = {(*dims)[0], (*dims)[3], (*dims)[1], (*dims)[2]};
  return view;
}

float dot(const float* a, const float* b, int count) {
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

constexpr int head = 64;

// Appends one query's result. `starts` has where each of its keys, and their values, begin.
void attend(const float* query, const float* k, const float* v, const std::vector<int>& starts,
            std::vector<float>& to) {
  float total = 0, sums[head] = {};
  for (const int start : starts) {
    const float weight = std::exp(dot(query, k + start, head));
    total += weight;
    for (int i = 0; i < head; ++i) sums[i] += weight * v[start + i];
  }
  for (const float sum : sums) to.push_back(sum / total);
}

class JobMaker {
 public:
  JobMaker(Device device, unsigned seed) : device_(device), random_(seed + 1) {}

  Job product(const char* name, int m, int n, int k, bool takes_workspace) {
    const Input a = input(m * k), b = input(n * k);
    Job job{.name = name, .rows = m, .takes_workspace = takes_workspace};
    for (int i = 0; i < m * n; ++i) job.expected.push_back(dot(a.at(i / n * k), b.at(i % n * k), k));
    job.run = [=](int rows, const Buffer& out, const Context& context) {
      matmul(a.view({rows, k}), b.view({n, k}).transposed(), bfloat16_view(out, {rows, n}), {}, context);
    };
    return job;
  }

  Job causal_attention(int sequences, int length) {
    const int tokens = sequences * length;
    const Input q = input(tokens * head), k = input(tokens * head), v = input(tokens * head);
    Job job{"attention", sequences};
    std::vector<int> seen;
    for (int token = 0; token < tokens; ++token) {
      if (token % length == 0) seen.clear();
      seen.push_back(token * head);
      attend(q.at(token * head), k.at(0), v.at(0), seen, job.expected);
    }
    job.run = [=](int rows, const Buffer& out, const Context& context) {
      const Dims shape{rows, 1, length, head};
      attention(q.view(shape), k.view(shape), v.view(shape), bfloat16_view(out, shape), {.causal = true, .scale = 1},
                context);
    };
    return job;
  }

  Job decoding(int requests, int heads, int pages) {
    constexpr int page = 64;
    const Input q = input(requests * heads * head), k = input(pages * page * head), v = input(pages * page * head);
    Job job{.name = "paged_attention", .rows = requests, .takes_workspace = true};
    std::vector<int> table, lengths;
    for (int request = 0; request < requests; ++request) {
      for (int i = 0; i < pages; ++i) table.push_back(below(pages));
      std::vector<int> seen(lengths.emplace_back(1 + below(pages * page)));
      for (int key = 0; key < std::ssize(seen); ++key) {
        seen[key] = (table[request * pages + key / page] * page + key % page) * head;
      }
      for (int i = 0; i < heads; ++i) attend(q.at((request * heads + i) * head), k.at(0), v.at(0), seen, job.expected);
    }
    job.run = [=, table = buffer_of(device_, table), lengths = buffer_of(device_, lengths)](int rows, const Buffer& out,
                                                                                            const Context& context) {
      const Dims shape{rows, heads, head}, paged{pages, page, 1, head};
      const PagedCache cache{k.view(paged), v.view(paged), TensorView::of(table, DType::int32, {rows, pages}),
                             TensorView::of(lengths, DType::int32, {rows})};
      paged_attention(q.view(shape), cache, {}, bfloat16_view(out, shape), {.scale = 1}, context);
    };
    return job;
  }

  Job norm(int most_rows, int width) {
    const Input x = input(most_rows * width), w = input(width);
    Job job{"rms_norm", most_rows};
    for (int row = 0; row < most_rows; ++row) {
      const float* values = x.at(row * width);
      const float root = std::sqrt(dot(values, values, width) / static_cast<float>(width));
      for (int i = 0; i < width; ++i) job.expected.push_back(values[i] / root * *w.at(i));
    }
    job.run = [=](int rows, const Buffer& out, const Context& context) {
      rms_norm(x.view({rows, width}), w.view({width}), bfloat16_view(out, {rows, width}), {}, context);
    };
    return job;
  }

  // 3 x 3, with as many filters as channels.
  Job convolution(int images, int side, int channels) {
    const int inner = side - 2;
    const Input x = input(images * side * side * channels), w = input(channels * 9 * channels);
    Job job{"conv2d", images};
    for (int pixel = 0; pixel < images * inner * inner; ++pixel) {
      const int corner = (pixel / (inner * inner) * side + pixel / inner % inner) * side + pixel % inner;
      for (int filter = 0; filter < channels; ++filter) {
        float& sum = job.expected.emplace_back();
        for (int y = 0; y < 3; ++y) {
          sum += dot(x.at((corner + y * side) * channels), w.at((filter * 3 + y) * 3 * channels), 3 * channels);
        }
      }
    }
    job.run = [=](int rows, const Buffer& out, const Context& context) {
      conv2d(channels_last(x.buffer, {rows, side, side, channels}), channels_last(w.buffer, {channels, 3, 3, channels}),
             channels_last(out, {rows, inner, inner, channels}), {}, context);
    };
    return job;
  }

  // It is written in the tile language.
  Job gate(int most_rows, int width) {
    const Input gate = input(most_rows * width), up = input(most_rows * width);
    Job job{"gated_activation", most_rows};
    for (int i = 0; i < most_rows * width; ++i) {
      job.expected.push_back(*gate.at(i) / (1 + std::exp(-*gate.at(i))) * *up.at(i));
    }
    job.run = [=](int rows, const Buffer& out, const Context& context) {
      const Dims shape{rows, width};
      gated_activation(gate.view(shape), up.view(shape), bfloat16_view(out, shape), {}, context);
    };
    return job;
  }

 private:
  struct Input {
    std::vector<float> values;
    Buffer buffer;

    const float* at(int index) const { return values.data() + index; }
    TensorView view(const Dims& shape) const { return bfloat16_view(buffer, shape); }
  };

  int below(int limit) { return static_cast<int>(random_() % limit); }

  // Eighths from -1 to 1, which bfloat16 holds exactly.
  Input input(int elements) {
    std::vector<float> values(elements);
    std::vector<std::uint16_t> bits(elements);
    for (int i = 0; i < elements; ++i) {
      values[i] = static_cast<float>(below(17) - 8) / 8;
      bits[i] = std::bit_cast<std::uint32_t>(values[i]) >> 16;
    }
    return {std::move(values), buffer_of(device_, bits)};
  }

  Device device_;
  std::minstd_rand random_;
};

constexpr std::uint8_t blank = 0xFF;  // two of them are a NaN

constexpr const char* compare_source = R"(
extern "C" __global__ void compare(unsigned short* out, const float* expected, int written, int all, int* tally) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < all; i += gridDim.x * blockDim.x) {
    const float error = fabsf(__uint_as_float(out[i] << 16) - expected[i]);
    if (!(i < written ? error <= (fabsf(expected[i]) + 1) / 128 : out[i] == 0xFFFF)) atomicAdd(tally + 1, 1);
    out[i] = 0xFFFF;
  }
  if (blockIdx.x + threadIdx.x == 0) atomicAdd(tally, 1);
})";

}  // namespace

std::vector<Job> make_jobs(Device device, unsigned seed, bool large) {
  JobMaker make(device, seed);
  if (large) {
    return {make.product("matmul", 1024, 512, 64, false),
            make.product("matmul with K split", 48, 64, 4096, true),
            make.causal_attention(6, 200),
            make.decoding(24, 4, 32),
            make.norm(200, 1024),
            make.convolution(8, 10, 64),
            make.gate(200, 1024)};
  }
  return {make.product("matmul", 128, 64, 64, false),
          make.product("matmul with K split", 4, 64, 4096, true),
          make.causal_attention(3, 40),
          make.decoding(3, 4, 16),
          make.norm(32, 512),
          make.convolution(3, 6, 64),
          make.gate(32, 256)};
}

CheckedOutput::CheckedOutput(Device device, const Job& job)
    : row_elements_(static_cast<int>(job.expected.size()) / job.rows),
      out_(device, job.expected.size() * size_of(DType::bfloat16)),
      expected_(buffer_of(device, job.expected)),
      tally_(buffer_of(device, std::vector<Tally>(1))),
      compare_(Module::compile(device, {compare_source}).kernel("compare")) {
  out_.fill(blank);
}

void CheckedOutput::check(const Stream& stream, int rows) const {
  compare_.launch(stream, {.grid = {stream.device().is_sim() ? 1U : 32U}, .block = {256}}, out_.data(),
                  expected_.data(), rows * row_elements_, static_cast<int>(expected_.bytes() / sizeof(float)),
                  tally_.data());
}

CheckedOutput::Tally CheckedOutput::tally() const { return contents_of<Tally>(tally_).front(); }

}  // namespace stile::testing
