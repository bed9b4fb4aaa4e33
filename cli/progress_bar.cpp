#include "progress_bar.hpp"

#include <utility>

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "yoke/runtime/support/text.hpp"

namespace yoke::cli {

ProgressBar::ProgressBar(const Console& console)
    : console_(console), on_terminal_(isatty(fileno(console.stream())) != 0 && detail::environment("TERM") != "dumb") {}

void ProgressBar::update(const TrainingProgress& progress) {
  const double steps = progress.steps_per_epoch, done = progress.step / steps * progress.samples;
  if (!is_due(done)) return;
  show(fmt::format("epoch {}/{}", progress.step / progress.steps_per_epoch + 1, progress.epochs),
       progress.step % progress.steps_per_epoch / steps, done,
       static_cast<double>(progress.epochs) * progress.samples - done);
}

void ProgressBar::update(const SearchProgress& progress) {
  const auto [ended, trials, done, left] = progress;
  if (is_due(done)) show(fmt::format("trials {}/{}", ended, trials), done / (done + left), done, left);
}

bool ProgressBar::is_due(double samples_done) {
  if (!samples_at_start_) {
    samples_at_start_ = samples_done;
    since_start_ = since_shown_ = {};
  }
  return samples_done > *samples_at_start_ && since_shown_.seconds() >= (on_terminal_ ? 0.1 : 30);
}

void ProgressBar::show(const std::string& position, double fraction, double samples_done, double samples_left) {
  since_shown_ = {};
  const double rate = (samples_done - *samples_at_start_) / since_start_.seconds();
  const std::string pace =
      fmt::format("{:3.0f}%, {:.0f} samples/s, {} left", 100 * fraction, rate, format_seconds(samples_left / rate));
  on_terminal_ ? draw(position, fraction, pace) : console_.say(position + " " + pace);
}

void ProgressBar::draw(const std::string& position, double fraction, const std::string& pace) {
  winsize window{};
  const bool is_known = ioctl(fileno(console_.stream()), TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  // A line that wrapped could not be drawn over.
  const int room = (is_known ? window.ws_col : 80) - 1, cells = std::clamp(room - 60, 0, 40);
  const std::string bar =
      cells < 5 ? "" : fmt::format("[{:<{}}] ", std::string(std::lround(fraction * cells), '='), cells);
  std::fprintf(console_.stream(), "\r%.*s\033[K", room, (position + " " + bar + pace).c_str());
  std::fflush(console_.stream());
  is_drawn_ = true;
}

void ProgressBar::clear() {
  if (!on_terminal_) since_shown_ = {};
  if (!std::exchange(is_drawn_, false)) return;
  std::fputs("\r\033[K", console_.stream());
  std::fflush(console_.stream());
}

}  // namespace yoke::cli
