#pragma once

#include <string>
#include <vector>

#include "yoke/runtime/device.hpp"
#include "yoke/runtime/shape.hpp"

namespace yoke {

/// What ran where, from executed tasks.
struct Placement {
  struct Row {
    std::string task;                ///< "0.forward" at layer grain; "step" or "shard" for a fused task
    std::vector<std::string> calls;  ///< what the task holds, such as "0.forward conv2d_forward"
    std::string worker;              ///< "cpu3", "cuda0"
    Index tasks;
    double seconds;
    Index bytes_moved;  ///< copied between devices for these tasks
    Device device = Device::cpu;
  };

  std::vector<Row> rows;  ///< in the order of the step
  bool emulated = false;

  Index tasks_on(Device device) const;
  /// The number of tasks on the workers whose name starts with `prefix`, such as "cuda1".
  Index tasks_on(std::string_view prefix) const;
};

/// The table that YOKE_STATS prints.
std::string to_string(const Placement& placement);

}  // namespace yoke
