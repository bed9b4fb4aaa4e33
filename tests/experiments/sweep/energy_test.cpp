#include "yoke/experiments/sweep/energy.hpp"

#include <gmock/gmock.h>

#include "support/files.hpp"

namespace yoke::detail {
namespace {

using testing::IsNan;

TEST(Energy, CountsEachPackageOnceAndAcrossAWrap) {
  const test::TemporaryFolder powercap;
  const auto set_counters = [&](const std::string& microjoules) {
    for (const std::string zone : {"intel-rapl:0", "intel-rapl:1", "intel-rapl:0:0", "intel-rapl-mmio:0"}) {
      powercap.write(zone + "/name", zone == "intel-rapl:0:0" ? "core\n" : "package-0\n");
      powercap.write(zone + "/max_energy_range_uj", "10000000\n");
      powercap.write(zone + "/energy_uj", microjoules);
    }
  };
  set_counters("6000000\n");
  EnergyMeter meter = EnergyMeter::of_processors(powercap.path());
  set_counters("9000000\n");
  EXPECT_NEAR(meter.joules(), 2 * 3, 1e-9);
  set_counters("1000000\n");
  EXPECT_NEAR(meter.joules(), 2 * 5, 1e-9);
  set_counters("");
  EXPECT_THAT(meter.joules(), IsNan());
}

TEST(Energy, AddsUpTheGpus) {
  const auto library = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib/libstand_in_nvml.so";
  EXPECT_NEAR(EnergyMeter::of_gpus(library.c_str()).joules(), 2 * 1.5, 1e-6);
}

TEST(Energy, IsUnknownWithoutCounters) {
  const test::TemporaryFolder empty;
  EXPECT_THAT(EnergyMeter::of_processors(empty.path() / "none").joules(), IsNan());
  EXPECT_THAT(EnergyMeter::of_gpus((empty.path() / "none.so").c_str()).joules(), IsNan());
}

}  // namespace
}  // namespace yoke::detail
