#include "yoke/runtime/mpi/ranks.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <optional>
#include <utility>

#include <dlfcn.h>
#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/mpi/mpi_module.hpp"
#include "yoke/runtime/support/scoped_variables.hpp"

namespace yoke::detail {
namespace {

constexpr std::string_view farewell = "ending";

/// What one rank tells the others.
struct Word {
  std::string topic;
  Ending ending;  ///< whose cause is the action's result if it succeeded
};

/// Never destroyed, since the process leaves the job while it exits.
struct Membership {
  std::recursive_mutex mutex;
  std::atomic<int> running_actions = 0;
  std::exception_ptr known_to_all;
  bool has_left = false;
};

Membership& membership() {
  static auto* const state = new Membership;
  return *state;
}

MpiModule* load_module() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&load_module), &library);
  const auto file = std::filesystem::path(library.dli_fname).replace_filename("libyoke_mpi.so");
  const std::string launch = fmt::format("this is one of {} ranks", rank_count());
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
    throw InputError(fmt::format(
        "{}, but this build of Yoke has no MPI; run scripts/setup without YOKE_MPI=off and build again, or set "
        "YOKE_RANKS=1 to let each process work by itself",
        launch));
  }
  void* module = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);  // MPI's plug-ins need its symbols
  void* entry = module ? dlsym(module, "yoke_start_mpi") : nullptr;
  if (!entry) throw InputError(fmt::format("{}, but MPI cannot be loaded: {}", launch, dlerror()));

  ScopedVariables variables;
  variables.set_default("OMPI_MCA_mpi_yield_when_idle", "1");  // StarPU's MPI thread has no core of its own
  MpiModule* started = reinterpret_cast<decltype(&yoke_start_mpi)>(entry)();
  std::atexit([] {
    if (membership().running_actions > 0) abort_job({1, "the program exited while the other ranks depended on it"});
    leave_job({});
    mpi().finish();
  });
  return started;
}

std::vector<Word> exchange(const Word& own) {
  std::vector<Word> words;
  for (const std::string& text :
       mpi().all_gather(fmt::format("{}{}\n{}", own.ending.status, own.topic, own.ending.cause))) {
    const std::size_t end = text.find('\n');
    words.push_back({text.substr(1, end - 1), {text[0] - '0', text.substr(end + 1)}});
  }
  return words;
}

/// The first failure, which names its rank unless all had the same.
std::optional<Ending> failure_among(const std::vector<Word>& words) {
  const auto failed = std::ranges::find_if(words, [](const Word& word) { return word.ending.status != 0; });
  if (failed == words.end()) return std::nullopt;
  const auto& [status, cause] = failed->ending;
  if (std::ranges::count(words, failed->ending, &Word::ending) == rank_count() || cause.starts_with("rank "))
    return failed->ending;
  return Ending{status, fmt::format("rank {}: {}", failed - words.begin(), cause)};
}

std::optional<Ending> disagreement_among(const std::vector<Word>& words) {
  const auto other = std::ranges::find_if(words, [&](const Word& word) { return word.topic != words[0].topic; });
  if (other == words.end()) return std::nullopt;
  return Ending{1,
                fmt::format("rank 0 is {} while rank {} is {}; every rank must make the same Runtime and Trainer calls",
                            words[0].topic, other - words.begin(), other->topic)};
}

std::exception_ptr exception_for(const Ending& ending) {
  return ending.status == 2 ? std::make_exception_ptr(InputError(ending.cause))
                            : std::make_exception_ptr(Error(ending.cause));
}

}  // namespace

MpiModule& mpi() {
  static MpiModule* const module = load_module();
  return *module;
}

std::vector<std::string> gather(std::string_view topic, const std::function<std::string()>& action) {
  if (rank_count() == 1) return {action()};
  if (mpi().rank_count() != rank_count()) {
    throw InputError(fmt::format(
        "the launcher started {} ranks, but MPI sees {}; use the launcher of the MPI that Yoke was built with",
        rank_count(), mpi().rank_count()));
  }
  if (!mpi().is_thread_safe()) throw InputError("several ranks need an MPI that runs with MPI_THREAD_MULTIPLE");
  Membership& self = membership();
  const std::scoped_lock lock(self.mutex);
  if (self.has_left) throw Error("this rank has already left its job");

  Word own{std::string(topic)};
  std::exception_ptr failure;
  ++self.running_actions;
  try {
    own.ending.cause = action();
  } catch (...) {
    failure = std::current_exception();
    own.ending = ending_of(failure);
  }
  --self.running_actions;
  if (failure && failure == self.known_to_all) std::rethrow_exception(failure);

  const std::vector<Word> words = exchange(own);
  std::optional<Ending> common = failure_among(words);
  if (!common) common = disagreement_among(words);
  if (common) std::rethrow_exception(self.known_to_all = failure ? failure : exception_for(*common));
  std::vector<std::string> results(words.size());
  std::ranges::transform(words, results.begin(), [](const Word& word) { return word.ending.cause; });
  return results;
}

void together(std::string_view topic, const std::function<void()>& action) {
  gather(topic, [&] {
    action();
    return "";
  });
}

std::string decided_by_rank_0(std::string_view topic, const std::function<std::string()>& action) {
  return gather(topic, [&] { return rank() == 0 ? action() : ""; })[0];
}

void require_same_on_all_ranks(const std::map<std::string, std::string>& facts) {
  constexpr char separator = '\0';
  const std::vector<std::string> lists = gather("comparing its inputs", [&] {
    std::string list;
    for (const auto& [name, value] : facts) list += fmt::format("{} {}{}", name, value, separator);
    return list;
  });
  const auto other = std::ranges::find_if(lists, [&](const std::string& list) { return list != lists[0]; });
  if (other == lists.end()) return;
  // Each list ends with an empty entry, so they differ before the shorter one ends.
  const std::vector<std::string> ours = split(lists[0], separator), theirs = split(*other, separator);
  const auto [our, their] = std::ranges::mismatch(ours, theirs);
  const auto shown = [](const std::string& fact) { return fact.empty() ? "nothing more" : fact; };
  throw InputError(fmt::format("every rank must do the same training, but rank 0 has {} where rank {} has {}",
                               shown(*our), other - lists.begin(), shown(*their)));
}

Ending leave_job(const Ending& own) noexcept {
  if (rank_count() == 1) return own;
  try {
    const std::scoped_lock lock(membership().mutex);
    if (mpi().rank_count() != rank_count() || std::exchange(membership().has_left, true)) return own;
    // Each round releases a rank that still waits for this one.
    std::vector<Word> words;
    while (std::ranges::count(words, farewell, &Word::topic) < rank_count())
      words = exchange({std::string(farewell), own});
    const Ending common = failure_among(words).value_or(Ending{});
    return {common.status, rank() == 0 ? common.cause : ""};
  } catch (...) {
    return own;  // there is no MPI, and so no job
  }
}

void abort_job(const Ending& own) {
  print_cause({own.status, fmt::format("rank {}: {}", rank(), own.cause)});
  mpi().abort(own.status);
  std::_Exit(own.status);
}

}  // namespace yoke::detail
