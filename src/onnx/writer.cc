#include "onnx/writer.h"

#include "base/os/atomic_file.h"
#include "base/os/files.h"
#include "base/os/paths.h"
#include "base/os/text.h"

namespace sardonyx::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestMessage = INT32_MAX;
/// The kind of a data file that the model may refer to for a moment.
constexpr std::string_view kInterim = "interim";

bool is_same_file(const fs::path& one, const fs::path& other) {
  std::error_code ignored;
  return fs::equivalent(os::of_any_length(one), os::of_any_length(other), ignored);
}

/// Writes everything before it replaces anything, since the source may be among what it replaces.
class Writer {
 public:
  Writer(const RevisedModel& model, const SourceBytes& source, const SaveSettings& settings)
      : model_(model),
        source_(source),
        settings_(settings),
        location_(settings.data_file.empty() ? to_utf8(settings.path.filename()) + ".data"
                                             : settings.data_file),
        data_(settings.path.parent_path() / to_path(location_)) {}

  std::vector<fs::path> run() const {
    require_replaceable(settings_.path);
    Draft::clear_abandoned(link_target(data_), Draft::kPartial);
    const EncodedModel encoded = encode_to_fit();
    std::vector<fs::path> written{settings_.path};
    if (encoded.data.size() == 0) {
      AtomicFile model(settings_.path);
      write(encoded.model, model);
      source_.require_unchanged();
      model.commit();
    } else {
      require_fit_for_data();
      identity_of(data_) ? replace_pair(encoded) : write_new_pair(encoded);
      written.push_back(data_);
    }
    // Only now, since the earlier model may have referred to one.
    Draft::clear_abandoned(data_, kInterim);
    return written;
  }

 private:
  void require_replaceable(const fs::path& path) const {
    for (const fs::path& file : settings_.files_in_use) {
      require(!is_same_file(file, path),
              "Cannot write '{}': the model being loaded needs that file. Choose another name.",
              to_utf8(path));
    }
  }

  [[noreturn]] void fail_as_same_file() const {
    fail("Cannot write '{}': its data file '{}' is the same file.", to_utf8(settings_.path), to_utf8(data_));
  }

  void require_fit_for_data() const {
    require_replaceable(data_);
    const fs::path model = link_target(settings_.path);
    if (link_target(data_) == model || is_same_file(data_, model)) fail_as_same_file();
    // Readers look for the data beside the name by which they open the model.
    const fs::path stale = model.parent_path() / to_path(location_);
    require(
        !identity_of(stale) || is_same_file(stale, data_),
        "Cannot write '{}': it is a link to '{}', which would then be read with the old '{}'. Save to that "
        "path, or give the data file another name.",
        to_utf8(settings_.path), to_utf8(model), to_utf8(stale));
  }

  EncodedModel encode_to_fit() const {
    if (settings_.data_file.empty()) {
      EncodedModel whole = encode(model_, {});
      if (whole.model.size() <= kLargestMessage) return whole;
    }
    return encode_with_data(location_);
  }

  EncodedModel encode_with_data(const std::string& location) const {
    EncodedModel pair = encode(model_, ExternalData{location, settings_.least_external_bytes});
    require(pair.model.size() <= kLargestMessage,
            "Cannot write '{}': it would exceed 2 GB even without its initializers of {} bytes or more.",
            to_utf8(settings_.path), settings_.least_external_bytes);
    return pair;
  }

  void write(const Message& message, AtomicFile& file) const {
    message.write([&](std::string_view bytes) { file.write(bytes); }, source_);
  }

  void write_new_pair(const EncodedModel& pair) const {
    AtomicFile data(data_, settings_.path);
    AtomicFile model(settings_.path);
    write(pair.data, data);
    write(pair.model, model);
    source_.require_unchanged();
    data.commit();
    // Where names ignore case, two spellings of one name show only once there is a file.
    if (is_same_file(data_, settings_.path)) {
      remove_file(link_target(data_));
      fail_as_same_file();
    }
    model.commit();
  }

  /// Two files cannot be replaced at once. So the model first moves on to the new data under another name.
  void replace_pair(const EncodedModel& pair) const {
    Draft interim(data_, kInterim, data_, data_);
    pair.data.write([&](std::string_view bytes) { interim.write(bytes); }, source_);
    interim.flush();
    const fs::path interim_location = to_path(location_).replace_filename(interim.path().filename());
    AtomicFile interim_model(settings_.path);
    AtomicFile model(settings_.path);
    write(encode_with_data(to_location(interim_location)).model, interim_model);
    write(pair.model, model);
    source_.require_unchanged();

    interim_model.commit();
    interim.keep();
    if (!replace_with_hard_link(data_, interim.path())) {
      AtomicFile data(data_);
      data.write(MappedFile(interim.path()).bytes());
      data.commit();
    }
    model.commit();
    interim.keep(false);
  }

  const RevisedModel& model_;
  const SourceBytes& source_;
  const SaveSettings& settings_;
  std::string location_;
  fs::path data_;
};

}  // namespace

std::vector<fs::path> write_model(const RevisedModel& model, const SourceBytes& source,
                                  const SaveSettings& settings) {
  return Writer(model, source, settings).run();
}

}  // namespace sardonyx::onnx
