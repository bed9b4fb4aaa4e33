#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "yoke/layers/architecture.hpp"
#include "yoke/layers/listing.hpp"
#include "yoke/layers/registry.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/small_file.hpp"
#include "yoke/runtime/support/spellings.hpp"
#include "yoke/runtime/support/strict_json.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::size_t most_mebibytes = 16;
constexpr int deepest_nesting = 64;
const std::vector<std::string> loss_names{"cross_entropy", "mse", "bce"}, upsampling_names{"nearest", "bilinear"};

/// Reads one JSON object. `place` starts each of its errors.
class Object {
 public:
  Object(const Json& json, std::string place) : json_(json), place_(std::move(place)) {
    if (!json.is_object()) fail(fmt::format("it must be an object in braces, not {}", shown(json)));
  }

  [[noreturn]] void fail(const std::string& cause) const { throw InputError(place_ + cause); }

  void allow_only(const std::vector<std::string>& keys) const {
    for (const auto& [key, value] : json_.items()) {
      if (!std::ranges::count(keys, key)) fail(fmt::format("unknown key '{}'; {}", key, detail::suggestion(key, keys)));
    }
  }

  bool has(const char* key) const { return json_.contains(key); }

  const Json& at(const char* key) const {
    if (!has(key)) fail(fmt::format("the key '{}' is missing", key));
    return json_[key];
  }

  void require(bool holds, const char* key, std::string_view what) const {
    if (!holds) fail(fmt::format("'{}' must be {}, not {}", key, what, shown(at(key))));
  }

  void read(const char* key, bool& value) const {
    require(at(key).is_boolean(), key, "true or false");
    value = at(key);
  }

  void read(const char* key, double& value) const {
    require(at(key).is_number(), key, "a number");
    value = at(key);
  }

  void read(const char* key, int& value) const {
    require(is_int(at(key)), key, "a whole number below 2^31");
    value = at(key);
  }

  void read(const char* key, Size2& value) const {
    const Json& json = at(key);
    const bool is_pair = json.is_array() && json.size() == 2 && is_int(json[0]) && is_int(json[1]);
    require(is_pair || is_int(json), key, "a whole number below 2^31, or [height, width]");
    value = is_pair ? Size2(json[0], json[1]) : Size2(json.get<int>());
  }

  void read(const char* key, std::optional<Size2>& value) const { read(key, value.emplace()); }

  void read(const char* key, Shape& value) const {
    const Json& json = at(key);
    require(json.is_array() && json.size() <= Shape::max_rank &&
                std::ranges::all_of(json, [](const Json& extent) { return extent.is_null() || is_int(extent); }),
            key, "a list of whole numbers below 2^31, such as [1, 28, 28]");
    std::vector<Index> extents;
    for (const Json& extent : json) extents.push_back(extent.is_null() ? any_steps : extent.get<Index>());
    value = Shape(extents);
  }

  void read(const char* key, Upsampling& value) const { value = choice<Upsampling>(key, upsampling_names); }

  void read(const char* key, std::string& value) const {
    require(is_name(at(key)), key, "a name in quotes");
    value = at(key);
  }

  void read(const char* key, std::vector<std::string>& value) const {
    const Json names = at(key).is_array() ? at(key) : Json::array({at(key)});
    require(!names.empty() && std::ranges::all_of(names, is_name), key, "a name in quotes, or a list of them");
    value = names;
  }

  template <class Enum>
  Enum choice(const char* key, const std::vector<std::string>& names) const {
    require(at(key).is_string(), key, "a name in quotes");
    const std::string name = at(key);
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) fail(fmt::format("there is no {} '{}'; {}", key, name, detail::suggestion(name, names)));
    return static_cast<Enum>(found - names.begin());
  }

 private:
  static bool is_name(const Json& json) { return json.is_string() && !json.get<std::string>().empty(); }

  static bool is_int(const Json& json) {
    return json.is_number() && std::abs(json.get<double>()) < 0x1p31 &&
           json.get<double>() == std::floor(json.get<double>());
  }

  static std::string shown(const Json& json) {
    const std::string text = json.dump(-1, ' ', true);
    return text.size() > 60 ? text.substr(0, 60) + "..." : text;
  }

  const Json& json_;
  std::string place_;
};

std::vector<Layer> read_layers(const Object& parent, const char* key, const std::string& prefix);

Layer read_layer(const Json& json, const std::string& path) {
  const Object untyped(json, fmt::format("layer {}: ", path));
  untyped.require(untyped.at("type").is_string(), "type", "a name in quotes");
  std::optional<Layer> layer;
  try {
    layer = detail::default_layer(json["type"].get<std::string>());
  } catch (const InputError& error) {
    untyped.fail(error.what());
  }

  const Object object(json, fmt::format("layer {} ({}): ", path, layer->type()));
  const std::vector<Key> keys = layer->keys();
  std::vector<std::string> names{"type", "name", "from"};
  for (const Key& key : keys) names.emplace_back(key.name);
  object.allow_only(names);
  if (object.has("name")) object.read("name", layer->name);
  if (object.has("from")) object.read("from", layer->from);
  for (const Key& key : keys) {
    if (!key.is_required && !object.has(key.name)) continue;
    std::visit(
        [&]<class T>(T* member) {
          if constexpr (std::is_same_v<T, std::vector<Layer>>) {
            *member = read_layers(object, key.name, fmt::format("{}.{}.", path, key.name));
          } else {
            object.read(key.name, *member);
          }
        },
        key.member);
  }
  return *layer;
}

std::vector<Layer> read_layers(const Object& parent, const char* key, const std::string& prefix) {
  parent.require(parent.at(key).is_array(), key, "a list of layers");
  std::vector<Layer> layers;
  for (const Json& json : parent.at(key)) layers.push_back(read_layer(json, prefix + std::to_string(layers.size())));
  return layers;
}

/// Gives the last dense layer the 0 `units` that stand for none given.
void allow_open_head(Json& layers) {
  const auto is_dense = [](const Json& layer) { return layer.contains("type") && layer["type"] == "dense"; };
  const auto head = std::find_if(layers.rbegin(), layers.rend(), is_dense);
  if (head == layers.rend() || head->emplace("units", 0).second || (*head)["units"] != 0) return;
  throw InputError(fmt::format("layer {} (dense): 'units' must be at least 1, or left out", layers.rend() - head - 1));
}

Json parse(std::string_view text) { return detail::parse_typed("it", text, deepest_nesting); }

Json json_of(const Shape& shape) { return std::vector(shape.begin(), shape.end()); }

Json json_of_input(const Shape& shape) {
  Json extents = json_of(shape);
  if (shape[0] == any_steps) extents[0] = nullptr;
  return extents;
}

Json json_of(Upsampling mode) { return upsampling_names[static_cast<int>(mode)]; }

Json json_of(const Size2& size) {
  return size.height == size.width ? Json(size.height) : Json{size.height, size.width};
}

Json json_of(const std::vector<Layer>& layers) {
  Json list = Json::array();
  for (Layer layer : layers) {
    Json& object = list.emplace_back(Json{{"type", layer.type()}});
    if (!layer.name.empty()) object["name"] = layer.name;
    if (!layer.from.empty()) object["from"] = layer.from;
    for (const Key& key : layer.keys()) {
      std::visit(
          [&]<class T>(const T* member) {
            if constexpr (std::is_arithmetic_v<T>) {
              object[key.name] = *member;
            } else if constexpr (std::is_same_v<T, std::optional<Size2>>) {
              if (*member) object[key.name] = json_of(**member);
            } else {
              object[key.name] = json_of(*member);
            }
          },
          key.member);
    }
  }
  return list;
}

}  // namespace

Architecture parse_model(std::string_view json) {
  Json root = parse(json);
  const Object object(root, "");
  object.allow_only({"input", "inputs", "layers", "graph", "loss", "task", "classes", "preprocess"});
  Architecture architecture;
  if (object.has("input")) {
    object.read("input", architecture.input);
    if (architecture.input.rank() == 0)
      object.fail("the input [] must be [features], [steps,features] or [channels,height,width]");
  }
  if (object.has("inputs")) {
    const Object inputs(root["inputs"], "inputs: ");
    object.require(!root["inputs"].empty(), "inputs", "an object of names and shapes");
    for (const auto& [name, shape] : root["inputs"].items())
      inputs.read(name.c_str(), architecture.inputs.emplace_back(NamedInput{name}).shape);
  }
  if (object.has("graph")) architecture.graph = std::make_shared<detail::Listing>(std::move(root["graph"]));
  if (object.has("layers") || !architecture.graph) {
    if (object.at("layers").is_array()) allow_open_head(root["layers"]);
    architecture.layers = read_layers(object, "layers", "");
  }
  if (object.has("loss")) architecture.loss = object.choice<Loss>("loss", loss_names);
  if (object.has("task")) architecture.task = object.choice<TargetKind>("task", detail::spellings::tasks());
  if (object.has("classes")) {
    const Json& classes = root["classes"];
    object.require(classes.is_array() && std::ranges::all_of(classes, &Json::is_string), "classes",
                   "a list of names in quotes");
    architecture.classes = classes;
    object.require(std::set(architecture.classes.begin(), architecture.classes.end()).size() == classes.size(),
                   "classes", "a list of different names");
  }
  if (object.has("preprocess")) {
    Object(root["preprocess"], "preprocess: ").allow_only(detail::spellings::preprocess_keys());
    architecture.preprocess = root["preprocess"].dump();
  }
  if (architecture.is_complete()) architecture.output();
  return architecture;
}

Architecture read_model_file(const std::filesystem::path& file) {
  const std::string what = "model file " + file.string();
  const std::string text = detail::read_small_file(what, file, most_mebibytes);
  return detail::explained(what, [&] { return parse_model(text); });
}

std::string to_json(const Architecture& architecture) {
  if (architecture.forward) {
    throw InputError(
        "a file cannot hold a model's 'forward'; save its weights with write_weights, or make the function a "
        "registered layer");
  }
  if (architecture.loss_function) {
    throw InputError(
        "a file cannot hold a model's 'loss_function'; clear it, and set 'loss' to what the outputs mean, which is mse "
        "for plain values");
  }
  Json root{{"input", json_of_input(architecture.input)},
            {"layers", json_of(architecture.layers)},
            {"loss", loss_names[static_cast<int>(architecture.loss)]},
            {"task", detail::spellings::tasks()[static_cast<int>(architecture.target_kind())]}};
  for (const auto& [name, shape] : architecture.inputs) root["inputs"][name] = json_of_input(shape);
  if (architecture.input.rank() == 0) root.erase("input");
  for (Json& layer : root["layers"]) {
    if (layer["type"] == "dense" && layer["units"] == 0) layer.erase("units");
  }
  if (architecture.graph) root.erase("layers"), root["graph"] = architecture.graph->json();
  if (!architecture.classes.empty()) root["classes"] = architecture.classes;
  if (!architecture.preprocess.empty()) root["preprocess"] = parse(architecture.preprocess);
  return root.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace yoke
