#include "yoke/runtime/arena.hpp"

#include <algorithm>
#include <vector>

namespace yoke::detail {
namespace {

/// Puts each value into the lowest gap from `start` on, and returns the end of the highest.
std::size_t first_fit(std::span<Lifetime* const> values, std::size_t start) {
  std::vector<Lifetime*> by_offset;
  std::size_t end = start;
  for (Lifetime* value : values) {
    value->offset = start;
    for (const Lifetime* other : by_offset) {
      if (other->last_call < value->first_call || value->last_call < other->first_call) continue;
      if (value->offset + value->bytes <= other->offset) break;
      value->offset = std::max(value->offset, other->offset + aligned(other->bytes));
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, value->offset, {}, &Lifetime::offset), value);
    end = std::max(end, value->offset + aligned(value->bytes));
  }
  return end;
}

}  // namespace

std::size_t lay_out(std::span<Lifetime> values, std::size_t group) {
  // Largest first, so that small values fill the holes between large ones.
  std::vector<Lifetime*> by_size;
  for (Lifetime& value : values) by_size.push_back(&value);
  std::ranges::stable_sort(by_size, std::greater{}, &Lifetime::bytes);

  std::size_t total = 0;
  for (std::size_t first = 0; first < by_size.size(); first += group)
    total = first_fit(std::span(by_size).subspan(first, std::min(group, by_size.size() - first)), total);
  return total;
}

}  // namespace yoke::detail
