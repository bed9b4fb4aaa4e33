// The model file's `preprocess` object, and a whole Recipe as checkpoints store it.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "yoke/data/formats/limits.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/names.hpp"
#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/runtime/support/spellings.hpp"
#include "yoke/runtime/support/strict_json.hpp"

namespace yoke::detail::io {
namespace {

using nlohmann::json;
using spellings::Words;

Words roles() { return {"feature", "label", "ignored"}; }
Words decimals() { return {"point", "comma"}; }
Words date_orders() { return {"dmy", "mdy"}; }
Words resizes() { return {"stretch", "crop"}; }
Words filters() { return {"bilinear", "bicubic"}; }

/// Reads the keys of one JSON object, naming the one that is wrong.
class Reader {
 public:
  Reader(std::string place, const json& object) : place_(std::move(place)), object_(object) {
    if (!object.is_object()) refuse(place_, "must be a JSON object");
  }

  bool has(const char* key) const { return object_.contains(key) && !object_[key].is_null(); }

  /// False if it is absent.
  bool flag(const char* key) const { return has(key) && get<bool>(key); }

  const json& at(const char* key) const {
    if (!has(key)) fail(key, "is missing");
    return object_[key];
  }

  template <class T>
  T get(const char* key) const {
    try {
      return at(key).get<T>();
    } catch (const json::exception&) {
      fail(key, "cannot be " + in_quotes(at(key).dump()));
    }
  }

  template <class Enum>
  Enum choice(const char* key, const Words& names) const {
    const auto found = std::ranges::find(names, get<std::string>(key));
    if (found == names.end()) fail(key, "must be one of " + listed(names));
    return static_cast<Enum>(found - names.begin());
  }

  std::vector<double> numbers(const char* key) const {
    if (!has(key)) return {};
    return at(key).is_number() ? std::vector{get<double>(key)} : get<std::vector<double>>(key);
  }

  [[noreturn]] void fail(std::string_view key, std::string_view cause) const {
    refuse(place_, fmt::format("\"{}\" {}", key, cause));
  }

 private:
  std::string place_;
  const json& object_;
};

/// The keys that a model file's `preprocess` and a stored recipe share.
void read_stated(const Reader& reader, Recipe& recipe) {
  ScalePlan& plan = recipe.scale;
  if (reader.has("scale")) plan.scale = reader.choice<Scale>("scale", spellings::scales());
  if (reader.has("invert")) plan.invert = reader.get<bool>("invert");
  if (reader.has("resize")) recipe.resize.fit = reader.choice<Resize::Fit>("resize", resizes());
  if (reader.has("interpolation")) recipe.resize.filter = reader.choice<Resize::Filter>("interpolation", filters());
  if (reader.has("crop_fraction")) {
    const double fraction = recipe.resize.crop_fraction.emplace(reader.get<double>("crop_fraction"));
    if (!(fraction >= 0.01 && fraction <= 1)) reader.fail("crop_fraction", "must be from 0.01 to 1");
  }
  plan.mean = reader.numbers("mean");
  plan.std = reader.numbers("std");

  const Shape& input = recipe.model.input;
  const Index features = input.rank() == 3 || input.rank() == 0 ? input[0] : input.back();
  for (const auto& [key, count] : {std::pair("mean", std::ssize(plan.mean)), {"std", std::ssize(plan.std)}}) {
    if (count > 1 && input.rank() > 0 && count != features && (input[0] == any_steps || count != input.size())) {
      reader.fail(key, fmt::format("has {} values, but the input {} takes 1 or {}", count, to_string(input), features));
    }
  }
  if (plan.mean.size() > 1 && plan.std.size() > 1 && plan.mean.size() != plan.std.size()) {
    reader.fail("std", "must have as many values as \"mean\"");
  }
  if (std::ranges::any_of(plan.std, [](double value) { return value <= 0; })) reader.fail("std", "must be above zero");
}

void require_sound(std::string_view place, const ModelSpec& model) {
  const Shape& input = model.input;
  const bool is_open = input.rank() == 2 && input[0] == any_steps;
  if (input.rank() == 0 || input.rank() == Shape::max_rank || model.outputs < 1 ||
      std::any_of(input.begin() + is_open, input.end(), [](Index extent) { return extent < 1; })) {
    refuse(place, fmt::format("no model has the input {} and {} outputs", to_string(input), model.outputs));
  }
}

ColumnPlan read_columns(const std::string& place, const json& columns) {
  ColumnPlan plan;
  for (const json& entry : columns) {
    const Reader reader(place + ", a column", entry);
    ColumnUse& use = plan.emplace_back(ColumnUse{reader.get<std::string>("name")});
    if (reader.has("role")) use.role = reader.choice<ColumnUse::Role>("role", roles());
    if (reader.has("categories")) use.categories = reader.get<std::vector<std::string>>("categories");
    if (!std::ranges::is_sorted(use.categories)) reader.fail("categories", "must be sorted");
    use.type = !use.categories.empty() ? ColumnType::category
               : reader.flag("date")   ? ColumnType::date
                                       : ColumnType::number;
    if (reader.has("fill")) use.fill = reader.get<double>("fill");
    if (use.role == ColumnUse::label) use.output = reader.get<Index>("output");
  }
  const Index labels = std::ranges::count(plan, ColumnUse::label, &ColumnUse::role);
  for (const ColumnUse& use : plan) {
    if (use.output < 0 || use.output >= std::max<Index>(labels, 1))
      refuse(place, "a label column's \"output\" is out of range");
  }
  return plan;
}

/// Where a checkpoint predates a key, gives it the meaning that its other keys imply.
void complete_older(const Reader& reader, Recipe& recipe) {
  if (reader.has("first_label") && reader.get<Index>("first_label") == 1) {
    for (std::size_t k = 0; k < recipe.labels.classes.size(); ++k)
      recipe.labels.numbers.push_back(static_cast<double>(k + 1));
  }
  if (const auto names = recipe.table.label_names(); !reader.has("label_columns"))
    recipe.labels.columns = if_distinct(names);
  if (!recipe.fitted || reader.has("has_lengths")) return;
  if (!recipe.layout && recipe.stored_sample.rank() == 1) recipe.layout = Layout::chw;
  const ScalePlan& plan = recipe.scale;
  const bool has_means =
      plan.scale == Scale::standard && !plan.invert && Shape{std::ssize(plan.mean)} == recipe.stored_sample;
  for (std::size_t feature = 0; ColumnUse & use : recipe.table.columns) {
    if (has_means && use.role == ColumnUse::feature && use.categories.empty() && feature < plan.mean.size())
      use.fill = plan.mean[feature];
    feature += use.width();
  }
}

/// What a plan says of the training's values.
json range_of(const ScalePlan& plan) {
  json object{{"scale", name_of(plan.scale)},
              {"white", plan.white},
              {"is_deep", plan.is_deep},
              {"expects_small", plan.expects_small}};
  if (plan.full_scale) object["full_scale"] = *plan.full_scale;
  if (plan.brightness) object["brightness"] = *plan.brightness;
  return object;
}

void read_range(const Reader& reader, ScalePlan& plan) {
  if (reader.has("scale")) plan.scale = reader.choice<Scale>("scale", spellings::scales());
  if (reader.has("full_scale")) plan.full_scale = reader.get<double>("full_scale");
  plan.is_deep = reader.flag("is_deep");
  plan.white = reader.get<double>("white");
  if (plan.white <= 0) reader.fail("white", "must be above zero");
  plan.expects_small = reader.get<bool>("expects_small");
  if (reader.has("brightness")) plan.brightness = reader.get<double>("brightness");
}

json extents(const Shape& shape) { return std::vector<Index>(shape.begin(), shape.end()); }

template <class Enum>
std::string name_in(const Words& names, Enum value) {
  return names[static_cast<int>(value)];
}

}  // namespace

Recipe stated_recipe(const ModelSpec& model, Scale scale) {
  if (model.input.rank() > 0 && model.outputs != 0) require_sound("model", model);
  Recipe recipe{.model = model, .labels = stated_label_map(model)};
  if (!model.preprocess.empty()) {
    const std::string place = "the model file's \"preprocess\"";
    const json object = parse_strictly(place, model.preprocess, limits::json_depth);
    const Reader reader(place, object);
    const Words keys = spellings::preprocess_keys();
    for (const auto& item : object.items()) {
      if (std::ranges::count(keys, item.key()) == 0) reader.fail(item.key(), "is not one of its keys: " + listed(keys));
    }
    read_stated(reader, recipe);
  }
  if (scale != Scale::automatic) recipe.scale.scale = scale;
  if (recipe.scale.scale == Scale::automatic && model.tokens > 0) recipe.scale.scale = Scale::none;
  return recipe;
}

std::string to_json(const Recipe& recipe) {
  json columns = json::array();
  for (const ColumnUse& use : recipe.table.columns) {
    json& entry = columns.emplace_back(json{{"name", use.name}});
    if (use.role != ColumnUse::feature) entry["role"] = name_in(roles(), use.role);
    if (use.role == ColumnUse::label) entry["output"] = use.output;
    if (use.type == ColumnType::date) entry["date"] = true;
    if (use.fill) entry["fill"] = *use.fill;
    if (!use.categories.empty()) entry["categories"] = use.categories;
  }
  const ScalePlan& plan = recipe.scale;
  json object;
  object["input"] = extents(recipe.model.input);
  object["outputs"] = recipe.model.outputs;
  object["task"] = name_in(spellings::tasks(), recipe.model.task);
  if (recipe.model.output.rank() > 0) object["output"] = extents(recipe.model.output);
  for (const auto& [name, shape] : recipe.model.inputs)
    object["inputs"].push_back({{"name", name}, {"shape", extents(shape)}});
  const auto& [separator, decimal, date_order] = recipe.table.conventions;
  if (separator != 0) object["separator"] = static_cast<int>(separator);
  if (decimal) object["decimal"] = name_in(decimals(), *decimal);
  if (date_order) object["date_order"] = name_in(date_orders(), *date_order);
  object["has_lengths"] = recipe.has_lengths;
  object["had_image_files"] = recipe.had_image_files;
  object["fitted"] = recipe.fitted;
  object["columns"] = columns;
  object["stored_sample"] = extents(recipe.stored_sample);
  if (recipe.layout) object["layout"] = name_in(spellings::layouts(), *recipe.layout);
  object["resize"] = name_in(resizes(), recipe.resize.fit);
  object["interpolation"] = name_in(filters(), recipe.resize.filter);
  if (recipe.resize.crop_fraction) object["crop_fraction"] = *recipe.resize.crop_fraction;
  object["classes"] = recipe.labels.classes;
  object["classes_stated"] = !recipe.model.classes.empty();
  object["classes_by_name"] = recipe.labels.by_name;
  object["class_numbers"] = recipe.labels.numbers;
  if (!recipe.labels.columns.empty()) object["label_columns"] = recipe.labels.columns;
  object["invert"] = plan.invert;
  object["mean"] = plan.mean;
  object["std"] = plan.std;
  object.update(range_of(plan));
  for (const ScalePlan& range : recipe.input_ranges) object["input_ranges"].push_back(range_of(range));
  object["target_mean"] = recipe.targets.origin;
  object["target_std"] = recipe.targets.unit;
  return dump(object);
}

Recipe recipe_from_json(std::string_view text) {
  const std::string place = "the stored preprocessing";
  const json object = parse_strictly(place, text, limits::json_depth);
  const Reader reader(place, object);
  Recipe recipe;
  ModelSpec& model = recipe.model;
  model.input = Shape(reader.get<std::vector<Index>>("input"));
  model.outputs = reader.get<Index>("outputs");
  model.task = reader.choice<TargetKind>("task", spellings::tasks());
  require_sound(place, model);
  if (reader.has("output")) model.output = Shape(reader.get<std::vector<Index>>("output"));
  for (const json& entry : reader.has("inputs") ? reader.at("inputs") : json::array()) {
    const Reader input(place + ", an input", entry);
    model.inputs.push_back({input.get<std::string>("name"), Shape(input.get<std::vector<Index>>("shape"))});
  }
  Conventions& conventions = recipe.table.conventions;
  if (reader.has("separator")) conventions.separator = reader.get<char>("separator");
  if (reader.has("decimal")) conventions.decimal = reader.choice<Decimal>("decimal", decimals());
  if (reader.has("date_order")) conventions.date_order = reader.choice<DateOrder>("date_order", date_orders());
  recipe.has_lengths = reader.flag("has_lengths");
  recipe.had_image_files = reader.flag("had_image_files");
  recipe.fitted = reader.get<bool>("fitted");
  recipe.table.columns = read_columns(place, reader.at("columns"));
  recipe.stored_sample = Shape(reader.get<std::vector<Index>>("stored_sample"));
  if (reader.has("layout")) recipe.layout = reader.choice<Layout>("layout", spellings::layouts());

  recipe.labels.classes = reader.get<std::vector<std::string>>("classes");
  recipe.labels.by_name = reader.get<bool>("classes_by_name");
  recipe.labels.numbers = reader.numbers("class_numbers");
  if (reader.has("label_columns")) recipe.labels.columns = reader.get<std::vector<std::string>>("label_columns");
  if (reader.get<bool>("classes_stated")) model.classes = recipe.labels.classes;
  const Index classes = recipe.labels.classes.size();
  const bool is_binary = model.task == TargetKind::multilabel && model.outputs == 1 && classes == 2;
  if (model.task != TargetKind::regress && classes != model.outputs && !is_binary) {
    reader.fail("classes", "must have one name per output");
  }

  if (std::ssize(recipe.labels.numbers) > classes)
    reader.fail("class_numbers", "must have at most one value per class");

  read_stated(reader, recipe);
  read_range(reader, recipe.scale);
  for (const json& entry : reader.has("input_ranges") ? reader.at("input_ranges") : json::array())
    read_range(Reader(place + ", an input's range", entry), recipe.input_ranges.emplace_back());
  if (recipe.input_ranges.size() > model.inputs.size()) reader.fail("input_ranges", "must have one entry per input");

  recipe.targets.origin = reader.numbers("target_mean");
  recipe.targets.unit = reader.numbers("target_std");
  const Index targets = recipe.targets.origin.size();
  if (std::ssize(recipe.targets.unit) != targets || (targets != 0 && targets != model.outputs)) {
    reader.fail("target_mean", "and \"target_std\" must have one value per output");
  }
  complete_older(reader, recipe);
  return recipe;
}

}  // namespace yoke::detail::io
