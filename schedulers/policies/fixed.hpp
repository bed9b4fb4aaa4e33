#pragma once

#include <map>
#include <set>

#include "yoke/schedulers/policy.hpp"

namespace yoke::detail {

/// The workers that the file YOKE_PLACEMENT gives, and dmda's rule for the tasks that it leaves out.
class Fixed final : public Policy {
 public:
  explicit Fixed(const std::vector<Worker>& workers);
  /// Warns of names that no task had. Without a training, no step shows all the names that are right.
  ~Fixed() override;

  int choose(const ReadyTask& task) override;
  /// Throws InputError if the file names a task that the step should have and lacks.
  std::vector<int> plan(const Step& step) override;
  Grain grain() const override;

 private:
  void read_file();
  bool is_called(int worker, std::string_view name) const;

  const std::vector<Worker>& workers_;
  std::string file_;
  std::map<std::string, std::string, std::less<>> worker_of_task_;
  std::set<std::string, std::less<>> unseen_;
  bool should_warn_ = false;
};

}  // namespace yoke::detail
