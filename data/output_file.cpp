#include "yoke/data/output_file.hpp"

#include <csignal>
#include <cstdio>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail::io {
namespace {

namespace fs = std::filesystem;

/// Where the bytes for a path go: to a draft that then becomes `target`, or straight to a device.
struct Destination {
  explicit Destination(const fs::path& file) : name(file), target(file) {
    std::error_code error;
    status = fs::status(file, error);
    if (fs::exists(status) && !fs::is_regular_file(status)) return;
    constexpr int most_links = 40;
    for (int links = 0; links < most_links && fs::is_symlink(target, error); ++links)
      target = target.parent_path() / fs::read_symlink(target, error);
    draft = fmt::format("{}.{}.part", target.string(), getpid());
  }

  fs::path folder() const { return target.has_parent_path() ? target.parent_path() : "."; }

  /// Writes and syncs the draft, or the device.
  void write(std::initializer_list<std::string_view> parts) const {
    // Renaming asks only the folder for permission.
    if (fs::exists(status) && access(target.c_str(), W_OK) != 0) fail();
    std::FILE* out = std::fopen((draft.empty() ? target : draft).c_str(), "wbe");
    if (!out) fail();
    std::error_code ignored;
    if (fs::is_regular_file(status)) fs::permissions(draft, status.permissions(), ignored);
    bool written = true;
    for (const std::string_view part : parts)
      written = written && std::fwrite(part.data(), 1, part.size(), out) == part.size();
    written = written && std::fflush(out) == 0 && (draft.empty() || fsync(fileno(out)) == 0);
    if (std::fclose(out) != 0 || !written) fail();
  }

  [[noreturn]] void fail() const {
    const std::string cause = std::generic_category().message(errno);
    std::remove(draft.c_str());
    throw Error(fmt::format("{}: cannot write: {}", name.string(), cause));
  }

  fs::path name, target, draft;
  fs::file_status status;
};

bool is_abandoned_draft(const fs::path& file, const fs::path& target) {
  if (file.extension() != ".part" || file.stem().stem() != target.filename()) return false;
  const std::string suffix = file.stem().extension();
  const auto writer = suffix.empty() ? std::nullopt : parse_number<pid_t>(suffix.substr(1));
  return writer > 0 && kill(*writer, 0) != 0 && errno == ESRCH;
}

}  // namespace

void write_file(const fs::path& file, std::initializer_list<std::string_view> parts) {
  const Destination destination(file);
  destination.write(parts);
  if (destination.draft.empty()) return;
  if (std::rename(destination.draft.c_str(), destination.target.c_str()) != 0) destination.fail();
  // This makes the new name outlast a power cut. Where it cannot be done, the old file is still whole.
  if (const int folder = open(destination.folder().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

void prepare_to_write(const fs::path& file) {
  const Destination destination(file);
  if (destination.draft.empty() && !fs::is_directory(destination.status)) return;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(destination.folder(), error), end; !error && entry != end; entry.increment(error)) {
    if (is_abandoned_draft(entry->path(), destination.target)) fs::remove(*entry, ignored);
  }
  destination.write({"\n"});  // an empty file would fit on a full disk
  fs::remove(destination.draft, ignored);
}

}  // namespace yoke::detail::io
