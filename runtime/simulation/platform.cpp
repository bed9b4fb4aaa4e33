#include "yoke/runtime/simulation/platform.hpp"

#include <algorithm>
#include <fstream>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/simulation/machine_file.hpp"
#include "yoke/runtime/starpu/bus_files.hpp"

namespace yoke::detail {
namespace {

// Without these settings SimGrid would model TCP.
constexpr std::string_view platform_start = R"(<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
<config>
  <prop id="network/TCP-gamma" value="-1"/>
  <prop id="network/latency-factor" value="1"/>
  <prop id="network/bandwidth-factor" value="1"/>
  <prop id="network/weight-S" value="0"/>
  <prop id="network/crosstraffic" value="0"/>
</config>
<zone id="AS0" routing="Full">
<host id="MAIN" speed="1f"/>
<host id="RAM" speed="1f"/>
)";

std::string memory_name(unsigned node) { return node == 0 ? "RAM" : fmt::format("CUDA{}", node - 1); }

std::string platform_of(const Engine& engine, const DescribedMachine& machine, unsigned gpus) {
  std::string hosts, links, routes;
  for (int core = 0; core < machine.cpu.count; ++core) hosts += fmt::format(R"(<host id="CPU{}" speed="1Gf"/>)", core);
  for (unsigned gpu = 0; gpu < gpus; ++gpu) {
    hosts += fmt::format(
        R"(<host id="CUDA{}" speed="1Gf"><prop id="memsize" value="{}"/><prop id="memcpy_peer" value="{:d}"/></host>)",
        gpu, engine.memory_of(static_cast<int>(gpu)), machine.peer_link.has_value());
  }
  for (unsigned from = 0; from <= gpus; ++from) {
    for (unsigned to = 0; to <= gpus; ++to) {
      if (from == to) continue;
      const auto [gb_per_s, latency_us] = machine.link(from, to);
      const std::string source = memory_name(from), target = memory_name(to);
      links +=
          fmt::format(R"(<link id="{}-{}" bandwidth="{}GBps" latency="{}us"/>)", source, target, gb_per_s, latency_us);
      routes += fmt::format(R"(<route src="{0}" dst="{1}" symmetrical="NO"><link_ctn id="{0}-{1}"/></route>)", source,
                            target);
    }
  }
  return fmt::format("{}{}\n{}\n{}\n</zone>\n</platform>\n", platform_start, hosts, links, routes);
}

/// A figure for each pair of memories, from which StarPU predicts its copies.
std::string table_of(const DescribedMachine& machine, unsigned gpus, double DescribedMachine::Link::* figure,
                     double unit) {
  std::string table;
  for (unsigned from = 0; from <= gpus; ++from) {
    for (unsigned to = 0; to <= gpus; ++to)
      table += fmt::format("{}\t", from == to ? 0 : machine.link(from, to).*figure * unit);
    table += "nan\n";  // StarPU drops a line's last figure
  }
  return table;
}

}  // namespace

void set_up_platform(const Engine& engine, const std::string& folder, ScopedVariables& variables) {
  const DescribedMachine& machine = *Engine::described();
  const auto gpus = static_cast<unsigned>(std::ranges::count(engine.workers(), Device::cuda, &Worker::device));
  std::filesystem::create_directory(folder + "/bus");
  const auto write = [&](std::string_view extension, const std::string& text) {
    const std::string file = fmt::format("{}/bus/{}.{}", folder, BusFiles::host_name, extension);
    if (!(std::ofstream(file) << text << std::flush)) throw Error(file + ": cannot write");
  };
  write("config", "");  // by which StarPU finds the others
  write("platform.v4.xml", platform_of(engine, machine, gpus));
  write("bandwidth", table_of(machine, gpus, &DescribedMachine::Link::gb_per_s, 1e3));
  write("latency", table_of(machine, gpus, &DescribedMachine::Link::latency_us, 1));

  variables.set("STARPU_PERF_MODEL_DIR", folder);
  variables.set("STARPU_HOSTNAME", BusFiles::host_name);
  // These describe the real machine.
  for (const char* name : {"STARPU_MPI_HOSTNAMES", "STARPU_LIMIT_CUDA_MEM", "STARPU_WORKERS_CUDAID",
                           "STARPU_WORKERS_CPUID", "STARPU_WORKERS_COREID", "STARPU_USE_NUMA", "STARPU_DISK_SWAP"})
    variables.unset(name);
  for (unsigned gpu = 0; gpu < gpus; ++gpu) {
    variables.set(fmt::format("STARPU_LIMIT_CUDA_{}_MEM", gpu).c_str(),
                  std::to_string(engine.memory_of(static_cast<int>(gpu)) >> 20));
  }
  // StarPU's built-in costs are those of other hardware, and the file has its own.
  for (const char* cost : {"CUDA_MALLOC", "CUDA_QUEUE", "TASK_SUBMIT", "TASK_PUSH", "FETCHING_INPUT"})
    variables.set(fmt::format("STARPU_SIMGRID_{}_COST", cost).c_str(), "0");
}

}  // namespace yoke::detail
