#include "yoke/codelets/elementwise/convert.hpp"

#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class From, class To>
void convert(CpuContext& context, const From* from, To* to, Index count) {
  for_each(context, count, [=](Index i) { store(to[i], static_cast<float>(from[i])); });
}

template void convert(CpuContext&, const float*, BFloat16*, Index);
template void convert(CpuContext&, const BFloat16*, float*, Index);

}  // namespace yoke::detail
