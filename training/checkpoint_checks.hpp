#pragma once

#include <filesystem>
#include <optional>

#include "yoke/data/preprocessing.hpp"
#include "yoke/layers/model.hpp"

namespace yoke::detail {

/// Whether a safetensors file is a checkpoint, as opposed to bare weights.
bool is_checkpoint(const std::filesystem::path& file);

/// A `stored` preprocessing with all that `architecture` says of its data. Throws InputError if it is for another
/// model.
Preprocessing prepared_for(const Architecture& architecture, const Preprocessing& stored);

/// The name of the first tensor that holds a NaN or an infinity.
std::optional<std::string> find_not_finite(const TensorSources& tensors);

}  // namespace yoke::detail
