// Checks gated_scan against its serial definition, times both, and trains a classifier that reads images row by row.

#include <chrono>
#include <cmath>
#include <cstdio>

#include <yoke/yoke.hpp>

using namespace yoke;

namespace {

constexpr int samples = 192, steps = 200, units = 30;

void serial_definition(std::span<const double> x, std::span<double> y) {
  for (int series = 0; series < samples * units; ++series) {
    double f = 0, o = 0, c = 0;
    for (int t = 0; t < steps; ++t) {
      const int row = series / units * steps + t, unit = series % units, a = row * 3 * units + unit;
      f += x[a + units];
      o += x[a + 2 * units];
      c = std::tanh(x[a]) + c / (1 + std::exp(-f));
      y[row * units + unit] = std::tanh(c) / (1 + std::exp(-o));
    }
  }
}

double best_milliseconds(const std::function<void()>& work) {
  std::chrono::duration<double, std::milli> best = std::chrono::hours(1);
  for (int i = 0; i < 5; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

void check_and_time(const Runtime& runtime) {
  const Array x = synthetic_dataset({.samples = samples, .shape = {steps, 3 * units}}).features.converted(DType::f64);
  const Model model(runtime, {{steps, 3 * units}, {GatedScan{.units = units, .return_sequences = true}}, Loss::mse},
                    {.precision = Precision::f64});
  Evaluator evaluator(model, {.features = x});

  Array y;
  std::vector<double> expected(x.size() / 3);
  std::printf("Serial definition: %.2f ms\n", best_milliseconds([&] { serial_definition(x.as<double>(), expected); }));
  std::printf("gated_scan: %.2f ms, with gathering the batch and reading the outputs back\n",
              best_milliseconds([&] { y = evaluator.run().outputs; }));

  double largest = 0;
  for (std::size_t i = 0; const double value : y.as<double>()) {
    const double error = std::abs(value - expected[i++]);
    if (!(error <= 1e-12)) throw Error("gated_scan disagrees with the serial definition");
    largest = std::max(largest, error);
  }
  std::printf("Largest difference: %.1e\n", largest);
}

void train(const Runtime& runtime, const IdxPair& files) {
  const Dataset data = read_idx(files.images, files.labels, 12000);
  const Index held_out = data.size() / 6, kept = data.size() - held_out;
  const Shape image = data.features.shape();
  const int classes = std::ranges::max(data.targets.as<std::int32_t>()) + 1;
  const Model model(runtime, {.input = {image[2], image[3]},
                              .layers = {Dense{.units = 3 * 64}, GatedScan{.units = 64}, Dense{.units = classes}}});
  Trainer(model, data.slice(0, kept), {.epochs = 5, .batch = 64, .lr = 0.01, .schedule = Schedule::cosine})
      .run([](const EpochResult& result) {
        std::printf("Epoch: %d, Loss: %f, Accuracy: %f, %.2f s\n", result.epoch, result.loss, result.accuracy,
                    result.seconds);
      });
  if (held_out > 0) std::printf("Held-out accuracy: %f\n", evaluate(model, data.slice(kept, held_out)).accuracy);
}

}  // namespace

int main(int argc, char** argv) {
  return exit_status_of([&] {
    if (argc != 1 && argc != 3) throw InputError("usage: gated_recurrence [IMAGES LABELS]");
    const Runtime runtime;
    check_and_time(runtime);
    train(runtime, argc == 3 ? IdxPair{argv[1], argv[2]} : fashion_mnist());
  });
}
