#include <fmt/core.h>

#include "cli/workspace.hpp"

namespace yoke::test {
namespace {

using LibraryVariables = Workspace;

TEST_F(LibraryVariables, DoNotChangeTheLossOfATeam) {
  if (run("STARPU_NCUDA=0 yoke train model.json --data fruit.csv --epochs 1 --batch 2 --shards 2@team").status != 0)
    GTEST_SKIP() << "a team takes two cores";
  folder.write("cnn.json", R"({"input": [8, 12, 12], "layers": [{"type": "conv2d", "filters": 32, "kernel": 3},
      {"type": "flatten"}, {"type": "dense", "units": 256}, {"type": "tanh"}, {"type": "dense", "units": 4}]})");
  const std::string lstm = source_path("examples/models/lstm.json");
  for (const std::string& model : {lstm + " --batch 2 --shards 2@team", std::string("cnn.json --shards 32@team"),
                                   std::string("cnn.json --shards 32@team --dtype f64")}) {
    const auto loss_under = [&](const std::string& variables) -> double {
      return json_of(
          fmt::format("STARPU_NCUDA=0 {} yoke train {} --data synthetic:32 --epochs 3 --optimizer sgd --lr 0.1",
                      variables, model))["epochs"][2]["loss"];
    };
    const double loss = loss_under("");
    for (const std::string variables :
         {"OMP_THREAD_LIMIT=1", "OMP_DYNAMIC=true OMP_NUM_THREADS=1", "OMP_MAX_ACTIVE_LEVELS=0",
          "OMP_MAX_ACTIVE_LEVELS=4 OMP_NUM_THREADS=3,3 OMP_SCHEDULE=guided OPENBLAS_NUM_THREADS=5 OMP_ADAPTIVE=1",
          "ONEDNN_DEFAULT_FPMATH_MODE=BF16 STARPU_ENABLE_MAP=1 STARPU_MPI_HOSTNAMES='a b' STARPU_DISABLE_KERNELS=0"})
      EXPECT_NEAR(loss_under(variables), loss, 2e-6 * (1 + loss)) << variables << " on " << model;
  }
}

TEST_F(LibraryVariables, ThatWouldSkipWorkAreRefused) {
  for (const std::string name : {"STARPU_DISABLE_KERNELS", "STARPU_MPI_FAKE_RANK", "STARPU_MPI_FAKE_SIZE"})
    EXPECT_TRUE(fails(name + "=1 yoke train model.json --data fruit.csv --out m", name));
  EXPECT_FALSE(std::filesystem::exists(path("m")));
}

}  // namespace
}  // namespace yoke::test
