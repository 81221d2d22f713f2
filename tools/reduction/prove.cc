// Runs a model once through the public API, for tools/reduction/proof.py.
//
//   prove MODEL TRACE_PREFIX load|run [NAME SIZES FILE]...
//
// An input's file holds its elements, or strings that each end in a zero byte. For each tensor in the
// results, standard output gets a line "TYPE BYTES SIZE..." and then those bytes, in the same form.

#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>
#include <stdexcept>

#include "sardonyx/sardonyx.h"

namespace {

using sardonyx::ElementType;
using sardonyx::Tensor;
using sardonyx::Value;

ElementType type_of_input(const sardonyx::Session& session, const std::string& name) {
  for (const auto& inputs : {session.inputs(), session.overridable_initializers()}) {
    const auto found = std::ranges::find(inputs, name, &sardonyx::ValueInfo::name);
    if (found != inputs.end()) return found->element_type;
  }
  throw std::invalid_argument("The model has no input named '" + name + "'.");
}

Tensor read_tensor(ElementType type, const char* sizes, const char* path) {
  std::istringstream numbers(sizes);
  Tensor tensor(type, {std::istream_iterator<int64_t>(numbers), {}});
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  if (tensor.type() == ElementType::kString) {
    for (int64_t i = 0; i < tensor.size(); ++i) std::getline(file, tensor.data<std::string>()[i], '\0');
  } else {
    file.read(static_cast<char*>(tensor.raw_data()), static_cast<std::streamsize>(tensor.byte_size()));
  }
  return tensor;
}

void write_tensor(const Tensor& tensor) {
  std::string bytes;
  if (tensor.type() == ElementType::kString) {
    for (const std::string& text : tensor.values<std::string>()) bytes += text + '\0';
  } else {
    std::copy_n(static_cast<const char*>(tensor.raw_data()), tensor.byte_size(), std::back_inserter(bytes));
  }
  std::cout << name_of(tensor.type()) << ' ' << bytes.size();
  for (const int64_t size : tensor.shape()) std::cout << ' ' << size;
  std::cout << '\n' << bytes;
}

void write_value(const Value& value) {
  if (value.kind() == Value::Kind::kTensor) write_tensor(value.tensor());
  if (value.kind() == Value::Kind::kSequence) std::ranges::for_each(value.items(), write_value);
  if (value.kind() != Value::Kind::kMap) return;
  write_tensor(value.map_keys());
  write_tensor(value.map_values());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4 || argc % 3 != 1) {
    std::cerr << "usage: prove MODEL TRACE_PREFIX load|run [NAME SIZES FILE]...\n";
    return 2;
  }
  try {
    sardonyx::Options options;
    options.profile_prefix = argv[2];
    const sardonyx::Session session(argv[1], options);
    std::vector<sardonyx::NamedValue> inputs;
    for (int i = 4; i < argc; i += 3)
      inputs.push_back({argv[i], read_tensor(type_of_input(session, argv[i]), argv[i + 1], argv[i + 2])});
    if (std::string_view(argv[3]) == "run") std::ranges::for_each(session.run(inputs), write_value);
    session.end_profiling();
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
