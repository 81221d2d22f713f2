// Repeats the runs that tests/python/recorder.py saved, and compares the results with the saved ones.
// A case is a folder that holds model.onnx, in_N.pb and out_N.pb.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>

#include "base/os/text.h"
#include "session/tooling.h"
#include "tensor/element_types.h"
#include "tensor/values.h"

namespace sardonyx {
namespace {

namespace fs = std::filesystem;

/// In WebAssembly the engine opens no files itself.
std::vector<std::byte> read_file(const fs::path& path) {
  std::vector<std::byte> bytes(fs::file_size(path));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes));
  require(file.good(), "cannot read {}", to_utf8(path));
  return bytes;
}

std::vector<NamedValue> read_tensors(const fs::path& folder, std::string_view prefix) {
  std::vector<NamedValue> tensors;
  const auto next_path = [&] { return folder / format("{}_{}.pb", prefix, tensors.size()); };
  while (fs::exists(next_path())) {
    const std::vector<std::byte> bytes = read_file(next_path());
    auto [name, tensor] = read_tensor_proto(bytes);
    tensors.push_back({name, tensor});
  }
  return tensors;
}

/// Other instruction sets sum in another order, so floats get a tolerance. Everything else is exact.
void compare(const Tensor& actual, const Tensor& expected) {
  if (identical(actual, expected)) return;
  require(is_float(expected.type()) && actual.type() == expected.type() && actual.shape() == expected.shape(),
          "{} differs from the recorded {}", Value(actual), Value(expected));
  const std::vector<double> got = to_doubles(actual);
  const std::vector<double> wanted = to_doubles(expected);
  double largest = 0;
  for (const double value : wanted)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  // Narrow floats may differ by one unit in the last place.
  const double share = expected.type() == ElementType::kBfloat16 ? 0x1p-7
                       : is_half(expected.type())                ? 0x1p-10
                                                                 : 1e-4;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool agrees = got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= share * largest ||
                        (std::isnan(got[i]) && std::isnan(wanted[i]));
    require(agrees, "element {} is {}, but {} was recorded", i, got[i], wanted[i]);
  }
}

bool passes(const fs::path& folder) {
  try {
    const std::vector<Value> outputs =
        Session::from_bytes(read_file(folder / "model.onnx"), {.intra_threads = 2})
            .run(read_tensors(folder, "in"));
    const std::vector<NamedValue> expected = read_tensors(folder, "out");
    require(outputs.size() == expected.size(), "it has {} outputs, but {} were recorded", outputs.size(),
            expected.size());
    for (size_t i = 0; i < outputs.size(); ++i) compare(outputs[i].tensor(), expected[i].value.tensor());
    return true;
  } catch (const Error& error) {
    std::printf("%s: %s\n", folder.filename().string().c_str(), error.what());
    return false;
  }
}

}  // namespace
}  // namespace sardonyx

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: replay FOLDER_OF_CASES\n", stderr);
    return 2;
  }
  int passed = 0;
  int failed = 0;
  for (const auto& entry : std::filesystem::directory_iterator(argv[1]))
    ++(sardonyx::passes(entry.path()) ? passed : failed);
  std::printf("%s: %d passed, %d failed\n", sardonyx::active_instruction_set().c_str(), passed, failed);
  return passed > 0 && failed == 0 ? 0 : 1;
}
