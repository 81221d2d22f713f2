#include "session/config/budget.h"

#include "session/config/config.h"
#include "session/config/threads.h"

namespace sardonyx {

Budget::Budget(const Options& options) : pool(thread_pool_for(options)) {
  if (const int64_t bytes = config_number(options, keys::kMemoryLimit).value_or(0); bytes > 0)
    cap = std::make_shared<MemoryCap>(bytes);
}

}  // namespace sardonyx
