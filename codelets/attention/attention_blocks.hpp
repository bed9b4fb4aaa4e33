#pragma once

#include "yoke/codelets/attention/attention.hpp"
#include "yoke/codelets/matmul/matrix_batch.hpp"
#include "yoke/codelets/support/rows.hpp"

// Attention as matrix products on blocks of queries, for both devices. A device chooses the size of the blocks, and
// runs the loops over their rows.
namespace yoke::detail {

/// Some neighbouring queries, of one head for each of `count` neighbouring key heads. Key heads are numbered through
/// all the stacks.
struct QueryBlock {
  Index first_key_head, count;
  Index member;  ///< which of the heads that share a key head
  Index first_query, queries;
  Index keys;  ///< that the last of the queries sees

  YOKE_HOST_DEVICE Index rows() const { return count * queries; }
};

template <class T>
struct AttentionInputs {
  In<T, 4> q, k, v;
  In<T, 5> mask;
  In<Index> step;
  AttentionForm form;
  AttentionFactors factors;

  Index key_heads() const { return k.extent(0) * k.extent(1); }
  YOKE_HOST_DEVICE Index group_size() const { return q.extent(1) / k.extent(1); }

  /// Visits the blocks of at most `queries` queries that cover some key heads.
  template <class Visit>
  void for_each_block(Index first_key_head, Index count, Index queries, const Visit& visit) const {
    for (Index member = 0; member < group_size(); ++member) {
      for (Index first = 0; first < q.extent(2); first += queries) {
        const Index end = std::min(first + queries, q.extent(2));
        visit(QueryBlock{first_key_head, count, member, first, end - first,
                         form.is_causal ? std::min(end, k.extent(2)) : k.extent(2)});
      }
    }
  }
};

/// One query's scores.
template <class T>
class QueryRow {
 public:
  YOKE_HOST_DEVICE QueryRow(const AttentionInputs<T>& in, const QueryBlock& block, Index row)
      : in_(in), keys_(block.keys), random_(0) {
    const Index head = (block.first_key_head + row / block.queries) * in.group_size() + block.member;
    const Index heads = in.q.extent(1), query = block.first_query + row % block.queries;
    const Index sample = head / heads / in.form.stacks_per_sample;
    seen_ = in.form.is_causal && query < keys_ ? query + 1 : keys_;
    position = (head * in.q.extent(2) + query) * in.k.extent(2);
    if (in.mask) {
      const auto along = [&](int axis, Index index) { return in.mask.extent(axis) == 1 ? 0 : index; };
      mask_ = &in.mask(along(0, sample), along(1, head / heads % in.form.stacks_per_sample), along(2, head % heads),
                       along(3, query), 0);
    }
    if (in.step) {
      random_ = in.factors.dropout.of(in.step[0], sample);
      element_ = position % (in.form.stacks_per_sample * heads * in.q.extent(2) * in.k.extent(2));
    }
  }

  /// Turns products of the query with the keys into probabilities, in place.
  template <class Lanes>
  YOKE_HOST_DEVICE void normalise(T* scores) const {
    const T scale = in_.factors.scale, *mask = mask_;
    if (mask && in_.mask.extent(4) > 1) {
      for_each_along<Lanes>(seen_, [=](Index i) { scores[i] = scores[i] * scale + mask[i]; });
    } else {
      for_each_along<Lanes>(seen_, [=, shift = mask ? *mask : 0](Index i) { scores[i] = scores[i] * scale + shift; });
    }
    const T largest = largest_along<Lanes>(seen_, scores), most = largest == -INFINITY ? 0 : largest;
    const T sum = sum_along<Lanes>(seen_, [=](Index i) { return scores[i] = exp_of_negative(scores[i] - most); });
    const T share = sum == 0 ? 0 : 1 / sum;
    for_each_along<Lanes>(keys_, [=, seen = seen_](Index i) { scores[i] = i < seen ? scores[i] * share : 0; });
  }

  template <class Lanes>
  YOKE_HOST_DEVICE void drop(T* values) const {
    if (!in_.step) return;
    const DropoutMask dropout = in_.factors.dropout;
    const T scale = in_.factors.kept_scale;
    for_each_along<Lanes>(seen_, [=, random = random_, first = element_](Index i) {
      values[i] *= dropout.keeps(random, first + i) ? scale : 0;
    });
  }

  Index position;  ///< of its first score among all the call's

 private:
  const AttentionInputs<T>& in_;
  Index keys_, seen_, element_ = 0;
  const T* mask_ = nullptr;
  Random random_;
};

/// Between the products of the forward pass: turns scores into the weights of the values.
template <class T>
struct WeighValues {
  AttentionInputs<T> in;
  QueryBlock block;
  T* scores;

  template <class Lanes>
  YOKE_HOST_DEVICE void row(Index n) const {
    const QueryRow<T> query(in, block, n);
    query.template normalise<Lanes>(scores + n * block.keys);
    query.template drop<Lanes>(scores + n * block.keys);
  }
};

/// Between those of the backward pass: does the same, and turns the weights' gradients into those of the scores.
template <class T>
struct DifferentiateWeights {
  AttentionInputs<T> in;
  QueryBlock block;
  T *scores, *gradients, *dmask;

  template <class Lanes>
  YOKE_HOST_DEVICE void row(Index n) const {
    const QueryRow<T> query(in, block, n);
    const Index keys = block.keys;
    T *const p = scores + n * keys, *const dp = gradients + n * keys;
    query.template normalise<Lanes>(p);
    query.template drop<Lanes>(dp);
    const T mean = sum_along<Lanes>(keys, [=](Index i) { return p[i] * dp[i]; }), scale = in.factors.scale;
    if (dmask) {
      T* const to = dmask + query.position;
      for (Index i = Lanes::lane(); i < in.k.extent(2); i += Lanes::count) to[i] = i < keys ? p[i] * (dp[i] - mean) : 0;
    }
    for_each_along<Lanes>(keys, [=](Index i) { dp[i] = p[i] * (dp[i] - mean) * scale; });
    query.template drop<Lanes>(p);
  }
};

/// The products of one block. `Rows::run(context, body)` calls `body.row<Lanes>` for each of `body.block`'s rows.
template <class T, class Rows, class WorkerContext>
class BlockProducts {
 public:
  BlockProducts(WorkerContext& context, const AttentionInputs<T>& in, const QueryBlock& block)
      : context_(context), in_(in), block_(block) {}

  /// `work` holds the block's scores.
  void forward(Out<T, 4> y, T* work) const {
    const Stack<T> scores = of_scores(work);
    product(of_queries(in_.q), of_keys(in_.k).transposed(), scores);
    Rows::run(context_, WeighValues<T>{in_, block_, work});
    product(scores, of_keys(in_.v), of_queries(y));
  }

  /// Adds to dk and dv. `work` holds twice the block's scores.
  void backward(In<T, 4> dy, Out<T, 4> dq, Out<T, 4> dk, Out<T, 4> dv, Out<T, 4> dmask, T* work) const {
    const Stack<T> scores = of_scores(work), gradients = of_scores(work + block_.rows() * block_.keys);
    product(of_queries(in_.q), of_keys(in_.k).transposed(), scores);
    product(of_queries(dy), of_keys(in_.v).transposed(), gradients);
    Rows::run(context_, DifferentiateWeights<T>{in_, block_, work, gradients.first.data, dmask.data});
    if (dq) product(gradients, of_keys(in_.k), of_queries(dq));
    if (dk) product(gradients.transposed(), of_queries(in_.q), of_keys(dk), true);
    if (dv) product(scores.transposed(), of_queries(dy), of_keys(dv), true);
  }

 private:
  /// A matrix for each of the block's key heads.
  template <class E>
  struct Stack {
    Matrix<E> first;
    Index step;

    Stack transposed() const { return {first.transposed(), step}; }
  };

  template <class E, Access Mode>
  Stack<E> of_queries(View<E, 4, Mode> x) const {
    const Index head = block_.first_key_head * in_.group_size() + block_.member;
    return {{&x(0, head, block_.first_query, 0), block_.queries, x.extent(3), x.extent(3)},
            in_.group_size() * x.extent(2) * x.extent(3)};
  }
  template <class E, Access Mode>
  Stack<E> of_keys(View<E, 4, Mode> x) const {
    return {{&x(0, block_.first_key_head, 0, 0), block_.keys, x.extent(3), x.extent(3)}, x.extent(2) * x.extent(3)};
  }
  Stack<T> of_scores(T* data) const {
    return {{data, block_.queries, block_.keys, block_.keys}, block_.queries * block_.keys};
  }

  void product(const auto& a, const auto& b, const Stack<T>& c, bool accumulate = false) const {
    multiply(context_, ProductBatch<T>({a.first, b.first, c.first, in_.form.precision, nullptr, accumulate},
                                       block_.count, a.step, b.step, c.step));
  }

  WorkerContext& context_;
  const AttentionInputs<T>& in_;
  QueryBlock block_;
};

}  // namespace yoke::detail
