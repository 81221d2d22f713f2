"""`sardonyx cache`."""

import sardonyx
from model_cache import answer, embedder, entries, save
from systems import IS_WINDOWS


def test_lists_and_clears_the_cache_and_nothing_else(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SARDONYX_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("COLUMNS", "300")
    path = save(embedder(), tmp_path / "model.onnx")
    session = sardonyx.InferenceSession(path)
    expected = answer(session)
    (entry,) = entries(tmp_path)
    (notes := entry.parent / "notes.txt").write_text("mine")

    assert f"{path} 3.22 MB just now" in cli("cache").rows
    listed = cli("cache", "list", "--json").json
    assert (listed["folder"], listed["limit_bytes"]) == (str(entry.parent), 10**10)
    assert (listed["entries"][0]["name"], listed["entries"][0]["label"]) == (entry.name, str(path))

    assert cli("cache", "clear").out.startswith("Removed 3.2")
    # Windows keeps a mapped file under another name until its session ends.
    assert IS_WINDOWS or list(entry.parent.iterdir()) == [notes]
    assert cli("cache", "--json").json["entries"] == []
    assert answer(session) == expected
    del session
    assert list(entry.parent.iterdir()) == [notes]


def test_a_cache_must_be_named_but_need_not_exist(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("SARDONYX_CACHE_DIR", raising=False)
    assert "Set SARDONYX_CACHE_DIR" in cli("cache", status=1).err
    for action in ("list", "clear"):
        assert cli("cache", action, "--dir", "new", "--json").json["bytes"] == 0
    assert not (tmp_path / "new").exists()
