"""Ties the nodes of autograd's graph to the calls that made them."""

from typing import Any, List

_MARK = "matrix"


def new_nodes(outputs: List[Any]) -> List[Any]:
    """Return the nodes behind these tensors that were not returned before, the last first."""
    found, waiting = [], [tensor.grad_fn for tensor in outputs]
    while waiting:
        node = waiting.pop()
        if node is not None and _MARK not in node.metadata and not hasattr(node, "variable"):
            node.metadata[_MARK] = True
            found.append(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return found
