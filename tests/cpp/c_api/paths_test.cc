// Paths are ORTCHAR_T, and all other text is UTF-8, in both directions.

#include "../odd_folder.h"
#include "support.h"

namespace support {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSize = 300'000;

class SardonyxPaths : public OddFolder {
 protected:
  SardonyxPaths() {
    write(path, adding_from("веса.bin"));
    write(folder_ / u8"веса.bin", weights);
  }

  /// `y = x + w`, with `w` in that file.
  static std::string adding_from(const std::string& location) {
    const std::string w = field(1, kSize) + field(2, kFloat) + field(8, "w") + field(14, 1) +
                          field(13, field(1, "location") + field(2, location));
    return model(input("x") + field(5, w) + node("Add", {"x", "w"}, "y") + output("y"));
  }

  static float last_result(Ort::Session session) {
    Floats one{1};
    return read(run(session, lend(one))).back();
  }
  float last_result(const fs::path& model) const {
    return last_result(Ort::Session(env, model.c_str(), options));
  }

  Ort::Env env{ORT_LOGGING_LEVEL_FATAL};
  Ort::SessionOptions options;
  const Floats twos = Floats(kSize, 2);
  std::string weights{reinterpret_cast<const char*>(twos.data()), kSize * sizeof(float)};
  const fs::path path = folder_ / u8"модель 1.onnx";
};

TEST_F(SardonyxPaths, LeadToAModelAndItsDataAndAppearInErrors) {
  EXPECT_EQ(last_result(path), 3);
  fs::remove(folder_ / u8"веса.bin");
  EXPECT_HAS(error_of([&] { last_result(path); }), utf8(folder_ / u8"веса.bin") + "' does not exist");
  fs::remove(path);
  EXPECT_HAS(error_of([&] { last_result(path); }), "3: The file '" + utf8(path) + "' does not exist");
  EXPECT_HAS(error_of([&] { Ort::LoraAdapter::CreateLoraAdapter(path.native(), nullptr); }), utf8(path));
  EXPECT_HAS(error_of([&] { last_result(folder_); }), "is a folder");
}

TEST_F(SardonyxPaths, NameDataInMemoryOrInAFolder) {
  Ort::SessionOptions in_memory;
  in_memory.AddExternalInitializersFromFilesInMemory({fs::path(u8"数据").native()}, {weights.data()},
                                                     {weights.size()});
  EXPECT_EQ(last_result(open(env, adding_from("数据"), in_memory)), 3);
  options.AddConfigEntry("session.model_external_initializers_file_folder_path", utf8(folder_).c_str());
  EXPECT_EQ(last_result(open(env, adding_from("веса.bin"), options)), 3);
}

TEST_F(SardonyxPaths, LetAModelBeSavedOverItself) {
  fs::create_directory(folder_ / u8"数据");
  options.SetOptimizedModelFilePath(path.c_str());
  options.AddConfigEntry("session.optimized_model_external_initializers_file_name", "数据/веса.bin");
  for (int round = 0; round < 3; ++round) EXPECT_EQ(last_result(path), 3);
  EXPECT_HAS(content_of(path), "数据/веса.bin");
  EXPECT_TRUE(content_of(folder_ / u8"数据" / u8"веса.bin") == weights);
  EXPECT_EQ(file_count(), 3);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_ / u8"数据"), {}), 1);
}

TEST_F(SardonyxPaths, NameAProfile) {
  options.EnableProfiling((folder_ / u8"профиль").c_str());
  Ort::Session session(env, path.c_str(), options);
  const std::string written = session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get();
  EXPECT_HAS(written, utf8(folder_ / u8"профиль"));
  EXPECT_TRUE(fs::exists(std::u8string(written.begin(), written.end())));
}

}  // namespace
}  // namespace support
