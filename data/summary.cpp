#include "yoke/data/summary.hpp"

#include <map>

#include <fmt/core.h>

#include "yoke/data/formats/image_codecs.hpp"
#include "yoke/data/formats/sources.hpp"
#include "yoke/data/output_file.hpp"
#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/preprocessing/statistics.hpp"
#include "yoke/data/preprocessing/targets.hpp"
#include "yoke/data/preview.hpp"
#include "yoke/data/streaming/image_files.hpp"

namespace yoke::detail {
namespace {

using namespace io;

constexpr Index preview_samples = 50;

void describe_images(const Samples& samples, DataSummary& summary) try {
  const PictureSurvey survey = survey_pictures(samples.images);
  summary.shape = survey.shape;
  summary.mean = survey.mean;
  if (survey.sizes > 1)
    summary.notes.remarks.push_back(
        fmt::format("the images have {} sizes, and will be resized to the model", survey.sizes));
} catch (const BrokenImage&) {
  require_decodable({&samples.images, 1});
  throw;
}

/// The features as a model of their own shape would take them.
Dataset describe_features(Recipe& recipe, const Samples& samples, std::optional<Layout> layout, DataSummary& summary) {
  const Shape stored = stored_shape(recipe, samples);
  const bool is_last = stored.rank() == 3 && (layout ? layout == Layout::hwc : looks_channels_last(stored));
  if (is_last)
    summary.notes.remarks.push_back(fmt::format("samples are stored channels last, as {}", to_string(stored)));
  summary.shape = recipe.model.input = is_last ? as_planes(stored) : stored.rank() == 0 ? Shape{1} : stored;
  Samples any_length = samples;
  if (stored.rank() != 2) any_length.lengths = {};
  Dataset data =
      shape_samples(recipe, any_length, is_last ? std::optional(Layout::hwc) : std::nullopt, summary.notes).data;
  summary.mean = statistics_of(data).mean;
  return data;
}

/// The first sample of each class, then the second of each, and so on.
std::vector<Index> choose_for_preview(Index count, const Array& classes) {
  std::map<Index, Index> seen;
  std::vector<std::array<Index, 3>> ranked;
  for (Index n = 0; n < count; ++n) {
    const Index label = classes ? classes.as<std::int32_t>()[n] : 0;
    if (const Index rank = seen[label]++; rank < preview_samples) ranked.push_back({rank, label, n});
  }
  std::ranges::sort(ranked);
  std::vector<Index> chosen(std::min<Index>(ranked.size(), preview_samples));
  for (std::size_t i = 0; i < chosen.size(); ++i) chosen[i] = ranked[i][2];
  return chosen;
}

std::string draw(const Samples& samples, const Dataset& data, const Array& classes, const DataSummary& summary) {
  const std::vector<Index> chosen = choose_for_preview(samples.size(), classes);
  std::vector<std::string> captions;
  for (const Index n : chosen) {
    if (classes) {
      captions.push_back(summary.classes[classes.as<std::int32_t>()[n]]);
    } else if (samples.labels.numbers.shape().rank() == 2) {
      captions.push_back(fmt::format("{:g}", samples.labels.numbers.rows(n, 1).as<double>()[0]));
    } else if (samples.features) {
      captions.push_back(fmt::format("#{}", n));
    } else {
      captions.push_back(std::filesystem::path(samples.images[n]).filename().string());
    }
  }
  if (samples.features) {
    const Array rows = data.stream ? data.stream->selected(chosen)->all() : gather_rows(data.features, chosen);
    return draw_preview(rows, samples.full_scale, captions);
  }
  const FileList files = samples.images.selected(chosen);
  const Array images =
      ImageFiles(files, {preview_shape(summary.shape), {}, count_deep(files) > 0 ? DType::u16 : DType::u8}).all();
  return draw_preview(images, images.dtype() == DType::u16 ? 65535 : 255, captions);
}

}  // namespace

DataSummary summarize(const DataSource& source, const std::filesystem::path& preview) {
  DataSummary summary;
  Notes& notes = summary.notes;
  const Request request{source};
  Samples samples = read_samples(request, notes);
  Recipe recipe;
  if (samples.table) recipe.table = fit_table(request, samples, notes);
  if (samples.labels) drop_unlabelled(samples, {}, notes);
  if (samples.format == "csv") {
    require_variation(recipe.table, samples);
    fit_fills(recipe.table, samples.features);
  }
  for (const Split other : samples.other_splits) {
    notes.remarks.push_back(
        fmt::format("this is the {} split; --split {} reads another", name_of(*samples.split), name_of(other)));
  }
  if (!samples.labels.why_none.empty()) notes.warnings.push_back("there are no labels, as " + samples.labels.why_none);
  summary.format = samples.format;
  summary.samples = samples.size();
  Dataset data;
  if (samples.features) {
    data = describe_features(recipe, samples, source.layout, summary);
  } else {
    describe_images(samples, summary);
  }

  Array classes;
  if (const auto count = implied_classes(samples.labels)) {
    const ModelSpec classifier{.outputs = *count};
    const LabelMap map = fit_label_map(samples.labels, classifier, notes);
    classes = targets_from(samples, map, classifier);
    summary.classes = map.classes;
    summary.class_counts.resize(*count);
    for (const std::int32_t index : classes.as<std::int32_t>()) ++summary.class_counts[index];
  } else if (samples.labels) {
    if (!samples.lengths) require_finite(samples.labels.source, samples.labels.numbers, {});
    notes.remarks.emplace_back("the targets are values, not classes");
  }
  if (!preview.empty()) write_file(preview, {draw(samples, data, classes, summary)});
  return summary;
}

}  // namespace yoke::detail
