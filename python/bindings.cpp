// yoke._core: the little of the library that the Python package calls. yoke/_core.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "yoke/training/checkpoint_checks.hpp"
#include "yoke/training/checkpoint_sources.hpp"
#include "yoke/training/module_training.hpp"
#include "yoke/training/run_options.hpp"

namespace nb = nanobind;

namespace yoke::detail {
namespace {

using HostTensor = nb::ndarray<nb::c_contig, nb::device::cpu>;
using Rule = op::Updating::Rule;

nb::dlpack::dtype dlpack_type(DType dtype) {
  return visit_dtype(dtype, []<class T>(T) -> nb::dlpack::dtype {
    if constexpr (std::is_same_v<T, BFloat16>) {
      return {static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat), 16, 1};
    } else {
      return nb::dtype<T>();
    }
  });
}

Array borrowed(const HostTensor& tensor) {
  for (int i = 0; i <= static_cast<int>(DType::boolean); ++i) {
    if (const auto dtype = static_cast<DType>(i); dlpack_type(dtype) == tensor.dtype())
      return Array::borrowed(dtype, Shape(std::span(tensor.shape_ptr(), tensor.ndim())), tensor.data());
  }
  throw InputError("Yoke has no arrays of this tensor's type");
}

ModuleTraining::Inputs borrowed(const std::vector<HostTensor>& tensors, std::size_t per_sample) {
  ModuleTraining::Inputs inputs;
  for (const HostTensor& tensor : tensors)
    (inputs.per_sample.size() < per_sample ? inputs.per_sample : inputs.shared).push_back(borrowed(tensor));
  return inputs;
}

std::shared_ptr<const Listing> parse_listing(const std::string& text) {
  return std::make_shared<Listing>(nlohmann::ordered_json::parse(text));
}

Precision precision_named(const std::string& name) { return parse_flags({{"dtype", name}}).precision; }

/// A forked child, such as a DataLoader's worker, has none of StarPU's threads, so its garbage collector must not
/// destroy what would wait for them.
template <class T>
std::shared_ptr<T> kept_in_children(std::shared_ptr<T> object) {
  auto* const owner = new std::shared_ptr<T>(std::move(object));
  return {owner->get(), [owner, maker = getpid()](T*) {
            if (getpid() == maker) delete owner;
          }};
}

/// Owns all that keeps StarPU running, so that `close` stops it whatever Python still refers to.
class Training {
 public:
  Training(const std::string& tensors, const std::string& dtype,
           const std::map<std::string, std::pair<Rule, int>>& trained, std::optional<double> clip_norm) {
    std::map<std::string, ModuleTraining::Trained> parameters;
    for (const auto& [name, how] : trained) parameters[name] = {how.first, how.second};
    state_ = kept_in_children(
        std::make_shared<State>(*parse_listing(tensors), precision_named(dtype), std::move(parameters), clip_norm));
  }

  ModuleTraining& get() const { return state().training; }

  int plan(const std::string& listing, const std::vector<HostTensor>& inputs, std::size_t per_sample, Index batch,
           std::uint64_t seed) {
    state().steps.emplace(plans_, get().plan(parse_listing(listing), borrowed(inputs, per_sample), batch, seed));
    return plans_++;
  }
  void forget(int plan) const { state().steps.erase(plan); }
  const Plan& plan_of(int plan) const { return state().steps.at(plan).planned->plan(); }

  std::shared_ptr<PendingScore> submit(int plan, const std::vector<HostTensor>& inputs, std::size_t per_sample,
                                       const std::vector<ModuleTraining::Group>& groups) const {
    return kept_in_children(get().submit(state().steps.at(plan), borrowed(inputs, per_sample), groups));
  }

  void close() { state_.reset(); }

 private:
  struct State {
    State(const Listing& listing, Precision precision, std::map<std::string, ModuleTraining::Trained> trained,
          std::optional<double> clip_norm)
        : training(listing, precision, std::move(trained), clip_norm) {}

    ModuleTraining training;
    std::map<int, ModuleTraining::Step> steps;
  };

  State& state() const {
    if (!state_) throw Error("the training has been closed");
    return *state_;
  }

  std::shared_ptr<State> state_;
  int plans_ = 0;
};

void save(const std::filesystem::path& file, const std::string& model_file,
          const std::map<std::string, HostTensor>& tensors, const std::string& dtype) {
  const Architecture architecture = parse_model(model_file);
  TensorSources weights;
  for (const auto& [name, tensor] : tensors) weights[name] = source_of(borrowed(tensor));
  stream_checkpoint(file, {{architecture, Preprocessing(spec_of(architecture)), {}, precision_named(dtype)}, weights});
}

nb::tuple load_weights(const std::filesystem::path& file) {
  nb::dict tensors;
  for (const auto& [name, array] : read_weights(file)) {
    const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
    const nb::capsule owner(new Array(array), [](void* kept) noexcept { delete static_cast<Array*>(kept); });
    tensors[nb::cast(name)] = nb::ndarray<nb::pytorch>(array.bytes().data(), shape.size(), shape.data(), owner, nullptr,
                                                       dlpack_type(array.dtype()));
  }
  const auto graph = is_checkpoint(file) ? open_checkpoint(file).checkpoint.architecture.graph : nullptr;
  return nb::make_tuple(tensors, graph ? graph->tied() : std::map<std::string, std::string>());
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const char* type = dynamic_cast<const InputError*>(&error) ? "InputError" : "Error";
    PyErr_SetString(nb::module_::import_("yoke.errors").attr(type).ptr(), error.what());
  }
}

void define(nb::module_& module) {
  using namespace nb::literals;
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;
  nb::set_leak_warnings(false);  // a training that is still open at exit is no fault
  nb::register_exception_translator(translate);

  nb::enum_<Rule>(module, "Rule")
      .value("sgd", Rule::sgd)
      .value("momentum", Rule::momentum)
      .value("adagrad", Rule::adagrad)
      .value("adam", Rule::adam);
  nb::class_<ModuleTraining::Group>(module, "Group")
      .def(
          "__init__",
          [](ModuleTraining::Group* group, double lr, double momentum, std::pair<double, double> betas, double eps,
             double weight_decay, double dampening, double lr_decay, bool decoupled, bool nesterov, bool maximize) {
            *group = {{lr, momentum, betas.first, betas.second, eps, weight_decay, 0, dampening, decoupled, nesterov,
                       maximize},
                      lr_decay};
          },
          "lr"_a, "momentum"_a, "betas"_a, "eps"_a, "weight_decay"_a, "dampening"_a, "lr_decay"_a, "decoupled"_a,
          "nesterov"_a, "maximize"_a);
  nb::class_<PendingScore>(module, "Score").def("loss", &PendingScore::loss, Unlocked());

  nb::class_<Training>(module, "Training")
      .def(nb::init<const std::string&, const std::string&, const std::map<std::string, std::pair<Rule, int>>&,
                    std::optional<double>>(),
           "tensors"_a, "dtype"_a, "trained"_a, "clip_norm"_a.none())
      .def("plan", &Training::plan, Unlocked())
      .def("forget", &Training::forget, Unlocked())
      .def("submit", &Training::submit, Unlocked())
      .def("close", &Training::close, Unlocked())
      .def(
          "wait", [](const Training& self) { self.get().wait(); }, Unlocked())
      .def(
          "write",
          [](const Training& self, const std::string& name, const HostTensor& values) {
            self.get().write(name, borrowed(values));
          },
          Unlocked())
      .def(
          "read",
          [](const Training& self, const std::string& name, const HostTensor& into) {
            self.get().read(name, borrowed(into));
          },
          Unlocked())
      .def("updates", [](const Training& self, const std::string& name) { return self.get().updates(name); })
      .def("set_updates",
           [](const Training& self, const std::string& name, Index count) { self.get().updates(name) = count; })
      .def("counts",
           [](const Training& self) {
             const Placement placement = self.get().placement();
             Index moved = 0;
             for (const Placement::Row& row : placement.rows) moved += row.bytes_moved;
             return std::map<std::string, Index>{
                 {"cpu", placement.tasks_on("cpu")}, {"cuda", placement.tasks_on("cuda")}, {"bytes_moved", moved}};
           })
      .def("describe", [](const Training& self, int number) {
        const Plan& plan = self.plan_of(number);
        std::vector<Index> shards;
        std::ranges::transform(plan.shards, std::back_inserter(shards), &Plan::Shard::samples);
        return nb::make_tuple(std::string(to_string(plan.grain)), shards, plan.settings());
      });

  module.def("checksum", [](const HostTensor& tensor) { return borrowed(tensor).checksum(); }, Unlocked());
  module.def("save", save, Unlocked());
  module.def("load_weights", load_weights);
}

}  // namespace
}  // namespace yoke::detail

NB_MODULE(_core, module) { yoke::detail::define(module); }
