#include "yoke/layers/dropout.hpp"

#include "yoke/graph/operations/dropout.hpp"
#include "yoke/graph/operations/views.hpp"

namespace yoke {

Value Dropout::operator()(Scope& scope, const Value& x) const {
  using namespace detail;
  require_chance("p", p);
  if (!scope.training() || p == 0) return x;
  // The mask counts elements in the order of memory, which must not depend on the layers before.
  return dropout(convert_sample(x, MemoryLayout::usual(x.rank())), p, scope.next_seed());
}

}  // namespace yoke
