#pragma once

#include "yoke/codelets/loss/tally.hpp"

namespace yoke::detail {

struct UpdateSettings {
  double lr, momentum, beta1, beta2, eps, weight_decay, clip_norm;
  double dampening;      ///< the share of a gradient that momentum leaves out
  bool decouples_decay;  ///< AdamW shrinks the weights; the others add to the gradient
  bool nesterov, maximizes;

  bool operator==(const UpdateSettings&) const = default;
};

/// What an update takes for its rates if its settings change from step to step. They replace those of the call.
struct RatesAndSettings {
  double rates[rate_count];
  UpdateSettings settings;

  static constexpr Index doubles = rate_count + sizeof(UpdateSettings) / sizeof(double);
};

/// The numbers that are the same for every weight of one update.
template <class T>
struct UpdateFactors {
  T rate, momentum, undamped, beta1, beta2, rest1, rest2, eps, decay, shrink, clip, first_correction, second_correction;
  bool nesterov;

  YOKE_HOST_DEVICE UpdateFactors(UpdateSettings settings, In<double> rates, In<double> squared_norm) {
    if (rates.size() == RatesAndSettings::doubles)
      settings = reinterpret_cast<const RatesAndSettings*>(rates.data)->settings;
    rate = settings.lr * rates[rate_factor];
    momentum = settings.momentum, undamped = 1 - settings.dampening, nesterov = settings.nesterov;
    beta1 = settings.beta1, rest1 = 1 - settings.beta1, first_correction = rates[first_moment_correction];
    beta2 = settings.beta2, rest2 = 1 - settings.beta2, second_correction = rates[second_moment_correction];
    eps = settings.eps;
    decay = settings.decouples_decay ? 0 : settings.weight_decay;
    shrink = settings.decouples_decay ? 1 - settings.lr * rates[rate_factor] * settings.weight_decay : 1;
    clip = squared_norm ? std::fmin(1.0, settings.clip_norm / (std::sqrt(squared_norm[0]) + 1e-6)) : 1;
    if (settings.maximizes) clip = -clip;
  }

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
  static constexpr int moments = 0;
  template <class T>
  YOKE_HOST_DEVICE static T direction(const UpdateFactors<T>&, T gradient, InOut<T, 2>, Index) {
    return gradient;
  }
};

struct MomentumRule {
  static constexpr auto name = "momentum_update";
  static constexpr int moments = 1;
  template <class T>
  YOKE_HOST_DEVICE static T direction(const UpdateFactors<T>& f, T gradient, InOut<T, 2> state, Index i) {
    const T velocity = state[i] = f.momentum * state[i] + f.undamped * gradient;
    return f.nesterov ? gradient + f.momentum * velocity : velocity;
  }
};

struct AdagradRule {
  static constexpr auto name = "adagrad_update";
  static constexpr int moments = 1;
  template <class T>
  YOKE_HOST_DEVICE static T direction(const UpdateFactors<T>& f, T gradient, InOut<T, 2> state, Index i) {
    return gradient / (std::sqrt(state[i] += gradient * gradient) + f.eps);
  }
};

struct AdamRule {
  static constexpr auto name = "adam_update";
  static constexpr int moments = 2;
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
