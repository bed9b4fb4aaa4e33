#include "yoke/schedulers/cost/described_timer.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/schedulers/planner/cut.hpp"

namespace yoke::detail {
namespace {

/// The microseconds of one flop or byte, given a processor's billions in a second.
double unit_time(double rate, const WorkerKind& kind) {
  return 1e-3 / rate / (kind.is_team ? static_cast<double>(kind.workers.size()) : 1);
}

}  // namespace

std::string timing_key(const Call& call) {
  std::string key(call.bodies->name);
  for (const auto& [tensor, access] : call.operands)
    key += tensor ? fmt::format(" {}{}", to_string(tensor.dtype()), to_string(tensor.shape())) : " -";
  return key;
}

DType arithmetic_of(const Call& call) {
  DType narrowest = DType::f64;
  for (const auto& [tensor, access] : call.operands) {
    if (tensor && is_floating(tensor.dtype()) && size_of(tensor.dtype()) < size_of(narrowest))
      narrowest = tensor.dtype();
  }
  return narrowest;
}

const DescribedMachine::Processors& DescribedTimer::processors_of(const WorkerKind& kind) const {
  return kind.device == Device::cuda ? machine_.gpu : machine_.cpu;
}

const DescribedMachine::Timings& DescribedTimer::timings_of(const WorkerKind& kind) const {
  return kind.is_team ? machine_.cpu.team_timings : processors_of(kind).timings;
}

Overheads DescribedTimer::overheads_of(const WorkerKind& kind) const {
  const DescribedMachine::Processors& processors = processors_of(kind);
  return {processors.task_us, processors.handle_us, processors.call_us, unit_time(processors.memory_gb_per_s, kind)};
}

double DescribedTimer::flop_us(DType dtype, const WorkerKind& kind) const {
  const std::map<DType, double>& rates = processors_of(kind).gflops;
  return unit_time(rates.at(rates.contains(dtype) ? dtype : DType::f32), kind);
}

bool DescribedTimer::has_timing(const Call& call, const WorkerKind& kind) const {
  return !timings_of(kind).empty() && timings_of(kind).contains(timing_key(call));
}

double DescribedTimer::time_of(const Call& call, const WorkerKind& kind) const {
  if (has_timing(call, kind)) return timings_of(kind).at(timing_key(call));
  const Overheads overheads = overheads_of(kind);
  return overheads.call + std::max(call.flops * flop_us(arithmetic_of(call), kind),
                                   static_cast<double>(bytes_touched(call)) * overheads.byte);
}

std::vector<double> DescribedTimer::time_calls(std::vector<Run> runs, const WorkerKind& kind) {
  std::vector<double> times;
  for (const Run& run : runs) {
    for (const Call& call : run.calls) times.push_back(time_of(call, kind));
  }
  return times;
}

}  // namespace yoke::detail
