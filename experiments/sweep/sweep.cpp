#include "yoke/experiments/sweep/sweep.hpp"

#include <fmt/core.h>

#include "yoke/data/output_file.hpp"
#include "yoke/experiments/sweep/sweep_folder.hpp"
#include "yoke/experiments/sweep/sweep_report.hpp"
#include "yoke/runtime/simulation/virtual_run.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;

Sweep runnable(Sweep sweep) {
  if (sweep.is_simulated) require_simulator();
  return sweep;
}

class SweepRun {
 public:
  explicit SweepRun(const SweepJob& job)
      : job_(job),
        sweep_(runnable(read_sweep_file(job.file))),
        folder_(job.out, sweep_),
        launcher_{sweep_, fs::absolute(job.yoke), folder_.scratch(), job.go_on},
        results_{sweep_} {
    for (std::size_t run = 0; run < sweep_.runs(); ++run) results_.rows.push_back(folder_.load(name_of(run)));
  }

  SweepOutcome run() {
    const std::size_t done = outcome().succeeded + outcome().failed;
    job_.say(fmt::format("{} configurations, {} times each{}", sweep_.configurations.size(), sweep_.repeats,
                         done > 0 ? fmt::format("; {} runs are done already", done) : ""));
    for (std::size_t i = 0; i < sweep_.configurations.size() && done == 0 && job_.go_on(); ++i) warm_up(i);
    // Each round goes through every configuration, so that a machine that drifts favours none of them.
    for (std::size_t run = 0; run < sweep_.runs() && job_.go_on(); ++run) {
      if (!results_.rows[run]) measure(run);
    }
    write_table();
    write_report(results_, traces(), folder_.path());
    return outcome();
  }

 private:
  static std::string name_of(std::size_t run) { return fmt::format("run-{}", run + 1); }
  static std::string trace_name(std::size_t index) { return fmt::format("trace-{}", index + 1); }

  /// An untimed run needs no more epochs than it takes to become steady.
  RunSettings briefly(const Configuration& configuration, const fs::path& models) const {
    if (sweep_.is_simulated) return {};
    const bool has_one_epoch = sweep_.settings_of(configuration)["epochs"] == "1";
    return {{"YOKE_CACHE", models}, {"epochs", has_one_epoch ? "1" : "2"}};
  }

  /// Calibrates the shared models for a configuration, and brings its files into memory.
  void warm_up(std::size_t index) {
    const Configuration& configuration = sweep_.configurations[index];
    const std::string name = fmt::format("warm-up-{}", index + 1);
    if (sweep_.is_simulated || folder_.load(name)) return;
    const auto row = launcher_.run(configuration, briefly(configuration, folder_.models()));
    if (!row) return;
    folder_.store(name, *row);
    job_.say(fmt::format("warm-up {}/{}: {}: {}", index + 1, sweep_.configurations.size(),
                         sweep_.describe(configuration), row->at("status")));
  }

  void measure(std::size_t run) {
    const Configuration& configuration = results_.configuration_of(run);
    auto& row = results_.rows[run];
    row = launcher_.run(configuration, {{"YOKE_CACHE", folder_.copy_of_models()}});
    if (!row) return;
    folder_.store(name_of(run), *row);
    write_table();
    if (!succeeded(*row) && fs::exists(launcher_.log())) {
      fs::create_directories(folder_.path() / "logs");
      fs::rename(launcher_.log(), folder_.path() / "logs" / (name_of(run) + ".txt"));
    }
    const std::string time = fmt::format("{} µs per step{}", format_number(number_in(*row, "step_us")), mark_of(*row));
    job_.say(fmt::format("run {}/{}: {}: {}", run + 1, sweep_.runs(), sweep_.describe(configuration),
                         succeeded(*row) ? time : row->at("status")));
  }

  /// One more run of each model's fastest configuration, since tracing takes time of its own.
  std::vector<TracedRun> traces() const {
    std::vector<TracedRun> traces;
    for (const std::size_t index : results_.fastest_of_each_model()) {
      const fs::path trace = folder_.path() / "traces" / fmt::format("configuration-{}.json", index + 1);
      if (job_.go_on() && !folder_.load(trace_name(index))) record_trace(index, trace);
      if (fs::exists(trace)) traces.push_back({index, trace});
    }
    return traces;
  }

  void record_trace(std::size_t index, const fs::path& trace) const {
    const Configuration& configuration = sweep_.configurations[index];
    const fs::path draft = folder_.scratch() / trace.filename();
    RunSettings settings = briefly(configuration, folder_.copy_of_models());
    settings["YOKE_TRACE"] = draft;
    const auto row = launcher_.run(configuration, settings);
    if (!row) return;
    if (succeeded(*row) && fs::exists(draft)) {
      fs::create_directories(trace.parent_path());
      fs::rename(draft, trace);
    } else {
      job_.say(fmt::format("no trace of {}: {}", sweep_.describe(configuration),
                           succeeded(*row) ? "the program wrote none" : row->at("status")));
    }
    folder_.store(trace_name(index), *row);
  }

  void write_table() const { io::write_file(folder_.path() / "results.csv", {to_csv(results_.table())}); }

  SweepOutcome outcome() const {
    SweepOutcome counts{.planned = sweep_.runs()};
    for (const auto& row : results_.rows) {
      if (row) ++(succeeded(*row) ? counts.succeeded : counts.failed);
    }
    return counts;
  }

  const SweepJob& job_;
  const Sweep sweep_;
  const SweepFolder folder_;
  const RunLauncher launcher_;
  SweepResults results_;
};

}  // namespace

SweepOutcome sweep(const SweepJob& job) { return SweepRun(job).run(); }

}  // namespace yoke::detail
