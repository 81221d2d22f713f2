#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <protozero/pbf_writer.hpp>

#include <csignal>
#include <cstdio>
#include <fstream>

#include "base/os/files.h"
#include "base/source_bytes.h"
#include "sardonyx/error.h"
#include "session/load/pipeline.h"

namespace sardonyx {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSize = 1 << 20;

struct sigaction bus_action() {
  struct sigaction action = {};
  sigaction(SIGBUS, nullptr, &action);
  return action;
}

/// A fault on a mapping that is the process's own.
void fault_elsewhere() {
  const void* page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, fileno(std::tmpfile()), 0);
  std::exit(*static_cast<const volatile char*>(page));
}

class MappedFiles : public testing::Test {
 protected:
  void SetUp() override { write(path_, 'a'); }
  void TearDown() override {
    sigaction(SIGBUS, &before_, nullptr);
    fs::remove(path_);
    fs::remove(other_);
  }

  static void write(const fs::path& path, char letter) { std::ofstream(path) << std::string(kSize, letter); }

  const struct sigaction before_ = bus_action();
  const fs::path path_ = testing::TempDir() + "sardonyx-mapped-" + std::to_string(getpid());
  const fs::path other_ = path_.string() + "-other";
};

TEST_F(MappedFiles, ATruncatedFileReadsAsZeros) {
  const MappedFile file(path_);
  fs::resize_file(path_, 0);
  EXPECT_EQ(file.bytes()[kSize / 2], '\0');
  EXPECT_THROW(file.require_unchanged(), Error);
}

TEST_F(MappedFiles, AParsedModelKeepsItsNames) {
  using protozero::pbf_writer;
  std::string bytes;
  {
    pbf_writer model(bytes);
    model.add_string(100, std::string(kSize, ' '));
    pbf_writer(model, 8).add_string(1, "domain");
    pbf_writer graph(model, 7);
    pbf_writer(graph, 1).add_string(2, "output");
  }
  std::ofstream(path_) << bytes;
  const ParsedModel parsed{ModelFile(path_)};
  write(path_, 'b');
  EXPECT_TRUE(parsed.proto.opsets.contains("domain"));
  EXPECT_EQ(parsed.proto.graph.nodes.at(0).outputs.at(0), "output");
}

TEST_F(MappedFiles, AWriteRightAfterTheLastIsSeen) {
  for (int i = 0; i < 20; ++i) {
    std::fstream(path_) << 'b';
    const MappedFile file(path_);
    std::fstream(path_) << 'c';
    EXPECT_THROW(file.require_unchanged(), Error);
  }
}

TEST_F(MappedFiles, AReplacedFileStaysWholeButNoLongerFitsDataFiles) {
  SourceBytes source;
  const std::string_view bytes = source.add(std::make_shared<MappedFile>(path_));
  write(other_, 'b');
  fs::rename(other_, path_);
  EXPECT_EQ(bytes.back(), 'a');
  EXPECT_NO_THROW(source.require_unchanged());
  source.add(std::make_shared<MappedFile>(path_));
  EXPECT_THROW(source.require_unchanged(), Error);
}

TEST_F(MappedFiles, DataWrittenAfterTheModelWasOpenedIsRefused) {
  SourceBytes source;
  source.add(std::make_shared<MappedFile>(path_));
  usleep(30'000);
  write(other_, 'b');
  source.add(std::make_shared<MappedFile>(other_));
  EXPECT_THROW(source.require_unchanged(), Error);
}

TEST_F(MappedFiles, TheProcessGetsItsHandlerBack) {
  {
    const MappedFile first(path_), second(path_);
    EXPECT_NE(bus_action().sa_sigaction, before_.sa_sigaction);
    EXPECT_NE(bus_action().sa_flags & SA_ONSTACK, 0);
  }
  EXPECT_EQ(bus_action().sa_sigaction, before_.sa_sigaction);
}

TEST_F(MappedFiles, AThreadThatBlocksTheSignalReadsACopy) {
  sigset_t bus, before;
  sigemptyset(&bus);
  sigaddset(&bus, SIGBUS);
  pthread_sigmask(SIG_BLOCK, &bus, &before);
  const MappedFile file(path_);
  fs::resize_file(path_, 0);
  EXPECT_EQ(file.bytes().back(), 'a');
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

TEST_F(MappedFiles, OtherFaultsAndSignalsStillKill) {
  std::signal(SIGBUS, SIG_DFL);
  const MappedFile file(path_);
  EXPECT_EXIT(fault_elsewhere(), testing::KilledBySignal(SIGBUS), "");
  EXPECT_EXIT(std::raise(SIGBUS), testing::KilledBySignal(SIGBUS), "");
}

TEST_F(MappedFiles, AHandlerInstalledOverOursStaysAndItsChainEnds) {
  static struct sigaction displaced;
  struct sigaction chaining = {};
  chaining.sa_flags = SA_SIGINFO;
  chaining.sa_sigaction = [](int signal, siginfo_t* info, void* context) {
    [[maybe_unused]] const ssize_t count = ::write(STDERR_FILENO, "passed", 6);
    displaced.sa_sigaction(signal, info, context);
  };
  const auto scenario = [&] {
    std::signal(SIGBUS, [](int) { _exit(7); });
    {
      const MappedFile file(path_);
      sigaction(SIGBUS, &chaining, &displaced);
    }
    if (bus_action().sa_sigaction != chaining.sa_sigaction) _exit(1);
    const MappedFile file(path_);
    fs::resize_file(path_, 0);
    if (file.bytes().back() == '\0') fault_elsewhere();
  };
  EXPECT_EXIT(scenario(), testing::ExitedWithCode(7), "^passed$");
}

}  // namespace
}  // namespace sardonyx
