#pragma once

#include "yoke/runtime/starpu/starpu_codelets.hpp"

namespace yoke::detail {

class Submission;

/// Those of real tasks, which find their calls in their Submission.
StarpuCodelets::EntryPoints submission_entry_points();

/// Null for a task that is not Yoke's.
Submission* submission_of(const starpu_task* task);

}  // namespace yoke::detail
