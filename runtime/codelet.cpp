#include "yoke/runtime/codelet.hpp"

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

Shape with_leading_axes_merged(const Shape& shape, int rank) {
  Shape merged(std::span(shape.end() - rank, shape.end()));
  for (int axis = 0; axis < shape.rank() - rank; ++axis) merged[0] *= shape[axis];
  return merged;
}

}  // namespace

void Call::add_operand(const Tensor& tensor, Access access, int rank, const DType* dtype, bool timed) {
  Operand operand{.access = access};
  if (tensor) {
    const Shape shape = tensor.shape().rank() == 0 ? Shape{1} : tensor.shape();
    if (dtype && tensor.dtype() != *dtype) {
      throw InputError(fmt::format("{}: tensor argument {} holds {}, but the codelet takes {}", bodies->name,
                                   operands.size() + 1, to_string(tensor.dtype()), to_string(*dtype)));
    }
    if (shape.rank() < rank) {
      throw InputError(fmt::format("{}: tensor argument {} has shape {}, but the codelet takes {} axes", bodies->name,
                                   operands.size() + 1, to_string(shape), rank));
    }
    operand.tensor = tensor.reshaped(with_leading_axes_merged(shape, rank));
  }
  footprint = hash_of(footprint, operand.tensor.dtype());
  for (const Index extent : operand.tensor.shape()) footprint = hash_of(footprint, timed ? extent : 0);
  operands.push_back(std::move(operand));
}

void Call::add_value(const void* value, std::size_t bytes, bool timed) {
  values.insert(values.end(), static_cast<const std::byte*>(value), static_cast<const std::byte*>(value) + bytes);
  if (timed) footprint = hash_of(footprint, std::string_view(static_cast<const char*>(value), bytes));
}

}  // namespace yoke::detail
