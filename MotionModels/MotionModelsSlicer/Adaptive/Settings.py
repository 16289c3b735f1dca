"""What AdaptiveMotion keeps in its parameter node."""

from typing import Any

from MotionModelsLib.workflows.options import TrackingOptions

from ..Parameters import NodeListSetting, NodeSetting, Parameters, Setting

SOURCES = {
    "scanner": "Scanner (OpenIGTLink)",
    "files": "Folder or file",
    "sequence": "Sequence node",
    "volume": "Volume node that is being updated",
    "phantom": "Built-in phantom",
}
METHODS = {
    "lowrank": "Low rank (default)",
    "manifold": "Manifold (Baumgartner 2016)",
    "sga": "Manifold without the coronal plane",
}
RESULTS = {
    "reference": "Motion-compensated volume",
    "mid-position": "Mid-position volume",
    "envelope": "Motion envelope (ITV)",
    "radius95": "95% radius map",
}
COMBINATIONS = {"mean": "Mean", "sum": "Sum", "max": "Maximum", "cem43": "Thermal dose (CEM43)"}
EXPORTS = {
    "transforms": "Transform sequence (.seq.nrrd)",
    "volumes": "Volume sequence (.seq.nrrd)",
    "fields": "Folder of displacement fields",
    "dicom": "Folder of DICOM registrations",
}


class Settings(Parameters):
    """The user's choices. Only ``frozen`` and ``followSlices`` take effect during a run."""

    __slots__ = ()

    source = Setting("scanner", SOURCES)
    host = Setting("127.0.0.1")
    port = Setting(18944)
    listen = Setting(False)
    slicesPath = Setting("")
    series = Setting("")
    framePeriodMs = Setting(0.0)
    sequence = NodeSetting()
    streamedVolume = NodeSetting()
    phantom: Setting[dict[str, Any]] = Setting({})
    """``small``, and changes to the phantom's ``ScanSettings``."""
    speed = Setting(1.0)

    reference = NodeSetting()
    referencePath = Setting("")
    model = NodeSetting()
    modelPath = Setting("")
    method = Setting(TrackingOptions.method, METHODS)
    targets = NodeListSetting()

    aheadMs = Setting(0)
    gateTargets = Setting("")
    gateMarginMm = Setting(TrackingOptions.gate_margin_mm)
    gatePercentOutside = Setting(100 * TrackingOptions.gate_share)
    driftAlarmMm = Setting(TrackingOptions.drift_alarm_mm)
    send = Setting(False)
    sendHost = Setting("127.0.0.1")
    sendPort = Setting(18945)
    sendListen = Setting(True)

    frozen = Setting(False)
    followSlices = Setting(True)
    keptFrames = Setting(100)
    outputFolder = Setting("")
    result = Setting("reference", RESULTS)
    doseVolume = NodeSetting()
    combine = Setting("mean", COMBINATIONS)
    gatedOnly = Setting(False)
    exportFormat = Setting("transforms", EXPORTS)
    exportFrames = Setting("")
    dicomReferencePath = Setting("")


class Outputs(Parameters):
    """The nodes that runs fill. Each is made when first needed, and used again by the next run."""

    __slots__ = ()

    transform = NodeSetting()
    anatomy = NodeSetting()
    """The volume that is shown moving: the exhale volume, the phantom or the learnt reference."""
    currentSlice = NodeSetting()
    learntReference = NodeSetting()
    learntModel = NodeSetting()
    table = NodeSetting()
    trace = NodeSetting()
    chart = NodeSetting()
    browser = NodeSetting()
    playedTransform = NodeSetting()
    playedSlice = NodeSetting()
    results = Setting("")
    """The folder of the last run."""
