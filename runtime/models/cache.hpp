#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace yoke::detail {

/// A folder of files that are worth keeping and safe to lose. A damaged file reads as missing, a file is replaced whole
/// or not at all, and a folder that cannot be written is no error.
class Cache {
 public:
  explicit Cache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::optional<std::string> read(const std::string& name) const;
  void write(const std::string& name, const std::string& text) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace yoke::detail
