#include "yoke/experiments/sweep/sweep_file.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>
#include <unistd.h>

#include "yoke/data/formats/text.hpp"
#include "yoke/experiments/sweep/sweep_run.hpp"
#include "yoke/layers/architecture.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/simulation/machine_file.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/plugins.hpp"
#include "yoke/runtime/support/spellings.hpp"
#include "yoke/runtime/support/strict_json.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"
#include "yoke/training/calibration_job.hpp"
#include "yoke/training/run_options.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
using Names = std::vector<std::string>;
using io::in_quotes;

constexpr std::size_t largest_file = 64 << 10, most_runs = 10'000;
constexpr int most_repeats = 1000, longest_timeout = 7 * 24 * 3600, most_depth = 4;

void require(bool holds, std::string_view key, std::string_view wanted) {
  if (!holds) throw InputError(fmt::format("{} must be {}", in_quotes(key), wanted));
}

bool is_among(std::string_view name, const Names& names) { return std::ranges::count(names, name) > 0; }

Json parse(std::string_view text) {
  if (text.size() > largest_file) throw InputError(fmt::format("it is larger than {} KiB", largest_file >> 10));
  return parse_typed("it", io::as_utf8(text), most_depth);
}

/// A value as a command line or the environment would spell it.
std::string spell(std::string_view key, const Json& value) {
  if (value.is_null()) return "";
  if (is_switch(key)) {
    require(value.is_boolean(), key, "true or false");
    return value.get<bool>() ? "yes" : "";
  }
  if (value.is_number_float()) return fmt::format("{}", value.get<double>());
  if (value.is_number()) return value.dump();
  require(value.is_string(), key, "a number, text in quotes or null");
  const auto& text = value.get_ref<const std::string&>();
  require(!text.empty() && text.find('\0') == std::string::npos, key, "text that is not empty and holds no NUL");
  return text;
}

Names spell_list(std::string_view key, const Json& list) {
  require(list.is_array() && !list.empty(), key, "a list of one or more values, in [ ]");
  Names values;
  for (const Json& item : list) {
    std::string value = spell(key, item);
    if (is_among(value, values)) throw InputError(fmt::format("{} lists {} twice", in_quotes(key), in_quotes(value)));
    values.push_back(std::move(value));
  }
  return values;
}

/// Another program may have flags of its own, so only those for `yoke train` are checked.
void check_setting(const Sweep& sweep, const std::string& key, const std::string& value) {
  if (key.empty() || key[0] == '-' || key.find_first_of(std::string_view("= \0", 3)) != std::string::npos)
    throw InputError(in_quotes(key) + " names neither a variable nor a flag; write a flag without its dashes");
  if (key == "model" || key == "models") throw InputError("the models go in the list 'models'");
  if (is_among(key, {"YOKE_CACHE", "YOKE_TRACE", "json", "out", "resume", "overwrite", "repeat"}) ||
      is_among(key, result_columns()))
    throw InputError(in_quotes(key) + " cannot be set, because the sweep decides or reports it");
  if (is_variable(key) || !sweep.program.empty() || value.empty() || key == "shards") return;
  if (sweep.is_simulated && (key == "machine" || changes_machine(key))) return;  // checked together
  if (key == "grain") {
    parse_grain(value);
    return;
  }
  // These two are the planner's, so `parse_flags` would not suggest them.
  if (const auto meant = close_match(key, Names{"grain", "shards"}))
    throw InputError(fmt::format("there is no option {}; did you mean '{}'?", in_quotes(key), *meant));
  parse_flags({{key, value}});
  if (sweep.is_simulated) require_step_flags({{key, value}}, "a simulation");
  std::error_code ignored;
  if (is_among(key, {"data", "labels", "test", "test-labels", "init"}) && !value.starts_with(spellings::synthetic) &&
      !fs::exists(sweep.folder / value, ignored))
    throw InputError(fmt::format("{}: {} does not exist", in_quotes(key), (sweep.folder / value).string()));
}

/// A program beside the sweep file, or else on the PATH.
fs::path find_program(const fs::path& folder, const std::string& name) {
  Names places{folder};
  if (name.find('/') == std::string::npos)
    std::ranges::copy(split(environment("PATH").value_or(""), ':'), std::back_inserter(places));
  for (const std::string& place : places) {
    const fs::path program = fs::path(place) / name;
    std::error_code ignored;
    if (fs::is_regular_file(program, ignored) && access(program.c_str(), X_OK) == 0) return fs::absolute(program);
  }
  throw InputError(fmt::format("'program': {} is not an executable file", (folder / name).string()));
}

void read_settings(const Json& root, Sweep& sweep) {
  const Json fixed = root.value("fixed", Json::object()), vary = root.value("vary", Json::object());
  require(fixed.is_object(), "fixed", R"(an object such as {"epochs": 3})");
  require(vary.is_object(), "vary", R"(an object such as {"batch": [32, 256]})");
  sweep.is_simulated = sweep.program.empty() && (fixed.contains("machine") || vary.contains("machine"));
  if (sweep.is_simulated && !root.contains("repeats")) sweep.repeats = 1;
  for (const auto& [key, value] : fixed.items()) check_setting(sweep, key, sweep.fixed[key] = spell(key, value));
  for (const auto& [key, values] : vary.items()) {
    if (fixed.contains(key)) throw InputError(in_quotes(key) + " is both fixed and varied");
    sweep.vary.push_back({key, spell_list(key, values)});
    for (const std::string& value : sweep.vary.back().values) check_setting(sweep, key, value);
  }
  if (sweep.is_simulated) {
    if (root.contains("data")) throw InputError("'data' does not apply to a simulation");
    return;
  }
  const bool sets_data = fixed.contains("data") || vary.contains("data");
  if (root.contains("data") == sets_data)
    throw InputError(sets_data ? "'data' is given twice" : "'data' is missing: a file, a folder or synthetic:N");
  if (sets_data) return;
  require(root["data"].is_string(), "data", "a file, a folder or synthetic:N, in quotes");
  check_setting(sweep, "data", sweep.fixed["data"] = spell("data", root["data"]));
}

std::vector<Configuration> combinations(const Sweep& sweep) {
  std::vector<Configuration> all;
  const auto add = [&](Configuration configuration) {
    if ((all.size() + 1) * sweep.repeats > most_runs)
      throw InputError(fmt::format("it asks for more than the limit of {} runs", most_runs));
    all.push_back(std::move(configuration));
  };
  for (const std::string& model : sweep.models) add({model});
  for (const auto& [key, values] : sweep.vary) {
    for (Configuration& partial : std::exchange(all, {})) {
      for (const std::string& value : values) {
        partial.varied[key] = value;
        add(partial);
      }
    }
  }
  return all;
}

void exclude(const Json& rule, Sweep& sweep) {
  Names keys{"model"};
  for (const Sweep::Factor& factor : sweep.vary) keys.push_back(factor.key);
  RunSettings wanted;
  for (const auto& [key, value] : rule.items()) {
    if (!is_among(key, keys))
      throw InputError(
          fmt::format("'exclude' names {}, which is not varied; {}", in_quotes(key), suggestion(key, keys)));
    wanted[key] = spell(key, value);
  }
  const auto matches = [&](const Configuration& configuration) {
    return std::ranges::all_of(wanted, [&](const auto& setting) {
      const auto& [key, value] = setting;
      return value == (key == "model" ? configuration.model : configuration.varied.at(key));
    });
  };
  if (std::erase_if(sweep.configurations, matches) == 0)
    throw InputError(fmt::format("{:.80} in 'exclude' matches no run that is left", rule.dump()));
  if (sweep.configurations.empty()) throw InputError("'exclude' leaves nothing to run");
}

Names machine_changes(const RunSettings& settings) {
  Names changes;
  for (const auto& [key, value] : settings) {
    if (changes_machine(key) && !value.empty()) changes.push_back(describe_setting(key, value));
  }
  return changes;
}

void check_machines(const Sweep& sweep) {
  std::set<std::pair<std::string, Names>> machines;
  for (const Configuration& configuration : sweep.configurations) {
    const RunSettings settings = sweep.settings_of(configuration);
    machines.emplace(settings.at("machine"), machine_changes(settings));
  }
  for (const auto& [file, changes] : machines) {
    require(!file.empty(), "machine", "a file");
    read_machine_file(sweep.folder / file, changes);
  }
}

void read(const Json& root, Sweep& sweep) {
  if (!root.is_object()) throw InputError("it must be an object, in { }");
  const Names keys{"models", "data", "repeats", "vary", "fixed", "exclude", "timeout_s", "program"};
  for (const auto& [key, value] : root.items()) {
    if (!is_among(key, keys))
      throw InputError(fmt::format("unknown key {}; {}", in_quotes(key), suggestion(key, keys)));
  }

  const Json repeats = root.value("repeats", Json(sweep.repeats)),
             timeout = root.value("timeout_s", Json(sweep.timeout_s));
  require(repeats.is_number() && repeats >= 1 && repeats <= most_repeats && repeats == repeats.get<int>(), "repeats",
          fmt::format("a whole number from 1 to {}", most_repeats));
  require(timeout.is_number() && timeout > 0 && timeout <= longest_timeout, "timeout_s",
          fmt::format("a number of seconds above 0 and up to {}", longest_timeout));
  sweep.repeats = repeats;
  sweep.timeout_s = timeout;
  if (root.contains("program")) {
    require(root["program"].is_string(), "program", "a path in quotes");
    sweep.program = find_program(sweep.folder, spell("program", root["program"]));
  }

  const Json models = root.value("models", Json());
  require(models.is_array() && std::ranges::all_of(models, &Json::is_string), "models",
          R"(a list of model files, such as ["mlp.json"])");
  sweep.models = spell_list("models", models);
  read_settings(root, sweep);
  sweep.configurations = combinations(sweep);

  const Json rules = root.value("exclude", Json::array());
  require(rules.is_array() && std::ranges::all_of(rules, &Json::is_object), "exclude",
          R"(a list of objects such as {"STARPU_NCPU": 0, "STARPU_NCUDA": 0})");
  for (const Json& rule : rules) exclude(rule, sweep);
  if (sweep.is_simulated) check_machines(sweep);
  if (!sweep.program.empty()) return;  // it may know layers of its own
  if (sweep.fixed.contains("YOKE_PLUGINS")) load_plugins(plugins_from(sweep.folder, sweep.fixed.at("YOKE_PLUGINS")));
  for (const std::string& model : sweep.models) read_model_file(sweep.folder / model);
}

}  // namespace

bool is_variable(std::string_view key) {
  return std::ranges::none_of(key, [](char letter) { return letter >= 'a' && letter <= 'z'; });
}

bool is_switch(std::string_view key) { return key == "no-shuffle"; }

bool changes_machine(std::string_view key) { return !is_variable(key) && key.find('.') != std::string_view::npos; }

RunSettings Sweep::settings_of(const Configuration& configuration) const {
  RunSettings settings = configuration.varied;
  settings.insert(fixed.begin(), fixed.end());
  return settings;
}

std::string Sweep::describe(const Configuration& configuration) const {
  std::string text = configuration.model;
  for (const Factor& factor : vary) text += ", " + describe_setting(factor.key, configuration.varied.at(factor.key));
  return text;
}

std::string describe_setting(const std::string& key, const std::string& value) {
  return key + (value.empty() ? " unset" : "=" + value);
}

Sweep read_sweep_file(const fs::path& file) {
  io::Stream stream = io::open_text(file);
  const std::string_view text = stream.peek(largest_file + 1);
  Sweep sweep{.name = file.stem(), .folder = fs::absolute(file).parent_path()};
  explained("sweep file " + file.string(), [&] { read(parse(text), sweep); });
  return sweep;
}

}  // namespace yoke::detail
