#include "yoke/schedulers/policies/fixed.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/printable.hpp"
#include "yoke/runtime/support/small_file.hpp"
#include "yoke/runtime/support/strict_json.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/schedulers/task_names.hpp"

namespace yoke::detail {

Fixed::Fixed(const std::vector<Worker>& workers)
    : workers_(workers), file_(environment("YOKE_PLACEMENT").value_or("")) {
  if (file_.empty()) {
    throw InputError(R"(STARPU_SCHED=fixed needs YOKE_PLACEMENT, a JSON file such as {"0.forward": "cpu0"})");
  }
  read_file();
}

Fixed::~Fixed() {
  if (!should_warn_) return;
  for (const std::string& task : unseen_) warn(fmt::format("{} names the task '{}', which never ran", file_, task));
}

void Fixed::read_file() {
  constexpr std::size_t most_mebibytes = 1;
  const std::string text = read_small_file("YOKE_PLACEMENT=" + file_, file_, most_mebibytes);
  const nlohmann::json placement = parse_strictly(file_, text, 8);
  if (!placement.is_object() || !std::ranges::all_of(placement, &nlohmann::json::is_string)) {
    throw InputError(fmt::format(R"({} must map tasks to workers' names, as in {{"0.forward": "cpu0"}})", file_));
  }
  for (const auto& [task, name] : placement.items()) {
    place_of_task_.emplace(task, place_named(name, task));
    unseen_.insert(task);
  }
}

Fixed::Place Fixed::place_named(const std::string& name, const std::string& task) const {
  std::vector<std::string> names;
  for (int id = 0; id < std::ssize(workers_); ++id) {
    const Worker& worker = workers_[id];
    if (name == to_string(worker.device)) return {worker.device};
    if (name == worker.name) return {worker.device, id};
    if (!std::ranges::count(names, to_string(worker.device))) names.emplace_back(to_string(worker.device));
    names.push_back(worker.name);
  }
  throw InputError(
      fmt::format("{} puts '{}' on '{}', but the workers here are {}", file_, task, name, join(names, ", ")));
}

int Fixed::choose(const ReadyTask& task) {
  should_warn_ |= !task.name.empty();  // calibration's probes have no name
  const auto entry = place_of_task_.find(task.name);
  if (entry == place_of_task_.end()) return earliest_finish(task);
  unseen_.erase(entry->first);
  const Place& place = entry->second;
  if (place.worker && std::ranges::count(task.candidates, *place.worker, &Candidate::worker)) return *place.worker;
  // If that worker may not run the task, or is part of a team, another of its device is the nearest.
  return earliest_finish(task, [&](int worker) { return workers_[worker].device == place.device; });
}

std::vector<int> Fixed::plan(const Step& step) {
  if (step.purpose == Step::Purpose::calibration) return {};
  for (const Step::Task& task : step.tasks) unseen_.erase(std::string(task.name));
  for (const std::string& missing : unseen_) {
    if (step.purpose == Step::Purpose::evaluation && parse_phase(missing) != Phase::forward) continue;
    should_warn_ = false;
    std::vector<std::string> names;
    std::set<std::string_view> listed;
    for (const Step::Task& task : step.tasks) {
      if (listed.insert(task.name).second) names.emplace_back(task.name);
    }
    throw InputError(fmt::format("{} names the task '{}', which the step lacks{}; {}", file_, missing,
                                 step.grain == Grain::step ? " at step grain" : "", suggestion(missing, names)));
  }
  return {};
}

Grain Fixed::grain() const {
  const auto is_of_a_layer = [](const auto& entry) { return parse_phase(entry.first).has_value(); };
  if (std::ranges::any_of(place_of_task_, is_of_a_layer)) return Grain::layer;
  return place_of_task_.contains("step") ? Grain::step : Grain::automatic;
}

}  // namespace yoke::detail
