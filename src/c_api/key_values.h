#pragma once

#include <map>
#include <string>
#include <vector>

struct OrtKeyValuePairs {
 public:
  using Entries = std::map<std::string, std::string>;

  explicit OrtKeyValuePairs(Entries entries = {});
  OrtKeyValuePairs(const OrtKeyValuePairs& other) : OrtKeyValuePairs(other.entries_) {}
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;

  const Entries& entries() const { return entries_; }
  /// Null if the key is absent.
  const char* find(const std::string& key) const;
  /// Ignores an empty key.
  void set(const std::string& key, const std::string& value);
  void remove(const std::string& key);

  /// Point into `entries`, until it changes.
  const std::vector<const char*>& keys() const { return keys_; }
  const std::vector<const char*>& values() const { return values_; }

 private:
  void list();

  Entries entries_;
  std::vector<const char*> keys_;
  std::vector<const char*> values_;
};

namespace sardonyx::c_api {

/// From two arrays of `count` strings.
OrtKeyValuePairs::Entries entries_of(const char* const* keys, const char* const* values, size_t count);

}  // namespace sardonyx::c_api
