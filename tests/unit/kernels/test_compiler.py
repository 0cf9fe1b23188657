"""Kernel compilation and the disk cache, observed from subprocesses."""

import os
import shutil
import sys
import time
from pathlib import Path
from subprocess import PIPE, Popen
from types import SimpleNamespace

import pytest

import netlet
from netlet.kernels import cache, vector_math
from netlet.kernels.activations import ACTIVATION_CODES

SIGMOID_OF_ZERO = f"""
import numpy as np
from netlet.kernels.activations import apply_activation
from netlet.kernels.compiler import Kernel

y = np.zeros((1, 16), np.float32)
apply = Kernel(apply_activation.function, is_entry_point=True).get_callable("float32")
apply(y, y, {ACTIVATION_CODES["sigmoid"]})
print(y[0, 0])
"""


def start_python(script, **environment):
    """Start a Python subprocess that runs `script`, with additional environment variables."""
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return Popen([sys.executable, "-c", script], env=environment, stdout=PIPE, stderr=PIPE, text=True)


def wait_for_output(process):
    """Assert that `process` succeeds, and return its stripped stdout and its stderr."""
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout.strip(), stderr


def run_python(script, **environment):
    """Run `script` in a subprocess, and return its stripped stdout."""
    return wait_for_output(start_python(script, **environment))[0]


def test_editing_a_callee_invalidates_the_cached_kernel(tmp_path):
    package_copy = shutil.copytree(
        Path(netlet.__file__).parent, tmp_path / "netlet", ignore=shutil.ignore_patterns("*.pyc")
    )
    environment = {
        "PYTHONPATH": tmp_path,
        "NETLET_CACHE_DIR": tmp_path / "cache",
        "PYTHONDONTWRITEBYTECODE": 1,
    }
    assert run_python(SIGMOID_OF_ZERO, **environment) == "0.5"
    callee_path = package_copy / "kernels" / Path(vector_math.__file__).name
    source = callee_path.read_text("utf-8")
    callee_path.write_text(source.replace("coefficients), 1.0)", "coefficients), 3.0)"), "utf-8")
    assert run_python(SIGMOID_OF_ZERO, **environment) == "0.25"


def test_concurrent_cold_starts_log_compilation_and_write_one_valid_cache_file(tmp_path):
    processes = [start_python(SIGMOID_OF_ZERO, NETLET_CACHE_DIR=tmp_path) for _ in range(2)]
    outputs, logs = zip(*map(wait_for_output, processes), strict=True)
    assert outputs == ("0.5", "0.5")
    assert max(log.count("compiling kernels") for log in logs) == 1
    assert wait_for_output(start_python(SIGMOID_OF_ZERO, NETLET_CACHE_DIR=tmp_path)) == ("0.5", "")
    assert len([*tmp_path.glob("*/*")]) == 1


def test_corrupt_cache_file_is_recompiled_and_replaced(tmp_path):
    run_python(SIGMOID_OF_ZERO, NETLET_CACHE_DIR=tmp_path)
    (cache_path,) = tmp_path.glob("*/*")
    original = cache_path.read_bytes()
    context = SimpleNamespace(refresh=lambda: None)
    bit_flips = [
        original[:index] + bytes([original[index] ^ 4]) + original[index + 1 :]
        for index in range(0, len(original), 997)
    ]
    for corrupt in (b"", original[:100], original[:-1], bytes(len(original)), *bit_flips):
        cache_path.write_bytes(corrupt)
        assert cache.KernelCacheFile(cache_path).load_overload(None, context) is None
    assert run_python(SIGMOID_OF_ZERO, NETLET_CACHE_DIR=tmp_path) == "0.5"
    assert wait_for_output(start_python(SIGMOID_OF_ZERO, NETLET_CACHE_DIR=tmp_path)) == ("0.5", "")


def test_kernel_runs_and_warns_if_cache_directory_is_unwritable(tmp_path):
    (tmp_path / "file").touch()
    output, log = wait_for_output(start_python(SIGMOID_OF_ZERO, NETLET_CACHE_DIR=tmp_path / "file" / "cache"))
    assert output == "0.5"
    assert "Set NETLET_CACHE_DIR" in log


def test_full_disk_leaves_no_partial_cache_file(tmp_path):
    pytest.importorskip("resource")
    script = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))" + SIGMOID_OF_ZERO
    assert run_python(script, NETLET_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1) == "0.5"
    assert not [*tmp_path.glob("*/*")]


def test_cache_cleanup_removes_only_idle_netlet_directories(tmp_path):
    def make_directory(name, idle_days):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "kernel").touch()
        last_use_time = time.time() - idle_days * 86400
        os.utime(tmp_path / name, (last_use_time, last_use_time))
        return name

    make_directory("kernels-" + "a" * 20, cache.MAX_IDLE_DAYS + 1)
    recent = make_directory("kernels-" + "b" * 20, cache.MAX_IDLE_DAYS - 1)
    unrelated = make_directory("kernels-unrelated", 999)
    run_python(SIGMOID_OF_ZERO, NETLET_CACHE_DIR=tmp_path)
    (current,) = set(os.listdir(tmp_path)) - {recent, unrelated}
    make_directory(current, 999)
    run_python(SIGMOID_OF_ZERO, NETLET_CACHE_DIR=tmp_path)  # a cache hit must also count as a use
    cache._remove_idle_directories(tmp_path)
    assert set(os.listdir(tmp_path)) == {current, recent, unrelated}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
def test_child_forked_during_compilation_can_compile(tmp_path):
    fork_script = """
import os, signal, threading, time
from netlet.kernels.compiler import global_compiler_lock

def hold_compiler_lock():
    with global_compiler_lock:
        lock_acquired.set()
        time.sleep(0.3)

lock_acquired = threading.Event()
threading.Thread(target=hold_compiler_lock).start()
lock_acquired.wait()
if os.fork():
    raise SystemExit(os.wait()[1] != 0)
signal.alarm(120)
"""
    assert run_python(fork_script + SIGMOID_OF_ZERO, NETLET_CACHE_DIR=tmp_path) == "0.5"


def test_sigint_in_llvm_callback_raises_keyboard_interrupt_and_allows_retry(tmp_path):
    script = f"""
import signal, sys

def raise_sigint_in_callback(frame, event, _):
    if event == "call" and frame.f_code.co_name == "_raw_object_cache_notify":
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

from netlet.kernels import cache
cache._log_compilation = lambda: sys.setprofile(raise_sigint_in_callback)
try:
    exec({SIGMOID_OF_ZERO!r})
except KeyboardInterrupt:
    print("interrupted")
cache._log_compilation = lambda: None
exec({SIGMOID_OF_ZERO!r})
"""
    assert run_python(script, NETLET_CACHE_DIR=tmp_path).split() == ["interrupted", "0.5"]


def test_new_dense_architecture_causes_no_cache_miss():
    template = """
import numpy as np
from netlet import SGD, Adam, BatchNorm, Dense, Dropout, Network
from netlet.kernels import cache

cache_misses = []
cache._log_compilation = lambda: cache_misses.append(1)
X = np.ones((9, 3), np.float32)
{}
print(len(cache_misses))
"""
    first_fit = "Network([Dense(3, 'relu')], 3).fit(X, X, optimizer=SGD(0.1), batch_size=1).predict(X)"
    run_python(template.format(first_fit))
    later_fits = """
layers = [Dense(70, 'softmax'), Dropout(0.1), BatchNorm('tanh'), Dense(99, 'softmax')]
Network(layers, 3, 'cross_entropy').fit(X, np.arange(9), optimizer=Adam(clip=1)).predict(X)
Network([Dense(99, 'silu'), Dense(3, 'exp')], 3, 'poisson').fit(X, X, optimizer=SGD(0.001), batch_size=1)
"""
    assert run_python(template.format(later_fits)) == "0"


def test_cli_help_does_not_import_numba():
    script = """
import sys, netlet.cli
try:
    netlet.cli.main(["--help"])
finally:
    print("numba" in sys.modules)
"""
    assert run_python(script).endswith("False")


def test_disabled_jit_gives_one_line_error():
    process = start_python("from netlet.cli import main; main(['demo', '--quiet'])", NUMBA_DISABLE_JIT=1)
    (line,) = process.communicate()[1].splitlines()
    assert line.startswith("netlet: error: NUMBA_DISABLE_JIT is set")
    assert process.returncode == 2
