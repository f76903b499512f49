"""The detector as one ONNX graph, which takes an image of any size."""

import json
import logging
import warnings
from collections.abc import Sequence

import onnx
import torch
from onnx_ir.passes.common import DeduplicateHashedInitializersPass

from nameframe_core.derive.train.detector import Detector
from nameframe_core.derive.train.layers import PADDING

_OPSET = 18
_BEFORE = """before (uint8[height, width, 3] image) => (float[1, 3, {0}, {1}] canvas, float[1] zoom,
    float[4] limits) {{
    sides = Constant <value = int64[2] {{{0}, {1}}}> ()
    zeros = Constant <value = int64[2] {{0, 0}}> ()
    first = Constant <value = int64[1] {{0}}> ()
    axes = Constant <value = int64[2] {{2, 3}}> ()
    order = Constant <value = int64[4] {{1, 0, 1, 0}}> ()
    grey = Constant <value = float {{{2}}}> ()
    levels = Cast <to = 1> (image)
    planes = Transpose <perm = [2, 0, 1]> (levels)
    batch = Unsqueeze (planes, first)
    fitted = Resize <mode = "linear", antialias = 1, axes = [2, 3],
        keep_aspect_ratio_policy = "not_larger"> (batch, , , sides)
    filled = Shape <start = 2> (fitted)
    left = Sub (sides, filled)
    pads = Concat <axis = 0> (zeros, left)
    canvas = Pad (fitted, pads, grey, axes)
    shape = Shape <start = 2> (batch)
    given = Cast <to = 1> (shape)
    wanted = Cast <to = 1> (sides)
    ratios = Div (given, wanted)
    zoom = ReduceMax (ratios)
    limits = Gather (given, order)
}}"""
_AFTER = """after (float[{0}, 4] corners, float[1] zoom, float[4] limits)
    => (float[{0}, 4] boxes) {{
    zoomed = Mul (corners, zoom)
    within = Min (zoomed, limits)
    boxes = Relu (within)
}}"""


def to_onnx(detector: Detector, shape: tuple[int, int], classes: Sequence[str]) -> bytes:
    """`shape` is the height and the width that it was trained at."""
    for name in ("torch.onnx", "onnx_ir"):  # they warn of no torchvision, and of empty attributes
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            detector.cpu().float().eval(),
            (torch.zeros(1, 3, *shape),),
            input_names=["canvas"],
            output_names=["corners", "scores", "classes"],
            opset_version=_OPSET,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
        # The layers that the refiner did not tune are kept once: a file holds at most 2 GB.
        DeduplicateHashedInitializersPass()(program.model)
        program.optimize()
    model = program.model_proto
    graph = model.graph
    for each in (model, graph, *graph.node, *graph.value_info, *graph.initializer, *graph.input):
        each.ClearField("metadata_props")  # stack traces, with this machine's paths
    count = graph.output[0].type.tensor_type.shape.dim[0].dim_value
    before = onnx.compose.add_prefix_graph(
        onnx.parser.parse_graph(_BEFORE.format(*shape, PADDING)),
        "before_",
        rename_inputs=False,
        rename_outputs=False,
    )
    after = onnx.parser.parse_graph(_AFTER.format(count))
    nodes = [*before.node, *graph.node, *after.node]
    outputs = [*after.output, *graph.output[1:]]
    whole = onnx.helper.make_graph(nodes, "detector", before.input, outputs, graph.initializer)
    graph.CopyFrom(whole)
    onnx.helper.set_model_props(model, {"classes": json.dumps(list(classes))})
    return bytes(model.SerializeToString())
