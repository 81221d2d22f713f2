#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/os/files.h"
#include "base/source_bytes.h"
#include "onnx/proto.h"
#include "tensor/bit_packing.h"

namespace sardonyx::onnx {

/// An external file that a model's tensors were read from.
struct DataFile {
  /// As the model names it.
  std::string location;
  FileIdentity identity;
};

/// The contents of external files, under the names that the model has for them.
using FilesInMemory = std::map<std::string, std::span<const std::byte>>;

/// Decodes tensors. A large one is not copied: it points into the model's bytes or into its external file.
class TensorReader {
 public:
  /// `model_path` is empty for a model given as bytes, which has external data only if `data_folder` or
  /// `files` is given.
  TensorReader(SourceBytes& source, std::filesystem::path model_path = {},
               std::filesystem::path data_folder = {}, const FilesInMemory& files = {});

  Tensor read(const TensorProto& proto);
  Tensor read(const SparseTensorProto& proto);
  /// The caller's `value` in place of the stored one, whose type and shape it must have.
  Tensor read_instead(const TensorProto& proto, const Tensor& value);

  /// Throws if the file is missing or lies outside the model's folder.
  std::shared_ptr<const MappedFile> open_data_file(std::string_view location) const;
  /// Those read so far.
  const std::vector<DataFile>& data_files() const { return data_files_; }

 private:
  std::string_view external_bytes(const TensorProto& proto);
  std::string_view load_data_file(std::string_view location);

  SourceBytes* source_;
  std::filesystem::path model_path_;
  std::filesystem::path data_folder_;
  std::map<std::filesystem::path, std::string_view> files_in_memory_;
  std::map<std::string_view, std::string_view> external_files_;
  std::vector<DataFile> data_files_;
  int64_t densified_bytes_ = 0;
};

}  // namespace sardonyx::onnx
