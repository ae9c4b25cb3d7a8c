"""Seeded random stacks, and small problems to train them on."""

from dataclasses import replace

import numpy as np

from igl_dist.families.stack.candidates import SUM_SHARES, front_cuts, shares_for
from igl_dist.families.stack.maps.contract import cuts_at
from igl_dist.model.encoders import Encoder
from igl_dist.model.encoders.image import ImageMeter
from igl_dist.model.graph import Graph
from igl_dist.model.network import Network
from igl_dist.model.stack import Stack
from igl_dist.model.stack.branch import Branch
from igl_dist.model.stack.geometry import Geometry
from igl_dist.model.target import Target
from igl_dist.trained import Model
from tests.support import make_backend

# The image, P, and each branch's shrink, patch, padding, grid and depth.
SHAPES = {
    "colour": ((3, 11, 14), 7, [(1, 4, 1, (3, 2), 1), (2, 3, 0, (1, 3), 2)]),
    "grey": ((1, 17, 7), 3, [(3, 1, 0, (2, 1), 3)]),
    "two planes": ((2, 5, 9), 1, [(1, 5, 4, (5, 2), 2)]),
}
SOUND = (1, 13, 17), 7, [(2, 5, 2, (3, 1), 1), (3, 2, 0, (1, 2), 2)]


def random_images(rng, image, count=37):
    """Noise of every contrast, and a few of the sharpest edges there are."""
    pixels = 128 + rng.uniform(-128, 128, (count, *image)) * rng.random((count, 1, 1, 1)) ** 2
    pixels[::5] = 255 * (rng.random(pixels[::5].shape) < 0.1)
    return pixels.astype(np.uint8).reshape(count, -1)


def random_stack(name, seed=0, trees=5):
    (image, scale, shapes), rng = SOUND if name == "sound" else SHAPES[name], np.random.default_rng(seed)
    images, branches = random_images(rng, image), []
    for *where, depth in shapes:
        geometry, leaves = (
            Geometry(image, *where, name == "sound", name == "colour" and depth == 1),
            1 << depth,
        )
        taps = rng.integers(geometry.sharing.taps, size=(trees, leaves), dtype=np.int32)
        nodes = rng.integers((-8, 2, 0), (9, 9, scale + 1), (trees, leaves - 1, 3)).astype(np.int8)
        nodes[0, -1] = -128, 127, 1
        cuts = np.ones((trees, scale), np.uint16)
        branch = Branch(geometry, 2, np.ones((geometry.filters, scale), np.uint16), taps, nodes, cuts)
        branch = replace(branch, front_cuts=front_cuts(make_backend("reference"), branch, images))
        sums = branch.sums(images.T).reshape(trees, -1)
        branches.append(replace(branch, cuts=cuts_at(sums, shares_for(scale, SUM_SHARES))))
    return Stack(tuple(branches)), images


def reading_model(name, seed=0):
    """A model that sums every feature, so that none can hide, and a batch of images."""
    stack, images = random_stack(name, seed)
    features, none = np.arange(stack.features, dtype=np.int32), np.zeros((0, 2), np.int32)
    graph = Graph(stack.features, stack.scale, 2, none, none[:, 0], np.zeros((0, 3), np.int8), features)
    readout = np.random.default_rng(seed).integers(1, 100, (stack.features, 3), dtype=np.int8)
    planes, height, width = stack.image
    encoder = Encoder.build(ImageMeter(planes=planes, height=height, width=width), 255, 1)
    network = Network(graph, readout, np.zeros(3, np.int32), stack=stack)
    return Model(network, encoder, Target(task="classify", labels=tuple("abc"))), images.reshape(
        -1, *stack.image
    )


def stripes(count, directions, side=12, seed=0):
    """Noisy colour pictures, each with stripes of any phase in its class's direction."""
    rng = np.random.default_rng(seed)
    classes, (rows, columns) = rng.integers(len(directions), size=count), np.indices((side, side))
    down, across = np.array(directions)[classes].T[..., None, None]
    waves = np.sin(1.3 * (down * rows + across * columns) + rng.uniform(0, 7, (count, 1, 1)))
    return (128 + 60 * waves[..., None] + rng.normal(0, 12, (count, side, side, 3))).astype(np.uint8), classes
