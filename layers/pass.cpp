#include "yoke/layers/pass.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/codelets/support/random.hpp"
#include "yoke/layers/recorder.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {

bool Pass::training() const { return recorder_.options().training; }

Precision Pass::precision() const { return recorder_.options().precision; }

const Tensor& Pass::step() const { return recorder_.options().step; }

std::uint64_t Pass::seed() const {
  return detail::Random(recorder_.options().seed).at(detail::for_layers).at(detail::hash_of(node_.path)).bits();
}

const Tensor& Pass::lengths() const { return recorder_.options().lengths; }

Tensor Pass::parameter(std::string_view name) const {
  const detail::Slot* slot = node_.find(name);
  return slot ? slot->tensor : Tensor();
}

Tensor Pass::gradient(std::string_view name) const {
  const detail::Slot* slot = node_.find(name);
  return slot && slot->is_trained() && gradient_ ? slot->part_of(gradient_) : Tensor();
}

Tensor Pass::output() const {
  const Shape sample = recorder_.resolved(node_.output);
  return temporary(node_.layer.on_last_axis() ? sample.batched(samples().count)
                                              : detail::inner_shape(sample, samples().count));
}

void Pass::once_per_step(const std::function<void()>& record) const {
  if (graph().selected() != 0) return;
  graph().select(detail::CallGraph::whole_batch);
  record();
  graph().select(0);
}

Recorded Pass::sequence(std::string_view name, const Tensor& x) {
  const auto named =
      std::ranges::find(node_.sequences, name, [](const auto& sequence) -> auto& { return sequence.first; });
  if (named == node_.sequences.end())
    throw InputError(fmt::format("layer {} set up no sequence '{}'", node_.path, name));
  detail::Recording inner = recorder_.record(named->second, x, needs_input_gradient_);
  recorder_.label(node_, "forward", detail::Phase::forward);
  return {inner.y, [backward = std::move(inner.backward)](Pass& pass, const Tensor& dy) {
            Tensor dx = backward(dy);
            pass.recorder_.label(pass.node_, "backward", detail::Phase::backward);
            return dx;
          }};
}

detail::CallGraph& Pass::graph() const { return recorder_.graph(); }

}  // namespace yoke
