#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace yoke::detail {

/// A 64-bit FNV-1a hash, which is the same in every process.
class Hash {
 public:
  Hash& add(std::string_view text) { return add_bytes(text.data(), text.size()).add(text.size()); }
  template <class T>
    requires(std::has_unique_object_representations_v<T> && !std::is_convertible_v<T, std::string_view>)
  Hash& add(const T& value) {
    return add_bytes(&value, sizeof value);
  }
  std::uint64_t value() const { return value_; }

 private:
  Hash& add_bytes(const void* bytes, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      value_ = (value_ ^ static_cast<const unsigned char*>(bytes)[i]) * 0x100000001b3;
    }
    return *this;
  }

  std::uint64_t value_ = 0xcbf29ce484222325;
};

template <class... Parts>
std::uint64_t hash_of(const Parts&... parts) {
  Hash hash;
  (hash.add(parts), ...);
  return hash.value();
}

}  // namespace yoke::detail
