#include "yoke/runtime/machine.hpp"

#include <sched.h>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "yoke/runtime/models/history.hpp"

namespace yoke::test {
namespace {

using namespace detail;

TEST(CpuQuota, IsTheLeastOfAGroupAndItsAncestors) {
  const TemporaryFolder root;
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("proc/self/cgroup", "0::/jobs/one\n");
  root.write("sys/fs/cgroup/jobs/one/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/jobs/cpu.max", "350000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 3);
  root.write("sys/fs/cgroup/jobs/one/cpu.max", "50000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 1);
}

TEST(CpuQuota, ReadsVersionOneGroups) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 2);
}

TEST(MemoryQuota, IsTheLeastOverBothVersionsOfGroups) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "3:memory:/docker\n0::/jobs/one\n");
  root.write("sys/fs/cgroup/jobs/one/memory.max", "max\n");
  EXPECT_EQ(memory_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/jobs/memory.max", "8000000000\n");
  EXPECT_EQ(memory_quota(root.path()), 8'000'000'000);
  root.write("sys/fs/cgroup/memory/docker/memory.limit_in_bytes", "5000000000\n");
  EXPECT_EQ(memory_quota(root.path()), 5'000'000'000);
}

TEST(Workers, StayWithinTheAffinityMask) {
  const Environment no_gpu(Variables{{"STARPU_NCUDA", "0"}});
  cpu_set_t all, last;
  sched_getaffinity(0, sizeof all, &all);
  int core = CPU_SETSIZE - 1;
  while (!CPU_ISSET(core, &all)) --core;
  CPU_ZERO(&last);
  CPU_SET(core, &last);
  std::vector<std::filesystem::path> earlier{std::filesystem::directory_iterator("/proc/self/task"), {}};

  sched_setaffinity(0, sizeof last, &last);
  const Runtime on;
  sched_setaffinity(0, sizeof all, &all);
  EXPECT_EQ(on.workers().size(), 1);
  int new_threads = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    if (std::ranges::count(earlier, thread.path())) continue;
    cpu_set_t mask;
    sched_getaffinity(std::stoi(thread.path().filename()), sizeof mask, &mask);
    EXPECT_TRUE(CPU_EQUAL(&mask, &last));
    ++new_threads;
  }
  EXPECT_GE(new_threads, 1);
}

TEST(Settings, AreCheckedBeforeStarpuSeesThem) {
  for (const auto& [name, value, cause] : std::vector<std::array<std::string, 3>>{
           {"STARPU_NCUDA", "1.5", "whole number"},
           {"STARPU_NCPU", "", "whole number"},
           {"STARPU_NCPU", "100000", "from 0 to"},
           {"STARPU_LIMIT_CUDA_MEM", "2GB", "whole number"},
           {"STARPU_SCHED_BETA", "much", "not a number"},
           {"STARPU_SCHED", "dmdaa", "did you mean 'dmda"},
           {"STARPU_CUDA_THREAD_PER_WORKER", "1", "captures a graph"},
           {"STARPU_WORKERS_CUDAID", "first", "list of GPUs"},
           {"YOKE_STATS", "yes", "neither 0 nor 1"},
           {"YOKE_EMULATE", "1,0.5", "slow-down factor"},
           {"YOKE_EMULATE", "1,,2", "slow-down factor"},
       }) {
    const Environment wrong(Variables{{name, value}});
    EXPECT_THAT([] { Runtime(); }, throws(name, cause));
  }
}

TEST(Emulation, GivesEachWorkerItsOwnMemory) {
  const Environment emulated(Variables{{"YOKE_EMULATE", "1,4,2.5"}});
  const Runtime on;
  ASSERT_EQ(on.workers().size(), 3);
  EXPECT_EQ(on.workers()[2].slowdown, 2.5);
  EXPECT_NE(on.workers()[0].memory_node, on.workers()[1].memory_node);
  EXPECT_THAT(to_string(on.placement()), testing::HasSubstr("emulated"));
  EXPECT_THAT([] { const Runtime gpu(Devices::cuda); }, throws("no CUDA worker"));
}

struct Misalignment {
  static constexpr auto name = "misalignment";
  static void cpu(CpuContext& context, Out<double> y) {
    y[0] =
        (reinterpret_cast<std::uintptr_t>(y.data) | reinterpret_cast<std::uintptr_t>(context.workspace<char>(9))) % 256;
  }
};

TEST(Emulation, AlignsMemoryAsARealMachineDoes) {
  const Environment emulated(Variables{{"YOKE_EMULATE", "1,1"}});
  const Runtime on;
  for (const Index size : {1, 7, 100, 10'000, 10'000'000}) {
    const Tensor y(on, DType::f64, {size});
    on.submit<Misalignment>(y);
    EXPECT_EQ(y.values<double>()[0], 0) << size;
  }
}

TEST(Estimate, IgnoresColdRunsAndOneOutlier) {
  Estimate estimate;
  for (const double time : {900.0, 10.0}) estimate.observe(time);
  EXPECT_TRUE(std::isnan(estimate.value()));
  for (const double time : {11.0, 5000.0}) estimate.observe(time);
  EXPECT_NEAR(estimate.value(), 10, 1.5);
  for (int i = 0; i < 4; ++i) estimate.observe(100);
  EXPECT_NEAR(estimate.value(), 100, 2);
}

TEST(History, MergesWhatTwoProcessesSaveAndDropsADamagedFile) {
  const TemporaryFolder folder;
  const Cache cache(folder.path());
  History first(cache, false), second(cache, false);
  first.at(1, "one").set(1.5);
  second.at(2, "two words").set(2e-7);
  first.save();
  second.save();
  History later(cache, false);
  EXPECT_EQ(later.at(1, "").value(), 1.5);
  EXPECT_EQ(later.at(2, "").value(), 2e-7);

  const std::filesystem::path file = *std::filesystem::directory_iterator(folder.path());
  const std::string whole = contents(file);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    folder.write(file, whole.substr(0, size));
    ASSERT_FALSE(History(cache, false).at(1, "").known()) << size;
  }
}

}  // namespace
}  // namespace yoke::test
