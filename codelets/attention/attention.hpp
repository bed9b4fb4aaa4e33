#pragma once

#include "yoke/codelets/elementwise/dropout.hpp"

// y = dropout(softmax(scale * q kᵀ + mask)) v.
//
// q and y are [stacks, heads, queries, features], and k and v [stacks, key heads, keys, features]. Neighbouring heads
// share a key head. A sample has one stack or several, such as the windows of an image. The optional mask is [samples,
// stacks of a sample, heads, queries, keys], where an extent of 1 is broadcast. A query that sees no key gives zeros.
//
// Only the scores of a few queries exist at a time, and the backward pass computes them again. So memory grows with
// the length, not with its square.
namespace yoke::detail {

/// What the time of a call depends on, apart from the shapes.
struct AttentionForm {
  int stacks_per_sample;
  int is_causal;  ///< query i sees only the keys up to i
  Precision precision;
};

struct AttentionFactors {
  double scale;
  DropoutMask dropout;
  double kept_scale;  ///< of the probabilities that dropout keeps
};

/// `step` is given only for dropout.
template <class T>
struct AttentionForward {
  static constexpr auto name = "attention_forward";
  static void cpu(CpuContext&, In<T, 4> q, In<T, 4> k, In<T, 4> v, In<T, 5> mask, In<Index> step, Out<T, 4> y,
                  AttentionForm, Untimed<AttentionFactors>);
  static void cuda(CudaContext&, In<T, 4> q, In<T, 4> k, In<T, 4> v, In<T, 5> mask, In<Index> step, Out<T, 4> y,
                   AttentionForm, Untimed<AttentionFactors>);
};

/// Each gradient is optional. `dmask` is [stacks, heads, queries, keys], however the mask was broadcast.
template <class T>
struct AttentionBackward {
  static constexpr auto name = "attention_backward";
  static void cpu(CpuContext&, In<T, 4> q, In<T, 4> k, In<T, 4> v, In<T, 5> mask, In<Index> step, In<T, 4> dy,
                  Out<T, 4> dq, Out<T, 4> dk, Out<T, 4> dv, Out<T, 4> dmask, AttentionForm, Untimed<AttentionFactors>);
  static void cuda(CudaContext&, In<T, 4> q, In<T, 4> k, In<T, 4> v, In<T, 5> mask, In<Index> step, In<T, 4> dy,
                   Out<T, 4> dq, Out<T, 4> dk, Out<T, 4> dv, Out<T, 4> dmask, AttentionForm, Untimed<AttentionFactors>);
};

}  // namespace yoke::detail
