#include "yoke/training/predictor.hpp"

#include <list>

#include <fmt/core.h>

#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/layers/network.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/training/checkpoint_sources.hpp"
#include "yoke/training/class_metrics.hpp"
#include "yoke/training/evaluation_parts.hpp"
#include "yoke/training/forward_pass.hpp"

namespace yoke {
namespace {

using namespace detail;

Predictor predictor_of(const CheckpointSources& sources, const Runtime& runtime) {
  return {sources.model(runtime), sources.checkpoint.preprocessing};
}

Prediction classified(const Architecture& architecture, bool gives_probabilities,
                      const std::vector<std::string>& classes, std::vector<double> y) {
  const bool is_binary = y.size() == 1 && architecture.target_kind() == TargetKind::multilabel;
  Index index = std::ranges::max_element(y) - y.begin();  // now, since probabilities can tie at 1
  if (!gives_probabilities) to_probabilities(architecture.loss, y);
  if (is_binary) {
    index = y[0] > 0.5 ? 1 : 0;
    y = {1 - y[0], y[0]};
  }
  return {index, classes.size() == y.size() ? classes[index] : std::to_string(index), y[index], y};
}

/// For a model that answers at each pixel or step: the likeliest class of each, or under bce every probability.
Prediction classified_by_position(const Architecture& architecture, bool gives_probabilities, const ModelSpec& model,
                                  std::vector<double> y) {
  if (model.task == TargetKind::multilabel) {
    if (!gives_probabilities) to_probabilities(architecture.loss, y);
    return {.values = std::move(y)};
  }
  std::vector<double> classes(y.size() / model.outputs);
  for (Index position = 0; double& best : classes) best = static_cast<double>(io::best_output(y, model, position++));
  return {.values = std::move(classes)};
}

}  // namespace

class Predictor::State {
 public:
  State(Model trained, Preprocessing prepared) : model(std::move(trained)), preprocessing(std::move(prepared)) {}

  /// Borrows a pass that suits the batch, or compiles one. A pass that fails is not kept.
  Array run(const Dataset& batch) {
    std::list<ForwardPass> mine;
    std::unique_lock lock(mutex_);
    const auto found = std::ranges::find_if(idle_, [&](const ForwardPass& pass) { return pass.suits(batch); });
    if (found != idle_.end()) mine.splice(mine.end(), idle_, found);
    lock.unlock();

    if (mine.empty()) mine.emplace_back(model, batch);
    Array outputs = mine.front().run(batch);

    lock.lock();
    idle_.splice(idle_.begin(), mine);
    if (idle_.size() > most_idle) mine.splice(mine.end(), idle_, std::prev(idle_.end()));  // destroyed after unlocking
    return outputs;
  }

  const Model model;
  const Preprocessing preprocessing;
  const bool gives_probabilities = Outline(model.architecture(), {}).gives_probabilities;

 private:
  static constexpr std::size_t most_idle = 128;

  std::mutex mutex_;
  std::list<ForwardPass> idle_;  // the most recently used first
};

Predictor::Predictor(const std::filesystem::path& checkpoint) : Predictor(checkpoint, runtime_for_few_samples()) {}

Predictor::Predictor(const std::filesystem::path& checkpoint, const Runtime& runtime)
    : Predictor(predictor_of(open_checkpoint(checkpoint), runtime)) {}

Predictor::Predictor(const Checkpoint& checkpoint) : Predictor(checkpoint, runtime_for_few_samples()) {}

Predictor::Predictor(const Checkpoint& checkpoint, const Runtime& runtime)
    : Predictor(checkpoint.model(runtime), checkpoint.preprocessing) {}

Predictor::Predictor(const Model& model, const Preprocessing& preprocessing)
    : state_(std::make_unique<State>(model, preprocessing)) {}

Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

Prediction Predictor::image(const std::filesystem::path& file) const {
  return interpret(outputs(preprocessing().image(file)))[0];
}

Prediction Predictor::image(const Array& pixels) const { return interpret(outputs(preprocessing().image(pixels)))[0]; }

Prediction Predictor::row(const std::vector<Cell>& cells) const {
  return interpret(outputs(preprocessing().row(cells)))[0];
}

std::vector<Prediction> Predictor::samples(const Array& features) const {
  return interpret(outputs(preprocessing().samples(features)));
}

Array Predictor::outputs(const Dataset& data) const {
  constexpr Index batch = 32;
  if (data.size() == 0) throw InputError("there are no samples to predict for");
  Array all;
  for (Index first = 0; first < data.size(); first += batch) {
    const Dataset some = data.slice(first, std::min(batch, data.size() - first)).resident();
    const Array part = counting_from(first, [&] { return state_->run(some); });
    if (!all) all = Array(part.dtype(), part.shape().sample().batched(data.size()));
    std::ranges::copy(part.bytes(), all.rows(first, part.shape()[0]).bytes().begin());
  }
  return all;
}

std::vector<Prediction> Predictor::interpret(const Array& outputs, std::span<const Origin> origins) const {
  const Architecture& architecture = model().architecture();
  const Array values = preprocessing().in_target_units(outputs);
  std::vector<Prediction> predictions;
  for (Index n = 0; n < values.shape()[0]; ++n) {
    const std::span<double> row = values.rows(n, 1).as<double>();
    if (!std::ranges::all_of(row, [](double value) { return std::isfinite(value); })) {
      const std::string sample = origins.empty() ? fmt::format("sample {}", n)
                                 : origins[n].is_image
                                     ? origins[n].input
                                     : fmt::format("sample {} of {}", origins[n].row, origins[n].input);
      throw Error(fmt::format("the model's outputs for {} are not finite; are its values far too large?", sample));
    }
    std::vector y(row.begin(), row.end());
    predictions.push_back(
        architecture.target_kind() == TargetKind::regress ? Prediction{.values = std::move(y)}
        : preprocessing().model().output.rank() > 0
            ? classified_by_position(architecture, state_->gives_probabilities, preprocessing().model(), std::move(y))
            : classified(architecture, state_->gives_probabilities, preprocessing().classes(), std::move(y)));
  }
  return predictions;
}

const Model& Predictor::model() const { return state_->model; }

const Preprocessing& Predictor::preprocessing() const { return state_->preprocessing; }

}  // namespace yoke
