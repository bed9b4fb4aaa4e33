#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "yoke/runtime/dtype.hpp"

namespace yoke::detail {

/// A machine as a file describes it. Times are microseconds.
struct DescribedMachine {
  struct Load {
    double flops = 0, bytes = 0;
    DType arithmetic = DType::f32;
  };
  struct Timing {
    double us;
    Load load;
  };
  /// By a call's codelet and operands.
  using Timings = std::map<std::string, Timing>;

  /// Equal cores, or equal GPUs.
  struct Processors {
    std::string name;
    int count = 0;
    double memory_gib = 0;                  ///< the host's, or what StarPU may use of each GPU's
    std::map<DType, double> gflops;         ///< of one; a type that is missing has the rate of f32
    double memory_gb_per_s = 0;             ///< of one
    std::optional<double> shared_gb_per_s;  ///< of all the cores together, beyond their caches
    double task_us = 0, handle_us = 0, call_us = 0;
    Timings timings, team_timings;

    std::size_t memory_bytes() const { return static_cast<std::size_t>(memory_gib * (1 << 30)); }
    /// The time of the flops or of the bytes at one processor's rates, whichever is longer.
    double roofline_us(const Load& load) const;
    /// A timing, were its roofline `roofline_us` instead. Starting the call takes as long as before.
    double scaled_us(const Timing& timing, double roofline_us) const;
  };
  /// Each direction has this speed to itself.
  struct Link {
    double gb_per_s = 0, latency_us = 0;
  };

  std::string note;
  Processors cpu, gpu;
  Link host_link;                 ///< between the host and each GPU
  std::optional<Link> peer_link;  ///< between each two GPUs; without one their copies pass through the host

  /// Between two different memories. The host's is 0, and the GPUs' follow.
  Link link(unsigned from, unsigned to) const;
};

/// Each of `changes`, such as "gpu.memory_gib=16", replaces a number of the file, and the timings follow a changed
/// rate. Throws InputError, naming the key.
DescribedMachine read_machine_file(const std::filesystem::path& file, const std::vector<std::string>& changes = {});
/// The text of such a file.
std::string to_json(const DescribedMachine& machine);

}  // namespace yoke::detail
