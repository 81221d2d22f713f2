#include "session/cache/model_key.h"

#include <algorithm>

#include "base/os/text.h"
#include "cache/digest.h"
#include "kernels/simd/isa.h"
#include "session/cache/archive.h"
#include "session/config/config.h"
#include "session/load/compiled_model.h"

namespace sardonyx::cache {
namespace {

constexpr std::string_view kModel = "model";
constexpr std::string_view kDigest = "digest";
constexpr std::string_view kDataFiles = "locations";

}  // namespace

ModelKey::ModelKey(const Folder& folder, const ModelFile& source, const Options& options,
                   const ProviderChain& providers, Workspace& workspace)
    : folder_(folder),
      workspace_(workspace),
      model_path_(source.path()),
      data_folder_(model_path_.parent_path()) {
  if (const std::string* given = config_entry(options, keys::kDataFolder.name);
      given != nullptr && !source.file())
    data_folder_ = to_path(*given);
  key_ = format("{} features {} {} {}",
                source.file() ? digest_of({{model_path_, source.file()}}) : digest(digest_of(source.bytes())),
                kernels::machine_features(), kernels::active_features(), program_key(options, providers));
  for (const auto& [name, bytes] : options.data_files) {
    key_ += format(" data {}:{} {}", name.size(), name,
                   digest_of({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  }
}

std::vector<onnx::DataFile> ModelKey::remembered_data_files() const {
  const std::optional<std::string> bytes = folder_.read_blob(kDataFiles, key_);
  if (!bytes) return {};
  return transformed(Archive(*bytes).read<std::vector<std::string>>(),
                     [](const std::string& location) { return onnx::DataFile{location, {}}; });
}

void ModelKey::remember(const std::vector<onnx::DataFile>& data_files) const {
  if (data_files.empty()) return;
  Archive archive;
  archive.write(transformed(data_files, &onnx::DataFile::location));
  folder_.write_blob(kDataFiles, key_, archive.written());
}

std::filesystem::path ModelKey::entry(std::vector<onnx::DataFile>& data_files) const {
  SourceBytes unused;
  const onnx::TensorReader reader(unused, model_path_, data_folder_);
  std::vector<File> files;
  for (auto& [location, identity] : data_files) {
    files.push_back({data_folder_ / to_path(location), reader.open_data_file(location)});
    const FileIdentity now = files.back().mapped->identity().value_or("");
    require(identity.empty() || identity == now, "'{}' has changed meanwhile.", location);
    identity = now;
  }
  return folder_.path_of(kModel, key_ + digest_of(files));
}

std::string ModelKey::digest_of(const std::vector<File>& files) const {
  constexpr size_t kWorthRemembering = size_t{1} << 20;
  size_t size = 0;
  std::string identities;
  for (const auto& [path, mapped] : files) {
    size += mapped->bytes().size();
    identities += mapped->identity().value_or("") + ",";
  }
  const auto is_on_disk = [](const File& file) { return file.mapped->identity().has_value(); };
  const bool may_remember = size >= kWorthRemembering && std::ranges::all_of(files, is_on_disk);
  if (std::optional<std::string> known = may_remember ? folder_.read_blob(kDigest, identities) : std::nullopt)
    return std::move(*known);

  const bool remembers = may_remember && std::ranges::all_of(files, [](const File& file) {
                           return os::identity_follows_content(file.path, *file.mapped->identity());
                         });
  std::string digests;
  for (const auto& [path, mapped] : files) {
    digests += digest_of(mapped->bytes(), mapped.get());
    mapped->require_unchanged();
  }
  const std::string all = digest(digests);
  if (remembers) folder_.write_blob(kDigest, identities, all);
  return all;
}

std::string ModelKey::digest_of(std::string_view bytes, const MappedFile* file) const {
  constexpr int64_t kPiece = 4 << 20;
  std::vector<std::string> digests(ceil_div(std::ssize(bytes), kPiece));
  workspace_.parallel_for(std::ssize(digests), [&](int64_t i, Workspace& /*local*/) {
    const std::string_view piece = bytes.substr(i * kPiece, kPiece);
    digests[i] = digest(piece);
    if (file != nullptr) file->evict(piece);
  });
  return digest(to_text(digests));
}

}  // namespace sardonyx::cache
