#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/support/ending.hpp"

// How the ranks of a job stay in step and fail together. Every rank must call these functions in the same order.
// With one rank they only run their action, and MPI is never loaded.
namespace yoke::detail {

class MpiModule;

/// Runs `action`, waits until every rank has, and returns their results by rank. `topic` names the action in errors.
///
/// Throws on every rank if the action throws on any, if a rank has ended, or if one has come with another topic.
/// Actions may nest: a rank that fails in the outer one releases those that wait in the inner one.
std::vector<std::string> gather(std::string_view topic, const std::function<std::string()>& action);

/// Likewise, for an action without a result.
void together(std::string_view topic, const std::function<void()>& action);

/// Likewise, for an action that only rank 0 runs. Every rank gets its result.
std::string decided_by_rank_0(std::string_view topic, const std::function<std::string()>& action);

/// Throws InputError, naming a fact and two of its values, unless every rank has the same.
void require_same_on_all_ranks(const std::map<std::string, std::string>& facts);

/// Tells the other ranks how this one ended, and waits for them to end. Returns how the job ended, with a cause on rank
/// 0 alone. A process that exits without calling this leaves as a success.
Ending leave_job(const Ending& own) noexcept;

/// Prints the cause and ends every rank, for a failure that leaves the others waiting for this one's tensors.
[[noreturn]] void abort_job(const Ending& own);

/// Loads and starts MPI on first use. Throws InputError if this build has none, or it does not suit the launcher.
MpiModule& mpi();

}  // namespace yoke::detail
