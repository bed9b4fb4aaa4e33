#include "yoke/data/dataset.hpp"

namespace yoke {

Dataset Dataset::slice(Index first, Index count) const {
  Dataset result = *this;
  for (Array* array : {&result.features, &result.targets, &result.lengths}) {
    if (*array) *array = array->rows(first, count);
  }
  return result;
}

}  // namespace yoke
