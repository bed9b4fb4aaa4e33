#pragma once

#include <vector>

#include "yoke/data/streaming/sample_stream.hpp"

namespace yoke::detail::io {

/// The rows of a table whose categories are stored as indices, and become one feature each as a row is taken.
class OneHotRows final : public SampleStream {
 public:
  /// `values` is [rows, columns]. `categories` has each column's number of them, which is 0 for a column of numbers.
  /// An index that is not below it gives only zeros.
  OneHotRows(Array values, std::vector<Index> categories);

  /// No rows, in the type and shape of the features: u8 if every number is a byte, and otherwise f64.
  Array prototype() const { return {dtype_, {0, width_}}; }
  /// With one offset subtracted from each feature.
  std::shared_ptr<const OneHotRows> centred(std::vector<double> offsets) const;

  Index size() const override { return values_.shape()[0]; }
  Array sample(Index n) const override { return expanded(values_.rows(n, 1)); }
  Array all() const override { return expanded(values_); }
  std::shared_ptr<const SampleStream> selected(std::span<const Index> positions) const override;

 private:
  Array expanded(const Array& rows) const;

  Array values_;
  std::vector<Index> categories_;
  std::vector<double> offsets_;
  Index width_ = 0;
  DType dtype_ = DType::u8;
};

}  // namespace yoke::detail::io
