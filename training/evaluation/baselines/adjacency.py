"""Each user's items or friends on the training device, with uniform sampling of members and non-members."""

from functools import cached_property

import torch
from scipy import sparse
from torch import Tensor


class AdjacencyLists:
    def __init__(self, table: sparse.csr_array, device: str) -> None:
        table = table if table.has_sorted_indices else table.sorted_indices()
        self.row_count, self.width = table.shape
        self.offsets: list[int] = table.indptr.tolist()  # on the host, so that slicing never waits for a GPU
        self.starts = torch.as_tensor(table.indptr, device=device).long()
        self.sizes = self.starts.diff()
        self.members = torch.as_tensor(table.indices, device=device).long()
        self.values = torch.as_tensor(table.data, device=device)

    @cached_property
    def owners(self) -> Tensor:
        return torch.repeat_interleave(self.sizes)

    def get_pairs(self, block: slice) -> tuple[Tensor, Tensor]:
        """Every (owner, member) of a block of rows, with owners counted from the block's start."""
        span = slice(self.offsets[block.start], self.offsets[block.stop])
        return self.owners[span] - block.start, self.members[span]

    def sample_position(self, rows: Tensor) -> Tensor:
        """Sample an index into `members` for each of `rows`. An empty row gets an arbitrary valid index."""
        return (self.starts[rows] + sample_below(self.sizes[rows])).clamp(max=len(self.members) - 1)

    def sample_non_members(self, rows: Tensor, count: int) -> Tensor:
        """Sample non-members [rows, count] without rejection: sample an offset among them, and skip the members."""
        rows = rows[:, None].expand(-1, count)
        gaps = sample_below(self.width - self.sizes[rows])
        skipped = torch.searchsorted(self._gaps_before, rows * self._stride + gaps, right=True) - self.starts[rows]
        return (gaps + skipped).clamp(max=self.width - 1)

    @property
    def _stride(self) -> int:
        return int(self.width) + 1

    @cached_property
    def _gaps_before(self) -> Tensor:
        positions = torch.arange(len(self.members), device=self.members.device) - self.starts[self.owners]
        return self.owners * self._stride + self.members - positions


def sample_below(limits: Tensor) -> Tensor:
    """Sample a uniform integer below each limit, or 0 where the limit is 0."""
    return (torch.rand(limits.shape, dtype=torch.float64, device=limits.device) * limits).long()
