#pragma once

#include <functional>

#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// Runs two independent parts of a body. A GPU gives `aside` a context with another stream, which in a CUDA graph is a
/// parallel branch, so that one part fills the multiprocessors that the other leaves idle. That context has no cuBLAS.
void side_by_side(CudaContext&, const std::function<void(CudaContext&)>& aside, const std::function<void()>& main);

template <class Aside, class Main>
void side_by_side(CpuContext& context, const Aside& aside, const Main& main) {
  aside(context);
  main();
}

}  // namespace yoke::detail
