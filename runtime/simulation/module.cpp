// libyoke_simulator.so: submits a program's tasks, as Execution would, to a StarPU that was built for SimGrid.
// Its threads are coroutines on the calling thread, so nothing here needs a lock, and only StarPU may block.

#include <climits>
#include <cstring>
#include <deque>
#include <set>
#include <unordered_map>

#include <fmt/core.h>
#include <starpu.h>

#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/simulation/phantom.hpp"
#include "yoke/runtime/simulation/platform.hpp"
#include "yoke/runtime/simulation/virtual_run.hpp"
#include "yoke/runtime/starpu/confined_tasks.hpp"
#include "yoke/runtime/starpu/handle_moves.hpp"
#include "yoke/runtime/starpu/idle_workers.hpp"
#include "yoke/runtime/starpu/reservation.hpp"
#include "yoke/runtime/starpu/starpu_codelets.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/runtime/starpu/worker_order.hpp"
#include "yoke/runtime/support/text.hpp"

/// StarPU's `main`, which starts SimGrid and runs `starpu_main` in it.
extern "C" int start_simgrid(int argc, char** argv) __asm__("main");
/// Called when a copy ends. One of set-up's patches adds it.
extern "C" void (*starpu_simgrid_transfer_hook)(unsigned from, unsigned to, std::size_t bytes, double start);

namespace yoke::detail {
namespace {

constexpr int steps_in_flight = 2;

class Player {
 public:
  Player(const VirtualRun& run, VirtualRun::Outcome& outcome) : run_(run), engine_(run.engine), outcome_(outcome) {}

  /// StarPU calls back without an argument of ours in two places.
  static inline Player* current = nullptr;
  std::exception_ptr failure;
  bool has_ended = false;

  void play() noexcept {
    try {
      start_starpu();
    } catch (...) {
      failure = std::current_exception();
      return;
    }
    try {
      submit_steps();
    } catch (...) {
      failure = std::current_exception();
    }
    starpu_task_wait_for_all();
    for (auto* handle : registered_) starpu_data_unregister_no_coherency(handle);
    starpu_shutdown();
    has_ended = true;
  }

 private:
  /// One submission of a task.
  struct Played {
    const Task& task;
    int step;
    std::optional<int> planned_worker;
    std::vector<std::uint32_t> worker_mask;
    TaskEvent event;
    double busy_us = 0;  ///< in the backlog of a Yoke policy

    static Played& of(const starpu_task* task) { return *static_cast<Played*>(task->cl_arg); }
  };
  struct Data {
    starpu_data_handle_t handle;
    bool is_written = false;
    std::uint32_t locked_on = 0;  ///< a bit for each memory node
  };

  void start_starpu() {
    static starpu_sched_policy hooks{
        .init_sched = [](unsigned context) { starpu_sched_ctx_set_max_priority(context, INT_MAX); },
        .deinit_sched = [](unsigned) {},
        .push_task = [](starpu_task* task) { return current->ask_policy(task); },
        .pop_task = pop_from_worker,
        .post_exec_hook = note_task_end,
        .prefetches = 1,
        .policy_name = "yoke",
        .policy_description = "asks a yoke::Policy",
        .worker_type = STARPU_WORKER_LIST,
    };
    starpu_simgrid_transfer_hook = [](unsigned from, unsigned to, std::size_t bytes, double start) {
      current->outcome_.transfers.push_back({from, to, static_cast<Index>(bytes), start, starpu_timing_now()});
    };
    starpu_conf conf;
    starpu_conf_init(&conf);
    const std::string& policy = engine_.settings().scheduler;
    conf.sched_policy = engine_.scheduler() ? &hooks : overlapping_version_of(policy);
    ScopedVariables variables;
    variables.set("STARPU_SCHED", conf.sched_policy ? "" : policy);  // it wins over starpu_conf
    conf.precedence_over_environment_variables = 1;
    conf.catch_signals = conf.calibrate = conf.nopencl = conf.nhip = conf.reserve_ncpus = 0;
    conf.ncuda = static_cast<int>(std::ranges::count(engine_.workers(), Device::cuda, &Worker::device));
    conf.ncpus = static_cast<int>(engine_.workers().size()) - conf.ncuda;
    if (const int status = starpu_init(&conf); status != 0)
      throw Error(fmt::format("StarPU did not start on the described machine: {}", std::strerror(-status)));
  }

  void submit_steps() {
    const Program& program = run_.program;
    if (starpu_worker_get_count() != engine_.workers().size())
      throw Error(fmt::format("StarPU can simulate only {} of the workers", starpu_worker_get_count()));
    outcome_.steps.resize(run_.steps);
    outcome_.bytes_moved.resize(run_.steps);
    set_overflowing(!program.reservations.empty());
    if (program.reservations.empty()) prefetch();
    for (int step = 0; step < run_.steps && !failure; ++step) {
      if (step >= steps_in_flight) starpu_tag_wait(step - steps_in_flight);
      if (Scheduler* scheduler = engine_.scheduler()) scheduler->before_step(program, false);
      for (const auto& task : program.tasks) submit(*task, step);
      for (const auto& reservation : program.reservations) starpu_data_deinitialize_submit(arena_of(reservation.get()));
    }
  }

  Data new_data(std::size_t bytes) {
    Phantom phantom{aligned(std::max<std::size_t>(bytes, 1))};
    starpu_data_register(&registered_.emplace_back(), -1, &phantom, Phantom::operations());
    starpu_data_set_user_data(registered_.back(), reinterpret_cast<void*>(registered_.size()));  // its place in a fetch
    return {registered_.back()};
  }

  /// A value that no task has written starts on the host.
  static starpu_data_handle_t use(Data& data, bool reads) {
    if (!std::exchange(data.is_written, true) && reads) {
      starpu_data_acquire(data.handle, STARPU_W);
      starpu_data_release(data.handle);
    }
    return data.handle;
  }

  starpu_data_handle_t handle_of(const Storage& storage, bool reads) {
    const auto [entry, is_new] = data_.try_emplace(&storage);
    if (is_new) entry->second = new_data(storage.bytes());
    return use(entry->second, reads);
  }

  starpu_data_handle_t arena_of(const Reservation* reservation) { return handle_of(*reservation->arena(), false); }

  /// As Execution::prefetch.
  void prefetch() {
    std::map<unsigned, std::size_t> fetched;
    std::set<std::pair<const Storage*, unsigned>> seen;
    for (const auto& task : run_.program.tasks) {
      for (const auto& [storage, access, travels] : task->layout.buffers) {
        if (access == Access::write || storage->role() != Storage::Role::persistent) continue;
        for (int id = 0; id < std::ssize(engine_.workers()) && engine_.is_gpu(id); ++id) {
          const unsigned node = engine_.workers()[id].memory_node;
          if (!holds_worker(task->worker_mask, id) || !seen.emplace(storage.get(), node).second) continue;
          fetched[node] += storage->bytes();
          if (fetched[node] < engine_.memory_of(id) / 2) starpu_data_fetch_on_node(handle_of(*storage, true), node, 0);
        }
      }
    }
  }

  /// Each room has one scratch handle, and elsewhere tasks of one size share theirs.
  starpu_data_handle_t scratch_for(const Task& task) {
    std::size_t bytes = task.layout.arena_bytes;
    for (const auto& other : run_.program.tasks) {
      if (task.reservation && other->reservation == task.reservation)
        bytes = std::max(bytes, other->layout.arena_bytes);
    }
    const auto [entry, is_new] = scratch_.try_emplace(bytes);
    if (is_new) entry->second = new_data(bytes).handle;
    return entry->second;
  }

  /// As Reservation::fetch_for.
  starpu_data_handle_t fetch_for(const Task& task) {
    auto& ring = tokens_.try_emplace(task.reservation.get(), [&] { return new_data(1); }).first->second;
    const auto fetch = [&](const Move& move, Data& token) {
      starpu_data_handle_t handle = handle_of(*move.storage, true);
      require_submitted(prefetch_task(handle, use(token, true), move.node));
    };
    return use(ring.admit(task.run, fetch), false);
  }

  static void require_submitted(starpu_task* task) {
    if (const int status = starpu_task_submit(task); status != 0)
      throw Error(fmt::format("StarPU refused a task: {}", std::strerror(-status)));
  }

  static double predict_time(starpu_task* asked, starpu_perfmodel_arch* architecture, unsigned /*implementation*/) {
    return current->time_of(Played::of(asked), current->worker_of(*architecture));
  }

  static double predict_energy(starpu_task* asked, starpu_perfmodel_arch* architecture, unsigned /*implementation*/) {
    return Played::of(asked).task.surcharge_on(current->engine_, current->worker_of(*architecture)) /
           microseconds_per_joule;
  }

  /// The last core stands for all of them.
  int worker_of(const starpu_perfmodel_arch& architecture) const {
    const starpu_perfmodel_device& device = architecture.devices[0];
    return device.type == STARPU_CUDA_WORKER ? device.devid : static_cast<int>(engine_.workers().size()) - 1;
  }

  double time_on(const Task& task, int worker) const {
    return task.estimates[engine_.kind_of(worker, task.in_team)]->value() * run_.repeats;
  }

  /// StarPU asks both for its predictions and, once a worker has taken the task, for the time that is to pass.
  double time_of(const Played& played, int worker) const {
    constexpr double shortest = 0.01;  // StarPU takes zero for "unknown"
    const Task& task = played.task;
    if (played.event.worker < 0) return std::max(task.cost_on(engine_, worker, run_.repeats), shortest);
    return std::max(time_on(task, worker) + task.overheads[engine_.kind_of(worker, task.in_team)], shortest);
  }

  /// A team's first worker stands for it, and takes the team's time.
  std::vector<std::uint32_t> workers_for(const Task& task) const {
    std::vector<std::uint32_t> mask(task.worker_mask.size());
    for (const int worker : task.candidates(engine_)) mask[worker / 32] |= 1U << (worker % 32);
    return mask;
  }

  void submit(const Task& compiled, int step) {
    Played& played = played_.emplace_back(Played{compiled, step, compiled.planned_worker, workers_for(compiled),
                                                 event_of(compiled, engine_, run_.repeats)});
    for (const auto& [storage, kind, node, lead] : compiled.run.moves) {
      if (kind == Move::Kind::share) share_handle(handle_of(*storage, true), node);
    }
    starpu_task* task = starpu_task_create();
    task->cl = codelets_.named(compiled.run.codelet_name());
    task->name = compiled.run.name.c_str();
    task->priority = compiled.run.priority;
    task->cl_arg = task->prologue_callback_arg = task->prologue_callback_pop_arg = task->epilogue_callback_arg =
        &played;
    task->workerids = played.worker_mask.data();
    task->workerids_len = played.worker_mask.size();
    bind_if_confined(*task, engine_.settings().scheduler);
    task->prologue_callback_func = [](void* self) { static_cast<Played*>(self)->event.ready = starpu_timing_now(); };
    task->prologue_callback_pop_func = [](void* self) {
      TaskEvent& event = static_cast<Played*>(self)->event;
      event.taken = starpu_timing_now();
      event.worker = starpu_worker_get_id();
    };
    task->epilogue_callback_func = [](void* self) { current->finish(*static_cast<Played*>(self)); };

    std::vector<starpu_data_descr> buffers;
    for (const auto& [storage, access, travels] : compiled.layout.buffers) {
      const auto mode = access == Access::read ? STARPU_R : access == Access::write ? STARPU_W : STARPU_RW;
      buffers.push_back({handle_of(*storage, access != Access::write), mode});
    }
    if (compiled.layout.arena_bytes > 0) buffers.push_back({scratch_for(compiled), STARPU_SCRATCH});
    if (compiled.reservation) buffers.push_back({fetch_for(compiled), STARPU_W});
    task->nbuffers = static_cast<int>(buffers.size());
    if (task->nbuffers > STARPU_NMAXBUFS) {  // StarPU frees these
      task->dyn_handles = static_cast<starpu_data_handle_t*>(std::calloc(buffers.size(), sizeof(starpu_data_handle_t)));
      task->dyn_modes = static_cast<starpu_data_access_mode*>(std::calloc(buffers.size(), sizeof *task->dyn_modes));
    }
    for (int i = 0; i < task->nbuffers; ++i) {
      STARPU_TASK_SET_HANDLE(task, buffers[i].handle, i);
      STARPU_TASK_SET_MODE(task, buffers[i].mode, i);
    }
    require_submitted(task);

    for (const auto& [storage, kind, node, lead] : compiled.run.moves) {
      if (kind == Move::Kind::evict) evict_handle(handle_of(*storage, false), node);
      if (kind == Move::Kind::discard) starpu_data_invalidate_submit(handle_of(*storage, false));
    }
  }

  int ask_policy(starpu_task* task) {
    Played& played = Played::of(task);
    const auto [worker, busy_us, error] = engine_.scheduler()->place(
        played.task, run_.repeats, played.planned_worker,
        [task](int to) { return starpu_task_expected_data_transfer_time_for(task, to); }, starpu_timing_now);
    if (!failure) failure = error;
    played.busy_us = busy_us;
    return push_to_worker(task, worker);
  }

  /// As Reservation::lock_what_stays: StarPU never evicts from the nodes that it writes through to.
  void lock_what_stays(const Task& task) {
    const std::uint32_t node = 1U << task.run.room->node;
    for (const Buffer& buffer : task.layout.buffers) {
      const bool leaves = std::ranges::any_of(task.run.moves, [&](const Move& move) {
        return move.kind != Move::Kind::fetch && move.storage == buffer.storage;
      });
      Data& data = data_.at(buffer.storage.get());
      data.locked_on = leaves ? data.locked_on & ~node : data.locked_on | node;
      starpu_data_set_wt_mask(data.handle, data.locked_on);
    }
  }

  void finish(Played& played) {
    TaskEvent& event = played.event;
    event.end = event.released = starpu_timing_now();
    event.start = event.end - time_on(played.task, event.worker);
    if (Scheduler* scheduler = engine_.scheduler()) scheduler->finish(event.worker, played.busy_us, starpu_timing_now);
    if (played.task.reservation) lock_what_stays(played.task);

    std::vector<TaskEvent>& ended = outcome_.steps[played.step];
    ended.push_back(event);
    if (ended.size() < run_.program.tasks.size()) return;
    for (int bus = 0; bus < starpu_bus_get_count(); ++bus) {
      starpu_profiling_bus_info since_last_asked{};
      starpu_bus_get_profiling_info(bus, &since_last_asked);
      bytes_moved_ += since_last_asked.transferred_bytes;
    }
    outcome_.bytes_moved[played.step] = bytes_moved_;
    starpu_tag_notify_from_apps(played.step);
  }

  const VirtualRun& run_;
  const Engine& engine_;
  VirtualRun::Outcome& outcome_;
  std::deque<Played> played_;
  std::vector<starpu_data_handle_t> registered_;
  std::unordered_map<const Storage*, Data> data_;
  std::map<std::size_t, starpu_data_handle_t> scratch_;
  std::map<const Reservation*, TokenRing<Data>> tokens_;
  StarpuCodelets codelets_{{[](void**, void*) {}, predict_time, predict_energy}};
  Index bytes_moved_ = 0;
};

}  // namespace

void yoke_run_virtually(const VirtualRun& run, const std::string& folder, VirtualRun::Outcome& outcome) {
  if (environment("STARPU_FXT_TRACE").value_or("0") != "0")
    throw InputError("STARPU_FXT_TRACE does not apply to a simulation; YOKE_TRACE does");
  ScopedVariables variables;
  set_up_platform(run.engine, folder, variables);
  variables.set_default("STARPU_SILENT", "1");
  variables.set_default("STARPU_MINIMUM_CLEAN_BUFFERS", "0");

  Player player(run, outcome);
  Player::current = &player;
  std::string name = "yoke", quiet = "--log=root.threshold:error";
  std::array<char*, 3> arguments{name.data(), quiet.data()};
  start_simgrid(2, arguments.data());
  Player::current = nullptr;
  if (player.failure) std::rethrow_exception(player.failure);
  if (!player.has_ended) throw Error("the simulated step never ends: its tasks wait for each other, or for memory");
}

}  // namespace yoke::detail

extern "C" int starpu_main(int /*argc*/, char** /*argv*/) {
  yoke::detail::Player::current->play();
  return 0;
}
