#include "yoke/data/streaming/stream.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <vector>

#include <fmt/core.h>
#include <unistd.h>

#include "yoke/data/formats/limits.hpp"
#include "yoke/data/formats/unpack.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/support/output_claim.hpp"

namespace yoke::detail::io {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t block_bytes = 1 << 18;

std::string last_error() { return std::generic_category().message(errno); }

std::string size_text(double bytes) {
  if (bytes < 1e9) return fmt::format("{:.0f} bytes", bytes);
  return bytes < 1e12 ? fmt::format("{:.1f} GB", bytes / 1e9) : fmt::format("{:.4g} TB", bytes / 1e12);
}

Stream::Producer file_reader(const fs::path& file) {
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  if (error) refuse(file.string(), "cannot open: " + error.message());
  if (fs::is_directory(status)) refuse(file.string(), "is a folder, where a file is expected");
  if (!fs::is_regular_file(status)) refuse(file.string(), "is a pipe or a device; save the data in a file first");
  require_not_an_output(file);
  std::FILE* opened = std::fopen(file.c_str(), "rbe");
  if (!opened) refuse(file.string(), "cannot open: " + last_error());
  return [name = file.string(), handle = std::shared_ptr<std::FILE>(opened, std::fclose)](std::span<char> buffer) {
    const std::size_t count = std::fread(buffer.data(), 1, buffer.size(), handle.get());
    if (std::ferror(handle.get())) refuse(name, "cannot read: " + last_error());
    return count;
  };
}

/// Refuses what a failed download leaves in place of the data.
void require_content(Stream& stream) {
  std::string head(stream.peek(256));
  if (head.empty()) refuse(stream.name(), "the file is empty");
  if (head.starts_with("version https://git-lfs")) {
    refuse(stream.name(), "is a Git LFS pointer, not the data; run `git lfs pull`");
  }
  head.erase(0, head.find_first_not_of("\xef\xbb\xbf \t\r\n"));
  std::ranges::transform(head, head.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const std::string_view tag : {"<!doctype", "<html", "<head>", "<body", "<!--", "<?xml"}) {
    if (head.starts_with(tag)) refuse(stream.name(), "is an HTML page, not the data; the download probably failed");
  }
}

}  // namespace

void refuse(std::string_view place, std::string_view cause) { throw InputError(fmt::format("{}: {}", place, cause)); }

void require_memory(std::string_view place, double bytes) {
  static const double memory = static_cast<double>(allowed_memory());
  if (bytes > memory) {
    refuse(place,
           fmt::format("needs {}, over the limit of this machine's memory ({})", size_text(bytes), size_text(memory)));
  }
}

Stream Stream::open(const fs::path& file) {
  Producer reader = file_reader(file);
  std::error_code ignored;
  const auto size = static_cast<Index>(fs::file_size(file, ignored));
  Stream stream(file.string(), std::move(reader), size, false);
  // Some web servers pack a packed file once more.
  for (int layer = 0; layer < 2 && is_packed(stream); ++layer) {
    stream = Stream(file.string(), unpack(std::move(stream)), size, true);
  }
  require_content(stream);
  return stream;
}

Index Stream::measure(const fs::path& file) {
  Stream stream = open(file);
  return stream.packed_ ? stream.skip_rest() : stream.stored_bytes_;
}

Stream::Stream(std::string name, Producer producer, Index stored_bytes, bool packed)
    : name_(std::move(name)), producer_(std::move(producer)), stored_bytes_(stored_bytes), packed_(packed) {}

std::size_t Stream::produce(std::span<char> buffer) {
  std::size_t filled = 0;
  while (filled < buffer.size()) {
    const std::size_t count = producer_(buffer.subspan(filled));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

std::string_view Stream::peek(std::size_t count) {
  if (const std::size_t held = peeked_.size(); held < count) {
    peeked_.resize(count);
    peeked_.resize(held + produce(std::span(peeked_).subspan(held)));
  }
  return std::string_view(peeked_).substr(0, count);
}

std::size_t Stream::read(std::span<char> buffer) {
  std::size_t count = peeked_.copy(buffer.data(), buffer.size());
  peeked_.erase(0, count);
  count += produce(buffer.subspan(count));
  position_ += count;
  if (packed_) require_plausible(0);
  return count;
}

std::string Stream::take(std::size_t count, std::string_view what) {
  std::string bytes(count, '\0');
  if (read(bytes) < count) refuse(name_, fmt::format("truncated: it ends inside {}", what));
  return bytes;
}

Index Stream::skip_rest() {
  const Index start = position_;
  std::vector<char> block(block_bytes);
  while (read(block) > 0) {
  }
  return position_ - start;
}

void Stream::require_plausible(double bytes) const {
  if (!packed_ && position_ + bytes > stored_bytes_) {
    refuse(name_, fmt::format("truncated, or its header is wrong: the header promises {} of data but {} follow",
                              size_text(bytes), size_text(stored_bytes_ - position_)));
  }
  if (packed_ && position_ + bytes > std::max(limits::free_unpacked_bytes, limits::unpack_ratio * stored_bytes_)) {
    refuse(name_, fmt::format("a wrong header or an archive bomb: {} from a file of {} is past the limit of {} times "
                              "its size",
                              size_text(position_ + bytes), size_text(stored_bytes_), limits::unpack_ratio));
  }
}

}  // namespace yoke::detail::io
