// What an architecture tells the readers about the data that suits it.

#include <algorithm>
#include <ranges>
#include <utility>

#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/layers/all.hpp"
#include "yoke/layers/network.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/checkpoint_checks.hpp"

namespace yoke {
namespace {

template <class... Types>
bool is_one_of(const Layer& layer) {
  return (... || layer.as<Types>());
}

bool resizes_images(const Layer& layer) {
  return is_one_of<MaxPool2d, AvgPool2d, GlobalAvgPool2d, AdaptiveAvgPool2d, AdaptiveMaxPool2d, Upsample>(layer);
}

ModelSpec::Range reach_of(const std::vector<Layer>& layers) {
  for (const Layer& layer : std::views::reverse(layers)) {
    // The leaky and smooth ReLUs go below zero, but too slowly or too little to be of use there.
    if (is_one_of<Relu, LeakyRelu, Gelu, GeluTanh, Silu>(layer)) return {.least = 0};
    if (is_one_of<Sigmoid, Softmax>(layer)) return {0, 1};
    if (is_one_of<Tanh, Lstm, Gru>(layer)) return {-1, 1};
    const bool keeps_range = is_one_of<Dropout, Flatten, Reshape, SwapAxes>(layer) || resizes_images(layer);
    if (!keeps_range || !layer.from.empty()) break;
  }
  return {};
}

}  // namespace

ModelSpec spec_of(const Architecture& architecture) {
  const std::vector<Layer>& layers = architecture.layers;
  ModelSpec spec{
      .input = architecture.sample(),
      .task = architecture.target_kind(),
      .classes = architecture.classes,
      .preprocess = architecture.preprocess,
      .reach = reach_of(layers),
      .takes_images = !layers.empty() && (is_one_of<Conv2d, ConvTranspose2d>(layers[0]) || resizes_images(layers[0])),
      .loss = architecture.loss};
  for (const auto& [name, shape] : architecture.inputs) spec.inputs.push_back({name, shape});
  if (!architecture.is_complete()) {
    spec.outputs = architecture.head() ? architecture.head()->units : 0;
    if (const Embedding* first = layers.empty() ? nullptr : layers[0].as<Embedding>()) spec.tokens = first->tokens;
    if (spec.tokens > 0 && spec.input.rank() > 0) {
      // Whether it answers for each step decides how its data is read.
      const Shape output = detail::Outline(architecture.with_head(spec.tokens)).outputs[0];
      if (output.rank() == 2) spec.output = {output[0], 0};
    }
    return spec;
  }
  const Shape output = architecture.output();
  spec.tokens = detail::Outline(architecture).tokens;
  const bool has_positions = output.rank() <= 3 && (output[0] == any_steps || detail::io::squeezed(output).rank() > 1);
  if (has_positions) spec.output = output;
  spec.outputs = !has_positions ? output.size() : output.rank() == 3 ? output[0] : output.back();
  return spec;
}

Preprocessing detail::prepared_for(const Architecture& architecture, const Preprocessing& stored) {
  io::Recipe recipe = stored.recipe();
  const ModelSpec before = std::exchange(recipe.model, spec_of(architecture)), &model = recipe.model;
  // Older checkpoints count every value of an output that has several axes.
  const bool counts_all = model.output.rank() > 0 && before.output.rank() == 0 && !recipe.fitted;
  if (before.input != model.input || (recipe.fitted && before.inputs != model.inputs) || before.task != model.task ||
      (before.outputs != model.outputs && !counts_all))
    throw InputError("its preprocessing was made for another model");
  recipe.model.classes = before.classes;
  if (counts_all) recipe.labels = io::stated_label_map(model);
  return Preprocessing(std::move(recipe));
}

}  // namespace yoke
