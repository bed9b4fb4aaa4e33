#pragma once

#include <algorithm>

#include "yoke/codelets/pool/resample.hpp"
#include "yoke/codelets/support/arithmetic.hpp"

namespace yoke::detail {

/// The weights that take `inputs` values to `outputs` values, with PyTorch's rounding of positions.
template <class T>
class Resampling {
 public:
  Resampling(Interpolation interpolation, Index inputs, Index outputs)
      : interpolation_(interpolation),
        inputs_(inputs),
        outputs_(outputs),
        scale_(static_cast<T>(inputs) / outputs),
        nearest_scale_(static_cast<float>(inputs) / outputs) {}

  /// Calls `visit(input, weight)` for each input that an output is made of.
  template <class Visit>
  YOKE_HOST_DEVICE void for_each_input(Index output, const Visit& visit) const {
    const Taps taps = taps_of(output);
    for (Index input = taps.first; input < taps.end; ++input) visit(input, taps.weight_of(input));
  }

  /// Calls `visit(output, weight)` for each output that an input goes into.
  template <class Visit>
  YOKE_HOST_DEVICE void for_each_output(Index input, const Visit& visit) const {
    // Both ends of the taps rise with the output, so those outputs are consecutive and lie around this guess.
    Index output = input * outputs_ / inputs_;
    while (output > 0 && taps_of(output - 1).end > input) --output;
    for (; output < outputs_; ++output) {
      const Taps taps = taps_of(output);
      if (taps.first > input) break;
      if (taps.end > input) visit(output, taps.weight_of(input));
    }
  }

 private:
  struct Taps {
    Index first, end;
    T first_weight = 1, other_weight = 1;

    YOKE_HOST_DEVICE T weight_of(Index input) const { return input == first ? first_weight : other_weight; }
  };

  YOKE_HOST_DEVICE Taps taps_of(Index output) const {
    if (inputs_ == outputs_) return {output, output + 1};
    if (interpolation_ == Interpolation::nearest) {
      const Index nearest = std::min(static_cast<Index>(output * nearest_scale_), inputs_ - 1);
      return {nearest, nearest + 1};
    }
    if (interpolation_ == Interpolation::area) {
      const Index first = output * inputs_ / outputs_, end = divide_up((output + 1) * inputs_, outputs_);
      return {first, end, T{1} / (end - first), T{1} / (end - first)};
    }
    const T position = std::max(scale_ * (output + T{0.5}) - T{0.5}, T{0});
    const auto below = static_cast<Index>(position);
    if (below >= inputs_ - 1) return {inputs_ - 1, inputs_};
    return {below, below + 2, 1 - (position - below), position - below};
  }

  Interpolation interpolation_;
  Index inputs_, outputs_;
  T scale_;
  float nearest_scale_;
};

}  // namespace yoke::detail
