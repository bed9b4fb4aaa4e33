#include "yoke/experiments/explain/trace_reader.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <fstream>
#include <map>

#include <nlohmann/json.hpp>

#include "yoke/data/formats/text.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/schedulers/task_names.hpp"

namespace yoke::detail {
namespace {

using nlohmann::json;

constexpr std::size_t most_slices = 50'000, most_steps = 3;

struct Slice {
  std::string category, name, calls;
  int row;
  double start, end;
  json arguments;
};

/// The end of a trace's last group of rows. A trace has an event on each line, and may be too long to hold whole.
struct Events {
  explicit Events(const std::filesystem::path& file) {
    std::ifstream lines(file);
    for (std::string line; std::getline(lines, line);) {
      if (line.ends_with(',')) line.pop_back();
      if (const json event = json::parse(line, nullptr, false); event.contains("ph")) add(event);
    }
  }

  void add(const json& event) {
    const json& arguments = event.at("args");
    if (event.at("ph") == "X") {
      const double start = event.at("ts");
      slices.push_back({event.at("cat"), event.at("name"), arguments.value("calls", ""), event.at("tid"), start,
                        start + event.at("dur").get<double>(), arguments});
      if (slices.size() > most_slices) slices.pop_front();
    } else if (event.at("name") == "thread_name") {
      row_names[event.at("tid")] = arguments.at("name");
    } else if (event.at("name") == "process_name") {
      emulated = arguments.at("name").get<std::string>().ends_with("(emulated)");
      row_names.clear();
      slices.clear();
    }
  }

  /// When each step ended: the task that updated last runs once in every step, and in no evaluation.
  std::vector<double> step_ends() const {
    const auto updates = [](const Slice& slice) { return slice.calls.find("update") != std::string::npos; };
    const auto last = std::find_if(slices.rbegin(), slices.rend(), updates);
    std::vector<double> ends;
    for (const Slice& slice : slices) {
      if (last != slices.rend() && slice.calls == last->calls) ends.push_back(slice.end);
    }
    std::ranges::sort(ends);
    return ends;
  }

  std::map<int, std::string> row_names;  ///< such as "cpu1 (emulated, slowed 4x)" or "host to cuda0"
  std::deque<Slice> slices;
  bool emulated = false;
};

TracedSteps steps_between(const Events& events, double from, double until) {
  TracedSteps steps{{.emulated = events.emulated}, {.emulated = events.emulated}};
  std::vector<Worker>& workers = steps.timeline.workers;
  std::map<std::string, int> worker_named;
  std::map<std::string, unsigned> memory_of;  // of a worker; any other is the host's, which is 0
  const auto words_of_row = [&](int row) { return split(events.row_names.at(row), ' '); };
  for (const auto& [row, text] : events.row_names) {
    if (text.find(" to ") != std::string::npos) continue;
    const std::string name = words_of_row(row)[0];
    const Device device = name.starts_with("cuda") ? Device::cuda : Device::cpu;
    worker_named[name] = static_cast<int>(workers.size());
    if (events.emulated || device == Device::cuda) memory_of[name] = workers.size() + 1;
    workers.push_back({name, device, "", memory_of[name]});
  }

  std::map<int, double> waiting_since;
  for (const auto& [category, name, calls, row, start, end, arguments] : events.slices) {
    if (category == "wait") waiting_since[row] = std::max(start, from);
    if (start < from || start >= until) continue;
    const Index bytes = arguments.at("bytes");
    if (category == "transfer") {
      const std::vector<std::string> link = words_of_row(row);
      steps.timeline.transfers.push_back({memory_of[link.front()], memory_of[link.back()], bytes, start, end,
                                          arguments.at("duration") == "predicted"});
    } else if (category == "task") {
      const int worker = worker_named.at(words_of_row(row)[0]);
      TaskEvent task{.name = name,
                     .program = arguments.value("program", std::uint64_t{0}),
                     .position = arguments.value("position", std::size_t{0}),
                     .worker = worker,
                     .steps = arguments.at("steps"),
                     .bytes = bytes,
                     .taken = bytes > 0 ? waiting_since[row] : start,
                     .start = start,
                     .end = end,
                     .phase = parse_phase(name).value_or(Phase::other),
                     .shard = arguments.value("shard", -1),
                     .awaited = arguments.value("awaits", std::vector<std::size_t>())};
      for (const json predicted = arguments.value("predicted_us", json::object());
           const auto& [candidate, time] : predicted.items())
        task.predicted.emplace_back(worker_named.at(candidate), time.is_null() ? NAN : time.get<double>());
      steps.timeline.tasks.push_back(std::move(task));
      std::vector<std::string> listed = split(calls, ',');
      for (std::string& call : listed) call = std::string(io::trimmed(call));
      steps.placement.rows.push_back(
          {name, listed, workers[worker].name, 1, (end - start) * 1e-6, bytes, workers[worker].device});
    }
  }
  return steps;
}

}  // namespace

TracedSteps read_last_steps(const std::filesystem::path& file) {
  try {
    const Events events(file);
    std::vector<double> ends = events.step_ends();
    if (ends.size() > 2) ends.pop_back();  // the last batch may be short
    if (ends.size() < 2) io::refuse(file.string(), "it holds no whole training step");
    return steps_between(events, ends[ends.size() - 1 - std::min(most_steps, ends.size() - 1)], ends.back());
  } catch (const json::exception&) {
    io::refuse(file.string(), "an event is damaged");
  } catch (const std::out_of_range&) {
    io::refuse(file.string(), "an event is on a row that has no name");
  }
}

}  // namespace yoke::detail
