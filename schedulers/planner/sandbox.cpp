#include "yoke/schedulers/planner/sandbox.hpp"

#include <algorithm>

#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/runtime/support/stopwatch.hpp"

namespace yoke::detail {

Program Sandbox::compile(std::vector<Run> runs, bool in_team) {
  const auto for_each_operand = [&](const auto& visit) {
    for (Run& run : runs) {
      for (Call& call : run.calls) std::ranges::for_each(call.operands, visit);
    }
  };
  for_each_operand([&](const Operand& operand) {
    const std::shared_ptr<Storage>& original = operand.tensor.storage();
    if (!original || operand.access == Access::read || original->role() != Storage::Role::persistent) return;
    if (!copies_.contains(original)) copies_[original] = original->copy();
  });
  for_each_operand([&](Operand& operand) {
    const Tensor& tensor = operand.tensor;
    const auto copy = copies_.find(tensor.storage());
    if (copy != copies_.end()) operand.tensor = Tensor(copy->second, tensor.dtype(), tensor.shape(), tensor.offset());
  });
  Program program = execution_.compile(std::move(runs), in_team);
  execution_.prefetch(program);
  return program;
}

double Sandbox::run(const Program& program, int steps) {
  const Stopwatch watch;
  execution_.submit(program, steps);
  execution_.wait();
  return watch.microseconds() / steps;
}

double Sandbox::warm_up(Program& program) {
  constexpr int most_runs = 5;  // tasks that move between workers would keep finding a cold one
  constexpr double long_step = 20'000;
  const Engine::Awake awake(execution_.engine());
  const std::atomic<Index>& allocations = execution_.engine().profile().allocations;
  for (int runs = 1;; ++runs) {
    const Index before = allocations;
    program.step_time = run(program, 1);
    if (allocations == before || runs == most_runs || (runs > 1 && program.step_time > long_step))
      return program.step_time;
  }
}

double Sandbox::time_steps(const Program& program, double duration) {
  const Engine::Awake awake(execution_.engine());
  const int rounds = program.step_time < duration ? 3 : 1;
  double best = program.step_time;
  for (int round = 0; round < rounds; ++round) {
    const double time = run(program, static_cast<int>(std::clamp(duration / rounds / best, 1.0, 1000.0)));
    best = round == 0 ? time : std::min(best, time);
  }
  return best;
}

std::vector<double> Sandbox::time_calls(const Program& program, int rounds) {
  const Engine::Awake awake(execution_.engine());
  std::vector<double> least = execution_.time_calls(program);
  for (int round = 1; round < rounds; ++round) {
    std::ranges::transform(least, execution_.time_calls(program), least.begin(), std::ranges::min);
  }
  return least;
}

}  // namespace yoke::detail
