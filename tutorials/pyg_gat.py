"""Trains a graph attention network in PyG and saves it, for pyg_gat.cpp to load.

    python pyg_gat.py FOLDER [FILE.npz]

The file holds x, edge_index, y and train_mask. Without one, a graph is generated. FOLDER gets weights.safetensors, and
graph.npz with the model's input and its logits.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GATConv


def planted_communities(nodes: int = 90, communities: int = 3) -> dict[str, Tensor]:
    y = torch.arange(nodes) % communities
    is_edge = torch.rand(nodes, nodes) < torch.where(y[:, None] == y, 0.15, 0.02)
    word_rates = torch.where(torch.rand(communities, 12) < 0.3, 0.6, 0.15)
    x = torch.bernoulli(word_rates[y])
    return {"x": x, "edge_index": is_edge.nonzero().T, "y": y, "train_mask": torch.arange(nodes) < nodes // 2}


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a GAT in PyG and saves it.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("file", type=Path, nargs="?")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    if arguments.file:
        data = {name: torch.from_numpy(values) for name, values in np.load(arguments.file).items()}
    else:
        data = planted_communities()
    x, edges, y, train = functional.normalize(data["x"].float(), p=1), data["edge_index"], data["y"], data["train_mask"]

    classes = int(y.max()) + 1
    model = torch.nn.ModuleDict(
        {"conv1": GATConv(x.size(1), 8, heads=8, dropout=0.6), "conv2": GATConv(8 * 8, classes, dropout=0.6)}
    )

    def logits() -> Tensor:
        hidden = functional.elu(model["conv1"](functional.dropout(x, 0.6, model.training), edges))
        return model["conv2"](functional.dropout(hidden, 0.6, model.training), edges)

    adam = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=0.0005)
    for _ in range(200):
        adam.zero_grad()
        functional.cross_entropy(logits()[train], y[train]).backward()
        adam.step()

    model.eval()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    save_file(model.state_dict(), arguments.folder / "weights.safetensors")
    np.savez_compressed(arguments.folder / "graph.npz", x=x, edge_index=edges, y=y, logits=logits().detach())


if __name__ == "__main__":
    main()
