#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

namespace yoke::detail {

/// The tasks that StarPU makes one wait for, by their position in the step, with the bytes that it reads from each. One
/// that does not come before it is of the step before.
using Awaited = std::map<std::size_t, std::size_t>;

/// For each task of a step that repeats. `uses(task, use)` calls `use(handle, bytes_read, writes)` for each of a task's
/// handles.
template <class Handle>
std::vector<Awaited> dependencies_of(std::size_t tasks, const auto& uses) {
  struct Users {
    std::optional<std::size_t> writer;
    std::vector<std::size_t> readers;  ///< since then
  };
  std::unordered_map<Handle, Users> users;
  std::vector<Awaited> awaited(tasks);
  // The second round finds each handle as the step before left it.
  for (std::size_t turn = 0; turn < 2 * tasks; ++turn) {
    const std::size_t task = turn % tasks;
    awaited[task].clear();
    uses(task, [&](Handle handle, std::size_t bytes_read, bool writes) {
      auto& [writer, readers] = users[handle];
      if (writer) awaited[task][*writer] += bytes_read;
      if (!writes) return readers.push_back(task);
      for (const std::size_t reader : readers) awaited[task].try_emplace(reader);
      readers.clear();
      writer = task;
    });
  }
  return awaited;
}

}  // namespace yoke::detail
