#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "yoke/runtime/models/history.hpp"
#include "yoke/runtime/models/tuning.hpp"
#include "yoke/runtime/runtime.hpp"
#include "yoke/runtime/settings.hpp"
#include "yoke/runtime/starpu/scheduler.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/runtime/trace/profile.hpp"

namespace yoke::detail {

/// Whether `devices` includes `device`.
constexpr bool allows(Devices devices, Device device) {
  return devices == Devices::all || (devices == Devices::cpu) == (device == Device::cpu);
}

/// A build without CUDA cannot tell. Its only GPUs are described ones, which run every codelet.
inline bool has_body(const Call& call, Device device) {
  return device == Device::cpu || !with_cuda || call.bodies->cuda;
}

struct DescribedMachine;
class IdleWorkers;
class Runner;
class StarpuCodelets;
class StarpuInstance;
class Team;
class TransitPool;

/// Workers that are equally fast, and so share their performance models.
struct WorkerKind {
  std::string name;  ///< "cpu", "cuda", "team", or the worker's own name if it is one of a kind
  Device device;
  std::uint64_t hardware;  ///< keys its performance models
  std::vector<int> workers;
  bool is_team = false;  ///< all CPU workers, acting as one OpenMP team
};

/// The process's one StarPU, and what lasts as long as it does.
class Engine {
 public:
  /// Starts StarPU unless it is running.
  static std::shared_ptr<Engine> acquire(const RuntimeOptions& options);
  /// Makes a described machine the process's, for as long as the result or a Runtime lasts. Steps are then planned and
  /// compiled for it, but StarPU does not start: nothing can be submitted, and tensors hold no values. Throws Error if
  /// StarPU is running.
  static std::shared_ptr<Engine> acquire(const DescribedMachine& machine);
  /// That machine, or null.
  static const DescribedMachine* described();

  const Settings& settings() const { return settings_; }
  const std::vector<Worker>& workers() const { return workers_; }
  /// Empty if there is a CUDA worker.
  const std::string& why_no_gpu() const;
  const std::vector<WorkerKind>& kinds() const { return kinds_; }
  int kind_of(int worker, bool in_team) const;
  std::size_t host_memory() const { return host_memory_; }
  std::size_t memory_of(int worker) const;
  /// The part of it that StarPU may fill. A limit on a GPU's memory must also hold the libraries' code.
  std::size_t capacity_of(int worker) const;
  /// Whether some emulated workers have a small memory, and so stand for GPUs.
  bool emulates_gpus() const { return settings_.slowdowns.size() > 1 && !settings_.gpu_memory_limits.empty(); }
  /// The machine must have such a worker.
  int first_worker(Device device) const;
  /// Whether the worker is a GPU's, or stands for one.
  bool is_gpu(int worker) const;
  /// The memory of the smallest GPU among `devices`, if they hold any.
  std::optional<std::size_t> smallest_gpu(Devices devices) const;
  /// The predicted time to copy between two memory nodes, in microseconds.
  static double transfer_time(unsigned from_node, unsigned to_node, std::size_t bytes);

  /// Null under StarPU's own policies.
  Scheduler* scheduler() const { return scheduler_.get(); }
  History& history() { return history_; }
  Tunings& tunings() { return tunings_; }
  Profile& profile() { return *profile_; }
  StarpuCodelets& codelets() { return *codelets_; }
  TransitPool& transit_pool(unsigned node) { return *transit_pools_[node]; }
  /// Only the worker's own thread may call this.
  Runner& runner(int worker, bool in_team);
  /// A scratch handle of at least this size. Tasks of similar size share one.
  std::shared_ptr<Storage> scratch(const std::shared_ptr<Engine>& self, std::size_t bytes);

  /// Counts tasks that are about to be submitted, and returns the StarPU context for them. The CPU workers are either a
  /// team or separate, so a change between the two waits until nothing is in flight.
  unsigned admit(int tasks, std::span<const std::uint32_t> worker_mask, bool in_team);
  void retire();

  /// Keeps the workers running, which StarPU needs for copying data. They are paused when nothing needs them.
  class Awake {
   public:
    explicit Awake(Engine& engine) : engine_(engine) { engine_.change_demand(1); }
    Awake(const Awake&) = delete;
    Awake& operator=(const Awake&) = delete;
    ~Awake() { engine_.change_demand(-1); }

   private:
    Engine& engine_;
  };

 private:
  explicit Engine(Settings settings);
  Engine(Settings settings, const DescribedMachine& machine);
  ~Engine();
  static std::shared_ptr<Engine> share(Engine* engine);
  void list_starpus_workers();
  void set_aside_libraries_memory();
  void list_described_workers();
  void group_workers(bool may_have_team);
  void start_policy_and_profile();
  void change_demand(int change);
  void print_stats();

  Settings settings_;
  std::unique_ptr<const DescribedMachine> described_;
  History history_;
  Tunings tunings_{Cache(settings_.cache), settings_.recalibrate};
  std::size_t host_memory_;
  std::unique_ptr<StarpuCodelets> codelets_;   // StarPU reads them until it has stopped
  std::unique_ptr<IdleWorkers> idle_workers_;  // likewise
  std::unique_ptr<StarpuInstance> starpu_;
  std::vector<std::unique_ptr<TransitPool>> transit_pools_;  // by memory node
  std::vector<Worker> workers_;
  std::vector<WorkerKind> kinds_;
  std::vector<int> kind_of_worker_;
  std::optional<Profile> profile_;
  std::vector<std::unique_ptr<Runner>> runners_;  // one per worker, then the team's
  std::unique_ptr<Team> team_;
  std::unique_ptr<Scheduler> scheduler_;

  std::mutex admission_mutex_, mutex_;
  std::condition_variable drained_;
  int demand_ = 0, tasks_in_flight_ = 0;
  std::map<std::size_t, std::weak_ptr<Storage>> scratch_;
};

}  // namespace yoke::detail
