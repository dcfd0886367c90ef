import pytest

from pgterm import machine

GROUPS = {
    "nested": (
        "0::/slurm/job_1/step_0",
        {"slurm/job_1/cpu.max": "100000 100000", "slurm/job_1/step_0/cpu.max": "max 100000"},
        {"slurm/memory.max": "5000", "slurm/job_1/memory.max": "max"},
    ),
    "container": ("0::/", {"cpu.max": "150000 100000"}, {"memory.max": "5000"}),
    "version 1": (
        "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n1:name=systemd:/",
        {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
        {"memory/docker/a/memory.limit_in_bytes": "5000"},
    ),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_cores_and_memory_keep_to_a_control_groups_limits(kind, tmp_path, monkeypatch):
    membership, cores, memory = GROUPS[kind]
    for name, text in (cores | memory | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    assert (machine.usable_cores(), machine.memory_bytes()) == (1, 5000)


def test_cores_keep_to_what_slurm_gave(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert machine.usable_cores() == 1
