#include "yoke/runtime/models/history.hpp"

#include <algorithm>
#include <sstream>

#include <fmt/core.h>

#include "yoke/runtime/codelet.hpp"
#include "yoke/runtime/machine.hpp"

namespace yoke::detail {

void Estimate::set(double value) {
  value_ = value;
  samples_ = needed_samples;
  changed_ = true;
}

void Estimate::forget() {
  samples_ = 0;
  changed_ = true;
}

void Estimate::observe(double value) {
  constexpr auto relaxed = std::memory_order_relaxed;
  const double old = value_.load(relaxed);
  if (known() && old > 0) {
    const double bounded = std::clamp(value, old / 2, old * 2);
    const int surprises = bounded == value ? 0 : surprises_.load(relaxed) + 1;
    value_.store(surprises < most_surprises ? old + (bounded - old) / 8 : value, relaxed);
    surprises_.store(surprises % most_surprises, relaxed);
  } else {
    value_ = samples_ == 0 || old == 0 ? value : std::min(old, value);  // the first runs are cold, never too fast
    ++samples_;
  }
  changed_.store(true, relaxed);
}

History::History(Cache cache, bool forget)
    : cache_(std::move(cache)),
      file_(fmt::format("models-{:016x}", hash_of(cpu_model(), build_id_at(reinterpret_cast<void*>(&cpu_model))))) {
  if (forget) reset();
  load();
}

Estimate& History::at(std::uint64_t key, std::string_view description) {
  const std::scoped_lock lock(mutex_);
  Entry& entry = entries_[key];
  if (entry.description.empty()) entry.description = description.substr(0, description.find('\n'));
  return entry.estimate;
}

void History::load() {
  std::istringstream lines(cache_.read(file_).value_or(""));
  lines.imbue(std::locale::classic());
  std::uint64_t key = 0;
  double value = 0;
  for (std::string description;
       lines >> std::hex >> key >> value && lines.ignore() && std::getline(lines, description);) {
    Entry& entry = entries_[key];
    if (entry.estimate.changed_) continue;
    entry.description = description;
    entry.estimate.set(value);
    entry.estimate.changed_ = false;
  }
}

void History::save() {
  constexpr std::size_t most_entries = 50'000;  // past this, only what this run used is kept
  const std::scoped_lock lock(mutex_);
  if (std::ranges::none_of(entries_, [](const auto& entry) { return entry.second.estimate.changed_.load(); })) return;
  load();
  std::string text;
  for (const auto& [key, entry] : entries_) {
    if (!std::isfinite(entry.estimate.value()) || (entries_.size() > most_entries && !entry.estimate.changed_))
      continue;
    text += fmt::format("{:016x} {} {}\n", key, entry.estimate.value(), entry.description);
  }
  cache_.write(file_, text);
}

void History::reset() {
  const std::scoped_lock lock(mutex_);
  for (auto& [key, entry] : entries_) entry.estimate.samples_ = 0;
  cache_.write(file_, "");
}

}  // namespace yoke::detail
