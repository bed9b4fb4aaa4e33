#include "yoke/layers/parameter.hpp"

namespace yoke::detail {
namespace {

/// to[n,j,i] = from[n,i,j]
Array transposed(const Array& from, Index rows, Index columns) {
  if (rows == 1 || columns == 1) return from;
  Array to(from.dtype(), from.shape());
  visit_dtype(from.dtype(), [&]<class T>(T) {
    const std::span<T> source = from.as<T>(), target = to.as<T>();
    for (std::size_t start = 0; start < source.size(); start += rows * columns) {
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < columns; ++j) target[start + j * rows + i] = source[start + i * columns + j];
      }
    }
  });
  return to;
}

/// An entry of a parameter's first axis. Only a filter's is not row-major: it has its channels last.
struct Row {
  explicit Row(const ValueType& type)
      : size(type.shape.rank() == 0 ? 1 : type.shape.sample().size()),
        channels(type.layout == MemoryLayout{} ? 1 : type.shape[1]) {}

  Index size, channels;
};

}  // namespace

TensorSource source_of(const Tensor& tensor, const ValueType& type) {
  return {tensor.dtype(), type.shape, [tensor, shape = type.shape, row = Row(type)](Index first, Index count) {
            const Shape rows = shape.rank() == 0 ? shape : shape.sample().batched(count);
            return transposed(tensor.part(first * row.size, rows).read(), row.size / row.channels, row.channels);
          }};
}

void write(const Tensor& tensor, const ValueType& type, const TensorSource& values) {
  const Row row(type);
  for_each_piece(values, [&](Index first, const Array& piece) {
    tensor.part(first * row.size, piece.shape()).write(transposed(piece, row.channels, row.size / row.channels));
  });
}

}  // namespace yoke::detail
