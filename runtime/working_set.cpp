#include "yoke/runtime/working_set.hpp"

#include <algorithm>
#include <unordered_set>

#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {
namespace {

/// Each handle once, with the access of the first task that uses it.
std::vector<const Buffer*> first_uses(std::span<const TaskLayout> layouts) {
  std::unordered_set<const Storage*> seen;
  std::vector<const Buffer*> uses;
  for (const TaskLayout& layout : layouts) {
    for (const Buffer& buffer : layout.buffers) {
      if (seen.insert(buffer.storage.get()).second) uses.push_back(&buffer);
    }
  }
  return uses;
}

}  // namespace

std::size_t working_set(std::span<const TaskLayout> layouts) {
  std::size_t bytes = 0;
  for (const TaskLayout& layout : layouts) bytes = std::max(bytes, layout.arena_bytes);
  for (const Buffer* buffer : first_uses(layouts)) bytes += buffer->storage->bytes();
  return bytes;
}

std::size_t bytes_written(std::span<const TaskLayout> layouts) {
  std::unordered_set<const Storage*> written;
  std::size_t arena = 0, handles = 0;
  for (const TaskLayout& layout : layouts) {
    arena = std::max(arena, layout.arena_bytes);
    for (const auto& [storage, access] : layout.buffers) {
      if (access != Access::read && written.insert(storage.get()).second) handles += storage->bytes();
    }
  }
  return arena + handles;
}

std::vector<std::shared_ptr<Storage>> disposable_temporaries(std::span<const TaskLayout> layouts) {
  std::vector<std::shared_ptr<Storage>> temporaries;
  for (const Buffer* buffer : first_uses(layouts)) {
    if (buffer->storage->role() == Storage::Role::temporary && buffer->access == Access::write)
      temporaries.push_back(buffer->storage);
  }
  return temporaries;
}

}  // namespace yoke::detail
