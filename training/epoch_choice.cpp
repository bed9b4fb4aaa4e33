#include "yoke/training/epoch_choice.hpp"

#include <utility>

#include <fmt/core.h>

#include "yoke/data/streaming/token_rows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

/// Among the optimiser's state, the last weights where they differ from the best.
const std::string last_prefix = "(last).";

}  // namespace

double value_of(Metric metric, const Scores& s) {
  return std::array{s.loss, s.accuracy, s.balanced_accuracy, s.f1, s.auc, s.rmse, s.mae}[static_cast<int>(metric)];
}

double badness(Metric metric, double value) {
  if (std::isnan(value)) return INFINITY;
  return metric == Metric::loss || metric == Metric::rmse || metric == Metric::mae ? value : -value;
}

void require_validation(const ChoiceOptions& options, const TrainingData& data) {
  if (!options.metric && !options.follows_epochs()) return;
  const Dataset& held = data.validation;
  if (held.size() == 0)
    throw InputError("--metric, --keep best and --patience go by validation samples; add --validation 0.1");

  if (io::corpus_of(held)) {
    if (options.of_epochs() == Metric::loss || options.of_epochs() == Metric::accuracy) return;
    throw InputError(
        fmt::format("--metric {} does not apply to a corpus; use loss or accuracy", to_string(options.of_epochs())));
  }
  // Any outputs show whether the labels allow it.
  const ModelSpec& model = data.preprocessing.model();
  const Dataset some = model.output.rank() > 0 ? held.slice(0, 1) : held;
  const Index outputs = model.task == TargetKind::classify ? model.outputs * some.targets.size() : some.targets.size();
  const Evaluation blank{some.size(), 0, model.task == TargetKind::regress ? NAN : 0,
                         Array(DType::f32, {some.size(), outputs / some.size()})};
  if (!std::isnan(value_of(options.of_epochs(), score(blank, some, data.preprocessing)))) return;
  throw InputError(fmt::format(
      "--metric {} does not apply: {}", to_string(options.of_epochs()),
      model.task == TargetKind::regress ? "the model predicts numbers, so use loss, rmse or mae"
      : options.metric == Metric::auc   ? "it needs one answer for each sample, two classes among the validation "
                                          "samples, and at most 8 million probabilities"
                                        : "the model predicts classes or labels, so use loss, accuracy or f1"));
}

void EpochChoice::restore(const CheckpointSources& earlier, Model& model) {
  best_ = earlier.checkpoint.run->best;
  if (!best_ || options_.keep != Keep::best) return;
  other_weights_ = model.state_dict();
  TensorSources last = earlier.weights;
  for (const auto& [name, values] : earlier.optimizer) {
    if (name.starts_with(last_prefix)) last[name.substr(last_prefix.size())] = values;
  }
  model.load(last);
}

bool EpochChoice::offer(int epoch, const Scores& scores, const Model& model) {
  const Metric metric = options_.of_epochs();
  const double value = value_of(metric, scores);
  if (!options_.follows_epochs() || !(badness(metric, value) < (best_ ? badness(metric, best_->value) : INFINITY)))
    return false;
  best_ = {epoch, value};
  if (options_.keep == Keep::best) other_weights_ = model.state_dict();
  return true;
}

void EpochChoice::finish(Model& model) {
  if (other_weights_.empty() || std::exchange(is_finished_, true)) return;
  model.load_state_dict(std::exchange(other_weights_, model.state_dict()));
}

void EpochChoice::complete(CheckpointSources& sources) const {
  sources.checkpoint.run->best = best_;
  for (const auto& [name, values] : other_weights_) {
    TensorSource& kept = sources.weights.at(name);
    if (std::ranges::equal(read_whole(kept).bytes(), values.bytes())) continue;
    sources.optimizer[last_prefix + name] = is_finished_ ? source_of(values) : std::exchange(kept, source_of(values));
  }
}

}  // namespace yoke::detail
