// Runs another program to its end.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stile {

struct ProcessResult {
  bool succeeded = false;
  std::string output;
  std::string errors;
};

// `command` starts with the program's path, and no shell sees it. The three standard streams are files in memory, so
// a program that wants file names can be given /proc/self/fd/0 and 1. Throws Unavailable if it cannot
// start or is killed.
ProcessResult run_process(const std::vector<std::string>& command, std::string_view input = {});

}  // namespace stile
