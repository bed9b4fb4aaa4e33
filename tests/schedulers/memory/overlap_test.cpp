#include "yoke/schedulers/memory/overlap.hpp"

#include <gmock/gmock.h>

#include "support/runtimes.hpp"
#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::test {
namespace {

using namespace detail;
using testing::ElementsAre;

/// Five pieces of 2 ms. The last fetches a value of 1,000 bytes.
class Overlap : public testing::Test {
 protected:
  Overlap() {
    for (std::size_t run = 0; run < runs.size(); ++run) pieces.push_back({run, {500, 500, 500, 500}, 0});
    runs.back().moves.push_back({value.storage(), Move::Kind::fetch});
  }

  int lead(double link_us_per_byte = 0) {
    memory::overlap_pieces(pieces, runs, 1500, link_us_per_byte);
    return runs.back().moves[0].lead;
  }

  std::vector<int> tails() const {
    std::vector<int> counts(runs.size());
    std::ranges::transform(runs, counts.begin(), &detail::Run::tail_calls);
    return counts;
  }

  Runtime on_cores = runtime(Devices::cpu);
  Tensor value{on_cores, DType::f32, {250}};
  std::vector<detail::Run> runs{5};
  std::vector<memory::Piece> pieces;
};

TEST_F(Overlap, AValueSetsOutWithTheFirstPieceIfThereIsRoomAndAllButTheLastPieceHaveTails) {
  EXPECT_EQ(lead(), 4);
  EXPECT_THAT(tails(), ElementsAre(2, 2, 2, 2, 0));
}

TEST_F(Overlap, AValueDoesNotWaitThroughAPieceThatHasNoRoomForIt) {
  pieces[0].moved_bytes = 501;
  EXPECT_EQ(lead(), 2);
}

TEST_F(Overlap, AValueDoesNotSetOutBeforeItsEarlierUseHasEnded) {
  runs[1].calls.push_back(make_call<Convert<float, BFloat16>>(value, Tensor(on_cores, DType::bf16, {250})));
  EXPECT_EQ(lead(), 2);
}

TEST_F(Overlap, ValuesSpreadOverThePiecesInWhichTheLinkHasTime) {
  const Tensor other(on_cores, DType::f32, {100});
  runs.back().moves.push_back({other.storage(), Move::Kind::fetch});
  EXPECT_EQ(lead(1.4), 4);
  EXPECT_EQ(runs.back().moves[1].lead, 3);
}

TEST_F(Overlap, TransfersThatFillAPieceLeaveItNoTail) {
  runs[0].moves.push_back({value.storage(), Move::Kind::evict});
  EXPECT_EQ(lead(2), 1);
  EXPECT_THAT(tails(), ElementsAre(2, 0, 2, 0, 0));
}

}  // namespace
}  // namespace yoke::test
