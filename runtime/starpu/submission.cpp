#include "yoke/runtime/starpu/submission.hpp"

#include <cstring>
#include <utility>

#include <fmt/core.h>
#include <starpu.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/execution.hpp"
#include "yoke/runtime/mpi/message.hpp"
#include "yoke/runtime/starpu/confined_tasks.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/idle_workers.hpp"
#include "yoke/runtime/starpu/reservation.hpp"
#include "yoke/runtime/starpu/shard_queue.hpp"
#include "yoke/runtime/starpu/starvation.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/runtime/support/stopwatch.hpp"

namespace yoke::detail {
namespace {

starpu_data_access_mode mode_of(Access access) {
  return access == Access::read ? STARPU_R : access == Access::write ? STARPU_W : STARPU_RW;
}

/// When each worker last finished a task. A GPU's next task may be queued before that, and only starts then.
double& last_finish(int worker) {
  thread_local std::map<int, double> times;
  return times[worker];
}

}  // namespace

Submission::Submission(Execution& execution, std::shared_ptr<Task> task, Options options)
    : execution_(execution), task_(std::move(task)), scratch_(task_->scratch), options_(std::move(options)) {}

void Submission::start(unsigned context) {
  for (const Buffer& buffer : task_->layout.buffers) buffer.storage->set_travels(buffer.travels);
  for (const auto& [storage, kind, node, lead] : task_->run.moves) {
    if (kind == Move::Kind::share) storage->share_with(node);
  }
  if (const Call& call = task_->run.calls[0]; is_message(call)) {
    const auto done = [](void* self) {
      auto& submission = *static_cast<Submission*>(self);
      submission.execution_.finish(submission);
    };
    post(call, done, this);
  } else {
    submit_task(context);
  }
  for (const auto& [storage, kind, node, lead] : task_->run.moves) {
    if (kind == Move::Kind::evict) storage->evict_from(node);
    if (kind == Move::Kind::discard) storage->discard();
  }
}

void Submission::submit_task(unsigned context) {
  starpu_task* task = starpu_task_create();
  task->cl = task_->codelet;
  task->name = task_->run.name.empty() ? "calibration" : task_->run.name.c_str();
  task->cl_arg = task->epilogue_callback_arg = task->callback_arg = this;
  task->sched_ctx = context;
  task->priority = task_->run.priority;
  // A team's task leaves `possibly_parallel` unset. StarPU would otherwise tell the first context that the task was
  // queued but not that it has ended, and dmda would take the team's first core to be busy for ever.
  task->workerids = task_->worker_mask.data();
  task->workerids_len = task_->worker_mask.size();
  bind_if_confined(*task, execution_.engine().settings().scheduler);
  // The epilogue runs before the task's successors are released, and the callback after.
  task->epilogue_callback_func = [](void* self) { static_cast<Submission*>(self)->account(); };
  task->callback_func = [](void* self) {
    auto& submission = *static_cast<Submission*>(self);
    if (submission.event_) {
      submission.event_->released = now();
      Trace::add(*submission.task_, *submission.event_);
    }
    submission.execution_.finish(submission);
  };
  if (Trace::active()) trace(*task);

  const std::vector<Buffer>& buffers = task_->layout.buffers;
  task->nbuffers = static_cast<int>(buffers.size()) + (scratch_ ? 1 : 0) + (task_->reservation ? 1 : 0);
  if (task->nbuffers > STARPU_NMAXBUFS) {  // StarPU frees these
    task->dyn_handles = static_cast<starpu_data_handle_t*>(std::calloc(task->nbuffers, sizeof(starpu_data_handle_t)));
    task->dyn_modes = static_cast<starpu_data_access_mode*>(std::calloc(task->nbuffers, sizeof *task->dyn_modes));
  }
  int position = 0;
  const auto add = [&](Storage& storage, starpu_data_access_mode mode) {
    STARPU_TASK_SET_HANDLE(task, storage.handle_for(mode & STARPU_R), position);
    STARPU_TASK_SET_MODE(task, mode, position);
    ++position;
  };
  for (const Buffer& buffer : buffers) add(*buffer.storage, mode_of(buffer.access));
  if (scratch_) add(*scratch_, STARPU_SCRATCH);
  if (task_->reservation) add(task_->reservation->fetch_for(*task_), STARPU_W);

  if (const int status = options_.queue ? options_.queue->submit(task) : starpu_task_submit(task); status != 0) {
    execution_.fail(std::make_exception_ptr(
        Error(fmt::format("StarPU refused the task {}: {}", task_->run.name, std::strerror(-status)))));
    task->destroy = 0;
    starpu_task_destroy(task);
    execution_.finish(*this);
  }
}

void Submission::trace(starpu_task& task) {
  event_ = std::make_unique<TaskEvent>(event_of(*task_, execution_.engine(), options_.repeats));
  task.prologue_callback_func =
      task.prologue_callback_pop_func = [](void* time) { *static_cast<double*>(time) = now(); };
  task.prologue_callback_arg = &event_->ready;
  task.prologue_callback_pop_arg = &event_->taken;
}

double Submission::predicted_time(int worker) const {
  constexpr double shortest = 0.01;  // dmda takes zero for "unknown"
  const double time = task_->cost_on(execution_.engine(), worker, options_.repeats);
  return std::isnan(time) ? time : std::max(time, shortest);
}

void Submission::run(void** buffers) noexcept {
  worker_ = starpu_worker_get_id();
  started_ = now();
  starvation::note_running(1);
  if (task_->reservation) task_->reservation->lock_what_stays(*task_, scratch_.get());
  std::exception_ptr failure = execution_.failure();
  if (!failure) {
    try {
      run_calls(buffers);
    } catch (...) {
      failure = std::current_exception();
      execution_.fail(failure);
    }
  }
  if (event_) event_->end = now();
  for (const Buffer& buffer : task_->layout.buffers) {
    if (failure ? buffer.access != Access::read : buffer.access == Access::write) buffer.storage->set_failure(failure);
  }
}

void Submission::run_calls(void** buffers) {
  const TaskLayout& layout = task_->layout;
  std::span<std::byte> scratch;
  if (scratch_) scratch = {Storage::pointer_in(buffers[layout.buffers.size()]), scratch_->bytes()};

  thread_local std::vector<void*> operands;
  operands.clear();
  for (const auto& [buffer, offset] : layout.places) {
    if (buffer == TaskLayout::Place::none) {
      operands.push_back(nullptr);
    } else {
      operands.push_back((buffer == TaskLayout::Place::arena ? scratch.data() : Storage::pointer_in(buffers[buffer])) +
                         offset);
    }
  }

  Engine& engine = execution_.engine();
  const auto [workspace_bytes, allocations] =
      engine.runner(worker_, task_->in_team)
          .run({*task_, operands, scratch.subspan(layout.arena_bytes), options_.repeats, options_.call_times});
  if (allocations > 0) engine.profile().allocations += allocations;
  if (workspace_bytes > task_->workspace_bytes->value()) task_->workspace_bytes->set(workspace_bytes);
  typical_ = allocations == 0 && !options_.call_times;
}

void Submission::account() noexcept {
  starvation::note_running(-1);
  if (options_.queue) options_.queue->release(worker_);
  const double end = now(), time = end - std::max(started_, std::exchange(last_finish(worker_), end));
  IdleWorkers::note_work(end);
  const int kind = execution_.engine().kind_of(worker_, task_->in_team);
  if (typical_) task_->estimates[kind]->observe(time / options_.repeats);
  for (const auto& [other, quiet_us] : task_->quiet_us) {
    if (other != kind) task_->estimates[other]->relax_towards(quiet_us);
  }

  Index bytes = 0;
  for (const Buffer& buffer : task_->layout.buffers) bytes += static_cast<Index>(buffer.storage->claim_moved_bytes());
  for (Profile::Usage* usage : task_->usage) {
    usage[worker_].nanoseconds += std::lround(time * 1e3);
    usage[worker_].bytes_moved += bytes;
    ++usage[worker_].tasks;
  }
  if (!event_) return;
  event_->worker = worker_;
  event_->bytes = bytes;
  event_->start = end - time;
  if (execution_.engine().workers()[worker_].device == Device::cuda)
    event_->end = end;  // its body only queued the work
}

}  // namespace yoke::detail
