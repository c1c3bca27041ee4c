"""The table of recipes. Each adds a node or a small pattern to a sketch, with random operands and attributes."""

RECIPES = []


def recipe(*ops, weight=1):
    """Register a function of a sketch and one of these ops. `weight` is how often it is drawn."""

    def register(function):
        RECIPES.extend([(function, op, weight / len(ops)) for op in ops])
        return function

    return register
