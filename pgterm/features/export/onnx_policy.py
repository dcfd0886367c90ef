"""A policy as an ONNX graph: from flat observations to greedy actions as the task takes them."""

from typing import Any

import numpy as np
from gymnasium import spaces
from onnx import TensorProto, helper, numpy_helper

import pgterm
from pgterm.errors import notice
from pgterm.training.models import by_layer, layer_sizes
from pgterm.training.policy import Policy

_OPSET, _IR_VERSION = 17, 8  # from 2022, so that older runtimes read it too
_MOST_ROUNDING = 0.01  # of an observation's standard deviation


class _Graph:
    def __init__(self) -> None:
        self.nodes, self.constants = list[Any](), list[Any]()

    def add(self, operation: str, *operands: Any, **attributes: Any) -> str:
        """The name of the result. An operand is such a name, or an array."""
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = f"{operation}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, names, [result], **attributes))
        return result

    def _constant(self, array: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def within(self, numbers: str, low: Any, high: Any) -> str:
        return self.add("Min", self.add("Max", numbers, low), high)


def _outputs(graph: _Graph, policy: Policy) -> str:
    """The normaliser, and then the network."""
    model, flow = policy.networks.models["policy"], "observation"
    shape, (centre, scale, limit) = model.network.shape, model.network.scaler
    if policy.networks.config.normalize_observations:
        flow = graph.add(
            "Sub", graph.add("Cast", flow, to=TensorProto.DOUBLE), policy.networks.origin
        )
        flow = graph.add("Sub", graph.add("Cast", flow, to=TensorProto.FLOAT), centre)
        flow = graph.within(graph.add("Mul", flow, scale), -limit, limit)
    layers = zip(by_layer(shape, model.parameters()), layer_sizes(shape), strict=False)
    for depth, (flat, (inputs, outputs)) in enumerate(layers):
        weights, biases = np.split(flat.astype(np.float32), [-outputs])
        flow = graph.add("Gemm", flow, weights.reshape(outputs, inputs), biases, transB=1)
        if depth < shape.depth:
            flow = graph.add("Relu" if shape.relu else "Tanh", flow)
    return flow


def _continuous(graph: _Graph, policy: Policy, means: str) -> str:
    translator, flat = policy.translator, policy.translator.spaces
    if not policy.networks.config.raw_actions:
        means = graph.within(means, *flat.bounds)
    action = graph.add("Cast", means, to=TensorProto.DOUBLE)
    if translator.limits:
        action = graph.add("Add", graph.add("Mul", action, flat.unit), flat.centre)
        action = graph.within(action, *np.array(translator.limits, np.float64))
    return action if np.dtype(translator.actions.dtype).kind == "f" else graph.add("Round", action)


def _discrete(graph: _Graph, policy: Policy, logits: str) -> str:
    translator, flat = policy.translator, policy.translator.spaces
    if flat.masked:
        legal = "action_mask"
        if (table := translator.legal_by_state) is not None:
            legal = graph.add(
                "Gather", table, graph.add("ArgMax", "observation", axis=1, keepdims=0)
            )
        logits = graph.add("Where", legal, logits, np.float32(-np.inf))
    picks = [
        graph.add("ArgMax", graph.add("Gather", logits, columns, axis=1), axis=1)
        for columns in flat.by_choice(np.arange(flat.outputs))
    ]
    first = np.ravel(getattr(translator.actions, "start", 0)).astype(np.int64)
    return graph.add("Add", graph.add("Concat", *picks, axis=1), first)


def _input_type(policy: Policy) -> int:
    """float32, unless that would round away the changes that the policy learnt from."""
    networks = policy.networks
    if networks.config.normalize_observations:
        _, scale, _ = networks.models["policy"].network.scaler
        rounding = abs(np.spacing(np.float32(networks.origin))) * scale
        if policy.translator.has_doubles and rounding.max() > _MOST_ROUNDING:
            notice("The input is float64, as the observations vary by less than float32 can hold.")
            return int(TensorProto.DOUBLE)
    return int(TensorProto.FLOAT)


def onnx_bytes(policy: Policy) -> bytes:
    """The file's content. A mask that does not follow from the observation is a second input."""
    graph, translator, flat = _Graph(), policy.translator, policy.translator.spaces
    action = (_continuous if flat.gaussian else _discrete)(graph, policy, _outputs(graph, policy))
    space: spaces.Space[Any] = translator.actions
    kind, shape = helper.np_dtype_to_tensor_dtype(np.dtype(space.dtype)), space.shape or ()
    action = graph.add("Reshape", action, np.array([0, *shape], np.int64))
    graph.nodes.append(helper.make_node("Cast", [action], ["action"], to=kind))

    described = helper.make_tensor_value_info
    layout = (
        f"gymnasium.spaces.flatten of {translator.observations}, in that order. Not normalised."
    )
    inputs = [described("observation", _input_type(policy), ["n", flat.inputs], layout)]
    if flat.masked and translator.legal_by_state is None:
        inputs.append(described("action_mask", TensorProto.BOOL, ["n", flat.outputs]))
    outputs = [described("action", kind, ["n", *shape], f"The greedy action, in {space}.")]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        doc_string=f"The greedy policy for {policy.networks.config.env}, with its normaliser.",
        producer_name="pgterm",
        producer_version=pgterm.__version__,
    )
    content: bytes = model.SerializeToString()
    return content
