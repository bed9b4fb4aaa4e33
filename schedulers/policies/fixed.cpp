#include "yoke/schedulers/policies/fixed.hpp"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/output_claim.hpp"
#include "yoke/runtime/support/printable.hpp"
#include "yoke/runtime/support/strict_json.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

std::string device_name(const Worker& worker) { return worker.device == Device::cuda ? "cuda" : "cpu"; }

}  // namespace

Fixed::Fixed(const std::vector<Worker>& workers)
    : workers_(workers), file_(environment("YOKE_PLACEMENT").value_or("")) {
  if (file_.empty()) {
    throw InputError(R"(STARPU_SCHED=fixed needs YOKE_PLACEMENT, a JSON file such as {"0.forward": "cpu0"})");
  }
  read_file();
  std::vector<std::string> names;
  for (const Worker& worker : workers) {
    if (!std::ranges::count(names, device_name(worker))) names.push_back(device_name(worker));
    names.push_back(worker.name);
  }
  for (const auto& [task, worker] : worker_of_task_) {
    if (!std::ranges::count(names, worker)) {
      throw InputError(
          fmt::format("{} puts '{}' on '{}', but the workers here are {}", file_, task, worker, join(names, ", ")));
    }
    unseen_.insert(task);
  }
}

Fixed::~Fixed() {
  if (!should_warn_) return;
  for (const std::string& task : unseen_) warn(fmt::format("{} names the task '{}', which never ran", file_, task));
}

void Fixed::read_file() {
  constexpr std::size_t most_bytes = 1 << 20;
  std::string text(most_bytes + 1, '\0');
  require_not_an_output(file_);
  std::ifstream in(file_, std::ios::binary);
  in.read(text.data(), std::ssize(text));
  if (in.good()) throw InputError(fmt::format("YOKE_PLACEMENT={} is over {}", file_, format_bytes(most_bytes)));
  if (!in.eof()) throw InputError(fmt::format("cannot read YOKE_PLACEMENT={}: {}", file_, std::strerror(errno)));
  text.resize(in.gcount());

  const nlohmann::json placement = parse_strictly(file_, text, 8);
  if (!placement.is_object() || !std::ranges::all_of(placement, &nlohmann::json::is_string)) {
    throw InputError(fmt::format(R"({} must map tasks to workers' names, as in {{"0.forward": "cpu0"}})", file_));
  }
  for (const auto& [task, worker] : placement.items()) worker_of_task_[task] = worker;
}

bool Fixed::is_called(int worker, std::string_view name) const {
  return workers_[worker].name == name || device_name(workers_[worker]) == name;
}

int Fixed::choose(const ReadyTask& task) {
  should_warn_ |= !task.name.empty();  // calibration's probes have no name
  const auto entry = worker_of_task_.find(task.name);
  if (entry == worker_of_task_.end()) return earliest_finish(task);
  unseen_.erase(entry->first);
  const std::string& name = entry->second;
  const int chosen = earliest_finish(task, [&](int worker) { return is_called(worker, name); });
  if (is_called(chosen, name)) return chosen;
  // That worker may not run the task, or is part of a team, so another of its device is the nearest.
  return earliest_finish(task, [&](int worker) { return name.starts_with(device_name(workers_[worker])); });
}

std::vector<int> Fixed::plan(const Step& step) {
  if (step.purpose == Step::Purpose::calibration) return {};
  std::vector<std::string> names;
  for (const Step::Task& task : step.tasks) {
    if (!std::ranges::count(names, task.name)) names.emplace_back(task.name);
  }
  for (const std::string& name : names) unseen_.erase(name);
  for (const std::string& task : unseen_) {
    if (step.purpose == Step::Purpose::evaluation && !task.ends_with(".forward")) continue;
    should_warn_ = false;
    const bool is_fused = names[0] == "step" || names[0] == "shard";
    throw InputError(fmt::format("{} names the task '{}', which the step lacks{}; {}", file_, task,
                                 is_fused ? " at step grain" : "", suggestion(task, names)));
  }
  return {};
}

Grain Fixed::grain() const {
  // Only the tasks of layer grain have a dot in their names.
  const auto is_of_layer = [](const auto& entry) { return entry.first.find('.') != std::string::npos; };
  if (std::ranges::any_of(worker_of_task_, is_of_layer)) return Grain::layer;
  return worker_of_task_.contains("step") ? Grain::step : Grain::automatic;
}

}  // namespace yoke::detail
