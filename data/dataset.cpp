#include "yoke/data/dataset.hpp"

#include <memory>
#include <numeric>
#include <vector>

#include <fmt/core.h>

#include "yoke/data/streaming/image_files.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {

Index Dataset::size() const { return files ? files->paths.size() : features ? features.shape()[0] : 0; }

Dataset Dataset::slice(Index first, Index count) const {
  if (first < 0 || count < 0 || count > size() - first)
    throw InputError(fmt::format("{} samples from sample {} on are outside the data's {}", count, first, size()));
  Dataset result = *this;
  if (files) {
    std::vector<Index> positions(count);
    std::iota(positions.begin(), positions.end(), first);
    result.files = std::make_shared<detail::io::ImageFiles>(files->selected(positions));
  } else if (features) {
    result.features = features.rows(first, count);
  }
  for (Array* array : {&result.targets, &result.lengths}) {
    if (*array) *array = array->rows(first, count);
  }
  return result;
}

Dataset Dataset::resident() const {
  Dataset result = *this;
  result.files = nullptr;
  if (files && size() > 0) result.features = files->decode_all().reshaped(features.shape().sample().batched(size()));
  return result;
}

}  // namespace yoke
