// Gives libFuzzer's bytes to the parser that YOKE_FUZZ names. Anything but a result or a yoke::Error is a finding.

#include <cstdlib>
#include <fstream>
#include <map>

#include <unistd.h>

#include "yoke/data/load.hpp"
#include "yoke/data/summary.hpp"
#include "yoke/experiments/sweep/sweep_file.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/checkpoint_checks.hpp"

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

void read_model(const Path& file) {
  const std::string json = to_json(read_model_file(file));
  if (to_json(parse_model(json)) != json) std::abort();
}

void read_sweep(const Path& file) { detail::read_sweep_file(file); }

const std::map<std::string, void (*)(const Path&)> parsers{
    {"idx", read_data},   {"cifar", read_data},          {"csv", read_data},    {"npy", read_data},
    {"image", read_data}, {"safetensors", read_tensors}, {"model", read_model}, {"sweep", read_sweep}};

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
