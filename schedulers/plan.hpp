#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "yoke/runtime/device.hpp"
#include "yoke/runtime/shape.hpp"

namespace yoke {

/// How much of a step one task holds.
enum class Grain {
  automatic,
  layer,  ///< each pass of each layer is a task
  step,   ///< a shard's whole step is a task, with neighbouring layers fused
};

/// Settings that override the planner. Those left unset come from YOKE_GRAIN, YOKE_SHARDS and YOKE_UPDATES.
struct PlanOptions {
  std::optional<Grain> grain;
  /// "auto"; a count; or sizes such as "192,64", each of which may name its workers and repeat: "240@cuda,4x4@cpu".
  std::optional<std::string> shards;
  /// Pins tasks: given a name such as "0.forward", returns "cpu", "cuda", a worker's name, or "" to leave it free.
  std::function<std::string(const std::string& task)> place;
  /// Where weights and optimiser state that do not fit in the GPU may be updated.
  std::optional<Devices> updates;
};

/// How each step is cut into tasks. The StarPU scheduler still places them.
struct Plan {
  struct Shard {
    Index samples;
    std::string workers;  ///< the kind of worker that it was sized for, such as "cpu", "cuda" or "team"; empty for any

    bool operator==(const Shard&) const = default;
  };

  /// What lives where, in bytes, if a step overflows a GPU. State is weights, optimiser state and resident data.
  struct Memory {
    std::size_t gpu_state, gpu_activations, gpu_transit;
    std::size_t host_state;  ///< with a copy of `gpu_state`
    std::size_t host_transit;
    Index recomputed_calls;
    /// The predicted time of one step's updates of the host's state if they all ran there; NaN where they may not.
    double updates_on_cores_us, updates_on_gpu_us;

    std::size_t host_bytes() const { return host_state + host_transit; }
  };

  Grain grain = Grain::step;
  std::vector<Shard> shards;
  int steps_per_task = 1;
  double expected_step_us = 0;
  bool was_measured = false;  ///< whether `expected_step_us` comes from running this plan, or is a prediction
  std::optional<Memory> memory;

  /// The value of YOKE_SHARDS that gives these shards.
  std::string shards_setting() const;
  /// The variables that repeat this plan: "YOKE_GRAIN=step YOKE_SHARDS=1".
  std::string settings() const;
};

std::string_view to_string(Grain grain);
/// The lines that are printed before the first step.
std::string to_string(const Plan::Memory& memory);

}  // namespace yoke
