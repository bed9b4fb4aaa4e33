#include "yoke/schedulers/memory/homes.hpp"

#include <algorithm>
#include <set>

#include "yoke/runtime/mpi/message.hpp"

namespace yoke::detail::memory {
namespace {

std::size_t bytes_of(const StepCalls& step, const StepCalls::Entry& entry) {
  std::size_t bytes = 0;
  for (const StepCalls::Use& use : entry.uses) bytes += step.values[use.value].bytes;
  return bytes;
}

/// A whole-batch call runs where the call that it follows does.
std::vector<int> first_places(const StepCalls& step, const Cut& cut, std::span<const FullGpu> gpus, bool has_cores) {
  std::vector<int> places;
  places.reserve(step.calls.size());
  for (const StepCalls::Entry& entry : step.calls) {
    const std::vector<int>& workers = cut.runs[entry.run].workers;
    const auto may_run_on = [&](const FullGpu& gpu) { return std::ranges::count(workers, gpu.worker) > 0; };
    int place = static_cast<int>(std::ranges::find_if(gpus, may_run_on) - gpus.begin());
    if (place == std::ssize(gpus) || is_message(entry.call)) place = Homes::as_cut;
    if (const int earlier = entry.follows < 0 ? Homes::as_cut : places[entry.follows];
        earlier >= 0 && may_run_on(gpus[earlier]))
      place = earlier;
    const bool cannot_run = place >= 0 && (bytes_of(step, entry) > gpus[place].room / 8 * 7 ||
                                           (gpus[place].needs_cuda_bodies && !entry.work.has_cuda_body));
    places.push_back(cannot_run && has_cores ? Homes::cores : place);
  }
  return places;
}

/// The persistent values that must have the same home as this one: those that an update writes with it.
std::set<int> household_of(const StepCalls& step, int value) {
  std::set<int> members{value};
  for (const int writer : step.values[value].writers) {
    for (const StepCalls::Use& use : step.calls[writer].uses) {
      if (step.calls[writer].is_update() && use.writes) members.insert(use.value);
    }
  }
  return members;
}

void choose_residents(const StepCalls& step, std::size_t small, std::size_t unwieldy, std::size_t budget,
                      Homes& homes) {
  using Sizes = std::pair<std::size_t, std::size_t>;
  for (const auto& [least, most] : {Sizes(0, small), Sizes(unwieldy, SIZE_MAX), Sizes(0, SIZE_MAX)}) {
    for (int value = 0; value < std::ssize(step.values); ++value) {  // which are in the order of their first use
      if (!step.values[value].is_persistent || homes.is_resident[value]) continue;
      std::size_t bytes = 0;
      bool is_the_gpus_alone = true;
      const std::set<int> members = household_of(step, value);
      for (const int member : members) {
        bytes += step.values[member].bytes;
        is_the_gpus_alone &=
            !homes.is_resident[member] &&
            std::ranges::all_of(step.values[member].writers, [&](int call) { return homes.places[call] == 0; });
      }
      const bool is_used_there =
          std::ranges::any_of(step.values[value].users, [&](int call) { return homes.places[call] == 0; });
      if (!is_used_there || !is_the_gpus_alone || bytes < least || bytes > most ||
          homes.resident_bytes + bytes > budget)
        continue;
      for (const int member : members) homes.is_resident[member] = true;
      homes.resident_bytes += bytes;
    }
  }
}

/// Whether a call only turns values of the host, as the step finds them, into smaller temporaries.
bool shrinks_host_values(const StepCalls& step, const Homes& homes, int position) {
  std::size_t read = 0, written = 0;
  for (const auto& [number, reads, writes] : step.calls[position].uses) {
    const StepCalls::Value& value = step.values[number];
    const bool suits =
        writes ? !value.is_persistent && value.writers.size() == 1
               : value.is_persistent && !homes.is_resident[number] && !value.is_written_between(-1, position);
    if (!suits) return false;
    (writes ? written : read) += value.bytes;
  }
  return step.calls[position].work.flops == 0 && written < read && step.calls[position].work.bytes >= read;
}

}  // namespace

Homes choose_homes(const StepCalls& step, const Cut& cut, std::span<const FullGpu> gpus, bool has_cores,
                   std::size_t unwieldy, std::size_t budget) {
  Homes homes{first_places(step, cut, gpus, has_cores), std::vector<bool>(step.values.size())};
  if (gpus.size() == 1) choose_residents(step, gpus[0].room / 1024, unwieldy, budget, homes);
  for (int position = 0; position < std::ssize(step.calls); ++position) {
    const StepCalls::Entry& entry = step.calls[position];
    int& place = homes.places[position];
    const auto changes_host_value = [&](const StepCalls::Use& use) {
      return use.writes && !homes.is_resident[use.value];
    };
    if (entry.is_update() && place >= 0 && std::ranges::any_of(entry.uses, changes_host_value)) place = Homes::either;
    if (place >= 0 && has_cores && shrinks_host_values(step, homes, position)) place = Homes::staging;
  }
  return homes;
}

}  // namespace yoke::detail::memory
