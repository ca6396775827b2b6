import base64
import io
import json
import struct

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from quantscope.dumps import Hints, is_dump, open_dumps, read_scale_table
from quantscope.errors import InputError
from quantscope.kernels.quantize import real_values
from quantscope.tensors import Quantization, Tensor
from tests.damage import results_of_damage
from tests.real_data import DATA, needs_data

VALUES = (np.random.default_rng(0).integers(-99, 99, (1, 2, 3, 4)) / 8).astype(np.float32)
FLAT = VALUES.ravel().tolist()
PROTOTXT = """layers {
  layer_name: "conv/1"
  outputs { element_type: int8 scale: 8 zero_point: 3 }
  weights { element_type: 1 scale: 100 zero_point: 0 value: 0.5 }
}"""


def npy_text():
    stream = io.BytesIO()
    np.save(stream, VALUES)
    return base64.b64encode(stream.getvalue()).decode()


def polygraphy(path):
    outputs = {"t": {"values": {"array": npy_text(), "polygraphy_class": "ndarray"}}}
    path.write_text(json.dumps({"lst": [["trt", [{"outputs": outputs}]]]}))


def lines(*rows):
    return lambda path: path.write_text("\n".join(rows) + "\n")


def as_json(document):
    return lines(json.dumps(document))


def openvino(path):
    header = struct.pack("<4s3xB7I4xQQ16x", b"IEB0", 4, 1, 2, 3, 4, 0, 0, 0, 72, 96)
    path.write_bytes(header + VALUES.tobytes())


DUMPS = {
    "t.npy": lambda path: np.save(path, np.asfortranarray(VALUES.astype(">f4"))),
    "t.npz": lambda path: np.savez_compressed(path, t=VALUES),
    "t.safetensors": lambda path: save_file({"t": VALUES}, path),
    "t.pb": lambda path: onnx.save_tensor(onnx.numpy_helper.from_array(VALUES, "t"), path),
    "t.txt": lines(repr(VALUES)),
    "t.csv": lines("title", ";".join(map(str, FLAT)).replace(".", ",")),
    "tGpuIteration1.csv": lines("Index,Value", *(f"{i},{v}" for i, v in enumerate(FLAT))),
    "trtexec.json": as_json([{"name": "t", "dimensions": "1x2x3x4", "values": FLAT}]),
    "polygraphy.json": polygraphy,
    "t.output.1.2.3.4.fp16.raw": VALUES.astype(np.float16).tofile,
    "trace0007_00001_00002_00004x00003_float.bin": VALUES.tofile,
    "t.ieb": openvino,
    "t.bin": VALUES.transpose(0, 2, 3, 1).tofile,
}
OLD = {"bitwidth": 8, "scale": 0.5, "min": -1.5}
FLAT_RECORD = {"name": "t", "bw": 8, "enc_type": "PER_TENSOR", "scale": [0.5], "offset": [-3]}
NEW = {"name": "t", "output_dtype": "uint8", "y_scale": 0.5, "y_zero_point": 3}
NET = {
    "dims": [1, 3, 4, 2],
    "data_type": 0x408,
    "quant_params": {"encoding": 0, "scale_offset": {"scale": 0.5, "offset": -3}},
}
UNSIGNED, SIGNED = Quantization.of(0.5, 3, "uint8"), Quantization.of(0.5)
ENDS = {"lowest": {"data": [-63.5]}, "highest": {"data": [2.0]}}
TABLES = {
    "trt.cache": (lines("TRT-8600-EntropyCalibration2", "a::b: 3c00f9f4", "t: 3f000000"), SIGNED),
    "ort.cache": (lines("a b 1.5", "u 2.0", "t 63.5"), SIGNED),
    "old.json": (as_json({"t": [-63.5, 2]}), SIGNED),
    "new.json": (as_json({"CLS": "TensorsData", "data": {"t": ENDS}}), SIGNED),
    "04.encodings": (as_json({"activation_encodings": {"t": [OLD | {"offset": 3}]}}), UNSIGNED),
    "06.encodings": (as_json({"activation_encodings": {"t": [OLD | {"offset": -3}]}}), UNSIGNED),
    "1.encodings": (as_json({"version": "1.0.0", "activation_encodings": [FLAT_RECORD]}), UNSIGNED),
    "2.encodings": (as_json({"version": "2.0.0", "encodings": [NEW]}), UNSIGNED),
    "m_net.json": (as_json({"graph": {"tensors": {"t": NET}}}), UNSIGNED),
    "q.prototxt": (lines(PROTOTXT.replace("conv/1", "t")), Quantization.of(1 / 8, 3)),
}


def only(path):
    (run,) = open_dumps(path)
    (entry,) = run.values()
    return entry


@pytest.mark.parametrize("name", DUMPS)
def test_each_format_gives_the_tensor(tmp_path, name):
    DUMPS[name](tmp_path / name)
    assert is_dump(tmp_path / name) and is_dump(tmp_path)
    found = only(tmp_path / name).read_like(Tensor(VALUES + 0.01, "NCHW"))
    assert np.array_equal(real_values(found), VALUES)


@pytest.mark.parametrize("name", TABLES)
def test_each_table_comes_in_onnx_convention(tmp_path, name):
    write, expected = TABLES[name]
    write(tmp_path / name)
    assert read_scale_table(tmp_path / name).activations["t"] == expected
    assert not is_dump(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*DUMPS, *TABLES])
def test_damage_gives_a_result_or_an_error_that_names_the_file(tmp_path, name):
    path = tmp_path / name
    (DUMPS.get(name) or TABLES[name][0])(path)
    if name in TABLES:
        for table in results_of_damage(path, read_scale_table):
            assert all(np.all(q.scale > 0) for q in table.activations.values())
    else:
        results_of_damage(path, lambda _: [e.read() for r in open_dumps(path) for e in r.values()])


def test_quantized_scales_of_aimet_2_1(tmp_path):
    scale = {"x": [[3, 5], [2, 4]], "x_scale": [0.5, 2], "axis": 0}
    record = {"name": "w", "y_scale": scale, "axis": 1, "block_size": 32, "output_dtype": "int4"}
    as_json({"version": "2.1.0", "param_encodings": [record]})(tmp_path / "e")
    expected = Quantization.of([[1.5, 2.5], [4, 8]], 0, "int4", 1, 32)
    assert read_scale_table(tmp_path / "e").weights["w"] == expected


@pytest.mark.parametrize("source", ["prototxt", "floats"])
def test_a_tidl_trace_gets_its_name_and_scale(tmp_path, source):
    stem = "tidl_trace_subgraph_0_0007_0001_0001_00001_00002_00004x00003"
    (VALUES * 8 + 3).astype(np.int8).tofile(tmp_path / f"{stem}.y")
    (tmp_path / "subgraph_0_tidl_net.bin.layer_info.txt").write_text("0 0 in \n5 7 conv/1 \n")
    if source == "prototxt":
        (tmp_path / "q.prototxt").write_text(PROTOTXT)
    else:
        VALUES.tofile(tmp_path / f"{stem}_float.bin")
    found = open_dumps(tmp_path)[0]["conv/1"].read()
    assert found.quantization == Quantization.of(1 / 8, 3)
    assert np.array_equal(real_values(found), VALUES)


def test_qnn_results_are_in_natural_order_or_follow_the_input_list(tmp_path):
    for index in range(11):
        (tmp_path / f"Result_{index}").mkdir()
        np.full(24, index, np.uint8).tofile(tmp_path / f"Result_{index}" / "t_native.raw")
    TABLES["m_net.json"][0](tmp_path / "m_net.json")
    lines(*(f"in:=/data/im{10 - i}.raw" for i in range(11)))(tmp_path / "list")
    dumps = open_dumps(tmp_path, Hints(input_list=tmp_path / "list"))
    assert real_values(dumps[10]["t"].read()).shape == (1, 3, 4, 2)
    assert real_values(dumps[10]["t"].read()).max() == 3.5
    assert [run.name for run in dumps.for_images(["im0.jpg"])] == ["Result_10"]
    with pytest.raises(InputError, match="11 inputs, but there are 2 images"):
        open_dumps(tmp_path).for_images(["a.jpg", "b.jpg"])


def test_a_batch_or_a_file_each_goes_with_the_images(tmp_path):
    np.save(tmp_path / "b.npy", VALUES[0])
    _, second = open_dumps(tmp_path / "b.npy").for_images(["x.png", "y.png"])
    assert np.array_equal(second["b"].read().data, VALUES[0, 1:])
    np.save(tmp_path / "a.npy", -VALUES[0])
    assert [run.name for run in open_dumps(tmp_path).for_images(["b.png", "a.png"])] == ["b", "a"]


def test_an_rknn_snapshot_has_the_models_names(tmp_path):
    (tmp_path / "simulator").mkdir()
    lines(*map(str, FLAT))(tmp_path / "simulator" / "_a_b.txt")
    lines("layer_name  file_name", "-----", "/a/b   _a_b.txt")(tmp_path / "map_name_to_file.txt")
    assert open_dumps(tmp_path / "simulator")[0]["/a/b"].read().data.tolist() == FLAT


def test_trtexec_prints_neither_strict_numbers_nor_strict_names(tmp_path):
    lines('[{ "name" : "a"b"\n, "dimensions" : "3", "values" : [ -nan, -inf, 1 ] }]')(
        tmp_path / "o"
    )
    np.testing.assert_array_equal(
        open_dumps(tmp_path / "o")[0]['a"b'].read().data, [np.nan, -np.inf, 1]
    )


def test_pickles_and_enormous_shapes_are_refused(tmp_path):
    np.save(tmp_path / "o.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="pickled"):
        open_dumps(tmp_path / "o.npy")
    with (tmp_path / "h.npy").open("wb") as stream:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(InputError, match="past the limit"):
        open_dumps(tmp_path / "h.npy")


def test_later_runs_are_not_looked_at_until_used(tmp_path):
    for index in range(2):
        (tmp_path / f"Result_{index}").mkdir()
        np.save(tmp_path / f"Result_{index}" / "t.npy", VALUES)
    dumps = open_dumps(tmp_path)
    np.save(tmp_path / "Result_0" / "t.npy", -VALUES)
    np.save(tmp_path / "Result_1" / "t.npy", VALUES[0])
    assert np.array_equal(dumps[0]["t"].read().data, -VALUES)
    assert dumps[1]["t"].shape == (2, 3, 4)


@needs_data
def test_real_tables():
    samples = DATA / "device-samples"
    cache, *others = map(read_scale_table, (samples / "onnxruntime" / "resnet50").iterdir())
    assert len(cache.activations) == 175
    assert all(other.activations == cache.activations for other in others)
    tidl = read_scale_table(samples / "tidl" / "model_qparams.prototxt")
    assert 1 / float(tidl.activations["1"].scale) == pytest.approx(601.966)
    images = read_scale_table(samples / "tensorrt" / "qat2ptq.cache").activations["images"]
    assert float(images.scale) == pytest.approx(0.00787209)
    with pytest.raises(InputError, match=r"never of its output.*prototxt"):
        read_scale_table(samples / "tidl" / "subgraph_0_tidl_net.bin_paramDebug.csv")


@needs_data
def test_every_real_file_is_read_or_explained():
    for path in (DATA / "device-samples").glob("*/**/*.*"):
        try:
            assert only_sizes(path) if is_dump(path) else read_scale_table(path).activations
        except InputError as error:
            assert " is TIDL's " in str(error) or " is RKNN's " in str(error)


def only_sizes(path):
    return [entry.read().data.size for entry in open_dumps(path)[0].values()]


@pytest.mark.parametrize(
    "first", ["n/a,2.5,3.5", ",2.5,3.5", "1.5,(2.5),3.5", "1.005,5;2,5;3,5", "1.5, ..., 3.5"]
)
def test_a_doubtful_cell_is_named_and_never_dropped(tmp_path, first):
    lines(first, "4.5,5.5,6.5", "7.5,8.5,9.5")(tmp_path / "t.csv")
    with pytest.raises(InputError, match="Line 1"):
        only(tmp_path / "t.csv").read()
