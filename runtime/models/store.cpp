#include "yoke/runtime/models/store.hpp"

#include <algorithm>
#include <sstream>

#include <fmt/core.h>

#include "yoke/runtime/codelet.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/models/history.hpp"
#include "yoke/runtime/models/tuning.hpp"

namespace yoke::detail {

template <class Value>
Store<Value>::Store(Cache cache, bool forget)
    : cache_(std::move(cache)),
      file_(fmt::format("{}-{:016x}", Value::file_prefix,
                        hash_of(cpu_model(), build_id_at(reinterpret_cast<void*>(&cpu_model))))) {
  if (forget) reset();
  load();
}

template <class Value>
Value& Store<Value>::at(std::uint64_t key, std::string_view description) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[key];
  if (entry.description.empty()) entry.description = description.substr(0, description.find('\n'));
  return entry.value;
}

template <class Value>
void Store<Value>::load() {
  std::istringstream lines(cache_.read(file_).value_or(""));
  lines.imbue(std::locale::classic());
  std::uint64_t key = 0;
  decltype(Value().value()) value = 0;
  for (std::string description;
       lines >> std::hex >> key >> std::dec >> value && lines.ignore() && std::getline(lines, description);) {
    Entry& entry = entries_[key];
    if (entry.value.changed_) continue;
    entry.description = description;
    entry.value.set(value);
    entry.value.changed_ = false;
  }
}

template <class Value>
void Store<Value>::save() {
  constexpr std::size_t most_entries = 50'000;  // past this, only what this run used is kept
  const std::scoped_lock lock(mutex_);
  if (std::ranges::none_of(entries_, [](const auto& entry) { return entry.second.value.changed_.load(); })) return;
  load();
  std::string text;
  for (const auto& [key, entry] : entries_) {
    if (!entry.value.known() || !std::isfinite(entry.value.value()) ||
        (entries_.size() > most_entries && !entry.value.changed_))
      continue;
    text += fmt::format("{:016x} {} {}\n", key, entry.value.value(), entry.description);
  }
  cache_.write(file_, text);
}

template <class Value>
void Store<Value>::reset() {
  const std::scoped_lock lock(mutex_);
  for (auto& [key, entry] : entries_) entry.value.forget();
  cache_.write(file_, "");
}

template class Store<Estimate>;
template class Store<Tuning>;

}  // namespace yoke::detail
