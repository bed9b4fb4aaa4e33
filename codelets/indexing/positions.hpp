#pragma once

#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// The positions of take.hpp, broadcast, for an axis of `length` elements.
struct Positions {
  In<std::int32_t, 3> stored;
  Index length;

  /// There is a list of positions for each stored (o, i).
  YOKE_HOST_DEVICE Index lists() const { return stored.extent(0) * stored.extent(2); }
  YOKE_HOST_DEVICE Index list_of(Index o, Index i) const { return outer(o) * stored.extent(2) + inner(i); }
  YOKE_HOST_DEVICE bool is_same_along_rows() const { return stored.extent(2) == 1; }

  YOKE_HOST_DEVICE Index operator()(Index o, Index j, Index i) const { return stored(outer(o), j, inner(i)); }
  YOKE_HOST_DEVICE bool is_valid(Index position) const { return position >= 0 && position < length; }
  /// Where a scatter adds a position's term, which is NaN if the position is out of range.
  YOKE_HOST_DEVICE Index target(Index position) const { return is_valid(position) ? position : 0; }

 private:
  YOKE_HOST_DEVICE Index outer(Index o) const { return stored.extent(0) == 1 ? 0 : o; }
  YOKE_HOST_DEVICE Index inner(Index i) const { return is_same_along_rows() ? 0 : i; }
};

}  // namespace yoke::detail
