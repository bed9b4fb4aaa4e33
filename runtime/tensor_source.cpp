#include "yoke/runtime/tensor_source.hpp"

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

Array fetch(const TensorSource& source, Index first, Index count) {
  const Array piece = source.rows(first, count);
  const Shape shape = source.shape_of(count);
  if (!piece || piece.dtype() != source.dtype || piece.size() != shape.size()) {
    throw Error(fmt::format("a tensor's source gave {} {} in place of {} {}", to_string(piece.dtype()),
                            to_string(piece.shape()), to_string(source.dtype), to_string(shape)));
  }
  return piece.reshaped(shape);
}

}  // namespace

TensorSource source_of(const Array& array) {
  return {array.dtype(), array.shape(),
          [array](Index first, Index count) { return array.shape().rank() == 0 ? array : array.rows(first, count); }};
}

TensorSources sources_of(const std::map<std::string, Array>& arrays) {
  TensorSources sources;
  for (const auto& [name, array] : arrays) sources[name] = source_of(array);
  return sources;
}

Array read_whole(const TensorSource& source) { return fetch(source, 0, source.row_count()); }

std::map<std::string, Array> read_whole(const TensorSources& sources) {
  std::map<std::string, Array> arrays;
  for (const auto& [name, source] : sources) arrays[name] = read_whole(source);
  return arrays;
}

void for_each_piece(const TensorSource& source, const std::function<void(Index, const Array&)>& visit) {
  constexpr Index piece_bytes = 4 << 20;
  if (source.shape.size() == 0) return;
  const Index rows = source.row_count(), row_bytes = source.shape.size() / rows * size_of(source.dtype);
  const Index step = std::max<Index>(piece_bytes / row_bytes, 1);
  for (Index first = 0; first < rows; first += step) visit(first, fetch(source, first, std::min(step, rows - first)));
}

}  // namespace yoke::detail
