#include "yoke/experiments/sweep/sweep_folder.hpp"

#include <cstring>
#include <fstream>
#include <sstream>

#include <fmt/core.h>
#include <sys/file.h>

#include "yoke/data/output_file.hpp"
#include "yoke/experiments/sweep/child_process.hpp"
#include "yoke/runtime/codelet.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/support/hash.hpp"
#include "yoke/runtime/support/strict_json.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

std::uint64_t hash_of_file(const fs::path& file) {
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return hash_of(bytes.str());
}

/// What must stay the same for new rows to be comparable with the old, under names that a message can use.
json identity_of(const Sweep& sweep) {
  json identity{{"fixed settings or data", sweep.fixed},
                {"repeats", sweep.repeats},
                {"timeout_s", sweep.timeout_s},
                {"program", sweep.program.empty() ? 0 : hash_of_file(sweep.program)},
                {"inherited variables", relevant_variables(all_variables())},
                {"processor", cpu_model()},
                {"build of Yoke", build_id_at(reinterpret_cast<void*>(&cpu_model))}};
  for (const std::string& model : sweep.models) identity["models"][model] = hash_of_file(sweep.folder / model);
  for (const Configuration& configuration : sweep.configurations) {
    identity["varied settings"].push_back(sweep.describe(configuration));
    if (!sweep.is_simulated) continue;
    const std::string machine = sweep.settings_of(configuration).at("machine");
    if (!identity["machines"].contains(machine)) identity["machines"][machine] = hash_of_file(sweep.folder / machine);
  }
  return identity;
}

json read_json(const fs::path& file) { return json::parse(std::ifstream(file), nullptr, false); }

}  // namespace

SweepFolder::SweepFolder(const fs::path& path, const Sweep& sweep) : path_(fs::absolute(path)) {
  const auto refuse = [&](std::string_view cause) {
    throw InputError(fmt::format("{} {}; choose another folder for --out", path.string(), cause));
  };
  const fs::path lock = state() / "sweep.lock", description = state() / "sweep.json";
  if (fs::exists(path_) && !fs::is_directory(path_)) refuse("is a file");
  for (const char* name : {"results.csv", "table.tex", "report.html", "figures", "logs", "traces", "state"}) {
    if (!fs::exists(lock) && fs::exists(path_ / name))
      refuse(fmt::format("already holds {}, which no sweep made", name));
  }

  std::error_code error;
  fs::create_directories(state(), error);
  lock_.reset(std::fopen(lock.c_str(), "ae"));
  if (!lock_)
    throw Error(fmt::format("{}: cannot write: {}", path.string(), error ? error.message() : std::strerror(errno)));
  // Some cluster file systems have no locks, which is no reason to stop.
  if (flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    refuse("is in use by a running sweep");

  const json identity = identity_of(sweep);
  if (fs::exists(description) || fs::exists(state() / "rows")) {
    const json stored = read_json(description);
    if (!stored.is_object()) refuse("holds a sweep whose description is damaged");
    for (const auto& [aspect, value] : identity.items()) {
      if (stored.value(aspect, json()) != value) refuse("holds a different sweep, which differs in its " + aspect);
    }
  } else {
    io::write_file(description, {dump(identity)});
  }
  for (const fs::path& folder : {state() / "rows", scratch(), models()}) fs::create_directories(folder);
}

SweepFolder::~SweepFolder() {
  std::error_code ignored;
  fs::remove_all(scratch(), ignored);
}

fs::path SweepFolder::copy_of_models() const {
  fs::path copy = scratch() / "models";
  fs::remove_all(copy);
  fs::copy(models(), copy, fs::copy_options::recursive);
  return copy;
}

std::optional<RunRow> SweepFolder::load(const std::string& name) const {
  const json row = read_json(state() / "rows" / (name + ".json"));
  if (!row.contains("status") || !std::ranges::all_of(row, &json::is_string)) return std::nullopt;
  return row.get<RunRow>();
}

void SweepFolder::store(const std::string& name, const RunRow& row) const {
  io::write_file(state() / "rows" / (name + ".json"), {dump(row)});
}

}  // namespace yoke::detail
