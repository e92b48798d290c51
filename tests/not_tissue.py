"""Pictures that are not H&E tissue, by kind. The photographs come with the test libraries."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from skimage import data
from sklearn.datasets import load_sample_images

SIZE = (700, 460)


def picture(values):
    return Image.fromarray(np.clip(values, 0, 255).astype(np.uint8))


def glass(rng):
    y, x = np.mgrid[-1:1:460j, -1:1:700j]
    for tint in ((250, 250, 250), (236, 226, 238), (225, 222, 200), (8, 8, 8), (230, 170, 210)):
        for vignette in (0, 0.15):
            light = np.multiply.outer(1 - vignette * (x**2 + y**2), tint)
            yield picture(light + rng.normal(0, 3, light.shape))
    dusty = Image.new("RGB", SIZE, (238, 232, 240))
    for centre in rng.random((12, 2)) * SIZE:
        ImageDraw.Draw(dusty).circle(tuple(centre), rng.uniform(2, 6), (90, 80, 100))
    yield dusty


def photographs(rng):
    colour = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket(), data.retina()]
    colour += [data.hubble_deep_field(), data.stereo_motorcycle()[0], *load_sample_images().images]
    yield from map(picture, colour)


def grey_photographs(rng):
    yield from map(picture, (data.camera(), data.coins(), data.moon(), data.brick(), data.grass()))


def documents(rng):
    yield from map(picture, (data.page(), data.text()))
    for paper, ink in (
        ("white", "black"),
        ("#fdf6e3", "navy"),
        ("white", "purple"),
        ("pink", "indigo"),
    ):
        page = Image.new("RGB", SIZE, paper)
        for line in range(18):
            words = "".join(rng.choice(list("etaoinshrdlu   "), 85))
            ImageDraw.Draw(page).text((30, 15 + 24 * line), words, ink, font_size=16)
        yield page


def noise(rng):
    for shape in ((460, 700, 3), (64, 64, 3), (460, 700)):
        yield picture(rng.integers(0, 256, shape))
    yield picture(rng.normal((200, 120, 180), 30, (460, 700, 3)))
    yield picture(rng.normal(0, 30, (460, 700, 1)) + np.array([200, 120, 180]))
    yield picture(rng.integers(0, 256, (46, 70, 3))).resize(SIZE, Image.Resampling.BICUBIC)


def graphics(rng):
    yield from map(picture, (data.colorwheel(), data.checkerboard(), data.logo()[..., :3]))
    chart = Image.new("RGB", SIZE, "white")
    for bar in range(8):
        box = (60 + 75 * bar, rng.uniform(40, 380), 115 + 75 * bar, 420)
        ImageDraw.Draw(chart).rectangle(box, ("purple", "hotpink")[bar % 2])
    yield chart
    squares = (np.indices((460, 700)) // 12).sum(axis=0) % 2
    yield picture(np.array([[240, 170, 210], [110, 50, 150]])[squares])


def gradients(rng):
    ramp = np.linspace((245, 200, 225), (110, 50, 150), 700)
    yield picture(np.tile(ramp, (460, 1, 1)))
    yield picture(rng.normal((200, 120, 180), 30, (4, 6, 3))).resize(SIZE).filter(ImageFilter.BLUR)


KINDS = (glass, photographs, grey_photographs, documents, noise, graphics, gradients)
