#pragma once

#include <memory>
#include <string>
#include <vector>

#include "yoke/runtime/codelet.hpp"
#include "yoke/runtime/device.hpp"
#include "yoke/runtime/placement.hpp"
#include "yoke/runtime/runtime_options.hpp"

namespace yoke {

namespace detail {
class Engine;
class Execution;
}  // namespace detail

/// One of StarPU's workers: a core, or a stream of a GPU.
struct Worker {
  std::string name;  ///< "cpu3", "cuda0", and "cuda0.1" for that GPU's second stream
  Device device;
  std::string hardware;
  unsigned memory_node;
  double slowdown;  ///< above 1 under YOKE_EMULATE
};

/// Totals since StarPU started. A steady training step adds no allocation.
struct Counters {
  Index allocations;  ///< tensors, workspaces and library objects, on any device
  Index transfers;
  Index bytes_moved;
  double tuning_seconds;  ///< spent in cuDNN's algorithm search, whose results are kept for later runs
};

/// A reference to the process's one StarPU, which starts with the first Runtime and stops when the last one and every
/// Tensor are gone. Thread-safe. Copies share their `submit`, `wait` and errors; separately made ones do not.
class Runtime {
 public:
  /// Throws InputError if a STARPU_ or YOKE_ variable is wrong or leaves no worker.
  /// `devices` limits `submit` and the models made on this Runtime.
  explicit Runtime(Devices devices = Devices::all);
  /// Also throws InputError if StarPU is already running, and was started otherwise than `options` ask.
  explicit Runtime(const RuntimeOptions& options, Devices devices = Devices::all);

  /// Every worker of the process, by StarPU's id.
  const std::vector<Worker>& workers() const;
  /// Whether the process has such a worker, whatever `devices` allows.
  bool has(Device device) const;
  /// Whether YOKE_EMULATE made the workers.
  bool emulated() const;
  Devices devices() const { return devices_; }

  /// Submits one call of a codelet as a task. It runs after earlier tasks that it shares tensors with.
  template <Codelet K, class... Arguments>
  void submit(const Arguments&... arguments) const {
    submit_call(detail::make_call<K>(arguments...));
  }
  /// Waits for what `submit` was given, and rethrows the first error of a body.
  void wait() const;

  /// What ran where in the whole process.
  Placement placement() const;
  Counters counters() const;

  const std::shared_ptr<detail::Engine>& engine() const { return engine_; }

 private:
  void submit_call(detail::Call call) const;

  std::shared_ptr<detail::Engine> engine_;
  Devices devices_;
  std::shared_ptr<detail::Execution> execution_;
};

}  // namespace yoke
