#pragma once

#include <memory>
#include <vector>

#include "yoke/runtime/array.hpp"

namespace yoke {

class Runtime;
namespace detail {
class Storage;
}

/// A row-major array on a StarPU data handle, which StarPU moves to wherever it is used.
/// Copies and views share the handle.
class Tensor {
 public:
  /// Stands for "none" where a codelet's argument is optional.
  Tensor() = default;
  /// Zeros. Memory is taken on each device at the first use there.
  Tensor(const Runtime& runtime, DType dtype, const Shape& shape);
  /// A copy of `values`.
  Tensor(const Runtime& runtime, const Array& values);
  Tensor(std::shared_ptr<detail::Storage> storage, DType dtype, const Shape& shape, std::size_t offset = 0);

  explicit operator bool() const { return storage_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Index size() const { return storage_ ? shape_.size() : 0; }
  std::size_t bytes() const { return size() * size_of(dtype_); }

  /// The same elements under another shape.
  Tensor reshaped(const Shape& shape) const;
  /// The elements from flat position `first` on, as many as `shape` holds.
  Tensor part(Index first, const Shape& shape) const;

  /// Waits for the tasks that write this tensor and returns a copy. Rethrows the error of one that failed.
  Array read() const;
  template <class T>
  std::vector<T> values() const {
    const Array array = read().converted(dtype_of<T>);
    return {array.as<T>().begin(), array.as<T>().end()};
  }
  /// Waits for the tasks that use this tensor and replaces its elements, converting them to its type.
  void write(const Array& values) const;

  const std::shared_ptr<detail::Storage>& storage() const { return storage_; }
  /// Bytes from the start of the handle.
  std::size_t offset() const { return offset_; }

 private:
  std::shared_ptr<detail::Storage> storage_;
  DType dtype_ = DType::f32;
  Shape shape_;
  std::size_t offset_ = 0;
};

}  // namespace yoke
