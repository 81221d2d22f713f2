#pragma once

namespace sardonyx {

/// What a processor or a device can do at best: float32 arithmetic, and reading its main memory.
struct MachineLimits {
  double flops_per_second = 0;
  double bytes_per_second = 0;
};

}  // namespace sardonyx
