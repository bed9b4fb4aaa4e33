#pragma once

#include "support/runtimes.hpp"
#include "yoke/schedulers/plan.hpp"

namespace yoke::test {

/// One way of spreading a training over devices. None may change the result by more than rounding.
struct Arrangement {
  std::string name;
  Devices devices;
  Grain grain;
  Index shards = 1;               ///< at most; fewer for a smaller batch
  std::vector<std::string> pair;  ///< two devices: one for each pass with one shard, and else one for each shard
  std::string emulate;

  PlanOptions plan(Index batch) const;
};

std::vector<Arrangement> arrangements();

/// A test that runs under every arrangement. Use it with YOKE_TEST_IN_EACH_ARRANGEMENT and TEST_P.
class InEachArrangement : public testing::TestWithParam<Arrangement> {
 protected:
  void SetUp() override;
  static Runtime runtime() { return test::runtime(GetParam().devices); }

 private:
  std::optional<Environment> environment_;
};

inline std::ostream& operator<<(std::ostream& out, const Arrangement& arrangement) { return out << arrangement.name; }

#define YOKE_TEST_IN_EACH_ARRANGEMENT(Suite)   \
  using Suite = yoke::test::InEachArrangement; \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(yoke::test::arrangements()), testing::PrintToStringParamName())

}  // namespace yoke::test
