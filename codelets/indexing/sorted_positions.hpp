#pragma once

#include "yoke/codelets/indexing/positions.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// Every list of positions, one after another, each in the order of its targets and then of j.
struct SortedPositions {
  const std::uint64_t* keys;    ///< list * length + target
  const std::int32_t* sources;  ///< j, or -1 for a position out of range
  const Index* starts;          ///< for each key and one more, the first entry whose key is no less
};

/// The result lies in the workspace.
SortedPositions sort_positions(CudaContext& context, const Positions& positions);

}  // namespace yoke::detail
