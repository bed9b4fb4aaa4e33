#pragma once

#include "yoke/data/streaming/stream.hpp"

namespace yoke::detail::io {

/// Whether `stream` starts as gzip or xz data does.
bool is_packed(Stream& stream);

/// The content of a gzip or xz stream. Truncation, a wrong checksum and a bomb are refused as they are met.
Stream::Producer unpack(Stream packed);

}  // namespace yoke::detail::io
