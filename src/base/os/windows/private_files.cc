#include "base/os/private_files.h"

#include "base/error.h"
#include "base/os/file_mapping.h"
#include "base/os/paths.h"
#include "base/os/text.h"
#include "base/os/windows/descriptors.h"
#include "base/os/windows/image.h"

#include <aclapi.h>
#include <sddl.h>

#include <array>

namespace sardonyx::os {
namespace {

namespace fs = std::filesystem;

struct LocalRelease {
  void operator()(void* memory) const { LocalFree(memory); }
};
using LocalMemory = std::unique_ptr<void, LocalRelease>;

/// The account that the process runs as.
class User {
 public:
  User() {
    HANDLE token = nullptr;
    DWORD size = 0;
    const bool is_known =
        OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token) &&
        GetTokenInformation(Handle(token).get(), TokenUser, &record_, sizeof record_, &size);
    require(is_known, "Windows does not tell who the user is: {}", last_error());
  }
  User(const User&) = delete;
  User& operator=(const User&) = delete;

  PSID id() const { return record_.user.User.Sid; }

  std::string text() const {
    wchar_t* text = nullptr;
    if (!ConvertSidToStringSidW(id(), &text)) throw std::bad_alloc();
    const LocalMemory owner(text);
    return to_utf8(text);
  }

  /// Administrators and the system can take any file anyway. The other two stand for the file's owner.
  bool trusts(PSID account) const {
    constexpr std::array kTrusted{WinBuiltinAdministratorsSid, WinLocalSystemSid, WinCreatorOwnerSid,
                                  WinCreatorOwnerRightsSid};
    return account != nullptr && (EqualSid(account, id()) || std::ranges::any_of(kTrusted, [&](auto kind) {
                                    return IsWellKnownSid(account, kind) != 0;
                                  }));
  }

  /// Gives this user all rights to a folder and to what is made in it, and nobody else any.
  LocalMemory sole_access() const {
    PSECURITY_DESCRIPTOR descriptor = nullptr;
    const std::wstring rule = to_utf16(format("D:P(A;OICI;FA;;;{})", text()));
    if (!ConvertStringSecurityDescriptorToSecurityDescriptorW(rule.c_str(), SDDL_REVISION_1, &descriptor,
                                                              nullptr))
      throw std::bad_alloc();
    return LocalMemory(descriptor);
  }

 private:
  struct {
    TOKEN_USER user;
    std::array<std::byte, SECURITY_MAX_SID_SIZE> room_for_id;
  } record_{};
};

struct Access {
  bool is_owner_trusted = false;
  ACCESS_MASK of_others = GENERIC_ALL;

  bool lets_others_write() const {
    return (of_others & (FILE_WRITE_DATA | FILE_APPEND_DATA | FILE_DELETE_CHILD | DELETE | WRITE_DAC |
                         WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL)) != 0;
  }
};

/// Denials are not subtracted, so this errs on the side of distrust.
Access access_to(const Descriptor& file, const User& user) {
  PSID owner = nullptr;
  ACL* list = nullptr;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  if (GetSecurityInfo(handle_of(file), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                      &owner, nullptr, &list, nullptr, &descriptor) != ERROR_SUCCESS)
    return {};
  const LocalMemory memory(descriptor);
  if (list == nullptr) return {user.trusts(owner)};
  Access access{user.trusts(owner), 0};
  void* entry = nullptr;
  for (DWORD i = 0; GetAce(list, i, &entry); ++i) {
    auto& grant = *static_cast<ACCESS_ALLOWED_ACE*>(entry);
    const BYTE type = grant.Header.AceType;
    if (type != ACCESS_DENIED_ACE_TYPE && (type != ACCESS_ALLOWED_ACE_TYPE || !user.trusts(&grant.SidStart)))
      access.of_others |= grant.Mask;
  }
  return access;
}

/// A link counts as itself.
Descriptor open_to_inspect(const fs::path& path) {
  return open_existing(path, GENERIC_READ, FILE_FLAG_OPEN_REPARSE_POINT);
}

bool is_link(const Descriptor& file) {
  FILE_ATTRIBUTE_TAG_INFO info{};
  return GetFileInformationByHandleEx(handle_of(file), FileAttributeTagInfo, &info, sizeof info) &&
         (info.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
         IsReparseTagNameSurrogate(info.ReparseTag);
}

void make_folders(const fs::path& path, SECURITY_ATTRIBUTES& security) {
  const auto make = [&] { return CreateDirectoryW(path.c_str(), &security) || last_error_is_presence(); };
  if (make()) return;
  if (GetLastError() == ERROR_PATH_NOT_FOUND && path.has_relative_path()) {
    make_folders(path.parent_path(), security);
    if (make()) return;
  }
  fail("it cannot be made: {}", last_error());
}

}  // namespace

std::string user_id() { return User().text(); }

void make_private_folder(const fs::path& path) {
  const User user;
  const LocalMemory rule = user.sole_access();
  SECURITY_ATTRIBUTES security{sizeof security, rule.get(), FALSE};
  const fs::path name = of_any_length(path);
  make_folders(name, security);
  const Descriptor folder = open_to_inspect(name);
  const std::optional<FileStatus> status = status_of(folder);
  if (!status) fail("it cannot be opened: {}", last_error());
  require(status->kind == FileStatus::Kind::kFolder && !is_link(folder), "it is a link or a file");
  const Access access = access_to(folder, user);
  require(access.is_owner_trusted, "it belongs to another user, or its drive keeps no owners");
  if (access.of_others == 0) return;
  SetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, rule.get());
  require(!access_to(folder, user).lets_others_write(), "other users may write to it");
}

void require_safe_mappings() {}

uint64_t room_in(const fs::path& folder) {
  std::error_code unknown;  // Then there seems to be no end of room.
  return fs::space(of_any_length(folder), unknown).available;
}

// Windows does not promise that a write through a mapping ever stamps the file.
bool identity_follows_content(const fs::path& /*path*/, const FileIdentity& /*identity*/) { return false; }

std::string_view build_id() { return Image(own_module()).build_id(); }

Descriptor PrivateFile::open_if_private(const fs::path& path) {
  Descriptor file = open_to_inspect(path);
  if (!file.is_open() || is_link(file)) return Descriptor();
  const Access access = access_to(file, User());
  return access.is_owner_trusted && !access.lets_others_write() ? std::move(file) : Descriptor();
}

void PrivateFile::expect_reads(size_t size) const {
  WIN32_MEMORY_RANGE_ENTRY range{const_cast<char*>(bytes().data()), std::min(size, bytes().size())};
  if (size > 0) PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

}  // namespace sardonyx::os
