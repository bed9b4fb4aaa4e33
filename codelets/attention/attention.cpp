#include "yoke/codelets/attention/attention_blocks.hpp"
#include "yoke/codelets/elementwise/convert.hpp"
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
  const AttentionForm& form = in.form;
  const Index size = copies * std::min(queries, form.queries) * form.keys;
  T* const work = context.workspace<T>(context.threads() * size);
  context.parallel_for(form.stacks * form.key_heads, 1, [&](Index first, Index last, int thread) {
    for (Index head = first; head < last; ++head) {
      for_each_block(form, {head / form.key_heads, head % form.key_heads, 1, false}, queries,
                     [&](const QueryBlock& block) {
                       body(BlockProducts<T, RowsInTurn, CpuContext>(context, in, block), work + thread * size);
                     });
    }
  });
}

}  // namespace

template <class S>
void AttentionForward<S>::cpu(CpuContext& context, In<S> q, In<S> k, In<S> v, In<T, 5> mask, In<Index> step, Out<S> y,
                              Out<T> log_sums, AttentionForm form, Untimed<AttentionFactors> factors) {
  if constexpr (is_narrow<S>) {
    call_widened(context, AttentionForward<T>::cpu, q, k, v, mask, step, y, log_sums, form, factors);
  } else {
    for_each_block(context, inputs_of<T>(q, k, v, mask, step, form, factors.value), 1,
                   [&](const auto& block, T* work) { block.forward(y.data, log_sums.data, work); });
  }
}

template <class S>
void AttentionBackward<S>::cpu(CpuContext& context, In<S> q, In<S> k, In<S> v, In<T, 5> mask, In<Index> step, In<S>,
                               In<T>, In<S> dy, Out<S> dq, Out<S> dk, Out<S> dv, Out<T> dmask, AttentionForm form,
                               Untimed<AttentionFactors> factors) {
  if constexpr (is_narrow<S>) {
    call_widened(context, AttentionBackward<T>::cpu, q, k, v, mask, step, In<T>(), In<T>(), dy, dq, dk, dv, dmask, form,
                 factors);
  } else {
    for (const Out<T> sum : {k ? dk : dq, dv}) for_each(context, sum ? sum.size() : 0, [=](Index i) { sum[i] = 0; });
    for_each_block(context, inputs_of<T>(q, k, v, mask, step, form, factors.value), 2, [&](const auto& block, T* work) {
      block.backward(gradients_of<S>(k, dy, dq, dk, dv, dmask), work);
    });
  }
}

YOKE_INSTANTIATE_WITH_BF16(AttentionForward);
YOKE_INSTANTIATE_WITH_BF16(AttentionBackward);

}  // namespace yoke::detail
