#pragma once

#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

/// Reads whatever the request's file, folder or "synthetic:N" holds, and refuses options that mean nothing for it.
Samples read_samples(const Request& request, Notes& notes);

}  // namespace yoke::detail::io
