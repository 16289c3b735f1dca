"""What PopulationMotion keeps in its parameter node."""

from MotionModelsLib.population import UNITS

from ..Parameters import NodeListSetting, NodeSetting, Parameters, Setting

METHODS = {
    "regression": "Regression on shape (default)",
    "naf": "Neighbourhood forest (PERNAF)",
    "cluster": "Clusters (PERCLUST)",
    "anatomy": "Anatomy alone (PERNAFANAT)",
    "average": "Average (AVPOP)",
}


class Settings(Parameters):
    """The user's choices."""

    __slots__ = ()

    populationPath = Setting("")
    cohortPath = Setting("")
    subjectPath = Setting("")
    surrogateUnits = Setting("mm", {unit: unit for unit in UNITS} | {"mm": "mm, or as its header says"})
    inhaleHigh = Setting(False)
    volume = NodeSetting()
    targets = NodeListSetting()
    method = Setting("regression", METHODS)


class Outputs(Parameters):
    """The present model and the nodes that show it."""

    __slots__ = ()

    model = NodeSetting()
    anatomy = NodeSetting()
    """The volume that the model was made for."""
    transform = NodeSetting()
    depthPercent = Setting(0)
    neighbours = NodeSetting()
    frequency = NodeSetting()
    browser = NodeSetting()
    playedTransform = NodeSetting()
