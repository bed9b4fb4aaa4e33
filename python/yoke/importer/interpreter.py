"""Runs an exported graph on values, which leaves its calls in the current listing."""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import map_aggregate, map_arg

from yoke.importer import primitives as p
from yoke.importer.listing import Layer, Listing
from yoke.importer.operators import RULES
from yoke.importer.value import Kind, Unsupported, Value, cast
from yoke.importer.variables import Content, Variable

# These read only the shape and the type of their tensors, so their results are constants.
_READ_SHAPES = {
    *("sym_size", "sym_numel", "sym_stride", "sym_storage_offset"),
    *(name for fill in ("zeros", "ones", "full", "empty") for name in (f"{fill}_like", f"new_{fill}")),
}
_ASSERTIONS = {"_assert_tensor_metadata", "_assert_scalar", "sym_constrain_range", "sym_constrain_range_for_size"}
_OF_NO_CONCERN = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator", "out"}
_IN_PLACE_SIGNS = {"__iand__": "__and__", "__ior__": "__or__", "__ixor__": "__xor__"}


def _name_of(op: OpOverload) -> str:
    """Without the mark of an operator that works in place."""
    name: str = op.overloadpacket.__name__
    if op.namespace != "aten":
        return f"{op.namespace}.{name}"
    return _IN_PLACE_SIGNS.get(name, name if name.endswith("__") else name.removesuffix("_"))


def _is_in_place(op: OpOverload) -> bool:
    arguments = op._schema.arguments
    return bool(arguments and arguments[0].alias_info and arguments[0].alias_info.is_write)


def _leaves(structure: Any) -> list[Any]:
    found: list[Any] = []
    map_aggregate(structure, found.append)
    return found


def _example_size(size: Any) -> int:
    """One that depends on data counts as 1."""
    return int(size if isinstance(size, int) else size.node.hint or 1)


def batch_axis_of(example: Any) -> int | None:
    if not isinstance(example, Tensor) or Listing.current.get().batch is None:
        return None
    return next(
        (axis for axis, n in enumerate(example.shape) if not isinstance(n, int) and n.node.expr.free_symbols), None
    )


def _used_results(node: fx.Node) -> set[int]:
    """Of an operator that has several."""
    return {user.args[1] for user in node.users if user.users}


def _layer_of(node: fx.Node) -> Layer:
    path, type_name = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("", ""))
    name = "_".join(path.removeprefix("model.").split("@")[0].split())
    return Layer(name, str(type_name).rsplit(".", 1)[-1]) if name else Layer("loss", "function")


@functools.cache
def _decompositions() -> dict[OpOverload, Callable[..., Any]]:
    return dict(torch._decomp.core_aten_decompositions().items())


class Interpreter:
    def __init__(self) -> None:
        self._listing = Listing.current.get()
        self._has_gradients = True
        self._decomposing: list[OpOverload] = []
        self._has_met_obstacle = False

    def run(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Any:
        """Tensors go in and come out as Variables."""
        results: dict[fx.Node, Any] = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node in module.graph.nodes:
            args, kwargs = map_arg((node.args, node.kwargs), results.__getitem__)
            if node.op == "output":
                return args[0]
            if node.op == "get_attr":
                held = getattr(module, node.target)
                results[node] = Variable(held.cpu(), held.dtype, None) if isinstance(held, Tensor) else held
            elif node.op == "call_function":
                results[node] = self._call(node, args, kwargs) if self._decomposing else self._try(node, args, kwargs)

    def _try(self, node: fx.Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Goes on after an obstacle, so that all are found, and so that one which nothing needs does no harm."""
        self._listing.layer = _layer_of(node)
        try:
            return self._call(node, args, kwargs)
        except Unsupported as error:
            name = node.target.overloadpacket if isinstance(node.target, OpOverload) else node.target.__name__
            obstacle = f"{name} {error}".strip()
        except Exception:
            if not self._has_met_obstacle:
                raise
            obstacle = f"{node.target} on the result of an operator that Yoke lacks"  # whose shape was a guess
        self._has_met_obstacle = True
        operands = []
        for variable in _leaves((args, kwargs)):
            with contextlib.suppress(Unsupported):
                if isinstance(variable, Variable) and isinstance(content := variable.read(), Value):
                    operands.append(content.call)
        call = self._listing.add("obstacle", operands, is_unique=True)
        call.obstacle = obstacle

        def stand_in(example: Any) -> Variable:
            shape = [_example_size(n) for n in example.shape] if isinstance(example, Tensor) else ()
            return Variable(Value(call, shape, Kind.f32, None), getattr(example, "dtype", torch.float32), None)

        result = map_aggregate(node.meta.get("val"), stand_in)
        if isinstance(node.target, OpOverload) and node.target._schema.is_mutable:
            self._listing.effects.append(call)
        return result

    def _call(self, node: fx.Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        op = node.target
        if isinstance(op, HigherOrderOperator):
            return self._call_block(op.name(), args)
        if not isinstance(op, OpOverload):
            if op is not operator.getitem and any(isinstance(x, Variable) for x in _leaves(args)):
                raise Unsupported("on a number that depends on data")
            return op(*args, **kwargs)
        if _name_of(op) in _ASSERTIONS:
            return None

        written = args[0] if _is_in_place(op) else kwargs.get("out")
        if op._schema.is_mutable and not isinstance(written, Variable):
            raise Unsupported("in place, on several tensors")
        result, example = self._evaluate(node, args, kwargs), node.meta.get("val")
        if written:
            old = written.read()
            if tuple(result.shape) != tuple(old.shape):
                raise Unsupported("in place, with another shape")
            if not self._has_gradients and isinstance(old, Value) and not old.call.is_leaf:
                result = p.overwritten(old, Variable(result, example.dtype, None).as_value())
            written.write(result)
            return written

        def variable(content: Any, own: Any, position: int | None) -> Any:
            if not isinstance(content, Value | Tensor):
                return content
            source = node.args[0].meta.get("val") if node.args and isinstance(node.args[0], fx.Node) else None
            if not isinstance(source, Tensor) or not torch._C._is_alias_of(own, source):
                return Variable(content, own.dtype, batch_axis_of(own))

            has_gradients = self._has_gradients  # `derive` runs later, perhaps in another block

            def derive(base: Content) -> Any:
                with self._with_gradients(has_gradients):
                    again = self._evaluate(node, (Variable(base, args[0].dtype, None), *args[1:]), kwargs)
                return again if position is None else again[position]

            return Variable(content, own.dtype, batch_axis_of(own), args[0], derive)

        if isinstance(result, list | tuple):
            return [variable(content, example[i], i) for i, content in enumerate(result)]
        return variable(result, example, None)

    def _call_block(self, name: str, args: Sequence[Any]) -> Any:
        """The body of a `with torch.no_grad()` or a `with torch.autocast()`."""
        if name not in ("wrap_with_set_grad_enabled", "wrap_with_autocast"):
            raise Unsupported("is control flow that depends on data")
        body = next(position for position, x in enumerate(args) if isinstance(x, fx.GraphModule))
        with self._with_gradients(args[0] if name == "wrap_with_set_grad_enabled" else self._has_gradients):
            return self.run(args[body], args[body + 1 :])

    @contextlib.contextmanager
    def _with_gradients(self, has_gradients: bool) -> Iterator[None]:
        outer, self._has_gradients = self._has_gradients, has_gradients
        try:
            yield
        finally:
            self._has_gradients = outer

    def _evaluate(self, node: fx.Node, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The content of the operator's result, or a list of them."""
        op, example = node.target, node.meta.get("val")
        variables = [x for x in _leaves((args, kwargs)) if isinstance(x, Variable)]
        is_constant = _name_of(op) in _READ_SHAPES or all(isinstance(x.read(), Tensor) for x in variables)
        if is_constant and torch.Tag.nondeterministic_seeded not in op.tags:
            return _fold(op, args, kwargs)

        try:
            # First, since reading a stale view evaluates other operators.
            operands = map_aggregate((args, kwargs), lambda x: x.as_value() if isinstance(x, Variable) else x)
            self._listing.batch_axis, self._listing.dtype = batch_axis_of(example), getattr(example, "dtype", None)
            result = _apply_rule(op, *operands)
            if isinstance(result, tuple) and max(_used_results(node), default=0) >= len(result):
                raise Unsupported("with its further results")
        except Unsupported as error:
            result = self._decompose(node, args, kwargs, error)

        def finished(content: Any, own: Any) -> Any:
            if not isinstance(content, Value):
                return content
            if len(own.shape) != content.rank or any(
                isinstance(n, int) and n != m for n, m in zip(own.shape, content.shape, strict=True)
            ):
                raise Unsupported("whose result this version of PyTorch gives a wrong shape")
            content = cast(content, Kind.of(own.dtype))
            return content if self._has_gradients or content.kind != Kind.f32 else p.detach(content)

        if not isinstance(result, list | tuple):
            return finished(result, example)
        return [finished(result[i], own) if i in _used_results(node) else None for i, own in enumerate(example)]

    def _decompose(self, node: fx.Node, args: Sequence[Any], kwargs: dict[str, Any], error: Unsupported) -> Any:
        """Runs what PyTorch makes of the operator in simpler ones. Raises `error` if that does not help."""
        op = node.target
        if op in self._decomposing or _is_in_place(op) and not (op := _out_of_place(op)):
            raise error
        examples = [x.meta["val"] for x in _leaves((node.args, node.kwargs)) if isinstance(x, fx.Node)]
        given = [
            x
            for x, source in zip(_leaves((args, kwargs)), _leaves((node.args, node.kwargs)), strict=True)
            if isinstance(source, fx.Node)
        ]

        def call(*inputs: Any) -> Any:
            remaining = iter(inputs)
            own_args, own_kwargs = map_arg((node.args, node.kwargs), lambda _: next(remaining))
            result = _decompositions()[op](*own_args, **own_kwargs) if op in _decompositions() else NotImplemented
            return op(*own_args, **own_kwargs) if result is NotImplemented else result

        try:
            with torch.no_grad():
                graph = make_fx(call, tracing_mode="symbolic")(*examples)
        except Exception:
            raise error from None
        self._decomposing.append(op)
        try:
            return map_aggregate(self.run(graph, given), lambda x: x.read() if isinstance(x, Variable) else x)
        except Unsupported:
            raise error from None
        finally:
            self._decomposing.pop()


def _out_of_place(op: OpOverload) -> OpOverload | None:
    return getattr(getattr(torch.ops.aten, _name_of(op), None), op._overloadname, None)


def _fold(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    def real(x: Any) -> Any:
        if not isinstance(x, Variable):
            return torch.device("cpu") if isinstance(x, torch.device) else x
        content = x.read()
        return content if isinstance(content, Tensor) else torch.zeros((), dtype=x.dtype).expand(content.shape)

    args, kwargs = map_aggregate((args, kwargs), real)
    kwargs = {key: x.clone() if key == "out" else x for key, x in kwargs.items()}
    result = op(args[0].clone(), *args[1:], **kwargs) if _is_in_place(op) else op(*args, **kwargs)
    return result.zero_() if "empty" in _name_of(op) else result


_signature = functools.cache(inspect.signature)


def _apply_rule(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = _name_of(op)
    keys = f"{op.overloadpacket.__name__}.{op._overloadname}", f"{name}.{op._overloadname}", name
    rule = next((RULES[key] for key in keys[op.namespace != "aten" :] if key in RULES), None)
    if rule is None:
        raise Unsupported
    positional = [argument for argument in op._schema.arguments if not argument.kwarg_only]
    args = [*args, *(kwargs.get(argument.name, argument.default_value) for argument in positional[len(args) :])]
    taken = _OF_NO_CONCERN | {argument.name for argument in positional}
    options = {key: value for key, value in kwargs.items() if key not in taken}
    try:
        _signature(rule).bind(*args, **options)
    except TypeError:
        raise Unsupported(f"in its form {op._overloadname}") from None
    return rule(*args, **options)
