#include "yoke/data/formats/elements.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include <fmt/core.h>

namespace yoke::detail::io {
namespace {

static_assert(std::endian::native == std::endian::little);

/// IEEE 754 half precision.
struct Half {
  std::uint16_t bits;

  explicit operator float() const {
    const int exponent = (bits >> 10) & 31;
    const int fraction = bits & 1023;
    if (exponent == 31) return std::numeric_limits<float>::quiet_NaN();
    const float magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
  }
};

template <class From, class To = From>
Array read_as(Stream& stream, const Shape& shape, bool big_endian) {
  require_memory(stream.name(), static_cast<double>(shape.size()) * sizeof(To));
  Array array(dtype_of<To>, shape);
  const std::span<To> values = array.as<To>();
  char* const raw = reinterpret_cast<char*>(values.data());
  const auto count = static_cast<Index>(stream.read({raw, values.size() * sizeof(From)}) / sizeof(From));
  if (std::is_same_v<From, To> && (sizeof(From) == 1 || !big_endian)) return array;
  // Backwards, so that widening in place overwrites only what has been converted.
  for (Index i = count - 1; i >= 0; --i) {
    std::array<char, sizeof(From)> bytes;
    std::memcpy(bytes.data(), raw + i * sizeof(From), sizeof(From));
    if (big_endian) std::ranges::reverse(bytes);
    values[i] = static_cast<To>(std::bit_cast<From>(bytes));  // NOLINT(bugprone-signed-char-misuse): a number
  }
  return array;
}

}  // namespace

StoredArray read_values(Stream& stream, const ArrayHeader& header, const Shape& shape) {
  const std::string type = fmt::format("{}{}", header.kind, header.element_bytes);
  const bool swap = header.big_endian;
  if (type == "b1") return {.values = read_as<std::uint8_t>(stream, shape, swap), .full_scale = 1};
  if (type == "u1") return {.values = read_as<std::uint8_t>(stream, shape, swap), .full_scale = 255};
  if (type == "i1") return {.values = read_as<std::int8_t, std::int32_t>(stream, shape, swap), .full_scale = 127};
  if (type == "u2") return {read_as<std::uint16_t>(stream, shape, swap)};
  if (type == "i2") return {read_as<std::int16_t, std::int32_t>(stream, shape, swap)};
  if (type == "u4") return {read_as<std::uint32_t, std::int64_t>(stream, shape, swap)};
  if (type == "i4") return {read_as<std::int32_t>(stream, shape, swap)};
  if (type == "u8") return {read_as<std::uint64_t, double>(stream, shape, swap)};
  if (type == "i8") return {read_as<std::int64_t>(stream, shape, swap)};
  if (type == "f2") return {read_as<Half, float>(stream, shape, swap)};
  if (type == "f4") return {read_as<float>(stream, shape, swap)};
  if (type == "f8") return {read_as<double>(stream, shape, swap)};
  refuse(stream.name(), fmt::format("elements of type {} are not supported; save integers or floats", type));
}

StoredArray read_elements(Stream& stream, const ArrayHeader& header, Index keep) {
  const Index start = stream.position();
  StoredArray array = read_values(stream, header, header.shape.sample().batched(std::min(keep, header.shape[0])));
  stream.skip_rest();
  const Index found = stream.position() - start;
  const Index promised = header.shape.size() * header.element_bytes;
  if (found != promised) {
    refuse(stream.name(), fmt::format("{}: shape {} takes {} bytes but {} follow the header",
                                      found < promised ? "truncated" : "longer than its header says",
                                      to_string(header.shape), promised, found));
  }
  return array;
}

Shape checked_shape(const Stream& stream, const std::vector<Index>& extents, int element_bytes) {
  if (extents.empty() || extents.size() > Shape::max_rank) {
    refuse(stream.name(), fmt::format("has {} axes; Yoke reads arrays of 1 to {}", extents.size(), Shape::max_rank));
  }
  const Shape shape(extents);
  double bytes = element_bytes;
  for (const Index extent : shape.sample()) {
    if (extent == 0) refuse(stream.name(), fmt::format("its samples are empty: the shape is {}", to_string(shape)));
    bytes *= extent;
  }
  if (shape[0] == 0) require_memory(stream.name(), bytes);
  stream.require_plausible(bytes * shape[0]);
  return shape;
}

}  // namespace yoke::detail::io
