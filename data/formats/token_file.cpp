#include "yoke/data/formats/token_file.hpp"

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <sys/mman.h>
#include <sys/stat.h>

#include "yoke/data/formats/elements.hpp"
#include "yoke/data/formats/npy.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/streaming/token_rows.hpp"

namespace yoke::detail::io {
namespace {

namespace fs = std::filesystem;

class MappedFile {
 public:
  explicit MappedFile(const fs::path& file) : name_(file.string()) {
    std::FILE* opened = std::fopen(file.c_str(), "rbe");
    if (!opened) fail();
    file_.reset(opened, std::fclose);
    first_seen_ = status();
    void* address = mmap(nullptr, size(), PROT_READ, MAP_SHARED, fileno(opened), 0);
    if (address == MAP_FAILED) fail();
    bytes_.reset(static_cast<char*>(address), [size = size()](char* bytes) { munmap(bytes, size); });
  }

  Index size() const { return first_seen_.st_size; }

  /// Refuses a file that has been written to: its tokens are unchecked, and a page past its new end would be a crash.
  Stream part(Index first, Index count) const {
    const struct stat now = status();
    if (now.st_size != size() || now.st_mtim.tv_sec != first_seen_.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != first_seen_.st_mtim.tv_nsec)
      refuse(name_, "changed while it was in use");
    const auto produce = [rest = std::string_view(bytes_.get() + first, count)](std::span<char> buffer) mutable {
      const std::size_t copied = rest.copy(buffer.data(), buffer.size());
      rest.remove_prefix(copied);
      return copied;
    };
    return {name_, produce, count, false};
  }

 private:
  [[noreturn]] void fail() const { refuse(name_, "cannot map: " + std::generic_category().message(errno)); }

  struct stat status() const {
    struct stat found{};
    if (fstat(fileno(file_.get()), &found) != 0) fail();
    return found;
  }

  std::string name_;
  std::shared_ptr<std::FILE> file_;
  struct stat first_seen_{};
  std::shared_ptr<char> bytes_;
};

/// The array that starts at byte `start`.
Samples mapped(const fs::path& file, std::string format, Index start, const ArrayHeader& header) {
  const auto read = [mapping = MappedFile(file), start, header](Index first, Index count) {
    Stream stream = mapping.part(start + first * header.element_bytes, count * header.element_bytes);
    return read_values(stream, header, {count}).values;
  };
  const Shape sample = header.shape.sample();
  return {.name = file.string(),
          .format = std::move(format),
          .features = Array(read(0, 0).dtype(), sample.batched(0)),
          .tokens = std::make_shared<TokenRows>(read, header.shape[0], sample.size())};
}

}  // namespace

Samples read_text_tokens(const fs::path& file) {
  Stream stream = open_text(file);
  if (const auto bytes = stream.stored_rest()) return mapped(file, "text", stream.position(), {.shape = {*bytes}});
  const ArrayHeader header{.shape = {open_text(file).skip_rest()}};
  return {.name = file.string(), .format = "text", .features = read_values(stream, header, header.shape).values};
}

std::optional<Samples> map_npy_tokens(const fs::path& file) {
  Stream stream = Stream::open(file);
  const std::optional<ArrayHeader> header = read_row_major_header(stream);
  if (!header || (header->kind != 'i' && header->kind != 'u') || header->shape.rank() > 2 ||
      stream.stored_rest() != header->shape.size() * header->element_bytes)
    return std::nullopt;
  return mapped(file, "npy", stream.position(), *header);
}

}  // namespace yoke::detail::io
