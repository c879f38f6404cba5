import os
import subprocess
import sys

import pytest

from runner.builds.store import Store
from runner.builds.tree import Tree
from runner.sandboxes import files


def test_a_change_of_the_same_size_within_a_second_gets_new_bytecode(tmp_path):
    tree, seen = Tree(None), []
    for text in (b"X = 1", b"X = 2", b"X = 1"):
        tree.sync(tmp_path, {"m.py": text})
        command = [sys.executable, "-X", f"pycache_prefix={tmp_path.parent}/pyc", "-c", "import m; print(m.X)"]
        seen.append(subprocess.check_output(command, env={}, text=True).strip())
    assert seen == ["1", "2", "1"]


def test_a_tree_is_mended_without_following_the_links_that_a_run_left(tmp_path):
    root, outside, tree = tmp_path / "tree", tmp_path / "outside", Tree(None)
    root.mkdir()
    outside.mkdir()
    (outside / "a.py").write_text("precious")
    tree.sync(root, {"pkg/a.py": b"1", "b.py": b"1"})
    subprocess.run(
        f"rm -r pkg b.py; ln -s {outside} pkg; ln -s {outside}/a.py b.py; mkdir junk", shell=True, cwd=root, check=True
    )
    tree.sync(root, {"pkg/a.py": b"2", "b.py": b"1", "../escape": b"", "pkg/a.py/below": b""})
    assert [(root / name).read_text() for name in ("pkg/a.py", "b.py")] == ["2", "1"]
    assert (outside / "a.py").read_text() == "precious" and sorted(os.listdir(root)) == ["b.py", "pkg"]
    assert not (tmp_path / "escape").exists()


def test_only_small_regular_files_come_out_of_a_sandbox(tmp_path):
    (tmp_path / "file").write_text("12345")
    (tmp_path / "link").symlink_to("file")
    (tmp_path / "folder").symlink_to(".")
    os.mkfifo(tmp_path / "pipe")
    assert [files.read(tmp_path, name, 5) for name in ("file", "link", "folder/file", "pipe")] == [
        b"12345",
        None,
        None,
        None,
    ]
    assert files.read(tmp_path, "file", 4) is None and list(files.regular_files(tmp_path)) == ["file"]


def test_the_store_drops_what_was_unused_for_longest_but_never_what_is_in_use(tmp_path):
    def use(key):
        store = Store(tmp_path, 250)
        return store, store.entry(key, lambda folder: (folder / "f").write_bytes(b"x" * 100))

    (_holder, held), (idle_store, idle) = use("held"), use("idle")
    idle_store.close()
    assert (use("new")[1].exists(), held.exists(), idle.exists()) == (True, True, False)


def test_a_build_killed_half_way_leaves_no_entry(tmp_path):
    fill = "lambda folder: ((folder / 'half').touch(), os.kill(os.getpid(), 9))"
    script = (
        f"import os, pathlib; from runner.builds.store import Store; Store(pathlib.Path('s'), 9).entry('k', {fill})"
    )
    with pytest.raises(subprocess.CalledProcessError, match="SIGKILL"):
        subprocess.run([sys.executable, "-c", script], check=True)
    assert os.listdir(Store(tmp_path / "s", 9).entry("k", lambda folder: (folder / "whole").touch())) == ["whole"]


def test_a_swapped_folder_is_noticed_even_if_its_parents_time_was_put_back(tmp_path):
    root, outside, tree = tmp_path / "tree", tmp_path / "outside", Tree(None)
    root.mkdir()
    outside.mkdir()
    tree.sync(root, {"pkg/a.py": b"1"})
    was_ns = root.stat().st_mtime_ns
    subprocess.run(f"rm -r pkg; ln -s {outside} pkg", shell=True, cwd=root, check=True)
    os.utime(root, ns=(was_ns, was_ns))
    tree.sync(root, {"pkg/a.py": b"2"})
    assert (os.listdir(outside), (root / "pkg/a.py").read_text()) == ([], "2")
