#pragma once

#include "yoke/data/dataset.hpp"
#include "yoke/layers/model.hpp"
#include "yoke/schedulers/plan.hpp"

namespace yoke {

struct EvaluateOptions {
  Index batch = 256;
  /// Unlike a training's, unset shards are "auto": YOKE_SHARDS describes the training batch.
  PlanOptions plan;
};

/// What one pass over a data set gave.
struct Evaluation {
  Index samples;
  double loss;                         ///< NaN without targets
  double accuracy;                     ///< NaN without targets, and for regression
  Array outputs;                       ///< the last layer's, as [samples, ...] in the model's type; none for a corpus
  std::vector<Array> further_outputs;  ///< of a model that has several
  bool has_probabilities = false;  ///< rather than logits, because the model ends with its loss's sigmoid or softmax
};

/// Runs a model over a data set without training it: dropout is off, and batch norm uses its running statistics.
/// Each `run` uses the model's weights of that moment.
class Evaluator {
 public:
  Evaluator(const Model& model, const Dataset& data, const EvaluateOptions& options = {});
  Evaluator(Evaluator&&) noexcept;
  Evaluator& operator=(Evaluator&&) noexcept;
  ~Evaluator();

  Evaluation run();
  Placement placement() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// One run of an Evaluator.
inline Evaluation evaluate(const Model& model, const Dataset& data, const EvaluateOptions& options = {}) {
  return Evaluator(model, data, options).run();
}

}  // namespace yoke
