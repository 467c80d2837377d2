"""Finding the token that an edge points at, in either spelling of an edge."""

from srcg.tasks.thoughts.records import Edge, Key, Token

_REPEATED = -1


class TokenIndex:
    """The tokens of one record, by index and by id."""

    def __init__(self) -> None:
        self.length = 0
        self._position_by_id: dict[str, int] = {}
        self._has_integer_ids = False
        self._has_decimal_ids = False  # Integers, or strings of digits.

    def extend(self, tokens: list[Token]) -> None:
        for position, token in enumerate(tokens, self.length):
            if token.id is not None:
                key = str(token.id).strip()
                self._position_by_id[key] = _REPEATED if key in self._position_by_id else position
                self._has_integer_ids |= isinstance(token.id, int)
                self._has_decimal_ids |= key.isdecimal()
        self.length += len(tokens)

    def other_end(self, edge: Edge, position: int) -> int:
        """Return the position at the other end of an edge of the token at `position`, or raise ValueError."""
        if isinstance(edge.to, int):
            if 0 <= edge.to < self.length and not self._has_integer_ids and edge.source_id is None:
                return edge.to
            end = self._resolve_number(edge.to)
        elif edge.to is not None:
            end = self._resolve_id(edge.to)
        elif edge.target_id is not None:
            end = self._resolve_id(edge.target_id)
        else:
            raise ValueError("an edge to nowhere: it needs `to` or `target_id`")
        if edge.source_id is None or (source := self._resolve_id(edge.source_id)) == position:
            return end
        # Moving an edge to another token would change the time at which it became known.
        if end != position:
            raise ValueError("neither end of the edge is this token; list it under one of its ends")
        return source

    def _resolve_number(self, number: int) -> int:
        is_index = 0 <= number < self.length
        if self._has_integer_ids and str(number) in self._position_by_id:
            position = self._resolve_id(number)
            if is_index and position != number:
                raise ValueError(
                    f"`to` is ambiguous: {number} is the index of one token and the id of another; "
                    f'write "{number}" in quotes for the id, or leave out the ids to use indices'
                )
            return position
        if not is_index:
            raise ValueError(f"an edge to nowhere: `to` is {number}, and the tokens are 0 to {self.length - 1}")
        return number

    def _resolve_id(self, name: Key) -> int:
        key = str(name).strip()
        position = self._position_by_id.get(key)
        if position is None:
            if not self._has_decimal_ids and key.isdecimal() and len(key) < 10 and int(key) < self.length:
                return int(key)
            raise ValueError(f"an edge to nowhere: no token of this record has the id {name!r:.80}")
        if position == _REPEATED:
            raise ValueError(f"the edge is ambiguous: several tokens of this record have the id {name!r:.80}")
        return position
