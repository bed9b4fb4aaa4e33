// The classic 784-200-10 network of sigmoids, with one sample per update. It trains on the first four fifths of the
// images and tests on the rest.

#include <cstdio>
#include <utility>

#include <yoke/yoke.hpp>

int main(int argc, char** argv) {
  using namespace yoke;
  return exit_status_of([&] {
    if (argc != 1 && argc != 3) throw InputError("usage: mlp [IMAGES LABELS]");
    const auto [images, labels] = argc == 3 ? IdxPair{argv[1], argv[2]} : fashion_mnist();
    const Dataset data = read_idx(images, labels, 10'000);
    const Index training = data.size() * 4 / 5;

    const Runtime runtime;
    const Model model(runtime, {.input = {784},
                                .layers = {Dense{.units = 200, .bias = false}, Sigmoid{},
                                           Dense{.units = 10, .bias = false}, Sigmoid{}},
                                .loss = Loss::mse,
                                .task = TargetKind::classify});
    Trainer trainer(model, data.slice(0, training), {.epochs = 5, .batch = 1, .optimizer = Optimizer::sgd, .lr = 0.5});
    Index allocations = runtime.counters().allocations;
    trainer.run([&](const EpochResult& result) {
      const Index before = std::exchange(allocations, runtime.counters().allocations);
      std::printf("epoch %d: loss %.5f, accuracy %.4f, %.1f us per update, %ld allocations\n", result.epoch,
                  result.loss, result.accuracy, result.seconds * 1e6 / static_cast<double>(training),
                  allocations - before);
    });
    std::printf("test accuracy: %.4f\n", evaluate(model, data.slice(training, data.size() - training)).accuracy);
  });
}
