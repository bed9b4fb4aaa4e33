#include "yoke/runtime/simulation/machine_file.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/small_file.hpp"
#include "yoke/runtime/support/strict_json.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

using Json = nlohmann::ordered_json;
using Processors = DescribedMachine::Processors;
using Link = DescribedMachine::Link;

constexpr std::size_t most_mebibytes = 16;
constexpr int most_depth = 5;
constexpr int most_cores = 256, most_gpus = 8;  // as set-up builds StarPU
constexpr double least_rate = 1e-3, most_rate = 1e9, longest_us = 1e9, most_work = 1e18;
constexpr DType rated_types[] = {DType::f64, DType::f32, DType::bf16};

/// One object of the file, whose errors name a key by its whole path.
class Section {
 public:
  Section(const Json& object, std::string path, const std::vector<std::string>& keys)
      : object_(object), path_(std::move(path)) {
    if (!object.is_object())
      throw InputError(fmt::format("{} must be an object, in {{ }}", path_.empty() ? "it" : "'" + path_ + "'"));
    for (const auto& [key, value] : object.items()) {
      if (!std::ranges::count(keys, key))
        throw InputError(fmt::format("unknown key '{}'; {}", path_of(key), suggestion(key, keys)));
    }
  }

  bool has(const std::string& key) const { return object_.contains(key); }
  Section section(const std::string& key, const std::vector<std::string>& keys) const {
    return {at(key), path_of(key), keys};
  }

  double number(const std::string& key, double least, double most) const { return checked(key, at(key), least, most); }

  int count(const std::string& key, int least, int most) const {
    const double value = number(key, least, most);
    if (value != std::floor(value)) throw InputError(fmt::format("'{}' must be a whole number", path_of(key)));
    return static_cast<int>(value);
  }

  std::string text(const std::string& key, const std::string& otherwise) const {
    if (has(key) && !at(key).is_string()) throw InputError(fmt::format("'{}' must be text in quotes", path_of(key)));
    return object_.value(key, otherwise);
  }

  DescribedMachine::Timings timings(const std::string& key) const {
    if (!has(key)) return {};
    if (!at(key).is_array()) throw InputError(fmt::format("'{}' must be a list, in [ ]", path_of(key)));
    DescribedMachine::Timings times;
    for (const auto& [position, value] : at(key).items()) {
      const Section timing(value, path_of(key) + "." + position, {"call", "us", "bytes", "flops"});
      timing.at("call");
      DescribedMachine::Load load{.bytes = timing.number("bytes", 0, most_work)};
      if (timing.has("flops")) {
        const Section flops = timing.section("flops", {"f64", "f32", "bf16"});
        if (flops.object_.size() != 1) throw InputError(fmt::format("'{}' must have one type", flops.path_));
        for (const DType dtype : rated_types) {
          if (const std::string name(to_string(dtype)); flops.has(name))
            load = {flops.number(name, 0, most_work), load.bytes, dtype};
        }
      }
      times[timing.text("call", "")] = {timing.number("us", 0, longest_us), load};
    }
    return times;
  }

 private:
  std::string path_of(const std::string& key) const { return path_.empty() ? key : path_ + "." + key; }

  const Json& at(const std::string& key) const {
    if (!has(key)) throw InputError(fmt::format("'{}' is missing", path_of(key)));
    return object_[key];
  }

  double checked(const std::string& key, const Json& value, double least, double most) const {
    if (!value.is_number() || !(value.get<double>() >= least && value.get<double>() <= most))
      throw InputError(fmt::format("'{}' must be a number from {} to {}", path_of(key), least, most));
    return value;
  }

  const Json& object_;
  std::string path_;
};

Processors read_processors(const Section& root, const std::string& key) {
  const bool is_cpu = key == "cpu";
  std::vector<std::string> keys{"name",    "count",     "memory_gib", "gflops", "memory_gb_per_s",
                                "task_us", "handle_us", "call_us",    "timings"};
  if (is_cpu) keys.insert(keys.end(), {"shared_gb_per_s", "team_timings"});
  const Section section = root.section(key, keys), rates = section.section("gflops", {"f64", "f32", "bf16"});
  Processors processors{.name = section.text("name", "described " + key),
                        .count = is_cpu ? section.count("count", 1, most_cores) : section.count("count", 0, most_gpus),
                        .memory_gib = section.number("memory_gib", 1e-3, 1e6),
                        .memory_gb_per_s = section.number("memory_gb_per_s", least_rate, most_rate),
                        .task_us = section.number("task_us", 0, longest_us),
                        .handle_us = section.number("handle_us", 0, longest_us),
                        .call_us = section.number("call_us", 0, longest_us),
                        .timings = section.timings("timings"),
                        .team_timings = section.timings("team_timings")};
  if (section.has("shared_gb_per_s"))
    processors.shared_gb_per_s = section.number("shared_gb_per_s", least_rate, most_rate);
  for (const DType dtype : rated_types) {
    if (const std::string name(to_string(dtype)); dtype == DType::f32 || rates.has(name))
      processors.gflops[dtype] = rates.number(name, least_rate, most_rate);
  }
  return processors;
}

Link read_link(const Section& root, const std::string& key) {
  const Section link = root.section(key, {"gb_per_s", "latency_us"});
  return {link.number("gb_per_s", least_rate, most_rate), link.number("latency_us", 0, longest_us)};
}

DescribedMachine read_machine(const Json& json) {
  const Section root(json, "", {"note", "cpu", "gpu", "host_link", "peer_link"});
  DescribedMachine machine{root.text("note", ""), read_processors(root, "cpu")};
  if (root.has("gpu")) machine.gpu = read_processors(root, "gpu");
  if (root.has("gpu") || root.has("host_link")) machine.host_link = read_link(root, "host_link");
  if (root.has("peer_link")) machine.peer_link = read_link(root, "peer_link");
  return machine;
}

void apply_change(const std::string& change, Json& root) {
  const std::vector<std::string> sides = split(change, '=');
  const auto value = sides.size() == 2 ? parse_number<double>(sides[1]) : std::nullopt;
  if (!value) throw InputError(fmt::format("'{}' is not a key and a number, such as gpu.memory_gib=16", change));
  Json* place = &root;
  for (const std::string& key : split(sides[0], '.')) {
    if (!place->is_object() && !place->is_null()) throw InputError(fmt::format("unknown key '{}'", sides[0]));
    place = &(*place)[key];
  }
  *place = *value;
}

void follow_rates(const Processors& before, Processors& after) {
  for (DescribedMachine::Timings* timings : {&after.timings, &after.team_timings}) {
    for (auto& [call, timing] : *timings) timing.us = before.scaled_us(timing, after.roofline_us(timing.load));
  }
}

/// No timing has more digits that mean anything.
double rounded(double value) { return *parse_number<double>(fmt::format("{:.4g}", value)); }

Json json_of(const std::string& call, const DescribedMachine::Timing& timing) {
  const auto [flops, bytes, arithmetic] = timing.load;
  Json json{{"call", call}, {"us", rounded(timing.us)}, {"bytes", std::llround(bytes)}};
  if (flops > 0) json["flops"][std::string(to_string(arithmetic))] = std::llround(flops);
  return json;
}

Json json_of(const Processors& processors) {
  Json json{{"name", processors.name}, {"count", processors.count}, {"memory_gib", rounded(processors.memory_gib)}};
  for (const auto& [dtype, rate] : processors.gflops) json["gflops"][std::string(to_string(dtype))] = rounded(rate);
  json["memory_gb_per_s"] = rounded(processors.memory_gb_per_s);
  if (processors.shared_gb_per_s) json["shared_gb_per_s"] = rounded(*processors.shared_gb_per_s);
  json["task_us"] = rounded(processors.task_us);
  json["handle_us"] = rounded(processors.handle_us);
  json["call_us"] = rounded(processors.call_us);
  for (const auto& [call, time] : processors.timings) json["timings"].push_back(json_of(call, time));
  for (const auto& [call, time] : processors.team_timings) json["team_timings"].push_back(json_of(call, time));
  return json;
}

Json json_of(const Link& link) {
  return {{"gb_per_s", rounded(link.gb_per_s)}, {"latency_us", rounded(link.latency_us)}};
}

}  // namespace

double Processors::roofline_us(const Load& load) const {
  const double rate = gflops.at(gflops.contains(load.arithmetic) ? load.arithmetic : DType::f32);
  return std::max(load.flops / rate, load.bytes / memory_gb_per_s) / 1e3;
}

double Processors::scaled_us(const Timing& timing, double roofline) const {
  const double start = std::min(call_us, timing.us), own = roofline_us(timing.load);
  return own > 0 ? start + (timing.us - start) * roofline / own : timing.us + roofline;
}

Link DescribedMachine::link(unsigned from, unsigned to) const {
  if (from == 0 || to == 0) return host_link;
  return peer_link.value_or(Link{host_link.gb_per_s / 2, host_link.latency_us * 2});
}

DescribedMachine read_machine_file(const std::filesystem::path& file, const std::vector<std::string>& changes) {
  const std::string what =
      fmt::format("machine file {}{}{}", file.string(), changes.empty() ? "" : " with ", join(changes, ", "));
  const std::string text = read_small_file(what, file, most_mebibytes);
  DescribedMachine machine;
  explained(what, [&] {
    Json root = parse_typed("it", text, most_depth);
    const DescribedMachine written = read_machine(root);
    for (const std::string& change : changes) apply_change(change, root);
    machine = read_machine(root);
    follow_rates(written.cpu, machine.cpu);
    follow_rates(written.gpu, machine.gpu);
  });
  return machine;
}

std::string to_json(const DescribedMachine& machine) {
  Json json{{"note", machine.note}, {"cpu", json_of(machine.cpu)}};
  if (machine.gpu.count > 0) json["gpu"] = json_of(machine.gpu), json["host_link"] = json_of(machine.host_link);
  if (machine.peer_link) json["peer_link"] = json_of(*machine.peer_link);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace yoke::detail
