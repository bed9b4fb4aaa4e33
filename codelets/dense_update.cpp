// A first dense layer's backward pass and its update as one. With few samples both are limited by the cache, so the
// gradient is made and used a few rows at a time, and never stored.

#include <algorithm>

#include "yoke/codelets/dense.hpp"
#include "yoke/codelets/matrix.hpp"
#include "yoke/codelets/update.hpp"
#include "yoke/codelets/vectorized.hpp"
#include "yoke/runtime/call_fusion.hpp"

namespace yoke::detail {
namespace {

constexpr Index most_samples = 16, tile_bytes = 16 << 10;

/// `parameters` holds the weights, and then the biases if there are any.
template <class Rule, class T>
void update_dense(CpuContext& context, Matrix<const T> x, Matrix<const T> dz, InOut<T> parameters, InOut<T, 2> state,
                  const UpdateFactors<T>& factors) {
  const Index inputs = x.columns, units = dz.columns;
  const Index tile_rows = std::max<Index>(tile_bytes / sizeof(T) / inputs / 4 * 4, 1);
  T* tile = context.workspace<T>(std::max(tile_rows * inputs, units));
  const auto apply_tile = [&](Index first, Index count) {
    for_each(context, count, [=](Index i) {
      parameters[first + i] = factors.template updated<Rule>(parameters[first + i], tile[i], state, first + i);
    });
  };
  for (Index unit = 0; unit < units; unit += tile_rows) {
    const Index rows = std::min(tile_rows, units - unit);
    const Matrix<const T> some{dz.data + unit, dz.rows, rows, units};
    multiply<T>(context, {some.transposed(), x, {tile, rows, inputs, inputs}, Precision::f32});
    apply_tile(unit * inputs, rows * inputs);
  }
  if (parameters.size() == units * inputs) return;
  sum_columns(context, dz.data, dz.rows, units, tile);
  apply_tile(units * inputs, units);
}

template <class T, class Rule>
bool fuse(CpuContext& context, PendingCalls& calls) {
  PendingCalls rest = calls;
  const auto backward = rest.take<DenseBackward<T>>();
  const auto tally = backward ? rest.take<Tally>() : std::nullopt;
  if (!tally || rest.empty()) return false;
  const std::vector<Operand>& update_operands = rest.front().operands;
  const auto update = rest.take<Update<T, Rule>>();
  if (!update) return false;
  const auto& [x, w, y, dy, dx, dw, db, activation, precision] = *backward;
  const auto& [parameters, gradient, state, rates, squared_norm, settings] = *update;
  const Index samples = x.extent(0), inputs = x.extent(1), units = dy.extent(1);
  if (dx || squared_norm || samples > most_samples || parameters.data != w.data || gradient.data != dw.data ||
      !rest.is_spent(update_operands[1].tensor, dw.data)) {
    return false;
  }
  // The tally may write where the backward pass's inputs are.
  T *kept_x = context.workspace<T>(x.size()), *dz = context.workspace<T>(dy.size());
  std::copy_n(x.data, x.size(), kept_x);
  for (Index i = 0; i < dy.size(); ++i) dz[i] = dy[i] * derivative_of(activation, y ? y[i] : T{});
  std::apply([&](const auto&... arguments) { Tally::cpu(context, arguments...); }, *tally);
  update_dense<Rule, T>(context, {kept_x, samples, inputs, inputs}, {dz, samples, units, units}, parameters, state,
                        {settings.value, rates, squared_norm});
  calls = rest;
  return true;
}

/// A team is left to share out the whole gradient, since a tile is too little work for it.
template <class... Rules>
bool fuse_any(CpuContext& context, PendingCalls& calls) {
  return context.threads() == 1 && (... || (fuse<float, Rules>(context, calls) || fuse<double, Rules>(context, calls)));
}

const CpuFusion fusion(fuse_any<SgdRule, MomentumRule, AdagradRule, AdamRule>);

}  // namespace
}  // namespace yoke::detail
