"""What changes a tag, and what does not."""

import os
import platform
import shutil

import pytest
from tools.build_image.recipe import TAG, snapshot


@pytest.fixture
def tag(tool):
    return lambda *arguments: tool("tag", *arguments).lines[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda context: (context / "payload").write_text("version 2"),
        lambda context: (context / "payload").rename(context / "other"),
        lambda context: (context / "payload").chmod(0o755),
        lambda context: (context / "empty").mkdir(),
        lambda context: (context / "link").symlink_to("nowhere"),
        lambda context: (context / os.fsdecode(b"\xff\n")).touch(),
        lambda context: (context / "Containerfile").write_text("FROM scratch\n"),
    ],
    ids=["content", "name", "executable", "folder", "link", "odd name", "ignored Containerfile"],
)
def test_each_input_changes_the_tag(context, tag, change):
    (context / ".containerignore").write_text("Containerfile")
    before = tag()
    change(context)
    assert TAG.fullmatch(before)
    assert tag() != before


def test_architectures_have_their_own_tags(tag, monkeypatch):
    before = tag()
    monkeypatch.setattr(platform, "machine", lambda: "another")
    assert tag() != before


def test_another_checkout_has_the_same_tag(context, tag, tmp_path):
    clone = shutil.copytree(context, tmp_path / "clone")
    (clone / "payload").chmod(0o600)
    os.utime(clone / "payload", (0, 0))
    assert tag("--context", clone) == tag()


def test_only_declared_arguments_change_the_tag(tool, tag, monkeypatch):
    assert (
        len({tag(), tag("--build-arg=FLAVOUR=a"), tag("--build-arg=FLAVOUR=b"), tag("--build-arg=FLAVOUR=")})
        == 4
    )
    assert tag("--build-arg=FLAVOR=a", "--build-arg=https_proxy=p", "--unhashed-arg=FLAVOUR=a") == tag()
    assert "Leaving out the build argument FLAVOR" in tool("tag", "--build-arg=FLAVOR=a").err
    monkeypatch.setenv("FLAVOUR", "a")
    assert tag("--build-arg=FLAVOUR") == tag("--build-arg=FLAVOUR=a")


@pytest.mark.parametrize(
    ("text", "declares"),
    [
        ("\ufeffARG X\r\nFROM scratch\r\n", True),
        ("FROM scratch\n\targ A=1 X=2", True),
        ("ARG A=1 \\\n  # why\n\n  X", True),
        ("# escape=`\nARG A `\n X", True),
        ("# ARG X\nARG XY A=X\nENV X=1", False),
    ],
)
def test_the_spellings_of_arg(context, tag, text, declares):
    (context / "Containerfile").write_text(text)
    assert (tag("--build-arg=X=1") != tag()) == declares


FILES = {"a.md", "b.txt", "docs/c.md", "docs/deep/d.md", "docs/e.txt", "x+y"}


@pytest.mark.parametrize(
    ("patterns", "left_out"),
    [
        ("*.md", {"a.md"}),
        ("**/*.md", {"a.md", "docs/c.md", "docs/deep/d.md"}),
        ("*/*.md", {"docs/c.md"}),
        ("\ufeff /docs/ \r\n# b.txt\r\n", {"docs/c.md", "docs/deep/d.md", "docs/e.txt"}),
        ("docs\n!docs/deep", {"docs/c.md", "docs/e.txt"}),
        ("*\n!**/*.md\na.md", {"a.md", "b.txt", "docs/e.txt", "x+y"}),
        ("[^b].??\n./x+y", {"a.md", "x+y"}),
    ],
)
def test_ignored_files_reach_neither_the_tag_nor_the_build(context, tag, tmp_path, patterns, left_out):
    for name in FILES:
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        (context / name).touch()
    (context / ".dockerignore").write_text(patterns)
    (tmp_path / "copy").mkdir()
    recipe = snapshot(context, None, {}, tmp_path / "copy")
    assert {name for name in FILES if not (recipe.context / name).exists()} == left_out
    for name in left_out:
        (context / name).write_text("changed")
    assert tag() == recipe.tag


def test_the_most_specific_ignore_file_counts(context, tag):
    plain = tag()
    (context / ".dockerignore").write_text("payload")
    assert tag() != plain
    (context / ".containerignore").write_text("# Nothing.")
    assert tag() == plain
    (context / "Containerfile.containerignore").write_text("Containerfile.*\npayload")
    assert tag() != plain


def test_bad_inputs_are_named(context, tool):
    assert "is not a folder" in tool("tag", "--context", context / "payload", status=1).err
    os.mkfifo(context / "pipe")
    assert "pipe is not a file" in tool("tag", status=1).err
    (context / ".containerignore").write_text("pipe\n[a")
    assert ".containerignore:2: '[a' is not a valid pattern" in tool("tag", status=1).err
    (context / "Containerfile").unlink()
    assert "no Containerfile or Dockerfile" in tool("tag", status=1).err
