"""Thread and memory limits, read from folders laid out as Linux lays out /sys and /proc."""

import os
import subprocess
from math import inf

import pytest

CPU = "sys/devices/system/cpu/cpu"


@pytest.fixture
def machine(build, tmp_path):
    def read(files, cpus=(0,)):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        words = subprocess.check_output([build / "tests/base/drive_machine", tmp_path, *map(str, cpus)])
        return tuple(map(float, words.split()))

    return read


def test_a_bare_system_has_no_limits(machine):
    assert machine({}, range(4)) == (4, inf, inf)


def test_hyperthreads_count_once(machine):
    files = {f"{CPU}{n}/topology/thread_siblings_list": f"{n % 4},{n % 4 + 4}" for n in range(8)}
    assert machine(files, range(8))[0] == 4
    assert machine(files, [0, 4, 5])[0] == 2


def test_intel_efficiency_cores_are_used_only_when_alone(machine):
    files = {f"{CPU}{n}/topology/thread_siblings_list": f"{n & ~1}-{n | 1}" for n in range(4)}
    files["sys/devices/cpu_atom/cpus"] = "4-11"
    assert machine(files, range(12))[0] == 2
    assert machine(files, [5, 6, 7])[0] == 3


def test_arm_little_cores_are_left_out(machine):
    files = {f"{CPU}{n}/cpu_capacity": str(c) for n, c in enumerate([380, 380, 380, 380, 860, 860, 1024])}
    assert machine(files, range(7))[0] == 3


def test_cgroup_2_takes_the_tightest_ancestor(machine):
    files = {
        "proc/self/cgroup": "0::/team/job",
        "sys/fs/cgroup/team/cpu.max": "250000 100000",
        "sys/fs/cgroup/team/memory.max": "max",
        "sys/fs/cgroup/team/job/cpu.max": "max 100000",
        "sys/fs/cgroup/team/job/memory.max": "500000",
    }
    assert machine(files)[1:] == (2.5, 500000)


def test_cgroup_1_in_a_container_that_sees_only_its_own_group(machine):
    files = {
        "proc/self/cgroup": "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "150000",
        "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "50000",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "64000",
    }
    assert machine(files)[1:] == (3, 64000)
    assert machine({"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1"})[1] == inf


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity masks")
def test_the_affinity_mask_bounds_the_threads(build):
    one = {min(os.sched_getaffinity(0))}
    driver = build / "tests/base/drive_machine"
    assert subprocess.check_output([driver], preexec_fn=lambda: os.sched_setaffinity(0, one)) == b"1\n"
