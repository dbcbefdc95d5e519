"""Starting from a saved forecaster, which may be an ensemble and may have covariate effects around its network."""

from typing import NamedTuple

from jaxts.data.panel import Panel
from jaxts.data.windows import DataSpec
from jaxts.errors import JaxtsError
from jaxts.models.covariates import CovariatesConfig, add_covariates
from jaxts.models.custom import CustomConfig
from jaxts.models.distributions import HeadConfig
from jaxts.models.protocols import ModelConfig
from jaxts.models.variables import Variables, get_submodule_variables, remove_pretrained
from jaxts.tasks.fine_tuning import describe_source, inherit_model_settings
from jaxts.tasks.forecasting.config import ForecastConfig
from jaxts.tasks.forecasting.data import ForecastData
from jaxts.tasks.forecasting.ensemble import AutoConfig, BlendConfig, get_member_variables
from jaxts.tasks.forecasting.predictor import ForecastPredictor
from jaxts.training.initial_weights import InitialWeights


class _SavedNetwork(NamedTuple):
    """A trained network, and its variables without and with any covariate effects."""

    model: ModelConfig
    variables: Variables
    variables_with_covariates: Variables


def inherit_settings(config: ForecastConfig, saved: ForecastPredictor) -> ForecastConfig:
    """Return `config` with the network, the lookback and the calendar of `saved`, unless it gives its own.

    Raises:
        JaxtsError: If `saved` has no trained network, or its network is a module that the user does not trust.
    """
    network = _select_network(config, saved).model
    if "model" not in config.model_fields_set or isinstance(config.model, AutoConfig):
        if isinstance(network, CustomConfig):
            try:
                network.verify_module(trust_code=False)
            except JaxtsError as error:
                raise JaxtsError(
                    f"init={config.init} is a run of the module {network.name}, which you have not trained in its "
                    "present form on this machine. If you trust its code, name it as the model too."
                ) from error
        config = config.model_copy(update={"model": network})
    else:
        config = inherit_model_settings(config, network)
    data = config.data
    saved_data = saved.config.data
    calendar = data.calendar if "calendar" in data.model_fields_set else None
    inputs = {
        "lookback": data.lookback or saved_data.lookback,
        "calendar": saved_data.calendar if calendar is None else calendar,
    }
    data = data.model_copy(update=inputs).with_defaults(time2vec=saved_data.time2vec)
    return config.model_copy(update={"data": data})


def get_initial_weights(config: ForecastConfig, data: ForecastData, saved: ForecastPredictor) -> InitialWeights:
    """Return the weights of the saved network, and the saved covariate effects if `data` has the same covariates."""
    if not config.model.get_requirements(data.spec).is_trained:
        raise JaxtsError(f"{config.model.name} is fitted in closed form, so init has no use. Choose a network.")
    network = _select_network(config, saved)
    description = describe_source(config, network.model.name)
    has_head = config.head != "point"
    if _describe_covariates(data.spec, data.table) != _describe_covariates(saved.spec, saved.recent):
        has_covariates = isinstance(add_covariates(config.model, data.spec), CovariatesConfig)
        return InitialWeights(description, network.variables, ("inner",) * (has_head + has_covariates))
    if has_head and config.head == saved.config.head:
        return InitialWeights(description, remove_pretrained(saved.variables))
    return InitialWeights(description, network.variables_with_covariates, ("inner",) * has_head)


def _describe_covariates(spec: DataSpec, panel: Panel) -> tuple:
    covariates = panel.channels[spec.channels :], panel.conventions.static_values
    return spec.channels, covariates, spec.past, spec.calendar, spec.periods, spec.span


def _select_network(config: ForecastConfig, saved: ForecastPredictor) -> _SavedNetwork:
    """Of an ensemble, select the member that `config` names, or else the trained one with the largest weight."""
    members = [(saved.model, remove_pretrained(saved.variables))]
    if isinstance(saved.model, HeadConfig):
        members = [(saved.model.inner, get_submodule_variables(members[0][1], "inner"))]
    if isinstance(blend := saved.model, BlendConfig):
        order = sorted(range(len(blend.members)), key=lambda index: -blend.weights[index])
        members = [(blend.members[index], get_member_variables(saved.variables, index)) for index in order]
    networks = [
        _SavedNetwork(model.inner, get_submodule_variables(variables, "inner"), variables)
        if isinstance(model, CovariatesConfig)
        else _SavedNetwork(model, variables, variables)
        for model, variables in members
        if model.get_requirements(saved.spec).is_trained
    ]
    if not networks:
        raise JaxtsError(
            "init names a model that has no trained network, only closed-form forecasts. Fit the first model with "
            "model=scinet or another network."
        )
    return next((network for network in networks if network.model.name == config.model.name), networks[0])
