"""Errors, warnings, threads, signals, forks, the command, the stubs and the manual."""

import json
import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import CENTER, COMMAND, counts, discs

import cubelens

PLANE = np.ones((8, 9))
VAST = np.broadcast_to(np.uint8(0), (2, 1 << 14, 1 << 16))


def python(source, **more):
    return subprocess.run(
        [sys.executable, "-c", source],
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
        **more,
    )


@pytest.mark.parametrize(
    "call, kind, words",
    [
        (lambda: cubelens.reconstruct(discs(), remove_ring=True), TypeError, "'remove_rings'"),
        (lambda: cubelens.reconstruct(discs(), colums=(1, 9)), TypeError, "'columns'"),
        (lambda: cubelens.open_scan(discs(), rows=(1, 2)), TypeError, "'rows'"),
        (lambda: cubelens.reconstruct(discs(), ring_size=5000), ValueError, "^ring_size: 5000"),
        (lambda: cubelens.reconstruct(discs(), filter="soft"), ValueError, "^filter: .*hann"),
        (lambda: cubelens.reconstruct(discs(), center="left"), ValueError, "^center"),
        (lambda: cubelens.reconstruct(discs(), center=np.nan), ValueError, "^center: nan"),
        (lambda: cubelens.reconstruct(discs(), rows=slice(0, 4, 2)), ValueError, "no step"),
        (lambda: cubelens.reconstruct(discs(), angles=np.arange(7)), ValueError, "7 angles"),
        (lambda: cubelens.reconstruct(np.ones(5)), ValueError, r"\(5,\)"),
        (lambda: cubelens.reconstruct("absent.h5"), FileNotFoundError, "absent.h5"),
        (lambda: cubelens.reconstruct(discs(), "0..90", strict=True), cubelens.Error, "angle-gap"),
        (lambda: cubelens.normalize(discs(), PLANE), ValueError, "^flat"),
        (lambda: cubelens.blur(PLANE), ValueError, "^sigma"),
        (lambda: cubelens.blur(PLANE + 1j, 1), TypeError, "complex128"),
        (lambda: cubelens.blur(PLANE.astype(object), 1), TypeError, "object"),
        (lambda: cubelens.blur(PLANE[:0], 1), ValueError, "empty"),
        (lambda: cubelens.blur(np.ma.masked_equal(PLANE, 1), 1), ValueError, "masked"),
        (lambda: cubelens.blur(PLANE, 1, device="gpu"), ValueError, "^device"),
        (lambda: cubelens.register(PLANE, PLANE.T), ValueError, r"\(9, 8\)"),
        (lambda: cubelens.reconstruct(VAST), MemoryError, "a volume of"),
        (lambda: cubelens.fft.fft(PLANE, n=1 << 45, device="cpu"), MemoryError, "large"),
    ],
)
def test_bad_input_names_its_cause(call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, cubelens.Error) and isinstance(copy, kind)
    assert (copy.kind, str(copy)) == (caught.value.kind, str(caught.value))


def test_a_warning_has_its_kind_and_the_callers_line():
    with pytest.warns(cubelens.Warning, match="`flat`") as caught:
        cubelens.reconstruct(counts(discs()), center=CENTER, auto=False)
    assert pickle.loads(pickle.dumps(caught[0].message)).kind == "no-flat"
    assert caught[0].filename == __file__


def test_threads_share_a_device_and_its_plans(device):
    pictures = list(np.random.default_rng(1).random((24, 30, 40), "f4"))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: cubelens.blur(each, 2, device=device), pictures))
    cubelens.clear_cache()
    assert np.array_equal(results, cubelens.blur(np.array(pictures), 2, device=device))


@pytest.mark.skipif(os.name != "posix", reason="it needs fork and signals")
def test_an_interrupt_stops_a_long_call_and_a_fork_is_told(tmp_path):
    done = python(
        """
import os, signal, sys, numpy, cubelens
class Terminal:
    is_fresh = True
    isatty = flush = lambda _: True
    def write(self, text):
        sys.__stderr__.write(text)
        if self.is_fresh and "slices" in text:
            self.is_fresh = False
            os.kill(os.getpid(), signal.SIGINT)
sys.stderr = Terminal()
signal.signal(signal.SIGINT, signal.default_int_handler)
endless = numpy.broadcast_to(numpy.float32(0), (300, 1_000_000, 256))
try:
    cubelens.reconstruct(endless, center=128, roi=(0, 0, 1, 1), output="v.npy", device="cpu")
except KeyboardInterrupt:
    print("stopped", os.listdir(), flush=True)
if os.fork() == 0:
    try:
        cubelens.blur(endless[0, :9], 1)
    except cubelens.Error as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
""",
        cwd=tmp_path,
    )
    assert re.match(r"stopped \[\]\n.*spawn", done.stdout), done.stderr
    assert "/1000000 slices" in done.stderr


def test_the_command_is_installed_and_agrees(scan_file, tmp_path):
    words = [COMMAND, "recon", scan_file, "-o", tmp_path / "v.npy", "--backend", "cpu", "--json"]
    theirs = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    expected = np.load(tmp_path / "v.npy")
    ours = cubelens.reconstruct(scan_file, output=tmp_path / "v.npy", device="cpu")
    assert ours | {"seconds": 0} == theirs | {"seconds": 0}
    assert np.array_equal(cubelens.reconstruct(scan_file, device="cpu"), expected)
    refused = subprocess.run(
        [COMMAND, "info", "absent.h5"], capture_output=True, text=True, check=False
    )
    assert refused.returncode == 1 and refused.stderr.startswith("error: absent.h5")


def test_the_stubs_are_the_extensions(tmp_path):
    words = [sys.executable, "-m", "mypy.stubtest", "cubelens._native"]
    done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert done.returncode == 0, done.stdout
