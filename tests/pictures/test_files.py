"""A save replaces its file whole, or leaves it as it was."""

import errno
import os
import stat

import pytest

import autograd_core as ac

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")


@pytest.fixture(params=["bytes", "picture", "explanation"])
def case(request, tmp_path):
    """A way to save, and an existing file that it can save over."""
    root = ac.Value(2.0, "w") * 3
    save, name = {
        "bytes": (lambda path: ac.files.replace(path, b"new"), "old.bin"),
        "picture": (ac.draw(root).save, "old.dot"),
        "explanation": (ac.explain(root).save, "old.txt"),
    }[request.param]
    (tmp_path / name).write_bytes(b"old")
    return save, tmp_path / name


def is_untouched(path):
    return path.read_bytes() == b"old" and os.listdir(path.parent) == [path.name]


def test_a_new_file_has_the_content_and_the_usual_mode(tmp_path):
    (tmp_path / "usual").write_bytes(b"")
    ac.files.replace(tmp_path / "new", b"content")
    assert (tmp_path / "new").read_bytes() == b"content"
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_read_only_file_is_refused(case):
    save, path = case
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=f"read-only.*{path.name}"):
        save(path)
    assert is_untouched(path)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()])
def test_a_failure_part_way_leaves_the_old_file(case, error, monkeypatch):
    def fail(_):
        raise error

    save, path = case
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        save(path)
    assert is_untouched(path)


@posix
def test_links_and_modes_are_kept(case):
    save, path = case
    path.chmod(0o640)
    link = path.with_stem("link")
    link.symlink_to(path.name)
    save(link)
    assert link.is_symlink()
    assert path.read_bytes() != b"old"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@posix
def test_what_is_no_file_is_refused_by_name(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match=r"Not a regular file.*pipe"):
        ac.files.replace(tmp_path / "pipe", b"new")
    with pytest.raises(IsADirectoryError):
        ac.files.replace(tmp_path, b"new")
    with pytest.raises(FileNotFoundError, match=r"missing.weights"):
        ac.files.replace(tmp_path / "missing" / "weights", b"new")
    assert os.listdir(tmp_path) == ["pipe"]
