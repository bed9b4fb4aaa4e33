#pragma once

#include "yoke/codelets/attention/attention.hpp"
#include "yoke/codelets/matmul/matrix_batch.hpp"
#include "yoke/codelets/support/rows.hpp"

// Attention as matrix products on blocks of queries, for both devices. A device chooses the size of the blocks, and
// runs the loops over their rows.
namespace yoke::detail {

/// `count` key heads: neighbours in one stack, or the same one of neighbouring stacks.
struct KeyHeads {
  Index stack, first, count;
  bool crosses_stacks;
};

/// Some neighbouring queries, of one head for each of some key heads.
struct QueryBlock {
  KeyHeads key_heads;
  Index member;  ///< which of the heads that share a key head
  Index first_query, queries;
  Index keys;  ///< that the last of the queries sees

  YOKE_HOST_DEVICE Index rows() const { return key_heads.count * queries; }
};

/// Visits the blocks of at most `queries` queries that cover some key heads.
template <class Visit>
void for_each_block(const AttentionForm& form, const KeyHeads& key_heads, Index queries, const Visit& visit) {
  for (Index member = 0; member < form.group_size(); ++member) {
    for (Index first = 0; first < form.queries; first += queries) {
      const Index end = std::min(first + queries, form.queries);
      visit(QueryBlock{key_heads, member, first, end - first, form.is_causal ? std::min(end, form.keys) : form.keys});
    }
  }
}

/// One query's scores.
template <class T>
class QueryRow {
 public:
  YOKE_HOST_DEVICE QueryRow(const AttentionInputs<T>& in, const QueryBlock& block, Index row)
      : in_(in), keys_(block.keys) {
    const KeyHeads& key_heads = block.key_heads;
    const Index further = row / block.queries, query = block.first_query + row % block.queries;
    const Index stack = key_heads.stack + (key_heads.crosses_stacks ? further : 0);
    const Index head =
        (key_heads.first + (key_heads.crosses_stacks ? 0 : further)) * in.form.group_size() + block.member;
    seen_ = in.form.is_causal && query < keys_ ? query + 1 : keys_;
    number = in.form.row(stack, head, query);
    if (in.mask) mask_ = in.mask_of(stack, head, query);
    if (in.step) seed_ = in.seed_of(stack, head, query);
  }

  /// Turns products of the query with the keys into probabilities, in place. `log_sums` may be null.
  template <class Lanes>
  YOKE_HOST_DEVICE void normalise(T* scores, T* log_sums) const {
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
    if (log_sums && Lanes::lane() == 0) store_log_sum(log_sums, in_.form, number, most, sum);
  }

  template <class Lanes>
  YOKE_HOST_DEVICE void drop(T* values) const {
    if (in_.step) for_each_along<Lanes>(seen_, [=, in = in_, seed = seed_](Index i) { values[i] *= in.kept(seed, i); });
  }

  Index number;  ///< among all the call's

 private:
  const AttentionInputs<T>& in_;
  Index keys_, seen_;
  const T* mask_ = nullptr;
  std::uint32_t seed_ = 0;
};

/// Between the products of the forward pass: turns scores into the weights of the values.
template <class T>
struct WeighValues {
  AttentionInputs<T> in;
  QueryBlock block;
  T *scores, *log_sums;

  template <class Lanes>
  YOKE_HOST_DEVICE void row(Index n) const {
    const QueryRow<T> query(in, block, n);
    query.template normalise<Lanes>(scores + n * block.keys, log_sums);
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
    query.template normalise<Lanes>(p, nullptr);
    query.template drop<Lanes>(dp);
    const T mean = sum_along<Lanes>(keys, [=](Index i) { return p[i] * dp[i]; }), scale = in.factors.scale;
    if (dmask) {
      T* const to = dmask + query.number * in.form.keys;
      for (Index i = Lanes::lane(); i < in.form.keys; i += Lanes::count) to[i] = i < keys ? p[i] * (dp[i] - mean) : 0;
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
      : context_(context), in_(in), form_(in.form), block_(block) {}

  /// `work` holds the block's scores.
  void forward(T* y, T* log_sums, T* work) const {
    const Stack<T> scores = of_scores(work);
    product(as_queries(in_.q), as_keys(in_.k).transposed(), scores);
    Rows::run(context_, WeighValues<T>{in_, block_, work, log_sums});
    product(scores, as_values(in_.v), as_outputs(y));
  }

  /// Adds to dk and dv. `work` holds twice the block's scores.
  void backward(const AttentionGradients<T>& g, T* work) const {
    const Stack<T> scores = of_scores(work), gradients = of_scores(work + block_.rows() * block_.keys);
    product(as_queries(in_.q), as_keys(in_.k).transposed(), scores);
    product(as_outputs(g.dy), as_values(in_.v).transposed(), gradients);
    Rows::run(context_, DifferentiateWeights<T>{in_, block_, work, gradients.first.data, g.dmask});
    if (g.dq) product(gradients, as_keys(in_.k), as_queries(g.dq));
    if (g.dk) product(gradients.transposed(), as_queries(in_.q), as_keys(g.dk), true);
    if (g.dv) product(scores.transposed(), as_outputs(g.dy), as_values(g.dv), true);
  }

 private:
  /// A matrix for each of the block's key heads.
  template <class E>
  struct Stack {
    Matrix<E> first;
    Index step;

    Stack transposed() const { return {first.transposed(), step}; }
  };

  template <class E>
  Stack<E> by_query(E* data, const HeadLayout& layout, Index features) const {
    const auto& [stack, first, count, crosses_stacks] = block_.key_heads;
    return {{data + layout.at(stack, first * form_.group_size() + block_.member, block_.first_query), block_.queries,
             features, layout.step},
            crosses_stacks ? layout.stack : form_.group_size() * layout.head};
  }
  template <class E>
  Stack<E> by_key(E* data, const HeadLayout& layout, Index features) const {
    const auto& [stack, first, count, crosses_stacks] = block_.key_heads;
    return {{data + layout.at(stack, first), block_.keys, features, layout.step},
            crosses_stacks ? layout.stack : layout.head};
  }
  auto as_queries(auto* data) const { return by_query(data, form_.q, form_.features); }
  auto as_outputs(auto* data) const { return by_query(data, form_.y(), form_.value_features); }
  auto as_keys(auto* data) const { return by_key(data, form_.k, form_.features); }
  auto as_values(auto* data) const { return by_key(data, form_.v, form_.value_features); }
  Stack<T> of_scores(T* data) const {
    return {{data, block_.queries, block_.keys, block_.keys}, block_.queries * block_.keys};
  }

  void product(const auto& a, const auto& b, const Stack<T>& c, bool accumulate = false) const {
    multiply(context_, ProductBatch<T>({a.first, b.first, c.first, form_.precision, nullptr, accumulate},
                                       block_.key_heads.count, a.step, b.step, c.step));
  }

  WorkerContext& context_;
  const AttentionInputs<T>& in_;
  const AttentionForm& form_;
  QueryBlock block_;
};

}  // namespace yoke::detail
