#include <fmt/core.h>

#include "command.hpp"
#include "console.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/runtime/starpu/inventory.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::cli {
namespace {

using detail::io::count_of;

using namespace detail;

using Rows = std::vector<std::vector<std::string>>;

Json json_of(const Runtime& runtime, const Inventory& inventory) {
  Json workers = Json::array(), memories = Json::array(), links = Json::array();
  for (const Worker& worker : runtime.workers()) {
    workers.push_back({{"name", worker.name},
                       {"device", to_string(worker.device)},
                       {"hardware", worker.hardware},
                       {"memory", worker.memory_node},
                       {"slowdown", worker.slowdown}});
  }
  for (const auto& [name, bytes] : inventory.memories) memories.push_back({{"name", name}, {"bytes", bytes}});
  for (const auto& [from, to, speed, latency] : inventory.links)
    links.push_back({{"from", from}, {"to", to}, {"megabytes_per_second", speed}, {"latency_us", latency}});
  const auto& [packages, numa_nodes, cores, threads, caches] = inventory.topology;
  return {{"workers", workers},
          {"topology",
           {{"packages", packages},
            {"numa_nodes", numa_nodes},
            {"cores", cores},
            {"threads", threads},
            {"cache_bytes", caches}}},
          {"memories", memories},
          {"links", links},
          {"scheduler", inventory.scheduler},
          {"why_no_gpu", inventory.why_no_gpu.empty() ? Json() : Json(inventory.why_no_gpu)},
          {"emulated", runtime.emulated()}};
}

std::string describe(const Inventory::Topology& topology) {
  std::string text =
      fmt::format("{}, {}, {}, {}", count_of(topology.packages, "package"), count_of(topology.numa_nodes, "NUMA node"),
                  count_of(topology.cores, "core"), count_of(topology.threads, "thread"));
  for (int level = 1; const std::size_t bytes : topology.cache_bytes) {
    text += fmt::format("{} L{} {} KiB", level == 1 ? ";" : ",", level, bytes / 1024);
    ++level;
  }
  return text;
}

void run(const Arguments& arguments) {
  const Runtime runtime;
  const Inventory inventory = take_inventory(runtime);
  if (arguments.json) return print_json(json_of(runtime, inventory));

  Rows workers{{"worker", "memory", "hardware"}}, memories{{"memory", "size"}}, links{{"link", "MB/s", "latency us"}};
  const auto memory = [&](unsigned node) { return inventory.memories.at(node).name; };
  for (const Worker& worker : runtime.workers()) {
    const std::string emulation = runtime.emulated() ? fmt::format(", emulated at 1/{} speed", worker.slowdown) : "";
    workers.push_back({worker.name, memory(worker.memory_node), worker.hardware + emulation});
  }
  for (const auto& [name, bytes] : inventory.memories) memories.push_back({name, format_bytes(bytes)});
  for (const auto& [from, to, speed, latency] : inventory.links)
    links.push_back({memory(from) + " -> " + memory(to), fmt::format("{:.0f}", speed), fmt::format("{:.1f}", latency)});

  const Console console(false);
  console.say("machine: " + describe(inventory.topology));
  console.say("scheduler: " + inventory.scheduler);
  if (!inventory.why_no_gpu.empty()) console.say("no CUDA worker: " + inventory.why_no_gpu);
  console.say_paragraph(format_table(workers, 3));
  console.say_paragraph(format_table(memories));
  if (!inventory.links.empty()) console.say_paragraph(format_table(links));
}

}  // namespace

Command devices_command() {
  return {"devices",
          "List the workers, topology, memories and link speeds",
          {},
          {},
          R"(  yoke devices
  STARPU_NCPU=4 yoke devices --json
  YOKE_EMULATE=1,4 yoke devices)",
          run};
}

}  // namespace yoke::cli
