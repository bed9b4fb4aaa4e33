#include "yoke/graph/operations/reduce.hpp"

#include <algorithm>
#include <numeric>

#include "yoke/codelets/reduce/reduce.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"

namespace yoke {
namespace detail {
namespace {

/// Reduces the axes that have extent 1 in the output, and the batch if the output is summed over it.
struct Reducing final : Operation {
  Reducing(Reduction chosen, double factor) : reduction(chosen), scale(factor) {}

  /// Neighbours in memory that are all kept, or all reduced.
  struct Stretch {
    Index extent;
    bool is_reduced;
  };

  static std::vector<Stretch> stretches(const ValueType& from, const ValueType& to, Index samples) {
    std::vector<Stretch> all{{1, false}};
    const auto append = [&](Index extent, bool is_reduced) {
      if (all.back().is_reduced != is_reduced) all.push_back({1, is_reduced});
      all.back().extent *= extent;
    };
    if (from.is_per_sample()) append(samples, !to.is_per_sample());
    const Shape before = from.stored(), after = to.stored();
    for (int depth = 0; depth < before.rank(); ++depth) {
      if (before[depth] > 1) append(before[depth], after[depth] == 1);
    }
    return all;
  }

  EmitBackward emit(Emitter& emitter) const override {
    const Node& node = emitter.node();
    const auto all = stretches(node.inputs[0].type(), node.outputs[0].type(), emitter.samples().count);
    Tensor x = emitter.input();
    Index outer = 1;
    for (std::size_t i = 1; i < all.size(); i += 2) {
      outer *= all[i - 1].extent;
      const Index inner = x.size() / outer / all[i].extent;
      const bool is_last = i + 2 >= all.size();
      const Tensor y = is_last ? emitter.output() : emitter.temporary({outer, inner}, emitter.real());
      emitter.call_on<Reduce>(x.reshaped({outer, all[i].extent, inner}), y.reshaped({outer, inner}), reduction,
                              is_last ? scale : 1);
      x = y;
    }
    return {};
  }

  std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>&) const override {
    const Value &x = node.inputs[0], &y = node.outputs[0];
    if (reduction == Reduction::sum) {
      const Batching batching = std::max(dy.type().batching, x.type().batching);
      return {expand(scale == 1 ? dy : dy * scale, {x.shape(), dy.dtype(), batching, x.type().layout})};
    }
    const Value is_extreme = ops::equal(x, y);
    return {is_extreme * (dy / sum_to(is_extreme, y.shape(), false))};
  }

  Reduction reduction;
  double scale;
};

/// `kept` is x's shape with 1 for each reduced axis.
Value reduce(const Value& x, const Shape& kept, bool over_batch, Reduction reduction, double scale = 1) {
  if (kept == x.shape() && !over_batch) return widened(x);
  const Batching batching = over_batch ? Batching::summed : x.type().batching;
  return x.graph().add(Reducing(reduction, scale), {convert(x, x.type().layout, activation_type(x))},
                       {kept, x.graph().real(), batching, x.type().layout});
}

Value reduce_axes(const Value& x, const ops::Axes& axes, bool keep_axes, Reduction reduction, bool averages = false) {
  std::vector<bool> is_reduced(x.rank(), axes.empty());
  for (const int axis : axes) is_reduced[checked_axis(x, axis)] = true;
  Shape kept = x.shape();
  std::vector<Index> left;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!is_reduced[axis]) left.push_back(kept[axis]);
    if (is_reduced[axis]) kept[axis] = 1;
  }
  const double share = static_cast<double>(kept.size()) / static_cast<double>(x.shape().size());
  const Value y = reduce(x, kept, false, reduction, averages ? share : 1);
  return keep_axes ? y : ops::reshape(y, Shape(left));
}

}  // namespace

Value sum_to(const Value& x, const Shape& shape, bool over_batch) {
  if (x.shape() == shape && !over_batch && is_floating(x.dtype())) return x;
  Shape kept = x.shape();
  const int added = x.rank() - shape.rank();
  for (int axis = 0; axis < x.rank(); ++axis) kept[axis] = axis < added ? 1 : shape[axis - added];
  return ops::reshape(reduce(x, kept, over_batch, Reduction::sum), shape);
}

}  // namespace detail

using namespace detail;

Value ops::sum(const Value& x, const Axes& axes, bool keep_axes) {
  return reduce_axes(x, axes, keep_axes, Reduction::sum);
}

Value ops::mean(const Value& x, const Axes& axes, bool keep_axes) {
  return reduce_axes(x, axes, keep_axes, Reduction::sum, true);
}

Value ops::amax(const Value& x, const Axes& axes, bool keep_axes) {
  return reduce_axes(x, axes, keep_axes, Reduction::max);
}

Value ops::amin(const Value& x, const Axes& axes, bool keep_axes) {
  return reduce_axes(x, axes, keep_axes, Reduction::min);
}

}  // namespace yoke
