#include "yoke/graph/operations/matmul.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/codelets/matmul/batched_product.hpp"
#include "yoke/codelets/matmul/dense.hpp"
#include "yoke/codelets/matmul/narrow_dense.hpp"
#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace detail {
namespace {

/// A Linear whose x and output are bf16. The weights' gradients are f32. w may be stored transposed.
struct NarrowLinear final : Operation {
  EmitBackward emit(Emitter& emitter) const override {
    const Tensor x = as_rows(emitter.input(0)), y = emitter.output();
    const Tensor w = emitter.lowering().working_copy(emitter.input(1)),
                 b = emitter.lowering().working_copy(emitter.input(2));
    const bool is_transposed = emitter.node().inputs[1].type().layout != MemoryLayout{};
    const double flops = 2.0 * y.size() * x.shape().back();
    emitter.label(flops);
    emitter.call<NarrowDenseForward>(x, w, b, emitter.residual().tensor, y, is_transposed);
    return [=](Emitter& back, const Tensor& dy) {
      const Tensor dx = back.output(0), dw = back.output(1);
      back.label(dx && dw ? 2 * flops : flops);
      back.call<NarrowDenseBackward>(x, w, as_rows(dy), back.residual().tensor, dx, dw, back.output(2), is_transposed);
    };
  }

  bool takes_residual(const Node&, bool then_relu) const override { return !then_relu; }
  bool backward_takes_residual() const override { return true; }
};

/// A small product is quicker in the kernels that fuse it with its neighbours, which work in f32.
bool is_worth_narrowing(const Value& x, Index units) {
  constexpr Index least_weights = 1 << 14, least_products = 1 << 18;
  return x.graph().is_mixed() && x.type().is_per_sample() && x.shape().back() * units >= least_weights &&
         x.shape().size() * units >= least_products;
}

/// The tensor cores want rows of whole 16-byte packs, so other sizes are padded with zeros.
Value narrow_linear(const Value& x, const Value& w, const Value& b) {
  const auto padded = [](const Value& value, int axis) {
    const Index extent = value ? value.shape()[checked_axis(value, axis)] : 0;
    return extent % 8 == 0 ? value : ops::pad(value, axis, 0, round_up(extent, 8) - extent);
  };
  const int last = x.rank() - 1;
  const Value rows = padded(convert(x, x.type().layout.with_innermost(last, x.rank()), DType::bf16), last),
              weight = padded(padded(w, 0), 1);
  ValueType type = rows.type();
  type.shape[last] = weight.shape()[0];
  return ops::slice(x.graph().add(NarrowLinear(), {rows, weight, padded(b, 0)}, type), last, 0, w.shape()[0]);
}

MemoryLayout transposed_matrices(int rank) { return MemoryLayout{}.with_innermost(rank - 2, rank); }

/// A factor has one matrix, or one for each of the output's. Its layout is row-major, or `transposed_matrices`.
struct Matmul final : Operation {
  EmitBackward emit(Emitter& emitter) const override {
    const auto stacked = [](const Tensor& tensor) {
      const Index rows = tensor.shape()[tensor.shape().rank() - 2], columns = tensor.shape().back();
      return tensor.reshaped({tensor.size() / rows / columns, rows, columns});
    };
    const Value &a = emitter.node().inputs[0], &b = emitter.node().inputs[1];
    emitter.label(2.0 * emitter.output().size() * a.shape().back());
    emitter.call<BatchedProduct>(stacked(emitter.input(0)), stacked(emitter.input(1)), stacked(emitter.output()),
                                 a.type().layout != MemoryLayout{}, b.type().layout != MemoryLayout{},
                                 emitter.precision());
    return {};
  }

  std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>&) const override {
    return {ops::matmul(dy, ops::transpose(node.inputs[1])), ops::matmul(ops::transpose(node.inputs[0]), dy)};
  }
};

Shape leading_axes(const Value& x) { return Shape(std::span(x.shape().begin(), x.shape().end() - 2)); }

Shape stack_of(const Shape& leading, Index rows, Index columns) {
  std::vector<Index> extents(leading.begin(), leading.end());
  extents.insert(extents.end(), {rows, columns});
  return Shape(extents);
}

Value factor(const Value& x, const ValueType& product) {
  const Shape leading(std::span(product.shape.begin(), product.shape.end() - 2));
  const bool is_single = leading_axes(x).size() == 1 && !x.type().is_per_sample();
  if (!is_single && (leading_axes(x).size() != leading.size() || x.type().is_per_sample() != product.is_per_sample()))
    return expand(x, {stack_of(leading, x.shape()[x.rank() - 2], x.shape().back()), product.dtype,
                      product.is_per_sample() ? product.batching : x.type().batching});
  const MemoryLayout transposed = transposed_matrices(x.rank());
  return convert(x, x.type().is_stored_as(transposed) ? transposed : MemoryLayout{});
}

}  // namespace

EmitBackward op::Linear::emit(Emitter& emitter) const {
  const Tensor x = as_rows(emitter.input(0)), w = emitter.input(1), b = emitter.input(2), y = as_rows(emitter.output());
  const double flops = 2.0 * y.size() * x.shape().back();
  emitter.label(flops);
  emitter.call<DenseForward>(x, w, b, y, activation, emitter.precision());
  return [=, this](Emitter& back, const Tensor& dy) {
    const Tensor dx = as_rows(back.output(0)), db = back.output(2);
    const Tensor dw = db ? back.output_or_scratch(1, w) : back.output(1);
    back.label(dx && dw ? 2 * flops : flops);
    back.call<DenseBackward>(x, w, activation == FusedActivation::none ? Tensor() : y, as_rows(dy), dx, dw, db,
                             activation, back.precision());
  };
}

}  // namespace detail

using namespace detail;

Value ops::linear(const Value& x, const Value& weight, const Value& bias) {
  const int last = checked_axis(x, -1);
  const Index units = weight.rank() > 0 ? weight.shape()[0] : 1;
  const bool is_narrow = is_worth_narrowing(x, units);
  const Value w = convert_weight("weight", weight, {units, x.shape().back()},
                                 is_narrow ? weight.type().layout : MemoryLayout{}),
              b = convert_weight("bias", bias, {units});
  if (is_narrow) return narrow_linear(x, w, b);
  const Value rows = convert(x, x.type().layout.with_innermost(last, x.rank()));
  ValueType type = rows.type();
  type.shape[last] = units;
  return x.graph().add(op::Linear(), {rows, w, b}, type);
}

Value ops::matmul(const Value& a, const Value& b) {
  if (a.rank() == 0 || b.rank() == 0 || a.shape().back() != b.shape()[std::max(b.rank() - 2, 0)]) {
    throw InputError(
        fmt::format("{} cannot be multiplied by {}; the columns of the first must be the rows of the second",
                    to_string(a.shape()), to_string(b.shape())));
  }
  // A shared matrix meets the whole shard in one product.
  if (b.rank() == 2 && b.type().batching == Batching::shared) return linear(a, transpose(b));
  if (b.rank() == 1) return sum(matmul(a, reshape(b, {-1, 1})), {-1});
  if (a.rank() == 1) return sum(matmul(reshape(a, {1, -1}), b), {-2});
  if (a.rank() == 2 && a.type().batching == Batching::shared) return transpose(linear(transpose(b), a));

  const Shape leading = broadcast_shapes(leading_axes(a), leading_axes(b));
  const ValueType type{stack_of(leading, a.shape()[a.rank() - 2], b.shape().back()), a.graph().real(),
                       std::max(a.type().batching, b.type().batching)};
  return a.graph().add(Matmul(), {factor(a, type), factor(b, type)}, type);
}

}  // namespace yoke
