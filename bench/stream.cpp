// Trains a model on a streamed image folder. It prints its plan, and then answers each line of input with the
// microseconds per image of one more epoch and that epoch's accuracy.

#include <iostream>
#include <string>

#include <yoke/yoke.hpp>

#include "yoke/training/run_options.hpp"

int main(int argc, char** argv) {
  using namespace yoke;
  return exit_status_of([&] {
    if (argc != 5) throw InputError("usage: bench_stream MODEL.json FOLDER BATCH f32|tf32|bf16|f64");
    const detail::RunOptions options = detail::parse_flags({{"data", argv[2]},
                                                            {"stream", "yes"},
                                                            {"batch", argv[3]},
                                                            {"dtype", argv[4]},
                                                            {"optimizer", "sgd"},
                                                            {"lr", "0.02"}});
    const Architecture architecture = read_model_file(argv[1]);
    const Dataset data = load_training(options.source, spec_of(architecture)).train;
    Trainer trainer(Model(Runtime(), architecture, {options.precision}), data, options.train);
    std::cout << trainer.plan().settings() << std::endl;

    for (std::string line; std::getline(std::cin, line);) {
      const EpochResult epoch = trainer.run_epoch();
      std::cout << epoch.seconds * 1e6 / static_cast<double>(data.size()) << ' ' << epoch.accuracy << std::endl;
    }
  });
}
