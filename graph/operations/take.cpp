// Reading and adding at positions that are themselves values.

#include "yoke/graph/operations/take.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/codelets/indexing/take.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

using namespace detail;
using ops::reshape;

enum class Direction { take, scatter };

/// Between a table [outer, entries, inner] and its entries at some positions, [outer, positions, inner]. Each direction
/// is the other's derivative.
struct Indexing final : Operation {
  explicit Indexing(Direction chosen) : direction(chosen) {}

  EmitBackward emit(Emitter& emitter) const override {
    const Node& node = emitter.node();
    // The samples' positions in one shared table make one long list.
    const bool shares_table = !(direction == Direction::take ? node.inputs[0] : node.outputs[0]).type().is_per_sample();
    const auto folded = [&](const Tensor& tensor, const Value& value) {
      Shape shape = value.shape();
      shape[shares_table ? 1 : 0] *= tensor.size() / shape.size();
      return tensor.reshaped(shape);
    };
    const Tensor x = folded(emitter.input(0), node.inputs[0]), positions = folded(emitter.input(1), node.inputs[1]);
    const Tensor y = folded(emitter.output(), node.outputs[0]);
    direction == Direction::take ? emitter.call<TakeAlongAxis>(x, positions, y)
                                 : emitter.call<ScatterAdd>(x, positions, y);
    return {};
  }

  std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>&) const override {
    const Indexing reverse(direction == Direction::take ? Direction::scatter : Direction::take);
    return {dy.graph().add(reverse, {dy, node.inputs[1]}, gradient_type(node.inputs[0].type())), {}};
  }

  Direction direction;
};

/// `shape` as the axes before `axis`, that axis, and those after it.
Shape around(const Shape& shape, int axis) {
  const Index inner = Shape(std::span(shape.begin() + axis + 1, shape.end())).size();
  return {shape.size() / shape[axis] / inner, shape[axis], inner};
}

/// `x` and `positions` have three axes, and the output's middle one has `extent` entries.
Value index(Direction direction, Value x, Value positions, Index extent) {
  positions = as_positions(positions);
  const Index outer = x.shape()[0];
  const bool has_own_positions = positions.type().is_per_sample();
  const bool shares_table = direction == Direction::take && outer == 1;
  x = has_own_positions && !shares_table ? convert_sample(x, {}) : convert(x, {});
  const Batching batching = std::max(x.type().batching, positions.type().batching);
  const Shape listed = positions.shape();
  const bool is_one_list = !has_own_positions && listed[0] == 1;
  positions = is_one_list || (listed[0] == outer && positions.type().batching == batching)
                  ? convert(positions, {}, DType::i32)
                  : expand(positions, {{outer, listed[1], listed[2]}, DType::i32, batching});
  return x.graph().add(Indexing(direction), {x, positions}, {{outer, extent, x.shape()[2]}, x.dtype(), batching});
}

void require_positions_for(const Shape& shape, const Value& x, const Value& positions) {
  if (positions.shape() == shape) return;
  throw InputError(fmt::format("positions of shape {} do not suit values of shape {}", to_string(positions.shape()),
                               to_string(x.shape())));
}

}  // namespace

void detail::require_in_range(PositionRange range) {
  Graph& graph = range.positions.graph();
  range.origin = graph.origin;
  graph.ranges.push_back(std::move(range));
}

Value detail::as_positions(const Value& positions) {
  const auto as_integers = [&](const Value& x) { return convert(x, x.type().layout, DType::i32); };
  if (!is_floating(positions.dtype())) return as_integers(positions);
  return as_integers(ops::where(ops::equal(positions, ops::floor(positions)), positions, -1));
}

Value detail::take_unchecked(const Value& x, int axis, const Value& positions) {
  axis = checked_axis(x, axis);
  std::vector<Index> extents(x.shape().begin(), x.shape().end());
  extents.insert(extents.erase(extents.begin() + axis), positions.shape().begin(), positions.shape().end());
  const Index count = positions.shape().size();
  return reshape(index(Direction::take, reshape(x, around(x.shape(), axis)), reshape(positions, {1, count, 1}), count),
                 Shape(extents));
}

Value detail::gather_unchecked(const Value& x, int axis, const Value& positions) {
  axis = checked_axis(x, axis);
  Shape shape = x.shape();
  if (positions.rank() == x.rank()) shape[axis] = positions.shape()[axis];
  require_positions_for(shape, x, positions);
  return reshape(
      index(Direction::take, reshape(x, around(x.shape(), axis)), reshape(positions, around(shape, axis)), shape[axis]),
      shape);
}

Value ops::take(const Value& x, int axis, const Value& positions) {
  require_in_range({positions, 0, x.shape()[checked_axis(x, axis)], "position"});
  return take_unchecked(x, axis, positions);
}

Value ops::gather(const Value& x, int axis, const Value& positions) {
  require_in_range({positions, 0, x.shape()[checked_axis(x, axis)], "position"});
  return gather_unchecked(x, axis, positions);
}

Value ops::embedding(const Value& weight, const Value& tokens, std::optional<Index> padding) {
  if (weight.rank() != 2)
    throw InputError(fmt::format("an embedding's weight must be [tokens,features], not {}", to_string(weight.shape())));
  require_in_range({tokens, 0, weight.shape()[0], "token"});
  const Value rows = take_unchecked(weight, 0, tokens);
  if (!padding) return rows;
  Shape each = rows.shape();
  each[rows.rank() - 1] = 1;
  return where(equal(reshape(tokens, each), static_cast<double>(*padding)), detach(rows), rows);
}

Value ops::scatter_add(const Value& x, int axis, const Value& positions, Index extent) {
  axis = checked_axis(x, axis);
  require_positions_for(x.shape(), x, positions);
  if (extent < 1) throw InputError(fmt::format("an axis needs at least one entry, not {}", extent));
  require_in_range({positions, 0, extent, "position"});
  const Shape three = around(x.shape(), axis);
  Shape shape = x.shape();
  shape[axis] = extent;
  return reshape(index(Direction::scatter, reshape(x, three), reshape(positions, three), extent), shape);
}

}  // namespace yoke
