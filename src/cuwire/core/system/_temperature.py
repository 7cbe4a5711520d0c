"""A device's temperatures, in degrees Celsius."""

import warnings
from dataclasses import dataclass
from itertools import islice

from cuwire.bindings import nvml
from cuwire.core.system._codes import THERMAL_CONTROLLER, THERMAL_TARGET, THRESHOLD
from cuwire.core.system._part import DevicePart
from cuwire.core.system.typing import DeviceArch, TemperatureThresholds, ThermalController, ThermalTarget

# From Ada on, NVML gives these as fields, and may stop answering for them here.
REPLACING_FIELDS: dict[str, str] = {
    TemperatureThresholds.SHUTDOWN: "DEV_TEMPERATURE_SHUTDOWN_TLIMIT",
    TemperatureThresholds.SLOWDOWN: "DEV_TEMPERATURE_SLOWDOWN_TLIMIT",
    TemperatureThresholds.MEM_MAX: "DEV_TEMPERATURE_MEM_MAX_TLIMIT",
    TemperatureThresholds.GPU_MAX: "DEV_TEMPERATURE_GPU_MAX_TLIMIT",
}


@dataclass(frozen=True, slots=True)
class ThermalSensor:
    controller: ThermalController
    target: ThermalTarget
    current_temp: int
    default_min_temp: int
    default_max_temp: int


class ThermalSettings(tuple[ThermalSensor, ...]):
    """Some sensors, as they were when read."""

    __slots__ = ()


class Temperature(DevicePart):
    """A device's temperatures and thresholds, in degrees Celsius."""

    __slots__ = ()

    def get_sensor(self) -> int:
        """The temperature of the GPU's die."""
        return nvml.device_get_temperature_v(self._handle, nvml.TemperatureSensors.GPU)

    @property
    def margin(self) -> int:
        """How much hotter the device can get before it slows down."""
        return nvml.device_get_margin_temperature(self._handle)

    def get_threshold(self, threshold_type: TemperatureThresholds | str) -> int:
        """The temperature at which the device slows down or shuts off, for example."""
        number = THRESHOLD.encode(threshold_type)
        if threshold_type in REPLACING_FIELDS and self._device.arch >= DeviceArch.ADA:
            warnings.warn(
                f"the {threshold_type} threshold is deprecated from Ada on: "
                f"ask get_field_values() for FieldId.{REPLACING_FIELDS[threshold_type]}",
                DeprecationWarning,
                stacklevel=2,
            )
        return nvml.device_get_temperature_threshold(self._handle, number)

    def get_thermal_settings(self, sensor_index: ThermalTarget | str) -> ThermalSettings:
        """The readings and ranges of a sensor, or of all."""
        if sensor_index == ThermalTarget.UNKNOWN:
            raise ValueError("ThermalTarget.UNKNOWN selects no sensor: ask for ThermalTarget.ALL")
        found = nvml.device_get_thermal_settings(self._handle, THERMAL_TARGET.encode(sensor_index))
        return ThermalSettings(
            ThermalSensor(
                THERMAL_CONTROLLER.decode(sensor.controller),
                THERMAL_TARGET.decode(sensor.target),
                sensor.current_temp,
                sensor.default_min_temp,
                sensor.default_max_temp,
            )
            for sensor in islice(found.sensor, found.count)
        )
