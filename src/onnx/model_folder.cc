#include "onnx/model_folder.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/paths.h"
#include "base/os/text.h"

namespace sardonyx::onnx {
namespace {

namespace fs = std::filesystem;

bool is_inside(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// With links followed; empty if there is no such file.
fs::path real_path(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(os::of_any_length(path), ignored);
}

/// For a file whose real path the system cannot tell, as Windows cannot on some virtual drives.
bool is_reached_without_links(fs::path path, const fs::path& relative) {
  std::error_code error;
  return std::all_of(relative.begin(), relative.end(), [&](const fs::path& name) {
    return !fs::is_symlink(os::of_any_length(path /= name), error) && !error;
  });
}

}  // namespace

fs::path file_in_folder(std::string_view what, std::string_view location, const fs::path& folder,
                        const fs::path& model_path) {
  const fs::path relative = to_path(location).lexically_normal();
  const bool stays_inside = os::leads_down(relative) && location.find('\0') == std::string_view::npos;
  require(stays_inside, "{} '{}' lies outside the model's folder, which is not allowed", what, location);
  fs::path file = real_path(folder / relative);
  if (file.empty() && is_reached_without_links(folder, relative)) return folder / relative;
  // In the Hugging Face cache, the model and its data are both links into one folder of blobs.
  require(file.empty() || is_inside(file, real_path(folder)) ||
              is_inside(file, real_path(model_path).parent_path()),
          "{} '{}' is a link that leads outside the model's folder, which is not allowed", what, location);
  return file;
}

}  // namespace sardonyx::onnx
