#pragma once

#include "yoke/schedulers/planner/cut.hpp"

// Planning a step that overflows a GPU. docs/guides/large-models.md describes the whole.
namespace yoke::detail::memory {

/// A step as one list of calls, in an order that keeps values alive briefly.
struct StepCalls {
  struct Use {
    int value;
    bool reads, writes;
  };

  struct Entry {
    Call call;
    Work work;
    int run;  ///< of the cut
    bool is_whole_batch;
    std::vector<Use> uses;  ///< one for each handle
    int follows = -1;       ///< for a whole-batch call, the last call that it must wait for

    bool is_update() const { return call.phase == Phase::update; }
  };

  /// What a handle holds.
  struct Value {
    std::shared_ptr<Storage> storage;
    std::size_t bytes;
    bool is_persistent;
    std::vector<int> users, writers;  ///< positions among the calls, in order

    bool is_written_between(int after, int before) const;
  };

  /// Shards that take turns compute only once what is the same for all, such as the weights in bf16. Each whole-batch
  /// call moves up to the last call that it depends on, so a layer is updated as soon as its gradient is known. A
  /// classifier's gradient takes the memory of its logits, which are often a step's largest value by far.
  explicit StepCalls(const Cut& cut);

  std::vector<Entry> calls;
  std::vector<Value> values;

 private:
  void find_values();
  void drop_repeats(const Cut& cut);
  void overwrite_logits();
  void hoist_whole_batch_calls();
};

}  // namespace yoke::detail::memory
