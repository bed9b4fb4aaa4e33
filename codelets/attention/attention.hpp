#pragma once

#include <cmath>

#include "yoke/codelets/elementwise/dropout.hpp"

// y = dropout(softmax(scale * q kᵀ + mask)) v.
//
// Each stack has a matrix of queries for each head, and matrices of keys and values for each key head. Neighbouring
// heads share a key head. A sample has one stack or several, such as the windows of an image. y is [stacks, queries,
// heads, features]. The optional mask is [samples, stacks of a sample, heads, queries, keys], where an extent of 1 is
// broadcast. A query that sees no key gives zeros.
//
// Only the scores of a few queries exist at a time, and the backward pass computes them again. So memory grows with
// the length, not with its square.
namespace yoke::detail {

/// Where the matrices lie in a tensor, in elements. A row's features are neighbours.
struct HeadLayout {
  Index offset, stack, head, step;

  YOKE_HOST_DEVICE Index at(Index stack_number, Index head_number, Index step_number = 0) const {
    return offset + stack_number * stack + head_number * head + step_number * step;
  }
};

struct AttentionForm {
  Index stacks, heads, key_heads, queries, keys, features, value_features;
  HeadLayout q, k, v;
  Index stacks_per_sample;
  int is_causal;  ///< query i sees only the keys up to i
  Precision precision;

  YOKE_HOST_DEVICE Index group_size() const { return heads / key_heads; }
  YOKE_HOST_DEVICE HeadLayout y() const {
    return {0, queries * heads * value_features, value_features, heads * value_features};
  }
  /// Numbers all the queries of a call.
  YOKE_HOST_DEVICE Index row(Index stack, Index head, Index query) const {
    return (stack * heads + head) * queries + query;
  }
  YOKE_HOST_DEVICE Index rows() const { return stacks * heads * queries; }
};

struct AttentionFactors {
  double scale;
  DropoutMask dropout;
  double kept_scale;  ///< of the probabilities that dropout keeps
};

/// What both passes read.
template <class S>
struct AttentionInputs {
  using T = Computed<S>;

  const S *q, *k, *v;
  In<T, 5> mask;
  In<Index> step;
  AttentionForm form;
  AttentionFactors factors;

  YOKE_HOST_DEVICE const T* mask_of(Index stack, Index head, Index query) const {
    const auto along = [&](int axis, Index index) { return mask.extent(axis) == 1 ? 0 : index; };
    return &mask(along(0, stack / form.stacks_per_sample), along(1, stack % form.stacks_per_sample), along(2, head),
                 along(3, query), 0);
  }

  /// What a query's dropout follows from.
  YOKE_HOST_DEVICE std::uint32_t seed_of(Index stack, Index head, Index query) const {
    const Random sample = factors.dropout.of(step[0], stack / form.stacks_per_sample);
    return static_cast<std::uint32_t>(sample.at(form.row(stack % form.stacks_per_sample, head, query)).bits());
  }

  /// A score's factor under dropout. A hash of 64 bits for each would cost a GPU more than the products.
  YOKE_HOST_DEVICE T kept(std::uint32_t seed, std::uint32_t key) const {
    std::uint32_t bits = seed + key * 0x9e3779b9;
    bits = (bits ^ bits >> 16) * 0x21f0aaad;
    bits = (bits ^ bits >> 15) * 0x735a2d97;
    return bits >> 1 >= static_cast<std::uint32_t>(factors.dropout.threshold >> 32) ? T(factors.kept_scale) : 0;
  }
};

/// From the largest score, and the sum of the exponentials below it.
template <class T>
YOKE_HOST_DEVICE void store_log_sum(T* log_sums, const AttentionForm& form, Index row, T most, T sum) {
  const T part = sum == 0 ? 0 : std::log(sum), whole = most + part;
  log_sums[row] = whole;
  log_sums[form.rows() + row] = part - (whole - most);
}

/// The gradients, which are laid out like what they belong to. Null ones are not wanted.
template <class S>
struct AttentionGradients {
  const S* dy;
  S *dq, *dk, *dv;
  Computed<S>* dmask;
};

/// Without `k` and `v`, all three lie in `q`. `step` is given only for dropout. `log_sums`, given only for bf16, is [2,
/// rows]: the logarithm of each softmax's denominator and, if there is a mask, what rounding took from that.
template <class S>
struct AttentionForward {
  using T = Computed<S>;
  static constexpr auto name = "attention_forward";
  static void cpu(CpuContext&, In<S> q, In<S> k, In<S> v, In<T, 5> mask, In<Index> step, Out<S> y, Out<T> log_sums,
                  AttentionForm, Untimed<AttentionFactors>);
  static void cuda(CudaContext&, In<S> q, In<S> k, In<S> v, In<T, 5> mask, In<Index> step, Out<S> y, Out<T> log_sums,
                   AttentionForm, Untimed<AttentionFactors>);
};

/// Each gradient is optional. `dmask` is [stacks, heads, queries, keys], however the mask was broadcast. `y` is given
/// with `log_sums`.
template <class S>
struct AttentionBackward {
  using T = Computed<S>;
  static constexpr auto name = "attention_backward";
  static void cpu(CpuContext&, In<S> q, In<S> k, In<S> v, In<T, 5> mask, In<Index> step, In<S> y, In<T> log_sums,
                  In<S> dy, Out<S> dq, Out<S> dk, Out<S> dv, Out<T> dmask, AttentionForm, Untimed<AttentionFactors>);
  static void cuda(CudaContext&, In<S> q, In<S> k, In<S> v, In<T, 5> mask, In<Index> step, In<S> y, In<T> log_sums,
                   In<S> dy, Out<S> dq, Out<S> dk, Out<S> dv, Out<T> dmask, AttentionForm, Untimed<AttentionFactors>);
};

template <class S>
AttentionInputs<S> inputs_of(In<S> q, In<S> k, In<S> v, In<Computed<S>, 5> mask, In<Index> step,
                             const AttentionForm& form, const AttentionFactors& factors) {
  return {q.data, (k ? k : q).data, (k ? v : q).data, mask, step, form, factors};
}

template <class S>
AttentionGradients<S> gradients_of(In<S> k, In<S> dy, Out<S> dq, Out<S> dk, Out<S> dv, Out<Computed<S>> dmask) {
  return {dy.data, dq.data, (k ? dk : dq).data, (k ? dv : dq).data, dmask.data};
}

}  // namespace yoke::detail
