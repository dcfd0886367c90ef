"""A policy as an ONNX graph: from flat observations to greedy actions as the task takes them."""

from typing import Any

import numpy as np
from gymnasium import spaces
from onnx import TensorProto, helper, numpy_helper

import pgterm
from pgterm.envs.gym.spaces import ActionPart
from pgterm.errors import notice
from pgterm.kernels.nn.shape import Picture, affines, by_affine
from pgterm.runs.policy import Policy

_OPSET, _IR_VERSION = 17, 8  # from 2022, so that older runtimes read it too
_MOST_ROUNDING = 0.01  # of an observation's standard deviation


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operation: str, *operands: Any, **attributes: Any) -> str:
        """Add a node, and return its result's name. An operand is such a name, or an array."""
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = f"{operation}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, names, [result], **attributes))
        return result

    def _constant(self, array: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def clip(self, numbers: str, low: Any, high: Any) -> str:
        return self.add("Min", self.add("Max", numbers, low), high)

    def columns(self, numbers: str, indices: Any) -> str:
        return self.add("Gather", numbers, np.asarray(indices, np.int64), axis=1)

    def affine(self, inputs: str, weights: Any, biases: Any) -> str:
        return self.add("Gemm", inputs, weights, biases, transB=1)


def _scaled_inputs(graph: _Graph, policy: Policy) -> str:
    networks = policy.networks
    flow = "observation"
    centre, scale, limit = networks.models["policy"].network.scaler
    if not networks.config.normalize_observations:
        return graph.add("Mul", flow, scale) if policy.translator.spaces.picture else flow
    flow = graph.add("Sub", graph.add("Cast", flow, to=TensorProto.DOUBLE), networks.origin)
    flow = graph.add("Sub", graph.add("Cast", flow, to=TensorProto.FLOAT), centre)
    return graph.clip(graph.add("Mul", flow, scale), -limit, limit)


def _flattened(graph: _Graph, planes: str, inputs: str, count: int, picture: Picture) -> str:
    """The convolutions' outputs, and then the rest of the observation."""
    flat = graph.add("Flatten", planes)
    others = np.delete(np.arange(count), picture.places())
    return graph.add("Concat", flat, graph.columns(inputs, others), axis=1) if len(others) else flat


def _recurrence(graph: _Graph, gates: str, state: str, weights: Any, biases: Any) -> str:
    """As in `kernels/nn/gru.py`."""
    sums = graph.affine(state, weights, biases)
    thirds = np.arange(len(biases)).reshape(3, -1)
    x_r, x_z, x_n = (graph.columns(gates, third) for third in thirds)
    p_r, p_z, p_n = (graph.columns(sums, third) for third in thirds)
    r = graph.add("Sigmoid", graph.add("Add", x_r, p_r))
    z = graph.add("Sigmoid", graph.add("Add", x_z, p_z))
    n = graph.add("Tanh", graph.add("Add", x_n, graph.add("Mul", r, p_n)))
    return graph.add("Add", n, graph.add("Mul", z, graph.add("Sub", state, n)))


def _network(graph: _Graph, policy: Policy) -> tuple[str, int]:
    """The outputs, and the size of the state. If there is one, this adds `next_state`."""
    model = policy.networks.models["policy"]
    shape = model.shape
    parts = affines(shape)
    flow = inputs = _scaled_inputs(graph, policy)
    states = []
    memory = 0
    for index, parameters in enumerate(by_affine(shape, model.parameters())[:-1]):
        each = parts[index]
        weights, biases = each.split(parameters)
        if each.kind == "conv" and shape.picture:
            if index == 0:
                flow = graph.columns(inputs, shape.picture.places())
            flow = graph.add("Conv", flow, weights, biases, strides=[each.stride] * 2)
            flow = graph.add("Relu", flow)
            if parts[index + 1].kind != "conv":
                flow = _flattened(graph, flow, inputs, shape.inputs, shape.picture)
        elif each.kind == "recurrence":
            state = graph.columns("state", memory + np.arange(each.fan_in))
            flow = _recurrence(graph, flow, state, weights, biases)
            states.append(flow)
            memory += each.fan_in
        else:
            flow = graph.affine(flow, weights, biases)
            if each.kind == "dense":
                flow = graph.add("Relu" if shape.relu else "Tanh", flow)
    if states:
        graph.nodes.append(helper.make_node("Concat", states, ["next_state"], axis=1))
    return flow, memory


def _continuous(graph: _Graph, policy: Policy, outputs: str, part: ActionPart) -> str:
    translator = policy.translator
    flat = translator.spaces
    where = part.where
    means = graph.columns(outputs, np.arange(flat.means)[where])
    if not policy.networks.config.raw_actions:
        means = graph.clip(means, *flat.bounds[:, where])
    action = graph.add("Cast", means, to=TensorProto.DOUBLE)
    if translator.limits:
        unit, centre = np.array([flat.unit, flat.centre])[:, where]
        action = graph.add("Add", graph.add("Mul", action, unit), centre)
        action = graph.clip(action, *np.array(translator.limits)[:, where])
    return action if np.dtype(part.space.dtype).kind == "f" else graph.add("Round", action)


def _discrete(graph: _Graph, policy: Policy, outputs: str, part: ActionPart) -> str:
    flat = policy.translator.spaces
    logits = graph.columns(outputs, np.arange(flat.means, flat.outputs))
    if flat.masked:
        legal = "action_mask"
        if (table := policy.translator.legal_by_state) is not None:
            cell = graph.add("ArgMax", "observation", axis=1, keepdims=0)
            legal = graph.add("Gather", table, cell)
        logits = graph.add("Where", legal, logits, np.float32(-np.inf))
    own = slice(part.where.start - flat.means, part.where.stop - flat.means)
    choices = flat.by_choice(np.arange(flat.logits))[own]
    picks = [graph.add("ArgMax", graph.columns(logits, each), axis=1) for each in choices]
    first = np.ravel(getattr(part.space, "start", 0)).astype(np.int64)
    return graph.add("Add", graph.add("Concat", *picks, axis=1), first)


def _action(graph: _Graph, policy: Policy, outputs: str, part: ActionPart) -> Any:
    """Add one part of the greedy action as an output, and describe it."""
    space = part.space
    name = f"action{part.path}"
    chosen = _continuous if isinstance(space, spaces.Box) else _discrete
    action = chosen(graph, policy, outputs, part)
    action = graph.add("Reshape", action, np.array([0, *space.shape], np.int64))
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(space.dtype))
    graph.nodes.append(helper.make_node("Cast", [action], [name], to=kind))
    about = f"The greedy action, in {space}."
    return helper.make_tensor_value_info(name, kind, ["n", *space.shape], about)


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


def onnx_model(policy: Policy) -> Any:
    """The greedy policy. A mask that does not follow from the observation is another input."""
    translator = policy.translator
    flat = translator.spaces
    graph = _Graph()
    raw, memory = _network(graph, policy)
    outputs = [_action(graph, policy, raw, part) for part in translator.parts]

    described = helper.make_tensor_value_info
    layout = (
        f"gymnasium.spaces.flatten of {translator.observations}, in that order. Not normalised."
    )
    inputs = [described("observation", _input_type(policy), ["n", flat.inputs], layout)]
    if flat.masked and translator.legal_by_state is None:
        about = "True for each legal alternative, with the discrete parts end to end."
        inputs.append(described("action_mask", TensorProto.BOOL, ["n", flat.logits], about))
    if memory:
        about = "Zeros at an episode's start, and after that the latest next_state."
        inputs.append(described("state", TensorProto.FLOAT, ["n", memory], about))
        outputs.append(described("next_state", TensorProto.FLOAT, ["n", memory]))
    return helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        doc_string=f"The greedy policy for {policy.networks.config.env}, with its normaliser.",
        producer_name="pgterm",
        producer_version=pgterm.__version__,
    )
