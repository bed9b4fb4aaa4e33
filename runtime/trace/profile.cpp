#include "yoke/runtime/trace/profile.hpp"

#include <cstdio>

namespace yoke::detail {

Profile::Usage* Profile::usage(const std::string& task, const std::vector<std::string>& calls) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = entries_.try_emplace({task, calls}, workers_.size());
  if (is_new) in_order_.push_back(&*entry);
  return entry->second.data();
}

Placement Profile::placement() const {
  const std::scoped_lock lock(mutex_);
  Placement placement{.emulated = emulated_};
  for (const Entry* entry : in_order_) {
    const auto& [task, calls] = entry->first;
    for (std::size_t worker = 0; worker < workers_.size(); ++worker) {
      const Usage& usage = entry->second[worker];
      if (usage.tasks == 0) continue;
      placement.rows.push_back({task, calls, workers_[worker].name, usage.tasks, usage.nanoseconds * 1e-9,
                                usage.bytes_moved, workers_[worker].device});
    }
  }
  return placement;
}

void Profile::note(const std::string& line) {
  const std::scoped_lock lock(mutex_);
  if (notes_.find(line + '\n') == std::string::npos) notes_ += line + '\n';
}

void Profile::announce(const std::string& text, std::size_t host_bytes) {
  const std::scoped_lock lock(mutex_);
  if (host_bytes <= announced_bytes_) return;
  announced_bytes_ = host_bytes;
  std::fprintf(stderr, "%s\n", text.c_str());
}

std::string Profile::notes() const {
  const std::scoped_lock lock(mutex_);
  return notes_;
}

}  // namespace yoke::detail
