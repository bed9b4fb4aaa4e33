// A loop that makes each batch as it goes: which of two numbers in a sequence of any length is the larger?

#include <cstdio>
#include <random>

#include <yoke/yoke.hpp>

using namespace yoke;

namespace {

/// Each step has a number and a mark. The first step's is compared with that of the one step which is marked.
Batch make_batch(std::mt19937& random, Index steps) {
  constexpr Index samples = 64;
  std::uniform_real_distribution<float> number(-1, 1);
  const Array x(DType::f32, {samples, steps, 2}), labels(DType::i32, {samples});
  for (Index n = 0; n < samples; ++n) {
    const std::span<float> sequence = x.rows(n, 1).as<float>();
    const Index marked = std::uniform_int_distribution<Index>(1, steps - 1)(random);
    for (Index t = 0; t < steps; ++t) sequence[2 * t] = number(random);
    sequence[2 * marked + 1] = 1;
    labels.as<std::int32_t>()[n] = sequence[2 * marked] > sequence[0];
  }
  return {.inputs = {x}, .targets = labels};
}

}  // namespace

int main() {
  return exit_status_of([] {
    const Model model(Runtime(), {.input = {any_steps, 2}, .layers = {Gru{.units = 24}, Dense{.units = 2}}});
    Stepper step(model, {.lr = 0.02, .clip_norm = 1});
    std::mt19937 random(1);

    constexpr int updates = 600;
    for (int update = 1; update <= updates; ++update) {
      step.set_lr_factor(1 - static_cast<double>(update) / updates);
      // One update learns from short and long sequences.
      step.accumulate(make_batch(random, 4));
      const StepResult result = step(make_batch(random, 8));
      if (update % 100 == 0) std::printf("update %d: loss %f, accuracy %f\n", update, result.loss(), result.accuracy());
    }
  });
}
