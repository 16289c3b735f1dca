cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(MotionModels)

# The project has no public home yet. Replace example.invalid here and in MotionModels.json when it has one.
set(EXTENSION_HOMEPAGE "https://example.invalid/SlicerMotionModels")
set(EXTENSION_CONTRIBUTORS "The MotionModels contributors")
set(EXTENSION_DESCRIPTION "Dense 3D breathing motion, live from 2D MR slices or predicted from one static image and a cohort. Research software, not a medical device.")
set(EXTENSION_ICONURL "${EXTENSION_HOMEPAGE}/Resources/Icons/MotionModels.png")
set(EXTENSION_SCREENSHOTURLS "${EXTENSION_HOMEPAGE}/docs/images/overview.png")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Only listed files are installed. Testing/Slicer/test_extension.py holds these lists to the tree.
set(LIBRARY_SCRIPTS
  MotionModelsLib/__init__.py
  MotionModelsLib/__main__.py
  MotionModelsLib/adaptive/__init__.py
  MotionModelsLib/adaptive/lowrank/__init__.py
  MotionModelsLib/adaptive/lowrank/anatomy.py
  MotionModelsLib/adaptive/lowrank/appearance.py
  MotionModelsLib/adaptive/lowrank/calibration.py
  MotionModelsLib/adaptive/lowrank/dynamics.py
  MotionModelsLib/adaptive/lowrank/fitting.py
  MotionModelsLib/adaptive/lowrank/locating.py
  MotionModelsLib/adaptive/lowrank/model.py
  MotionModelsLib/adaptive/lowrank/plane.py
  MotionModelsLib/adaptive/lowrank/smoothness.py
  MotionModelsLib/adaptive/lowrank/tracker.py
  MotionModelsLib/adaptive/lowrank/tuning.py
  MotionModelsLib/adaptive/lowrank/uncertainty.py
  MotionModelsLib/adaptive/manifold/__init__.py
  MotionModelsLib/adaptive/manifold/calibration.py
  MotionModelsLib/adaptive/manifold/embedding.py
  MotionModelsLib/adaptive/manifold/layout.py
  MotionModelsLib/adaptive/manifold/model.py
  MotionModelsLib/adaptive/manifold/planes.py
  MotionModelsLib/adaptive/manifold/stacking.py
  MotionModelsLib/adaptive/manifold/tracker.py
  MotionModelsLib/adaptive/tracker.py
  MotionModelsLib/cli/__init__.py
  MotionModelsLib/cli/bar.py
  MotionModelsLib/cli/commands/__init__.py
  MotionModelsLib/cli/commands/accumulate.py
  MotionModelsLib/cli/commands/demo.py
  MotionModelsLib/cli/commands/inspect.py
  MotionModelsLib/cli/commands/live.py
  MotionModelsLib/cli/commands/phantom.py
  MotionModelsLib/cli/commands/replay.py
  MotionModelsLib/cli/commands/track.py
  MotionModelsLib/cli/links.py
  MotionModelsLib/cli/main.py
  MotionModelsLib/cli/options.py
  MotionModelsLib/clinic/__init__.py
  MotionModelsLib/clinic/accumulation.py
  MotionModelsLib/clinic/anatomy.py
  MotionModelsLib/clinic/breathing.py
  MotionModelsLib/clinic/cadence.py
  MotionModelsLib/clinic/forecast.py
  MotionModelsLib/clinic/gate.py
  MotionModelsLib/clinic/predictor.py
  MotionModelsLib/clinic/resumable.py
  MotionModelsLib/clinic/states.py
  MotionModelsLib/clinic/targets.py
  MotionModelsLib/errors.py
  MotionModelsLib/geometry/__init__.py
  MotionModelsLib/geometry/field.py
  MotionModelsLib/geometry/grid.py
  MotionModelsLib/geometry/image.py
  MotionModelsLib/geometry/motion.py
  MotionModelsLib/geometry/sampling.py
  MotionModelsLib/io/__init__.py
  MotionModelsLib/io/archive.py
  MotionModelsLib/io/cells.py
  MotionModelsLib/io/dicom/__init__.py
  MotionModelsLib/io/dicom/contours.py
  MotionModelsLib/io/dicom/frames.py
  MotionModelsLib/io/dicom/registration.py
  MotionModelsLib/io/dicom/series.py
  MotionModelsLib/io/dicom/tags.py
  MotionModelsLib/io/dicom/timing.py
  MotionModelsLib/io/fields.py
  MotionModelsLib/io/image_files.py
  MotionModelsLib/io/images.py
  MotionModelsLib/io/inspection.py
  MotionModelsLib/io/itk.py
  MotionModelsLib/io/itk_files.py
  MotionModelsLib/io/limits.py
  MotionModelsLib/io/nrrd.py
  MotionModelsLib/io/output.py
  MotionModelsLib/io/planes.py
  MotionModelsLib/io/points.py
  MotionModelsLib/io/recording.py
  MotionModelsLib/io/results.py
  MotionModelsLib/io/sequences.py
  MotionModelsLib/io/slices.py
  MotionModelsLib/io/sources.py
  MotionModelsLib/io/stored.py
  MotionModelsLib/io/structures.py
  MotionModelsLib/io/tables.py
  MotionModelsLib/io/targets.py
  MotionModelsLib/link/__init__.py
  MotionModelsLib/link/connection.py
  MotionModelsLib/link/endpoint.py
  MotionModelsLib/link/images.py
  MotionModelsLib/link/pace.py
  MotionModelsLib/link/results.py
  MotionModelsLib/link/signal.py
  MotionModelsLib/link/wire.py
  MotionModelsLib/phantoms/__init__.py
  MotionModelsLib/phantoms/artefacts.py
  MotionModelsLib/phantoms/breathing.py
  MotionModelsLib/phantoms/cohort.py
  MotionModelsLib/phantoms/scan_settings.py
  MotionModelsLib/phantoms/scanner.py
  MotionModelsLib/phantoms/thorax.py
  MotionModelsLib/phantoms/thorax_motion.py
  MotionModelsLib/phantoms/thorax_shape.py
  MotionModelsLib/population/__init__.py
  MotionModelsLib/population/model.py
  MotionModelsLib/population/storage.py
  MotionModelsLib/registration/__init__.py
  MotionModelsLib/registration/deformable.py
  MotionModelsLib/registration/elasticity.py
  MotionModelsLib/registration/flow.py
  MotionModelsLib/registration/images.py
  MotionModelsLib/registration/optimiser.py
  MotionModelsLib/registration/search.py
  MotionModelsLib/registration/separable.py
  MotionModelsLib/registration/similarity.py
  MotionModelsLib/reports/__init__.py
  MotionModelsLib/reports/findings.py
  MotionModelsLib/reports/page.py
  MotionModelsLib/reports/track.py
  MotionModelsLib/reports/track_pictures.py
  MotionModelsLib/reports/track_plots.py
  MotionModelsLib/workflows/__init__.py
  MotionModelsLib/workflows/accumulate.py
  MotionModelsLib/workflows/checkpoint.py
  MotionModelsLib/workflows/demo.py
  MotionModelsLib/workflows/engine/__init__.py
  MotionModelsLib/workflows/engine/channel.py
  MotionModelsLib/workflows/engine/child.py
  MotionModelsLib/workflows/engine/feeds.py
  MotionModelsLib/workflows/engine/handle.py
  MotionModelsLib/workflows/engine/intake.py
  MotionModelsLib/workflows/engine/lifeline.py
  MotionModelsLib/workflows/engine/reporter.py
  MotionModelsLib/workflows/engine/run.py
  MotionModelsLib/workflows/engine/sources.py
  MotionModelsLib/workflows/engine/state.py
  MotionModelsLib/workflows/folder.py
  MotionModelsLib/workflows/follower.py
  MotionModelsLib/workflows/journal.py
  MotionModelsLib/workflows/live.py
  MotionModelsLib/workflows/models.py
  MotionModelsLib/workflows/options.py
  MotionModelsLib/workflows/phantom.py
  MotionModelsLib/workflows/replay.py
  MotionModelsLib/workflows/results.py
  MotionModelsLib/workflows/session.py
  MotionModelsLib/workflows/track.py
  MotionModelsLib/workflows/update.py
  )

set(LIBRARY_RESOURCES
  MotionModelsLib/reports/templates/base.html
  MotionModelsLib/reports/templates/track.html
  Resources/Icons/AdaptiveMotion.svg
  Resources/Icons/MotionModels.png
  Resources/Icons/MotionModels.svg
  Resources/Icons/PopulationMotion.svg
  Resources/UI/AdaptiveMotion.ui
  Resources/UI/PopulationMotion.ui
  )

slicerMacroBuildScriptedModule(NAME MotionModelsLib SCRIPTS ${LIBRARY_SCRIPTS} RESOURCES ${LIBRARY_RESOURCES})

add_subdirectory(MotionModels)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
