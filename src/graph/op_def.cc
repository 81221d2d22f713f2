#include "graph/op_def.h"

#include <algorithm>
#include <array>
#include <utility>

#include "graph/custom_op.h"

namespace sardonyx {
namespace {

constexpr std::array kDomains{domains::ml, domains::preview, domains::training, domains::microsoft,
                              domains::sardonyx};

std::string_view last_part(std::string_view domain) { return domain.substr(domain.rfind('.') + 1); }

}  // namespace

const OpDef* find_op(std::string_view domain, std::string_view name) {
  const auto ops = all_ops();
  const auto key_of = [](const OpDef* op) { return std::pair{op->domain, op->name}; };
  const auto found = std::ranges::lower_bound(ops, std::pair{domain, name}, {}, key_of);
  return found != ops.end() && key_of(*found) == std::pair{domain, name} ? *found : nullptr;
}

const OpDef* find_op(std::string_view short_name) {
  const size_t dot = short_name.find('.');
  if (dot == std::string_view::npos) return find_op(domains::onnx, short_name);
  // NOLINTNEXTLINE(readability-qualified-auto): not every library makes it a pointer.
  const auto domain = std::ranges::find(kDomains, short_name.substr(0, dot), last_part);
  return domain != kDomains.end() ? find_op(*domain, short_name.substr(dot + 1)) : nullptr;
}

std::string short_name(const OpDef& op) {
  if (is_custom(op)) return std::string(op.domain) + "::" + std::string(op.name);
  return (op.domain.empty() ? "" : std::string(last_part(op.domain)) + ".") + std::string(op.name);
}

}  // namespace sardonyx
