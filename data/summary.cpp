#include "yoke/data/summary.hpp"

#include <map>
#include <numeric>

#include <fmt/core.h>

#include "yoke/data/output_file.hpp"
#include "yoke/data/preprocessing/holdout.hpp"
#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/preview.hpp"
#include "yoke/data/streaming/image_files.hpp"
#include "yoke/runtime/support/spellings.hpp"

namespace yoke::detail {
namespace {

using namespace io;

constexpr Index preview_samples = 50;

void describe_images(const Samples& samples, DataSummary& summary) {
  std::vector<Shape> shapes(samples.size());
  std::vector<double> means(samples.size());
  for_each_file(samples.size(), all_cores, [&](Index n) {
    const Array picture = read_picture(samples.images[n]);
    shapes[n] = {picture.shape()[2] >= 3 ? 3 : 1, picture.shape()[0], picture.shape()[1]};
    const Array planes(picture.dtype(), shapes[n].batched(1));
    fit_picture(picture, Resize::stretch, planes);
    means[n] = moments(planes, {}).mean[0] / (planes.dtype() == DType::u16 ? deep_per_byte : 1);
  });
  std::map<std::pair<Index, Index>, Index> counts;
  Index channels = 1;
  for (const Shape& shape : shapes) {
    ++counts[{shape[1], shape[2]}];
    channels = std::max(channels, shape[0]);
  }
  const auto [height, width] =
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
  summary.shape = {channels, height, width};
  summary.mean = std::accumulate(means.begin(), means.end(), 0.0) / means.size();
  if (counts.size() > 1) {
    summary.notes.remarks.push_back(
        fmt::format("the images have {} sizes, and will be resized to the model", counts.size()));
  }
}

void describe_features(Samples& samples, std::optional<Layout> layout, DataSummary& summary) {
  require_finite(samples.name, samples.features, samples.lengths);
  summary.mean = moments(samples.features, samples.lengths).mean[0];
  const Shape stored = samples.features.shape().sample();
  if (stored.rank() == 3 && (layout ? layout == Layout::hwc : looks_channels_last(stored))) {
    samples.features = channels_first(samples.features);
    summary.notes.remarks.push_back(fmt::format("samples are stored channels last, as {}", to_string(stored)));
  }
  summary.shape = stored.rank() == 0 ? Shape{1} : samples.features.shape().sample();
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

std::string draw(const Samples& samples, const Array& classes, const DataSummary& summary) {
  const std::vector<Index> chosen = choose_for_preview(samples.size(), classes);
  std::vector<std::string> captions;
  for (const Index n : chosen) {
    if (classes) {
      captions.push_back(summary.classes[classes.as<std::int32_t>()[n]]);
    } else if (samples.labels.numbers) {
      captions.push_back(fmt::format("{:g}", samples.labels.numbers.rows(n, 1).as<double>()[0]));
    } else if (samples.features) {
      captions.push_back(fmt::format("#{}", n));
    } else {
      captions.push_back(std::filesystem::path(samples.images[n]).filename().string());
    }
  }
  if (samples.features) return draw_preview(gather_rows(samples.features, chosen), samples.full_scale, captions);
  const FileList files = samples.images.selected(chosen);
  const Array images = ImageFiles(files, {preview_shape(summary.shape), Resize::stretch, depth_of(files)}).all();
  return draw_preview(images, images.dtype() == DType::u16 ? 65535 : 255, captions);
}

}  // namespace

DataSummary summarize(const DataSource& source, const std::filesystem::path& preview) {
  if (source.path.string().starts_with(spellings::synthetic)) {
    refuse(source.path.string(), "synthetic samples take their shape from a model, so there is nothing to describe");
  }
  DataSummary summary;
  Notes& notes = summary.notes;
  Samples samples = read_samples(source, Split::train, notes);
  require_applicable(source, samples);
  if (samples.table) apply_columns(plan_columns(*samples.table, source, {}, notes), source, true, samples, notes);
  if (samples.has_test_split) notes.remarks.emplace_back("this is the training split; --split test reads the other");
  if (!samples.labels.why_none.empty()) notes.warnings.push_back("there are no labels, as " + samples.labels.why_none);
  summary.format = samples.format;
  summary.samples = samples.size();
  if (samples.features) {
    describe_features(samples, source.layout, summary);
  } else {
    describe_images(samples, summary);
  }

  Array classes;
  if (const auto count = implied_classes(samples.labels)) {
    const ModelSpec classifier{.outputs = *count};
    const LabelMap map = fit_label_map(samples.labels, classifier, notes);
    classes = targets_from(samples.labels, map, classifier);
    summary.classes = map.classes;
    summary.class_counts.resize(*count);
    for (const std::int32_t index : classes.as<std::int32_t>()) ++summary.class_counts[index];
  } else if (samples.labels) {
    require_finite(samples.labels.source, samples.labels.numbers, {});
    notes.remarks.emplace_back("the targets are values, not classes");
  }
  if (!preview.empty()) write_file(preview, {draw(samples, classes, summary)});
  return summary;
}

}  // namespace yoke::detail
