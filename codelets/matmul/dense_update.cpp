// A first dense layer's backward pass and its update as one. With few samples both are limited by the cache, so the
// gradient is never stored.

#include <algorithm>
#include <array>
#include <numeric>

#include "yoke/codelets/fused_kernels.hpp"
#include "yoke/codelets/matmul/dense.hpp"
#include "yoke/codelets/support/vectorized.hpp"
#include "yoke/codelets/update/update.hpp"

namespace yoke::detail {
namespace {

/// `parameters` holds the weights, and then the biases if there are any. x and dz have `Samples` rows.
template <class Rule, int Samples, class T>
void update_dense(CpuContext& context, const T* x, const T* dz, Index inputs, Index units, InOut<T> parameters,
                  InOut<T, 2> state, const UpdateFactors<T>& factors) {
  const auto update = [=](Index i, T gradient) {
    parameters[i] = factors.template updated<Rule>(parameters[i], gradient, state, i);
  };
  for_each_row(context, units, inputs, [=](Index unit) {
    std::array<T, Samples> scales;
    for (int n = 0; n < Samples; ++n) scales[n] = dz[n * units + unit];
    across(inputs, [=](Index i) {
      T gradient = scales[0] * x[i];
#pragma GCC unroll 4
      for (int n = 1; n < Samples; ++n) gradient += scales[n] * x[n * inputs + i];
      update(unit * inputs + i, gradient);
    });
    if (parameters.size() > units * inputs) update(units * inputs + unit, std::reduce(scales.begin(), scales.end()));
  });
}

template <class T, class Rule>
bool run(CpuContext& context, Parts parts) {
  const auto backward = parts.take<DenseBackward<T>>();
  const auto tally = parts.take<Tally>();
  const auto update = parts.take<Update<T, Rule>>();
  if (!backward || !update) return false;
  const auto& [x, w, y, dy, dx, dw, db, activation, precision] = *backward;
  const auto& [parameters, gradient, state, rates, squared_norm, settings] = *update;
  const Index samples = x.extent(0), inputs = x.extent(1), units = dy.extent(1);
  if (samples > dense_update_samples) return false;
  // Copies, padded with zeros, since the tally may write where the backward pass's inputs are.
  const Index padded = samples == 1 ? 1 : dense_update_samples;
  T *kept_x = context.workspace<T>(padded * inputs), *dz = context.workspace<T>(padded * units);
  std::fill(std::copy_n(x.data, x.size(), kept_x), kept_x + padded * inputs, T{});
  for (Index i = 0; i < padded * units; ++i) dz[i] = i < dy.size() ? gradient_of(activation, y ? y[i] : T{}, dy[i]) : 0;
  if (tally) std::apply([&](const auto&... arguments) { Tally::cpu(context, arguments...); }, *tally);
  (samples == 1 ? update_dense<Rule, 1, T>
                : update_dense<Rule, dense_update_samples, T>)(context, kept_x, dz, inputs, units, parameters, state,
                                                               {settings.value, rates, squared_norm});
  return true;
}

template <class... Rules>
bool run_any(CpuContext& context, const Parts& parts) {
  return (... || (run<float, Rules>(context, parts) || run<double, Rules>(context, parts)));
}

}  // namespace

bool run_dense_update(CpuContext& context, Parts parts, int) {
  return run_any<SgdRule, MomentumRule, AdagradRule, AdamRule>(context, parts);
}

}  // namespace yoke::detail
