#pragma once

namespace yoke::cli {

/// Makes SIGINT and SIGTERM end the program with 130 and 143, at once unless they are deferred.
void handle_signals();

/// While there is work to lose, a signal is only noted. Another one a second or more later still ends the program.
void defer_signals(bool defer);

/// Ends the deferring and returns true, unless a signal has been noted.
bool release_signals();

/// 130 or 143 once a signal has been noted, and otherwise 0.
int signal_status();

}  // namespace yoke::cli
