"""The score of a pair: samples, class distances, the floor and the interval."""
