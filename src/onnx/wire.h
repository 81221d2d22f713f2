#pragma once

#include <protozero/pbf_reader.hpp>

#include <string_view>
#include <vector>

#include "base/error.h"

namespace sardonyx::onnx {

/// One field of a protobuf message. Unlike protozero's own getters, these check the wire type.
class Field {
 public:
  explicit Field(protozero::pbf_reader& reader) : reader_(&reader), number_(reader.tag()) {}

  std::uint32_t number() const { return number_; }

  std::string_view bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  std::int64_t integer() { return take(Wire::varint).get_int64(); }
  float real() { return take(Wire::fixed32).get_float(); }

  /// Calls `visit` for each value of a repeated field, packed or not. `T` is int64_t, float or double.
  template <class T, class Visit>
  void each(const Visit& visit) {
    const auto visit_all = [&](const auto& values) {
      for (const T value : values) visit(value);
    };
    const bool packed = reader_->wire_type() == Wire::length_delimited;
    if constexpr (std::is_same_v<T, float>) {
      packed ? visit_all(take(Wire::length_delimited).get_packed_float()) : visit(real());
    } else if constexpr (std::is_same_v<T, double>) {
      packed ? visit_all(take(Wire::length_delimited).get_packed_double())
             : visit(take(Wire::fixed64).get_double());
    } else {
      packed ? visit_all(take(Wire::length_delimited).get_packed_int64()) : visit(integer());
    }
  }
  /// If this is field `number`, sets `target` to it, or appends it to a `target` that is a list.
  template <class T>
  void read(std::uint32_t number, T& target) {
    if (number != number_) return;
    if constexpr (std::is_same_v<T, float>) {
      target = real();
    } else if constexpr (std::is_integral_v<T>) {
      target = static_cast<T>(integer());
    } else if constexpr (std::is_assignable_v<T&, std::string_view>) {
      target = bytes();
    } else if constexpr (std::is_arithmetic_v<typename T::value_type>) {
      each<typename T::value_type>([&](auto value) { target.push_back(value); });
    } else {
      target.push_back(bytes());
    }
  }

  bool was_read() const { return was_read_; }

 private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader& take(Wire expected) {
    if (reader_->wire_type() != expected) {
      fail(ErrorCode::kInvalidProtobuf, "field {} has the wrong encoding", number());
    }
    was_read_ = true;
    return *reader_;
  }

  protozero::pbf_reader* reader_;
  std::uint32_t number_;
  bool was_read_ = false;
};

/// Calls `visit` for each field, and skips those that it does not read.
template <class Visit>
void for_each_field(std::string_view message, const Visit& visit) {
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    while (reader.next()) {
      Field field(reader);
      visit(field);
      if (!field.was_read()) reader.skip();
    }
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorCode::kInvalidProtobuf, "the data ends in the middle of a field");
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidProtobuf, "the data is not valid protobuf");
  }
}

/// The same for a message that occurs several times in a field that holds one, which protobuf merges.
template <class Visit>
void for_each_field(const std::vector<std::string_view>& parts, const Visit& visit) {
  for (const std::string_view part : parts) for_each_field(part, visit);
}

}  // namespace sardonyx::onnx
