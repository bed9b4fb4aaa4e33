#include "yoke/layers/listing.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "yoke/layers/listed_calls.hpp"
#include "yoke/layers/network.hpp"

namespace yoke::detail {
namespace {

using Json = nlohmann::ordered_json;

template <class Action>
auto reading(const Action& action) {
  try {
    return action();
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("the model's 'graph' is malformed: {}", error.what()));
  }
}

ModelParameter parameter_of(const Json& entry, DType real) {
  const std::string name = entry.at("name"), kind = entry.at("kind");
  const Shape shape = listed_shape(entry.at("shape"));
  ModelParameter parameter{name, name.substr(0, name.rfind('.')), {shape, real, Batching::shared}};
  if (kind == "buffer") {
    parameter.is_trained = false;
    parameter.type.dtype = listed_dtype(entry.at("dtype"), real);
  } else if (kind == "filters" && shape.rank() >= 3) {
    parameter.type.layout = MemoryLayout::channels_last(shape.rank(), 1);
  } else if (kind != "parameter") {
    throw InputError(fmt::format("{} of shape {} cannot be of the kind '{}'", name, to_string(shape), kind));
  }
  return parameter;
}

}  // namespace

Listing::Listing(Json json) : json_(std::move(json)) {
  reading([&] {
    if (json_.contains("tied")) tied_ = json_["tied"];
    if (!json_.contains("head")) return;
    const std::string name = json_["head"];
    const std::vector<ModelParameter> all = parameters(DType::f32);
    const auto weight = std::ranges::find(all, Architecture::Head{name}.name_of("weight"), &ModelParameter::name);
    if (weight == all.end() || weight->type.shape.rank() != 2)
      throw InputError(fmt::format("the model's head '{}' has no matrix of weights", name));
    head_ = {name, weight->type.shape[0]};
    head_inputs_ = weight->type.shape[1];
  });
}

std::vector<ModelParameter> Listing::parameters(DType real) const {
  std::vector<ModelParameter> all;
  reading([&] {
    for (const Json& entry : json_.at("tensors")) all.push_back(parameter_of(entry, real));
  });
  for (ModelParameter& parameter : all) {
    if (head_ && head_->has(parameter.name)) parameter.init = Init::for_fan_in(head_inputs_);
  }
  return all;
}

std::shared_ptr<const Listing> Listing::with_head(Index units) const {
  Json json = json_;
  for (Json& entry : json["tensors"]) {
    if (head_->has(entry["name"]) && !entry["shape"].empty()) entry["shape"][0] = units;
  }
  return std::make_shared<Listing>(std::move(json));
}

std::vector<Value> Listing::apply(Scope& scope, const std::vector<Value>& inputs) const {
  Network& network = scope.network();
  Graph& graph = network.graph;
  std::unordered_map<std::string, Value> values;
  for (std::size_t i = 0; i < inputs.size(); ++i) values[fmt::format("%input{}", i)] = inputs[i];
  for (const ModelParameter& parameter : parameters(graph.real()))
    values["%%" + parameter.name] = network.declare(parameter);
  const FindValue find = [&](const std::string& name) {
    const auto found = values.find(name);
    if (found == values.end()) throw InputError(fmt::format("there is no value '{}' so far", name));
    return found->second;
  };

  return reading([&] {
    const Json& pass = json_.at(scope.training() ? "training" : "evaluation");
    int count = 0;
    for (const Json& layer : pass.at("layers")) {
      const std::string &path = layer.at("name").get_ref<const std::string&>(),
                        &type = layer.at("type").get_ref<const std::string&>();
      graph.origin = {path, type, Phase::forward};
      Network::Applied applied{.path = path, .type = type, .first_node = graph.nodes.size()};
      naming_layer(path, type, [&] {
        check_name(path);
        for (const Json& call : layer.at("calls"))
          applied.output = values[fmt::format("%{}", count++)] = apply_listed_call(call, scope, find);
        if (!applied.output) throw InputError("it computes nothing");
      });
      applied.end_node = graph.nodes.size();
      network.layers.push_back(applied);
    }
    std::vector<Value> outputs;
    for (const Json& name : pass.at("outputs")) outputs.push_back(find(name));
    return outputs;
  });
}

}  // namespace yoke::detail
