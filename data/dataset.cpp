#include "yoke/data/dataset.hpp"

#include <memory>
#include <numeric>
#include <vector>

#include <fmt/core.h>

#include "yoke/data/streaming/sample_stream.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {

Index Dataset::size() const { return stream ? stream->size() : features ? features.shape()[0] : 0; }

Dataset Dataset::slice(Index first, Index count) const {
  if (first < 0 || count < 0 || count > size() - first)
    throw InputError(fmt::format("{} samples from sample {} on are outside the data's {}", count, first, size()));
  Dataset result = *this;
  if (stream) {
    std::vector<Index> positions(count);
    std::iota(positions.begin(), positions.end(), first);
    result.stream = stream->selected(positions);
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
  result.stream = nullptr;
  if (stream && size() > 0) result.features = stream->all().reshaped(features.shape().sample().batched(size()));
  return result;
}

}  // namespace yoke
