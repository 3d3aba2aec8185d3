"""The bundled studies, fits and mazes. This folder is installed as the package `ennui_bundled`."""
