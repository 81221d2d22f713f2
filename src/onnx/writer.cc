#include "onnx/writer.h"

#include <unistd.h>

#include <chrono>

#include "base/files.h"
#include "onnx/encoder.h"

namespace sardonyx::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestMessage = INT32_MAX;

class Writer {
 public:
  Writer(const Model& model, const SourceBytes& source, const SaveSettings& settings)
      : model_(model), source_(source), settings_(settings) {}

  void run() const {
    require_replaceable(settings_.path);
    if (settings_.data_file.empty()) {
      const EncodedModel whole = encode(model_, {});
      if (whole.model.size() <= kLargestMessage) return write(whole.model, settings_.path);
    }
    const std::string location =
        settings_.data_file.empty() ? settings_.path.filename().string() + ".data" : settings_.data_file;
    const EncodedModel pair = encode_with_data(location);
    if (pair.data.size() == 0) return write(pair.model, settings_.path);

    const fs::path data = settings_.path.parent_path() / location;
    require_replaceable(data);
    if (std::error_code ignored; !fs::exists(data, ignored)) return write_new_pair(pair, data);

    // Two files cannot be replaced at once. So the model first moves on to the new data under another name.
    const std::string suffix =
        format(".{}-{}", getpid(), std::chrono::system_clock::now().time_since_epoch().count());
    const fs::path interim = data.string() + suffix;
    write_new_pair(encode_with_data(location + suffix), interim);
    if (!link_over(interim, data)) write(pair.data, data);
    write(pair.model, settings_.path);
    discard(interim);
  }

 private:
  void require_replaceable(const fs::path& path) const {
    for (const fs::path& file : settings_.files_in_use) {
      std::error_code ignored;
      require(!fs::equivalent(file, path, ignored),
              "Cannot write '{}': the model being loaded needs that file. Choose another name.",
              path.string());
    }
  }

  EncodedModel encode_with_data(const std::string& location) const {
    EncodedModel pair = encode(model_, ExternalData{location, settings_.least_external_bytes});
    require(pair.model.size() <= kLargestMessage,
            "Cannot write '{}': it would exceed 2 GB even without its initializers of {} bytes or more.",
            settings_.path.string(), settings_.least_external_bytes);
    return pair;
  }

  void write(const Message& message, const fs::path& path) const {
    AtomicFile file(path);
    message.write(file, source_);
    file.commit();
  }

  void write_new_pair(const EncodedModel& pair, const fs::path& data) const {
    write(pair.data, data);
    try {
      write(pair.model, settings_.path);
    } catch (...) {
      discard(data);
      throw;
    }
  }

  /// Gives a file a second name, in place of what had it. Some file systems cannot.
  static bool link_over(const fs::path& file, const fs::path& name) {
    const fs::path link = file.string() + ".link";
    std::error_code error;
    fs::create_hard_link(file, link, error);
    if (!error) fs::rename(link, name, error);
    discard(link);
    return !error;
  }

  static void discard(const fs::path& path) { unlink(path.c_str()); }

  const Model& model_;
  const SourceBytes& source_;
  const SaveSettings& settings_;
};

}  // namespace

void save_model(const Model& model, const SourceBytes& source, const SaveSettings& settings) {
  Writer(model, source, settings).run();
}

void require_known_sardonyx_opset(const ModelProto& proto) {
  const auto opset = proto.opsets.find(domains::sardonyx);
  if (opset == proto.opsets.end() || opset->second <= kSardonyxOpset) return;
  fail(ErrorCode::kNotImplemented,
       "a newer Sardonyx saved it, with version {} of {}, and this one knows only version {}. Upgrade "
       "Sardonyx, or "
       "optimise the original model again",
       opset->second, domains::sardonyx, kSardonyxOpset);
}

}  // namespace sardonyx::onnx
