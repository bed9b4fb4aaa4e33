#pragma once

#include "yoke/codelets/loss/tally.hpp"
#include "yoke/training/batch.hpp"
#include "yoke/training/step_graph.hpp"

namespace yoke::detail {

/// The shape of one sample of each input. Throws InputError unless the batch has the model's inputs.
std::vector<Shape> sample_shapes(const Model& model, const Batch& batch);
/// The batch with its lengths and targets as a step takes them. Throws InputError if they do not suit `output`.
Batch checked_batch(const Model& model, const Shape& output, const Batch& batch);

/// All that the host gives a step, on one handle, so that it reaches a device in one transfer.
class StagedBatch {
 public:
  /// The numbers that change from step to step.
  struct Header {
    Index step = 0;
    double rates[rate_count] = {};
    double earlier_share = 0;  ///< of the gradients that were accumulated before this batch's
  };

  /// For checked batches with the types and shapes of `example`, which it then holds. The `shared` arrays have no axis
  /// for the samples.
  StagedBatch(const Runtime& runtime, const Batch& example, const std::vector<Array>& shared = {});

  /// Waits for the steps that read the batch before.
  void write(const Batch& batch, const Header& header, const std::vector<Array>& shared = {}) const;

  /// Gives the graph its step and lengths, and returns the inputs as they were given.
  BatchValues add_to(Graph& graph) const;
  Value rates(Graph& graph) const;
  Value earlier_share(Graph& graph) const;
  const Tensor& shared(int position) const { return arrays_[inputs_ + 2 + position]; }

  Index samples() const { return arrays_[0].shape()[0]; }
  const std::shared_ptr<Storage>& storage() const { return arrays_[0].storage(); }

 private:
  std::size_t inputs_;
  std::vector<Tensor> arrays_;  // the inputs, the targets, the lengths and the shared ones
};

/// Inputs as a model takes them: in its type, and with images channels-last.
std::vector<Value> for_model(const std::vector<Value>& inputs);

}  // namespace yoke::detail
