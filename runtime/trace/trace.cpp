#include "yoke/runtime/trace/trace.hpp"

#include <algorithm>
#include <mutex>
#include <optional>
#include <utility>

#include <unistd.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/task.hpp"
#include "yoke/runtime/trace/trace_file.hpp"

namespace yoke::detail {
namespace {

struct Listeners {
  std::mutex mutex;
  std::optional<TraceFile> file;
  Timeline* memory = nullptr;
};

/// Never destroyed: a Runtime in a static object may outlive any other static.
Listeners& listeners() {
  static auto* const state = new Listeners;
  return *state;
}

std::string with_process_id(std::string path) {
  if (rank() > 0 && !path.empty() && path.find("%p") == std::string::npos) return path + "." + std::to_string(rank());
  for (std::size_t at = path.find("%p"); at != std::string::npos; at = path.find("%p"))
    path.replace(at, 2, std::to_string(getpid()));
  return path;
}

}  // namespace

TaskEvent event_of(const Task& task, const Engine& engine, int repeats) {
  TaskEvent event{.name = task.run.name.empty() ? "calibration" : task.run.name,
                  .program = task.program,
                  .position = task.position,
                  .worker = -1,
                  .steps = repeats,
                  .shard = task.run.shard};
  const std::vector<Call>& calls = task.run.calls;
  if (std::ranges::count(calls, calls[0].phase, &Call::phase) == std::ssize(calls)) event.phase = calls[0].phase;
  for (const auto& [position, bytes] : task.awaited) event.awaited.push_back(position);
  for (const int worker : task.candidates(engine))
    event.predicted.emplace_back(worker, task.estimates[engine.kind_of(worker, task.in_team)]->value() * repeats);
  return event;
}

std::atomic<bool> Trace::active_ = false;

void Trace::open(const std::string& name) {
  auto& [mutex, file, memory] = listeners();
  const std::scoped_lock lock(mutex);
  const std::string path = with_process_id(name);
  if (path.empty()) {
    file.reset();
  } else if (!file || file->path() != path) {
    file.emplace(path);
  }
  active_ = file || memory;
}

void Trace::describe(const std::vector<Worker>& workers, bool emulated) {
  auto& [mutex, file, memory] = listeners();
  const std::scoped_lock lock(mutex);
  if (file) file->describe(workers, emulated);
}

void Trace::add(const Task& task, TaskEvent event) {
  auto& [mutex, file, memory] = listeners();
  const std::scoped_lock lock(mutex);
  if (file) file->add(event, task.run.calls);
  if (memory) memory->tasks.push_back(std::move(event));
}

void Trace::add(const TransferEvent& event) {
  auto& [mutex, file, memory] = listeners();
  const std::scoped_lock lock(mutex);
  if (file) file->add(event);
  if (memory) memory->transfers.push_back(event);
}

void Trace::flush() {
  auto& [mutex, file, memory] = listeners();
  const std::scoped_lock lock(mutex);
  if (file) file->flush();
}

Trace::Recording::Recording(const Runtime& runtime) : timeline_{runtime.workers(), runtime.emulated()} {
  auto& [mutex, file, memory] = listeners();
  const std::scoped_lock lock(mutex);
  if (memory) throw Error("tasks are being recorded already; run one audit or explanation at a time");
  memory = &timeline_;
  active_ = true;
}

Trace::Recording::~Recording() {
  auto& [mutex, file, memory] = listeners();
  const std::scoped_lock lock(mutex);
  memory = nullptr;
  active_ = file.has_value();
}

Timeline Trace::Recording::take() {
  const std::scoped_lock lock(listeners().mutex);
  return std::exchange(timeline_, {timeline_.workers, timeline_.emulated});
}

}  // namespace yoke::detail
