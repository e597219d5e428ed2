"""The kernel cases, beside memcpy and the peers."""

import functools

import numpy as np
import onnxruntime
import torch
from onnx import helper, numpy_helper

from tests.bench import native, timing


def onnx_runner(nodes, x, out, threads):
    graph_nodes, constants = [], []
    for number, (op, inputs, attributes) in enumerate(nodes):
        names = [f"constant{number}_{i}" for i in range(len(inputs))]
        constants += map(numpy_helper.from_array, inputs, names)
        graph_nodes.append(
            helper.make_node(op, [f"x{number}", *names], [f"x{number + 1}"], **attributes)
        )
    ends = {"x0": x, f"x{len(nodes)}": out}
    first, last = (
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in ends.items()
    )
    graph = helper.make_graph(graph_nodes, "case", [first], [last], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    binding.bind_cpu_input(first.name, x)
    binding.bind_output(last.name, "cpu", 0, out.dtype, out.shape, out.ctypes.data)
    return lambda: session.run_with_iobinding(binding)


def measure(case, threads, seconds):
    torch.set_num_threads(threads)
    x = case.make_input()
    expected = np.ascontiguousarray(case.reference(x))
    out = np.empty_like(expected)
    contenders = {"restride": native.kernel(x, case.operations, out, threads)}
    tensors = torch.from_numpy(x), torch.from_numpy(out)
    for peer, ways, arguments in [("numpy", case.numpy, (x, out)), ("torch", case.torch, tensors)]:
        for number, way in enumerate(ways):
            contenders[f"{peer}/{number}"] = functools.partial(way, *arguments)
    contenders["onnxruntime"] = onnx_runner(case.onnx, x, out, threads)
    for name, run in contenders.items():
        timing.check(name, run, out, expected)
    for bypass in (False, True):
        copy = functools.partial(native.plain_copy, bypass_cache=bypass)
        contenders[f"fastest_copy/{bypass}"] = timing.memcpy(out, threads, copy)
    found = timing.median_seconds({**contenders, "memcpy": timing.memcpy(out, threads)}, seconds)
    return found | {"fastest_copy": min(found["fastest_copy"], found["memcpy"])}
