import pytest

from fastml._base import memory

GIB = 2**30


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": GIB}),
        ("0::/jobs/7", {"jobs/memory.max": GIB, "jobs/7/memory.max": "max"}),
        ("0::/jobs/7", {"jobs/memory.max": 2 * GIB, "jobs/7/memory.max": GIB}),
        ("5:cpu:/\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": GIB}),
        ("4:memory:/a/b", {"memory/a/memory.limit_in_bytes": GIB, "memory/a/b/memory.limit_in_bytes": 2**63 - 4096}),
    ],
    ids=["v2", "v2 parent", "v2 own", "v1 container", "v1 parent"],
)
def test_the_least_limit_of_the_control_groups_binds(membership, files, tmp_path, monkeypatch):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    memory.require_memory(0.9 * GIB, "This", "")
    with pytest.raises(MemoryError, match=r"needs 1\.5 GiB, but there are 1\.0"):
        memory.require_memory(1.5 * GIB, "This", "")
