#include "field_tree.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace sardonyx::fuzz {
namespace {

struct Member {
  Kind parent;
  std::uint32_t number;
  Kind kind;
};

using enum Kind;
constexpr Member kSchema[] = {{kModel, 7, kGraph},         {kModel, 8, kOpset},
                              {kModel, 25, kFunction},     {kFunction, 4, kName},
                              {kFunction, 5, kName},       {kFunction, 7, kNode},
                              {kFunction, 9, kOpset},      {kFunction, 11, kAttribute},
                              {kGraph, 1, kNode},          {kGraph, 5, kTensor},
                              {kGraph, 11, kValueInfo},    {kGraph, 12, kValueInfo},
                              {kGraph, 15, kSparseTensor}, {kNode, 1, kName},
                              {kNode, 2, kName},           {kNode, 5, kAttribute},
                              {kAttribute, 5, kTensor},    {kAttribute, 6, kGraph},
                              {kAttribute, 14, kType},     {kAttribute, 22, kSparseTensor},
                              {kTensor, 8, kName},         {kSparseTensor, 1, kTensor},
                              {kSparseTensor, 2, kTensor}, {kValueInfo, 1, kName},
                              {kValueInfo, 2, kType},      {kType, 1, kTensorType},
                              {kType, 4, kContainerType},  {kType, 9, kContainerType},
                              {kContainerType, 1, kType},  {kTensorType, 2, kShape},
                              {kShape, 1, kDimension}};

Kind kind_of(Kind parent, std::uint32_t number) {
  const auto* member = std::ranges::find_if(
      kSchema, [&](const Member& each) { return each.parent == parent && each.number == number; });
  return member != std::end(kSchema) ? member->kind : kBytes;
}

void parse_into(Field& message, std::string_view bytes, int depth) {
  require(depth < 300, "it nests too deep");
  using Wire = protozero::pbf_wire_type;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();) {
    const std::uint32_t number = reader.tag();
    if (reader.wire_type() == Wire::varint) {
      message.children.push_back({number, kNumber, reader.get_int64()});
    } else if (reader.wire_type() == Wire::fixed32) {
      message.children.push_back({number, kFloat, reader.get_fixed32()});
    } else if (reader.wire_type() == Wire::length_delimited) {
      Field& field = message.children.emplace_back(Field{number, kind_of(message.kind, number)});
      field.bytes = reader.get_bytes();
      if (field.is_message()) parse_into(field, std::exchange(field.bytes, {}), depth + 1);
    } else {
      reader.skip();
    }
  }
}

}  // namespace

Field& Field::child(std::uint32_t child_number, Kind child_kind) {
  const auto found = std::ranges::find_if(
      children, [&](const Field& each) { return each.number == child_number && each.kind == child_kind; });
  return found != children.end() ? *found : children.emplace_back(Field{child_number, child_kind});
}

void Field::erase(std::uint32_t child_number) {
  std::erase_if(children, [&](const Field& each) { return each.number == child_number; });
}

std::vector<Field*> Field::all() {
  std::vector<Field*> fields{this};
  for (std::size_t i = 0; i < fields.size(); ++i) {
    for (Field& each : fields[i]->children) fields.push_back(&each);
  }
  return fields;
}

std::vector<Field*> Field::all(Kind wanted) {
  std::vector<Field*> fields = all();
  std::erase_if(fields, [&](const Field* field) { return field->kind != wanted; });
  return fields;
}

Field parse(std::string_view model) {
  Field root;
  try {
    parse_into(root, model, 0);
  } catch (const protozero::exception&) {
    fail("it is no protobuf");
  }
  return root;
}

std::string serialize(const Field& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message.children) {
    if (field.kind == kNumber) {
      writer.add_int64(field.number, field.value);
    } else if (field.kind == kFloat) {
      writer.add_fixed32(field.number, static_cast<std::uint32_t>(field.value));
    } else {
      writer.add_bytes(field.number, field.is_message() ? serialize(field) : field.bytes);
    }
  }
  return bytes;
}

}  // namespace sardonyx::fuzz
