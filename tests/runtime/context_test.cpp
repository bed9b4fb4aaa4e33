#include "yoke/runtime/context.hpp"

#include <gtest/gtest.h>

namespace yoke::test {
namespace {

struct WithoutGpu final : CudaContext {
  CUstream_st* stream() const override { return current; }
  cublasContext* cublas() override { return nullptr; }
  cudnnContext* cudnn() override { return nullptr; }
  int multiprocessors() const override { return 1; }
  int remembered(std::uint64_t, const std::function<int()>& search) override { return search(); }
  std::shared_ptr<void> spill(std::size_t) override { return nullptr; }

  CUstream_st* current = nullptr;
};

TEST(CudaContext, ACachedPlanIsMadeOnceForEachKeyAndStream) {
  WithoutGpu context;
  int made = 0;
  const auto plan = [&](int key) { return context.cached(key, [&] { return ++made; }); };
  EXPECT_EQ(plan(7), 1);
  EXPECT_EQ(plan(8), 2);
  EXPECT_EQ(plan(7), 1);
  context.current = reinterpret_cast<CUstream_st*>(&made);
  EXPECT_EQ(plan(7), 3);
  EXPECT_EQ(plan(7), 3);
}

}  // namespace
}  // namespace yoke::test
