// wgmma. A product takes effect when it is issued, so the fence and the waits only inform the observer.
#include <cstring>
#include <vector>

#include "sim/exec/product.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

using Word = std::uint32_t;

constexpr int rows_per_warp = 16;
constexpr int chunk_bytes = 16;

// A shared-memory matrix descriptor. Its matrix is made of 16-byte chunks, in groups of eight lines.
class Descriptor {
 public:
  explicit Descriptor(std::uint64_t bits)
      : start_(field(bits, 0)),
        leading_(field(bits, 16)),
        stride_(field(bits, 32)),
        base_offset_(bits >> 49 & 7),
        swizzle_chunks_(std::array<Word, 4>{1, 8, 4, 2}[bits >> 62]) {}

  // A line is a row of A or a column of B if the operand is K-major, and a step of K if not.
  Word address(Word line, Word chunk, bool mn_major) const {
    const bool swaps_offsets = mn_major && swizzle_chunks_ == 1;
    const Word next_lines = swaps_offsets ? leading_ : stride_, next_chunks = swaps_offsets ? stride_ : leading_;
    const Word plain = start_ + line / 8 * next_lines + chunk / swizzle_chunks_ * next_chunks +
                       (line % 8 * swizzle_chunks_ + chunk % swizzle_chunks_) * chunk_bytes;
    return plain ^ ((plain / 128 - base_offset_) & (swizzle_chunks_ - 1)) * chunk_bytes;
  }

 private:
  static Word field(std::uint64_t bits, int position) { return (bits >> position & 0x3fff) * chunk_bytes; }

  Word start_, leading_, stride_, base_offset_, swizzle_chunks_;
};

// A or B in shared memory.
struct SharedOperand {
  char name;
  Element element;
  int mn, k;
  Register descriptor = {};
  bool mn_major = false;

  // Fills a dense matrix that has the given strides, and, if the launch is observed, notes what was read
  // in the order of M or N.
  void read(const Warp& warp, Word* matrix, int mn_stride, int k_stride, std::vector<event::Range>& ranges) const {
    const Descriptor layout(common_descriptor(warp));
    const std::span<const std::byte> memory = warp.shared_memory();
    const Element type = element;
    const int per_chunk = 8 * chunk_bytes / type.bits, stride = mn_major ? mn_stride : k_stride;
    for (int i = 0; i < mn; i += mn_major ? per_chunk : 1) {
      for (int step = 0; step < k; step += mn_major ? 1 : per_chunk) {
        const Word address =
            mn_major ? layout.address(step, i / per_chunk, true) : layout.address(i, step / per_chunk, false);
        if (address + chunk_bytes > memory.size())
          warp.fault(event::Fault::Kind::out_of_bounds, 0,
                     text("reads {} at shared address {}, but shared memory ends at {}", name, address, memory.size()));
        if (warp.observer() != nullptr) ranges.push_back({warp.shared_event_address(address), chunk_bytes});
        std::array<Word, chunk_bytes / sizeof(Word)> words;
        std::memcpy(words.data(), &memory[address], chunk_bytes);
        Word* next = matrix + i * mn_stride + step * k_stride;
        for (const Word word : words)
          for (int bit = 0; bit < 32; bit += type.bits, next += stride) *next = type.extract(word >> bit);
      }
    }
  }

  std::uint64_t common_descriptor(const Warp& warp) const {
    const auto first = warp.read<std::uint64_t>(descriptor, 0);
    for (unsigned i = 1; i < warps_per_warpgroup; ++i) {
      const Warp& member = warp.warpgroup_member(i);
      if (const auto other = member.read<std::uint64_t>(descriptor, 0); other != first)
        member.fault(event::Fault::Kind::trap, 0,
                     text("describes {} as {:#x}, but the warpgroup's first warp as {:#x}; all four must agree", name,
                          other, first));
    }
    return first;
  }
};

// Too large for the stack, so each host thread keeps one.
struct Workspace {
  std::vector<Word> a, b, d;
  std::vector<event::Range> a_ranges, b_ranges;
};

struct Wgmma {
  Shape shape;
  Multiplier multiplier;
  Fragment d, a_fragment;  // one warp's part; `a_fragment` has no registers if A is in shared memory
  SharedOperand a, b;
  std::optional<Sparsity> sparsity = {};
  Register keeps_d = {};
  bool negates = false;
  std::span<const Row> d_rows = {}, a_rows = {};

  void operator()(Warp& warp) const {
    thread_local Workspace workspace;
    workspace.a.resize(a.mn * a.k);
    workspace.b.resize(b.k * b.mn);
    workspace.d.resize(rows_per_warp * shape.n);
    workspace.a_ranges.clear();
    workspace.b_ranges.clear();
    if (a_rows.empty()) a.read(warp, workspace.a.data(), a.k, 1, workspace.a_ranges);
    b.read(warp, workspace.b.data(), 1, b.mn, workspace.b_ranges);
    if (ClusterObserver* observer = warp.observer()) {
      event::Wgmma event{warp.lanes(), {}, workspace.b_ranges, d_rows, a_rows};
      const std::size_t share = workspace.a_ranges.size() / warps_per_warpgroup;
      for (unsigned i = 0; i < warps_per_warpgroup; ++i)
        event.a[i] = std::span(workspace.a_ranges).subspan(i * share, share);
      observer->wgmma(event);
    }
    for (unsigned i = 0; i < warps_per_warpgroup; ++i)
      multiply(warp, warp.warpgroup_member(i),
               std::span(workspace.a).subspan(i * rows_per_warp * a.k, rows_per_warp * a.k), workspace);
  }

  void multiply(Warp& issuer, Warp& warp, std::span<Word> a_elements, Workspace& workspace) const {
    if (!a_rows.empty()) a_fragment.read(warp, a_elements.data());
    if (negates)
      for (Word& x : a_elements) x ^= a.element.format.sign_bit();
    if (warp.read<bool>(keeps_d, 0)) {
      d.read(warp, workspace.d.data());
    } else {
      std::fill(workspace.d.begin(), workspace.d.end(), 0);
    }
    std::array<std::uint8_t, rows_per_warp * 32> b_rows;
    if (sparsity) sparsity->read(warp, a_fragment, b_rows.data());
    multiplier.accumulate(issuer, {.m = rows_per_warp,
                                   .n = shape.n,
                                   .k = a.k,
                                   .b_height = b.k,
                                   .a = a_elements.data(),
                                   .b = workspace.b.data(),
                                   .d = workspace.d.data(),
                                   .b_rows = sparsity ? b_rows.data() : nullptr});
    d.write(warp, workspace.d.data());
  }
};

// Takes an immediate that must be `no` or `yes`.
bool take_switch(Decoder& d, std::string_view name, int no, int yes) {
  const std::int64_t value = d.immediate();
  if (value != no && value != yes) d.malformed(text("{} is {}; it must be {} or {}", name, value, no, yes));
  return value == yes;
}

std::span<const Row> rows_of(Decoder& d, Registers registers) {
  std::vector<Row> rows;
  for (const Register& r : registers) rows.push_back(r.low);
  return d.keep_all(rows);
}

void decode_mma_async(Decoder& d) {
  require_aligned(d, Meeting::warpgroup);
  d.flow(Flow::warp);
  const bool sparse = d.flag("sp");
  const Shape shape = Shape::take(d);
  const Element result = Element::take(d), a = Element::take(d), b = Element::take(d);
  const int stored_k = 256 / a.bits;
  const bool has_type = a.bits != 4 && a.bits != 64 && (a.bits != 1 || !sparse);
  const bool has_n = shape.n >= 8 && shape.n <= 256 && shape.n % 8 == 0;
  if (!has_type || !has_n || shape.m != 64 || shape.k != (sparse ? 2 : 1) * stored_k)
    d.malformed("wgmma lacks this shape for these types");

  Wgmma wgmma{shape,
              Multiplier::take(d, a, b, result),
              Fragment::accumulator(result, rows_per_warp, shape.n),
              Fragment::a(a, rows_per_warp, stored_k),
              {'A', a, shape.m, stored_k},
              {'B', b, shape.n, shape.k}};
  wgmma.d.registers = d.updated_vector(Type::b32, wgmma.d.register_count());
  const bool a_in_registers = d.peek().kind == ptx::Operand::Kind::vector;
  if (a_in_registers) {
    wgmma.a_fragment.registers = d.source_vector(Type::b32, wgmma.a_fragment.register_count());
  } else {
    wgmma.a.descriptor = d.source(Type::b64);
  }
  wgmma.b.descriptor = d.source(Type::b64);
  if (sparse) wgmma.sparsity = Sparsity::take(d, wgmma.a_fragment);
  wgmma.keeps_d = d.source(Type::pred);
  if (a.is_float) {
    const bool negates_a = take_switch(d, "imm-scale-a", 1, -1), negates_b = take_switch(d, "imm-scale-b", 1, -1);
    wgmma.negates = negates_a != negates_b;
  }
  if (a.bits == 16) {
    wgmma.a.mn_major = !a_in_registers && take_switch(d, "imm-trans-a", 0, 1);
    wgmma.b.mn_major = take_switch(d, "imm-trans-b", 0, 1);
  }
  wgmma.d_rows = rows_of(d, wgmma.d.registers);
  wgmma.a_rows = rows_of(d, wgmma.a_fragment.registers);
  d.emit(wgmma);
}

// Emits tell(observer, lanes).
template <class Tell>
void emit_event(Decoder& d, Tell tell) {
  require_aligned(d, Meeting::warp);
  d.emit([=](Warp& warp) {
    if (ClusterObserver* observer = warp.observer()) tell(*observer, warp.lanes());
  });
}

void decode_fence(Decoder& d) {
  emit_event(d, [](ClusterObserver& observer, const event::Lanes& by) {
    observer.fence({by, event::Fence::Kind::wgmma});
  });
}

void decode_commit_group(Decoder& d) {
  emit_event(d,
             [](ClusterObserver& observer, const event::Lanes& by) { observer.commit_group(by, event::Group::wgmma); });
}

void decode_wait_group(Decoder& d) {
  const std::int64_t pending = d.immediate();
  if (pending < 0) d.malformed(text("it lets {} groups be pending; the count cannot be negative", pending));
  emit_event(d, [=](ClusterObserver& observer, const event::Lanes& by) {
    observer.wait_group(by, event::Group::wgmma, pending, false);
  });
}

}  // namespace

Opcodes wgmma_opcodes() {
  return {{"wgmma.mma_async", decode_mma_async},
          {"wgmma.fence", decode_fence},
          {"wgmma.commit_group", decode_commit_group},
          {"wgmma.wait_group", decode_wait_group}};
}

}  // namespace stile::sim
