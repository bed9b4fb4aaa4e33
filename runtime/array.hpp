#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "yoke/runtime/dtype.hpp"
#include "yoke/runtime/shape.hpp"

namespace yoke {

/// A row-major array in host memory. Copies share their elements, as do the results of `reshaped` and `rows`.
class Array {
 public:
  Array() = default;
  /// Zeros. Throws Error if they do not fit in memory.
  Array(DType dtype, const Shape& shape);
  template <class T>
  Array(const Shape& shape, const std::vector<T>& values) : Array(dtype_of<T>, shape) {
    require_size(static_cast<Index>(values.size()));
    std::ranges::copy(values, as<T>().begin());
  }

  /// The caller's own elements, which must outlive the array and its copies.
  static Array borrowed(DType dtype, const Shape& shape, void* elements);

  /// False for a default-constructed array, which stands for "none".
  explicit operator bool() const { return data_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Index size() const { return data_ ? shape_.size() : 0; }
  std::span<std::byte> bytes() const { return {data_.get(), size() * size_of(dtype_)}; }

  /// The elements. Throws InputError unless they are stored as `T`.
  template <class T>
  std::span<T> as() const {
    require_type(dtype_of<T>);
    return {reinterpret_cast<T*>(data_.get()), static_cast<std::size_t>(size())};
  }

  Array reshaped(const Shape& shape) const;
  /// `count` entries of the first axis, starting at `first`.
  Array rows(Index first, Index count) const;
  /// The elements as another type; this array itself if it has that type.
  Array converted(DType dtype) const;
  /// The CRC-64 of its bytes, carried on from that of earlier arrays.
  std::uint64_t checksum(std::uint64_t so_far = 0) const;

 private:
  void require_type(DType dtype) const;
  void require_size(Index count) const;

  std::shared_ptr<std::byte> data_;
  DType dtype_ = DType::f32;
  Shape shape_;
};

}  // namespace yoke
