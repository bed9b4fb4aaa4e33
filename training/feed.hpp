#pragma once

#include <algorithm>

#include "yoke/codelets/batch/gather.hpp"
#include "yoke/data/dataset.hpp"
#include "yoke/layers/model.hpp"
#include "yoke/layers/recorder.hpp"
#include "yoke/training/train_options.hpp"

namespace yoke::detail {

struct Window;

/// A data set on StarPU handles, in its stored type, from which codelets gather each step's batch.
class Feed {
 public:
  struct Options {
    Index batch;
    bool shuffle = false;
    std::uint64_t seed = 0;
    Augmentation augment;
    bool needs_targets = true;
    bool may_stream = false;  ///< whether the caller keeps `window()` filled; if not, the features are resident
  };

  /// One shard of a batch, as the model's codelets take it.
  struct Batch {
    Tensor x, targets, lengths;
  };

  /// Throws InputError if the data does not suit the model.
  Feed(const Model& model, const Dataset& data, const Options& options);

  Index samples() const { return order_.samples; }
  /// The wanted batch, or all the samples if there are fewer.
  Index batch() const { return order_.batch; }
  Index steps_per_epoch() const { return divide_up(samples(), batch()); }
  /// The size of an epoch's short last batch, or zero if it has none.
  Index remainder() const { return samples() % batch(); }
  /// The shape of one sample, in the model's terms.
  const Shape& sample() const { return sample_; }
  bool has_targets() const { return static_cast<bool>(targets_); }

  /// What the features are gathered from if they are streamed, and otherwise null.
  const Window* window() const { return window_.get(); }

  /// The same handles, visited in other batches and another order.
  Feed reordered(Index batch, std::uint64_t seed) const {
    Feed other = *this;
    other.order_ = {samples(), std::min(batch, samples()), 0, seed, order_.shuffle};
    return other;
  }

  /// Overwrites the arrays that this feed was made from with others of the same types and shapes.
  void refill(const Dataset& data) const;

  /// Records the gathering of the graph's selected shard.
  Batch record(CallGraph& graph, const Tensor& step) const;

 private:
  DType dtype_;
  Shape sample_;
  BatchOrder order_;
  Augmentation augment_;
  std::shared_ptr<const Window> window_;
  Tensor features_, scale_, shift_, targets_, lengths_;
};

}  // namespace yoke::detail
