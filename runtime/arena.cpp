#include "yoke/runtime/arena.hpp"

#include <algorithm>
#include <vector>

namespace yoke::detail {

std::size_t lay_out(std::span<Lifetime> values) {
  // Largest first, each into the lowest gap: small values then fill the holes between large ones.
  std::vector<Lifetime*> by_size, by_offset;
  for (Lifetime& value : values) by_size.push_back(&value);
  std::ranges::stable_sort(by_size, std::greater{}, &Lifetime::bytes);

  std::size_t total = 0;
  for (Lifetime* value : by_size) {
    value->offset = 0;
    for (const Lifetime* other : by_offset) {
      if (other->last_call < value->first_call || value->last_call < other->first_call) continue;
      if (value->offset + value->bytes <= other->offset) break;
      value->offset = std::max(value->offset, other->offset + aligned(other->bytes));
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, value->offset, {}, &Lifetime::offset), value);
    total = std::max(total, value->offset + aligned(value->bytes));
  }
  return total;
}

}  // namespace yoke::detail
