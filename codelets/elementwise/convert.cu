#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/support/pack.cuh"

namespace yoke::detail {

template <class From, class To>
void convert(CudaContext& context, const From* from, To* to, Index count) {
  map_elements(context, count, [] __device__(float value) { return value; }, to, from);
}

template void convert(CudaContext&, const float*, BFloat16*, Index);
template void convert(CudaContext&, const BFloat16*, float*, Index);

}  // namespace yoke::detail
