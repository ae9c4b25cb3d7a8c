"""A branch in NumPy."""

import numpy as np

from igl_dist.backends.base import Array
from igl_dist.families.stack.maps.contract import Maps, Views
from igl_dist.families.stack.maps.edges import reference as edges
from igl_dist.families.stack.maps.sound import reference as sound

VIEWS_PER_PASS = 256


class ReferenceMaps(Maps):
    def run(self, images: Array, views: Views, target: Array, first: int = 0) -> None:
        branch, target = self.branch, target[:, first : first + self.branch.features]
        measure = branch.sums if target.dtype == np.uint16 else branch.levels
        viewed = sound.viewed if branch.geometry.sound else edges.viewed
        for start in range(0, len(views), VIEWS_PER_PASS):
            part = views[start : start + VIEWS_PER_PASS]
            pixels = viewed(images.reshape(-1, *branch.geometry.image), part).reshape(-1, len(part))
            target[start : start + len(part)] = measure(pixels).reshape(-1, len(part)).T
