#pragma once

#include "yoke/codelets/conv/convolution.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

/// dw and db from the sums of each block, which are [block][filter][tap, then bias]. `db` may be null.
template <class T>
void add_up_blocks(CudaContext& context, const Convolution& conv, const T* partial, int blocks, T* dw, T* db) {
  const int patch = conv.patch(), count = conv.filters * (patch + 1);
  for_each_row(context, count, [=] __device__(int i) {
    T sum = 0;
#pragma unroll 8
    for (int block = Warp::lane(); block < blocks; block += Warp::count) sum += partial[block * count + i];
    sum = Warp::sum(sum);
    const int filter = i / (patch + 1), tap = i % (patch + 1);
    if (Warp::lane() == 0 && (tap < patch || db)) (tap < patch ? dw[filter * patch + tap] : db[filter]) = sum;
  });
}

}  // namespace yoke::detail
