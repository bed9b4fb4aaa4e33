#include "support/gradient_check.hpp"

#include <numeric>

#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/layers/recorder.hpp"
#include "yoke/runtime/execution.hpp"
#include "yoke/schedulers/planner/cut.hpp"

namespace yoke::test {
namespace {

/// A forward and a backward pass of the function sum(y * dy), for a fixed random dy.
class Differentiation {
 public:
  Differentiation(const Runtime& runtime, const GradientCase& test, Precision precision, Grain grain)
      : model_(runtime, {test.input, test.layers, Loss::mse}, {precision}),
        execution_(runtime.engine(), runtime.devices()) {
    const DType dtype = detail::stored_type(precision);
    detail::CallGraph graph(runtime, {test.samples}, grain == Grain::step);
    const auto keep = [&](const Tensor& value) {
      Tensor kept = nan_tensor(runtime, dtype, value.shape());
      graph.call<detail::Sum>(dtype, value, Tensor(), Tensor(), Tensor(), kept);
      return kept;
    };
    const Tensor lengths = test.lengths.empty() ? Tensor() : Tensor(runtime, Array({test.samples}, test.lengths));
    detail::Recorder recorder(graph, {precision, true, test.input[0], 1, Tensor(runtime, DType::i64, {1}), lengths});

    variables.emplace_back(runtime, dtype, detail::inner_shape(test.input, test.samples));
    const detail::Recording recording = recorder.record(model_.nodes(), variables[0], true);
    y = keep(recording.y);
    dy_ = random_values(y.size(), 7);
    gradients.push_back(keep(recording.backward(tensor_of(runtime, dtype, y.shape(), dy_))));
    for_each_node(model_.nodes(), [&](const detail::LayerNode& node) {
      if (!node.parameters) return;
      variables.push_back(node.parameters);
      gradients.push_back(keep(recorder.gradient_of(node)));
    });
    for (std::size_t i = 0; i < variables.size(); ++i) {
      variables[i].write(Array(variables[i].shape(), random_values(variables[i].size(), i)));
    }
    program_ = execution_.compile(detail::cut(graph, grain).runs);
  }

  double run() {
    execution_.submit(program_);
    execution_.wait();
    return std::inner_product(dy_.begin(), dy_.end(), y.values<double>().begin(), 0.0);
  }

  /// The derivative along `direction`, by a central difference.
  double slope(const Tensor& variable, const Values& direction) {
    constexpr double step = 1e-6;
    const Values original = variable.values<double>();
    const auto at = [&](double distance) {
      Values moved = original;
      for (std::size_t i = 0; i < moved.size(); ++i) moved[i] += distance * direction[i];
      variable.write(Array(variable.shape(), moved));
      return run();
    };
    const double rise = at(step) - at(-step);
    variable.write(Array(variable.shape(), original));
    return rise / (2 * step);
  }

  Tensor y;
  std::vector<Tensor> variables, gradients;  // the input, then each layer's parameters

 private:
  Model model_;
  Values dy_;
  detail::Execution execution_;
  detail::Program program_;
};

}  // namespace

testing::AssertionResult gradients_match(const Runtime& runtime, const GradientCase& test) {
  for (const Grain grain : {Grain::layer, Grain::step}) {
    Differentiation exact(runtime, test, Precision::f64, grain), single(runtime, test, Precision::f32, grain);
    exact.run();
    single.run();
    if (auto same = near(single.y, exact.y.values<double>(), 1e-4); !same) return same << " in the f32 output";

    std::vector<Values> gradients;
    gradients.reserve(exact.gradients.size());
    for (const Tensor& gradient : exact.gradients) gradients.push_back(gradient.values<double>());
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      const std::string where = " in the gradient of " +
                                (i == 0 ? "the input" : "parameters " + std::to_string(i - 1)) + " at " +
                                std::string(to_string(grain)) + " grain";
      if (auto same = near(single.gradients[i], gradients[i], 1e-3); !same) return same << where << " in f32";
      // A wrong element changes the derivative along almost every direction.
      for (std::uint64_t seed = 100; seed < 104; ++seed) {
        const Values direction = random_values(std::ssize(gradients[i]), seed);
        const double claimed = std::inner_product(direction.begin(), direction.end(), gradients[i].begin(), 0.0);
        if (auto same = near(Values{claimed}, {exact.slope(exact.variables[i], direction)}, 1e-6); !same)
          return same << where;
      }
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace yoke::test
