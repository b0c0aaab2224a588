"""Plain Python values to JSON plus a list of arrays, and back. Only the classes in a given table are ever built."""

import dataclasses
import enum
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator

_SEQUENCES: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_ROUTED = ("fit", "predict", "predict_proba", "score")


def _is_state(cls: type, name: str) -> bool:
    """Whether `name` is something that fitting leaves on an estimator, and could not hide one of its methods."""
    return name.endswith("_") and not name.startswith("_") and not hasattr(cls, name)


def _encode_object(value: Any, encode: Callable[[Any], Any]) -> dict[str, Any]:
    if isinstance(value, enum.Enum):
        return {"member": value.name}
    if isinstance(value, BaseEstimator):
        parameters = value.get_params(deep=False)
        # A generator's state has moved on since the fit, so it says nothing about the model.
        if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
            parameters["random_state"] = None
        # The attributes that only show the fitted value are made again from it. scikit-learn keeps the requests for
        # metadata in a private object, of which the file holds the content.
        published = [f"{name}_" for name in value._attributes(value.fitted_)] if hasattr(value, "fitted_") else []
        state = [name for name in vars(value) if _is_state(type(value), name) and name not in published]
        routing = value.get_metadata_routing() if "_metadata_request" in vars(value) else None
        return {
            "fields": {name: encode(item) for name, item in parameters.items()},
            "state": {name: encode(getattr(value, name)) for name in state},
            "requests": {} if routing is None else {method: getattr(routing, method).requests for method in _ROUTED},
        }
    names = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else value._fields
    return {"fields": {name: encode(getattr(value, name)) for name in names}}


def to_plain(root: Any, classes: Mapping[str, type]) -> tuple[Any, list[np.ndarray]]:
    """`root` as JSON data in which each array is replaced by its position in the list that comes with it."""
    tags = {cls: tag for tag, cls in classes.items()}
    arrays: list[np.ndarray] = []

    def encode(value: Any) -> Any:
        if type(value) in tags:
            return {"type": tags[type(value)], **_encode_object(value, encode)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) in (list, range):
            return [encode(item) for item in value]
        if type(value) in _SEQUENCES.values():
            return {"type": type(value).__name__, "items": [encode(item) for item in value]}
        if isinstance(value, Mapping):
            return {"type": "dict", "items": [[encode(key), encode(item)] for key, item in value.items()]}
        if not hasattr(value, "__array__"):
            raise TypeError(f"A {type(value).__name__} cannot be stored in a model file.")
        array = np.asarray(value)
        if array.dtype.hasobject:
            return {"type": "objects", "shape": array.shape, "items": encode(array.ravel().tolist())}
        arrays.append(array)
        return {"type": "scalar" if isinstance(value, np.generic) else "array", "index": len(arrays) - 1}

    return encode(root), arrays


def from_plain(
    root: Any, read_array: Callable[[int], np.ndarray], classes: Mapping[str, type], publish: Callable[[Any], None]
) -> Any:
    """The inverse of `to_plain`. A field or parameter that a class has gained since takes its default.

    `publish` completes each estimator once its stored state is back.
    """

    def build(cls: Any, node: dict[str, Any]) -> Any:
        if issubclass(cls, enum.Enum):
            return cls[node["member"]]
        built = cls(**{name: decode(item) for name, item in node["fields"].items()})
        for name, item in node.get("state", {}).items():
            if not _is_state(cls, name):
                raise ValueError(f"{name!r} is no fitted attribute")
            setattr(built, name, decode(item))
        if isinstance(built, BaseEstimator):
            publish(built)
            with config_context(enable_metadata_routing=True):
                for method in _ROUTED:
                    if requests := node.get("requests", {}).get(method):
                        getattr(built, f"set_{method}_request")(**requests)
        return built

    def decode(node: Any) -> Any:
        if isinstance(node, list):
            return [decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        tag = node["type"]
        if tag in classes:
            return build(classes[tag], node)
        if tag == "dict":
            return dict(decode(node["items"]))
        if tag == "objects":
            return np.fromiter(decode(node["items"]), object).reshape(node["shape"])
        if tag in ("array", "scalar"):
            array = read_array(node["index"])
            return array if tag == "array" else array[()]
        return _SEQUENCES[tag](decode(node["items"]))

    return decode(root)
