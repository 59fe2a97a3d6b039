"""What only the whole design shows of a module: which of its ports are used, and what it is used for."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

from .dataflow import Dataflow
from .simplify import drop_unread


def drop_unused_ports(flows: Mapping[str, Dataflow], kept: Collection[str]) -> None:
    """Takes out the inputs that a module never reads, the outputs that no parent reads, and the logic behind them.

    Modules come after those that they use. Those in `kept`, and macros, which have no flow, keep all their ports.
    """
    users = defaultdict(list)
    for name, flow in flows.items():
        for child in flow.children:
            users[child.module].append((name, child))
    read = {name: flow.bits_read() for name, flow in flows.items()}
    waiting = set(flows)
    while waiting:
        name = next(name for name in reversed(list(flows)) if name in waiting)
        waiting.remove(name)
        flow = flows[name]
        if name not in kept:
            wanted = {
                port
                for user, child in users[name]
                for port in child.outputs
                if not read[user].isdisjoint(child.outputs[port])
            }
            flow.outputs = {port: word for port, word in flow.outputs.items() if port in wanted}
        # A module without outputs does nothing. A macro is kept, since it is part of what was asked for.
        flow.children = [child for child in flow.children if child.module not in flows or flows[child.module].outputs]
        drop_unread(flow)
        before, read[name] = read[name], flow.bits_read()
        if before != read[name]:
            waiting |= {child.module for child in flow.children if child.module in flows}
        if name in kept:
            continue
        is_used = {port: not read[name].isdisjoint(word) for port, word in flow.inputs.items()}
        is_used["clk"] = is_used.get("clk") or bool(flow.registers)
        flow.inputs = {port: word for port, word in flow.inputs.items() if is_used[port]}
        for user, child in users[name]:
            if child.inputs.keys() != flow.inputs.keys() or child.outputs.keys() != flow.outputs.keys():
                child.inputs = {port: child.inputs[port] for port in flow.inputs}
                child.outputs = {port: child.outputs[port] for port in flow.outputs}
                waiting.add(user)


def names_by_role(labels: Mapping[str, str], flows: Mapping[str, Dataflow], top: str) -> dict[str, str]:
    """A new name for each module that the top uses. Where modules share a label, each adds what it is used for."""
    paths: dict[str, tuple[str, ...]] = {top: ()}
    for name in reversed(list(flows)):
        for child in flows[name].children if name in paths else ():
            role = re.sub(r"\d*(_step)?$", "", child.name) or child.name
            paths.setdefault(child.module, (*paths[name], role))
    variants = defaultdict(list)
    for name in filter(paths.__contains__, labels):
        variants[labels[name]] += [name] * (name != top)

    names = {top: top}
    for label, alike in variants.items():
        roles = _roles([paths[name] for name in alike], label)
        names |= {name: f"{top}_{label}{role}" for name, role in zip(alike, roles, strict=True)}
    return names


def _roles(paths: list[tuple[str, ...]], label: str) -> list[str]:
    """For each path of instances, the innermost name that tells it from the others, or else its place among equals."""
    if len(paths) == 1:
        return [""]
    roles, seen = [], Counter[str]()
    for path in paths:
        others = [other for other in paths if other != path]
        telling = (name for name in reversed(path) if name != label and not any(name in other for other in others))
        role = next(telling, "_".join(path[-2:]))
        role = role.removesuffix(f"_{label}")
        seen[role] += 1
        roles.append(f"_for_{role}" + f"_{seen[role]}" * (seen[role] > 1))
    return roles
