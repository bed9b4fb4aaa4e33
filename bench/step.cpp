// Trains a model on random data and times its steps whenever it is asked, so that a driver can interleave it with
// peers. It first prints its plan. Then it answers each line of input:
//   SECONDS       with the microseconds per step of training for that long;
//   losses FILE   with the losses of three steps from the weights in a safetensors file, on the batch `x`, `y` in it.

#include <algorithm>
#include <iostream>

#include <fmt/core.h>
#include <yoke/yoke.hpp>

#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/training/run_options.hpp"

namespace {

using namespace yoke;

void print_step_time(Trainer& trainer, double seconds) {
  const detail::Stopwatch watch;
  const Index first = trainer.steps();
  while (watch.seconds() < seconds) trainer.run_epoch([&](Index) { return watch.seconds() < seconds; });
  std::cout << watch.microseconds() / static_cast<double>(trainer.steps() - first) << std::endl;
}

void print_losses(const Model& timed, const Plan& plan, const std::string& file) {
  StateDict tensors = read_weights(file);
  Dataset batch{tensors.extract("x").mapped(), tensors.extract("y").mapped()};
  if (batch.features.dtype() == DType::u8) batch.scaling = {{1 / 255.0}, {0}};
  Model model(timed.runtime(), timed.architecture(), {timed.precision()});
  model.load_state_dict(tensors);
  const TrainOptions options{.epochs = 3,
                             .batch = batch.size(),
                             .optimizer = Optimizer::sgd,
                             .lr = 1e-3,
                             .plan = {plan.grain, plan.shards_setting()}};
  for (const EpochResult& step : Trainer(model, batch, options).run()) std::cout << fmt::format("{} ", step.loss);
  std::cout << std::endl;
}

}  // namespace

int main(int argc, char** argv) {
  return exit_status_of([&] {
    if (argc != 5 && argc != 6)
      throw InputError("usage: bench_step MODEL.json BATCH f32|tf32|bf16|f64 f32|u8 [OPTIMIZER]");
    const detail::RunOptions options = detail::parse_flags(
        {{"batch", argv[2]}, {"dtype", argv[3]}, {"optimizer", argc == 6 ? argv[5] : "sgd"}, {"lr", "1e-4"}});
    const Index batch = options.train.batch;

    const Model model(Runtime(), read_model_file(argv[1]), {options.precision});
    const Shape& input = model.architecture().input;
    const Index steps_per_epoch = std::clamp<Index>((1 << 24) / (batch * input.size()), 4, 6000);
    auto samples = SyntheticOptions::for_model(spec_of(model.architecture()), steps_per_epoch * batch);
    samples.bytes = argv[4] == std::string("u8");
    Dataset data = synthetic_dataset(samples);
    data.constant = true;  // as the command says of what it has loaded
    const detail::Stopwatch planning;
    Trainer trainer(model, data, options.train);
    for (const Plan& plan : trainer.candidate_plans()) {
      fmt::print(stderr, "{:>12.1f} us {:<9} {}\n", plan.expected_step_us, plan.was_measured ? "measured" : "predicted",
                 plan.settings());
    }
    std::cout << trainer.plan().settings() << '\t' << planning.seconds() - model.runtime().counters().tuning_seconds
              << std::endl;

    for (std::string word; std::cin >> word;) {
      if (word == "losses" && std::getline(std::cin >> std::ws, word)) {
        print_losses(model, trainer.plan(), word);
      } else {
        print_step_time(trainer, std::stod(word));
      }
    }
  });
}
