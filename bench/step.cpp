// Trains a model on random data, and times its steps whenever it is asked, so that a driver can interleave it with
// peers. It first prints its plan. Then, for each line of input that gives seconds, it prints the microseconds per
// step.

#include <algorithm>
#include <iostream>

#include <fmt/core.h>
#include <yoke/yoke.hpp>

#include "yoke/runtime/stopwatch.hpp"

int main(int argc, char** argv) {
  using namespace yoke;
  return exit_status_of([&] {
    if (argc != 5) throw InputError("usage: bench_step MODEL.json BATCH f32|tf32|bf16|f64 f32|u8");
    const Index batch = std::stol(argv[2]);
    Precision precision = Precision::f32;
    for (const Precision other : {Precision::tf32, Precision::bf16, Precision::f64}) {
      if (to_string(other) == argv[3]) precision = other;
    }

    const Model model(Runtime(), read_model_file(argv[1]), {precision});
    const Shape& input = model.architecture().input;
    const Index steps_per_epoch = std::clamp<Index>((1 << 25) / (batch * input.size()), 4, 600);
    const Dataset data = synthetic_dataset({.samples = steps_per_epoch * batch,
                                            .shape = input,
                                            .outputs = model.output().size(),
                                            .task = model.architecture().target_kind(),
                                            .bytes = argv[4] == std::string("u8")});
    const detail::Stopwatch planning;
    Trainer trainer(model, data, {.batch = batch, .optimizer = Optimizer::sgd, .lr = 1e-4});
    for (const Plan& plan : trainer.candidate_plans()) {
      fmt::print(stderr, "{:>12.1f} us {:<9} {}\n", plan.expected_step_us, plan.was_measured ? "measured" : "predicted",
                 plan.settings());
    }
    std::cout << trainer.plan().settings() << '\t' << planning.seconds() - model.runtime().counters().search_seconds
              << std::endl;

    for (double seconds = 0; std::cin >> seconds;) {
      const detail::Stopwatch watch;
      const Index first = trainer.steps();
      while (watch.seconds() < seconds) trainer.run_epoch([&](Index) { return watch.seconds() < seconds; });
      std::cout << watch.microseconds() / static_cast<double>(trainer.steps() - first) << std::endl;
    }
  });
}
