"""Named tuples that compiled code builds with their annotated types, whatever it is given."""

import inspect
import typing
from typing import Any, TypeVar

from numba import types
from numba.core.datamodel.models import OpaqueModel
from numba.core.typing.templates import AttributeTemplate, make_callable_template
from numba.extending import infer_getattr, register_model, typeof_impl

from simulator.compiler.functions import declared_type

Tuple = TypeVar("Tuple", bound=type)


class _Declared(type):
    """The metaclass by which numba tells these classes from other named tuples."""


class _DeclaredClass(types.NamedTupleClass):
    def get_impl_key(self, _signature: Any) -> Any:
        return types.NamedTupleClass  # whose constructor casts each member


register_model(_DeclaredClass)(OpaqueModel)
typeof_impl.register(_Declared)(lambda cls, _context: _DeclaredClass(cls))


@infer_getattr
class _Constructor(AttributeTemplate):
    key = _DeclaredClass

    def resolve___call__(self, declared: _DeclaredClass) -> Any:
        def typer(*_arguments: Any, **_keywords: Any) -> Any:
            return declared_type(declared.instance_class)

        vars(typer).update(pysig=inspect.signature(declared.instance_class))
        return types.Function(make_callable_template(types.NamedTupleClass, typer))


def typed_tuple(cls: Tuple) -> Tuple:
    """Without this, a tuple made from a uint8 is of another type than one made from an int."""
    members = {"__slots__": (), "__module__": cls.__module__, "__doc__": cls.__doc__}
    return typing.cast(Tuple, _Declared(cls.__name__, (cls,), members))
