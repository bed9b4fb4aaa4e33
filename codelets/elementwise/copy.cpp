#include "yoke/codelets/elementwise/copy.hpp"

#include <algorithm>

namespace yoke::detail {

void CopyBytes::cpu(CpuContext& context, In<std::uint8_t> x, Out<std::uint8_t> y) {
  constexpr Index grain = 1 << 18;
  context.parallel_for(y.size(), grain,
                       [&](Index first, Index last, int) { std::copy(x.data + first, x.data + last, y.data + first); });
}

}  // namespace yoke::detail
