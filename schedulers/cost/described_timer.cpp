#include "yoke/schedulers/cost/described_timer.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

#include <fmt/core.h>

#include "yoke/schedulers/planner/cut.hpp"

namespace yoke::detail {
namespace {

double team_size(const WorkerKind& kind) { return kind.is_team ? static_cast<double>(kind.workers.size()) : 1; }

/// The sum of the logarithms of the ratios between two keys' extents; infinite if the keys differ in anything else.
double distance(std::string_view first, std::string_view second) {
  const auto take_extent = [](std::string_view& key) {
    Index extent = 0;
    key.remove_prefix(std::from_chars(key.data(), key.data() + key.size(), extent).ptr - key.data());
    return std::log1p(static_cast<double>(extent));
  };
  double sum = 0;
  while (!first.empty() && !second.empty() && first[0] == second[0]) {
    const bool precedes_extent = first[0] == '[' || first[0] == ',';
    first.remove_prefix(1), second.remove_prefix(1);
    if (precedes_extent) sum += std::abs(take_extent(first) - take_extent(second));
  }
  return first.empty() && second.empty() ? sum : INFINITY;
}

/// The call's own timing, or else up to three of its codelet's with the same types and ranks, the most similar first.
std::vector<DescribedMachine::Timing> most_similar(const DescribedMachine::Timings& timings, const Call& call) {
  if (timings.empty()) return {};
  const std::string key = timing_key(call), codelet = fmt::format("{} ", call.bodies->name);
  if (const auto same = timings.find(key); same != timings.end()) return {same->second};
  std::multimap<double, DescribedMachine::Timing> by_distance;
  for (auto one = timings.lower_bound(codelet); one != timings.end() && one->first.starts_with(codelet); ++one) {
    if (const double apart = distance(key, one->first); std::isfinite(apart)) by_distance.emplace(apart, one->second);
  }
  std::vector<DescribedMachine::Timing> nearest;
  std::ranges::copy(by_distance | std::views::values | std::views::take(3), std::back_inserter(nearest));
  return nearest;
}

}  // namespace

std::string timing_key(const Call& call) {
  std::string key(call.bodies->name);
  for (const auto& [tensor, access] : call.operands)
    key += tensor ? fmt::format(" {}{}", to_string(tensor.dtype()), to_string(tensor.shape())) : " -";
  return key;
}

DescribedMachine::Load load_of(const Call& call) {
  DType narrowest = DType::f64;
  for (const auto& [tensor, access] : call.operands) {
    if (tensor && is_floating(tensor.dtype()) && size_of(tensor.dtype()) < size_of(narrowest))
      narrowest = tensor.dtype();
  }
  return {call.flops, static_cast<double>(bytes_touched(call)), narrowest};
}

const DescribedMachine::Processors& DescribedTimer::processors_of(const WorkerKind& kind) const {
  return kind.device == Device::cuda ? machine_.gpu : machine_.cpu;
}

const DescribedMachine::Timings& DescribedTimer::timings_of(const WorkerKind& kind) const {
  return kind.is_team ? machine_.cpu.team_timings : processors_of(kind).timings;
}

Overheads DescribedTimer::overheads_of(const WorkerKind& kind) const {
  const DescribedMachine::Processors& processors = processors_of(kind);
  return {processors.task_us, processors.handle_us, processors.call_us,
          processors.roofline_us({.bytes = 1}) / team_size(kind)};
}

double DescribedTimer::time_flop(const WorkerKind& kind) {
  return processors_of(kind).roofline_us({.flops = 1}) / team_size(kind);
}

double DescribedTimer::streamed_byte_us(const WorkerKind& cores) const {
  const double share = machine_.cpu.shared_gb_per_s.value_or(INFINITY) / static_cast<double>(cores.workers.size());
  return 1e-3 / std::min(share, machine_.cpu.memory_gb_per_s);
}

bool DescribedTimer::has_timing(const Call& call, const WorkerKind& kind) const {
  return !timings_of(kind).empty() && timings_of(kind).contains(timing_key(call));
}

double DescribedTimer::time_of(const Call& call, const WorkerKind& kind) const {
  const DescribedMachine::Processors& processors = processors_of(kind);
  const double roofline = processors.roofline_us(load_of(call));
  std::vector<double> estimates;
  for (const auto& timing : most_similar(timings_of(kind), call))
    estimates.push_back(processors.scaled_us(timing, roofline));
  if (estimates.empty()) return processors.call_us + roofline / team_size(kind);
  // A library may have only a very slow kernel for one shape, which says nothing of the others.
  constexpr double outlier = 2;
  const double nearest = estimates[0];
  std::ranges::sort(estimates);
  return estimates.size() == 3 && nearest > outlier * estimates[1] ? estimates[1] : nearest;
}

std::vector<double> DescribedTimer::time_calls(std::vector<Run> runs, const WorkerKind& kind) {
  std::vector<double> times;
  for (const Run& run : runs) {
    for (const Call& call : run.calls) times.push_back(time_of(call, kind));
  }
  return times;
}

}  // namespace yoke::detail
