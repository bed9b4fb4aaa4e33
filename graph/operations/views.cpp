#include "yoke/graph/operations/views.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "yoke/codelets/elementwise/transpose.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace detail {
namespace {

struct Constant final : Operation {
  explicit Constant(Array given) : values(std::move(given)) {}

  EmitBackward emit(Emitter& emitter) const override {
    if (!tensor) tensor = Tensor(emitter.calls().runtime(), values);
    emitter.set_output(tensor);
    return {};
  }

  Array values;
  mutable Tensor tensor;  // one for all shards and plans
};

Value view(const Value& x, const Shape& shape, const MemoryLayout& layout) {
  const ValueType type{shape, x.dtype(), x.type().batching, layout};
  return type == x.type() ? x : x.graph().add(op::View(), {x}, type);
}

/// If `to` stores the matrix of `from`'s outer and inner axes transposed, that matrix's rows.
std::optional<Index> rows_if_transposed(const ValueType& from, const MemoryLayout& to) {
  MemoryLayout rotated = from.layout;
  Index rows = 1;
  for (int moved = 0; moved + 1 < from.shape.rank(); ++moved) {
    rows *= from.shape[rotated.axes[0]];
    rotated = rotated.with_innermost(rotated.axes[0], from.shape.rank());
    if (rotated == to) return rows;
  }
  return std::nullopt;
}

/// The layout in which `type`'s bytes already are `shape`. Axes can always be split, but merged only if they are
/// neighbours in memory.
std::optional<MemoryLayout> layout_without_copy(const ValueType& type, const Shape& shape) {
  const auto old_strides = type.strides();
  std::array<Index, Shape::max_rank> strides{};
  int old_axis = type.shape.rank();
  Index stride = 1, available = 1;  // in the stretch of old axes that is being cut up
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    while (available % shape[axis] != 0) {
      if (type.shape[--old_axis] == 1) continue;
      if (available == 1) stride = old_strides[old_axis];
      if (old_strides[old_axis] != stride * available) return std::nullopt;
      available *= type.shape[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    available /= shape[axis];
  }
  MemoryLayout layout;
  std::stable_sort(layout.axes.begin(), layout.axes.begin() + shape.rank(),
                   [&](int a, int b) { return strides[a] > strides[b]; });
  return layout;
}

}  // namespace

EmitBackward op::View::emit(Emitter& emitter) const {
  emitter.set_output(emitter.input());
  return {};
}

std::vector<Value> op::View::vjp(const Node& node, const Value& dy, const std::vector<bool>&) const {
  const ValueType& type = node.inputs[0].type();
  return {passes_gradient ? view(dy, type.shape, type.layout) : Value()};
}

EmitBackward op::Conversion::emit(Emitter& emitter) const {
  const ValueType &from = emitter.node().inputs[0].type(), &to = emitter.node().outputs[0].type();
  const Tensor x = emitter.input(), y = emitter.output();
  if (const auto rows = rows_if_transposed(from, to.layout);
      rows && from.dtype == emitter.real() && to.dtype == from.dtype) {
    const Index matrices = x.size() / from.shape.size(), columns = from.shape.size() / *rows;
    emitter.call<Transpose>(x.reshaped({matrices, *rows, columns}), y.reshaped({matrices, columns, *rows}));
  } else {
    emitter.calls().add(elementwise_call("convert", {{Primitive::input}}, std::array{read_as(x, from, to)}, y));
  }
  return {};
}

Value convert(const Value& x, const MemoryLayout& layout, DType dtype) {
  if (x.dtype() == dtype && x.type().is_stored_as(layout)) return view(x, x.shape(), layout);
  // As an expression, a cast joins those beside it.
  if ((x.dtype() == DType::bf16 || dtype == DType::bf16) && x.type().is_stored_as(layout))
    return expand(x, {x.shape(), dtype, x.type().batching, layout});
  return x.graph().add(op::Conversion(), {x}, {x.shape(), dtype, x.type().batching, layout});
}

Value convert(const Value& x, const MemoryLayout& layout) { return convert(x, layout, x.graph().real()); }

Value convert_sample(const Value& x, const MemoryLayout& layout, DType dtype) {
  return x.type().is_per_sample() ? convert(x, layout, dtype)
                                  : expand(x, {x.shape(), dtype, Batching::per_sample, layout});
}

Value convert_sample(const Value& x, const MemoryLayout& layout) { return convert_sample(x, layout, x.graph().real()); }

Value convert_activation(const Value& x, const MemoryLayout& layout) {
  return convert_sample(x, layout, activation_type(x));
}

DType activation_type(const Value& x) {
  return x.dtype() == DType::bf16 && x.graph().is_mixed() ? DType::bf16 : x.graph().real();
}

Value widened(const Value& x) { return convert(x, x.type().layout); }

Value convert_weight(std::string_view name, const Value& weight, const Shape& shape, const MemoryLayout& layout) {
  if (!weight) return {};
  if (weight.type().is_per_sample()) throw InputError(fmt::format("the {} must not depend on the sample", name));
  if (weight.shape() != shape) {
    throw InputError(
        fmt::format("the {} must have shape {}, not {}", name, to_string(shape), to_string(weight.shape())));
  }
  return convert(weight, layout);
}

Value constant(Graph& graph, const Array& values) {
  if (values.size() == 0) throw InputError("a constant must hold at least one value");
  const DType dtype = is_floating(values.dtype()) ? graph.real() : values.dtype();
  Array own(dtype, values.shape());  // the caller may reuse its array
  std::ranges::copy(values.converted(dtype).bytes(), own.bytes().begin());
  return graph.add(Constant(std::move(own)), {}, {values.shape(), dtype, Batching::shared});
}

Value tabulate(Graph& graph, DType dtype, const Shape& shape, const std::function<double(Index)>& entry) {
  if (shape.size() > Index{1} << 28) {
    throw InputError(
        fmt::format("its table of positions, {}, has more than 2^28 values; make the layer or its input smaller",
                    to_string(shape)));
  }
  const Array table(DType::f64, shape);
  Index position = 0;
  for (double& value : table.as<double>()) value = entry(position++);
  return constant(graph, table.converted(dtype));
}

Strided read_as(const Tensor& tensor, const ValueType& type, const ValueType& as) {
  Strided strided{tensor};
  auto* stride = strided.strides.begin();
  if (as.is_per_sample()) *stride++ = type.is_per_sample() ? type.shape.size() : 0;
  const auto own = type.strides();
  for (int depth = 0; depth < as.shape.rank(); ++depth) {
    const int axis = as.layout.axes[depth] - (as.shape.rank() - type.shape.rank());
    *stride++ = axis >= 0 && type.shape[axis] > 1 ? own[axis] : 0;
  }
  return strided;
}

int checked_axis(const Value& x, int axis) {
  if (axis >= -x.rank() && axis < x.rank()) return (axis + x.rank()) % x.rank();
  throw InputError(fmt::format("shape {} has no axis {}; the batch does not count as one", to_string(x.shape()), axis));
}

}  // namespace detail

using namespace detail;

Value ops::reshape(const Value& x, const Shape& shape) {
  if (std::ranges::count(shape, -1) > 1 || std::ranges::any_of(shape, [](Index n) { return n < -1 || n == 0; }))
    throw InputError(fmt::format("shape {} must have positive extents, one of which may be -1", to_string(shape)));
  Shape output = shape;
  if (const Index* open = std::ranges::find(shape, -1); open != shape.end()) {
    Index& extent = output[static_cast<int>(open - shape.begin())];
    extent = 1;
    extent = x.shape().size() / output.size();
  }
  if (output.size() != x.shape().size()) {
    throw InputError(fmt::format("shape {} does not hold the {} values of input {}; change 'shape'", to_string(shape),
                                 x.shape().size(), to_string(x.shape())));
  }
  if (output == x.shape()) return x;
  const std::optional<MemoryLayout> layout = layout_without_copy(x.type(), output);
  return layout ? view(x, output, *layout) : view(convert(x, {}, x.dtype()), output, {});
}

Value ops::permute(const Value& x, const Axes& order) {
  Axes from, all(x.rank());
  for (const int axis : order) from.push_back(checked_axis(x, axis));
  std::iota(all.begin(), all.end(), 0);
  if (!std::ranges::is_permutation(from, all))
    throw InputError(fmt::format("a new order must name each axis of {} once", to_string(x.shape())));
  Shape shape = x.shape();
  MemoryLayout layout;
  for (const int axis : all) {
    shape[axis] = x.shape()[from[axis]];
    layout.axes[x.type().layout.depth_of(from[axis])] = axis;
  }
  return view(x, shape, layout);
}

Value ops::transpose(const Value& x, int axis, int other) {
  Axes order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[checked_axis(x, axis)], order[checked_axis(x, other)]);
  return permute(x, order);
}

Value ops::broadcast_to(const Value& x, const Shape& shape) {
  if (std::ranges::any_of(shape, [](Index n) { return n < 1; }) || broadcast_shapes(x.shape(), shape) != shape)
    throw InputError(fmt::format("shape {} cannot be broadcast to {}", to_string(x.shape()), to_string(shape)));
  return x.shape() == shape ? x : expand(x, {shape, x.dtype(), x.type().batching});
}

Value ops::detach(const Value& x) { return x.graph().add(op::View(false), {x}, x.type()); }

}  // namespace yoke
