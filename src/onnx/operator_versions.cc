#include "onnx/operator_versions.h"

#include <algorithm>

#include "base/read_number.h"
#include "graph/op_def.h"
#include "onnx/upgrade.h"

namespace sardonyx::onnx {
namespace {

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
    read_number(word, number);
    return number;
  }
}

template <class T>
Attribute parse_one_or_list(std::string_view text) {
  if (!text.ends_with(',')) return parse<T>(text);
  return transformed(split(text, ','), parse<T>);
}

Attribute parse_default(std::string_view text) {
  if (text.starts_with('\'')) return parse_one_or_list<std::string>(text);
  return text.find('e') != std::string_view::npos ? parse_one_or_list<float>(text)
                                                  : parse_one_or_list<int64_t>(text);
}

}  // namespace

std::vector<OperatorVersion> versions_of(std::string_view domain, std::string_view op) {
  const std::string_view table = version_table();
  const std::string key = format("\n{}|{}|", domain, op);
  std::vector<OperatorVersion> versions;
  for (size_t start = table.find(key); start != std::string_view::npos; start = table.find(key, start)) {
    start += key.size();
    // Such as "1 11|1|axis=1 alpha=25e-2 mode='edge' axes=0,2, perm|T>T".
    std::vector<std::string_view> columns = split(table.substr(start, table.find('\n', start) - start), '|');
    columns.resize(4);
    OperatorVersion version{.most_inputs = parse<int>(columns[1]), .type_parameters = columns[3]};
    for (const std::string_view word : split(columns[2], ' ')) {
      const std::string& name = version.attribute_names.emplace_back(word.substr(0, word.find('=')));
      if (name.size() < word.size()) version.defaults.set(name, parse_default(word.substr(name.size() + 1)));
    }
    for (const std::string_view word : split(columns[0], ' ')) {
      version.since = parse<int>(word);
      versions.insert(std::ranges::upper_bound(versions, version.since, {}, &OperatorVersion::since),
                      version);
    }
  }
  return versions;
}

std::optional<OperatorVersion> version_of(std::string_view domain, std::string_view op, int64_t opset) {
  std::vector<OperatorVersion> versions = versions_of(domain, op);
  const auto later = std::ranges::upper_bound(versions, opset, {}, &OperatorVersion::since);
  if (later == versions.begin()) return std::nullopt;
  return std::move(later[-1]);
}

std::optional<int64_t> newest_known_opset(std::string_view domain) {
  if (domain == domains::onnx) return kNewestOpset;
  if (domain == domains::ml) return 5;
  if (domain == domains::microsoft || domain == domains::preview || domain == domains::training) return 1;
  return std::nullopt;
}

}  // namespace sardonyx::onnx
