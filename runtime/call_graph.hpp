#pragma once

#include <string>
#include <vector>

#include "yoke/runtime/codelet.hpp"
#include "yoke/runtime/runtime.hpp"

namespace yoke {

/// A shard's place in its batch.
struct Samples {
  Index offset, count, batch;
};

namespace detail {

/// One step as plain data: codelet calls and the tensors that they read and write.
///
/// The batch is cut into shards, and the same calls are recorded once for each. A shard's outputs are per sample,
/// unless `sum_over_batch` declares them summed. Whole-batch calls run once, after every shard.
class CallGraph {
 public:
  static constexpr int whole_batch = -1;

  struct Node {
    Call call;
    int shard;
  };
  /// total = parts[0] + parts[1] + ..., with one part from each shard.
  struct Sum {
    std::vector<Tensor> parts;
    Tensor total;
    std::string label;
  };

  /// `fused` allows neighbouring layers to be recorded as one codelet. A step that `overflows` a GPU trades calls for
  /// values that die sooner.
  CallGraph(Runtime runtime, std::vector<Index> shard_sizes, bool fused = false, bool overflows = false);

  int shards() const { return static_cast<int>(shard_sizes_.size()); }
  bool fused() const { return fused_; }
  bool overflows() const { return overflows_; }
  /// Makes the calls that follow belong to a shard, or to `whole_batch`.
  void select(int shard) { shard_ = shard; }
  int selected() const { return shard_; }
  Samples samples() const { return samples(shard_); }
  Samples samples(int shard) const;
  /// Describes the calls that follow. A label is a name such as "0.forward".
  void label(std::string label, Phase phase = Phase::other, double flops = 0);

  /// A value that lives within the step. It must be written before it is read.
  Tensor temporary(DType dtype, const Shape& shape) const;
  /// The sum of `partial` over all shards, in a fixed order. Every shard must ask for its sums in the same order.
  Tensor sum_over_batch(const Tensor& partial);

  void add(Call call);
  template <Codelet K, class... Arguments>
  void call(const Arguments&... arguments) {
    add(make_call<K>(arguments...));
  }

  /// Records `K<float>` or `K<double>`, as `dtype` says. `Extra` follows that template argument.
  template <template <class...> class K, class... Extra, class... Arguments>
  void call(DType dtype, const Arguments&... arguments) {
    dtype == DType::f64 ? call<K<double, Extra...>>(arguments...) : call<K<float, Extra...>>(arguments...);
  }

  /// Offers one kernel for the calls from position `first` to the last so far, in preference to earlier offers.
  void fuse_from(std::size_t first, const FusedKernel& kernel);

  const Runtime& runtime() const { return runtime_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Sum>& sums() const { return sums_; }

 private:
  Runtime runtime_;
  std::vector<Index> shard_sizes_;
  bool fused_, overflows_;
  int shard_ = 0;
  std::string label_;
  Phase phase_ = Phase::other;
  double flops_ = 0;
  std::vector<Node> nodes_;
  std::vector<Sum> sums_;
  std::vector<std::size_t> next_sum_;  // per shard
};

}  // namespace detail
}  // namespace yoke
