#include "yoke/data/streaming/one_hot_rows.hpp"

#include <cmath>

#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

OneHotRows::OneHotRows(Array values, std::vector<Index> categories)
    : values_(std::move(values)), categories_(std::move(categories)) {
  for (const Index count : categories_) width_ += std::max<Index>(count, 1);
  if (values_.dtype() == DType::u8) return;
  for (Index i = 0; const double value : values_.as<double>()) {
    if (categories_[i++ % categories_.size()] > 0 || (value >= 0 && value <= 255 && value == std::floor(value)))
      continue;
    dtype_ = DType::f64;
    break;
  }
}

std::shared_ptr<const OneHotRows> OneHotRows::centred(std::vector<double> offsets) const {
  auto result = std::make_shared<OneHotRows>(*this);
  result->offsets_ = std::move(offsets);
  result->dtype_ = DType::f64;
  return result;
}

std::shared_ptr<const SampleStream> OneHotRows::selected(std::span<const Index> positions) const {
  auto result = std::make_shared<OneHotRows>(*this);
  result->values_ = gather_rows(values_, positions);
  return result;
}

Array OneHotRows::expanded(const Array& rows) const {
  const Index count = rows.shape()[0];
  require_memory("the table's one-hot features", static_cast<double>(count) * width_ * size_of(dtype_));
  Array features(dtype_, {count, width_});
  const auto expand = [&]<class From, class To>(const From* in, To* out) {
    for (Index row = 0; row < count; ++row) {
      To* const start = out;
      for (const Index categories : categories_) {
        const From value = *in++;
        if (categories == 0) *out++ = static_cast<To>(value);
        if (categories > 0 && value < categories) out[static_cast<Index>(value)] = 1;
        out += categories;
      }
      for (std::size_t i = 0; i < offsets_.size(); ++i) start[i] -= offsets_[i];
    }
  };
  const auto from = [&](const auto* in) {
    dtype_ == DType::u8 ? expand(in, features.as<std::uint8_t>().data()) : expand(in, features.as<double>().data());
  };
  rows.dtype() == DType::u8 ? from(rows.as<std::uint8_t>().data()) : from(rows.as<double>().data());
  return features;
}

}  // namespace yoke::detail::io
