#pragma once

namespace yoke::detail {

/// Throws InputError for a STARPU_ variable that StarPU would abort on, or that would break Yoke's tasks.
void check_starpu_variables();

}  // namespace yoke::detail
