// Tells the audit that a value computed from secrets may be known. It costs no instruction.
#pragma once

#include "stile/device/ptx/declassify.hpp"

namespace stile {

// Gives `value` back. The audit treats the result as public, and lists the line in its report.
template <class Value>
STILE_DEVICE Value declassify(Value value) {
  u32 words[(sizeof(Value) + 3) / 4] = {};
  memcpy(words, &value, sizeof(Value));
#pragma unroll
  for (u32& word : words) word = ptx::declassify(word);
  memcpy(&value, words, sizeof(Value));
  return value;
}

}  // namespace stile
