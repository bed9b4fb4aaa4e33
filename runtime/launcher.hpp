#pragma once

namespace yoke {

/// The number of processes that a launcher such as mpirun started together; 1 without a launcher, or with YOKE_RANKS=1.
/// A Trainer spreads each batch over them. Asking starts nothing.
int rank_count();

/// This process's number among them, from 0. Rank 0 is the one that should print and save.
int rank();

}  // namespace yoke
