"""Hands every rank the whole batch, in the channels that it will read."""

from igl_dist.backends.base import Backend
from igl_dist.search.dealing.contract import Dealer
from igl_dist.search.dealing.cuda import CudaDealer
from igl_dist.search.dealing.reference import ReferenceDealer


def dealer_on(backend: Backend) -> type[Dealer]:
    if backend.name == "cpu":
        from igl_dist.search.dealing.cpu import CpuDealer

        return CpuDealer
    return CudaDealer if backend.name == "cuda" else ReferenceDealer
