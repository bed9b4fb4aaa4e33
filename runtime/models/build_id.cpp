#include <span>

#include <link.h>

#include "yoke/runtime/codelet.hpp"

namespace yoke::detail {

std::uint64_t build_id_at(const void* address) {
  struct Search {
    std::uintptr_t address;
    Hash notes;
  } search{reinterpret_cast<std::uintptr_t>(address), {}};

  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* data) {
        auto& [wanted, notes] = *static_cast<Search*>(data);
        bool found = false;
        notes = {};
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          const std::uintptr_t start = object->dlpi_addr + segment.p_vaddr;
          // The build id is one of the object's notes, and the others are as constant as it is.
          if (segment.p_type == PT_NOTE) notes.add({reinterpret_cast<const char*>(start), segment.p_memsz});
          found |= segment.p_type == PT_LOAD && wanted >= start && wanted < start + segment.p_memsz;
        }
        return static_cast<int>(found);
      },
      &search);
  return search.notes.value();
}

}  // namespace yoke::detail
