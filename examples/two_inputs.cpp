// Learns the distance between two points with one encoder for both, under a loss that shrugs off wrong targets.

#include <cmath>
#include <cstdio>
#include <random>

#include <yoke/yoke.hpp>

using namespace yoke;

namespace {

std::vector<Value> twins(Scope& scope, const std::vector<Value>& points) {
  const std::vector<Layer> encoder{Dense{.units = 32}, Silu{}, Dense{.units = 16}};
  // The same name gives the same weights.
  const Value a = scope.sequence("encoder", encoder, points[0]), b = scope.sequence("encoder", encoder, points[1]);
  return {scope("head", Dense{.units = 1}, ops::abs(a - b))};
}

Value huber(const std::vector<Value>& outputs, const Value& target) {
  constexpr double delta = 0.1;
  const Value error = ops::abs(outputs[0] - target);
  return ops::where(error < delta, error * error / 2, delta * (error - delta / 2));
}

/// With `outliers`, every tenth distance is far too large.
Dataset pairs(Index count, bool outliers) {
  std::mt19937 random(count);
  std::uniform_real_distribution<float> coordinate(-1, 1);
  std::vector<float> first(2 * count), second(2 * count), distances(count);
  for (Index i = 0; i < 2 * count; ++i) first[i] = coordinate(random), second[i] = coordinate(random);
  for (Index n = 0; n < count; ++n) {
    distances[n] = std::hypot(first[2 * n] - second[2 * n], first[2 * n + 1] - second[2 * n + 1]);
    if (outliers && n % 10 == 0) distances[n] += 20;
  }
  return {.features = join_inputs({Array({count, 2}, first), Array({count, 2}, second)}),
          .targets = Array({count, 1}, distances)};
}

}  // namespace

int main() {
  return exit_status_of([] {
    const Runtime runtime;
    const Architecture architecture{.inputs = {{"a", {2}}, {"b", {2}}}, .forward = twins, .loss_function = huber};
    for (const WrongGradient& wrong : check_gradients(runtime, architecture)) throw Error(to_string(wrong));

    const Model model(runtime, architecture);
    Trainer(model, pairs(4000, true),
            {.optimizer = Optimizer::adamw,
             .lr = 0.01,
             .schedule = Schedule::cosine,
             .groups = {{.parameters = "*.bias", .weight_decay = 0}}})
        .run();

    const Dataset clean = pairs(1000, false);
    const Array predicted = evaluate(model, clean).outputs;
    double error = 0;
    for (Index n = 0; n < clean.size(); ++n) error += std::abs(predicted.as<float>()[n] - clean.targets.as<float>()[n]);
    std::printf("mean error on other pairs: %f\n", error / static_cast<double>(clean.size()));
  });
}
