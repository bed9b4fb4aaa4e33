#include "yoke/graph/value.hpp"

#include <algorithm>

#include "yoke/graph/graph.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace detail {

MemoryLayout MemoryLayout::with_innermost(int axis, int rank) const {
  MemoryLayout moved = *this;
  auto* const place = moved.axes.begin() + depth_of(axis);
  std::rotate(place, place + 1, moved.axes.begin() + rank);
  return moved;
}

int MemoryLayout::depth_of(int axis) const { return static_cast<int>(std::ranges::find(axes, axis) - axes.begin()); }

Shape ValueType::stored() const {
  Shape extents = shape;
  for (int depth = 0; depth < shape.rank(); ++depth) extents[depth] = shape[layout.axes[depth]];
  return extents;
}

std::array<Index, Shape::max_rank> ValueType::strides() const {
  std::array<Index, Shape::max_rank> distances{};
  Index distance = 1;
  for (int depth = shape.rank() - 1; depth >= 0; --depth) {
    distances[layout.axes[depth]] = distance;
    distance *= shape[layout.axes[depth]];
  }
  return distances;
}

bool ValueType::is_stored_as(const MemoryLayout& other) const {
  const auto ours = strides(), theirs = ValueType{shape, dtype, batching, other}.strides();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] > 1 && ours[axis] != theirs[axis]) return false;
  }
  return true;
}

}  // namespace detail

const detail::ValueType& Value::type() const { return graph().type_of(id_); }

detail::Graph& Value::graph() const {
  if (!graph_) throw InputError("an operation was given an empty Value");
  return *graph_;
}

}  // namespace yoke
