#pragma once

#include "yoke/runtime/shape.hpp"

/// What Yoke refuses to read. docs/reference/data.md lists these.
namespace yoke::detail::io::limits {

/// Packed data may grow to `free_unpacked_bytes` at any ratio, and beyond that by at most `unpack_ratio`.
inline constexpr Index free_unpacked_bytes = Index{512} << 20;
inline constexpr Index unpack_ratio = 200;

inline constexpr Index image_pixels = 200'000'000;
inline constexpr Index line_bytes = Index{32} << 20;
inline constexpr Index columns = 500'000;
inline constexpr Index categories = 10'000;
inline constexpr Index npy_header_bytes = 65'536;
inline constexpr int json_depth = 16;

}  // namespace yoke::detail::io::limits
