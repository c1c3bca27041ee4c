"""What mixed precision may spend without being asked, and what accuracy is worth."""

from dataclasses import dataclass

from qcompiler.scoring.sqnr import RUINED_DB


@dataclass(frozen=True)
class MixedPrecisionPolicy:
    """Slowdowns are shares of the all-int8 file's estimated time. Worths and prices are in decibels."""

    slowdown: float = 0.05  # what mixed precision and the passes before it may add
    repair_slowdown: float = 0.08  # the same, where an output is far from what it could be
    static_share: float = 0.9  # of a CNN's convolutions and matmuls stay static int8

    enough_db: float = 60.0  # -O3 pays for nothing above this
    usable_db: float = 32.0
    far_db: float = 7.0  # below usable, or below the best plan, an output needs repair
    rescued_db: float = RUINED_DB + 2  # a ruined output is brought this far, whatever the time...
    near_best_db: float = 3.0  # ...or this near to the best plan

    # The worth of an SQNR, as points of a curve: a decibel counts for less the better an output already is.
    sqnr_points: tuple[float, ...] = (0, 22, 35, 60)
    worth_points: tuple[float, ...] = (0, 22, 31, 33.5)
    worth_below_zero: float = 0.1  # of a decibel gained while the output is still all noise
    price_of_time: float = 15.0  # for doubling the time
    price_of_layers: float = 4.0  # for raising every static layer
    least_worth: float = 1.0  # a plan that nets less is not worth the first float op, which NPUs reject


POLICY = MixedPrecisionPolicy()
