#include "yoke/data/dataset.hpp"

#include <memory>
#include <numeric>
#include <vector>

#include <fmt/core.h>

#include "yoke/data/streaming/token_rows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

/// `count` of each row's values, from `first` on.
Array columns(const Array& rows, Index first, Index count) {
  Array some(rows.dtype(), {rows.shape()[0], count});
  for (Index n = 0; n < rows.shape()[0]; ++n) {
    const Array row = rows.rows(n, 1).reshaped({rows.shape()[1]});
    std::ranges::copy(row.rows(first, count).bytes(), some.rows(n, 1).bytes().begin());
  }
  return some;
}

}  // namespace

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
  if (!stream || size() == 0) return result;
  const Shape sample = features.shape().sample();
  Array rows = stream->all();
  if (detail::io::corpus_of(*this)) {
    result.targets = columns(rows, 1, sample.size()).converted(DType::i32);
    rows = columns(rows, 0, sample.size());
  }
  result.features = rows.reshaped(sample.batched(size()));
  return result;
}

}  // namespace yoke
