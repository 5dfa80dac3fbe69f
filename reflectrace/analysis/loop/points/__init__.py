"""The separate points of a critique, and what became of each in later attempts."""

from reflectrace.analysis.loop.points.following import follow_points
from reflectrace.analysis.loop.points.keys import error_class, point_key
from reflectrace.analysis.loop.points.remark import gist
from reflectrace.analysis.loop.points.splitting import points_in

__all__ = ["error_class", "follow_points", "gist", "point_key", "points_in"]
