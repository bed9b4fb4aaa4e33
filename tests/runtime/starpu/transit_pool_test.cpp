#include "yoke/runtime/starpu/transit_pool.hpp"

#include "support/runtimes.hpp"
#include "yoke/runtime/arena.hpp"

namespace yoke::test {
namespace {

using detail::TransitPool;

constexpr std::size_t unit = detail::aligned(1);

TEST(TransitPool, JoinsTheHolesThatBlocksLeave) {
  const Runtime started = runtime();
  TransitPool pool(0, 0);
  EXPECT_EQ(pool.take(unit), 0);
  pool.open(&pool, 64 * unit);
  std::vector<std::uintptr_t> blocks;
  while (const std::uintptr_t block = pool.take(4 * unit)) blocks.push_back(block);
  ASSERT_EQ(std::set(blocks.begin(), blocks.end()).size(), 16);

  for (std::size_t i = 0; i < blocks.size(); i += 2) EXPECT_TRUE(pool.give_back(blocks[i], 4 * unit));
  EXPECT_EQ(pool.take(5 * unit), 0);
  for (std::size_t i = 1; i < blocks.size(); i += 2) pool.give_back(blocks[i], 4 * unit);
  const std::uintptr_t all = pool.take(64 * unit);
  EXPECT_EQ(all, std::ranges::min(blocks));
  EXPECT_FALSE(pool.give_back(all + 1000 * unit, unit));

  pool.close();
  EXPECT_TRUE(pool.holds_memory());
  EXPECT_TRUE(pool.give_back(all, 64 * unit));
  EXPECT_FALSE(pool.holds_memory());
}

}  // namespace
}  // namespace yoke::test
