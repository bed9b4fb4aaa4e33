#include "yoke/config.hpp"

#if YOKE_WITH_CUDA

#include <cuda_runtime_api.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/programs.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using Names = std::vector<std::string>;

/// `yoke devices` with a cold cache, on the GPUs that tests/stand_in_cudart.cpp makes of these letters.
Outcome devices_on(const std::string& gpus, Variables variables = {}) {
  const TemporaryFolder cache;
  variables.insert({{"LD_PRELOAD", fs::read_symlink("/proc/self/exe").parent_path() / "../lib/libstand_in_cudart.so"},
                    {"STAND_IN_GPUS", gpus},
                    {"STARPU_NCPU", "1"},
                    {"YOKE_CACHE", cache.path()}});
  return run_program({"yoke", "devices", "--json"}, variables);
}

Names gpu_workers(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  const json inventory = json::parse(outcome.out);
  Names names;
  for (const json& worker : inventory.at("workers")) {
    if (worker.at("device") == "cuda") names.push_back(worker.at("hardware"));
  }
  return names;
}

TEST(StandInGpus, AreNeverReset) {
  const Outcome outcome = devices_on("gg");
  EXPECT_EQ(gpu_workers(outcome), (Names{"Stand-in 0", "Stand-in 1"}));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("context on GPU 1"), Not(HasSubstr("reset")), Not(HasSubstr("warning"))));
}

TEST(StandInGpus, AreNotTouchedWhenExcluded) {
  for (const Variables& without : {Variables{{"STARPU_NCUDA", "0"}}, Variables{{"YOKE_EMULATE", "1,1"}}}) {
    const Outcome none = devices_on("fg", without);
    EXPECT_EQ(gpu_workers(none), Names{});
    EXPECT_EQ(none.err, "");
  }
  const Outcome first = devices_on("gg", {{"STARPU_NCUDA", "1"}});
  EXPECT_EQ(gpu_workers(first), Names{"Stand-in 0"});
  EXPECT_THAT(first.err, Not(HasSubstr("GPU 1")));

  const Outcome named = devices_on("ggg", {{"STARPU_WORKERS_CUDAID", "2 1"}, {"STARPU_NCUDA", "1"}});
  EXPECT_EQ(gpu_workers(named), Names{"Stand-in 2"});
  EXPECT_THAT(named.err, AllOf(Not(HasSubstr("GPU 0")), Not(HasSubstr("GPU 1"))));
}

TEST(StandInGpus, AreLeftOutWithTheCauseIfTheyCannotStart) {
  const std::pair<std::string, std::string> faults[] = {{"f", "it cannot start (out of memory)"},
                                                        {"n", "only 20.0 MB of its memory is free"},
                                                        {"v", "it is sm_70, and Yoke needs sm_75"},
                                                        {"k", "this build has no kernels for sm_80"},
                                                        {"d", "the driver cannot compile"}};
  for (const auto& [gpu, cause] : faults) {
    const Outcome outcome = devices_on(gpu + "g");
    EXPECT_EQ(gpu_workers(outcome), Names{"Stand-in 1"});
    EXPECT_THAT(outcome.err, HasSubstr("warning: GPU 0 (Stand-in 0) is left out: " + cause));
  }
  EXPECT_THAT(json::parse(devices_on("f").out).at("why_no_gpu").get<std::string>(), HasSubstr("out of memory"));
  const Outcome no_workers = devices_on("v", {{"STARPU_NCPU", "0"}});
  EXPECT_EQ(no_workers.status, 2);
  EXPECT_THAT(no_workers.err, AllOf(HasSubstr("STARPU_NCPU=0"), HasSubstr("sm_70")));
}

TEST(StandInGpus, MayFillUpWhileTheBusIsTimed) { EXPECT_EQ(gpu_workers(devices_on("mg")).size(), 2); }

TEST(StandInGpus, AreMissedAloud) {
  EXPECT_THAT(devices_on("", {{"STARPU_NCUDA", "1"}}).err, HasSubstr("STARPU_NCUDA=1, but no GPU was found"));
  EXPECT_THAT(devices_on("v", {{"STARPU_NCUDA", "1"}}).err, HasSubstr("STARPU_NCUDA=1, but no GPU can be used"));
  EXPECT_THAT(devices_on("g", {{"STARPU_NCUDA", "2"}}).err, HasSubstr("STARPU_NCUDA=2, but only 1 can be used"));
  EXPECT_THAT(devices_on("").err, Not(HasSubstr("warning")));
}

TEST(StandInGpus, OfferOnlyTheirFreeMemory) {
  const auto mebibytes = [](const std::string& gpu, const Variables& variables = {}) {
    return json::parse(devices_on(gpu, variables).out).at("memories").back().at("bytes").get<std::size_t>() >> 20;
  };
  EXPECT_EQ(mebibytes("g"), 16384 * 9 / 10);
  EXPECT_EQ(mebibytes("t"), 2048 - 512);
  EXPECT_EQ(mebibytes("t", {{"STARPU_LIMIT_CUDA_MEM", "100"}}), 100);
  EXPECT_EQ(mebibytes("t", {{"STARPU_LIMIT_CUDA_MEM", "8000"}}), 2048 - 512);
}

TEST(StandInGpus, AreNotLetRoundToTf32) {
  const Outcome outcome = devices_on("g", {{"NVIDIA_TF32_OVERRIDE", "1"}});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("NVIDIA_TF32_OVERRIDE"));
  EXPECT_EQ(devices_on("g", {{"NVIDIA_TF32_OVERRIDE", "0"}}).status, 0);
  EXPECT_EQ(devices_on("", {{"NVIDIA_TF32_OVERRIDE", "1"}}).status, 0);
}

TEST(SharedGpu, KeepsAProgramsOwnMemoryThroughAColdStart) {
  // StarPU times the bus once in a process, so the test runs again in a new one, which has a new cache too.
  if (!detail::environment("YOKE_TEST_IS_ALONE")) {
    YOKE_SKIP_WITHOUT_GPU();
    const Outcome alone = run_program({"runtime_tests", "--gtest_filter=SharedGpu.KeepsAProgramsOwnMemory*"},
                                      {{"YOKE_TEST_IS_ALONE", "1"}});
    EXPECT_THAT(alone.out, HasSubstr("PASSED  ] 1 test")) << alone.err;
    return;
  }
  const std::vector<int> written(1 << 20, 42);
  const std::size_t bytes = written.size() * sizeof(int);
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, bytes), cudaSuccess);
  ASSERT_EQ(cudaMemcpy(memory, written.data(), bytes, cudaMemcpyHostToDevice), cudaSuccess);
  for (const int gpus : {0, 1}) {
    EXPECT_EQ(Runtime({.gpus = gpus}).has(Device::cuda), gpus == 1);
    std::vector<int> read(written.size());
    ASSERT_EQ(cudaMemcpy(read.data(), memory, bytes, cudaMemcpyDeviceToHost), cudaSuccess);
    EXPECT_TRUE(read == written);
  }
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
}

/// Trains in another process, while this one leaves only `free_bytes` of the first GPU.
Outcome train_beside_a_job(std::size_t free_bytes, const std::string& batch, const std::string& cpu_workers) {
  std::size_t free = 0, total = 0;
  void* memory = nullptr;
  EXPECT_EQ(cudaMemGetInfo(&free, &total), cudaSuccess);
  EXPECT_EQ(cudaMalloc(&memory, free - std::min(free, free_bytes)), cudaSuccess);
  const std::unique_ptr<void, cudaError_t (*)(void*)> held(memory, cudaFree);
  const TemporaryFolder cache;
  return run_program({"yoke", "train", source_path("examples/models/two_conv.json"), "--data", "synthetic:" + batch,
                      "--batch", batch, "--epochs", "2", "--json"},
                     {{"STARPU_NCUDA", "1"}, {"STARPU_NCPU", cpu_workers}, {"YOKE_CACHE", cache.path()}});
}

TEST(SharedGpu, TrainsInWhatAnotherProcessLeaves) {
  YOKE_SKIP_WITHOUT_GPU();
  const Outcome outcome = train_beside_a_job(std::size_t{3} << 30, "32768", "0");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_GT(json::parse(outcome.out).at("tasks").at("cuda"), 0);
}

TEST(SharedGpu, IsLeftOutWhenAnotherProcessFillsIt) {
  YOKE_SKIP_WITHOUT_GPU();
  const Outcome outcome = train_beside_a_job(64 << 20, "64", "2");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("is left out"));
  EXPECT_EQ(json::parse(outcome.out).at("tasks").at("cuda"), 0);
}

/// Two epochs of a network whose backward pass uses side streams.
Outcome train_on_multiprocessors(const std::string& count) {
  const TemporaryFolder cache;
  return run_program({"yoke", "train", source_path("examples/models/two_conv.json"), "--data", "synthetic:512",
                      "--batch", "64", "--epochs", "2", "--dtype", "f64", "--grain", "layer", "--json"},
                     {{"YOKE_GPU_SMS", count}, {"STARPU_NCPU", "0"}, {"YOKE_CACHE", cache.path()}});
}

TEST(PartOfAGpu, TrainsAsTheWholeDoes) {
  YOKE_SKIP_WITHOUT_GPU();
  const auto loss_on = [](const std::string& count) -> double {
    const Outcome outcome = train_on_multiprocessors(count);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return json::parse(outcome.out).at("epochs").at(1).at("loss");
  };
  const double whole = loss_on("");
  for (const std::string count : {"2", "8"}) EXPECT_NEAR(loss_on(count), whole, 1e-10) << count;
}

TEST(PartOfAGpu, IsOtherHardwareToThePerformanceModels) {
  YOKE_SKIP_WITHOUT_GPU();
  EXPECT_THAT(gpu_workers(run_program({"yoke", "devices", "--json"}, {{"YOKE_GPU_SMS", "8"}})),
              testing::Each(testing::EndsWith(", 8 SMs")));
}

TEST(PartOfAGpu, IsRefusedIfTheGpuHasNoSuchPart) {
  for (const std::string count : {"0", "-8", "half"})
    EXPECT_THAT(train_on_multiprocessors(count).err, HasSubstr("YOKE_GPU_SMS=" + count + " is not a positive"));
  YOKE_SKIP_WITHOUT_GPU();
  EXPECT_THAT(train_on_multiprocessors("9999").err, HasSubstr("is more than the GPU's"));
}

}  // namespace
}  // namespace yoke::test

#endif
