import subprocess
import sys

import psutil
import pytest

from netlet.errors import InputError
from netlet.utils import memory
from netlet.utils.memory import format_size, resolve_memory_limit


@pytest.mark.parametrize(
    ("size", "expected_bytes"),
    [("1GB", 10**9), ("1.5 gb", 15 * 10**8), ("2GiB", 2**31), ("500M", 5 * 10**8), ("64kB", 64000), (7, 7)],
)
def test_memory_limit_parses_decimal_and_binary_units(size, expected_bytes):
    assert resolve_memory_limit(size) == expected_bytes


@pytest.mark.parametrize("size", ["4", "0GB", "-1GB", "lots", "", "1,5GB", 0])
def test_memory_limit_requires_positive_number_and_unit(size):
    with pytest.raises(InputError, match="such as 500MB"):
        resolve_memory_limit(size)


SLURM_JOB = "system.slice/slurmstepd.scope/job_7"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"memory.max": "max"}, None),
        ("0::/", {"memory.max": "1000000"}, 500_000),
        (f"0::/{SLURM_JOB}", {f"{SLURM_JOB}/memory.max": "4000"}, 2000),
        (
            f"0::/{SLURM_JOB}/step_0",
            {f"{SLURM_JOB}/memory.max": "4000", f"{SLURM_JOB}/step_0/memory.max": "max"},
            2000,
        ),
        ("0::/a.service", {"a.service/memory.max": "9000", "a.service/memory.high": "6000"}, 3000),
        ("0::/a.service", {"b.service/memory.max": "9000"}, None),
        ("5:cpu:/other\n4:memory:/slurm/job_7\n0::/", {"memory/slurm/memory.limit_in_bytes": "800"}, 400),
        ("4:memory:/docker/not-mounted", {"memory/memory.limit_in_bytes": "800"}, 400),
        (None, {}, None),
    ],
)
def test_default_is_half_of_smallest_cgroup_limit(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "read_resource_limits", list)
    for name, content in (files | ({"cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert resolve_memory_limit(None) == (expected or psutil.virtual_memory().total // 2)


@pytest.mark.skipif(not psutil.LINUX, reason="resource limits are read only on Linux")
def test_default_is_half_of_address_space_limit():
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9));"
        "from netlet.utils.memory import resolve_memory_limit; print(resolve_memory_limit(None))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script])) == 5 * 10**8


def test_format_size_uses_decimal_units():
    assert [*map(format_size, [0, 12, 999_900, 1.5e9, 2.56e12])] == [
        "0 B",
        "12 B",
        "1 MB",
        "1.5 GB",
        "2.56 TB",
    ]
