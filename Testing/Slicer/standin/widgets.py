"""The CTK and qMRML widgets that the panels use.

Only what their headers declare as a property, slot, signal or ``Q_INVOKABLE`` is public here, as in Slicer.
"""

import slicer
from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets
from PySide6.QtCore import Property, Qt, Signal


def stored(kind, name, default):
    """A Qt property without a Python setter method."""
    return Property(kind, lambda self: vars(self).get(f"_{name}", default), lambda self, v: self._set(name, v))


class _Row(QtWidgets.QWidget):
    def __init__(self, parent, *children):
        super().__init__(parent)
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for child in children:
            layout.addWidget(child)

    def _set(self, name, value):
        vars(self)[f"_{name}"] = value


def _tool(text):
    button = QtWidgets.QToolButton()
    button.setText(text)
    return button


class ctkCollapsibleButton(QtWidgets.QWidget):
    HEADER = 22
    text = stored(str, "text", "")
    collapsed = stored(bool, "collapsed", False)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.setContentsMargins(0, self.HEADER, 0, 0)

    def _set(self, name, value):
        vars(self)[f"_{name}"] = value
        self.setMaximumHeight(self.HEADER if self.collapsed else 2**24 - 1)
        self.setMinimumHeight(self.HEADER if self.collapsed else 0)

    def paintEvent(self, event):
        with QtGui.QPainter(self) as painter:
            bar = QtCore.QRect(0, 0, self.width(), self.HEADER)
            painter.fillRect(bar, self.palette().mid().color().lighter(118))
            painter.drawText(bar, Qt.AlignVCenter, f"  {'▸' if self.collapsed else '▾'} {self.text}")


class ctkPathLineEdit(_Row):
    Dirs, Files, Readable, Writable = 0x1, 0x2, 0x10, 0x20
    currentPathChanged = Signal(str)
    currentPath = Property(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))
    filters = stored(int, "filters", 0x17)
    showHistoryButton = stored(bool, "showHistoryButton", True)

    def __init__(self, parent=None):
        edit = QtWidgets.QLineEdit()
        super().__init__(parent, edit, _tool("..."))
        self._edit = edit
        edit.textChanged.connect(self.currentPathChanged)


class qMRMLNodeComboBox(_Row):
    """As in Slicer, it is off until it has a scene, and it moves to another node when the current one goes."""

    currentNodeIDChanged = Signal(str)
    nodeTypes = stored("QStringList", "nodeTypes", [])
    noneDisplay = stored(str, "noneDisplay", "None")
    noneEnabled = stored(bool, "noneEnabled", False)
    addEnabled = stored(bool, "addEnabled", True)
    removeEnabled = stored(bool, "removeEnabled", True)
    showChildNodeTypes = stored(bool, "showChildNodeTypes", True)

    def __init__(self, parent=None):
        box = QtWidgets.QComboBox()
        super().__init__(parent, box)
        self._box, self._scene, self._attributes, self._observers = box, None, {}, []
        box.currentIndexChanged.connect(lambda _: self.currentNodeIDChanged.emit(box.currentData() or ""))
        self.setEnabled(False)

    def addAttribute(self, nodeType, name):
        self._attributes[nodeType] = name

    def setMRMLScene(self, scene):
        for tag in self._observers:
            self._scene.RemoveObserver(tag)
        self._scene, self._observers = scene, []
        if scene is not None:
            for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
                self._observers.append(scene.AddObserver(event, self._list))
            if self.noneEnabled:
                self._box.addItem(self.noneDisplay, "")
            self._list()
        self.setEnabled(scene is not None)

    def _accepts(self, node, kind):
        attribute = self._attributes.get(kind)
        fits = self.showChildNodeTypes or node.GetClassName() == kind
        return fits and not node.GetHideFromEditors() and (not attribute or node.GetAttribute(attribute) is not None)

    def _list(self, *_):
        nodes = [(node, kind) for kind in self.nodeTypes for node in slicer.util.getNodesByClass(kind, self._scene)]
        names = {node.GetID(): node.GetName() for node, kind in nodes if self._accepts(node, kind)}
        for row in reversed(range(self._box.count())):
            if (listed := self._box.itemData(row)) and listed not in names:
                self._box.removeItem(row)
        for identifier, name in names.items():
            if self._box.findData(identifier) < 0:
                self._box.addItem(name, identifier)

    def currentNode(self):
        return self._scene.GetNodeByID(self._box.currentData()) if self._box.currentData() else None

    def setCurrentNodeID(self, identifier):
        row = self._box.findData(identifier)
        self._box.setCurrentIndex(0 if row < 0 and self.noneEnabled else row)

    def setCurrentNode(self, node):
        self.setCurrentNodeID(node.GetID() if node else "")


class qMRMLCheckableNodeComboBox(qMRMLNodeComboBox):
    checkedNodesChanged = Signal()

    def __init__(self, parent=None):
        super().__init__(parent)
        self._checked = []

    def _list(self, *_):
        super()._list()
        self._check([identifier for identifier in self._checked if self._box.findData(identifier) >= 0])

    def _check(self, identifiers):
        changed, self._checked = identifiers != self._checked, identifiers
        self._box.setPlaceholderText(", ".join(node.GetName() for node in self.checkedNodes()) or "None")
        self._box.setCurrentIndex(-1)
        if changed:
            self.checkedNodesChanged.emit()

    def checkedNodes(self):
        return [self._scene.GetNodeByID(identifier) for identifier in self._checked]

    def setCheckState(self, node, state):
        wanted = {*self._checked, node.GetID()} if state == 2 else {*self._checked} - {node.GetID()}
        self._check([listed for listed in map(self._box.itemData, range(self._box.count())) if listed in wanted])


class qMRMLSequenceBrowserPlayWidget(_Row):
    def __init__(self, parent=None):
        super().__init__(parent, *map(_tool, ["|◂", "▸", "▸|"]))
        self._browser = None

    def setMRMLSequenceBrowserNode(self, browser):
        self._browser = browser

    def setRecordingControlsVisible(self, visible):
        assert isinstance(visible, bool)


class qMRMLSequenceBrowserSeekWidget(_Row):
    def __init__(self, parent=None):
        super().__init__(parent, QtWidgets.QSlider(Qt.Horizontal))
        self._browser = None

    def setMRMLSequenceBrowserNode(self, browser):
        self._browser = browser

    def setSelectedItemNumber(self, item):
        self._browser.SetSelectedItemNumber(item)


CUSTOM = {name: kind for name, kind in dict(globals()).items() if name.startswith(("ctk", "qMRML"))}


class QUiLoader(QtUiTools.QUiLoader):
    """Refuses an unknown class or property, which Qt would let pass."""

    def createWidget(self, className, parent=None, name=""):
        widget = CUSTOM[className](parent) if className in CUSTOM else super().createWidget(className, parent, name)
        widget.setObjectName(name)
        vars(self).setdefault("_made", []).append(widget)
        return widget

    def load(self, file):
        form = super().load(file)
        for widget in self._made:
            names = [bytes(name.data()).decode() for name in widget.dynamicPropertyNames()]
            if unknown := [name for name in names if not name.startswith("_")]:
                raise AttributeError(f"{widget.objectName()} has no property {unknown[0]!r}")
        return form
