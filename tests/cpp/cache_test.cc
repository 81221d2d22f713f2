// The cache's files. tests/python/session/test_model_cache.py covers the models in them.

#include <random>

#include "cache/blobs.h"
#include "cache/folder.h"
#include "cache/settings.h"
#include "host_system.h"
#include "sample_tree.h"

namespace sardonyx::cache {
namespace {

namespace fs = std::filesystem;

std::string noise(size_t size) {
  std::mt19937 source(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(source());
  return bytes;
}

void flip(const fs::path& path, size_t position) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  const auto byte = static_cast<char>(file.seekg(static_cast<std::streamoff>(position)).get() ^ 1);
  file.seekp(static_cast<std::streamoff>(position)).put(byte);
}

class Cache : public SampleTree {
 protected:
  Options options_{
      .config = {{std::string(kFolderEntry), root_.string()}, {std::string(kLimitEntry), "4000000"}}};
  Blobs blobs_{options_, Log()};
  Folder folder_ = Folder::open(options_, Log()).value();
  Workspace workspace_;
};

TEST_F(Cache, GivesBackTheLastBlobOfAKindAndKey) {
  EXPECT_EQ(blobs_.read("pipelines", "a"), std::nullopt);
  for (const size_t size : {5, 0, 1'500'000}) {
    EXPECT_TRUE(blobs_.write("pipelines", "a", noise(size)));
    EXPECT_EQ(blobs_.read("pipelines", "a"), noise(size));
  }
  EXPECT_EQ(blobs_.read("pipelines", "b"), std::nullopt);
  EXPECT_EQ(blobs_.read("others", "a"), std::nullopt);
  EXPECT_FALSE(Blobs().write("pipelines", "a", "bytes"));
}

TEST_F(Cache, RefusesABlobWithAnyByteChangedOrUnderAnotherName) {
  blobs_.write("pipelines", "a", noise(40));
  const fs::path path = folder_.path_of("pipelines", "a");
  for (size_t position = 0; position < fs::file_size(path); ++position) {
    flip(path, position);
    EXPECT_EQ(blobs_.read("pipelines", "a"), std::nullopt) << position;
    flip(path, position);
  }
  EXPECT_EQ(blobs_.read("pipelines", "a"), noise(40));
  fs::copy_file(path, folder_.path_of("pipelines", "b"));
  EXPECT_EQ(blobs_.read("pipelines", "b"), std::nullopt);
}

TEST_F(Cache, DropsWhatWasUsedLongestAgo) {
  const std::string bytes = noise(1'500'000);
  for (const char* key : {"a", "b"}) blobs_.write("pipelines", key, bytes);
  blobs_.read("pipelines", "a");
  blobs_.write("pipelines", "c", bytes);
  EXPECT_FALSE(blobs_.write("pipelines", "d", noise(4'000'000)));
  EXPECT_TRUE(blobs_.read("pipelines", "a") && blobs_.read("pipelines", "c"));
  EXPECT_EQ(folder_.items().size(), 2);
}

TEST_F(Cache, ChecksATableWhereItIsReadAndAgainOnceTheFileIsTouched) {
  const std::string weights = noise(100'001), table = noise(2'000'000);
  Content content;
  content.weights.add(weights);
  content.tables.add(table);
  const fs::path path = folder_.path_of("model", "a");
  folder_.write(path, content, "label");
  const std::unique_ptr<Entry> entry = Entry::open(path, workspace_);
  ASSERT_TRUE(entry && entry->weights().starts_with(weights) && entry->tables() == table);
  const uint64_t first = entry->sound_state().value();
  EXPECT_TRUE(entry->is_sound(entry->tables()));

  flip(path, entry->tables().data() - entry->weights().data() + 1'999'999);
  if (!host_system::kLetsMappedFilesChange) {
    EXPECT_TRUE(entry->is_still(first) && entry->tables() == table);
    return;
  }
  EXPECT_FALSE(entry->is_still(first));
  EXPECT_TRUE(entry->is_still(entry->sound_state().value()));
  EXPECT_TRUE(entry->is_sound(entry->tables().substr(0, 1'900'000)));
  EXPECT_FALSE(entry->is_sound(entry->tables().substr(1'999'999)));
  EXPECT_EQ(entry->sound_state(), std::nullopt);
}

TEST_F(Cache, NoticesAReadOfATripwire) {
  blobs_.write("pipelines", "a", "bytes");
  const auto tripwire = os::PrivateFile::open(folder_.path_of("pipelines", "a"))->tripwire(1'000'000);
  EXPECT_FALSE(tripwire->was_read());
  EXPECT_EQ(static_cast<const volatile char*>(tripwire->address())[999'999], 0);
  EXPECT_TRUE(tripwire->was_read());
}

}  // namespace
}  // namespace sardonyx::cache
