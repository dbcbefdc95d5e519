"""What the paper measures of an encoder's features."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxts.data.windows import Batch
from jaxts.kernels.compilation import compile_function
from jaxts.layers.dropout import generate_random_bits
from jaxts.models.btsf.contrast import compute_directions, create_views
from jaxts.models.btsf.model import BTSF, DOMAINS
from jaxts.models.classifiers import FindProbeErrors
from jaxts.models.diagnostics import Diagnostic, ScalarDiagnostics, Scatter
from jaxts.models.least_squares import solve_ridge
from jaxts.models.variables import Variables

Features = Float[np.ndarray, "examples features"]
ErrorMask = Bool[np.ndarray, " examples"]

_EXPLANATION = (
    "On {:,} examples. Alignment is the mean squared distance between two views, and uniformity the logarithm of the "
    "mean of exp(-2 d²) over distances d between examples; lower is better. Errors are those of a linear probe on one "
    "domain's features, and their overlap is the share of them that both domains make."
)


def describe_features(
    module: BTSF, variables: Variables, batch: Batch, find_errors: FindProbeErrors | None, groups: Sequence[str] = ()
) -> dict[str, Diagnostic]:
    """Measure the features of `module` under `variables` on `batch`, and plot them by any `groups`.

    With `find_errors`, the errors of a probe on each domain's features are compared too.
    """
    features, domains = jax.device_get(_encode_views(module, variables, Batch(batch.values, lengths=batch.lengths)))
    anchors, positives, originals = features.swapaxes(0, 1).astype(np.float64)
    values = {"alignment": compute_alignment(anchors, positives), "uniformity": compute_uniformity(originals)}
    for stage, domain_features in zip(("before", "after"), (domains[:2], domains[2:]), strict=True):
        if domain_features and find_errors:
            temporal_errors, spectral_errors = map(find_errors, domain_features)
            values |= {
                f"temporal errors {stage} fusion": int(temporal_errors.sum()),
                f"spectral errors {stage} fusion": int(spectral_errors.sum()),
                f"overlap of errors {stage} fusion": compute_overlap(temporal_errors, spectral_errors),
            }
    return {
        "Features": ScalarDiagnostics(values, _EXPLANATION.format(len(originals))),
        "The features' first two principal components": Scatter(_project_principal(originals), tuple(groups)),
    }


def compute_alignment(anchors: Features, positives: Features) -> float:
    """Return the mean squared distance between `anchors` and their `positives`."""
    return float(np.square(anchors - positives).sum(1).mean())


def compute_uniformity(directions: Features) -> float | None:
    """Return the logarithm of the mean Gaussian potential between unit vectors, or None for fewer than two."""
    squared_distances = (2 - 2 * directions @ directions.T)[np.triu_indices(len(directions), 1)]
    return float(np.log(np.exp(-2 * squared_distances).mean())) if len(squared_distances) else None


def compute_overlap(first: ErrorMask, second: ErrorMask) -> float | None:
    """Return the intersection over the union of two masks, or None if both are empty."""
    return float((first & second).sum() / (first | second).sum()) if (first | second).any() else None


def build_regression_probe(targets: Float[np.ndarray, "examples outputs"]) -> FindProbeErrors | None:
    """Return a probe that is fitted to the first half of `targets`, and marks the worst tenth of the rest as errors."""

    def find_errors(features: Features) -> ErrorMask:
        fitted_count = len(features) // 2
        inputs, outputs = (array - array[:fitted_count].mean(0) for array in (features.astype(np.float64), targets))
        fitted, held_out = np.split(inputs, [fitted_count])
        dual_weights = solve_ridge(fitted @ fitted.T, outputs[:fitted_count], 0.1)
        errors = np.square(held_out @ fitted.T @ dual_weights - outputs[fitted_count:]).sum(1)
        return errors > np.quantile(errors, 0.9)

    return find_errors if len(targets) >= 20 else None


@compile_function
def _encode_views(module: BTSF, variables: Variables, batch: Batch) -> tuple[jax.Array, list[jax.Array]]:
    """Return the directions of each series' two views and of itself, and its temporal and spectral features."""

    def encode_example(inputs: tuple[Batch, jax.Array]) -> tuple[jax.Array, list[jax.Array]]:
        example, seed = jax.tree.map(lambda array: array[None], inputs)
        views, lengths = create_views(module.views, example.values, example.lengths, seed, module.dropout)
        if lengths is not None:
            lengths = jnp.append(lengths, views.shape[1] if example.lengths is None else example.lengths)
        views_and_original = Batch(jnp.concatenate([views, example.values]), lengths=lengths)
        features, collections = module.apply(variables, views_and_original, mutable="intermediates")
        domains = jax.tree.leaves(collections.get("intermediates", {}).get(DOMAINS, ()))
        return features, [domain.reshape(3, -1)[2] for domain in domains]

    chunk_size = max(size for size in range(1, 9) if len(batch.values) % size == 0)
    seeds = generate_random_bits(jnp.uint32(0), len(batch.values))
    features, domains = jax.lax.map(encode_example, (batch, seeds), batch_size=chunk_size)
    return compute_directions(features), domains


def _project_principal(features: Features) -> Float[np.ndarray, "examples 2"]:
    centered = features - features.mean(0)
    eigenvalues, eigenvectors = np.linalg.eigh(centered @ centered.T)
    return np.pad(eigenvectors * np.sqrt(np.abs(eigenvalues)), ((0, 0), (1, 0)))[:, :-3:-1]
