#include "yoke/training/job_files.hpp"

#include <fmt/core.h>

#include "yoke/data/output_file.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {

namespace fs = std::filesystem;

bool prepare_output(const fs::path& out, std::string_view remedy) {
  std::error_code ignored;
  const fs::file_status status = fs::status(out, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    throw InputError(fmt::format("--out {} is {}; name a file, such as model.safetensors", out.string(),
                                 fs::is_directory(status) ? "a folder" : "a device or a pipe"));
  }
  if (fs::exists(status) && !remedy.empty()) throw InputError(fmt::format("{} exists; {}", out.string(), remedy));
  io::prepare_to_write(out);
  return fs::exists(status);
}

void save_run(const fs::path& out, const Model& model, TrainingState position, TensorSources optimizer,
              const RunOptions& options, const TrainingData& data, const EpochChoice& choice) {
  Checkpoint checkpoint{model.architecture(), data.preprocessing, {}, options.precision};
  checkpoint.run = Checkpoint::Run{std::move(position), recorded_flags(options), data.train.size(), data.fingerprint};
  if (options.choice.follows_epochs()) checkpoint.run->validation_fingerprint = data.validation_fingerprint;
  CheckpointSources sources{std::move(checkpoint), model.sources(), std::move(optimizer)};
  choice.complete(sources);
  stream_checkpoint(out, sources);
}

}  // namespace yoke::detail
