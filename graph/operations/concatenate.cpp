// Slices, and their reverse: concatenation and padding.

#include "yoke/graph/operations/concatenate.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/codelets/indexing/concatenate.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

using namespace detail;

struct Slice final : Operation {
  Slice(int along, Index from) : axis(along), first(from) {}

  EmitBackward emit(Emitter& emitter) const override {
    const ValueType& type = emitter.node().inputs[0].type();
    Strided x = read_as(emitter.input(), type, emitter.node().outputs[0].type());
    x.offset = first * type.strides()[axis];
    emitter.calls().add(elementwise_call("slice", {{Primitive::input}}, std::array{x}, emitter.output()));
    return {};
  }

  std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>&) const override {
    return {ops::pad(dy, axis, first, node.inputs[0].shape()[axis] - first - dy.shape()[axis])};
  }

  int axis;
  Index first;
};

/// Its inputs have the output's layout and type.
struct Concatenation final : Operation {
  static constexpr int most_parts = 4;

  explicit Concatenation(int along) : axis(along) {}

  EmitBackward emit(Emitter& emitter) const override {
    const ValueType& type = emitter.node().outputs[0].type();
    const Tensor y = emitter.output();
    const Index rows = y.size() / (type.shape[axis] * type.strides()[axis]);
    std::array<Tensor, most_parts> parts;
    for (int i = 0; i < std::ssize(emitter.node().inputs); ++i)
      parts[i] = emitter.input(i).reshaped({rows, emitter.input(i).size() / rows});
    emitter.call<Concatenate>(parts[0], parts[1], parts[2], parts[3], y.reshaped({rows, y.size() / rows}));
    return {};
  }

  std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>&) const override {
    std::vector<Value> gradients;
    Index first = 0;
    for (const Value& part : node.inputs) {
      gradients.push_back(ops::slice(dy, axis, first, first + part.shape()[axis]));
      first += part.shape()[axis];
    }
    return gradients;
  }

  int axis;
};

/// The type of `parts` joined along `axis`.
ValueType joined_type(const std::vector<Value>& parts, int axis) {
  ValueType type = parts[0].type();
  for (const Value& part : std::span(parts).subspan(1)) {
    Shape expected = parts[0].shape();
    if (part.rank() == expected.rank()) expected[axis] = part.shape()[axis];
    if (part.shape() != expected) {
      throw InputError(fmt::format("shapes {} and {} cannot be joined along axis {}; their other axes must be equal",
                                   to_string(parts[0].shape()), to_string(part.shape()), axis));
    }
    type.shape[axis] += part.shape()[axis];
    type.batching = std::max(type.batching, part.type().batching);
    if (part.dtype() != type.dtype) type.dtype = part.graph().real();
  }
  return type;
}

}  // namespace

std::optional<Part> detail::as_slice(const Value& x) {
  const Graph& graph = x.graph();
  const Node* node = graph.writer(x);
  while (node && node->as<op::View>() && node->as<op::View>()->passes_gradient) node = graph.writer(node->inputs[0]);
  const Slice* const slice = node ? node->as<Slice>() : nullptr;
  if (!slice) return std::nullopt;

  const Value& whole = node->inputs[0];
  const Index inner = whole.type().strides()[slice->axis];
  const Index taken = node->outputs[0].shape()[slice->axis] * inner, period = whole.shape()[slice->axis] * inner;
  Part part{whole, slice->first * inner, taken, period, x.type().strides()};
  for (int axis = 0; axis < x.rank(); ++axis) {
    Index& stride = part.strides[axis];
    if (stride % taken == 0) {
      stride = stride / taken * period;
    } else if (taken % (stride * x.shape()[axis]) != 0) {
      return std::nullopt;
    }
  }
  return part;
}

Value ops::slice(const Value& x, int axis, Index first, Index last) {
  axis = checked_axis(x, axis);
  ValueType type = x.type();
  const Index extent = type.shape[axis], from = first < 0 ? first + extent : first,
              to = last < 0 ? last + extent : last;
  if (from < 0 || from >= to || to > extent) {
    throw InputError(
        fmt::format("axis {} of {} has no entries from {} to {}", axis, to_string(x.shape()), first, last));
  }
  type.shape[axis] = to - from;
  return type == x.type() ? x : x.graph().add(Slice(axis, from), {x}, type);
}

Value ops::concat(const std::vector<Value>& parts, int axis) {
  if (parts.empty()) throw InputError("there is nothing to concatenate");
  axis = checked_axis(parts[0], axis);
  if (parts.size() == 1) return parts[0];
  const ValueType type = joined_type(parts, axis);
  std::vector<Value> inputs;
  const Index count = std::ssize(parts), groups = std::min<Index>(count, Concatenation::most_parts);
  for (Index i = 0; i < groups; ++i) {
    const Value part = concat({parts.begin() + i * count / groups, parts.begin() + (i + 1) * count / groups}, axis);
    inputs.push_back(part.type().is_per_sample() == type.is_per_sample()
                         ? convert(part, type.layout, type.dtype)
                         : expand(part, {part.shape(), type.dtype, type.batching, type.layout}));
  }
  return parts[0].graph().add(Concatenation(axis), std::move(inputs), type);
}

Value ops::pad(const Value& x, int axis, Index before, Index after, double fill) {
  axis = checked_axis(x, axis);
  if (before < 0 || after < 0)
    throw InputError(fmt::format("padding must be 0 or more, not {}", std::min(before, after)));
  const auto margin = [&](Index extent) {
    ValueType type = x.type();
    type.shape[axis] = extent;
    if (!is_floating(type.dtype)) type.dtype = x.graph().real();  // which holds any fill
    return full(x.graph(), type, fill);
  };
  std::vector parts{x};
  if (before > 0) parts.insert(parts.begin(), margin(before));
  if (after > 0) parts.push_back(margin(after));
  return concat(parts, axis);
}

}  // namespace yoke
