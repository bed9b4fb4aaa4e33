#include "yoke/data/load.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>

#include <fmt/core.h>
#include <isa-l/crc64.h>

#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/holdout.hpp"
#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/data/streaming/image_files.hpp"
#include "yoke/data/synthetic.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/support/spellings.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke {
namespace {

using namespace detail::io;

/// As `read_samples`, and also "synthetic:N".
Samples open_source(const DataSource& source, const ModelSpec& model, Split preferred, Notes& notes) {
  constexpr std::string_view prefix = detail::spellings::synthetic;
  const std::string name = source.path.string();
  if (!name.starts_with(prefix)) return read_samples(source, preferred, notes);
  Index count = 0;
  const char* const end = name.data() + name.size();
  if (std::from_chars(name.data() + prefix.size(), end, count).ptr != end || count < 1) {
    refuse(name, "the number of samples must be a whole number from 1, as in synthetic:1024");
  }
  const Dataset data =
      synthetic_dataset({.samples = count, .shape = model.input, .outputs = model.outputs, .task = model.task});
  const Array labels = data.targets.converted(DType::f64).reshaped({count, data.targets.size() / count});
  return {.name = name,
          .format = "synthetic",
          .file = name,
          .features = data.features,
          .labels = {.source = name, .numbers = labels}};
}

void require_labels(const Samples& samples) {
  if (samples.labels) return;
  const std::string_view remedy = samples.format == "csv"      ? "pass --label-column or --labels"
                                  : samples.format == "images" ? "put each class in a folder of its own"
                                                               : "pass --labels";
  const std::string& reason = samples.labels.why_none;
  refuse(samples.name, fmt::format("has no labels{}{}; {}", reason.empty() ? "" : ", as ", reason, remedy));
}

std::string report(std::string_view what, const Samples& samples, const Dataset& data) {
  std::string text = fmt::format("{} ({}): {} {} of shape {}", samples.name, samples.format, data.size(), what,
                                 to_string(data.features.shape().sample()));
  if (data.targets && !data.classes.empty())
    text += fmt::format(", {} classes: {}", data.classes.size(), listed(data.classes));
  return text;
}

/// Decodes the image files of these parts of one source into memory, unless they are to be streamed.
void settle_streaming(Streaming streaming, std::initializer_list<Shaped*> parts, Notes& notes) {
  const Shaped& first = **parts.begin();
  if (!first.data.stream) return;
  Index samples = 0;
  for (const Shaped* part : parts) samples += part->data.size();
  const std::size_t bytes =
      samples * first.data.features.shape().sample().size() * size_of(first.data.features.dtype());
  const std::size_t memory = detail::allowed_memory();
  if (streaming == Streaming::automatic ? bytes <= memory / 4 : streaming == Streaming::no) {
    for (Shaped* part : parts) part->data = part->data.resident();
  } else if (samples > 1) {
    notes.remarks.push_back(fmt::format("{}: streamed; decoded, the images would take {} of this machine's {}",
                                        first.name, detail::format_bytes(bytes), detail::format_bytes(memory)));
  }
}

/// Applies a finished recipe to samples whose columns have been taken.
Dataset apply(Recipe recipe, const Samples& samples, const DataSource& source, bool labelled, Notes& notes) {
  Array targets;
  if (labelled) {
    require_labels(samples);
    if (!recipe.fitted) {
      // Sorting the names gives the training's order only if none is absent.
      const auto found = implied_classes(samples.labels);
      if (!samples.labels.numbers && recipe.model.classes.empty() && found < recipe.model.outputs) {
        refuse(samples.name, fmt::format("has {} of the model's {} classes, and bare weights do not say which; add "
                                         "\"classes\" to the model file",
                                         *found, recipe.model.outputs));
      }
      recipe.labels = fit_label_map(samples.labels, recipe.model, notes);
    }
    targets = targets_from(samples.labels, recipe.labels, recipe.model);
  }
  Shaped shaped = shape_samples(recipe, samples, source.layout);
  settle_streaming(source.stream, {&shaped}, notes);
  shaped.data.targets = targets;
  return finish(recipe, shaped, notes);
}

LoadedData load(const DataSource& source, const Recipe& recipe, bool labelled) {
  LoadedData loaded;
  Samples samples = open_source(source, recipe.model, Split::test, loaded.notes);
  require_applicable(source, samples);
  take_columns(recipe, source, labelled, samples, loaded.notes);
  loaded.data = apply(recipe, samples, source, labelled, loaded.notes);
  loaded.notes.remarks.push_back(report("samples", samples, loaded.data));
  for (Index n = 0; n < samples.size(); ++n) {
    loaded.origins.push_back(samples.images.empty() ? Origin{samples.file.string(), n}
                                                    : Origin{samples.images[n], 0, true});
  }
  return loaded;
}

/// Keeps the first `limit` samples. Images beyond it are never decoded.
void keep_first(Index limit, Samples& samples, Array& targets, const LabelMap& map, Notes& notes) {
  if (limit >= samples.size()) return;
  if (targets.dtype() == DType::i32) {
    const std::span<const std::int32_t> classes = targets.as<std::int32_t>();
    std::set<std::int32_t> lost(classes.begin() + limit, classes.end());
    for (const std::int32_t kept : classes.first(limit)) lost.erase(kept);
    std::vector<std::string> names;
    names.reserve(lost.size());
    for (const std::int32_t index : lost) names.push_back(map.classes[index]);
    if (!names.empty())
      notes.warnings.push_back(fmt::format("--limit {} leaves no sample of class {}", limit, listed(names)));
  }
  if (!samples.images.empty()) {
    std::vector<Index> kept(limit);
    std::iota(kept.begin(), kept.end(), 0);
    samples.images = samples.images.selected(kept);
  }
  for (Array* array : {&samples.features, &samples.lengths, &targets}) {
    if (*array) *array = array->rows(0, limit);
  }
}

/// Targets far from unit size would take a network very long to reach.
Moments fit_targets(const Recipe& recipe, const Array& targets) {
  if (recipe.model.task != TargetKind::regress || recipe.scale.scale != Scale::standard) return {};
  Moments found = moments(targets, {}, recipe.model.outputs);
  const bool is_far = std::ranges::any_of(found.mean, [](double mean) { return std::abs(mean) > 10; }) ||
                      std::ranges::any_of(found.std, [](double spread) { return spread > 10 || spread < 0.1; });
  return is_far ? found : Moments{};
}

/// Image files count as they are stored, so that a run may stream them at one time and hold them at another.
std::string fingerprint_of(const Dataset& data) {
  std::uint64_t sum = data.stream ? checksum_of(dynamic_cast<const ImageFiles&>(*data.stream).paths()) : 0;
  for (const Array& array : {data.features, data.targets, data.lengths}) {
    if (array)
      sum = crc64_ecma_refl(sum, reinterpret_cast<const unsigned char*>(array.bytes().data()), array.bytes().size());
  }
  return fmt::format("{:016x}", sum);
}

Dataset load_test(DataSource source, const Recipe& recipe, const LoadOptions& options, Notes& notes) {
  const bool is_given = !options.test.empty();
  if (is_given) source.path = options.test;
  source.labels = options.test_labels;
  source.split.reset();
  source.layout.reset();
  // The recipe knows the columns, by name where it can.
  source.label_columns.clear();
  source.ignore_columns.clear();
  Samples samples = open_source(source, recipe.model, Split::test, notes);
  take_columns(recipe, source, true, samples, notes);
  if (!is_given && !samples.labels) {
    notes.remarks.push_back(samples.name + ": the test split has no labels, so it is not used");
    return {};
  }
  Dataset test = apply(recipe, samples, source, true, notes);
  notes.remarks.push_back(report("test samples", samples, {.features = test.features, .stream = test.stream}));
  return test;
}

void require_sound(const LoadOptions& options) {
  if (options.limit && *options.limit < 1)
    throw InputError(fmt::format("--limit must be at least 1, not {}", *options.limit));
  if (!(options.validation >= 0 && options.validation < 1)) {
    throw InputError(fmt::format("--validation must be a fraction from 0 to below 1, not {}", options.validation));
  }
  if (options.test.empty() && !options.test_labels.empty()) throw InputError("--test-labels needs --test");
}

}  // namespace

TrainingData load_training(const DataSource& source, const ModelSpec& model, const LoadOptions& options) {
  require_sound(options);
  Recipe recipe = stated_recipe(model, options.scale);
  Notes notes;
  Samples samples = open_source(source, model, Split::train, notes);
  require_applicable(source, samples);

  if (samples.table)
    recipe.columns = plan_columns(*samples.table, source, {.may_guess = model.task == TargetKind::classify}, notes);
  take_columns(recipe, source, true, samples, notes);
  require_labels(samples);
  recipe.labels = fit_label_map(samples.labels, model, notes);
  Array targets = targets_from(samples.labels, recipe.labels, model);
  if (options.limit) keep_first(*options.limit, samples, targets, recipe.labels, notes);

  recipe.layout = source.layout;
  recipe.stored_sample = samples.features ? samples.features.shape().sample() : image_shape(recipe, samples);
  Shaped train = shape_samples(recipe, samples, source.layout);
  samples.features = {};
  train.data.targets = targets;
  Shaped validation{.name = train.name, .source = train.source};
  if (options.validation > 0) {
    Holdout parts = hold_out(train.data, options.validation, options.seed);
    train.data = std::move(parts.kept);
    validation.data = std::move(parts.held);
  }

  const std::string fingerprint_of_files = train.data.stream ? fingerprint_of(train.data) : "";
  settle_streaming(source.stream, {&train, &validation}, notes);

  recipe.scale = fit_scale(recipe.scale, train);
  recipe.targets = fit_targets(recipe, train.data.targets);
  recipe.fitted = true;
  TrainingData result{.train = finish(recipe, train, notes), .preprocessing = Preprocessing(recipe)};
  result.fingerprint = fingerprint_of_files.empty() ? fingerprint_of(result.train) : fingerprint_of_files;
  notes.remarks.push_back(report("training samples", samples, result.train));
  if (options.validation > 0) {
    result.validation = finish(recipe, validation, notes);
    notes.remarks.push_back(fmt::format("{} more are held out for validation", result.validation.size()));
  }
  if (!options.test.empty() || (samples.has_test_split && source.labels.empty())) {
    result.test = load_test(source, recipe, options, notes);
  }
  notes.remarks.push_back(describe(recipe.scale));
  if (!recipe.targets.mean.empty()) notes.remarks.emplace_back("targets are standardised, and so is the loss");
  result.notes = std::move(notes);
  return result;
}

LoadedData load_labelled(const DataSource& source, const Preprocessing& preprocessing) {
  return load(source, preprocessing.recipe(), true);
}

LoadedData load_inputs(const DataSource& source, const Preprocessing& preprocessing) {
  return load(source, preprocessing.recipe(), false);
}

}  // namespace yoke
