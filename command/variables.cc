#include "variables.h"

#include <algorithm>
#include <vector>

#include "sardonyx/error.h"

namespace sardonyx::command {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kProviderSuffix = "ExecutionProvider";
/// src/session/config/overrides.h describes it.
constexpr const char* kOverridesVariable = "SARDONYX_OVERRIDES";
/// With an audit module, glibc sizes thread-local storage before it has seen a program's libraries. Its usual
/// reserve is too small for some of them, such as jemalloc.
constexpr const char* kThreadStorageReserve = "glibc.rtld.optional_static_tls=8192";

using Words = std::vector<std::string>;

[[noreturn]] void refuse(const std::string& message) { throw Error(ErrorCode::kInvalidArgument, message); }

/// An empty text has no parts.
Words split(std::string_view text, char separator) {
  Words parts;
  for (size_t start = 0, end = 0; !text.empty() && end != kNowhere; start = end + 1) {
    end = text.find(separator, start);
    parts.emplace_back(text.substr(start, end - start));
  }
  return parts;
}

std::string join(const Words& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator).append(part);
  return text;
}

std::string lower_case(std::string text) {
  for (char& c : text) c += c >= 'A' && c <= 'Z' ? 'a' - 'A' : 0;
  return text;
}

std::string value_of(const std::string& name, const Variables& environment) {
  const auto found = environment.find(name);
  return found != environment.end() ? found->second : "";
}

/// Removes from `text` all up to its last colon before `end`, and returns it without that colon.
std::string take_label(std::string_view& text, size_t end) {
  const size_t colon = text.substr(0, end).rfind(':');
  if (colon == kNowhere) return "";
  std::string label(text.substr(0, colon));
  text.remove_prefix(colon + 1);
  return label;
}

Words entry_line(const std::string& text) {
  std::string_view entry = text;
  const std::string label = take_label(entry, text.find('='));
  const size_t sign = entry.find('=');
  if (sign == 0 || sign == kNowhere) {
    refuse("--set takes KEY=VALUE or LABEL:KEY=VALUE, such as session.intra_op_num_threads=2; got '" + text +
           "'.");
  }
  return {label, "set", std::string(entry.substr(0, sign)), std::string(entry.substr(sign + 1))};
}

Words provider_line(const std::string& text, std::span<const std::string> known) {
  // Labels and values may hold colons, so the name is found from the first option's sign.
  const size_t sign = text.find('=');
  const size_t end_of_name = sign == kNowhere ? kNowhere : text.rfind(':', sign);
  std::string_view rest = text;
  const std::string label = take_label(rest, end_of_name);
  const ProviderChoice choice = parse_provider(rest, known);
  // A full name may be that of a plugin which the program registers itself.
  if (choice.name != "fastest" && !choice.name.ends_with(kProviderSuffix) &&
      std::ranges::find(known, choice.name) == known.end()) {
    Words distinct;
    for (const std::string& name : known) {
      if (std::ranges::find(distinct, name) == distinct.end()) distinct.push_back(name);
    }
    refuse("--provider " + text + ": no provider with a device is called '" + choice.name + "'. There are " +
           join(distinct, ", ") + " and fastest; `sardonyx devices` says why there are no more.");
  }
  Words line = {label, "provider", choice.name};
  for (const auto& [key, value] : choice.options) line.insert(line.end(), {key, value});
  return line;
}

/// The list in the variable `name`, with `first` at its head and nowhere else.
std::string headed_by(const std::string& first, const std::string& name, const Variables& environment) {
  Words items = split(value_of(name, environment), ':');
  std::erase_if(items, [&](const std::string& item) { return item.empty() || item == first; });
  items.insert(items.begin(), first);
  return join(items, ":");
}

}  // namespace

ProviderChoice parse_provider(std::string_view text, std::span<const std::string> known) {
  const size_t colon = text.find(':');
  ProviderChoice choice{std::string(text.substr(0, colon))};
  const auto meant = std::ranges::find_if(known, [&](const std::string& name) {
    return lower_case(name) == lower_case(choice.name) ||
           lower_case(name) == lower_case(choice.name + std::string(kProviderSuffix));
  });
  if (meant != known.end()) choice.name = *meant;
  for (const std::string& option : split(colon == kNowhere ? "" : text.substr(colon + 1), ',')) {
    const size_t sign = option.find('=');
    if (sign == 0 || sign == kNowhere) {
      refuse("--provider NAME: takes pairs such as name=value; got '" + option + "'.");
    }
    choice.options[option.substr(0, sign)] = option.substr(sign + 1);
  }
  return choice;
}

Overrides parse_overrides(std::span<const std::string> entries, std::span<const std::string> providers,
                          std::span<const std::string> known_providers, const Variables& environment) {
  std::vector<Words> lines;
  std::vector<Words> labelled;
  const auto add = [&](const Words& line) { (line[0].empty() ? lines : labelled).push_back(line); };
  for (const std::string& text : entries) add(entry_line(text));
  for (const std::string& text : providers) add(provider_line(text, known_providers));
  // What is set for one model comes last, and so wins.
  lines.insert(lines.end(), labelled.begin(), labelled.end());

  Overrides overrides;
  std::string text = value_of(kOverridesVariable, environment);
  for (const Words& line : lines) {
    if (join(line, "").find_first_of("\t\n") != kNowhere) {
      refuse("--set and --provider cannot hold a tab or a line break.");
    }
    if (!line[0].empty()) overrides.labels.insert(line[0]);
    text += (text.empty() ? "" : "\n") + join(line, "\t");
  }
  if (!lines.empty()) overrides.variables[kOverridesVariable] = text;
  return overrides;
}

Variables auditing_variables(const std::string& folder, const Variables& environment) {
  const std::string redirect = folder + "/redirect.so";
  if (redirect.find(':') != kNowhere) {
    refuse("The dynamic loader cannot take " + redirect +
           ", because the path holds ':'. Install sardonyx in another folder.");
  }
  return {{"LD_AUDIT", headed_by(redirect, "LD_AUDIT", environment)},
          {"SARDONYX_LIBRARY_FOLDER", folder},
          {"GLIBC_TUNABLES", headed_by(kThreadStorageReserve, "GLIBC_TUNABLES", environment)}};
}

}  // namespace sardonyx::command
