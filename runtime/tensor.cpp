#include "yoke/runtime/tensor.hpp"

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/runtime.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke {

Tensor::Tensor(const Runtime& runtime, DType dtype, const Shape& shape)
    : Tensor(std::make_shared<detail::Storage>(runtime.engine(), shape.size() * size_of(dtype)), dtype, shape) {}

Tensor::Tensor(const Runtime& runtime, const Array& values) : Tensor(runtime, values.dtype(), values.shape()) {
  write(values);
}

Tensor::Tensor(std::shared_ptr<detail::Storage> storage, DType dtype, const Shape& shape, std::size_t offset)
    : storage_(std::move(storage)), dtype_(dtype), shape_(shape), offset_(offset) {}

Tensor Tensor::reshaped(const Shape& shape) const {
  if (shape.size() != size()) {
    throw InputError(fmt::format("a tensor of shape {} cannot be seen as {}", to_string(shape_), to_string(shape)));
  }
  return {storage_, dtype_, shape, offset_};
}

Tensor Tensor::part(Index first, const Shape& shape) const {
  if (first < 0 || shape.size() > size() - first) {
    throw InputError(fmt::format("{} from element {} on is outside {}", to_string(shape), first, to_string(shape_)));
  }
  return {storage_, dtype_, shape, offset_ + first * size_of(dtype_)};
}

Array Tensor::read() const {
  if (!storage_) return {};
  Array values(dtype_, shape_);
  storage_->read(offset_, values.bytes());
  return values;
}

void Tensor::write(const Array& values) const {
  if (!storage_) throw InputError("an empty Tensor cannot be written");
  if (values.size() != size()) {
    throw InputError(fmt::format("a tensor of shape {} cannot take {} values", to_string(shape_), values.size()));
  }
  if (!detail::Engine::described()) storage_->write(offset_, values.converted(dtype_).bytes());
}

}  // namespace yoke
