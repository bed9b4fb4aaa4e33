#pragma once

#include <string>

#include "yoke/codelets/elementwise/program.hpp"

namespace yoke::detail {

/// All that a kernel's text knows of the shapes and addresses. The rest are its arguments.
struct KernelLayout {
  /// How a thread gets an input's values for its `lanes` neighbouring outputs.
  enum Load : std::uint8_t { one_by_one, one_for_all, packed };

  std::uint8_t rank, lanes;
  bool has_wide_positions;
  Load loads[most_elementwise_inputs];

  static KernelLayout of(const ElementwiseProgram& program, void* const* memory);
};

/// The kernel's first parameter. Each of the program's constants is a further one.
struct KernelArguments {
  Loops loops;
  Index size;
  const void* inputs[most_elementwise_inputs];
  void* output;
};

inline constexpr auto elementwise_kernel_name = "elementwise";

/// CUDA source that needs no header.
std::string kernel_source(const ElementwiseProgram& program, const KernelLayout& layout);

}  // namespace yoke::detail
