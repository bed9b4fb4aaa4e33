#include "yoke/runtime/starpu/engine.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <map>
#include <utility>

#include <fmt/core.h>
#include <starpu.h>

#include "yoke/runtime/cuda/cuda_worker.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/simulation/machine_file.hpp"
#include "yoke/runtime/starpu/cpu_worker.hpp"
#include "yoke/runtime/starpu/idle_workers.hpp"
#include "yoke/runtime/starpu/starpu_instance.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/runtime/starpu/submission_codelets.hpp"
#include "yoke/runtime/starpu/transit_pool.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/runtime/team.hpp"
#include "yoke/runtime/trace/trace.hpp"
#include "yoke/runtime/working_set.hpp"

namespace yoke::detail {
namespace {

/// Never destroyed: a Runtime in a static object may outlive any other static.
struct Process {
  std::mutex mutex;
  std::condition_variable stopped;
  std::weak_ptr<Engine> shared;
  Engine* running = nullptr;  // outlives `shared` while the engine stops
  std::atomic<const DescribedMachine*> described = nullptr;
};

Process& process() {
  static auto* const state = new Process;
  return *state;
}

}  // namespace

std::shared_ptr<Engine> Engine::acquire(const RuntimeOptions& options) {
  Process& state = process();
  std::unique_lock lock(state.mutex);
  while (state.running) {
    if (auto engine = state.shared.lock()) {
      lock.unlock();  // `engine` may become the last reference, and stopping takes the lock
      engine->settings_.require_same(options);
      return engine;
    }
    state.stopped.wait(lock);
  }
  Settings settings(options);
  Trace::open(settings.trace);
  state.running = new Engine(std::move(settings));
  state.stopped.notify_all();
  // `exit` destroys no local Runtime, so the report and the models would be lost.
  [[maybe_unused]] static const int at_exit = std::atexit([] {
    const std::scoped_lock exit_lock(process().mutex);
    if (!process().running) return;
    process().running->history_.save();
    process().running->tunings_.save();
    process().running->print_stats();
    Trace::flush();
  });
  return share(state.running);
}

std::shared_ptr<Engine> Engine::acquire(const DescribedMachine& machine) {
  Process& state = process();
  const std::scoped_lock lock(state.mutex);
  if (state.running) throw Error("a machine cannot be simulated while StarPU is running; end every Runtime first");
  // Its timings must neither come from this machine's cache nor get into it.
  Settings settings({.cache = "", .print_stats = false});
  state.running = new Engine(std::move(settings), machine);
  state.described = state.running->described_.get();
  return share(state.running);
}

const DescribedMachine* Engine::described() { return process().described; }

std::shared_ptr<Engine> Engine::share(Engine* engine) {
  std::shared_ptr<Engine> shared(engine, [](Engine* stopping) {
    const std::scoped_lock stop_lock(process().mutex);
    process().described = nullptr;
    delete stopping;
    process().running = nullptr;
    process().stopped.notify_all();
  });
  process().shared = shared;
  return shared;
}

Engine::Engine(Settings settings)
    : settings_(std::move(settings)),
      history_(Cache(settings_.cache), settings_.recalibrate),
      host_memory_(allowed_memory()),
      codelets_(std::make_unique<StarpuCodelets>(submission_entry_points())),
      starpu_(std::make_unique<StarpuInstance>(settings_)) {
  if (const starpu_ssize_t limit = starpu_memory_get_total(STARPU_MAIN_RAM); limit > 0 && !settings_.swaps_to_disk)
    host_memory_ = std::min<std::size_t>(host_memory_, limit * starpu_memory_nodes_get_numa_count());
  for (unsigned node = 0; node < starpu_memory_nodes_get_count(); ++node)
    transit_pools_.push_back(std::make_unique<TransitPool>(node, STARPU_MALLOC_COUNT | STARPU_MALLOC_PINNED));
  list_starpus_workers();
  set_aside_libraries_memory();
  group_workers(starpu_->suits_a_team() && Team::is_possible());
  start_policy_and_profile();
  Trace::describe(workers_, !settings_.slowdowns.empty());
  runners_.resize(workers_.size() + 1);
  // Copies between two host memories are made by their own workers.
  idle_workers_ = std::make_unique<IdleWorkers>(workers_.size(), starpu_memory_nodes_get_numa_count() == 1);
  starpu_pause();
}

Engine::Engine(Settings settings, const DescribedMachine& machine)
    : settings_(std::move(settings)),
      described_(std::make_unique<DescribedMachine>(machine)),
      history_(Cache(settings_.cache), false),
      host_memory_(machine.cpu.memory_bytes()),
      codelets_(std::make_unique<StarpuCodelets>(submission_entry_points())) {
  if (!settings_.slowdowns.empty()) throw InputError("YOKE_EMULATE does not apply to a described machine");
  if (settings_.gpu_multiprocessors)
    throw InputError("YOKE_GPU_SMS does not apply to a described machine; lower its GPU's rates with --set");
  if (settings_.streams_per_gpu != 1) throw InputError("a described GPU has one stream; unset STARPU_NWORKER_PER_CUDA");
  for (int node = 0; node <= machine.gpu.count; ++node)
    transit_pools_.push_back(std::make_unique<TransitPool>(node, 0));
  list_described_workers();
  group_workers(std::ssize(workers_) <= machine.cpu.count);
  start_policy_and_profile();
}

void Engine::start_policy_and_profile() {
  if (const auto added = find_scheduler(settings_.scheduler)) scheduler_ = added->make(*this);
  profile_.emplace(workers_, !settings_.slowdowns.empty());
}

Engine::~Engine() {
  if (described_) return;
  idle_workers_->stop();
  starpu_resume();
  starpu_task_wait_for_all();  // only the last instructions of finished tasks can be left
  team_.reset();
  runners_.clear();
  starpu_.reset();
  history_.save();
  tunings_.save();
  print_stats();
  Trace::flush();
}

void Engine::list_starpus_workers() {
  const std::string processor = cpu_model();
  int cpus = 0, gpus = 0, streams = 0;
  for (int id = 0; id < static_cast<int>(starpu_worker_get_count()); ++id) {
    Worker worker{.hardware = processor, .memory_node = starpu_worker_get_memory_node(id), .slowdown = 1};
    if (starpu_worker_get_type(id) == STARPU_CUDA_WORKER) {
      streams = gpus > 0 && workers_.back().memory_node == worker.memory_node ? streams + 1 : 0;
      worker.name = streams == 0 ? fmt::format("cuda{}", gpus++) : fmt::format("cuda{}.{}", gpus - 1, streams);
      worker.device = Device::cuda;
      if constexpr (with_cuda) worker.hardware = gpu_name(id);
      if (const auto part = settings_.gpu_multiprocessors) worker.hardware += fmt::format(", {} SMs", *part);
    } else {
      if (!settings_.slowdowns.empty()) worker.slowdown = settings_.slowdowns.at(cpus);
      worker.name = fmt::format("cpu{}", cpus++);
      worker.device = Device::cpu;
    }
    workers_.push_back(std::move(worker));
  }
}

/// StarPU keeps the blocks that it has had until a memory is full, so plans that leave room are not enough.
void Engine::set_aside_libraries_memory() {
  std::map<unsigned, std::size_t> shares;  // a GPU's streams are workers with one memory
  for (int id = 0; id < std::ssize(workers_); ++id) shares[workers_[id].memory_node] = memory_of(id) - capacity_of(id);
  for (const auto& [node, bytes] : shares) starpu_memory_allocate(node, bytes, STARPU_MEMORY_OVERFLOW);
}

/// As StarPU numbers them: first the GPUs, each of which takes a core.
void Engine::list_described_workers() {
  const DescribedMachine& machine = *described_;
  const int gpus = std::min(settings_.gpus.count.value_or(machine.gpu.count), machine.gpu.count);
  const int cpus = settings_.cpu_workers.count.value_or(std::max(machine.cpu.count - gpus, 0));
  if (cpus > machine.cpu.count) {
    throw InputError(fmt::format("{}={} asks for more than the described machine's {} cores",
                                 settings_.cpu_workers.name, cpus, machine.cpu.count));
  }
  if (cpus + gpus == 0) throw InputError(fmt::format("{}=0 leaves no worker to run on", settings_.cpu_workers.name));
  for (unsigned gpu = 0; gpu < gpus; ++gpu)
    workers_.push_back({fmt::format("cuda{}", gpu), Device::cuda, "GPU " + machine.gpu.name, gpu + 1, 1});
  for (int cpu = 0; cpu < cpus; ++cpu)
    workers_.push_back({fmt::format("cpu{}", cpu), Device::cpu, "CPU " + machine.cpu.name, STARPU_MAIN_RAM, 1});
}

void Engine::group_workers(bool may_have_team) {
  const auto cpus = static_cast<int>(std::ranges::count(workers_, Device::cpu, &Worker::device));
  const bool has_several_gpus = std::ranges::count(workers_, "cuda1", &Worker::name) > 0;
  for (int id = 0; id < std::ssize(workers_); ++id) {
    const Worker& worker = workers_[id];
    // A shard stays with one memory, so GPUs and emulated workers are each a kind of their own.
    const bool alone = !settings_.slowdowns.empty() || (worker.device == Device::cuda && has_several_gpus);
    const std::string name =
        alone ? worker.name.substr(0, worker.name.find('.')) : std::string(to_string(worker.device));
    auto kind = std::ranges::find(kinds_, name, &WorkerKind::name);
    if (kind == kinds_.end()) {
      kind = kinds_.insert(kind, {name, worker.device, hash_of(worker.hardware, std::lround(worker.slowdown * 1000))});
    }
    kind->workers.push_back(id);
    kind_of_worker_.push_back(static_cast<int>(kind - kinds_.begin()));
  }
  if (cpus > 1 && may_have_team && can_host_team(settings_.scheduler)) {
    const WorkerKind cores = *std::ranges::find(kinds_, Device::cpu, &WorkerKind::device);
    kinds_.push_back({"team", Device::cpu, hash_of(cores.hardware, team_threads(cpus)), cores.workers, true});
  }
}

const std::string& Engine::why_no_gpu() const {
  static const std::string none, not_described = "the described machine has none";
  return !described_ ? starpu_->why_no_gpu() : workers_[0].device == Device::cuda ? none : not_described;
}

int Engine::kind_of(int worker, bool in_team) const {
  const bool is_team = in_team && workers_[worker].device == Device::cpu;
  return is_team ? static_cast<int>(kinds_.size()) - 1 : kind_of_worker_[worker];
}

std::size_t Engine::memory_of(int worker) const {
  if (described_ && workers_[worker].device == Device::cpu) return host_memory_;
  if (described_) {
    const auto limit = settings_.gpu_memory_limits.find(worker);
    return std::min(described_->gpu.memory_bytes(),
                    limit == settings_.gpu_memory_limits.end() ? SIZE_MAX : limit->second);
  }
  const starpu_ssize_t total = starpu_memory_get_total(workers_[worker].memory_node);
  return total > 0 ? total : host_memory_;
}

std::size_t Engine::capacity_of(int worker) const {
  const std::size_t memory = memory_of(worker);
  return is_gpu(worker) && !settings_.gpu_memory_limits.empty() ? memory - libraries_share(memory) : memory;
}

int Engine::first_worker(Device device) const {
  return static_cast<int>(std::ranges::find(workers_, device, &Worker::device) - workers_.begin());
}

bool Engine::is_gpu(int worker) const {
  return workers_[worker].device == Device::cuda ||
         (emulates_gpus() && settings_.gpu_memory_limits.contains(worker - 1));
}

std::optional<std::size_t> Engine::smallest_gpu(Devices devices) const {
  std::optional<std::size_t> least;
  for (const WorkerKind& kind : kinds_) {
    if (is_gpu(kind.workers[0]) && allows(devices, kind.device))
      least = std::min(least.value_or(SIZE_MAX), memory_of(kind.workers[0]));
  }
  return least;
}

double Engine::transfer_time(unsigned from_node, unsigned to_node, std::size_t bytes) {
  if (from_node == to_node) return 0;
  if (const DescribedMachine* machine = described()) {
    const auto [gb_per_s, latency_us] = machine->link(from_node, to_node);
    return latency_us + static_cast<double>(bytes) / (gb_per_s * 1e3);
  }
  const double time =
      starpu_transfer_latency(from_node, to_node) + bytes / starpu_transfer_bandwidth(from_node, to_node);
  return std::isfinite(time) ? time : 0;
}

Runner& Engine::runner(int worker, bool in_team) {
  const WorkerKind& kind = kinds_[kind_of(worker, in_team)];
  std::unique_ptr<Runner>& runner = kind.is_team ? runners_.back() : runners_[worker];
  if (runner) return *runner;
  if (kind.device == Device::cpu) {
    runner = make_cpu_runner(kind.is_team ? team_threads(static_cast<int>(kind.workers.size())) : 1,
                             workers_[worker].slowdown);
  } else if constexpr (with_cuda) {
    runner = make_cuda_runner(*this, worker);
  }
  return *runner;
}

std::shared_ptr<Storage> Engine::scratch(const std::shared_ptr<Engine>& self, std::size_t bytes) {
  constexpr std::size_t smallest = 1 << 16, step = 1 << 24;
  bytes = bytes < step ? std::bit_ceil(std::max(bytes, smallest)) : (bytes + step - 1) / step * step;
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Storage> storage = scratch_[bytes].lock();
  if (!storage) scratch_[bytes] = storage = std::make_shared<Storage>(self, bytes, Storage::Role::scratch);
  return storage;
}

unsigned Engine::admit(int tasks, std::span<const std::uint32_t> worker_mask, bool in_team) {
  if (described_) throw Error("nothing can run on a described machine");
  const std::scoped_lock admission(admission_mutex_);
  change_demand(tasks);
  std::unique_lock lock(mutex_);
  if (in_team != (team_ != nullptr)) {
    drained_.wait(lock, [&] { return tasks_in_flight_ == 0; });
    lock.unlock();
    idle_workers_->wake_all();
    // StarPU deadlocks if it blocks a worker that a policy has looked at since it last asked for a task.
    if (in_team) idle_workers_->await_a_round(kinds_.back().workers);
    team_ = in_team ? std::make_unique<Team>() : nullptr;
    lock.lock();
  }
  if (!in_team) idle_workers_->want(worker_mask, tasks_in_flight_ == 0);
  tasks_in_flight_ += tasks;
  return team_ ? team_->context() : 0;
}

void Engine::retire() {
  const std::scoped_lock lock(mutex_);
  if (--tasks_in_flight_ == 0) drained_.notify_all();
  if (--demand_ == 0) starpu_pause();
}

void Engine::change_demand(int change) {
  if (described_) return;
  const std::scoped_lock lock(mutex_);
  if (demand_ == 0) starpu_resume();
  demand_ += change;
  if (demand_ == 0) starpu_pause();
}

void Engine::print_stats() {
  if (!std::exchange(settings_.print_stats, false)) return;
  std::fflush(stdout);
  const double search = profile_->search_seconds;
  fmt::print(stderr, "{}{}{}{} moved in {} transfers under {}{}\n",
             rank_count() > 1 ? fmt::format("rank {}\n", rank()) : "", to_string(profile_->placement()),
             profile_->notes(), format_bytes(profile_->bytes_moved), profile_->transfers.load(), settings_.scheduler,
             search > 0 ? fmt::format("; {:.2f} s in cuDNN's algorithm search, which is now cached", search) : "");
}

}  // namespace yoke::detail
