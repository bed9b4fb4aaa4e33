#include "yoke/runtime/starpu/cpu_worker.hpp"

#include <algorithm>
#include <cstdlib>
#include <thread>

#include <omp.h>

#include "yoke/runtime/fused_kernel.hpp"
#include "yoke/runtime/support/stopwatch.hpp"

namespace yoke::detail {
namespace {

class CpuRunner final : public RunnerFor<CpuContext> {
 public:
  CpuRunner(int threads, double slowdown) : slowdown_(slowdown) { threads_ = threads; }

 private:
  void execute(const Job& job) override {
    fix_team_size();
    const Stopwatch whole;
    if (job.call_times) {
      run_timed(job);
    } else if (!Parts(job).run_in_one_kernel<CpuContext>(*this, job.repeats)) {
      for (int repeat = 0; repeat < job.repeats; ++repeat) {
        for (Parts calls(job); !calls.empty();) calls.run_next<CpuContext>(*this);
      }
    }
    // One-off work, such as compiling a kernel, is not what is being emulated.
    if (slowdown_ > 1 && allocations_ == 0) idle_until(now() + whole.microseconds() * (slowdown_ - 1));
  }

  /// oneDNN and OpenBLAS cut their work for as many threads as they ask for, and lose the parts of those that OpenMP
  /// withholds. These settings are the calling thread's own, and override OpenMP's variables.
  void fix_team_size() const {
    omp_set_dynamic(0);
    omp_set_max_active_levels(1);
    omp_set_num_threads(threads_);
  }

  /// Fuses nothing, so that each call has a time.
  void run_timed(const Job& job) {
    double* call_time = job.call_times;
    for_each_call(job, [&](const Call& call, void* const* memory) {
      const Stopwatch watch;
      call.bodies->cpu(*this, call, memory);
      *call_time++ = watch.microseconds() * slowdown_;
    });
  }

  /// Sleeps, so that emulated workers can outnumber cores, and spins through the last part, which a sleep would
  /// overrun.
  static void idle_until(double end) {
    constexpr double spin = 300;
    if (end - now() > spin) std::this_thread::sleep_for(std::chrono::duration<double, std::micro>(end - now() - spin));
    while (now() < end) {
    }
  }

  double slowdown_;
};

}  // namespace

int team_threads(int workers) { return std::min(workers, omp_get_thread_limit()); }

std::unique_ptr<Runner> make_cpu_runner(int threads, double slowdown) {
  return std::make_unique<CpuRunner>(threads, slowdown);
}

}  // namespace yoke::detail
