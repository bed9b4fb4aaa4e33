#pragma once

#include "yoke/codelets/elementwise/expression.hpp"
#include "yoke/graph/graph.hpp"
#include "yoke/graph/ops.hpp"

namespace yoke::detail {
namespace op {

/// An expression of inputs that are broadcast to the output's shape.
struct Elementwise final : Operation {
  explicit Elementwise(Expression computed) : expression(std::move(computed)) {}

  /// Whether it is one primitive of its inputs, in their order.
  bool is(Primitive primitive) const;
  EmitBackward emit(Emitter& emitter) const override;
  std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>& wanted) const override;

  Expression expression;
};

}  // namespace op

/// One primitive. Its result has the type that ops.hpp describes, unless `dtype` is given.
Value apply(Graph& graph, Primitive primitive, const std::vector<ValueOrNumber>& operands,
            std::optional<DType> dtype = {});
/// A value whose every element is `number`.
Value full(Graph& graph, const ValueType& type, double number);
/// `x` repeated to fill `type`.
Value expand(const Value& x, const ValueType& type);
/// Throws InputError unless NumPy would broadcast the two together.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// The node that does `reader`'s work and that of `writer`, whose output it reads.
Node compose(const Node& writer, const Node& reader);

}  // namespace yoke::detail
