#include "yoke/runtime/array.hpp"

#include <cstdlib>

#include <fmt/core.h>
#include <isa-l/crc64.h>

#include "yoke/runtime/error.hpp"

namespace yoke {

Array::Array(DType dtype, const Shape& shape) : dtype_(dtype), shape_(shape) {
  const std::size_t bytes = shape.size() * size_of(dtype);
  // calloc leaves large arrays untouched, so pages that are never written cost nothing.
  auto* memory = static_cast<std::byte*>(std::calloc(std::max<std::size_t>(bytes, 1), 1));
  if (!memory) throw Error(fmt::format("out of memory: an array of shape {} needs {} bytes", to_string(shape), bytes));
  data_.reset(memory, std::free);
}

Array Array::borrowed(DType dtype, const Shape& shape, void* elements) {
  Array array;
  array.data_ = {std::shared_ptr<void>(), static_cast<std::byte*>(elements)};
  array.dtype_ = dtype, array.shape_ = shape;
  return array;
}

Array Array::reshaped(const Shape& shape) const {
  require_size(shape.size());
  Array result = *this;
  result.shape_ = shape;
  return result;
}

Array Array::rows(Index first, Index count) const {
  if (shape_.rank() == 0 || first < 0 || count < 0 || count > shape_[0] - first) {
    throw InputError(fmt::format("{} rows from row {} are outside shape {}", count, first, to_string(shape_)));
  }
  Array result = *this;
  result.shape_[0] = count;
  result.data_ = {data_, data_.get() + first * shape_.sample().size() * size_of(dtype_)};
  return result;
}

Array Array::converted(DType dtype) const {
  if (dtype == dtype_ || !data_) return *this;
  Array result(dtype, shape_);
  visit_dtype(dtype_, [&]<class From>(From) {
    visit_dtype(dtype, [&]<class To>(To) {
      std::ranges::transform(as<From>(), result.as<To>().begin(), [](From value) { return static_cast<To>(value); });
    });
  });
  return result;
}

std::uint64_t Array::checksum(std::uint64_t so_far) const {
  return crc64_ecma_refl(so_far, reinterpret_cast<const unsigned char*>(data_.get()), bytes().size());
}

void Array::require_type(DType dtype) const {
  if (dtype != dtype_) throw InputError(fmt::format("the array holds {}, not {}", to_string(dtype_), to_string(dtype)));
}

void Array::require_size(Index count) const {
  if (count != size()) throw InputError(fmt::format("shape {} does not hold {} elements", to_string(shape_), count));
}

}  // namespace yoke
