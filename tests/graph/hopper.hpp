#pragma once

namespace yoke::test {

/// Whether the first GPU runs code that was built for Hopper or later.
bool runs_hopper_code();

}  // namespace yoke::test
