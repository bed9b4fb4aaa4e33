#pragma once

#include "yoke/schedulers/workload.hpp"

namespace yoke {

/// How far two devices' results for one call lie apart, as a fraction of the largest value in the tensor.
struct Difference {
  enum class Pass { output, gradient, update };

  std::string label, codelet;
  Pass pass;
  double value;  ///< infinite if only one device gave a finite number
};

namespace detail {

/// Runs each call of one step on two workers. Both get the inputs that `reference` computed, so rounding does not pile
/// up, and a difference belongs to the call that shows it. Calls that one of them cannot run are left out.
std::vector<Difference> compare_workers(const Workload& workload, Index batch, Grain grain, int reference, int other);

}  // namespace detail
}  // namespace yoke
