#pragma once

#include "yoke/data/output_file.hpp"
#include "yoke/training/inference_job.hpp"

namespace yoke::detail {

/// The classes whose probability is above a half, for a model that may pick several.
std::optional<std::vector<std::string>> picked_labels(const PredictionReport& report, const Prediction& prediction);

/// What `predict --out` writes, a part at a time: a table of predictions, or the last layer's outputs for NumPy.
class PredictionFile {
 public:
  /// Throws InputError for a name that promises any other format.
  static void require_known_format(const std::filesystem::path& file);

  PredictionFile(const std::filesystem::path& file, std::span<const LoadedData> inputs,
                 const Preprocessing& preprocessing);

  void add(const Array& outputs, const PredictionReport& part);
  void commit() { file_.commit(); }

 private:
  void add_rows(const PredictionReport& part);
  std::string heading(const PredictionReport& part) const;
  std::string name_of(const Origin& origin) const;

  io::OutputFile file_;
  bool is_table_, has_ids_, has_several_inputs_;
  std::string first_column_;
  std::vector<std::string> target_names_;
  Index samples_ = 0;
  std::optional<Shape> output_;  // of the first sample, once that is written
};

}  // namespace yoke::detail
