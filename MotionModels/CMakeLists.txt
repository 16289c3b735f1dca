set(PANEL_SCRIPTS
  MotionModelsSlicer/Adaptive/Display.py
  MotionModelsSlicer/Adaptive/Logic.py
  MotionModelsSlicer/Adaptive/Playback.py
  MotionModelsSlicer/Adaptive/Preparation.py
  MotionModelsSlicer/Adaptive/Readings.py
  MotionModelsSlicer/Adaptive/Results.py
  MotionModelsSlicer/Adaptive/Run.py
  MotionModelsSlicer/Adaptive/SelfTest.py
  MotionModelsSlicer/Adaptive/Settings.py
  MotionModelsSlicer/Adaptive/Sources.py
  MotionModelsSlicer/Adaptive/Widget.py
  MotionModelsSlicer/Adaptive/Work.py
  MotionModelsSlicer/Adaptive/__init__.py
  MotionModelsSlicer/Controls.py
  MotionModelsSlicer/Dependencies.py
  MotionModelsSlicer/Inputs.py
  MotionModelsSlicer/Jobs.py
  MotionModelsSlicer/Logic.py
  MotionModelsSlicer/ModelNodes.py
  MotionModelsSlicer/Nodes.py
  MotionModelsSlicer/Panel.py
  MotionModelsSlicer/Parameters.py
  MotionModelsSlicer/Population/Logic.py
  MotionModelsSlicer/Population/SelfTest.py
  MotionModelsSlicer/Population/Settings.py
  MotionModelsSlicer/Population/Widget.py
  MotionModelsSlicer/Population/Work.py
  MotionModelsSlicer/Population/__init__.py
  MotionModelsSlicer/Scene.py
  MotionModelsSlicer/Views.py
  MotionModelsSlicer/__init__.py
  )

slicerMacroBuildScriptedModule(NAME MotionModelsSlicer SCRIPTS ${PANEL_SCRIPTS})

foreach(module IN ITEMS AdaptiveMotion PopulationMotion)
  slicerMacroBuildScriptedModule(NAME ${module} SCRIPTS ${module}.py WITH_GENERIC_TESTS)
  if(BUILD_TESTING)
    slicer_add_python_unittest(SCRIPT ${module}.py)
  endif()
endforeach()
