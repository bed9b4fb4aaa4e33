#pragma once

#include <functional>
#include <map>
#include <string>

#include "yoke/runtime/array.hpp"

namespace yoke::detail {

/// A tensor that is fetched in parts, so that it can pass between a file and a model without a second copy.
struct TensorSource {
  DType dtype;
  Shape shape;
  /// Gives `count` entries of the first axis, row-major. A tensor without axes is one row.
  std::function<Array(Index first, Index count)> rows;

  Index row_count() const { return shape.rank() == 0 ? 1 : shape[0]; }
  /// The shape of `count` rows.
  Shape shape_of(Index count) const { return shape.rank() == 0 ? shape : shape.sample().batched(count); }
};

using TensorSources = std::map<std::string, TensorSource>;

/// These share the arrays' elements.
TensorSource source_of(const Array& array);
TensorSources sources_of(const std::map<std::string, Array>& arrays);

Array read_whole(const TensorSource& source);
std::map<std::string, Array> read_whole(const TensorSources& sources);

/// Visits the rows in order, in pieces of 4 MiB or of one larger row. Throws Error if the source gives something else
/// than it was asked for.
void for_each_piece(const TensorSource& source, const std::function<void(Index first, const Array& piece)>& visit);

}  // namespace yoke::detail
