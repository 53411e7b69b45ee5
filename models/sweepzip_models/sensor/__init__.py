"""A model of a spinning lidar, fitted blind from its sweeps."""

from sweepzip_models.sensor.model import Sensor, code_sensor, same_calibration
from sweepzip_models.sensor.sightings import ALONG_TURN, Sightings, locate
from sweepzip_models.sensor.tracker import SensorTracker, sharpened

__all__ = [
    "ALONG_TURN",
    "Sensor",
    "SensorTracker",
    "Sightings",
    "code_sensor",
    "locate",
    "same_calibration",
    "sharpened",
]
