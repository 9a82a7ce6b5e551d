"""Times the graph layers in DGL, and sampling in its GraphBolt. OMP_NUM_THREADS sets the threads."""

from argparse import ArgumentParser, Namespace

import dgl
import dgl.graphbolt as gb
import torch
from dgl.nn import GATConv, GraphConv, SAGEConv
from peer import NODES, Step, forward_and_backward, large_graph, leaf, main


def graph_layer(layer: torch.nn.Module, row_shape: tuple[int, ...], options: Namespace, *, loops: bool) -> Step:
    plain = dgl.graph(tuple(large_graph()), num_nodes=NODES).int()
    graph = (dgl.add_self_loop(dgl.remove_self_loop(plain)) if loops else plain).to(options.device)
    x = leaf(options.device, NODES, 64)
    layer.to(options.device)
    return forward_and_backward([x, *layer.parameters()], (NODES, *row_shape), lambda: layer(graph, x))


def gat_layer(options: Namespace) -> Step:
    return graph_layer(GATConv(64, 16, num_heads=8), (8, 16), options, loops=True)


def gcn_layer(options: Namespace) -> Step:
    return graph_layer(GraphConv(64, 128), (128,), options, loops=True)


def sage_layer(options: Namespace) -> Step:
    return graph_layer(SAGEConv(64, 128, "mean"), (128,), options, loops=False)


def sample_epoch(options: Namespace) -> Step:
    graph = gb.from_dglgraph(dgl.graph(tuple(large_graph()), num_nodes=NODES), is_homogeneous=True)
    store = gb.BasicFeatureStore({("node", None, "x"): gb.TorchBasedFeature(torch.randn(NODES, 64))})
    seeds = gb.ItemSampler(gb.ItemSet(NODES, names="seeds"), batch_size=1024, shuffle=True)
    loader = gb.DataLoader(seeds.sample_neighbor(graph, [10, 10]).fetch_feature(store, node_feature_keys=["x"]))
    return lambda: sum(len(batch.node_features["x"].to(options.device)) for batch in loader)


if __name__ == "__main__":
    workloads = [gat_layer, gcn_layer, sage_layer, sample_epoch]
    main(ArgumentParser(description=__doc__), {workload.__name__: workload for workload in workloads})
