#include "yoke/layers/model.hpp"

#include <set>

#include <fmt/core.h>

#include "yoke/codelets/support/random.hpp"
#include "yoke/layers/node.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke {

using detail::LayerNode;
using detail::Slot;

struct Model::State {
  Runtime runtime;
  Architecture architecture;
  Precision precision;
  Shape output;
  std::vector<LayerNode> nodes;

  template <class Visit>
  void for_each_slot(const Visit& visit) const {
    for_each_node(nodes, [&](const LayerNode& node) {
      for (const Slot& slot : node.slots) visit(node.path + "." + slot.name, slot);
    });
  }
};

namespace {

/// Gives a layer one handle for its parameters and one for its buffers.
void allocate(const Runtime& runtime, DType dtype, LayerNode& node) {
  Index parameters = 0, buffer_words = 0;  // a word holds any type, so every buffer is aligned
  for (const Slot& slot : node.slots) (slot.is_trained() ? parameters : buffer_words) += slot.shape.size();
  if (parameters > 0) node.parameters = Tensor(runtime, dtype, {parameters});
  const Tensor buffers = buffer_words > 0 ? Tensor(runtime, DType::i64, {buffer_words}) : Tensor();

  parameters = buffer_words = 0;
  for (Slot& slot : node.slots) {
    if (slot.is_trained()) {
      const bool is_filter = slot.role == Slot::Role::filter_parameter;
      slot.tensor = node.parameters.part(
          parameters, is_filter ? detail::inner_shape(slot.shape.sample(), slot.shape[0]) : slot.shape);
    } else {
      slot.tensor = {buffers.storage(), slot.role == Slot::Role::counter ? DType::i64 : dtype, slot.shape,
                     buffer_words * sizeof(Index)};
    }
    (slot.is_trained() ? parameters : buffer_words) += slot.shape.size();
  }
}

void initialize(const std::string& name, const Slot& slot, Init init, std::uint64_t seed) {
  const detail::Random random = detail::Random(seed).at(detail::for_weights).at(detail::hash_of(name));
  const Array values(slot.tensor.dtype(), slot.shape);
  visit_dtype(values.dtype(), [&]<class T>(T) {
    std::uint64_t position = 0;
    for (T& value : values.as<T>())
      value = static_cast<T>(init.centre + init.spread * (2 * random.at(position++).uniform() - 1));
  });
  slot.write(slot.tensor, values);
}

}  // namespace

Model::Model(const Runtime& runtime, Architecture architecture, const ModelOptions& options) {
  const Shape output = architecture.output();
  std::vector<LayerNode> nodes = detail::set_up(architecture.layers, architecture.input);
  for_each_node(nodes, [&](LayerNode& node) { allocate(runtime, detail::stored_type(options.precision), node); });
  state_ =
      std::make_shared<State>(State{runtime, std::move(architecture), options.precision, output, std::move(nodes)});
  state_->for_each_slot(
      [&](const std::string& name, const Slot& slot) { initialize(name, slot, slot.init, options.seed); });
}

const Runtime& Model::runtime() const { return state_->runtime; }

const Architecture& Model::architecture() const { return state_->architecture; }

Precision Model::precision() const { return state_->precision; }

const Shape& Model::output() const { return state_->output; }

const std::vector<LayerNode>& Model::nodes() const { return state_->nodes; }

Index Model::parameter_count() const {
  Index count = 0;
  for_each_node(state_->nodes, [&](const LayerNode& node) { count += node.parameters.size(); });
  return count;
}

void Model::initialize_uniform(double bound, std::uint64_t seed) {
  state_->for_each_slot([&](const std::string& name, const Slot& slot) {
    if (slot.is_trained()) initialize(name, slot, {.spread = bound}, seed);
  });
}

StateDict Model::state_dict() const {
  StateDict tensors;
  state_->for_each_slot([&](const std::string& name, const Slot& slot) { tensors[name] = slot.read(slot.tensor); });
  return tensors;
}

void Model::load_state_dict(const StateDict& tensors) {
  std::vector<std::string> faults;
  std::set<std::string> expected;
  state_->for_each_slot([&](const std::string& name, const Slot& slot) {
    expected.insert(name);
    const auto given = tensors.find(name);
    if (given == tensors.end()) {
      faults.push_back(name + " is missing");
    } else if (!given->second || given->second.shape() != slot.shape) {
      faults.push_back(
          fmt::format("{} has shape {}, not {}", name, to_string(given->second.shape()), to_string(slot.shape)));
    }
  });
  for (const auto& [name, values] : tensors) {
    if (!expected.contains(name)) faults.push_back(name + " is unexpected");
  }
  if (!faults.empty()) throw InputError("the weights do not match the model: " + detail::join(faults, "; "));
  state_->for_each_slot([&](const std::string& name, const Slot& slot) { slot.write(slot.tensor, tensors.at(name)); });
}

}  // namespace yoke
