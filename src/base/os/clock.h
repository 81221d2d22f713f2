#pragma once

#include <chrono>
#include <ctime>

namespace sardonyx::os {

/// A steady clock that is right to a tick of the system, and cheap enough to read before every step.
std::chrono::nanoseconds coarse_now();

std::tm local_time(std::chrono::system_clock::time_point time);

}  // namespace sardonyx::os
