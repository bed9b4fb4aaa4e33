#include "yoke/codelets/attention/attention_blocks.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

template <class Body>
struct RowOnWarp {
  Body body;
  __device__ void operator()(Index n) const { body.template row<Warp>(n); }
};

struct RowsOnWarps {
  template <class Body>
  static void run(CudaContext& context, const Body& body) {
    for_each_row(context, body.block.rows(), RowOnWarp<Body>{body});
  }
};

/// A block takes as many key heads as keep its scores below a bound, and has `copies` times those to work in.
template <class T, class Body>
void for_each_block(CudaContext& context, const AttentionInputs<T>& in, Index copies, const Body& body) {
  constexpr Index queries = 256, most_scores = 1 << 24;
  const Index scores = std::min(queries, in.q.extent(2)) * in.k.extent(2);
  const Index heads = std::clamp<Index>(most_scores / scores, 1, in.key_heads());
  T* const work = context.workspace<T>(copies * heads * scores);
  for (Index first = 0; first < in.key_heads(); first += heads) {
    in.for_each_block(first, std::min(heads, in.key_heads() - first), queries, [&](const QueryBlock& block) {
      body(BlockProducts<T, RowsOnWarps, CudaContext>(context, in, block), work);
    });
  }
}

}  // namespace

template <class T>
void AttentionForward<T>::cuda(CudaContext& context, In<T, 4> q, In<T, 4> k, In<T, 4> v, In<T, 5> mask, In<Index> step,
                               Out<T, 4> y, AttentionForm form, Untimed<AttentionFactors> factors) {
  for_each_block<T>(context, {q, k, v, mask, step, form, factors.value}, 1,
                    [&](const auto& block, T* work) { block.forward(y, work); });
}

template <class T>
void AttentionBackward<T>::cuda(CudaContext& context, In<T, 4> q, In<T, 4> k, In<T, 4> v, In<T, 5> mask, In<Index> step,
                                In<T, 4> dy, Out<T, 4> dq, Out<T, 4> dk, Out<T, 4> dv, Out<T, 4> dmask,
                                AttentionForm form, Untimed<AttentionFactors> factors) {
  for (const Out<T, 4> sum : {dk, dv}) {
    if (sum) check(cudaMemsetAsync(sum.data, 0, sum.size() * sizeof(T), context.stream()), "clearing a gradient");
  }
  for_each_block<T>(context, {q, k, v, mask, step, form, factors.value}, 2,
                    [&](const auto& block, T* work) { block.backward(dy, dq, dk, dv, dmask, work); });
}

YOKE_INSTANTIATE(AttentionForward);
YOKE_INSTANTIATE(AttentionBackward);

}  // namespace yoke::detail
