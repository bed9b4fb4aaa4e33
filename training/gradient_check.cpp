#include "yoke/training/gradient_check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include <fmt/core.h>

#include "yoke/codelets/support/random.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/training/backpropagation.hpp"

namespace yoke {
namespace {

using namespace detail;

/// f64, uniform in [-1, 1).
Array noise(const Shape& shape, Random random) {
  Array values(DType::f64, shape);
  std::uint64_t position = 0;
  for (double& value : values.as<double>()) value = 2 * random.at(position++).uniform() - 1;
  return values;
}

/// origin + distance * direction, in the origin's type.
Array moved(const Array& origin, double distance, const Array& direction) {
  const Array exact = origin.converted(DType::f64), result(DType::f64, origin.shape());
  std::ranges::transform(exact.as<double>(), direction.as<double>(), result.as<double>().begin(),
                         [=](double x, double d) { return x + distance * d; });
  return result.converted(origin.dtype());
}

double dot(const Array& a, const Array& b) {
  return std::inner_product(a.as<double>().begin(), a.as<double>().end(), b.as<double>().begin(), 0.0);
}

class Checker {
 public:
  Checker(const Runtime& runtime, const Architecture& architecture, const GradientCheckOptions& options)
      : model_(runtime, architecture, {options.precision}),
        batch_(options.batch),
        is_exact_(options.precision == Precision::f64),
        tolerance_(options.tolerance.value_or(is_exact_ ? 1e-6 : 0.05)) {
    constexpr Index samples = 3, steps = 8;
    for (auto [name, shape] : options.batch.inputs.empty() ? architecture.named_inputs() : std::vector<NamedInput>()) {
      if (shape[0] == any_steps) shape[0] = steps;
      const Array values = noise(shape.batched(samples), next_random());
      const auto tokens = static_cast<double>(Outline(architecture).tokens);
      if (tokens > 0) std::ranges::for_each(values.as<double>(), [&](double& x) { x = (x + 1) / 2 * tokens; });
      batch_.inputs.push_back(tokens > 0 ? values.converted(DType::i32) : values);
    }
    for (Array& input : batch_.inputs) {
      if (is_floating(input.dtype())) input = input.converted(stored_type(options.precision));
    }
    for (const Shape& output :
         Outline(architecture, {options.precision, true}, sample_shapes(model_, batch_)).outputs) {
      if (!batch_.targets) dy_.push_back(noise(output.batched(batch_.inputs[0].shape()[0]), next_random()));
    }
    // Weights of exactly one or zero would hide a missing factor or term.
    for (const ModelParameter& parameter : model_.parameters()) {
      if (parameter.is_trained && parameter.init.spread == 0)
        set(parameter.name, moved(get(parameter.name), 0.3, noise(parameter.type.shape, next_random())));
    }
  }

  /// One worker does all of it. The scheduler might never try a faulty body, or take the two ends of a difference from
  /// workers that disagree.
  void check(Device device, Grain grain, std::vector<WrongGradient>& wrong) {
    Backpropagation passes(model_, batch_, dy_, grain, {}, model_.runtime().engine()->first_worker(device));
    for (const auto& [name, gradient] : passes.gradients(batch_)) {
      if (std::ranges::count(wrong, name, &WrongGradient::name) > 0) continue;
      // A step may cross the kink of a ReLU, which a shorter one in another direction does not.
      WrongGradient closest{.error = INFINITY};
      for (const double step : is_exact_ ? std::array{1e-6, 1e-7, 1e-8} : std::array{1e-2, 3e-3, 1e-3}) {
        const WrongGradient found = compare(passes, name, gradient.converted(DType::f64), step);
        if (found.error <= closest.error) closest = found;
        if (closest.error <= tolerance_) break;
      }
      closest.device = device;
      if (closest.error > tolerance_) wrong.push_back(closest);
    }
  }

 private:
  WrongGradient compare(Backpropagation& passes, const std::string& name, const Array& gradient, double step) {
    const Array origin = get(name), direction = noise(origin.shape(), next_random());
    const auto at = [&](double distance) {
      set(name, moved(origin, distance, direction));
      return passes.forward(batch_);
    };
    const Backpropagation::Total above = at(step), below = at(-step);
    set(name, origin);

    const double claimed = dot(gradient, direction), measured = (above.value - below.value) / (2 * step);
    const double epsilon = is_exact_ ? std::numeric_limits<double>::epsilon() : std::numeric_limits<float>::epsilon();
    const double excess = std::abs(claimed - measured) - 16 * epsilon * above.magnitude / step;
    const double size = std::max({std::abs(claimed), std::abs(measured), std::sqrt(dot(gradient, gradient) / 3)});
    return {name, claimed, measured, !std::isfinite(excess) ? INFINITY : excess > 0 ? excess / size : 0};
  }

  Array* input(const std::string& name) {
    const std::vector<NamedInput> inputs = model_.architecture().named_inputs();
    const auto found = std::ranges::find(inputs, name, &NamedInput::name);
    return found == inputs.end() ? nullptr : &batch_.inputs[found - inputs.begin()];
  }

  const ModelParameter& parameter(const std::string& name) const {
    return *std::ranges::find(model_.parameters(), name, &ModelParameter::name);
  }

  Array get(const std::string& name) {
    return input(name) ? *input(name) : read_whole(source_of(parameter(name).tensor, parameter(name).type));
  }

  void set(const std::string& name, const Array& values) {
    if (Array* given = input(name)) {
      *given = values;
    } else {
      write(parameter(name).tensor, parameter(name).type, source_of(values));
    }
  }

  Random next_random() { return Random(draws_++); }

  Model model_;
  Batch batch_;
  std::vector<Array> dy_;
  bool is_exact_;
  double tolerance_;
  std::uint64_t draws_ = 0;
};

}  // namespace

std::vector<WrongGradient> check_gradients(const Runtime& runtime, const Architecture& architecture,
                                           const GradientCheckOptions& options) {
  Checker checker(runtime, architecture, options);
  std::vector<WrongGradient> wrong;
  for (const Device device : {Device::cpu, Device::cuda}) {
    if (!runtime.has(device) || !allows(runtime.devices(), device)) continue;
    for (const Grain grain : {Grain::layer, Grain::step}) checker.check(device, grain, wrong);
  }
  return wrong;
}

std::string to_string(const WrongGradient& wrong) {
  return fmt::format("{} on {}: the backward pass gives {:.6g} where finite differences give {:.6g}", wrong.name,
                     to_string(wrong.device), wrong.claimed, wrong.measured);
}

}  // namespace yoke
