// Writes the buffers of a launch as .npy files, all or none.
#include <algorithm>
#include <filesystem>

#include "launch/loaded.hpp"
#include "support/staged_files.hpp"

namespace stile {
namespace {

namespace fs = std::filesystem;
using detail::LoadedLaunch;

bool is_input(const fs::path& path, const launch::Description& description) {
  return fs::exists(path) &&
         std::any_of(description.buffers.begin(), description.buffers.end(), [&](const auto& buffer) {
           std::error_code gone;
           return !buffer.file.empty() && fs::equivalent(path, buffer.file, gone);
         });
}

void save_buffers(const LoadedLaunch& launch, const fs::path& folder) {
  fs::create_directories(folder);
  StagedFiles files;
  for (std::size_t index = 0; index < launch.buffers.size(); ++index) {
    const launch::BufferDescription& description = launch.description.buffers[index];
    const Buffer& buffer = launch.buffers[index];
    std::string contents = launch::npy_header(description.type);
    const std::size_t header_bytes = contents.size();
    contents.resize(header_bytes + buffer.bytes());
    buffer.download(&contents[header_bytes], buffer.bytes());

    const fs::path target = folder / (description.name + ".npy");
    if (!is_input(target, launch.description)) {
      files.write(target, contents);
    } else if (launch::read_npy(target) != launch::parse_npy(std::move(contents), description.name)) {
      fail<InvalidArgument>("{}: it is an input of {}, and saving would change it; choose another folder",
                            target.string(), launch.path);
    }
  }
  files.commit();
}

}  // namespace

void LaunchFile::save(const std::string& folder) const {
  try {
    save_buffers(*loaded_, folder);
  } catch (const fs::filesystem_error& error) {
    fail<InvalidArgument>("{}: cannot save the buffers there: {}", folder, error.code().message());
  }
}

}  // namespace stile
