"""Reading the YAML of a recipe or a study: as text, and within limits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import yaml

from fce_core.data.names import printable
from fce_core.runtime.errors import FceError

MAX_BYTES = 2**20
# These hold with every alias written out, as whatever reads the content will see it.
MAX_DEPTH = 20
MAX_VALUES = 50_000


@dataclass(frozen=True)
class _Extent:
    depth: int
    values: int
    characters: int


class _OverLimit(Exception):
    def __init__(self, limit: str, mark: yaml.Mark) -> None:
        super().__init__(f"line {mark.line + 1}: over the limit of {limit}, counting aliases")


class _TextLoader(yaml.BaseLoader):
    """Leaves each value as typed, for the field to convert, and refuses a key given twice.

    YAML's own rules would read the site 007 as 7, the class 'no' as false and 1e-4 as text.
    """

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(stream)
        self._extents: dict[yaml.Node, _Extent] = {}
        self._depth = 0
        self._values = 0
        self._characters = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counts as it reads, so that a refusal comes before the time or the stack is spent."""
        event: Any = self.peek_event()
        mark = event.start_mark
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            if node not in self._extents:
                raise yaml.MarkedYAMLError(None, None, "an alias holds itself", mark)
            self._count(self._extents[node], mark)
            return node

        values, characters = self._values, self._characters
        text = event.value if isinstance(event, yaml.ScalarEvent) else ""
        self._count(_Extent(1, 1, len(text)), mark)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node is not None
        depth = 1 + max((self._extents[child].depth for child in _children(node)), default=0)
        self._extents[node] = _Extent(depth, self._values - values, self._characters - characters)
        return node

    def _count(self, extent: _Extent, mark: yaml.Mark) -> None:
        self._values += extent.values
        self._characters += extent.characters
        if self._depth + extent.depth > MAX_DEPTH:
            raise _OverLimit(f"{MAX_DEPTH} levels of nesting", mark)
        if self._values > MAX_VALUES:
            raise _OverLimit(f"{MAX_VALUES:,} keys and values", mark)
        if self._characters > MAX_BYTES:
            raise _OverLimit(f"{MAX_BYTES // 2**20} MiB of text", mark)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"'{key.value}' twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise FceError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB for a YAML file.")
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _TextLoader)
    except _OverLimit as error:
        raise FceError(f"{path}, {error}.") from error
    # An escape beyond Unicode, such as "\UFFFFFFFF", fails in chr() and is no YAMLError.
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        cause = printable(" ".join(str(error).split()))
        raise FceError(f"{path} is not valid YAML: {cause}") from error
    if not isinstance(content, dict):
        raise FceError(f"{path} should hold lines of 'key: value'.")
    return content


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []
