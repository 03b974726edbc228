// A library loaded at run time.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

namespace stile {

// Stays loaded until the process ends.
class SharedLibrary {
 public:
  // Throws Unavailable with the loader's reason and then `remedy`, as does `get`.
  SharedLibrary(const std::string& name, std::string_view remedy);

  template <class Function>
  Function* get(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

  // The library's own calls of the function `symbol`, which it imports, go to `replacement` from now on.
  void redirect(std::string_view symbol, void* replacement) const;

  // The file that the loader chose.
  std::string path() const;

 private:
  void* address_of(const char* symbol) const;

  void* handle_;
  std::string remedy_;
};

}  // namespace stile

// Declares a member that points to the function `symbol` of the enclosing class's `library`.
#define STILE_IMPORT(member, symbol, ...) \
  std::add_pointer_t<__VA_ARGS__> const member = library.get<__VA_ARGS__>(#symbol)
