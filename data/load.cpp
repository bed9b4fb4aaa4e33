#include "yoke/data/load.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/data/formats/image_codecs.hpp"
#include "yoke/data/formats/sources.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/fit.hpp"
#include "yoke/data/preprocessing/holdout.hpp"
#include "yoke/data/preprocessing/statistics.hpp"
#include "yoke/data/preprocessing/targets.hpp"
#include "yoke/data/streaming/image_files.hpp"
#include "yoke/data/streaming/token_rows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

using namespace detail::io;

std::string remedy_for_labels(const Samples& samples, const Request& request) {
  const std::string with_file = request.is_users_own ? "pass --labels"
                                : request.purpose == Purpose::evaluation
                                    ? "pass --test-labels"
                                    : "pass a folder that also holds a file of labels";
  if (samples.format == "images") return "put each class in a folder of its own, or " + with_file;
  return samples.format == "csv" && request.is_users_own ? "pass --label-column or --labels" : with_file;
}

void require_labels(const Samples& samples, const Request& request) {
  if (samples.labels || samples.is_corpus()) return;
  const std::string remedy = remedy_for_labels(samples, request);
  const std::string& reason = samples.labels.why_none;
  refuse(samples.name, fmt::format("has no labels{}{}; {}", reason.empty() ? "" : ", as ", reason, remedy));
}

std::string report(std::string_view what, const Samples& samples, const Dataset& data, bool with_classes) {
  std::string text = fmt::format("{} ({}): {} {} of shape {}", samples.name, samples.format, data.size(), what,
                                 to_string(data.features.shape().sample()));
  if (samples.is_corpus()) return text + ", each with the tokens that follow its own";
  if (with_classes && !data.classes.empty())
    text += fmt::format(", {} classes: {}", data.classes.size(), listed(data.classes));
  return text;
}

/// Runs `load`. If that meets a broken image, the error names every one of the `files`, and not only the first.
template <class Load>
auto naming_broken_images(const std::vector<FileList>& files, const Load& load) {
  try {
    return load();
  } catch (const BrokenImage&) {
    require_decodable(files);
    throw;
  }
}

Request request_for(const Recipe& recipe, const DataSource& source, Purpose purpose) {
  Request request{.source = source,
                  .purpose = purpose,
                  .model = recipe.model,
                  .labels_are_names = recipe.labels.by_name && recipe.model.task != TargetKind::regress,
                  .label_columns = recipe.labels.columns,
                  .is_category = std::bind_front(&TableSchema::is_category, &recipe.table)};
  if (recipe.fitted) request.model.classes = recipe.labels.classes;
  return request;
}

/// Converts samples, whose columns have been taken, to a finished recipe.
Dataset convert(Recipe recipe, const Request& request, Samples& samples, Notes& notes) {
  if (recipe.has_lengths && !samples.lengths && samples.size() > 1) {
    refuse(samples.name,
           "has no lengths, but the model was trained on padded sequences; add an array called lengths, "
           "even if every sequence is whole");
  }
  if (request.purpose != Purpose::prediction && !samples.is_corpus()) {
    require_labels(samples, request);
    drop_unlabelled(samples, recipe.labels.classes, notes);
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
    samples.targets = targets_from(samples, recipe.labels, recipe.model);
  }
  Shaped shaped = shape_samples(recipe, samples, request.source.layout, notes);
  settle_streaming(request.source.stream, {&shaped}, notes);
  return finish(recipe, shaped, notes);
}

Samples read_for(const Recipe& recipe, const Request& request, Notes& notes) {
  Samples samples = read_samples(request, notes);
  take_columns(recipe, request, samples, notes);
  return samples;
}

LoadedData load(const Recipe& recipe, const DataSource& source, Purpose purpose) {
  LoadedData loaded;
  Request request = request_for(recipe, source, purpose);
  Samples samples = read_for(recipe, request, loaded.notes);
  if (purpose == Purpose::evaluation && !source.split) {
    if (samples.split == Split::train)
      refuse(source.path.string(),
             "holds only training samples, whose scores flatter a model; pass --split train to score them");
    if (!samples.labels && !samples.is_corpus() && samples.other_splits.contains(Split::validation)) {
      request.source.split = Split::validation;
      samples = read_for(recipe, request, loaded.notes = {});
    }
  }
  loaded.data = naming_broken_images({samples.images}, [&] { return convert(recipe, request, samples, loaded.notes); });
  loaded.notes.remarks.push_back(report("samples", samples, loaded.data, purpose == Purpose::evaluation));
  loaded.id_column = samples.id_column;
  for (Index n = 0; n < samples.size() && !samples.is_corpus(); ++n) {
    loaded.origins.push_back(samples.images.empty()
                                 ? Origin{samples.file.string(), n, false, samples.ids.empty() ? "" : samples.ids[n]}
                                 : Origin{samples.images[n], 0, true});
  }
  return loaded;
}

/// Keeps the first `limit` samples. Images beyond it are never decoded.
void keep_first(Index limit, Samples& samples, const LabelMap& map, Notes& notes) {
  if (limit >= samples.size()) return;
  if (samples.targets.dtype() == DType::i32 && samples.targets.size() == samples.size()) {
    const std::span<const std::int32_t> classes = samples.targets.as<std::int32_t>();
    std::set<std::int32_t> lost(classes.begin() + limit, classes.end());
    for (const std::int32_t kept : classes.first(limit)) lost.erase(kept);
    std::vector<std::string> names;
    names.reserve(lost.size());
    for (const std::int32_t index : lost) names.push_back(map.classes[index]);
    if (!names.empty())
      notes.warnings.push_back(fmt::format("--limit {} leaves no sample of class {}", limit, listed(names)));
  }
  samples.keep(indices(limit));
}

/// Image files count as they are stored, so that a run may stream them at one time and hold them at another.
std::uint64_t checksum_of_features(const Samples& samples, const Dataset& data) {
  if (!samples.images.empty()) return checksum_of(samples.images);
  std::uint64_t sum = 0;
  if (samples.tokens) {
    samples.tokens->for_each_block([&](const Array& block, Index) { sum = block.checksum(sum); });
  } else {
    for_each_block(data, [&](const Dataset& block) { sum = block.features.checksum(sum); });
  }
  return sum;
}

void require_sound(const LoadOptions& options) {
  if (options.limit && *options.limit < 1)
    throw InputError(fmt::format("--limit must be at least 1, not {}", *options.limit));
  if (!(options.validation >= 0 && options.validation < 1))
    throw InputError(fmt::format("--validation must be a fraction from 0 to below 1, not {}", options.validation));
  if (options.validation > 0 && !options.validation_path.empty())
    throw InputError("--validation is a fraction or a path, not both");
  if (options.test.empty() && !options.test_labels.empty()) throw InputError("--test-labels needs --test");
}

/// The validation or test samples of a training, if it has them apart from its training samples.
class HeldSplit {
 public:
  /// They are at `path` if that is given, and else in the `split` beside the training samples.
  HeldSplit(Split split, const std::filesystem::path& path, const std::filesystem::path& labels, const Samples& train,
            const Recipe& recipe, const DataSource& source, Notes& notes)
      : split_(split),
        request_(request_for(recipe, source, split == Split::test ? Purpose::evaluation : Purpose::validation)) {
    if (path.empty() && !train.other_splits.contains(split)) return;
    if (path.empty() && !source.labels.empty()) {
      notes.remarks.push_back(
          fmt::format("{}: the {} split is not used, since --labels serves only the training samples",
                      source.path.string(), name_of(split)));
      return;
    }
    // The recipe knows the columns, except those of a labels file without a header.
    DataSource& own = request_.source;
    own.ignore_columns = own.keep_columns = {};
    if (!recipe.labels.columns.empty() || (train.format == "csv" && (source.labels.empty() || labels.empty())))
      own.label_columns = {};
    own.labels = labels;
    own.split = path.empty() ? std::optional(split) : std::nullopt;
    if (!path.empty()) own.path = path;
    request_.is_users_own = false;
    samples_ = read_for(recipe, request_, notes);
    // The layout was stated for samples like the training's.
    if (!train.features || !samples_->features ||
        samples_->features.shape().sample() != train.features.shape().sample())
      own.layout.reset();
    const Labels& found = samples_->labels;
    if (path.empty() && !samples_->is_corpus() &&
        (!found || (!found.lines.empty() && labelled_rows(found, {}).empty()))) {
      notes.remarks.push_back(
          fmt::format("{}: the {} split has no labels, so it is not used", samples_->name, name_of(split)));
      samples_.reset();
    }
  }

  FileList images() const { return samples_ ? samples_->images : FileList(); }

  std::uint64_t checksum(const Dataset& loaded) const {
    return samples_ ? loaded.lengths.checksum(loaded.targets.checksum(checksum_of_features(*samples_, loaded))) : 0;
  }

  Dataset load(const Recipe& recipe, Notes& notes) {
    if (!samples_) return {};
    Dataset data = convert(recipe, request_, *samples_, notes);
    notes.remarks.push_back(report(fmt::format("{} samples", name_of(split_)), *samples_, data, false));
    return data;
  }

 private:
  Split split_;
  Request request_;
  std::optional<Samples> samples_;
};

}  // namespace

TrainingData load_training(const DataSource& source, const ModelSpec& model, const LoadOptions& options) {
  require_sound(options);
  Notes notes;
  RecipeFitter fitter(model, options.scale, options.earlier);
  const Recipe& recipe = fitter.recipe();
  const Request request = request_for(recipe, source, Purpose::training);
  Samples samples = read_samples(request, notes);
  fitter.take_columns(request, samples, notes);
  require_labels(samples, request);
  naming_broken_images({samples.images}, [&] { fitter.take_labels(samples, source.layout, notes); });
  if (options.limit) keep_first(*options.limit, samples, recipe.labels, notes);

  std::optional<HeldSplit> validation;
  if (options.validation == 0)
    validation.emplace(Split::validation, options.validation_path, "", samples, recipe, source, notes);
  HeldSplit test(Split::test, options.test, options.test_labels, samples, recipe, source, notes);
  const std::vector files{samples.images, validation ? validation->images() : FileList(), test.images()};
  return naming_broken_images(files, [&] {
    const Samples held = validation ? Samples() : hold_out(samples, options.validation, options.seed);
    fitter.take_fills(samples);
    Shaped train = shape_samples(recipe, samples, source.layout, notes);
    Shaped held_out = validation ? Shaped() : shape_samples(recipe, held, source.layout, notes);
    samples.features = {};
    settle_streaming(source.stream, {&train, &held_out}, notes);
    if (train.data.stream) require_decodable(files);
    const std::uint64_t checksum = checksum_of_features(samples, train.data);
    fitter.take_scales(samples, train);

    TrainingData result{.train = finish(recipe, train, notes),
                        .preprocessing = Preprocessing(recipe),
                        .has_new_outputs = fitter.has_new_outputs()};
    const Array& targets = samples.images.empty() ? result.train.targets : train.data.targets;
    result.fingerprint = fmt::format("{:016x}", result.train.lengths.checksum(targets.checksum(checksum)));
    notes.remarks.push_back(report("training samples", samples, result.train, true));
    result.validation = validation ? validation->load(recipe, notes) : finish(recipe, held_out, notes);
    if (validation) result.validation_fingerprint = fmt::format("{:016x}", validation->checksum(result.validation));
    if (!validation)
      notes.remarks.push_back(fmt::format("{} more are held out for validation", result.validation.size()));
    result.test = test.load(recipe, notes);
    if (!train.data.stream && (result.validation.stream || result.test.stream))
      require_decodable(std::span(files).subspan(1));
    notes.remarks.push_back(describe(recipe.scale));
    if (!recipe.targets.origin.empty()) notes.remarks.emplace_back("targets are scaled, and so is the loss");
    result.notes = std::move(notes);
    return result;
  });
}

LoadedData load_labelled(const DataSource& source, const Preprocessing& preprocessing) {
  return load(preprocessing.recipe(), source, Purpose::evaluation);
}

LoadedData load_inputs(const DataSource& source, const Preprocessing& preprocessing) {
  return load(preprocessing.recipe(), source, Purpose::prediction);
}

}  // namespace yoke
