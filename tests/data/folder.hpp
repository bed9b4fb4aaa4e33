#pragma once

#include "data/writers.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "yoke/data/load.hpp"
#include "yoke/data/summary.hpp"

namespace yoke::test {

using detail::summarize;

using Names = std::vector<std::string>;
using Counts = std::vector<Index>;

/// A temporary folder that holds `files`.
struct Folder : TemporaryFolder {
  explicit Folder(const Files& files) {
    for (const auto& [name, bytes] : files) write(name, bytes);
  }
  std::filesystem::path operator/(const std::string& name) const { return path() / name; }
};

/// One temporary file, called "input".
struct File : Folder {
  explicit File(const std::string& bytes) : Folder({{"input", bytes}}) {}
  DataSource source(DataSource options = {}) const {
    options.path = *this / "input";
    return options;
  }
};

/// A PNG file of one grey pixel.
inline std::string dot(double value, int bits = 8) { return png(1, 1, grey, {value}, bits); }

/// The features as the model will see them, for a scaling of one entry or of one per value of the last axis.
inline Numbers scaled(const Dataset& data) {
  Numbers values = values_of(data.features);
  const auto& [scale, shift] = data.scaling;
  for (std::size_t i = 0; i < values.size() && !scale.empty(); ++i) {
    values[i] = values[i] * scale[i % scale.size()] + shift[i % scale.size()];
  }
  return values;
}

/// The preprocessing as a checkpoint gives it back.
inline Preprocessing stored(const TrainingData& data) { return Preprocessing::from_json(data.preprocessing.to_json()); }

inline auto near(const Numbers& expected, double tolerance = 1e-12) {
  return testing::Pointwise(testing::DoubleNear(tolerance), expected);
}

inline auto mentions(const std::string& text) { return testing::Contains(testing::HasSubstr(text)); }

}  // namespace yoke::test
