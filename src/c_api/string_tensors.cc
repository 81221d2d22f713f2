#include <string>

#include "c_api/api.h"
#include "c_api/arguments.h"
#include "c_api/value.h"

namespace sardonyx::c_api {
namespace {

std::span<std::string> strings_of(const OrtValue& value) {
  const std::span strings = value.packed().tensor().values<std::string>();
  return {const_cast<std::string*>(strings.data()), strings.size()};
}

std::string& string_at(const OrtValue& value, size_t index) {
  const std::span strings = strings_of(value);
  require(index < strings.size(), "There is no element {} in a tensor of {} strings.", index, strings.size());
  return strings[index];
}

size_t total_length(const OrtValue& value) {
  size_t length = 0;
  for (const std::string& text : strings_of(value)) length += text.size();
  return length;
}

void fill(OrtValue& value, const char* const* texts, size_t count) {
  const std::span strings = strings_of(value);
  require(count == strings.size(), "The tensor has {} elements, but {} strings were given.", strings.size(),
          count);
  std::ranges::copy(array_without_nulls(texts, count, "strings"), strings.begin());
}

/// Writes the strings end to end, without terminators, and where each starts.
void read_all(const OrtValue& value, void* buffer, size_t room, size_t* offsets, size_t offset_count) {
  const std::span strings = strings_of(value);
  char* bytes = with_room_for(total_length(value), static_cast<char*>(buffer), room, "bytes");
  with_room_for(strings.size(), offsets, offset_count, "offsets");
  size_t end = 0;
  for (const std::string& text : strings) {
    *offsets++ = end;
    end += text.copy(bytes + end, text.size());
  }
}

}  // namespace

void set_string_tensor_slots(Table& table) {
  table.set<slot::FillStringTensor, fill>();
  table.set<slot::FillStringTensorElement>(
      [](OrtValue& value, std::string_view text, size_t index) { string_at(value, index) = text; });
  table.set<slot::GetResizedStringTensorElementBuffer>([](OrtValue& value, size_t index, size_t length) {
    std::string& text = string_at(value, index);
    text.resize(length);
    return text.data();
  });
  table.set<slot::GetStringTensorDataLength, total_length>();
  table.set<slot::GetStringTensorContent, read_all>();
  table.set<slot::GetStringTensorElementLength>(
      [](const OrtValue& value, size_t index) { return string_at(value, index).size(); });
  table.set<slot::GetStringTensorElement>([](const OrtValue& value, size_t room, size_t index, void* buffer) {
    const std::string& text = string_at(value, index);
    text.copy(with_room_for(text.size(), static_cast<char*>(buffer), room, "bytes"), text.size());
  });
}

}  // namespace sardonyx::c_api
