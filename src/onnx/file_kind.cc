#include "onnx/file_kind.h"

#include <algorithm>
#include <string>

namespace sardonyx::onnx {
namespace {

using namespace std::string_view_literals;

struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr std::string_view kPyTorch =
    "a PyTorch checkpoint. Load it in PyTorch and convert it with torch.onnx.export.";

constexpr Magic kMagics[] = {
    {0, "version https://git-lfs",
     "a Git LFS pointer. Run `git lfs pull` in its repository to get the real file."},
    {4, "TFL3", "a TensorFlow Lite model. Convert it, with tf2onnx for instance."},
    {0, "GGUF", "a GGUF file. Use an ONNX export of the same model."},
    {0, "\x89HDF", "an HDF5 file, probably a Keras model. Convert it, with tf2onnx for instance."},
    {0, "\x93NUMPY", "a NumPy array. Give the path of the model instead."},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", kPyTorch},
    {0, "\x1f\x8b", "a gzip archive. Unpack it first."},
    {0, "BZh", "a bzip2 archive. Unpack it first."},
    {257, "ustar", "a tar archive. Unpack it first."},
    {6, "\0\0{\""sv,
     "a safetensors file, which holds weights but no graph. Use an ONNX export of the same model."},
};

std::optional<std::string_view> text_kind(std::string_view start) {
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  const auto is_binary = [](char c) {
    return static_cast<unsigned char>(c) < 0x20 && c != '\n' && c != '\r' && c != '\t';
  };
  if (std::ranges::any_of(start, is_binary)) return std::nullopt;
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  if (start.find("ir_version") != std::string_view::npos ||
      start.find("irVersion") != std::string_view::npos) {
    return "an ONNX model written as text. Save it in binary form with onnx.save.";
  }
  if (start.starts_with('<')) {
    return "an HTML or XML page, probably from a failed download. Download the file itself, not the page "
           "about it.";
  }
  if (start.starts_with('{') || start.starts_with('['))
    return "a JSON file. Give the path of the .onnx file instead.";
  return "a text file. Give the path of the .onnx file instead.";
}

}  // namespace

std::optional<std::string_view> foreign_file_kind(std::string_view bytes) {
  if (bytes.empty()) return "empty. Download or export it again.";
  const std::string_view start = bytes.substr(0, 512);
  for (const Magic& magic : kMagics) {
    if (start.size() > magic.offset && start.substr(magic.offset).starts_with(magic.bytes)) return magic.kind;
  }
  if (start.starts_with("PK\x03\x04"sv)) {
    const bool is_checkpoint =
        start.find(".pkl") != std::string_view::npos || start.find("/data/") != std::string_view::npos;
    return is_checkpoint ? kPyTorch : "a zip archive. Unpack it first.";
  }
  if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
    return "a Python pickle, such as a PyTorch or scikit-learn model. Convert it with torch.onnx.export or "
           "skl2onnx.";
  }
  return text_kind(start);
}

}  // namespace sardonyx::onnx
