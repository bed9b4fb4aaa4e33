#pragma once

#include <gmock/gmock.h>

#include "yoke/runtime/error.hpp"

namespace yoke::test {

/// Matches a callable that throws an `E` whose message holds every one of `parts`.
template <class E = InputError, class... Parts>
auto throws(const Parts&... parts) {
  return testing::ThrowsMessage<E>(testing::AllOf(testing::HasSubstr(parts)...));
}

}  // namespace yoke::test
