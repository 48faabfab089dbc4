"""Recipe files, which hold every setting of a training run, and the overrides of single settings."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from inspect import getfile
from pathlib import Path
from typing import Any

from fixpredict.errors import InputError, UsageError, describe_error
from fixpredict.models.config import DatasetSettings, NetworkConfig, Recipe
from fixpredict.models.registry import MODELS

FINE_TUNING_RECIPE, SMALL_FINE_TUNING_RECIPE = "fine-tuning", "fine-tuning-small"
MIN_ENCODER_TUNING_IMAGES = 40  # With fewer training images, the small recipe is the default if the model has one.
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class RecipeFile:
    """A parsed recipe."""

    name: str
    config: NetworkConfig
    recipe: Recipe
    datasets: Mapping[str, DatasetSettings] = field(default_factory=dict)  # If not empty, exactly these are required.
    teacher: RecipeFile | str | None = None  # a recipe that is trained first, or a trained model's name


def get_config_class(model: str) -> type[NetworkConfig]:
    if model not in MODELS or not (config_class := MODELS[model].predictor_class.config_class):
        names = ", ".join(name for name, entry in MODELS.items() if entry.is_trained)
        raise UsageError(f"cannot train {model}; choose {names}, or pass a checkpoint as `initial_model`")
    return config_class


def list_recipes(model: str) -> dict[str, Path]:
    """Return the shipped recipe files of `model` by name."""
    directory = Path(getfile(get_config_class(model))).parent / "recipes"
    return {path.stem.removeprefix(f"{model}."): path for path in sorted(directory.glob(f"{model}.*.toml"))}


def _parse_value(name: str, value: Any, default: Any) -> Any:
    try:
        return _BOOLEANS[str(value).lower()] if isinstance(default, bool) else type(default)(str(value))
    except KeyError, ValueError:
        expected = {bool: "true or false", int: "an integer"}.get(type(default), "a number such as 1.5")
        raise ValueError(f"{name} must be {expected}, got {value}") from None


def apply_settings(recipe_file: RecipeFile, settings: Mapping[str, Any], is_fine_tuning: bool) -> RecipeFile:
    """Override settings by name. Raises ValueError for an unknown name or an invalid value."""
    config, recipe = recipe_file.config, recipe_file.recipe
    config_names = (
        config.fine_tuning_settings if is_fine_tuning else [item.name for item in fields(config) if item.repr]
    )
    defaults = {item.name: item.default for item in (*fields(recipe), *fields(config))}
    for name, value in settings.items():
        if name in asdict(recipe):
            recipe = replace(recipe, **{name: _parse_value(name, value, defaults[name])})
        elif name in config_names:
            config = replace(config, **{name: _parse_value(name, value, defaults[name])})
        else:
            raise ValueError(f"{name} is not a setting; the settings are {', '.join([*asdict(recipe), *config_names])}")
    return replace(recipe_file, config=config, recipe=recipe)


def _parse_dataset_settings(dataset_name: str, values: Any) -> DatasetSettings:
    defaults = asdict(DatasetSettings())
    try:
        if not isinstance(values, dict):
            raise ValueError(f"expected a table such as {{ weight = 1 }}, got {values}; put settings above [datasets]")
        if unknown_names := [name for name in values if name not in defaults]:
            raise ValueError(f"{unknown_names[0]} is not a setting; the settings are {', '.join(defaults)}")
        return DatasetSettings(**{name: _parse_value(name, value, defaults[name]) for name, value in values.items()})
    except ValueError as error:
        raise ValueError(f"dataset {dataset_name}: {error}") from None


def _parse_recipe(name: str, content: dict[str, Any], config: NetworkConfig, is_fine_tuning: bool) -> RecipeFile:
    if not isinstance(tables := content.pop("datasets", {}), dict):
        raise ValueError(f"datasets must be a [datasets] table, got {tables}")
    datasets = {key: _parse_dataset_settings(key, values) for key, values in tables.items()}
    if isinstance(teacher := content.pop("teacher", None), dict):
        teacher = replace(_parse_recipe(f"{name} teacher", teacher, type(config)(), False), datasets=datasets)
    return apply_settings(RecipeFile(name, config, config.recipe_class(), datasets, teacher), content, is_fine_tuning)


def _read_recipe(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text("utf-8-sig"))


def load_recipe(model: str, name: str, initial_config: NetworkConfig | None, image_count: int) -> RecipeFile:
    """Load the shipped recipe `name` of `model`, or the TOML file at the path `name`.

    Settings that such a file omits are those of the run's default recipe.
    With `initial_config`, the run is a fine-tuning on `image_count` training images, which selects its default recipe.
    """
    paths = list_recipes(model)
    fine_tuning_paths = {key: paths.pop(key) for key in (FINE_TUNING_RECIPE, SMALL_FINE_TUNING_RECIPE) if key in paths}
    if initial_config:
        is_small = image_count < MIN_ENCODER_TUNING_IMAGES and SMALL_FINE_TUNING_RECIPE in fine_tuning_paths
        default_path = fine_tuning_paths[SMALL_FINE_TUNING_RECIPE if is_small else FINE_TUNING_RECIPE]
        # The Mr-CNN paper's recipe for transfer is the default one.
        paths = {"default": default_path} | ({"paper": default_path} if "paper" in paths else {}) | fine_tuning_paths
    if name not in paths and not name.lower().endswith(".toml"):
        raise UsageError(f"`recipe={name}` is not a recipe of this run; choose {', '.join(paths)} or a .toml file")
    path = paths.get(name, Path(name))
    try:
        content = _read_recipe(path) if name in paths else _read_recipe(paths["default"]) | _read_recipe(path)
        return _parse_recipe(path.stem, content, initial_config or get_config_class(model)(), bool(initial_config))
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path}: unreadable recipe ({describe_error(error)}); pass a UTF-8 TOML file") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: invalid TOML ({error}); quote text, and write numbers with a decimal point"
        ) from error
    except ValueError as error:
        raise InputError(f"{path}: invalid recipe: {error}") from error
