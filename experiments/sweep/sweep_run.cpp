#include "yoke/experiments/sweep/sweep_run.hpp"

#include <climits>
#include <cstring>
#include <fstream>
#include <thread>

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "yoke/data/formats/text.hpp"
#include "yoke/experiments/report/statistics.hpp"
#include "yoke/experiments/sweep/child_process.hpp"
#include "yoke/experiments/sweep/energy.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/support/plugins.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

std::string cell(double value) { return std::isfinite(value) ? fmt::format("{:.7g}", value) : ""; }

/// A key of `train --json` that another program may leave out or null.
std::string cell(const json& report, const char* pointer) {
  const json value = report.value(json::json_pointer(pointer), json());
  return value.is_null() ? "" : value.is_string() ? value.get<std::string>() : value.dump();
}

void read_times(const json& report, RunRow& row) {
  std::vector<double> seconds;
  for (const json& epoch : report.at("epochs")) seconds.push_back(epoch.at("seconds"));
  const double steps_per_epoch = report.at("steps").get<double>() / static_cast<double>(seconds.size());
  if (seconds.size() > 1) seconds.erase(seconds.begin());  // the first epoch warms up
  const double epoch = median_and_range(seconds).value;
  if (!(epoch > 0 && steps_per_epoch > 0) || report.value("interrupted", json()) == true) {
    row["status"] = "it finished no training";
    return;
  }
  row["step_us"] = cell(epoch / steps_per_epoch * 1e6);
  row["samples_per_s"] = cell(report.value("samples", double{NAN}) / epoch);
  row["epochs_run"] = std::to_string(report["epochs"].size());
  row["final_loss"] = cell(report["epochs"].back(), "/loss");
  row["startup_s"] = cell(report.value("startup_seconds", double{NAN}));
}

void read_workers(const json& report, RunRow& row) {
  for (const std::string device : {"cpu", "cuda"}) {
    row[device + "_tasks"] = cell(report, ("/tasks/" + device).c_str());
    if (!report.contains("workers")) continue;
    int count = 0;
    double busy = 0;
    for (const json& worker : report["workers"]) {
      if (worker.at("device") != device) continue;
      ++count;
      busy += worker.at("busy_seconds").get<double>();
      if (device == "cuda") row["gpu"] = worker.at("hardware");
    }
    row["n" + device] = std::to_string(count);
    row[device + "_utilisation"] = cell(busy / count / report.at("train_seconds").get<double>());
  }
}

/// Its figures are those of one step.
void read_simulation(const json& report, RunRow& row) {
  const double step_us = report.at("step_us");
  row["step_us"] = cell(step_us);
  row["samples_per_s"] = cell(report.at("batch").get<double>() / step_us * 1e6);
  for (const std::string device : {"cpu", "cuda"}) {
    int count = 0;
    double busy_us = 0;
    for (const json& worker : report.at("workers")) {
      if (worker.at("device") == device) ++count, busy_us += worker.at("busy_us").get<double>();
    }
    row[device + "_tasks"] = cell(report.at("tasks").at(device).get<double>());
    row["n" + device] = std::to_string(count);
    row[device + "_utilisation"] = cell(busy_us / count / step_us);
  }
}

void read_training(const json& report, RunRow& row) {
  read_times(report, row);
  read_workers(report, row);
}

void read_report(const Sweep& sweep, const json& report, RunRow& row) {
  sweep.is_simulated ? read_simulation(report, row) : read_training(report, row);
  std::vector<std::string> shards;
  for (const json& size : report.value("/plan/shards"_json_pointer, json())) shards.push_back(size.dump());
  row["plan_shards"] = join(shards, ",");
  row["plan_grain"] = cell(report, "/plan/grain");
  row["bytes_moved"] = cell(report, "/bytes_moved");
  row["version"] = cell(report, "/version");
  if (report.value("emulated", json()) == true) row["emulated"] = "true";
}

/// StarPU quietly makes do with the devices that there are.
void check_devices(const RunSettings& environment, RunRow& row) {
  const auto number = [&](const char* name) {
    return environment.contains(name) ? parse_number<long>(environment.at(name)) : std::nullopt;
  };
  const auto check = [&](const char* variable, const std::string& device, long workers_each) {
    if (!number(variable) || !succeeded(row)) return;
    const long asked = *number(variable);
    if (const auto got = parse_number<long>(row["n" + device])) {
      if (*got / workers_each != asked)
        row["status"] = fmt::format("asked for {}={} but got {}", variable, asked, *got / workers_each);
    } else if (const auto tasks = parse_number<long>(row[device + "_tasks"]); !tasks || (*tasks > 0) != (asked > 0)) {
      row["status"] = fmt::format("asked for {}={}, which its report does not bear out", variable, asked);
    }
  };
  check(number("STARPU_NCPU") ? "STARPU_NCPU" : "STARPU_NCPUS", "cpu", 1);
  check("STARPU_NCUDA", "cuda", std::max(1L, number("STARPU_NWORKER_PER_CUDA").value_or(1)));
}

std::string reason_for(int status, const fs::path& log) {
  if (status < 0) return fmt::format("crashed with signal {} ({})", -status, strsignal(-status));
  std::string last;
  std::ifstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (!io::trimmed(line).empty()) last = line;
  }
  return fmt::format("exit {}{}{:.300}", status, last.empty() ? "" : ": ", io::as_utf8(last));
}

ChildProcess::Options process_options(const RunLauncher& launcher, const std::string& model,
                                      const RunSettings& settings) {
  const Sweep& sweep = launcher.sweep;
  ChildProcess::Options options{{sweep.program.empty() ? launcher.yoke : sweep.program},
                                all_variables(),
                                sweep.folder,
                                launcher.scratch / "stdout",
                                launcher.log()};
  // The run starts in another folder.
  if (const auto plugins = environment("YOKE_PLUGINS"))
    options.environment["YOKE_PLUGINS"] = plugins_from("", *plugins);
  auto& command = options.command;
  if (sweep.program.empty() || sweep.program.filename() == "yoke")
    command.emplace_back(sweep.is_simulated ? "simulate" : "train");
  command.insert(command.end(), {sweep.folder / model, "--json"});
  for (const auto& [key, value] : settings) {
    if (value.empty()) {
      options.environment.erase(key);
    } else if (is_variable(key)) {
      options.environment[key] = value;
    } else if (sweep.is_simulated && changes_machine(key)) {
      command.insert(command.end(), {"--set", describe_setting(key, value)});
    } else {
      command.push_back("--" + key);
      if (!is_switch(key)) command.push_back(value);
    }
  }
  return options;
}

}  // namespace

const std::vector<std::string>& result_columns() {
  static const std::vector<std::string> columns = split(
      "status,step_us,host,ncpu,ncuda,plan_grain,plan_shards,emulated,samples_per_s,final_loss,epochs_run,cpu_tasks,"
      "cuda_tasks,cpu_utilisation,cuda_utilisation,bytes_moved,startup_s,wall_s,cpu_energy_j,gpu_energy_j,version,cpu,"
      "cores,gpu,variables,simulated",
      ',');
  return columns;
}

std::string relevant_variables(const RunSettings& environment) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : environment) {
    const bool is_ours = name.starts_with("STARPU_") || name.starts_with("YOKE_") || name.starts_with("OMP_");
    if (is_ours && name != "YOKE_CACHE" && name != "YOKE_TRACE") settings.push_back(describe_setting(name, value));
  }
  return io::as_utf8(join(settings, " "));
}

std::optional<RunRow> RunLauncher::run(const Configuration& configuration, RunSettings overrides) const {
  overrides.merge(sweep.settings_of(configuration));
  overrides.try_emplace("YOKE_TRACE");  // tracing would slow the run
  const ChildProcess::Options options = process_options(*this, configuration.model, overrides);
  const auto emulation = options.environment.find("YOKE_EMULATE");
  const int cores = static_cast<int>(usable_cores().size());
  RunRow row{{"status", "ok"},
             {"host", host_name()},
             {"cpu", cpu_model()},
             {"cores", std::to_string(std::min(cores, cpu_quota().value_or(cores)))},
             {"emulated", emulation == options.environment.end() || emulation->second.empty() ? "false" : "true"},
             {"simulated", sweep.is_simulated ? "true" : "false"},
             {"variables", relevant_variables(options.environment)}};

  EnergyMeter processors = EnergyMeter::of_processors(), gpus = EnergyMeter::of_gpus();
  const Stopwatch watch;
  std::optional<int> status;
  {
    const ChildProcess child(options);
    for (int polls = 1; !(status = child.status()) && watch.seconds() < sweep.timeout_s && go_on(); ++polls) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      if (polls % 500 == 0) processors.joules();
    }
  }
  row["wall_s"] = cell(watch.seconds());
  row["cpu_energy_j"] = cell(processors.joules());
  row["gpu_energy_j"] = cell(gpus.joules());
  if (sweep.is_simulated) {  // nothing of the machine that simulates belongs in the results
    for (const char* column : {"host", "cpu", "cores", "wall_s", "cpu_energy_j", "gpu_energy_j"}) row.erase(column);
  }
  if (status != 0 && !go_on()) return std::nullopt;  // a batch system signals the child too, which is no crash

  if (status != 0) {
    row["status"] = status ? reason_for(*status, log()) : fmt::format("timeout after {} s", sweep.timeout_s);
    return row;
  }
  try {
    read_report(sweep, json::parse(std::ifstream(options.out)), row);
    check_devices(options.environment, row);
  } catch (const json::exception&) {
    row["status"] = "its output is not the JSON of train --json";
  }
  if (!succeeded(row)) row["step_us"] = row["samples_per_s"] = "";
  return row;
}

}  // namespace yoke::detail
