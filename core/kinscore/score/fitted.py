"""The fitted constants of the floor and the intervals. `python -m studies.fit_interval` fits them again."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fitted:
    """A name that ends in `variance` multiplies a variance, and one in `deviation` a standard deviation.

    A pull raises the upper end of the excess's interval, by what noise may have hidden.
    """

    class_variance: float = 1.8
    """Of the simulated class floor, which takes the classes to be Gaussian."""
    floor_variance: float = 0.2
    """Of the transport floor, between samples."""
    shift_variance: float = 0.25
    """Of the cost between sites that differ, between samples."""
    curve_deviation: float = 0.02
    """Of the floor's curve, as a share of the floor."""
    mix_deviation: float = 0.6
    """Of the share of rows that must change class."""
    mix_cost: float = 0.5
    """The H2 that such a row pays."""
    blur_deviation: float = 0.6
    blur_pull: float = 0.5
    """As a share of the features' excess."""
    blur_power: float = 5.0
    """How late a blurred frame starts to hide any difference at all."""
    hidden_rate: float = 0.5
    """How fast noise drowns the class statistics."""
    hidden_pull: float = 0.2
    """What a little noise may hide of a class distance. The rest of 1 comes as noise drowns them."""
    seen_pull: float = 3.5
    """As a multiple of the class distance that is seen."""
    conflict_deviation: float = 0.25
    """Of the conflict's floor, as a share of it."""
    conflict_exponent: float = 0.4
    """How the conflict's floor grows as samples shrink."""

    # The rest apply to stand-ins alone.
    usual_floor_change: float = -0.1
    """By what share real rows are matched more cheaply than their stand-ins."""
    floor_change_spread: float = 0.12
    fading_power: float = 2.8
    """How fast the features' correction fades as two sites move apart."""
    feature_noise_cost: float = 0.026
    """What noise on the means adds to 1 - cos, for each unit of its length."""
    mix_noise_cost: float = 4.0
    """What noise on the class counts adds to H2, over what the rows that change class would pay alone."""
    class_distance_hidden: float = 3.5
    """How much of a large class distance the noise hides."""

    # The fit finds these up to a few times smaller, as the data at hand hides few differences under noise.
    model_floor_deviation: float = 0.04
    """Of the excess, as a share of the floor, from all that the model lacks."""
    model_shift_deviation: float = 0.07
    """The same, as a share of the features' excess."""
    mean_variance: float = 0.87
    """Of the distance between two noised means."""
    label_space_variance: float = 0.085
    model_pull: float = 0.15
    """The share of an excess that smooth stand-ins may hide, even without noise."""
    mean_pull: float = 0.04
    correlation_pull: float = 0.02


FITTED = Fitted()
