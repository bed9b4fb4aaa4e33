#include "yoke/schedulers/memory/step_calls.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "yoke/codelets/loss/in_place.hpp"
#include "yoke/runtime/mpi/message.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail::memory {
namespace {

/// All that the result of a call depends on, if its inputs do not change.
using Recipe = std::tuple<std::uint64_t, std::vector<std::byte>, std::vector<std::pair<const Storage*, std::size_t>>>;

Recipe recipe_of(const Call& call) {
  Recipe recipe{call.footprint, call.values, {}};
  for (const auto& [tensor, access] : call.operands)
    std::get<2>(recipe).emplace_back(access == Access::read ? tensor.storage().get() : nullptr, tensor.offset());
  return recipe;
}

using Replacements = std::unordered_map<const Storage*, std::shared_ptr<Storage>>;

void replace_handles(Call& call, const Replacements& replacements) {
  for (auto& [tensor, access] : call.operands) {
    if (const auto found = replacements.find(tensor.storage().get()); found != replacements.end())
      tensor = Tensor(found->second, tensor.dtype(), tensor.shape(), tensor.offset());
  }
}

}  // namespace

bool StepCalls::Value::is_written_between(int after, int before) const {
  const auto next = std::ranges::upper_bound(writers, after);
  return next != writers.end() && *next < before;
}

StepCalls::StepCalls(const Cut& cut) {
  for (int run = 0; run < std::ssize(cut.runs); ++run) {
    for (std::size_t i = 0; i < cut.runs[run].calls.size(); ++i) {
      const Work& work = cut.work[run][i];
      calls.push_back({cut.runs[run].calls[i], work, run, work.samples == 0});
      // A fused kernel may skip values that the plan computes again or moves.
      if (!calls.back().is_update()) calls.back().call.fusions.clear();
    }
  }
  find_values();
  drop_repeats(cut);
  find_values();
  overwrite_logits();
  find_values();
  hoist_whole_batch_calls();
  find_values();
}

void StepCalls::find_values() {
  values.clear();
  std::unordered_map<const Storage*, int> numbers;
  for (int position = 0; position < std::ssize(calls); ++position) {
    std::vector<Use>& uses = calls[position].uses;
    uses.clear();
    for (const auto& [tensor, access] : calls[position].call.operands) {
      const std::shared_ptr<Storage>& storage = tensor.storage();
      if (!storage) continue;
      const auto [number, is_new] = numbers.try_emplace(storage.get(), values.size());
      if (is_new) values.push_back({storage, storage->bytes(), storage->role() == Storage::Role::persistent});
      auto use = std::ranges::find(uses, number->second, &Use::value);
      if (use == uses.end()) use = uses.insert(use, {number->second});
      // Writing a part keeps the rest.
      const Value& value = values[use->value];
      const bool keeps_rest = tensor.bytes() < value.bytes && (value.is_persistent || !value.writers.empty());
      use->reads |= access != Access::write || keeps_rest;
      use->writes |= access != Access::read;
    }
    for (const Use& use : uses) {
      values[use.value].users.push_back(position);
      if (use.writes) values[use.value].writers.push_back(position);
    }
  }
}

void StepCalls::drop_repeats(const Cut& cut) {
  std::map<std::pair<Recipe, std::vector<int>>, std::shared_ptr<Storage>> results;
  Replacements replacements;
  std::vector<Entry> kept;
  for (int position = 0; position < std::ssize(calls); ++position) {
    Entry& entry = calls[position];
    const auto is_constant = [&](const Use& use) {
      const Value& value = values[use.value];
      return use.writes ? !use.reads && !value.is_persistent && value.writers.size() == 1
                        : value.is_persistent && !value.is_written_between(-1, position);
    };
    if (!entry.is_whole_batch && std::ranges::count(entry.uses, true, &Use::writes) == 1 &&
        std::ranges::all_of(entry.uses, is_constant)) {
      const auto& own = values[std::ranges::find(entry.uses, true, &Use::writes)->value].storage;
      const auto [first, is_first] = results.try_emplace({recipe_of(entry.call), cut.runs[entry.run].workers}, own);
      if (!is_first && first->second->bytes() == own->bytes()) {
        replacements[own.get()] = first->second;
        continue;
      }
    }
    replace_handles(entry.call, replacements);
    kept.push_back(std::move(entry));
  }
  calls = std::move(kept);
}

void StepCalls::overwrite_logits() {
  Replacements replacements;
  for (int position = 0; position < std::ssize(calls); ++position) {
    Entry& entry = calls[position];
    // Null unless the operand is a whole temporary.
    const auto value_at = [&](int operand) -> const Value* {
      const Tensor& tensor = entry.call.operands[operand].tensor;
      for (const Use& use : entry.uses) {
        const Value& value = values[use.value];
        if (value.storage == tensor.storage() && !value.is_persistent && value.bytes == tensor.bytes()) return &value;
      }
      return nullptr;
    };
    if (const auto operands = overwritable_logits(entry.call)) {
      const Value *logits = value_at(operands->logits), *gradient = value_at(operands->gradient);
      if (logits && gradient && logits->users.back() == position && gradient->users.front() == position)
        replacements[gradient->storage.get()] = logits->storage;
    }
    replace_handles(entry.call, replacements);
  }
}

void StepCalls::hoist_whole_batch_calls() {
  // A hoisted call takes the rank of the last one that it depends on, and a stable sort leaves it behind that one.
  std::vector<int> ranks(calls.size()), last_write(values.size(), -1), last_use(values.size(), -1);
  for (int position = 0; position < std::ssize(calls); ++position) {
    const Entry& entry = calls[position];
    int& rank = ranks[position] = entry.is_whole_batch && !is_message(entry.call) ? -1 : position;
    for (const Use& use : entry.uses) rank = std::max(rank, (use.writes ? last_use : last_write)[use.value]);
    for (const Use& use : entry.uses) {
      last_use[use.value] = std::max(last_use[use.value], rank);
      if (use.writes) last_write[use.value] = rank;
    }
  }
  std::vector<int> order(calls.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int position) { return ranks[position]; });
  std::vector<Entry> sorted;
  sorted.reserve(calls.size());
  int last_unmoved = -1;
  for (const int position : order) {
    if (ranks[position] == position) last_unmoved = static_cast<int>(sorted.size());
    sorted.push_back(std::move(calls[position]));
    if (ranks[position] != position) sorted.back().follows = last_unmoved;
  }
  calls = std::move(sorted);
}

}  // namespace yoke::detail::memory
