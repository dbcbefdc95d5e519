"""The result of a run, in a few sentences."""

from typing import Any

from jaxts.reports.score_tables import get_model_label, get_task_name


def summarize_run(metrics: dict[str, Any]) -> list[str]:
    """Return sentences on the model of `metrics`, and on how it compares with its best baseline."""
    summarizers = {"forecast": _summarize_forecast, "classify": _summarize_classification}
    return summarizers.get(get_task_name(metrics), _summarize_detection)(metrics)


def summarize_evaluation(metrics: dict[str, Any]) -> list[str]:
    """Return sentences on the `metrics` of `jaxts evaluate`."""
    if get_task_name(metrics) == "forecast":
        return _describe_forecast_scores(metrics)
    if get_task_name(metrics) == "classify":
        return [_describe_best_baseline(metrics, "accuracy", ".1%")]
    return [_describe_best_baseline(metrics, "average_precision", ".3f")]


def _summarize_forecast(metrics: dict[str, Any]) -> list[str]:
    model = f"{_describe_model(metrics)}, with {_describe_inputs(metrics['data'])}."
    return [model, *_describe_forecast_scores(metrics)]


def _describe_model(metrics: dict[str, Any]) -> str:
    weights = [(candidate["weight"], get_model_label(name)) for name, candidate in metrics["choice"].items()]
    members = [
        f"{weight:.0%} {label}" if weight < 1 else label for weight, label in sorted(weights, reverse=True) if weight
    ]
    if members:
        return f"Validation data chose {' + '.join(members)}"
    return f"The model is {metrics['model'].rpartition(':')[2]}"


def _describe_inputs(data: dict[str, Any]) -> str:
    inputs = [f"a lookback of {data['lookback']:,}"]
    if data["calendar"]:
        inputs.append("the calendar")
    if data.get("periods"):
        inputs.append("Time2Vec")
    inputs += [*data["past"], *data["future"]]
    return inputs[0] if len(inputs) == 1 else f"{', '.join(inputs[:-1])} and {inputs[-1]}"


def _describe_forecast_scores(metrics: dict[str, Any]) -> list[str]:
    window_count = metrics["test"]["windows"]
    coverage = metrics["coverage"]
    if "planner" in metrics:  # Its windows include every series, and its table is shown beside these sentences.
        coverage = {level: metrics["planner"]["overall"][f"coverage_{level}"] for level in ("80", "95")}
    return [
        f"Over {window_count:,} test windows, {_compare_error(metrics, 'mse')}, and {_compare_error(metrics, 'mae')}.",
        f"The 80% interval held {coverage['80']:.0%} of test values, and the 95% interval {coverage['95']:.0%}.",
    ]


def _compare_error(metrics: dict[str, Any], key: str) -> str:
    """Return a clause that compares the model's test error `key` with the lowest of the baselines."""
    baseline_errors = _get_baseline_scores(metrics, key)
    label = min(baseline_errors, key=baseline_errors.__getitem__)
    baseline_error = baseline_errors[label]
    model_error = metrics["test"][key]
    if abs(model_error - baseline_error) <= 5e-4 * baseline_error + 1e-12:
        return f"{key.upper()} equals the best baseline's ({label})"
    margin = f"{abs(model_error / baseline_error - 1):.1%} " if baseline_error > 1e-12 else ""
    direction = "below" if model_error < baseline_error else "above"
    return f"{key.upper()} is {margin}{direction} the best baseline's ({label})"


def _summarize_classification(metrics: dict[str, Any]) -> list[str]:
    test = metrics["test"]
    validation_sentence = f"Validation accuracy is {metrics['validation']['accuracy']:.1%}."
    if test["accuracy"] is None:
        return [validation_sentence, "The test series have no labels, so they are classified but not scored."]
    return [
        validation_sentence,
        f"Over {test['cases']:,} test series, accuracy is {test['accuracy']:.1%} and AUPRC {test['auprc']:.3f}.",
        _describe_best_baseline(metrics, "accuracy", ".1%"),
    ]


def _summarize_detection(metrics: dict[str, Any]) -> list[str]:
    test = metrics["test"]
    threshold_sentence = (
        f"{test['flagged']:.1%} of {test['rows']:,} test rows score above {metrics['threshold']:.3g}, "
        f"as {1 - metrics['data']['quantile']:.1%} of held-out training rows do."
    )
    if test["f1"] is None:
        return [threshold_sentence, "No test row is labeled as an anomaly, so the scores are not evaluated."]
    return [
        threshold_sentence,
        f"Average precision is {test['average_precision']:.3f}, and F1 {test['f1']:.3f}.",
        _describe_best_baseline(metrics, "average_precision", ".3f"),
    ]


def _describe_best_baseline(metrics: dict[str, Any], key: str, format_spec: str) -> str:
    """Return a sentence on the baseline with the highest test score `key`."""
    baseline_scores = _get_baseline_scores(metrics, key)
    label = max(baseline_scores, key=baseline_scores.__getitem__)
    baseline_score = baseline_scores[label]
    model_score = metrics["test"][key]
    comparison = "better" if baseline_score > model_score else "worse"
    if baseline_score == model_score:
        comparison = "as good"
    return f"The best baseline ({label}) is {comparison}, with {key.replace('_', ' ')} {baseline_score:{format_spec}}."


def _get_baseline_scores(metrics: dict[str, Any], key: str) -> dict[str, float]:
    return {get_model_label(name): baseline["test"][key] for name, baseline in metrics["baselines"].items()}
