#include "yoke/codelets/attention/attention_blocks.hpp"
#include "yoke/codelets/attention/fused_attention.hpp"
#include "yoke/codelets/elementwise/convert.hpp"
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
  const AttentionForm& form = in.form;
  const bool crosses_stacks = form.stacks > form.key_heads;
  const Index along = std::max(form.stacks, form.key_heads), across = std::min(form.stacks, form.key_heads);
  const Index scores = std::min(queries, form.queries) * form.keys,
              most = std::clamp<Index>(most_scores / scores, 1, along);
  T* const work = context.workspace<T>(copies * most * scores);
  for (Index other = 0; other < across; ++other) {
    for (Index first = 0; first < along; first += most) {
      const KeyHeads key_heads{crosses_stacks ? first : other, crosses_stacks ? other : first,
                               std::min(most, along - first), crosses_stacks};
      for_each_block(form, key_heads, queries, [&](const QueryBlock& block) {
        body(BlockProducts<T, RowsOnWarps, CudaContext>(context, in, block), work);
      });
    }
  }
}

}  // namespace

template <class S>
void AttentionForward<S>::cuda(CudaContext& context, In<S> q, In<S> k, In<S> v, In<T, 5> mask, In<Index> step, Out<S> y,
                               Out<T> log_sums, AttentionForm form, Untimed<AttentionFactors> factors) {
  if constexpr (is_narrow<S>) {
    const auto in = inputs_of<S>(q, k, v, mask, step, form, factors.value);
    if (suits_tensor_cores(context, in, {y.data})) {
      if (!cudnn_attend(context, in, y.data, log_sums.data)) flash_attend(context, in, y.data, log_sums.data);
      return;
    }
    call_widened(context, AttentionForward<T>::cuda, q, k, v, mask, step, y, log_sums, form, factors);
  } else {
    for_each_block(context, inputs_of<T>(q, k, v, mask, step, form, factors.value), 1,
                   [&](const auto& block, T* work) { block.forward(y.data, log_sums.data, work); });
  }
}

template <class S>
void AttentionBackward<S>::cuda(CudaContext& context, In<S> q, In<S> k, In<S> v, In<T, 5> mask, In<Index> step, In<S> y,
                                In<T> log_sums, In<S> dy, Out<S> dq, Out<S> dk, Out<S> dv, Out<T> dmask,
                                AttentionForm form, Untimed<AttentionFactors> factors) {
  const AttentionGradients<S> gradients = gradients_of<S>(k, dy, dq, dk, dv, dmask);
  if constexpr (is_narrow<S>) {
    const auto in = inputs_of<S>(q, k, v, mask, step, form, factors.value);
    if (!dmask && suits_tensor_cores(context, in, {y.data, dy.data, dq.data, dk.data, dv.data})) {
      if (!cudnn_attend_back(context, in, y.data, log_sums.data, gradients))
        flash_attend_back(context, in, y.data, log_sums.data, gradients);
      return;
    }
    call_widened(context, AttentionBackward<T>::cuda, q, k, v, mask, step, In<T>(), In<T>(), dy, dq, dk, dv, dmask,
                 form, factors);
  } else {
    for (const Out<T> sum : {k ? dk : dq, dv}) {
      if (sum) check(cudaMemsetAsync(sum.data, 0, sum.size() * sizeof(T), context.stream()), "clearing a gradient");
    }
    for_each_block(context, inputs_of<T>(q, k, v, mask, step, form, factors.value), 2,
                   [&](const auto& block, T* work) { block.backward(gradients, work); });
  }
}

YOKE_INSTANTIATE_WITH_BF16(AttentionForward);
YOKE_INSTANTIATE_WITH_BF16(AttentionBackward);

}  // namespace yoke::detail
