#include "support/process.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "stile/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

// A file with no name in any folder, so that nothing is left behind and no folder need be writable.
class MemoryFile {
 public:
  MemoryFile() {
    if (descriptor_ < 0) fail<Unavailable>("cannot open a file in memory: {}", std::generic_category().message(errno));
  }
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  std::string path() const { return text("/proc/self/fd/{}", descriptor_); }

 private:
  int descriptor_ = memfd_create("stile", MFD_CLOEXEC);
};

}  // namespace

ProcessResult run_process(const std::vector<std::string>& command, std::string_view input) {
  const std::array<MemoryFile, 3> streams;
  write_file(streams[STDIN_FILENO].path(), input);
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = const_cast<char*>(command[i].c_str());

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int i = 0; i < std::ssize(streams); ++i) posix_spawn_file_actions_adddup2(&actions, streams[i].descriptor(), i);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail<Unavailable>("{}: cannot run: {}", command[0], std::generic_category().message(error));

  // If the application ignores SIGCHLD, this still waits, but the status is lost.
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  if (WIFSIGNALED(status)) {
    fail<Unavailable>("{} was ended by signal {} ({}); try again", command[0], WTERMSIG(status),
                      strsignal(WTERMSIG(status)));
  }
  return {status == 0, read_file(streams[STDOUT_FILENO].path()), read_file(streams[STDERR_FILENO].path())};
}

}  // namespace stile
