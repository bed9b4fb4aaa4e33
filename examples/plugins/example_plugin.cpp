// A library that gives every Yoke program one more policy and one more layer:
//   YOKE_PLUGINS=build/lib/libexample_plugin.so STARPU_SCHED=least_copying yoke train model.json --data photos

#include <algorithm>

#include <yoke/yoke.hpp>

namespace {

using namespace yoke;

/// Runs each task where the least of its data is missing.
struct LeastCopying : Policy {
  explicit LeastCopying(const std::vector<Worker>&) {}

  int choose(const ReadyTask& task) override {
    return std::ranges::min(task.candidates, {}, &Candidate::transfer_us).worker;
  }
};

/// A dense layer whose outputs are gated by another.
struct Gate {
  int units = 0;

  static constexpr auto type = "gate";
  std::vector<Key> keys() { return {{"units", &units, Key::required}}; }

  Value operator()(Scope& scope, const Value& x) const {
    return scope("value", Dense{units}, x) * ops::sigmoid(scope("gate", Dense{units}, x));
  }
};

[[maybe_unused]] const bool is_registered = [] {
  register_policy<LeastCopying>("least_copying");
  register_layer<Gate>();
  return true;
}();

}  // namespace
