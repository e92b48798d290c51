import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from fce_core.data.decoding import ImageError, decode, is_blank
from tests.making import tissue

IMAGE = tissue()
PIXELS = np.asarray(IMAGE).astype(int)
GREY = np.asarray(IMAGE.convert("L"))


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return io.BytesIO(file.getvalue())


def png(width, height, depth, rows=b""):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return io.BytesIO(b"\x89PNG\r\n\x1a\n" + body)


@pytest.mark.parametrize(
    ("mode", "format", "options"),
    [
        ("RGB", "PNG", {}),
        ("RGB", "BMP", {}),
        ("RGB", "TIFF", {"compression": "tiff_lzw"}),
        ("RGB", "WEBP", {"lossless": True}),
        ("RGBA", "PNG", {}),
        ("CMYK", "TIFF", {}),
    ],
)
def test_lossless_forms_give_the_same_pixels(mode, format, options):
    assert (np.asarray(decode(saved(IMAGE.convert(mode), format, **options))) == PIXELS).all()


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_jpeg_is_close(mode):
    decoded = decode(saved(IMAGE.convert(mode), "JPEG", quality=98, subsampling=0))
    assert np.abs(np.asarray(decoded) - PIXELS).mean() < 2


def test_palette_gives_its_colours():
    assert np.abs(np.asarray(decode(saved(IMAGE.quantize(), "PNG"))) - PIXELS).mean() < 3


@pytest.mark.parametrize(
    ("values", "format"),
    [
        (GREY, "PNG"),
        (GREY.astype(np.uint16) * 257, "PNG"),
        (GREY.astype(np.uint16) * 257, "TIFF"),
        (GREY.astype(np.int32) * 257, "TIFF"),
        (GREY.astype(np.float32) / 255, "TIFF"),
    ],
)
def test_grey_of_any_depth_is_scaled_not_clipped(values, format):
    assert (np.asarray(decode(saved(Image.fromarray(values), format))) == GREY[..., None]).all()


def test_sixteen_bit_colour_is_scaled():
    rows = b"".join(b"\0" + (row * 257).astype(">u2").tobytes() for row in PIXELS)
    assert (np.asarray(decode(png(*IMAGE.size, 16, rows))) == PIXELS).all()


def test_transparent_pixels_are_glass():
    image = IMAGE.convert("RGBA")
    image.putpixel((0, 0), (0, 0, 0, 0))
    assert decode(saved(image, "PNG")).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_exif_rotation_is_applied(format):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = IMAGE.transpose(Image.Transpose.ROTATE_90)
    assert (np.asarray(decode(saved(turned, format, exif=exif))) == PIXELS).all()


@pytest.mark.parametrize("format", ["PNG", "JPEG", "TIFF", "BMP", "WEBP"])
def test_a_truncated_file_is_refused(format):
    data = saved(IMAGE, format).getvalue()
    with pytest.raises(ImageError) as error:
        decode(io.BytesIO(data[: len(data) // 2]))
    assert error.value.kind == "unreadable"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [8_000, 12_000, 90_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(ImageError, match=r"50 megapixels.*tiles"):
        decode(png(side, side, 8))


def test_a_whole_slide_needs_tiling(tmp_path):
    (slide := tmp_path / "case.SVS").write_bytes(saved(IMAGE, "TIFF").getvalue())
    with pytest.raises(ImageError, match=r"whole-slide file.*tiles"):
        decode(slide)


def test_noisy_glass_is_blank_and_tissue_is_not():
    glass = np.random.default_rng(0).normal(235, 4, (460, 700, 3)).clip(0, 255).astype(np.uint8)
    assert is_blank(Image.fromarray(glass))
    assert not is_blank(IMAGE)


def test_an_orientation_that_follows_a_pngs_pixels_is_obeyed(tmp_path):
    (image := tissue()).save(path := tmp_path / "plain.png")
    assert decode(path).tobytes() == image.tobytes()
    (exif := Image.Exif())[0x0112] = 6
    chunk = b"eXIf" + exif.tobytes()[6:]
    late = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    path.write_bytes(path.read_bytes()[:-12] + late + path.read_bytes()[-12:])
    assert decode(path).size == image.size[::-1]
