#pragma once

#include "yoke/schedulers/memory/homes.hpp"

namespace yoke::detail::memory {

/// What one GPU computes, in order, and what its memory holds meanwhile besides the resident values.
struct Residency {
  /// One run of a call.
  struct Event {
    int call;
    int before;              ///< the call that needs it, if it is a recomputation; otherwise the same
    std::vector<int> stays;  ///< for each of the call's uses; negative for a resident value
  };

  /// The events from one to another, both included, during which a value is in the GPU.
  struct Stay {
    int value;
    int version;  ///< a new one starts whenever a value is computed again
    int first, last;
    bool is_fetched = false;
    bool is_evicted = false;  ///< whether the value is still needed after it
    bool is_changed = false;  ///< whether the host lacks what it ends with
  };

  struct Version {
    bool is_shared;  ///< something else than this GPU's calls of this step uses the value
    bool travels;    ///< if not, it has one stay
  };

  std::vector<Event> events;
  std::vector<Stay> stays;
  std::vector<Version> versions;
  std::size_t peak_bytes = 0;
};

/// What decides between keeping, recomputing and moving a value.
struct Prices {
  std::span<const double> call_us;  ///< on the GPU
  double link_us_per_byte;
  std::size_t longest_recomputation;  ///< in calls, whose values are in memory together
};

/// Plays the calls of one GPU. Whenever their values exceed `budget`, it frees those that cost least to get back, for
/// the bytes and the time that they free: by computing them again, or through the host. It exceeds the budget only
/// where nothing can be freed. With no budget every value travels, so that the GPU needs room for only one call.
///
/// This is dynamic tensor rematerialisation (Kirisame et al., 2021), done ahead of time and with a link to the host.
Residency plan_residency(const StepCalls& step, const Homes& homes, int gpu, std::size_t budget, const Prices& prices);

}  // namespace yoke::detail::memory
