// A CUDA card as a Device: its streams, memory and tensor maps.
#include <algorithm>
#include <bit>
#include <deque>

#include "runtime/cuda/card.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {
namespace cuda {
namespace {

// Scratch memory up to this much stays with Stile between calls. More goes back at the next synchronisation.
constexpr std::uint64_t kept_scratch_bytes = 256 << 20;

TensorMapType tensor_map_type(DType dtype) {
  switch (dtype) {
    case DType::int16:
    case DType::uint16: return TensorMapType::uint16;
    case DType::int32: return TensorMapType::int32;
    case DType::uint32: return TensorMapType::uint32;
    case DType::int64: return TensorMapType::int64;
    case DType::uint64: return TensorMapType::uint64;
    case DType::float16: return TensorMapType::float16;
    case DType::bfloat16: return TensorMapType::bfloat16;
    case DType::float32: return TensorMapType::float32;
    case DType::float64: return TensorMapType::float64;
    default: return TensorMapType::uint8;
  }
}

// The driver numbers its choices of size: 0 for none, then 1 for `smallest`, 2 for twice that, and so on.
int size_choice(int bytes, int smallest) { return std::bit_width(static_cast<unsigned>(bytes / smallest)); }

class CudaDevice final : public detail::DeviceImpl {
 public:
  explicit CudaDevice(int ordinal) : card_(ordinal) {}

  const Card& card() const { return card_; }

  bool is_sim() const override { return false; }
  int ordinal() const override { return card_.ordinal(); }
  const DeviceInfo& info() const override { return card_.info(); }

  std::shared_ptr<void> create_stream() override {
    const SetupScope scope(card_);
    Handle stream = nullptr;
    check(driver().create_stream(&stream, 0), "creating a stream");
    return own(card_, stream, driver().destroy_stream);
  }

  void synchronize(const Stream& stream) override {
    const ContextScope scope(card_);
    check(driver().synchronize(stream.native()), "synchronize");
  }

  std::shared_ptr<void> allocate(std::size_t bytes, std::string_view) override {
    const SetupScope scope(card_);
    Address address = nullptr;
    check_allocation(driver().allocate(&address, std::max<std::size_t>(bytes, 1)), bytes);
    return own(card_, address, driver().free);
  }

  std::shared_ptr<void> allocate_on(const Stream& stream, std::size_t bytes, std::string_view) override {
    const SetupScope scope(card_);
    Address address = nullptr;
    check_allocation(driver().allocate_on(&address, std::max<std::size_t>(bytes, 1), pool(), stream.native()), bytes);
    return own(card_, address, [stream](Address owned) { driver().free_on(owned, stream.native()); });
  }

  void upload(void* address, const void* host, std::size_t bytes) override {
    const ContextScope scope(card_);
    check(driver().upload(address, host, bytes), "upload");
    check(driver().synchronize(nullptr), "upload");  // the copy returns once the bytes are staged
  }

  void download(void* host, const void* address, std::size_t bytes) override {
    const ContextScope scope(card_);
    check(driver().download(host, address, bytes), "download");
  }

  void fill(void* address, std::uint8_t value, std::size_t bytes) override {
    const ContextScope scope(card_);
    check(driver().fill(address, value, bytes), "fill");
    check(driver().synchronize(nullptr), "fill");
  }

  void copy(const Stream& stream, void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope(card_);
    check(driver().copy_on(to, const_cast<void*>(from), bytes, stream.native()), "copy");
  }

  void zero(const Stream& stream, void* address, std::size_t bytes) override {
    const ContextScope scope(card_);
    check(driver().fill_on(address, 0, bytes, stream.native()), "zeroing memory");
  }

  TensorMap encode(const TensorMapSpec& spec) override {
    const ContextScope scope(card_);
    TensorMap map;
    check(driver().encode_tensor_map(&map, tensor_map_type(spec.dtype), spec.rank, spec.data, spec.dims.data(),
                                     spec.strides_bytes.data(), spec.box.data(), spec.element_strides.data(),
                                     /*interleave=*/0, size_choice(spec.swizzle_bytes, 32),
                                     size_choice(spec.l2_promotion_bytes, 64), spec.nan_fill),
          "tensor map");
    return map;
  }

  std::shared_ptr<const detail::ModuleImpl> load(std::string ptx, std::string_view name) override {
    return load_module(card_, std::move(ptx), name, target_of(Device(*this)));
  }

 private:
  void check_allocation(Result result, std::size_t bytes) const {
    if (result != Result::success) fail_with(result, text("allocating {} bytes on cuda:{}", bytes, ordinal()));
  }

  // Stile has its own pool, since the default pool's settings belong to the application.
  Handle pool() {
    const std::lock_guard lock(mutex_);
    if (!pool_) {
      const PoolProperties properties{.device = card_.handle()};
      check(driver().create_pool(&pool_, &properties), "creating the scratch pool");
      std::uint64_t threshold = kept_scratch_bytes;
      check(driver().set_pool_attribute(pool_, PoolAttribute::release_threshold, &threshold),
            "sizing the scratch pool");
    }
    return pool_;
  }

  Card card_;
  std::mutex mutex_;
  Handle pool_ = nullptr;
};

std::deque<CudaDevice>& devices() {
  // Never destroyed, so that buffers and modules with static lifetime may outlive it.
  static auto* const all = [] {
    int count = 0;
    check(driver().device_count(&count), "counting cards");
    auto found = std::make_unique<std::deque<CudaDevice>>();
    for (int ordinal = 0; ordinal < count; ++ordinal) found->emplace_back(ordinal);
    return found.release();
  }();
  return *all;
}

}  // namespace

const Card& card_of(Device device) { return devices().at(device.ordinal()).card(); }

}  // namespace cuda

Device Device::cuda(int ordinal) {
  if (ordinal < 0) fail<InvalidArgument>("device is cuda:{}; cards are numbered from 0", ordinal);
  auto& devices = cuda::devices();
  if (static_cast<std::size_t>(ordinal) >= devices.size()) {
    fail<Unavailable>("device is cuda:{}, but the number of cards is {}; check CUDA_VISIBLE_DEVICES", ordinal,
                      devices.size());
  }
  return Device(devices[ordinal]);
}

int Device::cuda_count() {
  static const int count = [] {
    try {
      return static_cast<int>(cuda::devices().size());
    } catch (const Unavailable&) {
      return 0;
    }
  }();
  return count;
}

}  // namespace stile
