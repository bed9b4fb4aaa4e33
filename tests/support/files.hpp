#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace yoke::test {

/// A new folder that is removed with everything in it.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  /// Writes a file, making its folders, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

std::string contents(const std::filesystem::path& file);

/// A file of the checkout. YOKE_SOURCE_DIR overrides where that is, for tests that were built elsewhere.
std::filesystem::path source_path(const std::filesystem::path& relative);

}  // namespace yoke::test
