#pragma once

#include <numbers>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/codelets/update/optimizer_kinds.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

inline constexpr double adam_beta1 = 0.9, adam_beta2 = 0.999;

/// The entries of the f64 tensor that a step's updates read.
enum Rate { learning_rate, first_moment_correction, second_moment_correction, rate_count };

struct RateSchedule {
  Schedule schedule;
  double peak;
  Index total_steps;
  bool corrects_moments;

  YOKE_HOST_DEVICE double at(Index step) const {
    if (schedule == Schedule::constant) return peak;
    const auto t = static_cast<double>(step), steps = static_cast<double>(total_steps);
    if (schedule == Schedule::cosine) return glide(peak, 0, t / steps);
    const double start = peak / 25, top = 0.3 * steps - 1;
    return t <= top && top > 0 ? glide(start, peak, t / top) : glide(peak, start / 1e4, (t - top) / (steps - 1 - top));
  }

  YOKE_HOST_DEVICE void write_rates(Index step, double* rates) const {
    const auto count = static_cast<double>(step + 1);
    rates[learning_rate] = at(step);
    rates[first_moment_correction] = corrects_moments ? 1 / (1 - std::pow(adam_beta1, count)) : 1;
    rates[second_moment_correction] = corrects_moments ? 1 / std::sqrt(1 - std::pow(adam_beta2, count)) : 1;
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
