#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke::detail {

/// The layer of this type with its default options. Throws InputError, with a suggestion, if there is none.
Layer default_layer(std::string_view type);

}  // namespace yoke::detail
