#include "yoke/schedulers/cost/sandbox.hpp"

#include <algorithm>
#include <unordered_map>

#include "yoke/codelets/support/random.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/runtime/support/stopwatch.hpp"

namespace yoke::detail {
namespace {

using Storages = std::set<std::shared_ptr<Storage>>;

void add_persistent_outputs(const Call& call, Storages& outputs) {
  for (const auto& [tensor, access] : call.operands) {
    if (tensor && access != Access::read && tensor.storage()->role() == Storage::Role::persistent)
      outputs.insert(tensor.storage());
  }
}

Storages persistent_outputs(std::span<const Run> runs) {
  Storages outputs;
  for (const Run& run : runs) {
    for (const Call& call : run.calls) add_persistent_outputs(call, outputs);
  }
  return outputs;
}

std::size_t bytes_of(const Storages& storages) {
  std::size_t bytes = 0;
  for (const auto& storage : storages) bytes += storage->bytes();
  return bytes;
}

/// Noise of the size that weights start with. Zeros would flatter the kernels that skip them.
Array noise(const Shape& shape) {
  Array array(DType::f32, shape);
  const Index fan_in = shape.rank() > 1 ? shape.sample().size() : shape.size();
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  const Random random(0);
  std::uint64_t position = 0;
  for (float& value : array.as<float>()) value = static_cast<float>((2 * random.at(position++).uniform() - 1) * bound);
  return array;
}

void move_to(Tensor& tensor, const std::shared_ptr<Storage>& storage) {
  tensor = Tensor(storage, tensor.dtype(), tensor.shape(), tensor.offset());
}

}  // namespace

bool Sandbox::can_hold(std::span<const Run> runs) { return bytes_of(persistent_outputs(runs)) <= allowance; }

bool Sandbox::make_room_for(const Call& call) {
  Storages outputs;
  add_persistent_outputs(call, outputs);
  std::erase_if(outputs, [&](const auto& storage) { return stand_ins_.contains(storage); });
  if (!outputs.empty() && stand_in_bytes_ + bytes_of(outputs) > allowance) return false;
  for (const auto& storage : outputs) add_stand_in(storage);
  return true;
}

void Sandbox::add_stand_in(const std::shared_ptr<Storage>& original) {
  if (stand_ins_.contains(original)) return;
  stand_ins_[original] = std::make_shared<Storage>(engine_, original->bytes());
  stand_in_bytes_ += original->bytes();
}

/// What some call only reads stands for weights, and gets noise. The rest, such as counters and moments, stays zero.
void Sandbox::use_stand_in(Operand& operand) {
  Tensor& tensor = operand.tensor;
  const auto stand_in = stand_ins_.find(tensor.storage());
  if (stand_in == stand_ins_.end()) return;
  move_to(tensor, stand_in->second);
  if (operand.access == Access::read && is_floating(tensor.dtype()) &&
      filled_.emplace(tensor.storage().get(), tensor.offset()).second)
    tensor.write(noise(tensor.shape()));
}

Program Sandbox::compile(std::vector<Run> runs, bool in_team) {
  const Engine::Awake awake(*engine_);
  for (const auto& storage : persistent_outputs(runs)) add_stand_in(storage);
  std::unordered_map<std::shared_ptr<Storage>, std::shared_ptr<Storage>> temporaries;  // each to itself, or to zeros
  for (Run& run : runs) {
    for (Call& call : run.calls) {
      for (Operand& operand : call.operands) {
        const std::shared_ptr<Storage> storage = operand.tensor.storage();
        if (!storage || storage->role() != Storage::Role::temporary) {
          use_stand_in(operand);
          continue;
        }
        std::shared_ptr<Storage>& used = temporaries[storage];
        if (!used)
          used = operand.access == Access::write ? storage : std::make_shared<Storage>(engine_, storage->bytes());
        move_to(operand.tensor, used);
      }
    }
  }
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
