#pragma once

#include <numbers>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/codelets/update/optimizer_kinds.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// The entries of the f64 tensor that a step's updates read.
enum Rate { rate_factor, first_moment_correction, second_moment_correction, rate_count };

struct RateSchedule {
  Schedule schedule;
  Index total_steps;
  double beta1, beta2;  ///< Adam's, and zero for the other optimisers
  Index warmup;         ///< the steps before the schedule starts

  /// The fraction of its learning rate that each parameter has at a step.
  YOKE_HOST_DEVICE double at(Index step) const {
    if (step < warmup) return static_cast<double>(step + 1) / static_cast<double>(warmup);
    if (schedule == Schedule::constant) return 1;
    const auto t = static_cast<double>(step - warmup), steps = static_cast<double>(total_steps - warmup);
    if (schedule == Schedule::cosine) return glide(1, 0, t / steps);
    const double start = 1.0 / 25, top = 0.3 * steps - 1;
    return t <= top && top > 0 ? glide(start, 1, t / top) : glide(1, start / 1e4, (t - top) / (steps - 1 - top));
  }

  YOKE_HOST_DEVICE void write_rates(Index step, double* rates) const {
    const auto count = static_cast<double>(step + 1);
    rates[rate_factor] = at(step);
    rates[first_moment_correction] = beta1 > 0 ? 1 / (1 - std::pow(beta1, count)) : 1;
    rates[second_moment_correction] = beta2 > 0 ? 1 / std::sqrt(1 - std::pow(beta2, count)) : 1;
  }

  YOKE_HOST_DEVICE static double glide(double from, double to, double progress) {
    return to + (from - to) * (1 + std::cos(std::numbers::pi * progress)) / 2;
  }
};

/// Closes a step's forward work: adds its `score` to `totals`, gives its updates their `rates`, and counts it.
/// All but `step` are optional.
struct Tally {
  static constexpr auto name = "tally";
  static void cpu(CpuContext&, In<double> score, InOut<double> totals, InOut<Index> step, Out<double> rates,
                  Untimed<RateSchedule> schedule) {
    apply(score, totals, step, rates, schedule.value);
  }
  static void cuda(CudaContext&, In<double> score, InOut<double> totals, InOut<Index> step, Out<double> rates,
                   Untimed<RateSchedule> schedule);

  YOKE_HOST_DEVICE static void apply(In<double> score, InOut<double> totals, InOut<Index> step, Out<double> rates,
                                     const RateSchedule& schedule) {
    // Everything is read before anything is written, so that a GPU waits for its memory only once.
    const Index done = step[0];
    if (score) {
      const double loss = totals[0] + score[0], correct = totals[1] + score[1];
      totals[0] = loss, totals[1] = correct;
    }
    if (rates) schedule.write_rates(done, rates.data);
    step[0] = done + 1;
  }
};

}  // namespace yoke::detail
