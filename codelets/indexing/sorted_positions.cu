#include <bit>

#include <cub/device/device_radix_sort.cuh>

#include "yoke/codelets/indexing/sorted_positions.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

SortedPositions sort_positions(CudaContext& context, const Positions& positions) {
  const Index entries = positions.stored.size(), distinct = positions.lists() * positions.length;
  const Index count = positions.stored.extent(1), inner = positions.stored.extent(2);
  auto *keys = context.workspace<std::uint64_t>(entries), *sorted_keys = context.workspace<std::uint64_t>(entries);
  auto *sources = context.workspace<std::int32_t>(entries), *sorted_sources = context.workspace<std::int32_t>(entries);
  Index* starts = context.workspace<Index>(distinct + 1);

  for_each(context, entries, [=] __device__(Index entry) {
    const Index row = entry / inner, position = positions.stored[entry];
    keys[entry] = positions.list_of(row / count, entry % inner) * positions.length + positions.target(position);
    sources[entry] = positions.is_valid(position) ? row % count : -1;
  });

  std::size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    check(cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, sorted_keys, sources, sorted_sources, entries, 0,
                                          std::bit_width<std::uint64_t>(distinct), context.stream()),
          "sorting positions");
  };
  sort(nullptr);
  sort(context.workspace<std::byte>(bytes));

  for_each(context, distinct + 1, [=] __device__(std::uint64_t key) {
    Index low = 0;
    for (Index high = entries; low < high;) {
      const Index middle = (low + high) / 2;
      sorted_keys[middle] < key ? low = middle + 1 : high = middle;
    }
    starts[key] = low;
  });
  return {sorted_keys, sorted_sources, starts};
}

}  // namespace yoke::detail
