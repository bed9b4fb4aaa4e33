#include <gmock/gmock.h>

#include "support/programs.hpp"

namespace yoke::test {
namespace {

constexpr auto cuda_12_6 = "50 52 60 61 70 72 75 80 86 87 89 90", cuda_13 = "75 80 86 87 88 89 90 100 110 103 120 121";

/// What set-up builds for, with an nvcc that knows `toolkit`, on a machine whose GPUs have these compute capabilities.
Outcome choose(const std::string& toolkit, const std::string& gpus, const std::string& wanted) {
  const TemporaryFolder tools;
  for (const auto& [name, body] : {std::pair("nvcc", "printf 'sm_%s\\n' " + toolkit),
                                   std::pair("nvidia-smi", gpus.empty() ? "exit 9" : "printf '%s\\n' " + gpus)})
    std::filesystem::permissions(tools.write(name, "#!/bin/sh\n" + body), std::filesystem::perms::owner_all);
  return run_program({source_path("scripts/lib/cuda-architectures"), tools.path() / "nvcc", wanted},
                     {{"PATH", tools.path().string() + ":" + std::getenv("PATH")}});
}

TEST(CudaArchitectures, AreThoseOfAllLocalGpus) {
  EXPECT_EQ(choose(cuda_13, "9.0", "AUTO").out, "75-virtual;90-real\n");
  EXPECT_EQ(choose(cuda_13, "12.0 8.6 8.6", "LOCAL").out, "75-virtual;86-real;120-real\n");
}

TEST(CudaArchitectures, AreOnlyThoseThatNvccKnows) {
  EXPECT_EQ(choose(cuda_12_6, "12.0", "LOCAL").out, "75-virtual;90-virtual\n");
  EXPECT_EQ(choose(std::string(cuda_12_6) + " 100", "10.3", "LOCAL").out, "75-virtual;100-real\n");
  const Outcome volta = choose(cuda_13, "7.0 8.0", "LOCAL");
  EXPECT_EQ(volta.out, "75-virtual;80-real\n");
  EXPECT_THAT(volta.err, testing::HasSubstr("sm_70"));
}

TEST(CudaArchitectures, CoverEveryGenerationForOtherMachines) {
  EXPECT_EQ(choose(cuda_13, "9.0", "ALL").out, "75-virtual;75-real;80-real;90-real;100-real;120-real;90-virtual\n");
  EXPECT_EQ(choose(cuda_12_6, "", "AUTO").out, "75-virtual;75-real;80-real;90-real;90-virtual\n");
  const Outcome quick = choose(cuda_13, "", "LOCAL");
  EXPECT_EQ(quick.out, "75-virtual;90-real\n");
  EXPECT_THAT(quick.err, testing::HasSubstr("portable"));
  EXPECT_EQ(choose(cuda_13, "", "MANY").status, 1);
}

}  // namespace
}  // namespace yoke::test
