"""Extracts the call chains to sites, which a hardened file stores for `asc show --why`."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TypeAlias

from policygen.arch.functions import DataObject, Function, Site
from policygen.policy import Grant, Link, Policy, Role, Route
from policygen.program.modules import Module, Place, ProcessImage
from policygen.program.reachability import Reachability, Reference, Root
from policygen.program.resolve import Resolver, ValueAt
from policygen.syscalls.table import NUMBERS, name_of, with_trait

# The cheapest chain is shown. A call explains more than a taken address, and a root explains least.
_CALL_COST, _POINTER_COST, _ROOT_COST = 1, 10, 100
_LEFT_BY_LOADER = "the loader keeps a pointer to it"
_RESUMABLE = with_trait("resumable")
# For each call, the argument that decides what it does. Each value gets a chain of its own.
_DECIDING = {
    **dict.fromkeys(("socket", "clone", "prctl"), 0),
    **dict.fromkeys(("open", "ioctl"), 1),
    **dict.fromkeys(("openat", "mmap", "mprotect"), 2),
}

# A node is a module's index in the high bits and an address in the low bits. A number is quick to
# hash, and breaks ties alike in every run.
_Node: TypeAlias = int
_ADDRESS_BITS = 48
_NO_NODE = -1


class _Graph:
    """The cheapest path to each function that leads to a site, and the links of those in use."""

    def __init__(self, image: ProcessImage, reach: Reachability) -> None:
        self._modules, self._reach = image.modules, reach
        self._bases = {m: index << _ADDRESS_BITS for index, m in enumerate(image.modules)}
        self._callers: dict[_Node, dict[_Node, bool]] = {}  # each with whether it calls the node
        self._best: dict[_Node, tuple[int, _Node]] = {}  # the cost, and the node before
        self._indexes: dict[tuple[int | None, _Node], int] = {}
        self.links: list[Link] = []
        self._search(self._connect())

    def node(self, module: Module, address: int) -> _Node:
        holder = module.facts.function_at(address) or module.facts.data_objects.get(address)
        return self._bases[module] + (holder.start if holder else address)

    def chain(self, end: _Node, choosers: Iterable[Place] = ()) -> int:
        """Returns the last link of a chain to `end`, through one of `choosers` if possible."""
        starts = (self.node(*place) for place in choosers)
        nodes = self._way_up(end, {node for node in starts if node in self._best})
        # A function has no root if only the loader's start-up code points to it, and that code is
        # reachable only through the function.
        while nodes[-1] in self._best and (before := self._best[nodes[-1]][1]) != _NO_NODE:
            nodes.append(before)
        index = self._link(None, _NO_NODE, nodes[-1])
        for before, node in pairwise(reversed(nodes)):
            index = self._link(index, before, node)
        return index

    def _place(self, node: _Node) -> Place:
        index, address = divmod(node, 1 << _ADDRESS_BITS)
        return self._modules[index], address

    def _connect(self) -> dict[_Node, list[_Node]]:
        """Builds the graph upwards from the sites, since most functions lead to none."""
        bases, live = self._bases, self._reach.live
        incoming: dict[_Node, list[Reference]] = defaultdict(list)
        for place, references in self._reach.references.items():
            node = bases[place[0]] + place[1] if place in live else self.node(*place)
            incoming[node] += references
        pending = [bases[m] + start for (m, start), function in live.items() if function.sites]
        callees: dict[_Node, list[_Node]] = {node: [] for node in pending}
        for node in pending:
            callers = self._callers[node] = {}
            for module, function, _, is_call in incoming[node]:
                caller = bases[module] + function.start
                if caller not in callees:
                    callees[caller] = []
                    pending.append(caller)
                callees[caller].append(node)
                callers[caller] = is_call or callers.get(caller, False)
        return callees

    def _root_cost(self, node: _Node) -> int | None:
        cause = self._reach.first_reached.get(self._place(node))
        if isinstance(cause, Reference):
            is_live = (cause.module, cause.function.start) in self._reach.live
            return None if is_live else _ROOT_COST
        if cause is None:
            return None
        return 0 if cause is Root.ENTRY else _ROOT_COST

    def _search(self, callees: dict[_Node, list[_Node]]) -> None:
        """Runs Dijkstra's algorithm from the roots."""
        best, callers = self._best, self._callers
        queue = sorted((c, node) for node in callers if (c := self._root_cost(node)) is not None)
        best |= {node: (cost, _NO_NODE) for cost, node in queue}
        while queue:
            cost, node = heapq.heappop(queue)
            for callee in callees.pop(node, ()):
                # The entry point hands `main` to libc, which is as good as a call.
                is_sure = callers[callee][node] or not cost
                total = cost + (_CALL_COST if is_sure else _POINTER_COST)
                if callee not in best or total < best[callee][0]:
                    best[callee] = total, node
                    heapq.heappush(queue, (total, callee))

    def _way_up(self, end: _Node, starts: set[_Node]) -> list[_Node]:
        """Returns the path from `end` up to the nearest of `starts`, or else just `end`."""
        after, level = {end: end}, [end]
        while starts and level and starts.isdisjoint(level):
            above = {c: node for node in level for c in self._callers[node] if c not in after}
            level = sorted(node for node in above if node in self._best)
            after |= above
        way = [min(starts.intersection(level), key=lambda n: (self._best[n][0], n), default=end)]
        while way[-1] != end:
            way.append(after[way[-1]])
        return way[::-1]

    def _link(self, index: int | None, before: _Node, node: _Node) -> int:
        if (index, node) not in self._indexes:
            self._indexes[index, node] = len(self.links)
            module, start = place = self._place(node)
            cause = self._reach.first_reached[place]
            root = cause.value if isinstance(cause, Root) else _LEFT_BY_LOADER
            link = Link(
                before=index,
                object=module.path.name if module.role == Role.PROGRAM else str(module.path),
                address=start,
                name=module.facts.names.get(start, ""),
                is_data=isinstance(self._reach.live[place], DataObject),
                is_called=self._callers[node].get(before, False),
                root=root if index is None else "",
            )
            self.links.append(link)
        return self._indexes[index, node]


def _routes(
    graph: _Graph, resolver: Resolver, grant: Grant, module: Module, function: Function, site: Site
) -> Iterator[Route]:
    """Yields the chains that explain one grant.

    The shortest chain to a wrapper may pass it another number or value, so each chain goes through
    the code that chooses this one.
    """
    end = graph.node(module, function.start)
    if site.repeats_setid:
        functions = module.facts.functions
        wrappers = (f for f in functions for s in f.sites if s.numbers == (grant.number,))
        yield Route(graph.chain(end, ((module, wrapper.start) for wrapper in wrappers)))
        return
    position = None if grant.number is None else _DECIDING.get(name_of(grant.number))
    deciding = next((c for c in grant.constraints if c.argument == position), None)
    if not deciding and site.numbers is not None:
        yield Route(graph.chain(end))
        return

    wanted = _RESUMABLE if grant.number == NUMBERS["restart_syscall"] else {grant.number}
    invocations = [r for r in resolver.invocations(module, function, site) if r.number in wanted]
    if not deciding:
        yield Route(graph.chain(end, ((r.module, r.address) for r in invocations)))
        return
    choosers: dict[int, list[Place]] = defaultdict(list)
    for invocation in invocations:
        given = ValueAt(
            invocation.module, invocation.address, invocation.arguments[deciding.argument]
        )
        for origin in resolver.origins(given, through_stack=False):
            for value in origin.value:
                if isinstance(value, int):
                    choosers[value % (1 << deciding.bits)].append((origin.module, origin.address))
    values: dict[int, list[int]] = defaultdict(list)
    for value in deciding.values:
        values[graph.chain(end, choosers[value])].append(value)
    for link, own in values.items():
        yield Route(link, deciding.argument, tuple(own)) if len(values) > 1 else Route(link)


def with_chains(
    policy: Policy, image: ProcessImage, reach: Reachability, resolver: Resolver
) -> Policy:
    """Returns the policy with routes for its grants, and the links that they use."""
    graph = _Graph(image, reach)
    by_module: dict[Module, dict[int, tuple[Module, Function, Site]]] = defaultdict(dict)
    for module, function, site in reach.sites():
        by_module[module][site.address] = module, function, site
    by_path = {module.path: sites for module, sites in by_module.items()}
    objects = []
    for item in policy.objects:
        sites = by_path.get(item.path, {})
        grants = (
            replace(grant, routes=tuple(_routes(graph, resolver, grant, *found)))
            if (found := sites.get(grant.site))
            else grant
            for grant in sorted(item.grants, key=lambda grant: (grant.site, grant.number or 0))
        )
        objects.append(replace(item, grants=tuple(grants)))
    return replace(policy, objects=tuple(objects), links=tuple(graph.links))
