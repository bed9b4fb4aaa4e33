#include "yoke/data/output_file.hpp"

#include <csignal>
#include <utility>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/output_claim.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail::io {
namespace {

namespace fs = std::filesystem;

bool is_abandoned_draft(const fs::path& file, const fs::path& target) {
  if (file.extension() != ".part" || file.stem().stem() != target.filename()) return false;
  const std::string suffix = file.stem().extension();
  const auto writer = suffix.empty() ? std::nullopt : parse_number<pid_t>(suffix.substr(1));
  return writer > 0 && kill(*writer, 0) != 0 && errno == ESRCH;
}

}  // namespace

OutputFile::OutputFile(fs::path file) : name_(std::move(file)), target_(name_) {
  std::error_code ignored;
  const fs::file_status status = fs::status(name_, ignored);
  if (!fs::exists(status) || fs::is_regular_file(status)) {
    target_ = target_of(name_);
    draft_ = fmt::format("{}.{}.part", target_.string(), getpid());
  }
  // Renaming asks only the folder for permission.
  if (fs::exists(status) && access(target_.c_str(), W_OK) != 0) fail();
  stream_ = std::fopen((draft_.empty() ? target_ : draft_).c_str(), "wbe");
  if (!stream_) fail();
  if (fs::is_regular_file(status)) fs::permissions(draft_, status.permissions(), ignored);
}

OutputFile::~OutputFile() {
  if (stream_) std::fclose(stream_);
  if (!draft_.empty()) std::remove(draft_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) fail();
}

void OutputFile::rewind() {
  if (std::fseek(stream_, 0, SEEK_SET) != 0) fail();
}

void OutputFile::sync() {
  if (std::fflush(stream_) != 0 || (!draft_.empty() && fsync(fileno(stream_)) != 0)) fail();
}

void OutputFile::commit() {
  sync();
  if (std::fclose(std::exchange(stream_, nullptr)) != 0) fail();
  if (draft_.empty()) return;
  if (std::rename(draft_.c_str(), target_.c_str()) != 0) fail();
  draft_.clear();
  // This makes the new name outlast a power cut. Where it cannot be done, the old file is still whole.
  if (const int folder = open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
}

void OutputFile::fail() const {
  const std::string cause = std::generic_category().message(errno);
  throw Error(fmt::format("{}: cannot write: {}", name_.string(), cause));
}

void write_file(const fs::path& file, std::initializer_list<std::string_view> parts) {
  OutputFile out(file);
  for (const std::string_view part : parts) out.write(part);
  out.commit();
}

void prepare_to_write(const fs::path& file) {
  std::error_code error, ignored;
  if (fs::is_other(fs::status(file, ignored))) return;
  const fs::path target = target_of(file);
  for (fs::directory_iterator entry(target.parent_path(), error), end; !error && entry != end; entry.increment(error)) {
    if (is_abandoned_draft(entry->path(), target)) fs::remove(*entry, ignored);
  }
  OutputFile trial(file);
  trial.write("\n");  // an empty file would fit on a full disk
  trial.sync();
}

}  // namespace yoke::detail::io
