#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

namespace yoke::detail::io {

/// A file that appears whole or not at all. The bytes go to a draft beside it, which `commit` syncs and renames, so a
/// failure or a crash leaves an earlier file as it was. A link is followed, and a device or a pipe is written to
/// directly. Every member throws Error if it cannot write.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path file);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// False for a device or a pipe.
  bool can_rewind() const { return !draft_.empty(); }
  /// Makes the next `write` go over the first bytes. Those after it stay.
  void rewind();
  /// Waits until what was written is on the disk.
  void sync();
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path name_, target_, draft_;
  std::FILE* stream_ = nullptr;
};

/// Writes an OutputFile from parts that are all at hand.
void write_file(const std::filesystem::path& file, std::initializer_list<std::string_view> parts);

/// Throws the Error that `write_file` would give for a place that cannot be written, before work is spent on the
/// content. Also removes the drafts that killed processes left there.
void prepare_to_write(const std::filesystem::path& file);

}  // namespace yoke::detail::io
