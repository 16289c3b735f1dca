"""``python -m MotionModelsLib`` is the ``motionmodels`` command."""

from .cli.main import main

raise SystemExit(main())
