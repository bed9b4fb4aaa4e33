#include "yoke/runtime/context.hpp"

#include <algorithm>
#include <cstdlib>

#include "yoke/runtime/arena.hpp"

namespace yoke {

void* Context::allocate(std::size_t bytes) {
  const std::size_t start = used_;
  used_ += detail::aligned(bytes);
  peak_ = std::max(peak_, used_);
  if (used_ <= capacity_) return scratch_ + start;
  ++allocations_;
  return spills_.emplace_back(spill(detail::aligned(std::max<std::size_t>(bytes, 1)))).get();
}

std::shared_ptr<void> CpuContext::spill(std::size_t bytes) {
  void* memory = std::aligned_alloc(detail::aligned(1), bytes);
  if (!memory) throw std::bad_alloc();
  return {memory, std::free};
}

void CpuContext::split(Index count, Index grain, const std::function<void(Index, Index, int)>& body) const {
  const int parts = static_cast<int>(std::min<Index>(threads_, count / std::max<Index>(grain, 1)));
  // The whole team takes part even for fewer parts: libgomp ends and restarts threads when the size changes.
#pragma omp parallel for schedule(static, 1) num_threads(threads_)
  for (int part = 0; part < parts; ++part) body(count * part / parts, count * (part + 1) / parts, part);
}

}  // namespace yoke
