#include "yoke/runtime/starpu/scheduler.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include <fmt/core.h>
#include <starpu.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/plugins.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, SchedulerEntry> entries;
};

Registry& registry() {
  static auto* const state = new Registry;  // never destroyed, since a Runtime may start in a static object
  return *state;
}

std::vector<std::string> starpus_own() {
  std::vector<std::string> names;
  for (starpu_sched_policy** policy = starpu_sched_get_predefined_policies(); *policy; ++policy) {
    names.emplace_back((*policy)->policy_name);
  }
  return names;
}

}  // namespace

std::string_view reason_to_refuse(std::string_view name) {
  return name == "graph_test" ? "it starts no task until a program says that it has submitted them all" : "";
}

void add_scheduler(const std::string& name, SchedulerEntry entry) {
  if (name.empty()) return refuse_registration("a scheduling policy needs a name");
  const std::scoped_lock lock(registry().mutex);
  if (std::ranges::count(starpus_own(), name) || !registry().entries.emplace(name, std::move(entry)).second) {
    refuse_registration(fmt::format("there is already a scheduling policy called '{}'", name));
  }
}

std::optional<SchedulerEntry> find_scheduler(const std::string& name) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().entries.find(name);
  return found == registry().entries.end() ? std::nullopt : std::optional(found->second);
}

void check_scheduler(const std::string& name) {
  load_plugins();
  if (const std::string_view reason = reason_to_refuse(name); !reason.empty()) {
    throw InputError(fmt::format("STARPU_SCHED={} cannot be used: {}; try dmda", name, reason));
  }
  std::vector<std::string> known = starpus_own();
  std::erase_if(known, [](const std::string& own) { return !reason_to_refuse(own).empty(); });
  const std::scoped_lock lock(registry().mutex);
  for (const auto& entry : registry().entries) known.push_back(entry.first);
  if (!std::ranges::count(known, name)) {
    throw InputError(fmt::format("STARPU_SCHED={} is not a scheduling policy; {}", name, suggestion(name, known)));
  }
}

bool can_host_team(const std::string& name) {
  return name.starts_with("dm") || name == "eager" || name == "prio" || name == "ws" || name == "lws" ||
         find_scheduler(name);
}

}  // namespace yoke::detail
