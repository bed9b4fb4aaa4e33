#pragma once

#include <algorithm>

#include "yoke/codelets/batch/gather.hpp"
#include "yoke/data/dataset.hpp"
#include "yoke/training/step_graph.hpp"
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
    bool training = true;
    bool may_stream = false;  ///< whether the caller keeps `window()` filled; if not, the features are resident
    PlanOptions plan{.shards = "auto"};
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
  bool has_targets() const { return is_corpus_ || targets_.tensor; }
  const Array& targets() const { return targets_.array; }
  const Array& lengths() const { return lengths_.array; }

  /// What the features are gathered from if they are streamed, and otherwise null.
  const Window* window() const { return window_.get(); }

  /// The same handles, visited in other batches and another order.
  Feed reordered(Index batch, std::uint64_t seed) const {
    Feed other = *this;
    other.order_ = {samples(), std::min(batch, samples()), 0, seed, order_.shuffle};
    return other;
  }

  /// Makes every device see what the program has written to the data set's arrays. Nothing may be in flight.
  void refresh();

  /// Adds the gathering of the samples of the graph's step.
  BatchValues add_to(Graph& graph) const;

 private:
  /// An array that steps read where it is, without a copy on the host.
  struct Resident {
    Resident() = default;
    Resident(const Runtime& runtime, Array values);
    /// Takes new values, which may already be in place.
    void replace(const Array& values) const;

    Array array;
    Tensor tensor;
  };

  /// The shape of a sample as it is gathered. A corpus's has its last target too.
  Shape gathered() const { return is_corpus_ ? Shape{sample_.size() + 1} : sample_; }
  void check_positions();
  Array checked_lengths() const;
  Array checked_targets() const;
  std::array<std::uint64_t, 2> checksums() const;

  Model model_;
  Dataset data_;
  Shape sample_, output_;
  BatchOrder order_;
  Augmentation augment_;
  bool is_corpus_;
  bool has_positions_ = true;  // until a check has found none
  std::shared_ptr<const Window> window_;
  Resident features_, scale_, shift_, targets_, lengths_;
  std::array<std::uint64_t, 2> checksums_{};  // of the features, and of the rest
};

}  // namespace yoke::detail
