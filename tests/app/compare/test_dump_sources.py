import json
import pickle
import re

import numpy as np
import pytest
from PIL import Image

from quantscope import Comparison, Edit, QuantscopeError, assert_within
from quantscope.cli import main
from quantscope.cli.summary import print_result
from tests import devices, graphs
from tests.devices import MODEL, PICTURES, SCALES, TENSORS, noisy, sqnr_db
from tests.real_data import DATA, needs_data


def measured(path, pictures=PICTURES, **options):
    return Comparison(MODEL, path, recipe="unit", **options).measure(pictures)


def pairs(result):
    return {row.pair.candidate: row.pair.reference for row in result.tensors}


def reasons(result):
    return {each.name: each.reason for each in result.unpaired if each.side == "candidate"}


def stacked(name):
    return np.concatenate([each[name] for each in TENSORS])


def photographs(folder, names=("a", "b", "c")):
    folder.mkdir()
    for name, picture in zip(names, PICTURES, strict=True):
        Image.fromarray(picture).save(folder / f"{name}.png")
    return folder


def test_named_tensors_go_with_images_in_natural_order(tmp_path):
    runs = [{n: noisy(each[n], 30) for n in ("stem_relu", "joined", "logits")} for each in TENSORS]
    result = measured(devices.folders(tmp_path, runs))
    assert [match.run for match in result.dump.matches] == ["run0", "run5", "run10"]
    found = np.concatenate([run["joined"] for run in runs])
    assert result["joined"].sqnr_db == pytest.approx(sqnr_db(stacked("joined"), found), abs=0.01)
    assert result["logits"].pair.parents == (result["joined"].pair,)
    assert result["joined"].statistics.channels == 8 and result.accuracy.images == 3


def test_a_dump_may_be_the_reference(tmp_path):
    board = devices.folders(tmp_path, [{"logits": noisy(t["logits"], 30)} for t in TENSORS])
    result = Comparison(board, MODEL, recipe="unit").measure(PICTURES)
    assert result.reference.provider == "dump" and 27 < result["logits"].sqnr_db < 34


def test_a_batch_is_shared_out_and_unequal_counts_are_refused(tmp_path):
    np.save(shaped := tmp_path / "logits.npy", stacked("logits"))
    stacked("logits").tofile(flat := tmp_path / "logits.raw")
    stacked("head").tofile(maps := tmp_path / "head.raw")
    for dump in (shaped, flat, maps):
        assert measured(dump, dump={"dtype": "float32"}).tensors[0].sqnr_db > 100
        for count in (1, 2):
            with pytest.raises(QuantscopeError, match="images"):
                measured(dump, PICTURES[:count], dump={"dtype": "float32"})


def test_an_input_list_decides_the_match(tmp_path):
    for index, source in enumerate([2, 0, 1]):
        (folder := tmp_path / "out" / f"Result_{index}").mkdir(parents=True)
        TENSORS[source]["logits"].tofile(folder / "logits.raw")
    (listed := tmp_path / "list.txt").write_text("raw/c.raw\nraw/a.raw\nraw/b.raw\n")
    images = photographs(tmp_path / "photos")
    home = Comparison(MODEL, tmp_path / "out", recipe="unit", dump={"input-list": listed})
    result = home.measure(images)
    assert result.dump.matches[0] == ("a.png", "Result_1") and result["logits"].sqnr_db > 100
    # Another process gets the arguments and a sample, and nothing else.
    arguments, sample = pickle.loads(pickle.dumps((home.arguments, home.samples(images)[2])))
    found = Comparison(**arguments).inspect(sample)["logits"].candidate.data
    np.testing.assert_array_equal(found, TENSORS[2]["logits"])


def test_nameless_tensors_pair_by_content_or_say_why_not(tmp_path):
    known = TENSORS[0]
    arrays = {
        "x": noisy(known["inner_relu"], 25),
        "y": noisy(known["depthwise"], 25).transpose(0, 2, 3, 1),
        "noise": np.random.default_rng(0).normal(size=known["stem"].shape).astype("f4"),
        "odd": np.ones((1, 7), "f4"),
        "twin1": noisy(known["head"], 25, 1),
        "twin2": noisy(known["head"], 25, 2),
    }
    result = measured(devices.folders(tmp_path, [arrays]), PICTURES[:1])
    assert pairs(result) == {"x": "inner_relu", "y": "depthwise"}
    why = reasons(result)
    assert "hold such values" in why["noise"] and "has its size" in why["odd"]
    assert "'twin2' fits 'head' too" in why["twin1"]


def test_a_tensor_that_fits_two_alike_pairs_only_once_it_is_named(tmp_path):
    net = graphs.Net()
    scaled = net.node("Mul", net.input(shape=devices.SHAPE), np.float32(1.02), name="scaled")
    model = net.model(net.node("Exp", scaled, name="out"))
    arrays = {"x": noisy(TENSORS[0]["image"], 25), "out": np.exp(TENSORS[0]["image"])}
    board = devices.folders(tmp_path, [arrays])
    result = Comparison(model, board, recipe="unit").measure(PICTURES[:1])
    assert "'image' and 'scaled' about as well" in reasons(result)["x"]
    named = Comparison(model, board / "run0/x.npy", recipe="unit", dump={"tensor": "scaled"})
    assert pairs(named.measure(PICTURES[:1])) == {"x": "scaled"}


def test_the_command_line_shows_the_match_and_the_shares(tmp_path, capsys):
    runs = [{"joined": noisy(each["joined"], 10)} for each in TENSORS]
    sides = graphs.saved(MODEL, tmp_path / "float.onnx"), devices.folders(tmp_path / "out", runs)
    table, images = devices.tensorrt_cache(tmp_path / "t.cache"), photographs(tmp_path / "photos")

    def run(report):
        options = "--images", images, "--recipe", "unit", "--simulation", table, "--json", report
        with pytest.raises(SystemExit) as stop:
            main(["compare", *map(str, (*sides, *options))])
        return stop.value.code, " ".join(" ".join(capsys.readouterr()).split())

    code, printed = run(tmp_path / "result.json")
    assert code == 0 and "a.png ↔ run0, b.png ↔ run5, c.png ↔ run10" in printed
    assert "leaves the simulation at 'joined'" in printed and "simulated" in printed
    document = json.loads((tmp_path / "result.json").read_text("utf-8"))
    assert document["dump"]["matches"][1] == {"image": "b.png", "run": "run5"}
    (share,) = document["shares"]
    assert share["device"]["rms_steps"] > 5 * share["quantization"]["rms_steps"]
    content = (dumped := sides[1] / "run10" / "joined.npy").read_bytes()
    code, printed = run(dumped)
    assert code == 2 and "joined.npy" in printed and dumped.read_bytes() == content


def test_a_named_tensor_pairs_however_wrong_it_is(tmp_path):
    arrays = {"joined": -TENSORS[0]["joined"], "head": TENSORS[0]["head"] * np.nan}
    result = measured(devices.folders(tmp_path, [arrays]), PICTURES[:1])
    assert result["joined"].sqnr_db == pytest.approx(-6.02, abs=0.01)
    assert np.isnan(result["head"].sqnr_db)


def test_a_layer_too_wrong_to_solve_is_read_like_the_others(tmp_path):
    (folder := tmp_path / "Result_0").mkdir()
    wrong = noisy(TENSORS[0]["joined"], -40)
    for name, array in {"stem_relu": TENSORS[0]["stem_relu"], "joined": wrong}.items():
        array.transpose(0, 2, 3, 1).tofile(folder / f"{name}.raw")
    inspection = Comparison(MODEL, tmp_path, recipe="unit").inspect(PICTURES[0])
    np.testing.assert_array_equal(inspection["joined"].candidate.data, wrong)


def test_tidl_traces_take_their_names_and_scales_from_beside_them(tmp_path):
    codes = np.rint(noisy(TENSORS[0]["joined"], 15) / SCALES["joined"]).clip(-128, 127).astype("i1")
    stem = "tidl_trace0003_00001_00008_00016x00012"
    codes.tofile(tmp_path / f"{stem}.y")
    (codes * SCALES["joined"]).astype("f4").tofile(tmp_path / f"{stem}_float.bin")
    (tmp_path / "net.bin.layer_info.txt").write_text("0 0 image \n3 3 joined \n")
    found = Comparison(MODEL, tmp_path, recipe="unit").inspect(PICTURES[0])["joined"].candidate
    np.testing.assert_array_equal(found.data, codes)
    assert found.quantization.scale == pytest.approx(SCALES["joined"], rel=1e-5)


def test_a_layer_dumped_after_its_relu_is_no_error(tmp_path):
    arrays = {"stem": TENSORS[0]["stem_relu"], "inner": TENSORS[0]["inner"]}
    result = measured(devices.folders(tmp_path, [arrays]), PICTURES[:1])
    assert result["stem"].sqnr_db > 100 and result["stem"].pair.clamp == (0, np.inf)
    assert result["inner"].pair.clamp is None


def test_bytes_without_a_description_are_solved_once_and_reported(tmp_path):
    for index, each in enumerate(TENSORS):
        (folder := tmp_path / f"{index}").mkdir()
        codes = np.rint(each["joined"] / SCALES["joined"]) + 128
        codes.astype("u1").transpose(0, 2, 3, 1).tofile(folder / "layer.bin")
    result = measured(tmp_path)
    row, (read,) = result["joined"], result.dump.tensors
    assert row.quantization.scale == pytest.approx(SCALES["joined"], rel=0.01)
    assert row.metrics.max_error_steps < 0.7 and row.quantization.zero_point == 128
    assert read.paired_by == "content" and read.solved.startswith("uint8, NHWC, (q − 128) ×")
    assert any("gain or offset" in note for note in result.notes)


def test_a_stated_scale_is_kept_even_when_it_is_wrong(tmp_path):
    codes = np.rint(TENSORS[0]["joined"] / SCALES["joined"]).astype("i1")
    codes.tofile(dump := tmp_path / "joined.bin")
    hints = {"type": "int8", "shape": "1x8x12x16", "convention": "tidl"}
    result = measured(dump, PICTURES[:1], dump={**hints, "scale": 2 / SCALES["joined"]})
    assert result["joined"].sqnr_db == pytest.approx(6.02, abs=0.05)
    table = devices.tensorrt_cache(tmp_path / "calibration.cache")
    result = measured(dump, PICTURES[:1], scales=table)
    assert result["joined"].quantization.scale == SCALES["joined"]


def test_later_runs_are_read_only_when_needed(tmp_path):
    board = devices.folders(tmp_path, [{"logits": each["logits"]} for each in TENSORS])
    damaged = board / "run10" / "logits.npy"
    damaged.write_bytes(damaged.read_bytes()[:-8])
    comparison = Comparison(MODEL, board, recipe="unit")
    assert comparison.measure(PICTURES, limit=2).images == 2
    (skipped,) = comparison.measure(PICTURES).skipped
    assert str(damaged) in skipped.reason


def test_what_cannot_apply_says_so(tmp_path):
    np.save(dump := tmp_path / "logits.npy", TENSORS[0]["logits"])
    with pytest.raises(QuantscopeError, match=r"Editing needs ONNX.*logits.npy is a dump"):
        Comparison(MODEL, dump, recipe="unit").edited([Edit("joined", "float32")])
    for options, message in [
        ({"candidate_recipe": "caffe"}, "no recipe runs"),
        ({"precision": "fp16"}, "no provider or precision"),
        ({"dump": {"stride": "4"}}, "no hint 'stride'"),
        ({"dump": {"shape": "big"}}, "Give sizes"),
        ({"simulation": dump}, "A simulation is"),
    ]:
        with pytest.raises(QuantscopeError, match=message):
            Comparison(MODEL, dump, recipe="unit", **options)


@needs_data
def test_squeezenet_against_the_real_gpu_dump():
    folder = DATA / "winml"
    sides = folder / "SqueezeNet_fp16.onnx", folder / "Squeezenet_fp16_fish_input_GPU.csv"
    right = Comparison(*sides, recipe="winml").measure(folder / "fish.png")
    assert 1e-4 < right["softmaxout_1"].metrics.max_abs_error < 1e-3 and not right.notes
    wrong = Comparison(*sides, recipe="unit").measure(folder / "fish.png")
    assert wrong.dump.tensors[0].paired_by == "shape" and wrong.accuracy.agreeing == 0


@needs_data
def test_two_real_dumps_compare_without_a_model():
    sides = (DATA / "device-samples/qnn" / name for name in ("cpu_fp32", "htp_int8"))
    result = Comparison(*sides, dump={"shape": "32,1000"}).measure()
    assert (result.accuracy.agreeing, result.images) == (24, 32)


def test_limits_on_outputs_are_never_met_by_a_dump_without_one(tmp_path):
    np.save(tmp_path / "joined.npy", stacked("joined"))
    result = measured(tmp_path / "joined.npy")
    with pytest.raises(QuantscopeError, match="needs an output"):
        assert_within(result, min_sqnr_db=30)
    earlier = {"images": 3, "candidate": {"fallback": []}, "tensors": []}
    (tmp_path / "earlier.json").write_text(json.dumps(earlier))
    with pytest.raises(QuantscopeError, match="has no output"):
        assert_within(result, baseline=tmp_path / "earlier.json")


def test_weights_are_not_taken_for_a_dump(tmp_path):
    np.savez(tmp_path / "m.npz", **{"first.weight": np.ones(7), "first.bias": np.ones(7)})
    with pytest.raises(QuantscopeError, match=r"m\.npz holds a model's weights.*ONNX"):
        measured(tmp_path / "m.npz")


def test_a_file_that_was_lost_in_copying_is_named(tmp_path):
    np.save(tmp_path / "logits.npy", stacked("logits"))
    (tmp_path / "joined.npy").touch()
    assert any("joined.npy is empty" in note for note in measured(tmp_path).notes)


@pytest.mark.parametrize("name", ["logits", "out"])
def test_codes_in_a_qnn_folder_are_not_held_to_be_floats(tmp_path, name):
    step = np.abs(stacked("logits")).max() / 127
    for index, tensors in enumerate(TENSORS):
        (tmp_path / f"Result_{index}").mkdir()
        codes = np.rint(tensors["logits"] / step).astype(np.int8)
        codes.tofile(tmp_path / f"Result_{index}" / f"{name}.raw")
    assert measured(tmp_path)["logits"].sqnr_db > 30
    with pytest.raises(QuantscopeError, match="Nothing in"):
        measured(tmp_path, dump={"dtype": "float32"})


def test_nameless_codes_of_a_poor_output_still_pair(tmp_path):
    net = graphs.Net()
    model = net.model(net.node("Neg", net.input(), name="y"))
    (picture,) = graphs.pictures(1)
    values = noisy(-picture.transpose(2, 0, 1)[None] / np.float32(255), 6)
    np.rint(values * 50).astype(np.int8).tofile(tmp_path / "out.bin")
    result = Comparison(model, tmp_path / "out.bin", recipe="unit").measure([picture])
    assert result.dump.tensors[0].paired_by == "shape" and 3 < result["y"].sqnr_db < 10
    np.random.default_rng(0).integers(-99, 99, values.shape, np.int8).tofile(tmp_path / "out.bin")
    with pytest.raises(QuantscopeError, match="--dump tensor=y"):
        Comparison(model, tmp_path / "out.bin", recipe="unit").measure([picture])


def test_a_dump_without_an_output_lists_its_inner_tensors(tmp_path, capsys):
    print_result(measured(devices.folders(tmp_path, [{"joined": t["joined"]} for t in TENSORS])))
    assert re.search(r"joined +Add", capsys.readouterr().out)


def test_bare_floats_named_after_an_output_pair_however_wrong(tmp_path):
    net = graphs.Net()
    model = net.model(net.node("Flatten", net.input(shape=devices.SHAPE), name="out"))
    wrong = net.normal(*TENSORS[0]["image"].shape)
    wrong.tofile(dump := tmp_path / "out.bin")
    result = Comparison(model, dump, recipe="unit").measure(PICTURES[0])
    assert result["out"].sqnr_db == pytest.approx(sqnr_db(TENSORS[0]["image"], wrong), abs=0.01)
