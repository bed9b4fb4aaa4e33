#pragma once

#include "yoke/layers/model.hpp"

// Checks of what comes with the samples of a batch. None stays none.
namespace yoke::detail {

/// i32 [samples]. Throws InputError unless each is from 1 to the number of steps. `batch` is the
/// shape of the first input, with its samples.
Array checked_lengths(const Array& lengths, const Shape& batch);

/// i32 classes, or values in the model's type, as its loss takes them. Throws InputError if they do not suit the
/// model's output. Those in the padding of a sequence may be anything.
Array checked_targets(const Model& model, const Shape& output, const Array& targets, Index samples,
                      const Array& lengths);

}  // namespace yoke::detail
