#include <vector>

#include "yoke/codelets/elementwise/kernel_source.hpp"
#include "yoke/codelets/support/compiled_kernel.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

void run_elementwise(CudaContext& context, const Call& call, void* const* memory) {
  const ElementwiseProgram program(call);
  KernelArguments arguments{program.header.loops, program.header.loops.size(), {}, memory[program.inputs()]};
  if (arguments.size == 0) return;
  for (int k = 0; k < program.inputs(); ++k) arguments.inputs[k] = program.first_of(k, memory);

  const KernelLayout layout = KernelLayout::of(program, memory);
  const CompiledKernel& kernel = context.cached(hash_of(program.header.identity, layout), [&] {
    return CompiledKernel(context, kernel_source(program, layout), elementwise_kernel_name);
  });

  const std::vector<float> narrowed(program.constants.begin(), program.constants.end());
  std::vector<const void*> parameters{&arguments};
  for (std::size_t k = 0; k < narrowed.size(); ++k)
    parameters.push_back(program.header.is_double ? static_cast<const void*>(&program.constants[k]) : &narrowed[k]);
  kernel.launch(context, blocks_for(context, arguments.size / layout.lanes), block_threads, parameters.data());
}

}  // namespace yoke::detail
