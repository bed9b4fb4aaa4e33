#include <csignal>
#include <ctime>

#include <sched.h>

#include "runtime/codelets.hpp"
#include "support/errors.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/call_graph.hpp"
#include "yoke/runtime/execution.hpp"

namespace yoke::test {
namespace {

using namespace detail;
using testing::ElementsAre;

Tensor doubles(const Runtime& runtime, const Values& values) {
  return tensor_of(runtime, DType::f64, {std::ssize(values)}, values);
}

TEST(Tensor, StartsAsZerosAndSharesItsHandleWithItsParts) {
  const Tensor whole(runtime(), DType::f64, {2, 3});
  whole.part(2, {3}).write(Array({3}, std::vector{1, 2, 3}));
  EXPECT_THAT(whole.values<double>(), ElementsAre(0, 0, 1, 2, 3, 0));
  EXPECT_THAT([&] { whole.part(4, {3}); }, throws("outside [2,3]"));
  EXPECT_THAT([&] { whole.reshaped({5}); }, throws("[2,3]", "[5]"));
  EXPECT_THAT([] { Tensor(runtime(), DType::f64, {1 << 30, 1 << 20}); }, throws<Error>("out of memory"));
}

TEST(Submit, RunsInTheOrderThatTensorsImply) {
  const Runtime on = runtime();
  const Tensor x = doubles(on, {1, 2, 3, 4}), y(on, DType::f64, {4}), sums(on, DType::f64, {2});
  for (int i = 0; i < 2000; ++i) on.submit<AddScaled>(x, 0.5, y);
  on.submit<RowSums>(y.reshaped({2, 1, 2}), sums);
  EXPECT_THAT(sums.values<double>(), ElementsAre(3000, 7000));
}

TEST(Submit, KeepsTheRestOfAHandleThatIsWrittenInPart) {
  const Environment two_memories(Variables{{"YOKE_EMULATE", "1,2"}});
  const Runtime on = runtime();
  const Tensor y = doubles(on, {7, 8, 9});
  for (int i = 0; i < 8; ++i) on.submit<RowSums>(doubles(on, {1, 2}).reshaped({1, 2}), y.part(1, {1}));
  EXPECT_THAT(y.values<double>(), ElementsAre(7, 3, 9));
}

TEST(Submit, RefusesArgumentsThatDoNotSuitTheCodelet) {
  const Runtime on = runtime();
  const Tensor flat = doubles(on, {1, 2});
  EXPECT_THAT([&] { on.submit<RowSums>(flat, flat); }, throws("row_sums", "argument 1", "[2]", "2 axes"));
  EXPECT_THAT([&] { on.submit<AddScaled>(flat, 1, Tensor(on, DType::f32, {2})); },
              throws("argument 2 holds f32", "f64"));
}

TEST(Submit, RefusesACodeletWithoutACudaBodyOnAGpu) {
  YOKE_SKIP_WITHOUT_GPU();
  const Runtime gpu = runtime(Devices::cuda);
  EXPECT_THAT([&] { gpu.submit<Fail>(doubles(gpu, {1})); }, throws("fail has no CUDA body"));
}

TEST(Submit, AllocatesNothingOnceWarm) {
  const Environment one_worker(Variables{{"STARPU_NCPU", "1"}});
  const Runtime on = runtime();
  const Tensor x = doubles(on, Values(50'000, 1)), y(on, DType::f64, {50'000});
  const auto allocations_after = [&](int calls) {
    for (int i = 0; i < calls; ++i) on.submit<AddScaled>(x, 1, y);
    on.wait();
    return on.counters().allocations;
  };
  EXPECT_GT(allocations_after(1), 0);
  const Index warm = allocations_after(1);
  EXPECT_EQ(allocations_after(50), warm);
}

TEST(Errors, ReachTheirOwnWaitAndSkipTheRemainingBodies) {
  const Runtime failing = runtime(), other = runtime();
  const Tensor lost = doubles(failing, {0}), kept = doubles(other, {0});
  failing.submit<Fail>(lost);
  failing.submit<SlowCount>(lost, 3'600'000);
  other.submit<SlowCount>(kept, 1);
  EXPECT_NO_THROW(other.wait());
  EXPECT_THAT([&] { failing.wait(); }, throws<Error>("the body gave up"));
  EXPECT_THAT([&] { lost.read(); }, throws<Error>("the body gave up"));
  EXPECT_THAT(kept.values<double>(), ElementsAre(1));

  lost.write(Array({1}, Values{5}));
  failing.submit<SlowCount>(lost, 0);
  EXPECT_NO_THROW(failing.wait());
  EXPECT_THAT(lost.values<double>(), ElementsAre(6));
}

TEST(Runtime, ServesSeveralThreadsAtOnce) {
  const Runtime shared = runtime();
  std::vector<double> results(4);
  std::vector<std::jthread> threads;
  threads.reserve(results.size());
  for (double& result : results) {
    threads.emplace_back([&] {
      const Runtime own;
      const Tensor one = doubles(own, {1}), total = doubles(own, {0});
      for (int i = 0; i < 200; ++i) (i % 2 == 0 ? own : shared).submit<AddScaled>(one, 1, total);
      result = total.values<double>()[0];
    });
  }
  threads.clear();
  EXPECT_THAT(results, testing::Each(200));
}

TEST(Runtime, UsesNoCpuWhileIdle) {
  const Runtime on = runtime();
  on.submit<SlowCount>(doubles(on, {0}), 0);
  on.wait();
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 30);  // one spinning worker would use nine times this
}

TEST(Runtime, LetsWorkersSleepThatNoTaskMayUse) {
  const Environment many_workers(Variables{{"STARPU_NCPU", "4"}, {"STARPU_NCUDA", "0"}});
  const Runtime on = runtime();
  Execution execution(on.engine(), Devices::all);
  const Tensor count = doubles(on, {0});
  const std::clock_t before = std::clock();
  for (const int worker : {2, 1}) {
    execution.submit(execution.compile({{"sleep", {make_call<SlowCount>(count, 200)}, {worker}}}));
    execution.wait();
  }
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 10);
  EXPECT_THAT(count.values<double>(), ElementsAre(2));
}

TEST(Runtime, LeavesSignalsAffinityAndVariablesAlone) {
  stop_starpu();
  cpu_set_t before, after;
  sched_getaffinity(0, sizeof before, &before);
  const Runtime on;
  sched_getaffinity(0, sizeof after, &after);
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
  EXPECT_TRUE(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
  EXPECT_EQ(std::getenv("STARPU_HOSTNAME"), nullptr);
}

struct Tick {
  static constexpr auto name = "tick";
  static inline std::atomic<int> finished;
  static void cpu(CpuContext& context, InOut<double> count) { SlowCount::cpu(context, count, 2), ++finished; }
};

TEST(Execution, BoundsTheWorkInFlight) {
  const Runtime on = runtime();
  Execution execution(on.engine(), Devices::all);
  Program program = execution.compile({{"tick", {make_call<Tick>(doubles(on, {0}))}}});
  for (const auto& [step_time, most] : {std::pair(1e6, 2), {10'000.0, 10}}) {
    program.step_time = step_time;
    Tick::finished = 0;
    for (int submitted = 1; submitted <= 40; ++submitted) {
      execution.submit(program);
      ASSERT_LE(submitted - Tick::finished, most);
    }
    execution.wait();
  }
}

TEST(TaskLayout, GivesHandlesOnlyToWhatLeavesATask) {
  const Runtime on = runtime();
  const CallGraph graph(on, {1});
  const Tensor input = doubles(on, {1, 2}), output = doubles(on, {0});
  const Tensor local = graph.temporary(DType::f64, {2}), passed = graph.temporary(DType::f64, {2});
  const auto sums = [](const Tensor& x, const Tensor& y) {
    return make_call<RowSums>(x.reshaped({y.size(), x.size() / y.size()}), y);
  };
  const std::vector<detail::Run> runs{{"a", {sums(input, local), sums(local, passed)}}, {"b", {sums(passed, output)}}};

  const std::vector<TaskLayout> layouts = lay_out(runs);
  ASSERT_EQ(layouts[0].buffers.size(), 2);
  EXPECT_EQ(layouts[0].buffers[0].access, Access::read);
  EXPECT_EQ(layouts[0].buffers[1].storage, passed.storage());
  EXPECT_EQ(layouts[0].buffers[1].access, Access::write);
  EXPECT_EQ(layouts[0].arena_bytes, aligned(local.bytes()));
}

TEST(Arena, OverlapsOnlyValuesThatAreNeverAliveTogether) {
  std::vector<Lifetime> values;
  values.reserve(200);
  for (int i = 0; i < 200; ++i) values.push_back({static_cast<std::size_t>(i * 7919 % 5000 + 1), i, i + i * 31 % 9});
  EXPECT_LE(lay_out(values), 10 * aligned(5000));
  for (const Lifetime& a : values) {
    for (const Lifetime& b : values) {
      const bool coexist = &a != &b && a.first_call <= b.last_call && b.first_call <= a.last_call;
      ASSERT_FALSE(coexist && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes);
    }
  }
}

}  // namespace
}  // namespace yoke::test
