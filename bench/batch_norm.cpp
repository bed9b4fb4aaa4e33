// Times batch norm's four passes over the data, with ReLU fused, on one core and on a GPU, at the shapes of resnet9.
// A copy of the same tensor shows what the memory can do.

#include <algorithm>

#include <fmt/core.h>

#include "yoke/training/backpropagation.hpp"
#include "yoke/yoke.hpp"

namespace {

using namespace yoke;

void measure(const Runtime& runtime, const Shape& sample, Index batch) {
  const Model model(runtime, {sample, {BatchNorm{}, Relu{}}});
  const auto random = [&](std::uint64_t seed) {
    return synthetic_dataset({.samples = batch, .shape = sample, .seed = seed}).features;
  };
  const Array x = random(1);
  detail::Backpropagation passes(model, {{x}}, {random(2)}, Grain::step);
  const detail::Program& program = passes.program();
  detail::Execution& execution = passes.execution();
  std::vector<double> least = execution.time_calls(program);
  for (int round = 0; round < 10; ++round) {
    std::ranges::transform(least, execution.time_calls(program), least.begin(), std::ranges::min);
  }

  for (std::size_t i = 0; i < least.size(); ++i) {
    const detail::Call& call = program.tasks[0]->run.calls[i];
    double bytes = 0;
    for (const detail::Operand& operand : call.operands) bytes += static_cast<double>(operand.tensor.bytes());
    if (bytes < static_cast<double>(x.bytes().size()) || call.bodies->name == "transpose") continue;
    fmt::print("{:4} {:16} {:21} {:8.1f} us {:7.1f} GB/s\n", runtime.devices() == Devices::cuda ? "cuda" : "cpu",
               to_string(sample.batched(batch)), call.bodies->name == "sum" ? "copy" : call.bodies->name, least[i],
               bytes / least[i] / 1e3);
  }
}

}  // namespace

int main() {
  return exit_status_of([] {
    const Runtime runtime;
    for (const Shape& sample : {Shape{64, 28, 28}, {128, 28, 28}, {256, 14, 14}, {512, 7, 7}, {512, 3, 3}}) {
      if (runtime.has(Device::cpu)) measure(Runtime(Devices::cpu), sample, 16);
      if (runtime.has(Device::cuda)) measure(Runtime(Devices::cuda), sample, 256);
    }
  });
}
