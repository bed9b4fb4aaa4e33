#pragma once

#include <array>
#include <vector>

#include "yoke/runtime/dtype.hpp"
#include "yoke/runtime/shape.hpp"

namespace yoke {
namespace detail {

class Graph;

/// The order in which a value's axes lie in memory, outermost first. It is row-major by default.
struct MemoryLayout {
  std::array<int, Shape::max_rank> axes{0, 1, 2, 3, 4, 5, 6, 7};

  /// Row-major, except that the axis `channels` is innermost.
  static MemoryLayout channels_last(int rank, int channels = 0) {
    return MemoryLayout{}.with_innermost(channels, rank);
  }
  /// What layers with their own codelets, dropout masks and batches use: channels-last for three axes.
  static MemoryLayout usual(int rank) { return rank == 3 ? channels_last(rank) : MemoryLayout{}; }

  MemoryLayout with_innermost(int axis, int rank) const;
  /// How many axes lie outside `axis`.
  int depth_of(int axis) const;
  bool operator==(const MemoryLayout&) const = default;
};

/// How a value relates to the batch.
enum class Batching {
  shared,      ///< the same for every sample, like a weight
  summed,      ///< one shard's part of a sum over the batch, like a weight's gradient
  per_sample,  ///< one for each sample, so that shards cut it
};

struct ValueType {
  Shape shape;  ///< without the batch's axis, and in PyTorch's order whatever the layout
  DType dtype = DType::f32;
  Batching batching = Batching::per_sample;
  MemoryLayout layout;

  bool is_per_sample() const { return batching == Batching::per_sample; }
  /// The extents in the order of memory.
  Shape stored() const;
  /// The shape of the tensor that holds it for a shard, with the samples first if each has its own.
  Shape stored(Index samples) const { return is_per_sample() ? stored().batched(samples) : stored(); }
  /// For each axis, the distance in elements between neighbours.
  std::array<Index, Shape::max_rank> strides() const;
  /// Whether `other` puts every element in the same place, as it may by moving only axes of extent 1.
  bool is_stored_as(const MemoryLayout& other) const;
  bool operator==(const ValueType&) const = default;
};

/// A shard computes its own part of the gradient of what all samples share.
inline ValueType gradient_type(ValueType type) {
  if (!type.is_per_sample()) type.batching = Batching::summed;
  return type;
}

}  // namespace detail

/// An array in a graph of operations. It holds no numbers: it stands for what the operations will compute at each step.
///
/// A graph describes one sample, so a shape has no axis for the batch. A value that depends on no input, such as a
/// weight, is the same for every sample. A value is valid only while the function that was given or made it runs.
class Value {
 public:
  /// Stands for "none" where an operand is optional.
  Value() = default;
  Value(detail::Graph& graph, int id) : graph_(&graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return shape().rank(); }
  DType dtype() const { return type().dtype; }

  const detail::ValueType& type() const;
  /// Throws InputError for an empty value.
  detail::Graph& graph() const;
  int id() const { return id_; }
  /// Whether both are the same value of the graph.
  bool is(const Value& other) const { return id_ == other.id_; }

 private:
  detail::Graph* graph_ = nullptr;
  int id_ = -1;
};

}  // namespace yoke
