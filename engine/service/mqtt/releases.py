"""Telling a user that a node is older than its client, and so may not understand a request."""

import re

from msgspec import Struct

from engine.version import VERSION


class Release(Struct):
    """The one field of a status that every release has."""

    version: str


def blame_older_node(node: str, version: str, complaint: str) -> str:
    """The complaint, led by both versions if the node's is the earlier."""
    if _numbers(version) >= _numbers(VERSION):
        return complaint
    return (
        f"the node {node} runs cuzk {version[:40]}, which is older than this client's {VERSION}, and may "
        f"not know this request. Upgrade the node, or use its own client ({complaint})"
    )


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"[0-9]{1,9}", version)[:3]]
