#include "yoke/layers/model.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include <fmt/core.h>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/codelets/support/random.hpp"
#include "yoke/layers/network.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke {

using namespace detail;

struct Model::State {
  Runtime runtime;
  Architecture architecture;
  Precision precision;
  Shape output;
  std::vector<ModelParameter> parameters;
};

namespace {

/// Gives some layers one handle for their trained parameters and one for their buffers. Each starts at a multiple of
/// `unit` elements.
void allocate(const Runtime& runtime, DType dtype, std::span<ModelParameter> parameters, Index unit) {
  Index trained = 0, buffer_words = 0;  // a word holds any type, so every buffer is aligned
  for (const ModelParameter& parameter : parameters)
    (parameter.is_trained ? trained : buffer_words) += round_up(parameter.type.shape.size(), unit);
  const Tensor weights = trained > 0 ? Tensor(runtime, dtype, {trained}) : Tensor();
  const Tensor buffers = buffer_words > 0 ? Tensor(runtime, DType::i64, {buffer_words}) : Tensor();

  trained = buffer_words = 0;
  for (ModelParameter& parameter : parameters) {
    const ValueType& type = parameter.type;
    parameter.tensor = parameter.is_trained
                           ? weights.part(trained, type.stored())
                           : Tensor(buffers.storage(), type.dtype, type.stored(), buffer_words * sizeof(Index));
    (parameter.is_trained ? trained : buffer_words) += round_up(type.shape.size(), unit);
  }
}

/// Makes the parameters of each layer neighbours, with the layers in the order of their first.
void group_by_layer(std::vector<ModelParameter>& parameters) {
  std::map<std::string, std::size_t> order;
  for (const ModelParameter& parameter : parameters) order.try_emplace(parameter.layer, order.size());
  std::ranges::stable_sort(parameters, {}, [&](const ModelParameter& parameter) { return order[parameter.layer]; });
}

void initialize(const ModelParameter& parameter, Init init, std::uint64_t seed) {
  if (Engine::described()) return;  // its tensors hold no values
  const Random random = Random(seed).at(for_weights).at(hash_of(parameter.name));
  const ValueType& type = parameter.type;
  const auto draw = [&](Index first, Index count) {
    const Array values(type.dtype, type.shape.rank() == 0 ? type.shape : type.shape.sample().batched(count));
    visit_dtype(type.dtype, [&]<class T>(T) {
      std::uint64_t position = first * (values.size() / count);
      for (T& value : values.as<T>())
        value = static_cast<T>(init.centre + init.spread * (2 * random.at(position++).uniform() - 1));
    });
    return values;
  };
  write(parameter.tensor, type, {type.dtype, type.shape, draw});
}

/// The first few of each kind of fault.
std::string summary_of(const std::map<std::string, std::vector<std::string>>& faults) {
  constexpr std::size_t shown = 3;
  std::vector<std::string> parts;
  for (const auto& [kind, all] : faults) {
    for (const std::string& fault : all | std::views::take(shown)) parts.push_back(fmt::format("{:.200}", fault));
    if (all.size() > shown)
      parts.push_back(fmt::format("{} more {} {}", all.size() - shown, all.size() == shown + 1 ? "is" : "are", kind));
  }
  return join(parts, "; ");
}

}  // namespace

Model::Model(const Runtime& runtime, Architecture architecture, const ModelOptions& options) {
  const Shape output = architecture.output();
  *this = holding(runtime, Outline(architecture, {options.precision, true}).parameters, options.precision);
  for (const ModelParameter& parameter : parameters()) initialize(parameter, parameter.init, options.seed);
  state_->architecture = std::move(architecture);
  state_->output = output;
}

Model Model::holding(const Runtime& runtime, std::vector<ModelParameter> parameters, Precision precision,
                     Index least_per_handle) {
  group_by_layer(parameters);
  // A large layer has a handle to itself, so that it can leave a full GPU without its small neighbours.
  std::map<std::string, Index> sizes;
  for (const ModelParameter& parameter : parameters) sizes[parameter.layer] += parameter.type.shape.size();
  const auto is_small = [&](const ModelParameter& parameter) { return sizes[parameter.layer] < least_per_handle; };
  std::ranges::stable_partition(parameters, is_small);
  for (auto first = parameters.begin(), last = first; first != parameters.end(); first = last) {
    Index size = 0;
    do size += last++->type.shape.size();
    while (last != parameters.end() && ((size < least_per_handle && is_small(*last)) || last->layer == last[-1].layer));
    // A layer's own handle has no gaps, so that one call can update it.
    allocate(runtime, stored_type(precision), {first, last}, least_per_handle > 0 ? 8 : 1);
  }
  return Model(std::make_shared<State>(State{runtime, {}, precision, {}, std::move(parameters)}));
}

const Runtime& Model::runtime() const { return state_->runtime; }

const Architecture& Model::architecture() const { return state_->architecture; }

Precision Model::precision() const { return state_->precision; }

const Shape& Model::output() const { return state_->output; }

const std::vector<ModelParameter>& Model::parameters() const { return state_->parameters; }

Index Model::parameter_count() const {
  Index count = 0;
  for (const ModelParameter& parameter : parameters()) count += parameter.is_trained ? parameter.tensor.size() : 0;
  return count;
}

void Model::initialize_uniform(double bound, std::uint64_t seed) {
  for (const ModelParameter& parameter : parameters()) {
    if (parameter.is_trained) initialize(parameter, {.spread = bound}, seed);
  }
}

StateDict Model::state_dict() const { return read_whole(sources()); }

void Model::load_state_dict(const StateDict& tensors) {
  StateDict given = tensors;
  std::erase_if(given, [](const auto& named) { return !named.second; });
  load(sources_of(given));
}

TensorSources Model::sources() const {
  TensorSources tensors;
  for (const ModelParameter& parameter : parameters())
    tensors[parameter.name] = source_of(parameter.tensor, parameter.type);
  return tensors;
}

void Model::load(const TensorSources& tensors) {
  std::map<std::string, std::vector<std::string>> faults;  // by kind
  std::set<std::string> expected;
  for (const auto& [name, layer, type, init, is_trained, is_read, tensor] : parameters()) {
    expected.insert(name);
    const auto given = tensors.find(name);
    if (given == tensors.end()) {
      faults["missing"].push_back(name + " is missing");
    } else if (given->second.shape != type.shape) {
      faults["of another shape"].push_back(
          fmt::format("{} has shape {}, not {}", name, to_string(given->second.shape), to_string(type.shape)));
    }
  }
  for (const auto& [name, values] : tensors) {
    if (!expected.contains(name)) faults["unexpected"].push_back(name + " is unexpected");
  }
  if (!faults.empty()) throw InputError("the weights do not match the model: " + summary_of(faults));
  for (const ModelParameter& parameter : parameters())
    write(parameter.tensor, parameter.type, tensors.at(parameter.name));
}

}  // namespace yoke
