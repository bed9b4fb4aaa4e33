// Times a Stepper on fresh host data beside a Trainer on resident data, and beside the copy of one batch to the device.

#include <algorithm>

#include <fmt/core.h>
#include <yoke/yoke.hpp>

#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/runtime/support/stopwatch.hpp"

namespace {

using namespace yoke;

/// The microseconds for each of the steps that `work` does and counts, over a fifth of a second.
double time_per_step(const std::function<Index()>& work) {
  const detail::Stopwatch watch;
  Index steps = 0;
  while (watch.seconds() < 0.2) steps += work();
  return watch.microseconds() / static_cast<double>(steps);
}

void measure(const Runtime& runtime, const std::filesystem::path& file, Index batch) {
  const Model model(runtime, read_model_file(file), {Precision::tf32});
  const Shape& input = model.architecture().input;
  const Index steps = std::clamp<Index>((1 << 24) / (batch * input.size()), 4, 1000);
  Dataset data = synthetic_dataset({.samples = steps * batch,
                                    .shape = input,
                                    .outputs = model.output().size(),
                                    .task = model.architecture().target_kind()});
  data.constant = true;
  const TrainOptions options{.batch = batch, .optimizer = Optimizer::sgd, .lr = 1e-4};
  Trainer trainer(model, data, options);
  Stepper stepper(model, options);
  const Tensor staged(runtime, data.features.rows(0, batch));
  const auto device = runtime.devices() == Devices::cuda ? Device::cuda : Device::cpu;
  const unsigned memory = std::ranges::find(runtime.workers(), device, &Worker::device)->memory_node;

  const std::array<std::function<Index()>, 3> works{
      [&] { return trainer.run_epoch(), steps; },
      [&] {
        const detail::Engine::Awake awake(*runtime.engine());
        for (Index n = 0; n < data.size(); n += batch) {
          staged.write(data.features.rows(n, batch));
          staged.storage()->prefetch(memory);
        }
        return steps;
      },
      [&] {
        for (Index n = 0; n < data.size(); n += batch)
          stepper({{data.features.rows(n, batch)}, data.targets.rows(n, batch)});
        stepper.wait();
        return steps;
      }};
  std::array<std::array<double, 5>, 3> times{};
  for (const auto& work : works) work();
  for (std::size_t round = 0; round < 5; ++round) {
    for (std::size_t i = 0; i < works.size(); ++i) times[i][round] = time_per_step(works[i]);
  }
  for (auto& five : times) std::ranges::sort(five);
  const double resident = times[0][2], copy = times[1][2], fresh = times[2][2];
  fmt::print("{:4} {:10} {:5} {:10.1f} {:10.1f} {:10.1f} {:10.1f}\n", to_string(device), file.stem().string(), batch,
             resident, copy, fresh, 1.3 * resident + copy + 50);
}

}  // namespace

int main(int argc, char** argv) {
  return exit_status_of([&] {
    if (argc < 4 || argc % 2 != 0)
      throw InputError("usage: bench_own_loop cpu|cuda MODEL.json BATCH [MODEL.json BATCH...]");
    const Runtime runtime(argv[1] == std::string("cuda") ? Devices::cuda : Devices::cpu);
    fmt::print("{:21} {:>10} {:>10} {:>10} {:>10}\n", "microseconds", "resident", "copy", "fresh", "bar");
    for (int i = 2; i < argc; i += 2) measure(runtime, argv[i], std::stol(argv[i + 1]));
  });
}
