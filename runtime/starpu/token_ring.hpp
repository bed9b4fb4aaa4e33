#pragma once

#include <algorithm>
#include <array>

#include "yoke/runtime/task.hpp"

namespace yoke::detail {

/// Handles that a GPU's tasks write in turn, so that a fetch can wait for the end of an earlier task.
template <class Token>
class TokenRing {
 public:
  template <class Make>
  explicit TokenRing(const Make& make) {
    std::ranges::generate(tokens_, make);
  }

  /// Calls `fetch(move, token)` for each of a run's fetches with the token that it waits for, and returns the one that
  /// the run must write.
  template <class Fetch>
  Token& admit(const Run& run, const Fetch& fetch) {
    std::ranges::rotate(tokens_, tokens_.end() - 1);
    for (const Move& move : run.moves) {
      if (move.kind == Move::Kind::fetch) fetch(move, tokens_[(move.lead + 1) % tokens_.size()]);
    }
    return tokens_[0];
  }

 private:
  std::array<Token, Move::longest_lead + 1> tokens_;  // the latest first
};

}  // namespace yoke::detail
