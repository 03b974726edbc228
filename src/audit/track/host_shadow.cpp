#include "audit/track/host_shadow.hpp"

#include <algorithm>
#include <memory>

#include "sim/relaxed.hpp"

namespace stile::audit {
namespace {

constexpr std::size_t page_bytes = 4096;

template <class Table>
Table& made(std::atomic<Table*>& slot) {
  Table* table = slot.load(std::memory_order_acquire);
  if (table != nullptr) return *table;
  auto fresh = std::make_unique<Table>();
  return slot.compare_exchange_strong(table, fresh.get()) ? *fresh.release() : *table;
}

// Calls visit(address, bytes before it, count) for the part of a range that lies in each page.
template <class Visit>
void for_each_page(const std::byte* at, std::size_t bytes, Visit visit) {
  const auto start = reinterpret_cast<std::uintptr_t>(at);
  for (std::size_t done = 0; done < bytes;) {
    const std::size_t count = std::min(bytes - done, page_bytes - (start + done) % page_bytes);
    visit(start + done, done, count);
    done += count;
  }
}

Label label_in(std::uintptr_t entry) { return static_cast<Label>(entry / 2); }

}  // namespace

HostShadow::~HostShadow() {
  static_assert(page_bytes == fan);
  for (const auto& branch_slot : branches_) {
    const std::unique_ptr<Branch> branch(branch_slot.load());
    if (!branch) continue;
    for (const auto& leaf_slot : *branch) {
      const std::unique_ptr<Leaf> leaf(leaf_slot.load());
      if (!leaf) continue;
      for (const Entry& entry : *leaf) delete page_in(entry);
    }
  }
}

HostShadow::Page* HostShadow::page_in(std::uintptr_t entry) {
  return entry % 2 == 0 ? reinterpret_cast<Page*>(entry) : nullptr;
}

std::uintptr_t HostShadow::entry_at(std::uintptr_t address) const {
  const Branch* branch = branches_[(address >> 3 * level_bits) % fan].load(std::memory_order_acquire);
  if (branch == nullptr) return 0;
  const Leaf* leaf = (*branch)[(address >> 2 * level_bits) % fan].load(std::memory_order_acquire);
  return leaf != nullptr ? (*leaf)[(address >> level_bits) % fan].load(std::memory_order_acquire) : 0;
}

HostShadow::Entry& HostShadow::make_entry(std::uintptr_t address) {
  Branch& branch = made(branches_[(address >> 3 * level_bits) % fan]);
  return made(branch[(address >> 2 * level_bits) % fan])[(address >> level_bits) % fan];
}

HostShadow::Page& HostShadow::make_page(std::uintptr_t address) {
  Entry& entry = make_entry(address);
  for (std::uintptr_t seen = entry.load(std::memory_order_acquire);;) {
    if (Page* page = page_in(seen)) return *page;
    auto fresh = std::make_unique<Page>();
    fresh->fill(label_in(seen));
    if (entry.compare_exchange_strong(seen, reinterpret_cast<std::uintptr_t>(fresh.get()))) return *fresh.release();
  }
}

void HostShadow::read(const std::byte* at, std::span<Label> labels) const {
  for_each_page(at, labels.size(), [&](std::uintptr_t address, std::size_t done, std::size_t count) {
    const std::uintptr_t entry = entry_at(address);
    if (const Page* page = page_in(entry)) {
      sim::copy_relaxed(&labels[done], &(*page)[address % fan], count * sizeof(Label));
    } else {
      std::fill_n(&labels[done], count, label_in(entry));
    }
  });
}

void HostShadow::write(const std::byte* at, std::span<const Label> labels) {
  for_each_page(at, labels.size(), [&](std::uintptr_t address, std::size_t done, std::size_t count) {
    sim::copy_relaxed(&make_page(address)[address % fan], &labels[done], count * sizeof(Label));
  });
}

void HostShadow::fill(HostBytes bytes, Label label) {
  for_each_page(bytes.data(), bytes.size(), [&](std::uintptr_t address, std::size_t, std::size_t count) {
    const std::uintptr_t entry = entry_at(address);
    if (page_in(entry) == nullptr && label_in(entry) == label) return;
    if (count == page_bytes) {
      delete page_in(make_entry(address).exchange(std::uintptr_t{label} * 2 + 1));
    } else {
      std::fill_n(&make_page(address)[address % fan], count, label);
    }
  });
}

void HostShadow::for_each_run(HostBytes bytes, const std::function<void(HostBytes, Label)>& visit) const {
  std::size_t start = 0;
  Label current = untouched;
  const auto reach = [&](std::size_t offset, Label label) {
    if (label == current) return;
    if (offset > start) visit(bytes.subspan(start, offset - start), current);
    start = offset;
    current = label;
  };
  for_each_page(bytes.data(), bytes.size(), [&](std::uintptr_t address, std::size_t done, std::size_t count) {
    const std::uintptr_t entry = entry_at(address);
    const Page* page = page_in(entry);
    if (page == nullptr) return reach(done, label_in(entry));
    for (std::size_t i = 0; i < count; ++i) reach(done + i, (*page)[address % fan + i]);
  });
  if (bytes.size() > start) visit(bytes.subspan(start), current);
}

}  // namespace stile::audit
