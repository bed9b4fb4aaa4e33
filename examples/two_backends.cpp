// Trains one network from one seed on the CPU and then on the GPU, in f64, and compares the two.

#include <cmath>
#include <cstdio>

#include <yoke/yoke.hpp>

using namespace yoke;

/// Returns the loss of each pass over the data.
std::vector<double> train(const Runtime& runtime, const char* device, const Dataset& data) {
  const auto conv = [](int filters) { return Conv2d{.filters = filters, .kernel = 5, .padding = 2}; };
  const MaxPool2d pool{.kernel = 2};
  const Model model(runtime,
                    {{1, 28, 28}, {conv(32), Relu{}, pool, conv(64), Relu{}, pool, Flatten{}, Dense{.units = 10}}},
                    {.precision = Precision::f64});
  // At layer grain each operator is a task of its own, with its own row in the table.
  Trainer trainer(model, data,
                  {.epochs = 5, .batch = 20, .optimizer = Optimizer::adagrad, .lr = 0.01, .plan = {Grain::layer}});

  std::vector<double> losses;
  double seconds = 0;
  for (const EpochResult& pass : trainer.run()) {
    std::printf("%s pass %d: loss %.15f\n", device, pass.epoch, losses.emplace_back(pass.loss));
    seconds += pass.seconds;
  }
  const long right = std::lround(evaluate(model, data).accuracy * static_cast<double>(data.size()));
  std::printf("%s: %ld of %ld right after %.2f s\n\n%s\n", device, right, data.size(), seconds,
              to_string(trainer.placement()).c_str());
  return losses;
}

int main(int argc, char** argv) {
  return exit_status_of([&] {
    if (argc != 1 && argc != 3) throw InputError("usage: two_backends [IMAGES LABELS]");
    const auto [images, labels] = argc == 3 ? IdxPair{argv[1], argv[2]} : fashion_mnist();
    const Dataset data = read_idx(images, labels, 1000);

    const Runtime runtime;
    const std::vector<double> on_cpu =
        runtime.has(Device::cpu) ? train(Runtime(Devices::cpu), "CPU", data) : std::vector<double>();
    const std::vector<double> on_gpu =
        runtime.has(Device::cuda) ? train(Runtime(Devices::cuda), "GPU", data) : std::vector<double>();
    if (on_gpu.empty()) std::puts("There is no GPU, so only the CPU half ran.");
    if (on_cpu.empty()) std::puts("There is no CPU worker, so only the GPU half ran.");
    for (std::size_t pass = 0; pass < std::min(on_cpu.size(), on_gpu.size()); ++pass) {
      std::printf("pass %zu: the losses differ by %.1e\n", pass, std::abs(on_cpu[pass] - on_gpu[pass]));
    }
  });
}
