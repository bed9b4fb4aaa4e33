#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "yoke/runtime/shape.hpp"

namespace yoke::detail::io {

/// Throws the InputError "`place`: `cause`".
[[noreturn]] void refuse(std::string_view place, std::string_view cause);

/// Refuses, before anything is allocated, data that this machine's memory could not hold.
void require_memory(std::string_view place, double bytes);

/// Bytes that are read once, from first to last.
class Stream {
 public:
  /// Fills the start of a buffer and returns how many bytes that took: zero only at the end.
  using Producer = std::function<std::size_t(std::span<char>)>;

  /// A file's content, unpacked if it is gzip or xz. Refuses an empty file, a web page and a Git LFS pointer.
  static Stream open(const std::filesystem::path& file);

  /// The size of a file's content. A packed file is unpacked to find it, so a bomb is refused without being stored.
  static Index measure(const std::filesystem::path& file);

  /// `stored_bytes` is the room that the content takes on disk, where it may be `packed`.
  Stream(std::string name, Producer producer, Index stored_bytes, bool packed);

  const std::string& name() const { return name_; }
  Index position() const { return position_; }
  /// How many bytes are left, if they are the end of the file just as it is stored.
  std::optional<Index> stored_rest() const {
    return packed_ || stored_bytes_ == 0 ? std::nullopt : std::optional(stored_bytes_ - position_);
  }

  /// The next `count` bytes, or all that are left, without consuming them. Valid until the next call.
  std::string_view peek(std::size_t count);
  /// Fills `buffer` unless the stream ends first, and returns the number of bytes.
  std::size_t read(std::span<char> buffer);
  /// The next `count` bytes. Refuses a stream that ends inside them, calling them `what`.
  std::string take(std::size_t count, std::string_view what);
  /// Reads to the end, which verifies checksums, and returns the number of bytes passed.
  Index skip_rest();

  /// Refuses a header's claim that `bytes` more will follow if the file is too small for that.
  void require_plausible(double bytes) const;

 private:
  std::size_t produce(std::span<char> buffer);

  std::string name_;
  Producer producer_;
  Index stored_bytes_;
  bool packed_;
  std::string peeked_;
  Index position_ = 0;
};

}  // namespace yoke::detail::io
