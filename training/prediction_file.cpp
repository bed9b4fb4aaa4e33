#include "yoke/training/prediction_file.hpp"

#include <iterator>

#include <fmt/format.h>

#include "yoke/data/formats/csv_field.hpp"
#include "yoke/data/formats/npy.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

std::string extension_of(const std::filesystem::path& file) { return io::folded(file.extension().string()); }

}  // namespace

std::optional<std::vector<std::string>> picked_labels(const PredictionReport& report, const Prediction& prediction) {
  if (!report.picks_several) return std::nullopt;
  std::vector<std::string> labels;
  for (std::size_t k = 0; k < std::min(report.classes.size(), prediction.values.size()); ++k) {
    if (prediction.values[k] > 0.5) labels.push_back(report.classes[k]);
  }
  return labels;
}

void PredictionFile::require_known_format(const std::filesystem::path& file) {
  if (const std::string extension = extension_of(file);
      !extension.empty() && extension != ".csv" && extension != ".npy") {
    throw InputError(fmt::format(
        "--out {}: name a .csv file for the predictions, or a .npy file for the last layer's outputs", file.string()));
  }
}

PredictionFile::PredictionFile(const std::filesystem::path& file, std::span<const LoadedData> inputs,
                               const Preprocessing& preprocessing)
    : file_(file),
      is_table_(extension_of(file) == ".csv"),
      has_ids_(std::ranges::all_of(inputs, [](const LoadedData& input) { return input.id_column.has_value(); })),
      has_several_inputs_(inputs.size() > 1),
      target_names_(preprocessing.recipe().labels.columns) {
  const bool are_images =
      std::ranges::all_of(inputs, [](const LoadedData& input) { return input.origins[0].is_image; });
  first_column_ = has_ids_ ? *inputs[0].id_column : are_images ? "file" : has_several_inputs_ ? "input" : "row";
  if (first_column_.empty()) first_column_ = "id";
  for (const LoadedData& input : inputs) samples_ += input.data.size();
}

void PredictionFile::add(const Array& outputs, const PredictionReport& part) {
  const Shape output = outputs.shape().sample();
  if (!output_) file_.write(is_table_ ? heading(part) : npy_header(outputs.dtype(), output.batched(samples_)));
  if (output_ && output != *output_) {
    throw InputError(fmt::format("--out needs outputs of one shape, but the inputs give {} and {}", to_string(*output_),
                                 to_string(output)));
  }
  output_ = output;
  is_table_ ? add_rows(part)
            : file_.write({reinterpret_cast<const char*>(outputs.bytes().data()), outputs.bytes().size()});
}

std::string PredictionFile::heading(const PredictionReport& part) const {
  const Prediction& first = part.predictions[0];
  const std::size_t count = first.values.size();
  std::vector<std::string> names{first_column_};
  if (first.index >= 0 || count == 1) names.emplace_back("prediction");
  for (std::size_t k = 0; k < count && (first.index >= 0 || count > 1); ++k) {
    const std::vector<std::string>& known = first.index >= 0 ? part.classes : target_names_;
    const std::string name = known.size() == count ? known[k] : std::to_string(k);
    const bool is_taken = name == first_column_ || name == "prediction";
    names.push_back(first.index < 0 ? "prediction_" + name : is_taken ? "probability_" + name : name);
  }
  std::ranges::transform(names, names.begin(), escape_csv);
  return join(names, ",") + '\n';
}

std::string PredictionFile::name_of(const Origin& origin) const {
  if (has_ids_ || origin.is_image) return has_ids_ ? origin.id : origin.input;
  return has_several_inputs_ ? fmt::format("{}:{}", origin.input, origin.row) : std::to_string(origin.row);
}

void PredictionFile::add_rows(const PredictionReport& part) {
  for (std::size_t n = 0; n < part.origins.size(); ++n) {
    const Prediction& prediction = part.predictions[n];
    std::string line = escape_csv(name_of(part.origins[n]));
    const auto labels = picked_labels(part, prediction);
    if (prediction.index >= 0) line += ',' + escape_csv(labels ? join(*labels, ",") : prediction.name);
    for (const double value : prediction.values) fmt::format_to(std::back_inserter(line), ",{}", value);
    file_.write(line += '\n');
  }
}

}  // namespace yoke::detail
