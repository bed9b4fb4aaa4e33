#include "yoke/schedulers/cost/timer.hpp"

#include <algorithm>
#include <numeric>

#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/codelets/matmul/dense.hpp"
#include "yoke/codelets/update/update.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/schedulers/planner/cut.hpp"

namespace yoke::detail {
namespace {

/// Equal workers share their timings, so only one is warmed and timed.
std::vector<int> workers_to_time(const WorkerKind& kind) {
  return kind.is_team ? kind.workers : std::vector{kind.workers[0]};
}

}  // namespace

std::vector<double> SandboxTimer::time_calls(std::vector<Run> runs, const WorkerKind& kind) {
  constexpr double short_run = 5000, replay_duration = 6000;
  std::vector<double> times;
  std::vector<Run> kept;
  for (Run& run : runs) {
    Run rest{run.name, {}, workers_to_time(kind)};
    for (Call& call : run.calls) {
      const bool has_room = sandbox_.make_room_for(call);
      times.push_back(has_room ? 0 : NAN);
      if (has_room) rest.calls.push_back(std::move(call));
    }
    if (!rest.calls.empty()) kept.push_back(std::move(rest));
  }
  if (kept.empty()) return times;

  Program program = sandbox_.compile(std::move(kept), kind.is_team);
  const std::vector<double> measured = sandbox_.time_calls(program, sandbox_.warm_up(program) < short_run ? 3 : 1);
  // Timed one by one, short kernels are mostly gaps, which a replayed graph with its fused calls does not have.
  const double scale =
      kind.device == Device::cuda && program.tasks.size() == 1
          ? sandbox_.time_steps(program, replay_duration) / std::reduce(measured.begin(), measured.end())
          : 1;
  auto next = measured.begin();
  for (double& time : times) {
    if (!std::isnan(time)) time = *next++ * scale;
  }
  return times;
}

Tensor SandboxTimer::temporary(const Shape& shape) const {
  return {std::make_shared<Storage>(runtime_.engine(), shape.size() * sizeof(float), Storage::Role::temporary),
          DType::f32, shape};
}

/// A call that touches five tensors of `count` values.
Call SandboxTimer::sum_of(Index count) const {
  const auto tensor = [&] { return Tensor(runtime_, DType::f32, {count}); };
  return make_call<Sum<float>>(tensor(), tensor(), tensor(), tensor(), temporary({count}));
}

/// A task in a chain, with five handles and as many tiny calls as asked for. Further handles are written by one task
/// and read by the next.
double SandboxTimer::time_chained_task(const WorkerKind& kind, int calls, int more_handles) {
  std::vector<Run> runs(2, {.calls = std::vector(calls, sum_of(1)), .workers = workers_to_time(kind)});
  for (int handle = 0; handle < more_handles; ++handle) {
    const Tensor tensor = temporary({1});
    runs[0].calls[0].add_operand(tensor, Access::write, 1, nullptr, true);  // the body ignores it
    runs[1].calls[0].add_operand(tensor, Access::read, 1, nullptr, true);
  }
  Program program = sandbox_.compile(std::move(runs), kind.is_team);
  sandbox_.warm_up(program);
  return sandbox_.time_steps(program, 2000) / 2;
}

Overheads SandboxTimer::time_overheads(const WorkerKind& kind) {
  // Enough of each to stand out from the noise in a task's own time.
  constexpr int calls = 32, handles = 64;
  constexpr Index count = 1 << 17;
  const double least = time_chained_task(kind, 1, 0);
  const double handle = std::max(time_chained_task(kind, 1, handles) - least, 0.0) / handles;
  const double call = std::max(time_chained_task(kind, 1 + calls, 0) - least, 0.0) / calls;
  const double sum = time_calls({{.calls = {sum_of(count)}}}, kind)[0];
  return {std::max(least - 5 * handle, least / 2), handle, call, sum / (5 * count * sizeof(float))};
}

double SandboxTimer::time_flop(const WorkerKind& kind) {
  constexpr Index side = 384;
  const Tensor factor(runtime_, DType::f32, {side, side});
  const Call product = make_call<DenseForward<float>>(factor, factor, Tensor(), temporary({side, side}),
                                                      FusedActivation::none, Precision::f32);
  return time_calls({{.calls = {product}}}, kind)[0] / (2 * side * side * side);
}

double SandboxTimer::time_streamed_byte(const WorkerKind& cores) {
  constexpr std::size_t beyond_any_cache = 250'000'000;  // a power of two would crowd a few of its sets
  const std::size_t each = std::min(beyond_any_cache, runtime_.engine()->host_memory() / 8) / cores.workers.size();
  const auto count = static_cast<Index>(each / 4 / sizeof(float));
  const Tensor rates(runtime_, DType::f64, {rate_count});
  std::vector<Run> runs;
  for (const int core : cores.workers) {
    const Call update =
        make_call<Update<float, AdamRule>>(temporary({count}), temporary({count}), temporary({2, count}), rates,
                                           Tensor(), Untimed<UpdateSettings>{{.eps = 1}});
    runs.push_back({.calls = {update}, .workers = {core}});
  }
  const auto bytes = static_cast<double>(bytes_touched(runs[0].calls[0]));
  Program program = sandbox_.compile(std::move(runs), false);
  sandbox_.warm_up(program);
  constexpr double beside_transfers = 1.25;  // an H100's slowed the updates by 15 to 35%
  return beside_transfers * sandbox_.time_steps(program, 30'000) / bytes;
}

}  // namespace yoke::detail
