#include "yoke/training/resume.hpp"

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/strict_json.hpp"

namespace yoke::detail {

using nlohmann::json;

void require_same_model(const Checkpoint& earlier, const Architecture& architecture) {
  const json was = json::parse(to_json(earlier.architecture)), is = json::parse(to_json(architecture));
  if (was == is) return;
  std::string path = json::diff(was, is)[0]["path"];
  if (path.ends_with("/-")) path.resize(path.size() - 2);  // the end of a list that has grown
  const json::json_pointer place(path);
  const auto value_in = [&](const json& model) {
    if (!model.contains(place)) return std::string("absent");
    return model[place].is_array() ? fmt::format("a list of {}", model[place].size()) : dump(model[place]);
  };
  throw InputError(fmt::format("it holds another model: {} is {:.200} there, and {:.200} in the model file",
                               path.substr(1), value_in(was), value_in(is)));
}

void require_same_data(const Checkpoint& earlier, const TrainingData& data) {
  const auto require = [](bool same, const std::string& difference) {
    if (!same) throw InputError("it was trained on other data than --data gives: " + difference);
  };
  const Checkpoint::Run& run = *earlier.run;
  require(run.samples == data.train.size(), fmt::format("{} samples, not {}", run.samples, data.train.size()));
  require(run.fingerprint == data.fingerprint, "samples or labels with other values");
  require(earlier.preprocessing.classes() == data.preprocessing.classes(), "classes with other names");
  require(!data.has_new_outputs, "labels of another kind");
  if (!run.validation_fingerprint.empty() && run.validation_fingerprint != data.validation_fingerprint)
    throw InputError(
        "its best epoch was chosen on other validation samples, whose scores cannot be compared with these");
}

}  // namespace yoke::detail
