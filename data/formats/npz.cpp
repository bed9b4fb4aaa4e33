#include "yoke/data/formats/npz.hpp"

#include <memory>
#include <optional>

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include "yoke/data/formats/npy.hpp"

namespace yoke::detail::io {
namespace {

class Zip {
 public:
  explicit Zip(const std::filesystem::path& file) : file_(file) {
    // The seekable reader starts from the directory at the file's end, so it cannot take a cut file for a whole one.
    archive_read_support_format_zip_seekable(archive_.get());
    if (archive_read_open_filename(archive_.get(), file.c_str(), 1 << 16) != ARCHIVE_OK) {
      refuse(file.string(), "truncated or corrupt zip file: its directory is missing");
    }
  }

  /// Moves to the next array and returns its name.
  std::optional<std::string> next() {
    while (true) {
      archive_entry* entry = nullptr;
      const int status = archive_read_next_header(archive_.get(), &entry);
      if (status == ARCHIVE_EOF) return {};
      if (status < ARCHIVE_WARN) fail();
      const char* path = archive_entry_pathname(entry);
      const std::string_view name = path ? path : "";
      if (name.ends_with(".npy") && !name.starts_with("__MACOSX")) return std::string(name.substr(0, name.size() - 4));
    }
  }

  std::size_t read(std::span<char> buffer) {
    const la_ssize_t count = archive_read_data(archive_.get(), buffer.data(), buffer.size());
    if (count < 0) fail();
    return count;
  }

 private:
  [[noreturn]] void fail() const {
    const char* cause = archive_error_string(archive_.get());
    refuse(file_.string(), fmt::format("truncated or corrupt zip file: {}", cause ? cause : "it cannot be read"));
  }

  std::filesystem::path file_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

}  // namespace

std::vector<std::string> npz_names(const std::filesystem::path& file) {
  std::vector<std::string> names;
  Zip zip(file);
  while (const auto name = zip.next()) names.push_back(*name);
  if (names.empty()) refuse(file.string(), "is a zip archive without npy arrays; unpack it and pass the folder");
  return names;
}

StoredArray read_npz_array(const std::filesystem::path& file, const std::string& name) {
  Zip zip(file);
  while (const auto found = zip.next()) {
    if (*found != name) continue;
    const auto reader = [&](std::span<char> buffer) { return zip.read(buffer); };
    Stream stream(fmt::format("{}[{}]", file.string(), name), reader, std::filesystem::file_size(file), true);
    return read_npy(stream);
  }
  refuse(file.string(), "has no array " + name);
}

}  // namespace yoke::detail::io
