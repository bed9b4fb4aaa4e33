#pragma once

#include "yoke/runtime/task.hpp"

namespace yoke::detail::memory {

/// One of a GPU's tasks, among the runs of a step.
struct Piece {
  std::size_t run;
  std::vector<double> call_us;
  std::size_t moved_bytes;  ///< what it needs of the pool for the values that come or go
};

/// Keeps a GPU busy between its pieces. Values set out for it as early as they can while those in transit take at most
/// `most_bytes`. Where the link leaves time for it, a piece gets a tail, during which StarPU starts the next.
void overlap_pieces(std::span<const Piece> pieces, std::span<Run> runs, std::size_t most_bytes,
                    double link_us_per_byte);

}  // namespace yoke::detail::memory
