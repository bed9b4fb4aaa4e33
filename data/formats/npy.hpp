#pragma once

#include <optional>

#include "yoke/runtime/array.hpp"

namespace yoke::detail {

/// What stands before the elements in an npy file.
std::string npy_header(DType dtype, const Shape& shape);

namespace io {

class Stream;
struct ArrayHeader;
struct StoredArray;

inline constexpr std::string_view npy_magic = "\x93NUMPY";

/// Reads an array of numbers or text, in row-major order whatever the file's.
StoredArray read_npy(Stream& stream);
/// Reads up to the first element. None for an array whose elements are not in row-major order.
std::optional<ArrayHeader> read_row_major_header(Stream& stream);

}  // namespace io
}  // namespace yoke::detail
