import base64
import json
import queue
import re

import numpy as np
import pytest
from conftest import discs

import cubelens


def call(viewer, name, *parameters):
    """As the page in the cell does it."""
    answers = queue.Queue()
    viewer.send = lambda content, buffers: answers.put((content, buffers[0]))
    request = json.dumps({"id": "only", "name": name, "parameters": parameters})
    viewer._handle_custom_msg({"number": 7, "request": request}, [])
    content, answer = answers.get(timeout=60)
    assert content == {"number": 7}
    end = 4 + int.from_bytes(answer[:4], "little")
    head = json.loads(answer[4:end])
    return np.frombuffer(answer[end:], "<f4").reshape(head["shape"]) if "shape" in head else head


def test_a_scan_is_shown_as_it_is_reconstructed(scan_file, device):
    viewer = cubelens.view(scan_file, filter="hann", skip=[3], device=device)
    given = call(viewer, "given")["result"]
    assert given["options"] == {"filter": "hann"} and given["source"] == {"skip": ["3..4"]}
    expected = cubelens.reconstruct(scan_file, filter="hann", skip=[3], device=device)
    np.testing.assert_array_equal(call(viewer, "slice", {"filter": "hann", "row": 2}), expected[2])
    viewer.close()
    assert "stopped" in call(viewer, "slice")["error"]


def test_an_array_is_a_volume_unless_it_has_a_scans_keywords():
    volume = np.arange(60.0).reshape(3, 4, 5)
    cut = call(cubelens.view(volume, device="cpu"), "cut", {}, {"axis": 1, "place": 2})
    np.testing.assert_array_equal(cut, volume[:, 2])
    assert call(cubelens.view(discs(), center=33.25, device="cpu"), "slice").shape == (64, 64)
    with pytest.raises(TypeError, match="fliter"):
        cubelens.view(discs(), fliter="hann", device="cpu")


def test_the_array_behind_a_viewer_is_not_replaced(tmp_path):
    np.save(path := tmp_path / "scan.npy", discs())
    viewer = cubelens.view(np.load(path, mmap_mode="r"), as_volume=False, device="cpu")
    assert "scan.npy" in call(viewer, "write", {}, {"output": str(path)})["error"]
    np.testing.assert_array_equal(np.load(path), discs())


def test_the_cells_page_holds_every_module_that_it_imports():
    page = cubelens.view(np.ones((2, 2, 2)), device="cpu").page
    modules = json.loads(re.search(r'"importmap">(.*?)</script>', page)[1])["imports"]
    scripts = "".join(base64.b64decode(url.split(",")[1]).decode() for url in modules.values())
    imported = set(re.findall(r'^(?:import .*|\}) from "(.*)";$', scripts, re.MULTILINE))
    assert len(imported) > 15 and imported <= modules.keys()
    assert not re.search(r'(src|href)="[^d#?]', page)


def test_a_scan_tells_what_it_holds(scan_file):
    facts = "90 projections of 5 × 64 u16, 0° to 178°, a flat, a dark, 1.3 µm>"
    assert repr(cubelens.open_scan(scan_file)).endswith(f"scan.h5': {facts}")
