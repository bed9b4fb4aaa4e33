#include "yoke/schedulers/memory/problem.hpp"

#include <algorithm>

#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/working_set.hpp"

namespace yoke::detail::memory {
namespace {

/// StarPU times the links only when it first starts in a process, and so may not know one that is emulated later.
double transfer_us(unsigned from, unsigned to, std::size_t bytes) {
  constexpr double usual_bytes_per_us = 10e3;
  const double measured = Engine::transfer_time(from, to, bytes);
  return measured > 0 ? measured : static_cast<double>(bytes) / usual_bytes_per_us;
}

}  // namespace

Problem::Problem(const Workload& workload, const Cut& overflowing, Calibration& calibration, Devices updates)
    : cut(overflowing), step(cut), cores(workload.workers_named("").ids), gpu_us(cut.full_gpus.size()) {
  const Engine& engine = workload.engine();
  for (const int id : cut.full_gpus) {
    const Worker& worker = engine.workers()[id];
    gpus.push_back({id, worker.memory_node, usable(engine.memory_of(id)), worker.device == Device::cuda});
  }
  std::erase_if(cores, [&](int id) { return engine.is_gpu(id); });
  if (cores.empty() && updates == Devices::cpu)
    throw InputError("the updates (YOKE_UPDATES) are to run on the CPU, but there is no CPU worker");
  updates_on_cores = !cores.empty() && updates != Devices::cuda;
  updates_on_gpus = updates != Devices::cpu;

  for (StepCalls::Entry& entry : step.calls) {
    const bool reads_only_weights = std::ranges::all_of(
        entry.uses, [&](const StepCalls::Use& use) { return use.writes || step.values[use.value].is_persistent; });
    entry.work.is_streamed = entry.is_update() || reads_only_weights;
    const auto time_on = [&](int worker, const Work& work) {
      return calibration.cost({&work, 1}, cut.grain, engine.kind_of(worker, cut.in_team));
    };
    for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) gpu_us[gpu].push_back(time_on(gpus[gpu].worker, entry.work));
    // A core is probed on few samples, and converting weights takes no longer for many.
    Work work = entry.work;
    if (reads_only_weights) work.samples = std::min<Index>(work.samples, 1);
    const std::vector<int>& workers = cut.runs[entry.run].workers;
    const bool is_elsewhere = std::ranges::find_first_of(workers, cut.full_gpus) == workers.end();
    host_us.push_back(is_elsewhere ? time_on(workers[0], work) : cores.empty() ? 0 : time_on(cores[0], work));
  }
}

double Problem::to_gpu_us(int gpu, std::size_t bytes) const { return transfer_us(0, gpus[gpu].node, bytes); }

double Problem::to_host_us(int gpu, std::size_t bytes) const { return transfer_us(gpus[gpu].node, 0, bytes); }

double Problem::link_us_per_byte(int gpu) const {
  constexpr std::size_t gibibyte = 1 << 30;
  return to_host_us(gpu, gibibyte) / gibibyte;
}

std::size_t Problem::state_bytes(int call) const {
  std::size_t bytes = 0;
  for (const StepCalls::Use& use : step.calls[call].uses)
    bytes += use.writes && step.values[use.value].is_persistent ? step.values[use.value].bytes : 0;
  return bytes;
}

std::size_t Solution::pool_bytes(const Problem& problem, int gpu) const {
  const std::size_t room = problem.gpus[gpu].room;
  return aligned(room - std::min(room, homes.resident_bytes + layouts[gpu].arena_bytes));
}

bool Solution::may_visit(const Problem& problem, int gpu, int call) const {
  return !problem.updates_on_cores ||
         (problem.updates_on_gpus && 2 * problem.state_bytes(call) <= pool_bytes(problem, gpu));
}

}  // namespace yoke::detail::memory
