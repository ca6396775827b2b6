import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from quantscope.errors import ImageError
from quantscope.images import decode, thumbnail
from tests.real_data import DATA, needs_data

RGBA = np.random.default_rng(0).integers(0, 256, (24, 40, 4), np.uint8)
RGB = RGBA[..., :3]
DEEP = np.random.default_rng(1).integers(0, 65536, (24, 40), np.uint16)


def pixels(source, **options):
    return np.asarray(decode(source, **options))


def by_opencv(path):
    return cv2.imread(str(path))[..., ::-1]


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, suffix):
    image = Image.fromarray(RGB)
    image.getexif()[0x0112] = orientation
    path = tmp_path / f"turned.{suffix}"
    image.save(path, exif=image.getexif(), lossless=True)
    assert np.array_equal(pixels(path), ImageOps.exif_transpose(image))
    if suffix != "tiff":
        assert np.array_equal(pixels(path, orient=False), RGB)


@pytest.mark.parametrize(("name", "order"), [("a.png", "<"), ("a.pgm", "<"), ("a.tif", ">")])
def test_16_bit_grey_keeps_its_high_byte(tmp_path, name, order):
    Image.fromarray(DEEP.astype(f"{order}u2")).save(tmp_path / name)
    assert np.array_equal(pixels(tmp_path / name), np.dstack([DEEP // 256] * 3))


def test_unreadable_exif_does_not_spoil_the_pixels(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=b"Exif\0\0left by some editor")
    assert np.array_equal(pixels(tmp_path / "a.png"), RGB)


def test_cmyk_is_near_opencv(tmp_path):
    Image.frombytes("CMYK", (40, 24), RGBA.tobytes()).save(tmp_path / "a.jpg")
    difference = pixels(tmp_path / "a.jpg").astype(int) - by_opencv(tmp_path / "a.jpg")
    assert np.abs(difference).max() <= 2


def test_alpha_is_dropped_kept_or_blended():
    assert np.array_equal(pixels(RGBA), RGB)
    assert np.array_equal(pixels(RGBA, alpha="keep"), RGBA)
    cover = RGBA[..., 3:] / 255
    for colour, level in (("white", 255), ("black", 0)):
        blend = RGB * cover + level * (1 - cover)
        assert np.abs(pixels(RGBA, alpha=colour) - blend).max() <= 1


def test_arrays_of_each_kind():
    grey = RGB[..., 0]
    assert np.array_equal(pixels(RGB[::-1, :, ::-1]), RGB[::-1, :, ::-1])
    assert np.array_equal(pixels(grey), np.dstack([grey] * 3))
    assert np.array_equal(pixels(grey[..., None]), pixels(grey))
    assert np.array_equal(pixels(grey.astype(np.uint16) * 257), pixels(grey))
    assert np.array_equal(pixels(grey > 9)[..., 1], (grey > 9) * 255)


def test_the_result_does_not_change_with_its_source():
    image, array = Image.fromarray(RGB), RGBA.copy()
    from_image, from_array = decode(image), decode(array, alpha="keep")
    image.paste(0, (0, 0, 40, 24))
    array[:] = 0
    assert np.array_equal(from_image, RGB)
    assert np.array_equal(from_array, RGBA)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (RGB / 255, "float64"),
        (RGB.transpose(2, 0, 1), "shape"),
        (RGB[None], "shape"),
        (RGB[:0], "no pixels"),
        (Image.new("F", (4, 4)), "value of white"),
    ],
)
def test_ambiguous_pixels_are_refused(source, message):
    with pytest.raises(ImageError, match=message):
        decode(source)


def png_claiming(width, height):
    def chunk(kind, content):
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + checksum

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"")


@pytest.mark.parametrize("read", [decode, lambda path: thumbnail(path, 8)])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<html>Not found</html>", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 4 4\n", "not an image"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (png_claiming(60_000, 60_000), "megapixels"),
        (png_claiming(9000, 9000), "cannot hold"),
        (cv2.imencode(".jpg", RGB)[1].tobytes()[:-300], "cut short"),
        (cv2.imencode(".png", RGB)[1].tobytes()[:-300], "cut short"),
    ],
    ids=["absent", "empty", "lfs", "html", "eps", "heic", "huge", "vain", "half jpeg", "half png"],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, read, content, message):
    path = tmp_path / "photo.jpg"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ImageError, match=message) as error:
        read(path)
    assert str(path) in str(error.value)


@pytest.mark.parametrize(("name", "mode"), [("a.jpg", "L"), ("a.png", "1"), ("a.pbm", "1")])
def test_the_densest_honest_files_are_not_taken_for_boasts(tmp_path, name, mode):
    Image.new(mode, (4000, 4000)).save(tmp_path / name, optimize=True, progressive=True)
    assert thumbnail(tmp_path / name, 4).shape == (4, 4, 3)


def test_a_thumbnail_is_small_upright_and_alike(tmp_path):
    image = Image.fromarray(RGB[:3, :5]).resize((1000, 600), Image.Resampling.BICUBIC)
    image.getexif()[0x0112] = 6
    image.save(tmp_path / "a.jpg", exif=image.getexif())
    expected = cv2.resize(by_opencv(tmp_path / "a.jpg"), (30, 50), interpolation=cv2.INTER_AREA)
    assert np.abs(thumbnail(tmp_path / "a.jpg", 50).astype(int) - expected).mean() < 2
    assert np.array_equal(thumbnail(RGB, 100), RGB)


@needs_data
def test_pngsuite_and_turned_photographs_equal_opencv():
    paths = [*(DATA / "pngsuite").iterdir(), *(DATA / "exif").iterdir()]
    assert paths
    for path in paths:
        assert np.array_equal(pixels(path), by_opencv(path)), path.name
