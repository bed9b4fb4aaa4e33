#include "yoke/runtime/working_set.hpp"

#include <algorithm>
#include <unordered_set>

#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {

std::size_t working_set(std::span<const TaskLayout> layouts) {
  std::unordered_set<const Storage*> seen;
  std::size_t arena = 0, handles = 0;
  for (const TaskLayout& layout : layouts) {
    arena = std::max(arena, layout.arena_bytes);
    for (const Buffer& buffer : layout.buffers) {
      if (seen.insert(buffer.storage.get()).second) handles += buffer.storage->bytes();
    }
  }
  return arena + handles;
}

std::size_t bytes_written(std::span<const TaskLayout> layouts) {
  std::unordered_set<const Storage*> written;
  std::size_t arena = 0, handles = 0;
  for (const TaskLayout& layout : layouts) {
    arena = std::max(arena, layout.arena_bytes);
    for (const auto& [storage, access, travels] : layout.buffers) {
      if (access != Access::read && written.insert(storage.get()).second) handles += storage->bytes();
    }
  }
  return arena + handles;
}

}  // namespace yoke::detail
