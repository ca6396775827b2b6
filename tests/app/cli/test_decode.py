import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from quantscope.cli.decode import decode
from quantscope.errors import InputError, OutputError
from tests.real_data import DATA, needs_data

app = typer.Typer()
app.command()(decode)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


@pytest.fixture
def files(tmp_path):
    values = np.random.default_rng(0).uniform(-3, 9, (1, 5, 6, 7)).astype(np.float32)
    np.save(tmp_path / "reference.npy", values)
    codes = (np.rint(values / 0.05) + 64).astype(np.uint8)
    codes.transpose(0, 2, 3, 1).tofile(tmp_path / "out.bin")
    real = (codes - 64.0) * 0.05
    return tmp_path / "out.bin", tmp_path / "reference.npy", tmp_path / "real.npy", real


def test_a_bare_buffer_comes_out_in_the_references_layout(files):
    dump, reference, out, real = files
    printed = run(dump, "--like", reference, "--out", out)
    np.testing.assert_allclose(np.load(out), real, atol=2e-3)
    assert "uint8, NHWC" in printed
    assert "(q − 64) × " in printed and "(q − 64) / " in printed and "(q + (-64))" in printed


@pytest.mark.parametrize("stated", ["tidl 20 64", "qnn 0.05 -64", "onnx 0.05 64"])
def test_stated_parameters_follow_their_convention(files, stated):
    dump, _, out, real = files
    convention, scale, point = stated.split()
    described = ["--type", "u8", "--shape", "1x6x7x5", "--convention", convention]
    run(dump, *described, "--scale", scale, f"--zero-point={point}", "--out", out)
    np.testing.assert_allclose(np.load(out), real.transpose(0, 2, 3, 1), rtol=1e-6)


def test_nothing_is_written_for_noise_or_over_an_input(files):
    dump, reference, out, _ = files
    with pytest.raises(OutputError, match="one of the inputs"):
        run(dump, "--like", reference, "--out", reference)
    dump.write_bytes(np.random.default_rng(1).bytes(210))
    with pytest.raises(InputError, match="No reading fits"):
        run(dump, "--like", reference, "--out", out)
    with pytest.raises(InputError, match="--like, or --type"):
        run(dump, "--out", out)
    assert not out.exists()


def test_one_of_several_tensors_is_chosen_by_name(tmp_path):
    np.savez(tmp_path / "all.npz", a=np.ones(2), b=np.zeros(3))
    with pytest.raises(InputError, match=r"holds a, b\. Choose one with --tensor"):
        run(tmp_path / "all.npz")
    run(tmp_path / "all.npz", "--tensor", "b", "--out", tmp_path / "b.npy")
    assert np.load(tmp_path / "b.npy").tolist() == [0, 0, 0]


@needs_data
def test_the_step_of_a_real_qnn_result():
    qnn = DATA / "device-samples" / "qnn"
    assert "step 0.1869 " in run(qnn / "htp_int8")
    assert "correlation 0.928" in run(qnn / "htp_int8", "--like", qnn / "cpu_fp32")
    assert "Grid" not in run(qnn / "cpu_fp32")
