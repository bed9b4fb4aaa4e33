#pragma once

#include <string>
#include <vector>

#include "yoke/data/streaming/stream.hpp"
#include "yoke/runtime/array.hpp"

namespace yoke::detail::io {

/// What the header of an IDX or npy file says about the elements that follow it.
struct ArrayHeader {
  char kind = 'u';  ///< NumPy's letter: b (boolean), u, i, f, S (bytes) or U (UTF-32)
  int element_bytes = 1;
  bool big_endian = false;
  Shape shape;
};

/// An array from a file.
struct StoredArray {
  Array values;                    ///< in the file's type, or the narrowest DType that holds it
  std::vector<std::string> words;  ///< in place of `values`, for an array of text
  double full_scale = 0;           ///< the maximum of an 8-bit type; zero for other types
};

/// Reads as many numbers of the header's type as `shape` holds.
StoredArray read_values(Stream& stream, const ArrayHeader& header, const Shape& shape);

/// Reads the numbers that end `stream`, keeping the first `keep` entries of the first axis and checking all.
StoredArray read_elements(Stream& stream, const ArrayHeader& header, Index keep);

/// Reads the shape that a header states, refusing one that the stream cannot hold.
Shape checked_shape(const Stream& stream, const std::vector<Index>& extents, int element_bytes);

}  // namespace yoke::detail::io
