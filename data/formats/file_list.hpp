#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "yoke/runtime/shape.hpp"

namespace yoke::detail::io {

/// Paths that take little more memory than their last parts: files in a row share the name of their folder.
class FileList {
 public:
  FileList() = default;
  explicit FileList(const std::filesystem::path& file) { add(file.native()); }

  void add(std::string_view file);
  Index size() const { return std::ssize(starts_); }
  bool empty() const { return starts_.empty(); }
  std::string operator[](Index n) const;

  FileList selected(std::span<const Index> positions) const;

 private:
  struct Folder {
    Index first_file;
    std::string prefix;
  };

  std::vector<Folder> folders_;
  std::string names_;  // each ends with a zero
  std::vector<std::size_t> starts_;
};

}  // namespace yoke::detail::io
