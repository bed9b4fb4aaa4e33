#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace yoke::detail {

/// Variables and `train` flags by name. An empty value unsets the variable or leaves the flag out.
using RunSettings = std::map<std::string, std::string>;

/// An upper-case key is an environment variable, and any other a flag.
bool is_variable(std::string_view key);
/// Whether a flag takes no value.
bool is_switch(std::string_view key);
/// Whether a key, such as "gpu.memory_gib", names a number of a machine file.
bool changes_machine(std::string_view key);
/// For example "batch=32" or "STARPU_NCPU unset".
std::string describe_setting(const std::string& key, const std::string& value);

/// One model with one value of each varied key.
struct Configuration {
  std::string model;  ///< as the file spells it
  RunSettings varied;
};

struct Sweep {
  struct Factor {
    std::string key;
    std::vector<std::string> values;
  };

  std::string name;              ///< the file's, without its extension
  std::filesystem::path folder;  ///< the file's, in which every run starts
  std::vector<std::string> models;
  std::vector<Factor> vary;   ///< in the file's order
  RunSettings fixed;          ///< "data" is one of them, unless it is varied or the runs are simulated
  bool is_simulated = false;  ///< "machine" is a setting, so the runs are `yoke simulate`
  int repeats = 3;
  double timeout_s = 600;
  std::filesystem::path program;              ///< empty for `yoke train`
  std::vector<Configuration> configurations;  ///< every combination that is not excluded; the last key changes fastest

  RunSettings settings_of(const Configuration& configuration) const;
  /// For example "mlp.json, batch=32, grain=layer".
  std::string describe(const Configuration& configuration) const;
  std::size_t runs() const { return configurations.size() * repeats; }
};

/// Throws InputError, naming the file and the key, for whatever can be found wrong without a run.
Sweep read_sweep_file(const std::filesystem::path& file);

}  // namespace yoke::detail
