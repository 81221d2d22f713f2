#pragma once

#include <string>
#include <vector>

#include "cache/folder.h"
#include "onnx/tensor_reader.h"
#include "providers/selection/chain.h"
#include "session/load/model_file.h"

namespace sardonyx::cache {

/// Finds a model's entry by its content, so that a copy of the model shares it and a rewritten one does not.
///
/// Hashing a file would take as long as all the rest, and bring in the rows that no run reads. So the cache
/// remembers the digest of each version of a file, where the file system can tell versions apart.
class ModelKey {
 public:
  /// This and `entry` throw if a file cannot be read, or changes meanwhile.
  ModelKey(const Folder& folder, const ModelFile& source, const Options& options,
           const ProviderChain& providers, Workspace& workspace);

  /// The locations of the model's external data, which only parsing it can tell. The cache remembers those
  /// too.
  std::vector<onnx::DataFile> remembered_data_files() const;
  void remember(const std::vector<onnx::DataFile>& data_files) const;

  /// Fills in the identities that are empty, and throws unless the files have the others.
  std::filesystem::path entry(std::vector<onnx::DataFile>& data_files) const;

 private:
  struct File {
    std::filesystem::path path;
    std::shared_ptr<const MappedFile> mapped;
  };

  std::string digest_of(const std::vector<File>& files) const;
  std::string digest_of(std::string_view bytes, const MappedFile* file = nullptr) const;

  const Folder& folder_;
  Workspace& workspace_;
  std::filesystem::path model_path_;
  std::filesystem::path data_folder_;
  /// All but the external data.
  std::string key_;
};

}  // namespace sardonyx::cache
