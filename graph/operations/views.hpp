#pragma once

#include <functional>

#include "yoke/codelets/elementwise/elementwise.hpp"
#include "yoke/graph/graph.hpp"
#include "yoke/graph/ops.hpp"

namespace yoke::detail {
namespace op {

/// The same bytes under another shape and layout.
struct View final : Operation {
  explicit View(bool passes = true) : passes_gradient(passes) {}

  EmitBackward emit(Emitter& emitter) const override;
  std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>& wanted) const override;

  bool passes_gradient;
};

/// The same elements in another layout or of another type.
struct Conversion final : Operation {
  EmitBackward emit(Emitter& emitter) const override;
  std::vector<Value> vjp(const Node&, const Value& dy, const std::vector<bool>&) const override { return {dy}; }
};

}  // namespace op

/// `x` in this layout and of this type. It is copied only if its bytes would differ.
Value convert(const Value& x, const MemoryLayout& layout, DType dtype);
/// The same, to the type that the model computes in.
Value convert(const Value& x, const MemoryLayout& layout);
/// As a layer's codelets take their input: with a copy for each sample, even if it is the same for all.
Value convert_sample(const Value& x, const MemoryLayout& layout, DType dtype);
Value convert_sample(const Value& x, const MemoryLayout& layout);
/// The same for codelets that also take bf16, to `activation_type`.
Value convert_activation(const Value& x, const MemoryLayout& layout);
/// bf16 stays bf16 in mixed precision, and all else becomes the type that the model computes in.
DType activation_type(const Value& x);
/// `x` in the type that the model computes in.
Value widened(const Value& x);
/// As they take a weight. Throws InputError unless it has this shape and is the same for every sample. None stays none.
Value convert_weight(std::string_view name, const Value& weight, const Shape& shape, const MemoryLayout& layout = {});

/// An array that is part of the graph.
Value constant(Graph& graph, const Array& values);
/// A constant whose values `entry` computes from their positions in row-major order. A few bytes of a model file can
/// ask for any size, so one that is too large is refused before any value is computed.
Value tabulate(Graph& graph, DType dtype, const Shape& shape, const std::function<double(Index)>& entry);

/// How an elementwise call whose output has the type `as` reads a tensor of `type`, which it broadcasts.
Strided read_as(const Tensor& tensor, const ValueType& type, const ValueType& as);
/// `axis` counted from the first. Throws InputError if `x` has no such axis.
int checked_axis(const Value& x, int axis);

}  // namespace yoke::detail
