#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include <gtest/gtest.h>

#include "yoke/runtime/runtime.hpp"

namespace yoke::detail {
class ScopedVariables;
}

namespace yoke::test {

using Variables = std::map<std::string, std::string>;

/// A Runtime on a StarPU that stays up between tests, since starting it takes longer than most of them.
Runtime runtime(Devices devices = Devices::all);
void stop_starpu();

/// Sets variables for its lifetime, and has StarPU start afresh before and after.
class Environment {
 public:
  explicit Environment(const Variables& variables);
  ~Environment();

 private:
  std::unique_ptr<detail::ScopedVariables> changed_;  // null if there are none
};

/// Whether there is a GPU. If there is none and YOKE_REQUIRE_CUDA=1, also fails the test.
bool has_gpu();

#define YOKE_SKIP_WITHOUT_GPU() \
  if (!yoke::test::has_gpu()) GTEST_SKIP() << "no GPU"

/// A test that runs once on the CPU and once on the GPU. Use it with YOKE_TEST_ON_EACH_DEVICE and TEST_P.
class OnEachDevice : public testing::TestWithParam<Devices> {
 protected:
  void SetUp() override {
    if (GetParam() == Devices::cuda) {
      YOKE_SKIP_WITHOUT_GPU();
    }
  }
  static Runtime runtime() { return test::runtime(GetParam()); }
};

#define YOKE_TEST_ON_EACH_DEVICE(Suite)                                                       \
  using Suite = yoke::test::OnEachDevice;                                                     \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(yoke::Devices::cpu, yoke::Devices::cuda), \
                           [](const auto& test) { return test.param == yoke::Devices::cpu ? "cpu" : "cuda"; })

}  // namespace yoke::test
