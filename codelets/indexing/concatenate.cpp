#include "yoke/codelets/indexing/concatenate.hpp"

#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

void Concatenate::cpu(CpuContext& context, In<void, 2> a, In<void, 2> b, In<void, 2> c, In<void, 2> d, Out<void, 2> y) {
  const std::size_t element = size_of(y.dtype);
  context.parallel_for(y.extent(0), team_grain / (y.extent(1) + 1) + 1, [&](Index first, Index last, int) {
    auto* to = static_cast<std::byte*>(y.data) + first * y.extent(1) * element;
    for (Index row = first; row < last; ++row) {
      for (const In<void, 2>* part : {&a, &b, &c, &d}) {
        if (!*part) continue;
        const std::size_t bytes = part->extent(1) * element;
        std::memcpy(to, static_cast<const std::byte*>(part->data) + row * bytes, bytes);
        to += bytes;
      }
    }
  });
}

}  // namespace yoke::detail
