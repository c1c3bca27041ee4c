"""Names for new nodes and tensors."""


class Names:
    """Hands out names that are unique across a graph and its bodies."""

    def __init__(self) -> None:
        self.taken = {"": 0}

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self.taken:
            self.taken[hint] += 1
            name = f"{hint}_{self.taken[hint]}"
        self.taken[name] = 0
        return name
