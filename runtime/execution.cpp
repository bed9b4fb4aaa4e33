#include "yoke/runtime/execution.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/core.h>
#include <starpu.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/mpi/message.hpp"
#include "yoke/runtime/mpi/ranks.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/idle_workers.hpp"
#include "yoke/runtime/starpu/reservation.hpp"
#include "yoke/runtime/starpu/shard_queue.hpp"
#include "yoke/runtime/starpu/starpu_codelets.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/runtime/starpu/transit_pool.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/runtime/working_set.hpp"

namespace yoke::detail {
namespace {

// Either of these is a full load.
constexpr double most_time_in_flight = 100'000;
constexpr double most_tasks_in_flight = 512;
constexpr std::size_t large_scratch = 64 << 20;

std::vector<std::string> describe_calls(const Run& run) {
  std::vector<std::string> lines;
  for (const Call& call : run.calls) {
    std::string line =
        call.label == call.bodies->name ? call.label : fmt::format("{} {}", call.label, call.bodies->name);
    if (lines.empty() || lines.back() != line) lines.push_back(std::move(line));
  }
  return lines;
}

void refuse_on_worker_thread() {
  if (starpu_worker_get_id() >= 0) throw InputError("a codelet's body cannot submit tasks or wait for them");
}

}  // namespace

Execution::Execution(std::shared_ptr<Engine> engine, Devices devices, std::string purpose)
    : engine_(std::move(engine)),
      devices_(devices),
      purpose_(std::move(purpose)),
      profile_(engine_->workers(), !engine_->settings().slowdowns.empty()) {
  if (std::ranges::none_of(engine_->workers(), [&](const Worker& worker) { return allows(devices_, worker.device); })) {
    throw InputError(
        fmt::format("{0} was asked for, but there is no {0} worker", devices == Devices::cpu ? "CPU" : "CUDA"));
  }
}

Execution::~Execution() {
  wait_until_load(0);
  engine_->transit_pool(STARPU_MAIN_RAM).close_for(this);
}

std::vector<std::uint32_t> Execution::worker_mask(const Run& run, const TaskLayout& layout) const {
  const auto cpu_only = std::ranges::find_if(run.calls, [](const Call& call) { return !has_body(call, Device::cuda); });
  std::vector<std::uint32_t> mask(engine_->workers().size() / 32 + 1);
  std::size_t most_memory = 0;
  for (int id = 0; id < std::ssize(engine_->workers()); ++id) {
    const Device device = engine_->workers()[id].device;
    if (!allows(devices_, device) || (!run.workers.empty() && !std::ranges::count(run.workers, id))) continue;
    if (device == Device::cuda && cpu_only != run.calls.end()) continue;
    most_memory = std::max(most_memory, engine_->capacity_of(id));
    // StarPU would retry a task that is too large for ever.
    if (layout.bytes() <= engine_->capacity_of(id)) mask[id / 32] |= 1U << (id % 32);
  }
  if (most_memory == 0) {
    throw InputError(cpu_only == run.calls.end()
                         ? fmt::format("no worker may run the task {}", run.name)
                         : fmt::format("{} has no CUDA body, and no CPU worker may run it", cpu_only->bodies->name));
  }
  if (layout.bytes() > most_memory) {
    throw Error(
        fmt::format("out of memory: the task {} needs {}, and no device has more than {}; use a smaller batch or model",
                    run.name, format_bytes(layout.bytes()), format_bytes(most_memory)));
  }
  return mask;
}

/// The host's memory has nowhere to evict to, and StarPU would wait for room for ever.
void Execution::require_host_memory(std::size_t bytes) const {
  if (bytes <= std::max(engine_->host_memory(), usable(engine_->smallest_gpu(devices_).value_or(0)))) return;
  throw Error(fmt::format("out of memory: a step needs {}, and this machine has {}; use a smaller batch or model",
                          format_bytes(bytes), format_bytes(engine_->host_memory())));
}

Program Execution::compile(std::vector<Run> runs, bool in_team) {
  static std::atomic<std::uint64_t> programs = 0;
  const std::uint64_t number = programs++;
  std::vector<TaskLayout> layouts = lay_out(runs);
  auto awaited = dependencies_of<const Storage*>(layouts.size(), [&](std::size_t task, const auto& use) {
    for (const auto& [storage, access, travels] : layouts[task].buffers)
      use(storage.get(), access == Access::write ? 0 : storage->bytes(), access != Access::read);
  });
  Program program;
  if (layouts.size() > 1 && std::ranges::none_of(runs, [](const Run& run) { return run.room != nullptr; }))
    require_host_memory(working_set(layouts));
  for (std::size_t i = 0; i < runs.size(); ++i) {
    Run& run = runs[i];
    // Only a team's first worker takes tasks, so a task that is pinned to another would never run.
    if (in_team &&
        std::ranges::any_of(run.workers, [&](int id) { return engine_->workers()[id].device == Device::cpu; }))
      run.workers.push_back(engine_->kinds().back().workers[0]);
    Hash footprint;
    for (const Call& call : run.calls) footprint.add(call.footprint);
    const std::string name = run.codelet_name();
    const std::string& group = purpose_.empty() ? run.group : purpose_;
    const std::string& title = group.empty() ? run.name : group;
    const auto calls = group.empty() ? describe_calls(run) : std::vector<std::string>();

    Task task{.program = number,
              .position = i,
              .awaited = std::move(awaited[i]),
              .in_team = in_team,
              .codelet = engine_->codelets().named(name),
              .worker_mask = worker_mask(run, layouts[i]),
              .overheads = std::vector<double>(engine_->kinds().size()),
              .workspace_bytes = &engine_->tunings().at(hash_of(footprint.value(), in_team), name + " workspace bytes"),
              .usage = {profile_.usage(title, calls), engine_->profile().usage(title, calls)}};
    for (const WorkerKind& kind : engine_->kinds()) {
      const std::uint64_t key = hash_of("task", footprint.value(), kind.hardware);
      task.estimates.push_back(&engine_->history().at(key, fmt::format("task {} on {}", name, kind.name)));
    }
    program.worker_mask.resize(task.worker_mask.size());
    std::ranges::transform(program.worker_mask, task.worker_mask, program.worker_mask.begin(), std::bit_or{});
    task.run = std::move(run);
    task.layout = std::move(layouts[i]);
    if (task.run.room) reserve_room(task, program);
    program.tasks.push_back(std::make_shared<Task>(std::move(task)));
  }
  return program;
}

void Execution::reserve_room(Task& task, Program& program) {
  const std::scoped_lock lock(submitter_mutex_);
  const GpuRoom& room = *task.run.room;
  std::erase_if(reservations_, [](const auto& known) { return known.expired(); });
  const auto equal = std::ranges::find_if(reservations_, [&](const auto& known) { return known.lock()->suits(room); });
  task.reservation = equal != reservations_.end() ? equal->lock() : std::make_shared<Reservation>(engine_, room);
  if (equal == reservations_.end()) reservations_.push_back(task.reservation);
  if (!std::ranges::count(program.reservations, task.reservation)) program.reservations.push_back(task.reservation);
  for (Buffer& buffer : task.layout.buffers) {
    if (buffer.storage == room.arena) buffer.storage = task.reservation->arena();
  }
  // Scratch handles of several sizes would each take room.
  const auto first = std::ranges::find(program.tasks, task.reservation, &Task::reservation);
  task.workspace_bytes =
      first != program.tasks.end()
          ? (*first)->workspace_bytes
          : &engine_->tunings().at(hash_of(room.arena->bytes(), room.transit_bytes, task.run.calls[0].footprint),
                                   "room workspace bytes");
}

/// A GPU's memory is laid out for one kind of step at a time.
void Execution::occupy_memory(const Program& program) {
  if (program.reservations != occupied_) {
    wait_until_load(0);
    for (const auto& reservation : std::exchange(occupied_, program.reservations)) reservation->vacate();
  }
  for (const auto& reservation : occupied_) reservation->occupy();
  if (TransitPool& host = engine_->transit_pool(STARPU_MAIN_RAM); host.capacity() < program.host_transit_bytes)
    host.open(this, program.host_transit_bytes);
  for (int id = 0; occupied_.empty() && id < std::ssize(engine_->workers()); ++id) {
    TransitPool& pool = engine_->transit_pool(engine_->workers()[id].memory_node);
    if (pool.capacity() > 0 && engine_->is_gpu(id) && holds_worker(program.worker_mask, id)) pool.close();
  }
}

void Execution::prefetch(const Program& program) {
  if (!program.reservations.empty() || Engine::described()) return;
  std::set<std::pair<Storage*, unsigned>> wanted;
  for (const auto& task : program.tasks) {
    for (const auto& [storage, access, travels] : task->layout.buffers) {
      if (access == Access::write || storage->role() != Storage::Role::persistent) continue;
      for (int id = 0; id < std::ssize(engine_->workers()); ++id) {
        if (holds_worker(task->worker_mask, id)) wanted.emplace(storage.get(), engine_->workers()[id].memory_node);
      }
    }
  }
  std::map<unsigned, std::size_t> fetched;
  const Engine::Awake awake(*engine_);
  for (const auto& [storage, node] : wanted) {
    const starpu_ssize_t total = starpu_memory_get_total(node);
    fetched[node] += storage->bytes();
    if (total <= 0 || fetched[node] < total / 2) storage->prefetch(node);
  }
}

void Execution::fit_scratch(Task& task) {
  if (!task.lacks_scratch()) return;
  const std::size_t bytes = task.scratch_made_for = task.scratch_needed();
  std::shared_ptr<Storage> scratch = task.reservation ? nullptr : engine_->scratch(engine_, bytes);
  // StarPU would wait for ever for more than a device has, so there a body goes on borrowing its workspace.
  for (int id = 0; id < std::ssize(engine_->workers()); ++id) {
    const std::size_t needed = scratch ? task.layout.bytes() - task.layout.arena_bytes + scratch->bytes()
                                       : usable(engine_->memory_of(id)) + bytes;
    if (!holds_worker(task.worker_mask, id) || needed <= engine_->capacity_of(id)) continue;
    if (!task.scratch)
      task.scratch = std::make_shared<Storage>(engine_, task.layout.arena_bytes, Storage::Role::scratch);
    return;
  }
  task.scratch = scratch ? std::move(scratch) : task.reservation->scratch(bytes);
}

void Execution::enqueue(const Program& program, Submission::Options options) {
  const auto tasks = static_cast<double>(program.tasks.size());
  if (tasks == 0) return;
  const double load =
      std::min(0.5, std::max(program.step_time * options.repeats / most_time_in_flight, tasks / most_tasks_in_flight));
  // Waking only at half load keeps the submitting thread off the workers' cores most of the time.
  if (std::unique_lock lock(mutex_); load_ + load > 1.001) {
    lock.unlock();
    wait_until_load(0.501);
  } else if (submissions_.size() > 2 * most_tasks_in_flight) {
    lock.unlock();
    wait_until_load(1.001);  // only drops the finished ones
  }

  // A task's first run shows how much more scratch memory it needs. A large one must go before its successor comes.
  if (std::ranges::any_of(program.tasks, [](const auto& task) {
        return task->scratch_needed() >= large_scratch && task->lacks_scratch();
      }))
    wait_until_load(0);

  options.load = load / tasks;
  for (const auto& task : program.tasks) fit_scratch(*task);
  const unsigned context = engine_->admit(static_cast<int>(tasks), program.worker_mask, program.tasks[0]->in_team);
  {
    const std::scoped_lock lock(mutex_);
    if (in_flight_ == 0) busy_since_ = now();
    in_flight_ += static_cast<int>(tasks);
    load_ += load;
  }
  std::optional<Engine::Awake> awake;
  if (!program.reservations.empty()) awake.emplace(*engine_);
  int queue = 0;
  for (const auto& task : program.tasks) {
    if (std::exchange(queue, task->run.queue) != task->run.queue)
      options.queue = queue == 0 ? nullptr : std::make_shared<ShardQueue>(task->run.workers);
    if (task == program.tasks.back()) options.pace = program.pace;
    submissions_.emplace_back(*this, task, options).start(context);
    if (options.call_times) options.call_times += task->run.calls.size();
  }
  for (const auto& reservation : program.reservations) reservation->arena()->forget();
}

void Execution::submit(const Program& program, int steps) {
  refuse_on_worker_thread();
  const std::scoped_lock lock(submitter_mutex_);
  const int repeats = program.tasks.size() == 1 ? steps : 1;
  try {
    for (int step = 0; step < steps && !program.tasks.empty(); step += repeats) {
      if (Scheduler* scheduler = engine_->scheduler()) scheduler->before_step(program, !purpose_.empty());
      occupy_memory(program);
      enqueue(program, {.repeats = repeats});
    }
  } catch (...) {
    // The other ranks would wait for ever for the messages that were not submitted.
    if (std::ranges::any_of(program.tasks, [](const auto& task) { return is_message(task->run.calls[0]); }))
      abort_job(ending_of(std::current_exception()));
    throw;
  }
}

void Execution::submit(Call call) {
  refuse_on_worker_thread();
  std::vector<Run> runs(1);
  runs[0].name = call.label;
  runs[0].calls.push_back(std::move(call));
  Program program = compile(std::move(runs));
  Task& task = *program.tasks[0];
  for (const Estimate* estimate : task.estimates) {
    if (estimate->known() && (program.step_time == 0 || estimate->value() < program.step_time)) {
      program.step_time = estimate->value();
    }
  }
  const std::scoped_lock lock(submitter_mutex_);
  if (task.workspace_bytes->value() > 0) task.scratch = spare_scratch_;
  enqueue(program, {});
  if (task.scratch) spare_scratch_ = task.scratch;
}

void Execution::submit_aside(const Program& program) {
  refuse_on_worker_thread();
  const std::scoped_lock lock(submitter_mutex_);
  enqueue(program, {});
}

std::vector<double> Execution::time_calls(const Program& program) {
  std::vector<double> times;
  for (const auto& task : program.tasks) times.resize(times.size() + task->run.calls.size());
  {
    const std::scoped_lock lock(submitter_mutex_);
    enqueue(program, {.call_times = times.data()});
  }
  wait();
  return times;
}

void Execution::wait_until_load(double load) {
  std::unique_lock lock(mutex_);
  awaited_load_ = load;
  progress_.wait(lock, [&] { return in_flight_ == 0 || (load > 0 && load_ <= load); });
  awaited_load_ = -1;
  const auto finished = std::ranges::find(submissions_, false, &Submission::finished) - submissions_.begin();
  lock.unlock();
  // This may unregister handles, which blocks, so it cannot be done on a worker or under the lock.
  for (auto left = finished; left > 0; --left, submissions_.pop_front()) {
    if (Task& task = submissions_.front().task(); task.lacks_scratch()) task.scratch = nullptr;
  }
}

void Execution::wait() {
  refuse_on_worker_thread();
  const std::scoped_lock submitter(submitter_mutex_);
  wait_until_load(0);
  const std::scoped_lock lock(mutex_);
  if (failed_.exchange(false)) std::rethrow_exception(std::exchange(failure_, nullptr));
}

std::exception_ptr Execution::failure() {
  if (!failed_) return nullptr;
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void Execution::fail(const std::exception_ptr& failure) {
  const std::scoped_lock lock(mutex_);
  if (!failed_.exchange(true)) failure_ = failure;
}

void Execution::finish(Submission& submission) {
  engine_->retire();
  const std::scoped_lock lock(mutex_);
  if (Pace* pace = submission.pace()) {
    const double time = now();
    pace->add(submission.repeats(), time - std::exchange(busy_since_, time));
  }
  submission.finished = true;
  load_ = --in_flight_ == 0 ? 0 : load_ - submission.load();
  if (load_ <= awaited_load_) progress_.notify_all();
}

}  // namespace yoke::detail
