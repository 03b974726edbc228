#include "support/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

const link_map& map_of(void* handle) {
  const link_map* map = nullptr;
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return *map;
}

// Zero if the dynamic section has no such entry.
Elf64_Xword dynamic_entry(const link_map& map, Elf64_Sxword tag) {
  const Elf64_Dyn* entry = map.l_ld;
  while (entry->d_tag != tag && entry->d_tag != DT_NULL) ++entry;
  return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& name, std::string_view remedy)
    : handle_(dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)), remedy_(remedy) {
  if (!handle_) fail<Unavailable>("{}; {}", dlerror(), remedy_);
}

void SharedLibrary::redirect(std::string_view symbol, void* replacement) const {
  const link_map& map = map_of(handle_);
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(dynamic_entry(map, DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(dynamic_entry(map, DT_STRTAB));
  const std::span imports(reinterpret_cast<const Elf64_Rela*>(dynamic_entry(map, DT_JMPREL)),
                          dynamic_entry(map, DT_PLTRELSZ) / sizeof(Elf64_Rela));
  for (const Elf64_Rela& import : imports) {
    if (names + symbols[ELF64_R_SYM(import.r_info)].st_name != symbol) continue;
    const Elf64_Addr slot = map.l_addr + import.r_offset;
    // The loader may have made the table read-only.
    if (mprotect(reinterpret_cast<void*>(slot - slot % getpagesize()), 1, PROT_READ | PROT_WRITE) != 0) continue;
    *reinterpret_cast<void**>(slot) = replacement;
  }
}

std::string SharedLibrary::path() const { return map_of(handle_).l_name; }

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (!address) fail<Unavailable>("{} has no {}; {}", path(), symbol, remedy_);
  return address;
}

}  // namespace stile
