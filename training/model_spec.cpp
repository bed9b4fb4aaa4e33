// What an architecture tells the readers about the data that suits it.

#include <algorithm>
#include <ranges>
#include <utility>

#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/checkpoint_checks.hpp"

namespace yoke {
namespace {

bool is_one_of(const Layer& layer, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, layer.type()) > 0;
}

ModelSpec::Range reach_of(const std::vector<Layer>& layers) {
  for (const Layer& layer : std::views::reverse(layers)) {
    // The leaky and smooth ReLUs go below zero, but too slowly or too little to be of use there.
    if (is_one_of(layer, {"relu", "leaky_relu", "gelu", "silu"})) return {.least = 0};
    if (is_one_of(layer, {"sigmoid", "softmax"})) return {0, 1};
    if (is_one_of(layer, {"tanh", "lstm", "gru"})) return {-1, 1};
    const bool keeps_range =
        is_one_of(layer, {"dropout", "flatten", "reshape", "upsample"}) || layer.type().ends_with("pool2d");
    if (!keeps_range) break;
  }
  return {};
}

}  // namespace

ModelSpec spec_of(const Architecture& architecture) {
  const std::vector<Layer>& layers = architecture.layers;
  ModelSpec spec{.input = architecture.sample(),
                 .task = architecture.target_kind(),
                 .classes = architecture.classes,
                 .preprocess = architecture.preprocess,
                 .reach = reach_of(layers),
                 .takes_images = !layers.empty() && layers[0].type().ends_with("2d")};
  for (const auto& [name, shape] : architecture.inputs) spec.inputs.push_back({name, shape});
  if (!architecture.is_complete()) {
    spec.outputs = architecture.head() ? architecture.head()->units : 0;
    return spec;
  }
  const Shape output = architecture.output();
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
