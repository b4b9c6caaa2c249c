"""Saved charts are repeatable, and saving them leaves global settings alone."""

import re
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from xml.etree import ElementTree

import matplotlib
import pytest

import sim
from sim import charts

THREAD_COUNT = 8


def copy_settings():
    """Return `rcParams` and the warning filters. `dict.items` does not resolve the backend."""
    return dict(dict.items(matplotlib.rcParams)) | {"warning filters": list(warnings.filters)}


@contextmanager
def watch_settings():
    """Yield a set, to which another thread adds the name of each setting that it sees changed."""
    initial, changed, stop = copy_settings(), set(), threading.Event()

    def poll_settings():
        while not stop.wait(0.001):
            changed.update(key for key, value in copy_settings().items() if value != initial[key])

    (watcher := threading.Thread(target=poll_settings)).start()
    try:
        yield changed
    finally:
        stop.set()
        watcher.join()
    assert copy_settings() == initial


@pytest.mark.parametrize(
    ("name", "signature"), [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_save_writes_the_format_of_the_suffix(name, signature, results, tmp_path):
    charts.save(results["fit"], tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (tmp_path / name).read_bytes().startswith(signature)


def test_svg_has_text_elements_and_pdf_has_truetype_fonts(results, tmp_path):
    for name in "a.svg", "a.pdf":
        charts.save(results["fit"], tmp_path / name)
    texts = [
        element.text for element in ElementTree.parse(tmp_path / "a.svg").iterfind(".//{*}text")
    ]
    assert "the fitted scenario" in texts
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


@pytest.mark.parametrize("name", ["a.jpg", "a", "png", "a.png.txt"])
def test_other_suffix_raises_input_error(name):
    with pytest.raises(sim.InputError, match=r"End its name with \.png, \.svg or \.pdf"):
        charts.check_format(name)


def test_failed_save_keeps_the_old_file(tmp_path):
    (old := tmp_path / "a.png").write_text("old")
    with pytest.raises(sim.InputError):
        charts.save("not a result", old)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_inline_svg_is_self_contained_and_repeatable(results, tmp_path):
    svgs = [charts.svg(chart, results["sweep"]) for chart in (charts.break_even, charts.heat_map)]
    id_lists = [re.findall(r' id="([^"]+)"', svg) for svg in svgs]
    assert len({*id_lists[0], *id_lists[1]}) == len(id_lists[0]) + len(id_lists[1])
    for svg, ids in zip(svgs, id_lists, strict=True):
        assert ElementTree.fromstring(svg).get("aria-label")
        assert set(re.findall(r'(?:href="|url\()([^")]+)', svg)) == {f"#{id_}" for id_ in ids}
        assert not re.search("http|<style|<image", svg)

    results["sweep"].save(saved := tmp_path / "sweep.json")
    script = (
        "import sim, sys; svg = sim.charts.svg(sim.charts.break_even, sim.load(sys.argv[1]));"
        "assert 'matplotlib.pyplot' not in sys.modules; sys.stdout.buffer.write(svg.encode())"
    )
    run = subprocess.run([sys.executable, "-c", script, saved], capture_output=True, check=True)
    assert run.stdout.decode() == svgs[0]


@pytest.mark.parametrize(
    ("suffix", "temporary_keys"), [("png", set()), ("svg", set()), ("pdf", {"pdf.fonttype"})]
)
def test_concurrent_saves_equal_serial_saves_and_keep_settings(
    suffix, temporary_keys, results, tmp_path
):
    jobs = [*results.values(), sim.sweep(rate="6/h", ttls="15m", engine="exact")]

    def render_job(index):
        charts.save(jobs[index], path := tmp_path / f"{index}.{suffix}")
        return path.read_bytes()

    expected = [render_job(index) for index in range(THREAD_COUNT)]
    with watch_settings() as changed, ThreadPoolExecutor(THREAD_COUNT) as executor:
        actual = list(executor.map(render_job, range(THREAD_COUNT)))
    assert [index for index in range(THREAD_COUNT) if actual[index] != expected[index]] == []
    assert changed <= temporary_keys
