#pragma once

#include "support/values.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::test {

/// Like `for_each_type`, and on the CPU once for each vector width that this processor can run.
template <class Check>
void for_each_type_and_width(Devices devices, const Check& check) {
  const int widest = detail::vector_bytes;
  for (int bytes = widest; bytes >= (devices == Devices::cpu ? 16 : widest); bytes /= 2) {
    SCOPED_TRACE(std::to_string(bytes) + "-byte vectors");
    detail::vector_bytes = bytes;
    for_each_type(check);
  }
  detail::vector_bytes = widest;
}

}  // namespace yoke::test
