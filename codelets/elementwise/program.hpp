#pragma once

#include <span>
#include <utility>

#include "yoke/codelets/elementwise/elementwise.hpp"

// An elementwise call in the form that both devices run.
namespace yoke::detail {

/// The output's axes, without those of extent 1 and with neighbours merged wherever every input allows it.
struct Loops {
  Index rank = 0;  ///< at least 1
  Index extents[Shape::max_rank] = {};
  Index strides[most_elementwise_inputs][Shape::max_rank] = {};

  Index size() const;
  Index row_length() const { return extents[rank - 1]; }
  Index stride_along_row(int input) const { return strides[input][rank - 1]; }
  /// The least and the greatest position that an input is read at, from its first.
  std::pair<Index, Index> reach(int input) const;
};

/// An instruction, with its values assigned to as few registers as their lifetimes allow. A constant has its own.
struct ElementwiseStep {
  Primitive primitive;
  int result;
  std::array<int, 3> operands;  ///< registers, the first repeated if there are fewer; for `input`, which input; for
                                ///< `constant`, which constant
};

/// A view of a call that `elementwise_call` made.
struct ElementwiseProgram {
  struct Header {
    Loops loops;
    Index offsets[most_elementwise_inputs];
    std::uint64_t identity;  ///< of the steps and the types: all that a kernel's text needs, apart from its layout
    int steps, constants, registers;
    bool is_double;
  };

  explicit ElementwiseProgram(const Call& call);

  int inputs() const { return static_cast<int>(operands.size()) - 1; }
  DType input_type(int input) const { return operands[input].tensor.dtype(); }
  DType output_type() const { return operands.back().tensor.dtype(); }
  /// Where an input's first element is, given the memory of the call's operands.
  const void* first_of(int input, void* const* memory) const {
    return static_cast<const std::byte*>(memory[input]) + header.offsets[input] * size_of(input_type(input));
  }

  const Header& header;
  std::span<const double> constants;
  std::span<const ElementwiseStep> steps;
  std::span<const Operand> operands;  ///< the inputs, then the output
};

void run_elementwise(CpuContext& context, const Call& call, void* const* memory);
void run_elementwise(CudaContext& context, const Call& call, void* const* memory);

}  // namespace yoke::detail
