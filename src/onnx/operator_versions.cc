#include "onnx/operator_versions.h"

#include <charconv>

#include "graph/op_def.h"

namespace sardonyx::onnx {
namespace {

struct Row {
  const char* domain;
  const char* op;
  const char* opsets;
  int most_inputs;
  /// Such as "axis=1 alpha=1.0e+00 mode='edge' axes=0,2, perm".
  const char* attributes;
};

constexpr Row kRows[] = {
#include "onnx/operator_versions.def"
};

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

template <class T>
T parse(std::string_view word) {
  if constexpr (std::is_same_v<T, std::string>) {
    return std::string(word.substr(1, word.size() - 2));
  } else {
    T number{};
    std::from_chars(word.begin(), word.end(), number);
    return number;
  }
}

template <class T>
Attribute parse_one_or_list(std::string_view text) {
  if (!text.ends_with(',')) return parse<T>(text);
  std::vector<T> list;
  for (const std::string_view word : split(text, ',')) list.push_back(parse<T>(word));
  return list;
}

Attribute parse_default(std::string_view text) {
  if (text.starts_with('\'')) return parse_one_or_list<std::string>(text);
  return text.find('.') != std::string_view::npos ? parse_one_or_list<float>(text)
                                                  : parse_one_or_list<int64_t>(text);
}

}  // namespace

std::optional<OperatorVersion> version_of(std::string_view domain, std::string_view op, int64_t opset) {
  const Row* newest = nullptr;
  OperatorVersion version;
  for (const Row& row : kRows) {
    if (row.op != op || row.domain != domain) continue;
    for (const std::string_view word : split(row.opsets, ' ')) {
      if (const int since = parse<int>(word); since <= opset && since > version.since) {
        version.since = since;
        newest = &row;
      }
    }
  }
  if (newest == nullptr) return std::nullopt;
  version.most_inputs = newest->most_inputs;
  for (const std::string_view word : split(newest->attributes, ' ')) {
    const std::string& name = version.attribute_names.emplace_back(word.substr(0, word.find('=')));
    if (name.size() < word.size()) version.defaults.set(name, parse_default(word.substr(name.size() + 1)));
  }
  return version;
}

}  // namespace sardonyx::onnx
