// Gives libFuzzer's bytes to the parser that YOKE_FUZZ names. Anything but a result or a yoke::Error is a finding.

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>

#include <unistd.h>

#include "yoke/data/load.hpp"
#include "yoke/data/summary.hpp"
#include "yoke/experiments/sweep/sweep_file.hpp"
#include "yoke/layers/network.hpp"
#include "yoke/runtime/simulation/machine_file.hpp"
#include "yoke/training/checkpoint_checks.hpp"
#include "yoke/yoke.hpp"

namespace {

using namespace yoke;
using Path = std::filesystem::path;

/// Formats are told by their content, so the data parsers differ only in their seeds.
void read_data(const Path& file) {
  const detail::DataSummary summary = detail::summarize({.path = file});
  const TrainingData data = load_training({.path = file}, {});
  const Preprocessing stored = Preprocessing::from_json(data.preprocessing.to_json());
  load_inputs({.path = file}, stored);
  load_labelled({.path = file}, stored);
  load_training({.path = file}, {.input = summary.shape, .outputs = 10}, {.validation = 0.3});
}

void read_tensors(const Path& file) {
  detail::is_checkpoint(file) ? void(read_checkpoint(file)) : void(read_weights(file));
}

/// A model that is accepted must also train, which is tried if it is small.
void read_model(const Path& file) {
  constexpr Index most_values = 20'000;
  const Architecture architecture = read_model_file(file);
  const std::string json = to_json(architecture);
  if (to_json(parse_model(json)) != json) std::abort();
  if (!architecture.is_complete()) return;

  const ModelSpec spec = spec_of(architecture);
  const detail::Outline outline(architecture);
  const auto is_large = [](const Shape& shape) { return shape[0] == any_steps || shape.size() > most_values; };
  if (is_large(spec.input) || std::ranges::any_of(outline.layers, is_large, &detail::Outline::Entry::output) ||
      std::ranges::any_of(outline.parameters, [&](const auto& parameter) { return is_large(parameter.type.shape); }))
    return;
  static const Runtime runtime({.cpu_workers = 1, .gpus = 0, .cache = ""});
  const Model model(runtime, architecture);
  const TrainOptions options{.epochs = 1, .batch = 2, .plan = {Grain::step, "1"}};
  Trainer(model, synthetic_dataset(SyntheticOptions::for_model(spec, 2)), options).run();
}

void read_machine(const Path& file) { to_json(detail::read_machine_file(file, {"cpu.gflops.f32=2"})); }

void read_sweep(const Path& file) { detail::read_sweep_file(file); }

const std::map<std::string, void (*)(const Path&)> parsers{
    {"idx", read_data},    {"cifar", read_data},          {"csv", read_data},    {"npy", read_data},
    {"image", read_data},  {"safetensors", read_tensors}, {"model", read_model}, {"sweep", read_sweep},
    {"graph", read_model}, {"machine", read_machine}};

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  static const auto parse = parsers.at(std::getenv("YOKE_FUZZ"));
  static const Path file = "input-" + std::to_string(getpid());
  std::filesystem::remove(file);  // truncating it would wait for the disk
  std::ofstream(file, std::ios::binary).write(bytes, static_cast<std::streamsize>(size));
  try {
    parse(file);
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
