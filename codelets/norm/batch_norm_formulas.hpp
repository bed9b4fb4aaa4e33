#pragma once

#include <cmath>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/runtime/view.hpp"

// Batch norm's arithmetic, for both devices. A pass over the data is a struct with `channel(c)`, which works out one
// channel's constants, and either `value(channel, x, dy)` for each element or `terms(channel, x, dy)` to sum over the
// rows and `finish(c, sums)` to store the result. `reads_dy` and `meets_pools` say which versions of it are compiled.
namespace yoke::detail::batch_norm {

template <class T>
struct Pair {
  T first, second;

  template <class U>
  YOKE_HOST_DEVICE void operator+=(const Pair<U>& other) {
    first += other.first, second += other.second;
  }
};

/// `centre` is subtracted before anything else, so that a large mean costs no digits.
template <class T>
struct Channel {
  T centre, scale, shift, slope, offset;

  YOKE_HOST_DEVICE T affine(T x) const { return (x - centre) * scale + shift; }

  /// Which of a pool's inputs has the largest `affine`, and that input. Only the sign of `scale` matters.
  struct Choice {
    T tap, x;
  };
  YOKE_HOST_DEVICE Choice choose(T x0, T x1, T x2, T x3) const {
    const T sign = (scale > 0 ? T{1} : T{0}) - (scale < 0 ? T{1} : T{0});
    T tap = 0, x = x0;
    const auto offer = [&](T number, T candidate) {
      const bool wins = beats(sign * candidate, sign * x);
      tap = wins ? number : tap, x = wins ? candidate : x;
    };
    offer(1, x1), offer(2, x2), offer(3, x3);
    return {tap, x};
  }
};

/// Sums distances from the first row.
template <class S>
struct Moments {
  using T = Computed<S>;
  static constexpr bool reads_dy = false, meets_pools = true;

  In<S, 2> x;
  In<T> w;  ///< only with pools
  Out<double> mean, variance;
  double share;

  YOKE_HOST_DEVICE Channel<T> channel(Index c) const { return {x[c], w ? w[c] : 0}; }
  YOKE_HOST_DEVICE Pair<T> terms(const Channel<T>& channel, T value, T) const {
    const T distance = value - channel.centre;
    return {distance, distance * distance};
  }
  YOKE_HOST_DEVICE void finish(Index c, const Pair<double>& sums) const {
    const auto rows = static_cast<double>(x.extent(0));
    const double distance = sums.first / rows, spread = sums.second / rows - distance * distance;
    mean[c] = share * (T(x[c]) + distance);
    variance[c] = share * (spread < 0 ? 0 : spread);
  }
};

/// What the output is clamped to: a ReLU has a floor of 0. No gradient passes at a bound.
struct Bounds {
  double floor = -INFINITY, ceiling = INFINITY;
};

template <class T>
struct Normalise {
  static constexpr bool reads_dy = false, meets_pools = false;

  In<double> mean, variance;
  In<T> w, b;
  double eps;
  T floor, ceiling;

  Normalise(In<double> means, In<double> variances, In<T> weight, In<T> bias, double epsilon, Bounds bounds)
      : mean(means),
        variance(variances),
        w(weight),
        b(bias),
        eps(epsilon),
        floor(bounds.floor),
        ceiling(bounds.ceiling) {}

  YOKE_HOST_DEVICE T inverse_deviation(Index c) const { return 1 / std::sqrt(T(variance[c] + eps)); }
  /// What rounding the mean to T added to it.
  YOKE_HOST_DEVICE double excess(Index c) const { return T(mean[c]) - mean[c]; }
  YOKE_HOST_DEVICE Channel<T> channel(Index c) const {
    const T scale = w[c] * inverse_deviation(c);
    return {T(mean[c]), scale, T(b[c] + excess(c) * scale)};
  }
  YOKE_HOST_DEVICE T bounded(T y) const {
    const T raised = y < floor ? floor : y;
    return raised > ceiling ? ceiling : raised;
  }
  YOKE_HOST_DEVICE T value(const Channel<T>& channel, T x, T) const { return bounded(channel.affine(x)); }
  /// The part of dy that the bounds let through.
  YOKE_HOST_DEVICE T passed(const Channel<T>& channel, T x, T dy) const {
    const T y = channel.affine(x), above_floor = y <= floor ? 0 : dy;
    return y >= ceiling ? 0 : above_floor;
  }
};

/// The same with a residual, which takes the place of dy.
template <class T>
struct NormaliseAndAdd : Normalise<T> {
  static constexpr bool reads_dy = true;

  YOKE_HOST_DEVICE T value(const Channel<T>& channel, T x, T added) const {
    return this->bounded(channel.affine(x) + added);
  }
};

template <class T>
struct Gradients {
  static constexpr bool reads_dy = true, meets_pools = false;

  Normalise<T> forward;
  Out<T> dw, db;
  Out<double, 2> sums;

  YOKE_HOST_DEVICE Channel<T> channel(Index c) const { return forward.channel(c); }
  YOKE_HOST_DEVICE Pair<T> terms(const Channel<T>& channel, T x, T dy) const {
    const T passed = forward.passed(channel, x, dy);
    return {passed * (x - channel.centre), passed};
  }
  YOKE_HOST_DEVICE void finish(Index c, const Pair<double>& total) const {
    dw[c] = T(sums(0, c) = (total.first + forward.excess(c) * total.second) * forward.inverse_deviation(c));
    db[c] = T(sums(1, c) = total.second);
  }
};

template <class T>
struct InputGradient {
  static constexpr bool reads_dy = true, meets_pools = true;

  Normalise<T> forward;
  In<double, 2> sums;
  double per_value;  ///< 1 / count

  YOKE_HOST_DEVICE Channel<T> channel(Index c) const {
    Channel<T> channel = forward.channel(c);
    if (sums) {
      const double slope = sums(0, c) * per_value * forward.inverse_deviation(c);
      channel.slope = T(slope);
      channel.offset = T(sums(1, c) * per_value + forward.excess(c) * slope);
    }
    return channel;
  }
  YOKE_HOST_DEVICE T value(const Channel<T>& channel, T x, T dy) const {
    return (forward.passed(channel, x, dy) - channel.offset - (x - channel.centre) * channel.slope) * channel.scale;
  }
};

// The rest are called once for each channel.

struct Recentre {
  In<double> own_mean, own_variance, mean;
  Out<double> variance;
  double share;

  YOKE_HOST_DEVICE void operator()(Index c) const {
    const double distance = own_mean[c] / share - mean[c];
    variance[c] = own_variance[c] + share * distance * distance;
  }
};

template <class T>
struct Track {
  In<double> mean, variance;
  InOut<T> running_mean, running_variance;
  InOut<Index> batches;
  double momentum, count;

  YOKE_HOST_DEVICE void operator()(Index c) const {
    const double kept = 1 - momentum;
    running_mean[c] = T(kept * running_mean[c] + momentum * mean[c]);
    if (count > 1) running_variance[c] = T(kept * running_variance[c] + momentum * variance[c] * count / (count - 1));
    if (c == 0 && batches) ++batches[0];
  }
};

template <class T>
struct Recall {
  In<T> running_mean, running_variance;
  Out<double> mean, variance;

  YOKE_HOST_DEVICE void operator()(Index c) const { mean[c] = running_mean[c], variance[c] = running_variance[c]; }
};

}  // namespace yoke::detail::batch_norm
