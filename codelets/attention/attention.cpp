#include "yoke/codelets/attention/attention_blocks.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {
namespace {

struct RowsInTurn {
  static void run(CpuContext&, const auto& body) {
    vectorized([=] {
      for (Index n = 0; n < body.block.rows(); ++n) body.template row<Serial>(n);
    });
  }
};

/// A team shares the key heads. Each thread has `copies` times a block's scores to work in, which stay in its cache.
template <class T, class Body>
void for_each_block(CpuContext& context, const AttentionInputs<T>& in, Index copies, const Body& body) {
  constexpr Index queries = 64;
  const Index size = copies * std::min(queries, in.q.extent(2)) * in.k.extent(2);
  T* const work = context.workspace<T>(context.threads() * size);
  context.parallel_for(in.key_heads(), 1, [&](Index first, Index last, int thread) {
    for (Index head = first; head < last; ++head) {
      in.for_each_block(head, 1, queries, [&](const QueryBlock& block) {
        body(BlockProducts<T, RowsInTurn, CpuContext>(context, in, block), work + thread * size);
      });
    }
  });
}

}  // namespace

template <class T>
void AttentionForward<T>::cpu(CpuContext& context, In<T, 4> q, In<T, 4> k, In<T, 4> v, In<T, 5> mask, In<Index> step,
                              Out<T, 4> y, AttentionForm form, Untimed<AttentionFactors> factors) {
  for_each_block<T>(context, {q, k, v, mask, step, form, factors.value}, 1,
                    [&](const auto& block, T* work) { block.forward(y, work); });
}

template <class T>
void AttentionBackward<T>::cpu(CpuContext& context, In<T, 4> q, In<T, 4> k, In<T, 4> v, In<T, 5> mask, In<Index> step,
                               In<T, 4> dy, Out<T, 4> dq, Out<T, 4> dk, Out<T, 4> dv, Out<T, 4> dmask,
                               AttentionForm form, Untimed<AttentionFactors> factors) {
  for (const Out<T, 4> sum : {dk, dv}) for_each(context, sum ? sum.size() : 0, [=](Index i) { sum[i] = 0; });
  for_each_block<T>(context, {q, k, v, mask, step, form, factors.value}, 2,
                    [&](const auto& block, T* work) { block.backward(dy, dq, dk, dv, dmask, work); });
}

YOKE_INSTANTIATE(AttentionForward);
YOKE_INSTANTIATE(AttentionBackward);

}  // namespace yoke::detail
