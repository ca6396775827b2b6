import cv2
import numpy as np
import pytest
from PIL import Image

from quantscope.errors import ImageError
from quantscope.images import Frame, decode, find_images, thumbnail

WIDTH, HEIGHT = 12, 8
OPENCV = {
    "nv12": (cv2.COLOR_YUV2RGB_NV12, (12, 12)),
    "nv21": (cv2.COLOR_YUV2RGB_NV21, (12, 12)),
    "i420": (cv2.COLOR_YUV2RGB_I420, (12, 12)),
    "yuyv": (cv2.COLOR_YUV2RGB_YUYV, (8, 12, 2)),
}
PILLOW = {"bgra8": "BGRX", "rgba8": "RGBX", "rgb": "RGB", "bgr": "BGR"}


def noise(*shape):
    # OpenCV raises luma below 16 to 16 before it converts.
    return np.random.default_rng(0).integers(16, 256, shape, np.uint8)


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(bytes(content))
        return np.asarray(decode(tmp_path / name)).astype(int)

    return read


@pytest.mark.parametrize("name", OPENCV)
def test_yuv_is_within_one_of_opencv(name, read):
    code, shape = OPENCV[name]
    content = noise(*shape)
    assert np.abs(read(f"a_12x8.{name}", content) - cv2.cvtColor(content, code)).max() <= 1


@pytest.mark.parametrize("name", PILLOW)
@pytest.mark.parametrize("stride", [50, -50])
def test_packed_rows_equal_pillows(name, stride, read):
    content = noise(HEIGHT, 50).tobytes()
    expected = Image.frombytes("RGB", (12, 8), content, "raw", PILLOW[name], 50, stride // 50)
    assert np.array_equal(read(f"a_12x8_stride{stride}.{name}", content), expected)


def test_grey_is_repeated_and_alpha_can_be_kept(read, tmp_path):
    assert np.array_equal(read("a_12x8.gray", noise(8, 12)), noise(8, 12, 1).repeat(3, 2))
    read("a_12x8.bgra", noise(8, 12, 4))
    kept = decode(tmp_path / "a_12x8.bgra", alpha="keep")
    assert np.array_equal(kept, noise(8, 12, 4)[..., [2, 1, 0, 3]])


def test_full_range_is_within_one_of_pillow_at_odd_sizes(read):
    y, (u, v) = noise(7, 11), noise(2, 4, 6)
    planes = [y, *(c.repeat(2, 0).repeat(2, 1)[:7, :11] for c in (u, v))]
    expected = Image.merge("YCbCr", [Image.fromarray(p) for p in planes]).convert("RGB")
    found = read("a_11x7_full.i420", y.tobytes() + u.tobytes() + v.tobytes())
    assert np.abs(found - np.asarray(expected)).max() <= 1


def test_bt709_colour_bars(read):
    bars = {(63, 102, 240): (255, 0, 0), (173, 42, 26): (0, 255, 0), (32, 240, 118): (0, 0, 255)}
    for (y, u, v), colour in bars.items():
        assert np.abs(read("A_2X1_BT709.YUY2", [y, u, y, v]) - colour).max() <= 1


@pytest.mark.parametrize("name", ["nv12", "i420"])
@pytest.mark.parametrize("sign", [1, -1])
def test_padded_planes_read_like_tight_ones(name, sign, read):
    chroma = [noise(4, 12)] if name == "nv12" else list(noise(2, 4, 6))
    planes = [noise(8, 12), *chroma]
    padded = [np.pad(p[::sign], [(0, len(p) // 4), (0, p.shape[1] // 3)]) for p in planes]
    tight = read(f"a_12x8.{name}", b"".join(map(bytes, planes)))
    found = read(f"a_12x8_stride{16 * sign}_rows10_{name}.bin", b"".join(map(bytes, padded)))
    assert np.array_equal(found, tight)


def test_the_last_row_may_lack_its_padding():
    content, frame = noise(12, 16).tobytes(), Frame("nv21", 12, 8, stride=16)
    assert np.array_equal(frame.pixels(content[:-4]), frame.pixels(content))


@pytest.mark.parametrize(
    ("name", "length", "message"),
    [
        ("a_12x8.nv12", 16 * 12, "takes 144.*12x8_stride16.nv12"),
        ("a_12x8.rgb", 12 * 8 * 4, "12x8.bgra8"),
        ("a_1920x1080.nv12", 1920 * 1632, "1920x1080_rows1088.nv12"),
        ("a_12x8.nv12", 144 * 5, "5 frames"),
        ("a_12x8.nv12", 101, "cut short"),
        ("a_12x8.nv12", 0, "empty"),
        ("a.nv12", 640 * 720, "frame_640x480.nv12"),
        ("a_12x8.yuv", 144, "one format"),
        ("a_12x8_stride12.bgra8", 384, "stride in bytes"),
        ("a_99999x99999.grey", 1, "Correct the size"),
        ("a_12x8_bt999.nv12", 144, "no matrix"),
        ("a.raw", 144, "If it is a raw frame"),
    ],
)
def test_errors_say_what_would_fit(name, length, message, read):
    with pytest.raises(ImageError, match=message) as caught:
        read(name, b"\1" * length)
    assert name in str(caught.value)


def test_folders_list_frames_but_not_tensors(read, tmp_path):
    for name in ("a_12x8.nv12", "b_12x8_nv21.raw"):
        read(name, noise(144))
    for name in ("input.raw", "input_1x3x12x8_rgb.raw"):
        (tmp_path / name).write_bytes(b"1234")
    found = find_images([tmp_path])
    assert [path.name for path in found] == ["a_12x8.nv12", "b_12x8_nv21.raw"]
    assert thumbnail(found[0], 6).shape == (4, 6, 3)
