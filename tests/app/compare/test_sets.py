"""However a set is shared out or cut in two, its figures are those of one plain run."""

import os
import subprocess
import sys
import tracemalloc

import hypothesis
import numpy as np
import psutil
import pytest
from hypothesis import strategies as st
from PIL import Image

from quantscope import Comparison, Edit
from quantscope.cancel import Cancel
from quantscope.compare import checkpoint
from quantscope.compare.document import as_document
from quantscope.compare.tasks import MaskCounts, PictureErrors, load_decoder
from quantscope.errors import InputError, OutputError
from tests import graphs

COUNT = 60


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    pictures = graphs.pictures(COUNT)
    (folder / "images").mkdir()
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / "images" / f"{index}.png")
    for damaged in (0, 31):
        (folder / "images" / f"{damaged}.png").write_bytes(b"cut short")
    reference = graphs.saved(graphs.classifier(), folder / "float.onnx")
    feeds = [{"image": graphs.as_unit_input(picture)} for picture in pictures[:4]]
    candidate = graphs.quantized(reference, folder / "int8.onnx", feeds)
    comparison = Comparison(reference, candidate, recipe="unit")
    comparison = comparison.edited([Edit("head", "uint16", 0.001, 30000)])
    given = {"images": folder / "images", "labels": [index % 10 for index in range(COUNT)]}
    return comparison, given, as_document(comparison.measure(**given), per_channel=True)


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert found == (
            pytest.approx(expected, rel=1e-9, abs=1e-12)
            if isinstance(expected, float)
            else expected
        )


def after(count, action):
    """A progress function that acts once, and the list of the samples that it has seen."""
    seen = []

    def progress(score, total):
        seen.append(score.sample.index)
        if len(seen) == count:
            action()

    return progress, seen


def test_processes_give_the_same_figures_though_one_is_killed(case, tmp_path):
    comparison, given, expected = case
    (tmp_path / "head.py").write_text("def read(o): return {'scores': [*o.values()][0]}", "utf-8")
    given = given | {"task": load_decoder(f"{tmp_path / 'head.py'}:read")}
    expected = expected | {"task": expected["task"] | {"read_as": "the decoder read"}}

    def kill_one():
        workers = [p for p in psutil.Process().children() if "popen_loky" in " ".join(p.cmdline())]
        workers[0].kill()

    progress, seen = after(5, kill_one)
    result = comparison.measure(**given, workers=2, progress=progress)
    assert seen == list(range(COUNT))
    assert_same(as_document(result, per_channel=True), expected)


def test_workers_end_with_a_parent_that_is_killed(case):
    script = (
        "import sys, time, quantscope\n"
        "pause = lambda score, _: score.sample.index > 1 and [print(flush=True), time.sleep(99)]\n"
        "comparison = quantscope.Comparison(sys.argv[1], recipe='unit')\n"
        "comparison.measure(sys.argv[2], workers=1, progress=pause)"
    )
    command = [sys.executable, "-c", script, case[0].files[0], case[1]["images"]]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        parent.stdout.readline()
        children = parent.children()
        parent.kill()
        # Each of them holds the pipe open for as long as it lives.
        parent.communicate(timeout=60)
    assert children


def test_a_cluster_gives_the_same_figures_though_a_worker_is_killed(case, tmp_path):
    distributed = pytest.importorskip("distributed")
    comparison, given, expected = case
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        before = set(client.run(os.getpid).values())
        progress, seen = after(5, psutil.Process(min(before)).kill)
        result = comparison.measure(**given, scheduler=cluster.scheduler_address, progress=progress)
        assert min(before) not in client.run(os.getpid).values()
        assert not [name for name in cluster.scheduler.worker_plugins if "quantscope" in name]
    assert seen == list(range(COUNT))
    assert_same(as_document(result, per_channel=True), expected)


def test_an_address_that_is_no_scheduler_is_named(case):
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="No Dask scheduler answers at nonsense://x"):
        case[0].measure(**case[1], scheduler="nonsense://x")


def stopped(case, state, at=20):
    cancel = Cancel()
    return case[0].measure(
        **case[1], resume=state, cancel=cancel, progress=after(at, cancel.request)[0]
    )


def test_a_stopped_run_goes_on_where_it_was(case, tmp_path):
    comparison, given, expected = case
    part = stopped(case, tmp_path / "state")
    assert not part.complete and 19 <= part.images < 30
    progress, seen = after(0, None)
    result = comparison.measure(**given, resume=tmp_path / "state", progress=progress)
    assert seen == list(range(part.images + 1, COUNT))
    assert_same(as_document(result, per_channel=True), expected)
    assert not (tmp_path / "state").exists()


def test_a_run_that_dies_goes_on_from_its_last_save(case, tmp_path, monkeypatch):
    comparison, given, expected = case
    monkeypatch.setattr(checkpoint, "SAVE_EVERY_SECONDS", 0)
    with pytest.raises(ZeroDivisionError):
        comparison.measure(**given, resume=tmp_path / "state", progress=after(9, lambda: 1 / 0)[0])
    progress, seen = after(0, None)
    result = comparison.measure(**given, resume=tmp_path / "state", progress=progress)
    assert seen[0] == 9
    assert_same(as_document(result, per_channel=True), expected)


def test_a_state_serves_only_its_own_run(case, tmp_path):
    comparison, given, _ = case
    state = tmp_path / "state"
    stopped(case, state)
    content = state.read_bytes()
    for other, changes in ((comparison.edited([]), {}), (comparison, {"limit": 50})):
        with pytest.raises(InputError, match="other models, images or settings"):
            other.measure(**given, **changes, resume=state)
    assert state.read_bytes() == content
    state.write_bytes(content[:-9])
    with pytest.raises(InputError, match="damaged"):
        comparison.measure(**given, resume=state)
    state.write_text("my notes")
    with pytest.raises(InputError, match="not the state of a run"):
        comparison.measure(**given, resume=state)
    assert state.read_text() == "my notes"


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """A short run, its state after a stop, and its figures."""
    comparison = Comparison(graphs.classifier(), recipe="unit", precision="fp16")
    given, state = {"images": graphs.pictures(8)}, tmp_path_factory.mktemp("kept") / "state"
    assert not stopped((comparison, given), state, at=1).complete
    return comparison, given, state, state.read_bytes(), as_document(comparison.measure(**given))


@hypothesis.given(start=st.integers(0, 120) | st.integers(0, 10**6), data=st.data())
def test_a_damaged_state_is_refused_or_does_no_harm(kept, start, data):
    comparison, given, state, content, expected = kept
    start %= len(content)
    end = data.draw(st.sampled_from([start, start + 1, start + 50, len(content)]))
    state.write_bytes(damaged := content[:start] + data.draw(st.binary(max_size=3)) + content[end:])
    try:
        result = comparison.measure(**given, resume=state)
    except InputError as error:
        assert str(state) in str(error) and damaged != content
        assert state.read_bytes() == damaged
    else:
        assert_same(as_document(result), expected)


def test_a_name_that_is_not_utf_8_is_kept(kept, tmp_path):
    comparison, given = kept[0], {"images": [tmp_path / "caf\udce9.png", *kept[1]["images"]]}
    assert not stopped((comparison, given), tmp_path / "state", at=2).complete
    result = comparison.measure(**given, resume=tmp_path / "state")
    assert result.images == 8 and result.skipped[0].image.endswith(r"caf\udce9.png")


def test_a_full_disk_does_not_end_the_run(kept, tmp_path, monkeypatch):
    def full(path):
        raise OutputError("The disk is full.")

    comparison, given, *_, expected = kept
    monkeypatch.setattr(checkpoint, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "replacing", full)
    assert_same(as_document(comparison.measure(**given, resume=tmp_path / "state")), expected)
    part = stopped((comparison, given), tmp_path / "state", at=1)
    assert part.images and part.notes[-1].endswith("later run. The disk is full.")


@pytest.mark.parametrize(
    ("task", "channels", "kind"), [("masks", 4, MaskCounts), ("image", 3, PictureErrors)]
)
def test_other_tasks_resume_too(tmp_path, task, channels, kind):
    net = graphs.Net()
    model = net.model(net.node("Sigmoid", net.conv(net.input(), 3, channels)))
    comparison = Comparison(model, recipe="unit", precision="fp16")
    given = {"images": graphs.pictures(30), "task": task}
    expected = comparison.measure(**given)
    assert isinstance(expected.task.figures, kind)
    assert not stopped((comparison, given), tmp_path / "state", at=5).complete
    assert_same(
        as_document(comparison.measure(**given, resume=tmp_path / "state")), as_document(expected)
    )


def test_memory_does_not_grow_with_the_images():
    comparison = Comparison(
        graphs.classifier(shape=(1, 3, 64, 64)), recipe="unit", precision="fp16"
    )
    picture = graphs.pictures(1, (64, 64))[0]
    comparison.measure([picture] * 3)

    def peak(count):
        tracemalloc.start()
        comparison.measure([picture] * count)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # Keeping only each input would add 49 kB an image.
    assert peak(110) - peak(10) < 100 * np.float32(0).nbytes * picture.size / 10
