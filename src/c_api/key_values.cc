#include "c_api/key_values.h"

#include "c_api/api.h"
#include "c_api/arguments.h"

OrtKeyValuePairs::OrtKeyValuePairs(Entries entries) : entries_(std::move(entries)) { list(); }

const char* OrtKeyValuePairs::find(const std::string& key) const {
  const auto entry = entries_.find(key);
  return entry != entries_.end() ? entry->second.c_str() : nullptr;
}

void OrtKeyValuePairs::set(const std::string& key, const std::string& value) {
  if (key.empty()) return;
  entries_[key] = value;
  list();
}

void OrtKeyValuePairs::remove(const std::string& key) {
  entries_.erase(key);
  list();
}

void OrtKeyValuePairs::list() {
  keys_.clear();
  values_.clear();
  for (const auto& [key, value] : entries_) {
    keys_.push_back(key.c_str());
    values_.push_back(value.c_str());
  }
}

namespace sardonyx::c_api {

OrtKeyValuePairs::Entries entries_of(const char* const* keys, const char* const* values, size_t count) {
  array_without_nulls(keys, count, "keys");
  array_without_nulls(values, count, "values");
  OrtKeyValuePairs::Entries entries;
  for (size_t i = 0; i < count; ++i) entries[keys[i]] = values[i];
  return entries;
}

void set_key_value_slots(Table& table) {
  table.set<slot::CreateKeyValuePairs>([](OrtKeyValuePairs*& out) { out = new OrtKeyValuePairs; });
  table.set<slot::ReleaseKeyValuePairs, release<OrtKeyValuePairs>>();
  table.set<slot::AddKeyValuePair>(
      [](OrtKeyValuePairs& pairs, const char& key, const char& value) { pairs.set(&key, &value); });
  table.set<slot::RemoveKeyValuePair>([](OrtKeyValuePairs& pairs, const char& key) { pairs.remove(&key); });
  table.set<slot::GetKeyValue>(
      [](const OrtKeyValuePairs& pairs, const char& key) { return pairs.find(&key); });
  table.set<slot::GetKeyValuePairs>(
      [](const OrtKeyValuePairs& pairs, const char* const*& keys, const char* const*& values, size_t& count) {
        keys = pairs.keys().data();
        values = pairs.values().data();
        count = pairs.keys().size();
      });
}

}  // namespace sardonyx::c_api
