#include "yoke/data/formats/file_list.hpp"

#include <algorithm>

namespace yoke::detail::io {

void FileList::add(std::string_view file) {
  const std::string_view prefix = file.substr(0, file.rfind('/') + 1);
  if (folders_.empty() || folders_.back().prefix != prefix) folders_.push_back({size(), std::string(prefix)});
  starts_.push_back(names_.size());
  names_.append(file.substr(prefix.size())).push_back('\0');
}

std::string FileList::operator[](Index n) const {
  const Folder& folder = *std::prev(std::ranges::upper_bound(folders_, n, {}, &Folder::first_file));
  return folder.prefix + &names_[starts_[n]];
}

FileList FileList::selected(std::span<const Index> positions) const {
  FileList result;
  result.starts_.reserve(positions.size());
  for (const Index n : positions) result.add((*this)[n]);
  return result;
}

}  // namespace yoke::detail::io
