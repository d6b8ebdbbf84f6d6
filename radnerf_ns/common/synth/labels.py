"""The classes of every kind of scene. Shape, size and place tell them apart."""

from enum import IntEnum

IGNORE_LABEL = 255  # the sky


class Label(IntEnum):
    FLOOR = 0
    WALL = 1
    CEILING = 2
    TABLE = 3
    CHAIR = 4
    CABINET = 5
    SOFA = 6
    BED = 7
    PICTURE = 8
    PLANT = 9
    LAMP = 10
    BALL = 11
    ORNAMENT = 12
    RAILING = 13


CLASSES = [label.name.lower() for label in Label]
