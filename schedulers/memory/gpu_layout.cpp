#include "yoke/schedulers/memory/gpu_layout.hpp"

#include <algorithm>
#include <map>

#include "yoke/runtime/arena.hpp"

namespace yoke::detail::memory {
namespace {

constexpr std::size_t values_compared = 4096;

std::size_t peak_of(std::span<const Lifetime> lifetimes) {
  std::map<int, std::ptrdiff_t> changes;
  for (const Lifetime& lifetime : lifetimes) {
    const auto bytes = static_cast<std::ptrdiff_t>(aligned(lifetime.bytes));
    changes[lifetime.first_call] += bytes;
    changes[lifetime.last_call + 1] -= bytes;
  }
  std::ptrdiff_t bytes = 0, peak = 0;
  for (const auto& [event, change] : changes) peak = std::max(peak, bytes += change);
  return peak;
}

/// For each event, the run of the cut that is under way. Its events follow each other.
std::vector<int> turns_of(const StepCalls& step, const Residency& residency) {
  std::vector<int> turns;
  turns.reserve(residency.events.size());
  int run = 0;
  for (const Residency::Event& event : residency.events) {
    if (!step.calls[event.before].is_whole_batch) run = step.calls[event.before].run;
    turns.push_back(run);
  }
  return turns;
}

}  // namespace

GpuLayout::GpuLayout(const StepCalls& step, Residency planned)
    : residency(std::move(planned)), offsets(residency.versions.size()) {
  // The values that outlast a shard's turn lie at the bottom, and every turn has the rest to itself.
  constexpr int bottom = -1;
  const std::vector<int> turns = turns_of(step, residency);
  std::map<int, std::pair<std::vector<int>, std::vector<Lifetime>>> layers{{bottom, {}}};
  std::vector<Lifetime> in_transit, parked;
  std::map<int, std::size_t> parking;  // by version
  for (const Residency::Stay& stay : residency.stays) {
    const Lifetime lifetime{step.values[stay.value].bytes, stay.first, stay.last};
    const auto [is_shared, travels] = residency.versions[stay.version];
    if (!travels) {
      auto& [versions, lifetimes] = layers[turns[stay.first] == turns[stay.last] ? turns[stay.first] : bottom];
      versions.push_back(stay.version);
      lifetimes.push_back(lifetime);
      continue;
    }
    in_transit.push_back(lifetime);
    if (is_shared) continue;
    const auto [place, is_new] = parking.try_emplace(stay.version, parked.size());
    if (is_new) parked.push_back({lifetime.bytes, stay.last});
    parked[place->second].last_call = stay.last;
  }
  transit_bytes = peak_of(in_transit);
  parked_bytes = peak_of(parked);

  std::size_t base = 0;
  for (auto& [turn, layer] : layers) {
    auto& [versions, lifetimes] = layer;
    arena_bytes = std::max(arena_bytes, base + lay_out(lifetimes, values_compared));
    for (std::size_t i = 0; i < versions.size(); ++i) offsets[versions[i]] = base + lifetimes[i].offset;
    if (turn == bottom) base = arena_bytes;
  }
}

}  // namespace yoke::detail::memory
