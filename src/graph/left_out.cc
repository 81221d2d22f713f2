#include "graph/left_out.h"

#include "base/format.h"

namespace sardonyx {

bool is_left_out(std::string_view domain, std::string_view name) {
  return left_out_ops().find(format(" {}:{} ", domain, name)) != std::string_view::npos;
}

}  // namespace sardonyx
