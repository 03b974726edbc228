// Atoms go by their PTX names: wgmma.m64n128k16, mma.sync.m16n8k8.tf32, ldmatrix.x4.trans.
#include <algorithm>
#include <charconv>
#include <vector>

#include "layout/value.hpp"
#include "support/text.hpp"

namespace stile::layout {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), word) != choices.end();
}

// The integers in a word that reads like "m16n8k8" for the letters "mnk". Empty for any other word.
std::vector<Index> numbers_after(std::string_view letters, std::string_view word) {
  std::vector<Index> numbers;
  for (const char letter : letters) {
    if (!word.starts_with(letter)) return {};
    const auto [end, error] = std::from_chars(word.data() + 1, word.data() + word.size(), numbers.emplace_back());
    if (error != std::errc()) return {};
    word.remove_prefix(end - word.data());
  }
  return word.empty() ? numbers : std::vector<Index>();
}

// What the words after the instruction say.
struct Qualifiers {
  std::vector<Index> shape;
  std::vector<Index> matrices;
  Index element_bits = 0;
  bool transposed = false;

  // False for a word that is no qualifier. Of several types the narrowest is the operands', not the accumulator's.
  bool take(std::string_view word) {
    const Index bits = is_one_of(word, {"e4m3", "e5m2", "s8", "u8", "b8"}) ? 8
                       : is_one_of(word, {"f16", "bf16", "b16"})           ? 16
                       : is_one_of(word, {"tf32", "b32"})                  ? 32
                                                                           : 0;
    if (bits != 0) {
      element_bits = element_bits == 0 ? bits : std::min(element_bits, bits);
    } else if (auto mnk = numbers_after("mnk", word); !mnk.empty()) {
      shape = std::move(mnk);
    } else if (auto count = numbers_after("x", word); !count.empty()) {
      matrices = std::move(count);
    } else if (word == "trans") {
      transposed = true;
    } else {
      return is_one_of(word, {"mma_async", "sync", "aligned", "row", "col", "m8n8", "shared", "f32", "s32"});
    }
    return true;
  }
};

MmaLayouts wgmma(const Qualifiers& given) {
  const Index k = given.shape.empty() ? 0 : given.shape[2];
  if ((k != 8 && k != 16 && k != 32) || given.shape[0] != 64) {
    fail<InvalidArgument>("wgmma needs a shape m64nNk8, m64nNk16 or m64nNk32, as in wgmma.m64n128k16");
  }
  if (given.element_bits != 0 && given.element_bits * k != 256) {
    fail<InvalidArgument>("wgmma: with elements of {} bits k must be {}", given.element_bits, 256 / given.element_bits);
  }
  return wgmma_layouts(given.shape[1], 256 / k);
}

MmaLayouts mma_sync(const Qualifiers& given) {
  if (given.shape.empty() || given.shape[0] != 16 || given.shape[1] != 8) {
    fail<InvalidArgument>("mma needs a shape m16n8kK, as in mma.m16n8k16");
  }
  const Index k = given.shape[2];
  const Index usual_bits = k == 32 ? 8 : k == 4 ? 32 : 16;
  return mma_sync_layouts(k, given.element_bits != 0 ? given.element_bits : usual_bits);
}

MatrixCopyLayouts matrix_copy(std::string_view instruction, const Qualifiers& given) {
  if (given.matrices.empty()) fail<InvalidArgument>("{0} needs .x1, .x2 or .x4, as in {0}.x4.trans", instruction);
  if (given.element_bits != 0 && given.element_bits != 16) fail<InvalidArgument>("{} moves .b16 elements", instruction);
  return matrix_copy_layouts(given.matrices[0], given.transposed);
}

}  // namespace

bool is_atom_name(std::string_view first_word) {
  return is_one_of(first_word, {"wgmma", "mma", "ldmatrix", "stmatrix"});
}

LayoutValue named_atom(std::span<const std::string_view> words) {
  Qualifiers given;
  std::size_t next = 1;
  while (next < words.size() && given.take(words[next])) ++next;
  LayoutValue atom = words[0] == "wgmma" ? LayoutValue(wgmma(given))
                     : words[0] == "mma" ? LayoutValue(mma_sync(given))
                                         : LayoutValue(matrix_copy(words[0], given));
  for (const std::string_view member : words.subspan(next)) atom = member_of(atom, member);
  return atom;
}

}  // namespace stile::layout
