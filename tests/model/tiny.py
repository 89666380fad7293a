"""A small graph, networks with random weights, and an unvectorised reference implementation of the equations."""

import math
from dataclasses import replace

import torch

from kithrec.model.neighbourhoods import CENTRE, NEWEST, UNDATED
from kithrec.model.network import Network
from kithrec.model.presets import ABLATIONS, PRESETS
from kithrec.training.network.full_graph import FullGraphModel
from kithrec.training.network.graph import Graph
from tests.networks import create_interactions

LIKES = [[0, 1, 2], [5, 4, 3, 2, 1, 0], [3], [], [4, 2]]
TRUST = [[1, 2], [0], [], [0, 1, 2, 4], [3]]
USERS, ITEMS = len(LIKES), 7
DATA = create_interactions(ITEMS, LIKES, TRUST)
K = 3


def create_random_model(preset, ablation=None, **overrides):
    small_sizes = {"dimensions": 6, "attention_size": 4, "relation_size": 16, "neighbours": K, "raters": K}
    hyperparameters = replace(PRESETS[preset], **small_sizes | dict(ABLATIONS.get(ablation, {})) | overrides)
    torch.manual_seed(0)
    network = Network(USERS, ITEMS, hyperparameters)
    with torch.no_grad():
        for name, weight in network.named_parameters():
            if weight.requires_grad:
                weight.normal_(std=0.05 if name.endswith("roles") else 0.4)
        network.embeddings.weight.normal_(std=0.5)
        network.popularity_penalties.uniform_(0, hyperparameters.residual)
    return FullGraphModel(network, Graph.from_interactions(DATA))


def compute_gat(layer, centre, members, dated=False):
    weights, logits = torch.cat([layer.query.weight, layer.key.weight], 1), []
    ages = [NEWEST + round(2 * math.log2(1 + age)) if dated else UNDATED for age in range(len(members))]
    for x, role in zip([centre, *members], [CENTRE, *ages], strict=True):
        logits.append(
            layer.h @ (weights @ torch.cat([centre, x]) + layer.query.bias).relu() + layer.get_role_biases()[role]
        )
    alpha = torch.stack(logits).softmax(0)
    total = sum(weight * x for weight, x in zip(alpha, [centre, *members], strict=True))
    return total if layer.output is None else (layer.output.weight @ total).relu()


class ReferenceModel:
    def __init__(self, network):
        self.network, self.residual = network, network.hyperparameters.residual
        self.p, self.q = network.embeddings.weight[:USERS], network.embeddings.weight[USERS:]

    def t(self, u):
        return compute_gat(self.network.item_level, self.p[u], [self.q[k] for k in LIKES[u][::-1][:K]], dated=True)

    def s(self, u):
        return compute_gat(self.network.friend_level, self.p[u], [self.p[v] for v in TRUST[u][::-1][:K]])

    def q_n(self, i):
        return compute_gat(self.network.user_level, self.q[i], [self.p[j] for j in range(USERS) if i in LIKES[j]])

    def mlp(self, x, y):
        layers = self.network.relation
        first = torch.cat([layers.source.weight, layers.target.weight], 1)
        r = layers.output.weight @ (first @ torch.cat([x, y]) + layers.source.bias).relu() + layers.output.bias
        return r.relu() if self.network.hyperparameters.last_relu else r

    def compute_point(self, embedding, aggregate):
        return (embedding + aggregate) / (embedding + aggregate).norm() if self.residual else embedding

    def s1(self, u, i, relation_scale=1):
        p, q = self.compute_point(self.p[u], self.t(u) + 0.75 * self.s(u)), self.compute_point(self.q[i], self.q_n(i))
        return (
            p + relation_scale * self.mlp(self.t(u), self.q_n(i)) - q
        ).square().sum() + self.network.popularity_penalties[USERS + i]

    def s2(self, u, v):
        p, q = self.compute_point(self.p[u], self.s(u) + 0.75 * self.t(u)), self.compute_point(self.p[v], self.s(v))
        return (p + self.mlp(self.s(u), self.s(v)) - q).square().sum() + self.network.popularity_penalties[v]
