"""SCINet's weights, from the names and layouts of the reference cases to those of Flax and of PyTorch."""

import re

import numpy as np

STAGES = {"scale": ("phi", "psi"), "shift": ("rho", "eta")}


def convert_to_flax(weights, levels, stacks, groups):
    params = {}
    if "norm/weight" in weights:
        params["norm"] = {name: weights[f"norm/{name}"].ravel() for name in ("weight", "bias")}
    for stack in range(stacks):
        params[f"decoder{stack}"] = weights[f"stack{stack}/decoder/weight"][..., 0]
        tree = params[f"tree{stack}"] = {}
        for level in range(levels):
            nodes = ["".join("eo"[node >> bit & 1] for bit in range(level)) for node in range(2**level)]
            for stage, halves in STAGES.items():
                filters = [
                    [_convert_filter(weights, f"stack{stack}/node_{n}/{half}", groups) for n in nodes]
                    for half in halves
                ]
                for part in ("first", "first_bias", "second", "second_bias"):
                    stacked = np.array([[weights_of_node[part] for weights_of_node in half] for half in filters])
                    tree[f"{stage}{level}_{part}"] = np.moveaxis(stacked, 2, 0)
    return params


def _convert_filter(weights, prefix, groups):
    def split_groups(name):
        array = weights[f"{prefix}/{name}"]
        return array.reshape(groups, -1, *array.shape[1:])

    first, second = split_groups("conv1/weight"), split_groups("conv2/weight")
    return {
        "first": first.swapaxes(2, 3).reshape(*first.shape[:2], -1),
        "first_bias": split_groups("conv1/bias"),
        "second": np.moveaxis(second, 3, 1).reshape(groups, -1, second.shape[2]),
        "second_bias": split_groups("conv2/bias"),
    }


def get_torch_name(name):
    name = re.sub(r"node_([eo]*)", lambda match: "/".join(["tree", *match[1]]), name)
    return re.sub(r"stack(\d+)", r"stacks/\1", name).removeprefix("norm/").replace("/", ".")
