"""Times PyTorch Geometric's loaders, which need pyg-lib. OMP_NUM_THREADS sets the threads."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

import torch
from peer import NODES, Step, large_graph, main
from torch_geometric.data import Data
from torch_geometric.loader import ClusterData, ClusterLoader, NeighborLoader
from torch_geometric.utils import to_undirected


def epoch_of(loader: Iterable[Data], options: Namespace) -> Step:
    return lambda: sum(len(batch.to(options.device).x) for batch in loader)


def sample_epoch(options: Namespace) -> Step:
    data = Data(x=torch.randn(NODES, 64), edge_index=large_graph())
    return epoch_of(NeighborLoader(data, [10, 10], batch_size=1024, shuffle=True), options)


def cluster_epoch(options: Namespace) -> Step:
    data = Data(x=torch.randn(NODES, 64), edge_index=to_undirected(large_graph()))
    return epoch_of(ClusterLoader(ClusterData(data, num_parts=100, log=False), batch_size=10, shuffle=True), options)


if __name__ == "__main__":
    main(ArgumentParser(description=__doc__), {"sample_epoch": sample_epoch, "cluster_epoch": cluster_epoch})
