#pragma once

#include "yoke/codelets/loss/tally.hpp"

namespace yoke::detail {

struct UpdateSettings {
  double lr, momentum, beta1, beta2, eps, weight_decay, clip_norm;
  bool decouples_decay;  ///< AdamW shrinks the weights; the others add to the gradient

  bool operator==(const UpdateSettings&) const = default;
};

/// The numbers that are the same for every weight of one update.
template <class T>
struct UpdateFactors {
  T rate, momentum, beta1, beta2, rest1, rest2, eps, decay, shrink, clip, first_correction, second_correction;

  YOKE_HOST_DEVICE UpdateFactors(const UpdateSettings& settings, In<double> rates, In<double> squared_norm)
      : rate(settings.lr * rates[rate_factor]),
        momentum(settings.momentum),
        beta1(settings.beta1),
        beta2(settings.beta2),
        rest1(1 - settings.beta1),
        rest2(1 - settings.beta2),
        eps(settings.eps),
        decay(settings.decouples_decay ? 0 : settings.weight_decay),
        shrink(settings.decouples_decay ? 1 - settings.lr * rates[rate_factor] * settings.weight_decay : 1),
        clip(squared_norm ? std::fmin(1.0, settings.clip_norm / (std::sqrt(squared_norm[0]) + 1e-6)) : 1),
        first_correction(rates[first_moment_correction]),
        second_correction(rates[second_moment_correction]) {}

  /// The next value of a weight, whose state is in column `i`.
  template <class Rule>
  YOKE_HOST_DEVICE T updated(T w, T dw, InOut<T, 2> state, Index i) const {
    return w * shrink - rate * Rule::direction(*this, dw * clip + decay * w, state, i);
  }

  template <class Rule>
  YOKE_HOST_DEVICE void apply(Index i, InOut<T> w, In<T> dw, InOut<T, 2> state) const {
    w[i] = updated<Rule>(w[i], dw[i], state, i);
  }
};

// Each rule turns a gradient into the direction to move in, using a column of `state` per weight.

struct SgdRule {
  static constexpr auto name = "sgd_update";
  template <class T>
  YOKE_HOST_DEVICE static T direction(const UpdateFactors<T>&, T gradient, InOut<T, 2>, Index) {
    return gradient;
  }
};

struct MomentumRule {
  static constexpr auto name = "momentum_update";
  template <class T>
  YOKE_HOST_DEVICE static T direction(const UpdateFactors<T>& f, T gradient, InOut<T, 2> state, Index i) {
    return state[i] = f.momentum * state[i] + gradient;
  }
};

struct AdagradRule {
  static constexpr auto name = "adagrad_update";
  template <class T>
  YOKE_HOST_DEVICE static T direction(const UpdateFactors<T>& f, T gradient, InOut<T, 2> state, Index i) {
    return gradient / (std::sqrt(state[i] += gradient * gradient) + f.eps);
  }
};

struct AdamRule {
  static constexpr auto name = "adam_update";
  template <class T>
  YOKE_HOST_DEVICE static T direction(const UpdateFactors<T>& f, T gradient, InOut<T, 2> state, Index i) {
    T &first = state[i], &second = state[state.extent(1) + i];
    first = f.beta1 * first + f.rest1 * gradient;
    second = f.beta2 * second + f.rest2 * gradient * gradient;
    return first * f.first_correction / (std::sqrt(second) * f.second_correction + f.eps);
  }
};

/// One optimiser step on a layer's parameters. `squared_norm`, of the whole model's gradient, is given only to clip.
template <class T, class Rule>
struct Update {
  static constexpr auto name = Rule::name;
  static void cpu(CpuContext&, InOut<T> w, In<T> dw, InOut<T, 2> state, In<double> rates, In<double> squared_norm,
                  Untimed<UpdateSettings> settings);
  static void cuda(CudaContext&, InOut<T> w, In<T> dw, InOut<T, 2> state, In<double> rates, In<double> squared_norm,
                   Untimed<UpdateSettings> settings);
};

/// after = before + the sum of dw^2. `before` is optional.
template <class T>
struct SquaredNorm {
  static constexpr auto name = "squared_norm";
  static void cpu(CpuContext&, In<T> dw, In<double> before, Out<double> after);
  static void cuda(CudaContext&, In<T> dw, In<double> before, Out<double> after);
};

}  // namespace yoke::detail
